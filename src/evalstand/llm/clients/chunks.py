"""Joining the chunks of a stream in OpenAI's format into one reply, for both OpenAI's SDK and litellm."""

from collections.abc import AsyncIterable
from typing import Any

from evalstand.llm.errors import FailedTry
from evalstand.llm.response import JsonObject, OnText, text_in

_TOP_LEVEL_FIELDS = ("id", "created", "model", "usage")  # the last chunk that has one wins
_OTHER_TEXT_FIELDS = ("refusal", "reasoning", "reasoning_content")  # they come in pieces, as the content does


async def join_chunks(chunks: AsyncIterable[Any], on_text: OnText) -> JsonObject:
    """Return the body that the reply would have had without streaming, and give `on_text` the text as it comes."""
    body: JsonObject = {}
    message: JsonObject = {"role": "assistant", "content": None}
    tool_calls: dict[object, JsonObject] = {}  # by index, or by id where a provider gives none
    finish_reason = None
    async for chunk in chunks:
        if not isinstance(chunk, dict):  # a gateway's keep-alive
            continue
        body |= {name: chunk[name] for name in _TOP_LEVEL_FIELDS if chunk.get(name)}
        for choice in chunk.get("choices") or ():
            if choice.get("index"):  # only the first choice is kept
                continue
            finish_reason = choice.get("finish_reason") or finish_reason
            delta = choice.get("delta") or {}
            _extend_message(message, delta, on_text)
            for part in delta.get("tool_calls") or ():
                tool_call = tool_calls.setdefault(part.get("index", part.get("id")), {"type": "function"})
                _extend_tool_call(tool_call, part)
    if finish_reason is None:
        raise FailedTry("it ended before the reply did")
    if tool_calls:
        message["tool_calls"] = list(tool_calls.values())
    choices = [{"index": 0, "message": message, "finish_reason": finish_reason}]
    return body | {"object": "chat.completion", "choices": choices}


def _extend_message(message: JsonObject, delta: JsonObject, on_text: OnText) -> None:
    """Append the text in a delta to the message."""
    text = text_in(delta.get("content"))
    if text:
        message["content"] = (message["content"] or "") + text
        on_text(text)
    for name in _OTHER_TEXT_FIELDS:
        if isinstance(delta.get(name), str):
            message[name] = message.get(name, "") + delta[name]


def _extend_tool_call(tool_call: JsonObject, part: JsonObject) -> None:
    """Merge one part of a tool call into it. The arguments come in pieces, and every other field comes whole."""
    tool_call |= {name: value for name, value in part.items() if value and name not in ("index", "function")}
    function = tool_call.setdefault("function", {"name": "", "arguments": ""})
    addition = part.get("function") or {}
    function["name"] = addition.get("name") or function["name"]
    function["arguments"] += addition.get("arguments") or ""
