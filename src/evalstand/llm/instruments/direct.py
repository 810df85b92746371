"""Counting the requests to a model that do not go through `llm`, so that a cost without them is not called complete."""

import re
from functools import wraps
from typing import Any

from evalstand.authoring.scope import current_scope
from evalstand.llm.instruments.imports import Hooks

_MODEL_PATH = re.compile(
    r"(/completions|/v1/messages|/responses|/embeddings|/api/(chat|generate)|/v[12]/chat"
    r"|:(stream)?(generateContent|rawPredict)|/model/.+/(converse|invoke)[\w-]*)/?(\?|$)",
    re.IGNORECASE,
)


def _count(method: str, path: str, status: int) -> None:
    if (scope := current_scope.get()) is not None and method == "POST" and status < 400 and _MODEL_PATH.search(path):
        scope.direct_calls += 1


def _watch_httpx(httpx: Any) -> None:
    """The providers' SDKs, and the frameworks on top of them, send through it."""
    send, send_async = httpx.Client.send, httpx.AsyncClient.send

    @wraps(send)
    def counted(client: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        response = send(client, request, *args, **kwargs)
        _count(request.method, request.url.path, response.status_code)
        return response

    @wraps(send_async)
    async def counted_async(client: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        response = await send_async(client, request, *args, **kwargs)
        _count(request.method, request.url.path, response.status_code)
        return response

    httpx.Client.send, httpx.AsyncClient.send = counted, counted_async


def _watch_http_client(client: Any) -> None:
    """urllib, requests and boto3 send through it."""
    put, get = client.HTTPConnection.putrequest, client.HTTPConnection.getresponse

    @wraps(put)
    def noted(connection: Any, method: str, url: str, *args: Any, **kwargs: Any) -> Any:
        connection._evalstand_request = (method, url)
        return put(connection, method, url, *args, **kwargs)

    @wraps(get)
    def counted(connection: Any, *args: Any, **kwargs: Any) -> Any:
        response = get(connection, *args, **kwargs)
        method, url = getattr(connection, "_evalstand_request", ("", ""))
        _count(method, url, response.status)
        return response

    client.HTTPConnection.putrequest, client.HTTPConnection.getresponse = noted, counted


HOOKS: Hooks = {"httpx": _watch_httpx, "httpx2": _watch_httpx, "http.client": _watch_http_client}
