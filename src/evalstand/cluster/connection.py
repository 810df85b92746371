"""The client's use of Dask: reach a scheduler or start one, submit chunks as tasks, and exchange messages."""

import asyncio
import logging
import os
import pickle
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from tempfile import TemporaryDirectory
from typing import Any

import dask.config
from distributed import Client, Event, Queue, Scheduler, Variable, Worker
from distributed.comm import inproc

from evalstand.base import audit
from evalstand.base.errors import UsageError
from evalstand.base.version import __version__
from evalstand.cluster import worker
from evalstand.cluster.messages import Chunk, Close, Delivery, EndRun
from evalstand.cluster.orders import Order
from evalstand.llm.relayed import CacheAnswer

_CONNECTING_SECONDS = 10
_MARKS_KEPT = 100
_LOCAL_SETTINGS = {
    # Dask always opens an HTTP port for the scheduler and one for the worker. These have nothing on them.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # Its watching of itself would take CPU from the cases, and one worker has nobody to share with.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.scheduler.work-stealing": False,
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.scheduler.worker-ttl": None,  # both stand still while the loop does
}


@dataclass(frozen=True)
class _CallWhenUnpickled:
    """Lets a task be `pickle.loads` of some bytes. The scheduler opens every task, and need not have evalstand."""

    function: Callable[..., None]
    arguments: tuple[object, ...]

    def __reduce__(self) -> tuple[Callable[..., None], tuple[object, ...]]:
        return self.function, self.arguments


class Connection:
    """One Batch's connection to a cluster. It is used on the Workspace's loop: `open` it first, and always `close`."""

    def __init__(self, cluster: str | int, order: Order) -> None:
        self._cluster = cluster
        self._order: bytes | None = pickle.dumps(order)  # until it is sent
        self._name = f"evalstand-{os.urandom(6).hex()}"
        self._queues: dict[str, Queue] = {}
        self._catching_up: dict[str, asyncio.Event] = {}  # by the mark that each has put in the queue
        self._marks: list[str] = []
        self._stack = AsyncExitStack()

    async def open(self) -> None:
        for handler in logging.getLogger("distributed").handlers:
            handler.setLevel(logging.CRITICAL)  # the executor says what matters, without a traceback
        address = await self._start_here(self._cluster) if isinstance(self._cluster, int) else self._cluster
        try:
            self._client = await Client(address, timeout=_CONNECTING_SECONDS, asynchronous=True, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise UsageError(
                f"No Dask scheduler answers at {address} ({error}). Check the address, or start one: dask scheduler"
            ) from None
        self._stack.push_async_callback(self._client.close)
        self._stack.push_async_callback(self._clear_marks)
        self._batch = worker.BatchOnCluster(self._name, self._client.id, __version__, isinstance(self._cluster, int))
        self._outbox = await self._queue(self._name)
        if not await self.threads():  # a task that waits makes an adaptive cluster start a worker
            self._stack.callback(self._client.submit(int, key=f"{self._name}-wanted").release)

    async def close(self) -> None:
        with suppress(Exception):  # the scheduler may be lost, and the results are safe by now
            await self._stack.aclose()

    async def _start_here(self, threads: int) -> str:
        """Start a scheduler and a worker in this process, with no port on which another user could give them code."""
        _name_this_process_offline()
        folder = self._stack.enter_context(TemporaryDirectory(prefix="evalstand-", ignore_cleanup_errors=True))
        self._stack.enter_context(dask.config.set(_LOCAL_SETTINGS, temporary_directory=folder))
        options: dict[str, Any] = {"protocol": "inproc://", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
        scheduler = await self._stack.enter_async_context(Scheduler(**options))
        local = await Worker(scheduler.address, nthreads=threads, memory_limit=0, **options)
        self._stack.push_async_callback(local.close, executor_wait=False)
        return str(scheduler.address)

    async def _queue(self, name: str) -> Queue:
        if name not in self._queues:  # in a thread, since an awaited Queue is opened twice, and so never freed
            self._queues[name] = await asyncio.to_thread(Queue, name, self._client)
            self._stack.callback(self._queues[name].close)
        return self._queues[name]

    async def threads(self) -> dict[str, int]:
        """Return how many threads each worker has now, by its address. The Order is sent once there is any."""
        threads = dict(await self._client.nthreads())
        if threads and self._order:
            variable = Variable(self._name, self._client)
            self._stack.callback(variable.delete)
            await variable.set(self._order)
            self._order = None
        return threads

    async def load(self, address: str) -> None:
        """Have a worker load the project. Raise what it raised, if it cannot."""
        call = _CallWhenUnpickled(worker.load, (self._batch,))
        await self._run_task(call, key=(f"{self._name}-load", address), workers=[address], priority=1)

    async def run_chunk(self, chunk: Chunk, workers: list[str] | None) -> None:
        """Have a chunk executed, by any worker unless some are named."""
        call = _CallWhenUnpickled(worker.run_chunk, (self._batch, chunk))
        try:
            await self._run_task(call, key=(self._name, chunk.number), workers=workers)
        finally:
            if not self._batch.is_local:
                self._marks.append(self._batch.mark_of(chunk))
        await self._clear_marks(keep=_MARKS_KEPT)

    async def _clear_marks(self, keep: int = 0) -> None:
        """Clear the marks of chunks that have ended. Dask runs even a finished task again, until it is released."""
        while len(self._marks) > keep and self._client.status == "running":
            await Event(self._marks.pop(0), self._client).clear()

    async def _run_task(self, call: _CallWhenUnpickled, **options: Any) -> None:
        future = self._client.submit(pickle.loads, pickle.dumps(call), **options)
        try:
            if error := await future.exception():
                raise error
        finally:
            future.release()

    async def ask_all(self, request: EndRun | Close) -> None:
        """Have every process carry out a request, and receive all that they send for it."""
        await self._client.run(worker.ask_all, self._batch, request, on_error="ignore")
        await self.catch_up()

    async def interrupt_all(self) -> None:
        await self._client.run(worker.interrupt_all, self._batch, on_error="ignore")

    async def deliveries(self) -> AsyncIterator[Delivery]:
        """Yield what the processes send, for ever."""
        while True:
            for packed in [await self._outbox.get(), *await self._outbox.get(batch=True)]:
                if isinstance(packed, bytes):
                    yield pickle.loads(packed)
                else:
                    self._catching_up.pop(packed).set()

    async def catch_up(self) -> None:
        """Wait until `deliveries` has yielded all that has been sent so far."""
        mark = os.urandom(6).hex()
        caught_up = self._catching_up[mark] = asyncio.Event()
        await self._outbox.put(mark)
        await caught_up.wait()

    async def answer(self, process: str, answers: list[CacheAnswer]) -> None:
        await (await self._queue(process)).put(pickle.dumps(answers))


def _name_this_process_offline() -> None:
    """Have Dask call this process 127.0.0.1. If it can open a socket, it looks for a route to the internet to do so."""
    thread = threading.current_thread()

    def refuse(event: str, arguments: tuple[Any, ...]) -> None:
        if threading.current_thread() is thread:
            raise OSError("no socket is needed")

    with audit.listening(["socket.__new__"], refuse):
        inproc.new_address()
