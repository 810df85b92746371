"""Moving the bytes of an `InterceptedCall` between an application and its provider, in sync and in async code.

A stream reaches the application as it comes. Under `--capture` a thread or a task of its own reads the response to
its end, so that the reply is stored even if the application stops reading or is cancelled.
"""

import asyncio
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from queue import SimpleQueue
from typing import NamedTuple, TypeAlias

from evalstand.authoring.calls import own_request
from evalstand.llm.app_request import AppRequest
from evalstand.llm.background import wait_for
from evalstand.llm.call_node import OVERLAP_SECONDS
from evalstand.llm.intercepted import InterceptedCall, OwnAnswer

Headers: TypeAlias = list[tuple[str, str]]
_Piece: TypeAlias = bytes | BaseException | None  # of a stream that is read ahead. None marks the end

# These describe the bytes as they were on the wire, and we pass them on decoded.
_WIRE_HEADERS = ("content-encoding", "content-length", "transfer-encoding")


class SyncResponse(NamedTuple):
    """An HTTP response in no library's form. Its chunks are not compressed."""

    status: int
    headers: Headers
    chunks: Iterator[bytes]
    close: Callable[[], object] = lambda: None


async def _do_nothing() -> None:
    pass


class AsyncResponse(NamedTuple):
    """The counterpart of `SyncResponse`."""

    status: int
    headers: Headers
    chunks: AsyncIterator[bytes]
    close: Callable[[], Awaitable[object]] = _do_nothing


def _begin(call: InterceptedCall, response: SyncResponse | AsyncResponse) -> bool:
    return call.begin(response.status, {name.lower(): value for name, value in response.headers})


def _passed_on(headers: Headers) -> Headers:
    return [(name, value) for name, value in headers if name.lower() not in _WIRE_HEADERS]


def _own_headers(answer: OwnAnswer) -> Headers:
    return [("content-type", answer.content_type)]


# Sync


def relay(request: AppRequest, send: Callable[[bytes], SyncResponse]) -> SyncResponse:
    """Return the response to an application's request. `send` posts it, with the given body, if it must be sent."""
    call = InterceptedCall(request, is_async=False)
    with call.ending_on_error():
        answer = call.admission.result()
        if answer:
            call.let_threads_overlap()
            call.end()
            return SyncResponse(answer.status, _own_headers(answer), iter([answer.content]))
        for body in (request.content_to_send, request.content):
            call.note_sending()
            with own_request():  # or the hook on a library beneath this one would count it too
                response = send(body)
            if _begin(call, response):
                return _read_ahead(call, response) if call.is_captured else _pass_through(call, response)
            try:
                content = b"".join(response.chunks)
            finally:
                response.close()
            if not call.refuses_our_option(content):
                break
    call.feed(content)
    call.end()
    call.stored.result()
    return SyncResponse(response.status, _passed_on(response.headers), iter([content]))


def _pass_through(call: InterceptedCall, response: SyncResponse) -> SyncResponse:
    """Return a stream that is read only as the application reads it."""

    def chunks() -> Iterator[bytes]:
        with call.ending_on_error():
            yield from filter(None, map(call.feed, response.chunks))
        rest = call.flush()
        call.end()
        if rest:
            yield rest

    def close() -> None:
        call.end()
        response.close()

    return SyncResponse(response.status, _passed_on(response.headers), chunks(), close)


def _read_ahead(call: InterceptedCall, response: SyncResponse) -> SyncResponse:
    """Return a stream that a thread reads to its end, whatever the application does."""
    source, arrived = _pass_through(call, response), SimpleQueue[_Piece]()

    def read() -> None:
        try:
            for chunk in source.chunks:
                arrived.put(chunk)
            call.stored.result()
            arrived.put(None)
        except Exception as error:
            arrived.put(error)
        finally:
            source.close()

    def chunks() -> Iterator[bytes]:
        while isinstance(piece := arrived.get(), bytes):
            yield piece
        if piece:
            raise piece

    def close() -> None:
        if call.has_whole_stream:  # the SDKs stop at the last event, a moment before the response ends
            call.stored.result()

    threading.Thread(target=read, name="evalstand-stream", daemon=True).start()
    return SyncResponse(source.status, source.headers, chunks(), close)


# Async


async def relay_async(request: AppRequest, send: Callable[[bytes], Awaitable[AsyncResponse]]) -> AsyncResponse:
    """Do as `relay` does, for async code."""
    call = InterceptedCall(request, is_async=True)
    if not call.is_captured:
        return await _send_async(call, send)
    with call.ending_on_error():
        answer = await wait_for(call.admission)
        if answer:
            await asyncio.sleep(OVERLAP_SECONDS)
            call.end()
            return AsyncResponse(answer.status, _own_headers(answer), _only(answer.content))
    return await _read_ahead_async(call, send)


async def _only(content: bytes) -> AsyncIterator[bytes]:
    yield content


async def _send_async(call: InterceptedCall, send: Callable[[bytes], Awaitable[AsyncResponse]]) -> AsyncResponse:
    """Send the request, and return its response: a stream as it begins, and any other once it is stored."""
    with call.ending_on_error():
        for body in (call.request.content_to_send, call.request.content):
            call.note_sending()
            with own_request():  # or the hook on a library beneath this one would count it too
                response = await send(body)
            if _begin(call, response):
                return _pass_through_async(call, response)
            try:
                content = b"".join([chunk async for chunk in response.chunks])
            finally:
                await response.close()
            if not call.refuses_our_option(content):
                break
    call.feed(content)
    call.end()
    if call.is_captured:
        await wait_for(call.stored)
    return AsyncResponse(response.status, _passed_on(response.headers), _only(content))


def _pass_through_async(call: InterceptedCall, response: AsyncResponse) -> AsyncResponse:
    async def chunks() -> AsyncIterator[bytes]:
        with call.ending_on_error():
            async for chunk in response.chunks:
                if data := call.feed(chunk):
                    yield data
        rest = call.flush()
        call.end()
        if rest:
            yield rest

    async def close() -> None:
        call.end()
        await response.close()

    return AsyncResponse(response.status, _passed_on(response.headers), chunks(), close)


async def _read_ahead_async(call: InterceptedCall, send: Callable[[bytes], Awaitable[AsyncResponse]]) -> AsyncResponse:
    """Send the request and read its response in a task that the caller's cancellation does not reach."""
    arrived = asyncio.Queue[AsyncResponse | _Piece]()

    async def read() -> None:
        try:
            source = await _send_async(call, send)
            arrived.put_nowait(source)
            try:
                async for chunk in source.chunks:
                    arrived.put_nowait(chunk)
            finally:
                await source.close()
            await wait_for(call.stored)
        except Exception as error:
            arrived.put_nowait(error)

    def on_done(task: asyncio.Task[None]) -> None:
        call.end()  # a task that is cancelled before its first step runs no code
        arrived.put_nowait(asyncio.CancelledError() if task.cancelled() else None)

    async def chunks() -> AsyncIterator[bytes]:
        while isinstance(piece := await arrived.get(), bytes):
            yield piece
        if isinstance(piece, BaseException):
            raise piece

    async def close() -> None:
        if call.has_whole_stream:  # as in `_read_ahead`
            await wait_for(call.stored)

    reader = asyncio.create_task(read())
    reader.add_done_callback(on_done)
    if call.sent:
        call.sent.sending_task = reader
    head = await arrived.get()
    if isinstance(head, BaseException):
        raise head
    assert isinstance(head, AsyncResponse)
    return AsyncResponse(head.status, head.headers, chunks(), close)
