"""Lay out a Chart: where its marks, ticks and labels go.

Every position is a share from 0 to 1 of the plot's width, or of its height from the top. templates/charts.html draws
them as SVG, at whatever size the page has room for.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from math import ceil, floor, hypot, log10
from typing import NamedTuple

from evalstand.report import formatting as fmt
from evalstand.report.blocks import Cell, Chart, Point, Series

_MOST_BAR_NAMES = 12  # on the x axis
_AXIS_CHARACTERS = 56  # that fit along the x axis on a phone
_LEAST_FITTED_RANGE = 0.01
_MOST_LABELLED = 60  # points. More are told apart by their tooltips
# Sizes in the smallest plot, which is a phone's.
_LINE_HEIGHT = 0.065
_CHARACTER_WIDTH = 0.03
_DOT_WIDTH, _DOT_HEIGHT = 0.04, 0.045
# Where a dot's number may stand, in steps from the dot, the nearest first.
_STEPS = sorted(((x, y) for x in range(-16, 17) for y in range(-16, 17)), key=lambda step: (hypot(*step), -step[0]))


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
    label: str = ""  # its name, or its number in the legend
    label_x: float = 0
    label_side: int = 0  # a name is right (1) or left (-1) of its dot. A number (0) is joined to it by a line


@dataclass(frozen=True)
class ChartLayout:
    """All that the template needs to draw a Chart."""

    x_ticks: Sequence[Tick]
    y_ticks: Sequence[Tick]
    marks: Sequence[Sequence[PlacedPoint]]  # by series
    bar_width: float
    zero: float  # the y that bars rise from
    legend: Sequence[Cell] = ()  # names that have no room in the plot. Each one's note is the number that stands for it


@dataclass(frozen=True)
class _XAxis:
    """The horizontal half of a layout."""

    positions: list[list[float]]  # of each point, by series
    ticks: list[Tick]
    band: float  # the width that each name has, or 0 on an axis of numbers
    legend: list[Cell] = field(default_factory=list)


class _Scale:
    """An axis that ends at round numbers. Unless it is fitted, it has zero, and a share's whole range."""

    def __init__(self, values: Sequence[float], unit: str, *, is_fitted: bool = False) -> None:
        is_fitted = is_fitted and max(values, default=0) - min(values, default=0) >= _LEAST_FITTED_RANGE
        covered = values if is_fitted else [0, *values]
        low, high = min(covered), max(covered)
        if (unit in ("percent", "score") and low >= 0 and high <= 1 and not is_fitted) or low == high:
            high, step = 1, 0.25
        else:
            step = _round_step((high - low) / 4)
            if all(type(value) is int for value in values) and not is_fitted:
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
            return f"{value * 100:g}%"
        if self._unit == "cost":
            is_in_cents = value % 1 and round(value, 2) == round(value, 9)
            return f"${value:,.2f}" if is_in_cents else f"${value:,g}"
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
    # Rates that are all near the top would leave their dots in a heap.
    y_scale = _Scale(values, chart.y_unit, is_fitted=chart.kind == "scatter" and chart.y_unit in ("percent", "score"))
    if chart.kind != "bars" and all(isinstance(point.x, int | float) for point in points):
        x_axis = _axis_of_numbers(chart)
    else:
        x_axis = _axis_of_names(chart)

    # The bars of one name stand side by side in its band. A histogram's nearly touch the next.
    bar_width = x_axis.band * (0.94 if chart.last_edge else 0.8) / max(len(chart.series), 1)
    marks = []
    for index, (series, xs) in enumerate(zip(chart.series, x_axis.positions, strict=True)):
        shift = (index - (len(chart.series) - 1) / 2) * bar_width if chart.kind == "bars" else 0
        marks.append(_place_series(chart, series, [x + shift for x in xs], y_scale))
    legend = x_axis.legend
    if chart.kind == "scatter" and sum(map(len, marks)) <= _MOST_LABELLED:
        every = [mark for placed in marks for mark in placed]
        labelled = _with_names(every, sides=(1, -1)) or _with_names(every, sides=(-1, 1))
        if labelled is None:
            # A point with no mark keeps its number, so that a name has the same one in each chart of a page.
            numbers = [str(at) for at, point in enumerate(points, len(legend) + 1) if point.y is not None]
            labelled = _with_numbers(every, numbers)
            legend = legend + [Cell(mark.point.label, mark.label, mark.point.link) for mark in labelled if mark.label]
        in_order = iter(labelled)
        marks = [list(islice(in_order, len(placed))) for placed in marks]
    return ChartLayout(
        x_ticks=x_axis.ticks,
        y_ticks=[Tick(1 - tick.at, tick.text) for tick in y_scale.ticks()],
        marks=marks,
        bar_width=bar_width,
        zero=1 - y_scale.position(0),
        legend=legend,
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


class _Box(NamedTuple):
    """The room that a dot or a label takes, around its middle."""

    x: float
    y: float
    width: float = _DOT_WIDTH
    height: float = _DOT_HEIGHT

    def is_free(self, taken: Sequence["_Box"]) -> bool:
        """Say whether it is inside the plot, or just above it, and clear of other boxes."""
        if not (self.width / 2 <= self.x <= 1 - self.width / 2 and 0 <= self.y <= 1 - self.height / 2):
            return False
        return all(
            2 * abs(self.x - other.x) >= self.width + other.width
            or 2 * abs(self.y - other.y) >= self.height + other.height
            for other in taken
        )


def _with_names(marks: Sequence[PlacedPoint], sides: Sequence[int]) -> list[PlacedPoint] | None:
    """Write each point's whole name beside its dot, on the first of `sides` that is free. None if one has no room."""
    taken, named = [_Box(mark.x, mark.y) for mark in marks], list(marks)
    for at, mark in enumerate(marks):
        if not mark.point.label:
            continue
        width = len(mark.point.label) * _CHARACTER_WIDTH
        boxes = {side: _Box(mark.x + side * (width / 2 + _DOT_WIDTH), mark.y, width, _LINE_HEIGHT) for side in sides}
        side = next((side for side, box in boxes.items() if box.is_free(taken)), None)
        if side is None:
            return None
        taken.append(boxes[side])
        named[at] = replace(mark, label=mark.point.label, label_x=mark.x, label_side=side)
    return named


def _with_numbers(marks: Sequence[PlacedPoint], numbers: Sequence[str]) -> list[PlacedPoint]:
    """Put a number in the nearest free place to each dot that has a name."""
    taken, numbered = [_Box(mark.x, mark.y) for mark in marks], list(marks)
    for at, (mark, number) in enumerate(zip(marks, numbers, strict=True)):
        if not mark.point.label:
            continue
        width = (len(number) + 0.5) * _CHARACTER_WIDTH
        boxes = (
            _Box(mark.x + x * _DOT_WIDTH / 2, mark.y + y * _LINE_HEIGHT / 2, width, _LINE_HEIGHT) for x, y in _STEPS
        )
        beside = (box for box in boxes if abs(box.x - mark.x) >= width / 2)  # not on the dot's own interval
        box = next((box for box in beside if box.is_free(taken)), _Box(mark.x, mark.y))
        taken.append(box)
        numbered[at] = replace(mark, label=number, label_x=box.x, label_y=box.y)
    return numbered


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
    if chart.last_edge:
        return _XAxis(positions, _edge_ticks(names, chart.last_edge, band), band)
    ticks = _name_ticks(names, chart.kind, band)
    if len(names) > _MOST_LABELLED or all(tick.text in names for tick in ticks):
        return _XAxis(positions, ticks, band)
    # Names that are cut may read alike, so the axis has numbers in their place.
    legend = [Cell(name, str(number)) for number, name in enumerate(names, 1)]
    return _XAxis(positions, _name_ticks([cell.note for cell in legend], chart.kind, band), band, legend)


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
