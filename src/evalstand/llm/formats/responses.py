"""OpenAI's Responses API: the translation from and to the chat format, and joining a stream's events."""

from typing import Any

from evalstand.llm.formats.streams import ReplyJoiner
from evalstand.llm.response import JsonObject, OnText, text_in

# The params that move into an object: its name, and their key in it.
_NESTED_PARAMS = {"reasoning_effort": ("reasoning", "effort"), "verbosity": ("text", "verbosity")}
_FINISH_REASONS = {"max_output_tokens": "length"}  # by the reason that a reply is incomplete. Any other is kept


# Requests: from the chat format.


def from_chat(chat_body: JsonObject) -> JsonObject:
    """Translate a request's body. A param that has no counterpart is passed on as it is."""
    body = dict(chat_body)
    body.setdefault("store", False)  # OpenAI keeps a response by default, and a chat completion only if asked
    body["input"] = [item for message in body.pop("messages") for item in _input_items(message)]
    body.pop("stream_options", None)  # the usage comes unasked
    for name in ("max_tokens", "max_completion_tokens"):
        if name in body:
            body["max_output_tokens"] = body.pop(name)
    for name, (group, key) in _NESTED_PARAMS.items():
        if name in body:
            body[group] = body.get(group, {}) | {key: body.pop(name)}
    if "response_format" in body:
        body["text"] = body.get("text", {}) | {"format": _flattened(body.pop("response_format"))}
    if body.pop("logprobs", False):
        body["include"] = [*body.get("include", ()), "message.output_text.logprobs"]
    if "tools" in body:
        body["tools"] = [_tool(tool) for tool in body["tools"]]
    if isinstance(body.get("tool_choice"), dict):
        choice = body["tool_choice"] = _flattened(body["tool_choice"])
        if "tools" in choice:
            choice["tools"] = [_flattened(tool) for tool in choice["tools"]]
    return body


def _flattened(tagged: JsonObject) -> JsonObject:
    """Turn the chat format's `{"type": "x", "x": {...}}` into `{"type": "x", ...}`."""
    flat = dict(tagged)
    inner: JsonObject = flat.pop(tagged.get("type", ""), {})
    return flat | inner


def _tool(tool: JsonObject) -> JsonObject:
    """Translate a tool's definition. A function is strict by default here, and not in the chat format."""
    if "function" in tool:
        return {"strict": False, "parameters": None} | _flattened(tool)
    return _flattened(tool)


def _input_items(message: JsonObject) -> list[JsonObject]:
    """Translate a message. An assistant's reasoning, its text and each of its tool calls are separate items."""
    role, content = message["role"], message.get("content")
    if role == "tool":
        return [{"type": "function_call_output", "call_id": message["tool_call_id"], "output": _content(content)}]
    if role != "assistant":
        return [{"role": role, "content": _content(content)}]
    text = text_in(content) or message.get("refusal")
    items = [{"role": role, "content": text}] if text else []
    for tool_call in message.get("tool_calls") or ():
        items.append({"type": "function_call", "call_id": tool_call["id"], **tool_call["function"]})
    if not items:  # reasoning that led to nothing is refused
        return []
    return [*(message.get("reasoning_items") or ()), *items]


def _content(content: Any) -> Any:
    return [_content_part(part) for part in content] if isinstance(content, list) else content or ""


def _content_part(part: JsonObject) -> JsonObject:
    """Translate text, an image or a file. The API's own kinds of part need no change."""
    match part.get("type"):
        case "text":
            return part | {"type": "input_text"}
        case "image_url":
            image = part["image_url"] if isinstance(part["image_url"], dict) else {"url": part["image_url"]}
            return {"type": "input_image", "image_url": image["url"], "detail": image.get("detail", "auto")}
        case "file":
            return {"type": "input_file", **part["file"]}
    return part


# Replies: to the chat format.


def as_chat(reply: JsonObject) -> JsonObject:
    """Translate a reply. One that has failed or has not ended has no choice."""
    items = reply["output"]
    body = {
        "id": reply.get("id"),
        "object": "chat.completion",
        "model": reply.get("model"),
        "service_tier": reply.get("service_tier"),
        "usage": _usage(reply.get("usage") or {}, items),
    }
    if reply.get("error") or reply.get("status") not in ("completed", "incomplete", None):
        return body | {"error": reply.get("error") or {"message": f"its status is {reply['status']}"}}
    parts = [part for item in items if item["type"] == "message" for part in item["content"]]
    message = _assistant_message(items, parts)
    finish_reason = "tool_calls" if "tool_calls" in message else "stop"
    if reply.get("status") == "incomplete":
        reason = (reply.get("incomplete_details") or {}).get("reason") or "length"
        finish_reason = _FINISH_REASONS.get(reason, reason)
    choice = {"index": 0, "message": message, "finish_reason": finish_reason}
    logprobs = [token for part in parts for token in part.get("logprobs") or ()]
    if logprobs:
        choice["logprobs"] = {"content": logprobs}
    return body | {"choices": [choice]}


def _assistant_message(items: list[JsonObject], parts: list[JsonObject]) -> JsonObject:
    """Gather a reply's text, refusal, tool calls and reasoning into one message."""
    texts = [part["text"] for part in parts if part["type"] == "output_text"]
    reasoning = [item for item in items if item["type"] == "reasoning"]
    others = {
        "refusal": "".join(part["refusal"] for part in parts if part["type"] == "refusal"),
        "tool_calls": [_tool_call(item) for item in items if item["type"] == "function_call"],
        "reasoning_content": "\n\n".join(part["text"] for item in reasoning for part in item.get("summary") or ()),
        # OpenAI wants them back with a tool's result. It has not stored them, so an id alone would be refused.
        "reasoning_items": [item for item in reasoning if item.get("encrypted_content")],
    }
    message = {"role": "assistant", "content": "".join(texts) if texts else None}
    return message | {name: value for name, value in others.items() if value}


def _tool_call(item: JsonObject) -> JsonObject:
    function = {"name": item["name"], "arguments": item["arguments"]}
    return {"id": item["call_id"], "type": "function", "function": function}


def _usage(usage: JsonObject, items: list[JsonObject]) -> JsonObject | None:
    """Translate the token counts, and count the searches. Other fields, such as a gateway's cost, are kept."""
    if not usage:
        return None
    names = {"input_tokens": "prompt_tokens", "output_tokens": "completion_tokens"}
    names |= {f"{theirs}_details": f"{ours}_details" for theirs, ours in names.items()}
    translated = {names.get(name, name): value for name, value in usage.items()}
    actions = [(item.get("action") or {}).get("type", "search") for item in items if item["type"] == "web_search_call"]
    if "search" in actions:
        translated["server_tool_use"] = {"web_search_requests": actions.count("search")}
    return translated


class ResponseJoiner(ReplyJoiner):
    """Follows the events of a response. The last one holds the whole reply."""

    def __init__(self, on_text: OnText | None = None) -> None:
        super().__init__(on_text)
        self._response: JsonObject = {}
        self._finished_items: list[JsonObject] = []  # some servers leave them out of the last event

    def body(self) -> JsonObject:
        return self._response | {"output": self._response.get("output") or self._finished_items}

    def _has_ended(self) -> bool:
        return self._response.get("status") in ("completed", "incomplete")

    def _add(self, event: JsonObject) -> None:
        if event.get("type") == "response.output_text.delta":
            self._on_text(event["delta"])
        elif event.get("type") == "response.output_item.done":
            self._finished_items.append(event["item"])
        elif isinstance(event.get("response"), dict):
            self._response = event["response"]
            if self._response.get("error"):
                self.error = self._response
