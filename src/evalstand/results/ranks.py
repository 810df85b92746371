"""Ranking the Experiments of the Sample on each Eval, and choosing which pairs of them to compare."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from evalstand.results.documents import (
    BriefComparison,
    Comparison,
    CurrentExperiment,
    EvalSummary,
    PairedVerdict,
    RankedEval,
    RankedExperiment,
    SampleSummary,
)

MOST_FOR_EVERY_PAIR = 12  # 66 pairs; beyond that each is compared with the leaders only
_OPPOSITE: dict[PairedVerdict, PairedVerdict] = {"better": "worse", "worse": "better", "inconclusive": "inconclusive"}


class LabelPair(NamedTuple):
    """Two Experiments by their labels. B is compared with A."""

    a: str
    b: str


def ranked(experiments: Sequence[CurrentExperiment]) -> list[RankedExperiment]:
    """Return the Experiments with their labels, and each Eval's rank. Its comparisons are None until they are made."""
    names = Counter(experiment["name"] for experiment in experiments)
    listed = [_unranked(experiment, is_name_shared=names[experiment["name"]] > 1) for experiment in experiments]
    for eval_name, best_first in standings(listed).items():
        merits = list(map(_merit(eval_name, best_first), best_first))
        for experiment, merit in zip(best_first, merits, strict=True):
            experiment["by_eval"][eval_name]["rank"] = merits.index(merit) + 1  # ties share a rank
    return listed


def _unranked(experiment: CurrentExperiment, *, is_name_shared: bool) -> RankedExperiment:
    """Give an Experiment a label that tells it from the others: two Runs that `--run` names may be of one."""
    by_eval: dict[str, RankedEval] = {
        name: {**figures, "since_previous": None, "rank": None, "against_leader": None}
        for name, figures in experiment["by_eval"].items()
    }
    label = f"{experiment['name']} ({experiment['runs'][0]})" if is_name_shared else experiment["name"]
    overview = experiment.copy()
    overview.pop("members", None)
    return {**overview, "by_eval": by_eval, "label": label}  # type: ignore[typeddict-unknown-key]


def standings(experiments: Sequence[RankedExperiment]) -> dict[str, list[RankedExperiment]]:
    """Return, for each Eval, the Experiments that have current and comparable results, best first."""
    by_eval: dict[str, list[RankedExperiment]] = {}
    for experiment in experiments:
        for eval_name, figures in experiment["by_eval"].items():
            if not figures["stale"] and experiment.get("is_comparable", True):
                by_eval.setdefault(eval_name, []).append(experiment)
    return {eval_name: _best_first(eval_name, rivals) for eval_name, rivals in by_eval.items()}


def _best_first(eval_name: str, rivals: list[RankedExperiment]) -> list[RankedExperiment]:
    by_label = sorted(rivals, key=lambda experiment: experiment["label"])
    return sorted(by_label, key=_merit(eval_name, rivals), reverse=True)


def _merit(eval_name: str, rivals: Sequence[RankedExperiment]) -> Callable[[RankedExperiment], tuple[float, ...]]:
    every = [experiment["by_eval"][eval_name] for experiment in rivals]
    merit = merit_among(every, {run_id: each for each in every for run_id in (*each["superseded"], *each["runs"])})
    return lambda experiment: merit(experiment["by_eval"][eval_name])


def merit_among(
    every: Sequence[EvalSummary], by_run: Mapping[str, EvalSummary]
) -> Callable[[EvalSummary], tuple[float, ...]]:
    """Return what rivals are ranked by: the floors, so that timeouts on hard cases cannot win, then the crashes.

    Runs that a decision stopped cover different cases, so their own figures do not compare. One that was found better
    or worse than a rival stands at that rival's figure, plus the difference on the cases that decided it.
    """
    has_verdicts = any(figures["judged"] for figures in every)
    is_any_stopped = any("not_needed" in figures for figures in every)

    def merit(figures: EvalSummary, depth: int = 0) -> tuple[float, ...]:
        decision = figures.get("decision") if is_any_stopped and depth < len(every) else None  # no endless circle
        if decision and decision["delta"] and (rival := by_run.get(decision["against_run"] or "")):
            pass_rate, score, crashes = merit(rival, depth + 1)
            if has_verdicts:
                return pass_rate + decision["delta"], score, crashes
            return pass_rate, score + decision["delta"], crashes
        pass_rate = (figures["pass_rate_floor"] or 0) if has_verdicts else 0
        crash_share = figures["counts"]["error"] / (figures["result_count"] or 1)
        return pass_rate, figures["mean_score_floor"] or 0, -crash_share

    return merit


def pairs_to_compare(experiments: Sequence[RankedExperiment]) -> list[LabelPair]:
    """Return the pairs that share an Eval. Within a pair, and among the pairs, the order is that of `experiments`."""
    labels = [experiment["label"] for experiment in experiments]
    pairs: set[tuple[int, int]] = set()
    for best_first in standings(experiments).values():
        positions = [labels.index(experiment["label"]) for experiment in best_first]
        for pair in combinations(positions, 2):
            if len(positions) <= MOST_FOR_EVERY_PAIR or positions[0] in pair:
                pairs.add((min(pair), max(pair)))
    return [LabelPair(labels[first], labels[second]) for first, second in sorted(pairs)]


def brief_comparison(comparison: Comparison, key: str, eval_name: str) -> BriefComparison:
    """Return what a comparison says of one Eval, without its cases. `key` names the comparison's file."""
    whole = comparison["by_eval"][eval_name]
    return {
        "measure": whole["measure"],
        "shared_cases": whole["shared_cases"],
        "a_value": whole["a_value"],
        "b_value": whole["b_value"],
        "delta": whole["delta"],
        "interval": whole["interval"],
        "p_value": whole["p_value"],
        "fixed": whole["fixed"],
        "broken": whole["broken"],
        "broken_by_crash": whole["broken_by_crash"],
        "fixed_from_crash": whole["fixed_from_crash"],
        "smallest_detectable": whole["smallest_detectable"],
        "verdict": whole["verdict"],
        "p_adjusted": whole["p_adjusted"],
        "adjusted_verdict": whole["adjusted_verdict"],
        "moved": whole["moved"],
        "edited_cases": len(whole["edited"]),
        "comparison": key,
    }


def corrected_verdicts(current: SampleSummary) -> dict[str, dict[str, BriefComparison]]:
    """Return the comparisons whose verdict the correction has changed: by their key, and then by Eval."""
    corrected: dict[str, dict[str, BriefComparison]] = {}
    briefs = [each for pair in current["comparisons"] for each in pair["by_eval"].items()]
    for experiment in current["experiments"]:
        briefs += [
            (name, each["against_leader"]) for name, each in experiment["by_eval"].items() if each["against_leader"]
        ]
    for eval_name, brief in briefs:
        if brief["adjusted_verdict"] != brief["verdict"]:
            corrected.setdefault(brief["comparison"], {})[eval_name] = brief
    return corrected


def reversed_comparison(brief: BriefComparison) -> BriefComparison:
    """Return the same comparison, said of A against B."""
    if brief["delta"] is None:
        return brief
    return {
        **brief,
        "a_value": brief["b_value"],
        "b_value": brief["a_value"],
        "delta": 0 - brief["delta"],  # a plain minus would make -0.0 of no change
        "interval": brief["interval"] and [0 - bound for bound in reversed(brief["interval"])],
        "fixed": brief["broken"],
        "broken": brief["fixed"],
        "broken_by_crash": brief["fixed_from_crash"],
        "fixed_from_crash": brief["broken_by_crash"],
        "verdict": _OPPOSITE[brief["verdict"]],
        "adjusted_verdict": _OPPOSITE[brief["adjusted_verdict"]],
        "moved": [{**each, "a_value": each["b_value"], "b_value": each["a_value"]} for each in brief["moved"]],
    }
