"""Append the cases of some results to a JSON Lines dataset, leaving out those that it has."""

import codecs
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from evalstand.base.errors import UsageError
from evalstand.base.sources import digest
from evalstand.models import is_generated_id
from evalstand.results.documents import AttemptResult
from evalstand.results.json_data import json_bytes
from evalstand.tables.data_file import DataFile
from evalstand.tables.formats import read_rows
from evalstand.tables.rows import column_key

_FIELDS = ("id", "input", "expected")


class AppendedCases(NamedTuple):
    """How many cases were written, and how many different ones the file had already."""

    added: int
    already_there: int


def append_cases(path: Path, results: Iterable[AttemptResult]) -> AppendedCases:
    """Add a line for each input that the file lacks. Only inputs are compared, so a row can be corrected."""
    if path.suffix.lower() not in (".jsonl", ".ndjson"):
        raise UsageError(f"--as-cases writes JSON Lines, and {path} is not named so. End the name in .jsonl.")
    ids, inputs_in_file = _read_known(path)
    lines: dict[str, bytes] = {}  # by the digest of the input
    already_there = set()
    for result in results:
        key = _digest_of(result["input"])
        if key in inputs_in_file:
            already_there.add(key)
        elif key not in lines and "case" not in result["damaged"]:
            case_id = str(result["case_id"]).strip()
            # A case with no id is known by its content, so it still pairs with the result that it came from.
            keeps_id = case_id not in ids and not is_generated_id(case_id)
            ids.add(case_id)
            lines[key] = json_bytes(_row_of(case_id if keeps_id else None, result)) + b"\n"
    if lines:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a+b") as file:
            file.seek(max(file.tell() - 1, 0))
            line_end = b"" if file.read() in (b"", b"\n") else b"\n"
            file.write(line_end + b"".join(lines.values()))
    return AppendedCases(added=len(lines), already_there=len(already_there))


def _read_known(path: Path) -> tuple[set[str], set[str]]:
    """Return the ids in a file, and the digests of its inputs. Refuse one that a further line would spoil."""
    ids: set[str] = set()
    inputs: set[str] = set()
    file = DataFile(path.absolute(), option_style="none")
    if not path.exists():
        return ids, inputs
    with path.open("rb") as stored:
        is_utf16 = stored.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    opening = file.opening()
    if is_utf16 or opening.startswith("["):
        raise UsageError(f"{file.name} cannot take more lines. Save it in UTF-8, with one object on each line.")
    for row in read_rows(path, option_style="none") if opening else ():
        values = {column_key(name): value for name, value in row.values.items()}
        if "input" not in values:
            raise UsageError(f"{row.place} has no 'input', the key that cases are written under. Name another file.")
        ids.add(str(values.get("id")).strip())
        inputs.add(_digest_of(values["input"]))
    return ids, inputs


def _digest_of(value: Any) -> str:
    """Digest JSON data as the file would hold it, whatever the order of its keys."""
    return digest(json.dumps(json.loads(json_bytes(value)), sort_keys=True).encode())


def _row_of(case_id: str | None, result: AttemptResult) -> dict[str, Any]:
    """Return a row that `dataset()` reads as this case. It takes every other key for metadata."""
    metadata = {
        f"metadata.{name}" if column_key(name) in _FIELDS else name: value for name, value in result["metadata"].items()
    }
    return {"id": case_id, "input": result["input"], "expected": result["expected"], **metadata}
