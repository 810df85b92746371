"""`trace` and `record_call`: the tree of what happened inside an Attempt."""

import inspect
import os
import time
from collections.abc import Callable
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta
from functools import wraps
from types import TracebackType
from typing import Any, TypeVar, cast

from evalstand.authoring.scope import current_scope, snapshot
from evalstand.models import Trace, describe_error

__all__ = ["record_call", "trace"]

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Each open span with the clock at its start. Tasks and threads inherit a copy, so parents survive `gather`.
open_spans: ContextVar[tuple[tuple[Trace, float], ...]] = ContextVar("evalstand_spans", default=())
other_parents: list[Callable[[], Trace | None]] = []  # each gives the open span of another tracer
_LONG_AGO = datetime.min.replace(tzinfo=UTC)


class trace:
    """A span, as `with trace("name") as node:` or as a decorator. Outside an Attempt it records nothing.

    Set `node.output`, or any other field, inside the block when it is not known at the start.
    """

    def __init__(
        self,
        name: str,
        *,
        input: Any = None,
        output: Any = None,
        model: str | None = None,
        input_tokens: int | None = None,
        output_tokens: int | None = None,
        cost_usd: float | None = None,
    ) -> None:
        if callable(name):
            raise TypeError('trace needs a name: write @trace("name").')
        self._fields: dict[str, Any] = {
            "name": str(name),
            "input": input,
            "output": output,
            "model": model,
            "input_tokens": input_tokens,
            "output_tokens": output_tokens,
            "cost_usd": cost_usd,
        }

    def __enter__(self) -> Trace:
        node = add_node(started_at=datetime.now(UTC), **self._fields)
        open_spans.set((*open_spans.get(), (node, time.perf_counter())))
        return node

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        spans = open_spans.get()
        if not spans:  # a generator, closed from another context than the one that it ran in
            return
        open_spans.set(spans[:-1])
        node, started = spans[-1]
        node.duration_ms = round((time.perf_counter() - started) * 1000, 3)
        node.output = snapshot(node.output)
        if error is not None and not isinstance(error, GeneratorExit):
            node.error = describe_error(error)

    def __call__(self, function: _Function) -> _Function:
        @wraps(function)
        async def traced_async(*args: Any, **kwargs: Any) -> Any:
            with self:
                return await function(*args, **kwargs)

        @wraps(function)
        def traced(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        return cast(_Function, traced_async if inspect.iscoroutinefunction(function) else traced)


def record_call(
    *,
    name: str,
    model: str | None = None,
    duration_ms: float = 0,
    input: Any = None,
    output: Any = None,
    input_tokens: int | None = None,
    output_tokens: int | None = None,
    cost_usd: float | None = None,
) -> None:
    """Add a model call that has just finished to the trace. Outside an Attempt it records nothing."""
    add_node(
        kind="call",
        name=str(name),
        started_at=datetime.now(UTC) - timedelta(milliseconds=duration_ms),
        duration_ms=duration_ms,
        model=model,
        input=input,
        output=output,
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        cost_usd=cost_usd,
    )


def add_node(**fields: Any) -> Trace:
    """A node under the innermost open span, in the trace of the Attempt in progress, if there is one."""
    node = new_node(innermost(*(find() for find in other_parents)), **fields)
    if (scope := current_scope.get()) is not None:
        node.input, node.output, node.scorer = snapshot(node.input), snapshot(node.output), scope.scorer
        scope.nodes.append(node)
    return node


def new_node(parent: Trace | None, **fields: Any) -> Trace:
    return Trace(id=os.urandom(8).hex(), parent_id=parent.id if parent else None, **fields)


def innermost(*others: Trace | None) -> Trace | None:
    """Of our own open span and those of other tracers, the one that was opened last."""
    spans = open_spans.get()
    candidates = [node for node in (spans[-1][0] if spans else None, *others) if node]
    return max(candidates, key=lambda node: node.started_at or _LONG_AGO, default=None)
