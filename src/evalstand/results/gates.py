"""Gates: whether a Batch's figures let it pass. Each reason is a `Finding`, which report/verdicts.py puts in words.

By default every slot of an Eval must pass. A threshold or a baseline replaces that rule.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from evalstand.results.documents import EvalComparison, FullFigures, RunSummary, ThresholdCheck

PASSED, FAILED, UNMEASURED = 0, 1, 2  # a command exits with the highest of its findings'


@dataclass(frozen=True)
class GateOptions:
    """What the user asked of a Batch's gates. Thresholds are not here, since each Run's header has its own."""

    baseline: str | None = None  # as it was typed
    max_drop: float | None = None
    fail_on_error: bool = False
    shard: str | None = None  # as "2/4"


class Reason(Enum):
    """What a finding is about."""

    THRESHOLD = auto()
    UNKNOWN_THRESHOLD = auto()  # it names no scorer or metric of the Batch
    BASELINE = auto()
    NOTHING_SHARED_WITH_BASELINE = auto()
    EVAL_NOT_IN_BASELINE = auto()
    STOPPED = auto()  # the Run stopped early
    # The rest are about single cases, or only inform.
    NOT_ALL_PASSED = auto()
    ERRORS = auto()  # under --fail-on-error
    NO_VERDICTS = auto()
    IS_BASELINE = auto()
    NEW_SINCE_BASELINE = auto()
    SHARD = auto()
    EMPTY_SHARD = auto()


_GATES = {
    Reason.THRESHOLD,
    Reason.UNKNOWN_THRESHOLD,
    Reason.BASELINE,
    Reason.NOTHING_SHARED_WITH_BASELINE,
    Reason.EVAL_NOT_IN_BASELINE,
    Reason.STOPPED,
}


@dataclass(frozen=True)
class Finding:
    """One reason for a verdict."""

    reason: Reason
    exit_code: int
    run: RunSummary  # the Batch's first, for a finding about the whole Batch
    eval_name: str = ""
    check: ThresholdCheck | None = None

    @property
    def is_gate(self) -> bool:
        """Whether it is about more than single cases, and so is a test of its own in JUnit and decides under pytest."""
        return self.reason in _GATES


@dataclass(frozen=True)
class Verdict:
    """Whether a Batch passed, and why."""

    findings: list[Finding]
    options: GateOptions
    gated_names: list[str]  # the scorers and metrics that a threshold could name

    @property
    def exit_code(self) -> int:
        return max((finding.exit_code for finding in self.findings), default=PASSED)


class GatedFigure(NamedTuple):
    """A figure that a threshold can limit. Both are None if there is no such figure."""

    value: float | None
    floor: float | None  # with what is missing as 0


def gated_figure(figures: FullFigures, name: str | None) -> GatedFigure:
    """Return a scorer's mean or a metric by its name, or with no name the mean score."""
    if not name:
        return GatedFigure(figures["mean_score"], figures["mean_score_floor"])
    if scorer := figures["by_scorer"].get(name):
        return GatedFigure(scorer["mean"], scorer["floor"])
    if metric := figures["metrics"].get(name):
        return GatedFigure(metric["value"], metric["floor"])
    return GatedFigure(None, None)


def threshold_checks(limits: Mapping[str, float], figures: FullFigures) -> list[ThresholdCheck]:
    """Check each threshold against its figure's floor, so that an outage cannot pass."""
    checks: list[ThresholdCheck] = []
    for name, limit in limits.items():
        floor = gated_figure(figures, name).floor
        met = None if floor is None else floor >= limit
        checks.append({"scorer": name or None, "threshold": limit, "value": floor, "met": met})
    return checks


def has_dropped_too_far(tested: EvalComparison, max_drop: float | None) -> bool:
    return max_drop is not None and tested["delta"] is not None and -tested["delta"] > max_drop


def verdict_of(runs: list[RunSummary], options: GateOptions) -> Verdict:
    """Apply the gates to a Batch. A Run that has a baseline must have its comparison with it, as `baseline`."""
    findings: list[Finding] = []
    gated: list[FullFigures] = []
    thresholds: dict[str, ThresholdCheck] = {}
    for run in runs:
        for name, figures in run["by_eval"].items():
            if figures["expected"]:  # an Eval with no case in this shard cannot fail here
                gated.append(figures)
                thresholds |= {check["scorer"]: check for check in figures["thresholds"] if check["scorer"]}
                findings += _eval_findings(run, name, options)
        if run["stopped"]:
            findings.append(Finding(Reason.STOPPED, FAILED if run["stopped"] == "budget" else UNMEASURED, run))
    names = sorted({name for figures in gated for name in (*figures["by_scorer"], *figures["metrics"])})
    for name in sorted(thresholds.keys() - names):
        findings.append(Finding(Reason.UNKNOWN_THRESHOLD, UNMEASURED, runs[0], check=thresholds[name]))
    if options.shard:
        findings.append(Finding(Reason.SHARD if gated else Reason.EMPTY_SHARD, PASSED, runs[0]))
    return Verdict(findings, options, names)


def _eval_findings(run: RunSummary, name: str, options: GateOptions) -> Iterator[Finding]:
    """Yield what the gates say of one Eval of a Run."""
    figures = run["by_eval"][name]
    counts = figures["counts"]
    has_errors = counts["error"] or figures["with_broken_scorer"]
    checks = [check for check in figures["thresholds"] if check["met"] is not None]
    for check in checks:
        yield Finding(Reason.THRESHOLD, PASSED if check["met"] else FAILED, run, name, check)

    if "baseline" in run:
        yield _baseline_finding(run, name, options)
    elif checks:
        pass  # it is gated already
    elif options.baseline is not None:
        reason = Reason.IS_BASELINE if run["name"] == options.baseline else Reason.NEW_SINCE_BASELINE
        yield Finding(reason, PASSED, run, name)
    elif has_errors or counts["fail"] or figures["retried"] or counts["not_recorded"] or counts["core_invalid"]:
        yield Finding(Reason.NOT_ALL_PASSED, FAILED, run, name)
    elif not figures["judged"]:
        yield Finding(Reason.NO_VERDICTS, PASSED, run, name)

    if options.fail_on_error and has_errors:
        yield Finding(Reason.ERRORS, UNMEASURED, run, name)


def _baseline_finding(run: RunSummary, name: str, options: GateOptions) -> Finding:
    """Judge one Eval by its comparison with the baseline."""
    by_eval = run["baseline"]["by_eval"]
    tested = by_eval.get(name)
    if tested is None and by_eval:
        return Finding(Reason.EVAL_NOT_IN_BASELINE, PASSED, run, name)
    if tested is None or not tested["shared_cases"]:
        return Finding(Reason.NOTHING_SHARED_WITH_BASELINE, UNMEASURED, run, name)
    is_worse = tested["verdict"] == "worse" or has_dropped_too_far(tested, options.max_drop)
    return Finding(Reason.BASELINE, FAILED if is_worse else PASSED, run, name)
