"""The process in which a worker runs the user's code for one Batch. `worker.py` starts it and carries its messages."""

import asyncio
import os
import pickle
import signal
import threading
import time
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from evalstand.base.child import ParentProcess
from evalstand.base.errors import UsageError
from evalstand.cluster import messages
from evalstand.cluster.messages import AttemptEnded, Chunk, Close, EndRun, RunEnded, ToClient, ToProcess
from evalstand.cluster.news import NewsCollector
from evalstand.cluster.orders import plans_for, workspace_for
from evalstand.llm.relayed import CacheAnswer, RelayedSession
from evalstand.models import describe_error
from evalstand.record.masking import Masker
from evalstand.runner.attempt import AttemptReport
from evalstand.runner.executor import ExecutionReport, LocalExecutor
from evalstand.runner.loop import RunnerTask, drive
from evalstand.runner.plan import RunPlan
from evalstand.runner.queue import SlotQueue
from evalstand.runner.workspace import Workspace

_NEWS_SECONDS = 0.1
_EXIT_SECONDS = 3.0  # for setups to be left once the worker has died, and for threads that hang at exit

_Worker: TypeAlias = ParentProcess[Any, ToClient | int]


class _SlotInFlight(NamedTuple):
    """A slot that its chunk is waiting for."""

    chunk: Chunk
    began: float
    ended: asyncio.Future[AttemptReport | None]  # None if the Run ended without it


class _ChunkRunner:
    """Executes chunks with a `LocalExecutor`, and sends back each Attempt."""

    def __init__(self, worker: _Worker, workspace: Workspace, folder: Path) -> None:
        self._worker = worker
        self._workspace = workspace
        self._executor = LocalExecutor(workspace)
        self._news = NewsCollector(workspace, folder)
        self._session = RelayedSession(workspace.policy, worker.send)
        workspace.policy.sessions[os.getpid()] = self._session
        self._requests: asyncio.Queue[ToProcess] = asyncio.Queue()
        self._queues: dict[str, SlotQueue] = {}  # this and the next are by Experiment
        self._runs: dict[str, RunnerTask[None]] = {}  # those that have had a chunk
        self._in_flight: dict[tuple[str, int], _SlotInFlight] = {}  # by Experiment and slot

    def serve(self, plans: list[RunPlan]) -> None:
        """Carry out requests, until one says to close."""
        workspace = self._workspace
        self._queues = {plan.experiment.name: SlotQueue(plan, expects_more=True) for plan in plans}
        with workspace.interrupts.handled(), closing(self._executor):
            self._keep_sending_news()
            self._worker.send(messages.LOADING)
            close = drive(workspace.loop, RunnerTask(self._take_requests(), workspace.loop))
            workspace.finish_calls(close.seconds)

    def listen(self) -> None:
        """Receive requests and the cache's answers. This is a thread, since the user's code may block the loop."""
        with suppress(SystemExit):
            while True:
                self._receive(self._worker.receive())
        os.kill(os.getpid(), signal.SIGINT)  # the worker has died
        self._receive(Close(-1, seconds=0))
        time.sleep(_EXIT_SECONDS)
        os.killpg(0, signal.SIGKILL)

    def _receive(self, message: ToProcess | list[CacheAnswer]) -> None:
        if isinstance(message, list):
            for answer in message:
                self._session.receive(answer)
            return
        with suppress(RuntimeError):  # the loop has closed
            self._workspace.loop.call_soon_threadsafe(self._requests.put_nowait, message)

    async def _take_requests(self) -> Close:
        tasks: set[asyncio.Task[None]] = set()
        while not isinstance(request := await self._requests.get(), Close):
            tasks.add(task := RunnerTask(self._carry_out(request), self._workspace.loop))
            task.add_done_callback(tasks.discard)
        for queue in self._queues.values():
            queue.close()
        await asyncio.gather(*tasks, *self._runs.values())
        return request

    async def _carry_out(self, request: Chunk | EndRun) -> None:
        if isinstance(request, Chunk):
            await self._execute_chunk(request)
        elif request.experiment in self._runs:
            self._queues[request.experiment].close()
            await self._runs[request.experiment]
        self._worker.send(request.number)

    async def _execute_chunk(self, chunk: Chunk) -> None:
        """Give a chunk's slots to their Run, one at a time. It stops early if they are slower than the client knew."""
        workspace, queue = self._workspace, self._queues[chunk.experiment]
        workspace.policy.limit_share = chunk.limit_share
        for slot, outputs in chunk.rival_outputs.items():
            position = queue.plan.layout.locate(slot)
            queue.plan.evals[position.eval_index].rival_outputs[position.slot_in_eval] = outputs
        deadline = time.monotonic() + 2 * messages.CHUNK_SECONDS
        for slot in chunk.slots:
            if queue.is_stopped or workspace.interrupts.happened or time.monotonic() > deadline:
                return
            if chunk.experiment not in self._runs:
                self._runs[chunk.experiment] = RunnerTask(self._execute_run(chunk.experiment), workspace.loop)
            ended = workspace.loop.create_future()
            self._in_flight[chunk.experiment, slot] = _SlotInFlight(chunk, time.monotonic(), ended)
            queue.add([slot])
            if (report := await ended) and report.usage and chunk.has_budget:
                return

    async def _execute_run(self, experiment: str) -> None:
        """Execute a Run's slots as they come, inside its setup, until it is ended or cannot go on."""
        queue = self._queues[experiment]
        try:
            report = await self._executor.execute(queue, partial(self._on_attempt, experiment))
        except Exception as fault:  # of ours, and it must not leave the client waiting
            report = ExecutionReport(fatal=f"a worker's process raised {describe_error(fault)}.")
        queue.close()
        with self._workspace.observer.paused():
            self._workspace.observer.finish()
        report = report._replace(warning=self._masked(report.warning), fatal=self._masked(report.fatal))
        self._send(RunEnded(experiment, report, self._executor.has_calls_in_flight))
        for unfinished in [key for key in self._in_flight if key[0] == experiment]:
            self._in_flight.pop(unfinished).ended.set_result(None)

    def _on_attempt(self, experiment: str, report: AttemptReport) -> None:
        """Send an Attempt at once, since the next one may kill this process."""
        self._queues[experiment].finish(report.attempt.slot, None)
        if report.fatal:
            self._queues[experiment].close()
            report = report._replace(fatal=self._masked(report.fatal))
        chunk, began, ended = self._in_flight.pop((experiment, report.attempt.slot))
        self._send(AttemptEnded(chunk.number, report, time.monotonic() - began))
        ended.set_result(report)

    def _send(self, message: ToClient | None) -> None:
        """Send a message, after the sources and the warnings that came before it."""
        for each in (self._news.take(), message):
            if each:
                self._worker.send(each)

    def _keep_sending_news(self) -> None:
        self._send(None)
        self._workspace.loop.call_later(_NEWS_SECONDS, self._keep_sending_news)

    def _masked(self, text: str | None) -> str | None:
        """Mask the secrets that only this worker knows."""
        return text and self._workspace.packer.masker.text(text)


def main() -> None:
    """Load the project that the client's Order describes, and serve. If it does not load, tell the worker why."""
    worker: _Worker = ParentProcess()
    folder_name, packed_order = worker.receive()
    folder, order = Path(folder_name).resolve(), pickle.loads(packed_order)
    del packed_order  # it may hold all of the project's files
    try:
        workspace = workspace_for(order, folder)
        runner = _ChunkRunner(worker, workspace, folder)
        threading.Thread(target=runner.listen, daemon=True).start()
        with closing(workspace), workspace.active():
            runner.serve(plans_for(workspace, order))
    except (UsageError, OSError) as error:
        worker.fail(UsageError(Masker().text(str(error))))
    finally:
        leaving = threading.Timer(_EXIT_SECONDS, os._exit, [1])
        leaving.daemon = True
        leaving.start()


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        main()
