"""OpenAI's chat format, which most providers speak: what a request needs changed, and joining a stream's chunks."""

import json

from evalstand.llm.formats.streams import ReplyJoiner
from evalstand.llm.response import JsonObject, OnText, text_in

_TOP_LEVEL_FIELDS = ("id", "created", "model", "service_tier", "usage")  # the last chunk that has one wins
_OTHER_TEXT_FIELDS = ("refusal", "reasoning", "reasoning_content")  # they come in pieces, as the content does
# What the other formats keep in a reply's message, to have it back in the next request. A chat server may refuse it.
_FOREIGN_FIELDS = ("reasoning_items", "paused_blocks")


def from_chat(chat_body: JsonObject, *, is_reasoning_model: bool) -> JsonObject:
    """Return the body to send. OpenAI's reasoning models refuse `max_tokens`, and take it under another name."""
    body = dict(chat_body)
    body["messages"] = [
        {name: value for name, value in message.items() if name not in _FOREIGN_FIELDS} for message in body["messages"]
    ]
    if is_reasoning_model and "max_tokens" in body:
        body.setdefault("max_completion_tokens", body.pop("max_tokens"))
    return body


class ChunkJoiner(ReplyJoiner):
    """Joins the chunks of a chat completion. Only the first choice is kept."""

    def __init__(self, on_text: OnText | None = None) -> None:
        super().__init__(on_text)
        self._fields: JsonObject = {}
        self._message: JsonObject = {"role": "assistant", "content": None}
        self._open_calls: dict[object, JsonObject] = {}  # the latest tool call at each index
        self._finish_reason: str | None = None

    def body(self) -> JsonObject:
        choices = [{"index": 0, "message": self._message, "finish_reason": self._finish_reason}]
        return self._fields | {"object": "chat.completion", "choices": choices}

    def _has_ended(self) -> bool:
        return self._finish_reason is not None

    def _add(self, event: JsonObject) -> None:
        self._fields |= {name: event[name] for name in _TOP_LEVEL_FIELDS if event.get(name)}
        for choice in event.get("choices") or ():
            if choice.get("index"):
                continue
            self._finish_reason = choice.get("finish_reason") or self._finish_reason
            delta = choice.get("delta") or {}
            self._add_text(delta)
            for part in delta.get("tool_calls") or ():
                self._add_to_tool_call(part)

    def _add_text(self, delta: JsonObject) -> None:
        message = self._message
        text = text_in(delta.get("content"))
        if text:
            message["content"] = (message["content"] or "") + text
            self._on_text(text)
        for name in _OTHER_TEXT_FIELDS:
            if isinstance(delta.get(name), str):
                message[name] = message.get(name, "") + delta[name]

    def _add_to_tool_call(self, part: JsonObject) -> None:
        """Merge one part into its tool call. The arguments come in pieces, and every other field comes whole."""
        place = part.get("index", part.get("id"))
        tool_call = self._open_calls.get(place)
        if tool_call is None or _starts_another(part, tool_call):
            tool_call = self._open_calls[place] = {"type": "function", "function": {"name": "", "arguments": ""}}
            self._message.setdefault("tool_calls", []).append(tool_call)
        tool_call |= {name: value for name, value in part.items() if value and name not in ("index", "function")}
        function = tool_call["function"]
        addition = part.get("function") or {}
        function["name"] = addition.get("name") or function["name"]
        function["arguments"] += addition.get("arguments") or ""


def _starts_another(part: JsonObject, tool_call: JsonObject) -> bool:
    """Whether a part is a new tool call, though it has this one's index. Gemini gives every call the index 0.

    A name alone does not show that, since some servers repeat it in every part.
    """
    addition = part.get("function") or {}
    if not addition.get("name"):
        return False
    if part.get("id") and tool_call.get("id"):
        return bool(part["id"] != tool_call["id"])
    try:
        json.loads(tool_call["function"]["arguments"])
    except ValueError:
        return False
    return bool(addition.get("arguments"))
