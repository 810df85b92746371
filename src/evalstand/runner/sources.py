"""Watch what the user's code uses: its modules, files, databases and folders, and the addresses of its models.

They are seen through Python's audit events, so the user declares nothing. Each read is noted with the Attempt that
made it and the route that it took, from which `attribution` decides whose results depend on it.
"""

import os
import re
import sys
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

from evalstand.authoring.scope import Scope, current_scope, observing, unobserved
from evalstand.base import audit
from evalstand.base.git import work_tree
from evalstand.base.project import Project
from evalstand.base.sources import (
    ADDRESS_EVENT,
    OWN_PACKAGE,
    Source,
    SourceKind,
    address_fingerprint,
    digest,
    distribution_name,
    fingerprint,
    fits_pattern,
)
from evalstand.runner.reach import ModuleGraph
from evalstand.runner.routes import Route, Routes, module_of
from evalstand.runner.user_code import is_user_path, package_folders

_CHANGE_EVENTS = frozenset({"os.rename", "os.remove", "os.mkdir"})  # the last argument of each is a `dir_fd`, or -1
_GLOB_EVENTS = frozenset({"glob.glob/2", "pathlib.Path.glob", "pathlib.Path.rglob"})
_OTHER_EVENTS = {"open", "import", "os.listdir", "os.scandir", "sqlite3.connect", "tempfile.mkdtemp", ADDRESS_EVENT}
_EVENTS = _CHANGE_EVENTS | _GLOB_EVENTS | _OTHER_EVENTS
_CODE_SUFFIXES = (".py", ".pyc", ".so", ".pyd")
_IMPORT_MACHINERY = ("importlib.", "_frozen_importlib", "pkgutil", "importlib_metadata", "pkg_resources")
_SDK_ADDRESSES = ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL")  # where the user's own clients of those SDKs send requests

# The name of the Experiment whose setup is being entered, for the reads that it makes.
current_setup: ContextVar[str | None] = ContextVar("evalstand_setup", default=None)


class SeenSource(NamedTuple):
    """One way in which one version of a source was used."""

    source: Source
    fingerprint: str | None  # None: the Batch wrote it, so it is an output and not a source
    route: Route | None = None  # None for a module, a package or a write
    is_scorers: bool = False  # a scorer was running
    setup: str | None = None  # the Experiment whose setup read it
    key: str = ""  # stands for all the above in an Attempt's report. It is empty if no Attempt made the read
    is_repeated: bool = False  # an Attempt made this read that began after another one that made it had ended


class _StaleBytecode(OSError):
    """Raised into the import system, which then compiles the source instead."""


class Observer:
    """Notes each source that this process uses while it is `watching`."""

    def __init__(
        self, project: Project, *, ignored: list[Path], outputs: Collection[Path] = (), is_offline: bool = False
    ) -> None:
        """`outputs` are the files that the command will write once the Batch is over."""
        self.seen: list[SeenSource] = []  # only ever appended to, and each entry is new
        self.modules = ModuleGraph(project.root)
        self._project = project
        self._outputs = outputs
        self._is_offline = is_offline
        self._environment = dict(os.environ)  # what the user's code puts there later is covered by that code
        self._routes = Routes(project)
        # Where data counts: the work tree, and each package that was imported from a folder outside it.
        self._trees = [f"{work_tree(project.root) or project.root}{os.sep}"]
        self._record = f"{project.record}{os.sep}"
        self._ignored = [str(path) for path in ignored]
        self._temporary_folders: set[str] = set()

        self._keys: dict[SeenSource, str] = {}  # by each entry without its key
        self._by_key: dict[str, SeenSource] = {}
        self._first_ends: dict[str, float] = {}  # by key: when the first Attempt that made the read ended
        self._news_count = 0
        self._fingerprints: dict[Source, str] = {}
        self._stats: dict[Source, list[int]] = {}  # so that an unchanged file is hashed only once
        self._writers: dict[Source, object] = {}  # what the Batch wrote, each with the `reads` of its last writer
        self._writable: set[Source] = set()  # opened to be both read and written
        self._patterns: set[Source] = set()
        self._installed_modules: set[str] = set()  # the top-level ones whose packages have been noted
        self.note(Source("package", OWN_PACKAGE))

    def watching(self) -> AbstractContextManager[None]:
        """Observe every thread during the block."""
        return audit.listening(_EVENTS, self._on_event)

    @contextmanager
    def suspended(self) -> Iterator[None]:
        """Stop watching every thread for a while, when the user's code runs only in other processes."""
        audit.unsubscribe(self._on_event)
        try:
            yield
        finally:
            audit.subscribe(_EVENTS, self._on_event)

    def paused(self) -> AbstractContextManager[None]:
        """Stop watching this thread for a while, when it does work of our own."""
        return unobserved()

    @contextmanager
    def ignoring(self, path: Path) -> Iterator[None]:
        """Leave one file unobserved during the block."""
        self._ignored.append(os.path.normpath(path))
        try:
            yield
        finally:
            self._ignored.pop()

    def current(self, source: Source) -> str:
        """Return the fingerprint that this process last used, or else the one on disk, which it then keeps."""
        if source not in self._fingerprints:
            self._take_fingerprint(source)
        return self._fingerprints[source]

    def note(self, package: Source) -> None:
        """Count a package as used, as it is now."""
        self._add(SeenSource(package, self._take_fingerprint(package)))

    def note_modules(self, paths: Iterable[str]) -> None:
        """Count modules that were imported while nothing was watching. What they read then cannot be known."""
        with self.paused():
            for path in paths:
                self._on_read(path)

    def reads_of(self, scope: Scope, started_at: float, *, is_sound: bool) -> tuple[str, ...]:
        """Return the keys of what an Attempt has read, as it ends. One that is not sound may have filled no memo."""
        if scope.direct_calls or scope.intercepted:
            self._note_addresses(_SDK_ADDRESSES, scope)
        keys = tuple(scope.reads or ())
        for key in keys:
            first_end = self._first_ends.get(key)
            if first_end is None and is_sound:
                self._first_ends[key] = time.time()
            elif first_end is not None and first_end <= started_at:
                self._add(self._by_key[key]._replace(is_repeated=True))
        return keys

    def read_with(self, key: str) -> SeenSource:
        return self._by_key[key]

    def finish(self) -> None:
        """Count what was opened for writing too as written if it has changed, since the writes raise no event."""
        for source in list(self._writable - self._writers.keys()):
            if self._stats[source] != self._stat(source):
                with self.paused():
                    if self._fingerprints[source] != fingerprint(self._project.root, source):
                        self._note_written(source)

    def news(self) -> list[SeenSource]:
        """Return what has been seen since the last call, for a worker to send to the process that records."""
        news = self.seen[self._news_count :]
        self._news_count += len(news)
        return news

    def merge(self, news: Iterable[SeenSource]) -> list[SeenSource]:
        """Take in what another process has seen, and return that which is new here."""
        count = len(self.seen)
        for seen in news:
            is_address = seen.source.kind == "address"  # a later --resume compares it with this machine's
            self._add(seen._replace(fingerprint=self.current(seen.source)) if is_address else seen)
        return self.seen[count:]

    # Events

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Handle an audit event, unless it is our own or names no path that can be followed."""
        if getattr(observing, "is_paused", False):
            return
        if event == ADDRESS_EVENT:
            self._note_addresses(arguments, current_scope.get())
            return
        target = arguments[1] if event in ("os.rename", "import") else arguments[0]
        if isinstance(target, int):
            return
        if event == "import" and target is None:
            return  # it names a file only for an extension module, which is loaded without an `open` event
        if event in _CHANGE_EVENTS and arguments[-1] != -1:
            return  # the name is relative to some open folder, as in `rmtree`, and not to the current one
        try:
            with self.paused():
                self._dispatch(event, os.fsdecode("." if target is None else target), arguments)
        except _StaleBytecode:
            raise
        except (OSError, ValueError, TypeError):
            pass  # the call that raised the event meets the same fault, and reports it

    def _dispatch(self, event: str, name: str, arguments: tuple[Any, ...]) -> None:
        """Treat an event as a connection, a read, a listing or a write."""
        if event == "sqlite3.connect":
            self._on_connect(name)
        elif event in _GLOB_EVENTS:
            self._on_glob(event, name, arguments)
        elif event == "tempfile.mkdtemp":
            self._temporary_folders.add(_absolute(name))
        elif event == "import":
            self._on_read(_absolute(name))
        elif event == "open":
            self._on_open(_absolute(name), flags=arguments[2])
        elif event in ("os.listdir", "os.scandir"):
            if self._is_project_data(_absolute(name)) and not _is_listing_for_import_or_glob():
                self._note_read("folder", _absolute(name))
        elif event != "os.mkdir" or not Path(name).exists():
            self._on_write(_absolute(name), removes=event == "os.remove")

    def _on_open(self, path: str, flags: int) -> None:
        keeps_content = not flags & os.O_TRUNC
        if not flags & (os.O_WRONLY | os.O_RDWR):
            self._on_read(path)
        elif flags & os.O_RDWR and keeps_content and self._is_project_data(path) and Path(path).is_file():
            self._note_read("file", path, is_writable=True)  # as with "r+": only `finish` can tell which it was
        elif not (path.endswith(_CODE_SUFFIXES) and keeps_content and Path(path).exists()):
            self._on_write(path)

    def _on_connect(self, name: str) -> None:
        """Note a SQLite database, given by its path or by a `file:` address."""
        is_read_only = False
        if name.startswith("file:"):
            address = urlsplit(name)
            name = unquote(address.path)
            is_read_only = parse_qs(address.query).get("mode") == ["ro"]
        path = _absolute(name)
        if name in ("", ":memory:") or not self._is_project_data(path):
            return
        self._note_read("database", path, is_writable=not is_read_only)
        if not is_read_only and not Path(path).exists():
            self._on_write(path)

    def _on_glob(self, event: str, name: str, arguments: tuple[Any, ...]) -> None:
        """Note a pattern, so that only the names that it matches count, and not all in its folder."""
        from glob import escape

        if event == "glob.glob/2":
            folder, pattern = os.fsdecode(arguments[2] or "."), name
        else:
            folder, pattern = name, f"{'**/' if event.endswith('rglob') else ''}{arguments[1]}"
        path = _absolute(os.path.join(folder, pattern))  # noqa: PTH118
        if not self._is_project_data(path):
            return
        within = self._project.relative(folder)
        name = self._project.relative(path)
        if name.startswith(f"{within}/"):  # a folder's own name may have brackets in it
            name = escape(within) + name.removeprefix(within)
        source = Source("names", name)
        if source not in self._patterns:
            self._patterns.add(source)
            if any(fits_pattern(written.name, name) for written in list(self._writers) if written.kind == "file"):
                self._note_written(source)
        if source not in self._writers:
            self._add_read(source, self._fingerprint_now(source), self._routes.route_from(audit.event_origin()))

    def _on_read(self, opened: str) -> None:
        """Note an installed package, the user's code wherever it is, or a file of the project."""
        path = _source_of(opened)
        if path.startswith(package_folders()):
            self._note_package(path)
        elif not is_user_path(path) or path in self._ignored or self._is_temporary(path):
            return
        elif path.endswith(_CODE_SUFFIXES) and not _is_opened_by_user():
            # Python trusts bytecode by size and whole seconds, so it would miss a quick edit that we hash.
            if path != opened and Path(path).stat().st_mtime_ns >= Path(opened).stat().st_mtime_ns:
                raise _StaleBytecode
            self._note_module(path)
        elif _is_archive_of_modules(path):
            if Path(path).exists():  # Python always has one on its path, which is seldom there
                self._note_module(path)
        elif (path.endswith(_CODE_SUFFIXES) or self._is_project_data(path)) and not Path(path).is_dir():
            self._note_read("file", path)

    def _on_write(self, path: str, *, removes: bool = False) -> None:
        """Note that a file is an output, and the listings that this changes too. Code that was read stays a source."""
        is_code = path.endswith(_CODE_SUFFIXES)
        is_data = self._is_project_data(path)
        if not (is_data or (path.endswith(".py") and is_user_path(path))) or self._is_temporary(path):
            return
        source = Source("file", self._project.relative(path))
        if not is_code or source not in self._stats:
            self._note_written(source)
        if is_data and (removes or not Path(path).exists()):
            self._note_written(Source("folder", self._project.relative(Path(path).parent)))
            for pattern in list(self._patterns):
                if fits_pattern(source.name, pattern.name):
                    self._note_written(pattern)

    def _is_project_data(self, path: str) -> bool:
        """Return whether a path is in the project, and is neither a secret nor kept by Git, Python or evalstand."""
        as_folder = path + os.sep
        tree = next((tree for tree in self._trees if as_folder.startswith(tree)), None)
        if tree is None or not is_user_path(as_folder) or as_folder.startswith(self._record):
            return False
        parts = path[len(tree) :].split(os.sep)  # noqa: PTH206
        return parts[-1] != ".env" and {".git", ".evalstand", "__pycache__"}.isdisjoint(parts)

    def _is_temporary(self, path: str) -> bool:
        """Return whether a file is in a temporary folder that the Batch made, whichever process put it there."""
        folders = self._temporary_folders
        return (
            bool(folders) and any(str(each) in folders for each in Path(path).parents) and not Path(path).is_symlink()
        )

    # Notes

    def _note_module(self, path: str) -> None:
        source = Source("file", self._project.relative(path))
        if source not in self._writers:
            self._add(SeenSource(source, self._fingerprint_now(source)))
        if path.endswith(f"{os.sep}__init__.py") and not path.startswith(tuple(self._trees)):
            self._trees.append(path.removesuffix("__init__.py"))

    def _note_read(self, kind: SourceKind, path: str, *, is_writable: bool = False) -> None:
        """Note a read. That of a file which another part of the Batch wrote is noted with no fingerprint."""
        source, scope = Source(kind, self._project.relative(path)), current_scope.get()
        value = None
        if source not in self._writers:
            value = self._fingerprint_now(source)
            if is_writable:
                self._writable.add(source)
        elif kind == "folder" or (scope and self._writers[source] is _reads_in(scope)):
            return
        self._add_read(source, value, self._routes.route_from(audit.event_origin()))

    def _note_addresses(self, variables: Iterable[str], scope: Scope | None) -> None:
        """Note the variables that say where a model call goes."""
        if not self._is_offline:
            for source in (Source("address", name) for name in variables):
                self._add_read(source, self.current(source), Route(is_hidden=scope is None), scope)

    def _note_written(self, source: Source) -> None:
        scope = current_scope.get()
        self._writers[source] = scope and _reads_in(scope)
        self._add(SeenSource(source, None))

    def _note_package(self, path: str) -> None:
        """Note the distributions that an installed module belongs to."""
        folder = next(folder for folder in package_folders() if path.startswith(folder))
        module = path[len(folder) :].partition(os.sep)[0].partition(".")[0]
        if path.endswith(_CODE_SUFFIXES) and module not in self._installed_modules:
            self._installed_modules.add(module)
            for name in _distributions_of(Path(folder), module):
                self.note(Source("package", name))

    def _add_read(self, source: Source, value: str | None, route: Route, scope: Scope | None = None) -> None:
        """Add a read to those seen, and to those of the Attempt in progress."""
        scope = scope or current_scope.get()
        if scope is None:
            self._add(SeenSource(source, value, route, setup=current_setup.get()))
            return
        seen = SeenSource(source, value, route, is_scorers=scope.scorer is not None, key="?")
        if seen not in self._keys:
            key = digest(ascii(seen).encode())
            self._add(seen._replace(key=key))
            self._keys[seen] = key
        _reads_in(scope).add(self._keys[seen])

    def _add(self, seen: SeenSource) -> None:
        if seen in self._keys:
            return
        if seen.route is None and seen.fingerprint is not None and seen.source.kind == "file":
            with self.paused():
                self.modules.add(seen.source.name)
        self._by_key.setdefault(seen.key, seen)
        self.seen.append(seen)
        self._keys[seen] = seen.key  # last, so that a thread that finds it here also finds it in `seen`

    def _fingerprint_now(self, source: Source) -> str:
        """Return a source's fingerprint, and hash it again only if it has changed and is not the Batch's to change."""
        if source in self._writable:
            return self._fingerprints[source]
        stat = self._stat(source)
        if self._stats.get(source) != stat:
            self._take_fingerprint(source)
            self._stats[source] = stat
        return self._fingerprints[source]

    def _take_fingerprint(self, source: Source) -> str:
        if source.kind == "address":
            value = address_fingerprint(self._environment.get(source.name, ""))
        else:
            with self.paused():
                value = fingerprint(self._project.root, source, self._outputs)
        self._fingerprints[source] = value
        return value

    def _stat(self, source: Source) -> list[int]:
        """Return numbers that change when a file does, or a database's log, or the folder of a pattern."""
        path = self._project.root / source.name
        paths = {"database": [path, Path(f"{path}-wal")], "names": [path.parent]}.get(source.kind, [path])
        numbers = []
        for each in paths:
            with suppress(OSError):
                status = each.stat()
                if status.st_size or each is paths[0]:  # a reader makes an empty log
                    numbers += [status.st_size, status.st_mtime_ns, status.st_ino]
        return numbers


def _reads_in(scope: Scope) -> set[str]:
    if scope.reads is None:
        scope.reads = set()
    return scope.reads


def _absolute(name: str) -> str:
    return os.path.abspath(name)  # noqa: PTH100 - runs on every open, and must not follow links


def _source_of(path: str) -> str:
    """Return the module that cached bytecode stands for, wherever it is cached. Any other path stands for itself."""
    if path.endswith(".pyc"):
        with suppress(ValueError):
            return source_from_cache(path)
    return path


def _is_archive_of_modules(path: str) -> bool:
    return path.endswith((".zip", ".whl", ".egg", ".pyz")) and path in map(os.path.abspath, sys.path)


def _is_listing_for_import_or_glob() -> bool:
    """Return whether a folder is listed by the import system, to no result's effect, or for a pattern already noted."""
    frame = audit.event_origin()
    if frame is not None and module_of(frame).startswith(_IMPORT_MACHINERY):
        return True
    while frame is not None and module_of(frame).startswith(("pathlib", "glob")):
        if module_of(frame) == "glob" or frame.f_code.co_name in ("glob", "rglob"):
            return True
        frame = frame.f_back
    return False


def _is_opened_by_user() -> bool:
    """Return whether it is the user's own code that opens a file, as data, and not a loader or a traceback."""
    frame = audit.event_origin()
    while frame is not None and module_of(frame).startswith(("pathlib", "shutil", "codecs")):
        frame = frame.f_back
    return frame is not None and is_user_path(frame.f_code.co_filename)


def _distributions_of(folder: Path, module: str) -> list[str]:
    """Return the distribution that has a module's name, or else those whose lists of files include it."""
    infos = list(folder.glob("*.dist-info"))
    namesakes = [name for name in map(distribution_name, infos) if name == module.lower()]
    if namesakes:
        return namesakes
    lists_module = re.compile(rb"^%s[/.]" % re.escape(os.fsencode(module)), re.MULTILINE)
    return [
        distribution_name(info)
        for info in infos
        if (info / "RECORD").is_file() and lists_module.search((info / "RECORD").read_bytes())
    ]
