"""The contract of a scorer: which arguments it is given, and what its answer means."""

import inspect
import reprlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias, TypeVar

from evalstand.base.errors import UsageError
from evalstand.models import Score

Scorer: TypeAlias = Callable[..., Any]
_Function = TypeVar("_Function", bound=Scorer)

_OFFERED = ("output", "expected", "case")
_CTX = len(_OFFERED)


@dataclass(frozen=True, slots=True)
class BoundScorer:
    """A scorer whose signature has been read. Arguments are indexes into (output, expected, case, ctx, *defaults)."""

    function: Scorer
    name: str
    positional: tuple[int, ...]
    keywords: tuple[tuple[str, int], ...]
    defaults: tuple[Any, ...] = ()

    @property
    def takes_ctx(self) -> bool:
        return _CTX in self.positional or ("ctx", _CTX) in self.keywords

    def __call__(self, offered: tuple[Any, Any, Any, Any]) -> Any:
        values = offered + self.defaults
        arguments = [values[index] for index in self.positional]
        if not self.keywords:
            return self.function(*arguments)
        return self.function(*arguments, **{name: offered[index] for name, index in self.keywords})


def scorer(function: _Function) -> _Function:
    """Check at import that a function can be called as a scorer, and return it unchanged."""
    bind_scorer(function)
    return function


def name_of(function: Callable[..., Any]) -> str:
    while isinstance(function, partial) and not hasattr(function, "__name__"):
        function = function.func
    return str(getattr(function, "__name__", type(function).__name__))


def bind_scorer(function: Scorer) -> BoundScorer:
    if not callable(function):
        raise UsageError(f"A scorer must be a function, not {reprlib.repr(function)}.")
    name = name_of(function)
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # a built-in that publishes no signature
        return BoundScorer(function, name, (0, 1), ())

    if _is_factory(function):
        raise UsageError(f"{name} makes a scorer, so call it: scorers=[{name}(...)].")

    positional: list[int] = []
    keywords: list[tuple[str, int]] = []
    defaults: list[Any] = []
    taken, is_in_order = 0, True  # in order until a parameter is passed over; those after it go by name
    for parameter in parameters:
        required = parameter.default is parameter.empty
        if parameter.kind is parameter.VAR_KEYWORD:
            continue
        if parameter.kind is parameter.VAR_POSITIONAL:
            if is_in_order:
                positional.extend(index for index in range(taken, len(_OFFERED)) if index not in positional)
            taken = len(_OFFERED)
            continue
        by_position = is_in_order and parameter.kind is not parameter.KEYWORD_ONLY
        if parameter.name == "ctx":
            index = _CTX
        elif by_position and taken < len(_OFFERED) and (required or taken == 0):
            index, taken = taken, taken + 1
        elif parameter.name in _OFFERED[1:] or (parameter.name == "output" and taken == 0):
            index, taken = _OFFERED.index(parameter.name), max(taken, 1)
        elif required:
            raise UsageError(
                f"Scorer {name!r} needs an argument {parameter.name!r}, but a scorer is given only "
                "(output, expected, case) and ctx. Give that parameter a default."
            )
        elif parameter.kind is parameter.POSITIONAL_ONLY:  # those after it cannot go by name
            defaults.append(parameter.default)
            index = _CTX + len(defaults)
        else:
            is_in_order = False
            continue
        if by_position:
            positional.append(index)
        else:
            keywords.append((parameter.name, index))
    if not positional and not keywords:
        raise UsageError(f"Scorer {name!r} takes no output. Write it as {name}(output) or {name}(output, expected).")
    return BoundScorer(function, name, tuple(positional), tuple(keywords), tuple(defaults))


def _is_factory(function: Scorer) -> bool:
    """Whether this is one of our functions that make a scorer, such as `close_to`, passed without being called."""
    return is_built_in(function) and getattr(function, "__annotations__", {}).get("return") in (Scorer, "Scorer")


def is_built_in(function: Scorer) -> bool:
    return str(getattr(function, "__module__", "")).startswith("evalstand.scorers.")


def as_score(name: str, answer: Any) -> Score:
    """What a scorer's answer means: a bool is a verdict, a number a value, and anything else an errored score."""
    if isinstance(answer, Score):
        return answer
    if type(answer).__module__ == "numpy" and answer.ndim == 0:
        answer = answer.item()
    if isinstance(answer, bool):
        return Score(name, float(answer), answer)
    try:
        return Score(name, answer)
    except (ValueError, TypeError, OverflowError):
        is_builtin = type(answer).__module__ == "builtins"
        shown = reprlib.repr(answer) if is_builtin else f"a {type(answer).__name__}"
        return Score(name, error=f"The scorer returned {shown}. Return a bool, a number from 0 to 1, or a Score.")
