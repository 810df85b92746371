"""Find which of a sandbox's files the agent changed, and make the diff that the evidence keeps.

This needs only a listing and a way to read a file, so it works with any sandbox that has `files()`, even a remote one.
"""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeAlias

from evalstand.authoring.evidence import masked
from evalstand.base.patches import patch_between
from evalstand.record.payloads import DiffPayload, FileChangePayload

# What a sandbox's `files()` returns: for each path, its size (None unless it is a regular file) and a stamp that
# changes with its content. The pairs are plain tuples because users' own sandboxes return them too.
Listing: TypeAlias = dict[str, tuple[int | None, str]]

_LARGEST_PATCHED = 2**18  # bytes. difflib can take quadratic time
_MOST_READ_IN_A_SCAN = 200  # files. An agent that installs packages changes tens of thousands
_MOST_LISTED = 1000


@dataclass(frozen=True, slots=True)
class _FileVersion:
    """A file as one scan found it. Two versions are equal if the sandbox listed them alike."""

    size: int | None
    stamp: str
    content: bytes | Path | None = field(compare=False)  # a Path is the fixture that it copies. None: it was not read


class _FileChange(NamedTuple):
    """A file before the agent first changed it, and after it last did. None means that there was no such file."""

    before: _FileVersion | None
    after: _FileVersion | None


class ChangeTracker:
    """Adds up the changes to a sandbox's files that are made between each `begin` and the next `end`.

    Those calls surround each Turn, so what the task writes between Turns is not put down to the agent. The runner also
    makes them around the whole task. So if the task sends nothing, its own changes are the diff.
    """

    def __init__(
        self, list_files: Callable[[], Awaitable[Listing]] | None, read_file: Callable[[str], Awaitable[bytes]]
    ) -> None:
        self._list_files = list_files
        self._read_file = read_file
        self._last_scan: dict[str, _FileVersion] = {}
        self._changes: dict[str, _FileChange] = {}
        self._is_tracking = False

    async def begin(self, copied: Mapping[str, bytes | Path] | None = None) -> None:
        """Track changes from now on, and ignore any since the last `begin` or `end`.

        `copied` holds the files that were just copied in, which then need not be read back.
        """
        self._last_scan = await self._scan(copied or {})
        self._is_tracking = True

    async def end(self) -> None:
        """Note what has changed since `begin`, and stop tracking. A second call does nothing."""
        if not self._is_tracking:
            return
        before = self._last_scan
        after = await self._scan({})
        self._last_scan = after
        self._is_tracking = False
        for path in before.keys() | after.keys():
            if before.get(path) is not after.get(path):  # a scan reuses the object of a file that has not changed
                original = self._changes[path].before if path in self._changes else before.get(path)
                self._changes[path] = _FileChange(before=original, after=after.get(path))

    async def _scan(self, copied: Mapping[str, bytes | Path]) -> dict[str, _FileVersion]:
        """List the sandbox's files, and read those that differ from the last scan, within the limits."""
        if not self._list_files:
            return {}
        listing = await self._list_files()
        versions = {}
        reads = 0
        for path in sorted(listing, key=_shallow_first):
            size, stamp = listing[path]
            known = self._last_scan.get(path)
            if known and known.size == size and known.stamp == stamp:
                versions[path] = known
                continue
            content = None
            if size is not None and size <= _LARGEST_PATCHED:
                content = copied.get(path)
                if content is None and reads < _MOST_READ_IN_A_SCAN:
                    reads += 1
                    with suppress(OSError):  # it has gone again, or may not be read
                        content = await self._read_file(path)
            versions[path] = _FileVersion(size, stamp, content)
        return versions

    def diff(self) -> DiffPayload | None:
        """Return the changes as the Record holds them, or None if the sandbox cannot list its files.

        This reads fixtures from disk and may be slow, so call it off the event loop.
        """
        if self._list_files is None:
            return None
        # A later Turn may have put a file back as it was.
        changed = [path for path, change in self._changes.items() if change.before != change.after]
        listed = sorted(changed, key=_shallow_first)[:_MOST_LISTED]
        files = [_describe_change(path, self._changes[path]) for path in sorted(listed)]
        return DiffPayload(files=files, omitted=len(changed) - len(listed))


def _shallow_first(path: str) -> tuple[int, str]:
    """Sort the top of the folder first. Where a limit applies, those files matter more than installed packages."""
    return path.count("/"), path


def _describe_change(path: str, change: _FileChange) -> FileChangePayload:
    """Return one file's entry in the diff: its patch, or else the reason that it has none."""
    if change.before is None:
        status = "added"
    elif change.after is None:
        status = "deleted"
    else:
        status = "modified"
    size = change.after.size if change.after else None
    try:
        patch = patch_between(_text_of(change.before), _text_of(change.after))
    except _NoPatch as refusal:
        return FileChangePayload(path=path, status=status, size=size, patch=None, no_patch=refusal.reason)
    return FileChangePayload(path=path, status=status, size=size, patch=patch, no_patch=None)


class _NoPatch(Exception):
    """A version of a file cannot be shown as lines of text. `reason` is the Record's word for why."""

    def __init__(self, reason: str) -> None:
        self.reason = reason


def _text_of(version: _FileVersion | None) -> str:
    """Return a file's text. It is masked here, since a patch would split a secret's lines."""
    if version is None:
        return ""
    if version.size is None:
        raise _NoPatch("special")
    if version.content is None:
        raise _NoPatch("large" if version.size > _LARGEST_PATCHED else "unread")
    data = version.content.read_bytes() if isinstance(version.content, Path) else version.content
    try:
        text = data.decode()
    except UnicodeDecodeError:
        raise _NoPatch("binary") from None
    if "\0" in text:
        raise _NoPatch("binary")
    return masked(text)
