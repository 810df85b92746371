"""`any_of`: let a scorer accept any of several expected answers."""

import ast
import inspect
import json
from collections.abc import Awaitable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from evalstand.authoring.blocking import is_async
from evalstand.authoring.scoring import Scorer, as_score, bind_scorer
from evalstand.models import Case, Score
from evalstand.scorers.model_objects import unwrapped
from evalstand.scorers.reasons import shortened, unusable_expected

__all__ = ["any_of"]


def any_of(scorer: Scorer) -> Scorer:
    """Make a scorer that tries each item of a list of expected answers, and gives the best score.

    It keeps the name of `scorer`. An expected value that is not a list is the only answer.
    """
    bound = bind_scorer(scorer)

    def tries(output: Any, expected: Any, case: Case | None, ctx: Any) -> Iterator[tuple[Any, Any]]:
        answers = items_of(expected)
        for answer in [expected] if answers is None else answers:
            yield answer, bound((output, answer, case and replace(case, expected=answer), ctx))

    async def finish(best: _BestScore, pending: tuple[Any, Any], rest: Iterator[tuple[Any, Any]]) -> Score:
        attempt: tuple[Any, Any] | None = pending
        while attempt is not None:
            answer, given = attempt
            best.add(answer, await given if inspect.isawaitable(given) else given)
            attempt = None if best.is_perfect else next(rest, None)
        return best.score()

    def with_ctx(output: Any, expected: Any, case: Case | None = None, ctx: Any = None) -> Score | Awaitable[Score]:
        best, rest = _BestScore(bound.name, expected), tries(output, expected, case, ctx)
        for answer, given in rest:
            if inspect.isawaitable(given):
                return finish(best, (answer, given), rest)
            best.add(answer, given)
            if best.is_perfect:
                break
        return best.score()

    def without_ctx(output: Any, expected: Any, case: Case | None = None) -> Score | Awaitable[Score]:
        return with_ctx(output, expected, case)

    made: Scorer = with_ctx if bound.takes_ctx else without_ctx
    made.__name__ = bound.name
    if not is_async(scorer):  # the runner goes by the module to keep the user's own code off its event loop
        made.__module__ = str(getattr(scorer, "__module__", ""))
    return made


def items_of(value: Any) -> list[Any] | None:
    """Return the items of a list, a set or an array, or of a list in a table's cell. Anything else gives None.

    A cell holds JSON, or a list as Python prints it, which is how pandas saves one.
    """
    if isinstance(value, str) and value.lstrip().startswith("["):
        with suppress(ValueError, RecursionError):
            return list(json.loads(value))
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            printed = ast.literal_eval(value.strip())
            if isinstance(printed, list) and repr(printed) == value.strip():  # numpy's ['a' 'b'] would parse as ['ab']
                return printed
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    items = unwrapped(value)
    return items if isinstance(items, list) else None


class _BestScore:
    """The scores of one output against each accepted answer so far."""

    def __init__(self, name: str, expected: Any) -> None:
        self._name = name
        self._expected = expected
        self._scores: list[Score] = []
        self.is_perfect = False

    def add(self, answer: Any, given: Any) -> None:
        """Take what the scorer gave for one answer."""
        score = as_score(self._name, given)
        self._scores.append(replace(score, metadata=score.metadata | {"compared_with": shortened(str(answer))}))
        self.is_perfect = score.value == 1 and score.passed is not False

    def score(self) -> Score:
        """Return the best. Short of a pass, an error stands, since that answer might have been the right one."""
        if not self._scores:
            return unusable_expected(self._name, self._expected, "at least one accepted answer")
        if self.is_perfect:
            return self._scores[-1]
        return max(
            self._scores,
            key=lambda score: (bool(score.passed), score.error is not None, -1 if score.skipped else score.value or 0),
        )
