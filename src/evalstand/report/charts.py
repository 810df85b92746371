"""Lay out a Chart: where its marks, ticks and labels go.

Every position is a share from 0 to 1 of the plot's width, or of its height from the top. templates/charts.html draws
them as SVG, at whatever size the page has room for.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil, floor, log10

from evalstand.report import formatting as fmt
from evalstand.report.blocks import Chart, Point, Series

_MOST_BAR_NAMES = 12  # on the x axis
_AXIS_CHARACTERS = 56  # that fit along the x axis on a phone
_LABEL_HEIGHT = 0.1
_LABEL_WIDTH = 0.3


@dataclass(frozen=True)
class Tick:
    """A label on an axis."""

    at: float
    text: str


@dataclass(frozen=True)
class PlacedPoint:
    """A Point with its position in the plot."""

    point: Point
    x: float
    y: float
    bounds: tuple[float, float] | None  # the y of each end of its interval
    label_y: float
    title: str  # its tooltip


@dataclass(frozen=True)
class ChartLayout:
    """All that the template needs to draw a Chart."""

    x_ticks: Sequence[Tick]
    y_ticks: Sequence[Tick]
    marks: Sequence[Sequence[PlacedPoint]]  # by series
    bar_width: float
    zero: float  # the y that bars rise from


@dataclass(frozen=True)
class _XAxis:
    """The horizontal half of a layout."""

    positions: list[list[float]]  # of each point, by series
    ticks: list[Tick]
    band: float  # the width that each name has, or 0 on an axis of numbers


class _Scale:
    """An axis of numbers that includes zero and ends at round numbers."""

    def __init__(self, values: Sequence[float], unit: str) -> None:
        low, high = min([0, *values]), max([0, *values])
        if (unit in ("percent", "score") and low >= 0 and high <= 1) or low == high:
            high, step = 1, 0.25
        else:
            step = _round_step((high - low) / 4)
            if all(type(value) is int for value in values):
                step = max(step, 1)
        # The margins keep a rounding error from adding a step.
        first, last = floor(low / step + 1e-9), ceil(high / step - 1e-9)
        self._steps = [index * step for index in range(first, last + 1)]
        self._unit = unit

    def position(self, value: float) -> float:
        """Return how far along the axis a value is, from its low end."""
        return (value - self._steps[0]) / (self._steps[-1] - self._steps[0])

    def ticks(self) -> list[Tick]:
        return [Tick(self.position(value), self._label(value)) for value in self._steps]

    def _label(self, value: float) -> str:
        if self._unit == "percent":
            return f"{value:.0%}"
        if self._unit == "cost":
            return f"${value:,g}"
        return fmt.axis_duration(value) if self._unit == "duration" else fmt.number(value)


def _round_step(least: float) -> float:
    """Return the smallest step of 1, 2 or 5 times a power of ten that is at least `least`."""
    power = 10.0 ** floor(log10(least))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)


def x_text(chart: Chart, point: Point) -> str:
    if isinstance(point.x, str):
        return point.x
    return fmt.in_unit(point.x, chart.x_unit)


def y_text(chart: Chart, point: Point) -> str:
    """Format a point's value, with its interval if it has one."""
    return fmt.with_remarks(fmt.in_unit(point.y, chart.y_unit), fmt.interval(point.interval, chart.y_unit))


def layout(chart: Chart) -> ChartLayout:
    """Place a Chart's points and ticks. A point whose value is unknown keeps its room, and gets no mark."""
    points = [point for series in chart.series for point in series.points]
    values = [y for point in points for y in (point.y, *(point.interval or ())) if y is not None]
    y_scale = _Scale(values, chart.y_unit)
    if chart.kind != "bars" and all(isinstance(point.x, int | float) for point in points):
        x_axis = _axis_of_numbers(chart)
    else:
        x_axis = _axis_of_names(chart)

    # The bars of one name stand side by side in its band. A histogram's nearly touch the next.
    bar_width = x_axis.band * (0.94 if chart.last_edge else 0.8) / max(len(chart.series), 1)
    marks = []
    for index, (series, xs) in enumerate(zip(chart.series, x_axis.positions, strict=True)):
        shift = (index - (len(chart.series) - 1) / 2) * bar_width if chart.kind == "bars" else 0
        placed = _place_series(chart, series, [x + shift for x in xs], y_scale)
        marks.append(_with_labels_apart(placed) if chart.kind == "scatter" else placed)
    return ChartLayout(
        x_ticks=x_axis.ticks,
        y_ticks=[Tick(1 - tick.at, tick.text) for tick in y_scale.ticks()],
        marks=marks,
        bar_width=bar_width,
        zero=1 - y_scale.position(0),
    )


def _place_series(chart: Chart, series: Series, xs: Sequence[float], y_scale: _Scale) -> list[PlacedPoint]:
    """Place the points of a series whose values are known."""
    placed = []
    for point, x in zip(series.points, xs, strict=True):
        if point.y is None:
            continue
        y = 1 - y_scale.position(point.y)
        bounds = None
        if point.interval and len(point.interval) >= 2 and None not in point.interval[:2]:
            bounds = (1 - y_scale.position(point.interval[0]), 1 - y_scale.position(point.interval[1]))
        placed.append(PlacedPoint(point, x, y, bounds, label_y=y, title=_tooltip(chart, series, point)))
    return placed


def _tooltip(chart: Chart, series: Series, point: Point) -> str:
    series_name = series.name if len(chart.series) > 1 else ""
    name = fmt.joined(", ", series_name, point.label or x_text(chart, point))
    text = f"{name}: {y_text(chart, point)}"
    return f"{text} at {x_text(chart, point)}" if chart.kind == "scatter" else text


def _with_labels_apart(marks: list[PlacedPoint]) -> list[PlacedPoint]:
    """Push each label down until it clears the labels above it."""
    placed: list[PlacedPoint] = []
    for mark in sorted(marks, key=lambda mark: mark.y):
        clear = [other.label_y + _LABEL_HEIGHT for other in placed if abs(other.x - mark.x) < _LABEL_WIDTH]
        placed.append(replace(mark, label_y=max([mark.y, *clear])))
    return placed


def _axis_of_numbers(chart: Chart) -> _XAxis:
    xs = [point.x for series in chart.series for point in series.points if not isinstance(point.x, str)]
    scale = _Scale(xs, chart.x_unit)
    positions = [[scale.position(float(point.x)) for point in series.points] for series in chart.series]
    return _XAxis(positions, scale.ticks(), band=0)


def _axis_of_names(chart: Chart) -> _XAxis:
    """Give each name a band of equal width. Series share a name's band, but a name repeated in one gets another."""
    bands: dict[tuple[str, int], int] = {}  # the index of each, by its name and which occurrence of the name it is
    indexes_by_series = []
    for series in chart.series:
        seen: Counter[str] = Counter()
        indexes = []
        for point in series.points:
            name = x_text(chart, point)
            seen[name] += 1
            indexes.append(bands.setdefault((name, seen[name]), len(bands)))
        indexes_by_series.append(indexes)

    names = [name for name, _ in bands]
    band = 1 / max(len(names), 1)
    positions = [[(index + 0.5) * band for index in indexes] for indexes in indexes_by_series]
    ticks = _edge_ticks(names, chart.last_edge, band) if chart.last_edge else _name_ticks(names, chart.kind, band)
    return _XAxis(positions, ticks, band)


def _name_ticks(names: list[str], kind: str, band: float) -> list[Tick]:
    """Label the middle of as many bands as there is room for, counting back from the last."""
    if not names:
        return []
    longest = min(max(map(len, names)), 16)
    shown = min(len(names), _MOST_BAR_NAMES if kind == "bars" else _AXIS_CHARACTERS // (longest + 2))
    stride = ceil(len(names) / shown)
    room = max(_AXIS_CHARACTERS // shown, 7)
    return [
        Tick((index + 0.5) * band, name if len(name) <= room else f"{name[: room - 1]}…")
        for index, name in enumerate(names)
        if (len(names) - 1 - index) % stride == 0
    ]


def _edge_ticks(names: list[str], last_edge: str, band: float) -> list[Tick]:
    """Label up to six of the edges between a histogram's bars."""
    stride = ceil(len(names) / 5)
    return [Tick(index * band, edge) for index, edge in enumerate([*names, last_edge]) if index % stride == 0]
