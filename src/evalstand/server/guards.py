"""What every route checks and sends, so that another site in the same browser cannot read the report."""

from ipaddress import ip_address
from typing import Any, TypeAlias
from urllib.parse import urlsplit

from tornado.web import HTTPError, RequestHandler

from evalstand.results.json_data import json_bytes
from evalstand.server.rebuilding import Rebuilder

Routes: TypeAlias = list[tuple[str, type[RequestHandler]]]  # a pattern of paths with its handler, as Tornado takes them


def is_loopback(host: str) -> bool:
    """Return whether an address or a host name always means this machine."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower().rpartition(".")[2] == "localhost"


class Refusal(HTTPError):
    """An error status, with a sentence that the client gets as `detail`."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(status)
        self.detail = detail


class Guarded(RequestHandler):
    """The base of every route. It refuses a foreign Host or Origin, and answers errors in JSON."""

    @property
    def rebuilder(self) -> Rebuilder:
        rebuilder: Rebuilder = self.settings["rebuilder"]
        return rebuilder

    def prepare(self) -> None:
        host, origin = self.request.host, self.request.headers.get("Origin")
        if self.settings["is_local"] and not is_loopback(self.request.host_name.strip("[]")):
            raise Refusal(403, f"This server answers only as localhost, not as {host}.")
        if origin is not None and not self.check_origin(origin):
            raise Refusal(403, "This server answers only its own pages.")

    def check_origin(self, origin: str) -> bool:
        try:
            return urlsplit(origin).netloc.lower() == self.request.host.lower()
        except ValueError:
            return False

    def set_default_headers(self) -> None:
        self.set_header("Cache-Control", "no-store")
        self.set_header("Cross-Origin-Resource-Policy", "same-origin")
        self.set_header("X-Content-Type-Options", "nosniff")
        self.set_header("X-Frame-Options", "SAMEORIGIN")

    def compute_etag(self) -> None:
        """Send no ETag: nothing is cached, so hashing each response would be wasted."""

    def send(self, document: object) -> None:
        """Answer with a JSON document."""
        self.set_header("Content-Type", "application/json")
        self.finish(json_bytes(document))

    def write_error(self, status_code: int, **kwargs: Any) -> None:
        error = kwargs.get("exc_info", (None, None))[1]
        self.send({"detail": error.detail if isinstance(error, Refusal) else self._reason})
