"""Turning an Eval's `cases` into a checked list of Cases."""

import asyncio
import inspect
import reprlib
from collections.abc import AsyncIterable, Iterable, Mapping
from typing import Any

from evalstand.authoring.evals import Eval
from evalstand.base.errors import UsageError, choices
from evalstand.base.project import Project
from evalstand.models import Case, generated_id
from evalstand.runner.user_code import loading_error, place_of

_FIELDS = ("id", "input", "expected", "metadata", "files")


def load_cases(declared: Eval, project: Project, loop: asyncio.AbstractEventLoop) -> list[Case]:
    try:
        items = declared.cases if isinstance(declared.cases, Iterable) else declared.cases()
        if inspect.isawaitable(items):
            items = loop.run_until_complete(items)
        if isinstance(items, AsyncIterable):
            items = loop.run_until_complete(_gathered(items))
        if isinstance(items, str | Mapping) or not isinstance(items, Iterable):
            raise UsageError(f"Its cases function gave {reprlib.repr(items)}, not a list of cases.")
        return _checked(items)
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        about = f"The cases of eval {declared.name!r} ({place_of(declared.place)}) do not load."
        raise loading_error(f"{about}\n", error, project) from None


async def _gathered(items: AsyncIterable[Any]) -> list[Any]:
    return [item async for item in items]


def _checked(items: Iterable[Any]) -> list[Case]:
    cases: list[Case] = []
    positions: dict[str, int] = {}
    for position, item in enumerate(items, 1):
        case = item if isinstance(item, Case) else _from_fields(item, position)
        if (first := positions.setdefault(case.id, position)) != position:
            raise UsageError(f"Cases {first} and {position} both have the id {case.id!r}. Give each its own id.")
        cases.append(case)
    if not cases:
        raise UsageError("There are no cases. Give it at least one.")
    return cases


def _from_fields(item: Any, position: int) -> Case:
    if not isinstance(item, Mapping):
        raise UsageError(
            f'Case {position} is {reprlib.repr(item)}. Write a Case, or {{"input": ..., "expected": ...}}.'
        )
    for key in item:
        if key not in _FIELDS:
            hint = choices(str(key), _FIELDS, "fields")
            raise UsageError(f'Case {position} has a field {key!r}. {hint} Anything else goes in "metadata".')
    if "input" not in item:
        raise UsageError(f'Case {position} has no "input".')
    try:
        return Case(**{**item, "id": generated_id(position) if item.get("id") is None else item["id"]})
    except UsageError as error:
        raise UsageError(f"Case {position}: {error}") from None
