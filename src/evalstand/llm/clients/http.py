"""Posting to a provider through aiohttp, with the proxies and the certificates that the environment names."""

import asyncio
import atexit
import os
import ssl
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp

from evalstand.llm.errors import FailedTry, Fatal

_LONGEST_CONNECT_SECONDS = 10
_IDLE_SECONDS = 4  # many servers close an idle connection after five, which would fail a request sent just then
_NEVER_CONNECTED = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError)

_sessions: dict[asyncio.AbstractEventLoop, aiohttp.ClientSession] = {}


class Connections:
    """The way to one server. It reads the environment once, where aiohttp's `trust_env` would for each request."""

    def __init__(self, base_url: str) -> None:
        self._proxy = _proxy_for(base_url)
        uses_tls = base_url.startswith("https:") or (self._proxy or "").startswith("https:")
        self._tls = _tls_context() if uses_tls else True

    @asynccontextmanager
    async def post(
        self, url: str, headers: Mapping[str, str], body: bytes, timeout: float
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Post from the background loop, and give the response to read. Raise `FailedTry` if the exchange breaks.

        `timeout` is the longest that the server may be silent, in seconds.
        """
        limits = aiohttp.ClientTimeout(connect=min(timeout, _LONGEST_CONNECT_SECONDS), sock_read=timeout)
        try:
            async with _session().post(
                url, headers=headers, data=body, timeout=limits, proxy=self._proxy, ssl=self._tls
            ) as response:
                yield response
        except (aiohttp.ClientError, TimeoutError) as error:
            raise FailedTry(_described(error), never_connected=isinstance(error, _NEVER_CONNECTED)) from None


def _described(error: Exception) -> str:
    """Return why an exchange broke. Some of aiohttp's own texts hold the address, with any password in it."""
    if isinstance(error, aiohttp.ClientResponseError):
        detail = f"{error.status} {error.message}"
    elif isinstance(error, TimeoutError):
        detail = ""
    else:
        detail = str(error)
    return f"{type(error).__name__}: {detail}".removesuffix(": ")


def _session() -> aiohttp.ClientSession:
    """Return the running loop's pool of connections, which lasts until the process ends."""
    loop = asyncio.get_running_loop()
    if loop not in _sessions:
        connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS)
        _sessions[loop] = aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())
        atexit.register(_close_session, loop, os.getpid())
    return _sessions[loop]


def _close_session(loop: asyncio.AbstractEventLoop, process_id: int) -> None:
    """Close a loop's connections, or aiohttp would warn of them. A fork leaves that to its parent, who owns them."""
    if process_id == os.getpid() and loop.is_running():
        with suppress(TimeoutError):
            asyncio.run_coroutine_threadsafe(_sessions[loop].close(), loop).result(timeout=1)


def _proxy_for(url: str) -> str | None:
    """Return the proxy for an address, by `HTTPS_PROXY`, `HTTP_PROXY`, `ALL_PROXY` and `NO_PROXY`, or the system's."""
    parts = urlsplit(url)
    proxies = getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(parts.netloc.rpartition("@")[2]):
        return None
    scheme, has_scheme, _ = proxy.partition("://")
    if not has_scheme:
        return f"http://{proxy}"
    if scheme.lower() not in ("http", "https"):
        raise Fatal(
            f"The proxy for {parts.hostname} is a {scheme} one, and only an http or https proxy can be used. "
            f"Set {parts.scheme.upper()}_PROXY to one, or add the host to NO_PROXY."
        )
    return proxy


def _tls_context() -> ssl.SSLContext:
    """Trust the certificates that `SSL_CERT_FILE` or `SSL_CERT_DIR` names, or else the system's, as the SDKs do."""
    file, folder = os.getenv("SSL_CERT_FILE") or None, os.getenv("SSL_CERT_DIR") or None
    if sys.platform == "darwin" or sys.platform == "win32":
        if not file and not folder:
            import truststore

            return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        return ssl.create_default_context(cafile=file, capath=folder)
    except OSError as error:
        raise Fatal(
            f"SSL_CERT_FILE is {file!r}, which cannot be read ({error}). Name a file of PEM certificates."
        ) from None
