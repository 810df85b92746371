"""Posting to a provider through aiohttp, with the proxies and the certificates that the environment names."""

import asyncio
import atexit
import os
import ssl
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from functools import partial
from ipaddress import ip_address, ip_network
from urllib.parse import SplitResult, urlsplit
from urllib.request import getproxies

import aiohttp
import aiohttp_socks

from evalstand.llm.errors import FailedTry, Fatal

_LONGEST_CONNECT_SECONDS = 10
_IDLE_SECONDS = 4  # many servers close an idle connection after five, which would fail a request sent just then
# By the scheme that users write. A SOCKS5 proxy is always left to look up the host, which is what the h asks for.
_PROXY_SCHEMES = {"http": "http", "https": "https", "socks5": "socks5", "socks5h": "socks5"}
_NEVER_CONNECTED = (
    aiohttp.ClientConnectorError,
    aiohttp.ClientHttpProxyError,
    aiohttp.ConnectionTimeoutError,
    aiohttp.InvalidURL,
    aiohttp_socks.ProxyConnectionError,
    aiohttp_socks.ProxyError,
    aiohttp_socks.ProxyTimeoutError,
)

_sessions: dict[tuple[asyncio.AbstractEventLoop, str | None], aiohttp.ClientSession] = {}  # by loop and SOCKS proxy


class Connections:
    """The way to one server. It reads the environment once, where aiohttp's `trust_env` would for each request."""

    def __init__(self, base_url: str) -> None:
        proxy = _proxy_for(urlsplit(base_url))
        is_socks = proxy is not None and proxy.startswith("socks")
        self._socks_proxy = proxy if is_socks else None
        self._http_proxy = None if is_socks else proxy
        uses_tls = "https" in (urlsplit(base_url).scheme, urlsplit(proxy or "").scheme)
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
            async with _session(self._socks_proxy).post(
                url, headers=headers, data=body, timeout=limits, proxy=self._http_proxy, ssl=self._tls
            ) as response:
                yield response
        except (aiohttp.ClientError, TimeoutError, *_NEVER_CONNECTED) as error:
            raise FailedTry(_described(error), never_connected=isinstance(error, _NEVER_CONNECTED)) from None


def _described(error: Exception) -> str:
    """Return why an exchange broke. Some of aiohttp's own texts hold the address, with any password in it."""
    if isinstance(error, aiohttp.ClientResponseError):
        detail = f"{error.status} {error.message}"
    elif isinstance(error, TimeoutError | aiohttp.InvalidURL):
        detail = ""
    else:
        detail = str(error)
    return f"{type(error).__name__}: {detail}".removesuffix(": ")


def _session(socks_proxy: str | None) -> aiohttp.ClientSession:
    """Return the running loop's pool of connections, which lasts until the process ends."""
    loop = asyncio.get_running_loop()
    session = _sessions.get((loop, socks_proxy))
    if session is None:
        new_connector = (
            partial(aiohttp_socks.ProxyConnector.from_url, socks_proxy) if socks_proxy else aiohttp.TCPConnector
        )
        connector = new_connector(limit=0, keepalive_timeout=_IDLE_SECONDS)
        session = aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())
        _sessions[loop, socks_proxy] = session
        atexit.register(_close, session, loop, os.getpid())
    return session


def _close(session: aiohttp.ClientSession, loop: asyncio.AbstractEventLoop, process_id: int) -> None:
    """Close a pool's connections, or aiohttp would warn of them. A fork leaves that to its parent, who owns them."""
    if process_id == os.getpid() and loop.is_running():
        with suppress(TimeoutError):
            asyncio.run_coroutine_threadsafe(session.close(), loop).result(timeout=1)


def _proxy_for(address: SplitResult) -> str | None:
    """Return the proxy for an address, by `HTTPS_PROXY`, `HTTP_PROXY`, `ALL_PROXY` and `NO_PROXY`, or the system's."""
    proxies = getproxies()
    proxy = proxies.get(address.scheme) or proxies.get("all")
    if not proxy or any(_is_excepted(address, entry.strip()) for entry in proxies.get("no", "").split(",")):
        return None
    scheme, _, rest = proxy.rpartition("://")
    scheme = scheme.lower() or "http"
    if scheme not in _PROXY_SCHEMES:
        raise Fatal(
            f"The proxy for {address.hostname} starts with {scheme}://, and not with one of "
            f"{', '.join(_PROXY_SCHEMES)}. Correct {address.scheme.upper()}_PROXY or ALL_PROXY."
        )
    return f"{_PROXY_SCHEMES[scheme]}://{rest}"


def _is_excepted(address: SplitResult, entry: str) -> bool:
    """Whether an entry of `NO_PROXY` covers an address. urllib's own test knows fewer forms than the SDKs do."""
    host = address.hostname or ""
    name = entry.lower().rpartition("://")[2].lstrip("*.")
    with suppress(ValueError):
        return ip_address(host) in ip_network(name.strip("[]"), strict=False)
    host_and_port = address.netloc.rpartition("@")[2].lower()
    return entry == "*" or any(f".{each}".endswith(f".{name}") for each in (host, host_and_port))


def _tls_context() -> ssl.SSLContext | bool:
    """Trust the certificates that `SSL_CERT_FILE` or `SSL_CERT_DIR` names, or else the system's, as the SDKs do."""
    file, folder = os.getenv("SSL_CERT_FILE") or None, os.getenv("SSL_CERT_DIR") or None
    if not file and not folder:
        if sys.platform == "darwin" or sys.platform == "win32":
            import truststore

            return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        return True  # aiohttp's own context, which has loaded them already
    try:
        return ssl.create_default_context(cafile=file, capath=folder)
    except OSError as error:
        raise Fatal(
            f"SSL_CERT_FILE is {file!r}, which cannot be read ({error}). Name a file of PEM certificates."
        ) from None
