"""What the gateway needs to know of a request, whatever its format, and the keys of its stored reply.

Users' caches and cassettes are found by these keys. A change to what they hash would make users pay for every call
again.
"""

from hashlib import sha256
from typing import Protocol

from evalstand.llm.providers import Provider
from evalstand.llm.response import JsonObject


class GatewayRequest(Protocol):
    """A request to a model: one that `llm` builds, or one that an application has made by itself."""

    @property
    def model(self) -> str:
        """The model, as the user named it."""

    @property
    def provider(self) -> Provider: ...

    @property
    def body(self) -> JsonObject:
        """What is asked, with the provider's name for the model as `model`."""

    @property
    def digest(self) -> str:
        """A hash of all that can change the reply, apart from the address."""

    @property
    def endpoint(self) -> str:
        """The address without any password or query, so that it can be shown and stored."""

    @property
    def url_query(self) -> str:
        """The address's query, as far as it is not in `digest`."""

    @property
    def host(self) -> str:
        """What messages call the server."""

    @property
    def has_explicit_address(self) -> bool:
        """Whether the address was given in code, so that it belongs to the request and not to the machine."""


class KeyedRequest:
    """A request, with the keys under which its reply is stored.

    The keys include the Attempt's `repeat`, so that each repeat has its own reply, and the `occurrence`: how often the
    Attempt has made this request before, so that asking twice gives two replies.
    """

    __slots__ = ("bypasses_cache", "cache_key", "keeps_first_reply", "occurrence", "repeat", "request")

    def __init__(self, request: GatewayRequest, repeat: int, occurrence: int, *, bypasses_cache: bool) -> None:
        self.request = request
        self.repeat = repeat
        self.occurrence = occurrence
        self.bypasses_cache = bypasses_cache
        self.cache_key = self._key(request.endpoint + request.url_query)
        self.keeps_first_reply = False  # a failed case is asking again, and the reply that it failed with is stored

    @property
    def cassette_key(self) -> str:
        """A cassette moves between machines, so its key leaves out an address that came from the environment."""
        return self.cache_key if self.request.has_explicit_address else self._key(address="")

    @property
    def retry_key(self) -> str:
        """Where the cache holds the reply to a retry, until the Attempt that asked for it is recorded."""
        return f"{self.cache_key} retry"

    def _key(self, address: str) -> str:
        return sha256(f"{self.request.digest} {self.repeat} {self.occurrence} {address}".encode()).hexdigest()[:32]
