"""The cycles of a watch: when each starts, how it is followed, and how a change cuts it short.

A cycle is one Batch, in a worker process. A change to a file cancels the cycle in progress at once, and the
next one starts when the files have been quiet for a moment. A cancelled cycle's worker is retired: it is left to finish
its model calls into the cache while a new worker goes on.
"""

import asyncio
import os
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Protocol

from evalstand.base.child import ChildExited
from evalstand.base.errors import UsageError
from evalstand.base.file_watcher import FolderWatch
from evalstand.base.files import shown
from evalstand.base.project import Project
from evalstand.record.locks import WATCH_PREFIX, RunLock, live_folder, scratch_record
from evalstand.record.upkeep import seal_crashed
from evalstand.report import formatting as fmt
from evalstand.report.cycle import CaseKey, Cycle, FinishedCase
from evalstand.watch.changes import ChangeFilter
from evalstand.watch.worker import (
    CycleEnded,
    CycleOrder,
    FilesUsed,
    RunsStarted,
    StartWorker,
    WaitingFor,
    WatchWorker,
    crash_text,
)

_QUIET_SECONDS = 0.3  # after the last change, before a cycle starts
_NOTICE_DELAY_SECONDS = 0.15  # how long after a write the system may report it
_STOP_SECONDS = 1.0  # for a worker to seal its Run, before it is killed
_POLL_SECONDS = 0.02  # between looks at the Record
_ROWS_PER_STEP = 150  # so that keys are still answered while many results arrive
_STEP_PAUSE_SECONDS = 0.001


class WatchDisplay(Protocol):
    """What shows a watch: a live table on a terminal, or a log in a pipe."""

    def state(self, text: str) -> None:
        """Show what the watch is doing, such as "waiting for a change"."""

    def problem(self, text: str) -> None:
        """Show why a cycle did not start or did not finish."""

    def started(self, cycle: Cycle) -> None:
        """Begin to show a cycle."""

    def finished_case(self, cycle: Cycle, case: FinishedCase) -> None:
        """Show one result."""

    def ended(self, cycle: Cycle) -> None:
        """Show the figures of a cycle that ran to its end."""


@contextmanager
def temporary_record(project: Project) -> Iterator[Path]:
    """Give a Record of this watch's own, which `view` follows too. Those of watches that were killed are removed."""
    project.make_home()
    for folder in live_folder(project.record).glob(f"{WATCH_PREFIX}*.record"):
        abandoned = RunLock(project.record, folder.stem)
        if not abandoned.is_held():
            shutil.rmtree(folder, ignore_errors=True)
            abandoned.remove()
    name = f"{WATCH_PREFIX}{os.urandom(6).hex()}"
    record = scratch_record(project.record, name)
    lock = RunLock(project.record, name)
    lock.take()
    try:
        yield record
    finally:
        shutil.rmtree(record, ignore_errors=True)
        lock.remove()


class WatchSession:
    """Runs one cycle after another, and tells a display about them. Everything happens on one event loop."""

    def __init__(
        self,
        project: Project,
        *,
        record: Path,
        targets: Sequence[str],
        start_worker: StartWorker,
        display: WatchDisplay,
        watches_files: bool,
    ) -> None:
        """`record` is where the workers put their Runs: the project's Record, or a temporary one."""
        self._project = project
        self._record = record
        self._start_worker = start_worker
        self._display = display
        self._watches_files = watches_files

        named = [Path(target.partition("::")[0]).resolve() for target in targets or ["."]]
        self._changes = ChangeFilter(named, project.record)
        self._deep_watch = FolderWatch(self._on_change, is_deep=True)
        self._flat_watch = FolderWatch(self._on_change, is_deep=False)
        self._changed: dict[str, None] = {}  # the files, in order, since the last cycle began

        self._worker: WatchWorker | None = None
        self._retired: dict[WatchWorker, asyncio.Task[None]] = {}  # each with the task that waits for its end

        self._should_cancel = asyncio.Event()  # the cycle in progress
        self._should_start = asyncio.Event()  # the next one
        self._quiet_timer: asyncio.TimerHandle | None = None
        self._is_running = False
        self._is_paused = False
        self._slow_case: str | None = None
        self._ended_at = 0.0

        self._last_outcomes: dict[CaseKey, str] = {}  # of the last cycle that finished
        self.cycle: Cycle | None = None  # the latest that got as far as a Run
        self.problem = ""  # why the latest did not finish

    async def run(self, *, only_once: bool = False) -> None:
        """Run cycles until cancelled. Raise UsageError if the first one shows that the command itself is at fault."""
        await self._update_watched_folders()
        while True:
            await self._run_cycle()
            if only_once:
                return
            await self._update_watched_folders()
            if self._worker is None:  # it warms up while the next change is awaited
                self._worker = WatchWorker(self._start_worker)
            self._show_state()
            await self._should_start.wait()

    def rerun(self) -> None:
        """Cancel the cycle in progress, if there is one, and start the next at once."""
        self._should_cancel.set()
        self._should_start.set()

    def toggle_pause(self) -> None:
        """Stop starting cycles for changes, or go on. Changes made during the pause start one at once."""
        self._is_paused = not self._is_paused
        self._cancel_quiet_timer()
        if self._changed and not self._is_paused:
            self.rerun()
        self._show_state()

    async def stop(self) -> None:
        """Stop everything but the model calls in flight."""
        await asyncio.gather(self._deep_watch.close(), self._flat_watch.close())
        worker, self._worker = self._worker, None
        if worker and self._is_running:
            await self._cancel_cycle(worker)
        elif worker:
            await worker.process.kill()

    @property
    def calls_in_flight(self) -> int:
        """How many model calls the retired workers were still finishing when they were cancelled."""
        return sum(len(worker.calls_in_flight) for worker in self._retired)

    async def finish_calls(self) -> None:
        """Wait for the retired workers to finish their model calls. Cancelling this kills them."""
        await asyncio.gather(*self._retired.values())

    # Watching files.

    async def _update_watched_folders(self) -> None:
        """Watch all that is under the named paths, and the folders of whatever the cycles read outside them."""
        if not self._watches_files:
            return
        roots, read = self._changes.roots, self._changes.read_paths

        def outside_roots(folders: set[Path]) -> set[Path]:
            return {folder for folder in folders if not any(folder.is_relative_to(root) for root in roots)}

        await self._deep_watch.watch(roots | outside_roots(read.deep))
        await self._flat_watch.watch(outside_roots(read.flat))

    def _on_change(self, paths: set[Path]) -> None:
        """If any of these changes counts, cancel the cycle in progress and start the wait for the next."""
        is_during_cycle = self._is_running or time.monotonic() - self._ended_at < _NOTICE_DELAY_SECONDS
        changed = [shown(path) for path in sorted(paths) if self._changes.counts(path, is_during_cycle=is_during_cycle)]
        if not changed:
            return
        has_new_file = any(name not in self._changed for name in changed)
        self._changed |= dict.fromkeys(changed)
        if not self._is_paused:
            self._should_cancel.set()
            self._cancel_quiet_timer()
            self._quiet_timer = asyncio.get_running_loop().call_later(_QUIET_SECONDS, self._should_start.set)
        if has_new_file:
            self._show_state()

    def _cancel_quiet_timer(self) -> None:
        if self._quiet_timer:
            self._quiet_timer.cancel()

    def _show_state(self) -> None:
        """Tell the display what the watch is doing."""
        if self._changed:
            state = f"saw a change to {fmt.some(list(self._changed), 3)}"
        elif self._is_running:
            state = "running" if self._slow_case is None else f"running, and still waiting for case {self._slow_case}"
        else:
            state = "waiting for a change" if self._watches_files else "done"
        ignored = sorted(shown(path) for path in self._changes.unreported_writes)
        if ignored:
            state += f" (each cycle writes {fmt.some(ignored, 2)}, so that is ignored)"
        self._display.state(f"paused, {state}" if self._is_paused else state)

    # One cycle.

    async def _run_cycle(self) -> None:
        """Order a cycle, and follow it until it ends or is cancelled."""
        self._cancel_quiet_timer()
        self._should_start.clear()
        self._should_cancel.clear()
        self._changed = {}
        self._is_running = True
        self._slow_case = None
        self.problem = ""
        self._changes.begin_cycle()
        self._show_state()

        worker = await self._live_worker()
        calls_elsewhere = {key: retired.process.pid for retired in self._retired for key in retired.calls_in_flight}
        worker.start_cycle(CycleOrder(calls_elsewhere))
        following = asyncio.create_task(self._follow(worker))
        cancelling = asyncio.create_task(self._should_cancel.wait())
        try:
            await asyncio.wait([following, cancelling], return_when=asyncio.FIRST_COMPLETED)
        finally:
            following.cancel()
            cancelling.cancel()
            await asyncio.wait([following])
        if following.cancelled():
            self._worker = WatchWorker(self._start_worker)  # it warms up while the old one seals its Run
            await self._cancel_cycle(worker)

        self._is_running = False
        self._ended_at = time.monotonic()
        self._changes.end_cycle(is_whole=not following.cancelled() and following.result())
        self._changes.last_cycle_failed = bool(self.problem)

    async def _live_worker(self) -> WatchWorker:
        """Return the worker that is waiting, or a new one if there is none or it has died."""
        if self._worker and not self._worker.process.is_alive:
            await self._worker.process.kill()
            self._worker = None
        if self._worker is None:
            self._worker = WatchWorker(self._start_worker)
        return self._worker

    async def _follow(self, worker: WatchWorker) -> bool:
        """Show a cycle's results as they come, then how it ended. Return whether it ran to its end."""
        cycle = None
        showing = None
        ending: CycleEnded | ChildExited
        try:
            while True:
                report = await worker.process.areceive()
                if isinstance(report, FilesUsed):
                    if self._changes.note(report.read, report.written):
                        await self._update_watched_folders()
                elif isinstance(report, WaitingFor):
                    self._slow_case = report.case
                    self._show_state()
                elif isinstance(report, RunsStarted):
                    cycle = self._begin_showing(report.folders)
                    showing = asyncio.create_task(self._keep_showing(cycle))
                else:
                    ending = report
                    break
        except ChildExited as exited:
            ending = exited
        finally:
            if showing:
                showing.cancel()
        while cycle and self._show_some(cycle):
            await asyncio.sleep(_STEP_PAUSE_SECONDS)

        if isinstance(ending, ChildExited):
            self.problem = crash_text(ending, self._project.root)
            await self._replace(worker)
            self._show_problem(cycle)
        else:
            await self._conclude(worker, cycle, ending)
        return not self.problem

    async def _conclude(self, worker: WatchWorker, cycle: Cycle | None, ended: CycleEnded) -> None:
        """Show how a cycle ended, and replace its worker if that cannot be used again."""
        is_first_try = self.cycle is None and not self._changes.last_cycle_failed
        if ended.status == "refused" and is_first_try:
            raise UsageError(ended.problem)
        if ended.status != "done":
            self.problem = ended.problem
        elif cycle:
            await asyncio.to_thread(cycle.conclude)
            self._last_outcomes = cycle.outcomes
            self._display.ended(cycle)

        # An installed package may object to being set up twice. So a used worker's failure to load is not believed
        # until a new process has failed too.
        failed_to_load = self.problem and cycle is None and not ended.is_syntax_error
        if failed_to_load and worker.cycles_started > 1:
            await self._replace(worker)
            self._should_start.set()
            return
        if not ended.is_reusable:
            await self._replace(worker)
        if self.problem:
            self._show_problem(cycle)

    def _show_problem(self, cycle: Cycle | None) -> None:
        """Show the problem, and what it means for the rows on the screen."""
        if cycle:
            consequence = "The cycle did not finish."
        elif self.cycle:
            consequence = "Nothing was re-run. The rows are the last cycle's."
        else:
            consequence = "Nothing was re-run."
        self._display.problem(f"{self.problem}\n{consequence}")

    def _begin_showing(self, folders: Sequence[Path]) -> Cycle:
        """Start to show the Runs in these folders. A temporary Record keeps only the Runs that are on show."""
        if self.cycle and self._record != self._project.record:
            for folder in self.cycle.folders:
                shutil.rmtree(folder, ignore_errors=True)
        number = self.cycle.number + 1 if self.cycle else 1
        self.cycle = Cycle(number, folders, self._last_outcomes)
        self._display.started(self.cycle)
        return self.cycle

    def _show_some(self, cycle: Cycle) -> bool:
        """Show some of the results that have arrived, and return whether more are waiting."""
        for case in cycle.take(_ROWS_PER_STEP):
            self._display.finished_case(cycle, case)
        return cycle.has_waiting

    async def _keep_showing(self, cycle: Cycle) -> None:
        """Show results as they reach the Record, until cancelled."""
        while True:
            has_more = self._show_some(cycle)
            await asyncio.sleep(_STEP_PAUSE_SECONDS if has_more else _POLL_SECONDS)

    # Ending workers.

    async def _cancel_cycle(self, worker: WatchWorker) -> None:
        """Have a worker seal its Run. Retire it if it has model calls in flight, and otherwise end it."""
        worker.process.interrupt()
        with suppress(TimeoutError, ChildExited):
            ended = await asyncio.wait_for(self._cycle_end(worker), _STOP_SECONDS)
            worker.calls_in_flight = ended.calls_in_flight
        if worker.calls_in_flight:
            self._retired[worker] = asyncio.create_task(self._await_exit(worker))
        else:
            await self._kill(worker)

    async def _cycle_end(self, worker: WatchWorker) -> CycleEnded:
        """Wait for the end of a cycle that is no longer shown. What it still writes must not count as an edit."""
        while True:
            report = await worker.process.areceive()
            if isinstance(report, CycleEnded):
                return report
            if isinstance(report, FilesUsed):
                self._changes.note(report.read, report.written)

    async def _await_exit(self, worker: WatchWorker) -> None:
        """Wait for a retired worker to finish its model calls and exit."""
        try:
            with suppress(ChildExited):
                while True:
                    await worker.process.areceive()
        finally:
            del self._retired[worker]
            await worker.process.kill()

    async def _replace(self, worker: WatchWorker) -> None:
        """End the current worker, so that the next cycle gets a new one."""
        self._worker = None
        await self._kill(worker)

    async def _kill(self, worker: WatchWorker) -> None:
        """End a worker, and seal the Run that it may have left open."""
        await worker.process.kill()
        seal_crashed(self._record)
