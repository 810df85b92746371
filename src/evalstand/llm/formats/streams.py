"""`ReplyJoiner`: reading server-sent events, and joining them into the reply that would have come unstreamed."""

import json
from abc import ABC, abstractmethod

from evalstand.llm.response import JsonObject, OnText


class ReplyJoiner(ABC):
    """Joins the events of one streamed reply, and gives `on_text` the text as it comes. Each format has a subclass."""

    def __init__(self, on_text: OnText | None = None) -> None:
        self.error: JsonObject | None = None  # the event that reported an error
        self.garbled_event = ""  # the start of an event that could not be read
        self._on_text: OnText = on_text or (lambda _: None)
        self._unended_line = b""
        self._data_lines: list[bytes] = []  # of the event that is being read

    @property
    def is_whole(self) -> bool:
        """Whether the reply has ended, with no error."""
        return not self.error and not self.garbled_event and self._has_ended()

    @abstractmethod
    def body(self) -> JsonObject:
        """Return the reply so far, in the stream's own format. One that broke off has the usage that it had stated."""

    def feed(self, data: bytes) -> None:
        """Read the stream's next bytes, which may end anywhere. This never raises: a fault is noted instead."""
        *lines, self._unended_line = (self._unended_line + data).split(b"\n")
        for line in lines:
            if line.startswith(b"data:"):
                self._data_lines.append(line.removeprefix(b"data:"))
            elif not line.strip():
                self._end_event()

    def end(self) -> None:
        """Read a last event that no blank line follows. Call this only if the stream was not cut."""
        self.feed(b"\n\n")

    def add_event(self, event: object) -> None:
        """Take one event that has been parsed already."""
        if not isinstance(event, dict) or self.error:  # the first is a gateway's keep-alive
            return
        if event.get("error") or event.get("type") == "error":
            self.error = event
        self._add(event)

    def _end_event(self) -> None:
        data = b"\n".join(self._data_lines).strip()
        self._data_lines.clear()
        if not data or data == b"[DONE]":
            return
        try:
            self.add_event(json.loads(data))
        except (ValueError, LookupError, TypeError, AttributeError):
            self.garbled_event = data[:200].decode(errors="replace")

    @abstractmethod
    def _add(self, event: JsonObject) -> None:
        """Merge one event into the reply."""

    @abstractmethod
    def _has_ended(self) -> bool:
        """Whether the provider has said why the reply ends."""
