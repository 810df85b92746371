"""Find the rows in a parsed JSON or YAML document: the document is a list of objects, or has one under a key."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from evalstand.base.errors import UsageError, choices
from evalstand.tables.data_file import DataFile
from evalstand.tables.limits import require_shallow
from evalstand.tables.rows import Row, excerpt

# How far down a document is searched for keys to suggest, and how many are named.
_DEEPEST_SUGGESTION = 3
_MOST_SUGGESTIONS = 5


class RowList(NamedTuple):
    """The list in a document whose items are the rows."""

    keys: list[str]
    """The keys that lead to it from the top. There are none if the document is itself the list."""
    items: list[Any]


def find_rows(document: Any, file: DataFile) -> RowList:
    """Return the list that the file's `records` option names or, without that option, the document as a list.

    A list under a key is never picked unasked. The error suggests the keys that could be meant.
    """
    keys = _keys_to_follow(document, file.records)
    option, given = file.option("records"), file.option("records", file.records)
    value = document
    for key in keys:
        if not isinstance(value, dict):
            raise UsageError(
                f"{file.name}: {given} looks for the key {key!r} in {excerpt(value)}, "
                f"which is not an object. Leave {option} out if the file is itself the list of rows."
            )
        if key not in value:
            near = choices(key, map(str, value), "keys")
            raise UsageError(f"{file.name} has no key {key!r} for {given}. {near}")
        value = value[key]

    if isinstance(value, list):
        if keys and not value:
            raise UsageError(f"{file.name}: the list under {given} is empty. Add at least one row.")
        return RowList(keys=keys, items=value)

    where = f"{file.name}: {given}" if keys else file.name
    suggestions = [file.option("records", ".".join(path)) for path in _paths_to_row_lists(value, keys)]
    if suggestions:
        options = " or ".join(suggestions[:_MOST_SUGGESTIONS])
        raise UsageError(f"{where} holds an object. Say which key has the rows: {options}.")
    raise UsageError(
        f"{where} holds {excerpt(value)}, not a list of rows. "
        f"Write a list with one object for each row; if the list is under a key, name it with {option}."
    )


def _keys_to_follow(document: Any, records: str | None) -> list[str]:
    """Split `records` at its dots, unless the document has a key that is spelled with them."""
    if records is None:
        return []
    if isinstance(document, dict) and records in document:
        return [records]
    return records.split(".")


def _paths_to_row_lists(value: Any, keys: list[str]) -> Iterator[list[str]]:
    """Yield the path to each list of objects in a value, which `keys` lead to."""
    if isinstance(value, list) and value and isinstance(value[0], dict):
        yield keys
    elif isinstance(value, dict) and len(keys) < _DEEPEST_SUGGESTION:
        for key, inner in value.items():
            yield from _paths_to_row_lists(inner, [*keys, str(key)])


def row_places(name: str, line_numbers: list[int]) -> list[str]:
    """Return the place of each row. Where rows share a line, as in a minified file, they are also counted."""
    if len(set(line_numbers)) == len(line_numbers):
        return [f"{name} line {number}" for number in line_numbers]
    return [f"{name} line {number} (row {position})" for position, number in enumerate(line_numbers, 1)]


def as_row(value: Any, place: str) -> Row:
    """Make a Row of a list's item, which must be an object. Keys become text, since YAML's may be numbers."""
    if not isinstance(value, dict):
        raise UsageError(f'{place}: {excerpt(value)} is not a row. Write each row as an object: {{"name": "value"}}.')
    require_shallow(place, value.values())
    return Row({str(key): item for key, item in value.items()}, place)
