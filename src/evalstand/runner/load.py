"""Find the eval and experiment files that a command names, import them, and load their Evals' cases."""

import asyncio
import inspect
import os
import reprlib
import sys
from collections.abc import AsyncIterable, Iterable, Iterator, Mapping
from dataclasses import field
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from evalstand.authoring.declarations import Eval, Experiment, collecting
from evalstand.base.classes import quick_dataclass
from evalstand.base.errors import UsageError, choices
from evalstand.base.files import ENVIRONMENT_MARKS, is_skipped_folder, shown
from evalstand.base.project import Project
from evalstand.models import Case, generated_id
from evalstand.runner.loop import drive
from evalstand.runner.user_code import loading_error, place_of

_CASE_FIELDS = ("id", "input", "expected", "metadata", "files")


@quick_dataclass()
class FoundFiles:
    """The files that a command's paths lead to, and what else those paths say about the selection."""

    searched: list[Path] = field(default_factory=list)  # the files and folders in which Evals were looked for
    eval_files: list[Path] = field(default_factory=list)
    experiment_files: list[Path] = field(default_factory=list)
    passed_over: list[Path] = field(default_factory=list)  # named like experiment files, but not ours
    only_experiments_of: list[Path] = field(default_factory=list)  # the experiment files that were named outright
    only_cases: dict[Path, list[str]] = field(default_factory=dict)  # the ids from PATH::CASE
    whole: set[Path] = field(default_factory=set)  # the paths that were named without a case


def find_files(project: Project, targets: list[str]) -> FoundFiles:
    """Find the eval files under each `PATH[::CASE]`, and the experiment files of the whole project."""
    found = _parse_targets(project, targets or ["."])
    eval_files, experiment_files = [], []
    for path in found.searched:
        files = [path] if path.is_file() else _python_files(path, into_projects=True)
        for file in files:
            if _is_experiment_file(file.name):
                experiment_files.append(file)
            elif file == path or is_eval_file(file.name):
                eval_files.append(file)
    if project.root not in found.searched:
        everywhere = _python_files(project.root, into_projects=False)
        experiment_files += [file for file in everywhere if _is_experiment_file(file.name)]

    # Many projects have an experiments.py of their own, and importing it could start anything.
    for file in dict.fromkeys(experiment_files):
        if file not in found.only_experiments_of and not _mentions_evalstand(file):
            found.passed_over.append(file)
    found.eval_files = list(dict.fromkeys(eval_files))
    found.experiment_files = sorted({*experiment_files, *found.only_experiments_of} - set(found.passed_over))
    if not found.eval_files and not found.experiment_files:
        where = ", ".join(str(path) for path in found.searched)
        raise UsageError(
            f"No eval file under {where}. Their names end in _eval.py; name any other .py file outright, "
            "or write a starter with: evalstand init"
        )
    return found


def is_eval_file(name: str) -> bool:
    return name.endswith("_eval.py")


def has_eval_file(root: Path) -> bool:
    return any(is_eval_file(file.name) for file in _python_files(root, into_projects=False))


def _is_experiment_file(name: str) -> bool:
    return name == "experiments.py" or name.endswith("_experiment.py")


def _parse_targets(project: Project, targets: list[str]) -> FoundFiles:
    """Sort the targets into places to search, experiment files and named cases."""
    found = FoundFiles()
    for target in targets:
        name, _, case_id = target.partition("::")
        path = _existing_path(name)
        if path.is_file() and _is_experiment_file(path.name):
            found.only_experiments_of.append(path)
            if not case_id:
                continue
            path = project.root  # an Experiment's cases may be anywhere in the project
        else:
            found.searched.append(path)
        if case_id:
            found.only_cases.setdefault(path, []).append(case_id)
        else:
            found.whole.add(path)
    found.only_cases = {path: ids for path, ids in found.only_cases.items() if path not in found.whole}
    found.searched = list(dict.fromkeys(found.searched)) or [project.root]
    return found


def _existing_path(name: str) -> Path:
    """Return the full path of a folder or a Python file that the user named."""
    path = Path(name).resolve()
    if not path.exists():
        nearby = [shown(file) for file in path.parent.glob("*.py")]
        raise UsageError(f"{name} does not exist. {choices(name, sorted(nearby), 'Python files there')}")
    if path.is_file() and path.suffix != ".py":
        raise UsageError(f"{name} is not a Python file. Name an eval file, or a folder that holds some.")
    return path


def _mentions_evalstand(file: Path) -> bool:
    try:
        return b"evalstand" in file.read_bytes()
    except FileNotFoundError:  # a dangling link
        return False


def _python_files(folder: Path, *, into_projects: bool) -> Iterator[Path]:
    """Yield a folder's Python files in order, less those of virtual environments and, if asked, of nested projects."""
    for parent, folders, files in os.walk(folder):
        is_environment = not ENVIRONMENT_MARKS.isdisjoint(files + folders)
        is_project = "pyproject.toml" in files or ".evalstand" in folders
        if parent != str(folder) and (is_environment or (is_project and not into_projects)):
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if not is_skipped_folder(name))
        yield from (Path(parent, name) for name in sorted(files) if name.endswith(".py") and not name.startswith("."))


class ImportPath:
    """Lets each eval file import the modules beside it, even when another folder has a module of the same name."""

    def __init__(self, root: Path) -> None:
        self._current: Path | None = None
        self._entered: set[Path] = set()
        self._set_aside: dict[Path, dict[str, ModuleType]] = {}  # the shadowed modules of each folder
        self._added = [str(folder) for folder in (root, root / "src") if folder.is_dir()]
        sys.path[:0] = self._added

    def enter(self, folder: Path) -> None:
        """Put a folder first on `sys.path`, and swap its modules for the other folders' of the same names."""
        if folder == self._current:
            return
        self._current = folder
        sys.path.insert(0, str(folder))
        self._added.append(str(folder))
        for other in self._entered - {folder}:
            self._set_aside_shadowed(other, by=folder)
        self._entered.add(folder)
        sys.modules.update(self._set_aside.pop(folder, {}))

    def restore(self) -> None:
        """Take what was added off `sys.path`."""
        while self._added:
            entry = self._added.pop()
            if entry in sys.path:
                sys.path.remove(entry)

    def _set_aside_shadowed(self, folder: Path, by: Path) -> None:
        shadowed = [name for name in sys.modules if "." not in name and _has_module(by, name)]
        for name in shadowed:
            if _folder_of(sys.modules[name]) == folder:
                family = [member for member in sys.modules if member.partition(".")[0] == name]
                self._set_aside.setdefault(folder, {}).update({member: sys.modules.pop(member) for member in family})


def _has_module(folder: Path, name: str) -> bool:
    return (folder / f"{name}.py").is_file() or (folder / name / "__init__.py").is_file()


def _folder_of(module: ModuleType) -> Path | None:
    """Return the folder on the import path that a top-level module came from."""
    file = getattr(module, "__file__", None)
    if not file:
        return None
    path = Path(file)
    return path.parent.parent if path.name == "__init__.py" else path.parent


@quick_dataclass()
class Declarations:
    """The Evals and Experiments of a project, by name."""

    evals: dict[str, Eval] = field(default_factory=dict)
    experiments: dict[str, Experiment] = field(default_factory=dict)
    # The file that each belongs to. It differs from the declaration's own place when a helper made the call.
    files: dict[Eval | Experiment, Path] = field(default_factory=dict)


def import_files(files: list[Path], project: Project, import_path: ImportPath, declarations: Declarations) -> None:
    """Import the files, and add what they declare. A file that is already imported does not run again."""
    for file in files:
        with collecting() as collected:
            try:
                import_path.enter(file.parent)
                _import_file(file)
            except KeyboardInterrupt:
                raise
            except BaseException as error:
                raise loading_error(f"{shown(file)} does not load. ", error, project) from None
        for declared in collected:
            if isinstance(declared, Eval | Experiment):
                add_declaration(declarations, declared, file)
    # What one of these files declares is its own, even if another of them imported it first.
    for declared in declarations.files:
        if declared.place.file in files:
            declarations.files[declared] = declared.place.file


def add_declaration(declarations: Declarations, new: Eval | Experiment, file: Path) -> None:
    """Add an Eval or an Experiment, and refuse a second one of the same name."""
    old = declarations.evals.get(new.name) if isinstance(new, Eval) else declarations.experiments.get(new.name)
    if old is not None:
        if (old.place.file, old.place.line) == (new.place.file, new.place.line) and old.place != new.place:
            return  # one file, imported again under another module name
        raise UsageError(
            f"Two {type(new).__name__}s are named {new.name!r}: {place_of(old.place)} and {place_of(new.place)}. "
            "Give each its own name."
        )
    if isinstance(new, Eval):
        declarations.evals[new.name] = new
    else:
        declarations.experiments[new.name] = new
    declarations.files[new] = file


def _import_file(file: Path) -> None:
    """Execute a file as a module, inside its package if it has one, so that relative imports work."""
    top, parts = file.parent, [file.stem]
    while (top / "__init__.py").is_file() and top.name.isidentifier():
        top, parts = top.parent, [top.name, *parts]
    if len(parts) > 1:
        sys.path.append(str(top))
        import_module(".".join(parts[:-1]))
    name = ".".join(parts)
    for known_as in (name, file.stem):
        if getattr(sys.modules.get(known_as), "__file__", None) == str(file):
            return  # another eval file imported it, and its declarations were collected then
    while name in sys.modules:
        name += "_"
    spec = spec_from_file_location(name, file)
    assert spec
    module = sys.modules[name] = module_from_spec(spec)
    exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), vars(module))


def load_cases(declared: Eval, project: Project, loop: asyncio.AbstractEventLoop) -> list[Case]:
    """Return an Eval's cases, checked. They may be given as an iterable, or by a sync or async function."""
    try:
        items = declared.cases if isinstance(declared.cases, Iterable) else declared.cases()
        if inspect.isawaitable(items):
            items = drive(loop, items)
        if isinstance(items, AsyncIterable):
            items = drive(loop, _as_list(items))
        if isinstance(items, str | Mapping) or not isinstance(items, Iterable):
            raise UsageError(f"Its cases function gave {reprlib.repr(items)}, not a list of cases.")
        return _checked_cases(items)
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        opening = f"The cases of eval {declared.name!r} ({place_of(declared.place)}) do not load.\n"
        raise loading_error(opening, error, project) from None


async def _as_list(items: AsyncIterable[Any]) -> list[Any]:
    return [item async for item in items]


def _checked_cases(items: Iterable[Any]) -> list[Case]:
    """Turn each item into a Case, and require at least one, and distinct ids."""
    cases: list[Case] = []
    positions: dict[str, int] = {}
    for position, item in enumerate(items, 1):
        case = item if isinstance(item, Case) else _case_from_mapping(item, position)
        first = positions.setdefault(case.id, position)
        if first != position:
            raise UsageError(f"Cases {first} and {position} both have the id {case.id!r}. Give each its own id.")
        cases.append(case)
    if not cases:
        raise UsageError("There are no cases. Give it at least one.")
    return cases


def _case_from_mapping(item: Any, position: int) -> Case:
    """Make a Case from a mapping of its fields. One with no id is named by its position, from 1."""
    if not isinstance(item, Mapping):
        raise UsageError(
            f'Case {position} is {reprlib.repr(item)}. Write a Case, or {{"input": ..., "expected": ...}}.'
        )
    for key in item:
        if key not in _CASE_FIELDS:
            hint = choices(str(key), _CASE_FIELDS, "fields")
            raise UsageError(f'Case {position} has a field {key!r}. {hint} Anything else goes in "metadata".')
    if "input" not in item:
        raise UsageError(f'Case {position} has no "input".')
    case_id = generated_id(position) if item.get("id") is None else item["id"]
    try:
        return Case(**{**item, "id": case_id})
    except UsageError as error:
        raise UsageError(f"Case {position}: {error}") from None
