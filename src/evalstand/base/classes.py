"""Dataclasses that are quick to define, for the modules that every `run` imports.

`dataclass` writes and compiles up to six methods for each class. For the hundred classes of a `run`, that is a fifth
of all its work. Public classes keep to `dataclass`, so that users get exactly what they know.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from operator import attrgetter
from reprlib import recursive_repr
from typing import Any, TypeVar, dataclass_transform

_Class = TypeVar("_Class", bound=type)


@dataclass_transform(field_specifiers=(field,))
def quick_dataclass(
    *, frozen: bool = False, eq: bool = True, kw_only: bool = False, slots: bool = False
) -> Callable[[_Class], _Class]:
    """Return a decorator like `dataclass`, which compiles only `__init__`. The type checker alone enforces `frozen`."""

    def decorate(plain: Any) -> Any:
        made = dataclass(plain, eq=False, repr=False, kw_only=kw_only, slots=slots)
        if "__repr__" not in vars(made):
            made.__repr__ = _repr
        if eq:
            _compare_by_fields(made, is_hashable=frozen)
        return made

    return decorate


@recursive_repr()
def _repr(self: Any) -> str:
    shown = (f"{each.name}={getattr(self, each.name)!r}" for each in fields(self) if each.repr)
    return f"{type(self).__qualname__}({', '.join(shown)})"


def _compare_by_fields(made: Any, *, is_hashable: bool) -> None:
    """Make a class's instances equal when their fields are, in place of any `__eq__` and `__hash__` that it has."""
    identity = attrgetter("__class__", *(each.name for each in fields(made) if each.compare))

    def is_equal(self: object, other: object) -> bool:
        return identity(self) == identity(other) if type(other) is type(self) else NotImplemented

    def hashed(self: object) -> int:
        return hash(identity(self))

    made.__eq__ = is_equal
    made.__hash__ = hashed if is_hashable else None
