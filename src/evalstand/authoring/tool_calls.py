"""`ToolCall`: one use of a tool by an agent, and the forms in which an agent may report it."""

import json
import reprlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from evalstand.base.errors import UsageError

_KEYS_BESIDE_ARGUMENTS = ("name", "result", "error", "id", "type")


@dataclass
class ToolCall:
    """One use of a tool, with what it gave or else why it failed."""

    name: str
    arguments: dict[str, Any] = field(default_factory=dict)
    result: Any = None
    error: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not isinstance(self.arguments, Mapping):
            raise UsageError(
                f"A ToolCall needs a name and a dict of arguments, not {reprlib.repr(self.name)} and "
                f"{reprlib.repr(self.arguments)}."
            )
        self.arguments = dict(self.arguments)


def as_tool_call(given: Any) -> ToolCall:
    """Read a call that an agent reported as a ToolCall, as a dict of its fields, or as a dict in OpenAI's format."""
    if isinstance(given, ToolCall):
        return given
    fields = given.get("function", given) if isinstance(given, Mapping) else None
    if not isinstance(fields, Mapping) or "name" not in fields:
        raise UsageError(f'Each of tool_calls must be a ToolCall or a dict with "name", not {reprlib.repr(given)}.')
    # Arguments under another key would be lost, and a check of them would fail for no fault of the agent's.
    unknown = [key for key in fields if key not in _KEYS_BESIDE_ARGUMENTS]
    if unknown and "arguments" not in fields:
        raise UsageError(f'A call of {fields["name"]!r} has the key {unknown[0]!r}. Give its arguments as "arguments".')
    return ToolCall(
        name=fields["name"],
        arguments=parse_arguments(fields.get("arguments")),
        result=fields.get("result"),
        error=fields.get("error"),
    )


def parse_arguments(given: Any) -> dict[str, Any]:
    """Return the arguments of a tool call as a dict. They may be given as one, as JSON text, or not at all."""
    if not given:
        return {}
    try:
        arguments = json.loads(given) if isinstance(given, str) else given
    except ValueError:
        arguments = None
    if not isinstance(arguments, Mapping):
        raise UsageError(f"The arguments of a tool call must be a JSON object, not {str(given)[:200]!r}.")
    return dict(arguments)
