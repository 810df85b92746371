"""The changes that we make to threads and OpenTelemetry, so that an Attempt sees what they do.

Every Batch imports this module, so it imports none of those libraries: each function is given the module to patch.
"""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import wraps
from importlib.util import find_spec
from typing import Any

from evalstand.authoring.calls import CallPolicy
from evalstand.authoring.scope import current_scope
from evalstand.authoring.spans import open_spans


def patch_threads() -> None:
    """Make the threads that an Attempt starts, and the jobs that it gives to a pool, belong to it.

    Python does not pass context variables on to either.
    """
    start = threading.Thread.start
    submit: Callable[..., Any] = ThreadPoolExecutor.submit

    @wraps(start)
    def start_in_attempt(thread: Any) -> None:
        if current_scope.get() is not None:
            thread.run = _bound_to_current_attempt(thread.run)
        start(thread)

    @wraps(submit)
    def submit_in_attempt(pool: ThreadPoolExecutor, job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        # A job from outside any Attempt is bound too, to none, since the pool's thread may have started inside one.
        if CallPolicy.active:
            job = _bound_to_current_attempt(_counted(job))
        return submit(pool, job, *args, **kwargs)

    threading.Thread.start = start_in_attempt  # type: ignore[method-assign, assignment]
    ThreadPoolExecutor.submit = submit_in_attempt  # type: ignore[method-assign, assignment]


def _counted(job: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a pool's job, so that the Attempt knows how many run side by side."""
    scope = current_scope.get()
    if scope is None:
        return job

    def counted(*args: Any, **kwargs: Any) -> Any:
        scope.count_job(1)
        try:
            return job(*args, **kwargs)
        finally:
            scope.count_job(-1)

    return counted


def _bound_to_current_attempt(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a function so that, in whichever thread it runs, it is in this Attempt and under the spans open here."""
    scope = current_scope.get()
    spans = open_spans.get()
    if scope is not None:
        scope.has_threads = True

    def bound(*args: Any, **kwargs: Any) -> Any:
        current_scope.set(scope)
        open_spans.set(spans)
        return function(*args, **kwargs)

    return bound


def patch_otel_sdk(sdk_trace: Any) -> None:
    """Have every tracer provider, the global one and any made later, also give its spans to the Attempt's trace."""
    from opentelemetry import trace

    from evalstand.instruments.otel_spans import SpanRecorder

    recorder = SpanRecorder()
    initialise = sdk_trace.TracerProvider.__init__

    @wraps(initialise)
    def initialise_with_recorder(provider: Any, *args: Any, **kwargs: Any) -> None:
        initialise(provider, *args, **kwargs)
        provider.add_span_processor(recorder)

    sdk_trace.TracerProvider.__init__ = initialise_with_recorder
    global_provider = trace._TRACER_PROVIDER
    if isinstance(global_provider, sdk_trace.TracerProvider):
        global_provider.add_span_processor(recorder)


def patch_otel_api(trace: Any) -> None:
    """Get the spans of an application that is instrumented but has set no tracer provider.

    The global provider can be set only once, so it is left for the application to set, and the tracers are wrapped.
    """
    if find_spec("opentelemetry.sdk") is None:
        return
    from evalstand.instruments.otel_tracer import FallbackTracer

    get_tracer = trace.ProxyTracerProvider.get_tracer

    @wraps(get_tracer)
    def get_fallback_tracer(provider: Any, name: str, *args: Any, **kwargs: Any) -> Any:
        return FallbackTracer(get_tracer(provider, name, *args, **kwargs), name)

    trace.ProxyTracerProvider.get_tracer = get_fallback_tracer
