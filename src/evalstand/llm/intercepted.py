"""`InterceptedCall`: a request that an application makes by itself, on its way through the gateway.

It is always traced and priced. Under `--capture` it is also looked up, admitted and stored. It is sent by the
application's own HTTP client, so that its proxies, certificates, timeouts and retries apply as they do outside a Run.
This module decides and records, and `relaying` moves the bytes.

A stored reply's body holds the name of its `format`, and the provider's JSON as `body` or the text of its `stream`.
"""

import json
import re
import threading
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, NamedTuple

from evalstand.authoring.calls import CallPolicy
from evalstand.authoring.scope import current_policy, note_request_sent
from evalstand.llm.app_request import AppRequest, parse_json
from evalstand.llm.background import running_loop, wait_for
from evalstand.llm.call_node import TracedCall
from evalstand.llm.errors import FailedTry, LLMError, failure_from_reply
from evalstand.llm.formats import ReplyJoiner
from evalstand.llm.keys import KeyedRequest
from evalstand.llm.limits import Throttle, tokens_for_limit
from evalstand.llm.pending import PendingCall
from evalstand.llm.prices import Tokens, tokens_of, with_listed_cost
from evalstand.llm.response import JsonObject, Reply
from evalstand.llm.sdks import import_untimed
from evalstand.record.masking import keep_secret

_EVENT = re.compile(rb".*?(?:\r\n\r\n|\n\n|\r\r)", re.DOTALL)  # a server-sent event, with the blank line after it
_PAUSE_SECONDS = 0.5  # after a 429 that names no wait


class OwnAnswer(NamedTuple):
    """An HTTP response that we give in the provider's place: a stored reply, or a refusal."""

    status: int
    content_type: str
    content: bytes


def refusal(message: str, status: int = 400) -> OwnAnswer:
    """Return an error that the providers' SDKs show as it is, and do not retry."""
    body = {"type": "error", "error": {"type": "invalid_request_error", "message": message}}
    return OwnAnswer(status, "application/json", json.dumps(body).encode())


class _NoReply(LLMError):
    """The application's request got no reply that can be stored, so those who joined it must send their own."""


class _AppSentCall(PendingCall):
    """A pending call that the application sends. This holds its turn meanwhile."""

    def __init__(self, keyed: KeyedRequest, call: "InterceptedCall") -> None:
        super().__init__(keyed, call.gateway.policy, call)
        self.outcome: Future[Reply | FailedTry | None] = Future()  # None: it was given up, or broke off
        self.sending_loop = call.sending_loop
        self._call = call

    async def send(self, throttle: Throttle) -> Reply:
        async with self._turn(throttle):
            sent_at = time.monotonic()
            self._call.admission.set_result(None)
            outcome = await wait_for(self.outcome)
            if isinstance(outcome, Reply):
                node = self._call.node
                self._used_tokens = tokens_for_limit(self.keyed.request, node.input_tokens, node.output_tokens)
                throttle.note_success()
                return outcome
            if outcome and outcome.is_throttling and not outcome.is_spent_quota:
                throttle.pause(outcome.retry_after or _PAUSE_SECONDS, outcome.title(self.keyed.request.host), sent_at)
        raise _NoReply("The request got no reply.")


class InterceptedCall(TracedCall):
    """One request and its response. Wait for `admission`; then `note_sending`, `begin`, `feed` and `end` it."""

    is_intercepted = True

    def __init__(self, request: AppRequest, *, is_async: bool) -> None:
        policy = current_policy()
        self.is_captured = bool(policy and policy.captures)
        super().__init__(request, shows_content=self.is_captured)
        self.node.metadata["source"] = "http"
        self.request = request
        self.sending_loop = running_loop() if is_async else None
        self.blocked_loop = None if is_async else running_loop()
        # The answer to give without sending anything, or None once the request may be sent.
        self.admission: Future[OwnAnswer | None] = Future()
        self._lock = threading.RLock()  # the application, the gateway and the Attempt's end each have a thread
        self._has_ended = False
        self._sent_at: float | None = None
        self._status: int | None = None
        self._headers: Mapping[str, str] = {}
        self._joiner: ReplyJoiner | None = None  # for a stream
        self._received = bytearray()
        self._unended_event = b""
        self._replayed: Reply | None = None
        if self.scope:
            self.scope.call_when_recorded(self._settle)
        if self.is_captured:
            for secret in request.secrets:
                keep_secret("api_key", secret)
            self._ask_gateway()
        else:
            if policy:
                _warn_of_unapplied_settings(policy)
            self.admission.set_result(None)

    # Before it is sent.

    def _ask_gateway(self) -> None:
        try:
            answer = self.obtain(lambda keyed: _AppSentCall(keyed, self))
        except LLMError as error:
            self._refuse(error)
            return
        if isinstance(answer, PendingCall):
            answer.future.add_done_callback(self._on_resolved)
        else:
            self._replay(answer)

    def _on_resolved(self, future: Future[Reply]) -> None:
        """Take the outcome of a pending call that the application did not have to send."""
        if self.admission.done() or self._has_ended:
            return
        error = future.exception()
        if error is None:
            self._replay(future.result())
        elif isinstance(error, _NoReply):
            self._ask_gateway()
        else:
            self._refuse(error)

    def _refuse(self, error: BaseException) -> None:
        self._has_ended = True
        self.fail(error, may_be_billed=False)
        self.admission.set_result(refusal(str(error)))

    def _replay(self, stored: Reply) -> None:
        """Answer with a stored reply. Its node is completed by `end`, once the caller has let other calls begin."""
        self._replayed = stored
        stream = stored.body.get("stream")
        if isinstance(stream, str):
            self._joiner = self.request.format.joiner()
            content = self.feed(stream.encode(errors="replace")) + self.flush()
            self.admission.set_result(OwnAnswer(200, "text/event-stream; charset=utf-8", content))
        else:
            self.admission.set_result(OwnAnswer(200, "application/json", json.dumps(stored.body.get("body")).encode()))

    # While it is sent.

    def note_sending(self) -> None:
        self._sent_at = time.perf_counter()
        note_request_sent()

    def begin(self, status: int, headers: Mapping[str, str]) -> bool:
        """Take the response's status and headers, whose names are in lower case. Return whether it is a stream."""
        self._status, self._headers = status, headers
        content_type = headers.get("content-type", "")
        was_asked_for = bool(self.request.body.get("stream")) and "json" not in content_type
        if status == 200 and ("event-stream" in content_type or was_asked_for):
            self._joiner = self.request.format.joiner()
        return self._joiner is not None

    def refuses_our_option(self, content: bytes) -> bool:
        """Whether this body says that the server knows no way to ask for a stream's usage."""
        names_it = b"stream_options" in content or b"include_usage" in content
        return self.request.asks_for_usage and self._status in (400, 422) and names_it

    def feed(self, data: bytes) -> bytes:
        """Take the next bytes of the response, and return those that the application gets now.

        A stream is passed on in whole events, less the one with the usage if only we asked for it.
        """
        with self._lock:
            if self._joiner is None or self.is_captured:
                self._received += data
            if self._joiner is None:
                return data
            self._joiner.feed(data)
        data = self._unended_event + data
        events, position = [], 0
        while event := _EVENT.match(data, position):
            events.append(event[0])
            position = event.end()
        self._unended_event = data[position:]
        return b"".join(event for event in events if not (self.request.asks_for_usage and _is_usage_alone(event)))

    def flush(self) -> bytes:
        """Note that the whole response has been fed, and return what `feed` has held back of it."""
        if self._joiner:
            self._joiner.end()
        return self._unended_event

    @property
    def has_whole_stream(self) -> bool:
        return self._joiner is not None and self._joiner.is_whole

    # At its end.

    @contextmanager
    def ending_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.end(error)
            raise

    def end(self, error: BaseException | None = None) -> None:
        """Complete the node, and give the gateway the reply to store. Only the first call of this does anything."""
        with self._lock:
            if self._has_ended:
                return
            self._has_ended = True
            outcome = self._record(error)
        if isinstance(self.sent, _AppSentCall):
            self.sent.outcome.set_result(outcome)
        if self._sent_at is None:
            self.leave()

    @property
    def stored(self) -> Future[None]:
        """Done once the gateway has stored the reply, if there is one to store."""
        done: Future[None] = Future()
        if self.sent:
            self.sent.future.add_done_callback(lambda _: done.set_result(None))
        else:
            done.set_result(None)
        return done

    def _settle(self) -> None:
        """Complete the node of a stream that the application has read and never closed, as the Attempt ends."""
        if self.has_whole_stream and not self.is_captured:
            self.end()

    def _record(self, error: BaseException | None) -> Reply | FailedTry | None:
        """Fill in the node from what has come, and return the reply as it is stored, or how the provider refused."""
        wire_format = self.request.format
        if self._replayed:
            body = wire_format.as_chat(self._joiner.body() if self._joiner else self._replayed.body.get("body"))
            self.finish(self._replayed._replace(body=_as_object(body)), tokens_of(body), is_reused=True)
            return None
        native = self._joiner.body() if self._joiner else parse_json(bytes(self._received))
        if self._sent_at is not None and self._status is not None and self._status >= 300:
            failure = failure_from_reply(self._status, self._headers, native or "")
            # The provider's message may quote the request.
            detail = f": {failure.message}" if self.is_captured else ""
            fatal = failure.account_error(self.request.host, "the application's key", quotes=self.is_captured)
            self.fail(fatal or LLMError(failure.title(self.request.host) + detail), may_be_billed=False)
            return failure
        if self._sent_at is None or not wire_format.is_whole(native) or (self._joiner and not self._joiner.is_whole):
            self._record_break(error, wire_format.tokens(native))
            return None
        latency_ms = round((time.perf_counter() - self._sent_at) * 1000, 3)
        if self.request.provider.price_id:
            import_untimed("genai_prices.data")
        reply = with_listed_cost(self.request, Reply(wire_format.as_chat(native), latency_ms))
        self.finish(reply, tokens_of(reply.body), is_reused=False)
        content = {"stream": self._received.decode(errors="replace")} if self._joiner else {"body": native}
        return reply._replace(body={"format": wire_format.name, **content})

    def _record_break(self, error: BaseException | None, tokens: Tokens) -> None:
        """Record a call that got no whole reply. The provider may have used more tokens than it had reported."""
        never_connected = self._status is None and _is_failure_to_connect(error)
        if error is None or isinstance(error, GeneratorExit):
            error = LLMError("No whole reply was read.")
        self.fail(error, may_be_billed=self._sent_at is not None and not never_connected)
        self.node.input_tokens, self.node.output_tokens = tokens.input, tokens.output


def _warn_of_unapplied_settings(policy: CallPolicy) -> None:
    """Warn that a cassette or a limit, which the user has asked for, passes over a call that is not captured."""
    if policy.cassette and not policy.offline:  # offline, the Run warns of the requests that went out
        policy.warn("The cassette leaves out the application's own model calls. Add --capture to keep them too.")
    if policy.has_limits:
        policy.warn("The limits do not hold for the application's own model calls. Add --capture to limit them too.")


def _as_object(body: Any) -> JsonObject:
    """Return a stored body as an object, which it may not be in a cassette that someone has edited."""
    return body if isinstance(body, dict) else {}


def _is_usage_alone(event: bytes) -> bool:
    """Whether an event of a chat stream has the usage and no choices. Code that did not ask for it may fail on it."""
    if b"total_tokens" not in event and b"prompt_tokens" not in event:
        return False
    chunk = parse_json(event.partition(b"data:")[2])
    return isinstance(chunk, dict) and bool(chunk.get("usage")) and not chunk.get("choices")


def _is_failure_to_connect(error: BaseException | None) -> bool:
    """Whether an HTTP library's exception, or one that led to it, means that the request never left."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        if isinstance(error, FailedTry):
            return error.never_connected
        if type(error).__name__ in ("ConnectError", "ConnectTimeout", "ConnectionRefusedError", "gaierror"):
            return True
        error = error.__cause__ or error.__context__
    return False
