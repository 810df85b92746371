"""Recorded values as strict JSON data and as text, and documents as the bytes of a JSON file."""

import json
import re
from datetime import date, time
from math import isfinite
from typing import Any

from evalstand.record.values import Opaque

_MAX_DEPTH = 100
_MAX_INTEGER_BITS = 12_000  # Python refuses to print or parse more than 4,300 digits
_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), check_circular=False)


def jsonable(value: Any, approximated: set[str] | None = None, depth: int = 0) -> Any:
    """Return the nearest JSON data to a value. The name of each type that JSON cannot hold goes in `approximated`."""
    kind = type(value)
    if kind is str or value is None or kind is bool:
        return value
    if (kind is float and isfinite(value)) or (kind is int and value.bit_length() <= _MAX_INTEGER_BITS):
        return value
    if approximated is None:
        approximated = set()
    if depth > _MAX_DEPTH:
        approximated.add(kind.__name__)
        return "(nested too deeply)"
    if kind is list or kind is tuple:
        return [jsonable(item, approximated, depth + 1) for item in value]
    if kind is dict:
        return _with_text_keys(value, approximated, depth + 1)
    if kind is Opaque:
        approximated.add(value.type)
        return jsonable(value.value, approximated, depth + 1)
    approximated.add(kind.__name__)
    if kind is set or kind is frozenset:
        return sorted((jsonable(item, approximated, depth + 1) for item in value), key=repr)
    if isinstance(value, date | time):
        return value.isoformat()
    if kind is int:
        return hex(value)
    return json.dumps(value) if kind is float else str(value)


def _with_text_keys(value: dict[Any, Any], approximated: set[str], depth: int) -> dict[str, Any]:
    """Return a dict with every key as text. A key that would then clash with another gains an apostrophe."""
    result = {}
    for key, item in value.items():
        name = key
        if type(key) is not str:
            approximated.add("dict with keys that are not text")
            name = jsonable(key, approximated, depth)
            if type(name) is not str:
                name = _ENCODER.encode(name)
            while name in value or name in result:
                name += "'"
        result[name] = jsonable(item, approximated, depth)
    return result


def value_text(value: Any, *, indent: int | None = 2) -> str:
    """Return text as it is, and any other JSON data as JSON."""
    return value if type(value) is str else json.dumps(value, ensure_ascii=False, indent=indent)


def one_line_text(value: Any) -> str:
    """Return any recorded value as text, with data as JSON on one line."""
    return value if type(value) is str else value_text(jsonable(value), indent=None)


def slice_text(value: Any) -> str:
    """Return a key or a value of a case's metadata as the name of a slice."""
    return "(none)" if value is None or value == "" else one_line_text(value)


def slice_values(given: Any) -> set[str]:
    """Return the slices that one value of a case's metadata puts it in. A list is a set of tags."""
    tags = (given or [None]) if type(given) in (list, tuple, set) else [given]
    return set(map(slice_text, tags))


def json_bytes(document: Any) -> bytes:
    """Return a document in UTF-8. Half of a surrogate pair, which no strict reader accepts, is spelled out as text."""
    text = _ENCODER.encode(document)
    try:
        return text.encode()
    except UnicodeEncodeError:
        return re.sub("[\ud800-\udfff]", lambda found: f"\\\\u{ord(found[0]):04x}", text).encode()
