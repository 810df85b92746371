"""Recognise the images, sounds and PDFs inside a user's value, so that they are not treated as text."""

import binascii
import re
from typing import Any, NamedTuple

# How a file of each type starts. SVG is left out: it is text, and may hold scripts.
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    "audio/wav": rb"RIFF....WAVE",
    "audio/mpeg": rb"ID3[\x02-\x04]|\xff[\xfb\xf3\xf2]",
    "audio/ogg": rb"OggS\x00",
    "audio/flac": rb"fLaC",
    "audio/mp4": rb"....ftypM4A",
    "application/pdf": rb"%PDF-",
}
_DATA_URL = r"data:(?P<type>[\w.+-]++/[\w.+-]++)(?:;[\w-]++=[\w.-]++)*+;base64,(?P<data>[A-Za-z0-9+/]++={0,2})"
_BASE64 = r"[A-Za-z0-9+/\r\n]++={0,2}\s*+"
_ESCAPED_BYTES = r"(?:[ -\[\]-~]|\\x[0-9a-f]{2}|\\[\\'tnr])++"  # as `repr` writes them, between its quotes
_SHORTEST_BARE = 64  # characters of Base64 with no `data:` before them; shorter text may be a word or an id


class InlineMedia(NamedTuple):
    """An image, a sound or a PDF that is part of a value."""

    media_type: str
    data: str  # Base64

    @classmethod
    def of(cls, content: bytes) -> "InlineMedia | None":
        """Return the medium that some bytes are, or None if they are of no known type."""
        media_type = media_type_of(content)
        return cls(media_type, binascii.b2a_base64(content, newline=False).decode()) if media_type else None

    @property
    def kind(self) -> str:
        """One of "image", "audio" and "file"."""
        family = self.media_type.partition("/")[0]
        return "file" if family == "application" else family

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.data}"

    @property
    def size(self) -> int:
        """In bytes."""
        return len(self.data.rstrip("=")) * 3 // 4


def media_type_of(content: bytes) -> str | None:
    """Return the type of an image, a sound or a PDF, going by its first bytes."""
    return next((name for name, start in _SIGNATURES.items() if re.match(start, content, re.DOTALL)), None)


class MediaFinder:
    """Takes the media out of values, and leaves a label such as `[image 1]` in the place of each.

    It finds bytes, text that is all Base64, and `data:` URLs anywhere in a text, at any depth of lists and dicts.
    Bytes may also be in the form `b'...'`, which is how a result's JSON has them.
    """

    def __init__(self) -> None:
        self.labels: dict[InlineMedia, str] = {}  # in the order of finding

    def without_media(self, value: Any) -> Any:
        """Return a copy of a value with labels for its media."""
        if isinstance(value, str):
            return value if len(value) < _SHORTEST_BARE else self._text_without_media(value)
        if isinstance(value, dict):
            return {key: self.without_media(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.without_media(item) for item in value]
        if isinstance(value, bytes) and (medium := InlineMedia.of(value)):
            return self._label(medium)
        return value

    def _text_without_media(self, text: str) -> str:
        if text.startswith(("b'", 'b"')) and text[-1] == text[1] and re.fullmatch(_ESCAPED_BYTES, text[2:-1]):
            medium = InlineMedia.of(text[2:-1].encode().decode("unicode_escape").encode("latin-1"))
            if medium:
                return self._label(medium)
        if ";base64," in text:
            return re.sub(_DATA_URL, self._label_url, text)
        if " " not in text[:_SHORTEST_BARE] and re.fullmatch(_BASE64, text) and (media_type := _type_of_base64(text)):
            return self._label(InlineMedia(media_type, "".join(text.split())))
        return text

    def _label_url(self, url: re.Match[str]) -> str:
        """Label a `data:` URL. Its content decides the type, since code often writes image/jpeg for every picture."""
        media_type = _type_of_base64(url["data"]) or (url["type"] if url["type"].startswith("audio/") else None)
        return self._label(InlineMedia(media_type, url["data"])) if media_type else url[0]

    def _label(self, medium: InlineMedia) -> str:
        label = self.labels.setdefault(medium, f"{medium.kind} {len(self.labels) + 1}")
        return f"[{label}]"


def _type_of_base64(text: str) -> str | None:
    try:
        return media_type_of(binascii.a2b_base64(text[:16]))
    except binascii.Error:
        return None
