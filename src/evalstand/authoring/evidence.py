"""The evidence of one Attempt: its conversation, its commands, its sandbox's diff and the files that it attached.

A Turn or a command is entered when it begins and completed when it ends, so an Attempt that times out still shows what
it was doing. docs/record-format.md describes the stored form.
"""

import json
import mimetypes
import os
import reprlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

from evalstand.authoring.tool_calls import ToolCall
from evalstand.base import options
from evalstand.base.errors import UsageError
from evalstand.base.media import media_type_of
from evalstand.record.masking import Masker
from evalstand.record.payloads import (
    ActivityPayload,
    AttachedFilePayload,
    CommandPayload,
    DiffPayload,
    ToolCallPayload,
    TurnPayload,
)

_KEPT_AT_EACH_END = 2**15  # characters of a command's stream
_LONGEST_SECRET = 4096
_UNKNOWN_TYPE = "application/octet-stream"

_shared_masker = cache(Masker)


def masked(text: str) -> str:
    """Return the text with every known secret masked. Call this before cutting text or quoting it line by line.

    The Record masks all that it stores, but it would not recognise a secret that was no longer in one piece.
    """
    masker = _shared_masker()
    masker.refresh()
    return masker.text(text)


@dataclass
class Exchange:
    """One message to the agent, and as much of the answer as there has been."""

    message: Any
    scorer: str | None
    text: str | None = None
    data: Any = None
    tool_calls: list[ToolCall] | None = None  # None if the agent does not report them
    usage: dict[str, Any] | None = None
    duration_ms: float | None = None  # None until the Turn ends
    error: str | None = "No reply had come when the Turn was given up."

    def payload(self) -> TurnPayload:
        """Return the stored form."""
        calls = None
        if self.tool_calls is not None:
            calls = [
                ToolCallPayload(name=call.name, arguments=call.arguments, result=call.result, error=call.error)
                for call in self.tool_calls
            ]
        return TurnPayload(
            message=self.message,
            scorer=self.scorer,
            text=self.text,
            data=self.data,
            tool_calls=calls,
            usage=self.usage,
            duration_ms=self.duration_ms,
            error=self.error,
        )

    @classmethod
    def from_payload(cls, stored: TurnPayload) -> Self:
        """Read the stored form, skipping any field that a later release added."""
        calls = None
        if stored["tool_calls"] is not None:
            calls = [
                ToolCall(name=call["name"], arguments=call["arguments"], result=call["result"], error=call["error"])
                for call in stored["tool_calls"]
            ]
        return cls(
            message=stored["message"],
            scorer=stored["scorer"],
            text=stored["text"],
            data=stored["data"],
            tool_calls=calls,
            usage=stored.get("usage"),
            duration_ms=stored.get("duration_ms"),
            error=stored["error"],
        )


class Evidence:
    """Collects one Attempt's evidence. Each entry names the scorer that made it, or has None if the task did."""

    def __init__(self, current_scorer: Callable[[], str | None]) -> None:
        self._current_scorer = current_scorer
        self.exchanges: list[Exchange] = []
        self.commands: list[CommandPayload] = []
        self.files: list[AttachedFilePayload] = []
        self.diff: DiffPayload | None = None

    def begin_turn(self, message: Any) -> Exchange:
        """Enter a message that is about to be sent, and return the entry for the caller to complete."""
        exchange = Exchange(message, scorer=self._current_scorer())
        self.exchanges.append(exchange)
        return exchange

    def begin_command(self, argv: list[str], stdin: bytes) -> CommandPayload:
        """Enter a command that is about to run, and return the entry for the caller to complete."""
        is_within_turn = bool(self.exchanges) and self.exchanges[-1].duration_ms is None
        entry = CommandPayload(
            argv=list(argv),
            stdin=_shorten(stdin.decode(errors="replace"))[0],
            exit_code=None,
            stdout=None,
            stderr=None,
            duration_ms=None,
            timed_out=False,
            truncated=False,
            turn=len(self.exchanges) - 1 if is_within_turn else None,
            scorer=self._current_scorer(),
        )
        self.commands.append(entry)
        return entry

    def attach(self, name: str, data: Any, media_type: str | None) -> None:
        """Keep a file. Unless it is given, its media type comes from its name, or else from the data."""
        name = options.text(name, "The name of an attachment")
        content, type_of_data = _encode_attachment(name, data)
        if media_type is None:
            media_type = mimetypes.guess_type(name)[0] or type_of_data
        media_type = options.text(media_type, "media_type")
        scorer = self._current_scorer()
        self.files.append(AttachedFilePayload(name=name, media_type=media_type, data=content, scorer=scorer))

    def payload(self) -> ActivityPayload:
        """Return the stored form of all that has been collected."""
        conversation = [exchange.payload() for exchange in self.exchanges]
        return ActivityPayload(conversation=conversation, commands=self.commands, diff=self.diff, files=self.files)

    def restore(self, stored: ActivityPayload) -> None:
        """Take over what the task left in recorded evidence. The scorers' part is dropped, since they run again."""
        self.exchanges = [Exchange.from_payload(turn) for turn in stored["conversation"] if turn["scorer"] is None]
        self.commands = [command for command in stored["commands"] if command["scorer"] is None]
        self.files = [file for file in stored["files"] if file["scorer"] is None]
        self.diff = stored["diff"]


def keep_output(entry: CommandPayload, *, stdout: str, stderr: str, is_truncated: bool) -> None:
    """Put a command's output in its entry, shortened if need be. `is_truncated` says that the sandbox has cut it."""
    if is_truncated:
        stdout, stderr = _without_last_word(stdout), _without_last_word(stderr)
    entry["stdout"], is_stdout_shortened = _shorten(stdout)
    entry["stderr"], is_stderr_shortened = _shorten(stderr)
    entry["truncated"] = is_truncated or is_stdout_shortened or is_stderr_shortened


def _shorten(text: str) -> tuple[str, bool]:
    """Return a long text without its middle, or a short one as it is, and whether anything was left out."""
    if len(text) > 2 * _KEPT_AT_EACH_END:
        text = masked(text)  # which may make it short enough
    left_out = len(text) - 2 * _KEPT_AT_EACH_END
    if left_out <= 0:
        return text, False
    return f"{text[:_KEPT_AT_EACH_END]}\n[{left_out:,} characters left out]\n{text[-_KEPT_AT_EACH_END:]}", True


def _without_last_word(text: str) -> str:
    """Drop the last word of output that the sandbox has cut. It may be half a secret, which no masking would find."""
    last_word_starts = max(text.rfind(" "), text.rfind("\n")) + 1
    return text[: max(last_word_starts, len(text) - _LONGEST_SECRET)]


def _encode_attachment(name: str, data: Any) -> tuple[bytes, str]:
    """Return what was given to `ctx.attach` as bytes, with the media type that the data itself suggests."""
    if isinstance(data, os.PathLike):
        return Path(data).read_bytes(), mimetypes.guess_type(data)[0] or _UNKNOWN_TYPE
    if isinstance(data, bytes | bytearray):
        return bytes(data), media_type_of(bytes(data[:16])) or _UNKNOWN_TYPE
    if isinstance(data, str):
        return data.encode(errors="backslashreplace"), "text/plain"
    try:
        text = json.dumps(data, indent=2, ensure_ascii=False, allow_nan=False)
    except (TypeError, ValueError):
        raise UsageError(
            f"Attachment {name!r} is {reprlib.repr(data)}. Give bytes, text, a Path, or data that JSON can hold."
        ) from None
    return text.encode(errors="backslashreplace"), "application/json"
