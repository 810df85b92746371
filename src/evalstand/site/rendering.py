"""Render pages as HTML: with our templates and assets, or a project's own."""

import traceback
from base64 import b64encode
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from pickle import UnpicklingError
from typing import TYPE_CHECKING, Any

from evalstand.base.errors import UsageError
from evalstand.base.files import read_text, shown
from evalstand.base.sources import Source, digest, file_digest, fingerprint
from evalstand.report.blocks import Block, Page
from evalstand.report.formatting import visible
from evalstand.report.glossary import term_for
from evalstand.site.markdown import render_document

if TYPE_CHECKING:
    from jinja2 import BytecodeCache, Environment

_PACKAGE = Path(__file__).parent.parent
_STYLES = ("report.css", "charts.css", "cases.css", "labelling.css")
_SCRIPTS = (
    "dom.js",
    "filter.js",
    "shards.js",
    "values.js",
    "evidence.js",
    "attempt.js",
    "address.js",
    "panel.js",
    "grid.js",
    "cases.js",
    "columns.js",
    "sides.js",
    "label_store.js",
    "labelling.js",
    "statistics.js",
    "paired.js",
    "two_runs.js",
    "page.js",
)


# Our own files


def resource_folder(name: str) -> Path:
    """Return the folder `templates` or `static`. A wheel holds them inside the package, and a checkout at its root."""
    return _PACKAGE / name if (_PACKAGE / name).is_dir() else _PACKAGE.parent.parent / name


def _digest_files(files: list[Path]) -> str:
    return digest(b"\0".join(file.read_bytes() for file in sorted(files)))


@cache
def code_digest() -> str:
    """Return a digest of every module of evalstand, so that no edit of ours can leave a site out of date."""
    return _digest_files(list(_PACKAGE.rglob("*.py")))


@cache
def markdown_version() -> str:
    return fingerprint(_PACKAGE, Source("package", "markdown_it_py"))


def templates_digest(own: Path | None) -> str:
    """Return a digest of our templates, the project's `own`, and the versions of the libraries that render them."""
    digests = [_digest_files(list(resource_folder("templates").glob("*.html")))]
    digests += [fingerprint(_PACKAGE, Source("package", "jinja2")), markdown_version()]
    if own:
        digests.append(fingerprint(own, Source("glob", "*")))
    return digest(" ".join(digests).encode())


def assets(own: Path | None) -> dict[str, bytes]:
    """Return what every page loads, by name. A project's `custom.css` follows our styles."""
    static = resource_folder("static")
    icon = (static / "icon.svg").read_bytes()
    styles = [(static / name).read_bytes() for name in _STYLES]
    styles.append(b':root { --icon: url("data:image/svg+xml;base64,%s"); }\n' % b64encode(icon))
    if own and (own / "custom.css").is_file():
        styles.append(read_text(own / "custom.css").encode())
    script = b"\n".join((static / name).read_bytes() for name in _SCRIPTS)
    return {"report.css": b"\n".join(styles), "report.js": script, "icon.svg": icon}


# Pages


@dataclass(frozen=True)
class Look:
    """What all the pages of a site share."""

    assets: Mapping[str, str]  # each one's path in the site, by its own name
    menu: Mapping[str, str]  # each title, by its page's path
    templates: Path | None  # the project's own


def render_page(page: Page, look: Look) -> bytes:
    """Return a page's HTML. A fault in one of the project's own templates is a UsageError."""
    try:
        template = _templates(look.templates).get_template("page.html")
        html = template.render(page=page, assets=look.assets, menu=look.menu, root="../" * page.path.count("/"))
    except Exception as error:
        place = _place_in_templates(error, look.templates) if look.templates else None
        if place is None:
            raise
        raise UsageError(f"The template {place}: {type(error).__name__}: {error}") from None
    if not html.strip():
        raise UsageError(
            f"The template page.html in {shown(look.templates or '')} gives an empty page. "
            'Start it with {% extends "evalstand/page.html" %}, or remove it.'
        )
    return visible(html).encode()


def render_blocks(blocks: Iterable[Block]) -> bytes:
    """Return the HTML of some blocks that link to nothing, for the server to add to a page."""
    macros = _templates(None).get_template("blocks.html").make_module({"root": ""})
    return visible("".join(getattr(macros, type(block).__name__)(block) for block in blocks)).encode()


def _place_in_templates(error: Exception, folder: Path) -> str | None:
    """Return the last line of a template in `folder` that an error passed through, if there is one."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if Path(frame.filename).is_relative_to(folder) and frame.filename.endswith(".html"):
            return f"{shown(frame.filename)} line {frame.lineno}"
    return None


@cache
def _templates(own: Path | None) -> "Environment":
    """Load the templates. One of the project's `own` hides ours, which it can still extend as `evalstand/NAME`."""
    from jinja2 import ChoiceLoader, Environment, FileSystemLoader, FunctionLoader, PrefixLoader, StrictUndefined
    from markupsafe import Markup

    from evalstand.report.charts import layout

    def load_own(name: str) -> tuple[str, str, None] | None:
        if own is None or not (own / name).is_file():
            return None
        return read_text(own / name), str(own / name), None

    def href(link: str, root: str) -> str:
        return link if link.startswith(("https://", "http://")) else f"{root}{link}"

    def markdown(text: str, links: Mapping[str, str], root: str) -> Markup:
        return Markup(render_document(visible(text), {name: f"{root}{page}" for name, page in links.items()}))

    ours = FileSystemLoader(resource_folder("templates"))
    environment = Environment(
        loader=ChoiceLoader([FunctionLoader(load_own), ours, PrefixLoader({"evalstand": ours})]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
        bytecode_cache=None if own else _compiled_templates(),
        optimized=False,  # compiling takes longer than rendering
    )
    environment.filters |= {"kind": lambda block: type(block).__name__, "layout": layout, "href": href}
    environment.filters |= {"thousands": "{:,}".format, "across": "{:.2%}".format, "markdown": markdown}
    environment.filters["term"] = term_for
    return environment


def _compiled_templates() -> "BytecodeCache | None":
    """Return Jinja's cache of compiled templates, in the user's temporary folder. Compiling ours takes 0.1 s."""
    from jinja2 import FileSystemBytecodeCache

    class OptionalCache(FileSystemBytecodeCache):
        """A cache whose failure costs only time."""

        def load_bytecode(self, bucket: Any) -> None:
            with suppress(OSError, EOFError, UnpicklingError):
                super().load_bytecode(bucket)

        def dump_bytecode(self, bucket: Any) -> None:
            with suppress(OSError):
                super().dump_bytecode(bucket)

    try:
        return OptionalCache(pattern=f"evalstand-{file_digest(__file__)[:8]}-%s.cache")  # this file has the options
    except (OSError, RuntimeError):  # there is no temporary folder that only this user can write to
        return None
