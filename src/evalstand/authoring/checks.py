"""`ctx.check`: a condition as a Score with its place, and the answer of a question that cannot be answered."""

import inspect
import linecache
import reprlib
import sys
import textwrap
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from numbers import Real
from traceback import walk_stack
from types import FrameType
from typing import Any, NamedTuple

from evalstand.authoring.scope import Scope, current_scope
from evalstand.authoring.scoring import as_score
from evalstand.models import Score

_CANNOT_SEE = "The agent does not report its tool calls"


class _Span(NamedTuple):
    start: tuple[int, int]  # line and column
    end: tuple[int, int]


class Guess(NamedTuple):
    """A moment when code asked about tool calls that were not reported."""

    stack: dict[FrameType, _Span]
    line: int
    is_lasting: bool  # Python needed a plain value, as `not` and `if` do, and was given an arbitrary one

    @property
    def reason(self) -> str:
        return f"{_CANNOT_SEE}, and line {self.line} went by them. Guard that line with `if turn.sees_tools`."


class Unseen:
    """The answer to any question about tool calls that were not reported. No Score that rests on it is measured."""

    def _itself(self, *_: object) -> Any:
        return self

    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __getitem__ = _itself
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _itself
    __and__ = __rand__ = __or__ = __ror__ = __invert__ = __copy__ = __deepcopy__ = _itself
    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        return bool(_guess())

    def __len__(self) -> int:
        return _guess()

    def __index__(self) -> int:
        return _guess()

    def __iter__(self) -> Iterator[Any]:
        _guess()
        return iter(())

    def __repr__(self) -> str:
        return "(tool calls not reported)"


UNSEEN: Any = Unseen()


def unseen() -> Any:
    """UNSEEN, as an answer. The asking is noted, since `is False` would leave no trace."""
    if scope := current_scope.get():
        _note(scope, is_lasting=False)
    return UNSEEN


def _guess() -> int:
    if (scope := current_scope.get()) is None or scope.is_over:
        raise TypeError(f"{_CANNOT_SEE}, so nothing can be said of them. Ask `turn.sees_tools` first.")
    _note(scope, is_lasting=True)
    return 0


def _note(scope: Scope, *, is_lasting: bool) -> None:
    stack = {frame: _span(frame) for frame, _ in walk_stack(sys._getframe())}
    line = next(frame.f_lineno for frame in stack if not frame.f_globals.get("__name__", "").startswith("evalstand."))
    scope.guesses += (Guess(stack, line, is_lasting),)


def _span(frame: FrameType) -> _Span:
    """Of the expression that a frame is evaluating."""
    line, end_line, column, end_column = next(islice(frame.f_code.co_positions(), max(frame.f_lasti, 0) // 2, None))
    return _Span((line or 0, column or 0), (end_line or 0, end_column or 0))


def make_check(scope: Scope, caller: FrameType, condition: Any, name: str, gate: bool) -> Score:
    span, file = _span(caller), caller.f_code.co_filename
    # A guess among the call's own arguments spoils this check alone. A lasting one elsewhere may be in anything.
    own = [g for g in scope.guesses if (at := g.stack.get(caller)) and span.start <= at.start and at.end <= span.end]
    scope.guesses = tuple(guess for guess in scope.guesses if guess.is_lasting and guess not in own)
    if own or condition is UNSEEN:
        score = Score(name, error=f"{_CANNOT_SEE}, so this cannot be measured.")
    elif scope.guesses:
        score = Score(name, error=scope.guesses[0].reason)
    else:
        score = _judged(condition, name, gate)
    lines = linecache.getlines(file, caller.f_globals)[span.start[0] - 1 : span.end[0]]
    place = {
        "check": "task" if scope.scorer is None else "scorer",
        "file": scope.policy.project.relative(file) if scope.policy and not file.startswith("<") else file,
        "line": span.start[0],
        "source": textwrap.dedent("".join(lines)).strip(),
    }
    return replace(score, metadata=score.metadata | place)


def _judged(condition: Any, name: str, gate: bool) -> Score:
    if isinstance(condition, Score):
        return replace(condition, scorer_name=name, passed=condition.passed if gate else None)
    if inspect.isawaitable(condition) or inspect.isroutine(condition) or inspect.isgenerator(condition):
        if inspect.iscoroutine(condition):
            condition.close()
        remedy = "Await it, call it, or put it in all(...)."
        return Score(name, error=f"The condition is a {type(condition).__name__}, which is always true. {remedy}")
    if isinstance(condition, Real) and not isinstance(condition, bool) and (not gate or condition != condition):
        if (score := as_score(name, condition)).error is None:
            return score
        return Score(name, error=f"The value is {reprlib.repr(condition)}. Give a bool, or a number from 0 to 1.")
    holds = bool(condition)
    return Score(name, float(holds), holds if gate else None)
