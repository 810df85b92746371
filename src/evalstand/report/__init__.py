"""From Attempts to figures and pages, in pure functions. The names here are those of custom reports."""

from importlib import import_module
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
    from evalstand.report.custom import MEAN_SCORE, PASS_RATE, Attempt, Calculation, Measure, PageFamily, Sample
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
    """Each is imported on first use, since every command passes through this package."""
    if name not in __all__:
        raise AttributeError(f"module 'evalstand.report' has no attribute {name!r}")
    if name == "load":
        return import_module("evalstand.report.exporting").load
    blocks = import_module("evalstand.report.blocks")
    return getattr(blocks if hasattr(blocks, name) else import_module("evalstand.report.custom"), name)
