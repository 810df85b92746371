"""`dataset`: read the rows of a file as Cases.

`evalstand.tables` parses the formats. This module decides which part of a row is the input, the expected value and the
id. Every column that none of them used becomes metadata.
"""

import os
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from itertools import islice
from pathlib import Path
from typing import Any

from evalstand.authoring.calls import CallPolicy
from evalstand.authoring.declarations import calling_place
from evalstand.base.errors import UsageError, choices
from evalstand.models import Case, describe_error, generated_id
from evalstand.tables.rows import Row, column_key, excerpt

# Where one part of a Case comes from: the name of a column, or a function of the row.
Field = str | Callable[[dict[str, Any]], Any]

_TOTALS_LABEL = r"(Grand )?(Totals?|TOTALS?):?"
_LIKE_DATA = r"(?s)-?[\d.,]++|.*[?？。.]|.{60,}"  # a number, a sentence or a long text


class _IfPresent(Enum):
    """The default of a field: its usual column, which a file need not have."""

    EXPECTED = "expected"
    ID = "id"

    def __repr__(self) -> str:
        return f"<{self.value!r} if present>"


def dataset(
    path: str | os.PathLike[str],
    *,
    input: Field | Sequence[str] = "input",
    expected: Field | _IfPresent | None = _IfPresent.EXPECTED,
    id: Field | _IfPresent | None = _IfPresent.ID,
    records: str | None = None,
    limit: int | None = None,
    encoding: str | None = None,
    header: Sequence[str] | None = None,
) -> "Dataset":
    """Return the cases of a CSV, TSV, JSON, JSON Lines, YAML, xlsx or Parquet file, read each time they are iterated.

    A field is a column name or a function of the row; `input` may be a list of columns. Other columns become
    metadata. `records` is the key or the sheet that holds the rows. `path` is relative to the calling file.
    `header` names the columns of a table whose first line is already a row.
    """
    if not isinstance(path, str | os.PathLike):
        raise UsageError(f"dataset() takes a file's path, not {excerpt(path)}. Give cases in memory to cases= as is.")

    def invalid(argument: str, value: object, wanted: str) -> UsageError:
        return UsageError(f"dataset({os.fspath(path)!r}): {argument}= must be {wanted}, not {excerpt(value)}.")

    if not (isinstance(input, str) or callable(input) or _is_list_of_columns(input)):
        raise invalid("input", input, "a column name, a list of them or a function of the row")
    for argument, field in (("expected", expected), ("id", id)):
        if not (isinstance(field, str | _IfPresent | None) or callable(field)):
            raise invalid(argument, field, "a column name, a function of the row or None")
    if not isinstance(records, str | None):
        raise invalid("records", records, "the name of a key or a sheet")
    if limit is not None and (type(limit) is not int or limit < 1):
        raise invalid("limit", limit, "a whole number from 1 up")
    if not isinstance(encoding, str | None):
        raise invalid("encoding", encoding, "a name such as 'windows-1252'")
    if header is not None and not _is_header(header):
        raise invalid("header", header, "a list with a different name for each column")

    return Dataset(
        path=Path(os.path.normpath(calling_place().folder / Path(path).expanduser())),
        input=input if isinstance(input, str) or callable(input) else tuple(input),
        expected=expected,
        id=id,
        records=records,
        limit=limit,
        encoding=encoding,
        header=None if header is None else tuple(header),
    )


def _is_list_of_columns(value: object) -> bool:
    return isinstance(value, list | tuple) and len(value) > 0 and all(isinstance(name, str) for name in value)


def _is_header(names: Sequence[str]) -> bool:
    if not _is_list_of_columns(names):
        return False
    keys = [column_key(name) for name in names]
    return all(keys) and len(set(keys)) == len(keys)


@dataclass(frozen=True)
class Dataset:
    """What `dataset()` returns: an iterable of Cases that keeps none of them in memory."""

    path: Path
    input: Field | tuple[str, ...]
    expected: Field | _IfPresent | None
    id: Field | _IfPresent | None
    records: str | None
    limit: int | None
    encoding: str | None
    header: tuple[str, ...] | None

    def __iter__(self) -> Iterator[Case]:
        """Read the file, and yield a Case for each row. Raise at the first row that cannot be one."""
        from evalstand.tables.formats import read_rows  # only a command that reads a file pays for the parsers

        rows = read_rows(
            self.path, columns=self._named_columns(), records=self.records, encoding=self.encoding, header=self.header
        )
        place_by_id: dict[str, str] = {}
        for position, row in enumerate(islice(rows, self.limit), 1):
            case = self._case_of(row, position)
            if position == 1 and self._may_have_lost_row(row):
                self._warn_of_lost_row(row)
            if case.id in place_by_id:
                raise UsageError(
                    f"{row.place} repeats the id {excerpt(case.id)} of {place_by_id[case.id]}. "
                    "Change one of them, or pass id=None to number the cases."
                )
            place_by_id[case.id] = row.place
            yield case

    def _warn_of_lost_row(self, first: Row) -> None:
        """Warn as the Batch does, or where a program reads the dataset by itself, as Python does."""
        warning = (
            f"{self.path.name}: {excerpt(list(first.values))} is taken for the header, but looks like a case. "
            "If it is one, name the columns with dataset(..., header=[...])."
        )
        if CallPolicy.active:
            CallPolicy.active.warn(warning)
        else:
            warnings.warn(warning, stacklevel=3)

    def _may_have_lost_row(self, first: Row) -> bool:
        """Tell whether a table's header has none of the named columns, and holds a number or a sentence."""
        if not first.is_cells or self.header or any(_find_column(first, name) for name in self._named_columns()):
            return False
        return any(re.fullmatch(_LIKE_DATA, name) for name in first.values)

    def _named_columns(self) -> list[str]:
        """Return the columns that the fields name. They help the reader to find the table's header."""
        inputs = self.input if isinstance(self.input, tuple) else (self.input,)
        names = []
        for field in (*inputs, self.expected, self.id):
            if isinstance(field, _IfPresent):
                names.append(field.value)
            elif isinstance(field, str) and field:
                names.append(field)
        return names

    def _case_of(self, row: Row, position: int) -> Case:
        """Make a Case of one row. `position` counts from 1, and numbers a case that has no id."""
        used: set[str] = set()
        if isinstance(self.input, tuple):
            input = {name: _read_field(row, "input", name, used) for name in self.input}
        else:
            input = _read_field(row, "input", self.input, used)
        expected = _read_field(row, "expected", self.expected, used)
        id = _read_field(row, "id", self.id, used)
        if row.is_cells and _is_annotation(row, input, expected, id):
            raise UsageError(
                f"{row.place} looks like totals, units or a note, not a case: {excerpt(list(row.values.values()))}. "
                "Delete the row, or make it a case: fill its empty cells or give it an id."
            )

        if isinstance(id, str | float):
            id = str(id).strip()
        if id is None or _is_blank(id):
            if not isinstance(self.id, _IfPresent | None):
                raise UsageError(f"{row.place} has an empty id. Fill it in, or pass id=None to number the cases.")
            id = generated_id(position)
        metadata = {name: value for name, value in row.values.items() if name not in used}
        try:
            return Case(id, input, expected, metadata)
        except UsageError as error:
            raise UsageError(f"{row.place}: {error} Name another column with id=, or pass id=None.") from None


def _is_blank(value: object) -> bool:
    """Return whether this is an empty cell. The type comes first, since a field may give an array."""
    return isinstance(value, str) and not value


def _is_annotation(row: Row, input: object, expected: object, id: object) -> bool:
    """Return whether a row is of the kind that people add around a table, and that no model should be sent."""
    no_input, no_expected = _is_blank(input), _is_blank(expected)
    if not no_input and not no_expected:
        return False
    first_cell = next(iter(row.values.values()))
    if re.fullmatch(_TOTALS_LABEL, first_cell):
        return True
    # An empty input makes a fair case if the row has an id or, in a file without ids, an expected value.
    return no_input and (no_expected if id is None else _is_blank(id))


def _read_field(row: Row, argument: str, field: Field | _IfPresent | None, used: set[str]) -> Any:
    """Return one field's value in a row, and add the columns that it came from to `used`."""
    if field is None:
        return None
    if callable(field):
        return _call_field(row, argument, field, used)
    name = field.value if isinstance(field, _IfPresent) else field
    column = _find_column(row, name)
    if column is not None:
        used.add(column)
        return row.values[column]
    if isinstance(field, _IfPresent):
        return None
    without_header = " If the file has no header, name its columns with header=[...]." if row.is_cells else ""
    raise UsageError(
        f"{row.place} has no column {name!r}. {choices(name, row.values, 'columns')} "
        f"Name the right one with {argument}=, or add it to the file.{without_header}"
    )


def _find_column(row: Row, name: str) -> str | None:
    """Return the row's own spelling of a column's name, or None if it has no such column."""
    if name in row.values:
        return name
    key = column_key(name)
    found = [column for column in row.values if column_key(column) == key]
    if len(found) > 1:
        raise UsageError(f"{row.place}: {name!r} could mean {' or '.join(map(repr, found))}. Spell it as one of them.")
    return found[0] if found else None


def _call_field(row: Row, argument: str, function: Callable[[dict[str, Any]], Any], used: set[str]) -> Any:
    """Return what the user's function makes of a row, and add the columns that it looked at to `used`."""
    try:
        return _without_tracking(function(_TrackedRow(row, used)), used)
    except Exception as error:
        if isinstance(error, KeyError):
            remedy = f"The columns are {', '.join(map(excerpt, row.values))}."
        else:
            remedy = "Fix the function or the row."
        raise UsageError(
            f"{row.place}: the function for {argument}= raised {describe_error(error)}. {remedy}"
        ) from error


class _TrackedRow(dict[str, Any]):
    """The row as a field's function sees it. Names match as loosely as those of fields, and each look-up is noted."""

    def __init__(self, row: Row, used: set[str]) -> None:
        super().__init__(row.values)
        self._row = row
        self._used = used

    def _spelling(self, name: Any) -> Any:
        if super().__contains__(name) or not isinstance(name, str):
            return name
        return _find_column(self._row, name) or name

    def _use(self, name: str) -> Any:
        column = self._spelling(name)
        self._used.add(column)
        return column

    def __contains__(self, name: object) -> bool:
        return super().__contains__(self._spelling(name))

    def __getitem__(self, name: str) -> Any:
        return super().__getitem__(self._use(name))

    def get(self, name: str, default: Any = None, /) -> Any:
        return super().get(self._use(name), default)

    def pop(self, name: str, /, *default: Any) -> Any:
        return super().pop(self._use(name), *default)


def _without_tracking(value: Any, used: set[str]) -> Any:
    """Return a function's result with the row itself, wherever it was put, as a plain dict. That uses every column."""
    if isinstance(value, _TrackedRow):
        used.update(value)
        return dict(value.items())
    if type(value) is dict:
        return {key: _without_tracking(item, used) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_without_tracking(item, used) for item in value)
    return value
