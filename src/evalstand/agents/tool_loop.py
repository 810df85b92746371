"""`chat`: the Experiment's model in a bounded loop, with Python functions as its tools."""

import json
import reprlib
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, is_dataclass
from math import fsum
from typing import TYPE_CHECKING, Any

from evalstand.agents.conversation import Conversation
from evalstand.agents.tools import Tool, tool_of
from evalstand.agents.turns import ToolCall, Turn, arguments_in
from evalstand.authoring.conditions import BuiltIn
from evalstand.authoring.scope import snapshot
from evalstand.base import options
from evalstand.base.errors import UsageError, choices
from evalstand.models import describe_error
from evalstand.tracing import trace

if TYPE_CHECKING:
    from evalstand.llm import LLMResponse

_NOT_IDENTITY = ("api_key", "extra_headers", "timeout", "max_retries", "num_retries")


def chat(
    *, system: str | None = None, tools: Sequence[Callable[..., Any]] = (), max_steps: int = 20, **params: Any
) -> "Chat":
    """An agent that asks the model and runs the tools that it calls, until it answers. `params` go to `llm.acall`."""
    if not isinstance(tools, list | tuple):
        raise UsageError(f"tools must be a list of functions, as in tools=[lookup], not {reprlib.repr(tools)}.")
    if "model" in params:
        raise UsageError(f"chat() uses the Experiment's model. Write experiment(model={params['model']!r}, ...).")
    by_name: dict[str, Tool] = {}
    for tool in map(tool_of, tools):
        if by_name.setdefault(tool.name, tool) is not tool:
            raise UsageError(f"Two tools are named {tool.name!r}. Give each its own name.")
    system = None if system is None else options.text(system, "system")
    return Chat(system, by_name, options.whole_number(max_steps, "max_steps"), params)


@dataclass(eq=False)
class Chat(BuiltIn):
    system: str | None
    tools: dict[str, Tool]
    max_steps: int
    params: dict[str, Any] = field(repr=False)

    def settings(self) -> list[Any]:
        params = [[name, value] for name, value in sorted(self.params.items()) if name not in _NOT_IDENTITY]
        return [self.system, [[tool.offer, tool.function] for tool in self.tools.values()], self.max_steps, params]

    def lacks(self, *, has_model: bool, has_sandbox: bool) -> str | None:
        return None if has_model else 'chat() needs a model. Add one, as in model="gpt-4o-mini".'

    async def __call__(self, message: Any, conversation: Conversation) -> Turn:
        from evalstand import llm

        opening = [{"role": "system", "content": self.system}] if self.system else []
        key = f"chat {id(self)}"  # an agent of the user's may pass one conversation to several of these
        history = [*conversation.state.get(key, opening), {"role": "user", "content": message}]
        params = self.params | ({"tools": [tool.offer for tool in self.tools.values()]} if self.tools else {})
        calls, replies = list[ToolCall](), []
        if conversation._open:
            conversation._open.tool_calls = calls  # so that they are kept if the Turn never ends
        for _ in range(self.max_steps):
            replies.append(reply := await llm.acall(conversation.model, history, **params))  # type: ignore[arg-type]
            said = reply.raw.choices[0].message
            history.append({"role": "assistant", "content": reply.text} | said.model_dump(exclude_none=True))
            if not said.tool_calls:
                history[-1].pop("tool_calls", None)  # some servers send an empty list, which others refuse
                conversation.state[key] = history
                return Turn(reply.text, tool_calls=calls, usage=_usage_of(replies))
            for asked in said.tool_calls:
                content = await self._use(asked.function, calls, conversation)
                history.append({"role": "tool", "tool_call_id": asked.id, "content": content})
        raise RuntimeError(
            f"The model was still calling tools after {self.max_steps} steps, last of all {calls[-1].name!r}. "
            "If it needs more, raise chat(max_steps=)."
        )

    async def _use(self, asked: Any, calls: list[ToolCall], conversation: Conversation) -> str:
        """What the model is told. It hears of its mistakes and of a tool's, since recovering is part of its job."""
        calls.append(call := ToolCall(str(asked.name), error="The tool had not returned when the Attempt ended."))
        try:
            with trace(f"tool: {call.name}", input=asked.arguments) as node:
                call.arguments = node.input = arguments_in(asked.arguments)
                if call.name not in self.tools:
                    raise LookupError(f"There is no tool {call.name!r}. {choices(call.name, self.tools, 'tools')}")
                result = await self.tools[call.name].call(snapshot(call.arguments), conversation._ctx)
                call.result = node.output = snapshot(result)
                content = result if isinstance(result, str) else json.dumps(result, ensure_ascii=False, default=_plain)
        except Exception as error:
            call.error = describe_error(error)
            return f"Error: {call.error}"
        call.error = None
        return content


def _plain(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump()
    return asdict(value) if is_dataclass(value) and not isinstance(value, type) else str(value)


def _usage_of(replies: list["LLMResponse"]) -> dict[str, Any]:
    usage: dict[str, Any] = {"model": replies[-1].model}
    for name, total in (("input_tokens", sum), ("output_tokens", sum), ("cost_usd", fsum)):
        figures = [getattr(reply, name) for reply in replies]
        usage[name] = None if None in figures else total(figures)
    return usage
