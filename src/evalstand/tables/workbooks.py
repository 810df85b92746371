"""Excel workbooks: choosing the sheet that holds the rows."""

from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

from evalstand.base.errors import UsageError, choices
from evalstand.tables.grids import HEAD_LINES, filled_lines, find_header, grid_rows
from evalstand.tables.rows import Row
from evalstand.tables.sources import Source

if TYPE_CHECKING:
    from evalstand.tables.sheets import Book


def read_workbook(source: Source) -> Iterator[Row]:
    if not (data := source.data()):
        return
    from evalstand.tables.sheets import Book

    book = Book(source.name, data)
    if (sheet := _choose_sheet(book, source)) is not None:
        yield from grid_rows(filled_lines(book.rows(sheet)), source.columns, f"{book.place(sheet)} row")


def _choose_sheet(book: "Book", source: Source) -> str | None:
    if source.records is not None:
        if source.records not in book.names:
            near = choices(source.records, book.names, "sheets")
            raise UsageError(f"{source.name} has no sheet {source.records!r}. {near}")
        return source.records
    if len(book.visible) == 1:
        return book.visible[0]
    heads = {name: list(islice(filled_lines(book.rows(name, is_a_look=True)), HEAD_LINES)) for name in book.visible}
    headers = {name: head[find_header(head, source.columns)] for name, head in heads.items() if head}
    named = [name for name, header in headers.items() if header.matches(source.columns)]
    found = named or [name for name, header in headers.items() if header.filled > 1] or list(headers)
    if len(found) > 1:
        options = " or ".join(source.option("records", name) for name in found)
        raise UsageError(f"{source.name} has several sheets that could hold the rows. Choose one: {options}.")
    return found[0] if found else None
