"""Find the numbers that are written in an output, and score them against the expected one.

The arithmetic is decimal, so that 19.99 is exactly a cent from 20. A comma separates thousands, and a point is the
decimal mark.
"""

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
    """Return the one finite number that a value holds, or None when it holds none or several."""
    number = _only(_first_two_numbers(value))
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
    wanted = _only(_first_two_numbers(expected))
    if wanted is None:
        return unusable_expected("close_to", expected, "exactly one number")
    numbers = _first_two_numbers(output)
    given = _only(numbers)
    if given is None:
        how_many = "more than one" if numbers else "no free-standing"
        return failure("close_to", f"The output holds {how_many} number.")

    # The operators and abs() would round by the thread's context.
    difference = _ARITHMETIC.subtract(given, wanted)
    larger = max(given.copy_abs(), wanted.copy_abs())
    allowed = max(absolute, _ARITHMETIC.multiply(relative, larger))
    is_close = difference.copy_abs() <= allowed
    metadata: dict[str, float | str] = {
        "parsed_output": float(given),
        "expected": float(wanted),
        "difference": float(difference),
        "rel_tol": float(relative),
        "abs_tol": float(absolute),
    }
    if not is_close:
        margin = f"within {_shown(_ARITHMETIC.plus(allowed))} of " if allowed else ""
        metadata["reason"] = f"The output's number is {_shown(given)}, not {margin}{_shown(wanted)}."
    return Score("close_to", float(is_close), passed=is_close, metadata=metadata)


def last_number(output: Any, expected: Any) -> Score:
    """Pass when the last number of the output equals the last number of expected."""
    wanted = _final_number(expected)
    if wanted is None:
        return unusable_expected("last_number", expected, "a number in digits")
    given = _final_number(output)
    if given is None:
        return failure("last_number", "The output holds no number.")
    numbers = {"parsed_output": float(given), "expected": float(wanted)}
    if given != wanted:
        return failure("last_number", f"The last number is {_shown(given)}, not {_shown(wanted)}.", **numbers)
    return Score("last_number", 1.0, passed=True, metadata=numbers)


def _only(numbers: list[Decimal | None]) -> Decimal | None:
    return numbers[0] if len(numbers) == 1 else None


def _shown(number: Decimal) -> str:
    return shortened(str(number), 40)


# Finding numbers in text

# Latin, Greek and Cyrillic only: scripts without spaces put a number right next to a word.
_LETTER = r"[A-Za-zÀ-ÖØ-öø-\u052f]"

_TYPESET_THOUSANDS_SEPARATOR = r"""(?x)
    (?<=\d)
    (?: \{,\} | ,\\! | \\,    # LaTeX's ways
      | [\u2009\u202f]        # a thin space
    )
    (?= \d{3} (?!\d) )
"""

# The first three branches use up digits that are not numbers. Only the last one sets `digits`.
_NUMERAL = rf"""(?x)
      \\[A-Za-z]++                                     # the command in \approx18, so that it is not taken for a name
    | (?<!{_LETTER}) (?! (?<=\d) x \d )                # a name, as in CO2 and GPT-4.1; but not the x in 3x4
      {_LETTER}++ [-_]? \d++ (?: \.\d++ )*+
    | (?<= {_LETTER} | \}} ) \^ \{{? -? \d++           # the power of a unit: cm^2
    | (?P<minus>
          (?<![\d)\]}}%\-–]) (?<!{_LETTER})            # not a subtraction, a range or a hyphen
          [-−–－] (?: \\? [$€£¥₹] )?                    # a currency may come between the sign and the digits: -$5
      )?
      (?P<digits>
          (?: (?<![\d.)]) (?<!{_LETTER}) \. )?         # the point of .5, unless it ends a sentence or an ellipsis
          \d++ (?: [.,] \d++ )*+                       # with any separators: _WELL_FORMED judges them
      )
      (?P<exponent> [eE] [-+]? \d{{1,4}} (?!\d) )?
      (?= (?P<unit> {_LETTER} )? )                     # a letter that follows at once: 12kg
"""

# Digits that are one number, unlike 1.2.3 or 1,2,3.
_WELL_FORMED = r"""(?x)
    (?: (?!0) \d{1,3} (?: ,\d{3} )++    # with commas between the thousands
      | \d*+                            # or without any
    )
    (?: \.\d++ )?
"""


def _first_two_numbers(value: Any) -> list[Decimal | None]:
    """Return up to two numbers that stand apart from any word, with None for digits such as `1.2.3`.

    Two are enough to tell one number from several.
    """
    rational = _rational_as_decimal(value)
    if rational is not None:
        return [rational]
    free_standing = (numeral for numeral in _numerals(value) if not numeral["unit"])
    return [
        _to_decimal(numeral, numeral["digits"]) if re.fullmatch(_WELL_FORMED, numeral["digits"]) else None
        for numeral in islice(free_standing, 2)
    ]


def _final_number(value: Any) -> Decimal | None:
    """Return the last number, which may have a unit (`12kg`) or end a list (`1,2,3`)."""
    rational = _rational_as_decimal(value)
    if rational is not None:
        return rational
    last_only = deque(_numerals(value), maxlen=1)
    if not last_only:
        return None
    [numeral] = last_only
    # Digits that are not one number are a list: take what follows its last comma and, if need be, its last point.
    digits = numeral["digits"]
    for separator in ",.":
        if not re.fullmatch(_WELL_FORMED, digits):
            digits = digits.rpartition(separator)[2]
    return _to_decimal(numeral, digits)


def _rational_as_decimal(value: Any) -> Decimal | None:
    """Convert an int or a Fraction directly, since a fraction's text would mislead and `str` refuses a huge integer."""
    if isinstance(value, str | bool) or not isinstance(value, Rational):
        return None
    if value.denominator == 1:
        return Decimal(int(value.numerator))
    return Decimal(repr(float(value)))


def _numerals(value: Any) -> Iterator[re.Match[str]]:
    """Return the matches of _NUMERAL that are numbers, in order."""
    text = re.sub(_TYPESET_THOUSANDS_SEPARATOR, ",", text_of(value))
    return (match for match in re.finditer(_NUMERAL, text) if match["digits"])


def _to_decimal(numeral: re.Match[str], digits: str) -> Decimal:
    """Return the value of a numeral, of whose digits these are all or the last part."""
    # The sign of -1,2,3 belongs to the first item alone.
    sign = "-" if numeral["minus"] and digits == numeral["digits"] else ""
    return Decimal(sign + digits.replace(",", "") + (numeral["exponent"] or ""))
