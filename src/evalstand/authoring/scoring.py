"""The contract of a scorer: which arguments it is given, and what its answer means.

A scorer takes as many of (output, expected, case) as it wants, and `ctx` by name. Its signature is read once, when it
is declared, so that calling it for each Attempt costs almost nothing.
"""

import inspect
import reprlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from inspect import Parameter
from typing import Any, TypeAlias, TypeVar

from evalstand.base.classes import quick_dataclass
from evalstand.base.errors import UsageError
from evalstand.models import Score

Scorer: TypeAlias = Callable[..., Any]
_Function = TypeVar("_Function", bound=Scorer)

# An argument is known by its index in (output, expected, case, ctx, *defaults).
_OFFERED = ("output", "expected", "case")
_OUTPUT, _EXPECTED, _CASE, _CTX = range(4)


@quick_dataclass(frozen=True, slots=True)
class BoundScorer:
    """A scorer whose signature has been read. Arguments are indexes into (output, expected, case, ctx, *defaults)."""

    function: Scorer
    name: str
    positional: tuple[int, ...]
    keywords: tuple[tuple[str, int], ...]
    defaults: tuple[Any, ...] = ()  # of positional-only parameters, which cannot be skipped to reach a later one

    @property
    def takes_case(self) -> bool:
        return _CASE in self.positional or ("case", _CASE) in self.keywords

    @property
    def takes_ctx(self) -> bool:
        return _CTX in self.positional or ("ctx", _CTX) in self.keywords

    def __call__(self, offered: tuple[Any, Any, Any, Any]) -> Any:
        """Call the scorer with what it wants of (output, expected, case, ctx). This runs for every Score."""
        values = offered + self.defaults
        arguments = [values[index] for index in self.positional]
        if not self.keywords:
            return self.function(*arguments)
        return self.function(*arguments, **{name: offered[index] for name, index in self.keywords})


def scorer(function: _Function) -> _Function:
    """Check at import that a function can be called as a scorer, and return it unchanged."""
    bind_scorer(function)
    return function


def bind_scorer(function: Scorer) -> BoundScorer:
    """Work out which argument goes to each parameter of a scorer. Raise if it cannot be called as one."""
    if not callable(function):
        raise UsageError(f"A scorer must be a function, not {reprlib.repr(function)}.")
    name = name_of(function)
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # a built-in that publishes no signature
        return BoundScorer(function, name, positional=(_OUTPUT, _EXPECTED), keywords=())
    if _is_factory(function):
        raise UsageError(f"{name} makes a scorer, so call it: scorers=[{name}(...)].")

    matcher = _ArgumentMatcher(name)
    for parameter in parameters:
        matcher.add(parameter)
    if not matcher.positional and not matcher.keywords:
        raise UsageError(f"Scorer {name!r} takes no output. Write it as {name}(output) or {name}(output, expected).")
    return BoundScorer(
        function,
        name,
        positional=tuple(matcher.positional),
        keywords=tuple(matcher.keywords),
        defaults=tuple(matcher.defaults),
    )


class _ArgumentMatcher:
    """Gives each parameter of a scorer its argument, from left to right.

    The first parameter and the required ones get output, expected and case in turn, whatever they are called. One with
    a default, such as `tolerance=0.1`, gets an argument only if it has that argument's name.
    """

    def __init__(self, scorer_name: str) -> None:
        self.positional: list[int] = []
        self.keywords: list[tuple[str, int]] = []
        self.defaults: list[Any] = []
        self._scorer_name = scorer_name
        self._next = _OUTPUT  # the argument whose turn it is
        self._has_skipped = False  # once a parameter is left to its default, those after it must go by name

    def add(self, parameter: Parameter) -> None:
        """Match the next parameter of the signature."""
        if parameter.kind is Parameter.VAR_KEYWORD:
            return
        if parameter.kind is Parameter.VAR_POSITIONAL:
            if not self._has_skipped:
                self.positional += [index for index in range(self._next, _CASE + 1) if index not in self.positional]
            self._next = _CASE + 1
            return
        by_position = not self._has_skipped and parameter.kind is not Parameter.KEYWORD_ONLY
        index = self._take_argument(parameter, by_position)
        if index is None:
            self._has_skipped = True
        elif by_position:
            self.positional.append(index)
        else:
            self.keywords.append((parameter.name, index))

    def _take_argument(self, parameter: Parameter, by_position: bool) -> int | None:
        """Return the index of the parameter's argument, or None to leave the parameter to its default."""
        is_required = parameter.default is Parameter.empty
        needs_output = self._next == _OUTPUT
        if parameter.name == "ctx":
            return _CTX
        if by_position and self._next <= _CASE and (is_required or needs_output):
            index = self._next
            self._next += 1
            return index
        if parameter.name in ("expected", "case") or (parameter.name == "output" and needs_output):
            self._next = max(self._next, _EXPECTED)
            return _OFFERED.index(parameter.name)
        if is_required:
            raise UsageError(
                f"Scorer {self._scorer_name!r} needs an argument {parameter.name!r}, but a scorer is given only "
                "(output, expected, case) and ctx. Give that parameter a default."
            )
        if parameter.kind is Parameter.POSITIONAL_ONLY:  # those after it may be unable to go by name
            self.defaults.append(parameter.default)
            return _CTX + len(self.defaults)
        return None


def name_of(function: Callable[..., Any]) -> str:
    """Return the name to show for any callable. A partial has its function's name, and an object its class's."""
    while isinstance(function, partial) and not hasattr(function, "__name__"):
        function = function.func
    return str(getattr(function, "__name__", type(function).__name__))


def is_built_in(function: Scorer) -> bool:
    """Return whether a scorer is one of ours, going by the module that defines it."""
    return str(getattr(function, "__module__", "")).startswith("evalstand.scorers.")


def _is_factory(function: Scorer) -> bool:
    """Return whether this is one of our functions that make a scorer, such as `close_to`, by its return annotation."""
    return is_built_in(function) and getattr(function, "__annotations__", {}).get("return") in (Scorer, "Scorer")


def as_scores(name: str, answer: Any) -> list[Score]:
    """Return a scorer's answer as Scores: one for each key of a dict, each Score of a list, or else just one."""
    if type(answer) is Score:
        return [answer]
    if isinstance(answer, Mapping) and answer and all(isinstance(key, str) and key for key in answer):
        return [replace(as_score(key, value), scorer_name=key) for key, value in answer.items()]
    if isinstance(answer, list | tuple) and answer and all(isinstance(item, Score) for item in answer):
        return list(answer)
    return [as_score(name, answer)]


def as_score(name: str, answer: Any) -> Score:
    """Return a scorer's answer as a Score: a bool is a verdict, a number is a value, and anything else is an error."""
    if isinstance(answer, Score):
        return answer
    if type(answer).__module__ == "numpy" and answer.ndim == 0:  # numpy's bool is not a `bool`
        answer = answer.item()
    if isinstance(answer, bool):
        return Score(name, float(answer), answer)
    try:
        return Score(name, answer)
    except (ValueError, TypeError, OverflowError):
        is_builtin_type = type(answer).__module__ == "builtins"
        shown = reprlib.repr(answer) if is_builtin_type else f"a {type(answer).__name__}"
        remedy = "Return a bool, a number from 0 to 1, or a Score; for several, a dict of those or a list of Scores."
        return Score(name, error=f"The scorer returned {shown}. {remedy}")
