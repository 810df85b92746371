"""The figures that are not shares from 0 to 1: the means of an Eval's measures, and the user's own metrics.

Such a number has no worst value, so what is missing is left out and counted, and a difference gets no verdict.
"""

from array import array
from collections.abc import Iterable, Sequence
from math import fsum, isnan, sqrt
from typing import NamedTuple

from evalstand.results.documents import Interval, MeasureDifference, MeasureFigures, OwnMetricFigures
from evalstand.results.sample import EvalSample
from evalstand.results.statistics import rounded_p, sign_p, t_critical, t_two_sided_p

_UNFINISHED = ("not-recorded", "core-invalid")


class _MeasureValues(NamedTuple):
    """One measure in a table of facts."""

    by_case: dict[int, float]  # the mean of each case's repeats, by the case's number
    measured: int
    skipped: int
    broken: int


def _values_of(sample: EvalSample, name: str) -> _MeasureValues:
    facts, entries = sample.facts, sample.facts.measures.entries
    rows = facts.measures.rows()
    by_case: dict[int, array[float]] = {}
    measured = skipped = broken = 0
    for row, entry_name, value, is_broken in zip(rows, entries.name, entries.value, entries.is_broken, strict=True):
        if entry_name != name:
            continue
        fills_slot = facts.kind[row] != "retried"
        if is_broken:
            broken += fills_slot
        elif isnan(value):
            skipped += fills_slot
        else:
            measured += fills_slot
            by_case.setdefault(facts.case[row], array("d")).append(value)
    return _MeasureValues({case: _mean(values) for case, values in by_case.items()}, measured, skipped, broken)


def _mean(values: Sequence[float]) -> float:
    return fsum(values) / len(values)


def _digits(value: float) -> float:
    """Round to twelve significant digits, on which every platform agrees. A measure may be of any size."""
    return float(f"{value:.12g}")


def _standard_error(values: Sequence[float]) -> float | None:
    """Return None where the values are too few or too alike to show a spread."""
    if len(values) < 2 or min(values) == max(values):
        return None
    mean = _mean(values)
    return sqrt(fsum((value - mean) ** 2 for value in values) / (len(values) - 1) / len(values)) or None


def _t_interval(values: Sequence[float]) -> Interval | None:
    error = _standard_error(values)
    if error is None:
        return None
    mean, half = _mean(values), t_critical(len(values) - 1) * error
    return [_digits(mean - half), _digits(mean + half)]


def _needed_slots(sample: EvalSample) -> int:
    figures = sample.tally.figures
    return figures["expected"] - figures.get("not_needed", 0)


def measure_figures(sample: EvalSample, name: str) -> MeasureFigures:
    """Return a measure's mean over cases, with Student's 95% interval."""
    found = _values_of(sample, name)
    values = list(found.by_case.values())
    return {
        "mean": _digits(_mean(values)) if values else None,
        "interval": _t_interval(values),
        "measured": found.measured,
        "expected": _needed_slots(sample) - found.skipped,
        "broken": found.broken,
    }


def measure_difference(
    a: EvalSample, b: EvalSample, name: str, pairs: Iterable[tuple[int, int]]
) -> MeasureDifference | None:
    """Return B minus A over the paired cases that have the measure on both sides, or None if there is none."""
    in_a, in_b = _values_of(a, name).by_case, _values_of(b, name).by_case
    both = [(in_a[one], in_b[other]) for one, other in pairs if one in in_a and other in in_b]
    if not both:
        return None
    differences = [after - before for before, after in both]
    delta, error = _mean(differences), _standard_error(differences)
    # As for scores, no result is rarer than all the changes agreeing in sign.
    p_value = max(t_two_sided_p(delta / error, len(both) - 1) if error else 0.0, sign_p(sum(map(bool, differences)), 0))
    return {
        "a": _digits(_mean([before for before, _ in both])),
        "b": _digits(_mean([after for _, after in both])),
        "delta": _digits(delta),
        "interval": _t_interval(differences),
        "p_value": rounded_p(p_value),
        "shared_cases": len(both),
    }


def own_metrics(sample: EvalSample) -> dict[str, OwnMetricFigures]:
    """Return the metrics that the runner recorded. Results from several Runs, or a slice, have no value for them."""
    basis = sample.basis
    recorded = basis.run.seal.own_metrics.get(basis.eval.name, {}) if basis.run.seal else {}
    if not recorded:
        return {}
    is_of_one_run = sample.whole is None and sample.run_ids == [basis.run.id]
    figures = sample.tally.figures
    return {
        name: {
            "value": value if is_of_one_run else None,
            "measured": figures["result_count"] if is_of_one_run else 0,
            "expected": _needed_slots(sample),
        }
        for name, value in recorded.items()
    }


def _is_whole(sample: EvalSample, paired_cases: int) -> bool:
    return len(sample.facts.case_ids) == paired_cases and set(sample.facts.status).isdisjoint(_UNFINISHED)


def own_metric_differences(a: EvalSample, b: EvalSample, paired_cases: int) -> dict[str, MeasureDifference]:
    """Return B minus A for each metric that both sides have, if each has results for the same cases and no others."""
    in_a, in_b = own_metrics(a), own_metrics(b)
    if not (in_a and in_b and _is_whole(a, paired_cases) and _is_whole(b, paired_cases)):
        return {}
    differences: dict[str, MeasureDifference] = {}
    for name, after in in_b.items():
        if name in in_a and (before := in_a[name]["value"]) is not None and after["value"] is not None:
            differences[name] = {
                "a": before,
                "b": after["value"],
                "delta": _digits(after["value"] - before),
                "interval": None,
                "p_value": None,
                "shared_cases": paired_cases,
            }
    return differences
