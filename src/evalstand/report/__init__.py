"""Turn results into pages of blocks, with pure functions. The names exported here are those that custom reports use.

`pages/` makes the built-in pages out of `blocks`, with the help of `tables`, `cases` and `formatting`. The site
renders them as HTML, the terminal as text, and `ci` as Markdown.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evalstand.report.blocks import (
        Cell,
        Chart,
        Figure,
        Figures,
        Heading,
        Markdown,
        Page,
        Point,
        Series,
        Table,
        Text,
    )
    from evalstand.report.custom import MEAN_SCORE, PASS_RATE, Attempt, Calculation, Measure, PageFamily
    from evalstand.report.custom import CustomSample as Sample
    from evalstand.report.exporting import load

__all__ = [
    "MEAN_SCORE",
    "PASS_RATE",
    "Attempt",
    "Calculation",
    "Cell",
    "Chart",
    "Figure",
    "Figures",
    "Heading",
    "Markdown",
    "Measure",
    "Page",
    "PageFamily",
    "Point",
    "Sample",
    "Series",
    "Table",
    "Text",
    "load",
]


def __getattr__(name: str) -> Any:
    """Import a public name on first use, since every command passes through this package."""
    if name not in __all__:
        raise AttributeError(f"module 'evalstand.report' has no attribute {name!r}")
    if name == "load":
        from evalstand.report.exporting import load

        return load

    from evalstand.report import blocks

    if hasattr(blocks, name):
        return getattr(blocks, name)

    from evalstand.report import custom

    return custom.CustomSample if name == "Sample" else getattr(custom, name)
