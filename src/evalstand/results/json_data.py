"""Recorded values as strict JSON data, and documents as the bytes of a JSON file."""

import json
import re
from datetime import date, time
from math import isfinite
from typing import Any

from evalstand.record.values import Opaque

_MAX_DEPTH = 100
_MAX_INTEGER_BITS = 12_000  # Python refuses to print or parse more than 4,300 digits
_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), check_circular=False)


def jsonable(value: Any, stood_in_for: set[str], depth: int = 0) -> Any:
    """The nearest JSON data to a value. The name of each type that JSON cannot hold is added to `stood_in_for`."""
    kind = type(value)
    if kind is str or value is None or kind is bool:
        return value
    if (kind is float and isfinite(value)) or (kind is int and value.bit_length() <= _MAX_INTEGER_BITS):
        return value
    if depth > _MAX_DEPTH:
        stood_in_for.add(kind.__name__)
        return "(nested too deeply)"
    if kind is list or kind is tuple:
        return [jsonable(item, stood_in_for, depth + 1) for item in value]
    if kind is dict:
        return _with_text_keys(value, stood_in_for, depth + 1)
    stood_in_for.add(value.type if kind is Opaque else kind.__name__)
    if kind is Opaque:
        return jsonable(value.value, stood_in_for, depth + 1)
    if kind is set or kind is frozenset:
        return sorted((jsonable(item, stood_in_for, depth + 1) for item in value), key=repr)
    if isinstance(value, date | time):
        return value.isoformat()
    return hex(value) if kind is int else json.dumps(value) if kind is float else str(value)


def _with_text_keys(value: dict[Any, Any], stood_in_for: set[str], depth: int) -> dict[str, Any]:
    result = {}
    for key, item in value.items():
        name = key
        if type(key) is not str:
            stood_in_for.add("dict with keys that are not text")
            name = jsonable(key, stood_in_for, depth)
            name = name if type(name) is str else _ENCODER.encode(name)
            while name in value or name in result:
                name += "'"
        result[name] = jsonable(item, stood_in_for, depth)
    return result


def json_bytes(document: Any) -> bytes:
    """UTF-8. Half of a surrogate pair, which no strict reader accepts, is spelled out as text."""
    text = _ENCODER.encode(document)
    try:
        return text.encode()
    except UnicodeEncodeError:
        return re.sub("[\ud800-\udfff]", lambda found: f"\\\\u{ord(found[0]):04x}", text).encode()
