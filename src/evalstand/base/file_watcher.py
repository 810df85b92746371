"""Hearing of changes in some folders. A watched file would go silent once an editor had replaced it."""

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
    def __init__(self, on_change: Callable[[set[Path]], None], *, is_deep: bool) -> None:
        self._on_change, self._is_deep = on_change, is_deep
        self._folders: set[tuple[Path, int]] = set()  # with each one's inode, since one that is made anew is unwatched
        self._task: asyncio.Task[None] | None = None
        self._stop = asyncio.Event()
        logging.getLogger("watchfiles").setLevel(logging.CRITICAL)

    async def watch(self, folders: Iterable[Path]) -> bool:
        """Whether it had to start anew, and so may have missed a change. A folder that is not there is passed over."""
        found = set()
        for folder in folders:
            with suppress(OSError):
                found.add((folder, folder.stat().st_ino))
        if found == self._folders and not (self._task and self._task.done()):
            return False
        await self.close()
        self._folders, self._stop = found, asyncio.Event()
        self._task = asyncio.create_task(self._listen([folder for folder, _ in found])) if found else None
        await asyncio.sleep(0)
        return True

    async def close(self) -> None:
        self._stop.set()
        if self._task:
            await asyncio.wait([self._task])

    async def _listen(self, folders: list[Path]) -> None:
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


class Names:
    """Files, folders whose listing counts, and patterns. `flat` and `deep` are the folders to watch for them."""

    def __init__(self, names: Iterable[str]) -> None:
        self._paths: set[Path] = set()
        self._patterns: list[str] = []
        self.deep: set[Path] = set()
        wanted = set()
        for name in map(Path, map(os.path.normpath, names)):
            if has_magic(str(name)) and not name.exists():
                base = next(each for each in name.parents if not has_magic(str(each)) or each.exists())
                pattern = os.path.join(escape(str(base)), name.relative_to(base))  # noqa: PTH118
                self._patterns += [pattern, pattern.replace(f"**{os.sep}", ""), f"{pattern}{os.sep}*"]
                self.deep.update([base] if name.parent != base or "**" in name.name else [])
                name = base / "*"
            self._paths.add(name)
            wanted |= {name.parent, name} if name.is_dir() else {name.parent}
        self._above = {
            parent
            for folder in wanted
            if not folder.is_dir()
            for parent in (folder, *folder.parents)
            if not parent.is_dir()
        }
        self.flat = {next(each for each in (folder, *folder.parents) if each.is_dir()) for folder in wanted}

    def __contains__(self, path: Path) -> bool:
        if path in self._paths or path in self._above or (path in self.flat and not path.is_dir()):
            return True
        if path.name.startswith(".") or "__pycache__" in path.parts:
            return False
        return path.parent in self._paths or any(fnmatchcase(str(path), pattern) for pattern in self._patterns)
