"""A model's reply: `Reply` as it is stored, and `LLMResponse` as the caller gets it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

# A provider's JSON. Its shape is open: users pass any provider's own params, and get back every field of the reply.
JsonObject: TypeAlias = dict[str, Any]
# Receives each piece of a streamed reply's text, in the background thread.
OnText: TypeAlias = Callable[[str], None]


@dataclass(frozen=True)
class LLMResponse:
    """What a model call returns.

    A figure that the provider did not give is None. A reply that was reused is `cached`, and costs 0. `raw` is the
    whole reply in OpenAI's format, readable by attribute or by key.
    """

    text: str
    model: str
    latency_ms: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    cached: bool = False
    raw: Any = field(default=None, repr=False)

    @property
    def total_tokens(self) -> int | None:
        if self.input_tokens is None or self.output_tokens is None:
            return None
        return self.input_tokens + self.output_tokens


class Reply(NamedTuple):
    """What the cache and a cassette keep of a call.

    The cache stores it as a JSON array, so the fields must keep their order, and a new one goes at the end.
    """

    body: JsonObject  # in OpenAI's format, and accepted by `is_completion`
    latency_ms: float | None  # unknown only in a cassette that someone has edited
    listed_cost_usd: float | None = None  # by genai-prices, on the day of the call
    pieces: list[int] | None = None  # the length of each piece of text, if it was streamed

    @staticmethod
    def from_stored(fields: list[Any]) -> "Reply":
        """Make a reply from its JSON array, ignoring any fields that a later version has added."""
        return Reply(*fields[: len(Reply._fields)])

    @property
    def message(self) -> JsonObject:
        message: JsonObject = self.body["choices"][0]["message"]
        return message

    @property
    def finish_reason(self) -> str | None:
        reason: str | None = self.body["choices"][0].get("finish_reason")
        return reason

    @property
    def text(self) -> str:
        return text_in(self.message.get("content"))

    def text_in_pieces(self) -> list[str]:
        """Split the text as it was first streamed. The last piece takes the rest, as masking may change the length."""
        text = self.text
        pieces = []
        start = 0
        for length in (self.pieces or [])[:-1]:
            pieces.append(text[start : start + length])
            start += length
        pieces.append(text[start:])
        return [piece for piece in pieces if piece]


def text_in(content: Any) -> str:
    """Return the text of a message's `content`, which may be a string, a list of parts, or None."""
    if isinstance(content, list):
        return "".join(str(part.get("text") or "") for part in content if isinstance(part, dict))
    return "" if content is None else str(content)


def is_completion(body: Any) -> bool:
    """Whether a body holds a message and no error. A status of 200 does not promise that."""
    if not isinstance(body, dict) or body.get("error"):
        return False
    choices = body.get("choices")
    if not isinstance(choices, list) or not choices:
        return False
    first = choices[0]
    if not isinstance(first, dict) or first.get("error") or first.get("finish_reason") == "error":
        return False
    return isinstance(first.get("message"), dict)


class Raw(dict[str, Any]):
    """JSON data whose fields are also attributes. One that is absent reads as None, as in the SDKs' replies."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # pickle, copy and others look for special methods, and must not find None
            raise AttributeError(name)
        return self.get(name)

    def model_dump(self, *, exclude_none: bool = False, **_: Any) -> JsonObject:
        """Return plain dicts and lists, for code that was written for the SDKs' pydantic models."""
        return {key: _without_attributes(value) for key, value in self.items() if value is not None or not exclude_none}


def with_attributes(value: Any) -> Any:
    """Return a copy of JSON data in which every object is a `Raw`."""
    if type(value) is dict:
        return Raw({key: with_attributes(item) for key, item in value.items()})
    if type(value) is list:
        return [with_attributes(item) for item in value]
    return value


def _without_attributes(value: Any) -> Any:
    if isinstance(value, Raw):
        return value.model_dump()
    if type(value) is list:
        return [_without_attributes(item) for item in value]
    return value
