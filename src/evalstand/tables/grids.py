"""Rows from lines of text cells, as CSV files and sheets hold them: finding the header and naming the cells."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

from evalstand.base.errors import UsageError
from evalstand.tables.rows import Row, column_key, excerpt

HEAD_LINES = 50
"""How many lines that are not empty are searched for the header."""


class GridLine(NamedTuple):
    number: int
    cells: list[str]
    follows_gap: bool = False

    @property
    def filled(self) -> int:
        return sum(1 for cell in self.cells if cell.strip())

    @property
    def width(self) -> int:
        return max(position for position, cell in enumerate(self.cells, 1) if cell.strip())

    def matches(self, columns: frozenset[str]) -> int:
        return len(columns.intersection(map(column_key, self.cells)))


def filled_lines(numbered: Iterable[tuple[int, list[str]]]) -> Iterator[GridLine]:
    follows_gap = False
    for number, cells in numbered:
        is_empty = not any(map(str.strip, cells))
        if not is_empty:
            yield GridLine(number, cells, follows_gap)
        follows_gap = is_empty


def find_header(head: list[GridLine], columns: frozenset[str]) -> int:
    """The index of the line that has most of the wanted names or, failing that, the first one below any title."""
    named, most, shaped = 0, 0, 0
    widest = fullest = 0
    is_table = 2 * sum(line.filled > 1 for line in head) > len(head)
    for index, line in enumerate(head):
        matches = line.matches(columns)
        is_apart = line.follows_gap or (index > 0 and all(above.cells[0].startswith("#") for above in head[:index]))
        # One wanted name can as well be a value, so it counts only in a line that stands out from those above.
        if matches > most and (matches > 1 or is_apart or line.filled > fullest):
            named, most = index, matches
        if line.width > widest and (is_apart or (fullest == 1 and is_table)):
            shaped = index
        widest, fullest = max(widest, line.width), max(fullest, line.filled)
    return named if most else shaped


def grid_rows(lines: Iterator[GridLine], columns: frozenset[str], prefix: str) -> Iterator[Row]:
    """The rows below the header. `prefix` is a place without its number, such as `tickets.csv line`."""
    head = list(islice(lines, HEAD_LINES))
    if not head:
        return
    header, *below = head[find_header(head, columns) :]
    names = _names(header, f"{prefix} {header.number}")
    if not below:
        raise UsageError(f"{prefix} {header.number}: the header {excerpt(names)} has no rows below it. Add some.")
    fewest = header.width
    # Some exports end every row, but not the header, with a separator.
    most = max(len(names), min(len(line.cells) for line in below))
    for number, cells, _ in chain(below, lines):
        place = f"{prefix} {number}"
        if not fewest <= len(cells) <= most or any(map(str.strip, cells[len(names) :])):
            remedy = (
                "Put double quotes around a cell that holds the separator."
                if len(cells) > fewest
                else "Add a separator for each empty cell, and put double quotes around a cell that holds a line break."
            )
            count = "1 cell" if len(cells) == 1 else f"{len(cells)} cells"
            raise UsageError(
                f"{place} has {count} but the header on line {header.number} has {fewest}: {excerpt(cells)}. {remedy}"
            )
        if fewest > 1 and all(_name(cell) == name for name, cell in zip(names, cells, strict=False)):
            raise UsageError(f"{place} repeats the header {excerpt(names)}, as when files are joined. Delete it.")
        values = {
            name or f"column {position}": cell
            for position, (name, cell) in enumerate(zip(names, cells, strict=False), 1)
            if name or cell.strip()
        }
        yield Row(values, place, is_cells=True)


def _name(cell: str) -> str:
    # Joining files leaves the byte-order mark of each later one in its header.
    return cell.removeprefix("\ufeff").strip()


def _names(header: GridLine, place: str) -> list[str]:
    names = [_name(cell) for cell in header.cells]
    positions: dict[str, int] = {}
    for position, name in enumerate(names, 1):
        if name and (first := positions.setdefault(name, position)) != position:
            raise UsageError(
                f"{place}: the header repeats {excerpt(name)}, in columns {first} and {position}. Rename one of them."
            )
    return names
