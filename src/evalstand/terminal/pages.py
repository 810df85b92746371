"""Render a Page's blocks as lines of text, with each table fitted to the screen."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from evalstand.report import formatting as fmt
from evalstand.report.blocks import (
    Block,
    Cases,
    Cell,
    Chart,
    Column,
    Counts,
    Figure,
    Figures,
    Heading,
    Labelling,
    Links,
    Markdown,
    Notice,
    Page,
    Patch,
    Pictures,
    Sides,
    Table,
    Text,
    TwoRuns,
)
from evalstand.report.tables import FilledColumn, table_of
from evalstand.terminal.text import Screen, line, lines, padded, patch_line, status_text, width, wrapped

_TEXT_STYLES = {"lead": "bold", "note": "dim"}
_LONGEST_BAR = 20  # characters
_GAP = "  "  # between columns
_NARROWEST_TEXT = 12


def page_lines(page: Page, screen: Screen) -> Iterator[str]:
    yield screen.styled(line(page.title), "bold")
    yield from wrapped(" · ".join(page.facts), screen, style="dim")
    yield from blocks_lines(page.blocks, screen)


def blocks_lines(blocks: Iterable[Block], screen: Screen) -> Iterator[str]:
    """Render blocks with an empty line before each, unless it follows a heading. Some are only for a browser."""
    follows_heading = False
    for block in blocks:
        if isinstance(block, Pictures | Links | Sides | TwoRuns | Labelling):
            continue
        if not follows_heading:
            yield ""
        yield from _block_lines(block, screen)
        follows_heading = isinstance(block, Heading)


def _block_lines(block: Block, screen: Screen) -> Iterator[str]:
    """Render one block. Markdown is printed as it was written."""
    match block:
        case Heading(text, note):
            yield screen.styled(line(text), "bold")
            yield from wrapped(note, screen, style="dim")
        case Text(text, style):
            yield from wrapped(text, screen, style=_TEXT_STYLES.get(style, ""))
        case Notice(title, notes):
            yield screen.styled(f"{line(title)}:", "warning")
            for note in notes:
                yield from wrapped(note, screen, "  ")
        case Figures(figures):
            yield from _figure_lines(figures, screen)
        case Counts(counts):
            yield fmt.counts_text(counts)
        case Markdown(text):
            for paragraph in lines(text.strip()):
                yield from wrapped(paragraph, screen) or [""]
        case Patch(title, patch_lines):
            yield screen.styled(line(title), "bold")
            for each in patch_lines:
                yield from patch_line(each.text, screen, "  ")
        case Table():
            if block.folded:
                yield screen.styled(line(block.folded), "bold")
            yield from _table_lines(block, screen)
        case Chart():
            yield from _block_lines(Heading(block.title, block.note), screen)
            yield from _table_lines(_chart_as_table(block), screen)
        case Cases():
            yield from _table_lines(_cases_as_table(block), screen)


def _figure_lines(figures: Sequence[Figure], screen: Screen) -> Iterator[str]:
    room = max((len(line(figure.label)) for figure in figures), default=0) + 2
    for figure in figures:
        note = screen.styled(f"  ({line(figure.note)})", "dim") if figure.note else ""
        yield f"{line(figure.label):<{room}}{line(figure.value)}{note}"


def _chart_as_table(chart: Chart) -> Table:
    """Return a row for each point, with a bar as long as its value."""
    from evalstand.report.charts import x_text, y_text  # only a custom page has a Chart to print

    points = [point for series in chart.series for point in series.points]
    values = [point.y or 0 for point in points]
    full_scale = 1 if chart.y_unit in ("percent", "score") else max(map(abs, values), default=0)
    columns = []
    if len(chart.series) > 1:
        columns.append(FilledColumn(Column("Series"), [series.name for series in chart.series for _ in series.points]))
    columns.append(FilledColumn(Column(chart.x_label), [x_text(chart, point) for point in points]))
    if any(point.label for point in points):
        columns.append(FilledColumn(Column(""), [point.label for point in points]))
    columns.append(FilledColumn(Column(chart.y_label, "number"), [y_text(chart, point) for point in points]))
    columns.append(FilledColumn(Column("", "id", is_optional=True), [_bar(value, full_scale) for value in values]))
    return table_of(columns)


def _bar(value: float, full_scale: float) -> str:
    length = min(round(abs(value) / (full_scale or 1) * _LONGEST_BAR), _LONGEST_BAR)
    return ("━" if value >= 0 else "-") * length


def _cases_as_table(cases: Cases) -> Table:
    """Return a Run's case rows as an ordinary Table."""
    rows = cases.rows

    def column(head: Column, texts: list[str]) -> FilledColumn:
        return FilledColumn(head, list(map(Cell, texts)))  # much faster than letting the Table convert each text

    columns = [column(Column("Case"), [row.case for row in rows])]
    if cases.shows_eval:
        columns.append(column(Column("Eval"), [row.eval for row in rows]))
    columns += [
        FilledColumn(Column("Status", "status"), [Cell(row.status, row.marks) for row in rows]),
        column(Column("Input", is_optional=True), [row.input for row in rows]),
        column(Column("Expected"), [row.expected for row in rows]),
        column(Column("Output"), [row.output for row in rows]),
        column(Column("Score", "number"), [row.score for row in rows]),
    ]
    for index, title in enumerate(cases.columns):
        columns.append(column(Column(title, is_optional=True), [row.cells[index] for row in rows]))
    columns.append(column(Column("Latency", "number", is_optional=True), [row.latency for row in rows]))
    if cases.shows_cost:
        columns.append(column(Column("Cost", "number", is_optional=True), [row.cost for row in rows]))
    columns.append(column(Column("Attempt", "id", is_optional=True), [row.locator for row in rows]))
    return table_of(columns)


# Fitting a table to the screen


class FittedTable(NamedTuple):
    """A table as text. A row has several lines where some of its cells were moved under it."""

    head: str
    rows: list[list[str]]


class _TextColumn:
    """A column's cells as text, and the width that they are given."""

    def __init__(self, head: Column, cells: list[Cell]) -> None:
        self.head = head
        self.set_cells(cells)

    def set_cells(self, cells: list[Cell]) -> None:
        self.cells = cells
        self.texts = [_cell_text(cell, self.head) for cell in cells]
        self.width = max(map(width, [line(self.head.title), *self.texts]))

    @property
    def may_be_cut(self) -> bool:
        return self.head.kind in ("text", "prose") and not self.head.may_move

    @property
    def short_name(self) -> str:
        """Name the column for a line under a row: "Pass rate (95%)" becomes "pass rate"."""
        return self.head.title.partition(" (")[0].lower()

    def padded(self, text: str) -> str:
        return padded(text, self.width, to_the_right=self.head.kind in ("number", "rank"))


def fit_table(table: Table, screen: Screen) -> FittedTable:
    """Render a table within the screen's width. Its chart columns are only for a browser."""
    columns = [
        _TextColumn(head, [row[index] for row in table.rows])
        for index, head in enumerate(table.columns)
        if head.kind != "chart"
    ]
    moved = _make_room(columns, screen.columns)
    _narrow_text_columns(columns, screen.columns)

    rows = []
    for index in range(len(table.rows)):
        cells = []
        for column in columns:
            text = column.padded(column.texts[index])
            cells.append(screen.styled(text, column.cells[index].text) if column.head.kind == "status" else text)
        row = [_GAP.join(cells).rstrip()]
        if below := [texts[index] for texts in moved if texts[index]]:
            row += wrapped("; ".join(below), screen, "  ", style="dim")
        rows.append(row)
    head = _GAP.join(column.padded(line(column.head.title)) for column in columns).rstrip()
    return FittedTable(screen.styled(head, "dim"), rows)


def _table_lines(table: Table, screen: Screen) -> list[str]:
    fitted = fit_table(table, screen)
    return [fitted.head, *(text for row in fitted.rows for text in row)]


def _cell_text(cell: Cell, head: Column) -> str:
    if cell.counts:
        return fmt.counts_text(cell.counts.counts)
    text = status_text(cell.text) if head.kind == "status" else line(cell.text)
    if not cell.interval and not cell.note:
        return text
    remarks = "; ".join(line(remark) for remark in (cell.interval, cell.note) if remark)
    return f"{text} ({remarks})" if remarks else text


def _make_room(columns: list[_TextColumn], room: int) -> list[list[str]]:
    """Take things out of `columns`, the least needed first, until the rest can be cut to fit.

    Optional columns are dropped. Then the counts, the columns that may move, the notes of verdicts and figures, and
    all figures but the first are moved under their rows. Return what was moved, as lists with a text for each row.
    """
    moved = []
    for column in reversed([column for column in columns if column.head.is_optional]):
        if _least_width(columns) > room:
            columns.remove(column)
    for column in [column for column in columns if column.head.kind == "counts"]:
        if _least_width(columns) > room:
            columns.remove(column)
            moved.append(column.texts)
    for column in [column for column in columns if column.head.may_move]:
        if _least_width(columns) > room:
            columns.remove(column)
            moved.append([f"{column.short_name}: {text}" if text else "" for text in column.texts])
    figures = [column for column in columns if column.head.kind == "number"]
    for column in [column for column in columns if column.head.kind == "word"] + figures:
        if _least_width(columns) > room:
            moved.append([f"{column.short_name}: {line(cell.note)}" if cell.note else "" for cell in column.cells])
            column.set_cells([replace(cell, note="") for cell in column.cells])
    for column in reversed(figures[1:]):
        if _least_width(columns) > room:
            columns.remove(column)
            moved.append([f"{column.short_name} {text}" if text != fmt.UNKNOWN else "" for text in column.texts])
    return moved


def _least_width(columns: list[_TextColumn]) -> int:
    """Return the table's width with its text cut as far as it may be."""
    total = len(_GAP) * (len(columns) - 1)
    narrowest = 2 * _NARROWEST_TEXT  # the first text column names the row, so it keeps more than the others
    for column in columns:
        if column.may_be_cut:
            total += min(column.width, narrowest)
            narrowest = _NARROWEST_TEXT
        else:
            total += column.width
    return total


def _narrow_text_columns(columns: list[_TextColumn], room: int) -> None:
    """Share what the other columns leave among the text columns. What a narrow one does not need goes to the rest."""
    room -= sum(column.width for column in columns if not column.may_be_cut) + len(_GAP) * (len(columns) - 1)
    texts = sorted((column for column in columns if column.may_be_cut), key=lambda column: column.width)
    for done, column in enumerate(texts):
        column.width = min(column.width, max(room // (len(texts) - done), _NARROWEST_TEXT))
        room -= column.width
