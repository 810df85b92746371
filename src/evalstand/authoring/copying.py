"""Copy the values that user code may go on to change.

`copy.deepcopy` would be slower, and would copy locks, clients and connections too, or fail on them. Here anything that
is not plain data stays shared, wherever it is found.
"""

import copy
from collections import deque
from enum import Enum
from typing import Any

_UNCHANGEABLE = frozenset({str, int, float, bool, bytes, type(None)})


def snapshot(value: Any) -> Any:
    """Copy nested lists, dicts and sets, to keep a value as it is now."""
    return value if type(value) in _UNCHANGEABLE else _Copier(copies_models=False).copy_whole(value)


def own_copy(value: Any) -> Any:
    """Copy dataclasses and pydantic models as well, so that what one Attempt does to a value reaches no other."""
    return value if type(value) in _UNCHANGEABLE else _Copier(copies_models=True).copy_whole(value)


class _Copier:
    """Copies one value. What it holds twice, or what holds itself, is copied once."""

    __slots__ = ("_copies", "_copies_models")

    def __init__(self, *, copies_models: bool) -> None:
        self._copies_models = copies_models
        self._copies: dict[int, Any] = {}  # by the id of the original

    def copy_whole(self, value: Any) -> Any:
        """Return the copy, or the value itself if it is nested too deeply to copy."""
        try:
            return self._copy(value)
        except RecursionError:
            return value

    def _copy(self, value: Any) -> Any:
        kind = type(value)
        if kind in _UNCHANGEABLE:
            return value
        if id(value) in self._copies:
            return self._copies[id(value)]
        if kind is dict or kind is list or kind is set:
            return self._fill(value, value.copy())
        try:
            if issubclass(kind, dict | list | set | deque):
                return self._fill(value, copy.copy(value))
            if kind is tuple or (issubclass(kind, tuple) and hasattr(kind, "_make")):
                return self._copy_tuple(value)
            if self._copies_models and _is_model(kind):
                return self._copy_model(value)
        except RecursionError:
            raise
        except Exception:  # a class of the user's that cannot be copied, such as a read-only dict
            self._copies[id(value)] = value
        return value

    def _fill(self, original: Any, container: Any) -> Any:
        """Replace each item of a container's shallow copy by a copy of that item."""
        self._copies[id(original)] = container
        if not isinstance(original, set):
            for key, item in original.items() if isinstance(original, dict) else enumerate(original):
                if type(item) not in _UNCHANGEABLE:
                    container[key] = self._copy(item)
        return container

    def _copy_tuple(self, original: Any) -> Any:
        items = [self._copy(item) for item in original]
        return tuple(items) if type(original) is tuple else original._make(items)

    def _copy_model(self, original: Any) -> Any:
        """Copy an object attribute by attribute, so that no validator runs again, and a frozen one is no obstacle."""
        made = self._copies[id(original)] = object.__new__(type(original))
        state: Any = object.__getstate__(original)
        in_dict, in_slots = state if isinstance(state, tuple) else (state, {})
        for name, attribute in (in_dict or {}).items():
            made.__dict__[name] = self._copy(attribute)
        for name in in_slots:
            object.__setattr__(made, name, self._copy(getattr(original, name)))
        return made


def _is_model(kind: type) -> bool:
    """Return whether a class is a dataclass or a pydantic model. One with `__del__` owns something, and is not."""
    is_declared = any(hasattr(kind, mark) for mark in ("__dataclass_fields__", "model_fields", "__fields__"))
    return is_declared and not issubclass(kind, Enum) and not hasattr(kind, "__del__")
