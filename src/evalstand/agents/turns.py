"""`Turn` and `ToolCall`: what an agent said and did in answer to one message."""

import json
import reprlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from evalstand.authoring.checks import UNSEEN, unseen
from evalstand.base.errors import UsageError, choices

_USAGE = ("model", "input_tokens", "output_tokens", "cost_usd")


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


class ToolQuestions:
    """Where tool calls were not reported, each answer is a stand-in that leaves its check unmeasured."""

    @property
    def _calls(self) -> Sequence[ToolCall]:
        raise NotImplementedError

    @property
    def sees_tools(self) -> bool:
        """Whether the agent reported its tool calls."""
        return self._calls is not UNSEEN

    def called(self, tool: str, /, **arguments: Any) -> bool:
        """Whether the tool was called with at least these arguments, successfully or not."""
        return self.count(tool, **arguments) > 0

    def count(self, tool: str, /, **arguments: Any) -> int:
        """How often the tool was called with at least these arguments."""
        name = _name_of(tool)
        if not self.sees_tools:
            return unseen()  # type: ignore[no-any-return]
        given = [call.arguments for call in self._calls if call.name == name]
        return sum(all(key in each and each[key] == value for key, value in arguments.items()) for each in given)

    def called_in_order(self, *tools: str) -> bool:
        """Whether these were called in this order, whatever was called between them."""
        wanted = [_name_of(tool) for tool in tools]
        if not self.sees_tools:
            return unseen()  # type: ignore[no-any-return]
        names = (call.name for call in self._calls)
        return all(name in names for name in wanted)


def _name_of(tool: Any) -> str:
    """Anything else would match no call, and `not turn.called(...)` would pass."""
    if not isinstance(tool, str):
        raise UsageError(f'Name the tool with text, as in turn.called("refund"), not {reprlib.repr(tool)}.')
    return tool


@dataclass(init=False)
class Turn(ToolQuestions):
    """An agent's answer. `tool_calls=[]` says that it called no tool; leaving it out says that this is not known."""

    text: str
    data: Any
    tool_calls: Sequence[ToolCall]
    usage: dict[str, Any] | None

    def __init__(
        self,
        text: str = "",
        data: Any = None,
        tool_calls: Sequence[ToolCall | Mapping[str, Any]] | None = None,
        usage: Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(text, str):
            raise UsageError(f"A Turn's text must be text, not {reprlib.repr(text)}. Other values go in data=.")
        self.text, self.data = text, data
        self.tool_calls = UNSEEN if tool_calls is None or tool_calls is UNSEEN else list(map(_tool_call, tool_calls))
        self.usage = None if usage is None else dict(usage)
        for name in (self.usage or {}).keys() - set(_USAGE):
            raise UsageError(f"A Turn's usage has no figure {name!r}. {choices(str(name), _USAGE, 'figures')}")

    @property
    def _calls(self) -> Sequence[ToolCall]:
        return self.tool_calls


def _tool_call(given: Any) -> ToolCall:
    """A dict has ToolCall's fields, or is in OpenAI's format."""
    if isinstance(given, ToolCall):
        return given
    fields = given.get("function", given) if isinstance(given, Mapping) else None
    if not isinstance(fields, Mapping) or "name" not in fields:
        raise UsageError(f'Each of tool_calls must be a ToolCall or a dict with "name", not {reprlib.repr(given)}.')
    # Arguments under another key would be lost, and a check of them would fail for no fault of the agent's.
    for key in () if "arguments" in fields else fields.keys() - {"name", "result", "error", "id", "type"}:
        raise UsageError(f'A call of {fields["name"]!r} has the key {key!r}. Give its arguments as "arguments".')
    return ToolCall(fields["name"], arguments_in(fields.get("arguments")), fields.get("result"), fields.get("error"))


def arguments_in(given: Any) -> dict[str, Any]:
    try:
        arguments = json.loads(given) if given and isinstance(given, str) else given or {}
    except ValueError:
        arguments = None
    if not isinstance(arguments, Mapping):
        raise UsageError(f"The arguments of a tool call must be a JSON object, not {str(given)[:200]!r}.")
    return dict(arguments)
