"""The addresses that requests go to: their SDK clients, their pace, and what their answers have shown so far.

Everything here but `EndpointPool.close` runs in the background thread. A provider's SDK is imported when its first
endpoint is opened, which is when a call first misses the cache.
"""

import gc
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any, NamedTuple, Protocol

from evalstand.authoring.calls import CallPolicy, SdkImport
from evalstand.llm.errors import FailedTry, Fatal
from evalstand.llm.limits import Throttle
from evalstand.llm.prices import load_price_list
from evalstand.llm.providers import Provider
from evalstand.llm.request import ModelRequest
from evalstand.llm.response import OnText

# An SDK's client scans all its connections twice for each request, so several small ones cost less than one large one.
_CALLS_PER_CLIENT = 8
# Python's own threshold for a collection is passed by a few calls in flight, whose objects all survive it.
_YOUNG_OBJECTS_THRESHOLD = 20_000


class ProviderClient(Protocol):
    """Sends requests in one provider's format. The modules in `clients` each have one."""

    async def send(self, request: ModelRequest, on_text: OnText | None) -> Any:
        """Make one try, and return the reply's body in OpenAI's format, unchecked. With `on_text`, stream it."""


def _client_class(provider: Provider) -> Callable[[ModelRequest], ProviderClient]:
    """Import the client for this provider. Importing an SDK takes a second or so, so only the one in use is."""
    match provider.api:
        case "openai":
            from evalstand.llm.clients.openai_api import OpenAIClient

            return OpenAIClient
        case "anthropic":
            from evalstand.llm.clients.anthropic_api import AnthropicClient

            return AnthropicClient
        case "litellm":
            from evalstand.llm.clients.litellm_api import LiteLLMClient

            return LiteLLMClient


class Endpoint:
    """One address with one key, which it takes from the first request that is made to it."""

    def __init__(self, request: ModelRequest, throttle: Throttle) -> None:
        self.throttle = throttle
        self.was_reached = False  # whether any try has got as far as a connection
        self._served_models: set[str] = set()
        self._new_client = partial(_client_class(request.provider), request)
        self._free_clients: list[ProviderClient] = []  # a client is listed once for each call that it has room for
        self._add_client()
        if request.provider.price_id:
            load_price_list()  # now, with the SDK, and not while replies wait to be read

    async def send(self, request: ModelRequest, on_text: OnText | None) -> Any:
        """Make one try through a client that has room for it, and return the reply's body."""
        if not self._free_clients:
            self._add_client()
        client = self._free_clients.pop()
        try:
            return await client.send(request, on_text)
        finally:
            self._free_clients.append(client)

    def _add_client(self) -> None:
        self._free_clients += [self._new_client()] * _CALLS_PER_CLIENT

    def note_success(self, request: ModelRequest) -> None:
        """Note that a model has replied. From then on, a 403 or 404 for it fails one call and not the Run."""
        self.throttle.note_success()
        self._served_models.add(request.model)
        self.was_reached = True

    def note_failure(self, failure: FailedTry) -> None:
        """Note a failed try. Once the address has been reached, a failure to connect is retried like any other."""
        if not failure.never_connected:
            self.was_reached = True

    def fatal_error(self, failure: FailedTry, request: ModelRequest) -> Fatal | None:
        """Return the error that stops the Run, if every later call would fail in the same way."""
        if failure.is_wrong_key:
            key_variables = request.provider.key_variables
            variable = key_variables[0] if key_variables else "the provider's key"
            cause = f"{request.host} refused the key"
            remedy = f"Check {variable}, or api_key="
        elif failure.is_spent_quota:
            cause = f"The quota at {request.host} is spent"
            remedy = "Once there is more, go on with --resume"
        elif failure.is_no_such_model and request.model not in self._served_models:
            cause = f"{request.host} does not serve {request.model}"
            remedy = "Check the name and the address"
        else:
            return None
        return Fatal(f"{cause} ({failure.status}: {failure.message.rstrip('.')}). {remedy}.", failure.status)


class _ModelAccess(NamedTuple):
    """What a refusal applies to: one model, at one address, with one key."""

    base_url: str
    api_key: str
    model: str


class EndpointPool:
    """The endpoints of one session. Those with the same address share a throttle, whatever their keys.

    Outside a Batch the process is the user's application, which may run for long. So there a refusal is not
    remembered, and the garbage collector is left alone.
    """

    def __init__(self, policy: CallPolicy, *, is_batch: bool) -> None:
        self._policy = policy
        self._is_batch = is_batch
        self._endpoints: dict[tuple[str, str, str], Endpoint] = {}  # by provider, address and key
        self._throttles: dict[str, Throttle] = {}  # by address, or by provider where litellm chooses the address
        self._refusals: dict[_ModelAccess, Fatal] = {}
        self._undo_gc_tuning = ExitStack()

    def get(self, request: ModelRequest) -> Endpoint:
        """Return the endpoint for this request, opening it on first use."""
        key = (request.provider.name, request.base_url, request.api_key)
        if key not in self._endpoints:
            self._endpoints[key] = self._open(request)
        return self._endpoints[key]

    def _open(self, request: ModelRequest) -> Endpoint:
        """Open an endpoint, and note how long that takes, so that it is not counted in any task's latency."""
        throttle = self._throttles.setdefault(request.base_url or request.provider.name, Throttle(self._policy))
        sdk_import = SdkImport(started=time.perf_counter())
        self._policy.sdk_imports.append(sdk_import)
        try:
            with _freeze_objects_after(self._undo_gc_tuning) if self._is_batch else nullcontext():
                return Endpoint(request, throttle)
        finally:
            sdk_import.ended = time.perf_counter()

    def remember_refusal(self, request: ModelRequest, refusal: Fatal) -> None:
        """Have later requests for the same model, address and key fail with this error, without being sent."""
        if self._is_batch:
            self._refusals[_access_of(request)] = refusal

    def raise_if_refused(self, request: ModelRequest) -> None:
        """Raise the refusal that was remembered for this request's model, address and key, if there is one."""
        refusal = self._refusals.get(_access_of(request)) if self._refusals else None
        if refusal:
            raise Fatal(str(refusal), refusal.status_code)  # a new one, so that calls do not share a traceback

    def close(self) -> None:
        """Put the garbage collector back as it was."""
        self._undo_gc_tuning.close()


def _access_of(request: ModelRequest) -> _ModelAccess:
    return _ModelAccess(request.base_url, request.api_key, request.model)


@contextmanager
def _freeze_objects_after(undo: ExitStack) -> Iterator[None]:
    """Keep the garbage collector from scanning the many objects that importing an SDK creates.

    The collector is off during the block. Afterwards, until `undo` is closed, it skips every object that then exists,
    and runs less often.
    """
    was_enabled = gc.isenabled()
    thresholds = gc.get_threshold()
    undo.callback(gc.unfreeze)  # or a file that the user's module left open would not be flushed at exit
    undo.callback(gc.set_threshold, *thresholds)
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        young_threshold = thresholds[0]  # 0 means that the user has turned collection off
        gc.set_threshold(max(young_threshold, _YOUNG_OBJECTS_THRESHOLD) if young_threshold else 0)
        if was_enabled:
            gc.enable()
