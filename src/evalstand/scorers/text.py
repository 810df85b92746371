"""Verdicts on text: equal, equal in normal form, containing, or matching a pattern."""

import re
import reprlib
from typing import Any, overload
from unicodedata import normalize

from evalstand.authoring.scoring import Scorer
from evalstand.base.errors import UsageError
from evalstand.models import Score
from evalstand.scorers.reasons import NO_EXPECTED, failure, shortened, unusable_expected

__all__ = ["contains", "exact", "normalised_exact", "regex_match"]

_ABSENT: Any = object()

# Thai, Japanese and Chinese put no spaces between words, so each of their characters stands alone.
_UNSPACED = r"\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
# \w leaves out combining accents and the vowel signs of Indic scripts.
_IN_WORD = rf"(?:[^\W{_UNSPACED}]|[\u0300-\u036f\u0900-\u0963\u0966-\u0dff]|(?<=\d)[.,](?=\d))"
_WORD = rf"(?:(?<![\w.])-?\.?(?=\d))?{_IN_WORD}++|\S"


def exact(output: Any, expected: Any) -> Score:
    """Pass when `output == expected`. An array is compared as the list of its items."""
    if expected is None:
        if output is None:
            return unusable_expected("exact", expected, "a value to compare with")
        return failure("exact", NO_EXPECTED)
    try:
        same = output == expected
    except ValueError:  # arrays of different shapes, or arrays inside containers
        same = _without_arrays(output) == _without_arrays(expected)
    if type(same) is not bool and getattr(same, "shape", None):
        same = _without_arrays(output) == _without_arrays(expected)
    return Score("exact", 1.0, True) if same else Score("exact", 0.0, False)


def _without_arrays(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_arrays(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_arrays(item) for item in value]
    if isinstance(value, tuple):
        return tuple(_without_arrays(item) for item in value)
    return value.tolist() if hasattr(value, "tolist") else value


def normalised_exact(output: Any, expected: Any) -> Score:
    """Pass when the normal forms are equal."""
    given, wanted = normal_forms(output, expected)
    if not wanted:
        return unusable_expected("normalised_exact", expected, "some text to compare with")
    same = given == wanted
    return Score("normalised_exact", float(same), same, None, {"normalised_output": shortened(given)})


@overload
def contains(output: Any, expected: Any, *, words: bool = False) -> Score: ...
@overload
def contains(*, words: bool = False) -> Scorer: ...
def contains(output: Any = _ABSENT, expected: Any = _ABSENT, *, words: bool = False) -> Score | Scorer:
    """Pass when the normal form of expected is within the output's; with `words`, only as whole words.

    Given no output, as in `scorers=[contains(words=True)]`, it makes a scorer.
    """
    if output is _ABSENT and expected is _ABSENT:

        def contains(output: Any, expected: Any) -> Score:
            return _containment(output, expected, words)

        return contains
    if output is _ABSENT or expected is _ABSENT:
        raise UsageError(
            f"contains was given only {reprlib.repr(expected if output is _ABSENT else output)}, but it looks for each "
            "case's expected value. Write scorers=[contains], or use regex_match(...) to look for fixed text."
        )
    return _containment(output, expected, words)


def _containment(output: Any, expected: Any, words: bool) -> Score:
    wanted = normal_form(expected)
    if not wanted:
        return failure("contains", NO_EXPECTED if expected is None else "The expected value has no words to look for.")
    given = normal_form(output)
    if wanted not in given:
        return Score("contains", 0.0, False)
    if words and _spaced(wanted) not in _spaced(given):
        return failure("contains", f"{shortened(wanted, 60)!r} appears only inside a longer word or number.")
    return Score("contains", 1.0, True)


def _spaced(text: str) -> str:
    """The text with a space on both sides of each word, so that a substring of it is a run of whole words."""
    return f" {' '.join(re.findall(_WORD, text))} "


def regex_match(pattern: str | re.Pattern[str], *, full: bool = False) -> Scorer:
    """Make a scorer that passes when the pattern is found in the output, or with `full` matches all of it."""
    if not isinstance(getattr(pattern, "pattern", pattern), str):
        raise UsageError(f"regex_match needs a pattern as text, such as r'\\d+', not {reprlib.repr(pattern)}.")
    try:
        compiled = re.compile(pattern)
    except (re.error, OverflowError) as error:
        raise UsageError(
            f"regex_match cannot use the pattern {pattern!r}: {error}. Mend it, or pass plain text through re.escape()."
        ) from None
    find = compiled.fullmatch if full else compiled.search

    def regex_match(output: Any, expected: Any = None) -> Score:
        if output is None:
            return failure("regex_match", "The task returned nothing.", pattern=compiled.pattern, full=full)
        found = find(text_of(output)) is not None
        return Score("regex_match", float(found), found, None, {"pattern": compiled.pattern, "full": full})

    return regex_match


_EDGES = "!\"'(),.:;<>?[]`{}«»–—‘’“”"
_LONG_TEXT = 10_000
_PIECE = r"(?s).{1,256}\S{0,256}"


def text_of(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="replace")
    return "" if value is None else str(value)


def normal_form(value: Any) -> str:
    words = (word if word.isalnum() else _trimmed(word) for word in _folded_words(value))
    return " ".join(filter(None, words))


def normal_forms(output: Any, expected: Any) -> tuple[str, str]:
    """Both sides, ready to compare. Where punctuation is all that is expected, it is kept, so `?` is not `!`."""
    if wanted := normal_form(expected):
        return normal_form(output), wanted
    return " ".join(_folded_words(output)), " ".join(_folded_words(expected))


def _folded_words(value: Any) -> list[str]:
    text = text_of(value)
    if not text.isascii():
        # normalize() is quadratic in a run of combining marks, so long text goes through it in pieces.
        pieces = re.findall(_PIECE, text) if len(text) > _LONG_TEXT else [text]
        text = "".join(normalize("NFKC", piece) for piece in pieces).replace("−", "-")
    return text.casefold().split()


def _trimmed(word: str) -> str:
    """A word without the punctuation around it, except what changes its meaning: `.5`, `–5`, `<5`, `!=`."""
    core = word.strip(_EDGES)
    if len(core) == len(word):
        return word
    if not core:
        return _angles(word)
    before, _, after = word.partition(core)
    if core[0].isdigit() and before.endswith(".") and not before.endswith(".."):
        before, core = before[:-1], "." + core
    if before.endswith("–") and (core[0].isdigit() or core[0] in ".$€£¥"):
        core = "-" + core
    elif before.endswith("!") and core[0] == "=":
        core = "!" + core
    if "<" in before and ">" in after:
        return core
    return ("" if core[0].isalpha() else _angles(before)) + core + ("" if core[-1].isalpha() else _angles(after))


def _angles(punctuation: str) -> str:
    return "".join([mark for mark in punctuation if mark in "<>"])
