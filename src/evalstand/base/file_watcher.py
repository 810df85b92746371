"""Watching for changes to files, for `watch` and `view`.

Folders are watched, never files, since a watched file would go silent once an editor had replaced it. `WatchedPaths`
says which folders to watch for some paths and which changes in them matter, and `FolderWatch` does the watching.
"""

import asyncio
import logging
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from glob import escape, has_magic
from pathlib import Path

from watchfiles import awatch


class FolderWatch:
    """Calls `on_change` with the paths that change in some folders, and with `is_deep`, in all that is below them."""

    def __init__(self, on_change: Callable[[set[Path]], None], *, is_deep: bool) -> None:
        self._on_change = on_change
        self._is_deep = is_deep
        self._folders: set[tuple[Path, int]] = set()  # with each one's inode, since one that is made anew is unwatched
        self._task: asyncio.Task[None] | None = None
        self._stop = asyncio.Event()
        logging.getLogger("watchfiles").setLevel(logging.CRITICAL)

    async def watch(self, folders: Iterable[Path]) -> bool:
        """Watch these folders from now on, skipping any that does not exist.

        Return whether the watch had to start anew, and so may have missed a change.
        """
        existing = set()
        for folder in folders:
            with suppress(OSError):
                existing.add((folder, folder.stat().st_ino))
        has_ended = self._task is not None and self._task.done()
        if existing == self._folders and not has_ended:
            return False
        await self.close()
        self._folders = existing
        self._stop = asyncio.Event()
        self._task = asyncio.create_task(self._listen([folder for folder, _ in existing])) if existing else None
        await asyncio.sleep(0)  # so that the task has begun to watch before the caller goes on
        return True

    async def close(self) -> None:
        """Stop watching, and wait until that is done."""
        self._stop.set()
        if self._task:
            await asyncio.wait([self._task])

    async def _listen(self, folders: list[Path]) -> None:
        """Pass on changes until the watch is stopped."""
        try:
            async for changes in awatch(
                *folders,
                watch_filter=None,
                step=20,
                debounce=50,
                stop_event=self._stop,
                recursive=self._is_deep,
                ignore_permission_denied=True,
            ):
                self._on_change({Path(name) for _, name in changes})
        except FileNotFoundError:  # a folder went between the look and the watch
            self._on_change(set(folders))


class WatchedPaths:
    """Files, folders whose listing counts, and glob patterns. `path in watched` says whether a change to it matters.

    To see every such change, watch the folders in `flat` alone, and those in `deep` with all that is below them.
    """

    def __init__(self, names: Iterable[str]) -> None:
        self.flat: set[Path] = set()
        self.deep: set[Path] = set()
        self._paths: set[Path] = set()
        self._patterns: list[str] = []
        self._missing_folders: set[Path] = set()  # when one appears, what is watched for may be inside it
        folders = set()
        for name in names:
            path = Path(os.path.normpath(name))
            if has_magic(str(path)) and not path.exists():
                folders.add(self._add_pattern(path))
            else:
                self._paths.add(path)
                folders |= {path.parent, path} if path.is_dir() else {path.parent}
        for folder in folders:
            self._add_folder(folder)

    def _add_pattern(self, path: Path) -> Path:
        """Add a pattern, and return the folder that it starts from. That folder's own name may look like a pattern."""
        base = next(parent for parent in path.parents if not has_magic(str(parent)) or parent.exists())
        pattern = os.path.join(escape(str(base)), path.relative_to(base))  # noqa: PTH118
        # To fnmatch, `**/` needs at least one folder. And a pattern that matches a folder stands for all that is in it.
        self._patterns += [pattern, pattern.replace(f"**{os.sep}", ""), f"{pattern}{os.sep}*"]
        self._paths.add(base / "*")
        if path.parent != base or "**" in path.name:
            self.deep.add(base)
        return base

    def _add_folder(self, folder: Path) -> None:
        """Watch a folder, or if it does not exist, the nearest one above it that does."""
        for candidate in (folder, *folder.parents):
            if candidate.is_dir():
                self.flat.add(candidate)
                return
            self._missing_folders.add(candidate)

    def __contains__(self, path: Path) -> bool:
        if path in self._paths or path in self._missing_folders:
            return True
        if path in self.flat and not path.is_dir():  # a watched folder has gone
            return True
        if path.name.startswith(".") or "__pycache__" in path.parts:
            return False
        return path.parent in self._paths or any(fnmatchcase(str(path), pattern) for pattern in self._patterns)
