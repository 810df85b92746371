"""Turn objects that stand for plain data, such as dataclasses and pydantic models, into that data.

A pydantic model stands for more than one JSON object: its keys may be field names or aliases, and what it writes may
differ from what it read. Each way is a `Spelling`, and a scorer accepts a model that is right in any one of them.
"""

from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from typing import Any, TypeAlias

Spelling: TypeAlias = Callable[[Any], Any]


def is_model(value: Any) -> bool:
    """Tell whether a value is an instance of a pydantic model, without importing pydantic."""
    return hasattr(type(value), "model_fields") and hasattr(value, "model_dump_json")


def as_python(model: Any) -> Any:
    """Return the fields by name, with dates and the like left as objects."""
    return model.model_dump()


def as_json(model: Any) -> Any:
    """Return the JSON that a model writes by default."""
    return model.model_dump(mode="json")


def as_aliased_json(model: Any) -> Any:
    """Return the JSON that a model writes under its aliases."""
    return model.model_dump(mode="json", by_alias=True)


def as_read(value: Any) -> Any:
    """Return the fields that a model was given, under the keys that it reads and that its schema names."""
    if isinstance(value, dict):
        return {key: as_read(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_read(item) for item in value]
    if not is_model(value):
        return value
    if value.__pydantic_root_model__:
        return as_read(value.root)
    given = {
        _key_read(name, field.validation_alias): getattr(value, name)
        for name, field in type(value).model_fields.items()
        if name in value.model_fields_set
    }
    return as_read(given | (value.model_extra or {}))


def _key_read(name: str, alias: Any) -> str:
    """Return the first plain key among a field's aliases, or else its name."""
    return next((choice for choice in getattr(alias, "choices", [alias]) if isinstance(choice, str)), name)


SPELLINGS: tuple[Spelling, ...] = (as_python, as_json, as_aliased_json, as_read)


def unwrapped(value: Any, spelling: Spelling = as_python) -> Any:
    """Return the plain data in a mapping, tuple, enum, dataclass, pydantic model or array, one level deep.

    Any other value is returned as it is. So is a class, which has its instances' attributes but no data.
    """
    if value is None or type(value) in (str, int, float, bool, list, dict) or isinstance(value, type):
        return value
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, tuple):
        return list(value)
    if isinstance(value, Enum):
        return value.value
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    if is_model(value):
        try:
            return spelling(value)
        except ValueError:  # it holds something that JSON cannot
            return as_python(value)
    if hasattr(value, "model_dump"):
        return value.model_dump()
    return value.tolist() if hasattr(value, "tolist") else value


def is_parsed_from(value: Any, written: Any) -> bool:
    """Tell whether a date, a duration, a set, a Decimal, a UUID or a type of pydantic's is what some JSON stands for.

    Comparing texts would not do, since each has several: `10:00Z` and `10:00:00+00:00`.
    """
    kind: type = type(value)
    is_parsed = isinstance(value, date | time | timedelta | set | frozenset | Decimal) or kind.__module__ == "uuid"
    if not is_parsed and not kind.__module__.startswith("pydantic"):
        return False
    try:
        return bool(_parser_of(kind)(written) == value)
    except (ValueError, TypeError):
        return False


@lru_cache(maxsize=64)
def _parser_of(kind: type) -> Callable[[Any], Any]:
    from pydantic import TypeAdapter

    return TypeAdapter(kind).validate_python
