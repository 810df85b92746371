"""Threads that an Attempt starts, and jobs that it gives to a pool, belong to it. Python gives them no context."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import wraps
from typing import Any

from evalstand.authoring.calls import CallPolicy
from evalstand.authoring.scope import current_scope
from evalstand.tracing import open_spans


def install() -> None:
    start = threading.Thread.start
    submit: Callable[..., Any] = ThreadPoolExecutor.submit

    @wraps(start)
    def start_within(thread: Any) -> None:
        if current_scope.get() is not None:
            thread.run = _within_this_attempt(thread.run)
        start(thread)

    @wraps(submit)
    def submit_within(pool: ThreadPoolExecutor, job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        # Also outside an Attempt, since the pool's thread may have been started inside one.
        return submit(pool, _within_this_attempt(job) if CallPolicy.active else job, *args, **kwargs)

    threading.Thread.start = start_within  # type: ignore[method-assign, assignment]
    ThreadPoolExecutor.submit = submit_within  # type: ignore[method-assign, assignment]


def _within_this_attempt(function: Callable[..., Any]) -> Callable[..., Any]:
    scope, spans = current_scope.get(), open_spans.get()

    def within(*args: Any, **kwargs: Any) -> Any:
        current_scope.set(scope)
        open_spans.set(spans)
        return function(*args, **kwargs)

    return within
