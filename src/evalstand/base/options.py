"""Checks of the values that flags, declarations and settings have in common.

Each takes a value and the `label` that an error should call it by, and raises UsageError or returns the value as a
plain type. A subclass of str or int, such as an enum's member, could not be recorded exactly.
"""

from collections.abc import Mapping
from math import inf
from typing import Any, TypeAlias

from evalstand.base.errors import UsageError

# The least acceptable mean, by scorer name. The key "" stands for the Eval's mean score.
Thresholds: TypeAlias = dict[str, float]

# Dollars per million tokens: by model, and then by "input", "output" and perhaps "cached_input".
Prices: TypeAlias = dict[str, dict[str, float]]

_PRICE_EXAMPLE = 'Write "my-model" = { input = 2.0, cached_input = 0.5, output = 8.0 }, in dollars per million tokens.'


def is_number(value: Any) -> bool:
    """Return whether a value is an int or a float. True and False are not."""
    return isinstance(value, int | float) and not isinstance(value, bool)


def whole_number(value: Any, label: str) -> int:
    if not isinstance(value, int) or isinstance(value, bool) or value < 1:
        raise UsageError(f"{label} must be a whole number from 1 up, not {value!r}.")
    return int(value)


def above_zero(value: Any, label: str, unit: str = "") -> float:
    if not is_number(value) or not 0 < value < inf:
        raise UsageError(f"{label} must be a number{unit} above 0, not {value!r}.")
    return float(value)


def seconds(value: Any, label: str) -> float:
    return above_zero(value, label, " of seconds")


def dollars(value: Any, label: str) -> float:
    return above_zero(value, label, " of US dollars")


def switch(value: Any, label: str) -> bool:
    if not isinstance(value, bool):
        raise UsageError(f"{label} must be true or false, not {value!r}.")
    return value


def text(value: Any, label: str) -> str:
    if not isinstance(value, str) or not value.strip():
        raise UsageError(f"{label} must be text that is not empty, not {value!r}.")
    return str.__str__(value)  # `str()` would give an enum member's name


def texts(value: Any, label: str) -> tuple[str, ...]:
    """Check one name or path, or a collection of them."""
    items = value if isinstance(value, list | tuple | set) else [value]
    return tuple(text(str(item) if hasattr(item, "__fspath__") else item, label) for item in items)


def thresholds(value: Any, label: str) -> Thresholds:
    """Check one threshold for the mean score, or a mapping of thresholds by scorer."""
    limits = value if isinstance(value, Mapping) else {"": value}
    for name, limit in limits.items():
        if not isinstance(name, str) or not is_number(limit) or not 0 <= limit <= 1:
            raise UsageError(f"{label} must be a number from 0 to 1 (0.8 for 80%), not {limit!r}.")
    return {str.__str__(name): float(limit) for name, limit in limits.items()}


def gates(value: Any, label: str) -> tuple[str, ...]:
    """Check one gate or a collection of them, and return each in its standard spelling."""
    if not value:
        return ()
    from evalstand.base.gate_syntax import parse_gate

    return tuple(str(parse_gate(each)) for each in texts(value, label))


def prices(value: Any, label: str) -> Prices:
    """Check a mapping of prices by model."""
    if not isinstance(value, Mapping):
        raise UsageError(f"{label} must be a table of models, not {value!r}. {_PRICE_EXAMPLE}")
    for model, price in value.items():
        if not _is_price(price):
            raise UsageError(f"{label} has {model!r} = {price!r}. {_PRICE_EXAMPLE}")
    return {model: {name: float(rate) for name, rate in price.items()} for model, price in value.items()}


def _is_price(price: object) -> bool:
    if not isinstance(price, Mapping) or price.keys() - {"cached_input"} != {"input", "output"}:
        return False
    return all(is_number(rate) and 0 <= rate < inf for rate in price.values())
