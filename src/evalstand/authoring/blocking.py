"""Call a function that may block, the user's or ours, without holding up the event loop."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from evalstand.authoring.scope import unobserved
from evalstand.base.threads import in_thread

_Value = TypeVar("_Value")


def is_async(function: Any) -> bool:
    """Return whether something is an async function, or an object whose `__call__` is one."""
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


async def call_sync_or_async(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """Return what a sync or async function of the user's gives. A sync one runs in a thread."""
    call = partial(function, *arguments, **keywords)
    answer = call() if is_async(function) else await in_thread(call)
    while inspect.isawaitable(answer):
        answer = await answer
    return answer


async def run_untracked(function: Callable[..., _Value], *arguments: Any) -> _Value:
    """Run our own work in a thread, without counting the files that it reads among an Eval's sources."""

    def call() -> _Value:
        with unobserved():
            return function(*arguments)

    return await in_thread(call)
