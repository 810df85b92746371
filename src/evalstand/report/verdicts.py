"""Verdicts in words: a sentence for a paired test, and for each finding of the gates."""

from collections.abc import Sequence
from typing import NamedTuple

from evalstand.base.errors import choices
from evalstand.base.gate_syntax import BUILT_IN_FIGURES, Gate, parse_gate
from evalstand.report import formatting as fmt
from evalstand.report.changes import note_text
from evalstand.results.documents import (
    BriefComparison,
    ChangedJudge,
    ComparedSide,
    EvalComparison,
    EvalSummary,
    FullFigures,
    GateCheck,
    GateRemark,
    MovedFigure,
    PairedFigures,
)
from evalstand.results.gate_checks import error_allowance
from evalstand.results.gates import (
    Finding,
    Reason,
    Verdict,
    gates_of,
    has_dropped_too_far,
    is_worse_without_crashes,
    new_error_rate,
)

_MOST_MOVED_NAMED = 4
_MOST_RUNS_NAMED = 3
_REMARKS: dict[GateRemark, str] = {
    "no_selected_case": "is ungated: no case of that slice was selected",
    "all_skipped": "is ungated: every case was skipped",
    "no_baseline": "is ungated: there is no baseline to measure a change from",
    "is_rival": "is ungated: this is the Experiment that the others are compared with",
    "not_a_share": "cannot be applied: that figure is a share from 0 to 1. Write 0.9, or 90%",
    "unknown": "is not met: that figure is unknown",
    "unlabelled": "is not met: kappa needs verdicts, and labels with both passes and fails (evalstand review)",
    "too_many_crashes": "is not met: so many cases crashed that the others cannot stand for them",
    "too_many_missing": "is not met: so many cases lack that figure that the others cannot stand for them",
}


class FindingText(NamedTuple):
    """A finding as it is shown."""

    exit_code: int
    text: str
    gate: str  # the gate's name; empty for a finding that is about single cases, or only informs


def verdict_word(verdict: Verdict) -> str:
    return ("Passed", "Failed", "Could not measure")[verdict.exit_code]


def finding_texts(verdict: Verdict) -> list[FindingText]:
    return [FindingText(each.exit_code, _sentence(each, verdict), _gate_name(each)) for each in verdict.findings]


def gate_sentence(check: GateCheck) -> str:
    """Say how a figure stands to its gate or its threshold. The Eval must have that figure and that slice."""
    value, remark = check["value"], check["remark"]
    if remark or value is None:
        return f"the gate {check['gate']} {_REMARKS[remark or 'unknown']}"
    gate = _gate_of(check)
    worst = 1 if gate.is_upper_limit else 0
    missing = f", counting what was not measured as {worst}," if check["counts_missing"] else ""
    if check["is_threshold"]:
        outcome = "meets" if check["met"] else "is below"
        return (
            f"{_figure_name(check)} {fmt.beside(value, gate.limit)}{missing} {outcome} the threshold of {gate.limit:g}"
        )
    outcome = "meets" if check["met"] else "fails"
    return f"{gate.subject} {fmt.beside(value, gate.limit)}{missing} {outcome} the gate {gate}"


def _gate_of(check: GateCheck) -> Gate:
    """Return the gate that was checked. A threshold's name may be any text, so only its limit is read."""
    if check["is_threshold"]:
        return Gate(check["figure"], ">=", float(check["gate"].rpartition(">=")[2]))
    return parse_gate(check["gate"])


def _figure_name(check: GateCheck) -> str:
    return "mean score" if check["figure"] == "mean_score" else check["figure"]


def side_name(side: ComparedSide, other: ComparedSide) -> str:
    """Name a side by its Experiment, or where both are of one, by its Run's note if that tells them apart."""
    if side["name"] != other["name"]:
        return side["name"]
    note = note_text(side.get("note"))
    return f"“{note}”" if note and note != note_text(other.get("note")) else side["runs"][0]


def is_unchanged(tested: PairedFigures | BriefComparison) -> bool:
    """Return whether every shared case has the same result on both sides."""
    return bool(tested["shared_cases"]) and not tested["fixed"] and not tested["broken"]


def lead_finding(against_leader: PairedFigures | BriefComparison | None, runner_up: str) -> str:
    """Say whether a leader's lead is more than chance, given the runner-up's comparison with it."""
    if not against_leader or not against_leader["shared_cases"]:
        return f"It shares no measured case with {runner_up}, so its lead is untested."
    if against_leader["delta"] == 0:
        return f"It is level with {runner_up} on the cases that both measured."
    findings = {
        "worse": f"Its lead over {runner_up} is more than chance",
        "inconclusive": f"Its lead over {runner_up} could be chance",
        "better": f"But {runner_up} is better on the cases that both measured",
    }
    return f"{findings[against_leader['adjusted_verdict']]} ({fmt.significance(against_leader['p_adjusted'])})."


def verdict_sentence(tested: PairedFigures, a_name: str, b_name: str, *, is_rate: bool) -> str:
    """Give a paired test's verdict with its evidence. If it is inconclusive, say what it could have shown."""
    if not tested["shared_cases"]:
        return f"{b_name} and {a_name} share no measured case, so they cannot be compared."
    if is_unchanged(tested):
        return f"{b_name} shows no change from {a_name}, on {fmt.plural(tested['shared_cases'], 'shared case')}."
    evidence = _evidence(tested, is_rate=is_rate)
    if tested["adjusted_verdict"] != "inconclusive":
        return f"{b_name} is {tested['verdict']} than {a_name}: {evidence}."
    if tested["verdict"] != "inconclusive":
        power = f"That is corrected for the number of scorers. Alone it would be {_alone(tested)}."
    elif tested["test"] == "sequential":
        power = "Whole Runs give a more sensitive test. `evalstand run --resume` completes those that are not stale."
    elif tested["smallest_detectable"] is None:
        power = "So few cases cannot show any difference."
    else:
        size = fmt.difference(tested["smallest_detectable"], is_rate=is_rate, signed=False)
        power = f"The smallest difference that these cases could show is {size}{' points' if is_rate else ''}."
    return f"{b_name} against {a_name} is inconclusive: {evidence}. {power}"


def _alone(tested: PairedFigures) -> str:
    return f"{tested['verdict']} ({fmt.p_value(tested['p_value'])})"


def _evidence(tested: PairedFigures, *, is_rate: bool) -> str:
    delta = fmt.difference(tested["delta"], is_rate=is_rate) + (" points" if is_rate else "")
    interval = tested["interval"] and f"95% interval {fmt.difference_interval(tested['interval'], is_rate=is_rate)}"
    return (
        f"{delta} on {fmt.plural(tested['shared_cases'], 'shared case')} "
        f"({fmt.joined('; ', interval or '', fmt.significance(tested['p_adjusted']))}), "
        f"with {fixed_text(tested)} and {broken_text(tested)}"
    )


def fixed_text(tested: PairedFigures | BriefComparison) -> str:
    crashes = tested["fixed_from_crash"]
    return fmt.with_remarks(f"{tested['fixed']:,} fixed", f"{crashes:,} had crashed" if crashes else "")


def broken_text(tested: PairedFigures | BriefComparison) -> str:
    crashes = tested["broken_by_crash"]
    return fmt.with_remarks(f"{tested['broken']:,} broken", f"{crashes:,} by a crash" if crashes else "")


def without_crashes_sentence(tested: EvalComparison) -> str:
    """Give the result on the cases that neither side crashed on, or nothing if that is all of them or none."""
    without = tested["without_crashes"]
    if without is None or not without["shared_cases"]:
        return ""
    if (without["shared_cases"], without["delta"]) == (tested["shared_cases"], tested["delta"]):
        return ""
    evidence = _evidence(without, is_rate=tested["measure"] == "pass_rate")
    return f"Without the crashes it is {without['verdict']}: {evidence}."


def moved_sentence(moved: Sequence[MovedFigure]) -> str:
    """Name the scorers and metrics whose change the verdict does not show, or return "" if there is none."""
    phrases = []
    for each in moved:
        direction = "rose" if each["b_value"] > each["a_value"] else "fell"
        phrases.append(f"{each['name']} {direction} from {fmt.score(each['a_value'])} to {fmt.score(each['b_value'])}")
    return f"Note that {fmt.some(phrases, _MOST_MOVED_NAMED)}." if phrases else ""


def judges_sentence(changed: list[ChangedJudge]) -> str:
    """Say which scorers had another judge on each side, or return "" if none did."""
    changes = [f"{each['scorer']} from {' and '.join(each['a'])} to {' and '.join(each['b'])}" for each in changed]
    if not changes:
        return ""
    return f"The judge changed, so a difference may be the judge's: {'; '.join(changes)}."


def edited_sentence(count: int, fields: Sequence[str] = ()) -> str:
    if not count:
        return ""
    where = f" in {fmt.some(fields, 5)}" if fields else ""
    return f"{fmt.plural(count, 'case')} {'was' if count == 1 else 'were'} edited{where}, and so could not be compared."


def _gate_name(finding: Finding) -> str:
    title = fmt.title(finding.run["name"], finding.eval_name)
    if not finding.is_gate:
        return ""
    if finding.reason is Reason.STOPPED:
        return f"{finding.run['name']} finishes"
    if finding.reason is Reason.NEW_ERRORS:
        return f"{title}: new errors"
    check = finding.check
    if check is None:
        return f"{title}: baseline"
    if finding.reason is Reason.UNKNOWN_FIGURE:
        return f"threshold of {check['figure']}" if check["is_threshold"] else check["gate"]
    return f"{title}: {_figure_name(check) if check['is_threshold'] else check['gate']}"


def _sentence(finding: Finding, verdict: Verdict) -> str:
    """Return the sentence of a finding. Those about a whole Run or Batch are here, and the rest are about one Eval."""
    run, shard = finding.run, verdict.options.shard
    match finding.reason:
        case Reason.STOPPED:
            return f"{run['name']} stopped early: {run['stopped_because']}"
        case Reason.UNKNOWN_FIGURE:
            assert finding.check
            return _unknown_figure_sentence(finding.check, verdict.gated_names)
        case Reason.SHARD:
            return f"These figures and gates are of shard {shard} alone. To gate all: merge the Records, then --resume."
        case Reason.EMPTY_SHARD:
            return f"No selected case falls in shard {shard}, so there was nothing to run."
    return _eval_sentence(finding, verdict)


def _unknown_figure_sentence(check: GateCheck, names: list[str]) -> str:
    name = check["figure"]
    if check["is_threshold"]:
        return f"A threshold names {name!r}, but no scorer or metric does. {choices(name, names, 'names')}"
    if name == "pass_rate":
        return f"The gate {check['gate']} needs verdicts, but the scorers gave only values: {fmt.some(names, 10)}."
    hint = choices(name, [*names, *BUILT_IN_FIGURES], "names")
    return f"The gate {check['gate']} names {name!r}, but no figure, scorer or metric does. {hint}"


def _eval_sentence(finding: Finding, verdict: Verdict) -> str:
    """Return the sentence of a finding about one Eval."""
    title, figures = fmt.title(finding.run["name"], finding.eval_name), finding.run["by_eval"][finding.eval_name]
    match finding.reason:
        case Reason.GATE:
            assert finding.check
            return f"{title}: {gate_sentence(finding.check)}."
        case Reason.NEW_ERRORS:
            share = fmt.percent(new_error_rate(finding.run, finding.eval_name))
            allowed = error_allowance(gates_of(finding.run, finding.eval_name))
            return (
                f"{title}: {share} of its cases crashed or had a scorer error, and did not in the baseline "
                f"({_errors(figures)}). That is over {allowed:.0%}; --gate 'error_rate<=X' sets another limit."
            )
        case Reason.NOT_ALL_PASSED:
            return f"{title}: {_faults(figures)}, of {figures['expected'] - figures.get('not_needed', 0):,}."
        case Reason.ERRORS:
            return f"{title}: {_errors(figures)}, and --fail-on-error was given."
        case Reason.NO_VERDICTS:
            return f"{title}: no scorer gave a verdict, so no score was gated; --threshold gates the mean score."
        case Reason.IS_BASELINE:
            return f"{title} is the baseline, so it is ungated."
        case Reason.NEW_SINCE_BASELINE:
            return f"{title} is new since {verdict.options.baseline}, so it is ungated."
    return _baseline_sentence(finding, title, verdict.options.max_drop)


def _counted(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {words}" for words, count in counts.items() if count)


def _errors(figures: FullFigures) -> str:
    return _counted(
        {"ended in an error": figures["counts"]["error"], "had a scorer error": figures["with_broken_scorer"]}
    )


def _faults(figures: FullFigures) -> str:
    """List what kept an Eval from passing in every slot."""
    counts = figures["counts"]
    return _counted(
        {
            "failed": counts["fail"],
            "failed before a retry": figures["retried"],
            "ended in an error": counts["error"],
            "not recorded": counts["not_recorded"] - figures.get("not_needed", 0),
            "damaged": counts["core_invalid"],
            "had a scorer error": figures["with_broken_scorer"],
        }
    )


def _baseline_sentence(finding: Finding, title: str, max_drop: float | None) -> str:
    """Say what the comparison with the baseline found for one Eval."""
    comparison, figures = finding.run["baseline"], finding.run["by_eval"][finding.eval_name]
    side, tested = comparison["a"], comparison["by_eval"].get(finding.eval_name)
    # An Eval that the baseline's newest Run lacks, or has only a part of, is held against an earlier Run.
    is_of_newest = tested is None or side["runs"][0] in tested["a_runs"]
    if tested and not is_of_newest:
        side = {**side, "runs": tested["a_runs"], "note": None, "git_sha": None}
    baseline = f"the baseline {side_name(side, comparison['b'])}"
    if tested and len(tested["a_runs"]) > 1 and side["name"] == comparison["b"]["name"]:
        baseline = f"the baseline made of {fmt.some(tested['a_runs'], _MOST_RUNS_NAMED)}"
    if side["git_sha"]:
        baseline += f" (commit {fmt.commit(side['git_sha'], side['git_dirty'])})"
    if finding.reason is Reason.EVAL_NOT_IN_BASELINE:
        return f"{title} is not in {baseline}, so it is ungated."
    if finding.reason is Reason.NOTHING_SHARED_WITH_BASELINE or tested is None:
        remedy = "If its Eval or its cases are all new, run once without --baseline."
        if tested and tested["shared_cases"]:
            remedy = "That Run only crashed, so name an earlier one, or run once without --baseline."
        return f"{title} shares no measured case with {baseline}. {remedy}"

    is_rate = tested["measure"] == "pass_rate"
    subject = title if is_rate or len(tested["by_scorer"]) < 2 else f"On the mean of its scorers, {title}"
    sentences = [verdict_sentence(tested, baseline, subject, is_rate=is_rate), without_crashes_sentence(tested)]
    if tested["verdict"] != "worse" and is_worse_without_crashes(tested):
        sentences.append("That fails the gate.")
    shown = figures["headline"][tested["measure"]]
    if shown["crashed"] or shown["measured"] < shown["expected"]:
        sentences.append("What was not measured counts as 0.")
    sentences += [moved_sentence(tested["moved"]), judges_sentence(tested["changed_judges"])]
    sentences.append(_stopped_baseline_sentence(tested, figures))
    if ungated := _ungated_cases(tested):
        sentences.append(f"Cases that are not gated: {ungated}.")
    if has_dropped_too_far(tested, max_drop):
        sentences.append(f"The drop is past --max-drop {max_drop:g}.")
    return fmt.joined(" ", *sentences)


def _stopped_baseline_sentence(tested: EvalComparison, figures: EvalSummary) -> str:
    """Say how many cases are ungated because a decision stopped the baseline, unless the others were enough."""
    if tested["test"] != "sequential" or tested["verdict"] != "inconclusive":
        return ""
    cases = (figures["expected"] - figures.get("not_needed", 0)) // figures["repeat_n"]
    left_out = len(tested["only_b"]) + len(tested["edited"]) + len(tested["unmeasured"])
    ungated = cases - tested["shared_cases"] - left_out
    if ungated <= 0:
        return ""
    return (
        f"The baseline was stopped early by --until-decided, which leaves {ungated:,} of {cases:,} cases ungated. "
        "To complete it, go back to its version and run `evalstand run --resume`."
    )


def _ungated_cases(tested: EvalComparison) -> str:
    return _counted(
        {
            "not in the baseline": len(tested["only_b"]),
            "not measured by it": len(tested["unmeasured"]),
            "edited since": len(tested["edited"]),
            "in the baseline alone": len(tested["only_a"]),
        }
    )
