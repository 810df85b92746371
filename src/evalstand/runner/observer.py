"""Seeing which modules, files, databases and folders the user's code uses, through Python's audit events."""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from evalstand.authoring.scope import observing, unobserved
from evalstand.base import audit
from evalstand.base.project import Project
from evalstand.base.sources import ABSENT, OWN_PACKAGE, Kind, Source, distribution_name, fingerprint
from evalstand.runner.git import work_tree
from evalstand.runner.user_code import is_user_path, package_folders

_CHANGES = frozenset({"os.rename", "os.remove", "os.mkdir"})  # the last argument of each is a `dir_fd`, or -1
_EVENTS = _CHANGES | {"open", "import", "os.listdir", "os.scandir", "sqlite3.connect"}
_CODE = (".py", ".pyc", ".so", ".pyd")
_LISTS_FOR_IMPORT = ("importlib.", "_frozen_importlib", "pkgutil", "importlib_metadata", "pkg_resources")


class _StaleBytecode(OSError):
    """Raised into the import system, which then compiles the source instead."""


class Observer:
    """Each entry of `seen` is a source with its fingerprint when it was used, or None once the Batch has written it."""

    def __init__(self, project: Project, ignored: list[Path]) -> None:
        self.seen: list[tuple[Source, str | None]] = []
        self.imports: dict[Source, set[str]] = {}  # the words in each module's import lines
        self._project = project
        # Where data counts: the work tree, and each package that was imported from a folder outside it.
        self._trees = [f"{work_tree(project.root) or project.root}{os.sep}"]
        self._record = f"{project.record}{os.sep}"
        self._fingerprints: dict[Source, str] = {}
        self._stats: dict[Source, object] = {}
        self._written: set[Source] = set()
        self._writable: set[Source] = set()  # databases that were not opened read-only
        self._packages: set[str] = set()
        self._ignored = [str(path) for path in ignored]
        self.note(Source("package", OWN_PACKAGE))

    @contextmanager
    def watching(self) -> Iterator[None]:
        with audit.listening(_EVENTS, self._on_event):
            yield

    @contextmanager
    def suspended(self) -> Iterator[None]:
        """In every thread, while the user's code runs only in other processes."""
        audit.unsubscribe(self._on_event)
        try:
            yield
        finally:
            audit.subscribe(_EVENTS, self._on_event)

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        try:
            self._event(event, arguments)
        except _StaleBytecode:
            raise
        except (OSError, ValueError, TypeError):
            pass  # the call that raised the event meets the same fault, and reports it

    paused = staticmethod(unobserved)

    @contextmanager
    def ignoring(self, path: Path) -> Iterator[None]:
        self._ignored.append(os.path.normpath(path))
        try:
            yield
        finally:
            self._ignored.pop()

    def today(self, source: Source) -> str:
        """The fingerprint that this process used, or else the one on disk."""
        if source not in self._fingerprints:
            with self.paused():
                self._fingerprints[source] = fingerprint(self._project.root, source)
        return self._fingerprints[source]

    def note(self, source: Source) -> None:
        with self.paused():
            value = self._fingerprints[source] = fingerprint(self._project.root, source)
        self.seen.append((source, value))

    def note_modules(self, paths: Iterable[str]) -> None:
        """Count modules that were imported while nothing was watching. What they read then cannot be known."""
        with self.paused():
            for path in paths:
                self._opened(path)

    def finish(self) -> None:
        """SQLite's writes raise no event, so a writable database that has changed counts as written."""
        for source, value in list(self.seen):
            if source in self._writable and value != fingerprint(self._project.root, source):
                self._wrote(source)

    def _event(self, event: str, arguments: tuple[Any, ...]) -> None:
        target = arguments[1] if event in ("os.rename", "import") else arguments[0]
        if isinstance(target, int) or getattr(observing, "is_paused", False):
            return
        if event == "import" and target is None:
            return  # it names a file only for an extension module, which is loaded without an `open` event
        if event in _CHANGES and arguments[-1] != -1:
            return  # the name is relative to some open folder, as in `rmtree`, and not to the current one
        with self.paused():
            name, is_read_only = os.fsdecode("." if target is None else target), False
            if event == "sqlite3.connect" and name.startswith("file:"):
                address = urlsplit(name)
                name, is_read_only = unquote(address.path), parse_qs(address.query).get("mode") == ["ro"]
            path = os.path.abspath(name)  # noqa: PTH100 - runs on every open, and must not follow links
            if event == "import" or (event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR)):
                self._opened(path)
            elif not self._is_projects(path):
                return
            elif event in ("os.listdir", "os.scandir"):
                if not _caller_lists_for_import():
                    self._used("folder", path)
            elif event == "sqlite3.connect":
                if name not in ("", ":memory:"):
                    self._connected(path, is_read_only=is_read_only)
            elif event != "os.mkdir" or not Path(path).exists():
                self._changes(path, removes=event == "os.remove")

    def _connected(self, path: str, *, is_read_only: bool) -> None:
        self._used("database", path)
        if not is_read_only:
            self._writable.add(Source("database", self._project.relative(path)))
            if not Path(path).exists():
                self._changes(path)

    def _opened(self, opened: str) -> None:
        path = _source_of(opened)
        if path.startswith(package_folders()):
            self._used_package(path)
        elif not is_user_path(path) or path in self._ignored:
            return
        elif path.endswith(_CODE) or _is_archive_of_modules(path):
            # Python trusts bytecode by size and whole seconds, so it would miss a quick edit that we hash.
            if path != opened and Path(path).stat().st_mtime_ns >= Path(opened).stat().st_mtime_ns:
                raise _StaleBytecode
            self._used("file", path)
            if path.endswith(f"{os.sep}__init__.py") and not path.startswith(tuple(self._trees)):
                self._trees.append(path.removesuffix("__init__.py"))
        elif self._is_projects(path) and not Path(path).is_dir():
            self._used("file", path)

    def _is_projects(self, path: str) -> bool:
        folder = path + os.sep
        tree = next((tree for tree in self._trees if folder.startswith(tree)), None)
        if tree is None or not is_user_path(folder) or folder.startswith(self._record):
            return False
        parts = path[len(tree) :].split(os.sep)  # noqa: PTH206
        return parts[-1] != ".env" and {".git", ".evalstand", "__pycache__"}.isdisjoint(parts)

    def _used(self, kind: Kind, path: str) -> None:
        source, file = Source(kind, self._project.relative(path)), Path(path)
        stat: object = ABSENT
        with suppress(OSError):
            status = file.stat()
            stat = (status.st_size, status.st_mtime_ns, status.st_ino)
        if source in self._written or self._stats.get(source) == stat:
            return
        self._stats[source] = stat
        if path.endswith(".py") and file.is_file():
            self.imports[source] = _imported_words(file.read_bytes())
        self.note(source)

    def _changes(self, path: str, *, removes: bool = False) -> None:
        if not path.endswith(_CODE):
            self._wrote(Source("file", self._project.relative(path)))
        if removes or not Path(path).exists():
            self._wrote(Source("folder", self._project.relative(Path(path).parent)))

    def _wrote(self, source: Source) -> None:
        if source not in self._written:
            self._written.add(source)
            self.seen.append((source, None))

    def _used_package(self, path: str) -> None:
        folder = next(folder for folder in package_folders() if path.startswith(folder))
        module = path[len(folder) :].partition(os.sep)[0].partition(".")[0]
        if path.endswith(_CODE) and module not in self._packages:
            self._packages.add(module)
            for name in _distributions_of(Path(folder), module):
                self.note(Source("package", name))


def _source_of(path: str) -> str:
    """The module that cached bytecode stands for, in `__pycache__` or under PYTHONPYCACHEPREFIX; else the path."""
    if path.endswith(".pyc"):
        with suppress(ValueError):
            return source_from_cache(path)
    return path


def _is_archive_of_modules(path: str) -> bool:
    return path.endswith((".zip", ".whl", ".egg", ".pyz")) and path in map(os.path.abspath, sys.path)


def _caller_lists_for_import() -> bool:
    caller = audit.event_origin()
    return caller is not None and str(caller.f_globals.get("__name__")).startswith(_LISTS_FOR_IMPORT)


def _imported_words(code: bytes) -> set[str]:
    lines = re.findall(rb"(?:from\s+[\w.]+\s+)?(?:\b|__)import(?:_module|__)?\b[^\n(#]*(?:\([^)]*)?", code)
    return {word.decode() for line in lines for word in re.findall(rb"\w+", line)}


def _distributions_of(folder: Path, module: str) -> list[str]:
    infos = list(folder.glob("*.dist-info"))
    if named := [name for info in infos if (name := distribution_name(info)) == module.lower()]:
        return named
    owns = re.compile(rb"^%s[/.]" % re.escape(os.fsencode(module)), re.MULTILINE)
    return [
        distribution_name(i) for i in infos if (i / "RECORD").is_file() and owns.search((i / "RECORD").read_bytes())
    ]
