"""`preference`: ask a model which of two outputs is better, once in each order.

The prompt is part of each call's cache key, so a change to its text makes cached verdicts and cassettes miss.
"""

import reprlib
from collections.abc import Callable
from typing import Any

from evalstand.authoring.blocking import call_sync_or_async
from evalstand.authoring.rivals import RivalScorer
from evalstand.authoring.scope import current_scope
from evalstand.authoring.scoring import Scorer
from evalstand.base import options
from evalstand.base.errors import UsageError
from evalstand.base.reasoning import answer_of
from evalstand.models import Case, Score
from evalstand.scorers.judge_material import Material
from evalstand.scorers.llm import ModelJudge, about_judge

__all__ = ["preference"]

_RUBRIC = """\
There are two outputs for the same input, A and B. Decide which is better, by this rubric:

{rubric}

Neither their order nor their length is a reason. The label is A or B for the better one, or tie if neither is."""
_SHARE_OF_FIRST = {"A": 1, "B": 0, "tie": 0.5}


def preference(
    *,
    against: str | Callable[[Case], Any],
    rubric: str,
    model: str | None = None,
    name: str = "preference",
    **params: Any,
) -> Scorer:
    """Make a judge of whether the output is better than another: 1 if it wins in both orders, and 0.5 for a tie.

    `against` is the name of the Experiment that gives the other output, or a function of the Case that returns it.
    """
    return _PreferenceJudge(name=name, against=against, rubric=rubric, model=model, params=params)


class _PreferenceJudge(RivalScorer):
    """An async scorer whose value is the share of two verdicts that went to this output, and not to its rival."""

    def __init__(
        self, *, name: str, against: str | Callable[[Case], Any], rubric: str, model: str | None, params: dict[str, Any]
    ) -> None:
        if not callable(against) and not (isinstance(against, str) and against.strip()):
            raise UsageError(
                f"against must be an Experiment's name or a function of the Case, not {reprlib.repr(against)}."
            )
        if "threshold" in params:
            raise UsageError(f"preference takes no threshold. To require a win rate, use --gate '{name}>=0.5'.")
        self._judge = ModelJudge(
            name=name,
            rubric=_RUBRIC.format(rubric=options.text(rubric, "rubric")),
            choices=_SHARE_OF_FIRST,
            model=model,
            params=params,
            threshold=None,
            context=None,
            include_expected=False,
        )
        self.__name__ = self._judge.__name__
        self.rival = against if isinstance(against, str) else None
        self._against = against

    async def __call__(self, output: Any, expected: Any, case: Case) -> Score:
        """Find the other output for the case, and compare the two."""
        name = self.__name__
        if callable(self._against):
            other = await call_sync_or_async(self._against, case)
            if other is None:
                return Score(name, error="The function of against= returned None. Return the output to compare with.")
            return await self._compare(case, output, other)
        scope = current_scope.get()
        offered = scope.rivals.get(self._against) if scope and scope.rivals else None
        if offered is None:
            return Score(name, error=f"To be given the outputs of {self.rival}, it must itself be listed in scorers=.")
        if offered.state == "missing":
            return Score(name, error=f"{self.rival} has no output for this case: it crashed, or did not run it.")
        if offered.state == "itself":
            reason = f"This is {self.rival}, which ties with itself."
            return Score(name, 0.5, metadata={"reason": reason, "ties_with_itself": True})
        if offered.state == "reversed":
            return Score.skip(name, f"The two are compared in the results of {self.rival}.")
        return await self._compare(case, output, offered.value)

    async def _compare(self, case: Case, output: Any, other: Any) -> Score:
        """Ask in both orders. One verdict alone would carry the judge's bias, so a score needs both."""
        own_first, other_first = _material(case, output, other), _material(case, other, output)
        about_pair = {"rival": self.rival, "rival_output": other}
        if own_first == other_first:
            return Score(self.__name__, 0.5, metadata={"reason": "The two outputs are the same."} | about_pair)
        scores, reasons, value = [], [], 0.0
        for letter, material in (("A", own_first), ("B", other_first)):
            score = await self._judge.score_of(material)
            if score.value is None:
                return score
            scores.append(score)
            value += (score.value if letter == "A" else 1 - score.value) / 2
            choice, reason = score.metadata["choice"], score.metadata.get("reason", "")
            reasons.append(f"With this output as {letter}, the verdict was {choice}. {reason}".strip())
        metadata = {
            "reason": "\n".join(reasons),
            **about_pair,
            "choices": [score.metadata["choice"] for score in scores],
            "longer_by": len(own_first.texts["output A"]) - len(own_first.texts["output B"]),
            **about_judge(scores[0].metadata["judge_model"]),
        }
        return Score(self.__name__, value, metadata=metadata)


def _material(case: Case, first: Any, second: Any) -> Material:
    background = {} if case.input is None else {"input": case.input}
    return Material.of(background | {"output A": answer_of(first), "output B": answer_of(second)})
