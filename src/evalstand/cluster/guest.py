"""The process in which a worker runs the user's code for one Batch. It executes the slots that the client deals it."""

import asyncio
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from evalstand.base.errors import UsageError
from evalstand.cluster.arrival import plans_for, workspace_for
from evalstand.cluster.wire import packed, unpacker
from evalstand.llm.relayed import RelayedSession
from evalstand.record.masking import Masker
from evalstand.runner.attempt import AttemptReport
from evalstand.runner.executor import LocalExecutor
from evalstand.runner.loop import RunnerTask, drive
from evalstand.runner.plan import RunPlan
from evalstand.runner.queue import SlotQueue
from evalstand.runner.workspace import Workspace

_NEWS_SECONDS = 0.1
_ORPHAN_SECONDS = 3.0  # to leave sandboxes and setups in, once the worker or the client has gone
_EXIT_SECONDS = 2.0  # Python waits at exit for threads that a timed-out task has left behind


class _Pipes:
    """The standard streams that the relay gave, kept from the user's code and from its child processes."""

    def __init__(self) -> None:
        self._in, self._out = os.dup(0), os.dup(1)
        nothing = os.open(os.devnull, os.O_RDWR)
        os.dup2(nothing, 0)
        os.dup2(2, 1)
        os.register_at_fork(after_in_child=lambda: [os.dup2(nothing, each) for each in (self._in, self._out)])
        self.lock = threading.RLock()

    def heard(self) -> Iterator[list[Any]]:
        messages = unpacker()
        while data := os.read(self._in, 2**20):
            messages.feed(data)
            yield from messages

    def say(self, *message: Any) -> None:
        data = memoryview(packed(*message))
        with self.lock, suppress(BrokenPipeError):
            while data:
                data = data[os.write(self._out, data) :]


class _Guest:
    """A worker process, which executes the slots that the client sends it."""

    def __init__(self, pipes: _Pipes, workspace: Workspace, folder: Path) -> None:
        self.workspace, self._pipes, self._folder = workspace, pipes, folder
        self._executor = LocalExecutor(workspace)
        self._session = workspace.policy.sessions[os.getpid()] = RelayedSession(workspace.policy, pipes.say)
        self._plans: list[RunPlan] = []
        self._share: SlotQueue | None = None
        self._stirred = asyncio.Event()
        self._closing: list[float | None] = []  # how long to wait for calls in flight, once that is known
        self._is_interrupted = False
        self._sources_told, self._waits_told = 0, list[str]()

    def serve(self, plans: list[RunPlan]) -> None:
        workspace, self._plans = self.workspace, plans
        with workspace.interrupts.handled(), closing(self._executor):
            self.tell("ready")
            threading.Thread(target=self._keep_telling, daemon=True).start()
            drive(workspace.loop, RunnerTask(self._execute_shares(), workspace.loop))
            workspace.finish_calls(self._closing[0])

    async def _execute_shares(self) -> None:
        """Execute this guest's part of each Run. The loop goes on between them, as a setup may have left a server."""
        while not self._closing:
            if not self._share:
                self._stirred.clear()
                await self._stirred.wait()
                continue
            ended = await self._executor.execute(self._share, partial(self._deliver, self._share))
            self._share = None
            with self.workspace.observer.paused():
                self.workspace.observer.finish()
            ended = ended._replace(warning=self.masked(ended.warning), fatal=self.masked(ended.fatal))
            self.tell("ended", ended, self._executor.has_calls_in_flight)

    def _deliver(self, share: SlotQueue, report: AttemptReport) -> None:
        if report.fatal is not None:
            share.close()
        self.tell("attempt", report.attempt, report.usage, self.masked(report.fatal))

    def listen(self, heard: Iterator[list[Any]]) -> None:
        """In a thread, since the user's code may block the loop."""
        for kind, *details in heard:
            if kind == "answer":
                self._session.receive(*details)
            elif kind == "interrupt":
                self._interrupt()
            elif kind == "close" and not self._plans:
                break
            else:
                self._post(kind, *details)
        if self._plans:
            self._interrupt()
            self._post("close", 0)
            time.sleep(_ORPHAN_SECONDS)
        os.killpg(0, signal.SIGKILL)

    def _interrupt(self) -> None:
        if self._share and not self._is_interrupted:
            self._is_interrupted = True
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
        self._post("end")

    def _post(self, kind: str, *details: Any) -> None:
        with suppress(RuntimeError):  # the loop has closed
            if kind == "begin":  # at once, so that an interrupt that follows it finds it
                self._share = SlotQueue(self._plans[details[0]], expects_more=True)
            self.workspace.loop.call_soon_threadsafe(self._obey, self._share, kind, details)

    def _obey(self, share: SlotQueue | None, kind: str, details: tuple[Any, ...]) -> None:
        if kind == "close":
            self._closing.append(details[0])
        elif share and kind == "end":
            share.close()
        elif share and kind == "slots":
            self.workspace.policy.requests_per_minute, self.workspace.policy.limit_share = details[1:]
            share.add(details[0])
        self._stirred.set()

    def masked(self, text: str | None) -> str | None:
        """The worker may have secrets that the client does not know."""
        return text and self.workspace.packer.masker.text(text)

    def tell(self, *message: Any) -> None:
        """After all that it depends on."""
        with self._pipes.lock:
            self._tell_of_sources()
            self._tell_of_calls()
            self._pipes.say(*message)

    def _keep_telling(self) -> None:
        while True:
            time.sleep(_NEWS_SECONDS)
            with self._pipes.lock:
                self._tell_of_calls()

    def _tell_of_sources(self) -> None:
        observer, rows = self.workspace.observer, []
        for source, value in observer.seen[self._sources_told :]:
            name, words = source.name, observer.imports.get(source)
            if name.startswith(".."):  # what did not come with the project is not at the same distance on the client
                path = Path(os.path.normpath(self.workspace.project.root / name))
                name = name if path.is_relative_to(self._folder) else str(path)
            rows.append([source.kind, name, value, None if words is None else list(words)])
        if rows:
            self._sources_told += len(rows)
            self._pipes.say("sources", rows)

    def _tell_of_calls(self) -> None:
        policy = self.workspace.policy
        if not (policy.warnings or policy.stray_calls or policy.waiting or self._waits_told):
            return
        warnings, waits = [self.masked(each) for each in policy.new_warnings()], list(policy.waiting.copy().values())
        strays = [policy.stray_calls.pop() for _ in range(len(policy.stray_calls))]
        if warnings or strays or waits != self._waits_told:
            self._waits_told = waits
            self._pipes.say("calls", warnings, strays, waits)


def main(folder: Path) -> None:
    pipes = _Pipes()
    heard = pipes.heard()
    order, variables = next(heard, None), next(heard, None)
    if not order or not variables or variables[0] != "variables":
        return
    try:
        workspace, given = workspace_for(order[1], variables[1], folder)
        guest = _Guest(pipes, workspace, folder)
        threading.Thread(target=guest.listen, args=[heard], daemon=True).start()
        with closing(workspace), workspace.active():
            guest.serve(plans_for(workspace, given))
    except (UsageError, OSError) as error:
        pipes.say("refused", Masker().text(str(error)))
    leaving = threading.Timer(_EXIT_SECONDS, os._exit, [0])
    leaving.daemon = True
    leaving.start()


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
