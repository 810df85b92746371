"""Gates: whether a Batch's figures let it pass. Each reason is a `Finding`, which report/verdicts.py puts in words.

By default every slot of an Eval must pass. A baseline replaces that rule, and so does a threshold or a gate on the pass
rate, a scorer or a metric.
"""

from collections.abc import Iterator
from enum import Enum, auto

from evalstand.base.classes import quick_dataclass
from evalstand.base.gate_syntax import BUILT_IN_FIGURES, QUALITY_FIGURES, Gate, parse_gate
from evalstand.results.documents import EvalComparison, EvalSummary, GateCheck, RunSummary
from evalstand.results.gate_checks import error_allowance, gate_names, own_error_allowance

PASSED, FAILED, UNMEASURED = 0, 1, 2  # a command exits with the highest of its findings'


@quick_dataclass(frozen=True)
class GateOptions:
    """What the user asked of a Batch's gates. Thresholds and `--gate` are in each Run's header."""

    baseline: str | None = None  # as it was typed
    max_drop: float | None = None
    fail_on_error: bool = False
    shard: str | None = None  # as "2/4"


class Reason(Enum):
    """What a finding is about."""

    GATE = auto()  # or a threshold
    UNKNOWN_FIGURE = auto()  # a gate names what no Eval of the Batch has
    BASELINE = auto()
    NEW_ERRORS = auto()  # past their allowance, under a baseline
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
    Reason.GATE,
    Reason.UNKNOWN_FIGURE,
    Reason.NEW_ERRORS,
    Reason.BASELINE,
    Reason.NOTHING_SHARED_WITH_BASELINE,
    Reason.EVAL_NOT_IN_BASELINE,
    Reason.STOPPED,
}


@quick_dataclass(frozen=True)
class Finding:
    """One reason for a verdict."""

    reason: Reason
    exit_code: int
    run: RunSummary  # the Batch's first, for a finding about the whole Batch
    eval_name: str = ""
    check: GateCheck | None = None

    @property
    def is_gate(self) -> bool:
        """Whether it is about more than single cases, and so is a test of its own in JUnit and decides under pytest."""
        return self.reason in _GATES


@quick_dataclass(frozen=True)
class Verdict:
    """Whether a Batch passed, and why."""

    findings: list[Finding]
    options: GateOptions
    gated_names: list[str]  # the scorers and metrics that a gate could name

    @property
    def exit_code(self) -> int:
        return max((finding.exit_code for finding in self.findings), default=PASSED)


def has_dropped_too_far(tested: EvalComparison, max_drop: float | None) -> bool:
    """Apply `--max-drop`, which is a gate on the change in whichever figure the Eval is judged by."""
    if max_drop is None or tested["delta"] is None:
        return False
    return not Gate(tested["measure"], ">=", -max_drop, is_delta=True).holds_for(tested["delta"])


def is_worse_without_crashes(tested: EvalComparison) -> bool:
    """Return whether a drop is more than chance once the crashes are left out.

    A crash among small, steady losses widens their spread, and must not turn "worse" into "inconclusive".
    """
    without = tested["without_crashes"]
    return without is not None and without["verdict"] == "worse" and (tested["delta"] or 0) < 0


def checks_of(run: RunSummary, eval_name: str) -> list[GateCheck]:
    return [check for check in run["gates"] if check["eval"] == eval_name]


def gates_of(run: RunSummary, eval_name: str) -> list[Gate]:
    return [parse_gate(check["gate"]) for check in checks_of(run, eval_name) if not check["is_threshold"]]


def new_error_rate(run: RunSummary, eval_name: str) -> float | None:
    """Return the share of cases that met an error and did not in the baseline. In a new Eval every error is new."""
    tested = run["baseline"]["by_eval"].get(eval_name) if "baseline" in run else None
    return tested["new_error_rate"] if tested else run["by_eval"][eval_name]["error_rate"]


def verdict_of(runs: list[RunSummary], options: GateOptions) -> Verdict:
    """Apply the gates to a Batch. A Run that has a baseline must have its comparison with it, as `baseline`."""
    findings: list[Finding] = []
    for run in runs:
        for name, figures in run["by_eval"].items():
            if figures["expected"]:  # an Eval with no case in this shard cannot fail here
                findings += _eval_findings(run, name, options)
        if run["stopped"] and run["stopped"] != "decided":
            findings.append(Finding(Reason.STOPPED, FAILED if run["stopped"] == "budget" else UNMEASURED, run))
    has_cases = any(run["expected"] for run in runs)
    if has_cases:
        findings += _unknown_figures(runs)
    if options.shard:
        findings.append(Finding(Reason.SHARD if has_cases else Reason.EMPTY_SHARD, PASSED, runs[0]))
    names = {name for run in runs for figures in run["by_eval"].values() for name in gate_names(figures)}
    return Verdict(findings, options, sorted(names))


def _unknown_figures(runs: list[RunSummary]) -> Iterator[Finding]:
    """Yield a finding for each figure that a gate names and no Eval has. It is enough that one Eval has it."""
    checks = [check for run in runs for check in run["gates"] if check["remark"] != "no_such_slice"]
    named = {name for run in runs for figures in run["by_eval"].values() for name in gate_names(figures)}
    # A gate that failed only because a broken scorer might have given its figure does not show that the name exists.
    known = {check["figure"] for check in checks if check["remark"] != "no_such_figure"} & {*named, *BUILT_IN_FIGURES}
    unknown = {check["figure"]: check for check in checks if check["figure"] not in known}
    for name in sorted(unknown):
        yield Finding(Reason.UNKNOWN_FIGURE, UNMEASURED, runs[0], check=unknown[name])


def _eval_findings(run: RunSummary, name: str, options: GateOptions) -> Iterator[Finding]:
    """Yield what the gates say of one Eval of a Run."""
    figures = run["by_eval"][name]
    counts = figures["counts"]
    has_errors = counts["error"] or figures["with_broken_scorer"]
    missing = counts["not_recorded"] - figures.get("not_needed", 0) + counts["core_invalid"]
    checks = [check for check in checks_of(run, name) if check["remark"] not in ("no_such_figure", "no_such_slice")]
    for check in checks:
        exit_code = FAILED if check["met"] is False else PASSED
        yield Finding(Reason.GATE, UNMEASURED if check["remark"] == "not_a_share" else exit_code, run, name, check)

    is_baseline = "baseline" not in run and run["name"] == options.baseline
    if "baseline" in run:
        yield _baseline_finding(run, name, options)
    elif any(_replaces_default(check, figures) for check in checks):
        pass
    elif options.baseline is not None:
        yield Finding(Reason.IS_BASELINE if is_baseline else Reason.NEW_SINCE_BASELINE, PASSED, run, name)
    elif has_errors or counts["fail"] or figures["retried"] or missing:
        yield Finding(Reason.NOT_ALL_PASSED, FAILED, run, name)
    elif not figures["judged"]:
        yield Finding(Reason.NO_VERDICTS, PASSED, run, name)

    if options.baseline is not None and not is_baseline and _has_too_many_new_errors(run, name):
        yield Finding(Reason.NEW_ERRORS, FAILED, run, name)
    if options.fail_on_error and has_errors:
        yield Finding(Reason.ERRORS, UNMEASURED, run, name)


def _replaces_default(check: GateCheck, figures: EvalSummary) -> bool:
    """Return whether a gate is on quality, and has cases to judge.

    In a Run of only some cases it need have none, since the others may, and all shards must agree.
    """
    if check["remark"] == "is_rival":  # like a baseline, it is not held to more than those that it is compared with
        return True
    is_whole = figures["expected"] >= figures["declared_cases"] * figures["repeat_n"]
    if check["figure"] in figures.get("measures", ()) or (check["met"] is None and is_whole):
        return False
    return check["figure"] in (*QUALITY_FIGURES, *gate_names(figures)) and check["remark"] != "no_baseline"


def _has_too_many_new_errors(run: RunSummary, name: str) -> bool:
    gates = gates_of(run, name)
    if own_error_allowance(gates) is not None:  # that gate counts old errors too, so it fails whenever this would
        return False
    return (new_error_rate(run, name) or 0) > error_allowance(gates)


def _baseline_finding(run: RunSummary, name: str, options: GateOptions) -> Finding:
    """Judge one Eval by its comparison with the baseline."""
    by_eval = run["baseline"]["by_eval"]
    tested = by_eval.get(name)
    if tested is None and by_eval:
        return Finding(Reason.EVAL_NOT_IN_BASELINE, PASSED, run, name)
    if tested is None or not tested["shared_cases"] or _was_an_outage(tested):
        return Finding(Reason.NOTHING_SHARED_WITH_BASELINE, UNMEASURED, run, name)
    is_worse = tested["verdict"] == "worse" or is_worse_without_crashes(tested)
    fails = is_worse or has_dropped_too_far(tested, options.max_drop)
    return Finding(Reason.BASELINE, FAILED if fails else PASSED, run, name)


def _was_an_outage(tested: EvalComparison) -> bool:
    """Return whether the baseline only crashed. Anything at all would pass against it."""
    baseline = tested["figures"]["a"]
    return baseline["pass_rate"] is None and baseline["mean_score"] is None
