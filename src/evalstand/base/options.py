"""Checks of the values that flags, declarations and settings have in common."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from evalstand.base.errors import UsageError

# The least acceptable mean, by scorer name. The key "" stands for the Eval's mean score.
Thresholds: TypeAlias = dict[str, float]

# Dollars per million tokens: by model, and then by "input", "output" and perhaps "cached_input".
Prices: TypeAlias = dict[str, dict[str, float]]


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def whole_number(value: Any, label: str) -> int:
    if not isinstance(value, int) or isinstance(value, bool) or value < 1:
        raise UsageError(f"{label} must be a whole number from 1 up, not {value!r}.")
    return int(value)


def seconds(value: Any, label: str) -> float:
    return above_zero(value, label, " of seconds")


def thresholds(value: Any, label: str) -> Thresholds:
    limits = value if isinstance(value, Mapping) else {"": value}
    for name, limit in limits.items():
        if not isinstance(name, str) or not is_number(limit) or not 0 <= limit <= 1:
            raise UsageError(f"{label} must be a number from 0 to 1 (0.8 for 80%), not {limit!r}.")
    return {str.__str__(name): float(limit) for name, limit in limits.items()}


def text(value: Any, label: str) -> str:
    if not isinstance(value, str) or not value.strip():
        raise UsageError(f"{label} must be text that is not empty, not {value!r}.")
    return str.__str__(value)


def texts(value: Any, label: str) -> tuple[str, ...]:
    """One name, or a list of names."""
    items = value if isinstance(value, list | tuple | set) else [value]
    return tuple(text(str(item) if hasattr(item, "__fspath__") else item, label) for item in items)


def above_zero(value: Any, label: str, unit: str = "") -> float:
    if not is_number(value) or not 0 < value < float("inf"):
        raise UsageError(f"{label} must be a number{unit} above 0, not {value!r}.")
    return float(value)


def dollars(value: Any, label: str) -> float:
    return above_zero(value, label, " of US dollars")


def switch(value: Any, label: str) -> bool:
    if not isinstance(value, bool):
        raise UsageError(f"{label} must be true or false, not {value!r}.")
    return value


def prices(value: Any, label: str) -> dict[str, dict[str, float]]:
    example = 'Write "my-model" = { input = 2.0, cached_input = 0.5, output = 8.0 }, in dollars per million tokens.'
    for model, price in value.items() if isinstance(value, Mapping) else [("", value)]:
        is_whole = isinstance(price, Mapping) and price.keys() - {"cached_input"} == {"input", "output"}
        if not is_whole or not all(is_number(each) and 0 <= each < float("inf") for each in price.values()):
            raise UsageError(f"{label} has {model!r} = {price!r}. {example}")
    return {model: {name: float(each) for name, each in price.items()} for model, price in value.items()}
