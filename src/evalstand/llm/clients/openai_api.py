"""The client for OpenAI's chat format, through its SDK, for OpenAI and for the providers that speak it too."""

import os
from typing import Any

import openai

from evalstand.llm.clients.chunks import join_chunks
from evalstand.llm.request import ModelRequest
from evalstand.llm.response import OnText

_PATH = "/chat/completions"


class OpenAIClient:
    """Sends with the SDK's plain `post`.

    That takes any provider's own params, and skips the SDK's typed models, which cost more CPU than the exchange.
    """

    def __init__(self, request: ModelRequest) -> None:
        # The SDK insists on a key, also for a server that needs none. Retries are ours.
        self._sdk = openai.AsyncOpenAI(base_url=request.base_url, api_key=request.api_key or "none", max_retries=0)
        self._omitted_headers: dict[str, openai.Omit] = {}
        if request.provider.name != "openai":
            self._omitted_headers = dict.fromkeys(_headers_meant_for_openai(), openai.Omit())

    async def send(self, request: ModelRequest, on_text: OnText | None) -> Any:
        """Make one try, and return the reply's body. With `on_text`, stream it."""
        options: openai.RequestOptions = {
            "timeout": openai.Timeout(request.timeout, connect=request.connect_timeout),
            "headers": self._omitted_headers | request.headers,
            "params": request.query,
        }
        if on_text is None:
            return await self._sdk.post(_PATH, cast_to=object, body=request.body, options=options)
        body = request.body | {"stream": True}
        if request.provider.name != "mistral":  # it refuses this option, and sends the usage unasked
            body = {"stream_options": {"include_usage": True}} | body
        chunks = await self._sdk.post(
            _PATH, cast_to=object, body=body, options=options, stream=True, stream_cls=openai.AsyncStream[object]
        )
        async with chunks:
            return await join_chunks(chunks, on_text)


def _headers_meant_for_openai() -> list[str]:
    """Return the names of the headers that the SDK fills from the environment, which no other company should see."""
    custom_lines = os.getenv("OPENAI_CUSTOM_HEADERS", "").splitlines()
    return ["OpenAI-Organization", "OpenAI-Project", *(line.partition(":")[0].strip() for line in custom_lines)]
