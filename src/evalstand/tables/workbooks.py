"""The sheets of a workbook, with each cell as the text that a CSV would hold."""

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
from evalstand.tables.grids import HEAD_LINES, filled_lines, find_header, grid_rows
from evalstand.tables.limits import MOST_VALUES, require_fit_in_memory, require_modest_archive
from evalstand.tables.rows import Row

_BUILT_IN_FORMATS = {"2": "0.00", "9": "0%", "10": "0.00%"}
_ADDRESS = re.compile(r"([A-Za-z]{1,3})([0-9]{1,7})")


@dataclass
class _Survey:
    """What calamine drops (error values, digits past a float's, number formats), and how far the values reach."""

    corrections: dict[int, dict[int, str]] = field(default_factory=dict)  # by row and column, counted from 1
    uncalculated: str | None = None  # the first formula that has no result
    height: int = 0
    width: int = 0


class Book:
    def __init__(self, name: str, data: bytes) -> None:
        self._name = name
        with self._explained():
            self._archive = ZipFile(BytesIO(data))
            require_modest_archive(name, self._archive, len(data))
            self._links = {each.attrib["Id"]: each.attrib for each in self._root("_rels/workbook.xml.rels")}
            self._entries = {each.get("name"): each for each in self._root("workbook.xml").iterfind(".//{*}sheet")}
            self._book = CalamineWorkbook.from_filelike(BytesIO(data))
        self.names: list[str] = self._book.sheet_names
        self.visible = [each.name for each in self._book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]

    def place(self, sheet: str) -> str:
        return f"{self._name} sheet {sheet!r}" if len(self.names) > 1 else self._name

    def rows(self, sheet: str, *, is_a_look: bool = False) -> Iterator[tuple[int, list[str]]]:
        """Each with its number, and all equally wide. Only the sheet that is used must have its formulas calculated."""
        with self._explained():
            survey = self._survey(sheet)
            if survey.uncalculated and not is_a_look:
                raise UsageError(
                    f"{self.place(sheet)} cell {survey.uncalculated} holds a formula that was never calculated. "
                    "Open the workbook in a spreadsheet program and save it."
                )
            loaded = self._book.get_sheet_by_name(sheet)
            last = loaded.end[1] + 1 if loaded.end else 0
            # A cell that calamine takes for empty may lie outside its grid.
            rows = chain(loaded.iter_rows() if loaded.start else (), repeat([]))
            for number, values in enumerate(islice(rows, survey.height), 1):
                cells = [""] * (last - len(values)) + [*map(_text, values)]  # it may leave out a left margin
                cells += [""] * (survey.width - len(cells))
                for column, text in survey.corrections.pop(number, {}).items():
                    cells[column - 1] = text
                yield number, cells

    @contextmanager
    def _explained(self) -> Iterator[None]:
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

    def _part(self, target: str) -> IO[bytes]:
        return self._archive.open(target[1:] if target.startswith("/") else f"xl/{target}")

    def _root(self, target: str) -> Element:
        return parse(self._part(target)).getroot()

    def _formats(self) -> dict[str, str]:
        """The number format of each style."""
        formats = {}
        for styles in (self._root(each["Target"]) for each in self._links.values() if each["Type"].endswith("/styles")):
            custom = {each.get("numFmtId"): each.get("formatCode", "") for each in styles.iterfind("{*}numFmts/*")}
            for index, style in enumerate(styles.iterfind("{*}cellXfs/*")):
                number = style.get("numFmtId", "")
                formats[str(index)] = custom.get(number) or _BUILT_IN_FORMATS.get(number, "")
        return formats

    @cached_property
    def _shared_lengths(self) -> list[int]:
        """Of each text that the workbook keeps once for all the cells that hold it."""
        lengths = []
        for name in (name for name in self._archive.namelist() if name.lower().endswith("sharedstrings.xml")):
            for _, element in iterparse(self._archive.open(name)):
                if element.tag.rpartition("}")[2] == "si":
                    lengths.append(sum(map(len, element.itertext())))
                    element.clear()
        return lengths

    def _filled_cells(self, sheet: str) -> Iterator[tuple[int, int, Element]]:
        """With their row and column. A cell or a row without an address follows the one before it."""
        [link] = (self._links[value] for key, value in self._entries[sheet].items() if key.endswith("}id"))
        row = 0
        for _, element in iterparse(self._part(link["Target"])):
            if element.tag.rpartition("}")[2] != "row":
                continue
            row, column = int(element.get("r", row + 1)), 0
            for cell in element:
                if (given := cell.get("r")) is None:
                    column += 1
                elif address := _ADDRESS.fullmatch(given):
                    row, column = int(address[2]), _column(address[1])
                else:
                    raise ValueError(f"{given[:20]!r} is no cell's address")
                if len(cell):
                    yield row, column, cell
            element.clear()

    def _survey(self, sheet: str) -> _Survey:
        survey, formats, characters = _Survey(), self._formats(), 0
        for row, column, cell in self._filled_cells(sheet):
            survey.height, survey.width = max(survey.height, row), max(survey.width, column)
            if survey.height * survey.width > MOST_VALUES:  # calamine takes memory for the empty cells too
                raise UsageError(
                    f"{self.place(sheet)} has values as far as row {survey.height:,} and column {survey.width:,}, "
                    f"which is more than {MOST_VALUES:,} cells. Delete any stray ones, or save it as CSV."
                )
            namespace, kind = cell.tag.removesuffix("c"), cell.get("t", "n")
            if not (stored := cell.findtext(f"{namespace}v")):
                if kind == "n" and cell.find(f"{namespace}f") is not None:
                    survey.uncalculated = survey.uncalculated or cell.get("r", f"{column} of row {row}")
            elif kind == "s":  # calamine copies the text for each cell
                characters += self._shared_lengths[int(stored)]
                require_fit_in_memory(self._name, characters)
            elif kind in ("e", "n"):
                text = stored if kind == "e" else _formatted(stored, formats.get(cell.get("s", "0"), ""))
                if text is not None:
                    survey.corrections.setdefault(row, {})[column] = text
        return survey


@cache
def _column(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**power for power, letter in enumerate(reversed(letters.upper())))


def _text(value: object) -> str:
    match value:
        case str():
            return value.replace("\r\n", "\n")
        case bool():
            return str(value).upper()
        case float():
            # Excel shows 15 digits, which hides the noise of binary arithmetic.
            return f"{Decimal(f'{value:.15g}'):f}"
        case datetime() | time():
            return str(value).removesuffix(":00")
        case timedelta():
            minutes, seconds = divmod(abs(round(value.total_seconds())), 60)
            return f"{'-' if value.days < 0 else ''}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(value)


def _formatted(stored: str, code: str) -> str | None:
    """A number with the zeros and percent sign of its format (02134, 1.10, 50%), but never rounded."""
    if re.fullmatch(r"-?[0-9]{16,}", stored):
        return stored
    if not (pattern := re.fullmatch(r"(0+)(?:\.(0+))?(%?)", code)):
        return None
    digits, decimals, percent = pattern.groups("")
    number = float(stored) * (100 if percent else 1)
    whole, _, fraction = _text(abs(number)).partition(".")
    padded = f"{whole.zfill(len(digits))}.{fraction.ljust(len(decimals), '0')}".removesuffix(".")
    return f"{'-' if number < 0 else ''}{padded}{percent}"


def read_workbook(source: DataFile) -> Iterator[Row]:
    if not (data := source.data()):
        return

    book = Book(source.name, data)
    if (sheet := _choose_sheet(book, source)) is not None:
        yield from grid_rows(filled_lines(book.rows(sheet)), source.columns, f"{book.place(sheet)} row")


def _choose_sheet(book: Book, source: DataFile) -> str | None:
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
