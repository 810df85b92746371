"""The changes that we make to threads, HTTP libraries and OpenTelemetry, so that an Attempt sees what they do.

Every Batch imports this module, so it imports none of those libraries: each function is given the module to patch.
"""

import re
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import wraps
from importlib.util import find_spec
from typing import Any

from evalstand.authoring.calls import CallPolicy
from evalstand.authoring.scope import current_scope
from evalstand.authoring.spans import open_spans

# The paths at which providers take a request to a model.
_MODEL_PATH = re.compile(
    r"(/completions|/v1/messages|/responses|/embeddings|/api/(chat|generate)|/v[12]/chat"
    r"|:(stream)?(generateContent|rawPredict)|/model/.+/(converse|invoke)[\w-]*)/?(\?|$)",
    re.IGNORECASE,
)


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
            job = _bound_to_current_attempt(job)
        return submit(pool, job, *args, **kwargs)

    threading.Thread.start = start_in_attempt  # type: ignore[method-assign, assignment]
    ThreadPoolExecutor.submit = submit_in_attempt  # type: ignore[method-assign, assignment]


def _bound_to_current_attempt(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a function so that, in whichever thread it runs, it is in this Attempt and under the spans open here."""
    scope = current_scope.get()
    spans = open_spans.get()

    def bound(*args: Any, **kwargs: Any) -> Any:
        current_scope.set(scope)
        open_spans.set(spans)
        return function(*args, **kwargs)

    return bound


def patch_httpx(httpx: Any) -> None:
    """Count the model calls that go through httpx, as those of the providers' SDKs and of frameworks do."""
    send = httpx.Client.send
    send_async = httpx.AsyncClient.send

    @wraps(send)
    def send_and_count(client: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        response = send(client, request, *args, **kwargs)
        _count_if_model_call(request.method, request.url.path, response.status_code)
        return response

    @wraps(send_async)
    async def send_async_and_count(client: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        response = await send_async(client, request, *args, **kwargs)
        _count_if_model_call(request.method, request.url.path, response.status_code)
        return response

    httpx.Client.send = send_and_count
    httpx.AsyncClient.send = send_async_and_count


def patch_http_client(http_client: Any) -> None:
    """Count the model calls that go through `http.client`, as those of urllib, requests and boto3 do."""
    put_request = http_client.HTTPConnection.putrequest
    get_response = http_client.HTTPConnection.getresponse

    @wraps(put_request)
    def put_and_remember(connection: Any, method: str, url: str, *args: Any, **kwargs: Any) -> Any:
        connection._evalstand_request = (method, url)
        return put_request(connection, method, url, *args, **kwargs)

    @wraps(get_response)
    def get_and_count(connection: Any, *args: Any, **kwargs: Any) -> Any:
        response = get_response(connection, *args, **kwargs)
        method, url = getattr(connection, "_evalstand_request", ("", ""))
        _count_if_model_call(method, url, response.status)
        return response

    http_client.HTTPConnection.putrequest = put_and_remember
    http_client.HTTPConnection.getresponse = get_and_count


def _count_if_model_call(method: str, path: str, status: int) -> None:
    """Count a request to a model that did not go through `llm`, so that a cost without it is not called complete."""
    scope = current_scope.get()
    if scope is not None and method == "POST" and status < 400 and _MODEL_PATH.search(path):
        scope.direct_calls += 1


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
