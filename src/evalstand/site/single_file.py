"""Pack a built site into one HTML file: every page in a template, every script's data inline, and the same code."""

import re
from base64 import b64encode
from collections.abc import Iterator, Mapping
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from evalstand.base.errors import UsageError
from evalstand.base.files import require_file_path, shown, write_atomically
from evalstand.base.project import Project
from evalstand.record.catalog import Catalog
from evalstand.report.paths import OVERVIEW, run_link
from evalstand.site.build import BuildOptions, build
from evalstand.site.builder import read_manifest
from evalstand.site.images import IMAGE_TYPES, OUR_ASSET, images_of, replace_images
from evalstand.site.scripts import SCRIPT_END, SCRIPT_START

_BODY = re.compile(rb"<body[^>]*>(.*)</body>", re.DOTALL)
_TITLE = re.compile(rb"<title>(.*?)</title>", re.DOTALL)
_HEAD = b"""\
<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src %(script_hash)s; \
style-src %(style_hash)s; img-src data:; media-src data:; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<meta name="referrer" content="no-referrer">
<meta http-equiv="x-dns-prefetch-control" content="off">
<title>%(title)s</title>
<link rel="icon" href="data:image/svg+xml;base64,%(icon)s">
<style>%(style)s</style>
</head>
"""


class _PageParts(NamedTuple):
    """What differs from one page's HTML to the next."""

    title: bytes
    body: bytes


def require_writable(file: Path) -> None:
    """Refuse to overwrite anything but a web page, so that a typing mistake cannot cost an eval file."""
    require_file_path(file)
    if file.is_file() and file.stat().st_size and file.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"{shown(file)} exists, and is no web page. Give the report a name such as report.html.")


def write_runs(project: Project, catalog: Catalog, run_ids: list[str], file: Path, *, with_sources: bool) -> None:
    """Write the report of some Runs alone, leaving nothing else behind. It opens at the Run, if there is only one."""
    with TemporaryDirectory(prefix="evalstand-") as folder:
        site = Path(folder) / "site"
        build(project, catalog, site, BuildOptions(run_ids=run_ids, with_sources=with_sources), is_shared=False)
        write_single_file(project, site, file, run_link(run_ids[0]) if len(run_ids) == 1 else OVERVIEW)


def write_single_file(project: Project, site: Path, file: Path, first: str = OVERVIEW) -> list[str]:
    """Write a site as one file, and return warnings of what it lacks. It opens at `first`, which needs no script."""
    images = images_of(site, project.site)
    addresses = {path: _data_address(source) for path, source in images.files.items()}
    file.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(file, _parts(site, first, addresses))
    return images.warnings


def _data_address(image: Path) -> str:
    return f"data:{IMAGE_TYPES[image.suffix.lower()]};base64,{b64encode(image.read_bytes()).decode()}"


def _parts(site: Path, first: str, images: Mapping[str, str]) -> Iterator[bytes]:
    """Yield the file piece by piece, so that it is never in memory whole. `images` are `data:` addresses, by path."""
    files = sorted(set(read_manifest(site).files()))
    assets = {Path(path).suffix: path for path in files if OUR_ASSET.fullmatch(path)}
    style = _inline(_with_images(site, assets[".css"], images))
    script = _inline((site / assets[".js"]).read_bytes())
    page = _page_parts(_with_images(site, first, images))
    yield _HEAD % {
        b"script_hash": _policy_hash(script),
        b"style_hash": _policy_hash(style),
        b"title": page.title,
        b"icon": b64encode((site / assets[".svg"]).read_bytes()),
        b"style": style,
    }
    yield b'<body data-first="%s">\n<div id="page">%s</div>\n' % (first.encode(), page.body)
    # A logo is on every page. So the templates only name each image, and static/page.js puts it in.
    names = {path: f"evalstand-image-{number}" for number, path in enumerate(images)}
    for path, name in names.items():
        yield f'<script type="text/plain" id="{name}">{images[path]}</script>\n'.encode()
    for path in files:
        if path.endswith(".html"):
            page = _page_parts(_with_images(site, path, names))
            yield b'<template data-path="%s"><title>%s</title>%s</template>\n' % (path.encode(), page.title, page.body)
        elif path.endswith(".js") and not path.startswith("assets/"):
            data = (site / path).read_bytes().removeprefix(SCRIPT_START).removesuffix(SCRIPT_END)
            yield b'<script type="application/json" data-path="%s">%s</script>\n' % (path.encode(), data)
    yield b"<script>%s</script>\n</body>\n</html>\n" % script


def _inline(code: bytes) -> bytes:
    """Return code that cannot close its element, with the line endings that a browser takes its hash with."""
    return b"\n".join(code.splitlines()).replace(b"</", rb"<\/")


def _policy_hash(code: bytes) -> bytes:
    """Return how a Content-Security-Policy allows one inline script or style sheet."""
    return b"'sha256-%s'" % b64encode(sha256(code).digest())


def _with_images(site: Path, path: str, addresses: Mapping[str, str]) -> bytes:
    """Return a page or a style sheet, with new addresses for its images."""
    data = (site / path).read_bytes()
    return replace_images(data.decode(), path, addresses.get).encode() if addresses else data


def _page_parts(html: bytes) -> _PageParts:
    title, body = _TITLE.search(html), _BODY.search(html)
    return _PageParts(title[1] if title else b"evalstand", body[1] if body else html)
