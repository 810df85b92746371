"""What `fixtures=` and `Case(files=)` declare: files for the sandbox, and context managers."""

import inspect
import os
import reprlib
from collections.abc import Mapping
from contextlib import AsyncExitStack
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from evalstand.authoring.scoring import name_of
from evalstand.base import options
from evalstand.base.errors import UsageError


class Copy(NamedTuple):
    source: str | bytes  # a path from the eval file's folder, or the content itself
    target: str | None  # None: a file keeps its name, and a folder's contents go to the top


class Fixtures(NamedTuple):
    copies: tuple[Copy, ...]
    managers: dict[str, Any]


def fixtures_of(given: Any) -> Fixtures:
    copies, managers = [], {}
    for key, value in _entries(given):
        # Until Python 3.13, a Path is a context manager too.
        if isinstance(value, os.PathLike) or not (callable(value) or is_context_manager(value)):
            copies.append(_copy(key, value, "fixtures", ", a context manager or a function that gives one"))
            continue
        name = name_of(getattr(value, "func", value)) if key is None else options.text(key, "The name of a fixture")
        if name in managers or name == "<lambda>":
            raise UsageError(f'A fixture needs a name of its own, not {name!r}. Write fixtures={{"db": ...}}.')
        managers[name] = value
    return Fixtures(tuple(copies), managers)


def copies_of(given: Any) -> tuple[Copy, ...]:
    return tuple(_copy(key, value, "files") for key, value in _entries(given))


def _entries(given: Any) -> list[tuple[Any, Any]]:
    if isinstance(given, Mapping):
        return list(given.items())
    return [(None, each) for each in (given if isinstance(given, list | tuple) else [given])]


def _copy(target: Any, source: Any, label: str, others: str = "") -> Copy:
    is_path = isinstance(source, str | os.PathLike) and os.fspath(source)
    if not is_path and (target is None or not isinstance(source, bytes)):
        raise UsageError(
            f"Each of {label} must be a path{others}, not {reprlib.repr(source)}. "
            f'To give a file\'s content, write {label}={{"name.txt": b"..."}}.'
        )
    if target is not None:
        place = PurePosixPath(target) if isinstance(target, str | os.PathLike) else None
        if place is None or place.is_absolute() or ".." in place.parts or not (is_path or place.parts):
            raise UsageError(f"{label} has the name {target!r}. Give a path inside the sandbox, such as 'data/a.csv'.")
        target = str(place)
    return Copy(source if isinstance(source, bytes) else os.fspath(source), target)


def is_context_manager(value: Any) -> bool:
    return hasattr(type(value), "__enter__") or hasattr(type(value), "__aenter__")


def takes_ctx(function: Any) -> bool:
    try:
        return "ctx" in inspect.signature(function).parameters
    except ValueError:  # a built-in that publishes no signature
        return False


async def enter(stack: AsyncExitStack, manager: Any, label: str) -> Any:
    if not is_context_manager(manager):
        raise TypeError(f"{label} gave no context manager. Decorate it with @contextlib.contextmanager")
    # What @contextmanager makes can be entered once, and this one may be shared.
    manager = manager._recreate_cm() if hasattr(type(manager), "_recreate_cm") else manager
    return await stack.enter_async_context(manager) if hasattr(manager, "__aenter__") else stack.enter_context(manager)
