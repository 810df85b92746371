"""A call's arguments, checked and split into what is asked and how it is sent.

Users' caches and cassettes are found by `ModelRequest.digest`. A change to what it hashes would make them pay for every
call again.
"""

import json
import math
import os
import re
import reprlib
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from evalstand.base.sources import ADDRESS_EVENT
from evalstand.llm.errors import Fatal
from evalstand.llm.providers import Provider, provider_of
from evalstand.llm.response import JsonObject
from evalstand.llm.schemas import response_format_of

_DEFAULT_TIMEOUT_SECONDS = 600.0
_DEFAULT_RETRIES = 6
_LONGEST_KEPT_DATA_URL = 200  # characters
_CREDENTIALS_IN_URL = re.compile(r"(?<=//)[^/]*@")
_OPENAI_HEADERS = {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}


@dataclass(frozen=True)
class ModelRequest:
    """Everything that is needed to send one call."""

    model: str  # as the user named it, with any prefix
    provider: Provider
    body: JsonObject  # in OpenAI's format; a copy, so that the caller may go on to change its messages
    headers: dict[str, str]
    query: dict[str, Any]
    base_url: str  # empty where litellm chooses it, or none is set
    url_query: str  # what followed a ? in the address. It is in `query` too, but not in `digest`
    has_explicit_address: bool  # `api_base=` was given, so the address belongs to the request and not to the machine
    api_key: str
    timeout: float  # seconds, for each try
    retries: int
    digest: str  # of all that can change the reply, apart from the address
    api: str | None = None  # "chat" or "responses", if the caller chose between OpenAI's two
    response_model: type | None = None  # the pydantic model that `response_format` was made from

    @cached_property
    def endpoint(self) -> str:
        """The address without any password or query, so that it can be shown and stored."""
        return without_credentials(self.base_url)

    @cached_property
    def host(self) -> str:
        """What messages call the server."""
        with suppress(ValueError):  # `require_access` reports an address that is no URL
            return urlsplit(self.endpoint).netloc or self.provider.name
        return self.provider.name

    def require_access(self) -> None:
        """Raise `Fatal` unless there is a usable address and key. A stored reply needs neither, so this comes late."""
        provider = self.provider
        if provider.api == "litellm":  # it finds its own
            return
        if not _is_url(self.base_url):
            found = f"is {self.endpoint!r}, which is not like https://host:port/path" if self.base_url else "is not set"
            raise Fatal(f"The address of {self.model} {found}. Set {provider.url_variables[0]}, or pass api_base=.")
        if not self.api_key and provider.is_hosted and not self.has_explicit_address:
            raise Fatal(
                f"{provider.key_variables[0]} is not set, and {self.model} needs it. "
                "Set it in the environment, or, for a Run, in a file .env at the project's root."
            )
        if not (self.api_key.isascii() and self.api_key.isprintable()):
            raise Fatal(
                f"The key for {self.model} ({provider.key_variables[0]}) holds a character that no key has, such as "
                "a curly quote or a line break. Paste it again."
            )


def make_request(model: Any, messages: Any, params: dict[str, Any]) -> ModelRequest:
    """Build a request from a call's arguments and the environment. Raise `TypeError` for a wrong argument."""
    params = {name: value for name, value in params.items() if value is not None}
    _check_arguments(model, messages, params)
    model = model.strip()
    provider, name = provider_of(model)

    # Take out the params that say how to send the request. Those that remain go to the provider.
    params.pop("stream", None)
    if provider.name == "azure":
        params.pop("api_version", None)  # its /openai/v1 has none
    explicit_address = params.pop("api_base", params.pop("base_url", ""))
    if not explicit_address and provider.url_variables:
        sys.audit(ADDRESS_EVENT, *provider.url_variables)  # a Run's results depend on them
    address = explicit_address or _first_set(provider.url_variables) or provider.base_url or ""
    base_url, url_query = _split_address(str(address), provider)
    api_key = _secret_text(params.pop("api_key", "") or configured_key(provider))
    timeout = _non_negative("timeout", params.pop("timeout", _DEFAULT_TIMEOUT_SECONDS))
    retries = _non_negative("max_retries", params.pop("max_retries", params.pop("num_retries", _DEFAULT_RETRIES)))
    headers = dict(params.pop("extra_headers", {}))
    query = dict(params.pop("extra_query", {}))

    params.update(params.pop("extra_body", {}))
    response_model = params["response_format"] if isinstance(params.get("response_format"), type) else None
    if response_model:
        params["response_format"] = response_format_of(response_model)
    # Only the top level is sorted, since a model fills a schema's properties in the order given.
    body_json = json.dumps({"model": name, "messages": messages, **dict(sorted(params.items()))}, default=_as_json)
    envelope_json = json.dumps([provider.name, headers, query], sort_keys=True)
    if url_query:
        query = dict(parse_qsl(url_query)) | query
    body = json.loads(body_json)
    api = body.pop("api", None)  # it is part of the digest, and is not sent
    return ModelRequest(
        model=model,
        provider=provider,
        body=body,
        headers=headers,
        query=query,
        base_url=base_url,
        url_query=url_query,
        has_explicit_address=bool(explicit_address),
        api_key=api_key,
        timeout=timeout,
        retries=int(retries),
        digest=sha256((envelope_json + body_json).encode()).hexdigest(),
        api=api,
        response_model=response_model,
    )


def configured_address(provider: Provider) -> str:
    """Return the base URL that the environment gives a provider, or else its default. It may be empty."""
    return _split_address(_first_set(provider.url_variables) or provider.base_url or "", provider)[0]


def without_credentials(address: str) -> str:
    """Return an address without any password or query."""
    return _CREDENTIALS_IN_URL.sub("", address).partition("?")[0]


def configured_key(provider: Provider) -> str:
    return _first_set(provider.key_variables)


def configured_headers(provider: Provider) -> dict[str, str]:
    """Return the headers that the provider's own SDK would take from the environment, apart from the key."""
    headers = {}
    if provider.name == "openai":
        headers = {name: os.environ[variable] for name, variable in _OPENAI_HEADERS.items() if os.getenv(variable)}
    if provider.name in ("openai", "anthropic"):
        for line in os.getenv(f"{provider.name.upper()}_CUSTOM_HEADERS", "").splitlines():
            name, colon, value = line.partition(":")
            if colon:
                headers[name.strip().lower()] = value.strip()
    return headers


def _check_arguments(model: Any, messages: Any, params: dict[str, Any]) -> None:
    """Raise a `TypeError` that says what to write instead, for the usual mistakes."""
    if not isinstance(model, str) or not model.strip() or model.endswith("/"):
        hint = " ctx.model is None unless an experiment(model=...) selects this eval." if model is None else ""
        raise TypeError(f"The model must be a name such as 'gpt-6-luna', not {reprlib.repr(model)}.{hint}")
    if not isinstance(messages, list | tuple) or not messages or not all(map(_has_role, messages)):
        raise TypeError(
            f'messages must be a list such as [{{"role": "user", "content": "..."}}], not {reprlib.repr(messages)}.'
        )
    if params.get("stream"):
        raise TypeError("For a stream, call llm.acall_stream(...), and without stream=True.")
    if params.get("api", "chat") not in ("chat", "responses"):
        raise TypeError(f'api must be "chat" or "responses", not {reprlib.repr(params["api"])}.')
    if "cache" in params:
        raise TypeError("There is no cache= argument: a Run's calls are cached. To skip that, pass bypass_cache=True.")


def _has_role(message: Any) -> bool:
    return "role" in message if isinstance(message, Mapping) else hasattr(message, "role")


def _non_negative(name: str, value: Any) -> float:
    with suppress(TypeError, ValueError):
        number = float(value)
        if 0 <= number < math.inf:
            return number
    raise TypeError(f"{name} must be a number from 0 up, not {reprlib.repr(value)}.")


def _first_set(variables: tuple[str, ...]) -> str:
    """Return the value of the first of these environment variables that is not blank."""
    for name in variables:
        if value := os.environ.get(name, "").strip():
            return value
    return ""


def _secret_text(key: Any) -> str:
    """Return a key as text. It may have been given as pydantic's `SecretStr`."""
    if hasattr(key, "get_secret_value"):
        key = key.get_secret_value()
    return str(key).strip()


def _split_address(address: str, provider: Provider) -> tuple[str, str]:
    """Return the base URL and the query of an address, which may have been pasted whole from a provider's example."""
    if provider.api == "litellm":
        return address.strip().rstrip("/"), ""
    base_url, _, query = address.strip().partition("?")
    base_url = base_url.rstrip("/")
    has_no_path = base_url.count("/") == 2
    if has_no_path:
        base_url += provider.default_path
    return base_url.removesuffix("/chat/completions"), query


def _is_url(text: str) -> bool:
    with suppress(ValueError):  # reading `port` raises for one that is not a number
        parts = urlsplit(text)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    return False


def _as_json(value: Any) -> Any:
    """Convert what `json` cannot: any mapping, or a pydantic object such as a message from an SDK's reply."""
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "model_dump") and not isinstance(value, type):
        return value.model_dump(mode="json", exclude_none=True)
    raise TypeError(f"A request must be JSON data, and {reprlib.repr(value)} is a {type(value).__name__}.")


def without_media(data: Any) -> Any:
    """Return a copy of JSON data with each inline image or file cut to its type and size, for a trace or a cassette."""
    if isinstance(data, list):
        return [without_media(item) for item in data]
    if not isinstance(data, dict):
        return _summarise_media(data) if isinstance(data, str) else data
    if data.get("type") == "base64" and isinstance(data.get("data"), str):  # Anthropic's form
        summary = _summarise_media(f"data:{data.get('media_type')};base64,{data['data']}")
        return dict(data) if summary.startswith("data:") else data | {"data": summary}
    return {key: without_media(value) for key, value in data.items()}


def _summarise_media(text: str) -> str:
    """Return `[image/png, 1,234 bytes]` for a long base64 data URL, and any other text as it is."""
    if len(text) <= _LONGEST_KEPT_DATA_URL or not text.startswith("data:"):
        return text
    if ";base64," not in text[:_LONGEST_KEPT_DATA_URL]:
        return text
    head, _, encoded = text.partition(";base64,")
    size = len(encoded.rstrip("=")) * 3 // 4
    return f"[{head.removeprefix('data:')}, {size:,} bytes]"


def encodable(text: str) -> str:
    """Return text with U+FFFD for each half of a surrogate pair, which UTF-8 cannot hold and providers refuse."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def map_strings(data: Any, change: Callable[[str], str]) -> Any:
    """Return a copy of JSON data with `change` applied to each string. Keys are left alone."""
    if isinstance(data, dict):
        return {key: map_strings(value, change) for key, value in data.items()}
    if isinstance(data, list):
        return [map_strings(value, change) for value in data]
    return change(data) if isinstance(data, str) else data
