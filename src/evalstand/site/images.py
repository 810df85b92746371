"""The images that a project's templates and style sheet refer to, and other files that were added to a site's folder.

An image gets into a site in one of two ways. A build copies it from the templates folder, or the user puts it in the
site's folder. `publish` and `--single-file` take both kinds along, and name every other added file.
"""

import html
import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from evalstand.base.files import read_text, shown
from evalstand.report import formatting as fmt
from evalstand.site.builder import MANIFEST, SiteFile, read_manifest

IMAGE_TYPES = {
    ".avif": "image/avif",
    ".bmp": "image/bmp",
    ".gif": "image/gif",
    ".ico": "image/x-icon",
    ".jpeg": "image/jpeg",
    ".jpg": "image/jpeg",
    ".png": "image/png",
    ".svg": "image/svg+xml",
    ".webp": "image/webp",
}
OUR_ASSET = re.compile(r"assets/\w+-[0-9a-f]{12}\.\w+")  # the style sheet, the script and the icon

_STYLE_SHEET = "assets/report.css"  # stands for where `custom.css` ends up
_MOST_NAMED = 10

# A result's text is escaped in a page, so only a template can have written one of these tags.
_TAG = re.compile(r"<(?:img|image|source|link)\b[^>]*>", re.IGNORECASE)
_ATTRIBUTE = re.compile(r"""(\s(src|srcset|href)\s*=\s*)("[^"]*"|'[^']*'|[^\s>]+)""", re.IGNORECASE)
_SRCSET_ADDRESS = re.compile(r"[^\s,]+")
_CSS_URL = re.compile(r"""url\(\s*("[^"]*"|'[^']*'|[^\s)]+)\s*\)""", re.IGNORECASE)
_CSS_COMMENT = re.compile(r"/\*.*?\*/", re.DOTALL)
_ROOT = re.compile(r"\{\{-?\s*root\s*-?\}\}")


def replace_images(text: str, path: str, replacement: Callable[[str], str | None]) -> str:
    """Rewrite the address of each local image in a page or a style sheet that lies at `path` in the site.

    `replacement` is given the image's path from the site's root. It returns a new address, or None to keep the old.
    """

    def new_address(address: str) -> str:
        image = _image_path(address, path)
        return (replacement(image) if image else None) or address

    def in_url(found: re.Match[str]) -> str:
        return found[0].replace(found[1].strip("\"'"), new_address(found[1].strip("\"'")))

    def in_attribute(found: re.Match[str]) -> str:
        start, name, value = found[1], found[2].lower(), html.unescape(found[3].strip("\"'"))
        new = _SRCSET_ADDRESS.sub(lambda word: new_address(word[0]), value) if name == "srcset" else new_address(value)
        return found[0] if new == value else f'{start}"{html.escape(new)}"'

    if path.endswith(".css"):
        return _CSS_URL.sub(in_url, text)
    return _TAG.sub(lambda tag: _ATTRIBUTE.sub(in_attribute, tag[0]), text)


def _image_path(address: str, referrer: str) -> str | None:
    """Return where an address leads, from the site's root. None if it is no image, or leads out of the site."""
    name = unquote(re.split("[?#]", address)[0].strip())
    if ":" in name or posixpath.splitext(name)[1].lower() not in IMAGE_TYPES:
        return None
    path = posixpath.normpath(posixpath.join(posixpath.dirname(referrer), name))
    return None if path.startswith(("/", ".")) else path


def _images_in(text: str, path: str) -> list[str]:
    found: list[str] = []
    replace_images(_CSS_COMMENT.sub("", text) if path.endswith(".css") else text, path, found.append)
    return found


def template_images(templates: Path | None) -> list[SiteFile]:
    """Return the images in the templates folder that its files refer to, each where the site needs it.

    `{{ root }}logo.png` in a template, and `url(logo.png)` in `custom.css`, both mean the folder's `logo.png`.
    """
    if templates is None:
        return []
    sources = {path: templates / path for path in _images_of_templates(templates)}
    if (templates / "custom.css").is_file():
        for path in _images_in(read_text(templates / "custom.css"), _STYLE_SHEET):
            sources[path] = templates / path.removeprefix("assets/")
    return [SiteFile(path, source.read_bytes()) for path, source in sorted(sources.items()) if source.is_file()]


def _images_of_templates(templates: Path) -> Iterator[str]:
    for template in templates.glob("*.html"):
        yield from _images_in(_ROOT.sub("", read_text(template)), template.name)


@dataclass
class SiteImages:
    """A project's images in a built site. Everything is named by its path from the site's root."""

    built: dict[str, Path] = field(default_factory=dict)  # those that the build copied
    added: dict[str, Path] = field(default_factory=dict)  # those that the user put there
    warnings: list[str] = field(default_factory=list)  # of images that are missing, and of files that stay behind

    @property
    def files(self) -> dict[str, Path]:
        return dict(sorted((self.built | self.added).items()))


def images_of(site: Path, default_site: Path) -> SiteImages:
    """Find the images that a built site refers to.

    A command may have built it out of sight, so what the user added to the project's `default_site` counts too.
    """
    listed = set(read_manifest(site).files())
    referred: set[str] = set()
    for path in listed:
        if path.endswith((".html", ".css")):
            referred.update(_images_in((site / path).read_text("utf-8"), path))

    images = SiteImages()
    for path in sorted(referred):
        if OUR_ASSET.fullmatch(path):
            continue
        source = next((folder / path for folder in (site, default_site) if (folder / path).is_file()), None)
        if source is None:
            images.warnings.append(f"The report refers to the image {path}, which is not in the templates folder.")
        elif path in listed:
            images.built[path] = source
        else:
            images.added[path] = source

    left_behind = sorted(set(_files_in(site)) - listed - referred - {MANIFEST})
    if left_behind:
        images.warnings.append(
            f"Left behind in {shown(site)}, as no part of the report: {fmt.some(left_behind, _MOST_NAMED)}."
        )
    return images


def _files_in(folder: Path) -> Iterator[str]:
    """Yield the path of every file below a folder, apart from hidden ones."""
    for file in folder.rglob("*"):
        path = file.relative_to(folder)
        if file.is_file() and not any(part.startswith(".") for part in path.parts):
            yield path.as_posix()
