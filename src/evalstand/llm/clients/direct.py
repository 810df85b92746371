"""The client for every built-in provider: it chooses the format of a request, posts it, and reads the reply."""

import json
import re
from typing import Any
from urllib.parse import urlencode

from aiohttp import ClientError, ClientResponse

from evalstand.base.version import __version__
from evalstand.llm.clients.http import Connections
from evalstand.llm.errors import FailedTry, failure_from_body, failure_from_reply
from evalstand.llm.formats import CHAT, MESSAGES, RESPONSES, WireFormat, chat, messages, responses
from evalstand.llm.request import ModelRequest, configured_headers, encodable
from evalstand.llm.response import JsonObject, OnText
from evalstand.llm.schemas import accepted_response_format

# OpenAI's reasoning models: the o series, and GPT from 5 on. Azure serves them too.
_REASONING_MODEL = re.compile(r"o\d|gpt-(?P<major>[5-9]|[12]\d)(\.(?P<minor>\d+))?(-|$)")
_RESPONSES_ONLY = re.compile(r"-(pro|codex|deep-research|healthcare)(-|$)")


class DirectClient:
    """Sends plain JSON to one address. An SDK would take a second to import, and more CPU than the exchange."""

    def __init__(self, request: ModelRequest) -> None:
        self._connections = Connections(request.base_url)
        self._headers = _standing_headers(request)

    async def send(self, request: ModelRequest, on_text: OnText | None) -> Any:
        """Make one try, and return the reply's body in the chat format. With `on_text`, stream it."""
        wire_format = _format_for(request)
        body = _body_in(wire_format, request, streams=on_text is not None)
        version = {"anthropic-version": messages.version_for(body)} if wire_format is MESSAGES else {}
        headers = version | self._headers | {name.lower(): str(value) for name, value in request.headers.items()}
        data = encodable(json.dumps(body, ensure_ascii=False, separators=(",", ":"))).encode()
        async with self._connections.post(_url(wire_format, request), headers, data, request.timeout) as response:
            if response.status >= 300:
                raise await _refusal(response)
            if on_text:
                return wire_format.as_chat(await _read_stream(response, wire_format, on_text))
            return wire_format.as_chat(await _read_whole(response))


# What is sent.


def _standing_headers(request: ModelRequest) -> dict[str, str]:
    """Return the headers of every request to this address: the key, and what the maker's SDK takes from variables."""
    key = request.api_key or "none"  # some servers want one, and accept any
    headers = {"content-type": "application/json", "user-agent": f"evalstand/{__version__}"}
    if request.endpoint == request.base_url:  # or else the address holds a password, which goes in this header
        headers["authorization"] = f"Bearer {key}"
    if request.provider.name == "anthropic":
        headers["x-api-key"] = key  # it takes either, and a gateway in front of it may read only one
    return headers | configured_headers(request.provider)


def _reasoning_version(request: ModelRequest) -> tuple[int, int] | None:
    """Return the GPT version of one of OpenAI's reasoning models, which is 0.0 for the o series, or else None."""
    match = _REASONING_MODEL.match(request.body["model"]) if request.provider.name in ("openai", "azure") else None
    return (int(match["major"] or 0), int(match["minor"] or 0)) if match else None


def _format_for(request: ModelRequest) -> WireFormat:
    """Return the provider's format. Of OpenAI's two, that is chat unless the request is one that chat refuses."""
    if request.provider.api == "anthropic":
        return MESSAGES
    uses_responses = request.api == "responses" if request.api else _needs_responses(request)
    return RESPONSES if uses_responses else CHAT


def _needs_responses(request: ModelRequest) -> bool:
    """Whether OpenAI serves this request only through the Responses API. Mostly, that is tools with reasoning."""
    version = _reasoning_version(request)
    if version is None:
        return False
    body = request.body
    effort = body.get("reasoning_effort")
    if _RESPONSES_ONLY.search(body["model"]) or effort == "max":
        return True
    if not body.get("tools"):
        return False
    has_hosted_tool = any(tool.get("type") not in ("function", "custom") for tool in body["tools"])
    if has_hosted_tool or version >= (6, 1):
        return True
    if effort is None:
        return version >= (5, 6)
    return version >= (5, 4) and effort != "none"


def _body_in(wire_format: WireFormat, request: ModelRequest, *, streams: bool) -> JsonObject:
    """Return the body to send in this format."""
    body = request.body
    if request.response_model:
        body = body | {"response_format": accepted_response_format(request.response_model, request.provider.api)}
    if streams:
        body = body | {"stream": True}
    if wire_format is MESSAGES:
        return messages.from_chat(body)
    if wire_format is RESPONSES:
        return responses.from_chat(body)
    if streams and request.provider.takes_stream_options:
        body = {"stream_options": {"include_usage": True}} | body
    return chat.from_chat(body, is_reasoning_model=_reasoning_version(request) is not None)


def _url(wire_format: WireFormat, request: ModelRequest) -> str:
    """Return the address to post to. The user's may end in the format's path already."""
    base_url = request.base_url.removesuffix(wire_format.path)
    if wire_format is MESSAGES:
        base_url = base_url.removesuffix("/v1")
    query = {
        name: str(value).lower() if isinstance(value, bool) else value
        for name, value in request.query.items()
        if value is not None
    }
    return f"{base_url}{wire_format.path}?{urlencode(query, doseq=True)}".removesuffix("?")


# What comes back.


async def _refusal(response: ClientResponse) -> FailedTry:
    """Describe an HTTP error. Its body may be JSON, a proxy's page, or empty."""
    text = (await response.read()).decode(errors="replace")
    try:
        body = json.loads(text)
    except ValueError:
        body = text.strip() or response.reason
    return failure_from_reply(response.status, response.headers, body)


async def _read_whole(response: ClientResponse) -> Any:
    """Return a body's JSON. One that does not claim to be JSON is returned as text, as a wrong address gives."""
    text = (await response.read()).decode("utf-8-sig", errors="replace")
    try:
        return json.loads(text)
    except ValueError as error:
        if response.content_type.endswith("json"):
            raise FailedTry(f"it is not JSON ({error})") from None
        return text


async def _read_stream(response: ClientResponse, wire_format: WireFormat, on_text: OnText) -> JsonObject:
    """Return the joined reply. If there is no whole one, raise a `FailedTry` with the tokens that were reported."""
    joiner = wire_format.joiner(on_text)
    failure = FailedTry("it ended before the reply did")
    try:
        while not joiner.error and not joiner.garbled_event and (data := await response.content.readany()):
            joiner.feed(data)
        joiner.end()
    except (ClientError, TimeoutError) as error:  # the reply may be whole even so
        failure = FailedTry(f"{failure.message} ({type(error).__name__})")
    if joiner.is_whole:
        return joiner.body()
    if joiner.error:
        failure = failure_from_body(joiner.error, status=200)
    elif joiner.garbled_event:
        failure = FailedTry(f"an event cannot be read: {joiner.garbled_event!r}")
    tokens = wire_format.tokens(joiner.body())
    failure.input_tokens, failure.output_tokens = tokens.input, tokens.output
    raise failure
