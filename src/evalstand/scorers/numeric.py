"""Verdicts on numbers, in decimal arithmetic, so that 19.99 is exactly a cent from 20."""

import re
import reprlib
from collections import deque
from collections.abc import Iterator
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal
from itertools import islice
from math import isfinite
from numbers import Rational, Real
from typing import Any

from evalstand.authoring.scoring import Scorer
from evalstand.base.errors import UsageError
from evalstand.models import Score
from evalstand.scorers.reasons import failure, shortened, unusable_expected
from evalstand.scorers.text import text_of

__all__ = ["close_to", "last_number", "parse_number"]

# A context of our own, because a task may have changed the precision of the thread's.
_ARITHMETIC = Context(prec=100, Emin=MIN_EMIN, Emax=MAX_EMAX, traps=[])


def parse_number(value: Any) -> float | None:
    """The one finite number that a value holds, or None when it holds none or several."""
    number = _only(first_numbers(value))
    return float(number) if number is not None and isfinite(number) else None


def _only(numbers: list[Decimal | None]) -> Decimal | None:
    return numbers[0] if len(numbers) == 1 else None


def close_to(*, rel_tol: float = 0.0, abs_tol: float = 0.0) -> Scorer:
    """Make a scorer that passes when each side holds one number, and they are within either tolerance."""
    relative, absolute = _tolerance("rel_tol", rel_tol), _tolerance("abs_tol", abs_tol)

    def close_to(output: Any, expected: Any) -> Score:
        wanted = _only(first_numbers(expected))
        if wanted is None:
            return unusable_expected("close_to", expected, "exactly one number")
        numbers = first_numbers(output)
        given = _only(numbers)
        if given is None:
            return failure("close_to", f"The output holds {'more than one' if numbers else 'no free-standing'} number.")
        difference = _ARITHMETIC.subtract(given, wanted)
        allowed = max(absolute, _ARITHMETIC.multiply(relative, max(given.copy_abs(), wanted.copy_abs())))
        close = difference.copy_abs() <= allowed
        metadata: dict[str, Any] = {
            "parsed_output": float(given),
            "expected": float(wanted),
            "difference": float(difference),
            "rel_tol": float(relative),
            "abs_tol": float(absolute),
        }
        if not close:
            margin = f"within {_shown(_ARITHMETIC.plus(allowed))} of " if allowed else ""
            metadata["reason"] = f"The output's number is {_shown(given)}, not {margin}{_shown(wanted)}."
        return Score("close_to", float(close), close, None, metadata)

    return close_to


def _tolerance(name: str, value: Any) -> Decimal:
    if isinstance(value, bool) or not isinstance(value, Real | Decimal) or not float(value) >= 0:
        raise UsageError(f"{name} of close_to must be a number from 0 up, such as 0.01, not {reprlib.repr(value)}.")
    return Decimal(repr(float(value))) if value else Decimal(0)


def last_number(output: Any, expected: Any) -> Score:
    """Pass when the last number of the output equals the last number of expected."""
    wanted = final_number(expected)
    if wanted is None:
        return unusable_expected("last_number", expected, "a number in digits")
    given = final_number(output)
    if given is None:
        return failure("last_number", "The output holds no number.")
    numbers = {"parsed_output": float(given), "expected": float(wanted)}
    if given != wanted:
        return failure("last_number", f"The last number is {_shown(given)}, not {_shown(wanted)}.", **numbers)
    return Score("last_number", 1.0, True, None, numbers)


def _shown(number: Decimal) -> str:
    return shortened(str(number), 40)


# Latin, Greek and Cyrillic only: scripts without spaces put a number right next to a word.
_LETTER = r"[A-Za-zÀ-ÖØ-öø-\u052f]"
_TYPESET_COMMA = r"(?<=\d)(?:\{,\}|,\\!|\\,|[\u2009\u202f])(?=\d{3}(?!\d))"
_WELL_FORMED = r"(?:(?!0)\d{1,3}(?:,\d{3})++|\d*+)(?:\.\d++)?"
# The first three branches use up digits that are not numbers.
_NUMERAL = rf"""(?x)
      \\[A-Za-z]++                                                    # the command in \approx18, so that it is no name
    | (?<!{_LETTER}) (?!(?<=\d)x\d) {_LETTER}++ [-_]? \d++ (?:\.\d++)*+  # a name: CO2, GPT-4.1; but not the x in 3x4
    | (?<={_LETTER}|\}}) \^ \{{? -? \d++                              # the power of a unit: cm^2
    | (?P<minus> (?<![\d)\]}}%\-–]) (?<!{_LETTER}) [-−–－] (?:\\?[$€£¥₹])? )?
      (?P<digits> (?: (?<![\d.)]) (?<!{_LETTER}) \. )? \d++ (?:[.,]\d++)*+ )
      (?P<exponent> [eE][-+]?\d{{1,4}} (?!\d) )?
      (?=(?P<unit>{_LETTER})?)
"""


def first_numbers(value: Any) -> list[Decimal | None]:
    """Up to two numbers that stand apart from any word, with None for digits such as `1.2.3`."""
    if (number := _as_number(value)) is not None:
        return [number]
    apart = (numeral for numeral in _numerals(value) if not numeral["unit"])
    return [
        _decimal(numeral, numeral["digits"]) if re.fullmatch(_WELL_FORMED, numeral["digits"]) else None
        for numeral in islice(apart, 2)
    ]


def final_number(value: Any) -> Decimal | None:
    """The last number, which may have a unit (`12kg`) or end a list (`1,2,3`)."""
    if (number := _as_number(value)) is not None:
        return number
    last = deque(_numerals(value), maxlen=1)
    if not last:
        return None
    digits = last[0]["digits"]
    for separator in ",.":
        if not re.fullmatch(_WELL_FORMED, digits):
            digits = digits.rpartition(separator)[2]
    return _decimal(last[0], digits)


def _as_number(value: Any) -> Decimal | None:
    """The numbers whose text would mislead: a fraction, or an integer too long for `str`."""
    if isinstance(value, str | bool) or not isinstance(value, Rational):
        return None
    return Decimal(int(value.numerator)) if value.denominator == 1 else Decimal(repr(float(value)))


def _numerals(value: Any) -> Iterator[re.Match[str]]:
    text = re.sub(_TYPESET_COMMA, ",", text_of(value))
    return (match for match in re.finditer(_NUMERAL, text) if match["digits"])


def _decimal(numeral: re.Match[str], digits: str) -> Decimal:
    # The sign of -1,2,3 belongs to the first item alone.
    sign = "-" if numeral["minus"] and digits == numeral["digits"] else ""
    return Decimal(sign + digits.replace(",", "") + (numeral["exponent"] or ""))
