"""Render users' and models' Markdown as HTML that can load and run nothing."""

import re
from collections.abc import Mapping
from functools import cache, lru_cache
from html import escape
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from evalstand.report.formatting import inline_text

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

# Past these, some Markdown texts take seconds to render. They are shown as raw text only.
_MOST_CHARACTERS = 30_000
_MOST_PIPES = 600

_BLOCK_SIGN = re.compile(r"^ {0,3}(#{1,6} |[-*+] |\d{1,3}[.)] |> )", re.MULTILINE)
_EMPHASIS = re.compile(r"(?<!\S)[*_][^\W\d_][^*_\n]{0,200}[*_](?!\w)")


@lru_cache(maxsize=2)  # an output is often the text that was expected
def render_markdown(text: str) -> str | None:
    """Render a case's text. Return None if it shows no sign of being Markdown, or is too large to render."""
    if len(text) > _MOST_CHARACTERS or not _looks_like_markdown(text) or text.count("|") > _MOST_PIPES:
        return None
    return str(_parser(has_relative_links=False).render(text))


def render_document(text: str, links: Mapping[str, str]) -> str:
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
