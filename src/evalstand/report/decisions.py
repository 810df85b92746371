"""What `--until-decided` found, and what it saved, in words."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import fsum
from typing import NamedTuple

from evalstand.report import formatting as fmt
from evalstand.results.documents import EvalDecision, EvalSummary

_MOST_NAMED = 8


class _Decided(NamedTuple):
    """One Experiment's decision on one Eval."""

    experiment: str
    decision: EvalDecision


def decision_sentences(by_experiment: Mapping[str, Mapping[str, EvalSummary]]) -> list[str]:
    """Return a line for each Eval that was run until it was decided, and then one for all that this saved."""
    by_eval: dict[str, list[_Decided]] = {}
    for experiment, evals in by_experiment.items():
        for eval_name, figures in evals.items():
            if "decision" in figures:
                by_eval.setdefault(eval_name, []).append(_Decided(experiment, figures["decision"]))
    lines = [f"{eval_name}: {' '.join(_outcome_sentences(decided))}" for eval_name, decided in by_eval.items()]
    expected = sum(figures["expected"] for evals in by_experiment.values() for figures in evals.values())
    stopped = [each.decision for decided in by_eval.values() for each in decided if each.decision["attempts_saved"]]
    return [*lines, _saving_sentence(stopped, expected)] if stopped else lines


def _outcome_sentences(decided: Sequence[_Decided]) -> Iterator[str]:
    """Yield the winner first, then what is surely better or worse than each rival, and then what is not known."""
    for each in decided:
        if each.decision["outcome"] == "best":
            yield f"{each.experiment} is the best, decided after {fmt.plural(each.decision['cases'], 'case')}."
    for outcome in ("better", "worse"):
        by_rival: dict[str, list[_Decided]] = {}
        for each in decided:
            if each.decision["outcome"] == outcome:
                by_rival.setdefault(_rival_name(each), []).append(each)
        for rival, group in by_rival.items():
            yield f"Surely {outcome} than {rival}: {_with_cases(group)}."
    if baselines := [each for each in decided if each.decision["outcome"] == "baseline"]:
        yield f"The baseline was no longer needed: {_with_cases(baselines)}."
    undecided = [each for each in decided if each.decision["outcome"] == "undecided"]
    if rescored := [each for each in undecided if each.decision["attempts_saved"]]:
        yield f"Stopped by a decision on the scores before a rescore: {_with_cases(rescored)}."
    if still_open := [each for each in undecided if not each.decision["attempts_saved"]]:
        yield f"Undecided: {_with_cases(still_open)}."


def _rival_name(decided: _Decided) -> str:
    """Name the rival by its Experiment, or by its Run if it is an earlier one of the same Experiment."""
    decision = decided.decision
    return str(decision["against_run"] if decision["against"] == decided.experiment else decision["against"])


def _with_cases(group: Iterable[_Decided]) -> str:
    names = [f"{each.experiment} (after {fmt.plural(each.decision['cases'], 'case')})" for each in group]
    return fmt.some(names, _MOST_NAMED)


def _saving_sentence(stopped: Sequence[EvalDecision], expected: int) -> str:
    attempts = sum(decision["attempts_saved"] for decision in stopped)
    known = [decision["saved_usd"] for decision in stopped if decision["saved_usd"] is not None]
    dollars = f", or about {fmt.cost(fsum(known))}" if known else ""
    if known and len(known) < len(stopped):
        dollars += " for those with a price"
    return (
        f"The Runs were stopped early, which saved {attempts:,} of {expected:,} Attempts{dollars}. "
        "`evalstand run --resume` completes them."
    )
