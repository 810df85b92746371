"""A built site as one HTML file: every page in a template, every script's data inline, and the same code."""

import re
from base64 import b64encode
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

from evalstand.base.errors import UsageError
from evalstand.base.files import shown
from evalstand.base.project import Project
from evalstand.record.catalog import Catalog
from evalstand.report.paths import OVERVIEW, run_link
from evalstand.site.build import build
from evalstand.site.builder import files_of, read_manifest
from evalstand.site.choice import Choice
from evalstand.site.scripts import SCRIPT_END, SCRIPT_START

_BODY = re.compile(rb"<body[^>]*>(.*)</body>", re.DOTALL)
_TITLE = re.compile(rb"<title>(.*?)</title>", re.DOTALL)


def require_writable(file: Path) -> None:
    """Only a web page is overwritten, so that a slip of the keyboard cannot cost an eval file."""
    if file.is_dir():
        raise UsageError(f"{shown(file)} is a folder. Give the report a file's name, such as report.html.")
    if file.is_file() and file.stat().st_size and file.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"{shown(file)} exists, and is no web page. Give the report a name such as report.html.")


def write_runs(project: Project, catalog: Catalog, run_ids: list[str], file: Path) -> None:
    """The report of some Runs alone, leaving nothing else behind. It opens at the Run, if there is only one."""
    with TemporaryDirectory(prefix="evalstand-") as folder:
        site = Path(folder) / "site"
        build(project, catalog, site, Choice(run_ids), is_shared=False)
        write_single_file(site, file, run_link(run_ids[0]) if len(run_ids) == 1 else OVERVIEW)


def write_single_file(site: Path, file: Path, first: str = OVERVIEW) -> None:
    """`first` is the page that it opens at, which needs no script."""
    file.parent.mkdir(parents=True, exist_ok=True)
    partial = file.with_name(f"{file.name}.partial")
    try:
        with partial.open("wb") as stream:
            stream.writelines(_parts(site, first))
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)


def _parts(site: Path, first: str) -> Iterator[bytes]:
    files = sorted(files_of(read_manifest(site)[0]))
    assets = {Path(each).suffix: (site / each).read_bytes() for each in files if each.startswith("assets/")}
    # A browser reads every line ending as \n before it takes the hash.
    style, script = (b"\n".join(assets[suffix].splitlines()).replace(b"</", rb"<\/") for suffix in (".css", ".js"))
    hashes = [b"'sha256-%s'" % b64encode(sha256(each).digest()) for each in (script, style)]
    title, body = _page(site, first)
    yield b'<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
    yield (
        b'<meta http-equiv="Content-Security-Policy" content="default-src \'none\'; script-src %s; style-src %s; '
        % tuple(hashes)
    )
    yield b"img-src data:; base-uri 'none'; form-action 'none'\">\n"
    yield b'<meta name="viewport" content="width=device-width, initial-scale=1">\n'
    yield b'<meta name="color-scheme" content="light dark">\n<meta name="referrer" content="no-referrer">\n'
    yield b'<meta http-equiv="x-dns-prefetch-control" content="off">\n<title>%s</title>\n' % title
    yield b'<link rel="icon" href="data:image/svg+xml;base64,%s">\n<style>%s</style>\n' % (
        b64encode(assets[".svg"]),
        style,
    )
    yield b'</head>\n<body data-first="%s">\n<div id="page">%s</div>\n' % (first.encode(), body)
    for path in files:
        if path.endswith(".html"):
            title, body = _page(site, path)
            yield b'<template data-path="%s"><title>%s</title>%s</template>\n' % (path.encode(), title, body)
        elif path.endswith(".js") and not path.startswith("assets/"):
            data = (site / path).read_bytes().removeprefix(SCRIPT_START).removesuffix(SCRIPT_END)
            yield b'<script type="application/json" data-path="%s">%s</script>\n' % (path.encode(), data)
    yield b"<script>%s</script>\n</body>\n</html>\n" % script


def _page(site: Path, path: str) -> tuple[bytes, bytes]:
    html = (site / path).read_bytes()
    title, body = _TITLE.search(html), _BODY.search(html)
    return title[1] if title else b"evalstand", body[1] if body else html
