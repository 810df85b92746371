"""`ctx.check`: turn a condition into a Score that carries the file, line and source text of the call."""

import inspect
import linecache
import reprlib
import textwrap
from dataclasses import replace
from numbers import Real
from types import FrameType
from typing import Any

from evalstand.authoring.scope import Scope
from evalstand.authoring.scoring import as_score
from evalstand.authoring.unseen import NOT_REPORTED, UNSEEN, source_range, take_guesses_within_call
from evalstand.models import Score


def make_check(scope: Scope, caller: FrameType, condition: Any, name: str, gate: bool) -> Score:
    """Return the Score of the `ctx.check` that `caller` is calling.

    It is unmeasured if it may rest on tool calls that the agent did not report.
    """
    if take_guesses_within_call(scope, caller) or condition is UNSEEN:
        score = Score(name, error=f"{NOT_REPORTED}, so this cannot be measured.")
    elif scope.guesses:
        score = Score(name, error=scope.guesses[0].reason)
    else:
        score = _score_of(condition, name, gate)
    return _with_source(score, scope, caller)


def _score_of(condition: Any, name: str, gate: bool) -> Score:
    """Judge a condition. The Score has a verdict only if the check is a gate."""
    if isinstance(condition, Score):
        return replace(condition, scorer_name=name, passed=condition.passed if gate else None)
    if inspect.isawaitable(condition) or inspect.isroutine(condition) or inspect.isgenerator(condition):
        if inspect.iscoroutine(condition):
            condition.close()  # or Python warns that it was never awaited
        remedy = "Await it, call it, or put it in all(...)."
        return Score(name, error=f"The condition is a {type(condition).__name__}, which is always true. {remedy}")
    if isinstance(condition, Real) and not isinstance(condition, bool):
        is_nan = condition != condition
        # A gate takes a number by its truth, as in `ctx.check(len(found), ...)`. But NaN is true, and must not pass.
        if is_nan or not gate:
            score = as_score(name, condition)
            if score.error is None:
                return score
            return Score(name, error=f"The value is {reprlib.repr(condition)}. Give a bool, or a number from 0 to 1.")
    holds = bool(condition)
    return Score(name, float(holds), holds if gate else None)


def _with_source(score: Score, scope: Scope, caller: FrameType) -> Score:
    """Add to a Score's metadata who made the check and where, so that the report can show it on its line."""
    call = source_range(caller, caller.f_lasti)
    file = caller.f_code.co_filename
    lines = linecache.getlines(file, caller.f_globals)[call.line - 1 : call.end_line]
    if scope.policy and not file.startswith("<"):  # such as <stdin>
        file = scope.policy.project.relative(file)
    source = {
        "check": "task" if scope.scorer is None else "scorer",
        "file": file,
        "line": call.line,
        "source": textwrap.dedent("".join(lines)).strip(),
    }
    return replace(score, metadata=score.metadata | source)
