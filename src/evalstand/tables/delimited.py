"""CSV and TSV: working out how a file separates and quotes its cells."""

import csv
import re
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Any

from evalstand.base.errors import UsageError
from evalstand.tables.data_file import DataFile
from evalstand.tables.grids import HEAD_LINES, GridLine, filled_lines, find_header, grid_rows
from evalstand.tables.limits import LONGEST_ROW, too_long
from evalstand.tables.rows import Row, excerpt

_Text = Callable[[], Iterator[str]]  # gives the lines from the top, each time that it is called


def read_csv(source: DataFile) -> Iterator[Row]:
    return _read(source, ",;\t|")


def read_tsv(source: DataFile) -> Iterator[Row]:
    return _read(source, "\t,;|")


def _read(source: DataFile, separators: str) -> Iterator[Row]:
    if source.records is not None:
        given = source.option("records", source.records)
        raise UsageError(f"{source.name} is one table, so {given} names nothing. Leave it out.")
    name = source.name
    # The csv module's limit on a cell, 128 KB, can only be raised for the whole process.
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_ROW))
    if stated := re.match(r'(?i)"?sep=([^"\n])"?[,;\t]*$', next(source.lines(), "")):
        separators = stated[1]

    def text() -> Iterator[str]:
        return chain(["\n"], islice(source.lines(), 1, None)) if stated else source.lines()

    heads = {each: list(islice(_lines(name, text, delimiter=each), HEAD_LINES)) for each in separators}
    separator = max(heads, key=lambda each: _fit(heads[each], source.columns))
    rules = {
        "delimiter": separator,
        "skipinitialspace": _is_spaced(heads[separator], source.columns),
        "quoting": csv.QUOTE_NONE if separator == "\t" and _quotes_are_data(text) else csv.QUOTE_MINIMAL,
    }
    return grid_rows(_lines(name, text, strict=True, **rules), source.columns, f"{name} line")


def _lines(name: str, text: _Text, **rules: Any) -> Iterator[GridLine]:
    def numbered() -> Iterator[tuple[int, list[str]]]:
        reader = csv.reader(text(), **rules)
        start = 1
        try:
            for cells in reader:
                yield start, cells
                start = reader.line_num + 1
        except csv.Error as error:
            if "field limit" in str(error):
                raise too_long(f"{name} line {start}") from None
            problem = (
                "a quote is never closed"
                if "end of data" in str(error)
                else f"a quote is not closed at the end of its cell (text follows the quote on line {reader.line_num})"
            )
            line = next(islice(text(), start - 1, None)).rstrip("\n")
            raise UsageError(
                f"{name} line {start}: {problem}: {excerpt(line)}. "
                'Put double quotes around the whole cell, and write each quote inside it as "".'
            ) from None

    return filled_lines(numbered())


def _fit(head: list[GridLine], columns: frozenset[str]) -> tuple[int, ...]:
    """How much the first lines look like the wanted table when split by one separator; greater is better."""
    if not head:
        return ()
    index = find_header(head, columns)
    header = head[index]
    is_regular = header.width > 1 and all(len(line.cells) == len(header.cells) for line in head[index:])
    return header.matches(columns), is_regular, -index, header.width


def _is_spaced(head: list[GridLine], columns: frozenset[str]) -> bool:
    """Whether the file was typed as `a, b, c`. Only then is the space part of the separator and not of the cell."""
    if not head:
        return False
    header, *below = head[find_header(head, columns) :]
    if header.width == 1 or not all(cell.startswith(" ") for cell in header.cells[1:] if cell):
        return False
    spaced = [cell.startswith(" ") for line in below for cell in line.cells[1:] if cell]
    return 2 * sum(spaced) >= len(spaced)


def _quotes_are_data(text: _Text) -> bool:
    """Whether this is the kind of TSV that never quotes: invalid if read with quoting, yet every line is a full row."""
    tabs = {line.count("\t") for line in text() if line.strip()} if any('"' in line for line in text()) else set()
    if len(tabs) != 1 or tabs == {0}:
        return False
    try:
        return any("\n" in cell for cells in csv.reader(text(), delimiter="\t", strict=True) for cell in cells)
    except csv.Error:
        return True
