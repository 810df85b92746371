"""Calling a function that may block, from whichever event loop the caller is on."""

import asyncio
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context
from functools import partial
from typing import Any, TypeVar

from evalstand.authoring.scope import unobserved

_Value = TypeVar("_Value")


def is_async(function: Any) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


async def in_thread(call: Callable[[], _Value]) -> _Value:
    """As `asyncio.to_thread`, whose pool would fill up with calls that hang, and keep the process from exiting."""
    done: Future[_Value] = Future()
    done.set_running_or_notify_cancel()

    def work() -> None:
        try:
            done.set_result(call())
        except StopIteration as error:  # an asyncio future refuses it, and would never resolve
            done.set_exception(RuntimeError(f"the function raised {error!r}"))
        except BaseException as error:
            done.set_exception(error)

    threading.Thread(target=copy_context().run, args=(work,), name="evalstand", daemon=True).start()
    return await asyncio.wrap_future(done)


async def in_private(function: Callable[..., _Value], *arguments: Any) -> _Value:
    """Our own work with files, which must not count among the sources of an Eval."""
    return await in_thread(partial(unobserved()(function), *arguments))


async def answer_of(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """What a sync or async function of the user's gives."""
    call = partial(function, *arguments, **keywords)
    answer = call() if is_async(function) else await in_thread(call)
    while inspect.isawaitable(answer):
        answer = await answer
    return answer
