"""Score how alike two texts are, as a value from 0 to 1 with no verdict. Both are compared in normal form."""

from collections.abc import Callable
from typing import Any

from evalstand.base.reasoning import answer_of
from evalstand.models import Score
from evalstand.scorers.reasons import list_hint, unusable_expected
from evalstand.scorers.text import normal_forms

__all__ = ["levenshtein", "ratio"]

# An edit distance fills a table of one text by the other. This many cells take in the order of a second.
_MOST_CELLS = 20_000_000_000


def levenshtein(output: Any, expected: Any) -> Score:
    """Give 1 - edits / the longer length, where an edit inserts, deletes or replaces one character."""
    from rapidfuzz.distance import Levenshtein

    if expected is None:
        return unusable_expected("levenshtein", expected, "some text to compare with")
    given, wanted = normal_forms(answer_of(output, expected), expected)
    edits = _bounded_distance(Levenshtein.distance, given, wanted)
    if edits is None:
        return _too_long("levenshtein", given, wanted)
    metadata = {"distance": edits, **list_hint("levenshtein", output, expected)}
    return Score("levenshtein", 1 - edits / max(len(given), len(wanted), 1), metadata=metadata)


def ratio(output: Any, expected: Any) -> Score:
    """Give 2 x the longest common subsequence / the summed lengths."""
    from rapidfuzz.distance import Indel

    if expected is None:
        return unusable_expected("ratio", expected, "some text to compare with")
    given, wanted = normal_forms(answer_of(output, expected), expected)
    unshared = _bounded_distance(Indel.distance, given, wanted)
    if unshared is None:
        return _too_long("ratio", given, wanted)
    total = len(given) + len(wanted)
    return Score("ratio", (total - unshared) / total if total else 1.0, metadata=list_hint("ratio", output, expected))


def _bounded_distance(distance: Callable[..., int], given: str, wanted: str) -> int | None:
    """Return the exact distance, or None if finding it would hold up the event loop for too long.

    For two huge texts only a narrow band of the table is filled, which is enough when they are nearly equal.
    """
    if len(given) * len(wanted) <= _MOST_CELLS:
        return distance(given, wanted)
    band = _MOST_CELLS // max(len(given), len(wanted))
    found = distance(given, wanted, score_cutoff=band)
    return found if found <= band else None


def _too_long(name: str, given: str, wanted: str) -> Score:
    return Score(
        name,
        error=f"Texts of {len(given):,} and {len(wanted):,} characters are too long and too different for {name}. "
        "Compare a part of them in a scorer of your own.",
    )
