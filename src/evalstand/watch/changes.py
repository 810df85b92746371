"""Decide which changes to files call for another cycle.

A change counts if the file is one that a cycle read, or is a source or data file under a path that the user named.
It does not count if the cycle itself wrote the file, or an eval that writes a log would run for ever.
"""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from evalstand.base.file_watcher import WatchedPaths
from evalstand.base.files import ENVIRONMENT_MARKS, GENERATED_FOLDERS
from evalstand.site.builder import is_site

_SUFFIXES = {".py", ".txt", ".md", ".json", ".jsonl", ".csv", ".tsv", ".yaml", ".yml", ".toml", ".jinja", ".j2"}
_SKIPPED_FOLDERS = GENERATED_FOLDERS | {
    ".git",
    ".evalstand",
    ".pytest_cache",
    ".mypy_cache",
    ".ruff_cache",
    ".ipynb_checkpoints",
}
_BACKUP_PREFIXES = (".#", "._", "~$", ".~")
_LOOP_LENGTH = 3  # a file that changes during this many cycles in a row is taken to be their own doing


class _FileState(NamedTuple):
    """Enough of a file's status to tell whether it has changed."""

    size: int
    modified_ns: int
    inode: int


_ABSENT = _FileState(-1, -1, -1)


class ChangeFilter:
    """Keeps track of what the cycles read and write, and says whether a change to a file counts."""

    def __init__(self, named: Iterable[Path], record: Path) -> None:
        """`named` are the files and folders that the user gave to `watch`."""
        self._named = list(named)
        self._record = record
        self._is_running = False
        self.last_cycle_failed = False  # what it lacked may be beside a named file, so whole folders count

        self._read_now: set[str] = set()  # by the latest cycle
        self._read_before: set[str] = set()  # by earlier ones, kept until a cycle runs to its end
        self.read_paths = WatchedPaths(())  # both of those, for matching

        # Each file that a cycle wrote, with its state when that cycle ended, or None until then.
        self._written: dict[Path, _FileState | None] = {}

        # The worker cannot report what a subprocess writes. Such a file shows itself by changing in every cycle.
        self._changed_in_cycle: set[Path] = set()
        self._streaks: Counter[Path] = Counter()
        self.unreported_writes: set[Path] = set()

    @property
    def roots(self) -> set[Path]:
        """The named folders, and the folders of the named files."""
        return {path if path.is_dir() else path.parent for path in self._named}

    def begin_cycle(self) -> None:
        """Start to track a new cycle, and count how many in a row each file has changed in."""
        self._streaks = Counter({path: self._streaks[path] + 1 for path in self._changed_in_cycle})
        self._changed_in_cycle = set()
        self._read_before |= self._read_now
        self._read_now = set()
        self._is_running = True

    def note(self, read: Iterable[str], written: Iterable[str]) -> bool:
        """Record what the cycle has used, and return whether there is more to watch."""
        new = set(read) - self._read_now - self._read_before
        self._read_now.update(read)
        for name in written:
            self._written[Path(name)] = None
        if new:
            self.read_paths = WatchedPaths(self._read_now | self._read_before)
        return bool(new)

    def end_cycle(self, *, is_whole: bool) -> None:
        """Note the state of what it wrote, and stop watching what it no longer reads.

        A cycle that did not finish may not have read all that the one before it did, so it drops nothing.
        """
        self._is_running = False
        self._written = {path: _state(path) for path, state in self._written.items() if state is None or path.exists()}
        if is_whole and self._read_before - self._read_now:
            self._read_before = set()
            self.read_paths = WatchedPaths(self._read_now)

    def counts(self, path: Path, *, is_during_cycle: bool) -> bool:
        """Return whether this change calls for another cycle.

        `is_during_cycle` says that a cycle is running, or ended so lately that the change may be its doing.
        """
        if self._is_own_write(path) or path.is_relative_to(self._record):
            return False
        if not self._was_read(path) and not self._is_named(path):
            return False
        if not is_during_cycle:
            return True
        if path in self.unreported_writes or self._changes_in_every_cycle(path):
            self.unreported_writes.add(path)
            return False
        self._changed_in_cycle.add(path)
        return True

    def _is_own_write(self, path: Path) -> bool:
        """Return whether a cycle wrote this file, and nobody has edited it since."""
        if path not in self._written:
            return False
        return self._is_running or self._written[path] in (None, _state(path))

    def _changes_in_every_cycle(self, path: Path) -> bool:
        """Return whether this file looks like the cycles' output. One that they read never does."""
        is_read = str(path) in self._read_now or str(path) in self._read_before
        return self._streaks[path] >= _LOOP_LENGTH - 1 and not is_read

    def _was_read(self, path: Path) -> bool:
        return path in self.read_paths and not path.name.endswith("~") and path.name != ".evalstand"

    def _is_named(self, path: Path) -> bool:
        """Return whether this is a source or data file under a named path, and in no folder that a tool made."""
        if path.suffix.lower() not in _SUFFIXES or path.name.startswith(_BACKUP_PREFIXES):
            return False
        for root in self.roots if self.last_cycle_failed else self._named:
            if path.is_relative_to(root):
                between = [folder for folder in path.parents if folder != root and folder.is_relative_to(root)]
                return not any(_is_generated(folder) for folder in between)
        return False


def _is_generated(folder: Path) -> bool:
    """Return whether a tool made this folder: a cache, a virtual environment or one of our sites."""
    is_environment = any((folder / mark).exists() for mark in ENVIRONMENT_MARKS)
    return folder.name in _SKIPPED_FOLDERS or is_environment or is_site(folder)


def _state(path: Path) -> _FileState:
    try:
        status = path.stat()
    except OSError:
        return _ABSENT
    return _FileState(status.st_size, status.st_mtime_ns, status.st_ino)
