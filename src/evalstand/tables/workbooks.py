"""Read Excel workbooks: choose the sheet that holds the rows, and give each cell as the text that a CSV would hold.

calamine reads the values. It drops error values, number formats and the digits past a float's, and it takes memory
for every cell of a sheet's rectangle. So the sheet's XML is surveyed first, for what calamine will lose and for
whether it is safe to load.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, time, timedelta
from decimal import Decimal
from functools import cache, cached_property
from io import BytesIO
from itertools import chain, islice, repeat
from typing import IO
from xml.etree.ElementTree import Element, iterparse, parse
from zipfile import ZipFile

from python_calamine import CalamineWorkbook, SheetVisibleEnum

from evalstand.base.errors import UsageError, choices
from evalstand.tables.data_file import DataFile
from evalstand.tables.grids import SheetLine, filled_lines, find_header, grid_rows, take_head
from evalstand.tables.limits import MOST_VALUES, require_fit_in_memory, require_modest_archive
from evalstand.tables.rows import Row

_CELL_ADDRESS = re.compile(r"(?P<column>[A-Za-z]{1,3})(?P<row>[0-9]{1,7})")
_INTEGER_TOO_LONG_FOR_FLOAT = re.compile(r"-?[0-9]{16,}")
# The number formats that are applied, such as `00000`, `0.00` and `0%`.
_PADDING_FORMAT = re.compile(r"(?P<whole>0+) (?: \. (?P<decimals>0+) )? (?P<percent>%?)", re.VERBOSE)
# Those among them that a workbook refers to by number, without spelling them out.
_BUILT_IN_FORMATS = {"2": "0.00", "9": "0%", "10": "0.00%"}

# The types of cell, as the attribute `t` gives them.
_NUMBER, _SHARED_TEXT, _ERROR = "n", "s", "e"


def read_workbook(file: DataFile) -> Iterator[Row]:
    """Yield the rows of the sheet that `records` names, or else of the one sheet that holds a table."""
    data = file.data()
    if not data:
        return
    book = _Workbook(file.name, data)
    sheet = _choose_sheet(book, file)
    if sheet is not None:
        yield from grid_rows(filled_lines(book.rows(sheet)), file, f"{book.place(sheet)} row")


def _choose_sheet(book: "_Workbook", file: DataFile) -> str | None:
    """Return the name of the sheet to read, or None if all are empty. A hidden sheet is read only if it is named.

    Sheets with a wanted column come first, then those with several columns. Between equals, the user has to choose.
    """
    if file.records is not None:
        if file.records not in book.sheets:
            near = choices(file.records, book.sheets, "sheets")
            raise UsageError(f"{file.name} has no sheet {file.records!r}. {near}")
        return file.records
    if len(book.visible_sheets) == 1:
        return book.visible_sheets[0]

    headers: dict[str, SheetLine] = {}
    for sheet in book.visible_sheets:
        head = take_head(filled_lines(book.rows(sheet, is_preview=True)))
        if head:
            headers[sheet] = head[find_header(head, file.columns)]
    with_wanted_column = [sheet for sheet, header in headers.items() if header.matches(file.columns)]
    with_several_columns = [sheet for sheet, header in headers.items() if header.filled > 1]
    candidates = with_wanted_column or with_several_columns or list(headers)
    if len(candidates) > 1 and file.option_style == "none":
        names = ", ".join(map(repr, candidates))
        raise UsageError(f"{file.name} has several sheets that could hold the rows: {names}. Hide all but one.")
    if len(candidates) > 1:
        options = " or ".join(file.option("records", sheet) for sheet in candidates)
        raise UsageError(f"{file.name} has several sheets that could hold the rows. Choose one: {options}.")
    return candidates[0] if candidates else None


@dataclass
class _SheetSurvey:
    """What a sheet's XML says that calamine drops, and how far the sheet's values reach."""

    corrections: dict[int, dict[int, str]] = field(default_factory=dict)
    """The text to use in place of calamine's value, by row and then column, both counted from 1."""
    uncalculated: str | None = None
    """The address of the first formula that has no result."""
    height: int = 0
    width: int = 0


class _Workbook:
    """An xlsx file, opened both by calamine and as the zip of XML parts that it is."""

    def __init__(self, name: str, data: bytes) -> None:
        self._name = name
        with self._faults_explained():
            self._archive = ZipFile(BytesIO(data))
            require_modest_archive(name, self._archive, len(data))
            # A sheet's entry has the id of a relationship, and that has the path of the part with the cells.
            self._relationships = {link.attrib["Id"]: link.attrib for link in self._xml("_rels/workbook.xml.rels")}
            entries = self._xml("workbook.xml").iterfind(".//{*}sheet")
            self._sheet_entries = {entry.get("name"): entry for entry in entries}
            self._calamine = CalamineWorkbook.from_filelike(BytesIO(data))
        self.sheets: list[str] = self._calamine.sheet_names
        self.visible_sheets = [
            sheet.name for sheet in self._calamine.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible
        ]

    def place(self, sheet: str) -> str:
        """Return a sheet's name in messages, which is just the file's if it has no other sheet."""
        return f"{self._name} sheet {sheet!r}" if len(self.sheets) > 1 else self._name

    def rows(self, sheet: str, *, is_preview: bool = False) -> Iterator[tuple[int, list[str]]]:
        """Yield the number and the cells of each row, all equally wide.

        A preview passes over formulas that were never calculated, since they matter only in the sheet that is used.
        """
        with self._faults_explained():
            survey = self._survey(sheet)
            if survey.uncalculated and not is_preview:
                raise UsageError(
                    f"{self.place(sheet)} cell {survey.uncalculated} holds a formula that was never calculated. "
                    "Open the workbook in a spreadsheet program and save it."
                )
            loaded = self._calamine.get_sheet_by_name(sheet, load_merged_cells=False)
            loaded_width = loaded.end[1] + 1 if loaded.end else 0
            loaded_rows = loaded.iter_rows() if loaded.start else ()
            # calamine may leave out a left margin, and a cell that it takes for empty may lie outside its grid.
            # So the grid is padded on the left, on the right and below.
            padded_rows = islice(chain(loaded_rows, repeat([])), survey.height)
            for number, values in enumerate(padded_rows, 1):
                cells = [""] * (loaded_width - len(values))
                cells += map(_cell_text, values)
                cells += [""] * (survey.width - len(cells))
                for column, text in survey.corrections.pop(number, {}).items():
                    cells[column - 1] = text
                yield number, cells

    @contextmanager
    def _faults_explained(self) -> Iterator[None]:
        """Turn whatever a damaged workbook raises into a UsageError."""
        try:
            yield
        except UsageError:
            raise
        except BaseException as error:  # zip, XML and calamine each have their own, and Rust's panic is no Exception
            if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
                raise
            raise UsageError(
                f"{self._name} cannot be read as a workbook ({error}). Save it again as .xlsx, without a password."
            ) from None

    def _survey(self, sheet: str) -> _SheetSurvey:
        """Go through a sheet's XML for what calamine drops, and refuse a sheet that it would need too much memory for.

        In a cell's XML, `t` is its type, `s` its style, `r` its address, `v` its stored value and `f` its formula.
        """
        survey = _SheetSurvey()
        formats = self._number_formats()
        shared_characters = 0
        for row, column, cell in self._filled_cells(sheet):
            survey.height = max(survey.height, row)
            survey.width = max(survey.width, column)
            if survey.height * survey.width > MOST_VALUES:  # calamine takes memory for the empty cells too
                raise UsageError(
                    f"{self.place(sheet)} has values as far as row {survey.height:,} and column {survey.width:,}, "
                    f"which is more than {MOST_VALUES:,} cells. Delete any stray ones, or save it as CSV."
                )
            namespace = cell.tag.removesuffix("c")
            cell_type = cell.get("t", _NUMBER)
            stored = cell.findtext(f"{namespace}v")
            correction = None
            if not stored:
                is_uncalculated = cell_type == _NUMBER and cell.find(f"{namespace}f") is not None
                if is_uncalculated and not survey.uncalculated:
                    survey.uncalculated = cell.get("r", f"{column} of row {row}")
            elif cell_type == _SHARED_TEXT:  # calamine copies the text for each cell
                shared_characters += self._shared_text_lengths[int(stored)]
                require_fit_in_memory(self._name, shared_characters)
            elif cell_type == _ERROR:
                correction = stored
            elif cell_type == _NUMBER:
                correction = _formatted_number(stored, formats.get(cell.get("s", "0"), ""))
            if correction is not None:
                survey.corrections.setdefault(row, {})[column] = correction
        return survey

    def _filled_cells(self, sheet: str) -> Iterator[tuple[int, int, Element]]:
        """Yield the row, the column and the XML of each cell with content.

        A cell or a row without an address follows the one before it.
        """
        entry = self._sheet_entries[sheet]
        [relationship] = (self._relationships[value] for key, value in entry.items() if key.endswith("}id"))
        row = 0
        for _, element in iterparse(self._open(relationship["Target"])):
            if _local_name(element) != "row":
                continue
            row = int(element.get("r", row + 1))
            column = 0
            for cell in element:
                written = cell.get("r")
                if written is None:
                    column += 1
                elif address := _CELL_ADDRESS.fullmatch(written):
                    row, column = int(address["row"]), _column_number(address["column"])
                else:
                    raise ValueError(f"{written[:20]!r} is no cell's address")
                if len(cell) > 0:
                    yield row, column, cell
            element.clear()

    def _number_formats(self) -> dict[str, str]:
        """Return the number format of each style, by the style's index as a cell gives it."""
        formats = {}
        for relationship in self._relationships.values():
            if not relationship["Type"].endswith("/styles"):
                continue
            styles = self._xml(relationship["Target"])
            custom = {entry.get("numFmtId"): entry.get("formatCode", "") for entry in styles.iterfind("{*}numFmts/*")}
            for index, style in enumerate(styles.iterfind("{*}cellXfs/*")):
                format_id = style.get("numFmtId", "")
                formats[str(index)] = custom.get(format_id) or _BUILT_IN_FORMATS.get(format_id, "")
        return formats

    @cached_property
    def _shared_text_lengths(self) -> list[int]:
        """The length of each text that the workbook keeps once for all the cells that hold it."""
        lengths = []
        for part in self._archive.namelist():
            if not part.lower().endswith("sharedstrings.xml"):
                continue
            for _, element in iterparse(self._archive.open(part)):
                if _local_name(element) == "si":
                    lengths.append(sum(map(len, element.itertext())))
                    element.clear()
        return lengths

    def _open(self, target: str) -> IO[bytes]:
        """Open a part of the workbook. Its path starts at the folder `xl`, or with a slash at the top of the zip."""
        return self._archive.open(target[1:] if target.startswith("/") else f"xl/{target}")

    def _xml(self, target: str) -> Element:
        return parse(self._open(target)).getroot()


def _local_name(element: Element) -> str:
    """Return an element's tag without its `{namespace}`."""
    return element.tag.rpartition("}")[2]


@cache
def _column_number(letters: str) -> int:
    """Return 1 for column A, 26 for Z and 27 for AA."""
    number = 0
    for letter in letters.upper():
        number = 26 * number + ord(letter) - ord("A") + 1
    return number


def _cell_text(value: object) -> str:
    """Return a value from calamine as a spreadsheet shows it."""
    match value:
        case str():
            return value.replace("\r\n", "\n")
        case bool():
            return str(value).upper()
        case float():
            # Excel shows 15 digits, which hides the noise of binary arithmetic. Decimal writes out any exponent.
            rounded = Decimal(f"{value:.15g}")
            return f"{rounded:f}"
        case datetime() | time():
            return str(value).removesuffix(":00")
        case timedelta():
            sign = "-" if value.days < 0 else ""
            minutes, seconds = divmod(abs(round(value.total_seconds())), 60)
            hours, minutes = divmod(minutes, 60)
            return f"{sign}{hours}:{minutes:02}:{seconds:02}"
    return str(value)


def _formatted_number(stored: str, number_format: str) -> str | None:
    """Return a number with the zeros and the percent sign of its format (02134, 1.10, 50%), but never rounded.

    None means that calamine's value will do.
    """
    if _INTEGER_TOO_LONG_FOR_FLOAT.fullmatch(stored):
        return stored
    padding = _PADDING_FORMAT.fullmatch(number_format)
    if padding is None:
        return None
    number = float(stored)
    if padding["percent"]:
        number *= 100
    whole, _, decimals = _cell_text(abs(number)).partition(".")
    whole = whole.zfill(len(padding["whole"]))
    decimals = decimals.ljust(len(padding["decimals"] or ""), "0")
    sign = "-" if number < 0 else ""
    digits = f"{whole}.{decimals}" if decimals else whole
    return f"{sign}{digits}{padding['percent']}"
