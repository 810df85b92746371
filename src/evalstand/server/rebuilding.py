"""Keep the served site up to date: watch the Record and the files that the site is made from, and build again."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path

from evalstand.base.errors import UsageError
from evalstand.base.file_watcher import FolderWatch, WatchedPaths
from evalstand.base.project import Project
from evalstand.base.sources import Source, fingerprint
from evalstand.record.locks import live_folder
from evalstand.record.schema import SEAL
from evalstand.site.build import BuildOptions, watched_paths
from evalstand.site.builder import MANIFEST, Built

_QUIET_SECONDS = 0.1  # for the rest of a burst of changes to arrive


class Rebuilder:
    """Builds the site after each change, one build at a time. After a failure, the last good site stays in `folder`."""

    def __init__(
        self, project: Project, options: BuildOptions, build: Callable[[Project, BuildOptions, Path], Awaitable[Built]]
    ) -> None:
        """`build` brings the site in a folder up to date, or raises UsageError."""
        self._project = project
        self._options = options
        self._build = build
        self.folder = options.working_folder(project)
        self.problem = ""  # why the last build failed
        self.warnings: list[str] = []
        self._sources: list[str] = []  # what the last good build read, beside the Record
        self._watcher = _SourceWatcher(project.record / "runs", self._request_build)
        self._is_due = asyncio.Event()
        self._is_built = asyncio.Event()  # set when the build that was last requested has ended
        self._request_build()  # for what changes between the first build and the start of watching
        self._record_seen = self._record_stamp()

    async def settled(self) -> None:
        """Wait for a build that began after every change so far, but not for changes that come meanwhile."""
        if self._record_stamp() != self._record_seen:  # the watcher has not reported it yet
            self._request_build()
        await self._is_built.wait()

    async def build(self) -> None:
        """Build once. A failure is kept in `problem`."""
        self._record_seen = self._record_stamp()
        folder = self._options.working_folder(self._project)  # the default one may since have been built another way
        try:
            built = await self._build(self._project, self._options, folder)
        except UsageError as error:
            self.problem = str(error)
            return
        self.folder = folder
        self.problem = ""
        self.warnings = built.warnings
        self._sources = built.watched

    async def keep_up(self, on_change: Callable[[], None]) -> None:
        """Build after each change, until cancelled. Call `on_change` whenever the site or the problem is different."""
        seen = self._state()
        try:
            while True:
                if await self._watcher.watch(self._paths_to_watch()):
                    self._request_build()
                await self._is_due.wait()
                await asyncio.sleep(_QUIET_SECONDS)
                self._is_due.clear()
                is_built = self._is_built  # a change during the build replaces the attribute
                await self.build()
                is_built.set()
                if self._state() != seen:
                    seen = self._state()
                    on_change()
        finally:
            await self._watcher.close()

    def _paths_to_watch(self) -> list[str]:
        root = self._project.root
        paths = [*self._sources, str(root / "pyproject.toml"), str(self.folder / MANIFEST)]
        if self.problem:  # a build that fails does not say what it would have read, so the neighbours count too
            paths.append(str(root))
            paths += [str(Path(source).parent) for source in self._sources]
            paths += self._paths_in_settings()
        return paths

    def _paths_in_settings(self) -> list[str]:
        try:
            return watched_paths(self._project, BuildOptions())
        except (UsageError, OSError):
            return []

    def _request_build(self) -> None:
        if not self._is_due.is_set():
            self._is_built = asyncio.Event()
            self._is_due.set()

    def _state(self) -> tuple[str, str]:
        """Return a value that changes whenever an open page should reload."""
        return fingerprint(self.folder, Source("file", MANIFEST)), self.problem

    def _record_stamp(self) -> list[int]:
        """Return a value that changes when a Run starts, which adds a folder, or is sealed, which removes its lock."""
        folders = (self._project.record / "runs", live_folder(self._project.record))
        return [folder.stat().st_mtime_ns if folder.is_dir() else 0 for folder in folders]


class _SourceWatcher:
    """Calls `on_change` when a sealed Run, or one of some other paths, changes."""

    def __init__(self, runs: Path, on_change: Callable[[], None]) -> None:
        self._runs = runs
        self._on_change = on_change
        self._paths = WatchedPaths(())
        self._flat = FolderWatch(self._receive, is_deep=False)
        self._deep = FolderWatch(self._receive, is_deep=True)

    async def watch(self, paths: Iterable[str]) -> bool:
        """Watch these paths from now on. Return whether a watch had to start anew, and so may have missed a change."""
        self._paths = WatchedPaths([*paths, str(self._runs)])
        flat_is_new = await self._flat.watch(self._paths.flat)
        deep_is_new = await self._deep.watch({self._runs, *self._paths.deep})
        return flat_is_new or deep_is_new

    async def close(self) -> None:
        await self._flat.close()
        await self._deep.close()

    def _receive(self, changed: set[Path]) -> None:
        if any(self._matters(path) for path in changed):
            self._on_change()

    def _matters(self, path: Path) -> bool:
        if path.parent.parent == self._runs:  # a Run that is being written changes nothing until it is sealed
            return path.name == SEAL or (path.parent / SEAL).exists()
        return path in self._paths
