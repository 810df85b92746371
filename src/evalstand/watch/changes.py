"""Which changes to files call for another cycle."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from evalstand.base.file_watcher import Names
from evalstand.site.builder import is_site

_SUFFIXES = {".py", ".txt", ".md", ".json", ".jsonl", ".csv", ".tsv", ".yaml", ".yml", ".toml", ".jinja", ".j2"}
_SKIPPED = {
    "__pycache__",
    ".git",
    ".evalstand",
    "node_modules",
    "site-packages",
    ".pytest_cache",
    ".mypy_cache",
    ".ruff_cache",
    ".ipynb_checkpoints",
}
_BACKUPS = (".#", "._", "~$", ".~")
_LOOP = 3  # cycles in a row that one file cut short


class Changes:
    def __init__(self, named: Iterable[Path], record: Path) -> None:
        self._named, self._record = list(named), record
        self.is_failing = False  # what is missing then may be beside a named file
        self._read: set[str] = set()
        self._read_before: set[str] = set()
        self.names = Names(())
        self._written: dict[Path, object] = {}  # each with its state when the cycle that wrote it had ended
        self._is_running = False
        self._during: set[Path] = set()
        self._streaks: Counter[Path] = Counter()
        self.unseen_writes: set[Path] = set()  # as by a subprocess

    @property
    def roots(self) -> set[Path]:
        return {each if each.is_dir() else each.parent for each in self._named}

    def begin(self) -> None:
        self._streaks = Counter({path: self._streaks[path] + 1 for path in self._during})
        self._read_before, self._read, self._during, self._is_running = (
            self._read_before | self._read,
            set(),
            set(),
            True,
        )

    def note(self, read: Iterable[str], written: Iterable[str]) -> bool:
        """Whether there is more to watch."""
        new = set(read) - self._read - self._read_before
        self._read.update(read)
        self._written |= dict.fromkeys(map(Path, written))
        if new:
            self.names = Names(self._read | self._read_before)
        return bool(new)

    def end(self, *, is_whole: bool) -> None:
        """A cycle that did not finish may not have read all that the one before it did."""
        self._is_running = False
        self._written = {path: _state(path) for path in self._written if path.exists() or self._written[path] is None}
        if is_whole and self._read_before - self._read:
            self._read_before, self.names = set(), Names(self._read)

    def counts(self, path: Path, *, is_recent: bool) -> bool:
        """`is_recent` says that a cycle is running, or ended so lately that the change may be its doing."""
        if path in self._written and (self._written[path] in (None, _state(path)) or self._is_running):
            return False
        if path.is_relative_to(self._record) or not (self._was_read(path) or self._is_named(path)):
            return False
        if is_recent and (
            path in self.unseen_writes
            or (self._streaks[path] >= _LOOP - 1 and str(path) not in self._read | self._read_before)
        ):
            self.unseen_writes.add(path)
            return False
        self._during.update([path] if is_recent else [])
        return True

    def _was_read(self, path: Path) -> bool:
        return path in self.names and not path.name.endswith("~") and ".evalstand" not in path.parts[-1:]

    def _is_named(self, path: Path) -> bool:
        if path.suffix.lower() not in _SUFFIXES or path.name.startswith(_BACKUPS):
            return False
        root = next(
            (each for each in (self.roots if self.is_failing else self._named) if path.is_relative_to(each)), None
        )
        if root is None:
            return False
        between = [each for each in path.parents if each != root and each.is_relative_to(root)]
        return not any(each.name in _SKIPPED or _is_environment(each) or is_site(each) for each in between)


def _is_environment(folder: Path) -> bool:
    return (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists()


def _state(path: Path) -> object:
    with suppress(OSError):
        status = path.stat()
        return status.st_size, status.st_mtime_ns, status.st_ino
    return "absent"
