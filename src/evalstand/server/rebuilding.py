"""Keeping the served site up to date. Each build is a process of its own, so a project's report file is read afresh
and can neither hang nor crash the server."""

import asyncio
import json
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from evalstand.base.errors import UsageError
from evalstand.base.project import Project
from evalstand.base.sources import Source, fingerprint
from evalstand.record.locks import live_folder
from evalstand.server.watching import Watching
from evalstand.site.builder import MANIFEST
from evalstand.site.choice import Choice, own_paths

_QUIET_SECONDS = 0.1


class Rebuilder:
    def __init__(self, project: Project, choice: Choice, options: Sequence[str]) -> None:
        """`options` are those of `evalstand build` that stand for `choice`."""
        self._project, self._choice, self._options = project, choice, options
        self.folder = choice.working_folder(project)
        self.problem = ""  # why the last build failed
        self.warnings: list[str] = []
        self._watched: list[str] = []
        self._watching = Watching(project.record / "runs", self._ask)
        self._is_due = asyncio.Event()
        self._ask()  # for what changes between the first build and the start of watching
        self._record_seen = self._record_stamp()

    async def settled(self) -> None:
        """Wait for a build that began after every change so far, but not for changes that come meanwhile."""
        if self._record_stamp() != self._record_seen:  # the watcher has not told yet
            self._ask()
        await self._is_built.wait()

    async def build(self) -> None:
        self._record_seen = self._record_stamp()
        folder = self._choice.working_folder(self._project)  # the default one may since have been built another way
        command = [sys.executable, "-P", "-m", "evalstand", "build", "--json", f"--out={folder}", *self._options]
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            *command, stdin=asyncio.subprocess.DEVNULL, stdout=pipe, stderr=pipe
        )
        try:
            out, err = await process.communicate()
        except asyncio.CancelledError:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()
            raise
        if process.returncode or not out:
            said = err.decode(errors="replace").strip()
            self.problem = said.rpartition("\nError: ")[2].removeprefix("Error: ")[-2000:] or "The build was killed."
        else:
            built = json.loads(out.splitlines()[-1])
            self.folder, self.problem, self._watched, self.warnings = folder, "", built["watched"], built["warnings"]

    async def keep_up(self, on_change: Callable[[], None]) -> None:
        seen = self._state()
        try:
            while True:
                if await self._watching.watch(self._names()):
                    self._ask()
                await self._is_due.wait()
                await asyncio.sleep(_QUIET_SECONDS)
                self._is_due.clear()
                is_built = self._is_built
                await self.build()
                is_built.set()
                if self._state() != seen:
                    seen = self._state()
                    on_change()
        finally:
            await self._watching.close()

    def _names(self) -> list[str]:
        root = self._project.root
        names = [*self._watched, str(root / "pyproject.toml"), str(self.folder / MANIFEST)]
        if self.problem:  # a build that fails does not say what it would have read, so its neighbours count too
            names += [str(root), *(str(Path(each).parent) for each in self._watched), *self._set_now()]
        return names

    def _set_now(self) -> list[str]:
        with suppress(UsageError, OSError):
            return own_paths(self._project, self._project.settings())
        return []

    def _ask(self) -> None:
        if not self._is_due.is_set():
            self._is_built = asyncio.Event()  # of the build that is now due
            self._is_due.set()

    def _state(self) -> tuple[str, str]:
        return fingerprint(self.folder, Source("file", MANIFEST)), self.problem

    def _record_stamp(self) -> list[int]:
        """A Run adds a folder when it starts, and removes its lock when it is sealed."""
        folders = (self._project.record / "runs", live_folder(self._project.record))
        return [folder.stat().st_mtime_ns if folder.is_dir() else 0 for folder in folders]
