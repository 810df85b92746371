"""The two functions, the checks of their arguments, and how each waits for its Batch."""

import asyncio
import os
import reprlib
import threading
from collections.abc import Sequence
from concurrent.futures import Future, wait
from typing import Any, Protocol

from evalstand.authoring.evals import Eval
from evalstand.authoring.experiments import Experiment
from evalstand.authoring.registry import is_collecting
from evalstand.authoring.scope import current_scope
from evalstand.base import options
from evalstand.base.errors import UsageError
from evalstand.runner.plan import Request

Target = str | os.PathLike[str] | Eval | Experiment
Summaries = list[dict[str, Any]]


class _Batch(Protocol):
    def execute(self) -> Summaries: ...

    def interrupt(self) -> None:
        """As Ctrl-C does, from another thread."""


def run(
    *targets: Target,
    experiment: str | Sequence[str] = (),
    limit: int | None = None,
    repeat: int | None = None,
    concurrency: int | None = None,
    timeout: float | None = None,
    budget: float | None = None,
    resume: bool = False,
    cache: bool = True,
    quiet: bool = False,
) -> Summaries:
    """Run evals, record them, and give each Run's summary, as `evalstand run --json` does.

    The targets are paths (by default, the current folder), or else what `evaluate` and `experiment` returned.
    A failed case or gate raises nothing. What keeps the evals from starting raises ValueError.
    """
    batch = _batch(targets, experiment, limit, repeat, concurrency, timeout, budget, resume, cache, quiet)
    if not _has_running_loop():
        return batch.execute()
    ending = _in_thread(batch)
    try:
        return ending.result()
    except KeyboardInterrupt:
        batch.interrupt()
        wait([ending])
        raise


async def arun(
    *targets: Target,
    experiment: str | Sequence[str] = (),
    limit: int | None = None,
    repeat: int | None = None,
    concurrency: int | None = None,
    timeout: float | None = None,
    budget: float | None = None,
    resume: bool = False,
    cache: bool = True,
    quiet: bool = False,
) -> Summaries:
    """`run`, without blocking the caller's event loop. Cancelling it seals the Runs as cancelled."""
    batch = _batch(targets, experiment, limit, repeat, concurrency, timeout, budget, resume, cache, quiet)
    ending = asyncio.wrap_future(_in_thread(batch))
    try:
        return await asyncio.shield(ending)
    except asyncio.CancelledError:
        batch.interrupt()
        await asyncio.gather(ending, return_exceptions=True)
        raise


def _batch(
    targets: tuple[Target, ...],
    experiment: str | Sequence[str],
    limit: int | None,
    repeat: int | None,
    concurrency: int | None,
    timeout: float | None,
    budget: float | None,
    resume: bool,
    cache: bool,
    quiet: bool,
) -> _Batch:
    if is_collecting():
        raise UsageError('run() was called while an eval file was loading. Put it under `if __name__ == "__main__":`.')
    if current_scope.get() is not None:
        raise UsageError("run() was called inside a task or a scorer. Call it from the script or the notebook itself.")
    for each in targets:
        if not isinstance(each, str | os.PathLike | Eval | Experiment):
            raise UsageError(
                f"run() takes paths, or what evaluate() and experiment() return, not {reprlib.repr(each)}. "
                "To give a list of them, write run(*them)."
            )
    declared = [each for each in targets if isinstance(each, Eval | Experiment)]
    request = Request(
        targets=[os.fspath(each) for each in targets if isinstance(each, str | os.PathLike)],
        experiments=list(options.texts(experiment, "experiment")),
        limit=None if limit is None else options.whole_number(limit, "limit"),
        repeat=None if repeat is None else options.whole_number(repeat, "repeat"),
        concurrency=None if concurrency is None else options.whole_number(concurrency, "concurrency"),
        timeout=None if timeout is None else options.seconds(timeout, "timeout"),
        budget=None if budget is None else options.dollars(budget, "budget"),
        resume=options.switch(resume, "resume"),
        use_cache=options.switch(cache, "cache"),
    )
    options.switch(quiet, "quiet")
    if not declared:
        from evalstand.app.by_path import CommandBatch

        return CommandBatch(request, quiet=quiet)
    from evalstand.app.in_memory import MemoryBatch

    return MemoryBatch(declared, request, quiet=quiet)


def _has_running_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def _in_thread(batch: _Batch) -> Future[Summaries]:
    """A Batch has an event loop of its own, and a thread can run only one."""
    ending = Future[Summaries]()
    ending.set_running_or_notify_cancel()

    def execute() -> None:
        try:
            ending.set_result(batch.execute())
        except KeyboardInterrupt:  # raised in the caller's task, it would stop the caller's whole loop
            ending.set_exception(InterruptedError("The Batch was interrupted, and is sealed as cancelled."))
        except BaseException as error:
            ending.set_exception(error)

    threading.Thread(target=execute, name="evalstand-batch", daemon=True).start()
    return ending
