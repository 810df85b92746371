"""The gateway for other processes: a server on loopback that speaks OpenAI's and Anthropic's APIs.

A child process is given its address, and a token as its key. The token says which Attempt a request belongs to, and
ends with that Attempt. The server adds the real key, and sends only to the address that is configured for the provider.
It starts when an Attempt first asks for it, and runs on the background loop until the process ends.
"""

import asyncio
import contextvars
import os
import secrets
import socket
import threading
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from typing import NamedTuple

from aiohttp import web

from evalstand.authoring.calls import LOOPBACK_PATH
from evalstand.authoring.scope import Scope, current_scope
from evalstand.llm.app_request import read_request
from evalstand.llm.background import call_in_background
from evalstand.llm.clients.http import Connections
from evalstand.llm.errors import FailedTry, Fatal
from evalstand.llm.intercepted import OwnAnswer, refusal
from evalstand.llm.providers import PROVIDERS, Provider
from evalstand.llm.relaying import AsyncResponse, relay_async
from evalstand.llm.request import configured_address, configured_headers, configured_key, without_credentials

# What is served, by provider. Any other path would give the child the rest of the user's account.
_PATHS = {"openai": ("/chat/completions", "/responses", "/embeddings"), "anthropic": ("/v1/messages",)}
_REQUEST_HEADERS = ("accept", "anthropic-beta", "anthropic-version", "openai-beta", "user-agent")
_RESPONSE_HEADERS = ("content-type", "retry-after", "retry-after-ms", "x-should-retry", "request-id", "x-request-id")
_LARGEST_REQUEST = 2**26  # bytes
_TIMEOUT_SECONDS = 600
_SHORTEST_KEY = 8  # a shorter one is a placeholder, and hiding it would damage replies

_starting = threading.Lock()
_servers: "dict[int, _LoopbackServer]" = {}  # by process id


def model_env(scope: Scope) -> dict[str, str]:
    """Return the variables that lead a child process of this Attempt to the gateway.

    A provider with neither a key nor an address is left out, so that a program with a login of its own still uses it.
    """
    with _starting:
        server = _servers.get(os.getpid()) or _servers.setdefault(os.getpid(), _LoopbackServer())
        token = server.admit(scope)
    variables = {}
    for name in _PATHS:
        provider = PROVIDERS[name]
        if configured_key(provider) or configured_address(provider) != provider.base_url:
            variables[provider.url_variables[0]] = f"{server.url}{LOOPBACK_PATH}{name}"
            variables[provider.key_variables[0]] = token
    return variables


class _TokenOwner(NamedTuple):
    """The Attempt that a token belongs to."""

    scope: Scope
    variables: contextvars.Context  # as they were when it last asked for the token, so that calls nest in its spans


class _LoopbackServer:
    """The server of one process."""

    def __init__(self) -> None:
        self._socket = socket.create_server(("127.0.0.1", 0), backlog=1024)  # it takes connections from now on
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        self._owners: dict[str, _TokenOwner] = {}  # by token
        self._connections: dict[str, Connections] = {}  # by address
        call_in_background(self._start)

    def admit(self, scope: Scope) -> str:
        """Return an Attempt's token, and forget those of the Attempts that have ended."""
        owners = {token: each for token, each in self._owners.items() if not each.scope.is_over}
        token = next((token for token, each in owners.items() if each.scope is scope), None)
        token = token or f"evalstand-{secrets.token_hex(16)}"
        variables = contextvars.copy_context()
        variables.run(current_scope.set, scope)
        self._owners = owners | {token: _TokenOwner(scope, variables)}
        return token

    def _start(self) -> None:
        server = web.Server(self._serve, access_log=None)
        listening = asyncio.get_running_loop().create_server(server, sock=self._socket, backlog=1024)
        self._listening = asyncio.ensure_future(listening)

    async def _serve(self, request: web.BaseRequest) -> web.StreamResponse:
        """Check the token and the path, and handle the request as a part of its Attempt."""
        offered = (request.headers.get(name, "").rpartition(" ")[2] for name in ("x-api-key", "authorization"))
        owner = next((self._owners[token] for token in offered if token in self._owners), None)
        if owner is None or owner.scope.is_over or (owner.scope.policy and owner.scope.policy.is_over):
            return _plain(refusal("This key is not that of a case in progress. Use the one in ctx.model_env.", 401))
        name, _, path = request.path.removeprefix(LOOPBACK_PATH).partition("/")
        if request.method != "POST" or f"/{path}" not in _PATHS.get(name, ()):
            served = ", ".join(each for paths in _PATHS.values() for each in paths)
            return _plain(refusal(f"evalstand's gateway serves only POST to {served}.", 404))
        forwarding = self._forward(request, PROVIDERS[name], f"/{path}", owner.scope)
        return await asyncio.create_task(forwarding, context=owner.variables.copy())

    async def _forward(
        self, request: web.BaseRequest, provider: Provider, path: str, scope: Scope
    ) -> web.StreamResponse:
        """Relay a request to its provider, and write the response."""
        address, key = configured_address(provider), configured_key(provider)
        if path.startswith("/v1/"):
            address = address.removesuffix(path).removesuffix("/v1")
        url = f"{address}{path}?{request.rel_url.raw_query_string}".removesuffix("?")
        headers = {name: request.headers[name] for name in _REQUEST_HEADERS if name in request.headers}
        headers |= (
            {"content-type": "application/json"} | _key_header(provider, address, key) | configured_headers(provider)
        )
        app_request = read_request(url, headers, await request.clone(client_max_size=_LARGEST_REQUEST).read())
        if app_request is None:
            return _plain(refusal("The body must be a JSON object with a model, and messages or an input."))
        try:
            if address not in self._connections:
                self._connections[address] = Connections(address)
            connections = self._connections[address]
            relayed = await relay_async(app_request, lambda content: _post(connections, url, headers, content))
        except FailedTry as failure:
            return _plain(refusal(f"{failure.title(app_request.host)}: {failure.message}", 502))
        except Fatal as error:
            scope.fatal = str(error)
            return _plain(refusal(str(error)))
        return await _write(request, relayed, key)


def _key_header(provider: Provider, address: str, key: str) -> dict[str, str]:
    """Return the header that holds the key. A password in the address takes the place of a bearer's key."""
    if provider.name == "anthropic":
        return {"x-api-key": key or "none"}
    if address != without_credentials(address):
        return {}
    return {"authorization": f"Bearer {key or 'none'}"}


async def _post(connections: Connections, url: str, headers: dict[str, str], content: bytes) -> AsyncResponse:
    """Send a request. Raise `FailedTry` if the exchange breaks, also while the chunks are read."""
    stack = AsyncExitStack()
    response = await stack.enter_async_context(connections.post(url, headers, content, _TIMEOUT_SECONDS))

    async def chunks() -> AsyncIterator[bytes]:
        async with stack:
            async for chunk in response.content.iter_any():
                yield chunk

    return AsyncResponse(response.status, list(response.headers.items()), chunks(), stack.aclose)


async def _write(request: web.BaseRequest, relayed: AsyncResponse, key: str) -> web.StreamResponse:
    """Send a response to the child, without the real key, which a provider's error may quote."""
    headers = {name: value for name, value in relayed.headers if name.lower() in _RESPONSE_HEADERS}
    response = web.StreamResponse(status=relayed.status, headers=headers)
    try:
        await response.prepare(request)
        async for chunk in relayed.chunks:  # each is a whole body or whole events, so none splits the key
            await response.write(chunk.replace(key.encode(), b"[masked]") if len(key) >= _SHORTEST_KEY else chunk)
    except (FailedTry, ConnectionError):  # the provider broke off, which the child must see, or the child has gone
        if request.transport:
            request.transport.close()
    finally:
        await relayed.close()
    return response


def _plain(answer: OwnAnswer) -> web.Response:
    return web.Response(status=answer.status, body=answer.content, content_type=answer.content_type)
