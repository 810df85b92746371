"""`Conversation` and `Turn`: the messages that one Attempt sends to its agent, and the agent's answers.

`ctx.send` comes here. It calls the agent inside a span, keeps the exchange as evidence, and notes what the agent
changed in the sandbox. Users import these classes from `evalstand.agents`.
"""

import asyncio
import reprlib
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from evalstand.authoring.blocking import call_sync_or_async
from evalstand.authoring.copying import snapshot
from evalstand.authoring.evidence import Exchange
from evalstand.authoring.scope import Scope, reports_usage
from evalstand.authoring.spans import milliseconds_since, record_call, trace
from evalstand.authoring.tool_calls import ToolCall, as_tool_call
from evalstand.authoring.unseen import UNSEEN, unseen_answer
from evalstand.base.errors import UsageError, choices
from evalstand.models import Trace, describe_error
from evalstand.record.payloads import TurnPayload

if TYPE_CHECKING:
    from evalstand.authoring.diffs import ChangeTracker
    from evalstand.authoring.sandbox import RecordingSandbox

_USAGE_KEYS = ("model", "input_tokens", "output_tokens", "cost_usd")


class ToolQuestions:
    """The questions that a check can ask of one Turn or of a whole Conversation.

    If the agent did not report its tool calls, the answer is `UNSEEN`, which leaves the check unmeasured.
    """

    def _calls(self) -> Sequence[ToolCall]:
        """Return the calls that the questions are about, or `UNSEEN`."""
        raise NotImplementedError

    @property
    def sees_tools(self) -> bool:
        """Whether the agent reported its tool calls."""
        return self._calls() is not UNSEEN

    def called(self, tool: str, /, **arguments: Any) -> bool:
        """Return whether the tool was called with at least these arguments, successfully or not."""
        return self.count(tool, **arguments) > 0

    def count(self, tool: str, /, **arguments: Any) -> int:
        """Return how often the tool was called with at least these arguments."""
        _require_tool_name(tool)
        if not self.sees_tools:
            return unseen_answer(int)
        return sum(1 for call in self._calls() if call.name == tool and _has_arguments(call, arguments))

    def called_in_order(self, *tools: str) -> bool:
        """Return whether these were called in this order, whatever was called between them."""
        for tool in tools:
            _require_tool_name(tool)
        if not self.sees_tools:
            return unseen_answer(bool)
        remaining = (call.name for call in self._calls())
        return all(tool in remaining for tool in tools)  # `in` consumes the iterator as far as the match


def _require_tool_name(tool: Any) -> None:
    """Raise unless a tool is named with text. A function would match no call, and `not turn.called(...)` would pass."""
    if not isinstance(tool, str):
        raise UsageError(f'Name the tool with text, as in turn.called("refund"), not {reprlib.repr(tool)}.')


def _has_arguments(call: ToolCall, wanted: Mapping[str, Any]) -> bool:
    return all(name in call.arguments and call.arguments[name] == value for name, value in wanted.items())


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
        self.text = text
        self.data = data
        if tool_calls is None or tool_calls is UNSEEN:
            self.tool_calls = UNSEEN
        else:
            self.tool_calls = [as_tool_call(call) for call in tool_calls]
        self.usage = None if usage is None else dict(usage)
        for name in self.usage or ():
            if name not in _USAGE_KEYS:
                raise UsageError(f"A Turn's usage has no figure {name!r}. {choices(str(name), _USAGE_KEYS, 'figures')}")

    def _calls(self) -> Sequence[ToolCall]:
        return self.tool_calls


class AgentConditions(Protocol):
    """The part of the Context that an agent may see. The Case is left out, since it holds the expected answer."""

    params: dict[str, Any]

    @property
    def model(self) -> str | None: ...

    @property
    def sandbox(self) -> "RecordingSandbox": ...

    @property
    def fixtures(self) -> Mapping[str, Any]: ...


class Conversation(ToolQuestions):
    """All that one Attempt and its agent have said. It is an agent's second argument, and `ctx.conversation`.

    Members with an underscore are hidden from users. The Context and the `chat` agent do use them.
    """

    def __init__(self, ctx: AgentConditions, scope: Scope) -> None:
        self.id = str(uuid.uuid4())
        self.turns: list[Turn] = []
        self.state: dict[str, Any] = {}  # the agent's own, kept from Turn to Turn
        self._ctx = ctx
        self._scope = scope
        self._messages: list[dict[str, Any]] = []
        self._open_exchange: Exchange | None = None  # while the agent is answering

    @property
    def messages(self) -> list[dict[str, Any]]:
        """What was said, in OpenAI's format. For an agent, the last is the message that it is answering."""
        return [snapshot(message) for message in self._messages]

    @property
    def model(self) -> str | None:
        return self._ctx.model

    @property
    def params(self) -> dict[str, Any]:
        return self._ctx.params

    @property
    def sandbox(self) -> "RecordingSandbox":
        return self._ctx.sandbox

    @property
    def fixtures(self) -> Mapping[str, Any]:
        return self._ctx.fixtures

    @property
    def tool_calls(self) -> Sequence[ToolCall]:
        """The tool calls of all Turns, in order. They are unknown if any Turn did not report its own."""
        if not all(turn.sees_tools for turn in self.turns):
            unknown: Sequence[ToolCall] = UNSEEN
            return unknown
        return [call for turn in self.turns for call in turn.tool_calls]

    def _calls(self) -> Sequence[ToolCall]:
        return self.tool_calls

    async def _send(self, agent: Callable[..., Any], message: Any, changes: "ChangeTracker | None") -> Turn:
        """Give the agent a message, and return its Turn. `changes` tracks the sandbox's files, if there is one."""
        if self._open_exchange:
            raise UsageError("ctx.send was called while the agent was still answering. Await one Turn at a time.")
        exchange = self._scope.open_evidence().begin_turn(snapshot(message))
        self._open_exchange = exchange
        self._messages.append({"role": "user", "content": snapshot(message)})
        try:
            if changes:
                await changes.begin()
            try:
                return await self._take_turn(agent, message, exchange)
            finally:
                # With no duration, the coroutine is being closed or Python is exiting, and nothing may be awaited.
                if changes and exchange.duration_ms is not None:
                    await changes.end()
        finally:
            self._open_exchange = None

    async def _take_turn(self, agent: Callable[..., Any], message: Any, exchange: Exchange) -> Turn:
        """Ask the agent, and complete the exchange with its answer or its error."""
        began = time.perf_counter()
        try:
            turn = await self._call_agent(agent, message, began)
            _keep_answer(exchange, turn, milliseconds_since(began))
        except asyncio.CancelledError:  # the exchange keeps its first error, which says that no reply had come
            exchange.duration_ms = milliseconds_since(began)
            raise
        except Exception as error:
            exchange.error = describe_error(error)
            exchange.duration_ms = milliseconds_since(began)
            raise
        self._add_turn(turn)
        return turn

    async def _call_agent(self, agent: Callable[..., Any], message: Any, began: float) -> Turn:
        """Call the agent inside a span, and return its answer as a Turn."""
        with trace("turn", input=message) as span:
            answer = await call_sync_or_async(agent, message, self)
            if not isinstance(answer, str | Turn):
                raise UsageError(
                    f"The agent returned {reprlib.repr(answer)}. Return text, or Turn(text, data=...) for other values."
                )
            turn = answer if isinstance(answer, Turn) else Turn(answer)
            span.output = turn.text
            # Calls that were traced during the Turn are counted already, and its usage would count them twice.
            # Intercepted ones are the exception: they are merged with it later, so that a price that it gives holds.
            merged_later = {node.id for node in self._scope.intercepted} if turn.usage else set()
            nodes = [node for node in list(self._scope.nodes) if node.id not in merged_later]
            if turn.usage is not None and not _has_model_calls(span, nodes):
                record_call(name="agent", duration_ms=milliseconds_since(began), **turn.usage)
        return turn

    def _add_turn(self, turn: Turn) -> None:
        self.turns.append(turn)
        self._messages.append({"role": "assistant", "content": turn.text})

    def _follow_tool_calls(self, calls: list[ToolCall]) -> None:
        """Keep a list that the agent is still filling as evidence, so that its calls survive a Turn that never ends."""
        if self._open_exchange:
            self._open_exchange.tool_calls = calls

    def _restore(self, stored: list[TurnPayload]) -> None:
        """Rebuild the conversation from recorded evidence, for scorers that are run again."""
        for turn in stored:
            self._messages.append({"role": "user", "content": turn["message"]})
            if turn["text"] is not None:
                self._add_turn(Turn(turn["text"], turn["data"], tool_calls=turn["tool_calls"], usage=turn["usage"]))

    def __repr__(self) -> str:
        return f"Conversation({self._messages!r})"


def _keep_answer(exchange: Exchange, turn: Turn, duration_ms: float) -> None:
    """Complete an exchange with a copy of the Turn, which the task may go on to change."""
    exchange.text = turn.text
    exchange.data = snapshot(turn.data)
    exchange.usage = snapshot(turn.usage)
    exchange.duration_ms = duration_ms
    exchange.error = None
    exchange.tool_calls = None
    if turn.sees_tools:
        exchange.tool_calls = [ToolCall(**snapshot(vars(call))) for call in turn.tool_calls]


def _has_model_calls(span: Trace, nodes: list[Trace]) -> bool:
    """Return whether any node under a span accounts for a model call. In `nodes`, parents come before children."""
    under_span = {span.id}
    for node in nodes:
        if node.parent_id in under_span:
            if reports_usage(node):
                return True
            under_span.add(node.id)
    return False
