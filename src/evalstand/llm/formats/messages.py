"""Anthropic's Messages API: the translation from and to OpenAI's chat format, and joining a stream's events.

Anthropic also serves the chat format itself, but ignores `response_format` there.
"""

import json
from contextlib import suppress
from typing import Any

from evalstand.llm.errors import LLMError
from evalstand.llm.formats.streams import ReplyJoiner
from evalstand.llm.response import JsonObject, OnText

_VERSION = "2026-10-21"
_LAST_VERSION_WITH_SAMPLING = "2023-06-01"
_SAMPLING_PARAMS = {"temperature", "top_p", "top_k"}
# Anthropic requires a limit, and thinking counts toward it. Its SDK expects a reply of this size within ten minutes.
_DEFAULT_MAX_TOKENS = 20_000
_TOKENS_AFTER_THINKING = 4096  # the least that the default leaves for the answer
_STREAMED_FIELDS = {"text", "thinking", "signature", "partial_json"}  # of a content block; they come in pieces
_TOOL_CHOICES = {"auto": "auto", "required": "any", "none": "none"}
_FINISH_REASONS = {  # by `stop_reason`. One that has no counterpart, such as "pause_turn", is kept
    "end_turn": "stop",
    "stop_sequence": "stop",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "tool_use": "tool_calls",
    "refusal": "content_filter",
}


# Requests: from OpenAI's format to Anthropic's.


def version_for(body: JsonObject) -> str:
    """Return the version of the API to ask for. The current one refuses the sampling params, for every model."""
    return _LAST_VERSION_WITH_SAMPLING if _SAMPLING_PARAMS & body.keys() else _VERSION


def from_chat(chat_body: JsonObject) -> JsonObject:
    """Translate a request's body. A param that has no counterpart is passed on as it is."""
    body = dict(chat_body)
    system, body["messages"] = _system_and_turns(body["messages"])
    thinking_budget = body.get("thinking", {}).get("budget_tokens", 0)
    default_limit = max(_DEFAULT_MAX_TOKENS, thinking_budget + _TOKENS_AFTER_THINKING)
    body["max_tokens"] = body.pop("max_completion_tokens", body.get("max_tokens", default_limit))
    if system:
        body["system"] = _content_blocks(body.get("system")) + system
    stop = body.pop("stop", None)
    if stop:
        body["stop_sequences"] = [stop] if isinstance(stop, str) else stop
    if "user" in body:
        body["metadata"] = {"user_id": body.pop("user")}
    if "tools" in body:
        body["tools"] = [_tool(tool) for tool in body["tools"]]
    tool_choice = _tool_choice(body.pop("tool_choice", None), allows_parallel=body.pop("parallel_tool_calls", True))
    if tool_choice:
        body["tool_choice"] = tool_choice
    output_config = _output_config(body.pop("response_format", {}))
    if "reasoning_effort" in body:
        output_config["effort"] = body.pop("reasoning_effort")
    if output_config:
        body["output_config"] = body.get("output_config", {}) | output_config
    return body


def _system_and_turns(messages: list[JsonObject]) -> tuple[list[JsonObject], list[JsonObject]]:
    """Split messages into the blocks of the system prompt, and the turns of the user and the assistant."""
    system: list[JsonObject] = []
    turns: list[JsonObject] = []
    for message in messages:
        role = message["role"]
        blocks = _content_blocks(message.get("content"))
        if role in ("system", "developer"):
            system += blocks
            continue
        if role == "tool":
            role = "user"
            blocks = [{"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": blocks}]
        thoughts = message.get("thinking_blocks") or ()
        tool_uses = [_tool_use(tool_call) for tool_call in message.get("tool_calls") or ()]
        content = list(message.get("paused_blocks") or [*thoughts, *blocks, *tool_uses])
        if turns and turns[-1]["role"] == role:  # the results of parallel tool calls must share one turn
            turns[-1]["content"] += content
        else:
            turns.append({"role": role, "content": content})
    return system, turns


def _content_blocks(content: Any) -> list[JsonObject]:
    if isinstance(content, list):
        return [_content_block(part) for part in content]
    return [{"type": "text", "text": content}] if content else []


def _content_block(part: JsonObject) -> JsonObject:
    """Translate an image or an inline file. Text, and Anthropic's own kinds of block, need no change."""
    if part.get("type") == "image_url":
        image = part["image_url"]
        url = image["url"] if isinstance(image, dict) else image
        return {"type": "image", "source": _media_source(url)}
    if part.get("type") == "file" and "file_data" in part["file"]:
        return {"type": "document", "source": _media_source(part["file"]["file_data"])}
    return part


def _media_source(url: str) -> dict[str, str]:
    """Return the `source` of an image or a document: the data of a base64 data URL, or else the URL."""
    head, marker, data = url.partition(";base64,")
    if marker and head.startswith("data:"):
        return {"type": "base64", "media_type": head.removeprefix("data:"), "data": data}
    return {"type": "url", "url": url}


def _tool_use(tool_call: JsonObject) -> JsonObject:
    """Translate an earlier tool call. OpenAI has its arguments as JSON text, and Anthropic as data."""
    function = tool_call["function"]
    try:
        arguments = json.loads(function.get("arguments") or "{}")
    except ValueError as error:
        raise LLMError(f"The arguments of the tool call {tool_call['id']!r} are not JSON: {error}.") from None
    return {"type": "tool_use", "id": tool_call["id"], "name": function["name"], "input": arguments}


def _tool(tool: JsonObject) -> JsonObject:
    """Translate a tool's definition. Anthropic requires a schema, also for a tool that takes no arguments."""
    if "function" not in tool:  # it is in Anthropic's format already
        return tool
    function = dict(tool["function"])
    schema = function.pop("parameters", None) or {"type": "object", "properties": {}}
    return function | {"input_schema": schema}


def _tool_choice(choice: Any, *, allows_parallel: bool) -> JsonObject:
    """Translate `tool_choice` and `parallel_tool_calls`, which are one param to Anthropic. Empty is the default."""
    if isinstance(choice, str):
        choice = {"type": _TOOL_CHOICES.get(choice, choice)}
    elif choice and "function" in choice:
        choice = {"type": "tool", "name": choice["function"]["name"]}
    if not allows_parallel and choice != {"type": "none"}:
        choice = (choice or {"type": "auto"}) | {"disable_parallel_tool_use": True}
    return dict(choice or {})


def _output_config(response_format: JsonObject) -> JsonObject:
    """Translate `response_format`. Anthropic has no counterpart to JSON without a schema."""
    kind = response_format.get("type", "text")
    if kind == "text":
        return {}
    if kind == "json_schema":
        return {"format": {"type": "json_schema", "schema": response_format["json_schema"]["schema"]}}
    raise LLMError(f"Anthropic has no response_format of type {kind!r}. Give a 'json_schema'.")


# Replies: from Anthropic's format to OpenAI's.


def as_chat(reply: JsonObject) -> JsonObject:
    """Translate a reply."""
    stop_reason = reply.get("stop_reason") or "end_turn"
    message = _assistant_message(reply["content"])
    choice = {"index": 0, "message": message, "finish_reason": _FINISH_REASONS.get(stop_reason, stop_reason)}
    if reply.get("stop_details"):
        choice["stop_details"] = reply["stop_details"]
    if stop_reason == "pause_turn":
        message["paused_blocks"] = reply["content"]  # the turn goes on when they are sent back as they are
    if stop_reason == "schema_enforcement_failed" and "tool_calls" in message:
        choice["discarded_tool_calls"] = message.pop("tool_calls")  # they must not run
    return {
        "id": reply.get("id"),
        "object": "chat.completion",
        "model": reply.get("model"),
        "choices": [choice],
        "usage": _usage(reply.get("usage") or {}),
    }


def _assistant_message(blocks: list[JsonObject]) -> JsonObject:
    """Gather a reply's text, tool calls and thinking into one message."""
    texts = [block["text"] for block in blocks if block["type"] == "text"]
    tool_calls = [_tool_call(block) for block in blocks if block["type"] == "tool_use"]
    thoughts = [block for block in blocks if block["type"] in ("thinking", "redacted_thinking")]
    message: JsonObject = {"role": "assistant", "content": "".join(texts) if texts else None}
    if tool_calls:
        message["tool_calls"] = tool_calls
    if thoughts:
        message["thinking_blocks"] = thoughts  # Anthropic wants them back, unchanged, with a tool's result
        message["reasoning_content"] = "".join(block.get("thinking", "") for block in thoughts)
    return message


def _tool_call(tool_use: JsonObject) -> JsonObject:
    function = {"name": tool_use["name"], "arguments": json.dumps(tool_use["input"])}
    return {"id": tool_use["id"], "type": "function", "function": function}


def _usage(usage: JsonObject) -> JsonObject | None:
    """Translate the token counts. Anthropic's input leaves out what its prompt cache read or wrote, unlike OpenAI's."""
    if usage.get("input_tokens") is None or usage.get("output_tokens") is None:
        return None
    read = usage.get("cache_read_input_tokens") or 0
    written = usage.get("cache_creation_input_tokens") or 0
    written_for_an_hour = (usage.get("cache_creation") or {}).get("ephemeral_1h_input_tokens") or 0
    input_tokens = usage["input_tokens"] + read + written
    return {
        "prompt_tokens": input_tokens,
        "completion_tokens": usage["output_tokens"],
        "total_tokens": input_tokens + usage["output_tokens"],
        "prompt_tokens_details": {
            "cached_tokens": read,
            "cache_write_tokens": written,
            "cache_write_1h_tokens": written_for_an_hour,
        },
        "server_tool_use": usage.get("server_tool_use"),
        "speed": usage.get("speed"),
    }


class MessageJoiner(ReplyJoiner):
    """Joins the events of a message."""

    def __init__(self, on_text: OnText | None = None) -> None:
        super().__init__(on_text)
        self._message: JsonObject = {}
        self._blocks: dict[int, JsonObject] = {}

    def body(self) -> JsonObject:
        return self._message | {"content": [_with_arguments(block) for block in self._blocks.values()]}

    def _has_ended(self) -> bool:
        return bool(self._message.get("stop_reason"))

    def _add(self, event: JsonObject) -> None:
        match event.get("type"):
            case "message_start":
                self._message = dict(event["message"])
            case "content_block_start":
                self._blocks[event["index"]] = dict(event["content_block"])
            case "content_block_delta":
                block = self._blocks[event["index"]]
                delta = event["delta"]
                for name in _STREAMED_FIELDS & delta.keys():
                    block[name] = (block.get(name) or "") + delta[name]
                self._on_text(delta.get("text", ""))
            case "message_delta":
                new_counts = {name: value for name, value in (event.get("usage") or {}).items() if value is not None}
                usage = (self._message.get("usage") or {}) | new_counts
                self._message |= event["delta"]
                self._message["usage"] = usage


def _with_arguments(streamed_block: JsonObject) -> JsonObject:
    """Return a block with a tool call's arguments parsed. Those of a reply that was cut off may not be whole JSON."""
    block = dict(streamed_block)
    with suppress(ValueError):
        block["input"] = json.loads(block.pop("partial_json", ""))
    return block
