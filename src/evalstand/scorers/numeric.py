"""Score the number in an output against the expected one.

The arithmetic is decimal, so that 19.99 is exactly a cent from 20.
"""

import reprlib
from decimal import Decimal
from itertools import islice
from math import isfinite
from numbers import Rational, Real
from typing import Any, NamedTuple

from evalstand.authoring.scoring import Scorer
from evalstand.base.errors import UsageError
from evalstand.base.reasoning import answer_of
from evalstand.models import Score
from evalstand.scorers.numerals import ARITHMETIC, Numeral, last_numeral_in, numerals_in, quotient
from evalstand.scorers.reasons import failure, holds_items, shortened, unusable_expected
from evalstand.scorers.text import text_of

__all__ = ["close_to", "last_number", "parse_number"]


class _Reading(NamedTuple):
    """The number that a value holds, or else why an output with that value fails."""

    number: Decimal | None
    fault: str = ""


def parse_number(value: Any) -> float | None:
    """Return the one finite number that a value holds, or None when it holds none or several."""
    number = _read_only_number(value).number
    return float(number) if number is not None and isfinite(number) else None


def close_to(*, rel_tol: float = 0.0, abs_tol: float = 0.0) -> Scorer:
    """Make a scorer that passes when each side holds one number, and they are within either tolerance.

    As in `math.isclose`, `rel_tol` is a share of the number that is further from zero.
    """
    relative = _checked_tolerance("rel_tol", rel_tol)
    absolute = _checked_tolerance("abs_tol", abs_tol)

    def close_to(output: Any, expected: Any) -> Score:
        return _score_closeness(output, expected, relative=relative, absolute=absolute)

    return close_to


def _checked_tolerance(name: str, value: Any) -> Decimal:
    """Return a tolerance as it was typed: 0.01, not the binary fraction nearest to it."""
    # `not >=` refuses NaN too, which `<` would let through.
    if isinstance(value, bool) or not isinstance(value, Real | Decimal) or not float(value) >= 0:
        raise UsageError(f"{name} of close_to must be a number from 0 up, such as 0.01, not {reprlib.repr(value)}.")
    return Decimal(repr(float(value))) if value else Decimal(0)


def _score_closeness(output: Any, expected: Any, *, relative: Decimal, absolute: Decimal) -> Score:
    """Do the work of the scorer that `close_to` makes."""
    wanted = _read_only_number(expected).number
    if wanted is None:
        return unusable_expected("close_to", expected, "exactly one number, written as in 1234.5")
    given, fault = _read_only_number(output)
    if given is None:
        return failure("close_to", fault)

    # The operators and abs() would round by the thread's context.
    difference = ARITHMETIC.subtract(given, wanted)
    larger = max(given.copy_abs(), wanted.copy_abs())
    allowed = max(absolute, ARITHMETIC.multiply(relative, larger))
    is_close = difference.copy_abs() <= allowed
    metadata: dict[str, float | str] = {
        "parsed_output": float(given),
        "expected": float(wanted),
        "difference": float(difference),
        "rel_tol": float(relative),
        "abs_tol": float(absolute),
    }
    if not is_close:
        margin = f"within {_shown(ARITHMETIC.plus(allowed))} of " if allowed else ""
        metadata["reason"] = f"The output's number is {_shown(given)}, not {margin}{_shown(wanted)}."
    return Score("close_to", float(is_close), passed=is_close, metadata=metadata)


def last_number(output: Any, expected: Any) -> Score:
    """Pass when the last number of the output equals the last number of expected."""
    wanted = _read_last_number(expected).number
    if wanted is None or (holds_items(expected) and len(expected) > 1):
        return unusable_expected("last_number", expected, "a number in digits, written as in 1234.5")
    given, fault = _read_last_number(output)
    if given is None:
        return failure("last_number", fault)
    numbers = {"parsed_output": float(given), "expected": float(wanted)}
    if given != wanted:
        return failure("last_number", f"The last number is {_shown(given)}, not {_shown(wanted)}.", **numbers)
    return Score("last_number", 1.0, passed=True, metadata=numbers)


def _shown(number: Decimal) -> str:
    return shortened(str(number), 40)


def _read_only_number(value: Any) -> _Reading:
    """Read the one number that stands apart from any word."""
    if (rational := _rational_as_decimal(value)) is not None:
        return _Reading(rational)
    free_standing = (numeral for numeral in numerals_in(answer_of(text_of(value))) if not numeral.has_unit)
    first_two = list(islice(free_standing, 2))
    if len(first_two) != 1:
        return _Reading(None, f"The output holds {'more than one' if first_two else 'no free-standing'} number.")
    return _reading_of(first_two[0], first_two[0].value())


def _read_last_number(value: Any) -> _Reading:
    """Read the last number, which may have a unit (`12kg`) or end a list (`1,2,3`)."""
    if (rational := _rational_as_decimal(value)) is not None:
        return _Reading(rational)
    last = last_numeral_in(answer_of(text_of(value)))
    if last is None:
        return _Reading(None, "The output holds no number.")
    return _reading_of(last, last.last_value())


def _reading_of(numeral: Numeral, number: Decimal | None) -> _Reading:
    if number is None:
        return _Reading(None, f"'{shortened(numeral.text, 40)}' cannot be read as one number with certainty.")
    return _Reading(number)


def _rational_as_decimal(value: Any) -> Decimal | None:
    """Convert an int or a Fraction directly, since `str` refuses a huge integer."""
    if isinstance(value, str | bool) or not isinstance(value, Rational):
        return None
    numerator = Decimal(int(value.numerator))
    return numerator if value.denominator == 1 else quotient(numerator, Decimal(int(value.denominator)))
