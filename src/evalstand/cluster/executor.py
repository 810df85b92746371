"""The executor that submits a Batch's chunks to a Dask cluster, and gives their Attempts to the one writer."""

import asyncio
import itertools
import os
import re
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING

from evalstand.base.errors import UsageError
from evalstand.base.version import __version__
from evalstand.cluster.messages import (
    Chunk,
    ChunkProgress,
    ChunkStarted,
    Close,
    Delivery,
    EndRun,
    ProcessEnded,
    RunEnded,
    StoreRequest,
    ToClient,
)
from evalstand.cluster.news import News, NewsReader
from evalstand.cluster.orders import order_for
from evalstand.cluster.window import RunWindow
from evalstand.llm.relayed import StoreServer
from evalstand.models import describe_error
from evalstand.runner.executor import ExecutionReport, RecordAttempt
from evalstand.runner.loop import drive
from evalstand.runner.plan import RunPlan
from evalstand.runner.queue import SlotQueue
from evalstand.runner.workspace import CALL_GRACE_SECONDS, Workspace

if TYPE_CHECKING:
    from distributed import Future

_POLL_SECONDS = 0.25
_SHORT_WAIT_SECONDS = 0.01
_QUIET_SECONDS = 3.0  # of waiting for a worker, before the user is told
_NO_WORKER_SECONDS = 60


@contextmanager
def cluster_executor(
    workspace: Workspace, plans: list[RunPlan], notify: Callable[[str], None]
) -> Iterator["ClusterExecutor"]:
    """Give an executor once some worker has loaded the project, so that a cluster that cannot work leaves no Run."""
    with workspace.observer.suspended():
        if find_spec("distributed") is None:
            raise UsageError(
                "--cluster needs Dask. Install evalstand with its `dask` extra, or: pip install distributed"
            )
        with closing(ClusterExecutor(workspace, plans, notify)) as executor:
            drive(workspace.loop, executor.start())
            yield executor


@dataclass(eq=False)
class _Submitted:
    """A chunk that Dask has. One without a Run has no slots, and only makes a worker load the project."""

    number: int
    future: "Future[None]"
    run: RunWindow | None
    slots: list[int]  # those with no Attempt yet
    workers: list[str] | None  # the only ones that may take it
    process: "_RemoteProcess | None" = None  # once it has started
    started_at: float = 0.0
    attempts: int = 0


@dataclass(eq=False)
class _RemoteProcess:
    """A worker's process, as the client knows it."""

    name: str
    worker: str
    has_loaded: bool = False
    has_calls_in_flight: bool = False


class ClusterExecutor:
    """The Executor that runs cases on a Dask cluster. All of it happens on the Workspace's loop."""

    def __init__(self, workspace: Workspace, plans: list[RunPlan], notify: Callable[[str], None]) -> None:
        self._workspace = workspace
        self._cluster = workspace.request.cluster
        self._notify = notify
        order = order_for(workspace, plans)
        self._sent_variables = set(order.variables)
        from evalstand.cluster.connection import Connection

        assert self._cluster
        self._connection = Connection(self._cluster, order)
        self._stores = StoreServer(workspace.policy)
        self._news = NewsReader(workspace)
        self._runs: dict[str, RunWindow] = {}  # those that are executing, by Experiment
        self._chunks: dict[int, _Submitted] = {}
        self._numbers = itertools.count()
        self._processes: dict[str, _RemoteProcess] = {}  # by name
        self._gone: set[str] = set()  # the names of those that have ended, whose late messages are ignored
        self._threads: dict[str, int] = {}  # of each worker that has not refused, by its address
        self._refusals: dict[str, str] = {}  # likewise by address
        self._asked_to_load: set[str] = set()
        self._background: list[asyncio.Task[None]] = []
        self._problem: str | None = None  # why the cluster can do no more
        self._fault: Exception | None = None  # of ours, such as a full disk
        self._is_closing = False

    async def start(self) -> None:
        """Connect, and wait until one process has loaded the project."""
        await self._connection.open()
        self._background = [asyncio.create_task(self._watched(job)) for job in (self._receive, self._follow_workers)]
        while not any(process.has_loaded for process in self._processes.values()):
            problem = self._problem
            if self._refusals and not self._threads:
                problem = next(reversed(self._refusals.values()))
            if problem:
                raise UsageError(problem[0].upper() + problem[1:])
            await asyncio.sleep(_SHORT_WAIT_SECONDS)

    async def execute(self, queue: SlotQueue, record: RecordAttempt) -> ExecutionReport:
        """Keep a Run's window of chunks full until it is done or stopped, and then have every process leave it."""
        interrupts = self._workspace.interrupts
        interrupts.stop = self._wake_runs
        run = self._runs[queue.plan.experiment.name] = RunWindow(queue, record)
        await asyncio.sleep(0)  # so that Runs which start together know of each other
        while not (queue.is_done or queue.is_stopped or interrupts.happened or self._fault):
            if self._problem:
                run.add_report(ExecutionReport(fatal=f"{self._problem} `--resume` executes only what is left."))
            else:
                self._fill(run)
                await queue.wait()
        queue.close()
        cancels = None
        while run.processes:
            if cancels != interrupts.happened:
                cancels = interrupts.happened
                for process in run.processes:
                    self._connection.send(process, EndRun(run.name, cancels))
            await queue.wait()
        self._drop(lambda chunk: chunk.run is run)
        del self._runs[run.name]
        if self._fault:
            raise self._fault
        return run.finish()

    @property
    def has_calls_in_flight(self) -> bool:
        return any(process.has_calls_in_flight for process in self._processes.values())

    def await_calls(self) -> None:
        drive(self._workspace.loop, self._close(None))

    def close(self) -> None:
        drive(self._workspace.loop, self._close(CALL_GRACE_SECONDS))

    async def _close(self, call_seconds: float | None) -> None:
        """End the processes, whose last calls still need the cache, and then the connection."""
        if self._is_closing:
            return
        self._is_closing = True
        self._drop(lambda chunk: True)
        for process in self._processes:
            self._connection.send(process, Close(call_seconds))
        with suppress(TimeoutError):
            async with asyncio.timeout(call_seconds and 2 * call_seconds):
                while self._processes:
                    await asyncio.sleep(_SHORT_WAIT_SECONDS)
        for task in self._background:
            task.cancel()
        self._stores.close()
        await self._connection.close()

    # Chunks.

    def _fill(self, run: RunWindow) -> None:
        """Submit all the chunks that a Run may have. While any Run has suspects, only one of those executes."""
        if self._refusals and not self._threads:
            return
        workers = list(self._threads) if self._refusals else None
        if not any(each.suspects for each in self._runs.values()):
            while slots := run.next_chunk(self._thread_count, is_only_run=len(self._runs) == 1):
                self._submit(run, slots, workers)
        elif run.suspects and not any(each.chunk_count for each in self._runs.values()):
            self._submit(run, run.suspects[:1], workers)

    @property
    def _thread_count(self) -> int:
        return sum(self._threads.values()) or 1

    def _submit(self, run: RunWindow | None, slots: list[int], workers: list[str] | None) -> None:
        number = next(self._numbers)
        room = sum(each.room(self._thread_count) for each in self._runs.values()) if run else 1
        self._chunks[number] = _Submitted(number, self._connection.submit(number, room, workers), run, slots, workers)
        if run:
            run.chunk_count += 1

    def _release(self, chunk: _Submitted) -> None:
        """Let Dask forget a chunk. The slots that it has not executed go back to their Run."""
        del self._chunks[chunk.number]
        chunk.future.release()
        if chunk.run:
            chunk.run.chunk_count -= 1
            chunk.run.give_back(chunk.slots)

    def _drop(self, should_drop: Callable[[_Submitted], bool]) -> None:
        for chunk in reversed(list(filter(should_drop, self._chunks.values()))):
            self._release(chunk)

    def _wake_runs(self) -> None:
        for run in self._runs.values():
            run.queue.wake()

    # Messages.

    async def _watched(self, job: Callable[[], Awaitable[None]]) -> None:
        """Do a job that goes on for ever, unless the scheduler is lost."""
        try:
            await job()
        except Exception as error:
            self._problem = f"the Dask scheduler at {self._cluster} was lost ({describe_error(error)})."
            for process in list(self._processes.values()):
                self._forget(process)
            self._wake_runs()

    async def _receive(self) -> None:
        async for delivery in self._connection.deliveries():
            if delivery.process not in self._gone:
                process = self._processes.setdefault(
                    delivery.process, _RemoteProcess(delivery.process, delivery.worker)
                )
                for message in delivery.messages:
                    try:
                        self._handle(process, message)
                    except Exception as fault:
                        self._fault = fault
                self._wake_runs()

    def _handle(self, process: _RemoteProcess, message: ToClient) -> None:
        match message:
            case ChunkStarted():
                self._connection.send(process.name, self._answer_start(process, message.number))
            case ChunkProgress() if chunk := self._chunks.get(message.number):
                self._on_progress(chunk, message)
            case News():
                process.has_loaded = True
                self._news.read(process.name, message)
            case StoreRequest() if answer := self._stores.serve(message.kind, message.details):
                self._connection.send(process.name, answer)
            case RunEnded() if run := self._runs.get(message.experiment):
                process.has_calls_in_flight = message.has_calls_in_flight
                run.processes.discard(process.name)
                run.add_report(message.report._replace(fatal=self._with_hint(message.report.fatal)))
            case ProcessEnded():
                self._on_process_ended(process, message)

    def _answer_start(self, process: _RemoteProcess, number: int) -> Chunk | Close:
        """Return what a process is to do for a task that has started there."""
        if self._is_closing or process.worker in self._refusals:
            return Close(0)
        if number in self._chunks and (earlier := self._chunks[number].process):  # Dask knew of the death first
            self._on_process_ended(earlier, ProcessEnded(code=None))
        chunk = self._chunks.get(number)
        if chunk is None or chunk.run is None or chunk.run.queue.is_stopped:
            return Chunk(number)
        chunk.process, chunk.started_at, chunk.attempts = process, time.perf_counter(), 0
        chunk.run.processes.add(process.name)
        has_budget = chunk.run.queue.plan.budget is not None
        return Chunk(number, chunk.run.name, tuple(chunk.slots), has_budget, limit_share=1 / self._thread_count)

    def _on_progress(self, chunk: _Submitted, progress: ChunkProgress) -> None:
        if chunk.run and (report := progress.report):
            chunk.slots.remove(report.attempt.slot)
            chunk.attempts += 1
            if report.fatal:
                report = report._replace(fatal=self._with_hint(report.fatal))
            chunk.run.record(self._news.masked_again(report))
            if progress.is_last:
                chunk.run.note_pace(chunk.attempts, time.perf_counter() - chunk.started_at)
        if progress.is_last:
            self._release(chunk)

    # Workers that come, go and fail.

    async def _follow_workers(self) -> None:
        """Keep up with the cluster's workers, and with tasks that Dask could not run."""
        staffed_at = started_at = time.monotonic()
        has_notified = False
        while True:
            known = list(self._processes.values())
            workers = await self._connection.threads()
            self._threads = {worker: count for worker, count in workers.items() if worker not in self._refusals}
            for process in known:
                if process.worker not in workers:
                    await self._connection.deliver_last(Delivery(process.worker, process.name, [ProcessEnded(None)]))
            await self._drop_failed_chunks()
            self._ask_to_load()

            now = time.monotonic()
            if self._threads:
                staffed_at = now
            elif now - staffed_at > _NO_WORKER_SECONDS:
                self._problem = (
                    f"the cluster has had no worker for {_NO_WORKER_SECONDS} s. Start one: dask worker {self._cluster}"
                )
            if self._processes:
                started_at, has_notified = now, False
            elif now - started_at > _QUIET_SECONDS and not has_notified:
                has_notified = True
                wanted = "have a free thread" if self._threads else "join"
                self._notify(f"Waiting for a worker at {self._cluster} to {wanted}.")
            self._wake_runs()
            await asyncio.sleep(_POLL_SECONDS)

    def _ask_to_load(self) -> None:
        """Have each new worker load the project. With no worker, one task that waits makes an adaptive cluster grow."""
        if self._is_closing:
            return
        for worker in self._threads.keys() - self._asked_to_load:
            self._asked_to_load.add(worker)
            for _ in range(self._threads[worker]):
                self._submit(None, [], [worker])
        if not (self._asked_to_load or self._chunks):
            self._submit(None, [], None)

    async def _drop_failed_chunks(self) -> None:
        """Take back the chunks that Dask has given up on, or that may go only to workers that have left."""
        self._drop(
            lambda chunk: (
                not chunk.process and bool(chunk.workers) and self._threads.keys().isdisjoint(chunk.workers or ())
            )
        )
        for chunk in list(self._chunks.values()):
            if chunk.future.status in ("error", "cancelled") and not chunk.process and chunk.number in self._chunks:
                error = await chunk.future.exception() if chunk.future.status == "error" else None
                if error and chunk.workers and not chunk.run:
                    advice = f"Install evalstand {__version__}, with its `dask` extra, for the worker's Python."
                    self._refuse(chunk.workers[0], f"{describe_error(error)}. {advice}")
                else:
                    self._asked_to_load.clear()  # to learn which worker is at fault
                    self._release(chunk)

    def _on_process_ended(self, process: _RemoteProcess, ended: ProcessEnded) -> None:
        """Count a death against the slots that the process had. Dask runs their tasks again."""
        self._forget(process)
        chunks = [chunk for chunk in self._chunks.values() if chunk.process is process]
        for chunk in chunks:
            chunk.process = None
        how = "was lost" if ended.code is None else f"ended with code {ended.code}"
        if ended.refusal or (ended.code is not None and not process.has_loaded):
            self._refuse(process.worker, ended.refusal or f"Its process {how} while it loaded. See the worker's log.")
        elif process.has_loaded and (unfinished := sum(len(chunk.slots) for chunk in chunks)):
            self._workspace.policy.warn(
                f"A process of {_named(process.worker)} {how}, with {unfinished:,} unfinished. Those are executed "
                "again, and what they had spent is in no total."
            )
            for chunk in chunks:
                assert chunk.run
                chunk.slots = chunk.run.note_death(chunk.slots)
                if not chunk.slots:
                    self._release(chunk)

    def _forget(self, process: _RemoteProcess) -> None:
        self._gone.add(process.name)
        del self._processes[process.name]
        self._news.read(process.name, News())
        for run in self._runs.values():
            run.processes.discard(process.name)

    def _refuse(self, worker: str, why: str) -> None:
        """Go on without a worker. The chunks that have not started are submitted again, for the others."""
        if worker not in self._refusals and not self._is_closing:
            self._refusals[worker] = f"{_named(worker)} cannot run this. {self._with_hint(why)}"
            self._workspace.policy.warn(f"Going on without one worker: {self._refusals[worker]}")
        self._threads.pop(worker, None)
        self._drop(lambda chunk: not chunk.process and (chunk.workers is None or worker in chunk.workers))

    def _with_hint(self, fault: str | None) -> str | None:
        """Add the likely cause of a fault that only a worker has: something that it was not sent."""
        if not fault or isinstance(self._cluster, int):
            return fault
        for name in re.findall(r"\b[A-Z][A-Z\d]*_[A-Z\d_]+\b", fault):
            if name in os.environ and name not in self._sent_variables:
                return f"{fault}\nA worker gets a variable only when it is named: --cluster-env {name}"
        if "FileNotFoundError" in fault:
            return f"{fault}\nA file that is hidden, ignored by Git or outside the project is sent if inputs= names it."
        return fault


def _named(worker: str) -> str:
    return "the local worker" if worker.startswith("inproc") else f"the worker at {worker}"
