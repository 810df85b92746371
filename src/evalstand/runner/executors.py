"""What an executor is to a Run, and the one that executes in this process. A cluster's workers use it too."""

import asyncio
from bisect import bisect_right
from collections import deque
from collections.abc import Callable
from contextvars import Context, copy_context
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from evalstand.models import Status
from evalstand.record.schema import Reuse
from evalstand.runner.attempt import Execution
from evalstand.runner.execution import Pool
from evalstand.runner.plan import RunPlan
from evalstand.runner.setups import Setup
from evalstand.runner.stage import Stage
from evalstand.runner.threads import Threads
from evalstand.runner.user_code import failure_of
from evalstand.runner.workspace import Workspace

_LEAVING_SECONDS = 60

Core = tuple[Status, int, float, float | None, Reuse]


class Finished(Protocol):
    """An Attempt, ready for the Record."""

    slot: int
    status: Status
    usage: dict[str, Any]
    fatal: str | None
    bodies: dict[str, bytes]

    def core(self) -> Core: ...


class Work(Protocol):
    """A Run, as its executor sees it."""

    plan: RunPlan
    first_slots: list[int]
    waiting: deque[int]  # the executor takes each slot that it starts
    places: int  # the most in flight in one process

    def has_more(self) -> bool:
        """Asked when nothing is in flight: whether a slot waits, and may start."""

    def may_start(self, in_flight: int) -> bool: ...

    def pack(self, slot: int, name: str, payload: object) -> bytes: ...

    def record(self, done: Finished) -> None: ...


class Ended(NamedTuple):
    used_model: bool = False
    used_agent: bool = False
    warning: str | None = None
    fatal: str | None = None  # why the Run could not go on


class Executor(Protocol):
    """One for a Batch. It heeds the Workspace's interrupts."""

    def execute(self, work: Work) -> Ended:
        """Within the Experiment's setup, execute slots until none is in flight and no more may start."""

    @property
    def has_calls_in_flight(self) -> bool: ...

    def await_calls(self) -> None:
        """Let model calls in flight finish into the cache, however long they take."""

    def close(self) -> None: ...


class LocalExecutor:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._threads = workspace, Threads(workspace.loop)
        self.start_more: Callable[[], None] = lambda: None  # for Work that gains slots while others are in flight

    def execute(self, work: Work) -> Ended:
        workspace, experiment = self._workspace, work.plan.experiment
        if experiment.setup is None:
            return self._execute_slots(work, copy_context())
        workspace.neighbours.enter(work.plan.file.parent)
        setup = Setup(experiment.setup, workspace.loop)
        workspace.interrupts.stop = setup.cancel
        setup.enter()
        is_entered = setup.error is None
        try:
            ended = self._execute_slots(work, setup.context) if is_entered else Ended()
        finally:
            setup.leave()
        if not setup.error or workspace.interrupts.happened:
            return ended
        message, frames = failure_of(setup.error, workspace.project)
        place = f" ({frames[-1].split()[0]})" if frames else ""
        if is_entered:
            return ended._replace(warning=f"Leaving the setup of {experiment.name} raised {message}{place}.")
        return Ended(fatal=f"its setup raised {message}{place}.")

    def _execute_slots(self, work: Work, context: Context) -> Ended:
        workspace, plan, waiting, firsts = self._workspace, work.plan, work.waiting, work.first_slots
        pool = Pool(workspace.loop, context, lambda count: count < work.places and work.may_start(count), work.record)
        workspace.interrupts.stop, self.start_more = pool.stop, pool.start_more
        shared = (plan.experiment, plan.timeout, workspace.project, self._threads, work.pack, pool.on_finished)
        stages = [Stage(each.declared, *shared, each.cases.files) for each in plan.evals]
        kinds = [each.replay or _execution_for(stage) for each, stage in zip(plan.evals, stages, strict=True)]
        folders = [str(each.file.parent) for each in plan.evals]

        def take(folder: str) -> Execution | None:
            if not waiting or folders[index := bisect_right(firsts, waiting[0]) - 1] != folder:
                return None
            slot, each = waiting.popleft(), plan.evals[index]
            position, repeat = divmod(slot - firsts[index], each.repeat)
            return kinds[index](stages[index], slot, each.cases.items[position], repeat)

        # Folder by folder, since a task may import a neighbour while it runs.
        while not workspace.interrupts.happened and work.has_more():
            folder = folders[bisect_right(firsts, waiting[0]) - 1]
            workspace.neighbours.enter(Path(folder))
            try:
                pool.execute(partial(take, folder))
            finally:  # cancelled Attempts leave their fixtures and sandboxes before the setup is left
                if holders := [holder for stage in stages for holder in stage.holders]:
                    workspace.loop.run_until_complete(asyncio.wait(holders, timeout=_LEAVING_SECONDS))
        return Ended(any(stage.used_model for stage in stages), any(stage.used_agent for stage in stages))

    @property
    def has_calls_in_flight(self) -> bool:
        return self._workspace.policy.has_calls_in_flight

    def await_calls(self) -> None:
        self._workspace.finish_calls(None)

    def close(self) -> None:
        self._threads.close()


def _execution_for(stage: Stage) -> type[Execution]:
    if not stage.is_equipped:
        return Execution
    from evalstand.runner.equipped import Equipped

    return Equipped
