"""Hold each gate and threshold of an Eval against its figure. `gates` then decides what the checks mean together."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from evalstand.base.gate_syntax import (
    BUILT_IN_FIGURES,
    EFFORT_FIGURES,
    ERROR_RATE,
    QUALITY_FIGURES,
    Gate,
    GateSlice,
    is_share_limit,
    parse_gate,
)
from evalstand.record.schema import EvalHeader
from evalstand.results.documents import EvalSummary, FullFigures, GateCheck, GateRemark, ThresholdCheck
from evalstand.results.figures import Tally
from evalstand.results.measures import measure_figures, own_metrics
from evalstand.results.missing import Readings, Use
from evalstand.results.sample import EvalSample
from evalstand.results.statistics import rounded

_ERROR_ALLOWANCE = 0.1


class _GatedValue(NamedTuple):
    """A figure as a gate sees it."""

    value: float | None
    counts_missing: bool = False


def threshold_gates(header: EvalHeader) -> list[Gate]:
    """Return an Eval's thresholds as the gates that they are spellings of."""
    return [Gate(name or "mean_score", ">=", limit) for name, limit in (header.threshold or {}).items()]


def threshold_checks(sample: EvalSample) -> list[ThresholdCheck]:
    """Return the thresholds in the form that an Eval's summary lists them in."""
    checks: list[ThresholdCheck] = []
    for name, gate in zip(sample.basis.eval.threshold or {}, threshold_gates(sample.basis.eval), strict=True):
        value = _value_of(gate, sample.tally).value if _has_figure(sample.tally, gate.figure) else None
        if _is_own_figure(sample, gate.figure):
            value = _own_value(sample, gate.figure).value
        met = None if value is None or sample.tally.is_rival_in(gate.figure) else gate.holds_for(value)
        checks.append({"scorer": name or None, "threshold": gate.limit, "value": value, "met": met})
    return checks


def own_error_allowance(gates: Sequence[Gate]) -> float | None:
    """Return the limit that a gate puts on the error rate of a whole Eval, if one does."""
    own = [gate for gate in gates if gate.subject == ERROR_RATE and gate.is_upper_limit]
    return min((gate.limit for gate in own), default=None)


def error_allowance(gates: Sequence[Gate]) -> float:
    """Return the share of cases that may meet an error, under a baseline or a gate on cost or latency."""
    own = own_error_allowance(gates)
    return _ERROR_ALLOWANCE if own is None else own


def gate_checks(sample: EvalSample, figures: FullFigures, baseline: EvalSample | None) -> list[GateCheck]:
    """Check the thresholds and then the gates of one Eval of a Run. Its `figures` have what labels say."""
    header = sample.basis.eval
    thresholds, gates = threshold_gates(header), [parse_gate(text) for text in header.gates]
    allowance = error_allowance(gates)
    checks = []
    for position, gate in enumerate([*thresholds, *gates]):
        check: GateCheck = {
            "eval": header.name,
            "gate": str(gate),
            "figure": gate.figure,
            "is_threshold": position < len(thresholds),
            "value": None,
            "counts_missing": False,
            "met": None,
            "remark": None,
        }
        part = _slice_of(sample, gate.slice) if gate.slice else sample
        checks.append(check)
        if part and not gate.is_kappa and _is_own_figure(sample, gate.figure):
            _apply_to_own_figure(check, gate, part, baseline, allowance)
            continue
        check["remark"] = _why_not_applied(gate, sample, part, baseline)
        if check["remark"] == "no_such_figure" and _may_be_lost(gate, figures, baseline):
            check["remark"], check["met"] = "unknown", False
        elif gate.is_kappa and not check["remark"]:
            _apply_to_kappa(check, gate, figures)
        elif part and not check["remark"]:
            _apply(check, gate, part, baseline, allowance)
    return checks


def _may_be_lost(gate: Gate, figures: FullFigures, baseline: EvalSample | None) -> bool:
    """Return whether a figure may be absent only because its scorer broke. One that never returns names no scores."""
    if gate.figure in BUILT_IN_FIGURES or (gate.is_delta and baseline is None):
        return False
    return any(scorer["broken"] and scorer["mean"] is None for scorer in figures["by_scorer"].values())


def _is_own_figure(sample: EvalSample, name: str) -> bool:
    """Return whether a name is that of a measure, or of a metric of the user's."""
    return name in sample.basis.eval.measures or name in own_metrics(sample)


class _OwnValue(NamedTuple):
    """A measure's mean or a metric of the user's, and how many slots it should rest on and does not."""

    value: float | None
    missing: int
    expected: int


def _own_value(sample: EvalSample, name: str) -> _OwnValue:
    if name in sample.basis.eval.measures:
        measure = measure_figures(sample, name)
        return _OwnValue(measure["mean"], measure["expected"] - measure["measured"], measure["expected"])
    metric = own_metrics(sample)[name]
    return _OwnValue(metric["value"], metric["expected"] - metric["measured"], metric["expected"])


def _apply_to_own_figure(
    check: GateCheck, gate: Gate, part: EvalSample, baseline: EvalSample | None, allowance: float
) -> None:
    """Check a figure that has no worst value to stand for what is missing. So only a little may be missing."""
    from evalstand.results.compare import EvalPair

    value, missing, expected = _own_value(part, gate.figure)
    if gate.is_delta and baseline is None:
        check["remark"] = "no_baseline"
    elif not expected:
        check["remark"] = "all_skipped" if part.facts else "no_selected_case"
    if check["remark"]:
        return
    if gate.is_delta and baseline:
        pair = EvalPair(baseline, part, Use.GATE)
        change = (pair.measures | pair.own_metrics).get(gate.figure)
        value = change["delta"] if change else None
    if value is None:
        check["remark"] = "unknown"
    elif missing > allowance * expected:
        check["remark"] = "too_many_missing"
    check["value"] = value
    check["met"] = value is not None and not check["remark"] and gate.holds_for(value)


def _apply(check: GateCheck, gate: Gate, part: EvalSample, baseline: EvalSample | None, allowance: float) -> None:
    """Fill in a gate's value, and whether it is met."""
    gated = _change_of(gate, baseline, part) if gate.is_delta and baseline else _value_of(gate, part.tally)
    check["value"], check["counts_missing"] = gated
    is_effort = gate.figure in EFFORT_FIGURES and not _is_quality(part.tally, gate.figure)
    if is_effort and (part.tally.crashes.value() or 0) > allowance:
        check["remark"] = "too_many_crashes"
    elif gated.value is None:
        check["remark"] = "unknown"
    check["met"] = gated.value is not None and not check["remark"] and gate.holds_for(gated.value)


def _apply_to_kappa(check: GateCheck, gate: Gate, figures: FullFigures) -> None:
    """Fill in a scorer's agreement with the labels. A judge that nobody has checked fails."""
    agreement = figures["by_scorer"][gate.figure].get("agreement")
    value = check["value"] = agreement["kappa"] if agreement else None
    check["remark"] = "unlabelled" if value is None else None
    check["met"] = value is not None and gate.holds_for(value)


def _why_not_applied(
    gate: Gate, whole: EvalSample, part: EvalSample | None, baseline: EvalSample | None
) -> GateRemark | None:
    if part is None:
        return "no_such_slice"
    if not _has_figure(whole.tally, gate.figure) or (gate.is_kappa and gate.figure not in whole.tally.scorers):
        return "no_such_figure"
    if _is_quality(whole.tally, gate.figure) and not is_share_limit(gate):
        return "not_a_share"
    if whole.tally.is_rival_in(gate.figure):
        return "is_rival"
    if gate.is_delta and baseline is None:
        return "no_baseline"
    if not part.facts:
        return "no_selected_case"
    readings = _readings_of(part.tally, gate.figure)
    return "all_skipped" if readings and not readings.mean(Use.GATE).cases else None


def _slice_of(sample: EvalSample, wanted: GateSlice) -> EvalSample | None:
    """Return the selected cases of a slice, recorded or not, or None if the Eval declares no case in it."""
    basis = sample.basis
    members = basis.eval.gated_slices.get(str(wanted))
    if members is None:
        return None
    declared = sample.reader.slots.core(basis.run).cases[basis.index].ids
    ids = {case_id for position, case_id in enumerate(declared) if members[position // 8] >> position % 8 & 1}
    facts = sample.facts
    rows = [row for row, case in enumerate(facts.case) if facts.case_ids[case] in ids or facts.case_ids[case] is None]
    return sample.part(rows)


def gate_names(figures: EvalSummary) -> list[str]:
    """Return the scorers and metrics that a gate could name."""
    return [*figures["by_scorer"], *figures["metrics"], *figures.get("measures", ()), *figures.get("own_metrics", ())]


def _has_figure(tally: Tally, name: str) -> bool:
    if name in tally.scorers or name in tally.metrics:
        return True
    return name in BUILT_IN_FIGURES and not (name == "pass_rate" and tally.has_only_values)


def _is_quality(tally: Tally, name: str) -> bool:
    """Return whether a figure is a share that says how good the answers are. The user's own names come first."""
    return name in tally.scorers or name in tally.metrics or name in QUALITY_FIGURES


def _readings_of(tally: Tally, name: str) -> Readings | None:
    if name in tally.scorers:
        return tally.of_scorer(name)
    if name in QUALITY_FIGURES:
        return tally.passes if name == "pass_rate" else tally.values
    return None


def _value_of(gate: Gate, tally: Tally) -> _GatedValue:
    """Return the figure that a gate limits. What is missing from a quality counts as the worst that it could be."""
    if readings := _readings_of(tally, gate.figure):
        value = readings.ceiling() if gate.is_upper_limit else readings.mean(Use.GATE).value()
        return _GatedValue(value, counts_missing=value != readings.mean(Use.COMPLETED).value())
    if metric := tally.figures["metrics"].get(gate.figure):
        value = metric["floor"]
        if gate.is_upper_limit and value is not None:
            value = min(1.0, rounded(value + 1 - metric["measured"] / tally.figures["expected"]))
        return _GatedValue(value, counts_missing=value != metric["value"])
    return _GatedValue(_plain_figure(gate.figure, tally.figures))


def _plain_figure(name: str, figures: FullFigures) -> float | None:
    """Return the error rate, the cost in dollars, or a latency in seconds."""
    if name == ERROR_RATE:
        return figures["error_rate"]
    if name == "cost_per_case":
        return figures["cost_per_case_usd"]
    latency = figures["latency_ms"]
    milliseconds = {"latency_p50": latency["p50"], "latency_p95": latency["p95"], "latency_max": latency["max"]}[name]
    return None if milliseconds is None else rounded(milliseconds / 1000)


def _change_of(gate: Gate, baseline: EvalSample, sample: EvalSample) -> _GatedValue:
    """Return how far a figure has moved from the baseline's, on the cases that both have."""
    from evalstand.results.compare import EvalPair

    pair = EvalPair(baseline, sample, Use.GATE)
    if not _is_quality(sample.tally, gate.figure):
        before, after = (_plain_figure(gate.figure, side.tally.figures) for side in pair.shared_sides())
        return _GatedValue(None if before is None or after is None else rounded(after - before))
    change = pair.change_of(gate.figure)
    floor = _value_of(replace(gate, operator=">="), sample.tally)
    if change is not None and gate.is_upper_limit:
        change = rounded(change + (_value_of(gate, sample.tally).value or 0) - (floor.value or 0))
    return _GatedValue(change, floor.counts_missing)
