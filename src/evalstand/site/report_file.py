"""Running a project's report file: the pages that it makes, and the files that it was seen to use."""

import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from evalstand.base.errors import UsageError
from evalstand.base.files import shown
from evalstand.base.project import Project
from evalstand.report import paths
from evalstand.report.blocks import Cell, Links, Page, Text, from_data, to_data
from evalstand.report.custom import CustomSample, PageFamily, checked_blocks
from evalstand.report.formatting import UNKNOWN

_MODULE = "evalstand_custom_report"
_MOST_PAGES = 1000


class ReportPages(NamedTuple):
    """What a report file made, and the project's files that it read or imported."""

    pages: list[Page]
    used: list[str]


def pages_of(file: Path, sample: CustomSample, project: Project) -> ReportPages:
    with _observed(project, file.parent) as used, redirect_stdout(sys.stderr):
        try:
            module = sys.modules[_MODULE] = ModuleType(_MODULE)
            module.__file__ = str(file)
            exec(compile(file.read_bytes(), file, "exec"), vars(module))  # from source, so never from stale bytecode
            if not callable(make := getattr(module, "pages", None)):
                raise UsageError("It has no function `pages(sample)`. Add one that gives a list of Pages.")
            pages = [from_data(to_data(page)) for page in _placed(make(sample))]
        except (Exception, SystemExit) as error:
            raise UsageError(_blame(file, error)) from None
    return ReportPages(pages, sorted(used))


def _placed(made: Any) -> list[Page]:
    if made is None:
        raise UsageError("`pages(sample)` gave nothing. Return a list of Pages, or yield them.")
    pages: dict[str, Page] = {}
    for each in [made] if isinstance(made, Page | PageFamily) else made:
        if not isinstance(each, Page | PageFamily):
            raise UsageError(f"`pages(sample)` gave a {type(each).__name__}. Give Pages and PageFamilies.")
        if (path := f"pages/{paths.slug_of(str(each.title))}.html") in pages:
            raise UsageError(f"Two pages have the title {each.title!r}. Give each its own.")
        found = (
            _family(each, path)
            if isinstance(each, PageFamily)
            else [Page(each.title, checked_blocks(each.blocks), each.facts, path)]
        )
        pages |= {page.path: page for page in found}
    return list(pages.values())


def _family(family: PageFamily, path: str) -> list[Page]:
    if len(family.parts) > _MOST_PAGES:
        raise UsageError(f"{family.title!r} has {len(family.parts):,} parts, and a PageFamily takes {_MOST_PAGES:,}.")
    members, links = [], []
    for key, part in family.parts.items():
        name, place = UNKNOWN if key is None else str(key), f"pages/{paths.slug_of(family.title, repr(key))}.html"
        members.append(Page(f"{family.title}: {name}", checked_blocks(family.blocks(key, part)), (), place, path))
        links.append(Cell(name, link=place))
    index = Page(family.title, [Links(links) if links else Text("There are no current results for this.")], path=path)
    return [index, *(replace(page, aside=links) if len(links) <= 50 else page for page in members)]


def _blame(file: Path, error: BaseException) -> str:
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
    cause = str(error) if isinstance(error, UsageError) else f"{type(error).__name__}: {error}"
    if isinstance(error, SyntaxError) and error.filename == str(file):
        lines, cause = [error.lineno], f"SyntaxError: {error.msg}"
    return f"The report {shown(file)}{f' line {lines[-1]}' if lines else ''}: {cause}"


@contextmanager
def _observed(project: Project, folder: Path) -> Iterator[set[str]]:
    """The project's files that are read or imported in the block, in which the report's neighbours can be imported."""
    opened: set[str] = set()
    used: set[str] = set()
    is_on, before, added = True, set(sys.modules), [str(folder), str(project.root), str(project.root / "src")]

    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if is_on and event == "open" and not isinstance(arguments[0], int) and not arguments[2] & os.O_WRONLY:
            opened.add(os.path.abspath(os.fsdecode(arguments[0])))  # noqa: PTH100 - resolving would follow links out

    sys.addaudithook(hear)
    sys.path[:0] = added
    try:
        yield used
    finally:
        is_on = False
        sys.path[:] = sys.path[len(added) :] if sys.path[: len(added)] == added else sys.path
    opened.update(getattr(sys.modules[name], "__file__", None) or "" for name in sys.modules.keys() - before)
    for path in map(Path, filter(None, opened)):
        is_own = any(path.is_relative_to(each) for each in (project.root, folder))
        if is_own and not {"site-packages", "__pycache__", ".evalstand"} & set(path.parts):
            used.add(project.relative(path))
