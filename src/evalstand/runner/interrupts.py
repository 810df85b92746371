"""Ctrl-C: the first stops the Batch so that it can be sealed, and the second exits at once."""

import asyncio
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from traceback import walk_stack
from types import FrameType

from evalstand.runner.attempt import Execution
from evalstand.runner.setups import Setup
from evalstand.runner.user_code import is_user_path

EXIT_INTERRUPTED = 130


class Interrupts:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.happened = False
        self.stop: Callable[[], None] = lambda: None  # of whatever is in progress
        self._loop = loop

    @contextmanager
    def handled(self) -> Iterator[None]:
        numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
        before = {number: signal.signal(number, self._handle) for number in numbers}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def request(self) -> None:
        """As the first Ctrl-C does, from any thread."""
        self.happened = True
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._stop_current)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if self.happened:
            os._exit(EXIT_INTERRUPTED)
        self.happened = True
        if _is_in_users_code(frame):  # it may block the loop for ever, and nothing of ours is half-written
            self.stop()
            self._loop.call_soon_threadsafe(self._stop_current)
            raise asyncio.CancelledError
        self._loop.call_soon_threadsafe(self._stop_current)

    def _stop_current(self) -> None:
        self.stop()


def _is_in_users_code(frame: FrameType | None) -> bool:
    """Whether a task, a scorer or a setup was running on the loop."""
    inside = False
    for each, _ in walk_stack(frame):
        if each.f_code is Execution._finish.__code__ or each.f_code is Execution._attach.__code__:
            return False
        if each.f_code is Execution.run.__code__ or each.f_code is Setup._hold.__code__:
            return inside
        inside = inside or is_user_path(each.f_code.co_filename)
    return False
