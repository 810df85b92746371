"""`call`, `acall` and `acall_stream`: one request as its caller sees it, with its node in the trace."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from itertools import accumulate, pairwise
from typing import Any

from evalstand.authoring.calls import CallPolicy
from evalstand.authoring.scope import current_scope
from evalstand.llm.endpoints import OnText
from evalstand.llm.faults import Fatal, Fault
from evalstand.llm.flights import Flight
from evalstand.llm.mailbox import post
from evalstand.llm.prices import tokens_in
from evalstand.llm.request import Request, make_request, without_media
from evalstand.llm.response import LLMResponse, Reply, raw_of
from evalstand.llm.session import Ask, Session
from evalstand.models import Trace, describe_error
from evalstand.record.masking import keep_secret
from evalstand.tracing import add_node, new_node


def call(model: str, messages: Sequence[Any], *, bypass_cache: bool = False, **params: Any) -> LLMResponse:
    """Ask a model, and wait for its reply. Messages and params are in OpenAI's format, for every provider."""
    made = _Call(make_request(model, messages, params), bypass_cache)
    with made.traced() as found:
        return made.finish(found.landed.result() if isinstance(found, Flight) else found)


async def acall(model: str, messages: Sequence[Any], *, bypass_cache: bool = False, **params: Any) -> LLMResponse:
    """`call`, for async code."""
    made = _Call(make_request(model, messages, params), bypass_cache)
    with made.traced() as found:
        return made.finish(await _reply_of(found) if isinstance(found, Flight) else found)


async def _reply_of(flight: Flight) -> Reply:
    loop, has_landed = asyncio.get_running_loop(), asyncio.Event()
    flight.landed.add_done_callback(lambda _: post(loop, has_landed.set))
    await has_landed.wait()
    return flight.landed.result()


def acall_stream(model: str, messages: Sequence[Any], *, bypass_cache: bool = False, **params: Any) -> "Stream":
    """`async for` gives the reply's text piece by piece, and `response` is set at the end."""
    return Stream(make_request(model, messages, params), bypass_cache)


class Stream:
    def __init__(self, request: Request, bypass_cache: bool) -> None:
        self.response: LLMResponse | None = None
        self._pieces = self._stream(request, bypass_cache)

    def __aiter__(self) -> AsyncIterator[str]:
        return self

    async def __anext__(self) -> str:
        return await anext(self._pieces)

    async def aclose(self) -> None:
        """Stop reading. What was asked for is paid for, so in a Run the whole reply still reaches the cache."""
        await self._pieces.aclose()

    async def _stream(self, request: Request, bypass_cache: bool) -> AsyncGenerator[str, None]:
        loop, arrived = asyncio.get_running_loop(), asyncio.Queue[str | None]()

        def deliver(piece: str | None) -> None:
            post(loop, lambda: arrived.put_nowait(piece))

        made, given = _Call(request, bypass_cache), 0
        with made.traced(deliver) as found:
            if isinstance(found, Flight):
                found.landed.add_done_callback(lambda _: deliver(None))
                while piece := await arrived.get():
                    given += 1
                    yield piece
                found = found.landed.result()
            response = made.finish(found)
        if not given:  # a reused reply comes in the pieces that it first came in
            for start, stop in pairwise([0, *accumulate((found.pieces or [0])[:-1]), len(response.text)]):
                if piece := response.text[start:stop]:
                    yield piece
        self.response = response


class _Call:
    def __init__(self, request: Request, bypass_cache: bool) -> None:
        self._request, self._bypasses_cache = request, bypass_cache
        self._scope = scope = current_scope.get()
        self._session = Session.of(scope.policy if scope else CallPolicy.active)
        self._began = time.perf_counter()
        self._own: Flight | None = None  # the flight that this call started, and pays for
        self._is_stray = scope is None or scope.is_over
        keep_secret("api_key", request.api_key)
        asked = without_media(request.body)
        params = {name: value for name, value in asked.items() if name not in ("model", "messages")}
        self._node = add_node(
            kind="call",
            name="model call",
            started_at=datetime.now(UTC),
            model=request.body["model"],
            error="No whole reply had come when the Attempt ended.",  # what is recorded, if it ends first
            metadata={"provider": request.provider.name} | ({"params": params} if params else {}),
        )
        self._node.input = asked["messages"]
        if scope:
            scope.note_call(self._node, self._began)

    @contextmanager
    def traced(self, on_text: OnText | None = None) -> Iterator[Reply | Flight]:
        scope, session, node, digest = self._scope, self._session, self._node, self._request.digest
        found: Reply | Flight | None = None
        made = scope.requests if scope else session.occurrences if CallPolicy.active else {}
        with session.counting:
            occurrence = made[digest] = made.get(digest, -1) + 1
        try:
            ask = Ask(self._request, scope.repeat if scope else 0, occurrence, self._bypasses_cache)
            found, self._own = session.obtain(ask, self, on_text)
            yield found
        except BaseException as error:
            is_billed = False
            if isinstance(found, Flight):
                is_billed = found is self._own and (found.may_be_billed or found.is_sending)
                if not found.landed.done():
                    session.leave(found)
            if not is_billed:
                node.kind, node.name, node.model = "span", "failed call", None
                node.metadata["model"] = self._request.model
            if isinstance(error, Exception):
                node.error = describe_error(error)
                with session.counting:  # the task's own retry is then the request that the next Run makes first
                    made[digest] -= made[digest] == occurrence
            if isinstance(error, Fatal) and scope:
                scope.fatal = str(error)
            raise
        finally:
            node.duration_ms = round((time.perf_counter() - self._began) * 1000, 3)

    def finish(self, reply: Reply) -> LLMResponse:
        node, cached, message = self._node, self._own is None or self._own.was_cached, reply.message
        tokens, price = tokens_in(reply.body.get("usage")), self._session.cost_of(self._request, reply)
        node.error, node.model = None, str(reply.body.get("model") or node.model)
        node.input_tokens, node.output_tokens, node.cost_usd = tokens.input, tokens.output, price
        extras = {name: message[name] for name in _SHOWN_PARTS if message.get(name)}
        node.output = {"content": reply.text, **extras} if extras else reply.text
        node.metadata |= {"finish_reason": reply.body["choices"][0].get("finish_reason"), **tokens.parts}
        if cached:
            node.name, node.cached, node.cost_usd, node.uncached_cost_usd = "cached call", True, 0.0, price
        elif self._is_stray:
            self._session.policy.note_stray_call(price)
        raw = raw_of(reply.body)
        return LLMResponse(
            reply.text, node.model, reply.latency_ms, tokens.input, tokens.output, node.cost_usd, cached, raw
        )

    def waited(self, why: str, seconds: float) -> None:
        self._add_child(f"wait: {why}", seconds)

    def failed(self, title: str, fault: Fault, seconds: float) -> None:
        child = self._add_child(f"failed try: {title}", seconds)
        child.error = fault.message
        if fault.may_be_billed:
            child.kind, child.model = "call", self._node.model

    def _add_child(self, name: str, seconds: float) -> Trace:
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


_SHOWN_PARTS = ("reasoning_content", "reasoning", "tool_calls", "refusal")
