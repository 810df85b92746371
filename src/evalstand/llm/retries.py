"""`RetriedCall`: a request of `llm`'s on its way, as it is sent and is tried again."""

import asyncio
import random
import time

from evalstand.llm.endpoints import Endpoint
from evalstand.llm.errors import FailedTry, Fatal, LLMError, failure_from_body, failure_from_exception
from evalstand.llm.gateway import Gateway
from evalstand.llm.keys import KeyedRequest
from evalstand.llm.limits import Throttle, tokens_for_limit
from evalstand.llm.pending import PendingCall, RetryListener
from evalstand.llm.prices import tokens_in, with_listed_cost
from evalstand.llm.request import ModelRequest
from evalstand.llm.response import JsonObject, OnText, Reply, is_completion

_FIRST_BACKOFF_SECONDS = 0.5
_LONGEST_BACKOFF_SECONDS = 30.0
_TRIES_TO_CONNECT = 3  # to an endpoint that has never answered

_jitter = random.Random()  # a generator of our own, since tasks may seed the shared one


class RetriedCall(PendingCall):
    """A request that one of our own clients sends, on the background loop."""

    def __init__(
        self,
        keyed: KeyedRequest,
        request: ModelRequest,
        gateway: Gateway,
        listener: RetryListener,
        on_text: OnText | None,
    ) -> None:
        super().__init__(keyed, gateway.policy, listener)
        self._request = request
        self._endpoints = gateway.endpoints
        self._on_text = on_text
        self._piece_lengths: list[int] = []  # of the text that has been streamed to the caller

    async def send(self, throttle: Throttle) -> Reply:
        """Send the request, with retries, and return the reply with its listed price."""
        request = self._request
        request.require_access()
        try:
            self._raise_if_stopped()  # before the endpoint is opened, which may import an SDK
            reply = await self._try_until_done(self._endpoints.get(request), throttle)
        except Fatal as refusal:
            self._endpoints.remember_refusal(request, refusal)
            raise
        return with_listed_cost(request, reply)

    def _raise_if_stopped(self) -> None:
        self._endpoints.raise_if_refused(self._request)
        if not self.is_wanted:
            raise asyncio.CancelledError

    async def _try_until_done(self, endpoint: Endpoint, throttle: Throttle) -> Reply:
        """Try until a reply comes, or raise an `LLMError` once no further try can help."""
        tries = 0
        backoff = 0.0
        cause = ""  # the title of the last failed try
        while True:
            self._raise_if_stopped()
            tries += 1
            try:
                async with self._turn(throttle, backoff, cause):
                    self._raise_if_stopped()
                    sent_at = time.monotonic()
                    body = await self._try_once(endpoint)
            except FailedTry as failure:
                endpoint.note_failure(failure)
                error = self._reason_to_stop(endpoint, failure, tries)
                if error:
                    self.may_be_billed = failure.may_be_billed or bool(self._piece_lengths)
                    self.last_failure = failure
                    raise error from None
                cause = failure.title(self._request.host)
                self.listener.on_failed_try(cause, failure, time.monotonic() - sent_at)
                backoff = _backoff_seconds(failure, tries)
                if failure.is_throttling:
                    throttle.pause(backoff, cause, sent_at)
            else:
                endpoint.note_success(self._request)
                throttle.note_success()
                latency_ms = round((time.monotonic() - sent_at) * 1000, 3)
                return Reply(body, latency_ms, pieces=self._piece_lengths or None)

    async def _try_once(self, endpoint: Endpoint) -> JsonObject:
        """Send the request and return the reply's body. Raise `FailedTry` if the exchange fails."""
        try:
            body: JsonObject = await endpoint.send(self._request, self._pass_on_text if self._on_text else None)
        except Exception as error:
            raise failure_from_exception(error) or error from None
        if not is_completion(body):
            failure = failure_from_body(body, status=200)
            failure.message = f"The reply holds no completion: {failure.message}"
            raise failure
        if self._policy.has_limits:
            tokens = tokens_in(body.get("usage"))
            self._used_tokens = tokens_for_limit(self._request, tokens.input, tokens.output)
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
