"""`Conversation`: one Attempt's exchange with its agent."""

import asyncio
import reprlib
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from evalstand.agents.turns import ToolCall, ToolQuestions, Turn
from evalstand.authoring.blocking import answer_of
from evalstand.authoring.checks import UNSEEN
from evalstand.authoring.context import Context
from evalstand.authoring.evidence import Exchange
from evalstand.authoring.scope import snapshot
from evalstand.base.errors import UsageError
from evalstand.models import Trace, describe_error
from evalstand.tracing import record_call, trace

if TYPE_CHECKING:
    from evalstand.sandboxes.watched import WatchedSandbox


class Conversation(ToolQuestions):
    """An agent's second argument, and `ctx.conversation`. It leaves out the Case, which holds the expected answer."""

    def __init__(self, ctx: Context) -> None:
        self.id = str(uuid.uuid4())
        self.turns: list[Turn] = []
        self.state: dict[str, Any] = {}  # the agent's own, kept from Turn to Turn
        self._ctx = ctx
        self._messages: list[dict[str, Any]] = []
        self._open: Exchange | None = None

    @property
    def messages(self) -> list[dict[str, Any]]:
        """What was said, in OpenAI's format. For an agent, the last is the message that it is answering."""
        return [snapshot(each) for each in self._messages]

    @property
    def model(self) -> str | None:
        return self._ctx.model

    @property
    def params(self) -> dict[str, Any]:
        return self._ctx.params

    @property
    def sandbox(self) -> "WatchedSandbox":
        return self._ctx.sandbox

    @property
    def fixtures(self) -> Mapping[str, Any]:
        return self._ctx.fixtures

    @property
    def tool_calls(self) -> Sequence[ToolCall]:
        """Of all Turns, in order."""
        if not all(turn.sees_tools for turn in self.turns):
            return UNSEEN  # type: ignore[no-any-return]
        return [call for turn in self.turns for call in turn.tool_calls]

    _calls = tool_calls

    async def _send(self, agent: Callable[..., Any], message: Any) -> Turn:
        if self._open:
            raise UsageError("ctx.send was called while the agent was still answering. Await one Turn at a time.")
        changes = self._ctx._sandbox and self._ctx._sandbox._changes
        exchange = self._open = self._ctx._evidence.begin_turn(message)
        self._messages.append({"role": "user", "content": snapshot(message)})
        try:
            if changes:
                await changes.begin()
            began = time.perf_counter()
            try:
                turn = await self._answer(agent, message, began)
                exchange.end(turn, _since(began))
                self._answered(turn)
            except (Exception, asyncio.CancelledError) as error:
                exchange.error = describe_error(error) if isinstance(error, Exception) else exchange.error
                exchange.duration_ms = _since(began)
                raise
            finally:
                if changes and exchange.duration_ms is not None:
                    await changes.end()
            return turn
        finally:
            self._open = None

    async def _answer(self, agent: Callable[..., Any], message: Any, began: float) -> Turn:
        with trace("turn", input=message) as node:
            answer = await answer_of(agent, message, self)
            if not isinstance(answer, str | Turn):
                raise UsageError(
                    f"The agent returned {reprlib.repr(answer)}. Return text, or Turn(text, data=...) for other values."
                )
            turn = answer if isinstance(answer, Turn) else Turn(answer)
            node.output = turn.text
            if turn.usage is not None and not _has_calls(node, self._ctx._scope.nodes):  # those are counted already
                record_call(name="agent", duration_ms=_since(began), **turn.usage)
        return turn

    def _answered(self, turn: Turn) -> None:
        self.turns.append(turn)
        self._messages.append({"role": "assistant", "content": turn.text})

    def _restore(self, exchanges: list[dict[str, Any]]) -> None:
        """From recorded evidence, for scorers that are run again."""
        for each in exchanges:
            self._messages.append({"role": "user", "content": each["message"]})
            if each["text"] is not None:
                self._answered(Turn(each["text"], each["data"], each["tool_calls"], each["usage"]))

    def __repr__(self) -> str:
        return f"Conversation({self._messages!r})"


def _since(began: float) -> float:
    return round((time.perf_counter() - began) * 1000, 3)


def _has_calls(span: Trace, nodes: list[Trace]) -> bool:
    within = {span.id}
    for node in list(nodes):
        if node.parent_id in within:
            within.add(node.id)
            if node.kind == "call" or node.input_tokens is not None or node.cost_usd is not None:
                return True
    return False
