"""`AppRequest`: a request to a model that an application has made by itself, as read from its URL and its body."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any
from urllib.parse import SplitResult, parse_qsl, urlsplit

from evalstand.llm.formats import CHAT, MESSAGES, WireFormat, format_at
from evalstand.llm.providers import PROVIDERS, Provider
from evalstand.llm.request import configured_address, without_credentials
from evalstand.llm.response import JsonObject

_CREDENTIAL = re.compile(r"key|token|auth|sig", re.IGNORECASE)  # in the name of a query parameter
_KEY_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key")
# The headers that change a reply. Others, with the SDK's version or a request's id, must not be part of a key.
_MEANINGFUL_HEADERS = ("anthropic-beta", "openai-beta")


@dataclass(frozen=True)
class AppRequest:
    """It is a `GatewayRequest`, whose members are described there."""

    format: WireFormat
    content: bytes  # the body, as the application wrote it
    body: JsonObject
    provider: Provider
    endpoint: str
    host: str
    has_explicit_address: bool
    digest: str
    asks_for_usage: bool  # it is a stream that would report no tokens, so we ask for them
    secrets: list[str] = field(repr=False)
    url_query: str = ""

    @property
    def model(self) -> str:
        return str(self.body["model"])

    @property
    def content_to_send(self) -> bytes:
        """The body, with our request for a stream's usage if it needs one."""
        if not self.asks_for_usage:
            return self.content
        options = (self.body.get("stream_options") or {}) | {"include_usage": True}
        return json.dumps(self.body | {"stream_options": options}).encode()


def read_request(url: str, headers: Mapping[str, str], content: bytes) -> AppRequest | None:
    """Describe a POST, or return None if it is not a request to a model in a format that we know."""
    parts = urlsplit(url)
    wire_format = format_at(parts.path)
    body = parse_json(content) if wire_format else None
    if wire_format is None or not isinstance(body, dict) or not isinstance(body.get("model"), str):
        return None
    if not body.keys() & {"messages", "input", "prompt"}:
        return None
    headers = {name.lower(): value for name, value in headers.items()}
    parts = parts._replace(netloc=parts.netloc.rpartition("@")[2])
    endpoint = f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/').removesuffix(wire_format.path)}"
    maker = PROVIDERS["anthropic" if wire_format is MESSAGES else "openai"]
    provider = _provider_at(parts, maker)
    # The provider whose variable or default gave the address. A cassette names that, and not the address itself.
    source = next((each for each in (maker, provider) if endpoint in _addresses_of(each)), None)

    query = parse_qsl(parts.query)
    envelope = [
        source.name if source else "",
        wire_format.name,
        [headers.get(name) for name in _MEANINGFUL_HEADERS],
        sorted(pair for pair in query if not _CREDENTIAL.search(pair[0])),
    ]
    # Only the top level is sorted, since a model fills a schema's properties in the order given.
    digest = sha256(json.dumps([envelope, sorted(body.items())]).encode()).hexdigest()
    secrets = [headers[name].rpartition(" ")[2] for name in _KEY_HEADERS if name in headers]
    return AppRequest(
        format=wire_format,
        content=content,
        body=body,
        provider=provider,
        endpoint=endpoint,
        host=parts.netloc,
        has_explicit_address=source is None,
        digest=digest,
        asks_for_usage=wire_format is CHAT and _lacks_usage(body, provider, headers),
        secrets=secrets + [value for name, value in query if _CREDENTIAL.search(name)],
    )


def parse_json(data: bytes) -> Any:
    """Return the JSON data in some bytes, or None if they hold none."""
    try:
        return json.loads(data)
    except (ValueError, RecursionError):
        return None


def _provider_at(address: SplitResult, maker: Provider) -> Provider:
    """Return whose prices and limits apply at an address. A server that we do not know counts as the format's maker."""
    for provider in PROVIDERS.values():
        if urlsplit(provider.base_url or "").netloc == address.netloc:
            return provider
    if (address.hostname or "").endswith(".azure.com"):
        return PROVIDERS["azure"]
    for provider in (maker, *PROVIDERS.values()):
        if any(address.geturl().startswith(f"{each}/") for each in _addresses_of(provider)):
            return provider
    return maker


def _addresses_of(provider: Provider) -> list[str]:
    """Return the address that the environment gives a provider, and its default one, without passwords."""
    return [without_credentials(each) for each in (configured_address(provider), provider.base_url) if each]


def _lacks_usage(body: JsonObject, provider: Provider, headers: Mapping[str, str]) -> bool:
    """Whether a chat request is for a stream that reports its tokens only if asked, and can be changed to ask."""
    options = body.get("stream_options") or {}
    if not body.get("stream") or not isinstance(options, dict) or options.get("include_usage"):
        return False
    is_signed = headers.get("authorization", "").startswith("AWS4")  # the signature covers the body
    return provider.takes_stream_options and not is_signed
