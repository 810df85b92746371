"""Telling when the Record, or any of the files that a site is made from, changes."""

from collections.abc import Callable, Iterable
from pathlib import Path

from evalstand.base.file_watcher import FolderWatch, WatchedPaths
from evalstand.record.schema import SEAL


class Watching:
    def __init__(self, runs: Path, on_change: Callable[[], None]) -> None:
        self._runs, self._on_change = runs, on_change
        self._names = WatchedPaths(())
        self._flat, self._deep = (FolderWatch(self._hear, is_deep=each) for each in (False, True))

    async def watch(self, names: Iterable[str]) -> bool:
        """Whether it had to start anew, and so may have missed a change."""
        self._names = WatchedPaths([*names, str(self._runs)])
        return any([await self._flat.watch(self._names.flat), await self._deep.watch({self._runs, *self._names.deep})])

    async def close(self) -> None:
        await self._flat.close()
        await self._deep.close()

    def _hear(self, paths: set[Path]) -> None:
        if any(map(self._counts, paths)):
            self._on_change()

    def _counts(self, path: Path) -> bool:
        if path.parent.parent == self._runs:  # a Run that is being written changes nothing until it is sealed
            return path.name == SEAL or (path.parent / SEAL).exists()
        return path in self._names
