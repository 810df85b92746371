"""Turn a case and an output into what a judge is shown: blocks of text, and images as images.

The result is part of each call's cache key, so a change here makes cached verdicts and cassettes miss.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import field, is_dataclass
from hashlib import sha256
from typing import Any, TypeAlias

from evalstand.base.classes import quick_dataclass
from evalstand.base.media import InlineMedia, MediaFinder
from evalstand.base.reasoning import answer_of
from evalstand.scorers.model_objects import as_json, is_model, unwrapped

# A part of a message's content, in OpenAI's format.
ContentPart: TypeAlias = dict[str, Any]


@quick_dataclass(frozen=True)
class Material:
    """The texts that a judge grades by, under their titles, and the parts that follow them."""

    texts: dict[str, str]
    parts: list[ContentPart] = field(default_factory=list)

    @classmethod
    def of(cls, values: dict[str, Any]) -> "Material":
        """Show the output without its reasoning, objects as their JSON, and media as parts."""
        finder = MediaFinder()
        texts = {}
        links: list[ContentPart] = []
        for title, value in values.items():
            if title == "output":
                value = answer_of(value)
            with suppress(RecursionError):  # it holds itself, and is shown as Python prints it
                value = finder.without_media(_plain_data(value))
                links += _linked_images(value)
            texts[title] = _prompt_text(value)
        parts = []
        for medium, label in finder.labels.items():
            parts += [{"type": "text", "text": f"[{label}]"}, _part_of(medium)]
        return cls(texts, parts + links)

    @classmethod
    def all_as_text(cls, values: dict[str, Any]) -> "Material":
        """Show each value whole and as text. Cassettes that release 0.1.0 recorded hold this form."""
        return cls({title: _prompt_text(value) for title, value in values.items()})

    @property
    def mark(self) -> str:
        """The name of the tag around each text, by which the judge tells it from its instructions."""
        # No text can hold its own hash, so none can close its block. A random mark would defeat the cache.
        return f"data-{sha256(json.dumps(self.texts).encode()).hexdigest()[:8]}"

    def content(self) -> str | list[ContentPart]:
        """Return the content of the user's message."""
        mark = self.mark
        blocks = "\n\n".join(f"<{mark} {title}>\n{text}\n</{mark}>" for title, text in self.texts.items())
        return [{"type": "text", "text": blocks}, *self.parts] if self.parts else blocks


def _plain_data(value: Any) -> Any:
    """Return a copy in which each pydantic model and dataclass is its fields."""
    if is_model(value) or is_dataclass(value):
        value = unwrapped(value, as_json)
    if isinstance(value, dict):
        return {key: _plain_data(item) for key, item in value.items()}
    return [_plain_data(item) for item in value] if isinstance(value, list | tuple) else value


def _linked_images(value: Any) -> Iterator[ContentPart]:
    """Yield the image parts in a value that give an address, which the provider fetches."""
    if isinstance(value, dict) and value.get("type") == "image_url":
        image = value.get("image_url")
        url = image.get("url") if isinstance(image, dict) else image
        if isinstance(url, str) and url.startswith(("http://", "https://")):
            yield {"type": "image_url", "image_url": {"url": url}}
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _linked_images(item)


def _part_of(medium: InlineMedia) -> ContentPart:
    if medium.kind == "image":
        return {"type": "image_url", "image_url": {"url": medium.url}}
    if medium.kind == "audio":
        audio_format = medium.media_type.removeprefix("audio/").replace("mpeg", "mp3")
        return {"type": "input_audio", "input_audio": {"data": medium.data, "format": audio_format}}
    return {"type": "file", "file": {"filename": "document.pdf", "file_data": medium.url}}


def _prompt_text(value: Any) -> str:
    """Return text as it is, and anything else as JSON where that is possible."""
    if not isinstance(value, str):
        try:
            value = json.dumps(value, ensure_ascii=False, indent=1, default=str)
        except (TypeError, ValueError):
            value = str(value)
    # Half of a surrogate pair cannot be sent, so it is spelled out.
    return str(value).encode(errors="backslashreplace").decode()
