"""`evalstand.run` and `evalstand.arun`: check their arguments, start a Batch, and wait for it.

Evals given by path run in a child process (`by_path.py`), and those given as objects in this one (`in_memory.py`).
"""

import asyncio
import os
import reprlib
import threading
from collections.abc import Sequence
from concurrent.futures import Future, wait
from typing import Protocol

from evalstand.app.options import RunOptions, checked
from evalstand.authoring.declarations import Eval, Experiment, is_collecting
from evalstand.authoring.scope import current_scope
from evalstand.base import options as checks
from evalstand.base.errors import UsageError
from evalstand.base.project import Project
from evalstand.results.documents import RunSummary

Target = str | os.PathLike[str] | Eval | Experiment


class _PreparedBatch(Protocol):
    """A Batch that is ready to start."""

    def execute(self) -> list[RunSummary]:
        """Run it to its end, blocking the thread."""

    def interrupt(self) -> None:
        """Stop it as Ctrl-C does, from another thread."""


def run(
    *targets: Target,
    experiment: str | Sequence[str] = (),
    limit: int | None = None,
    repeat: int | None = None,
    concurrency: int | None = None,
    parallel: bool | None = None,
    until_decided: bool = False,
    timeout: float | None = None,
    budget: float | None = None,
    resume: bool = False,
    cache: bool = True,
    quiet: bool = False,
    note: str | None = None,
) -> list[RunSummary]:
    """Run evals, record them, and give each Run's summary, as `evalstand run --json` does.

    The targets are paths (by default, the current folder), or else what `evaluate` and `experiment` returned.
    A failed case or gate raises nothing. What keeps the evals from starting raises ValueError.
    """
    batch = _prepare(
        targets,
        experiment=experiment,
        limit=limit,
        repeat=repeat,
        concurrency=concurrency,
        parallel=parallel,
        until_decided=until_decided,
        timeout=timeout,
        budget=budget,
        resume=resume,
        cache=cache,
        quiet=quiet,
        note=note,
    )
    if not _has_running_loop():
        return batch.execute()
    future = _in_thread(batch)
    try:
        return future.result()
    except KeyboardInterrupt:
        batch.interrupt()
        wait([future])
        raise


async def arun(
    *targets: Target,
    experiment: str | Sequence[str] = (),
    limit: int | None = None,
    repeat: int | None = None,
    concurrency: int | None = None,
    parallel: bool | None = None,
    until_decided: bool = False,
    timeout: float | None = None,
    budget: float | None = None,
    resume: bool = False,
    cache: bool = True,
    quiet: bool = False,
    note: str | None = None,
) -> list[RunSummary]:
    """Do as `run` does, without blocking the caller's event loop. Cancelling it seals the Runs as cancelled."""
    batch = _prepare(
        targets,
        experiment=experiment,
        limit=limit,
        repeat=repeat,
        concurrency=concurrency,
        parallel=parallel,
        until_decided=until_decided,
        timeout=timeout,
        budget=budget,
        resume=resume,
        cache=cache,
        quiet=quiet,
        note=note,
    )
    future = asyncio.wrap_future(_in_thread(batch))
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        batch.interrupt()
        await asyncio.gather(future, return_exceptions=True)
        raise


def _prepare(
    targets: tuple[Target, ...],
    *,
    experiment: str | Sequence[str],
    limit: int | None,
    repeat: int | None,
    concurrency: int | None,
    parallel: bool | None,
    until_decided: bool,
    timeout: float | None,
    budget: float | None,
    resume: bool,
    cache: bool,
    quiet: bool,
    note: str | None,
) -> _PreparedBatch:
    """Check the arguments of `run` or `arun`. An error names the argument, and not the command's flag."""
    if is_collecting():
        raise UsageError('run() was called while an eval file was loading. Put it under `if __name__ == "__main__":`.')
    if current_scope.get() is not None:
        raise UsageError("run() was called inside a task or a scorer. Call it from the script or the notebook itself.")
    paths: list[str] = []
    declared: list[Eval | Experiment] = []
    for target in targets:
        if isinstance(target, Eval | Experiment):
            declared.append(target)
        elif isinstance(target, str | os.PathLike):
            paths.append(os.fspath(target))
        else:
            raise UsageError(
                f"run() takes paths, or what evaluate() and experiment() return, not {reprlib.repr(target)}. "
                "To give a list of them, write run(*them)."
            )
    options = RunOptions(
        project=Project.find(),
        targets=tuple(paths),
        experiments=checks.texts(experiment, "experiment"),
        limit=checked("limit", limit),
        repeat=checked("repeat", repeat),
        concurrency=checked("concurrency", concurrency),
        parallel=None if parallel is None else checks.switch(parallel, "parallel"),
        until_decided=checks.switch(until_decided, "until_decided"),
        timeout=checked("timeout", timeout),
        budget=checked("budget", budget),
        resume=checks.switch(resume, "resume"),
        note=checked("note", note),
        use_cache=checks.switch(cache, "cache"),
        quiet=checks.switch(quiet, "quiet"),
    )
    if declared:
        from evalstand.app.in_memory import BatchInMemory

        return BatchInMemory(options, declared)
    from evalstand.app.by_path import BatchByPath

    return BatchByPath(options)


def _has_running_loop() -> bool:
    """Return whether this thread is running an event loop, as a notebook's always is."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def _in_thread(batch: _PreparedBatch) -> Future[list[RunSummary]]:
    """Start the Batch in a new thread, since it has an event loop of its own, and a thread can run only one."""
    future = Future[list[RunSummary]]()
    future.set_running_or_notify_cancel()

    def execute() -> None:
        try:
            future.set_result(batch.execute())
        except KeyboardInterrupt:  # raised in the caller's task, it would stop the caller's whole loop
            future.set_exception(InterruptedError("The evals were interrupted. What had finished is kept."))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=execute, name="evalstand-batch", daemon=True).start()
    return future
