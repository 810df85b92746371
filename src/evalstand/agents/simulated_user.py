"""`user`: a task that talks to the Experiment's agent, as a model playing a person or from a script."""

import reprlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from evalstand.authoring.context import Context
from evalstand.authoring.judge_models import JudgeModel, judge_model
from evalstand.authoring.spans import trace
from evalstand.base import options
from evalstand.base.errors import UsageError
from evalstand.base.reasoning import split_reply
from evalstand.models import Score

# Text, or a function of the case's input that gives it.
_Description: TypeAlias = str | Callable[[Any], str]

_NAME = "simulated user"
_DONE = "[DONE]"
# It is part of each call's cache key, so a change to it makes cassettes miss.
_INSTRUCTIONS = """\
You play a person who is talking to an assistant. Write only that person's next message, briefly and in their own voice.
Never act as the assistant. Give details when you are asked for them, and invent none that contradict what follows.

Who you are: {persona}
What you want: {goal}

When you have what you want, or it is clear that you will not get it, reply with {done} and nothing else."""
_CUE = "(The assistant is waiting. Write your first message.)"


def user(
    persona: _Description | Sequence[Any] | None = None,
    goal: _Description | None = None,
    *,
    model: str | None = None,
    max_turns: int = 10,
    turns: Sequence[Any] | Callable[[Any], Sequence[Any]] | None = None,
    transcript: bool = False,
    **params: Any,
) -> Callable[..., Any]:
    """Make a task in which `model` plays a person with a goal, or in which the messages in `turns` are sent in order.

    An input that is text opens the conversation. The output is the agent's last reply or, with `transcript`, all the
    messages. The model is by default a judge's, and other arguments are its params. A list in place of `persona` is
    taken for `turns`.
    """
    if isinstance(persona, list | tuple) and turns is None:
        persona, turns = None, persona
    transcript = options.switch(transcript, "transcript")
    if turns is not None:
        if persona is not None or goal is not None or model is not None or params:
            raise UsageError("user() takes a persona and a goal for a model to play, or turns=[...], but not both.")
        return _ScriptedUser(transcript, turns if callable(turns) else _checked_turns(turns))
    return _ModelUser(
        transcript,
        persona=_checked_description(persona, "persona"),
        goal=_checked_description(goal, "goal"),
        model=judge_model(model, params, "The model of a simulated user"),
        max_turns=options.whole_number(max_turns, "max_turns"),
    )


def _checked_description(description: Any, name: str) -> _Description:
    if callable(description):
        function: Callable[[Any], str] = description
        return function
    return options.text(description, f"The {name} of a simulated user")


def _checked_turns(turns: Any) -> list[Any]:
    if not isinstance(turns, list | tuple) or not turns:
        raise UsageError(f"The turns of a user must be a list of messages, not {reprlib.repr(turns)}.")
    return list(turns)


@dataclass(eq=False)
class _User:
    """What both kinds of user do: open the conversation, go on with it, and give the output."""

    transcript: bool

    async def __call__(self, input: Any, ctx: Context) -> Any:
        if not isinstance(ctx, Context):
            raise UsageError("agents.user() talks to an agent, and is not one. Write evaluate(task=agents.user(...)).")
        opening = [input] if isinstance(input, str) and input.strip() else []
        await self._talk(input, opening, ctx)
        conversation = ctx.conversation
        if self.transcript:
            return conversation.messages
        return conversation.turns[-1].text if conversation.turns else None

    async def _talk(self, input: Any, opening: list[str], ctx: Context) -> None:
        raise NotImplementedError


@dataclass(eq=False)
class _ScriptedUser(_User):
    """Sends the same messages, whatever the agent answers."""

    turns: list[Any] | Callable[[Any], Sequence[Any]]

    async def _talk(self, input: Any, opening: list[str], ctx: Context) -> None:
        turns = _checked_turns(self.turns(input)) if callable(self.turns) else self.turns
        for message in [*opening, *turns]:
            await ctx.send(message)


@dataclass(eq=False)
class _ModelUser(_User):
    """Has a model write each message. If that model fails, the case is unmeasured: it is not the agent's failure."""

    persona: _Description
    goal: _Description
    model: JudgeModel = field(repr=False)  # its params may hold a key
    max_turns: int

    async def _talk(self, input: Any, opening: list[str], ctx: Context) -> None:
        persona, goal = (each(input) if callable(each) else each for each in (self.persona, self.goal))
        instructions = _INSTRUCTIONS.format(persona=persona, goal=goal, done=_DONE)
        for message in opening:
            await ctx.send(message)
        for _ in range(self.max_turns - len(opening)):
            reply = await self._next_reply(instructions, ctx)
            if message := reply.replace(_DONE, "").strip():  # it may say its last words and end in one reply
                await ctx.send(message)
            if not message or _DONE in reply:
                return

    async def _next_reply(self, instructions: str, ctx: Context) -> str:
        """Ask the model what the person says next. If it cannot say, note that as a scorer error and return ""."""
        from evalstand import llm

        messages = [{"role": "system", "content": instructions}, {"role": "user", "content": _CUE}]
        for said in ctx.conversation.messages:  # the model speaks for the user, so the roles are swapped
            role = "assistant" if said["role"] == "user" else "user"
            messages.append({"role": role, "content": said["content"] or "(no reply)"})
        try:
            with trace(_NAME, evaluation=True):
                answer = await llm.acall(self.model.name, messages, **self.model.params)
        except llm.LLMError as error:
            fault = f"gave no reply. {error}"
        else:
            reply = split_reply(answer.text).answer.strip()
            if reply and (reply != _DONE or ctx.conversation.turns):
                return reply
            fault = "ended the conversation before it began." if reply else "gave an empty reply."
        ctx._scope.checks += (Score(_NAME, error=f"The simulated user {fault}", metadata={"check": "task"}),)
        return ""
