"""The figures that an Eval's results are shown by, and the words that say how much of the Eval each rests on.

That is the pass rate where there are verdicts, and otherwise each scorer's mean. Scorers measure different things, so
the mean of several is never shown as a result.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from math import ceil
from typing import NamedTuple, cast

from evalstand.report import formatting as fmt
from evalstand.report.blocks import Cell
from evalstand.results.documents import Agreement, EvalSummary, ScorerFigures, ShownFigure, SliceFigures

_MOST_SCORERS = 4  # side by side. A table of scorers has the rest
_NO_FIGURE: ShownFigure = {"value": None, "interval": None, "measured": 0, "crashed": 0, "expected": 0}


class ShownBy(NamedTuple):
    """One figure to show results by: the pass rate, a sole scorer's mean, or the mean of one scorer among several."""

    title: str
    unit: str
    scorer: str | None = None

    def of(self, figures: SliceFigures) -> ShownFigure:
        if self.scorer is not None:
            scorer = figures["by_scorer"].get(self.scorer)
            return scorer["headline"] if scorer else _NO_FIGURE
        if self == BY_PASS_RATE:
            return _NO_FIGURE if _has_only_values(figures) else figures["headline"]["pass_rate"]
        return _NO_FIGURE if has_several_scorers(figures) else figures["headline"]["mean_score"]

    def cell(self, figures: SliceFigures) -> Cell:
        cell = shown_cell(self.of(figures), self.unit)
        if cell.text == fmt.UNKNOWN:
            return cell
        return replace(cell, note=fmt.joined(", ", cell.note, self.trust_note(figures)))

    def trust_note(self, figures: SliceFigures) -> str:
        """Say what labels make of this figure, or of the judge that it rests on, or that they have not checked it."""
        human = cast("EvalSummary", figures).get("human")  # a slice has none
        if self == BY_PASS_RATE and human and human["pass_rate"] is not None:
            return f"{fmt.percent(human['pass_rate'])} by the labels"
        scorers = self._scorers_in(figures)
        notes = [judge_note(scorer) for scorer in sorted(scorers, key=is_unchecked_judge, reverse=True)]
        return next(filter(None, notes), "")

    def _scorers_in(self, figures: SliceFigures) -> list[ScorerFigures]:
        """Return the scorers that this figure rests on."""
        if self == BY_PASS_RATE:
            return [scorer for scorer in figures["by_scorer"].values() if scorer["judged"]]
        return [scorer for name, scorer in figures["by_scorer"].items() if self.scorer in (None, name)]


BY_PASS_RATE = ShownBy("Pass rate", "percent")
BY_MEAN_SCORE = ShownBy("Mean score", "score")


def is_unchecked_judge(scorer: ScorerFigures) -> bool:
    """Say whether a model gave a scorer's values, and no label has been held against them."""
    return scorer["is_judge"] and "agreement" in scorer and scorer["agreement"] is None


def judge_note(scorer: ScorerFigures) -> str:
    """Say how far a judge can be trusted, or nothing of any other scorer."""
    if is_unchecked_judge(scorer):
        return "unchecked judge"
    agreement = scorer.get("agreement")
    if not agreement or not scorer["is_judge"]:
        return ""
    return f"judge agrees with {agreement_text(agreement)} labels"


def agreement_text(agreement: Agreement) -> str:
    """Say "14 of 29" of the verdicts that labels bear out."""
    right = agreement["true_pass"] + agreement["true_fail"]
    return f"{right:,} of {right + agreement['false_pass'] + agreement['false_fail']:,}"


def has_verdicts(figures: SliceFigures) -> bool:
    return figures["judged"] > 0


def has_several_scorers(figures: SliceFigures) -> bool:
    return len(figures["by_scorer"]) > 1


def _has_only_values(figures: SliceFigures) -> bool:
    return not has_verdicts(figures) and figures["counts"]["scored"] > 0


def headlines_for(figures: Iterable[SliceFigures]) -> list[ShownBy]:
    """Choose what some results are judged by. Where there is room for only one figure, it is the first."""
    every = list(figures)
    by_value = [each for each in every if _has_only_values(each)]
    if any(map(has_verdicts, every)) or not by_value:
        return [BY_PASS_RATE]
    return _by_values(by_value)


def figures_beside(every: Sequence[SliceFigures]) -> list[ShownBy]:
    """Choose what to show beside a pass rate: each mean score that says more than the rate does."""
    if headlines_for(every) != [BY_PASS_RATE]:
        return []
    return _by_values([each for each in every if _says_more_than_rate(each)])


def _says_more_than_rate(figures: SliceFigures) -> bool:
    if has_several_scorers(figures):
        return _has_only_values(figures)
    return BY_MEAN_SCORE.of(figures)["value"] != BY_PASS_RATE.of(figures)["value"]


def _by_values(every: Sequence[SliceFigures]) -> list[ShownBy]:
    sole = [] if all(map(has_several_scorers, every)) else [BY_MEAN_SCORE]
    return sole + by_each_scorer(every)[:_MOST_SCORERS]


def by_each_scorer(every: Iterable[SliceFigures]) -> list[ShownBy]:
    """Return a figure for each scorer of the results that have several."""
    names = dict.fromkeys(name for figures in every if has_several_scorers(figures) for name in figures["by_scorer"])
    return [ShownBy(name, "score", scorer=name) for name in names]


def shown_cell(figure: ShownFigure, unit: str) -> Cell:
    """Return a figure with its interval and its gaps."""
    return Cell(fmt.in_unit(figure["value"], unit), gaps_note(figure), interval=fmt.interval(figure["interval"], unit))


def headline_cell(figures: EvalSummary) -> Cell:
    """Return an Eval's result in one cell. If it is one scorer's among several, or of only some cases, it says so."""
    shown = headlines_for([figures])[0]
    cell = shown.cell(figures)
    return replace(cell, note=fmt.joined(", ", shown.scorer or "", cell.note, partial_note(figures)))


def gaps_note(figure: ShownFigure) -> str:
    """Say "3 crashed, 30 of 40 measured", or nothing if every slot has a value."""
    return fmt.joined(", ", fmt.crashed(figure["crashed"]), _measured_note(figure))


def _measured_note(figure: ShownFigure) -> str:
    stopped = "stopped early" if figure.get("stopped_early") else ""
    return fmt.joined(", ", fmt.measured(figure["measured"], figure["expected"]), stopped)


def recorded_cases(figures: EvalSummary) -> int:
    return min(ceil(figures["result_count"] / figures["repeat_n"]), figures["declared_cases"])


def partial_note(figures: EvalSummary) -> str:
    """Say "5 of 40 cases" of results that cover only some of their Eval, or else nothing."""
    recorded, declared = recorded_cases(figures), figures["declared_cases"]
    return f"{recorded:,} of {declared:,} cases" if recorded < declared else ""


def result_sentence(subject: str, figures: EvalSummary) -> str:
    """Give an Eval's result, as in "qa passes 38 of 40 cases: 95.0% (...)."."""
    headlines = headlines_for([figures])
    figure, unit = headlines[0].of(figures), headlines[0].unit
    value, measured = fmt.in_unit(figure["value"], unit), _measured_note(figure)
    interval = f"95% interval {fmt.interval(figure['interval'], unit)}"
    crashed = fmt.crashed(figure["crashed"])
    if len(headlines) > 1:
        means = [f"{each.title} {fmt.score(each.of(figures)['value'])}" for each in by_each_scorer([figures])]
        phrase = fmt.with_remarks(f"scores {fmt.some(means, _MOST_SCORERS)}", crashed, measured)
    elif figure["value"] is None:
        phrase = fmt.with_remarks("has no score", measured or "every case was skipped")
    elif headlines != [BY_PASS_RATE]:
        phrase = fmt.with_remarks(f"has a mean score of {value}", interval, crashed, measured)
    elif crashed:
        phrase = fmt.with_remarks(f"has a pass rate of {value}", interval, measured) + f": {crash_phrase(figures)}"
    else:
        has_repeats = figures["expected"] > figures["declared_cases"] or figures["repeat_n"] > 1 or figures["retried"]
        rated = fmt.plural(figure["measured"] + figures["retried"], "attempt" if has_repeats else "case")
        phrase = fmt.with_remarks(f"passes {figures['pass_count']:,} of {rated}: {value}", interval, measured)
    return fmt.joined(" ", f"{subject} {phrase}.", _corrected_sentence(figures))


def _corrected_sentence(figures: EvalSummary) -> str:
    human = figures.get("human")  # a site of an earlier release has none
    if not human or human["pass_rate"] is None:
        return ""
    interval = fmt.interval(human["pass_rate_interval"], "percent")
    return f"Corrected by the labels, {fmt.percent(human['pass_rate'])} pass ({interval})."


def crash_phrase(figures: SliceFigures) -> str:
    """Say "4 of 40 pass; 36 crashed" of results that have crashes."""
    crashed = figures["counts"]["error"]
    if _has_only_values(figures):
        return f"{crashed:,} of {figures['expected'] - figures.get('not_needed', 0):,} crashed, and count as 0"
    rated = figures["headline"]["pass_rate"]["measured"] + figures["retried"]
    return f"{figures['pass_count']:,} of {rated:,} pass; {crashed:,} crashed"
