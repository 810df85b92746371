"""A tracer for an application that is instrumented but has set no provider. It exports nothing."""

from functools import cache
from typing import Any

from opentelemetry import trace
from opentelemetry.util._decorator import _agnosticcontextmanager

from evalstand.authoring.scope import current_scope


class StandInTracer(trace.Tracer):
    def __init__(self, theirs: trace.Tracer, name: str) -> None:
        self._theirs, self._name = theirs, name

    def _tracer(self) -> Any:
        if current_scope.get() is None or not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
            return self._theirs
        return _own_tracer(self._name)

    def start_span(self, *args: Any, **kwargs: Any) -> Any:
        return self._tracer().start_span(*args, **kwargs)

    @_agnosticcontextmanager  # as a decorator, it is made long before any Attempt
    def start_as_current_span(self, *args: Any, **kwargs: Any) -> Any:
        with self._tracer().start_as_current_span(*args, **kwargs) as span:
            yield span


@cache
def _own_tracer(name: str) -> trace.Tracer:
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider

    return TracerProvider(resource=Resource.get_empty(), shutdown_on_exit=False).get_tracer(name)
