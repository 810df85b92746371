"""Read the verdicts and numbers in a table's cells, as people and spreadsheets write them.

Any spelling that has one meaning is accepted. One that could have two raises ValueError, whose text goes on from
"'x' in the column 'y'".
"""

import re
from math import isfinite, isnan
from typing import Any
from unicodedata import normalize

from evalstand.interop.columns import UNIT_SCALE, ScoreScale
from evalstand.interop.foreign import ForeignScore

_MISSING_WORDS = {"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "<na>", "null", "none", "\\n"}
_VERDICT_WORDS = {
    **dict.fromkeys(["true", "pass", "passed", "yes", "y", "correct"], True),
    **dict.fromkeys(["false", "fail", "failed", "no", "n", "incorrect"], False),
}
_ZERO_OR_ONE = re.compile(r"[01]([.,]0+)?")
_PLAIN_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?")
_GROUPED_NUMBER = re.compile(
    r"(?P<whole>[+-]?[1-9]\d{0,2}(?P<separator>[,. '’])\d{3}(?:(?P=separator)\d{3})*)"
    r"(?:(?!(?P=separator))[.,](?P<decimals>\d+))?"  # the decimal mark differs from the thousands separator
)


def is_missing(value: Any) -> bool:
    """Return whether a cell is empty, or holds one of the many spellings of "unknown"."""
    if isinstance(value, str):
        return value.strip().casefold() in _MISSING_WORDS
    return value is None or (isinstance(value, float) and isnan(value))


def _verdict_word(value: Any) -> bool | None:
    """Return the verdict of a boolean or of a word such as `pass`, and None for anything else."""
    return value if isinstance(value, bool) else _VERDICT_WORDS.get(str(value).strip().casefold())


def verdict_in(value: Any) -> bool | None:
    """Return the verdict of a cell that holds a word, a boolean, 1 or 0, and None for any other."""
    text = str(value).strip()
    return text.startswith("1") if _ZERO_OR_ONE.fullmatch(text) else _verdict_word(value)


def error_message(value: Any) -> str | None:
    """Return the task's error from its cell. Some tables put 0 or `false` there to say that there was none."""
    if is_missing(value) or value in (0, "0") or _verdict_word(value) is False:
        return None
    return str(value)


def verdict_score(name: str, value: Any) -> ForeignScore:
    """Parse a cell of a `--verdict` column: a word, a boolean, 1 or 0."""
    passed = verdict_in(value)
    if passed is None:
        raise ValueError("is not a verdict. Write true or false, pass or fail, yes or no, or 1 or 0")
    return ForeignScore(name, float(passed), passed=passed)


def scaled_score(name: str, scale: ScoreScale, value: Any) -> ForeignScore:
    """Parse a cell of a `--score` column. A word such as `pass` is a verdict, but 1 and 0 are values alone."""
    if _verdict_word(value) is not None:
        return verdict_score(name, value)
    number = _parse_number(value, "%")
    if "%" in str(value) and scale == UNIT_SCALE:
        share = number / 100
    else:
        share = (number - scale.worst) / (scale.best - scale.worst)
    if not 0 <= share <= 1:
        raise ValueError(
            f"is not from {scale.worst:g} to {scale.best:g}. Give the column's scale, as in --score '{name}=1..5'"
        )
    return ForeignScore(name, abs(share))  # the worst value of a falling scale gives -0.0


def parse_count(value: Any) -> int:
    return int(parse_quantity(value, is_whole=True))


def parse_milliseconds(value: Any) -> float:
    return parse_quantity(value, "ms")


def parse_dollars(value: Any) -> float:
    return parse_quantity(value, "$")


def parse_quantity(value: Any, unit: str = "", *, is_whole: bool = False) -> float:
    """Parse a count, a duration or a cost, none of which can be negative."""
    number = _parse_number(value, unit, is_whole=is_whole)
    if number < 0:
        raise ValueError("is below zero. Leave the cell empty if it is not known")
    return number


def _parse_number(value: Any, unit: str = "", *, is_whole: bool = False) -> float:
    """Parse a finite number, with a decimal point or comma. `unit` may stand before or after it."""
    if type(value) not in (int, float, str):
        raise ValueError("is not a number")
    text = normalize("NFKC", str(value)).strip().casefold().replace("−", "-")
    text = text.removeprefix(unit).removesuffix(unit).strip()
    if isinstance(value, str):
        text = _without_thousands_separators(text, is_whole=is_whole)
    text = text.replace(",", ".")
    if not _PLAIN_NUMBER.fullmatch(text) or not isfinite(number := float(text)):
        raise ValueError("is not a number")
    if is_whole and not number.is_integer():
        raise ValueError("is not a whole number")
    return number


def _without_thousands_separators(text: str, *, is_whole: bool) -> str:
    """Rewrite `1.250,5` as `1250.5`. Text that is not in groups of three digits is returned as it is.

    A lone point or comma before three digits may be either a separator or a decimal mark. It is trusted only in its
    usual role: 1.234 as a measure, and 1,234 as a count.
    """
    match = _GROUPED_NUMBER.fullmatch(text)
    if not match:
        return text
    whole, separator, decimals = match["whole"], match["separator"], match["decimals"]
    if whole.count(separator) == 1 and decimals is None:
        if separator == ("." if is_whole else ","):
            large, small = text.replace(separator, ""), float(text.replace(separator, "."))
            raise ValueError(
                f"could mean {large} or {small:g}. Write it without a thousands separator or decimal comma"
            )
        if separator == ".":
            return text
    return f"{whole.replace(separator, '')}.{decimals or 0}"
