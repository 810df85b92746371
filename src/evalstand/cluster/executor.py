"""The executor that submits a Batch's chunks to a Dask cluster, and gives their Attempts to the one writer."""

import asyncio
import itertools
import os
import re
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import closing, contextmanager, suppress
from importlib.util import find_spec
from typing import Any

from evalstand.base.errors import UsageError
from evalstand.cluster.messages import (
    AttemptEnded,
    Chunk,
    Close,
    EndRun,
    ProcessDied,
    RunEnded,
    ToClient,
    worker_name,
)
from evalstand.cluster.news import News, NewsReader
from evalstand.cluster.orders import order_for
from evalstand.cluster.window import RunWindow
from evalstand.llm.relayed import StoreRequest, StoreServer
from evalstand.models import describe_error
from evalstand.runner.executor import ExecutionReport, RecordAttempt
from evalstand.runner.loop import drive
from evalstand.runner.plan import RunPlan
from evalstand.runner.queue import SlotQueue
from evalstand.runner.workspace import CALL_GRACE_SECONDS, Workspace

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


class ClusterExecutor:
    """The Executor that runs cases on a Dask cluster. All of it happens on the Workspace's loop."""

    def __init__(self, workspace: Workspace, plans: list[RunPlan], notify: Callable[[str], None]) -> None:
        order = order_for(workspace, plans)
        from evalstand.cluster.connection import Connection

        assert workspace.request.cluster
        self.has_calls_in_flight = False
        self._workspace = workspace
        self._cluster = workspace.request.cluster
        self._notify = notify
        self._sent_variables = set(order.variables)
        self._connection = Connection(self._cluster, order)
        self._stores = StoreServer(workspace.policy)
        self._news = NewsReader(workspace)
        self._runs: dict[str, RunWindow] = {}  # those that are executing, by Experiment
        self._unfinished: dict[int, tuple[RunWindow, list[int]]] = {}  # the slots of each chunk, by its number
        self._numbers = itertools.count(1)
        self._threads: dict[str, int] = {}  # of each worker that has not refused. This and the next are by address
        self._refusals: dict[str, str] = {}
        self._has_loaded = False  # on any worker
        self._jobs: set[asyncio.Task[None]] = set()
        self._problem: str | None = None  # why the cluster can do no more
        self._fault: Exception | None = None  # of ours, such as a full disk

    async def start(self) -> None:
        """Connect, and wait until one worker has loaded the project."""
        await self._connection.open()
        self._start_job(self._receive())
        self._start_job(self._follow_workers())
        while not self._has_loaded:
            problem = self._problem
            if self._refusals and not self._threads:
                problem = next(reversed(self._refusals.values()))
            if problem:
                raise UsageError(problem[0].upper() + problem[1:])
            await asyncio.sleep(_SHORT_WAIT_SECONDS)

    async def execute(self, queue: SlotQueue, record: RecordAttempt) -> ExecutionReport:
        """Keep a Run's window of chunks full until it is done or stopped, and then have every process leave it."""
        interrupts = self._workspace.interrupts
        interrupts.stop = self._interrupt
        run = self._runs[queue.plan.experiment.name] = RunWindow(queue, record)
        self.has_calls_in_flight = False
        await asyncio.sleep(0)  # so that Runs which start together know of each other
        while not (queue.is_done or queue.is_stopped or interrupts.happened or self._fault):
            if self._problem:
                run.add_report(ExecutionReport(fatal=f"{self._problem} `--resume` executes only what is left."))
            else:
                self._fill(run)
                await queue.wait()
        await self._ask_all(EndRun(next(self._numbers), run.name))
        for chunk in run.chunks:
            chunk.cancel()
        await asyncio.gather(*run.chunks, return_exceptions=True)
        del self._runs[run.name]
        if self._fault:
            raise self._fault
        return run.finish()

    def await_calls(self) -> None:
        drive(self._workspace.loop, self._close(None))

    def close(self) -> None:
        drive(self._workspace.loop, self._close(CALL_GRACE_SECONDS))

    async def _close(self, call_seconds: float | None) -> None:
        """End the processes, whose last calls still need the cache, and then the connection."""
        with suppress(TimeoutError):
            async with asyncio.timeout(call_seconds and 2 * call_seconds):
                await self._ask_all(Close(next(self._numbers), call_seconds))
        for job in self._jobs:
            job.cancel()
        self._stores.close()
        await self._connection.close()

    def _fill(self, run: RunWindow) -> None:
        """Submit all the chunks that a Run may have. While any Run has suspects, only one of those executes."""
        if self._refusals and not self._threads:
            return
        if not any(each.suspects for each in self._runs.values()):
            while slots := run.next_chunk(self._thread_count, is_only_run=len(self._runs) == 1):
                self._submit(run, slots)
        elif run.suspects and not any(each.chunks for each in self._runs.values()):
            self._submit(run, run.suspects[:1])

    def _submit(self, run: RunWindow, slots: list[int]) -> None:
        chunk = Chunk(
            rival_outputs=run.queue.plan.rival_outputs_of(slots),
            number=next(self._numbers),
            experiment=run.name,
            slots=tuple(slots),
            room=sum(each.room(self._thread_count) for each in self._runs.values()),
            has_budget=run.queue.plan.budget is not None,
            limit_share=1 / self._thread_count,
        )
        self._unfinished[chunk.number] = (run, slots)

        def on_done(task: asyncio.Task[None]) -> None:
            del run.chunks[task]
            run.give_back(self._unfinished.pop(chunk.number)[1])

        workers = list(self._threads) if self._refusals else None
        task = self._start_job(self._follow_chunk(run, chunk, workers))
        run.chunks[task] = workers
        task.add_done_callback(on_done)

    async def _follow_chunk(self, run: RunWindow, chunk: Chunk, workers: list[str] | None) -> None:
        """Wait for a chunk's task and for its Attempts, and deal with its failure."""
        unfinished, refusal_count, error = self._unfinished[chunk.number][1], len(self._refusals), None
        try:
            await self._connection.run_chunk(chunk, workers)
        except Exception as raised:
            error = raised
        if unfinished:
            await self._connection.catch_up()
        if isinstance(error, ProcessDied):
            again = "The cases that it had in flight are executed again, and what they had spent is in no total."
            self._workspace.policy.warn(f"{error}. {again}")
            self._news.forget_waiting()
            run.note_death(unfinished)
        elif error:  # most likely its worker cannot load the project, which `_load` is about to learn
            await asyncio.sleep(_QUIET_SECONDS)
            if len(self._refusals) == refusal_count:
                run.add_report(ExecutionReport(fatal=f"Dask could not execute its cases: {describe_error(error)}"))

    @property
    def _thread_count(self) -> int:
        return sum(self._threads.values()) or 1

    async def _ask_all(self, request: EndRun | Close) -> None:
        if self._jobs:  # or else there is no connection
            await asyncio.wait([self._start_job(self._connection.ask_all(request))])

    def _interrupt(self) -> None:
        self._workspace.interrupts.stop = self._wake_runs  # a second Ctrl-C would make the processes exit at once
        self._start_job(self._connection.interrupt_all())

    def _wake_runs(self) -> None:
        for run in self._runs.values():
            run.queue.wake()

    def _start_job(self, job: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Start something that uses Dask. If it fails the scheduler is lost, and every such job is cancelled."""

        def on_done(task: asyncio.Task[None]) -> None:
            self._jobs.remove(task)
            if not task.cancelled() and (error := task.exception()):
                self._problem = f"the Dask scheduler at {self._cluster} was lost ({describe_error(error)})."
                for other in self._jobs:
                    other.cancel()
            self._wake_runs()

        self._jobs.add(task := asyncio.create_task(job))
        task.add_done_callback(on_done)
        return task

    async def _receive(self) -> None:
        """Apply what the processes send, and answer their questions to the cache."""
        async for delivery in self._connection.deliveries():
            answers = []
            for message in delivery.messages:
                try:
                    if not isinstance(message, StoreRequest):
                        self._apply(delivery.process, message)
                    elif answer := self._stores.serve(message):
                        answers.append(answer)
                except Exception as fault:
                    self._fault = fault
                    self._wake_runs()
            if answers:
                await self._connection.answer(delivery.process, answers)

    def _apply(self, process: str, message: ToClient) -> None:
        match message:
            case AttemptEnded(number, report, seconds) if number in self._unfinished:
                run, unfinished = self._unfinished[number]
                if report.attempt.slot in unfinished:
                    unfinished.remove(report.attempt.slot)
                    report = self._news.masked_again(report._replace(fatal=self._with_hint(report.fatal)))
                    run.record(report, seconds)
            case RunEnded(experiment, summary, has_calls_in_flight) if experiment in self._runs:
                self.has_calls_in_flight |= has_calls_in_flight
                self._runs[experiment].add_report(summary._replace(fatal=self._with_hint(summary.fatal)))
            case News():
                self._news.read(process, message)

    async def _follow_workers(self) -> None:
        """Keep up with the workers that join and leave, and have each new one load the project."""
        began = staffed_at = time.monotonic()
        loading: dict[str, asyncio.Task[None]] = {}
        has_notified = False
        while True:
            workers = await self._connection.threads()
            self._threads = {worker: count for worker, count in workers.items() if worker not in self._refusals}
            for worker in loading.keys() - workers.keys():
                loading.pop(worker).cancel()
            loading |= {worker: self._start_job(self._load(worker)) for worker in workers.keys() - loading.keys()}
            for run in self._runs.values():
                for chunk, allowed in run.chunks.items():
                    if allowed and workers.keys().isdisjoint(allowed):  # Dask would keep it waiting for them
                        chunk.cancel()
            now = time.monotonic()
            if self._threads:
                staffed_at = now
            elif now - staffed_at > _NO_WORKER_SECONDS:
                start_one = f"Start one: dask worker {self._cluster}"
                self._problem = f"the cluster has had no worker for {_NO_WORKER_SECONDS} s. {start_one}"
            if now - (staffed_at if self._has_loaded else began) <= _QUIET_SECONDS:
                has_notified = False
            elif not has_notified and not isinstance(self._cluster, int):
                has_notified = True
                wanted = "have a free thread, and load the project" if self._threads else "join"
                self._notify(f"Waiting for a worker at {self._cluster} to {wanted}.")
            self._wake_runs()
            await asyncio.sleep(_POLL_SECONDS)

    async def _load(self, worker: str) -> None:
        """Have a worker load the project, and go on without it if it cannot."""
        try:
            await self._connection.load(worker)
            self._has_loaded = True
        except Exception as error:
            advice = "Install this version of evalstand, with its `dask` extra, for the worker's Python."
            why = str(error) if isinstance(error, UsageError) else f"{describe_error(error)}. {advice}"
            self._threads.pop(worker, None)
            self._refusals[worker] = f"{worker_name(worker)} cannot run this. {self._with_hint(why)}"
            self._workspace.policy.warn(f"Going on without one worker: {self._refusals[worker]}")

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
