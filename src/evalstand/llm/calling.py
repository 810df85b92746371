"""`call`, `acall` and `acall_stream`: one model call as its caller sees it."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from evalstand.authoring.scope import current_scope
from evalstand.llm.background import call_on_loop, running_loop, wait_for
from evalstand.llm.call_node import TracedCall
from evalstand.llm.gateway import Gateway
from evalstand.llm.keys import KeyedRequest
from evalstand.llm.pending import PendingCall
from evalstand.llm.prices import tokens_of
from evalstand.llm.request import ModelRequest, make_request
from evalstand.llm.response import LLMResponse, OnText, Reply, with_attributes
from evalstand.llm.retries import RetriedCall
from evalstand.record.masking import keep_secret


def call(model: str, messages: Sequence[Any], *, bypass_cache: bool = False, **params: Any) -> LLMResponse:
    """Ask a model, and wait for its reply. Messages and params are in OpenAI's format, for every provider.

    In a Run the call is traced, priced, retried and cached; `bypass_cache=True` neither reads nor writes the cache.
    Raises `LLMError` if the call fails.
    """
    model_call = _ModelCall(make_request(model, messages, params), bypass_cache)
    model_call.blocked_loop = running_loop()
    with model_call.started() as answer:
        if isinstance(answer, PendingCall):
            return model_call.respond(answer.future.result())
        model_call.let_threads_overlap()
        return model_call.respond(answer)


async def acall(model: str, messages: Sequence[Any], *, bypass_cache: bool = False, **params: Any) -> LLMResponse:
    """Ask a model from async code. The arguments and the reply are those of `call`."""
    try:
        model_call = _ModelCall(make_request(model, messages, params), bypass_cache)
        with model_call.started() as answer:
            if isinstance(answer, PendingCall):
                return model_call.respond(await wait_for(answer.future))
            await asyncio.sleep(0)  # so that calls which were made side by side are seen to be
            return model_call.respond(answer)
    except Exception:
        await asyncio.sleep(0)  # or a task that retries for ever would keep the loop from its timeout
        raise


def acall_stream(model: str, messages: Sequence[Any], *, bypass_cache: bool = False, **params: Any) -> "ReplyStream":
    """Ask a model for a stream: `async for` gives the text piece by piece, and `response` is set at the end."""
    return ReplyStream(make_request(model, messages, params), bypass_cache)


def is_recorded(model: str, messages: Sequence[Any], *, bypass_cache: bool = False, **params: Any) -> bool:
    """Whether the cassette, or offline the cache, would answer this call if the Attempt in progress made it next."""
    scope = current_scope.get()
    if scope is None or scope.policy is None or not (scope.policy.cassette or scope.policy.offline):
        return False
    request = make_request(model, messages, params)
    occurrence = scope.requests.get(request.digest, -1) + 1
    keyed = KeyedRequest(request, scope.repeat, occurrence, bypasses_cache=bypass_cache)
    return Gateway.of(scope.policy).is_recorded(keyed)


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

        model_call = _ModelCall(request, bypass_cache)
        was_streamed = False
        with model_call.started(on_text=deliver) as answer:
            if isinstance(answer, PendingCall):
                answer.future.add_done_callback(lambda _: deliver(None))
                while piece := await arrived.get():
                    was_streamed = True
                    yield piece
                reply = answer.future.result()
            else:
                await asyncio.sleep(0)  # as in `acall`
                reply = answer
            response = model_call.respond(reply)
        if not was_streamed:
            for piece in reply.text_in_pieces():
                yield piece
        self.response = response


class _ModelCall(TracedCall):
    """A call that `llm` makes, and sends by itself if it must be sent."""

    def __init__(self, request: ModelRequest, bypass_cache: bool) -> None:
        keep_secret("api_key", request.api_key)
        super().__init__(request)
        self._model_request = request
        self._bypasses_cache = bypass_cache

    @contextmanager
    def started(self, on_text: OnText | None = None) -> Iterator[Reply | PendingCall]:
        """Give a stored reply, or the pending call to wait for. Record any error that ends the block."""

        def new_call(keyed: KeyedRequest) -> RetriedCall:
            return RetriedCall(keyed, self._model_request, self.gateway, self, on_text)

        try:
            yield self.obtain(new_call, bypass_cache=self._bypasses_cache)
        except BaseException as error:
            sent = self.sent
            self.fail(error, may_be_billed=sent is not None and (sent.may_be_billed or sent.is_sending))
            if sent and sent.last_failure:
                self.node.input_tokens = sent.last_failure.input_tokens
                self.node.output_tokens = sent.last_failure.output_tokens
            self.leave()
            raise

    def respond(self, reply: Reply) -> LLMResponse:
        """Record the reply in the node, and return it in the form that the caller gets."""
        node, sent = self.node, self.sent
        self.finish(reply, tokens_of(reply.body), is_reused=sent is None or sent.was_cached)
        return LLMResponse(
            text=reply.text,
            model=str(node.model),
            latency_ms=reply.latency_ms,
            input_tokens=node.input_tokens,
            output_tokens=node.output_tokens,
            cost_usd=node.cost_usd,
            cached=node.cached,
            raw=with_attributes(reply.body),
        )
