"""Finding the rows in a parsed JSON or YAML document."""

from collections.abc import Iterator
from typing import Any

from evalstand.base.errors import UsageError, choices
from evalstand.tables.data_file import DataFile
from evalstand.tables.limits import require_shallow
from evalstand.tables.rows import Row, excerpt


def find_rows(document: Any, source: DataFile) -> tuple[list[str], list[Any]]:
    """The keys that lead to the list of rows, and that list."""
    records, keys = source.records, []
    option, given = source.option("records"), source.option("records", records)
    if records is not None:
        keys = [records] if isinstance(document, dict) and records in document else records.split(".")
    for key in keys:
        if not isinstance(document, dict):
            raise UsageError(
                f"{source.name}: {given} looks for the key {key!r} in {excerpt(document)}, "
                f"which is not an object. Leave {option} out if the file is itself the list of rows."
            )
        if key not in document:
            near = choices(key, map(str, document), "keys")
            raise UsageError(f"{source.name} has no key {key!r} for {given}. {near}")
        document = document[key]
    if isinstance(document, list):
        if keys and not document:
            raise UsageError(f"{source.name}: the list under {given} is empty. Add at least one row.")
        return keys, document
    where = f"{source.name}: {given}" if keys else source.name
    if found := [source.option("records", ".".join(each)) for each in _tables(document, keys)]:
        raise UsageError(f"{where} holds an object. Say which key has the rows: {' or '.join(found[:5])}.")
    raise UsageError(
        f"{where} holds {excerpt(document)}, not a list of rows. "
        f"Write a list with one object for each row; if the list is under a key, name it with {option}."
    )


def _tables(value: Any, keys: list[str]) -> Iterator[list[str]]:
    if isinstance(value, list) and value and isinstance(value[0], dict):
        yield keys
    elif isinstance(value, dict) and len(keys) < 3:
        for key, inner in value.items():
            yield from _tables(inner, [*keys, str(key)])


def places(name: str, line_numbers: list[int]) -> list[str]:
    """The place of each row. Where rows share a line, as in a minified file, they are also counted."""
    if len(set(line_numbers)) == len(line_numbers):
        return [f"{name} line {number}" for number in line_numbers]
    return [f"{name} line {number} (row {position})" for position, number in enumerate(line_numbers, 1)]


def as_row(value: Any, place: str) -> Row:
    if not isinstance(value, dict):
        raise UsageError(f'{place}: {excerpt(value)} is not a row. Write each row as an object: {{"name": "value"}}.')
    require_shallow(place, value.values())
    return Row({str(key): each for key, each in value.items()}, place)
