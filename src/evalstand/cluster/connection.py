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
from distributed import Client, Future, Queue, Scheduler, Variable, Worker
from distributed.comm import inproc

from evalstand.base import audit
from evalstand.base.errors import UsageError
from evalstand.base.version import __version__
from evalstand.cluster.messages import Delivery, ToProcess
from evalstand.cluster.orders import Order
from evalstand.cluster.worker import run_chunk

_CONNECTING_SECONDS = 10
_LOCAL_SETTINGS = {
    # Dask always opens an HTTP port for the scheduler and one for the worker. These have nothing on them.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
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
        self._batch = f"evalstand-{os.urandom(6).hex()}"  # names its tasks, the queue to the client, and the Order
        self._unsent: dict[str, asyncio.Queue[ToProcess]] = {}  # by process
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
        self._outbox = await self._open_queue(self._batch)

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
        worker = await Worker(scheduler.address, nthreads=threads, memory_limit=0, **options)
        self._stack.push_async_callback(worker.close, executor_wait=False)
        return str(scheduler.address)

    async def _open_queue(self, name: str) -> Queue:
        queue = await asyncio.to_thread(Queue, name, self._client)  # awaited, it would be opened twice and never freed
        self._stack.callback(queue.close)
        return queue

    async def threads(self) -> dict[str, int]:
        """Return how many threads each worker has now, by its address."""
        return dict(await self._client.nthreads())

    def submit(self, number: int, room: int, workers: list[str] | None) -> "Future[None]":
        """Submit a chunk's task, to any worker unless some are named."""
        call = _CallWhenUnpickled(run_chunk, (__version__, self._batch, self._client.id, number, room))
        future: Future[None] = self._client.submit(
            pickle.loads, pickle.dumps(call), key=(self._batch, number), workers=workers
        )
        return future

    async def deliveries(self) -> AsyncIterator[Delivery]:
        """Yield what the processes send, for ever. The first to start makes the Order go to the scheduler."""
        while True:
            packed = await self._outbox.get()
            if self._order:
                variable = Variable(self._batch, self._client)
                self._stack.callback(variable.delete)
                await variable.set(self._order)
                self._order = None
            yield pickle.loads(packed)
            for packed in await self._outbox.get(batch=True):
                yield pickle.loads(packed)

    async def deliver_last(self, delivery: Delivery) -> None:
        """Have `deliveries` yield this, after all that has been sent so far."""
        await self._outbox.put(pickle.dumps(delivery))

    def send(self, process: str, message: ToProcess) -> None:
        """Send a message to a process, without waiting."""
        if process not in self._unsent:
            self._unsent[process] = asyncio.Queue()
            self._stack.callback(asyncio.create_task(self._keep_sending(process)).cancel)
        self._unsent[process].put_nowait(message)

    async def _keep_sending(self, process: str) -> None:
        unsent = self._unsent[process]
        with suppress(Exception):  # the scheduler is lost, which `deliveries` raises too
            inbox = await self._open_queue(process)
            while True:
                first = await unsent.get()
                await inbox.put(pickle.dumps([first, *(unsent.get_nowait() for _ in range(unsent.qsize()))]))


def _name_this_process_offline() -> None:
    """Have Dask call this process 127.0.0.1. If it can open a socket, it looks for a route to the internet to do so."""
    thread = threading.current_thread()

    def refuse(event: str, arguments: tuple[Any, ...]) -> None:
        if threading.current_thread() is thread:
            raise OSError("no socket is needed")

    with audit.listening(["socket.__new__"], refuse):
        inproc.new_address()
