"""Serve the site's files. The scripts that keep a page live are added here only, so a built site has none."""

import re
from functools import cache
from html import escape
from pathlib import Path

from livereload.handlers import LiveReloadHandler, LiveReloadJSHandler
from livereload.watcher import Watcher
from tornado.httputil import split_host_and_port

from evalstand.record.source_texts import SourceTexts
from evalstand.report import formatting as fmt
from evalstand.report import paths
from evalstand.report.changes import NO_DIFFS_STYLE, NOT_KEPT, source_blocks
from evalstand.results.changes import with_diffs
from evalstand.server.guards import Guarded, Refusal, Routes
from evalstand.site.images import IMAGE_TYPES
from evalstand.site.reading import Site
from evalstand.site.rendering import assets, render_blocks, resource_folder

_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".json": "application/json",
    **IMAGE_TYPES,
}
_NO_DIFFS = re.compile(rb'<p class="%s">.*?</p>' % NO_DIFFS_STYLE.encode(), re.DOTALL)
_POLICY = b"default-src 'none';"
_MOST_BYTES_REMEMBERED = 64 * 2**20
_MOST_FILES_NAMED = 3
# The pages that leave the site while their Experiments are stale, their tables, and what they load.
_REMEMBERED_FOLDERS = ("cases/", "compare/", "assets/")
# It has the live scripts like any other page, so it shows progress and problems, and turns into the page that is due.
_MISSING_PAGE = """\
<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'self'; style-src 'self'; \
img-src 'self' data:; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>{title} · evalstand</title>
<link rel="icon" href="/-/icon.svg">
<link rel="stylesheet" href="/-/report.css">
<script defer src="/-/report.js"></script>
</head>
<body data-root="/">
<header class="top"><a class="brand" href="/">evalstand</a></header>
<main><div class="content"><h1>{title}</h1><p>{text}</p></div></main>
</body>
</html>
"""


class LastServed:
    """The last copy of each served file that may leave the site for a while. Past a size, the oldest are forgotten."""

    def __init__(self) -> None:
        self._files: dict[str, bytes] = {}  # by path, oldest first

    def remember(self, path: str, data: bytes) -> None:
        if not path.startswith(_REMEMBERED_FOLDERS):
            return
        self._files.pop(path, None)
        self._files[path] = data
        while sum(map(len, self._files.values())) > _MOST_BYTES_REMEMBERED:
            del self._files[next(iter(self._files))]

    def get(self, path: str) -> bytes | None:
        return self._files.get(path)


class _ReloadSocket(Guarded, LiveReloadHandler):  # type: ignore[misc]
    """livereload's WebSocket, with our checks of Host and Origin: its own handler answers anyone."""


class _ReloadScript(Guarded, LiveReloadJSHandler):  # type: ignore[misc]
    """livereload's script, with the same checks."""


def reload_pages() -> None:
    """Have every open page reload."""
    LiveReloadHandler.watcher = LiveReloadHandler.watcher or Watcher()  # never started; it is only logged
    LiveReloadHandler.reload_waiters("*")


@cache
def _own_assets() -> dict[str, bytes]:
    live = {name: (resource_folder("static") / name).read_bytes() for name in ("live.css", "live.js")}
    return live | assets(None)


class _OwnAssetRoute(Guarded):
    """The live script and its style sheet, and the assets of a page that is not in the site."""

    def get(self, name: str) -> None:
        self.set_header("Content-Type", _TYPES[Path(name).suffix])
        self.finish(_own_assets()[name])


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
            self._send_missing(path or paths.OVERVIEW)
            return
        if self.settings["is_local"] and file.parent == folder / "compare" and file.suffix == ".html":
            data = self._with_diffs(data, key=file.stem)
        self.settings["last_served"].remember(path, data)
        self._send_file(file.suffix, data)

    head = get

    def _with_diffs(self, page: bytes, key: str) -> bytes:
        """Put the diffs of sources into a comparison's page. They are in no file of the site, which may be shared."""
        line = _NO_DIFFS.search(page)
        if line is None:
            return page
        try:
            changed = Site(self.rebuilder.folder).comparison(key)["changed"]
        except OSError:  # a rebuild has just removed it
            return page
        changed["sources"] = [source for source in changed["sources"] if "diff" not in source]
        blocks = source_blocks(with_diffs(changed, SourceTexts(self.rebuilder.project.record)), hint=NOT_KEPT)
        return page[: line.start()] + render_blocks(blocks) + page[line.end() :]

    def _send_file(self, suffix: str, data: bytes) -> None:
        if suffix == ".html":
            self._send_page(data)
        else:
            self.set_header("Content-Type", _TYPES.get(suffix.lower(), "application/octet-stream"))
            self.finish(data)

    def _send_missing(self, path: str) -> None:
        """Answer for a file that the site lacks. A page that left it when results went stale is served as it was."""
        last: bytes | None = self.settings["last_served"].get(path)
        if not path.endswith(".html"):
            if last is None:
                raise Refusal(404, f"There is no {self.request.path} here.") from None
            self._send_file(Path(path).suffix, last)
            return
        changed = self._changed_files() if path.startswith(_REMEMBERED_FOLDERS) else ""
        if changed and last:
            self._send_page(
                last, f"These are the last results, from before {changed} changed. Run again to renew them."
            )
            return
        title, text = "Not in the report", '<a href="/">Go to the overview</a>.'
        if path == paths.OVERVIEW:
            title, text = "No report yet", "It appears here as soon as it can be built."
        elif changed:
            text = f"Some results are stale, since {escape(changed)} changed. Run again to compare them. {text}"
        self.set_status(404)
        self._send_page(_MISSING_PAGE.format(title=title, text=text).encode())

    def _changed_files(self) -> str:
        """Name the files whose change has made results stale. Return "" if none is."""
        try:
            experiments = Site(self.rebuilder.folder).current()["experiments"]
        except OSError:
            return ""
        files = sorted({file for experiment in experiments for file in experiment["stale_because"]})
        return fmt.visible(fmt.some(files, _MOST_FILES_NAMED)) if files else ""

    def _send_page(self, html: bytes, staleness: str = "") -> None:
        """Send a page with the live scripts added, and with leave for them to connect to this server."""
        state = {"version": self.rebuilder.version, "problem": self.rebuilder.problem, "stale": staleness}
        attributes = " ".join(f'data-{name}="{escape(value)}"' for name, value in state.items())
        name, port = split_host_and_port(self.request.host)
        added = (
            '<link rel="stylesheet" href="/-/live.css">\n'
            f'<script defer src="/-/live.js" {attributes}></script>\n'
            f'<script defer src="/livereload.js?host={escape(name)}&amp;port={port or 80}"></script>\n</head>'
        )
        self.set_header("Content-Type", _TYPES[".html"])
        html = html.replace(_POLICY, _POLICY + b" connect-src 'self';", 1)
        self.finish(html.replace(b"</head>", added.encode(), 1))


ROUTES: Routes = [
    ("/livereload", _ReloadSocket),
    (r"/livereload\.js", _ReloadScript),
    (r"/-/(live\.css|live\.js|report\.css|report\.js|icon\.svg)", _OwnAssetRoute),
    ("/(.*)", _SiteFileRoute),
]
