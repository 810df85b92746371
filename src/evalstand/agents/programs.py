"""`command`: a command-line agent, run in the sandbox once for each message."""

import os
import reprlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from evalstand.agents.conversation import Conversation
from evalstand.agents.replies import Reply, checked_reply, excerpt, turn_of
from evalstand.agents.turns import Turn
from evalstand.authoring.conditions import BuiltIn
from evalstand.authoring.evidence import masked
from evalstand.base import options
from evalstand.base.errors import UsageError

_MESSAGE, _MODEL, _CONVERSATION = _PLACEHOLDERS = ("{message}", "{model}", "{conversation_id}")


def command(
    argv: Sequence[str | os.PathLike[str]],
    *,
    env: Sequence[str] = (),
    reply: Reply = None,
    timeout: float | None = None,
) -> "Command":
    """An agent whose reply is what a program prints. `env` names the variables that it is given.

    `{message}`, `{model}` and `{conversation_id}` each stand for a whole argument. With no `{message}`, the message
    is its standard input.
    """
    from evalstand.sandboxes.watched import arguments_of

    words = arguments_of(argv)
    for word in words:
        for mark in (each for each in _PLACEHOLDERS if each in word and each != word):
            raise UsageError(
                f"{mark} is filled in only as a whole argument, not within {word!r}, where a shell might read it. "
                f'Write "--flag", "{mark}".'
            )
    if isinstance(env, dict):
        raise UsageError(f"env is a list of the names of variables to pass on, as in env={list(env)!r}.")
    timeout = None if timeout is None else options.seconds(timeout, "timeout")
    return Command(words, options.texts(env, "Each of env"), checked_reply(reply), timeout)


@dataclass(eq=False)
class Command(BuiltIn):
    argv: list[str]
    env: tuple[str, ...]
    reply: Reply
    timeout: float | None

    def settings(self) -> list[Any]:
        variables = {name: masked(os.environ.get(name, "")) for name in self.env}
        return [list(map(masked, self.argv)), variables, self.reply]

    def lacks(self, *, has_model: bool, has_sandbox: bool) -> str | None:
        if not has_sandbox:
            return "command() runs in a sandbox. Add one, as in sandbox=sandboxes.bubblewrap(network=True)."
        if _MODEL in self.argv and not has_model:
            return 'command() has {model}, but there is no model. Add one, as in model="gpt-4o-mini".'
        for name in (each for each in self.env if each not in os.environ):
            return f"command() passes on {name}, which is not set. Set it in the environment or in .env."
        return None

    async def __call__(self, message: Any, conversation: Conversation) -> Turn:
        if not isinstance(message, str):
            raise UsageError(f"A command-line agent takes text, not {reprlib.repr(message)}.")
        values = {_MESSAGE: message, _CONVERSATION: conversation.id}
        values |= {_MODEL: conversation.model or ""} if _MODEL in self.argv else {}
        result = await conversation.sandbox.run(
            [values.get(word, word) for word in self.argv],
            timeout=self.timeout,
            stdin=None if _MESSAGE in self.argv else message,
            env={name: os.environ[name] for name in self.env},
        )
        if result.timed_out:
            raise TimeoutError(f"{self.argv[0]} did not finish in time. See command(timeout=).")
        if not result:
            said = excerpt(result.stderr or result.stdout, from_end=True)
            raise RuntimeError(f"{self.argv[0]} exited with {result.exit_code}. {said}".strip())
        if result.truncated:
            raise RuntimeError(f"{self.argv[0]} printed more than the sandbox keeps. Raise the sandbox's max_output=.")
        return turn_of(result.stdout.removesuffix("\n"), self.reply)
