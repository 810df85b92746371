"""Bind the server's sockets, and run it until it is stopped."""

import asyncio
import errno
import logging
import signal
import socket
from collections.abc import Callable
from contextlib import suppress

from tornado.httpserver import HTTPServer
from tornado.netutil import bind_sockets
from tornado.web import Application

from evalstand.base.errors import UsageError
from evalstand.server import api, files, unfinished
from evalstand.server.guards import is_loopback
from evalstand.server.live import Feed, LiveRoute
from evalstand.server.rebuilding import Rebuilder


def bind(host: str, port: int) -> list[socket.socket]:
    """Listen on every address of a host, or raise UsageError."""
    try:
        return bind_sockets(port, host)
    except (OSError, UnicodeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise UsageError(f"Port {port} is in use. Stop what uses it, or give --port 0 for any free one.") from None
        cause = getattr(error, "strerror", None) or error
        raise UsageError(f"Cannot listen on {host!r}, port {port}: {cause}. Check --host and --port.") from None


def is_local(sockets: list[socket.socket]) -> bool:
    """Return whether only this machine can reach the sockets."""
    return all(is_loopback(each.getsockname()[0]) for each in sockets)


async def serve(
    sockets: list[socket.socket],
    rebuilder: Rebuilder,
    resume_command: str,
    on_ready: Callable[[], None],
    on_rebuilt: Callable[[], None],
) -> None:
    """Build the site, then serve it until SIGTERM or Ctrl-C. Raise UsageError if there is nothing to serve."""
    for name in ("tornado.access", "tornado.general"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    feed = Feed(rebuilder.project.record)
    application = Application(
        [("/api/live", LiveRoute, {"feed": feed}), *api.ROUTES, *unfinished.ROUTES, *files.ROUTES],
        rebuilder=rebuilder,
        is_local=is_local(sockets),
        resume_command=resume_command,
        last_served=files.LastServed(),
    )
    server = HTTPServer(application, max_body_size=2**16)
    is_serving = False

    def on_change() -> None:
        nonlocal is_serving
        if is_serving:
            on_rebuilt()
            files.reload_pages()
        else:
            is_serving = True
            server.add_sockets(sockets)
            on_ready()

    work = asyncio.gather(rebuilder.keep_up(on_change), feed.follow())
    with suppress(NotImplementedError):  # on Windows
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, work.cancel)
    try:
        with suppress(asyncio.CancelledError):
            await work
    finally:
        server.stop()
        await server.close_all_connections()
