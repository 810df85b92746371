"""Run blocking functions off the event loop, in threads that can be abandoned if they never return.

The standard pools do not fit the user's code: they fill up with calls that hang, and keep the process from exiting.
"""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

_Value = TypeVar("_Value")


class ThreadCall(Generic[_Value]):
    """One call in a thread, with the context variables of whoever made it. Cancelling `done` abandons it."""

    __slots__ = ("_context", "_function", "done", "ended_at", "error", "thread_id", "value")
    value: _Value  # set only once the function has returned

    def __init__(self, function: Callable[[], _Value]) -> None:
        self._function = function
        self._context = copy_context()
        # It resolves to None whatever happened, since a future refuses some exceptions, such as StopIteration.
        self.done: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.thread_id: int | None = None
        self.ended_at: float | None = None  # by `perf_counter`. The loop may be busy, and learn of it much later
        self.error: BaseException | None = None

    def run(self, on_ended: Callable[["ThreadCall[_Value]"], None]) -> None:
        """Call the function in this thread, and then have the loop call `on_ended`, which must `resolve` this."""
        self.thread_id = threading.get_ident()
        try:
            self.value = self._context.run(self._function)
        except BaseException as error:
            self.error = error
        self.ended_at = time.perf_counter()
        with suppress(RuntimeError):  # the loop has closed
            self.done.get_loop().call_soon_threadsafe(on_ended, self)

    def resolve(self) -> None:
        """Wake whoever awaits `done`, unless they have given up."""
        if not self.done.cancelled():
            self.done.set_result(None)


async def in_thread(function: Callable[[], _Value]) -> _Value:
    """Call a function in a new thread and return its value, from whichever event loop the caller is on."""
    call = ThreadCall(function)
    _start_thread(lambda: call.run(ThreadCall.resolve))
    await call.done
    if isinstance(call.error, StopIteration):  # a coroutine cannot raise it
        raise RuntimeError(f"the function raised {call.error!r}")
    if call.error is not None:
        raise call.error
    return call.value


class ThreadPool:
    """Reuses threads, for the many calls of one event loop. It grows when none is idle, so a hung call delays none."""

    def __init__(self) -> None:
        self._calls: SimpleQueue[ThreadCall[Any] | None] = SimpleQueue()  # None ends a thread
        # Only the loop's thread touches these, so they need no lock.
        self._thread_count = 0
        self._idle_count = 0

    def start(self, function: Callable[[], _Value]) -> ThreadCall[_Value]:
        """Start a call at once. Await its `done`, and then look at its `error` and `value`."""
        call = ThreadCall(function)
        if self._idle_count:
            self._idle_count -= 1
        else:
            _start_thread(self._serve)
            self._thread_count += 1
        self._calls.put(call)
        return call

    def close(self) -> None:
        """Let each thread end once it is idle, without waiting for any."""
        for _ in range(self._thread_count):
            self._calls.put(None)

    def _serve(self) -> None:
        while call := self._calls.get():
            call.run(self._on_ended)

    def _on_ended(self, call: ThreadCall[Any]) -> None:
        self._idle_count += 1
        call.resolve()


def _start_thread(target: Callable[[], None]) -> None:
    threading.Thread(target=target, name="evalstand", daemon=True).start()
