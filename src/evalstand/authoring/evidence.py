"""The `evidence` Attachment of one Attempt. docs/record-format.md gives its shape."""

import json
import mimetypes
import os
import reprlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evalstand.agents.turns import ToolCall, Turn
from evalstand.authoring.scope import Scope, snapshot
from evalstand.base import options
from evalstand.base.errors import UsageError
from evalstand.record.masking import Masker
from evalstand.record.schema import from_fields

if TYPE_CHECKING:
    from evalstand.sandboxes.protocol import CommandResult

_KEPT = 2**15  # characters from each end of a command's stream
_LONGEST_SECRET = 4096
_SIGNATURES = {b"\x89PNG\r\n": "image/png", b"\xff\xd8\xff": "image/jpeg", b"GIF8": "image/gif"}
_masker = cache(Masker)


def masked(text: str) -> str:
    """The Record masks all that it is given, but would not know a secret that had been cut or quoted line by line."""
    _masker().refresh()
    return _masker().text(text)


@dataclass
class Exchange:
    """One message, and as much of its answer as there has been."""

    message: Any
    scorer: str | None
    text: str | None = None
    data: Any = None
    tool_calls: list[ToolCall] | None = None
    usage: dict[str, Any] | None = None
    duration_ms: float | None = None
    error: str | None = "No reply had come when the Turn was given up."

    def end(self, turn: Turn, duration_ms: float) -> None:
        self.text, self.data, self.usage = turn.text, snapshot(turn.data), snapshot(turn.usage)
        self.duration_ms, self.error, self.tool_calls = duration_ms, None, None
        if turn.sees_tools:
            self.tool_calls = [ToolCall(**snapshot(vars(call))) for call in turn.tool_calls]

    def payload(self) -> dict[str, Any]:
        calls = None if self.tool_calls is None else [dict(vars(call)) for call in self.tool_calls]
        return vars(self) | {"tool_calls": calls}


class Evidence:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self.exchanges: list[Exchange] = []
        self.commands: list[dict[str, Any]] = []
        self.files: list[dict[str, Any]] = []
        self.diff: dict[str, Any] | None = None

    def begin_turn(self, message: Any) -> Exchange:
        self.exchanges.append(Exchange(snapshot(message), self._scope.scorer))
        return self.exchanges[-1]

    def begin_command(self, argv: list[str], stdin: bytes) -> dict[str, Any]:
        is_in_turn = self.exchanges and self.exchanges[-1].duration_ms is None
        entry = {
            "argv": list(argv),
            "stdin": _shortened(stdin.decode(errors="replace"))[0],
            **dict.fromkeys(("exit_code", "stdout", "stderr", "duration_ms")),
            "timed_out": False,
            "truncated": False,
            "turn": len(self.exchanges) - 1 if is_in_turn else None,
            "scorer": self._scope.scorer,
        }
        self.commands.append(entry)
        return entry

    def end_command(self, entry: dict[str, Any], result: "CommandResult", seconds: float) -> None:
        entry |= {"exit_code": result.exit_code, "timed_out": result.timed_out, "truncated": result.truncated}
        entry["duration_ms"] = round(seconds * 1000, 3)
        for name, text in (("stdout", result.stdout), ("stderr", result.stderr)):
            entry[name], is_cut = _shortened(_without_last_word(text) if result.truncated else text)
            entry["truncated"] |= is_cut

    def attach(self, name: str, data: Any, media_type: str | None) -> None:
        name = options.text(name, "The name of an attachment")
        content, otherwise = _content_of(name, data)
        if media_type is None:
            media_type = mimetypes.guess_type(name)[0] or otherwise
        media_type = options.text(media_type, "media_type")
        self.files.append({"name": name, "media_type": media_type, "data": content, "scorer": self._scope.scorer})

    def payload(self) -> dict[str, Any]:
        conversation = [each.payload() for each in self.exchanges]
        return {"conversation": conversation, "commands": self.commands, "diff": self.diff, "files": self.files}

    def restore(self, stored: dict[str, Any]) -> None:
        """Take over what the task left, and nothing of the scorers', which are about to run again."""
        conversation, self.commands, self.files = (
            [each for each in stored[part] if each["scorer"] is None] for part in ("conversation", "commands", "files")
        )
        self.diff = stored["diff"]
        for each in conversation:
            calls = each["tool_calls"] and [from_fields(ToolCall, call) for call in each["tool_calls"]]
            self.exchanges.append(from_fields(Exchange, each | {"tool_calls": calls}))


def _shortened(text: str) -> tuple[str, bool]:
    text = masked(text) if len(text) > 2 * _KEPT else text
    if (left_out := len(text) - 2 * _KEPT) <= 0:
        return text, False
    return f"{text[:_KEPT]}\n[{left_out:,} characters left out]\n{text[-_KEPT:]}", True


def _without_last_word(text: str) -> str:
    """Where the sandbox stopped keeping output, it may have cut a secret in two."""
    return text[: max(text.rfind(" ") + 1, text.rfind("\n") + 1, len(text) - _LONGEST_SECRET)]


def _content_of(name: str, data: Any) -> tuple[bytes, str]:
    """The bytes, and their media type if the name does not tell."""
    if isinstance(data, os.PathLike):
        return Path(data).read_bytes(), mimetypes.guess_type(data)[0] or "application/octet-stream"
    if isinstance(data, bytes | bytearray):
        kinds = (kind for start, kind in _SIGNATURES.items() if data.startswith(start))
        return bytes(data), next(kinds, "application/octet-stream")
    if isinstance(data, str):
        return data.encode(errors="backslashreplace"), "text/plain"
    try:
        text = json.dumps(data, indent=2, ensure_ascii=False, allow_nan=False)
    except (TypeError, ValueError):
        raise UsageError(
            f"Attachment {name!r} is {reprlib.repr(data)}. Give bytes, text, a Path, or data that JSON can hold."
        ) from None
    return text.encode(errors="backslashreplace"), "application/json"
