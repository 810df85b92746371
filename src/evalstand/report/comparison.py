"""Two sets of results, paired case by case."""

from array import array
from collections.abc import Iterable, Sequence
from dataclasses import replace
from math import fsum
from operator import sub
from typing import Any, TypeAlias

from evalstand.base.sources import Source
from evalstand.report.means import Mean, rounded
from evalstand.report.metrics import metric_differences
from evalstand.report.paired import chance_error, mcnemar, paired_t, sign_p
from evalstand.report.projections import Document
from evalstand.report.sample import Part
from evalstand.report.sides import EvalSide, Side, pair_cases

_FIGURES = ("pass_rate", "mean_score", "latency_ms", "uncached_cost_usd", "uncached_unpriced_call_count", "expected")
_NO_CHANGE = 1e-12

_Sums: TypeAlias = tuple[Sequence[float], Sequence[int]]


class Changes:
    """The values of the paired cases that were measured, in columns."""

    def __init__(self) -> None:
        self.a_cases, self.b_cases = array("I"), array("I")
        self.a, self.b = array("d"), array("d")
        self.a_weights, self.b_weights = array("d"), array("d")  # above 1 where failures were retried
        self.are_verdicts = True  # one on each side
        self.uneven: list[tuple[float, int, float, int]] = []  # each side's rate and verdicts, if repeated unequally

    def extend(self, other: "Changes") -> None:
        for name in ("a", "b", "a_weights", "b_weights", "uneven"):
            getattr(self, name).extend(getattr(other, name))
        self.are_verdicts &= other.are_verdicts

    def moved(self, sign: int) -> list[int]:
        """The places of those that rose, or fell, the largest change first."""
        gains = map(sub, self.b, self.a) if sign > 0 else map(sub, self.a, self.b)
        places = [at for at, gain in enumerate(gains) if gain > _NO_CHANGE]
        return sorted(places, key=lambda at: -abs(self.b[at] - self.a[at]))


def compare(a: Side, b: Side, *, missing_is_zero: bool = False) -> Document:
    """B against A. For a gate, what B did not measure counts as 0, so that an outage cannot pass."""
    by_eval, every = {}, Changes()
    for name in a.evals:
        if name in b.evals:
            by_eval[name], changes = _compare_eval(a.evals[name], b.evals[name], missing_is_zero)
            every.extend(changes)
    files = {file for name in by_eval for file in _changed_files(a.evals[name].part, b.evals[name].part)}
    configs = (_configs(a.evals[name].part) != _configs(b.evals[name].part) for name in by_eval)
    return {
        "a": a.about,
        "b": b.about,
        **_tested(every),
        "by_eval": by_eval,
        "evals_only_a": [name for name in a.evals if name not in b.evals],
        "evals_only_b": [name for name in b.evals if name not in a.evals],
        "changed": _changed_settings(a.about, b.about) | {"files": sorted(files), "config": any(configs)},
    }


def _compare_eval(a: EvalSide, b: EvalSide, missing_is_zero: bool) -> tuple[Document, Changes]:
    in_a, in_b, apart = pair_cases(a, b)
    has_verdicts = [bool(each.passes.cases or (missing_is_zero and each.left_out.cases)) for each in (a.tally, b.tally)]
    by_verdict = has_verdicts[0] and (has_verdicts[1] or not b.tally.values.cases)

    def changes_of(first: Mean, second: Mean, *, are_verdicts: bool, per_try: int = 1) -> Changes:
        sums = (first.by_case(len(a.ids)), second.by_case(len(b.ids)))
        if missing_is_zero and first is a.tally.passes and a.tally.left_out.cases:
            sums = _with_left_out(a, b, zip(in_a, in_b, strict=True))
        (a_totals, a_counts), (b_totals, b_counts) = sums
        changes = Changes()
        for one, two in zip(in_a, in_b, strict=True):
            a_count = a_counts[one]
            b_count = max(b_counts[two], b.tries[two] * per_try) if missing_is_zero else b_counts[two]
            if not a_count or not b_count:
                continue
            changes.a_cases.append(one)
            changes.b_cases.append(two)
            changes.a.append(a_totals[one] / a_count)
            changes.b.append(b_totals[two] / b_count)
            changes.a_weights.append(a.tries[one] / a.slots[one])
            changes.b_weights.append(b.tries[two] / b.slots[two])
            if not (are_verdicts and a_count == b_count == 1):
                changes.are_verdicts = False
            if are_verdicts and a.slots[one] != b.slots[two]:
                changes.uneven.append((changes.a[-1], a_count, changes.b[-1], b_count))
        return changes

    if by_verdict:
        changes = changes_of(a.tally.passes, b.tally.passes, are_verdicts=True)
    else:
        changes = changes_of(a.tally.values, b.tally.values, are_verdicts=False, per_try=len(b.part.eval.scorers) or 1)
    by_scorer = {}
    for scorer, one in a.tally.scorers.items():
        if two := b.tally.scorers.get(scorer):
            are_verdicts = all(total in (0, 1) for each in (one, two) for total, _, _ in each.mean.sums())
            by_scorer[scorer] = _tested(changes_of(one.mean, two.mean, are_verdicts=are_verdicts))
    metrics = [metric for metric in b.tally.metrics if metric in a.tally.metrics]
    labels = zip(map(a.tally.labels.get, in_a), map(b.tally.labels.get, in_b), strict=True) if metrics else ()
    labelled = [(one, two) for one, two in labels if one and two]
    unmeasured = sorted(set(in_b).difference(changes.b_cases)) if len(changes.b_cases) < len(in_b) else []
    document = {
        "measure": "pass_rate" if by_verdict else "mean_score",
        **_tested(changes),
        "by_scorer": by_scorer,
        "metrics": metric_differences(metrics, [one for one, _ in labelled], [two for _, two in labelled]),
        "figures": {side: _brief(each.figures) for side, each in (("a", a), ("b", b))},
        "broken_cases": _listed(changes, changes.moved(-1), a, b),
        "fixed_cases": _listed(changes, changes.moved(1), a, b),
        **apart,
        "unmeasured": [b.ids[case] for case in unmeasured],
    }
    return document, changes


def _with_left_out(a: EvalSide, b: EvalSide, pairs: Iterable[tuple[int, int]]) -> tuple[_Sums, _Sums]:
    """Where a scorer broke in the baseline too, the other scorers' verdicts stand on both sides. Left out, such a
    case could go from pass to fail unseen."""
    passes = [side.tally.passes.by_case(len(side.ids)) for side in (a, b)]
    sums = [(array("d", totals), array("I", counts)) for totals, counts in passes]
    left_out = [side.tally.left_out.by_case(len(side.ids))[1] for side in (a, b)]
    for pair in pairs:
        for (totals, counts), more, case in zip(sums, left_out, pair, strict=True) if left_out[0][pair[0]] else ():
            totals[case] += more[case]
            counts[case] += more[case]
    return sums[0], sums[1]


def _tested(changes: Changes) -> Document:
    shared, fixed, broken = len(changes.a), len(changes.moved(1)), len(changes.moved(-1))
    counts = {"shared_cases": shared, "fixed": fixed, "broken": broken}
    if not shared:
        unknown = ("a_value", "b_value", "delta", "interval", "p_value", "test", "smallest_detectable")
        return counts | dict.fromkeys(unknown) | {"verdict": "inconclusive"}
    a, b = _weighted(changes.a, changes.a_weights), _weighted(changes.b, changes.b_weights)
    if changes.are_verdicts:
        result = mcnemar(fixed, broken, shared)
    else:
        least_error = chance_error(changes.uneven) * len(changes.uneven) / shared if changes.uneven else 0.0
        result = paired_t(array("d", map(sub, b, a)), least_error)
        # Weighting moves the unchanged cases a little, and they must not count as evidence.
        result = replace(result, p_value=max(result.p_value, sign_p(fixed + broken, 0)))
    return counts | {
        "a_value": rounded(fsum(a) / shared),
        "b_value": rounded(fsum(b) / shared),
        "delta": rounded(result.delta),
        "interval": [rounded(bound) for bound in result.interval],
        "p_value": float(f"{result.p_value:.10g}"),
        "test": result.test,
        "smallest_detectable": result.smallest_detectable and rounded(result.smallest_detectable),
        "verdict": result.verdict,
    }


def _weighted(values: Sequence[float], weights: Sequence[float]) -> Sequence[float]:
    """Values whose plain mean and standard error are those of the weighted mean.

    A retried failure counts beside its retry, as it does in the Run's own rate. Were the two averaged within their
    case instead, retrying would make a system that had not changed look better.
    """
    if min(weights) == max(weights):
        return values
    pairs, whole = list(zip(values, weights, strict=True)), fsum(weights)
    mean = fsum(value * weight for value, weight in pairs) / whole
    return [mean + (value - mean) * weight * len(pairs) / whole for value, weight in pairs]


def _listed(changes: Changes, places: Iterable[int], a: EvalSide, b: EvalSide) -> list[Document]:
    listed = []
    for at in places:
        one, two = a.shown(changes.a_cases[at]), b.shown(changes.b_cases[at])
        listed.append(
            {
                "case_id": b.ids[changes.b_cases[at]],
                "a": rounded(changes.a[at]),
                "a_status": one.status if one else "not-recorded",
                "a_locator": one and one.locator,
                "a_place": one and [one.run_id, one.ordinal],
                "b": rounded(changes.b[at]),
                "b_status": two.status if two else "not-recorded",
                "b_locator": two and two.locator,
                "b_place": two and [two.run_id, two.ordinal],
            }
        )
    return listed


def _brief(figures: Document) -> Document:
    return {name: figures[name] for name in _FIGURES}


def _changed_settings(a: Document, b: Document) -> Document:
    def both(one: Any, two: Any) -> list[Any] | None:
        return None if one == two else [one, two]

    names = dict.fromkeys([*a["params"], *b["params"]])
    params = {name: pair for name in names if (pair := both(a["params"].get(name), b["params"].get(name)))}
    return {"model": both(a["model"], b["model"]), "git_sha": both(a["git_sha"], b["git_sha"]), "params": params}


def _configs(part: Part) -> tuple[str, str]:
    return part.run.config, part.eval.config


def _changed_files(a: Part, b: Part) -> list[str]:
    """Those that both used, in different versions. What only one used may have been read for another Eval."""
    shared: set[Source] = a.used.keys() & b.used.keys()
    return [str(source) for source in shared if a.used[source] != b.used[source]]
