"""A ReportExecution as files."""

import traceback
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from evalstand.base.errors import UsageError
from evalstand.base.files import read_text, shown
from evalstand.report.blocks import ReportExecution
from evalstand.report.formatting import visible
from evalstand.results.json_data import json_bytes
from evalstand.site.resources import resource_folder

if TYPE_CHECKING:
    from jinja2 import Environment


@dataclass(frozen=True)
class Look:
    """What all the pages of a site share."""

    assets: Mapping[str, str]  # each one's path in the site, by its own name
    menu: Mapping[str, str]  # each title, by its page's path
    templates: Path | None  # the project's own


def render_documents(execution: ReportExecution) -> Iterator[tuple[str, bytes]]:
    return ((path, json_bytes(document) + b"\n") for path, document in execution.documents)


def render_pages(execution: ReportExecution, look: Look) -> Iterator[tuple[str, bytes]]:
    for page in execution.pages:
        try:
            template = _templates(look.templates).get_template("page.html")
            html = template.render(page=page, assets=look.assets, menu=look.menu, root="../" * page.path.count("/"))
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            own = [
                each
                for each in frames
                if look.templates
                and Path(each.filename).is_relative_to(look.templates)
                and each.filename.endswith(".html")
            ]
            if not own:
                raise
            place = f"{shown(own[-1].filename)} line {own[-1].lineno}"
            raise UsageError(f"The template {place}: {type(error).__name__}: {error}") from None
        if not html.strip():
            raise UsageError(
                f"The template page.html in {shown(look.templates or '')} gives an empty page. "
                'Start it with {% extends "evalstand/page.html" %}, or remove it.'
            )
        yield page.path, visible(html).encode()


@cache
def _templates(own: Path | None) -> "Environment":
    """A project's template hides ours of the same name, which it can still extend as `evalstand/NAME`."""
    from jinja2 import ChoiceLoader, Environment, FileSystemLoader, FunctionLoader, PrefixLoader, StrictUndefined
    from markupsafe import Markup

    from evalstand.report.charts import layout
    from evalstand.site.markdown import render_document

    def load_own(name: str) -> tuple[str, str, None] | None:
        return (read_text(own / name), str(own / name), None) if own and (own / name).is_file() else None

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
        optimized=False,  # compiling takes longer than rendering
    )
    environment.filters |= {"kind": lambda block: type(block).__name__, "layout": layout, "href": href}
    environment.filters |= {"thousands": "{:,}".format, "across": "{:.2%}".format, "markdown": markdown}
    return environment
