"""One Batch from its plans to its seals: open each Run, fill what can be carried, execute the rest, seal together."""

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Protocol

from evalstand.base.errors import UsageError
from evalstand.base.progress import Progress
from evalstand.base.project import shown
from evalstand.record.catalog import Catalog
from evalstand.record.slots import SlotReader
from evalstand.record.writer import RunWriter
from evalstand.runner.carry import carry, wants_carry
from evalstand.runner.executors import Executor, LocalExecutor
from evalstand.runner.headers import headers_for
from evalstand.runner.open_run import OpenRun
from evalstand.runner.plan import RunPlan
from evalstand.runner.readiness import require_ready
from evalstand.runner.workspace import Workspace

_SYNC_SECONDS = 1.0


class Refused(UsageError):
    """A mistake that shows only once the Batch has begun. The Batch is sealed as cancelled, and so counts nowhere."""


class Listener(Protocol):
    def follow(self, progress: Progress) -> None:
        """A Run starts, and will keep this up to date."""

    def tell(self, message: str) -> None: ...


@dataclass(frozen=True)
class Outcome:
    batch_id: str
    run_ids: list[str]
    was_interrupted: bool


def run_batch(workspace: Workspace, plans: list[RunPlan], listener: Listener) -> Outcome:
    for plan in plans:
        require_ready(workspace, plan, executes_here=not workspace.request.cluster)

    def opened() -> Iterator[OpenRun]:
        runs = []
        for plan, header in zip(plans, headers_for(workspace, plans), strict=True):
            runs.append(OpenRun(workspace, plan, header))
            yield runs[-1]
        if carrying := [run for run in runs if wants_carry(workspace.request, run.plan)]:
            _carry(workspace, carrying)

    if not workspace.request.cluster:
        return complete(workspace, opened(), listener)
    from evalstand.cluster.executor import cluster_executor

    with cluster_executor(workspace, plans, listener.tell) as executor:
        return complete(workspace, opened(), listener, executor)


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
    workspace: Workspace, opened: Iterator[OpenRun], listener: Listener, executor: Executor | None = None
) -> Outcome:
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
                        listener.follow(run.progress)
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
            listener.tell("Sealed. Letting model calls in flight finish into the cache; Ctrl-C again exits at once.")
            executor.await_calls()
        workspace.finish_calls()
    return Outcome(runs[0].header.batch_id, runs[0].header.siblings, was_interrupted)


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
