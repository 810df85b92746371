"""Render pages as HTML: our templates and assets, a project's own, and Markdown that can load and run nothing."""

import re
import traceback
from base64 import b64encode
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from html import escape
from pathlib import Path
from pickle import UnpicklingError
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from evalstand.base.errors import UsageError
from evalstand.base.files import read_text, shown
from evalstand.base.sources import Source, digest, file_digest, fingerprint
from evalstand.report.blocks import Block, Page
from evalstand.report.formatting import inline_text, visible
from evalstand.report.glossary import term_for

if TYPE_CHECKING:
    from jinja2 import BytecodeCache, Environment
    from markdown_it import MarkdownIt

_PACKAGE = Path(__file__).parent.parent
_STYLES = ("report.css", "charts.css", "cases.css", "filter.css", "labelling.css")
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

# Past these, some Markdown texts take seconds to render. They are shown as raw text only.
_MOST_CHARACTERS = 30_000
_MOST_PIPES = 600

_BLOCK_SIGN = re.compile(r"^ {0,3}(#{1,6} |[-*+] |\d{1,3}[.)] |> )", re.MULTILINE)
_EMPHASIS = re.compile(r"(?<!\S)[*_][^\W\d_][^*_\n]{0,200}[*_](?!\w)")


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
        return Markup(_render_document(visible(text), {name: f"{root}{page}" for name, page in links.items()}))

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


# Markdown


@lru_cache(maxsize=2)  # an output is often the text that was expected
def render_markdown(text: str) -> str | None:
    """Render a case's text. Return None if it shows no sign of being Markdown, or is too large to render."""
    if len(text) > _MOST_CHARACTERS or not _looks_like_markdown(text) or text.count("|") > _MOST_PIPES:
        return None
    return str(_parser(has_relative_links=False).render(text))


def _render_document(text: str, links: Mapping[str, str]) -> str:
    """Render a note or a description. A relative link stays one only if `links` says where it leads."""
    if len(text) > 10 * _MOST_CHARACTERS or text.count("|") > 10 * _MOST_PIPES:
        return f"<pre>{escape(text)}</pre>"
    return str(_parser(has_relative_links=True).render(text, {"links": links, "ids": _titles(links)}))


def _titles(links: Mapping[str, str]) -> set[str]:
    """Return the id of a note's title, which is among its `links`, though it is no longer in its text."""
    return {_heading_id(name[1:]) for name in links if name.startswith("#")}


def _looks_like_markdown(text: str) -> bool:
    if "`" in text or "|" in text or "**" in text or "](" in text or "~~" in text:
        return True
    has_block = _BLOCK_SIGN.search(text) if "\n" in text else _BLOCK_SIGN.match(text)
    return bool(has_block or (("*" in text or "_" in text) and _EMPHASIS.search(text)))


def _is_web(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def _is_mail(url: str) -> bool:
    return url.lower().startswith("mailto:")


@cache
def _parser(*, has_relative_links: bool) -> "MarkdownIt":
    """Make a parser for untrusted text: it passes no HTML and no image, and links only to the web or to notes."""
    from markdown_it import MarkdownIt

    parser = MarkdownIt("js-default", {"maxNesting": 20, "breaks": not has_relative_links})
    parser.validateLink = lambda url: _is_web(url) or (has_relative_links and (":" not in url or _is_mail(url)))  # type: ignore[method-assign]
    parser.add_render_rule("link_open", _link)
    if has_relative_links:
        parser.add_render_rule("heading_open", _heading)
    else:
        parser.disable("reference")  # it would hide a model's list of sources
    for block in ("bullet_list_open", "ordered_list_open", "blockquote_open", "table_open"):
        parser.add_render_rule(block, _in_its_own_direction)
    parser.add_render_rule("image", _image_as_text)
    for cell in ("th_open", "td_open"):
        parser.add_render_rule(cell, _aligned_by_class)
    return parser


def _link(renderer: Any, tokens: Any, index: int, options: Any, env: Any) -> Any:
    """Render a link. One that leads to neither the web nor a page of the site loses its target."""
    token = tokens[index]
    if _is_web(token.attrs["href"]):
        token.attrSet("rel", "noopener noreferrer nofollow")
    elif not _is_mail(token.attrs["href"]):
        name, _, heading = unquote(token.attrs.pop("href")).partition("#")
        page = env["links"].get(name.removeprefix("./"), "")
        if page or not name:
            is_top = not heading or (not name and _heading_id(heading) in _titles(env["links"]))
            token.attrSet("href", (page or "#") if is_top else f"{page}#{_heading_id(heading)}")
    return renderer.renderToken(tokens, index, options, env)


def _heading(renderer: Any, tokens: Any, index: int, options: Any, env: Any) -> Any:
    """Give a heading its id. One that is repeated gets `-1`, `-2` and so on, as on GitHub."""
    name = unique = _heading_id(inline_text(tokens[index + 1]))
    repeats = 0
    while unique in env["ids"]:
        repeats += 1
        unique = f"{name}-{repeats}"
    env["ids"].add(unique)
    tokens[index].attrSet("id", unique)
    return renderer.renderToken(tokens, index, options, env)


def _heading_id(title: str) -> str:
    """Return a heading's id as GitHub makes it, after a prefix that none of the page's own ids has."""
    return "h-" + re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")


def _in_its_own_direction(renderer: Any, tokens: Any, index: int, options: Any, env: Any) -> Any:
    """Have a list, a quotation or a table run from the right if its text does. An inner one follows the outer."""
    if tokens[index].level == 0:
        tokens[index].attrSet("dir", "auto")
    return renderer.renderToken(tokens, index, options, env)


def _image_as_text(renderer: Any, tokens: Any, index: int, options: Any, env: Any) -> str:
    return escape(f"![{tokens[index].content}]({tokens[index].attrs['src']})")


def _aligned_by_class(renderer: Any, tokens: Any, index: int, options: Any, env: Any) -> Any:
    """Align a table's cell with a class, since the pages' Content-Security-Policy forbids `style` attributes."""
    if style := tokens[index].attrs.pop("style", None):
        tokens[index].attrSet("class", style.replace("text-align:", "align-"))
    return renderer.renderToken(tokens, index, options, env)
