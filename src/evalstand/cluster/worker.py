"""What runs in a Dask worker: the task for one chunk, and the child processes that such tasks share.

A worker has up to one process for each of its threads, for each Batch. A process executes several chunks at once, as a
local Run has several cases in flight.
"""

import os
import pickle
import sys
import threading
import time
from contextlib import suppress
from tempfile import TemporaryDirectory

from distributed import Queue, Reschedule, Variable, get_client, get_worker, secede

from evalstand.base.child import ChildExited, ChildProcess
from evalstand.base.errors import UsageError
from evalstand.base.version import __version__
from evalstand.cluster.messages import ChunkProgress, ChunkStarted, Close, Delivery, ProcessEnded, ToClient, ToProcess

_CHECK_SECONDS = 0.5
_ORPHAN_SECONDS = 3.0  # for a process to leave its sandboxes and setups, once the client has gone

_processes: "list[_WorkerProcess]" = []
_changed = threading.Condition()  # guards that list, and each process's chunks


def run_chunk(version: str, batch: str, client_id: str, number: int, room: int) -> None:
    """Have a process execute a chunk. A process is full when it has `room` of them.

    The task holds its thread only while the process is full, so that Dask sends more work just when there is room.
    """
    if version != __version__:
        raise UsageError(f"It has evalstand {__version__}")
    worker = get_worker()
    with _changed:
        ours = [each for each in _processes if each.batch == batch and each.worker == worker.address]
        if len(ours) < worker.state.nthreads and all(each.chunks for each in ours):
            ours.append(_WorkerProcess(batch, client_id))
            _processes.append(ours[-1])
        process = min(ours, key=lambda each: len(each.chunks))
        ended = process.chunks[number] = threading.Event()
    process.send_to_client([ChunkStarted(number)])
    with _changed:
        _changed.wait_for(lambda: ended.is_set() or len(process.chunks) < room)
    if not ended.is_set():
        secede()
        ended.wait()
    if number in process.chunks:  # the process has died
        raise Reschedule


class _WorkerProcess:
    """A child process, and the threads that carry its messages to and from the Batch's Dask queues."""

    def __init__(self, batch: str, client_id: str) -> None:
        self.batch = batch
        self.worker: str = get_worker().address
        self.chunks: dict[int, threading.Event] = {}  # by number. Each is set when its task is to end
        self._name = f"{batch}-{os.urandom(6).hex()}"
        self._client_id = client_id
        self._dask = get_client()
        self._inbox, self._outbox = Queue(self._name, self._dask), Queue(batch, self._dask)
        self._order = Variable(batch, self._dask)
        self._folder = TemporaryDirectory(dir=get_worker().local_directory, ignore_cleanup_errors=True)
        # In a session of its own, so that Ctrl-C in a terminal reaches it only through the client.
        self._child = ChildProcess[str | bytes | ToProcess, ToClient](
            "evalstand.cluster.process", own_session=True, echo=sys.stderr.write
        )
        for job in (self._carry_to_child, self._carry_to_client, self._end_with_client):
            threading.Thread(target=job, name="evalstand-cluster", daemon=True).start()

    def send_to_client(self, messages: list[ToClient]) -> None:
        try:
            self._outbox.put(pickle.dumps(Delivery(self.worker, self._name, messages)))
        except Exception:  # the worker is closing or cut off, so what the child goes on to do would be lost
            self._child.send_kill()

    def _carry_to_child(self) -> None:
        with suppress(Exception):  # the worker is closing, or the child has ended
            self._child.send(self._folder.name)
            self._child.send(self._order.get())
            while packed := self._inbox.get():
                for message in pickle.loads(packed):
                    self._child.send(message)

    def _carry_to_client(self) -> None:
        """Send on what the child reports, until it ends. What comes during one send goes together in the next."""
        messages: list[ToClient] = []
        try:
            while True:
                messages.append(message := self._child.receive())
                if isinstance(message, ChunkProgress) and message.is_last:
                    with _changed:
                        self.chunks.pop(message.number).set()
                        _changed.notify_all()
                if not self._child.has_report:
                    self.send_to_client(messages)
                    messages = []
        except ChildExited as exited:
            self._end([*messages, ProcessEnded(exited.code)])
        except UsageError as refusal:
            self._end([*messages, ProcessEnded(None, str(refusal))])

    def _end(self, last_messages: list[ToClient]) -> None:
        """Tell the client, end the tasks that wait for this process, and remove what it has used."""
        with _changed:
            _processes.remove(self)
        with suppress(Exception):
            self._inbox.put(None)
            self._inbox.close()
        self.send_to_client(last_messages)
        self._outbox.close()
        with _changed:
            for ended in self.chunks.values():
                ended.set()
            _changed.notify_all()
        self._child.wait()
        self._folder.cleanup()

    def _end_with_client(self) -> None:
        """Stop the child if the client or the scheduler goes away. In the end, kill whatever the child has left."""
        with suppress(Exception):
            while self._child.is_alive and not self._has_client_left():
                time.sleep(_CHECK_SECONDS)
            if self._child.is_alive:
                self._order.delete()
        if self._child.is_alive:
            with suppress(ValueError):  # it has just ended
                self._child.send(Close(0))
            time.sleep(_ORPHAN_SECONDS)
        self._child.send_kill()

    def _has_client_left(self) -> bool:
        return any(event.get("action") == "remove-client" for _, event in self._dask.get_events(self._client_id))
