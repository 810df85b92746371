"""Choose which of the project's files go to workers that cannot see its folder."""

import os
from collections import Counter
from collections.abc import Iterator
from glob import glob
from pathlib import Path

from evalstand.base.errors import UsageError
from evalstand.base.files import ENVIRONMENT_MARKS, is_skipped_folder, shown
from evalstand.base.git import Git, work_tree
from evalstand.runner.plan import RunPlan
from evalstand.runner.workspace import Workspace

_MOST_BYTES = 256 * 2**20


def files_to_send(workspace: Workspace, plans: list[RunPlan]) -> list[Path]:
    """Return files and folders. What is hidden or ignored by Git may be a secret, and goes only if it is named."""
    project, root = workspace.project, workspace.project.root
    tree = work_tree(root)
    ignored = _ignored_by_git(tree, root) if tree else set()
    found = {*_walked(root, ignored | {project.record}), *workspace.files, *_named(workspace, plans)}
    for seen in list(workspace.observer.seen):  # from elsewhere in a repository, or generated code
        path = Path(os.path.normpath(root / seen.source.name))
        if seen.fingerprint and seen.source.kind in ("file", "database") and path.is_relative_to(tree or root):
            is_hidden = any(part.startswith(".") for part in path.relative_to(tree or root).parts)
            if path.suffix == ".py" or (not is_hidden and ignored.isdisjoint([path, *path.parents])):
                found.add(path)
    kept = [path for path in sorted(found) if (path.is_file() or path.is_dir()) and not _is_withheld(path, workspace)]
    _require_small(kept, root)
    return kept


def _ignored_by_git(tree: Path, root: Path) -> set[Path]:
    names = Git(tree).run("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    return {tree / name for name in names.split("\0") if name} - {root, *root.parents}


def _walked(root: Path, left_out: set[Path]) -> Iterator[Path]:
    """Yield what is under the root, less hidden files, installed packages and what is to be left out."""
    for parent, folders, files in os.walk(root):
        here = Path(parent)
        if here != root and not ENVIRONMENT_MARKS.isdisjoint(files + folders):
            folders.clear()
            continue
        for names in (folders, files):
            names[:] = [name for name in names if not is_skipped_folder(name) and here / name not in left_out]
        yield here
        yield from (here / name for name in files)


def _named(workspace: Workspace, plans: list[RunPlan]) -> Iterator[Path]:
    """Yield what the Evals name: datasets, fixtures, the files of cases, and `inputs=`."""
    root = workspace.project.root
    for each in {each.declared: each for plan in plans for each in plan.evals}.values():
        for source in workspace.declared_sources(each):
            names = [source.name]
            if source.kind == "glob":
                patterns = (source.name, f"{source.name}/**")
                names = [name for p in patterns for name in glob(p, root_dir=root, recursive=True)]  # noqa: PTH207
            yield from (Path(os.path.normpath(root / name)) for name in names if "__pycache__" not in name)
        yield from (Path(os.path.normpath(path)) for files in each.cases.files.values() for path in files.own.listed)


def _is_withheld(path: Path, workspace: Workspace) -> bool:
    """Return whether a path, or what it links to, is a file of secrets or evalstand's own. Those are never sent."""
    project = workspace.project
    return any(
        (each.is_file() and (each.name.startswith(".env") or each.suffix == ".env"))
        or ".evalstand" in each.parts[len(Path(os.path.commonpath([each, project.root])).parts) :]
        or each.is_relative_to(project.record)
        for each in (path, path.resolve())
    )


def _require_small(paths: list[Path], root: Path) -> None:
    sizes = Counter[Path]()
    for path in filter(Path.is_file, paths):
        sizes[root / path.relative_to(root).parts[0] if path.is_relative_to(root) else path] += path.stat().st_size
    if sizes.total() > _MOST_BYTES:
        largest = ", ".join(f"{shown(path)} ({size / 2**20:,.0f} MB)" for path, size in sizes.most_common(3))
        raise UsageError(
            f"The project's files come to {sizes.total() / 2**20:,.0f} MB, and at most {_MOST_BYTES // 2**20} MB go to "
            f"workers. The largest: {largest}. Have Git ignore what the evals do not need, or move it out of the "
            "project to where the workers can read it."
        )
