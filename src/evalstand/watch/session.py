"""The cycles of a watch: when each starts, how it is followed, and how a change cuts it short."""

import asyncio
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol

from evalstand.base.errors import UsageError
from evalstand.base.file_watcher import FolderWatch
from evalstand.base.project import Project, shown
from evalstand.record.following import WATCH, scratch_record
from evalstand.record.locks import RunLock, live_folder
from evalstand.record.upkeep import seal_crashed
from evalstand.report import formatting as fmt
from evalstand.report.projections import Document
from evalstand.site.cycle import Cycle
from evalstand.watch.changes import Changes
from evalstand.watch.workers import Worker

_QUIET_SECONDS = 0.3
_ECHO_SECONDS = 0.15  # how long after a write the system may tell of it
_PATIENCE_SECONDS = 1.0  # with a worker that does not stop when it is asked to
_POLL_SECONDS = 0.02
_ROWS_PER_STEP = 150


class Display(Protocol):
    def state(self, text: str) -> None: ...
    def problem(self, text: str) -> None: ...
    def started(self, cycle: Cycle) -> None: ...
    def finished_case(self, cycle: Cycle, result: Document, was: str) -> None: ...
    def ended(self, cycle: Cycle) -> None: ...


@contextmanager
def scratch(project: Project) -> Iterator[Path]:
    """A Record of this watch's own, which `view` follows too. Those of watches that were killed are removed."""
    project.make_home()
    for mark in live_folder(project.record).glob(f"{WATCH}*.record"):
        if not (lock := RunLock(project.record, mark.stem)).is_held():
            shutil.rmtree(mark, ignore_errors=True)
            lock.remove()
    lock = RunLock(project.record, name := f"{WATCH}{os.urandom(6).hex()}")
    lock.take()
    try:
        yield scratch_record(project.record, name)
    finally:
        shutil.rmtree(scratch_record(project.record, name), ignore_errors=True)
        lock.remove()


class Session:
    def __init__(
        self, project: Project, record: Path, request: dict[str, Any], display: Display, *, watches: bool
    ) -> None:
        """`request` has fields of the runner's Request. `record` is where its Runs go."""
        self._project, self._record, self._request, self._display, self._watches = (
            project,
            record,
            request,
            display,
            watches,
        )
        named = [Path(each.partition("::")[0]).resolve() for each in request["targets"] or ["."]]
        self._changes = Changes(named, project.record)
        self._deep, self._flat = (FolderWatch(self._hear, is_deep=each) for each in (True, False))
        self._worker: Worker | None = None
        self._retired: dict[Worker, asyncio.Task[None]] = {}
        self._is_due, self._is_cut = asyncio.Event(), asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None
        self._changed: dict[str, None] = {}  # since the last cycle began
        self._ended_at = 0.0
        self._is_running = self._is_paused = False
        self._outcomes: dict[tuple[str, int], str] = {}
        self._number = 0
        self.cycle: Cycle | None = None
        self.problem = ""

    def rerun(self) -> None:
        self._is_cut.set()
        self._is_due.set()

    def toggle_pause(self) -> None:
        self._is_paused = not self._is_paused
        if self._timer:
            self._timer.cancel()
        if self._changed and not self._is_paused:
            self.rerun()
        self._tell_state()

    async def run(self, *, only_once: bool = False) -> None:
        """It raises UsageError if the command itself is at fault, which only the first cycle can show."""
        await self._update_watch()
        while True:
            await self._cycle()
            if only_once:
                return
            await self._update_watch()
            if self._worker is None:  # it warms up while the next change is awaited
                self._worker = await Worker.start()
            self._tell_state()
            await self._is_due.wait()

    @property
    def calls_in_flight(self) -> int:
        return sum(len(each.flying) for each in self._retired)

    async def stop(self) -> None:
        """All but the model calls in flight."""
        await asyncio.gather(self._deep.close(), self._flat.close())
        if worker := self._worker:
            self._worker = None
            await (self._cancel(worker) if self._is_running else worker.end())

    async def finish_calls(self) -> None:
        await asyncio.gather(*self._retired.values())

    def _hear(self, paths: set[Path]) -> None:
        is_recent = self._is_running or time.monotonic() - self._ended_at < _ECHO_SECONDS
        if not (changed := [shown(each) for each in sorted(paths) if self._changes.counts(each, is_recent=is_recent)]):
            return
        is_news = not self._changed.keys() >= set(changed)
        self._changed |= dict.fromkeys(changed)
        if not self._is_paused:
            self._is_cut.set()
            if self._timer:
                self._timer.cancel()
            self._timer = asyncio.get_running_loop().call_later(_QUIET_SECONDS, self._is_due.set)
        if is_news:
            self._tell_state()

    def _tell_state(self) -> None:
        state = "running" if self._is_running else "waiting for a change" if self._watches else "done"
        state = f"saw a change to {fmt.some(list(self._changed), 3)}" if self._changed else state
        if ignored := sorted(map(shown, self._changes.unseen_writes)):
            state += f" (each cycle writes {fmt.some(ignored, 2)}, so that is ignored)"
        self._display.state(f"paused, {state}" if self._is_paused else state)

    async def _update_watch(self) -> None:
        if self._watches:
            roots, names = self._changes.roots, self._changes.names
            await self._deep.watch(roots | {each for each in names.deep if not any(map(each.is_relative_to, roots))})
            await self._flat.watch(each for each in names.flat if not any(map(each.is_relative_to, roots)))

    async def _cycle(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._is_due.clear()
        self._is_cut.clear()
        self._changed, self._is_running, self.problem = {}, True, ""
        self._changes.begin()
        self._tell_state()
        if self._worker and not self._worker.is_alive:
            await self._worker.end()
            self._worker = None
        worker = self._worker = self._worker or await Worker.start()
        flying = {key: each.pid for each in self._retired for key in each.flying}
        worker.ask(
            {"root": str(self._project.root), "record": str(self._record), "request": self._request, "flying": flying}
        )
        following, cut = asyncio.create_task(self._follow(worker)), asyncio.create_task(self._is_cut.wait())
        try:
            await asyncio.wait([following, cut], return_when=asyncio.FIRST_COMPLETED)
        finally:
            following.cancel()
            cut.cancel()
            await asyncio.wait([following])
        if following.cancelled():
            self._worker = None
            self._worker, _ = await asyncio.gather(Worker.start(), self._cancel(worker))
        self._is_running, self._ended_at = False, time.monotonic()
        is_whole = not following.cancelled() and following.result()
        self._changes.end(is_whole=is_whole)
        self._changes.is_failing = bool(self.problem)

    async def _follow(self, worker: Worker) -> bool:
        """Whether the cycle ran to its end."""
        cycle, showing = None, None
        try:
            while (said := await worker.hear()) and "end" not in said:
                if self._changes.note(said.get("read", ()), said.get("written", ())):
                    await self._update_watch()
                if "run" in said:
                    cycle = self._begin(Path(said["run"]))
                    showing = asyncio.create_task(self._keep_showing(cycle))
        finally:
            if showing:
                showing.cancel()
        while cycle and self._show(cycle):
            await asyncio.sleep(0.001)
        if said is None:
            self.problem = await worker.last_words(self._project.root)
        elif said["end"] == "refused" and self._number == 0 and not self._changes.is_failing:
            raise UsageError(said["problem"])
        elif said["end"] != "done":
            self.problem = said["problem"]
        elif cycle:
            await asyncio.to_thread(cycle.conclude)
            self._outcomes = cycle.outcomes
            self._display.ended(cycle)
        # An installed package may object to being set up twice, so a new process decides.
        is_doubtful = self.problem and worker.cycles > 1 and said and not cycle and not said.get("is_syntax")
        if said is None or not said["is_fit"] or is_doubtful:
            self._worker = None
            await self._dismiss(worker)
        if is_doubtful:
            self._is_due.set()
        elif self.problem:
            last = " The rows are the last cycle's." * bool(self.cycle)
            self._display.problem(
                f"{self.problem}\n{'The cycle did not finish.' if cycle else f'Nothing was re-run.{last}'}"
            )
        return not self.problem

    def _begin(self, folder: Path) -> Cycle:
        if self.cycle and self._record != self._project.record:
            shutil.rmtree(self.cycle.folder, ignore_errors=True)
        self._number += 1
        self.cycle = Cycle(self._number, folder, self._outcomes)
        self._display.started(self.cycle)
        return self.cycle

    def _show(self, cycle: Cycle) -> bool:
        """Whether more are waiting."""
        for result, was in cycle.take(_ROWS_PER_STEP):
            self._display.finished_case(cycle, result, was)
        return bool(cycle.waiting)

    async def _keep_showing(self, cycle: Cycle) -> None:
        while True:
            await asyncio.sleep(0.001 if self._show(cycle) else _POLL_SECONDS)

    async def _cancel(self, worker: Worker) -> None:
        """It seals its Run, and is then left to finish its model calls while the next cycle goes on."""

        async def sealed() -> None:
            while (said := await worker.hear()) and "end" not in said:
                self._changes.note(said.get("read", ()), said.get("written", ()))
            worker.flying = said.get("flying", []) if said else []

        async def see_out() -> None:
            try:
                while await worker.hear():
                    pass
            finally:
                del self._retired[worker]
                await worker.end()

        worker.interrupt()
        with suppress(TimeoutError):
            await asyncio.wait_for(sealed(), _PATIENCE_SECONDS)
        if worker.flying:
            self._retired[worker] = asyncio.create_task(see_out())
        else:
            await self._dismiss(worker)

    async def _dismiss(self, worker: Worker) -> None:
        await worker.end()
        seal_crashed(self._record)
