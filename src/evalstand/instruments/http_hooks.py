"""The hooks on HTTP libraries, through which an application's own requests to models reach the gateway.

During a Batch, a POST in a format that `llm.formats` knows is relayed, if httpx, requests or urllib makes it. Any other
request to a model is only counted, and all other traffic is left alone.

Every Batch imports this module, so it imports none of those libraries, and `llm` only when a request needs it.
"""

import io
import re
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from copy import copy
from functools import partial, wraps
from typing import TYPE_CHECKING, Any

from evalstand.authoring.calls import LOOPBACK_PATH, CallPolicy, is_own_request, own_request
from evalstand.authoring.scope import current_scope, note_request_sent

if TYPE_CHECKING:
    from evalstand.llm.app_request import AppRequest
    from evalstand.llm.relaying import AsyncResponse, SyncResponse

# The paths at which providers take a request to a model.
_MODEL_PATH = re.compile(
    r"(/completions|/v1/messages|/responses|/embeddings|/api/(chat|generate)|/v[12]/chat"
    r"|:(stream)?(generateContent|rawPredict)|/model/.+/(converse|invoke)[\w-]*)/?(\?|$)",
    re.IGNORECASE,
)
# httpx transports that call an application or a stand-in in this process. That is under test, and is no provider.
_IN_PROCESS_TRANSPORTS = ("ASGITransport", "WSGITransport", "MockTransport", "_TestClientTransport")
_READ_BYTES = 2**16


def _is_to_model(method: str | None, url: object) -> bool:
    """Whether this is a request to a model's path that an application makes during a Batch."""
    if method != "POST" or is_own_request.get() or (CallPolicy.active is None and current_scope.get() is None):
        return False
    return bool(_MODEL_PATH.search(str(url))) and LOOPBACK_PATH not in str(url)


def _recognised(method: str | None, url: object, headers: Mapping[str, Any], body: object) -> "AppRequest | None":
    """Return the description of a request that is to be relayed, and None for any other."""
    if not isinstance(body, bytes | str) or not _is_to_model(method, url):
        return None
    from evalstand.llm.app_request import read_request

    content = body if isinstance(body, bytes) else body.encode(errors="replace")
    return read_request(str(url), {str(name): str(value) for name, value in headers.items()}, content)


def _count_if_to_model(method: str, url: object, status: int) -> None:
    """Count a request to a model that was not relayed, so that a cost without it is not called complete."""
    if _is_to_model(method, url):
        note_request_sent()
        scope = current_scope.get()
        if scope is not None and status < 400:
            scope.direct_calls += 1


# httpx, which the providers' SDKs and the frameworks on them use


def patch_httpx(httpx: Any) -> None:
    """Put a transport of ours around a client's own, beneath its authentication, its redirects and its event hooks."""
    for client_class in (httpx.Client, httpx.AsyncClient):
        client_class._transport_for_url = _with_relay(httpx, client_class._transport_for_url)


def _with_relay(httpx: Any, transport_for_url: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    class SyncBody(httpx.SyncByteStream):  # type: ignore[misc]
        """The body of a relayed response, as httpx reads it."""

        def __init__(self, response: "SyncResponse") -> None:
            self._chunks, self.close = response.chunks, response.close

        def __iter__(self) -> Iterator[bytes]:
            return self._chunks

    class AsyncBody(httpx.AsyncByteStream):  # type: ignore[misc]
        """The counterpart of `SyncBody`."""

        def __init__(self, response: "AsyncResponse") -> None:
            self._chunks, self.aclose = response.chunks, response.close

        def __aiter__(self) -> AsyncIterator[bytes]:
            return self._chunks

    @wraps(transport_for_url)
    def relaying_transport_for_url(client: Any, url: Any) -> Any:
        transport = transport_for_url(client, url)
        if not _is_to_model("POST", url) or type(transport).__name__ in _IN_PROCESS_TRANSPORTS:
            return transport
        return _RelayingTransport(httpx, transport, AsyncBody if isinstance(client, httpx.AsyncClient) else SyncBody)

    return relaying_transport_for_url


class _RelayingTransport:
    """Stands for an httpx client's transport during one request."""

    def __init__(self, httpx: Any, transport: Any, body_class: type) -> None:
        self._httpx = httpx
        self._transport = transport
        self._body_class = body_class

    def handle_request(self, request: Any) -> Any:
        app_request = self._recognised(request)
        if app_request is None:
            with own_request():
                response = self._transport.handle_request(request)
            _count_if_to_model(request.method, request.url, response.status_code)
            return response
        from evalstand.llm.relaying import SyncResponse, relay

        def send(content: bytes) -> SyncResponse:
            response = self._transport.handle_request(self._with_content(request, content))
            headers = response.headers.multi_items()
            return SyncResponse(response.status_code, headers, response.iter_bytes(), response.close)

        return self._response(relay(app_request, send))

    async def handle_async_request(self, request: Any) -> Any:
        app_request = self._recognised(request)
        if app_request is None:
            with own_request():
                response = await self._transport.handle_async_request(request)
            _count_if_to_model(request.method, request.url, response.status_code)
            return response
        from evalstand.llm.relaying import AsyncResponse, relay_async

        async def send(content: bytes) -> AsyncResponse:
            response = await self._transport.handle_async_request(self._with_content(request, content))
            headers = response.headers.multi_items()
            return AsyncResponse(response.status_code, headers, response.aiter_bytes(), response.aclose)

        return self._response(await relay_async(app_request, send))

    def _recognised(self, request: Any) -> "AppRequest | None":
        try:
            return _recognised(request.method, request.url, request.headers, request.content)
        except self._httpx.RequestNotRead:  # an upload from a file or a generator
            return None

    def _with_content(self, request: Any, content: bytes) -> Any:
        if content == request.content:
            return request
        headers = request.headers.copy()
        headers["content-length"] = str(len(content))
        return self._httpx.Request("POST", request.url, headers=headers, content=content, extensions=request.extensions)

    def _response(self, relayed: "SyncResponse | AsyncResponse") -> Any:
        return self._httpx.Response(relayed.status, headers=relayed.headers, stream=self._body_class(relayed))


# requests and urllib, which applications with no SDK use


class _BodyFile(io.RawIOBase):
    """The body of a relayed response, as a file. A read gives what has come, and does not wait for more."""

    def __init__(self, response: "SyncResponse") -> None:
        self._response = response
        self._unread = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._unread = self._unread or memoryview(next(self._response.chunks, b""))
        data, self._unread = self._unread[: len(buffer)], self._unread[len(buffer) :]
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        if not self.closed:
            super().close()
            self._response.close()


def patch_requests(adapters: Any) -> None:
    """Relay the requests to models that go through requests' own adapter."""
    send_by_adapter = adapters.HTTPAdapter.send

    @wraps(send_by_adapter)
    def send_or_relay(adapter: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        app_request = _recognised(request.method, request.url, request.headers, request.body)
        if app_request is None:
            return send_by_adapter(adapter, request, *args, **kwargs)
        from urllib3 import HTTPResponse

        from evalstand.llm.relaying import SyncResponse, relay

        def send(content: bytes) -> SyncResponse:
            changed = request.copy()
            changed.body = content
            changed.headers["Content-Length"] = str(len(content))
            response = send_by_adapter(adapter, changed, *args, **kwargs)
            headers = list(response.headers.items())
            return SyncResponse(response.status_code, headers, response.iter_content(None), response.close)

        relayed = relay(app_request, send)
        body: Any = _BodyFile(relayed)
        raw: Any = HTTPResponse(body, dict(relayed.headers), relayed.status, preload_content=False)
        # urllib3's own waits until it has the amount, or all. An event must reach the application as it comes.
        raw.stream = lambda amt=None, decode_content=None: iter(partial(body.read, amt or _READ_BYTES), b"")
        return adapter.build_response(request, raw)

    adapters.HTTPAdapter.send = send_or_relay


def patch_urllib(urllib_request: Any) -> None:
    """Relay the requests to models that go through `urllib.request`."""
    do_open = urllib_request.AbstractHTTPHandler.do_open

    @wraps(do_open)
    def open_or_relay(handler: Any, connection_class: Any, request: Any, **options: Any) -> Any:
        app_request = _recognised(request.get_method(), request.full_url, dict(request.header_items()), request.data)
        if app_request is None or "gzip" in request.get_header("Accept-encoding", ""):  # urllib decodes nothing
            return do_open(handler, connection_class, request, **options)
        from http.client import HTTPMessage, responses

        from evalstand.llm.relaying import SyncResponse, relay

        def send(content: bytes) -> SyncResponse:
            changed = copy(request)
            changed.data = content
            changed.add_unredirected_header("Content-length", str(len(content)))
            response = do_open(handler, connection_class, changed, **options)
            chunks = iter(partial(response.read1, _READ_BYTES), b"")
            return SyncResponse(response.status, response.getheaders(), chunks, response.close)

        relayed = relay(app_request, send)
        headers = HTTPMessage()
        for name, value in relayed.headers:
            headers[name] = value
        body = io.BufferedReader(_BodyFile(relayed))
        response = urllib_request.addinfourl(body, headers, request.full_url, relayed.status)
        response.msg = response.reason = responses.get(relayed.status, "")
        response.getheader, response.getheaders = headers.get, headers.items
        return response

    urllib_request.AbstractHTTPHandler.do_open = open_or_relay


# Libraries whose requests are only counted


def patch_http_client(http_client: Any) -> None:
    """Count the requests to models that go through `http.client` and were not relayed, as those of boto3 do."""
    put_request = http_client.HTTPConnection.putrequest
    get_response = http_client.HTTPConnection.getresponse

    @wraps(put_request)
    def put_and_remember(connection: Any, method: str, url: str, *args: Any, **kwargs: Any) -> Any:
        connection._evalstand_request = (method, url)
        return put_request(connection, method, url, *args, **kwargs)

    @wraps(get_response)
    def get_and_count(connection: Any, *args: Any, **kwargs: Any) -> Any:
        response = get_response(connection, *args, **kwargs)
        method, url = getattr(connection, "_evalstand_request", ("", ""))
        _count_if_to_model(method, url, response.status)
        return response

    http_client.HTTPConnection.putrequest = put_and_remember
    http_client.HTTPConnection.getresponse = get_and_count


def patch_aiohttp(client_reqrep: Any) -> None:
    """Count the requests to models that an application makes with aiohttp."""
    start = client_reqrep.ClientResponse.start

    @wraps(start)
    async def start_and_count(response: Any, *args: Any, **kwargs: Any) -> Any:
        started = await start(response, *args, **kwargs)
        _count_if_to_model(response.method, response.url, response.status)
        return started

    client_reqrep.ClientResponse.start = start_and_count
