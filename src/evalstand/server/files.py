"""Serve the site's files. The scripts that keep a page live are added here only, so a built site has none."""

from html import escape
from pathlib import Path

from livereload.handlers import LiveReloadHandler, LiveReloadJSHandler
from livereload.watcher import Watcher
from tornado.httputil import split_host_and_port

from evalstand.server.guards import Guarded, Refusal, Routes
from evalstand.site.images import IMAGE_TYPES
from evalstand.site.rendering import resource_folder

_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".json": "application/json",
    **IMAGE_TYPES,
}
_POLICY = b"default-src 'none';"
_NOT_FOUND_PAGE = (
    b'<!doctype html><html lang="en"><head><title>Not found</title></head><body><main>'
    b'<p>This page is not in the report. <a href="/">Go to the overview</a>.</p></main></body></html>'
)


class _ReloadSocket(Guarded, LiveReloadHandler):  # type: ignore[misc]
    """livereload's WebSocket, with our checks of Host and Origin: its own handler answers anyone."""


class _ReloadScript(Guarded, LiveReloadJSHandler):  # type: ignore[misc]
    """livereload's script, with the same checks."""


def reload_pages() -> None:
    """Have every open page reload."""
    LiveReloadHandler.watcher = LiveReloadHandler.watcher or Watcher()  # never started; it is only logged
    LiveReloadHandler.reload_waiters("*")


class _LiveAssetRoute(Guarded):
    """The script and the style sheet that only a served page has."""

    def get(self, name: str) -> None:
        self.set_header("Content-Type", _TYPES[Path(name).suffix])
        self.finish((resource_folder("static") / name).read_bytes())


class _SiteFileRoute(Guarded):
    """A file of the site. Nothing outside its folder is served, and nothing hidden."""

    def get(self, path: str) -> None:
        folder = self.rebuilder.folder.resolve()
        try:
            file = (folder / path).resolve()
            if file.is_dir() and path and not path.endswith("/"):
                self.redirect(f"/{file.relative_to(folder).as_posix()}/")
                return
            if file.is_dir():
                file = (file / "index.html").resolve()
            if any(part.startswith(".") for part in file.relative_to(folder).parts):
                raise FileNotFoundError
            data = file.read_bytes()
        except (OSError, ValueError):  # `relative_to` raises ValueError for a path outside the folder
            self._send_not_found(path)
            return
        if file.suffix == ".html":
            self._send_page(data)
        else:
            self.set_header("Content-Type", _TYPES.get(file.suffix.lower(), "application/octet-stream"))
            self.finish(data)

    head = get

    def _send_not_found(self, path: str) -> None:
        """Answer a missing page with one that reloads too: its Experiment may be stale for only a moment."""
        if not path.endswith(".html"):
            raise Refusal(404, f"There is no {self.request.path} here.") from None
        self.set_status(404)
        self._send_page(_NOT_FOUND_PAGE)

    def _send_page(self, html: bytes) -> None:
        """Send a page with the live scripts added, and with leave for them to connect to this server."""
        name, port = split_host_and_port(self.request.host)
        added = (
            '<link rel="stylesheet" href="/-/live.css">\n'
            f'<script defer src="/-/live.js" data-problem="{escape(self.rebuilder.problem)}"></script>\n'
            f'<script defer src="/livereload.js?host={escape(name)}&amp;port={port or 80}"></script>\n</head>'
        )
        self.set_header("Content-Type", _TYPES[".html"])
        html = html.replace(_POLICY, _POLICY + b" connect-src 'self';", 1)
        self.finish(html.replace(b"</head>", added.encode(), 1))


ROUTES: Routes = [
    ("/livereload", _ReloadSocket),
    (r"/livereload\.js", _ReloadScript),
    (r"/-/(live\.css|live\.js)", _LiveAssetRoute),
    ("/(.*)", _SiteFileRoute),
]
