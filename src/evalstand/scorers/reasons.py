"""Make the scores that explain a failure or an error, in wording that the built-in scorers share."""

import reprlib
from typing import Any

from evalstand.models import Score

NO_EXPECTED = "The case has no expected value."
_ANY_OF = "The expected value is a list. To accept any of its items, wrap the scorer: any_of({})."


def failure(name: str, reason: str, **metadata: Any) -> Score:
    """Return a failing score, with the sentence that the report shows for it."""
    return Score(name, 0.0, passed=False, metadata={"reason": reason, **metadata})


def unusable_expected(name: str, expected: Any, needed: str, *, takes_list: bool = False) -> Score:
    """Return an errored score for a fault in the dataset, which must not count against the model."""
    fault = NO_EXPECTED if expected is None else f"The expected value {reprlib.repr(expected)} cannot be used."
    error = f"{fault} Give the case {needed}, or use another scorer than {name}."
    if holds_items(expected) and not takes_list:
        error += f" {_ANY_OF.format(name)}"
    return Score(name, error=error)


def holds_items(value: Any) -> bool:
    """Tell whether a value is a collection with something in it, as a list of accepted answers is."""
    return isinstance(value, list | tuple | set | frozenset) and len(value) > 0


def list_hint(name: str, output: Any, expected: Any) -> dict[str, str]:
    """Return metadata that points to `any_of`, if one output was compared with a whole list. Otherwise it is empty."""
    if not holds_items(expected) or isinstance(output, list | tuple | set | frozenset):
        return {}
    return {"reason": _ANY_OF.format(name)}


def shortened(text: str, width: int = 200) -> str:
    """Cut text to `width` characters, so that a score never holds a copy of a huge output."""
    return text if len(text) <= width else text[: width - 1] + "…"


def listed(items: list[str], limit: int = 5) -> str:
    """Join the first few items with commas, and count the rest."""
    shown = ", ".join(shortened(item, 60) for item in items[:limit])
    if len(items) > limit:
        return f"{shown} and {len(items) - limit} more"
    return shown
