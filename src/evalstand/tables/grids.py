"""Turn lines of text cells, as CSV files and sheets hold them, into rows: find the header and name the cells.

People put titles, notes and empty lines above a table, so the header is not always the first line.
"""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

from evalstand.base.errors import UsageError
from evalstand.tables.data_file import DataFile
from evalstand.tables.rows import Row, column_key, excerpt

_HEAD_LINES = 50
_NO_LINE = 0  # the number of a header that the user gave, and that is not in the file


class SheetLine(NamedTuple):
    """A line of a CSV file, or a row of a sheet, that has text in at least one cell."""

    number: int
    """Counted from 1, as an editor or a spreadsheet shows it."""
    cells: list[str]
    follows_gap: bool = False
    """Whether the line above it is empty."""

    @property
    def filled(self) -> int:
        """How many cells have text."""
        return sum(1 for cell in self.cells if cell.strip())

    @property
    def width(self) -> int:
        """The position of the last cell that has text, counted from 1."""
        return max(position for position, cell in enumerate(self.cells, 1) if cell.strip())

    def matches(self, columns: frozenset[str]) -> int:
        """Count the wanted column names that this line holds."""
        return len(columns.intersection(map(column_key, self.cells)))


def filled_lines(numbered: Iterable[tuple[int, list[str]]]) -> Iterator[SheetLine]:
    """Yield the lines that have any text, given the number and the cells of every line."""
    follows_gap = False
    for number, cells in numbered:
        is_empty = not any(map(str.strip, cells))
        if not is_empty:
            yield SheetLine(number, cells, follows_gap)
        follows_gap = is_empty


def take_head(lines: Iterator[SheetLine]) -> list[SheetLine]:
    """Take from `lines` those at the top, among which the header is looked for."""
    return list(islice(lines, _HEAD_LINES))


def find_header(head: list[SheetLine], columns: frozenset[str]) -> int:
    """Return the index of the line that has most of the wanted names or, failing that, the first below any title."""
    by_names = _header_by_names(head, columns)
    return _header_by_shape(head) if by_names is None else by_names


def _header_by_names(head: list[SheetLine], columns: frozenset[str]) -> int | None:
    """Return the index of the first line with the most wanted names, if any line has one."""
    found = None
    most_matches = 0
    fullest_above = 0
    for index, line in enumerate(head):
        matches = line.matches(columns)
        # One wanted name can as well be a value, so it counts only in a line that stands out from those above.
        if matches > most_matches and (matches > 1 or _is_set_apart(head, index) or line.filled > fullest_above):
            found, most_matches = index, matches
        fullest_above = max(fullest_above, line.filled)
    return found


def _header_by_shape(head: list[SheetLine]) -> int:
    """Return the index of the last line that is wider than all above it and follows a gap, comments or titles.

    A title is a line with one cell, above a table that has several. Without such a line, the header is the first.
    """
    has_several_columns = 2 * sum(line.filled > 1 for line in head) > len(head)
    found = 0
    widest_above = fullest_above = 0
    for index, line in enumerate(head):
        follows_titles = fullest_above == 1 and has_several_columns
        if line.width > widest_above and (follows_titles or _is_set_apart(head, index)):
            found = index
        widest_above = max(widest_above, line.width)
        fullest_above = max(fullest_above, line.filled)
    return found


def _is_set_apart(head: list[SheetLine], index: int) -> bool:
    """Tell whether a line follows an empty one, or has only `#` comments above it."""
    if head[index].follows_gap:
        return True
    return index > 0 and all(above.cells[0].startswith("#") for above in head[:index])


def grid_rows(lines: Iterator[SheetLine], file: DataFile, prefix: str) -> Iterator[Row]:
    """Yield the rows below the header. `prefix` is a place without its number, such as `tickets.csv line`."""
    head = take_head(lines)
    if not head:
        return
    if file.header:
        header = SheetLine(_NO_LINE, list(file.header))
        below = _without_own_header(head, file.header)
        if not below:
            return
        _refuse_title(below, prefix)
    else:
        header, *below = head[find_header(head, file.columns) :]
    names = _column_names(header, f"{prefix} {header.number}")
    if not below:
        raise UsageError(f"{prefix} {header.number}: the header {excerpt(names)} has no rows below it. Add some.")
    fewest_cells = header.width
    # Some exports end every row, but not the header, with a separator.
    most_cells = max(len(names), min(len(line.cells) for line in below))

    for line in chain(below, lines):
        place, cells = f"{prefix} {line.number}", line.cells
        has_text_past_header = any(map(str.strip, cells[len(names) :]))
        if has_text_past_header or not fewest_cells <= len(cells) <= most_cells:
            raise _wrong_width(place, cells, header)
        # With one column, a value may well equal its name.
        if fewest_cells > 1 and all(_column_name(cell) == name for name, cell in zip(names, cells, strict=False)):
            raise UsageError(f"{place} repeats the header {excerpt(names)}, as when files are joined. Delete it.")
        # A column without a name is kept, under its number, only in the rows where it has text.
        values = {
            name or f"column {position}": cell
            for position, (name, cell) in enumerate(zip(names, cells, strict=False), 1)
            if name or cell.strip()
        }
        yield Row(values, place, is_cells=True)


def _without_own_header(head: list[SheetLine], names: tuple[str, ...]) -> list[SheetLine]:
    """Drop the first line if it is the very header that the user gave."""
    first = head[0].cells[: head[0].width]
    return head[1:] if list(map(column_key, first)) == list(map(column_key, names)) else head


def _refuse_title(head: list[SheetLine], prefix: str) -> None:
    """Refuse a table with no header whose first line alone has a single cell."""
    first, *others = head
    if first.filled == 1 and others and all(line.filled > 1 for line in others):
        raise UsageError(
            f"{prefix} {first.number} looks like a title, not a case: {excerpt(first.cells)}. "
            "Delete it, or fill its empty cells."
        )


def _wrong_width(place: str, cells: list[str], header: SheetLine) -> UsageError:
    """Return the error for a line with more or fewer cells than the header."""
    if len(cells) > header.width:
        remedy = "Put double quotes around a cell that holds the separator."
    else:
        remedy = "Add a separator for each empty cell, and put double quotes around a cell that holds a line break."
    count = "1 cell" if len(cells) == 1 else f"{len(cells)} cells"
    if header.number == _NO_LINE:
        return UsageError(f"{place} has {count} but header= names {header.width}: {excerpt(cells)}. {remedy}")
    return UsageError(
        f"{place} has {count} but the header on line {header.number} has {header.width}: {excerpt(cells)}. {remedy}"
    )


def _column_names(header: SheetLine, place: str) -> list[str]:
    """Return the name of each column, with "" for one that has none. A repeated name is refused."""
    names = [_column_name(cell) for cell in header.cells]
    positions: dict[str, int] = {}
    for position, name in enumerate(names, 1):
        if name and name in positions:
            raise UsageError(
                f"{place}: the header repeats {excerpt(name)}, in columns {positions[name]} and {position}. "
                "Rename one of them."
            )
        positions[name] = position
    return names


def _column_name(cell: str) -> str:
    # Joining files leaves the byte-order mark of each later one in its header.
    return cell.removeprefix("\ufeff").strip()
