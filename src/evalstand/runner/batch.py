"""One Batch from its plans to its seals: open each Run, fill what can be carried, execute the rest, seal together."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from evalstand.base.errors import UsageError
from evalstand.base.progress import BatchListener, OpenedRun
from evalstand.base.project import shown
from evalstand.record.catalog import Catalog
from evalstand.record.slots import SlotReader
from evalstand.record.writer import RunWriter
from evalstand.runner.carry import carry, wants_carry
from evalstand.runner.executors import Executor, LocalExecutor
from evalstand.runner.headers import headers_for
from evalstand.runner.open_run import OpenRun, declared_sources
from evalstand.runner.plan import RunPlan
from evalstand.runner.readiness import require_ready
from evalstand.runner.workspace import Workspace

_SYNC_SECONDS = 1.0


class Refused(UsageError):
    """A mistake that shows only once the Batch has begun. The Batch is sealed as cancelled, and so counts nowhere."""


@dataclass(frozen=True)
class FinishedBatch:
    """A Batch whose Runs are sealed. Its results are in the Record."""

    batch_id: str
    run_ids: list[str]
    was_interrupted: bool


Outcome = FinishedBatch  # FORWARD
Listener = BatchListener  # FORWARD
StartExecutor = Callable[[Workspace, list[RunPlan], Callable[[str], None]], AbstractContextManager[Executor]]


def run_batch(
    workspace: Workspace, plans: list[RunPlan], listener: BatchListener, start_executor: StartExecutor | None = None
) -> FinishedBatch:
    if start_executor is None and workspace.request.cluster:  # FORWARD
        from evalstand.cluster.executor import cluster_executor as start_executor
    for plan in plans:
        if plan.kind == "full":
            require_ready(workspace, plan, executes_here=start_executor is None)

    def opened() -> Iterator[OpenRun]:
        runs = []
        for plan, header in zip(plans, headers_for(workspace, plans), strict=True):
            runs.append(OpenRun(workspace, plan, header))
            yield runs[-1]
            sources = [source for each in plan.evals for source in declared_sources(workspace, each)]
            _adapted(listener).run_opened(OpenedRun(header.id, workspace.project.record / "runs" / header.id, sources))
        if carrying := [run for run in runs if wants_carry(workspace.request, run.plan)]:
            _carry(workspace, carrying)

    if start_executor is None:
        return complete(workspace, opened(), listener)
    with start_executor(workspace, plans, _adapted(listener).notify) as executor:
        return complete(workspace, opened(), listener, executor)


def _adapted(listener: Any) -> Any:  # FORWARD: for listeners that have only `follow` and `tell`
    if hasattr(listener, "run_started"):
        return listener
    return SimpleNamespace(run_opened=lambda run: None, run_started=listener.follow, notify=listener.tell)


def _carry(workspace: Workspace, runs: list[OpenRun]) -> None:
    from evalstand.record.upkeep import seal_crashed

    seal_crashed(workspace.project.record)
    with SlotReader(Catalog.read(workspace.project.record)) as reader:
        for run in runs:
            for index, each in enumerate(run.plan.evals):
                run.take(
                    index, carry(reader, run.header, index, each, workspace.observer.today, workspace.request.rerun)
                )


def complete(
    workspace: Workspace, opened: Iterator[OpenRun], listener: BatchListener, executor: Executor | None = None
) -> FinishedBatch:
    """Open the Runs, execute each slot that is not filled yet, and seal them."""
    project, runs = workspace.project, list[OpenRun]()
    interrupts, executor = workspace.interrupts, executor or LocalExecutor(workspace)
    with interrupts.handled(), closing(executor):
        try:
            with workspace.observer.paused():
                if project.record.is_relative_to(project.home):
                    project.make_home()
                runs.extend(opened)
            with _syncing([run.writer for run in runs]):
                for run in runs:
                    if not interrupts.happened:
                        _adapted(listener).run_started(run.progress)
                        run.execute(executor)
            was_interrupted = interrupts.happened
            with workspace.observer.paused():
                workspace.observer.finish()
                for run in runs:
                    run.seal(is_cancelled=was_interrupted)
        except Refused:
            with workspace.observer.paused():
                for run in runs:
                    run.seal(is_cancelled=True)
            raise
        except OSError as error:
            raise UsageError(
                f"The Record in {shown(project.record)} cannot be written: {error.strerror or error}. "
                "What had finished is kept. Mend that, then go on with: evalstand run --resume"
            ) from None
        finally:
            for run in runs:
                run.writer.abandon()
        if was_interrupted and executor.has_calls_in_flight:
            _adapted(listener).notify(
                "Sealed. Letting model calls in flight finish into the cache; Ctrl-C again exits at once."
            )
            executor.await_calls()
        workspace.finish_calls()
    return FinishedBatch(runs[0].header.batch_id, runs[0].header.siblings, was_interrupted)


@contextmanager
def _syncing(writers: list[RunWriter]) -> Iterator[None]:
    """fsync from a thread, where a slow disk adds to no task's latency."""
    done = threading.Event()

    def sync() -> None:
        while not done.wait(_SYNC_SECONDS):
            for writer in writers:
                writer.sync_in_background()

    thread = threading.Thread(target=sync, name="evalstand-sync", daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
