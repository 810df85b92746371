"""Find out what a result depends on: watch what the user's code uses, and say which Evals each source counts for.

The modules, files, databases and folders are seen through Python's audit events, so the user declares nothing. When
in doubt a source counts, since a missed change is worse than a needless re-run.
"""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

from evalstand.authoring.scope import observing, unobserved
from evalstand.base import audit
from evalstand.base.git import work_tree
from evalstand.base.project import Project
from evalstand.base.sources import OWN_PACKAGE, Source, SourceKind, distribution_name, fingerprint
from evalstand.record.schema import SourceUse
from evalstand.runner.user_code import is_user_path, package_folders

_CHANGE_EVENTS = frozenset({"os.rename", "os.remove", "os.mkdir"})  # the last argument of each is a `dir_fd`, or -1
_EVENTS = _CHANGE_EVENTS | {"open", "import", "os.listdir", "os.scandir", "sqlite3.connect"}
_CODE_SUFFIXES = (".py", ".pyc", ".so", ".pyd")
_IMPORT_MACHINERY = ("importlib.", "_frozen_importlib", "pkgutil", "importlib_metadata", "pkg_resources")


class SeenSource(NamedTuple):
    """A source, with its fingerprint at the time when it was used."""

    source: Source
    fingerprint: str | None  # None: the Batch wrote it, so it is an output and not a source


class _StaleBytecode(OSError):
    """Raised into the import system, which then compiles the source instead."""


class Observer:
    """Notes each source that this process uses while it is `watching`."""

    def __init__(self, project: Project, ignored: list[Path]) -> None:
        self.seen: list[SeenSource] = []  # only ever appended to; a file that changes appears again
        self.imports: dict[Source, set[str]] = {}  # the words in each module's import lines
        self._project = project
        # Where data counts: the work tree, and each package that was imported from a folder outside it.
        self._trees = [f"{work_tree(project.root) or project.root}{os.sep}"]
        self._record = f"{project.record}{os.sep}"
        self._ignored = [str(path) for path in ignored]
        self._fingerprints: dict[Source, str] = {}
        self._stats: dict[Source, tuple[int, int, int] | None] = {}  # so that an unchanged file is hashed only once
        self._written: set[Source] = set()
        self._writable: set[Source] = set()  # databases that were not opened read-only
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
            with self.paused():
                self._fingerprints[source] = fingerprint(self._project.root, source)
        return self._fingerprints[source]

    def note(self, source: Source) -> None:
        """Count a source as used, as it is now."""
        with self.paused():
            value = self._fingerprints[source] = fingerprint(self._project.root, source)
        self.seen.append(SeenSource(source, value))

    def note_modules(self, paths: Iterable[str]) -> None:
        """Count modules that were imported while nothing was watching. What they read then cannot be known."""
        with self.paused():
            for path in paths:
                self._on_read(path)

    def finish(self) -> None:
        """Count each writable database that has changed as written, since SQLite's writes raise no event."""
        for seen in list(self.seen):
            if seen.source in self._writable and seen.fingerprint != fingerprint(self._project.root, seen.source):
                self._note_written(seen.source)

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Handle an audit event, unless it is our own or names no path that can be followed."""
        target = arguments[1] if event in ("os.rename", "import") else arguments[0]
        if isinstance(target, int) or getattr(observing, "is_paused", False):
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
            return
        path = _absolute(name)
        if event == "import" or (event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR)):
            self._on_read(path)
        elif not self._is_project_data(path):
            return
        elif event in ("os.listdir", "os.scandir"):
            if not _is_listing_for_import():
                self._note_used("folder", path)
        elif event != "os.mkdir" or not Path(path).exists():
            self._on_write(path, removes=event == "os.remove")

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
        self._note_used("database", path)
        if not is_read_only:
            self._writable.add(Source("database", self._project.relative(path)))
            if not Path(path).exists():
                self._on_write(path)

    def _on_read(self, opened: str) -> None:
        """Note an installed package, the user's code wherever it is, or a file of the project."""
        path = _source_of(opened)
        if path.startswith(package_folders()):
            self._note_package(path)
        elif not is_user_path(path) or path in self._ignored:
            return
        elif path.endswith(_CODE_SUFFIXES) or _is_archive_of_modules(path):
            # Python trusts bytecode by size and whole seconds, so it would miss a quick edit that we hash.
            if path != opened and Path(path).stat().st_mtime_ns >= Path(opened).stat().st_mtime_ns:
                raise _StaleBytecode
            self._note_used("file", path)
            if path.endswith(f"{os.sep}__init__.py") and not path.startswith(tuple(self._trees)):
                self._trees.append(path.removesuffix("__init__.py"))
        elif self._is_project_data(path) and not Path(path).is_dir():
            self._note_used("file", path)

    def _on_write(self, path: str, *, removes: bool = False) -> None:
        """Note that a file is an output, and its folder too if the listing changes. Code always stays a source."""
        if not path.endswith(_CODE_SUFFIXES):
            self._note_written(Source("file", self._project.relative(path)))
        if removes or not Path(path).exists():
            self._note_written(Source("folder", self._project.relative(Path(path).parent)))

    def _is_project_data(self, path: str) -> bool:
        """Return whether a path is in the project, and is neither a secret nor kept by Git, Python or evalstand."""
        as_folder = path + os.sep
        tree = next((tree for tree in self._trees if as_folder.startswith(tree)), None)
        if tree is None or not is_user_path(as_folder) or as_folder.startswith(self._record):
            return False
        parts = path[len(tree) :].split(os.sep)  # noqa: PTH206
        return parts[-1] != ".env" and {".git", ".evalstand", "__pycache__"}.isdisjoint(parts)

    def _note_used(self, kind: SourceKind, path: str) -> None:
        """Note a source, unless the Batch wrote it or it is as it was when last noted."""
        source, file = Source(kind, self._project.relative(path)), Path(path)
        stat = None
        with suppress(OSError):
            status = file.stat()
            stat = (status.st_size, status.st_mtime_ns, status.st_ino)
        if source in self._written or (source in self._stats and self._stats[source] == stat):
            return
        self._stats[source] = stat
        if path.endswith(".py") and file.is_file():
            self.imports[source] = _imported_words(file.read_bytes())
        self.note(source)

    def _note_written(self, source: Source) -> None:
        if source not in self._written:
            self._written.add(source)
            self.seen.append(SeenSource(source, None))

    def _note_package(self, path: str) -> None:
        """Note the distributions that an installed module belongs to."""
        folder = next(folder for folder in package_folders() if path.startswith(folder))
        module = path[len(folder) :].partition(os.sep)[0].partition(".")[0]
        if path.endswith(_CODE_SUFFIXES) and module not in self._installed_modules:
            self._installed_modules.add(module)
            for name in _distributions_of(Path(folder), module):
                self.note(Source("package", name))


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


def _is_listing_for_import() -> bool:
    """Return whether it is the import system that lists a folder. It lists all of `sys.path`, to no result's effect."""
    caller = audit.event_origin()
    return caller is not None and str(caller.f_globals.get("__name__")).startswith(_IMPORT_MACHINERY)


def _imported_words(code: bytes) -> set[str]:
    """Return every word in a module's import statements, and in its calls of `import_module` and `__import__`."""
    lines = re.findall(rb"(?:from\s+[\w.]+\s+)?(?:\b|__)import(?:_module|__)?\b[^\n(#]*(?:\([^)]*)?", code)
    return {word.decode() for line in lines for word in re.findall(rb"\w+", line)}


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


class Attribution:
    """Says which Evals of one Run each observed source counts for.

    Whatever was read counts for every Eval, since a memoised loader reads only once. The exceptions are the eval and
    experiment files: each counts for the Evals that it declares or that import it.
    """

    def __init__(self, observer: Observer, declaring: set[Source], own_files: list[set[Source]]) -> None:
        """Take all of the Batch's eval and experiment files, and for each Eval those that hold its own code."""
        self._observer = observer
        self._declaring = declaring
        self._own_files = own_files
        self._taken_count = 0  # of the observer's entries
        self._declaring_versions: list[SeenSource] = []
        self._attributed: set[tuple[SeenSource, int]] = set()  # each with an Eval's index

    @property
    def has_new(self) -> bool:
        return self._taken_count != len(self._observer.seen)

    def take_new(self) -> list[SourceUse]:
        """Return the uses that no earlier call has returned."""
        fresh = self._observer.seen[self._taken_count :]
        self._taken_count += len(fresh)
        uses = []
        for seen in fresh:
            if seen.source in self._declaring and seen.fingerprint is not None:
                self._declaring_versions.append(seen)
            else:
                uses.append(SourceUse(seen.source, seen.fingerprint))
        if any(seen.source in self._observer.imports for seen in fresh):  # a new module may import an eval file
            uses += self._attribute_declaring_files()
        return uses

    def _attribute_declaring_files(self) -> Iterator[SourceUse]:
        for index, own in enumerate(self._own_files):
            reached = self._reached_from(own)
            for seen in self._declaring_versions:
                if seen.source in reached and (seen, index) not in self._attributed:
                    self._attributed.add((seen, index))
                    yield SourceUse(seen.source, seen.fingerprint, [index])

    def _reached_from(self, own: set[Source]) -> set[Source]:
        """Return an Eval's own files, every ordinary module, and the declaring files that any of those may import.

        Importing a module that is already loaded raises no event, so this goes by the names in import lines.
        """
        imports = dict(self._observer.imports)  # a copy, since another thread may be importing
        reached = own | (imports.keys() - self._declaring)
        while True:
            words = {word for source in reached for word in imports.get(source, ())}
            more = {source for source in self._declaring - reached if _module_name(source) in words}
            if not more:
                return reached
            reached |= more


def _module_name(source: Source) -> str:
    return source.name.rpartition("/")[2].removesuffix(".py")
