"""Read CSV and TSV files, working out how each separates and quotes its cells.

The extension says only which separator is likeliest: in much of the world, Excel writes `.csv` with semicolons.
"""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice, takewhile
from typing import TYPE_CHECKING, NamedTuple

from evalstand.base.errors import UsageError
from evalstand.tables import limits
from evalstand.tables.data_file import DataFile
from evalstand.tables.grids import SheetLine, filled_lines, find_header, grid_rows, take_head
from evalstand.tables.limits import LONGEST_ROW, require_few_rows, too_long
from evalstand.tables.rows import Row, excerpt

if TYPE_CHECKING:
    from _csv import Reader

# A first line such as `sep=;`, which tells Excel the separator.
_SEPARATOR_LINE = r"""(?ix)
    "? sep= (?P<separator> [^"\n] ) "?
    [,;\t]* $    # empty cells, if a spreadsheet saved the line again
"""


def read_csv(file: DataFile) -> Iterator[Row]:
    return _read_delimited(file, separators=",;\t|")


def read_tsv(file: DataFile) -> Iterator[Row]:
    return _read_delimited(file, separators="\t,;|")


def _read_delimited(file: DataFile, separators: str) -> Iterator[Row]:
    """Read a file with whichever of `separators` fits its first lines best. Of equally good ones, the first wins."""
    file.require_one_table()
    # The csv module's limit on a cell, 128 KB, can only be raised for the whole process.
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_ROW))

    text = _DelimitedText(file)
    heads = {
        separator: take_head(filled_lines(text.split(separator))) for separator in text.stated_separator or separators
    }
    fits = {separator: _fit(head, file) for separator, head in heads.items() if head}
    best = max(fits, key=fits.__getitem__, default=next(iter(heads)))
    is_spaced = _is_spaced(heads[best], file)
    quotes_are_data = best == "\t" and _quotes_are_data(text)
    if heads[best] and file.may_have_too_many_rows():
        lines_above_rows = find_header(heads[best], file.columns) + 1
        if text.fewest_filled_lines(best) - lines_above_rows > limits.MOST_ROWS:
            raise limits.too_many_rows(file.name)
        cells = text.reader(best, strict=True, is_spaced=is_spaced, quotes_are_data=quotes_are_data)
        filled = filter(str.strip, map("".join, cells))
        with suppress(csv.Error):  # reading the rows meets it again, and explains it
            require_few_rows(file.name, islice(filled, lines_above_rows, None))
    lines = text.split(best, strict=True, is_spaced=is_spaced, quotes_are_data=quotes_are_data)
    return grid_rows(filled_lines(lines), file, f"{text.name} line")


class _DelimitedText:
    """The text of a CSV or TSV file, which can be split into cells again and again under different rules."""

    def __init__(self, file: DataFile) -> None:
        self._file = file
        self.name = file.name
        stated = re.match(_SEPARATOR_LINE, next(file.lines(), ""))
        self.stated_separator = stated["separator"] if stated else None

    def lines(self) -> Iterator[str]:
        """Return the lines from the top. A `sep=` line is given as an empty one, so the others keep their numbers."""
        if self.stated_separator:
            return chain(["\n"], islice(self._file.lines(), 1, None))
        return self._file.lines()

    def fewest_filled_lines(self, separator: str) -> int:
        """Count the lines that surely are rows, without splitting them: their first cell starts with a character.

        A quoted cell may hold line ends, so the count ends where quotes begin.
        """
        doubtful_line = re.compile(rf"\n(?![^\s{re.escape(separator)}])")
        count = -1 if self.stated_separator else 0
        for stretch in takewhile(lambda stretch: '"' not in stretch, self._file.stretches()):
            line_starts = "\n" + stretch.removesuffix("\n")
            count += line_starts.count("\n") - len(doubtful_line.findall(line_starts))
        return count

    def reader(
        self, separator: str, *, strict: bool = False, is_spaced: bool = False, quotes_are_data: bool = False
    ) -> "Reader":
        """Return the csv module's reader of each row's cells. `strict` refuses a stray quote."""
        return csv.reader(
            self.lines(),
            delimiter=separator,
            strict=strict,
            skipinitialspace=is_spaced,
            quoting=csv.QUOTE_NONE if quotes_are_data else csv.QUOTE_MINIMAL,
        )

    def split(self, separator: str, **rules: bool) -> Iterator[tuple[int, list[str]]]:
        """Yield the number of the line that each row starts on, and its cells. The rules are those of `reader`."""
        reader = self.reader(separator, **rules)
        first_line = 1
        try:
            for cells in reader:
                yield first_line, cells
                first_line = reader.line_num + 1
        except csv.Error as error:
            raise self._explain(error, first_line, last_line=reader.line_num) from None

    def _explain(self, error: csv.Error, first_line: int, last_line: int) -> UsageError:
        """Return the error for a row that cannot be split. The csv module tells its faults apart only by their text."""
        place = f"{self.name} line {first_line}"
        if "field limit" in str(error):
            return too_long(place)
        if "end of data" in str(error):
            problem = "a quote is never closed"
        else:
            problem = f"a quote is not closed at the end of its cell (text follows the quote on line {last_line})"
        line = next(islice(self.lines(), first_line - 1, None)).rstrip("\n")
        return UsageError(
            f"{place}: {problem}: {excerpt(line)}. "
            'Put double quotes around the whole cell, and write each quote inside it as "".'
        )


class _SeparatorFit(NamedTuple):
    """How much the first lines look like the wanted table when one separator splits them.

    Greater is better, and the fields are in order of importance.
    """

    wanted_names: int
    """Or, in a table with no header, how many lines have a cell for each name that the user gave."""
    is_regular: bool
    """Whether there are several columns, and each line from the header down has the same number of cells."""
    header_earliness: int
    """The header's index, negated."""
    width: int


def _fit(head: list[SheetLine], file: DataFile) -> _SeparatorFit:
    """Rate the separator that split these lines, of which there is at least one."""
    if file.header:
        full_rows = sum(len(line.cells) == len(file.header) for line in head)
        return _SeparatorFit(wanted_names=full_rows, is_regular=True, header_earliness=0, width=head[0].width)
    columns = file.columns
    index = find_header(head, columns)
    header = head[index]
    return _SeparatorFit(
        wanted_names=header.matches(columns),
        is_regular=header.width > 1 and all(len(line.cells) == len(header.cells) for line in head[index:]),
        header_earliness=-index,
        width=header.width,
    )


def _is_spaced(head: list[SheetLine], file: DataFile) -> bool:
    """Tell whether the file was typed as `a, b, c`. Only then is the space part of the separator, not of the cell.

    Every name after the first must start with a space, and so must at least half of the cells below them.
    """
    if not head:
        return False
    header, *below = head[0 if file.header else find_header(head, file.columns) :]
    if header.width == 1 or not all(cell.startswith(" ") for cell in header.cells[1:] if cell):
        return False
    cells = [cell for line in below for cell in line.cells[1:] if cell]
    spaced = sum(cell.startswith(" ") for cell in cells)
    return 2 * spaced >= len(cells)


def _quotes_are_data(text: _DelimitedText) -> bool:
    """Tell whether this is the kind of TSV that never quotes, so that a `"` is a character like any other.

    In such a file every line is a full row, and reading it with quoting either fails or joins lines together.
    """
    if not any('"' in line for line in text.lines()):
        return False
    tab_counts = {line.count("\t") for line in text.lines() if line.strip()}
    if len(tab_counts) != 1 or tab_counts == {0}:
        return False
    try:
        return any("\n" in cell for cells in csv.reader(text.lines(), delimiter="\t", strict=True) for cell in cells)
    except csv.Error:
        return True
