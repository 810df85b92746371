"""The one event loop that all requests are made on, in a thread of its own, and how work passes between loops.

With one loop, sync and async callers share clients and throttles, a task that blocks its own loop holds up no reply,
and a request outlives a caller that was cancelled.
"""

import asyncio
import os
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import Context
from typing import TypeVar
from weakref import WeakKeyDictionary

_Value = TypeVar("_Value")


class _CallbackQueue:
    """The callbacks that other threads have queued for one loop."""

    def __init__(self) -> None:
        self.callbacks: deque[Callable[[], object]] = deque()
        self.is_scheduled = False  # whether the loop has been asked to call `run_all`

    def run_all(self) -> None:
        self.is_scheduled = False  # first, so that a callback that is queued meanwhile schedules another run
        while self.callbacks:
            callback = self.callbacks.popleft()
            callback()


_queues: WeakKeyDictionary[asyncio.AbstractEventLoop, _CallbackQueue] = WeakKeyDictionary()
_background_loops: dict[int, asyncio.AbstractEventLoop] = {}  # by process id, since a fork leaves the thread behind
_starting = threading.Lock()


def call_on_loop(loop: asyncio.AbstractEventLoop, callback: Callable[[], object]) -> None:
    """Have another thread's loop run a callback, in order and in an empty context. A closed loop runs none.

    Tuned: `call_soon_threadsafe` wakes the loop for each callback, and this wakes it once for all that are queued.
    """
    if loop.is_closed():
        return
    queue = _queues.get(loop) or _queues.setdefault(loop, _CallbackQueue())
    queue.callbacks.append(callback)
    if not queue.is_scheduled:
        queue.is_scheduled = True
        with suppress(RuntimeError):  # the loop has closed since the check above
            loop.call_soon_threadsafe(queue.run_all, context=Context())


def running_loop() -> asyncio.AbstractEventLoop | None:
    """Return the event loop that is running in this thread, if any."""
    with suppress(RuntimeError):
        return asyncio.get_running_loop()
    return None


async def wait_for(future: Future[_Value]) -> _Value:
    """Wait for a result from another thread. Unlike `asyncio.wrap_future`, many results share one wake-up."""
    loop = asyncio.get_running_loop()
    is_done = asyncio.Event()
    future.add_done_callback(lambda _: call_on_loop(loop, is_done.set))
    await is_done.wait()
    return future.result()


def call_in_background(callback: Callable[[], object]) -> None:
    """Run a callback on the background loop, which starts on first use.

    It runs outside any Attempt, or an instrumented SDK would report our call a second time.
    """
    process_id = os.getpid()
    with _starting:
        loop = _background_loops.get(process_id)
        if loop is None:
            loop = _background_loops[process_id] = asyncio.new_event_loop()
            thread = threading.Thread(target=loop.run_forever, name="evalstand-llm", daemon=True)
            Context().run(thread.start)
    call_on_loop(loop, callback)
