"""Importing eval and experiment files, and gathering what they declare."""

import sys
from dataclasses import dataclass, field
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

from evalstand.authoring.evals import Eval
from evalstand.authoring.experiments import Experiment
from evalstand.authoring.registry import collecting
from evalstand.base.errors import UsageError
from evalstand.base.project import Project, shown
from evalstand.runner.neighbours import Neighbours
from evalstand.runner.user_code import loading_error, place_of


@dataclass
class Declared:
    evals: dict[str, Eval] = field(default_factory=dict)
    experiments: dict[str, Experiment] = field(default_factory=dict)
    # The file that was being loaded. It differs from the declaration's own place when a helper made the call.
    files: dict[Eval | Experiment, Path] = field(default_factory=dict)


def load(files: list[Path], project: Project, neighbours: Neighbours, declared: Declared) -> None:
    """Add what the files declare. One that has been loaded is not loaded again."""
    for file in files:
        with collecting() as declarations:
            try:
                _import(file, neighbours)
            except KeyboardInterrupt:
                raise
            except BaseException as error:
                raise loading_error(f"{shown(file)} does not load. ", error, project) from None
        for each in declarations:
            if isinstance(each, Eval | Experiment):
                add_declaration(declared, each, file)
    declared.files.update({each: each.place.file for each in declared.files if each.place.file in files})


def _import(file: Path, neighbours: Neighbours) -> None:
    neighbours.enter(file.parent)
    top, parts = file.parent, [file.stem]
    while (top / "__init__.py").is_file() and top.name.isidentifier():
        top, parts = top.parent, [top.name, *parts]
    if len(parts) > 1:
        sys.path.append(str(top))
        import_module(".".join(parts[:-1]))
    name = ".".join(parts)
    for each in (name, file.stem):
        if getattr(sys.modules.get(each), "__file__", None) == str(file):
            return  # another eval file imported it, and its declarations were gathered then
    while name in sys.modules:
        name += "_"
    spec = spec_from_file_location(name, file)
    assert spec
    module = sys.modules[name] = module_from_spec(spec)
    exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), vars(module))


def add_declaration(declared: Declared, new: Eval | Experiment, file: Path) -> None:
    old = declared.evals.get(new.name) if isinstance(new, Eval) else declared.experiments.get(new.name)
    if old is not None:
        if (old.place.file, old.place.line) == (new.place.file, new.place.line) and old.place != new.place:
            return  # one file, imported again under another module name
        raise UsageError(
            f"Two {type(new).__name__}s are named {new.name!r}: {place_of(old.place)} and {place_of(new.place)}. "
            "Give each its own name."
        )
    if isinstance(new, Eval):
        declared.evals[new.name] = new
    else:
        declared.experiments[new.name] = new
    declared.files[new] = file
