"""The blocks that a page is made of, and their JSON form.

A block says what to show and not how, so the same page renders as HTML, as terminal text and as Markdown. Its text
is plain text. The names of these classes and their fields are fixed: custom reports and templates use them, and they
are written into a custom page's JSON.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from math import isfinite
from numbers import Real
from os import PathLike
from typing import Any, NamedTuple, TypeAlias, TypedDict

from evalstand.base.classes import quick_dataclass
from evalstand.base.errors import UsageError, choices
from evalstand.report import formatting as fmt
from evalstand.results.documents import StatusCounts
from evalstand.results.json_data import jsonable

# A custom report may give a block anything. It is checked as the block is made, so that a message has the user's line.


def _listed(given: Any, kind: type, takes: str) -> list[Any]:
    """Return the items of a list or a generator, all of which must be of one kind. `takes` says so to the user."""
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise UsageError(f"{takes}, but was given one {type(given).__name__}. Put it in brackets: [...].")
    items = list(given)
    for item in items:
        if not isinstance(item, kind):
            raise UsageError(f"{takes}, but one of them is of the type {type(item).__name__}.")
    return items


def _check_link(link: Any) -> None:
    if link is not None and not isinstance(link, str | PathLike):
        raise UsageError(f"A link is text, such as `attempt.link`, but this one is of the type {type(link).__name__}.")


# Text and figures


@dataclass(frozen=True)
class Heading:
    """The title of a section, with an optional line under it."""

    text: str
    note: str = ""


@dataclass(frozen=True)
class Text:
    """A paragraph."""

    text: str
    style: str = "plain"  # or "lead", the answer in a sentence; or "note"


@dataclass(frozen=True)
class Markdown:
    """The one block whose text is formatted. It can hold no HTML and load nothing."""

    text: str
    links: Mapping[str, str] = field(default_factory=dict)  # the page that each relative link leads to


@quick_dataclass(frozen=True)
class Notice:
    """A box that lists what is missing, stale or damaged."""

    title: str
    lines: Sequence[str]


@dataclass(frozen=True)
class Figure:
    """One formatted number, with its label."""

    label: str
    value: str
    note: str = ""


@dataclass(frozen=True)
class Figures:
    """A row of headline numbers."""

    figures: Sequence[Figure]

    def __post_init__(self) -> None:
        takes = "Figures takes a list of Figures, such as `measure.figure()` makes"
        vars(self).update(figures=_listed(self.figures, Figure, takes))


@quick_dataclass(frozen=True)
class Counts:
    """How many slots have each status."""

    counts: StatusCounts


@quick_dataclass(frozen=True)
class PatchLine:
    """A line of a unified diff, with the stretch of it that differs from the line that it is paired with."""

    text: str
    start: int = 0
    stop: int = 0


@quick_dataclass(frozen=True)
class Patch:
    """The diff of a file or a param."""

    title: str
    lines: Sequence[PatchLine]


# Tables


@quick_dataclass(frozen=True)
class Estimate:
    """A value and its interval, each as a position from 0 to 1 on its column's axis."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Cell:
    """One cell of a Table, or one link in a list of them."""

    text: str = ""
    note: str = ""
    link: str | None = None  # from the site's root
    shade: float | None = None  # from 0 to 1
    interval: str = ""
    estimate: Estimate | None = None
    counts: Counts | None = None
    verdict: str = ""  # "better", "worse" or "inconclusive", for its shape and colour

    def __post_init__(self) -> None:
        _check_link(self.link)


@quick_dataclass(frozen=True)
class Column:
    """The head of a Table's column, whose `kind` decides how its cells are drawn.

    "text" and "prose" may be shortened to fit. "id", "word", "rank", "number" and "status" never are. "counts" holds
    Counts, and "chart" holds Estimates.
    """

    title: str
    kind: str = "text"
    is_optional: bool = False  # left out where there is no room
    axis: Sequence[str] = ()  # a chart's labels, evenly spaced from 0 to 1
    may_move: bool = False  # never shortened, but put under its row where there is no room


@dataclass(frozen=True, init=False)
class Table:
    """Rows of cells. A column may be given as its title alone, and a cell as its value alone."""

    columns: Sequence[Column]
    rows: Sequence[Sequence[Cell]]
    folded: str = ""  # a title behind which a browser folds the table

    def __init__(self, columns: Iterable[Any], rows: Iterable[Iterable[Any]], folded: str = "") -> None:
        heads = _listed(columns, object, "A Table takes a list of columns")
        rows = [_listed(row, object, "Each row of a Table is a list of cells") for row in rows]
        cells = [[_as_cell(value) for value in row] for row in rows]
        for number, row in enumerate(cells, 1):
            if len(row) != len(heads):
                raise UsageError(f"Row {number} of a Table has {len(row)} cells, but there are {len(heads)} columns.")
        for index, head in enumerate(heads):
            if not isinstance(head, Column):
                # The first column names the rows, even if it does so with numbers.
                is_number = index > 0 and all(_LOOKS_LIKE_NUMBER.fullmatch(row[index].text) for row in cells)
                heads[index] = Column(_as_cell(head).text, "number" if is_number else "text")
        vars(self).update(columns=heads, rows=cells, folded=folded)  # a frozen dataclass refuses assignment


_LOOKS_LIKE_NUMBER = re.compile(r"[-+<$]*([\d,.e+-]+ ?(%|m?s)?)?")


def _as_cell(value: Any) -> Cell:
    """Turn whatever a report put in a Table into a Cell whose text is a string."""
    if isinstance(value, Cell):
        return value if type(value.text) is str else replace(value, text=_as_cell(value.text).text)
    if hasattr(value, "cell"):  # a Measure
        return _as_cell(value.cell())
    if type(value) is int:
        return Cell(f"{value:,}")
    if value is None:
        return Cell(fmt.UNKNOWN)
    if isinstance(value, float):
        return Cell(fmt.number(value) if isfinite(value) else fmt.UNKNOWN)
    if type(value) in (list, dict):
        return Cell(fmt.value_text(jsonable(value, set()), indent=None))
    return Cell(str(value))


@quick_dataclass(frozen=True)
class Links:
    """A line of links to other pages. The terminal leaves it out."""

    cells: Sequence[Cell]


# Charts

_CHART_KINDS = ("bars", "line", "scatter")


@dataclass(frozen=True)
class Point:
    """One bar or dot of a Chart."""

    x: float | str  # a name, or a number
    y: float | None  # None is unknown, and is not drawn
    interval: Sequence[float] | None = None
    label: str = ""
    link: str | None = None
    is_hollow: bool = False
    apart: str = ""  # why it is left off its series' line, which is written beside it

    def __post_init__(self) -> None:
        _check_link(self.link)
        if self.y is not None and not isinstance(self.y, Real):
            raise UsageError(f"A Point's y is {self.y!r}. Give a number, or None.")
        if self.interval is not None:
            bounds = _listed(self.interval, Real, "A Point's interval is a list of two numbers")
            vars(self).update(interval=bounds if all(map(isfinite, bounds)) else None)


@dataclass(frozen=True)
class Series:
    """The Points that share a name and a colour."""

    name: str
    points: Sequence[Point]

    def __post_init__(self) -> None:
        vars(self).update(points=_listed(self.points, Point, "A Series takes a list of Points"))


@dataclass(frozen=True)
class Chart:
    """A bar, line or scatter chart. The terminal shows it as a table of bars."""

    title: str
    series: Sequence[Series]
    kind: str = "bars"  # or "line" or "scatter"
    x_label: str = ""
    y_label: str = ""
    x_unit: str = "number"  # or "percent", "score", "cost" or "duration"
    y_unit: str = "number"
    note: str = ""
    last_edge: str = ""  # for a histogram, whose bars are each named after the edge that they start at

    def __post_init__(self) -> None:
        vars(self).update(series=_listed(self.series, Series, f"Chart {self.title!r} takes a list of Series"))
        if self.kind not in _CHART_KINDS:
            raise UsageError(f"Chart {self.title!r} has {self.kind!r}. {choices(self.kind, _CHART_KINDS, 'kinds')}")
        for unit in (self.x_unit, self.y_unit):
            if unit not in fmt.UNITS:
                raise UsageError(f"Chart {self.title!r} has {unit!r}. {choices(unit, fmt.UNITS, 'units')}")


@quick_dataclass(frozen=True)
class Pictures:
    """Charts side by side. They draw what a table already says, so the terminal leaves them out."""

    charts: Sequence[Chart]


# A Run's cases


class ScoreCell(NamedTuple):
    """What one scorer made of a case."""

    scorer: str
    text: str
    verdict: str


@quick_dataclass(slots=True)  # not frozen, which would make each of a million rows several times slower to make
class CaseRow:
    """One slot in a case table. Texts are ready to show, and numbers are there to sort by.

    Each field is also a column of the script that static/shards.js reads.
    """

    ordinal: int
    case: str
    eval: str
    status: str
    marks: str  # such as "carried, retried"
    is_failure: bool
    input: str = ""
    expected: str = ""
    output: str = ""
    score: str = "-"
    score_value: float | None = None
    latency: str = "-"
    latency_value: float | None = None
    cost: str = "-"
    cost_value: float | None = None
    cells: Sequence[str] = ()  # those of the Eval's own columns
    locator: str = ""
    scores: Sequence[ScoreCell] = ()
    group: int | None = None  # the ordinal of its case's first repeat, where there are several
    group_note: str = ""
    is_flaky: bool = False


class ShardScripts(TypedDict):
    """Where a browser finds one shard of a Run: the paths of its two scripts and of its JSON."""

    rows: str
    details: str
    json: str
    start: int  # the ordinal of its first slot


class CsvDownload(TypedDict):
    """The file that a browser can save a case table as."""

    name: str
    head: list[str]


@quick_dataclass(frozen=True)
class Cases:
    """A Run's case table: its first rows, and in a browser the scripts that hold them all."""

    rows: Sequence[CaseRow]
    total: int
    counts: StatusCounts
    shows_eval: bool
    shows_cost: bool
    shows_texts: bool
    has_flaky: bool
    columns: Sequence[str]  # the titles of the Evals' own columns
    scripts: Sequence[ShardScripts] = ()
    csv: CsvDownload | None = None
    scorers: Sequence[str] = ()  # those that have a column in a browser
    labels: str = ""  # the path of the script that holds people's labels, if there are any


# Cases side by side


@quick_dataclass(frozen=True)
class SideCell:
    """What one Experiment or Run made of a case."""

    status: str
    note: str
    output: str


@quick_dataclass(frozen=True)
class SideRow:
    """One case, with a cell for each Experiment or Run."""

    case: str
    eval: str
    input: str
    expected: str
    cells: Sequence[SideCell]


@quick_dataclass(frozen=True)
class Filter:
    """A button that keeps some of the rows, with how many it keeps."""

    key: str
    title: str
    count: int


@quick_dataclass(frozen=True)
class Sides:
    """Cases with a column for each Experiment or Run: the first rows, and the script that points to them all."""

    titles: Sequence[str]
    rows: Sequence[SideRow]
    filters: Sequence[Filter]  # the first is on at the start
    shows_eval: bool
    shows_texts: bool
    script: str


# Labelling


@dataclass(frozen=True)
class Labelling:
    """Outputs to label in a browser: the script of each Eval's."""

    scripts: Sequence[str]


@dataclass(frozen=True)
class RunChoice:
    """A Run that can be chosen for a comparison."""

    id: str
    title: str
    script: str  # of its cases' values. It is empty where the page needs none, or the site lacks them


@dataclass(frozen=True)
class TwoRuns:
    """A choice of two Runs. With `cases` the browser compares them in place, and otherwise it links to `page`."""

    runs: Mapping[str, Sequence[RunChoice]]  # by Experiment
    a: str  # the ids that are chosen at the start
    b: str
    page: str
    cases: Sides | None = None  # the table of changed cases, empty
    built: Sequence[str] = ()  # the keys of the comparisons that have a page of their own


# Pages

Block: TypeAlias = (
    Heading
    | Text
    | Markdown
    | Notice
    | Figures
    | Counts
    | Table
    | Chart
    | Pictures
    | Links
    | Cases
    | Sides
    | TwoRuns
    | Labelling
    | Patch
)


@dataclass(frozen=True)
class Page:
    """A title and its blocks, from top to bottom."""

    title: str
    blocks: Sequence[Block]
    facts: Sequence[str] = ()  # a line under the title
    path: str = ""
    section: str = ""  # the path of the page in the menu that it belongs under, if not its own
    aside: Sequence[Cell] = ()  # a list of links beside it

    def __post_init__(self) -> None:
        vars(self).update(facts=_listed(self.facts, object, "A Page's facts are a list of texts"))
        if isinstance(self.blocks, list | tuple):  # a generator is checked when it is read
            for block in self.blocks:
                check_block(block, Block, self.title)


def check_block(item: object, allowed: Any, page_title: str) -> None:
    """Refuse what is neither a string nor of an `allowed` class."""
    if not isinstance(item, str) and not isinstance(item, allowed):
        names = ", ".join(cls.__name__ for cls in CUSTOM_BLOCKS)
        raise UsageError(
            f"The page {page_title!r} holds a value of the type {type(item).__name__}, which is no block. "
            f"The blocks are {names}."
        )


# A custom page or a note is stored as JSON, so that the browser and the terminal draw the same blocks.

CUSTOM_BLOCKS = (Heading, Text, Markdown, Figures, Table, Chart)  # those that a custom page may hold
_STORED_CLASSES = {cls.__name__: cls for cls in (*CUSTOM_BLOCKS, Page, Links, Figure, Column, Cell, Series, Point)}


def to_data(value: Any) -> Any:
    """Convert a Page, or any part of one, to JSON data. A report may have put any value in any field."""
    if _STORED_CLASSES.get(type(value).__name__) is type(value):
        return _object_data(value)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Real):
        return float(value) if isfinite(value) else None
    if isinstance(value, Mapping):
        return {str(name): str(text) for name, text in value.items()}
    if isinstance(value, Iterable):
        return [to_data(item) for item in value]
    return str(value)


def _object_data(block: Any) -> dict[str, Any]:
    """Return the class's name as `type`, and each field that is not at its default."""
    data = {"type": type(block).__name__}
    for declared in fields(block):
        value = getattr(block, declared.name)
        if value is not declared.default:
            data[declared.name] = str(value) if declared.type is str else to_data(value)
    return data


def from_data(data: Any) -> Any:
    """Rebuild what `to_data` converted."""
    if type(data) is list:
        return [from_data(item) for item in data]
    if type(data) is dict and data.get("type") in _STORED_CLASSES:
        given = {name: from_data(value) for name, value in data.items() if name != "type"}
        return _STORED_CLASSES[data["type"]](**given)
    return data
