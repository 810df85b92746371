"""Read back a row that `evalstand export` wrote: its values with their types, its scores and its columns.

The fields are those of `report.rows`. `table` reads the rest of such a row, as it does that of any table.
"""

import json
from typing import Any

from evalstand.base.errors import UsageError
from evalstand.interop.columns import ColumnNames
from evalstand.report.rows import NOT_TEXT, SKIPPED_BY, USERS_FIELDS, text_of_cell
from evalstand.tables.rows import Row, excerpt

_TELLING_FIELDS = {"experiment", "run_id", "eval", "case_id", "repeat_index", "metadata", "locator"}

COLUMNS = ColumnNames(id=("case_id",), repeat=("repeat_index",), split_by=("experiment", "eval"))


def is_export(row: Row) -> bool:
    return row.values.keys() >= _TELLING_FIELDS


def with_types(row: Row) -> Row:
    """Undo what CSV did to a row: data was written as JSON, and text like a formula got an apostrophe."""
    if not row.is_cells:
        return row
    values: dict[str, Any] = {name: text_of_cell(cell) for name, cell in row.values.items()}
    if NOT_TEXT in values:
        not_text = values[NOT_TEXT].split()
    else:  # release 0.1.0 did not say which, so 4 and "4" both come back as text
        not_text = [name for name in USERS_FIELDS if not values.get(name) or _is_list_or_object(values[name])]
    for name in values.keys() & {*not_text, "metadata", "damaged", SKIPPED_BY}:
        try:
            values[name] = _json(values[name])
        except (ValueError, RecursionError):
            raise UsageError(
                f"{row.place}: {excerpt(values[name])} in the column {name!r} was exported as JSON, and is not JSON. "
                "Correct it, or export again."
            ) from None
    return Row(values, row.place)


def _json(cell: str) -> Any:
    """Parse a cell. A spreadsheet saves `true` as `TRUE`."""
    return json.loads(cell.lower() if cell in ("TRUE", "FALSE") else cell.strip() or "null")


def _is_list_or_object(cell: str) -> bool:
    try:
        return isinstance(json.loads(cell), list | dict)
    except (ValueError, RecursionError):
        return False


def case_metadata(row: Row) -> dict[str, Any]:
    """Return the metadata of a row's case."""
    metadata = row.values.get("metadata") or {}
    if not isinstance(metadata, dict):
        raise UsageError(
            f"{row.place}: the metadata {excerpt(metadata)} is not an object. Correct it, or export again."
        )
    return metadata


def skipping_scorers(row: Row) -> list[str]:
    """Return the names of the scorers that skipped a row's case."""
    names = row.values.get(SKIPPED_BY) or []
    if not isinstance(names, list) or not all(isinstance(name, str) and name for name in names):
        raise UsageError(
            f"{row.place}: {excerpt(names)} in {SKIPPED_BY!r} is not a list of names. Correct it, or export again."
        )
    return names


def names_under(prefix: str, row: Row) -> list[str]:
    """Return the names that follow a prefix, such as each scorer's after `score.`."""
    return [name.removeprefix(prefix) for name in row.values if name.startswith(prefix)]
