"""The addresses that requests go to: their clients, and what their answers have shown so far.

Everything here runs in the background thread.
"""

from typing import Any, NamedTuple, Protocol

from evalstand.llm.errors import FailedTry, Fatal
from evalstand.llm.request import ModelRequest
from evalstand.llm.response import OnText
from evalstand.llm.sdks import import_untimed


class ProviderClient(Protocol):
    """Sends requests to one address. `clients` has one for the built-in providers, and one for litellm's."""

    async def send(self, request: ModelRequest, on_text: OnText | None) -> Any:
        """Make one try, and return the reply's body in OpenAI's format, unchecked. With `on_text`, stream it."""


def _open_client(request: ModelRequest) -> ProviderClient:
    """Make the client for a request's address, and import what it needs."""
    if request.provider.price_id:
        import_untimed("genai_prices.data")  # now, and not while replies wait to be read
    if request.provider.api == "litellm":
        from evalstand.llm.clients.litellm_api import LiteLLMClient

        return LiteLLMClient(request)
    import_untimed("aiohttp")
    from evalstand.llm.clients.direct import DirectClient

    return DirectClient(request)


class Endpoint:
    """One address with one key, which it takes from the first request that is made to it."""

    def __init__(self, request: ModelRequest) -> None:
        self.was_reached = False  # whether any try has got as far as a connection
        self._served_models: set[str] = set()
        self._client = _open_client(request)

    async def send(self, request: ModelRequest, on_text: OnText | None) -> Any:
        """Make one try, and return the reply's body."""
        return await self._client.send(request, on_text)

    def note_success(self, request: ModelRequest) -> None:
        """Note that a model has replied. From then on, a 403 or 404 for it fails one call and not the Run."""
        self._served_models.add(request.model)
        self.was_reached = True

    def note_failure(self, failure: FailedTry) -> None:
        """Note a failed try. Once the address has been reached, a failure to connect is retried like any other."""
        if not failure.never_connected:
            self.was_reached = True

    def fatal_error(self, failure: FailedTry, request: ModelRequest) -> Fatal | None:
        """Return the error that stops the Run, if every later call would fail in the same way."""
        key_variables = request.provider.key_variables
        variable = key_variables[0] if key_variables else "the provider's key"
        error = failure.account_error(request.host, f"{variable}, or api_key=")
        if error is None and failure.is_no_such_model and request.model not in self._served_models:
            return failure.as_fatal(f"{request.host} does not serve {request.model}", "Check the name and the address")
        return error


class _ModelAccess(NamedTuple):
    """What a refusal applies to: one model, at one address, with one key."""

    base_url: str
    api_key: str
    model: str


class EndpointPool:
    """The endpoints of one gateway.

    Outside a Batch the process is the user's application, which may run for long. So there a refusal is not
    remembered.
    """

    def __init__(self, *, is_batch: bool) -> None:
        self._is_batch = is_batch
        self._endpoints: dict[tuple[str, str, str], Endpoint] = {}  # by provider, address and key
        self._refusals: dict[_ModelAccess, Fatal] = {}

    def get(self, request: ModelRequest) -> Endpoint:
        """Return the endpoint for this request, opening it on first use."""
        key = (request.provider.name, request.base_url, request.api_key)
        if key not in self._endpoints:
            self._endpoints[key] = Endpoint(request)
        return self._endpoints[key]

    def remember_refusal(self, request: ModelRequest, refusal: Fatal) -> None:
        """Have later requests for the same model, address and key fail with this error, without being sent."""
        if self._is_batch:
            self._refusals[_access_of(request)] = refusal

    def raise_if_refused(self, request: ModelRequest) -> None:
        """Raise the refusal that was remembered for this request's model, address and key, if there is one."""
        refusal = self._refusals.get(_access_of(request)) if self._refusals else None
        if refusal:
            raise Fatal(str(refusal), refusal.status_code)  # a new one, so that calls do not share a traceback


def _access_of(request: ModelRequest) -> _ModelAccess:
    return _ModelAccess(request.base_url, request.api_key, request.model)
