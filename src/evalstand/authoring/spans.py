"""The trace of an Attempt: a tree of the spans that user code opens and the model calls made within them.

The tree is stored flat. Each node is a `Trace` in `Scope.nodes` that names its parent. Users import `trace` and
`record_call` from `evalstand.tracing`; the other functions serve `llm` and the OpenTelemetry bridge.
"""

import inspect
import os
import time
from collections.abc import Callable
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta
from functools import wraps
from types import TracebackType
from typing import Any, NamedTuple, TypeVar, cast

from evalstand.authoring.copying import snapshot
from evalstand.authoring.scope import current_scope
from evalstand.models import Trace, describe_error

_Function = TypeVar("_Function", bound=Callable[..., Any])
_LONG_AGO = datetime.min.replace(tzinfo=UTC)


class OpenSpan(NamedTuple):
    """A `with trace(...)` block that has not ended."""

    node: Trace
    started: float  # by time.perf_counter


# Outermost first. Tasks and threads inherit a copy, so a span inside `asyncio.gather` still finds its parent.
open_spans: ContextVar[tuple[OpenSpan, ...]] = ContextVar("evalstand_spans", default=())
# Another tracer, such as OpenTelemetry, adds a function here that returns its own open span.
other_parents: list[Callable[[], Trace | None]] = []


class trace:
    """Record a span, as `with trace("name") as node:` or as a decorator. Outside an Attempt it records nothing.

    Set `node.output`, or any other field, inside the block when it is not known at the start. With
    `evaluation=True`, what the block spends counts as the cost of testing the system, and not as the system's own.
    """

    # An open span is kept in `open_spans` and not here, since one decorator serves many calls at once.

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
        evaluation: bool = False,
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
            "evaluation": bool(evaluation),
        }

    def __enter__(self) -> Trace:
        node = add_node(started_at=datetime.now(UTC), **self._fields)
        open_spans.set((*open_spans.get(), OpenSpan(node, time.perf_counter())))
        return node

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        """Close the innermost span, with its duration and any exception that ended it."""
        spans = open_spans.get()
        if not spans:  # a generator, closed from another context than the one that it ran in
            return
        open_spans.set(spans[:-1])
        node, started = spans[-1]
        node.duration_ms = milliseconds_since(started)
        node.output = snapshot(node.output)
        if error is not None and not isinstance(error, GeneratorExit):
            node.error = describe_error(error)

    def __call__(self, function: _Function) -> _Function:
        """Wrap a sync or async function, so that each call of it is a span."""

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
    """Make a node under the innermost open span, and add it to the Attempt in progress, if there is one."""
    parent = innermost(*(find_parent() for find_parent in other_parents))
    node = new_node(parent, **fields)
    scope = current_scope.get()
    if scope is not None:
        node.input = snapshot(node.input)
        node.output = snapshot(node.output)
        node.scorer = scope.scorer
        scope.nodes.append(node)
    return node


def new_node(parent: Trace | None, **fields: Any) -> Trace:
    """Make a node with a new id. It is in no Attempt's trace yet."""
    node = Trace(id=os.urandom(8).hex(), parent_id=parent.id if parent else None, **fields)
    if parent and parent.evaluation:
        node.evaluation = True
    return node


def innermost(*others: Trace | None) -> Trace | None:
    """Return whichever was opened last, of our own innermost open span and these spans of other tracers."""
    spans = open_spans.get()
    own = spans[-1].node if spans else None
    candidates = [node for node in (own, *others) if node]
    return max(candidates, key=lambda node: node.started_at or _LONG_AGO, default=None)


def milliseconds_since(began: float) -> float:
    """Return the time since a reading of `time.perf_counter`, rounded as the Record keeps durations."""
    return round((time.perf_counter() - began) * 1000, 3)
