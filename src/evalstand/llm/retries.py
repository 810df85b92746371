"""`PendingCall`: one request on its way, as it waits its turn, is sent, and is tried again."""

import asyncio
import random
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Protocol

from evalstand.authoring.calls import CallPolicy
from evalstand.llm.endpoints import Endpoint
from evalstand.llm.errors import FailedTry, Fatal, LLMError, failure_from_body, failure_from_exception
from evalstand.llm.limits import Throttle
from evalstand.llm.request import KeyedRequest
from evalstand.llm.response import JsonObject, OnText, Reply, is_completion

_FIRST_BACKOFF_SECONDS = 0.5
_LONGEST_BACKOFF_SECONDS = 30.0
_TRIES_TO_CONNECT = 3  # to an endpoint that has never answered
_SHORTEST_TRACED_WAIT_SECONDS = 0.01

_jitter = random.Random()  # a generator of our own, since tasks may seed the shared one


class RetryListener(Protocol):
    """Learns of each wait and each failed try as it ends. It is called from the background thread."""

    def on_wait(self, cause: str, seconds: float) -> None:
        """Note a wait before a try: a backoff, or the endpoint's throttle."""

    def on_failed_try(self, title: str, failure: FailedTry, seconds: float) -> None:
        """Note a try that failed and will be repeated."""


class PendingCall:
    """A request that has no reply yet. Several callers may wait on its `future`, which the session resolves."""

    def __init__(
        self, keyed: KeyedRequest, policy: CallPolicy, listener: RetryListener, on_text: OnText | None
    ) -> None:
        self.keyed = keyed
        self.listener = listener
        self.future: Future[Reply] = Future()
        self.future.set_running_or_notify_cancel()  # so that one caller's cancellation cannot reach the others
        self.task: asyncio.Task[None] | None = None  # on the background loop, once it has started
        self.callers = 1  # how many still wait for the reply
        self.is_sending = False
        self.was_cached = False  # the reply turned out to be in the cache, so nothing was sent
        self.may_be_billed = False  # it failed in a way that the provider may charge for
        self._request = keyed.request
        self._policy = policy
        self._on_text = on_text
        self._piece_lengths: list[int] = []  # of the text that has been streamed to the caller

    @property
    def is_wanted(self) -> bool:
        """Whether a caller still waits for the reply, in a Batch that has not ended."""
        return self.callers > 0 and not self._policy.is_over

    async def send(self, endpoint: Endpoint, raise_if_stopped: Callable[[], None]) -> Reply:
        """Try until a reply comes, or raise an `LLMError` once no further try can help.

        `raise_if_stopped` is called before and after each wait, and raises if the request should no longer be sent.
        """
        throttle = endpoint.throttle
        tries = 0
        backoff = 0.0
        cause = ""  # the title of the last failed try
        while True:
            raise_if_stopped()
            await self._wait_for_turn(throttle, backoff, cause)
            raise_if_stopped()
            tries += 1
            sent_at = time.monotonic()
            try:
                body = await self._try_once(endpoint)
            except FailedTry as failure:
                endpoint.note_failure(failure)
                error = self._reason_to_stop(endpoint, failure, tries)
                if error:
                    self.may_be_billed = failure.may_be_billed or bool(self._piece_lengths)
                    raise error from None
                cause = failure.title(self._request.host)
                self.listener.on_failed_try(cause, failure, time.monotonic() - sent_at)
                backoff = _backoff_seconds(failure, tries)
                if failure.is_throttling:
                    throttle.pause(backoff, cause, sent_at)
            else:
                endpoint.note_success(self._request)
                latency_ms = round((time.monotonic() - sent_at) * 1000, 3)
                return Reply(body, latency_ms, pieces=self._piece_lengths or None)

    async def _wait_for_turn(self, throttle: Throttle, backoff: float, cause: str) -> None:
        """Sleep through the backoff and then the throttle. The progress line and the trace both show the wait."""
        began = time.monotonic()
        cause = cause or throttle.pause_cause
        if cause:
            self._policy.waiting[self] = cause
        try:
            if backoff:
                await asyncio.sleep(backoff)
            await throttle.wait_for_turn()
        finally:
            self._policy.waiting.pop(self, None)
        seconds = time.monotonic() - began
        if seconds >= _SHORTEST_TRACED_WAIT_SECONDS:
            self.listener.on_wait(cause or f"the pace of calls to {self._request.host}", seconds)

    async def _try_once(self, endpoint: Endpoint) -> JsonObject:
        """Send the request and return the reply's body. Raise `FailedTry` if the exchange fails."""
        self.is_sending = True
        try:
            body: JsonObject = await endpoint.send(self._request, self._pass_on_text if self._on_text else None)
        except Exception as error:
            raise failure_from_exception(error) or error from None
        finally:
            self.is_sending = False
        if not is_completion(body):
            failure = failure_from_body(body, status=200)
            failure.message = f"The reply holds no completion: {failure.message}"
            raise failure
        return body

    def _pass_on_text(self, piece: str) -> None:
        """Give a piece of a stream to the caller, and keep its length so that a replay can split the text alike."""
        if piece and self._on_text:
            self._piece_lengths.append(len(piece))
            self._on_text(piece)

    def _reason_to_stop(self, endpoint: Endpoint, failure: FailedTry, tries: int) -> LLMError | None:
        """Return the error that ends the call after this failed try, or None to try again."""
        request = self._request
        if self._piece_lengths:  # the caller has had part of the text, and another try would repeat it
            return LLMError(f"The stream from {request.host} broke off: {failure.message}", failure.status)
        if fatal := endpoint.fatal_error(failure, request):
            return fatal
        if not endpoint.was_reached and tries >= min(_TRIES_TO_CONNECT, request.retries + 1):
            address = request.endpoint or request.host
            return Fatal(f"Nothing answers at {address} ({failure.message}). Check the address, and that it is up.")
        if failure.is_transient and tries <= request.retries:
            return None
        after = f", after {tries} tries" if tries > 1 else ""
        return LLMError(f"{failure.title(request.host)}{after}: {failure.message}", failure.status)


def _backoff_seconds(failure: FailedTry, tries: int) -> float:
    """Return the wait before the next try: what the provider asked for, or else a time that doubles, with jitter."""
    if failure.retry_after is not None:
        return failure.retry_after
    seconds = min(_FIRST_BACKOFF_SECONDS * 2.0 ** (tries - 1), _LONGEST_BACKOFF_SECONDS)
    return seconds * _jitter.uniform(0.75, 1.25)
