"""`PendingCall`: a request that the gateway has no reply for yet, as it waits its turn and is sent."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import asynccontextmanager
from typing import Protocol

from evalstand.authoring.call_clock import Wait
from evalstand.authoring.calls import CallPolicy
from evalstand.llm.errors import FailedTry
from evalstand.llm.keys import KeyedRequest
from evalstand.llm.limits import Permit, Throttle
from evalstand.llm.response import Reply

_SHORTEST_TRACED_WAIT_SECONDS = 0.01


class RetryListener(Protocol):
    """Learns of each wait and each failed try as it ends. It is called from the background thread."""

    def on_wait(self, cause: str, seconds: float) -> None:
        """Note a wait before a try: a backoff, or the server's throttle."""

    def on_failed_try(self, title: str, failure: FailedTry, seconds: float) -> None:
        """Note a try that failed and will be repeated."""


class PendingCall(ABC):
    """A request whose reply has yet to come. Several callers may wait on its `future`, which the gateway resolves.

    Each of the gateway's clients has a subclass, which knows how its requests are sent.
    """

    def __init__(self, keyed: KeyedRequest, policy: CallPolicy, listener: RetryListener) -> None:
        self.keyed = keyed
        self.listener = listener
        self.future: Future[Reply] = Future()
        self.future.set_running_or_notify_cancel()  # so that one caller's cancellation cannot reach the others
        self.task: asyncio.Task[None] | None = None  # on the background loop, once it has started
        # If the application sends the request from an event loop of its own: that loop, and the task once it is sent.
        self.sending_loop: asyncio.AbstractEventLoop | None = None
        self.sending_task: asyncio.Task[None] | None = None
        self.is_urgent = False  # its caller blocks a loop that other calls need, so it cannot wait for them
        self.callers = 1  # how many still wait for the reply
        self.is_sending = False
        self.was_cached = False  # the reply turned out to be in the cache, so nothing was sent
        self.may_be_billed = False  # it failed in a way that the provider may charge for
        self.last_failure: FailedTry | None = None  # the try after which it was given up
        self.limit_waits: list[Wait] = []  # for the user's own limits
        self._policy = policy
        self._used_tokens: float | None = None  # set during a turn, when a reply has come

    @property
    def is_wanted(self) -> bool:
        """Whether a caller still waits for the reply, in a Batch that has not ended."""
        return self.callers > 0 and not self._policy.is_over

    @abstractmethod
    async def send(self, throttle: Throttle) -> Reply:
        """Get the reply from the provider, with its listed price. Each try is made inside `_turn`."""

    @asynccontextmanager
    async def _turn(self, throttle: Throttle, backoff: float = 0, cause: str = "") -> AsyncIterator[None]:
        """Wait until a try may be made, and hold its place among the calls in flight during the block."""
        turn = await self._wait_for_turn(throttle, backoff, cause)
        try:
            if not self.is_wanted:
                raise asyncio.CancelledError
            self.is_sending = True
            yield
        finally:
            self.is_sending = False
            throttle.end_turn(turn, used_tokens=self._used_tokens)

    async def _wait_for_turn(self, throttle: Throttle, backoff: float, cause: str) -> Permit:
        """Sleep through the backoff and then the throttle. The progress line and the trace both show the wait."""
        if not backoff and not throttle.must_wait:
            return await throttle.wait_for_turn(is_urgent=self.is_urgent)
        began = time.monotonic()
        cause = cause or throttle.pause_cause
        if cause:
            self._policy.waiting[self] = cause
        try:
            await asyncio.sleep(backoff)
            turn = await self._queue_for(throttle)
        finally:
            self._policy.waiting.pop(self, None)
        seconds = time.monotonic() - began
        if seconds >= _SHORTEST_TRACED_WAIT_SECONDS:
            self.listener.on_wait(cause or f"the pace of calls to {self.keyed.request.host}", seconds)
        return turn

    async def _queue_for(self, throttle: Throttle) -> Permit:
        """Wait for the throttle. Under the user's own limits, that time is not the task's."""
        wait = Wait(started=time.perf_counter())
        if throttle.has_limits:
            self.limit_waits.append(wait)
        try:
            return await throttle.wait_for_turn(is_urgent=self.is_urgent)
        finally:
            wait.ended = time.perf_counter()
