"""A tracer for an application that is instrumented but has set no tracer provider. It exports nothing.

This is imported as soon as OpenTelemetry's API is, perhaps while its SDK is half imported, so unlike `otel_spans` it
may not import the SDK at the top.
"""

from functools import cache
from typing import Any

from opentelemetry import trace
from opentelemetry.util._decorator import _agnosticcontextmanager

from evalstand.authoring.scope import current_scope


class FallbackTracer(trace.Tracer):
    """Makes real spans inside an Attempt while there is no global provider, and otherwise defers to `wrapped`."""

    def __init__(self, wrapped: trace.Tracer, name: str) -> None:
        self._wrapped = wrapped
        self._name = name

    def _current_tracer(self) -> trace.Tracer:
        if current_scope.get() is not None and isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
            return _private_tracer(self._name)
        return self._wrapped

    def start_span(self, *args: Any, **kwargs: Any) -> Any:
        return self._current_tracer().start_span(*args, **kwargs)

    @_agnosticcontextmanager  # so that the tracer is chosen on entry: as a decorator, this is made before any Attempt
    def start_as_current_span(self, *args: Any, **kwargs: Any) -> Any:
        with self._current_tracer().start_as_current_span(*args, **kwargs) as span:
            yield span


@cache
def _private_tracer(name: str) -> trace.Tracer:
    """Return a tracer from a provider of our own, to which `patch_otel_sdk` adds the recorder as it does to any."""
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider

    return TracerProvider(resource=Resource.get_empty(), shutdown_on_exit=False).get_tracer(name)
