"""`reply=`: picking the Turn out of what a service or a program answered."""

import json
import reprlib
from collections.abc import Callable
from typing import Any, TypeAlias

from evalstand.agents.turns import Turn
from evalstand.authoring.evidence import masked
from evalstand.base.errors import UsageError, choices

Reply: TypeAlias = str | Callable[[Any], str | Turn] | None


def checked_reply(reply: Any) -> Reply:
    if reply is None or callable(reply) or (isinstance(reply, str) and reply):
        return reply  # type: ignore[no-any-return]
    raise UsageError(f'reply must be a path such as "choices.0.text", or a function, not {reprlib.repr(reply)}.')


def excerpt(text: str, *, from_end: bool = False) -> str:
    text = masked(text).strip()
    return text if len(text) <= 500 else f"...{text[-500:]}" if from_end else f"{text[:500]}..."


def parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        raise ValueError(f"The agent's answer is not JSON: {excerpt(text)!r}") from None


def turn_of(answer: Any, reply: Reply) -> Turn:
    """`answer` is text, or what JSON held."""
    if callable(reply):
        picked = reply(answer)
    elif reply is None:
        picked = answer
    else:
        picked = _at(reply, answer := parsed(answer) if isinstance(answer, str) else answer)
    if not isinstance(picked, str | Turn):
        raise UsageError(
            f"The agent's reply is {excerpt(repr(picked))}, which is not text. Say where the text is, with "
            'reply="a.path" or a function that gives text or a Turn.'
        )
    turn = picked if isinstance(picked, Turn) else Turn(picked, data=None if isinstance(answer, str) else answer)
    if turn.usage is None:
        turn.usage = {}  # it may have spent money out of our sight, so its cost is unknown and not zero
    return turn


def _at(path: str, value: Any) -> Any:
    for step in path.split("."):
        try:
            value = value[int(step)] if isinstance(value, list) else value[step]
        except (LookupError, TypeError, ValueError):
            found = choices(step, value, "keys") if isinstance(value, dict) else f"It has {excerpt(repr(value))}."
            raise UsageError(
                f"reply={path!r} does not fit the agent's answer, which has no {step!r}. {found}"
            ) from None
    return value
