"""The client's side of Dask: a relay on each worker's thread, and the queues to and from them."""

import asyncio
import logging
import operator
import os
import pkgutil
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from itertools import count
from queue import Empty, SimpleQueue
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import dask.config
from distributed import Client, Queue, Scheduler, SpecCluster, Worker
from distributed.comm import inproc

from evalstand.base.errors import UsageError
from evalstand.models import describe_error

_RELAY = "evalstand.cluster.relay:relay"
_CONNECTING_SECONDS = 10
_WATCH_SECONDS = 0.25
_LOOPBACK = "127.0.0.1"


class Event(NamedTuple):
    """From a relay: started, said or exited. About one: offered, gone or failed. About all: cut."""

    lane: str
    kind: str
    detail: Any


@dataclass
class _Seat:
    """One thread of a worker."""

    worker: str
    inbox: Any
    task: Any
    unsent: list[bytes] = field(default_factory=list)
    is_sending: bool = False
    has_failed: bool = False
    is_free: bool = False  # for another lane


@contextmanager
def linked(cluster: str | int, order: bytes) -> Iterator["Link"]:
    for handler in logging.getLogger("distributed").handlers:
        handler.setLevel(logging.CRITICAL)  # what matters comes as an Event, and is told without a traceback
    with ExitStack() as stack:
        stack.enter_context(dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}))
        address = stack.enter_context(_in_this_process(cluster)) if isinstance(cluster, int) else cluster
        try:
            client = stack.enter_context(Client(address, timeout=_CONNECTING_SECONDS))
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise UsageError(
                f"No Dask scheduler answers at {cluster} ({error}). Check the address, or start one: dask scheduler"
            ) from None
        yield stack.enter_context(closing(Link(client, order)))


@contextmanager
def _in_this_process(threads: int) -> Iterator[Any]:
    """Guests are processes already. So Dask needs none, and no port on which another user could give it code."""
    inproc.global_manager._ip = _LOOPBACK  # or it looks for a route to the internet, only to name itself
    # It always opens an HTTP port for the scheduler and one for the worker. These have nothing on them.
    settings = {"scheduler.http.routes": [], "worker.http.routes": [], "worker.profile.enabled": False}
    both = {"protocol": "inproc://", "dashboard": False, "dashboard_address": f"{_LOOPBACK}:0"}
    with (
        TemporaryDirectory(prefix="evalstand-", ignore_cleanup_errors=True) as folder,
        dask.config.set({f"distributed.{name}": value for name, value in settings.items()}, temporary_directory=folder),
        SpecCluster(
            scheduler={"cls": Scheduler, "options": both},
            workers={0: {"cls": Worker, "options": both | {"nthreads": threads, "memory_limit": 0}}},
        ) as cluster,
    ):
        yield cluster


class Link:
    """No method waits for the network, so the thread that writes the Record can always heed Ctrl-C."""

    def __init__(self, client: Any, order: bytes) -> None:
        self._client, self._name = client, f"evalstand-{os.urandom(6).hex()}"
        self._order = client.submit(bytes, order, key=f"{self._name}-order")  # sent once, and shared by the workers
        self._outbox = Queue(self._name, client)
        self._seats: dict[str, _Seat] = {}
        self._numbers = count(1)
        self._events: SimpleQueue[Event] = SimpleQueue()
        self._closing = threading.Event()
        self._watcher = threading.Thread(target=self._watch, name="evalstand-cluster", daemon=True)
        self._watcher.start()
        self._receiving = asyncio.run_coroutine_threadsafe(self._receive(), client.loop.asyncio_loop)

    def events(self, patience: float) -> list[Event]:
        """Those that have come, after waiting so long at most for the first."""
        try:
            first = self._events.get(timeout=patience)
        except Empty:
            return []
        return [first, *(self._events.get() for _ in range(self._events.qsize()))]

    def send(self, lane: str, data: bytes) -> None:
        if seat := self._seats.get(lane):
            self._client.loop.add_callback(self._send, seat, data)

    def replace(self, lane: str) -> None:
        """Give up a lane, and start another on its worker."""
        if seat := self._seats.get(lane):
            seat.is_free = True

    def close(self) -> None:
        self._closing.set()
        self._watcher.join(_CONNECTING_SECONDS if self._client.status == "running" else 0)
        self._receiving.cancel()

    async def _send(self, seat: _Seat, data: bytes) -> None:
        seat.unsent.append(data)
        if seat.is_sending:
            return
        seat.is_sending = True
        with self._reporting_a_cut():
            while seat.unsent and not seat.is_free:
                data, seat.unsent = b"".join(seat.unsent), []
                await seat.inbox.put(data)
        seat.is_sending = False

    async def _receive(self) -> None:
        # With no timeout, since the scheduler logs each one that expires as an error.
        with self._reporting_a_cut():
            while first := await self._outbox.get():
                for event in filter(None, [first, *await self._outbox.get(batch=True)]):
                    self._events.put(Event(*event))

    def _watch(self) -> None:
        with self._reporting_a_cut():
            self._fill_seats()
            while not self._closing.wait(_WATCH_SECONDS):
                self._fill_seats()
            for lane in list(self._seats):
                self._vacate(lane)
            self._outbox.put(None)
            self._outbox.close()

    def _fill_seats(self) -> None:
        threads: dict[str, int] = self._client.nthreads()
        for lane, seat in list(self._seats.items()):
            if seat.worker not in threads:
                self._outbox.put([lane, "gone", None])  # through the queue, behind all that the lane had said
                self._vacate(lane)
            elif seat.is_free:
                self._vacate(lane)
            else:
                threads[seat.worker] -= 1
                if seat.task.status == "error" and not seat.has_failed:
                    seat.has_failed = True
                    self._outbox.put([lane, "failed", describe_error(seat.task.exception())])
        for worker, free in threads.items():
            for _ in range(free):
                self._offer(worker)

    def _offer(self, worker: str) -> None:
        """The task is tied to its worker: run again elsewhere, as Dask would, it could repeat what was paid for."""
        client, lane = self._client, f"{self._name}-{next(self._numbers)}"
        seat = self._seats[lane] = _Seat(worker, Queue(lane, client), None)
        self._events.put(Event(lane, "offered", worker))
        # By name, so that the scheduler need not import us, and a worker that cannot gives an ordinary error.
        relay = client.submit(pkgutil.resolve_name, _RELAY, key=f"{lane}-relay", workers=[worker])
        seat.task = client.submit(
            operator.call, relay, lane, self._name, self._order, key=f"{lane}-task", workers=[worker]
        )

    def _vacate(self, lane: str) -> None:
        seat = self._seats.pop(lane)
        seat.is_free = True
        seat.inbox.put(None)
        seat.inbox.close()
        seat.task.release()

    @contextmanager
    def _reporting_a_cut(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._events.put(Event("", "cut", describe_error(error)))
