"""`dataset()`: the rows of a file as Cases."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from itertools import islice
from pathlib import Path
from typing import Any

from evalstand.authoring.places import calling_place
from evalstand.base.errors import UsageError, choices
from evalstand.models import Case, describe_error, generated_id
from evalstand.tables.rows import Row, column_key, excerpt

Field = str | Callable[[dict[str, Any]], Any]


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
) -> "Dataset":
    """Cases from a CSV, TSV, JSON, JSON Lines, YAML or xlsx file, which is read each time that they are iterated.

    A field is a column name or a function of the row; `input` may be a list of columns. Other columns become
    metadata. `records` is the key or the sheet that holds the rows. `path` is relative to the calling file.
    """
    if not isinstance(path, str | os.PathLike):
        raise UsageError(f"dataset() takes a file's path, not {excerpt(path)}. Give cases in memory to cases= as is.")

    def require(is_valid: bool, argument: str, value: object, wanted: str) -> None:
        if not is_valid:
            raise UsageError(f"dataset({os.fspath(path)!r}): {argument}= must be {wanted}, not {excerpt(value)}.")

    is_list = isinstance(input, list | tuple) and len(input) > 0 and all(isinstance(each, str) for each in input)
    is_field = isinstance(input, str) or callable(input)
    require(is_list or is_field, "input", input, "a column name, a list of them or a function of the row")
    for argument, field in (("expected", expected), ("id", id)):
        is_field = isinstance(field, str | _IfPresent | None) or callable(field)
        require(is_field, argument, field, "a column name, a function of the row or None")
    require(isinstance(records, str | None), "records", records, "the name of a key or a sheet")
    require(limit is None or (type(limit) is int and limit > 0), "limit", limit, "a whole number from 1 up")
    require(isinstance(encoding, str | None), "encoding", encoding, "a name such as 'windows-1252'")
    file = Path(os.path.normpath(calling_place().folder / Path(path).expanduser()))
    fixed = input if isinstance(input, str) or callable(input) else tuple(input)
    return Dataset(file, fixed, expected, id, records, limit, encoding)


@dataclass(frozen=True)
class Dataset:
    """What `dataset()` returns: an iterable of Cases that keeps none of them."""

    path: Path
    input: Field | tuple[str, ...]
    expected: Field | _IfPresent | None
    id: Field | _IfPresent | None
    records: str | None
    limit: int | None
    encoding: str | None

    def __iter__(self) -> Iterator[Case]:
        from evalstand.tables.formats import read_rows

        rows = read_rows(self.path, columns=self._columns(), records=self.records, encoding=self.encoding)
        places: dict[str, str] = {}
        for position, row in enumerate(islice(rows, self.limit), 1):
            case = self._case(row, position)
            if case.id in places:
                raise UsageError(
                    f"{row.place} repeats the id {excerpt(case.id)} of {places[case.id]}. "
                    "Change one of them, or pass id=None to number the cases."
                )
            places[case.id] = row.place
            yield case

    def _columns(self) -> list[str]:
        fields = [*(self.input if isinstance(self.input, tuple) else [self.input]), self.expected, self.id]
        return [each.value if isinstance(each, _IfPresent) else each for each in fields if each and not callable(each)]

    def _case(self, row: Row, position: int) -> Case:
        used: set[str] = set()
        if isinstance(self.input, tuple):
            input = {name: _read(row, "input", name, used) for name in self.input}
        else:
            input = _read(row, "input", self.input, used)
        expected, id = _read(row, "expected", self.expected, used), _read(row, "id", self.id, used)
        if row.is_cells and _is_annotation(row, input, expected, id):
            raise UsageError(
                f"{row.place} looks like totals, units or a note, not a case: {excerpt(list(row.values.values()))}. "
                "Delete the row, or make it a case: fill its empty cells or give it an id."
            )
        id = str(id).strip() if isinstance(id, str | float) else id
        if id is None or (isinstance(id, str) and not id):
            if not isinstance(self.id, _IfPresent | None):
                raise UsageError(f"{row.place} has an empty id. Fill it in, or pass id=None to number the cases.")
            id = generated_id(position)
        try:
            return Case(id, input, expected, {name: value for name, value in row.values.items() if name not in used})
        except UsageError as error:
            raise UsageError(f"{row.place}: {error} Name another column with id=, or pass id=None.") from None


def _is_annotation(row: Row, input: object, expected: object, id: object) -> bool:
    """Whether a row is of the kind that people add around a table, and would be sent to a model by mistake."""
    no_input, no_expected, no_id = (isinstance(each, str) and not each for each in (input, expected, id))
    if not (no_input or no_expected):
        return False
    if re.fullmatch(r"(Grand )?(Totals?|TOTALS?):?", next(iter(row.values.values()))):
        return True
    return no_input and (no_id or (no_expected and id is None))


def _read(row: Row, argument: str, field: Field | _IfPresent | None, used: set[str]) -> Any:
    """One field's value in a row. The columns that it came from are added to `used`."""
    if field is None:
        return None
    if callable(field):
        return _call(row, argument, field, used)
    name = field.value if isinstance(field, _IfPresent) else field
    if (column := _find(row, name)) is not None:
        used.add(column)
        return row.values[column]
    if isinstance(field, _IfPresent):
        return None
    raise UsageError(
        f"{row.place} has no column {name!r}. {choices(name, row.values, 'columns')} "
        f"Name the right one with {argument}=, or add it to the file."
    )


def _find(row: Row, name: str) -> str | None:
    """The row's own spelling of a column's name."""
    if name in row.values:
        return name
    key = column_key(name)
    found = [column for column in row.values if column_key(column) == key]
    if len(found) > 1:
        raise UsageError(f"{row.place}: {name!r} could mean {' or '.join(map(repr, found))}. Spell it as one of them.")
    return found[0] if found else None


def _call(row: Row, argument: str, function: Callable[[dict[str, Any]], Any], used: set[str]) -> Any:
    try:
        return _plain(function(_WatchedRow(row, used)), used)
    except Exception as error:
        remedy = "Mend the function or the row."
        if isinstance(error, KeyError):
            remedy = f"The columns are {', '.join(map(excerpt, row.values))}."
        raise UsageError(
            f"{row.place}: the function for {argument}= raised {describe_error(error)}. {remedy}"
        ) from error


class _WatchedRow(dict[str, Any]):
    """The row as a function sees it: names match as those of fields do, and each one looked up is noted."""

    def __init__(self, row: Row, used: set[str]) -> None:
        super().__init__(row.values)
        self._row, self._used = row, used

    def _spelling(self, name: Any) -> Any:
        return name if super().__contains__(name) or not isinstance(name, str) else _find(self._row, name) or name

    def _use(self, name: str) -> Any:
        self._used.add(column := self._spelling(name))
        return column

    def __contains__(self, name: object) -> bool:
        return super().__contains__(self._spelling(name))

    def __getitem__(self, name: str) -> Any:
        return super().__getitem__(self._use(name))

    def get(self, name: str, default: Any = None, /) -> Any:
        return super().get(self._use(name), default)

    def pop(self, name: str, /, *default: Any) -> Any:
        return super().pop(self._use(name), *default)


def _plain(value: Any, used: set[str]) -> Any:
    """A function's result, with the row itself, wherever it was put, as an ordinary dict."""
    if isinstance(value, _WatchedRow):
        used.update(value)
        return dict(value.items())
    if type(value) is dict:
        return {key: _plain(each, used) for key, each in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_plain(each, used) for each in value)
    return value
