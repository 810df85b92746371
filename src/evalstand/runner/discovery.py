"""Finding the eval and experiment files that a command names."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from evalstand.base.errors import UsageError, choices
from evalstand.base.project import Project, shown

_SKIPPED = {"__pycache__", "node_modules", "site-packages"}


@dataclass
class Found:
    searched: list[Path] = field(default_factory=list)
    eval_files: list[Path] = field(default_factory=list)
    experiment_files: list[Path] = field(default_factory=list)
    only_experiments_of: list[Path] = field(default_factory=list)
    only_cases: dict[Path, list[str]] = field(default_factory=dict)  # from PATH::CASE
    whole: set[Path] = field(default_factory=set)  # named without a case
    passed_over: list[Path] = field(default_factory=list)


def find_files(project: Project, targets: list[str]) -> Found:
    found = Found()
    for target in targets or ["."]:
        name, _, case = target.partition("::")
        path = _existing(name)
        if path.is_file() and _is_experiment_file(path.name):
            found.only_experiments_of.append(path)
            path = project.root  # where its cases are
            if not case:
                continue
        else:
            found.searched.append(path)
        if case:
            found.only_cases.setdefault(path, []).append(case)
        else:
            found.whole.add(path)
    found.only_cases = {path: ids for path, ids in found.only_cases.items() if path not in found.whole}
    found.searched = list(dict.fromkeys(found.searched)) or [project.root]

    evals, experiments = [], []
    for path in found.searched:
        for file in [path] if path.is_file() else _python_files(path, into_projects=True):
            if _is_experiment_file(file.name):
                experiments.append(file)
            elif file == path or is_eval_file(file.name):
                evals.append(file)
    if project.root not in found.searched:
        experiments += [f for f in _python_files(project.root, into_projects=False) if _is_experiment_file(f.name)]
    # Many projects have an experiments.py of their own, and importing it could start anything.
    found.passed_over = [
        file for file in dict.fromkeys(experiments) if file not in found.only_experiments_of and not _mentions_us(file)
    ]
    found.eval_files = list(dict.fromkeys(evals))
    found.experiment_files = sorted({*experiments, *found.only_experiments_of} - set(found.passed_over))
    if not found.eval_files and not found.experiment_files:
        where = ", ".join(str(path) for path in found.searched)
        raise UsageError(
            f"No eval file under {where}. Their names end in _eval.py; name any other .py file outright, "
            "or write a starter with: evalstand init"
        )
    return found


def _existing(name: str) -> Path:
    path = Path(name).resolve()
    if not path.exists():
        near = [shown(file) for file in path.parent.glob("*.py")]
        raise UsageError(f"{name} does not exist. {choices(name, sorted(near), 'Python files there')}")
    if path.is_file() and path.suffix != ".py":
        raise UsageError(f"{name} is not a Python file. Name an eval file, or a folder that holds some.")
    return path


def _mentions_us(file: Path) -> bool:
    try:
        return b"evalstand" in file.read_bytes()
    except FileNotFoundError:  # a dangling link
        return False


def is_eval_file(name: str) -> bool:
    return name.endswith("_eval.py")


def _is_experiment_file(name: str) -> bool:
    return name == "experiments.py" or name.endswith("_experiment.py")


def _python_files(folder: Path, *, into_projects: bool) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        is_environment = "pyvenv.cfg" in files or "conda-meta" in folders
        is_project = "pyproject.toml" in files or ".evalstand" in folders
        if parent != str(folder) and (is_environment or (is_project and not into_projects)):
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in _SKIPPED)
        yield from (Path(parent, name) for name in sorted(files) if name.endswith(".py") and not name.startswith("."))
