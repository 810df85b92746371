"""`call`, `acall` and `acall_stream`: one model call as its caller sees it, with its node in the trace."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any

from evalstand.authoring.calls import CallPolicy
from evalstand.authoring.scope import current_scope
from evalstand.authoring.spans import add_node, milliseconds_since, new_node
from evalstand.llm.background import call_on_loop
from evalstand.llm.errors import FailedTry, Fatal
from evalstand.llm.prices import reply_cost, tokens_in
from evalstand.llm.request import KeyedRequest, ModelRequest, make_request, without_media
from evalstand.llm.response import LLMResponse, OnText, Reply, with_attributes
from evalstand.llm.retries import PendingCall
from evalstand.llm.session import CallSession
from evalstand.models import Trace, describe_error
from evalstand.record.masking import keep_secret

# The parts of a reply's message that its node shows beside the text.
_TRACED_PARTS = ("reasoning_content", "reasoning", "tool_calls", "refusal")


def call(model: str, messages: Sequence[Any], *, bypass_cache: bool = False, **params: Any) -> LLMResponse:
    """Ask a model, and wait for its reply. Messages and params are in OpenAI's format, for every provider.

    In a Run the call is traced, priced, retried and cached; `bypass_cache=True` neither reads nor writes the cache.
    Raises `LLMError` if the call fails.
    """
    traced_call = _TracedCall(make_request(model, messages, params), bypass_cache)
    with traced_call.started() as answer:
        reply = answer.future.result() if isinstance(answer, PendingCall) else answer
        return traced_call.finish(reply)


async def acall(model: str, messages: Sequence[Any], *, bypass_cache: bool = False, **params: Any) -> LLMResponse:
    """Ask a model from async code. The arguments and the reply are those of `call`."""
    traced_call = _TracedCall(make_request(model, messages, params), bypass_cache)
    with traced_call.started() as answer:
        reply = await _wait_for(answer) if isinstance(answer, PendingCall) else answer
        return traced_call.finish(reply)


def acall_stream(model: str, messages: Sequence[Any], *, bypass_cache: bool = False, **params: Any) -> "ReplyStream":
    """Ask a model for a stream: `async for` gives the text piece by piece, and `response` is set at the end."""
    return ReplyStream(make_request(model, messages, params), bypass_cache)


async def _wait_for(pending: PendingCall) -> Reply:
    """Wait for a reply from the background thread. Unlike `asyncio.wrap_future`, many replies share one wake-up."""
    loop = asyncio.get_running_loop()
    is_done = asyncio.Event()
    pending.future.add_done_callback(lambda _: call_on_loop(loop, is_done.set))
    await is_done.wait()
    return pending.future.result()


class ReplyStream:
    """The text of a reply, piece by piece. Nothing is sent until the first piece is asked for."""

    def __init__(self, request: ModelRequest, bypass_cache: bool) -> None:
        self.response: LLMResponse | None = None
        self._pieces = self._stream(request, bypass_cache)

    def __aiter__(self) -> AsyncIterator[str]:
        return self

    async def __anext__(self) -> str:
        return await anext(self._pieces)

    async def aclose(self) -> None:
        """Stop reading. What was asked for is paid for, so in a Run the whole reply still reaches the cache."""
        await self._pieces.aclose()

    async def _stream(self, request: ModelRequest, bypass_cache: bool) -> AsyncGenerator[str, None]:
        """Yield the pieces as they arrive. A reply that is reused comes in the pieces that it first came in."""
        loop = asyncio.get_running_loop()
        arrived = asyncio.Queue[str | None]()  # None marks the end

        def deliver(piece: str | None) -> None:
            call_on_loop(loop, lambda: arrived.put_nowait(piece))

        traced_call = _TracedCall(request, bypass_cache)
        was_streamed = False
        with traced_call.started(on_text=deliver) as answer:
            if isinstance(answer, PendingCall):
                answer.future.add_done_callback(lambda _: deliver(None))
                while piece := await arrived.get():
                    was_streamed = True
                    yield piece
                reply = answer.future.result()
            else:
                reply = answer
            response = traced_call.finish(reply)
        if not was_streamed:
            for piece in reply.text_in_pieces():
                yield piece
        self.response = response


class _TracedCall:
    """One call, and the node that records it in the trace of the Attempt in progress.

    It is also the `RetryListener` of the request that it sends, and records each wait and failed try as a child node.
    """

    def __init__(self, request: ModelRequest, bypass_cache: bool) -> None:
        scope = current_scope.get()
        self._request = request
        self._bypasses_cache = bypass_cache
        self._scope = scope
        self._session = CallSession.of(scope.policy if scope else CallPolicy.active)
        self._began = time.perf_counter()
        self._is_stray = scope is None or scope.is_over  # no Attempt will record it
        self._sent: PendingCall | None = None  # set if this call started the request, and so pays for it
        keep_secret("api_key", request.api_key)
        self._node = self._add_node()
        if scope:
            scope.note_call(self._node, self._began)

    def _add_node(self) -> Trace:
        """Add the call's node to the trace, as it should be recorded if the Attempt ends before the reply comes."""
        body = without_media(self._request.body)
        metadata: dict[str, Any] = {"provider": self._request.provider.name}
        params = {name: value for name, value in body.items() if name not in ("model", "messages")}
        if params:
            metadata["params"] = params
        node = add_node(
            kind="call",
            name="model call",
            started_at=datetime.now(UTC),
            model=self._request.body["model"],
            error="No whole reply had come when the Attempt ended.",
            metadata=metadata,
        )
        node.input = body["messages"]  # set afterwards, since `add_node` would copy what is already a copy
        return node

    @contextmanager
    def started(self, on_text: OnText | None = None) -> Iterator[Reply | PendingCall]:
        """Give a stored reply, or the pending call to wait for. Record how long the block takes, and any error."""
        counts = self._occurrence_counts()
        digest = self._request.digest
        with self._session.occurrence_lock:
            occurrence = counts[digest] = counts.get(digest, -1) + 1
        pending = None
        try:
            repeat = self._scope.repeat if self._scope else 0
            keyed = KeyedRequest(self._request, repeat, occurrence, bypasses_cache=self._bypasses_cache)
            answer = self._session.obtain(keyed, self, on_text)
            if isinstance(answer, PendingCall):
                pending = answer
                if pending.listener is self:
                    self._sent = pending
            yield answer
        except BaseException as error:
            self._record_failure(error)
            if pending and not pending.future.done():
                self._session.leave(pending)
            if isinstance(error, Exception):
                # Give the number back, so that a task's own retry has the key that the next Run will ask for first.
                with self._session.occurrence_lock:
                    if counts[digest] == occurrence:
                        counts[digest] -= 1
            raise
        finally:
            self._node.duration_ms = milliseconds_since(self._began)

    def _occurrence_counts(self) -> dict[str, int]:
        """Return the last occurrence of each request that this Attempt has made, or the Batch outside any Attempt."""
        if self._scope:
            return self._scope.requests
        if CallPolicy.active:
            return self._session.occurrences
        return {}  # with no Batch nothing is cached, so nothing need be counted

    def _record_failure(self, error: BaseException) -> None:
        """Record that the call raised or was cancelled. It stays a call, of unknown cost, only if it may be billed."""
        node = self._node
        may_be_billed = self._sent is not None and (self._sent.may_be_billed or self._sent.is_sending)
        if not may_be_billed:
            node.kind = "span"
            node.name = "failed call"
            node.model = None
            node.metadata["model"] = self._request.model
        if isinstance(error, Exception):
            node.error = describe_error(error)
        if isinstance(error, Fatal) and self._scope:
            self._scope.fatal = str(error)

    def finish(self, reply: Reply) -> LLMResponse:
        """Record the reply in the node, and return it in the form that the caller gets."""
        node = self._node
        policy = self._session.policy
        message, text = reply.message, reply.text
        tokens = tokens_in(reply.body.get("usage"))
        price = reply_cost(self._request, reply, tokens, policy.prices)
        is_reused = self._sent is None or self._sent.was_cached

        node.error = None
        node.model = str(reply.body.get("model") or node.model)
        node.input_tokens = tokens.input
        node.output_tokens = tokens.output
        other_parts = {name: message[name] for name in _TRACED_PARTS if message.get(name)}
        node.output = {"content": text, **other_parts} if other_parts else text
        node.metadata |= {"finish_reason": reply.finish_reason, **tokens.parts}
        if is_reused:
            node.name = "cached call"
            node.cached = True
            node.cost_usd = 0.0
            node.uncached_cost_usd = price
        else:
            node.cost_usd = price
            if self._is_stray:
                policy.note_stray_call(price)
        return LLMResponse(
            text=text,
            model=node.model,
            latency_ms=reply.latency_ms,
            input_tokens=tokens.input,
            output_tokens=tokens.output,
            cost_usd=node.cost_usd,
            cached=is_reused,
            raw=with_attributes(reply.body),
        )

    def on_wait(self, cause: str, seconds: float) -> None:
        """Add a child node for a wait before a try."""
        self._add_child(f"wait: {cause}", seconds)

    def on_failed_try(self, title: str, failure: FailedTry, seconds: float) -> None:
        """Add a child node for a failed try. One that may be billed counts as a call, so the cost is incomplete."""
        child = self._add_child(f"failed try: {title}", seconds)
        child.error = failure.message
        if failure.may_be_billed:
            child.kind = "call"
            child.model = self._node.model

    def _add_child(self, name: str, seconds: float) -> Trace:
        """Add a node for something that has just ended. This runs in the background thread, with no current scope."""
        child = new_node(
            self._node,
            name=name,
            started_at=datetime.now(UTC) - timedelta(seconds=seconds),
            duration_ms=round(seconds * 1000, 3),
            scorer=self._node.scorer,
        )
        if self._scope:
            self._scope.nodes.append(child)
            self._scope.note_call(child, self._began)
        return child
