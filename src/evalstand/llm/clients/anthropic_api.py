"""The client for Anthropic's Messages API, through its SDK, and the translation from and to OpenAI's format.

Anthropic also serves OpenAI's format itself, but ignores `response_format` there.
"""

import json
from collections.abc import AsyncIterable
from typing import Any

import anthropic

from evalstand.llm.errors import FailedTry, LLMError
from evalstand.llm.request import ModelRequest
from evalstand.llm.response import JsonObject, OnText

_PATH = "/v1/messages"
_DEFAULT_MAX_TOKENS = 4096  # Anthropic requires a limit, and every one of its models accepts this one
_STREAMED_FIELDS = {"text", "thinking", "signature", "partial_json"}  # of a content block; they come in pieces
_TOOL_CHOICES = {"auto": "auto", "required": "any", "none": "none"}
_FINISH_REASONS = {  # by `stop_reason`. Any other is "stop"
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "tool_use": "tool_calls",
    "refusal": "content_filter",
}


class AnthropicClient:
    """Sends with the SDK's plain `post`, which takes any params and gives plain JSON."""

    def __init__(self, request: ModelRequest) -> None:
        base_url = request.base_url.removesuffix(_PATH).removesuffix("/v1")
        # The SDK insists on a key, also for a server that needs none. Retries are ours.
        self._sdk = anthropic.AsyncAnthropic(base_url=base_url, api_key=request.api_key or "none", max_retries=0)

    async def send(self, request: ModelRequest, on_text: OnText | None) -> Any:
        """Make one try, and return the reply's body in OpenAI's format. With `on_text`, stream it."""
        options: anthropic.RequestOptions = {
            "timeout": anthropic.Timeout(request.timeout, connect=request.connect_timeout),
            "headers": request.headers,
            "params": request.query,
        }
        body = _to_anthropic(request.body)
        if on_text is None:
            return _from_anthropic(await self._sdk.post(_PATH, cast_to=object, body=body, options=options))
        events = await self._sdk.post(
            _PATH,
            cast_to=object,
            body=body | {"stream": True},
            options=options,
            stream=True,
            stream_cls=anthropic.AsyncStream[object],
        )
        async with events:
            return _from_anthropic(await _join_events(events, on_text))


async def _join_events(events: AsyncIterable[Any], on_text: OnText) -> JsonObject:
    """Return the message that would have come without streaming, and give `on_text` the text as it comes."""
    message: JsonObject = {}
    blocks: dict[int, JsonObject] = {}
    async for event in events:
        match event.get("type"):
            case "message_start":
                message = event["message"]
            case "content_block_start":
                blocks[event["index"]] = event["content_block"]
            case "content_block_delta":
                block = blocks[event["index"]]
                delta = event["delta"]
                for name in _STREAMED_FIELDS & delta.keys():
                    block[name] = (block.get(name) or "") + delta[name]
                on_text(delta.get("text", ""))
            case "message_delta":
                new_counts = {name: value for name, value in (event.get("usage") or {}).items() if value is not None}
                usage = (message.get("usage") or {}) | new_counts
                message |= event["delta"]
                message["usage"] = usage
    if not message.get("stop_reason"):
        raise FailedTry("it ended before the reply did")
    was_cut_off = message["stop_reason"] == "max_tokens"  # so a tool call's arguments may not be whole JSON
    for block in blocks.values():
        arguments = block.pop("partial_json", "")
        if arguments and not was_cut_off:
            block["input"] = json.loads(arguments)
    return message | {"content": list(blocks.values())}


# Requests: from OpenAI's format to Anthropic's.


def _to_anthropic(openai_body: JsonObject) -> JsonObject:
    """Translate a request's body. A param that has no counterpart is passed on as it is."""
    body = dict(openai_body)
    system, body["messages"] = _system_and_turns(body["messages"])
    body["max_tokens"] = body.pop("max_completion_tokens", body.get("max_tokens", _DEFAULT_MAX_TOKENS))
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
        content = [*thoughts, *blocks, *tool_uses]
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


def _from_anthropic(reply: Any) -> Any:
    """Translate a reply. Anything that is not a message is returned as it is, to be reported as a failed try."""
    if not isinstance(reply, dict) or not isinstance(reply.get("content"), list):
        return reply
    finish_reason = _FINISH_REASONS.get(reply.get("stop_reason") or "", "stop")
    return {
        "id": reply.get("id"),
        "object": "chat.completion",
        "model": reply.get("model"),
        "choices": [{"index": 0, "message": _assistant_message(reply["content"]), "finish_reason": finish_reason}],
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
    }
