"""The figures of a table of facts. Every view shows these, and calculates none of its own."""

import re
from array import array
from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import field
from functools import cache, cached_property, partial
from itertools import chain, compress, filterfalse, islice, pairwise, repeat
from math import comb, fsum, isnan
from operator import eq, mul
from typing import TYPE_CHECKING, TypedDict

from evalstand.base.classes import quick_dataclass
from evalstand.results.documents import (
    Bin,
    ClassFigures,
    Distributions,
    FullFigures,
    LatencyFigures,
    MetricFigures,
    OptionalFigureFields,
    OptionalScorerFields,
    OptionalShownFields,
    RepeatFigures,
    ScorerFigures,
    ShownFigure,
    SliceFigures,
    SlicesByKey,
    SlotStatus,
    StatusCounts,
    narrowed,
)
from evalstand.results.facts import Facts, PairFact
from evalstand.results.missing import Gap, Readings, Use, gap_of, has_verdict
from evalstand.results.slices import rows_by_slice
from evalstand.results.statistics import Mean, percentile, rounded, rounded_interval

if TYPE_CHECKING:
    from evalstand.results.metrics import ClassifiedCase

STATUS_NAMES = tuple(StatusCounts.__annotations__)  # in the order that they are shown
_TRIES_REPORTED = (1, 2, 3, 5, 10, 25, 100)  # the k of pass@k, beside the most that any case has
_MOST_FLAKY_LISTED = 100
_SCORE_BINS = 10
_LATENCY_EDGES = [0, *(step * 10**power for power in range(8) for step in (1, 2, 5))]  # in milliseconds


def _status_counts(statuses: Iterable[SlotStatus]) -> StatusCounts:
    counts = Counter(statuses)
    by_status: StatusCounts = {
        "pass": counts["pass"],
        "fail": counts["fail"],
        "error": counts["error"],
        "unmeasured": counts["unmeasured"],
        "scored": counts["scored"],
        "not_recorded": counts["not-recorded"],
        "core_invalid": counts["core-invalid"],
    }
    if counts["skipped"]:
        by_status["skipped"] = counts["skipped"]
    return by_status


@quick_dataclass()
class ClassTally:
    """The expected and the given classes of an Eval's cases, by the case's number."""

    answered: "dict[int, ClassifiedCase]" = field(default_factory=dict)
    with_crashes: "dict[int, ClassifiedCase]" = field(default_factory=dict)  # a crash gives an answer that is no class
    attempts: int = 0  # that gave an answer
    crashes: int = 0


class Tally:
    """The readings of a table of facts, and the figures that follow from them.

    `scorers` are listed if no Attempt was scored. A slice lists them in any case, as those of its whole Eval.
    `decided_cases` are those whose unrecorded slots are not needed, by their numbers.
    """

    def __init__(
        self,
        facts: Facts,
        scorers: Iterable[str] = (),
        metrics: Sequence[str] = (),
        *,
        is_slice: bool = False,
        decided_cases: Collection[int] = (),
    ) -> None:
        self.facts = facts
        self.metrics = metrics
        self.decided_cases = decided_cases
        self._fills_slot = facts.fills_slot()
        self._row_of_score = facts.scores.rows()
        self._scores_by_scorer = _places_by_name(facts.scores.entries.scorer)
        self.scorers = list(scorers)
        if self._scores_by_scorer and not is_slice:
            functions = set(filter(self._gives_other_names, self.scorers))
            self.scorers = [name for name in self._scores_by_scorer if name not in functions]
        self._gaps = self._row_gaps()

    def _gives_other_names(self, declared: str) -> bool:
        """Return whether a scorer's own name stands only where it broke, as that of one which returns a dict does."""
        scores, places = self.facts.scores.entries, self._scores_by_scorer.get(declared, ())
        if not places or any(scores.is_skipped[place] or not isnan(scores.value[place]) for place in places):
            return False
        return len(places) < sum(map(bool, self.facts.scores.lengths()))

    def _lost_to_errors(self, name: str) -> int:
        """Count the rows that lack a score where a scorer that gives other names than its own broke."""
        functions = self._scores_by_scorer.keys() - self.scorers
        rows = {self._row_of_score[place] for function in functions for place in self._scores_by_scorer[function]}
        if rows:
            rows.difference_update(map(self._row_of_score.__getitem__, self._scores_by_scorer.get(name, ())))
        return len(rows)

    def _row_gaps(self) -> bytes:
        """Return, for each row, why it lacks whichever values it lacks."""
        facts = self.facts
        has_skip = bytearray(len(facts))
        for row in compress(self._row_of_score, facts.scores.entries.is_skipped):
            has_skip[row] = True
        is_decided = map(self.decided_cases.__contains__, facts.case) if self.decided_cases else repeat(False)
        return bytes(map(_row_gap, facts.status, facts.broken_scorers, has_skip, is_decided))

    @cached_property
    def not_needed(self) -> int:
        """How many slots a decision left out."""
        return self._gaps.count(Gap.NOT_NEEDED)

    def _readings(self, values: Iterable[float], gaps: Iterable[int]) -> Readings:
        return Readings(self.facts.case, self._fills_slot, array("d", values), bytes(gaps))

    @cached_property
    def has_verdicts(self) -> bool:
        return "pass" in self.facts.status or "fail" in self.facts.status

    @cached_property
    def has_only_values(self) -> bool:
        """Whether it has scores but no verdict, so that there is no pass rate for a crash to count in."""
        return not self.has_verdicts and "scored" in self.facts.status

    @cached_property
    def passes(self) -> Readings:
        """1 for a pass and 0 for a fail."""
        return self._verdicts(self.facts.broken_scorers)

    @cached_property
    def passes_despite_broken_scorers(self) -> Readings:
        """The same, by the verdicts of whichever scorers did not break."""
        return self._verdicts(repeat(0))

    def _verdicts(self, broken_scorers: Iterable[int]) -> Readings:
        is_judged = bytes(map(_is_judged, self.facts.status, broken_scorers))
        is_pass = list(map("pass".__eq__, self.facts.status))
        if 0 not in is_judged:
            return self._readings(is_pass, bytes([Gap.NONE]) * len(is_pass))
        gaps = [Gap.NONE if judged else gap for gap, judged in zip(self._gaps, is_judged, strict=True)]
        return self._readings(list(map(mul, is_pass, is_judged)), gaps)

    def is_rival_in(self, scorer: str) -> bool:
        """Return whether these are the very outputs that a scorer compares others with."""
        return any(pair.is_rival for pair in self._pairs_of(scorer))

    def _pairs_of(self, scorer: str) -> list[PairFact]:
        places = self._scores_by_scorer.get(scorer, ())
        return list(filter(None, map(self.facts.scores.entries.pair.__getitem__, places)))

    def of_scorer(self, name: str) -> Readings:
        """Return one scorer's values. They stand even where another scorer broke."""
        scores, row_of_score = self.facts.scores.entries, self._row_of_score
        places = self._scores_by_scorer.get(name, ())
        is_only_scorer = len(places) == len(row_of_score) == len(self.facts)
        if is_only_scorer and not isnan(sum(scores.value)) and all(map(eq, row_of_score, places)):  # of every row
            return self._readings(scores.value, bytes([Gap.NONE]) * len(places))
        values, gaps = array("d", [0]) * len(self.facts), bytearray(self._gaps)
        for place in places:
            row, value = row_of_score[place], scores.value[place]
            if isnan(value):
                gaps[row] = Gap.SKIPPED if scores.is_skipped[place] else Gap.UNMEASURED
            else:
                values[row], gaps[row] = value, Gap.NONE
        return self._readings(values, gaps)

    @cached_property
    def values(self) -> Readings:
        """Each Attempt's mean over its scorers. Where one broke there is none, and a gate counts that one as 0."""
        if len(self.scorers) == 1:
            return self.of_scorer(self.scorers[0])
        values, gaps = array("d", [0]) * len(self.facts), bytearray(self._gaps)
        for row, (measured, broken) in enumerate(zip(self._measured(), self.facts.broken_scorers, strict=True)):
            if measured:
                values[row] = sum(measured) / (len(measured) + broken)
                gaps[row] = Gap.UNMEASURED if broken else Gap.NONE
        return self._readings(values, gaps)

    def _measured(self) -> Iterator[list[float]]:
        """Yield the values that each row's scorers gave."""
        values = iter(self.facts.scores.entries.value)
        return (list(_known(islice(values, count))) for count in self.facts.scores.lengths())

    def _every_value(self) -> Mean:
        """Return the mean in which each score counts once, so that a case with more scores weighs more."""
        if len(self.scorers) == 1:
            return self.values.mean(Use.COMPLETED)
        mean = Mean()
        for case, measured, slots in zip(self.facts.case, self._measured(), self._fills_slot, strict=True):
            if measured:
                mean.add(case, sum(measured), len(measured), slots)
        return mean

    @cached_property
    def errors(self) -> Mean:
        """The share of each recorded case's repeats that crashed or had a broken scorer."""
        pairs = zip(self.facts.status, self.facts.broken_scorers, strict=True)
        if not any(self.facts.broken_scorers):
            return self.crashes
        return self._share_of_recorded(status == "error" or broken > 0 for status, broken in pairs)

    @cached_property
    def crashes(self) -> Mean:
        """The share of each recorded case's repeats that crashed."""
        return self._share_of_recorded(map("error".__eq__, self.facts.status))

    def _share_of_recorded(self, rows: Iterable[bool]) -> Mean:
        return self._mean_without(rows, (Gap.UNFINISHED, Gap.NOT_NEEDED))

    def _mean_without(self, values: Iterable[float], left_out: tuple[Gap, ...]) -> Mean:
        """Return the mean of a value of each row, over the slots that have none of some gaps."""
        is_kept = self._fills_slot
        if any(gap in self._gaps for gap in left_out):
            is_kept = bytes(slots and gap not in left_out for slots, gap in zip(is_kept, self._gaps, strict=True))
        return Mean.of_rows(is_kept, self.facts.case, array("d", list(values)), is_kept)

    def _cost_per_case(self, costs: "array[float]") -> float | None:
        """Return the mean cost of one try of a case. A crash is left out, since giving up early is no saving."""
        if not costs or any("usage" in names for names in self.facts.damaged):
            return None
        entries = iter(costs)
        by_row = (next(entries) if count else 0.0 for count in self.facts.usage.lengths())
        mean = self._mean_without(by_row, (Gap.CRASHED, Gap.UNFINISHED, Gap.NOT_NEEDED))
        total = fsum(total / count for total, count, _ in mean.sums())
        return None if isnan(total) or not mean.cases else rounded(total / len(mean.cases))

    @cached_property
    def classes(self) -> ClassTally:
        from evalstand.results.metrics import ClassifiedCase

        def add(cases: dict[int, ClassifiedCase], case: int, expected: str, given: str) -> None:
            earlier = cases[case].given if case in cases else ()
            cases[case] = ClassifiedCase(expected, (*earlier, given))

        tally = ClassTally()
        for case, classes, gap in zip(self.facts.case, self.facts.classes, self._gaps, strict=True):
            if classes and classes.given is not None:
                add(tally.answered, case, classes.expected, classes.given)
                add(tally.with_crashes, case, classes.expected, classes.given)
                tally.attempts += 1
            elif classes and gap == Gap.CRASHED:
                add(tally.with_crashes, case, classes.expected, "")
                tally.crashes += 1
        return tally

    @cached_property
    def figures(self) -> FullFigures:
        """All the figures. docs/numbers.md defines them."""
        facts, usage = self.facts, self.facts.usage.entries
        counts = _status_counts(compress(facts.status, self._fills_slot))
        kinds = Counter(facts.kind)
        expected = len(facts) - kinds["retried"]
        passes, values = self.passes.mean(Use.COMPLETED), self._every_value()
        shown_rate = _shown(self.passes)
        if self.has_only_values:
            shown_rate |= {"value": None, "interval": None, "measured": 0}
        repeats = repeats_with_crashes = repeat_figures(passes, facts.case_ids)
        if counts["error"] and self.has_verdicts:
            repeats_with_crashes = repeat_figures(self.passes.mean(Use.HEADLINE), facts.case_ids)
        by_scorer = {name: self._scorer_figures(name) for name in self.scorers}
        metrics, by_class = self._metric_figures(expected - self.not_needed)
        damaged = self._damaged()
        optional: OptionalFigureFields = {"not_needed": self.not_needed} if self.not_needed else {}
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
            "pass_rate": passes.value(),
            "pass_rate_interval": passes.estimate().interval,
            "pass_rate_measured": passes.measured,
            "pass_rate_floor": self.passes.mean(Use.GATE).value(),
            "mean_score": values.value(),
            "mean_score_interval": values.estimate().interval,
            "mean_score_measured": values.measured,
            "mean_score_floor": self.values.mean(Use.GATE).value(),
            "headline": {"pass_rate": shown_rate, "mean_score": _shown(self.values)},
            "pass_count": round(passes.total()),
            "error_rate": self.errors.value(),
            "mean_scores_by_scorer": {name: each["mean"] for name, each in by_scorer.items() if each["measured"]},
            "by_scorer": by_scorer,
            "metrics": metrics,
            "by_class": by_class,
            **repeats,
            "repeats_with_crashes": repeats_with_crashes["repeats"],
            "latency_ms": _latency_figures(facts),
            "cached_latency_count": sum(facts.has_cached_latency),
            **cost_figures(facts, is_whole="usage" not in damaged and not counts["core_invalid"]),
            "cost_per_case_usd": None if all(usage.is_all_evaluation) else self._cost_per_case(usage.system_cost_usd),
            "evaluation_cost_per_case_usd": self._cost_per_case(usage.evaluation_cost_usd),
            "damaged": damaged,
            **optional,
        }

    def _scorer_figures(self, name: str) -> ScorerFigures:
        readings = self.values if len(self.scorers) == 1 else self.of_scorer(name)
        scores, places = self.facts.scores.entries, self._scores_by_scorer.get(name, ())
        verdicts = Counter(map(scores.passed.__getitem__, places))
        completed = readings.mean(Use.COMPLETED)
        errors = len(places) - sum(completed.counts) - sum(map(scores.is_skipped.__getitem__, places))
        of_pairs: OptionalScorerFields = {}
        if pairs := [pair for pair in self._pairs_of(name) if not pair.is_rival]:
            from evalstand.results.preferences import preference_figures

            of_pairs = preference_figures(pairs, _shown(readings))
        return {
            "mean": completed.value(),
            "interval": completed.estimate().interval,
            "measured": completed.measured,
            "floor": readings.mean(Use.GATE).value(),
            "broken": errors + self._lost_to_errors(name),
            "passed": verdicts[True],
            "judged": verdicts[True] + verdicts[False],
            "skipped": readings.slots_with(Gap.SKIPPED),
            "headline": _shown(readings),
            "is_judge": any(map(scores.judge_model.__getitem__, places)),
            **of_pairs,
        }

    def _metric_figures(self, expected: int) -> tuple[dict[str, MetricFigures], dict[str, ClassFigures]]:
        """Return the classification metrics, and the figures of each class."""
        if not self.metrics:
            return {}, {}
        from evalstand.results.metrics import metric_figures

        classes, rows = self.classes, len(self.facts) - self.not_needed
        completed = metric_figures(self.metrics, list(classes.answered.values()))
        shown = metric_figures(self.metrics, list(classes.with_crashes.values())) if classes.crashes else completed
        answered = classes.attempts - (rows - expected)  # a retried failure fills no slot
        metrics: dict[str, MetricFigures] = {}
        for name, metric in completed["metrics"].items():
            headline = shown["metrics"][name]
            # A small class that is lost to crashes weighs more than its share of the slots, so the lower one counts.
            floor = min((metric["value"] or 0) * classes.attempts / (rows or 1), headline["value"] or 0)
            metrics[name] = {
                **metric,
                "measured": 0 if metric["value"] is None else answered,
                "floor": rounded(floor) if rows else None,
                "headline": {
                    **headline,
                    "measured": 0 if headline["value"] is None else answered + classes.crashes,
                    "crashed": classes.crashes,
                    "expected": expected,
                    **_stopped_early(self.not_needed),
                },
            }
        return metrics, completed["by_class"]

    def _damaged(self) -> dict[str, int]:
        """Count the unreadable Attachments, of those that these figures depend on."""
        used = ("case", "output", "scores", "usage") if self.metrics else ("scores", "usage")
        counts = Counter(chain.from_iterable(self.facts.damaged))
        return {name: counts[name] for name in used if counts[name]}


def _places_by_name(names: list[str]) -> dict[str, Sequence[int]]:
    """Return where each name is in a list, in the order that they first appear."""
    if names and names.count(names[0]) == len(names):
        return {names[0]: range(len(names))}
    places: dict[str, array[int]] = {name: array("I") for name in dict.fromkeys(names)}
    for place, name in enumerate(names):
        places[name].append(place)
    return dict(places)


# These two are asked of every row, and have few answers.


@cache
def _row_gap(status: str, broken_scorers: int, has_skip: int, is_decided: bool) -> Gap:
    return gap_of(status, has_broken_scorer=broken_scorers > 0, has_skip=bool(has_skip), is_decided=is_decided)


@cache
def _is_judged(status: str, broken_scorers: int) -> bool:
    return has_verdict(status, has_broken_scorer=broken_scorers > 0)


def _shown(readings: Readings) -> ShownFigure:
    mean, not_needed = readings.mean(Use.HEADLINE), readings.slots_with(Gap.NOT_NEEDED)
    return {
        "value": mean.value(),
        "interval": mean.estimate().interval,
        "measured": mean.measured,
        "crashed": readings.slots_with(Gap.CRASHED),
        "expected": sum(readings.fills_slot) - readings.slots_with(Gap.SKIPPED) - not_needed,
        **_stopped_early(not_needed),
    }


def _stopped_early(not_needed: int) -> OptionalShownFields:
    return {"stopped_early": True} if not_needed else {}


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
    cut_off_reply_count: int | None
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
        "input_tokens": _known_count(usage.input_tokens),
        "output_tokens": _known_count(usage.output_tokens),
        "total_cost_usd": spent,
        "scorer_cost_usd": _dollars(usage.scorer_cost_usd),
        "cost_is_complete": is_whole and not unpriced,
        "unpriced_call_count": unpriced,
        "untraced_call_count": _count(usage.untraced_calls),
        "cut_off_reply_count": _known_count(usage.cut_off_replies),
        "uncached_cost_usd": uncached,
        "uncached_scorer_cost_usd": _dollars(usage.uncached_scorer_cost_usd),
        "uncached_unpriced_call_count": _count(usage.uncached_unpriced_calls) + _count(usage.uncached_untraced_calls),
        "model_calls": calls,
        "cache_hits": cache_hits,
        "cache_hit_rate": rounded(cache_hits / calls) if calls else None,
    }


def _count(column: Iterable[float]) -> int:
    return int(sum(_known(column)))


def _known_count(column: Iterable[float]) -> int | None:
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


def slice_figures(whole: Tally) -> SlicesByKey:
    """Return the figures for each value of each metadata key that is a way to group the cases."""
    figures: SlicesByKey = {}
    for key, rows in rows_by_slice(whole.facts).items():
        figures[key] = {}
        for value in sorted(rows, key=naturally):
            part = whole.facts.subset(rows[value])
            tally = Tally(part, whole.scorers, is_slice=True, decided_cases=whole.decided_cases)
            figures[key][value] = narrowed(tally.figures, SliceFigures)
    return figures


def naturally(name: str) -> list[int | str]:
    """Return a sort key that puts level 2 before level 10."""
    parts = re.split("([0-9]+)", name)  # text and digits in turn
    key: list[int | str] = [int(part) if position % 2 else part.casefold() for position, part in enumerate(parts)]
    return [*key, -1, name]


def distributions(facts: Facts) -> Distributions:
    """Return the histograms of the Attempts' mean scores and latencies."""
    values, ends = facts.scores.entries.value, facts.scores.ends
    scores: Counter[int] = Counter()
    # Most rows have the same few sets of values. They are counted as bytes, since NaN equals nothing.
    data, size = values.tobytes(), values.itemsize
    alike = Counter([data[start * size : stop * size] for start, stop in compress(pairwise(ends), facts.fills_slot())])
    for row_data, count in alike.items():
        if measured := list(_known(array("d", row_data))):
            mean = fsum(measured) / len(measured)
            scores[min(int(mean * _SCORE_BINS + 1e-9), _SCORE_BINS - 1)] += count
    bounds = _LATENCY_EDGES[1:-1]  # the first and the last bin are open
    latencies = Counter(map(partial(bisect_right, bounds), _known(facts.latency_ms)))
    score_bins: list[Bin] = [
        {"from": number / _SCORE_BINS, "to": (number + 1) / _SCORE_BINS, "count": scores[number]}
        for number in range(_SCORE_BINS if scores else 0)
    ]
    latency_bins: list[Bin] = [
        {"from": _LATENCY_EDGES[number], "to": _LATENCY_EDGES[number + 1], "count": latencies[number]}
        for number in range(min(latencies, default=0), max(latencies, default=-1) + 1)
    ]
    return {"score": score_bins, "latency_ms": latency_bins}
