"""The formats in which providers take requests and give replies. Nothing here does any I/O.

Callers write, and stores keep, OpenAI's chat format. `responses` and `messages` translate it to and from the other two.
"""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from evalstand.llm.formats import chat, messages, responses
from evalstand.llm.formats.streams import ReplyJoiner
from evalstand.llm.prices import Tokens, tokens_of
from evalstand.llm.response import JsonObject, is_completion

__all__ = ["CHAT", "EMBEDDINGS", "MESSAGES", "RESPONSES", "ReplyJoiner", "WireFormat", "format_at"]


class WireFormat(NamedTuple):
    """How to read the replies of one API. A reply's body may be any JSON, since a server may send anything."""

    name: Literal["chat", "responses", "embeddings", "messages"]
    path: str  # what the path of a request ends in
    translate: Callable[[JsonObject], JsonObject]  # a reply, to the chat format
    joiner: type[ReplyJoiner]

    def as_chat(self, body: Any) -> Any:
        """Return a reply in the chat format. Anything that is not a reply, such as an error, is returned as it is."""
        try:
            return self.translate(body)
        except (LookupError, TypeError, AttributeError):
            return body

    def is_whole(self, body: Any) -> bool:
        """Whether a body is a finished reply and holds no error, so that it may be stored."""
        return is_completion(self.as_chat(body))

    def tokens(self, body: Any) -> Tokens:
        """Return what a reply, whole or not, says that it used."""
        return tokens_of(self.as_chat(body))


def _embeddings_as_chat(reply: JsonObject) -> JsonObject:
    """Describe a reply of vectors as a message with no text, which has no output tokens."""
    choice = {"index": 0, "message": {"role": "assistant", "content": None}, "finish_reason": "stop"}
    return {
        "model": reply.get("model"),
        "choices": [choice] if reply["data"] else [],
        "usage": {"completion_tokens": 0} | (reply.get("usage") or {}),
    }


CHAT = WireFormat("chat", "/chat/completions", lambda reply: reply, chat.ChunkJoiner)
RESPONSES = WireFormat("responses", "/responses", responses.as_chat, responses.ResponseJoiner)
EMBEDDINGS = WireFormat("embeddings", "/embeddings", _embeddings_as_chat, chat.ChunkJoiner)
MESSAGES = WireFormat("messages", "/v1/messages", messages.as_chat, messages.MessageJoiner)


def format_at(path: str) -> WireFormat | None:
    """Return the format of a request that is posted to this path, or None if it is not one of these."""
    path = path.partition("?")[0].rstrip("/")
    return next((each for each in (CHAT, RESPONSES, EMBEDDINGS, MESSAGES) if path.endswith(each.path)), None)
