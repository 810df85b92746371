"""The pages that a project adds to its site: its Markdown notes, and those that its report file makes."""

import os
import posixpath
import re
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from glob import glob
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from evalstand.base import audit
from evalstand.base.errors import UsageError
from evalstand.base.files import read_text, shown
from evalstand.base.project import Project
from evalstand.report import paths
from evalstand.report.blocks import Cell, Links, Markdown, Page, Text, from_data, to_data
from evalstand.report.custom import CustomSample, PageFamily, checked_blocks
from evalstand.report.formatting import UNKNOWN, gist

_FRONT_MATTER = re.compile(r"---\n\w[\w-]*:.*?\n---\n", re.DOTALL)
_COMMENT_OR_CODE = re.compile(r"(`+).+?\1|<!--.*?-->", re.DOTALL)
_TITLE = re.compile(r"\s*(?:# +(.+?)[ #]*|(\S.*)\n=+ *)(?:\n|$)")

_MODULE = "evalstand_custom_report"
_MOST_PAGES = 1000  # in a family
_MOST_PAGES_ASIDE = 50  # that are listed beside each page of their family
_SLOW_SECONDS = 5
_NOT_THE_PROJECTS = frozenset({"site-packages", "__pycache__", ".evalstand"})


# Notes


class NoteFiles(NamedTuple):
    """The files that the setting `notes` names, and a warning for each of its patterns that names none."""

    files: list[str]  # from the project's root
    warnings: list[str]


def note_files(project: Project, patterns: Sequence[str]) -> NoteFiles:
    """Find the notes. A folder stands for all the `.md` files in it."""
    files, warnings = [], []
    for pattern in patterns:
        if (project.root / pattern).is_file():
            names = [pattern]
        else:
            whole = f"{pattern}/**/*.md" if (project.root / pattern).is_dir() else pattern
            names = glob(whole, root_dir=project.root, recursive=True)  # noqa: PTH207 - a pattern may be absolute
        found = sorted(project.relative(project.root / name) for name in names if (project.root / name).is_file())
        if not found:
            warnings.append(f"The setting notes names {pattern!r}, but no file fits it.")
        files += found
    return NoteFiles(list(dict.fromkeys(files)), warnings)


def note_pages(project: Project, files: Sequence[str]) -> list[Page]:
    """Return a page for each note."""
    places = {file: f"notes/{paths.slug_of(file.removesuffix('.md'))}.html" for file in files}
    return [_note_page(project, file, places) for file in places]


def _note_page(project: Project, file: str, places: Mapping[str, str]) -> Page:
    """Return a note's page. Its first heading is the title, and its links to other notes lead to their `places`."""
    text = "\n".join(read_text(project.root / file).splitlines())
    if front_matter := _FRONT_MATTER.match(text):
        text = text[front_matter.end() :]
    text = _COMMENT_OR_CODE.sub(lambda found: found[0] if found[1] else "", text)  # a comment inside code stays
    title = posixpath.splitext(posixpath.basename(file))[0]
    if heading := _TITLE.match(text):
        title = gist(text) or title
        text = text[heading.end() :]
    folder = posixpath.dirname(file) or "."
    links = {posixpath.relpath(other, folder): place for other, place in places.items()}
    unquoted = text.replace("%20", " ")
    used_links = {name: place for name, place in links.items() if name in unquoted}
    if heading:
        used_links[f"#{title}"] = places[file]
    return Page(title, [Markdown(text, used_links)], path=places[file])


# The report file


class ReportPages(NamedTuple):
    """What a report file made, and the project's files that it read or imported."""

    pages: list[Page]
    used: list[str]


def report_pages(file: Path, sample: CustomSample, project: Project) -> ReportPages:
    """Run a report file on the Sample. Whatever goes wrong in it is a UsageError that names its line."""
    opened: set[str] = set()

    def note_open(_event: str, arguments: tuple[Any, ...]) -> None:
        path, _mode, flags = arguments
        if not isinstance(path, int) and not flags & os.O_WRONLY:
            opened.add(os.path.abspath(os.fsdecode(path)))  # noqa: PTH100 - resolving would follow links out

    modules_before = set(sys.modules)
    importable = _importable([file.parent, project.root, project.root / "src"])
    with audit.listening(["open"], note_open), importable, redirect_stdout(sys.stderr):
        try:
            pages = _run_report(file, sample)
        except (Exception, SystemExit) as error:
            raise UsageError(_error_message(file, error)) from None
    imported = [getattr(sys.modules[name], "__file__", None) for name in sys.modules.keys() - modules_before]
    folders = [project.root, file.parent]
    used = {project.relative(path) for path in (*opened, *imported) if path and is_own_file(Path(path), folders)}
    return ReportPages(pages, sorted(used))


@contextmanager
def _importable(folders: Sequence[Path]) -> Iterator[None]:
    """Put folders at the start of the import path during the block."""
    added = [str(folder) for folder in folders]
    sys.path[:0] = added
    try:
        yield
    finally:
        if sys.path[: len(added)] == added:
            del sys.path[: len(added)]


def is_own_file(path: Path, folders: Sequence[Path]) -> bool:
    """Return whether a file is the user's: in one of these folders, and not installed or generated."""
    return any(map(path.is_relative_to, folders)) and _NOT_THE_PROJECTS.isdisjoint(path.parts)


@contextmanager
def noticing_slow_report(notify: Callable[[str], object]) -> Iterator[None]:
    """Call `notify` once, from another thread, if the report file runs for long during the block. It may be stuck."""
    building_thread = threading.get_ident()
    has_ended = threading.Event()

    def look() -> None:
        seconds = 0
        while not has_ended.wait(1):
            stack = traceback.walk_stack(sys._current_frames()[building_thread])
            frame = next((frame for frame, _ in stack if frame.f_globals.get("__name__") == _MODULE), None)
            if frame is None:
                continue
            seconds += 1
            if seconds == _SLOW_SECONDS:
                file = shown(frame.f_code.co_filename)
                notify(f"The report {file} has been running for {seconds} seconds, and is at line {frame.f_lineno}.")
                return

    threading.Thread(target=look, name="evalstand-slow-report", daemon=True).start()
    try:
        yield
    finally:
        has_ended.set()


def _run_report(file: Path, sample: CustomSample) -> list[Page]:
    module = sys.modules[_MODULE] = ModuleType(_MODULE)
    module.__file__ = str(file)
    exec(compile(file.read_bytes(), file, "exec"), vars(module))  # from source, so never from stale bytecode
    make_pages = getattr(module, "pages", None)
    if not callable(make_pages):
        raise UsageError("It has no function `pages(sample)`. Add one that gives a list of Pages.")
    # The round trip runs whatever the report left lazy now, while its errors can still be given its line.
    return [from_data(to_data(page)) for page in _placed(make_pages(sample))]


def _placed(made: Any) -> list[Page]:
    """Check what `pages(sample)` gave, and return its pages, each with a path."""
    if made is None:
        raise UsageError("`pages(sample)` gave nothing. Return a list of Pages, or yield them.")
    if isinstance(made, Page | PageFamily):
        made = [made]
    pages: dict[str, Page] = {}
    for item in made:
        if not isinstance(item, Page | PageFamily):
            raise UsageError(f"`pages(sample)` gave a {type(item).__name__}. Give Pages and PageFamilies.")
        path = f"pages/{paths.slug_of(str(item.title))}.html"
        if path in pages:
            raise UsageError(f"Two pages have the title {item.title!r}. Give each its own.")
        if isinstance(item, PageFamily):
            pages |= {page.path: page for page in _family_pages(item, path)}
        else:
            pages[path] = Page(item.title, checked_blocks(item.blocks, item.title), facts=item.facts, path=path)
    return list(pages.values())


def _family_pages(family: PageFamily, path: str) -> list[Page]:
    """Return a family's index, which is at `path`, and then a page for each of its parts."""
    if len(family.parts) > _MOST_PAGES:
        raise UsageError(f"{family.title!r} has {len(family.parts):,} parts, and a PageFamily takes {_MOST_PAGES:,}.")
    pages, links = [], []
    for key, part in family.parts.items():
        name = UNKNOWN if key is None else str(key)
        place = f"pages/{paths.slug_of(family.title, repr(key))}.html"
        title = f"{family.title}: {name}"
        pages.append(Page(title, checked_blocks(family.blocks(key, part), title), path=place, section=path))
        links.append(Cell(name, link=place))
    if len(links) <= _MOST_PAGES_ASIDE:
        pages = [replace(page, aside=links) for page in pages]
    index = Page(family.title, [Links(links) if links else Text("There are no current results for this.")], path=path)
    return [index, *pages]


def _error_message(file: Path, error: BaseException) -> str:
    """Say what went wrong in a report file, and on which of its lines."""
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
    cause = str(error) if isinstance(error, UsageError) else f"{type(error).__name__}: {error}"
    if isinstance(error, SyntaxError) and error.filename == str(file):
        lines = [error.lineno]
        cause = f"SyntaxError: {error.msg}"
    place = f"{shown(file)} line {lines[-1]}" if lines else shown(file)
    return f"The report {place}: {cause}"
