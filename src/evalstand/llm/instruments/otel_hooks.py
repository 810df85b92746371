"""Getting OpenTelemetry's spans, whether or not the application has a tracer provider of its own."""

from functools import wraps
from importlib.util import find_spec
from typing import Any

from evalstand.llm.instruments.imports import Hooks


def _listen_to_providers(sdk: Any) -> None:
    from opentelemetry import trace

    from evalstand.llm.instruments.otel import Listener

    listener, make = Listener(), sdk.TracerProvider.__init__

    @wraps(make)
    def make_and_listen(provider: Any, *args: Any, **kwargs: Any) -> None:
        make(provider, *args, **kwargs)
        provider.add_span_processor(listener)

    sdk.TracerProvider.__init__ = make_and_listen
    if isinstance(existing := trace._TRACER_PROVIDER, sdk.TracerProvider):
        existing.add_span_processor(listener)


def _stand_in_for_provider(trace: Any) -> None:
    """The global provider can be set only once, so it is left for the application to set."""
    if find_spec("opentelemetry.sdk") is None:
        return
    from evalstand.llm.instruments.otel_tracer import StandInTracer

    get_tracer = trace.ProxyTracerProvider.get_tracer

    @wraps(get_tracer)
    def get_stand_in(provider: Any, name: str, *args: Any, **kwargs: Any) -> Any:
        return StandInTracer(get_tracer(provider, name, *args, **kwargs), name)

    trace.ProxyTracerProvider.get_tracer = get_stand_in


HOOKS: Hooks = {"opentelemetry.trace": _stand_in_for_provider, "opentelemetry.sdk.trace": _listen_to_providers}
