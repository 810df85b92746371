"""The figures of a table of facts. Every view shows these, and calculates none of its own."""

import re
from array import array
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, compress, filterfalse, islice, repeat
from math import comb, fsum, isnan
from typing import TYPE_CHECKING, TypedDict

from evalstand.results.documents import (
    Bin,
    ClassFigures,
    Distributions,
    FullFigures,
    LatencyFigures,
    MetricFigures,
    RepeatFigures,
    ScorerFigures,
    SliceFigures,
    SlicesByKey,
    SlotStatus,
    StatusCounts,
    narrowed,
)
from evalstand.results.facts import Facts, SliceName, can_group
from evalstand.results.statistics import Mean, percentile, rounded, rounded_interval

if TYPE_CHECKING:
    from evalstand.results.metrics import LabelledCase

STATUS_NAMES = tuple(StatusCounts.__annotations__)  # in the order that they are shown
_TRIES_REPORTED = (1, 2, 3, 5, 10, 25, 100)  # the k of pass@k, beside the most that any case has
_MOST_FLAKY_LISTED = 100
_SCORE_BINS = 10
_LATENCY_EDGES = [0, *(step * 10**power for power in range(8) for step in (1, 2, 5))]  # in milliseconds


def pass_value(status: SlotStatus | str, has_broken_scorer: bool) -> float | None:
    """Return what an Attempt counts as in the pass rate, or None if it is left out.

    A pass beside a broken scorer is left out, since that scorer might have failed it.
    """
    if status == "fail":
        return 0.0
    if status == "pass" and not has_broken_scorer:
        return 1.0
    return None


def status_counts(statuses: Iterable[SlotStatus]) -> StatusCounts:
    counts = Counter(statuses)
    return {
        "pass": counts["pass"],
        "fail": counts["fail"],
        "error": counts["error"],
        "unmeasured": counts["unmeasured"],
        "scored": counts["scored"],
        "not_recorded": counts["not-recorded"],
        "core_invalid": counts["core-invalid"],
    }


@dataclass
class ScorerTally:
    """One scorer's values and verdicts."""

    mean: Mean = field(default_factory=Mean)
    broken: int = 0
    passed: int = 0
    judged: int = 0


@dataclass
class LabelTally:
    """The labels of an Eval's cases, by the case's number."""

    answered: "dict[int, LabelledCase]" = field(default_factory=dict)
    unanswered: "dict[int, LabelledCase]" = field(default_factory=dict)  # those that met an error, with no label given
    attempts: int = 0  # that gave a label


class Tally:
    """The means of a table of facts, case by case, and the figures that follow from them.

    `scorers` are those that were declared, which are listed even if no Attempt was scored.
    """

    def __init__(self, facts: Facts, scorers: Iterable[str] = (), metrics: Sequence[str] = ()) -> None:
        self.facts = facts
        self.metrics = metrics
        self.passes = Mean()
        self.left_out = Mean()  # passes beside a broken scorer, which are in no rate
        self.values = Mean()  # of all scorers together
        self.scorers: dict[str, ScorerTally] = {}
        self._declared_scorers = list(scorers)
        self._fills_slot = bytes(kind != "retried" for kind in facts.kind)  # for each row
        self._attempt_scores = array("d")  # each scored Attempt's mean, with a broken scorer as 0
        self._add_verdicts()
        self._add_scores()

    def _add_verdicts(self) -> None:
        facts = self.facts
        for case, status, broken, slots in zip(
            facts.case, facts.status, facts.broken_scorers, self._fills_slot, strict=True
        ):
            value = pass_value(status, broken > 0)
            if value is not None:
                self.passes.add(case, value, 1, slots)
            elif status == "pass":
                self.left_out.add(case, 1.0, 1, slots)

    def _add_scores(self) -> None:
        facts, columns, scorers = self.facts, self.facts.scores.entries, self.scorers
        scores = zip(columns.scorer, columns.value, columns.passed, strict=True)
        for case, score_count, slots in zip(facts.case, facts.scores.lengths(), self._fills_slot, strict=True):
            total, measured = 0.0, 0
            for name, value, passed in islice(scores, score_count):
                scorer = scorers.get(name) or scorers.setdefault(name, ScorerTally())
                if isnan(value):
                    scorer.broken += 1
                    continue
                scorer.mean.add(case, value, 1, slots)
                total += value
                measured += 1
                if passed is not None:
                    scorer.judged += 1
                    scorer.passed += passed
            if measured:
                self.values.add(case, total, measured, slots)
                self._attempt_scores.append(total / score_count)

    @cached_property
    def labels(self) -> LabelTally:
        from evalstand.results.metrics import LabelledCase

        tally = LabelTally()
        for case, labels in zip(self.facts.case, self.facts.labels, strict=True):
            if labels is None:
                continue
            if labels.given is None:
                tally.unanswered[case] = LabelledCase(labels.expected, ("",))
                continue
            earlier = tally.answered[case].given if case in tally.answered else ()
            tally.answered[case] = LabelledCase(labels.expected, (*earlier, labels.given))
            tally.attempts += 1
        return tally

    @cached_property
    def figures(self) -> FullFigures:
        """All the figures. docs/numbers.md defines them."""
        facts = self.facts
        counts = status_counts(compress(facts.status, self._fills_slot))
        kinds = Counter(facts.kind)
        expected = len(facts) - kinds["retried"]
        pass_rate, mean_score = self.passes.estimate(), self.values.estimate()
        scorers = self.scorers or {name: ScorerTally() for name in self._declared_scorers}
        by_scorer = {name: self._scorer_figures(scorer) for name, scorer in scorers.items()}
        metrics, by_class = self._metric_figures(kinds["retried"])
        damaged = self._damaged()
        return {
            "expected": expected,
            "result_count": expected - counts["not_recorded"] - counts["core_invalid"],
            "carried": kinds["carried"] + kinds["accepted"],
            "accepted": kinds["accepted"],
            "retried": kinds["retried"],
            "counts": counts,
            "passed": counts["pass"],
            "judged": counts["pass"] + counts["fail"],
            "with_broken_scorer": sum(map(bool, compress(facts.broken_scorers, self._fills_slot))),
            "pass_rate": pass_rate.value,
            "pass_rate_interval": pass_rate.interval,
            "pass_rate_measured": self.passes.measured,
            "pass_rate_floor": self._floor(self.passes.total()),
            "mean_score": mean_score.value,
            "mean_score_interval": mean_score.interval,
            "mean_score_measured": self.values.measured,
            "mean_score_floor": self._floor(fsum(self._attempt_scores)),
            "mean_scores_by_scorer": {name: each["mean"] for name, each in by_scorer.items() if each["measured"]},
            "by_scorer": by_scorer,
            "metrics": metrics,
            "by_class": by_class,
            **repeat_figures(self.passes, facts.case_ids),
            "latency_ms": _latency_figures(facts),
            **cost_figures(facts, is_whole="usage" not in damaged and not counts["core_invalid"]),
            "damaged": damaged,
        }

    def _floor(self, total: float) -> float | None:
        """Return a mean with whatever is missing counted as 0. Ranks and gates use it."""
        return rounded(total / len(self.facts)) if self.facts else None

    def _scorer_figures(self, scorer: ScorerTally) -> ScorerFigures:
        mean = scorer.mean.estimate()
        return {
            "mean": mean.value,
            "interval": mean.interval,
            "measured": scorer.mean.measured,
            "floor": self._floor(scorer.mean.total()),
            "broken": scorer.broken,
            "passed": scorer.passed,
            "judged": scorer.judged,
        }

    def _metric_figures(self, retried: int) -> tuple[dict[str, MetricFigures], dict[str, ClassFigures]]:
        """Return the classification metrics, and the figures of each class."""
        if not self.metrics:
            return {}, {}
        from evalstand.results.metrics import metric_figures, metric_value

        labels = self.labels
        classification = metric_figures(self.metrics, list(labels.answered.values()))
        metrics: dict[str, MetricFigures] = {}
        for name, metric in classification["metrics"].items():
            floor = self._floor((metric["value"] or 0) * labels.attempts)
            if floor is not None and labels.unanswered:
                # A small class that is lost to errors weighs more than its share of the slots.
                floor = min(floor, metric_value(name, list((labels.unanswered | labels.answered).values())))
            measured = 0 if metric["value"] is None else labels.attempts - retried
            metrics[name] = {**metric, "measured": measured, "floor": floor}
        return metrics, classification["by_class"]

    def _damaged(self) -> dict[str, int]:
        """Count the unreadable Attachments, of those that these figures depend on."""
        used = ("case", "output", "scores", "usage") if self.metrics else ("scores", "usage")
        counts = Counter(chain.from_iterable(self.facts.damaged))
        return {name: counts[name] for name in used if counts[name]}


# Repeats


class RepeatsAndFlakes(TypedDict):
    """The part of `FullFigures` that only repeats can give."""

    repeats: list[RepeatFigures]
    flaky_count: int
    flaky_cases: list[str | None]


def repeat_figures(passes: Mean, case_ids: Sequence[str | None]) -> RepeatsAndFlakes:
    """Return pass@k and pass^k for several k, and the cases that both passed and failed."""
    most = max(passes.slots, default=0)
    tries = sorted({k for k in (*_TRIES_REPORTED, most) if k <= most}) if most > 1 else []
    flaky = [
        case_ids[case]
        for case, passed, count in zip(passes.cases, passes.totals, passes.counts, strict=True)
        if 0 < passed < count
    ]
    return {
        "repeats": [_chances_in(k, passes) for k in tries],
        "flaky_count": len(flaky),
        "flaky_cases": flaky[:_MOST_FLAKY_LISTED],
    }


def _chances_in(k: int, passes: Mean) -> RepeatFigures:
    """Return the chance that any, and that all, of k tries pass, over the cases that were tried so often."""
    cases = [(round(passed), count) for passed, count, _ in passes.sums() if count >= k]
    any_passes = [1 - comb(count - passed, k) / comb(count, k) for passed, count in cases]
    all_pass = [comb(passed, k) / comb(count, k) for passed, count in cases]
    return {
        "k": k,
        "cases": len(cases),
        "pass_at_k": rounded(fsum(any_passes) / len(cases)),
        "pass_at_k_interval": rounded_interval(any_passes),
        "pass_hat_k": rounded(fsum(all_pass) / len(cases)),
        "pass_hat_k_interval": rounded_interval(all_pass),
    }


# Latency and cost


def _known(column: Iterable[float]) -> Iterator[float]:
    return filterfalse(isnan, column)


def _latency_figures(facts: Facts) -> LatencyFigures:
    ordered = sorted(_known(facts.latency_ms))
    if not ordered:
        return {"p50": None, "p95": None, "max": None}
    return {
        "p50": round(percentile(ordered, 0.5), 3),
        "p95": round(percentile(ordered, 0.95), 3),
        "max": round(ordered[-1], 3),
    }


class CostFigures(TypedDict):
    """The part of `FullFigures` that is about calls, tokens and cost."""

    input_tokens: int | None
    output_tokens: int | None
    total_cost_usd: float | None
    scorer_cost_usd: float | None
    cost_is_complete: bool
    unpriced_call_count: int
    untraced_call_count: int
    uncached_cost_usd: float | None
    uncached_scorer_cost_usd: float | None
    uncached_unpriced_call_count: int
    model_calls: int
    cache_hits: int
    cache_hit_rate: float | None


def cost_figures(facts: Facts, *, is_whole: bool) -> CostFigures:
    """Add up calls, tokens and cost. A sum that no Attempt knew a part of stays unknown.

    `is_whole` is false when damage may have hidden a call.
    """
    usage = facts.usage.entries
    calls, cache_hits = _count(usage.calls), _count(usage.cache_hits)
    unpriced = _count(usage.unpriced_calls) + _count(usage.untraced_calls)
    spent, uncached = _dollars(usage.cost_usd), _dollars(usage.uncached_cost_usd)
    if spent is None and uncached is not None and not unpriced:
        spent = 0.0  # all that has a price was carried
    return {
        "input_tokens": _tokens(usage.input_tokens),
        "output_tokens": _tokens(usage.output_tokens),
        "total_cost_usd": spent,
        "scorer_cost_usd": _dollars(usage.scorer_cost_usd),
        "cost_is_complete": is_whole and not unpriced,
        "unpriced_call_count": unpriced,
        "untraced_call_count": _count(usage.untraced_calls),
        "uncached_cost_usd": uncached,
        "uncached_scorer_cost_usd": _dollars(usage.uncached_scorer_cost_usd),
        "uncached_unpriced_call_count": _count(usage.uncached_unpriced_calls) + _count(usage.uncached_untraced_calls),
        "model_calls": calls,
        "cache_hits": cache_hits,
        "cache_hit_rate": rounded(cache_hits / calls) if calls else None,
    }


def _count(column: Iterable[float]) -> int:
    return int(sum(_known(column)))


def _tokens(column: Iterable[float]) -> int | None:
    amounts = list(_known(column))
    return int(sum(amounts)) if amounts else None


def _dollars(column: Iterable[float]) -> float | None:
    amounts = list(_known(column))
    return rounded(sum(amounts)) if amounts else None


def with_other_calls(figures: FullFigures, costs: list[float | None]) -> FullFigures:
    """Return a Run's figures with the calls that it paid for outside any Attempt. An unknown cost is None."""
    if not costs:
        return figures
    priced = [cost for cost in costs if cost is not None]
    whole = figures.copy()
    if priced:
        whole["total_cost_usd"] = rounded(sum(priced, figures["total_cost_usd"] or 0))
    whole["cost_is_complete"] &= len(priced) == len(costs)
    whole["unpriced_call_count"] += len(costs) - len(priced)
    whole["model_calls"] += len(costs)
    whole["cache_hit_rate"] = rounded(whole["cache_hits"] / whole["model_calls"])
    return whole


# Slices and distributions


def slice_figures(facts: Facts) -> SlicesByKey:
    """Return the figures for each value of each metadata key that is a way to group the cases."""
    rows_by_name: dict[SliceName, array[int]] = {}
    row_of_each_entry = chain.from_iterable(map(repeat, range(len(facts)), facts.slices.lengths()))
    for name, row in zip(facts.slices.entries.name, row_of_each_entry, strict=True):
        if name not in rows_by_name:
            rows_by_name[name] = array("I")
        rows_by_name[name].append(row)
    figures: SlicesByKey = {}
    for key, values in _values_by_key(rows_by_name).items():
        if SliceName(key, None) not in rows_by_name and can_group(values):
            figures[key] = {
                value: narrowed(Tally(facts.subset(rows_by_name[SliceName(key, value)])).figures, SliceFigures)
                for value in sorted(values, key=naturally)
            }
    return figures


def lacks_slice_values(facts: Facts) -> bool:
    """Return whether a key might group these rows, although the Run that some came from had too many values for it."""
    names = set(facts.slices.entries.name)
    return any(SliceName(key, None) in names and can_group(values) for key, values in _values_by_key(names).items())


def _values_by_key(names: Iterable[SliceName]) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for name in names:
        of_key = values.setdefault(name.key, [])
        if name.value is not None:
            of_key.append(name.value)
    return values


def naturally(name: str) -> list[int | str]:
    """Return a sort key that puts level 2 before level 10."""
    parts = re.split("([0-9]+)", name)  # text and digits in turn
    key: list[int | str] = [int(part) if position % 2 else part.casefold() for position, part in enumerate(parts)]
    return [*key, -1, name]


def distributions(facts: Facts) -> Distributions:
    """Return the histograms of the Attempts' mean scores and latencies."""
    scores: Counter[int] = Counter()
    values = iter(facts.scores.entries.value)
    for kind, score_count in zip(facts.kind, facts.scores.lengths(), strict=True):
        measured = list(_known(islice(values, score_count)))
        if measured and kind != "retried":
            mean = fsum(measured) / len(measured)
            scores[min(int(mean * _SCORE_BINS + 1e-9), _SCORE_BINS - 1)] += 1
    last_edge = len(_LATENCY_EDGES) - 1
    latencies = Counter(bisect_right(_LATENCY_EDGES, each, hi=last_edge) - 1 for each in _known(facts.latency_ms))
    score_bins: list[Bin] = [
        {"from": number / _SCORE_BINS, "to": (number + 1) / _SCORE_BINS, "count": scores[number]}
        for number in range(_SCORE_BINS if scores else 0)
    ]
    latency_bins: list[Bin] = [
        {"from": _LATENCY_EDGES[number], "to": _LATENCY_EDGES[number + 1], "count": latencies[number]}
        for number in range(min(latencies, default=0), max(latencies, default=-1) + 1)
    ]
    return {"score": score_bins, "latency_ms": latency_bins}
