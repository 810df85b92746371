"""Find the JSON in an output, and score how many fields of an expected object it has right.

The JSON may be bare text, a fenced Markdown block, or an object that stands for plain data, such as a dataclass.
"""

import json
import re
import sys
from collections.abc import Callable, Iterator
from decimal import Decimal
from itertools import repeat
from typing import Any

from evalstand.authoring.scoring import Scorer
from evalstand.base.reasoning import answer_of
from evalstand.models import Score
from evalstand.scorers.model_objects import SPELLINGS, Spelling, as_python, is_parsed_from, unwrapped
from evalstand.scorers.reasons import listed, shortened, unusable_expected
from evalstand.scorers.text import normal_forms, text_of

__all__ = ["json_fields", "parse_object"]

_MOST_UNEXPECTED = 100  # paths that a score lists
_LONG_PATH = 200  # characters

_PLAIN_NUMBER = r"""(?x)
    [-+]?
    (?: (?: 0 | [1-9]\d*+ ) (?: \.\d*+ )?    # no leading zeros: 0150 is an identifier, and not the number 150
      | \.\d++
    )
    (?: [eE] [-+]? \d{1,4} )?
"""


def json_fields(*, require_all: bool = False) -> Scorer:
    """Make a scorer whose value is the share of expected leaves that match, with a verdict if `require_all`.

    A leaf is a value that is not an object with fields. It is named by its dotted path, such as `address.city`.
    """

    def json_fields(output: Any, expected: Any) -> Score:
        return _score_fields(output, expected, require_all)

    return json_fields


def _score_fields(output: Any, expected: Any, require_all: bool) -> Score:
    """Do the work of the scorer that `json_fields` makes. Models are read in the spelling that matches best."""
    best = _score_as_spelled(output, expected, require_all, as_python)
    may_hold_model = "pydantic" in sys.modules and not (isinstance(output, str) and isinstance(expected, str))
    if not may_hold_model:
        return best
    for spelling in SPELLINGS[1:]:
        if best.value in (None, 1):
            break
        score = _score_as_spelled(output, expected, require_all, spelling)
        # Another spelling of an expected model may leave fields out, which must not raise the share.
        is_whole = score.error is None and score.metadata["field_count"] >= best.metadata["field_count"]
        if is_whole and (score.value or 0) > (best.value or 0):
            best = score
    return best


def _score_as_spelled(output: Any, expected: Any, require_all: bool, spelling: Spelling) -> Score:
    expected_object = _object_in(expected, spelling)
    if not expected_object:
        return unusable_expected("json_fields", expected, "an object with at least one field")
    wanted = dict(_leaves(expected_object, spelling))
    output_object = _object_in(output, spelling)
    # Past the longest expected path nothing can match, and a huge key would be copied for each leaf below it.
    longest = max(_LONG_PATH, *map(len, wanted))
    given = dict(_leaves(output_object or {}, spelling, longest=longest))

    matched, wrong, missing = [], [], []
    for path in sorted(wanted):
        if path not in given:
            missing.append(path)
        elif _are_same(given[path], wanted[path], spelling):
            matched.append(path)
        else:
            wrong.append(path)
    unexpected = [path for path in given if path not in wanted][:_MOST_UNEXPECTED]

    metadata = {
        "matched": matched,
        "wrong": wrong,
        "missing": missing,
        "field_count": len(wanted),
        "unexpected": sorted(map(shortened, unexpected)),
    }
    if output_object is None:
        metadata["reason"] = "The output is not a JSON object."
    elif wrong or missing:
        metadata["reason"] = _describe_faults(wrong, missing)
    passed = (len(matched) == len(wanted)) if require_all else None
    return Score("json_fields", len(matched) / len(wanted), passed=passed, metadata=metadata)


def _describe_faults(wrong: list[str], missing: list[str]) -> str:
    faults = []
    if wrong:
        faults.append(f"wrong: {listed(wrong)}")
    if missing:
        faults.append(f"missing: {listed(missing)}")
    return f"Fields that are {'; '.join(faults)}."


def _leaves(
    parent: dict[Any, Any],
    spelling: Spelling,
    prefix: str = "",
    ancestors: tuple[Any, ...] = (),
    longest: int | None = None,
) -> Iterator[tuple[str, Any]]:
    """Yield the dotted path and the value of each leaf.

    An object also counts as a leaf if it holds itself, or if its path has reached the length `longest`.
    """
    ancestors = (*ancestors, parent)
    for key, value in parent.items():
        path = f"{prefix}{key}"
        child = unwrapped(value, spelling)
        has_fields = isinstance(child, dict) and child and not any(child is ancestor for ancestor in ancestors)
        if has_fields and (longest is None or len(path) < longest):
            yield from _leaves(child, spelling, f"{path}.", ancestors, longest)
        else:
            yield path, child


def _are_same(given: Any, wanted: Any, spelling: Spelling) -> bool:
    """Tell whether two values match: lists in order, objects by the same keys, and null only with null."""
    given, wanted = unwrapped(given, spelling), unwrapped(wanted, spelling)
    if isinstance(given, dict) and isinstance(wanted, dict):
        given = {str(key): value for key, value in given.items()}
        wanted = {str(key): value for key, value in wanted.items()}
        return given.keys() == wanted.keys() and all(_are_same(given[key], wanted[key], spelling) for key in wanted)
    if isinstance(given, list) and isinstance(wanted, list):
        return len(given) == len(wanted) and all(map(_are_same, given, wanted, repeat(spelling)))
    if given is None or wanted is None:
        return given is wanted
    if is_parsed_from(given, wanted) or is_parsed_from(wanted, given):
        return True
    if isinstance(given, dict | list) or isinstance(wanted, dict | list):
        return False
    return _are_same_scalars(given, wanted)


def _are_same_scalars(given: Any, wanted: Any) -> bool:
    """Compare two values as numbers if they are, and otherwise as text in normal form."""
    # Two strings are compared as text even when they look like numbers, since 1.10 and 1.1 may be versions.
    if not (isinstance(given, str) and isinstance(wanted, str)):
        given_text, wanted_text = text_of(given).strip(), text_of(wanted).strip()
        if re.fullmatch(_PLAIN_NUMBER, given_text) and re.fullmatch(_PLAIN_NUMBER, wanted_text):
            return Decimal(given_text) == Decimal(wanted_text)
    given_text, wanted_text = normal_forms(given, wanted)
    return given_text == wanted_text


# Finding the JSON in an output

_FENCE = "```"
# What is left of an opening fence after its first three backticks.
_REST_OF_FENCE = r"""(?x)
    `*+
    (?: [ \t]*+ [A-Za-z] [\w+-]*+    # the name of a language,
        (?= \s*+ \S )                # unless that word is all that the block holds, as `true` may be
    )?
"""


def parse_object(value: Any) -> dict[str, Any] | None:
    """Return the object that a value is, or holds as JSON text or fenced JSON; else None."""
    return _object_in(value, as_python)


def _object_in(value: Any, spelling: Spelling) -> dict[str, Any] | None:
    offered = json_values(answer_of(text_of(value))) if isinstance(value, str | bytes) else [unwrapped(value, spelling)]
    for candidate in offered:
        if isinstance(candidate, dict):
            return candidate
    return None


def json_values(text: str, parse_constant: Callable[[str], Any] | None = None) -> Iterator[Any]:
    """Yield the value of each of the `json_candidates` that parses. `parse_constant` is as for `json.loads`."""
    decoder = json.JSONDecoder(parse_constant=parse_constant)
    for candidate in json_candidates(text):
        try:
            yield decoder.decode(candidate)
        except (ValueError, RecursionError):
            continue


def json_candidates(text: str) -> Iterator[str]:
    """Yield the parts of a text that may be JSON, best first: all of it, then its fenced blocks from the last back."""
    yield text.removeprefix("\ufeff").strip()
    parts = text.split(_FENCE)
    blocks = list(reversed(parts[1::2]))  # every second part lies inside a fence
    if len(parts) > 3:  # perhaps one block of JSON, whose strings hold fences of their own
        blocks.insert(0, _FENCE.join(parts[1:-1]))
    for block in blocks:
        yield re.sub(_REST_OF_FENCE, "", block, count=1).strip()
