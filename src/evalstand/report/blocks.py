"""What a page is made of. Each block renders to HTML, JSON and the terminal alike, and its text is plain text."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import isfinite
from typing import Any, TypeAlias

from evalstand.base.errors import UsageError
from evalstand.report import formatting as fmt
from evalstand.results.json_data import jsonable


@dataclass(frozen=True)
class Heading:
    text: str
    note: str = ""


@dataclass(frozen=True)
class Text:
    text: str
    style: str = "plain"  # or "lead", the answer in a sentence; or "note"


@dataclass(frozen=True)
class Markdown:
    """The one block whose text is formatted. It can hold no HTML and load nothing."""

    text: str
    links: Mapping[str, str] = field(default_factory=dict)  # the page that each relative link leads to


@dataclass(frozen=True)
class Notice:
    """Something that is missing, stale or damaged."""

    title: str
    lines: Sequence[str]


@dataclass(frozen=True)
class Figure:
    label: str
    value: str
    note: str = ""


@dataclass(frozen=True)
class Figures:
    figures: Sequence[Figure]


@dataclass(frozen=True)
class Counts:
    """How many slots have each status."""

    counts: Mapping[str, int]


@dataclass(frozen=True)
class Estimate:
    """A value and its interval, each as a place from 0 to 1 on its column's axis."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Cell:
    text: str = ""
    note: str = ""
    link: str | None = None  # from the site's root
    shade: float | None = None  # from 0 to 1
    interval: str = ""
    estimate: Estimate | None = None
    counts: Counts | None = None
    verdict: str = ""  # "better", "worse" or "inconclusive", for its shape and colour


@dataclass(frozen=True)
class Column:
    title: str
    # "text" and "prose" may be shortened; "id", "word", "rank", "number" and "status" never are; "counts" holds Counts,
    # and "chart" Estimates.
    kind: str = "text"
    is_optional: bool = False  # left out where there is no room
    axis: Sequence[str] = ()  # a chart's labels, evenly spaced from 0 to 1


@dataclass(frozen=True, init=False)
class Table:
    """A column may be given as its title alone, and a cell as its value alone."""

    columns: Sequence[Column]
    rows: Sequence[Sequence[Cell]]
    folded: str = ""  # a title behind which a browser folds the table

    def __init__(self, columns: Iterable[Any], rows: Iterable[Iterable[Any]], folded: str = "") -> None:
        heads, cells = list(columns), [[*map(_as_cell, row)] for row in rows]
        for number, row in enumerate(cells, 1):
            if len(row) != len(heads):
                raise UsageError(f"Row {number} of a Table has {len(row)} cells, but there are {len(heads)} columns.")
        for at, head in enumerate(heads):
            if not isinstance(head, Column):
                is_number = all(_FIGURE.fullmatch(row[at].text) for row in cells)
                heads[at] = Column(_as_cell(head).text, "number" if is_number and at else "text")
        vars(self).update(columns=heads, rows=cells, folded=folded)


_FIGURE = re.compile(r"[-+<$]*([\d,.e+-]+ ?(%|m?s)?)?")


def _as_cell(value: Any) -> Cell:
    if isinstance(value, Cell):
        return value if type(value.text) is str else replace(value, text=_as_cell(value.text).text)
    if hasattr(value, "cell"):  # a Measure
        return _as_cell(value.cell())
    if type(value) is int:
        return Cell(f"{value:,}")
    if value is None or isinstance(value, float):
        return Cell(fmt.number(value if value is not None and isfinite(value) else None))
    return Cell(fmt.value_text(jsonable(value, set()), indent=None) if type(value) in (list, dict) else str(value))


@dataclass(frozen=True)
class Point:
    x: float | str  # a name, or a number
    y: float | None  # None is unknown, and is not drawn
    interval: Sequence[float] | None = None
    label: str = ""
    link: str | None = None
    is_hollow: bool = False


@dataclass(frozen=True)
class Series:
    name: str
    points: Sequence[Point]

    def __post_init__(self) -> None:
        vars(self).update(points=list(self.points))  # it may be a generator


@dataclass(frozen=True)
class Chart:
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
        vars(self).update(series=list(self.series))


@dataclass(frozen=True)
class Pictures:
    """Charts side by side. They draw what a table already says, so the terminal leaves them out."""

    charts: Sequence[Chart]


@dataclass(frozen=True)
class Links:
    cells: Sequence[Cell]


@dataclass(slots=True)  # not frozen, which would make each of a million rows several times slower to make
class CaseRow:
    """One slot in a case table. Texts are ready to show, and numbers are there to sort by."""

    ordinal: int
    case: str
    eval: str
    status: str
    marks: str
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
    cells: Sequence[str] = ()
    locator: str = ""
    causes: str = ""  # the key of each cause of its errors
    group: int | None = None  # the ordinal of its case's first repeat, where there are several
    group_note: str = ""
    is_flaky: bool = False


@dataclass(frozen=True)
class Cases:
    """A Run's case table: its first rows, and in a browser the scripts that hold them all."""

    rows: Sequence[CaseRow]
    total: int
    counts: Mapping[str, int]
    shows_eval: bool
    shows_cost: bool
    shows_texts: bool
    has_flaky: bool
    columns: Sequence[str]
    scripts: Sequence[Mapping[str, Any]] = ()
    csv: Mapping[str, Any] | None = None  # the name and the head of the file that it can be saved as


@dataclass(frozen=True)
class SideCell:
    status: str
    note: str
    output: str


@dataclass(frozen=True)
class SideRow:
    case: str
    eval: str
    input: str
    expected: str
    cells: Sequence[SideCell]


@dataclass(frozen=True)
class Filter:
    key: str
    title: str
    count: int


@dataclass(frozen=True)
class Sides:
    """Cases with a column for each Experiment or Run: the first rows, and the script that points to them all."""

    titles: Sequence[str]
    rows: Sequence[SideRow]
    filters: Sequence[Filter]  # the first is on at the start
    shows_eval: bool
    shows_texts: bool
    script: str


Block: TypeAlias = (
    Heading | Text | Markdown | Notice | Figures | Counts | Table | Chart | Pictures | Links | Cases | Sides
)


@dataclass(frozen=True)
class Page:
    title: str
    blocks: Sequence[Block]
    facts: Sequence[str] = ()  # a line under the title
    path: str = ""
    section: str = ""  # the path of the page in the menu that it belongs under, if not its own
    aside: Sequence[Cell] = ()  # a list of links beside it


@dataclass(frozen=True)
class ReportExecution:
    """All that a renderer is given for one target: finished values, with no reader, path on disk or deferred I/O."""

    documents: Sequence[tuple[str, Any]] = ()
    pages: Sequence[Page] = ()
