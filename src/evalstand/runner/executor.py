"""Start a Run's Attempts, inside its Experiment's setup and within its concurrency.

`Executor` is all that a Batch knows of where its cases run. `LocalExecutor` runs them in this process, and each worker
of a cluster uses one too.
"""

import asyncio
import contextvars
from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import NamedTuple, Protocol, TypeAlias

from evalstand.authoring.declarations import Experiment
from evalstand.authoring.fixtures import enter, is_context_manager
from evalstand.base.threads import ThreadPool
from evalstand.runner.attempt import AttemptReport, PreparedEval, RunningAttempt
from evalstand.runner.loop import interruptible
from evalstand.runner.queue import SlotQueue
from evalstand.runner.sources import current_setup
from evalstand.runner.user_code import failure_of
from evalstand.runner.workspace import Workspace

_CLOSING_SECONDS = 60  # for cancelled Attempts to close their sandboxes and fixtures

RecordAttempt: TypeAlias = Callable[[AttemptReport], None]


class ExecutionReport(NamedTuple):
    """What an executor knows about a Run as a whole, once it has executed it."""

    used_model: bool = False  # some task used the Experiment's model
    used_agent: bool = False
    warning: str | None = None
    fatal: str | None = None  # why the Run could not go on


class Executor(Protocol):
    """Executes the Runs of one Batch, and stops when the Workspace is interrupted."""

    async def execute(self, queue: SlotQueue, record: RecordAttempt) -> ExecutionReport:
        """Take and execute slots until the queue is done. Pass each Attempt to `record` as it ends, on the loop.

        It may be called for several Runs at once, so it must not block the loop.
        """

    @property
    def has_calls_in_flight(self) -> bool:
        """Whether any model call is still waiting for its reply."""

    def await_calls(self) -> None:
        """Let model calls in flight finish into the cache, however long they take."""

    def close(self) -> None:
        """Release threads or workers, without waiting for a task that hangs."""


class LocalExecutor:
    """The Executor that runs cases in this process: async tasks on the Workspace's loop, and sync ones in threads."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._threads = ThreadPool()
        self._schedulers: set[_Scheduler] = set()  # of the Runs that are executing

    async def execute(self, queue: SlotQueue, record: RecordAttempt) -> ExecutionReport:
        """Enter the Experiment's setup, if it has one, and execute the slots inside it."""
        workspace, experiment = self._workspace, queue.plan.experiment
        if experiment.setup is None:
            return await self._schedule(queue, record, contextvars.copy_context())

        workspace.import_path.enter(queue.plan.file.parent)
        setup = _ExperimentSetup(experiment, workspace.loop)
        workspace.interrupts.stop = setup.cancel_entry
        is_entered = await setup.enter()
        report = ExecutionReport()
        try:
            if is_entered:
                report = await self._schedule(queue, record, setup.variables)
        finally:
            await setup.leave()
        if setup.error is None or workspace.interrupts.happened:
            return report
        raised = failure_of(setup.error, workspace.project).with_place()
        if is_entered:
            return report._replace(warning=f"Leaving the setup of {experiment.name} raised {raised}.")
        return ExecutionReport(fatal=f"its setup raised {raised}.")

    async def _schedule(
        self, queue: SlotQueue, record: RecordAttempt, variables: contextvars.Context
    ) -> ExecutionReport:
        scheduler = _Scheduler(self._workspace, queue, record, self._threads, variables)
        self._schedulers.add(scheduler)
        self._workspace.interrupts.stop = self._stop_all
        try:
            return await scheduler.run()
        finally:
            self._schedulers.remove(scheduler)

    def _stop_all(self) -> None:
        for scheduler in self._schedulers:
            scheduler.stop()

    @property
    def has_calls_in_flight(self) -> bool:
        return self._workspace.policy.has_calls_in_flight

    def await_calls(self) -> None:
        self._workspace.finish_calls(None)

    def close(self) -> None:
        self._threads.close()


class _Scheduler:
    """Keeps as many of one Run's Attempts in flight as it may, each in an asyncio task of its own."""

    def __init__(
        self,
        workspace: Workspace,
        queue: SlotQueue,
        record: RecordAttempt,
        threads: ThreadPool,
        variables: contextvars.Context,
    ) -> None:
        """Each Attempt starts with a copy of the context `variables`."""
        self._workspace = workspace
        self._queue = queue
        self._plan = queue.plan
        self._record = record
        self._variables = variables
        self._evals = [PreparedEval(workspace, queue.plan, eval_plan, threads) for eval_plan in queue.plan.evals]
        self._folders = [str(eval_plan.file.parent) for eval_plan in queue.plan.evals]  # text compares faster
        self._folder = ""  # the one whose Evals may start now
        self._running: set[RunningAttempt] = set()
        self._holding_resources: set[asyncio.Task[None]] = set()
        self._fault: Exception | None = None

    async def run(self) -> ExecutionReport:
        """Execute the slots folder by folder, since a task may import a module beside it while it runs."""
        interrupts, queue = self._workspace.interrupts, self._queue
        while not interrupts.happened and (slot := await queue.next_slot()) is not None:
            self._folder = self._folders[self._plan.layout.locate(slot).eval_index]
            self._workspace.import_path.enter(Path(self._folder))
            try:
                await self._execute_folder()
            finally:
                if self._holding_resources:  # cancelled Attempts must close theirs before the setup is left
                    await asyncio.wait(self._holding_resources, timeout=_CLOSING_SECONDS)
        return ExecutionReport(
            used_model=any(prepared.used_model for prepared in self._evals),
            used_agent=any(prepared.used_agent for prepared in self._evals),
        )

    async def _execute_folder(self) -> None:
        """Return when none is in flight and no more may start. Raise a fault of ours, such as a full disk."""
        self._start_more()
        while self._running:
            await self._queue.wait()
            self._start_more()
        if self._fault:
            raise self._fault

    def _start_more(self) -> None:
        """Start waiting slots of the current folder, for as long as there is room and money."""
        queue, plan, running = self._queue, self._plan, self._running
        while len(running) < plan.concurrency and (slot := queue.peek()) is not None:
            position = plan.layout.locate(slot)
            if self._folders[position.eval_index] != self._folder:
                return
            queue.take()
            prepared = self._evals[position.eval_index]
            attempt = RunningAttempt(prepared, slot, position, self._on_finished)
            running.add(attempt)
            attempt.task = self._workspace.loop.create_task(self._run_attempt(attempt), context=self._variables.copy())
            if prepared.needs_resources:
                self._holding_resources.add(attempt.task)
                attempt.task.add_done_callback(self._holding_resources.discard)

    async def _run_attempt(self, attempt: RunningAttempt) -> None:
        try:
            await attempt.run()
        except Exception as fault:  # the user's errors never get here, and ours must not leave the Run waiting
            self._fail(fault)

    def _on_finished(self, attempt: RunningAttempt, report: AttemptReport) -> None:
        """Record an Attempt, and give its room to the next at once."""
        try:
            self._record(report)
        except Exception as fault:  # a timer may be the caller, and would only log it
            self._fail(fault)
        self._running.discard(attempt)
        self._start_more()
        if not self._running:
            self._queue.wake()

    def _fail(self, fault: Exception) -> None:
        self._fault = fault
        self.stop()

    def stop(self) -> None:
        """Start nothing more, and cancel what is in flight without waiting for it."""
        self._queue.close()
        for attempt in self._running:
            attempt.cancel()
        self._running.clear()


class _ExperimentSetup:
    """An Experiment's `setup`: a sync or async context manager around its Attempts.

    An asyncio task of its own holds it from entry to exit, as cancel scopes and task groups require.
    """

    def __init__(self, experiment: Experiment, loop: asyncio.AbstractEventLoop) -> None:
        self.error: BaseException | None = None  # from entering or from leaving
        self.variables = contextvars.copy_context()  # as the setup left them, for the Attempts to start from
        self._name = experiment.name
        self._setup = experiment.setup
        self._entered: asyncio.Future[None] = loop.create_future()
        self._released: asyncio.Future[None] = loop.create_future()
        self._holder = loop.create_task(self._hold())

    async def enter(self) -> bool:
        """Wait until the setup is entered or has failed, and return whether it is entered."""
        await asyncio.wait([self._entered, self._holder], return_when=asyncio.FIRST_COMPLETED)
        return self.error is None

    async def leave(self) -> None:
        self._released.set_result(None)
        await asyncio.wait([self._holder])

    def cancel_entry(self) -> None:
        """Give up on entering. Once entered, a setup is always left in the ordinary way."""
        if not self._entered.done():
            self._holder.cancel()

    @interruptible
    async def _hold(self) -> None:
        """Enter the setup, stay inside until released, and keep whatever it raises."""
        current_setup.set(self._name)
        try:
            async with AsyncExitStack() as stack:
                manager = self._setup if is_context_manager(self._setup) else self._setup()
                await enter(stack, manager, "setup")
                self.variables = contextvars.copy_context()
                self._entered.set_result(None)
                await self._released
        except BaseException as error:
            self.error = error
