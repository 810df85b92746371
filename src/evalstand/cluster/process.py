"""The process in which a worker runs the user's code for one Batch. `worker.py` starts it and carries its messages."""

import asyncio
import os
import pickle
import signal
import threading
import time
from collections import deque
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from evalstand.base.child import ParentProcess
from evalstand.base.errors import UsageError
from evalstand.cluster.messages import (
    CHUNK_SECONDS,
    Chunk,
    ChunkProgress,
    Close,
    EndRun,
    RunEnded,
    StoreRequest,
    ToClient,
)
from evalstand.cluster.news import NewsCollector
from evalstand.cluster.orders import Order, plans_for, workspace_for
from evalstand.llm.relayed import CacheAnswer, RelayedSession
from evalstand.record.masking import Masker
from evalstand.runner.attempt import AttemptReport
from evalstand.runner.executor import ExecutionReport, LocalExecutor
from evalstand.runner.loop import RunnerTask, drive
from evalstand.runner.plan import RunPlan
from evalstand.runner.queue import SlotQueue
from evalstand.runner.workspace import Workspace

_NEWS_SECONDS = 0.1
_EXIT_SECONDS = 3.0  # for setups to be left once the worker has died, and for threads that hang at exit


@dataclass
class _OpenChunk:
    """A chunk, with the slots that have yet to start."""

    chunk: Chunk
    waiting: deque[int]
    deadline: float  # for starting a slot. The cases may have become slower than the client knew


@dataclass
class _OpenRun:
    """This process's part of a Run."""

    queue: SlotQueue
    chunks: dict[int, _OpenChunk] = field(default_factory=dict)  # by the slot that each is executing
    is_over: bool = False


class _ChunkRunner:
    """Executes the chunks that the client sends, with a `LocalExecutor`, and sends back each Attempt."""

    def __init__(self, parent: ParentProcess[Any, ToClient], workspace: Workspace, folder: Path) -> None:
        self._parent = parent
        self._workspace = workspace
        self._executor = LocalExecutor(workspace)
        self._news = NewsCollector(workspace, folder)
        self._session = RelayedSession(workspace.policy, lambda kind, *rest: parent.send(StoreRequest(kind, [*rest])))
        workspace.policy.sessions[os.getpid()] = self._session
        self._plans: dict[str, RunPlan] = {}  # this and the next are by Experiment
        self._runs: dict[str, _OpenRun] = {}
        self._inbox: asyncio.Queue[Chunk | EndRun | Close | BaseException] = asyncio.Queue()
        self._is_cancelling = False

    def serve(self, plans: list[RunPlan]) -> None:
        """Carry out the client's messages, until it says to close."""
        workspace = self._workspace
        with workspace.interrupts.handled(), closing(self._executor):
            self._plans = {plan.experiment.name: plan for plan in plans}
            self._keep_sending_news()
            close = drive(workspace.loop, RunnerTask(self._handle_messages(), workspace.loop))
            workspace.finish_calls(close.seconds)

    def listen(self) -> None:
        """Receive messages. This is a thread, so that it can interrupt user code that blocks the loop."""
        try:
            while True:
                self._receive(self._parent.receive())
        except SystemExit:  # the worker has died
            self._receive(Close(0))
            time.sleep(_EXIT_SECONDS)
            os.killpg(0, signal.SIGKILL)

    def _receive(self, message: Chunk | EndRun | Close | CacheAnswer) -> None:
        if isinstance(message, CacheAnswer):
            self._session.receive(*message)
            return
        if isinstance(message, Close) and not self._plans:  # it is still loading
            os.killpg(0, signal.SIGKILL)
        if not self._is_cancelling and (isinstance(message, Close) or getattr(message, "cancels", False)):
            self._is_cancelling = True
            if any(not run.is_over for run in list(self._runs.values())):
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
        with suppress(RuntimeError):  # the loop has closed
            self._workspace.loop.call_soon_threadsafe(self._inbox.put_nowait, message)

    async def _handle_messages(self) -> Close:
        tasks: list[RunnerTask[None]] = []
        while not isinstance(message := await self._inbox.get(), Close):
            if isinstance(message, BaseException):
                raise message
            run = self._runs.get(message.experiment)
            if isinstance(message, EndRun):
                if run and not run.is_over:
                    run.queue.close()
                else:
                    self._send(RunEnded(message.experiment, ExecutionReport(), self._executor.has_calls_in_flight))
            elif not message.slots or self._is_cancelling or (run and run.queue.is_stopped):
                self._send(ChunkProgress(message.number))
            else:
                if run is None:
                    run = _OpenRun(SlotQueue(self._plans[message.experiment], expects_more=True))
                    self._runs[message.experiment] = run
                    tasks.append(RunnerTask(self._execute(run), self._workspace.loop))
                self._workspace.policy.limit_share = message.limit_share
                deadline = time.monotonic() + 2 * CHUNK_SECONDS
                self._start_next(run, _OpenChunk(message, deque(message.slots), deadline))
        for run in self._runs.values():
            run.queue.close()
        await asyncio.gather(*tasks)
        return message

    async def _execute(self, run: _OpenRun) -> None:
        """Execute a Run's slots as they come, inside its setup, until it is ended or cannot go on."""
        try:
            report = await self._executor.execute(run.queue, partial(self._on_attempt, run))
        except Exception as fault:  # of ours, and it must not leave the client waiting
            self._inbox.put_nowait(fault)
            return
        run.is_over = True
        run.queue.close()
        with self._workspace.observer.paused():
            self._workspace.observer.finish()
        report = report._replace(warning=self._masked(report.warning), fatal=self._masked(report.fatal))
        self._send(RunEnded(run.queue.plan.experiment.name, report, self._executor.has_calls_in_flight))
        for unfinished in run.chunks.values():
            self._send(ChunkProgress(unfinished.chunk.number))

    def _start_next(self, run: _OpenRun, opened: _OpenChunk) -> None:
        slot = opened.waiting.popleft()
        run.chunks[slot] = opened
        run.queue.add([slot])

    def _on_attempt(self, run: _OpenRun, report: AttemptReport) -> None:
        """Send an Attempt, and go on to its chunk's next slot or end the chunk."""
        run.queue.finish(report.attempt.slot, None)
        if report.fatal:
            run.queue.close()
            report = report._replace(fatal=self._masked(report.fatal))
        opened = run.chunks.pop(report.attempt.slot)
        must_ask_again = opened.chunk.has_budget and report.usage
        is_last = bool(must_ask_again) or not opened.waiting or time.monotonic() > opened.deadline
        self._send(ChunkProgress(opened.chunk.number, report, is_last))
        if not is_last:
            self._start_next(run, opened)

    def _send(self, message: ToClient) -> None:
        """Send a message, after the sources and the warnings that came before it."""
        self._send_news()
        self._parent.send(message)

    def _send_news(self) -> None:
        if news := self._news.take():
            self._parent.send(news)

    def _keep_sending_news(self) -> None:
        self._send_news()
        self._workspace.loop.call_later(_NEWS_SECONDS, self._keep_sending_news)

    def _masked(self, text: str | None) -> str | None:
        """Mask the secrets that only this worker knows."""
        return text and self._workspace.packer.masker.text(text)


def main() -> None:
    """Load the project that the client's Order describes, and serve. If it does not load, tell the worker why."""
    parent = ParentProcess[Any, ToClient]()
    folder = Path(parent.receive()).resolve()
    order: Order = pickle.loads(parent.receive())
    try:
        workspace = workspace_for(order, folder)
        runner = _ChunkRunner(parent, workspace, folder)
        threading.Thread(target=runner.listen, daemon=True).start()
        with closing(workspace), workspace.active():
            runner.serve(plans_for(workspace, order))
    except (UsageError, OSError) as error:
        parent.fail(UsageError(Masker().text(str(error))))
    finally:
        leaving = threading.Timer(_EXIT_SECONDS, os._exit, [1])
        leaving.daemon = True
        leaving.start()


if __name__ == "__main__":
    main()
