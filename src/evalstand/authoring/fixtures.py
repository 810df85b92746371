"""What `fixtures=` and `Case(files=)` declare: files to copy into the sandbox, and context managers to enter."""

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
    """A file or a folder to copy into each Attempt's sandbox."""

    source: str | bytes  # a path from the eval file's folder, or the content itself
    target: str | None  # with None, a file keeps its name, and a folder's contents go to the top


class Fixtures(NamedTuple):
    """An Eval's `fixtures=`, sorted into its two kinds."""

    copies: tuple[Copy, ...]
    managers: dict[str, Any]  # by name: a context manager, or a function that gives one


def fixtures_of(given: Any) -> Fixtures:
    """Check `evaluate(fixtures=)`, and separate the files from the context managers."""
    copies: list[Copy] = []
    managers: dict[str, Any] = {}
    for key, value in _entries(given):
        # Until Python 3.13, a Path is a context manager too.
        is_manager = not isinstance(value, os.PathLike) and (callable(value) or is_context_manager(value))
        if not is_manager:
            wanted = "a path, a context manager or a function that gives one"
            copies.append(_checked_copy(value, key, label="fixtures", wanted=wanted))
            continue
        function = getattr(value, "func", value)  # what a @contextmanager function returns has that function as `func`
        name = name_of(function) if key is None else options.text(key, "The name of a fixture")
        if name in managers or name == "<lambda>":
            raise UsageError(f'A fixture needs a name of its own, not {name!r}. Write fixtures={{"db": ...}}.')
        managers[name] = value
    return Fixtures(tuple(copies), managers)


def copies_of(given: Any) -> tuple[Copy, ...]:
    """Check `Case(files=)`, and return what it asks to copy."""
    return tuple(_checked_copy(value, key, label="files", wanted="a path") for key, value in _entries(given))


def _entries(given: Any) -> list[tuple[Any, Any]]:
    """Return a dict, a list or a single value as (key, value) pairs. Only a dict has keys that are not None."""
    if isinstance(given, Mapping):
        return list(given.items())
    values = given if isinstance(given, list | tuple) else [given]
    return [(None, value) for value in values]


def _checked_copy(source: Any, target: Any, *, label: str, wanted: str) -> Copy:
    """Return a Copy of a path, or of bytes that have a name. `label` and `wanted` are words for the error message."""
    is_path = isinstance(source, str | os.PathLike) and bool(os.fspath(source))
    is_named_content = isinstance(source, bytes) and target is not None
    if not is_path and not is_named_content:
        raise UsageError(
            f"Each of {label} must be {wanted}, not {reprlib.repr(source)}. "
            f'To give a file\'s content, write {label}={{"name.txt": b"..."}}.'
        )
    if target is not None:
        if not _is_in_sandbox(target, may_be_top=is_path):
            raise UsageError(f"{label} has the name {target!r}. Give a path inside the sandbox, such as 'data/a.csv'.")
        target = str(PurePosixPath(target))
    return Copy(source if is_named_content else os.fspath(source), target)


def _is_in_sandbox(target: Any, *, may_be_top: bool) -> bool:
    if not isinstance(target, str | os.PathLike):
        return False
    path = PurePosixPath(target)
    if path.is_absolute() or ".." in path.parts:
        return False
    return may_be_top or bool(path.parts)


def is_context_manager(value: Any) -> bool:
    """Return whether the value is a context manager, sync or async."""
    return hasattr(type(value), "__enter__") or hasattr(type(value), "__aenter__")


def takes_ctx(function: Any) -> bool:
    """Return whether a function that makes a fixture wants the Context."""
    try:
        return "ctx" in inspect.signature(function).parameters
    except ValueError:  # a built-in that publishes no signature
        return False


async def enter(stack: AsyncExitStack, manager: Any, label: str) -> Any:
    """Enter a sync or async context manager on the stack, and return its value. `label` names it in an error."""
    if not is_context_manager(manager):
        raise TypeError(f"{label} gave no context manager. Decorate it with @contextlib.contextmanager")
    # What @contextmanager makes can be entered only once, and many Attempts may share this one. So take a new one,
    # in the way that contextlib does when it is used as a decorator.
    if hasattr(type(manager), "_recreate_cm"):
        manager = manager._recreate_cm()
    if hasattr(manager, "__aenter__"):
        return await stack.enter_async_context(manager)
    return stack.enter_context(manager)
