"""What an Eval's failures have in common: their answers, the scorers' reasons, and the slices that they gather in."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from math import exp, fsum, lgamma

from evalstand.results.attempts import ErrorCauses, reasons_of, result_of
from evalstand.results.documents import AnswerGroup, AttemptResult, FailureGroups, WorseSlice
from evalstand.results.facts import Facts, class_of
from evalstand.results.missing import Use
from evalstand.results.sample import EvalSample
from evalstand.results.slices import cases_by_slice
from evalstand.results.statistics import NO_CHANGE, holm, paired_verdict, rounded

_MOST_READ = 2000  # failures, whose texts must be read again
_MOST_ANSWERS = 20
_LONGEST_ANSWER = 120  # characters
_MOST_CLASSES = 30  # in a confusion matrix


def failure_groups(sample: EvalSample) -> FailureGroups:
    """Group the results of an Eval that a scorer failed. Of very many, some are taken at even steps."""
    facts = sample.facts
    rows = [row for row, status in enumerate(facts.status) if status == "fail" and facts.kind[row] != "retried"]
    read = rows if len(rows) <= _MOST_READ else [rows[step * len(rows) // _MOST_READ] for step in range(_MOST_READ)]
    answers, reasons = Counter[tuple[str, str]](), ErrorCauses()
    for result in _results_at(sample, read):
        for reason in reasons_of(result):
            reasons.add_error(result, reason)
        if result["expected"] is not None and not result["damaged"]:
            expected, output = _answer(result["expected"]), _answer(result["output"])
            if max(len(expected), len(output)) <= _LONGEST_ANSWER:
                answers[expected, output] += 1
    return {
        "failed": len(rows),
        "grouped": len(read),
        "answers": _answer_groups(answers.most_common(_MOST_ANSWERS)),
        "reasons": reasons.commonest(),
        "confusion": _confusion(facts),
        "worse_slices": worse_slices(sample),
    }


def _results_at(sample: EvalSample, rows: Sequence[int]) -> Iterator[AttemptResult]:
    for slot in sample.slots(rows):
        if slot.attempt:
            yield result_of(slot, sample.reader.slots.attachments(slot.attempt, ("case", "output", "scores")))


def _answer(value: object) -> str:
    return "None" if value is None else " ".join(class_of(value).split())


def _answer_groups(counts: Iterable[tuple[tuple[str, str | None], int]]) -> list[AnswerGroup]:
    return [{"expected": expected, "output": output, "count": count} for (expected, output), count in counts]


def _confusion(facts: Facts) -> list[AnswerGroup]:
    """Count what was given for each class of an Eval with metrics. An output that is no class counts as None."""
    answered = Counter(
        pair
        for pair, kind in zip(facts.classes, facts.kind, strict=True)
        if pair and pair.given is not None and kind != "retried"
    )
    classes = {pair.expected for pair in facts.classes if pair}
    if len(classes) > _MOST_CLASSES or any(len(name) > _LONGEST_ANSWER for name in classes):
        return []
    cells = Counter[tuple[str, str | None]]()
    for (expected, given), count in answered.items():
        cells[expected, given if given in classes else None] += count
    return _answer_groups(cells.items())


# Slices


def worse_slices(sample: EvalSample) -> list[WorseSlice]:
    """Return the slices that are worse than the rest of their Eval by more than chance, the surest first.

    Fisher's exact test counts the cases that are below the Eval's mean, so it holds for repeats and for scores of any
    distribution. Holm's method corrects it for the number of slices.
    """
    by_key, tally = cases_by_slice(sample.facts), sample.tally
    if not by_key:
        return []
    mean = (tally.values if tally.has_only_values else tally.passes).mean(Use.HEADLINE)
    values = {case: total / count for case, total, count in zip(mean.cases, mean.totals, mean.counts, strict=True)}
    whole = fsum(values.values())
    low = {case for case, value in values.items() if value < whole / len(values) - NO_CHANGE}
    tested: list[WorseSlice] = []
    for key, by_value in by_key.items():
        for value, cases in by_value.items():
            inside = values.keys() & cases
            if 1 < len(inside) < len(values):  # one case is no group
                total = fsum(map(values.__getitem__, inside))
                tested.append(
                    {
                        "key": key,
                        "value": value,
                        "cases": len(inside),
                        "figure": rounded(total / len(inside)),
                        "rest": rounded((whole - total) / (len(values) - len(inside))),
                        "p_adjusted": _fisher_p(len(low & inside), len(inside), len(low), len(values)),
                    }
                )
    for each, p_adjusted in zip(tested, holm([each["p_adjusted"] for each in tested]), strict=True):
        each["p_adjusted"] = p_adjusted
    worse = [each for each in tested if paired_verdict(each["figure"] - each["rest"], each["p_adjusted"]) == "worse"]
    return sorted(worse, key=lambda each: (each["p_adjusted"], each["key"], each["value"]))


def _fisher_p(low_inside: int, inside: int, low: int, cases: int) -> float:
    """Return twice the chance that so many or more of the `low` cases fall in a slice of that size by chance."""
    if low_inside * cases <= inside * low:
        return 1.0
    every_way = _log_choose(cases, inside)
    chances = (
        exp(_log_choose(low, count) + _log_choose(cases - low, inside - count) - every_way)
        for count in range(low_inside, min(inside, low) + 1)
    )
    return min(1.0, 2 * fsum(takewhile(bool, chances)))  # they only fall, so the first 0 ends them


def _log_choose(n: int, k: int) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)
