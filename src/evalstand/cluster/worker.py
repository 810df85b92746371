"""What runs in a Dask worker: the task for one chunk, and the child processes that such tasks share.

A worker has one process for each of its threads, for each Batch. A process executes several chunks at once, as a local
Run has several cases in flight.
"""

import asyncio
import os
import pickle
import sys
import threading
import time
from collections import defaultdict
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass, field
from tempfile import TemporaryDirectory

from distributed import Event, Queue, Variable, Worker, get_client, get_worker, secede

from evalstand.base.child import ChildExited, ChildProcess
from evalstand.base.errors import UsageError
from evalstand.base.version import __version__
from evalstand.cluster.messages import (
    LOADING,
    AttemptEnded,
    Chunk,
    Close,
    Delivery,
    EndRun,
    ProcessDied,
    ToClient,
    ToProcess,
    worker_name,
)

_CHECK_SECONDS = 0.5
_GATHERING_SECONDS = 0.01
_ORPHAN_SECONDS = 3.0  # for a process to leave its sandboxes and setups, once the client has gone


@dataclass(frozen=True)
class BatchOnCluster:
    """How workers know a Batch."""

    name: str  # also that of the Dask queue to the client, and of the Dask variable that holds the Order
    client_id: str
    version: str
    is_local: bool  # the one worker is in the client's process, and so cannot die before it

    def mark_of(self, chunk: Chunk) -> str:
        """Return the name of the Dask event that says that a chunk has begun."""
        return f"{self.name}-{chunk.number}"


@dataclass
class _BatchOnWorker:
    """What one worker keeps for a Batch."""

    processes: "list[_WorkerProcess]" = field(default_factory=list)
    ended_runs: set[str] = field(default_factory=set)


_batches: defaultdict[tuple[BatchOnCluster, str], _BatchOnWorker] = defaultdict(_BatchOnWorker)  # by worker too
_changed = threading.Condition()  # guards those, and each process's requests


def load(batch: BatchOnCluster) -> None:
    """The Dask task that loads the project on a worker. It raises UsageError if that fails."""
    _loaded(batch)


def run_chunk(batch: BatchOnCluster, chunk: Chunk) -> None:
    """The Dask task for a chunk. It holds its thread only while its process is full, so Dask sees where there is room.

    If Dask runs it again after a worker's death, it only says so. The client knows which slots are left.
    """
    here = _loaded(batch)
    if not batch.is_local:
        has_begun = Event(batch.mark_of(chunk), get_client())  # the client clears it
        if has_begun.is_set():
            raise ProcessDied("A worker was lost")
        has_begun.set()
    with _changed:
        serving = [each for each in here.processes if each.is_serving]
        if chunk.experiment in here.ended_runs or not serving:
            return
        process = min(serving, key=lambda each: len(each.requests))
        done = process.ask(chunk)
        _changed.wait_for(lambda: done.done() or len(process.requests) < chunk.room)
    if not done.done():
        secede()
    done.result()


async def ask_all(batch: BatchOnCluster, request: EndRun | Close, dask_worker: Worker) -> None:
    """Have each of this worker's processes carry out a request, and wait for them."""

    def ask() -> None:
        with _changed:
            here = _batches[batch, dask_worker.address]
            if isinstance(request, EndRun):
                here.ended_runs.add(request.experiment)
            else:
                del _batches[batch, dask_worker.address]
            asked = [process.ask(request) for process in here.processes if process.is_serving]
        wait(asked)

    await asyncio.to_thread(ask)  # this is the worker's event loop, which must not be blocked


def interrupt_all(batch: BatchOnCluster, dask_worker: Worker) -> None:
    """Pass a Ctrl-C on to this worker's processes."""
    for process in _batches.get((batch, dask_worker.address), _BatchOnWorker()).processes.copy():
        if process.is_serving:
            process.child.interrupt()


def _loaded(batch: BatchOnCluster) -> _BatchOnWorker:
    """Return what this worker keeps for a Batch, once the processes that it lacked have started and loaded."""
    if batch.version != __version__:
        raise UsageError(f"It has evalstand {__version__}, and the client {batch.version}. Install the same on both.")
    worker = get_worker()
    with _changed:
        here = _batches[batch, worker.address]
        missing = worker.state.nthreads - len(here.processes)
        here.processes += [_WorkerProcess(batch, here) for _ in range(missing)]
    for process in here.processes.copy():
        process.loaded.result()
    return here


class _WorkerProcess:
    """A child process, and the threads that carry its messages to and from the client."""

    def __init__(self, batch: BatchOnCluster, here: _BatchOnWorker) -> None:
        self.loaded: Future[None] = Future()
        self.requests = {LOADING: self.loaded}  # those that are not done, by number
        self._batch, self._here, self._worker, self._dask = batch, here, get_worker(), get_client()
        self._outbox = Queue(batch.name, self._dask)
        self._answers = Queue(f"{batch.name}-{os.urandom(6).hex()}", self._dask)  # from the client's cache
        self._is_cut_off = False
        self._folder = TemporaryDirectory(dir=self._worker.local_directory, ignore_cleanup_errors=True)
        # In a session of its own, so that Ctrl-C in a terminal reaches it only through the client.
        self.child = ChildProcess[object, ToClient | int](
            "evalstand.cluster.process", own_session=True, echo=sys.stderr.write
        )
        for job in (self._carry_to_child, self._carry_to_client, self._end_with_client):
            threading.Thread(target=job, name="evalstand-cluster", daemon=True).start()

    @property
    def is_serving(self) -> bool:
        return self.loaded.done() and not self.loaded.exception()

    def ask(self, request: ToProcess) -> Future[None]:
        """Send a request. The caller holds `_changed`."""
        done = self.requests[request.number] = Future()
        self.child.send(request)
        return done

    def _carry_to_child(self) -> None:
        """Send the child its folder and the Order, and then the cache's answers."""
        with suppress(Exception):  # the child has ended, or the worker is closing
            self.child.send((self._folder.name, Variable(self._batch.name, self._dask).get()))
            while packed := self._answers.get():
                with _changed:
                    self.child.send(pickle.loads(packed))

    def _carry_to_client(self) -> None:
        """Pass on the child's messages, until it ends. What comes during one send goes together in the next."""
        reports: list[ToClient | int] = []
        try:
            while True:
                reports.append(self.child.receive())
                if not self.child.has_report:
                    self._deliver(reports)
                    if isinstance(reports[-1], AttemptEnded):  # quick ones may follow, and nobody waits for those
                        time.sleep(_GATHERING_SECONDS)
                    reports = []
        except ChildExited as exited:
            self._deliver(reports)
            ended = f"ended with code {exited.code}"
            if self.is_serving:
                self._end(ProcessDied(f"A process of {worker_name(self._worker.address)} {ended}"))
            else:
                self._end(UsageError(f"Its process {ended} while it loaded. See the worker's log."))
        except UsageError as refusal:
            self._end(refusal)

    def _deliver(self, reports: list[ToClient | int]) -> None:
        """Send the messages to the client, and only then count the requests whose numbers are among them as done."""
        messages = [each for each in reports if not isinstance(each, int)]
        try:
            if messages and not self._is_cut_off:
                self._outbox.put(pickle.dumps(Delivery(self._answers.name, messages)))
        except Exception:
            self._is_cut_off = True
        with _changed:
            for number in reports:
                if isinstance(number, int):
                    self.requests.pop(number).set_result(None)
                    _changed.notify_all()

    def _end(self, error: Exception) -> None:
        """Fail the requests that are left. A process that had loaded is replaced, and any other would fail again."""
        with suppress(Exception):
            self._answers.put(None)
            self._answers.close()
            self._outbox.close()
        with _changed:
            if self.is_serving:
                self._here.processes.remove(self)
            while self.requests:
                self.requests.popitem()[1].set_exception(error)
            _changed.notify_all()
        self.child.wait()
        self._folder.cleanup()

    def _end_with_client(self) -> None:
        """Stop the child if the client or the scheduler goes away. In the end, kill whatever the child has left."""
        with suppress(Exception):
            while self.child.is_alive and not self._is_cut_off and not self._has_client_left():
                time.sleep(_CHECK_SECONDS)
            if self.child.is_alive and not self._is_cut_off:
                _batches.pop((self._batch, self._worker.address), None)
                Variable(self._batch.name, self._dask).delete()
        with _changed:
            is_orphan = self.child.is_alive
            if is_orphan and self.is_serving:
                self.child.interrupt()
                self.ask(Close(-1, seconds=0))
        time.sleep(_ORPHAN_SECONDS if is_orphan else 0)
        self.child.send_kill()

    def _has_client_left(self) -> bool:
        if self._batch.is_local:
            return False
        events = self._dask.get_events(self._batch.client_id)
        return any(event.get("action") == "remove-client" for _, event in events)
