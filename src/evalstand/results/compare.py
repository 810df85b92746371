"""Two Samples, paired case by case: which cases were fixed or broken, and whether that is more than chance."""

from array import array
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import compress, count
from math import fsum
from operator import itemgetter, mul, ne, truediv
from typing import Any, NamedTuple

from evalstand.record.catalog import Catalog
from evalstand.record.reader import SlotReader
from evalstand.results.changes import changed_conditions
from evalstand.results.documents import (
    ChangedCase,
    ChangedJudge,
    ComparedSide,
    Comparison,
    EvalComparison,
    FullFigures,
    Headline,
    MeasureDifference,
    MetricDifference,
    MovedFigure,
    OptionalComparisonFields,
    PairedFigures,
    SideFigures,
)
from evalstand.results.edits import edited_fields
from evalstand.results.facts import FactReader, Facts
from evalstand.results.figures import naturally
from evalstand.results.history import RunPair
from evalstand.results.measures import measure_difference, own_metric_differences
from evalstand.results.metrics import metric_differences
from evalstand.results.missing import Use
from evalstand.results.paired_values import PairedValues, Stop, correct_for_number, stop_of
from evalstand.results.pairing import Pairing, pair_cases
from evalstand.results.sample import EvalSample, Sample, about_experiment, iso_time, run_sample
from evalstand.results.slices import cases_by_slice
from evalstand.results.statistics import (
    NO_CHANGE,
    CaseSums,
    Mean,
    UnevenCase,
    rounded,
)

_NOTABLE_MOVE = 0.1  # a figure that moves this far is named, even if that could be chance


class ComparedEval(NamedTuple):
    """One Eval's part of a comparison, with the values that the test over all Evals needs."""

    document: EvalComparison
    headline: PairedValues


def compare_eval(a: EvalSample, b: EvalSample, use: Use = Use.HEADLINE) -> ComparedEval:
    pair = EvalPair(a, b, use)
    return ComparedEval(pair.comparison(), pair.headline)


def compare(a: Sample, b: Sample, use: Use = Use.HEADLINE) -> Comparison:
    """Compare B with A. `use` is for B alone: what a baseline did not measure must not count in B's favour."""
    evals = {name: compare_eval(a.evals[name], b.evals[name], use) for name in a.evals if name in b.evals}
    return whole_comparison(a, b, evals)


def whole_comparison(a: Sample, b: Sample, evals: Mapping[str, ComparedEval]) -> Comparison:
    """Return the comparison of two Samples, given that of each Eval that both have."""
    by_eval = {name: each.document for name, each in evals.items()}
    bases = [RunPair(a.evals[name].basis, b.evals[name].basis) for name in a.evals if name in b.evals]
    of_all_evals = PairedValues()
    for each in evals.values():
        of_all_evals.extend(each.headline)
    return {
        "a": _compared_side(a),
        "b": _compared_side(b),
        **of_all_evals.figures(),
        "by_eval": by_eval,
        "evals_only_a": [name for name in a.evals if name not in b.evals],
        "evals_only_b": [name for name in b.evals if name not in a.evals],
        "changed": changed_conditions(a.runs[0].header, b.runs[0].header, bases),
    }


def compare_runs(catalog: Catalog, a: str, b: str) -> Comparison:
    """Compare two Runs by their names."""
    with SlotReader(catalog) as slots:
        reader = FactReader(slots, with_slices=True)
        return compare(run_sample(reader, catalog.find(a)), run_sample(reader, catalog.find(b)))


def _compared_side(sample: Sample) -> ComparedSide:
    newest = sample.runs[0].header
    return {
        **about_experiment(newest),
        "runs": [run.id for run in sample.runs],
        "note": newest.note,
        "started_at": iso_time(newest.started_at),
        "git_sha": newest.git_sha,
        "git_dirty": newest.git_dirty,
        "stale_because": sample.stale_because,
    }


def _changed_judges(a: Facts, b: Facts) -> list[ChangedJudge]:
    """Return the scorers that a model judged on both sides, and not the same model."""
    in_a, in_b = judge_models(a), judge_models(b)
    return [
        {"scorer": scorer, "a": models, "b": in_b[scorer]}
        for scorer, models in in_a.items()
        if in_b.get(scorer, models) != models
    ]


def judge_models(facts: Facts) -> dict[str, list[str]]:
    """Return the models that gave each judge's values, in order of name. With no prefix, a name is OpenAI's."""
    scores = facts.scores.entries
    judged = set(compress(zip(scores.scorer, scores.judge_model, strict=True), scores.judge_model))
    models: dict[str, list[str]] = {}
    for scorer, model in sorted({(scorer, model.removeprefix("openai/")) for scorer, model in judged}):
        models.setdefault(scorer, []).append(model)
    return models


class EvalPair:
    """One Eval on both sides. It is judged by its pass rate, unless a side's scorers give only values."""

    def __init__(self, a: EvalSample, b: EvalSample, b_use: Use) -> None:
        self._a, self._b, self._b_use = a, b, b_use
        self._pairing = pair_cases(a.facts, b.facts)
        self._stop = stop_of(a, b)
        self.measure: Headline = "mean_score" if a.tally.has_only_values or b.tally.has_only_values else "pass_rate"
        self._a_crashes, self._b_crashes = self._sums(a.tally.crashes, b.tally.crashes)

    @cached_property
    def headline(self) -> PairedValues:
        values = self._headline_values(self.measure, Use.HEADLINE, self._b_use)
        values.stop = self._stop
        return values

    def comparison(self) -> EvalComparison:
        headline, pairing = self.headline, self._pairing
        figures, by_scorer, metrics = headline.figures(), self._by_scorer(), self._metrics()
        return {
            "measure": self.measure,
            **figures,
            "a_runs": self._a.run_ids,
            "b_runs": self._b.run_ids,
            "without_crashes": self._without_crashes(),
            "new_error_rate": self._new_error_rate(),
            "moved": _moved_figures(figures, by_scorer, metrics),
            "by_scorer": by_scorer,
            "metrics": metrics,
            "figures": {"a": _side_figures(self._a.tally.figures), "b": _side_figures(self._b.tally.figures)},
            "broken_cases": list(map(self._changed_case, headline.broken())),
            "fixed_cases": list(map(self._changed_case, headline.fixed())),
            "changed_judges": _changed_judges(self._a.facts, self._b.facts),
            "edited": pairing.edited,
            "only_a": pairing.only_a,
            "only_b": pairing.only_b,
            "unmeasured": [str(self._b.facts.case_ids[case]) for case in self._unmeasured()],
            **self._optional_fields(),
        }

    def moved_scorers(self, headline: PairedFigures) -> list[MovedFigure]:
        """Return the scorers whose change the headline hides, without the cost of a whole comparison."""
        return _moved_figures(headline, self._by_scorer(), {})

    def _optional_fields(self) -> OptionalComparisonFields:
        fields: OptionalComparisonFields = {}
        if self.measures:
            fields["measures"] = self.measures
        if self.own_metrics:
            fields["own_metrics"] = self.own_metrics
        if self._pairing.edited:
            fields["edited_fields"] = edited_fields(self._a, self._b, self._pairing.edited)
        if slices := self._slices():
            fields["slices"] = slices
        return fields

    def _slices(self) -> dict[str, dict[str, PairedFigures]]:
        """Compare each slice of the keys that group the paired cases: most of whose values are of more than one."""
        by_key = cases_by_slice(self._b.facts)
        positions = {case: at for at, case in enumerate(self.headline.b_cases)} if by_key else {}
        slices = {}
        for key, by_value in by_key.items():
            parts = {
                value: sorted(map(positions.__getitem__, positions.keys() & by_value[value])) for value in by_value
            }
            values = sorted(filter(parts.__getitem__, parts), key=naturally)
            if len(values) > 1 and 2 * sum(len(part) > 1 for part in parts.values()) >= len(values):
                slices[key] = {value: self._part_of_headline(parts[value]).figures() for value in values}
        correct_for_number(tested for by_value in slices.values() for tested in by_value.values())
        return slices

    def _part_of_headline(self, positions: Sequence[int]) -> PairedValues:
        headline = self.headline
        pairing = Pairing(_taken(headline.a_cases, positions), _taken(headline.b_cases, positions))
        return self._paired_values(*self._headline_sums, are_verdicts=self.measure == "pass_rate", pairing=pairing)

    @cached_property
    def _headline_sums(self) -> tuple[CaseSums, CaseSums]:
        return self._sums_of(self.measure, Use.HEADLINE, self._b_use)

    @cached_property
    def measures(self) -> dict[str, MeasureDifference]:
        names = [name for name in self._b.basis.eval.measures if name in self._a.basis.eval.measures]
        differences = {name: measure_difference(self._a, self._b, name, self._pairing) for name in names}
        return {name: difference for name, difference in differences.items() if difference}

    @cached_property
    def own_metrics(self) -> dict[str, MeasureDifference]:
        return own_metric_differences(self._a, self._b, len(self._pairing.in_b))

    def _unmeasured(self) -> list[int]:
        """Return B's number of each paired case that lacks a value, unless a decision made it needless."""
        if len(self.headline.b) == len(self._pairing.in_b):
            return []
        measured = set(self.headline.b_cases)
        return sorted(
            in_b
            for in_a, in_b in self._pairing
            if in_b not in measured and not self._a.was_spared(in_a) and not self._b.was_spared(in_b)
        )

    def change_of(self, figure: str) -> float | None:
        """Return B minus A in a scorer, a metric, the pass rate or the mean score, or None with no shared case."""
        if figure in self._b.tally.scorers:
            return self._of_scorer(figure)["delta"]
        if figure in self._b.tally.metrics:
            metric = self._metrics().get(figure)
            return metric["delta"] if metric else None
        measure: Headline = "pass_rate" if figure == "pass_rate" else "mean_score"
        return self._headline_values(measure, Use.HEADLINE, self._b_use).figures()["delta"]

    def shared_sides(self) -> tuple[EvalSample, EvalSample]:
        """Return A and B with only the cases that both have."""
        a_slots, b_slots = self._a.case_counts.slots, self._b.case_counts.slots
        both = [(in_a, in_b) for in_a, in_b in self._pairing if a_slots[in_a] and b_slots[in_b]]

        def only(side: EvalSample, cases: set[int]) -> EvalSample:
            return side.part([row for row, case in enumerate(side.facts.case) if case in cases])

        return only(self._a, {in_a for in_a, _ in both}), only(self._b, {in_b for _, in_b in both})

    def _sums(self, in_a: Mean, in_b: Mean) -> tuple[CaseSums, CaseSums]:
        return in_a.by_case(len(self._a.facts.case_ids)), in_b.by_case(len(self._b.facts.case_ids))

    def _headline_values(self, measure: Headline, a_use: Use, b_use: Use) -> PairedValues:
        return self._paired_values(*self._sums_of(measure, a_use, b_use), are_verdicts=measure == "pass_rate")

    def _sums_of(self, measure: Headline, a_use: Use, b_use: Use) -> tuple[CaseSums, CaseSums]:
        a, b = self._a.tally, self._b.tally
        if measure == "mean_score":
            return self._sums(a.values.mean(a_use), b.values.mean(b_use))
        sums = self._sums(a.passes.mean(a_use), b.passes.mean(b_use))
        if b_use is Use.GATE and any(a.facts.broken_scorers):
            sums = self._with_other_verdicts(*sums)
        return sums

    def _with_other_verdicts(self, a: CaseSums, b: CaseSums) -> tuple[CaseSums, CaseSums]:
        """Use the other scorers' verdicts on both sides for each case that the baseline could not measure in full.

        If such a case were left out, it could go from pass to fail unseen by the gate.
        """
        a, b = (CaseSums(side.totals[:], side.counts[:]) for side in (a, b))
        a_others, b_others = self._sums(
            self._a.tally.passes_despite_broken_scorers.mean(Use.HEADLINE),
            self._b.tally.passes_despite_broken_scorers.mean(Use.GATE),
        )
        for in_a, in_b in self._pairing:
            if a_others.counts[in_a] > a.counts[in_a]:
                a.totals[in_a], a.counts[in_a] = a_others.totals[in_a], a_others.counts[in_a]
                b.totals[in_b], b.counts[in_b] = b_others.totals[in_b], b_others.counts[in_b]
        return a, b

    def _paired_values(
        self, a: CaseSums, b: CaseSums, *, are_verdicts: bool, pairing: Pairing | None = None
    ) -> PairedValues:
        """Return each paired case's mean on both sides. It goes column by column, since there may be a million."""
        in_a, in_b = (pairing or self._pairing).in_a, (pairing or self._pairing).in_b
        if pairing is None and (0 in a.counts or 0 in b.counts):  # a part that is given has values on both sides
            has_both = list(map(mul, _taken(a.counts, in_a), _taken(b.counts, in_b)))
            in_a, in_b = list(compress(in_a, has_both)), list(compress(in_b, has_both))
        a_counts, b_counts = _taken(a.counts, in_a), _taken(b.counts, in_b)
        are_single = a_counts.count(1) == b_counts.count(1) == len(in_a)
        values = PairedValues()
        values.stop = self._stop and Stop(self._stop.comparisons)  # the decision was about the headline alone
        values.a_cases, values.b_cases = array("I", in_a), array("I", in_b)
        values.a, values.b = array("d", _taken(a.totals, in_a)), array("d", _taken(b.totals, in_b))
        if not are_single:
            values.a, values.b = (
                array("d", map(truediv, values.a, a_counts)),
                array("d", map(truediv, values.b, b_counts)),
            )
        values.a_weights, values.b_weights = _weights(self._a, in_a), _weights(self._b, in_b)
        values.are_verdicts = not in_a or (are_verdicts and are_single)
        for at in values.changed:
            more_crashes = self._b_crashes.mean(in_b[at]) - self._a_crashes.mean(in_a[at])
            values.broken_by_crash += values.b[at] < values.a[at] and more_crashes > 0
            values.fixed_from_crash += values.b[at] > values.a[at] and more_crashes < 0
        a_slots, b_slots = self._a.case_counts.slots, self._b.case_counts.slots
        if are_verdicts and self._has_repeats:
            uneven = compress(count(), map(ne, _taken(a_slots, in_a), _taken(b_slots, in_b)))
            values.uneven = [UnevenCase(values.a[at], a_counts[at], values.b[at], b_counts[at]) for at in uneven]
        return values

    @cached_property
    def _has_repeats(self) -> bool:
        return any(side.case_counts.slots.count(1) < len(side.case_counts.slots) for side in (self._a, self._b))

    def _without_crashes(self) -> PairedFigures | None:
        if not any(self._a_crashes.totals) and not any(self._b_crashes.totals):
            return None
        figures = self._headline_values(self.measure, Use.COMPLETED, Use.COMPLETED).figures()
        figures["broken_by_crash"] = figures["fixed_from_crash"] = 0
        return figures

    def _new_error_rate(self) -> float | None:
        """Return the share of B's recorded cases that met an error, less what each of them met in A."""
        errors = self._b.tally.errors
        if not errors.cases:
            return None
        a, b = self._sums(self._a.tally.errors, errors)
        if not any(errors.totals):
            return 0.0
        not_new = fsum(min(a.mean(in_a), b.mean(in_b)) for in_a, in_b in self._pairing if b.totals[in_b])
        return rounded((fsum(total / count for total, count, _ in errors.sums()) - not_new) / len(errors.cases))

    def _by_scorer(self) -> dict[str, PairedFigures]:
        """Compare the scorers that both sides have. A side on which every task crashed has all of the other's."""
        a, b = self._a.tally, self._b.tally
        names = [name for name in a.scorers if name in b.scorers]
        if not a.facts.scores.entries.scorer or not b.facts.scores.entries.scorer:
            names = a.scorers if a.facts.scores.entries.scorer else b.scorers
        by_scorer = {name: self._of_scorer(name) for name in names}
        correct_for_number(by_scorer.values())
        return by_scorer

    def _of_scorer(self, name: str) -> PairedFigures:
        a = self._a.tally.of_scorer(name).mean(Use.HEADLINE)
        b = self._b.tally.of_scorer(name).mean(self._b_use)
        values = self._paired_values(*self._sums(a, b), are_verdicts={*a.totals, *b.totals} <= {0, 1})
        if self._stop and (values.a, values.b) == (self.headline.a, self.headline.b):
            values.stop = self._stop
        return values.figures()

    def _metrics(self) -> dict[str, MetricDifference]:
        """Compare the metrics that both sides have, over the cases that both answered or crashed on."""
        names = [name for name in self._b.tally.metrics if name in self._a.tally.metrics]
        if not names:
            return {}
        a, b = self._a.tally.classes.with_crashes, self._b.tally.classes.with_crashes
        both = [(in_a, in_b) for in_a, in_b in self._pairing if in_a in a and in_b in b]
        return metric_differences(names, [a[in_a] for in_a, _ in both], [b[in_b] for _, in_b in both])

    def _changed_case(self, position: int) -> ChangedCase:
        values = self.headline
        a, b = self._a.shown_attempt(values.a_cases[position]), self._b.shown_attempt(values.b_cases[position])
        return {
            "case_id": self._b.facts.case_ids[values.b_cases[position]],
            "a": rounded(values.a[position]),
            "a_status": a.status if a else "not-recorded",
            "a_locator": str(a.locator) if a else None,
            "a_place": (a.run_id, a.ordinal) if a else None,
            "b": rounded(values.b[position]),
            "b_status": b.status if b else "not-recorded",
            "b_locator": str(b.locator) if b else None,
            "b_place": (b.run_id, b.ordinal) if b else None,
        }


def _taken(column: "array[Any]", cases: Sequence[int]) -> Sequence[Any]:
    """Return a column's values for some cases."""
    if cases == range(len(column)):
        return column
    return itemgetter(*cases)(column) if len(cases) > 1 else [column[case] for case in cases]


def _weights(side: EvalSample, cases: Sequence[int]) -> "array[float]":
    """Return each case's tries for each of its slots, which is above 1 where failures were retried."""
    slots, tries, _ = side.case_counts
    if tries == slots:
        return array("d", [1]) * len(cases)
    return array("d", map(truediv, _taken(tries, cases), _taken(slots, cases)))


def _moved_figures(
    headline: PairedFigures, by_scorer: dict[str, PairedFigures], metrics: dict[str, MetricDifference]
) -> list[MovedFigure]:
    """Return the scorers and metrics whose change the headline would hide, the largest first.

    That is any change beside a headline that has none, and otherwise one that is large or more than chance.
    """
    is_still = not headline["fixed"] and not headline["broken"]
    moved: list[MovedFigure] = []

    def consider(name: str, a: float | None, b: float | None, *, is_sure: bool) -> None:
        if a is None or b is None or abs(b - a) <= NO_CHANGE or (a, b) == (headline["a_value"], headline["b_value"]):
            return
        if is_still or is_sure or abs(b - a) >= _NOTABLE_MOVE:
            moved.append({"name": name, "a_value": a, "b_value": b})

    for name, tested in by_scorer.items():
        consider(name, tested["a_value"], tested["b_value"], is_sure=tested["adjusted_verdict"] != "inconclusive")
    for name, metric in metrics.items():
        low, high = metric["interval"]
        consider(name, metric["a"], metric["b"], is_sure=low > 0 or high < 0)
    return sorted(moved, key=lambda each: -abs(each["b_value"] - each["a_value"]))


def _side_figures(figures: FullFigures) -> SideFigures:
    return {
        "pass_rate": figures["pass_rate"],
        "mean_score": figures["mean_score"],
        "latency_ms": figures["latency_ms"],
        "cached_latency_count": figures["cached_latency_count"],
        "uncached_cost_usd": figures["uncached_cost_usd"],
        "uncached_unpriced_call_count": figures["uncached_unpriced_call_count"],
        "cost_per_case_usd": figures["cost_per_case_usd"],
        "evaluation_cost_per_case_usd": figures["evaluation_cost_per_case_usd"],
        "expected": figures["expected"],
        "crashed": figures["counts"]["error"],
    }
