"""What happens when an eval asks about tool calls that the agent did not report.

An agent that returns plain text may have called any tool. If `turn.called("refund")` were False for it, then
`ctx.check(not turn.called("refund"), ...)` would pass on no evidence. Raising would lose the Attempt's other checks.
So the answer is `UNSEEN`, and every Score that may rest on it is unmeasured.

`UNSEEN` passes through comparisons and arithmetic, as NaN does. But `if`, `not`, `len` and `for` need a plain value,
so it gives an arbitrary one, which leaves no mark on the result. The question is therefore noted on the side, as a
`Guess` in the Scope, with the place in the source at which each frame of the stack stood. `ctx.check` then compares
those places with that of its own call:

    ctx.check(not turn.called("refund"), "asks first")  # within the call: this check alone is unmeasured

    if turn.called("refund"):  # elsewhere, and lasting: it may affect anything, so every later Score is unmeasured
        ...

The runner does likewise after each scorer. docs/agents.md describes this for users.
"""

import sys
from collections.abc import Iterator
from itertools import islice
from traceback import walk_stack
from types import FrameType
from typing import Any, NamedTuple, TypeVar

from evalstand.authoring.scope import Guess, Scope, current_scope

_Answer = TypeVar("_Answer")

NOT_REPORTED = "The agent does not report its tool calls"


class Unseen:
    """The type of `UNSEEN`: the answer to any question about tool calls that were not reported."""

    def _itself(self, *_: object) -> Any:
        return self

    # These may return anything, so the answer stays unknown.
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __getitem__ = _itself
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _itself
    __and__ = __rand__ = __or__ = __ror__ = __invert__ = __copy__ = __deepcopy__ = _itself
    __hash__ = object.__hash__

    # Python insists on a plain value from these four.

    def __bool__(self) -> bool:
        _note_lasting_guess()
        return False

    def __len__(self) -> int:
        _note_lasting_guess()
        return 0

    def __index__(self) -> int:
        _note_lasting_guess()
        return 0

    def __iter__(self) -> Iterator[Any]:
        _note_lasting_guess()
        return iter(())

    def __repr__(self) -> str:
        return "(tool calls not reported)"


UNSEEN: Any = Unseen()  # Any, since it stands in for a bool, an int or a list


def unseen_answer(in_place_of: type[_Answer]) -> _Answer:
    """Return `UNSEEN` in place of a question's answer, and note the asking: `answer is False` leaves no other trace."""
    scope = current_scope.get()
    if scope is not None:
        _add_guess(scope, is_lasting=False)
    answer: _Answer = UNSEEN
    return answer


def _note_lasting_guess() -> None:
    """Note that `UNSEEN` is giving an arbitrary plain value. Raise if there is no Attempt to note that in."""
    scope = current_scope.get()
    if scope is None or scope.is_over:
        raise TypeError(f"{NOT_REPORTED}, so nothing can be said of them. Ask `turn.sees_tools` first.")
    _add_guess(scope, is_lasting=True)


def _add_guess(scope: Scope, *, is_lasting: bool) -> None:
    offsets = {frame: frame.f_lasti for frame, _ in walk_stack(sys._getframe())}
    line = next(frame.f_lineno for frame in offsets if not _is_ours(frame))
    reason = f"{NOT_REPORTED}, and line {line} went by them. Guard that line with `if turn.sees_tools`."
    scope.guesses += (Guess(offsets, reason, is_lasting),)


def _is_ours(frame: FrameType) -> bool:
    module: str = frame.f_globals.get("__name__", "")
    return module.startswith("evalstand.")


def take_guesses_within_call(scope: Scope, caller: FrameType) -> list[Guess]:
    """Remove and return the guesses that were made in the arguments of the call that `caller` is making.

    Of the others, only the lasting ones stay in the Scope.
    """
    if not scope.guesses:
        return []
    call = source_range(caller, caller.f_lasti)
    within, lasting = [], []
    for guess in scope.guesses:
        if caller in guess.offsets and call.contains(source_range(caller, guess.offsets[caller])):
            within.append(guess)
        elif guess.is_lasting:
            lasting.append(guess)
    scope.guesses = tuple(lasting)
    return within


class SourceRange(NamedTuple):
    """Where an expression starts and ends in its file."""

    line: int
    column: int
    end_line: int
    end_column: int

    def contains(self, other: "SourceRange") -> bool:
        starts_within = (self.line, self.column) <= (other.line, other.column)
        return starts_within and (other.end_line, other.end_column) <= (self.end_line, self.end_column)


def source_range(frame: FrameType, offset: int) -> SourceRange:
    """Return the range of the expression that a frame evaluates at this offset in its bytecode."""
    instruction = max(offset, 0) // 2  # each takes two bytes
    line, end_line, column, end_column = next(islice(frame.f_code.co_positions(), instruction, None))
    return SourceRange(line=line or 0, column=column or 0, end_line=end_line or 0, end_column=end_column or 0)
