"""A custom page as JSON and back, so that the browser and the terminal draw the same blocks."""

from collections.abc import Iterable, Mapping
from dataclasses import fields
from math import isfinite
from numbers import Real
from typing import Any

from evalstand.base.errors import UsageError, choices
from evalstand.report import blocks
from evalstand.report.formatting import UNITS

_BLOCKS = (blocks.Heading, blocks.Text, blocks.Markdown, blocks.Figures, blocks.Table, blocks.Chart)
_PARTS = (blocks.Page, blocks.Links, blocks.Figure, blocks.Column, blocks.Cell, blocks.Series, blocks.Point)
_KINDS = {kind.__name__: kind for kind in (*_BLOCKS, *_PARTS)}
_CHARTS = ("bars", "line", "scatter")


def checked(given: Iterable[Any]) -> list[blocks.Block]:
    """A custom page's blocks. Text alone stands for a Text."""
    if isinstance(given, (str, *_BLOCKS)):
        given = [given]
    found = [blocks.Text(each) if isinstance(each, str) else each for each in given]
    for each in found:
        if not isinstance(each, _BLOCKS):
            names = ", ".join(kind.__name__ for kind in _BLOCKS)
            raise UsageError(f"A page holds a {type(each).__name__}, which is no block. The blocks are {names}.")
        if isinstance(each, blocks.Chart):
            _check_chart(each)
    return found


def _check_chart(chart: blocks.Chart) -> None:
    for value, known, noun in (
        (chart.kind, _CHARTS, "kinds"),
        (chart.x_unit, UNITS, "units"),
        (chart.y_unit, UNITS, "units"),
    ):
        if value not in known:
            raise UsageError(f"Chart {chart.title!r} has {value!r}. {choices(value, known, noun)}")
    for series in chart.series:
        if not isinstance(series, blocks.Series) or not all(isinstance(each, blocks.Point) for each in series.points):
            raise UsageError(f"Chart {chart.title!r} takes a list of Series, each with a list of Points.")
        for point in series.points:
            if not all(isinstance(y, Real) for y in [0 if point.y is None else point.y, *(point.interval or ())]):
                raise UsageError(f"Chart {chart.title!r} has a Point whose y is {point.y!r}. Give a number, or None.")


def to_data(value: Any) -> Any:
    kind = type(value)
    if _KINDS.get(kind.__name__) is kind:
        given = ((each, getattr(value, each.name)) for each in fields(value))
        parts = {f.name: str(part) if f.type is str else to_data(part) for f, part in given if part is not f.default}
        return {"type": kind.__name__, **parts}
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Real):
        return float(value) if isfinite(value) else None
    if isinstance(value, Mapping):
        return {str(name): str(text) for name, text in value.items()}
    return [to_data(each) for each in value] if isinstance(value, Iterable) else str(value)


def from_data(data: Any) -> Any:
    if type(data) is list:
        return [from_data(each) for each in data]
    if type(data) is dict and data.get("type") in _KINDS:
        return _KINDS[data["type"]](**{name: from_data(part) for name, part in data.items() if name != "type"})
    return data
