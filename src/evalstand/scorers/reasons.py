"""Scores that explain themselves, in wording that the built-in scorers share."""

import reprlib
from typing import Any

from evalstand.models import Score

NO_EXPECTED = "The case has no expected value."


def failure(name: str, reason: str, **metadata: Any) -> Score:
    return Score(name, 0.0, False, None, {"reason": reason, **metadata})


def unusable_expected(name: str, expected: Any, needed: str) -> Score:
    """A fault in the dataset, which must not count against the model."""
    fault = NO_EXPECTED if expected is None else f"The expected value {reprlib.repr(expected)} cannot be used."
    return Score(name, error=f"{fault} Give the case {needed}, or use another scorer than {name}.")


def shortened(text: str, width: int = 200) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def listed(items: list[str], limit: int = 5) -> str:
    more = f" and {len(items) - limit} more" if len(items) > limit else ""
    return ", ".join(shortened(item, 60) for item in items[:limit]) + more
