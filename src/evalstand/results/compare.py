"""Two Samples, paired case by case: which cases were fixed or broken, and whether that is more than chance."""

import re
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from math import fsum
from operator import sub
from typing import Any

from evalstand.record.catalog import Catalog
from evalstand.record.reader import SlotReader
from evalstand.results.documents import (
    ChangedCase,
    ChangedConditions,
    ComparedSide,
    Comparison,
    EvalComparison,
    FullFigures,
    MetricDifference,
    PairedFigures,
    SideFigures,
)
from evalstand.results.facts import FactReader, Facts
from evalstand.results.metrics import metric_differences
from evalstand.results.sample import EvalSample, Sample, run_sample
from evalstand.results.statistics import (
    NO_CHANGE,
    CaseSums,
    Mean,
    PairedTest,
    UnevenCase,
    chance_error,
    mcnemar,
    paired_t,
    rounded,
    sign_p,
)
from evalstand.results.summaries import about_experiment, iso_time

_GENERATED_ID = re.compile(r"case_\d{4,}")


def compare(a: Sample, b: Sample, *, missing_is_zero: bool = False) -> Comparison:
    """Compare B with A. For a gate, what B did not measure counts as 0, so that an outage cannot pass."""
    by_eval: dict[str, EvalComparison] = {}
    of_all_evals = _PairedValues()
    for name in a.evals:
        if name in b.evals:
            pair = _EvalPair(a.evals[name], b.evals[name], missing_is_zero=missing_is_zero)
            by_eval[name] = pair.comparison()
            of_all_evals.extend(pair.headline)
    return {
        "a": _compared_side(a),
        "b": _compared_side(b),
        **of_all_evals.figures(),
        "by_eval": by_eval,
        "evals_only_a": [name for name in a.evals if name not in b.evals],
        "evals_only_b": [name for name in b.evals if name not in a.evals],
        "changed": _changed_conditions(a, b),
    }


def compare_runs(catalog: Catalog, a: str, b: str) -> Comparison:
    """Compare two Runs by their names."""
    with SlotReader(catalog) as slots:
        reader = FactReader(slots)
        return compare(run_sample(reader, catalog.find(a)), run_sample(reader, catalog.find(b)))


def _compared_side(sample: Sample) -> ComparedSide:
    newest = sample.runs[0].header
    return {
        **about_experiment(newest),
        "runs": [run.id for run in sample.runs],
        "started_at": iso_time(newest.started_at),
        "git_sha": newest.git_sha,
        "git_dirty": newest.git_dirty,
        "stale_because": sample.stale_because,
    }


def _changed_conditions(a: Sample, b: Sample) -> ChangedConditions:
    """Return what differs in the conditions of two Samples.

    A file counts only if both used it. What only one used may have been read for another Eval.
    """

    def difference(in_a: Any, in_b: Any) -> list[Any] | None:
        return None if in_a == in_b else [in_a, in_b]

    side_a, side_b = _compared_side(a), _compared_side(b)
    params = {}
    for name in side_a["params"] | side_b["params"]:
        if values := difference(side_a["params"].get(name), side_b["params"].get(name)):
            params[name] = values
    bases = [(a.evals[name].basis, b.evals[name].basis) for name in a.evals if name in b.evals]
    files = {
        str(source)
        for in_a, in_b in bases
        for source in in_a.used.keys() & in_b.used.keys()
        if in_a.used[source] != in_b.used[source]
    }
    return {
        "model": difference(side_a["model"], side_b["model"]),
        "git_sha": difference(side_a["git_sha"], side_b["git_sha"]),
        "params": params,
        "files": sorted(files),
        "config": any(in_a.config != in_b.config for in_a, in_b in bases),
    }


# Which cases pair up


def case_keys(facts: Facts) -> Iterator[tuple[bytes, int]]:
    """Yield what pairs each case, with the case's number.

    That is its content and its id. A generated id is left out: it is a position, which a new row would shift.
    """
    seen: Counter[bytes] = Counter()
    for case, case_id in enumerate(facts.case_ids):
        if case_id is None:
            continue
        content = facts.case_hash(case)
        if _GENERATED_ID.fullmatch(case_id):
            seen[content] += 1
            yield b"%s#%d" % (content, seen[content]), case
        else:
            yield b"%s=%s" % (content, case_id.encode(errors="surrogatepass")), case


@dataclass(frozen=True)
class _Pairing:
    """The numbers of the paired cases on each side, in B's order, and the ids of the rest."""

    in_a: Sequence[int]
    in_b: Sequence[int]
    edited: list[str] = field(default_factory=list)
    only_a: list[str] = field(default_factory=list)
    only_b: list[str] = field(default_factory=list)

    def __iter__(self) -> Iterator[tuple[int, int]]:
        return zip(self.in_a, self.in_b, strict=True)


def _pair_cases(a: Facts, b: Facts) -> _Pairing:
    """Pair the cases that are the same on both sides. An id that is left over on both was edited."""
    if a.case_hashes == b.case_hashes and a.case_ids == b.case_ids and None not in a.case_ids:
        return _Pairing(range(len(a.case_ids)), range(len(b.case_ids)))
    unpaired = dict(case_keys(a))
    in_a, in_b, left_in_b = array("I"), array("I"), []
    for key, case in case_keys(b):
        if key in unpaired:
            in_a.append(unpaired.pop(key))
            in_b.append(case)
        else:
            left_in_b.append(str(b.case_ids[case]))
    left_in_a = [str(a.case_ids[case]) for case in unpaired.values()]
    edited = set(left_in_a).intersection(left_in_b)
    return _Pairing(
        in_a,
        in_b,
        edited=[case_id for case_id in left_in_b if case_id in edited],
        only_a=[case_id for case_id in left_in_a if case_id not in edited],
        only_b=[case_id for case_id in left_in_b if case_id not in edited],
    )


# The paired test


class _PairedValues:
    """One figure of each paired case that both sides measured, in columns."""

    def __init__(self) -> None:
        self.a_cases, self.b_cases = array("I"), array("I")
        self.a, self.b = array("d"), array("d")
        self.a_weights, self.b_weights = array("d"), array("d")  # above 1 where failures were retried
        self.are_verdicts = True  # each value is a single verdict
        self.uneven: list[UnevenCase] = []

    def extend(self, other: "_PairedValues") -> None:
        """Add the values of another Eval. Its cases' numbers would mean nothing here."""
        self.a += other.a
        self.b += other.b
        self.a_weights += other.a_weights
        self.b_weights += other.b_weights
        self.uneven += other.uneven
        self.are_verdicts &= other.are_verdicts

    def fixed(self) -> list[int]:
        """Return the positions of the values that rose, the largest change first."""
        return self._largest_first(map(sub, self.b, self.a))

    def broken(self) -> list[int]:
        """Return the positions of the values that fell, the largest change first."""
        return self._largest_first(map(sub, self.a, self.b))

    def _largest_first(self, gains: Iterable[float]) -> list[int]:
        positions = [position for position, gain in enumerate(gains) if gain > NO_CHANGE]
        return sorted(positions, key=lambda position: -abs(self.b[position] - self.a[position]))

    def figures(self) -> PairedFigures:
        """Test the differences."""
        shared, fixed, broken = len(self.a), len(self.fixed()), len(self.broken())
        if not shared:
            return _NOTHING_SHARED.copy()
        a, b = _weighted(self.a, self.a_weights), _weighted(self.b, self.b_weights)
        test = mcnemar(fixed, broken, shared) if self.are_verdicts else self._paired_t(a, b, fixed + broken)
        return {
            "shared_cases": shared,
            "fixed": fixed,
            "broken": broken,
            "a_value": rounded(fsum(a) / shared),
            "b_value": rounded(fsum(b) / shared),
            "delta": rounded(test.delta),
            "interval": [rounded(bound) for bound in test.interval],
            "p_value": float(f"{test.p_value:.10g}"),
            "test": test.test,
            "smallest_detectable": test.smallest_detectable and rounded(test.smallest_detectable),
            "verdict": test.verdict,
        }

    def _paired_t(self, a: Sequence[float], b: Sequence[float], changed: int) -> PairedTest:
        least_error = chance_error(self.uneven) * len(self.uneven) / len(a) if self.uneven else 0.0
        test = paired_t(array("d", map(sub, b, a)), least_error)
        # Weighting moves the unchanged cases a little, and they must not count as evidence.
        return replace(test, p_value=max(test.p_value, sign_p(changed, 0)))


_NOTHING_SHARED: PairedFigures = {
    "shared_cases": 0,
    "fixed": 0,
    "broken": 0,
    "a_value": None,
    "b_value": None,
    "delta": None,
    "interval": None,
    "p_value": None,
    "test": None,
    "smallest_detectable": None,
    "verdict": "inconclusive",
}


def _weighted(values: Sequence[float], weights: Sequence[float]) -> Sequence[float]:
    """Return values whose plain mean and standard error are those of the weighted mean.

    A retried failure counts beside its retry, as it does in the Run's own rate. If the two were averaged within their
    case instead, retrying would make a system that had not changed look better.
    """
    if min(weights) == max(weights):
        return values
    pairs, whole_weight = list(zip(values, weights, strict=True)), fsum(weights)
    mean = fsum(value * weight for value, weight in pairs) / whole_weight
    return [mean + (value - mean) * weight * len(pairs) / whole_weight for value, weight in pairs]


# One Eval


class _EvalPair:
    """One Eval on both sides. It is judged by its pass rate if both have verdicts, and otherwise by its mean score."""

    def __init__(self, a: EvalSample, b: EvalSample, *, missing_is_zero: bool) -> None:
        self._a, self._b, self._missing_is_zero = a, b, missing_is_zero
        self._pairing = _pair_cases(a.facts, b.facts)
        # A side that measured nothing at all goes by the other side's figure.
        self._is_by_verdict = self._has_verdicts(a) and (self._has_verdicts(b) or not b.tally.values.cases)
        if self._is_by_verdict:
            self.headline = self._paired_values(*self._pass_sums(), are_verdicts=True)
        else:
            sums = self._sums(a.tally.values, b.tally.values)
            self.headline = self._paired_values(*sums, are_verdicts=False, per_try=len(b.basis.eval.scorers) or 1)

    def comparison(self) -> EvalComparison:
        headline, pairing = self.headline, self._pairing
        unmeasured = set(pairing.in_b).difference(headline.b_cases) if len(headline.b) < len(pairing.in_b) else ()
        return {
            "measure": "pass_rate" if self._is_by_verdict else "mean_score",
            **headline.figures(),
            "by_scorer": self._by_scorer(),
            "metrics": self._metrics(),
            "figures": {"a": _side_figures(self._a.tally.figures), "b": _side_figures(self._b.tally.figures)},
            "broken_cases": list(map(self._changed_case, headline.broken())),
            "fixed_cases": list(map(self._changed_case, headline.fixed())),
            "edited": pairing.edited,
            "only_a": pairing.only_a,
            "only_b": pairing.only_b,
            "unmeasured": [str(self._b.facts.case_ids[case]) for case in sorted(unmeasured)],
        }

    def _has_verdicts(self, side: EvalSample) -> bool:
        return bool(side.tally.passes.cases or (self._missing_is_zero and side.tally.left_out.cases))

    def _sums(self, in_a: Mean, in_b: Mean) -> tuple[CaseSums, CaseSums]:
        return in_a.by_case(len(self._a.facts.case_ids)), in_b.by_case(len(self._b.facts.case_ids))

    def _pass_sums(self) -> tuple[CaseSums, CaseSums]:
        """Return each side's passes and verdicts.

        For a gate, where a scorer broke in the baseline too, the other scorers' verdicts stand on both sides. If it
        were left out, such a case could go from pass to fail unseen.
        """
        a, b = self._sums(self._a.tally.passes, self._b.tally.passes)
        if not self._missing_is_zero or not self._a.tally.left_out.cases:
            return a, b
        a, b = (CaseSums(side.totals[:], side.counts[:]) for side in (a, b))
        a_left_out, b_left_out = self._sums(self._a.tally.left_out, self._b.tally.left_out)
        for in_a, in_b in self._pairing:
            if a_left_out.counts[in_a]:
                a.totals[in_a] += a_left_out.totals[in_a]
                a.counts[in_a] += a_left_out.counts[in_a]
                b.totals[in_b] += b_left_out.totals[in_b]
                b.counts[in_b] += b_left_out.counts[in_b]
        return a, b

    def _paired_values(self, a: CaseSums, b: CaseSums, *, are_verdicts: bool, per_try: int = 1) -> _PairedValues:
        """Return each paired case's mean on both sides. A try that was measured in full has `per_try` values."""
        a_slots, a_tries, _ = self._a.case_counts
        b_slots, b_tries, _ = self._b.case_counts
        values = _PairedValues()
        for in_a, in_b in self._pairing:
            a_count, b_count = a.counts[in_a], b.counts[in_b]
            if self._missing_is_zero:
                b_count = max(b_count, b_tries[in_b] * per_try)
            if not a_count or not b_count:
                continue
            values.a_cases.append(in_a)
            values.b_cases.append(in_b)
            values.a.append(a.totals[in_a] / a_count)
            values.b.append(b.totals[in_b] / b_count)
            values.a_weights.append(a_tries[in_a] / a_slots[in_a])
            values.b_weights.append(b_tries[in_b] / b_slots[in_b])
            if not (are_verdicts and a_count == b_count == 1):
                values.are_verdicts = False
            if are_verdicts and a_slots[in_a] != b_slots[in_b]:
                values.uneven.append(UnevenCase(values.a[-1], a_count, values.b[-1], b_count))
        return values

    def _by_scorer(self) -> dict[str, PairedFigures]:
        by_scorer = {}
        for name, in_a in self._a.tally.scorers.items():
            if in_b := self._b.tally.scorers.get(name):
                are_verdicts = {*in_a.mean.totals, *in_b.mean.totals} <= {0, 1}
                sums = self._sums(in_a.mean, in_b.mean)
                by_scorer[name] = self._paired_values(*sums, are_verdicts=are_verdicts).figures()
        return by_scorer

    def _metrics(self) -> dict[str, MetricDifference]:
        """Compare the metrics that both sides have, over the cases that both answered."""
        names = [name for name in self._b.tally.metrics if name in self._a.tally.metrics]
        if not names:
            return {}
        a, b = self._a.tally.labels.answered, self._b.tally.labels.answered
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


def _side_figures(figures: FullFigures) -> SideFigures:
    return {
        "pass_rate": figures["pass_rate"],
        "mean_score": figures["mean_score"],
        "latency_ms": figures["latency_ms"],
        "uncached_cost_usd": figures["uncached_cost_usd"],
        "uncached_unpriced_call_count": figures["uncached_unpriced_call_count"],
        "expected": figures["expected"],
    }
