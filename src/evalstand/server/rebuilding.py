"""Keep the served site up to date: watch the Record and the files that the site is made from, and build again."""

import asyncio
import os
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from evalstand.base.child import ChildExited, ChildProcess
from evalstand.base.errors import UsageError
from evalstand.base.file_watcher import FolderWatch, WatchedPaths
from evalstand.base.project import Project
from evalstand.base.sources import Source, digest, fingerprint
from evalstand.record.locks import started_here
from evalstand.record.schema import SEAL
from evalstand.server.builds import BuildOrder, BuildReport, FileUsed, JsonBuilt, ReportIsSlow, modified_at
from evalstand.site.build import BuildOptions, watched_paths
from evalstand.site.builder import MANIFEST, Built

_QUIET_SECONDS = 0.1  # for the rest of a burst of changes to arrive
_GRACE_SECONDS = 2.0  # that the pages of a build may take before a newer change cancels it
_POLL_SECONDS = 0.25
_OUTPUT_SHOWN = 2000  # characters, of a child that crashed


class Rebuilder:
    """Builds the site after each change, one build at a time. After a failure, the last good pages stay in `folder`."""

    def __init__(self, project: Project, options: BuildOptions, child_module: str) -> None:
        """`child_module` is run for each build, as `builds` describes."""
        self.project = project
        self._options = options
        self._child_module = child_module
        self.folder = options.working_folder(project)
        self.problem = ""  # why the pages are not up to date
        self.warnings: list[str] = []
        self.version = ""  # changes whenever an open page should reload. It is empty until there is something to serve
        self._instance = os.urandom(8).hex()  # so that a page from an earlier server has another version
        self._has_json = False
        self._is_building = False
        self._sources: list[str] = []  # what the last good build read, beside the Record
        self._used: dict[str, int | None] = {}  # what the latest build has read of the project, as `FileUsed` has it
        self._watcher = _SourceWatcher(project.record / "runs", self._note_changes)
        self._is_due = asyncio.Event()
        self._is_json_built = asyncio.Event()  # set by the build that was last requested
        self._record_seen = self._record_stamp()
        self._request_build()

    async def settled(self) -> None:
        """Wait for the JSON of a build that began after every change so far, but not for changes meanwhile."""
        if self._record_stamp() != self._record_seen:  # the watcher has not reported it yet
            self._request_build()
        await self._is_json_built.wait()

    async def keep_up(self, on_change: Callable[[], None]) -> None:
        """Build after each change, until cancelled. Call `on_change` for each new `version`.

        Raise UsageError if the first build cannot even make the JSON, since there is then nothing to serve.
        """
        try:
            while True:
                if await self._watcher.watch(self._paths_to_watch()):
                    self._request_build()
                await self._is_due.wait()
                await asyncio.sleep(_QUIET_SECONDS)
                self._is_due.clear()
                await self._build(self._is_json_built, on_change)
        finally:
            await self._watcher.close()

    async def _build(self, is_json_built: asyncio.Event, on_change: Callable[[], None]) -> None:
        """Build once. A failure is kept in `problem`."""
        self._record_seen = self._record_stamp()
        self._is_building = True
        self._used = {}
        folder = self._options.working_folder(self.project)  # the default one may since have been built another way
        child: ChildProcess[BuildOrder, BuildReport] = ChildProcess(self._child_module, own_session=True)
        child.send(BuildOrder(self.project, self._options, folder))
        cancellable_from = None
        try:
            while report := await self._next_report(child, cancellable_from):
                match report:
                    case JsonBuilt(sources):
                        self._sources = list(dict.fromkeys([*self._sources, *sources]))
                        self.folder, self._has_json = folder, True
                        is_json_built.set()
                        cancellable_from = time.monotonic() + _GRACE_SECONDS
                    case FileUsed(path, modified):
                        self._used[path] = modified
                    case ReportIsSlow(message):
                        self.problem = f"{message} If it is stuck, saving a fix starts it again."
                        self._announce(on_change)
                    case Built():
                        self.problem, self.warnings, self._sources = "", report.warnings, report.watched
                        self.folder, self._has_json = folder, True
                        break
            else:
                return  # cancelled, and the next build is due
        except UsageError as error:
            self.problem = str(error)
        except ChildExited as ended:
            self.problem = ended.output.strip()[-_OUTPUT_SHOWN:] or "The build was killed."
        finally:
            self._is_building = False
            is_json_built.set()
            await child.kill()
        if not self._has_json:
            raise UsageError(self.problem)
        self._announce(on_change)

    async def _next_report(
        self, child: ChildProcess[BuildOrder, BuildReport], cancellable_from: float | None
    ) -> BuildReport | None:
        """Wait for the child's next report. Return None if a newer change cancels its build."""
        while True:
            if cancellable_from is not None and time.monotonic() > cancellable_from and self._is_outdated():
                self._request_build()
                return None
            try:
                return await asyncio.wait_for(child.areceive(), _POLL_SECONDS)
            except TimeoutError:
                continue

    def _is_outdated(self) -> bool:
        """Return whether something has changed since the build began. What it has read is not watched yet."""
        if self._is_due.is_set():
            return True
        return any(modified_at(path) != modified for path, modified in self._used.items() if Path(path).is_file())

    def _announce(self, on_change: Callable[[], None]) -> None:
        state = [self._instance, fingerprint(self.folder, Source("file", MANIFEST)), self.problem]
        version = digest(ascii(state).encode())
        if version != self.version:
            self.version = version
            on_change()

    def _paths_to_watch(self) -> list[str]:
        root = self.project.root
        paths = [*self._sources, *self._paths_in_settings(), str(root / "pyproject.toml"), str(self.folder / MANIFEST)]
        if self.problem:  # the fix may be a file that is not there yet, so the neighbours count too
            paths += [str(root), *self._used]
            paths += [str(Path(source).parent) for source in self._sources]
        return paths

    def _paths_in_settings(self) -> list[str]:
        try:
            return watched_paths(self.project, self._options)
        except (UsageError, OSError):
            return []

    def _note_changes(self, changed: set[Path]) -> None:
        """Request a build, unless only the manifest has changed, and the build under way has done that."""
        if not self._is_building or changed != {self.folder / MANIFEST}:
            self._request_build()

    def _request_build(self) -> None:
        if not self._is_due.is_set():
            self._is_json_built = asyncio.Event()
            self._is_due.set()

    def _record_stamp(self) -> object:
        """Return a value that changes when a Run starts, which adds a folder, or is sealed, which removes its lock."""
        return modified_at(str(self.project.record / "runs")), started_here(self.project.record)


class _SourceWatcher:
    """Calls `on_change` with the paths that change, of a sealed Run or among some others."""

    def __init__(self, runs: Path, on_change: Callable[[set[Path]], None]) -> None:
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
        relevant = {path for path in changed if self._matters(path)}
        if relevant:
            self._on_change(relevant)

    def _matters(self, path: Path) -> bool:
        if path.parent.parent == self._runs:  # a Run that is being written changes nothing until it is sealed
            return path.name == SEAL or (path.parent / SEAL).exists()
        return path in self._paths
