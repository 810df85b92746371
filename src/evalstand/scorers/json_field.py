"""A value for how many fields of an expected object the output has right."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from decimal import Decimal
from enum import Enum
from typing import Any

from evalstand.authoring.scoring import Scorer
from evalstand.models import Score
from evalstand.scorers.reasons import listed, shortened, unusable_expected
from evalstand.scorers.text import normal_forms, text_of

__all__ = ["json_fields", "parse_object"]

_MOST_UNEXPECTED = 100
_LONG_PATH = 200
# No leading zeros: 0150 is an identifier, and not the number 150.
_PLAIN_NUMBER = r"[-+]?(?:(?:0|[1-9]\d*+)(?:\.\d*+)?|\.\d++)(?:[eE][-+]?\d{1,4})?"


def parse_object(value: Any) -> dict[str, Any] | None:
    """The object that a value is, or holds as JSON text or fenced JSON; else None."""
    offered = documents(text_of(value)) if isinstance(value, str | bytes) else [unwrapped(value)]
    return next((each for each in offered if isinstance(each, dict)), None)


def json_fields(*, require_all: bool = False) -> Scorer:
    """Make a scorer whose value is the share of expected leaves that match, with a verdict if `require_all`."""

    def json_fields(output: Any, expected: Any) -> Score:
        reference = parse_object(expected)
        if not reference:
            return unusable_expected("json_fields", expected, "an object with at least one field")
        wanted = dict(_leaves(reference))
        answer = parse_object(output)
        # Past the longest expected path nothing can match, and a huge key would be copied for each leaf below it.
        given = dict(_leaves(answer or {}, longest=max(_LONG_PATH, *map(len, wanted))))

        metadata = _comparison(given, wanted)
        if answer is None:
            metadata["reason"] = "The output is not a JSON object."
        elif faults := [f"{kind}: {listed(metadata[kind])}" for kind in ("wrong", "missing") if metadata[kind]]:
            metadata["reason"] = f"Fields that are {'; '.join(faults)}."
        matched = len(metadata["matched"])
        return Score(
            "json_fields", matched / len(wanted), matched == len(wanted) if require_all else None, None, metadata
        )

    return json_fields


def _leaves(
    parent: dict[Any, Any], prefix: str = "", above: tuple[Any, ...] = (), longest: int | None = None
) -> Iterator[tuple[str, Any]]:
    """Each value that is not an object with fields, by its dotted path."""
    above = (*above, parent)
    for key, value in parent.items():
        path, child = f"{prefix}{key}", unwrapped(value)
        has_fields = isinstance(child, dict) and child and not any(child is each for each in above)
        if has_fields and (longest is None or len(path) < longest):
            yield from _leaves(child, f"{path}.", above, longest)
        else:
            yield path, child


def _comparison(given: dict[str, Any], wanted: dict[str, Any]) -> dict[str, Any]:
    paths: dict[str, list[str]] = {"matched": [], "wrong": [], "missing": []}
    for path in sorted(wanted):
        kind = "missing" if path not in given else "matched" if _same(given[path], wanted[path]) else "wrong"
        paths[kind].append(path)
    unexpected = [path for path in given if path not in wanted][:_MOST_UNEXPECTED]
    return {**paths, "field_count": len(wanted), "unexpected": sorted(map(shortened, unexpected))}


def _same(given: Any, wanted: Any) -> bool:
    given, wanted = unwrapped(given), unwrapped(wanted)
    if isinstance(given, dict) and isinstance(wanted, dict):
        given, wanted = ({str(key): value for key, value in side.items()} for side in (given, wanted))
        return given.keys() == wanted.keys() and all(_same(given[key], wanted[key]) for key in wanted)
    if isinstance(given, list) and isinstance(wanted, list):
        return len(given) == len(wanted) and all(map(_same, given, wanted))
    if any(side is None or isinstance(side, dict | list) for side in (given, wanted)):
        return given is wanted
    # Two strings are compared as text even when they look like numbers, since 1.10 and 1.1 may be versions.
    if not (isinstance(given, str) and isinstance(wanted, str)):
        texts = [text_of(side).strip() for side in (given, wanted)]
        if all(re.fullmatch(_PLAIN_NUMBER, text) for text in texts):
            return Decimal(texts[0]) == Decimal(texts[1])
    given, wanted = normal_forms(given, wanted)
    return bool(given == wanted)


_FENCE = "```"
_LANGUAGE = r"`*+(?:[ \t]*+[A-Za-z][\w+-]*+(?=\s*+\S))?"


def documents(text: str, parse_constant: Callable[[str], Any] | None = None) -> Iterator[Any]:
    """Each JSON value that the text offers, best first: all of it, then its fenced blocks from the last back."""
    decode = json.JSONDecoder(parse_constant=parse_constant).decode
    for candidate in candidates(text):
        try:
            yield decode(candidate)
        except (ValueError, RecursionError):
            continue


def candidates(text: str) -> Iterator[str]:
    yield text.removeprefix("\ufeff").strip()
    parts = text.split(_FENCE)
    blocks = parts[1::2][::-1]
    if len(parts) > 3:  # JSON whose strings hold fences of their own
        blocks.insert(0, _FENCE.join(parts[1:-1]))
    for block in blocks:
        yield re.sub(_LANGUAGE, "", block, count=1).strip()


def unwrapped(value: Any) -> Any:
    """The plain data in a mapping, tuple, enum, dataclass, pydantic model or array, one level deep."""
    if value is None or type(value) in (str, int, float, bool, list, dict) or isinstance(value, type):
        return value
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, tuple):
        return list(value)
    if isinstance(value, Enum):
        return value.value
    if is_dataclass(value):
        return {each.name: getattr(value, each.name) for each in fields(value)}
    if hasattr(value, "model_dump"):
        return value.model_dump()
    return value.tolist() if hasattr(value, "tolist") else value
