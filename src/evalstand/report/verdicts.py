"""Verdicts in words: a sentence for a paired test, and for each finding of the gates."""

from typing import NamedTuple

from evalstand.base.errors import choices
from evalstand.report import formatting as fmt
from evalstand.results.documents import ComparedSide, EvalComparison, FullFigures, PairedFigures, ThresholdCheck
from evalstand.results.gates import Finding, Reason, Verdict, gated_figure, has_dropped_too_far


class FindingText(NamedTuple):
    """A finding as it is shown."""

    exit_code: int
    text: str
    gate: str  # the gate's name; empty for a finding that is about single cases, or only informs


def verdict_word(verdict: Verdict) -> str:
    return ("Passed", "Failed", "Could not measure")[verdict.exit_code]


def finding_texts(verdict: Verdict) -> list[FindingText]:
    return [FindingText(each.exit_code, _sentence(each, verdict), _gate_name(each)) for each in verdict.findings]


def threshold_sentence(check: ThresholdCheck, figures: FullFigures) -> str:
    """Say how a figure stands to its threshold. The Eval must have that figure."""
    name, limit, floor = check["scorer"], check["threshold"], check["value"]
    assert floor is not None
    missing = "" if gated_figure(figures, name).value == floor else ", counting what was not measured as 0,"
    outcome = "meets" if check["met"] else "is below"
    return f"{name or 'mean score'} {fmt.beside(floor, limit)}{missing} {outcome} the threshold of {limit:g}"


def side_name(side: ComparedSide, other: ComparedSide) -> str:
    """Name a side by its Experiment, or by its Run where both sides are of one Experiment."""
    return side["name"] if side["name"] != other["name"] else side["runs"][0]


def verdict_sentence(tested: PairedFigures, a_name: str, b_name: str, *, is_rate: bool) -> str:
    """Give a paired test's verdict with its evidence. If it is inconclusive, say what it could have shown."""
    if not tested["shared_cases"]:
        return f"{b_name} and {a_name} share no measured case, so they cannot be compared."
    unit = " points" if is_rate else ""
    delta = fmt.difference(tested["delta"], is_rate=is_rate)
    interval = fmt.difference_interval(tested["interval"], is_rate=is_rate)
    evidence = (
        f"{delta}{unit} on {fmt.plural(tested['shared_cases'], 'shared case')} "
        f"(95% interval {interval}; {fmt.p_value(tested['p_value'])}), "
        f"with {tested['fixed']:,} fixed and {tested['broken']:,} broken"
    )
    if tested["verdict"] != "inconclusive":
        return f"{b_name} is {tested['verdict']} than {a_name}: {evidence}."
    if tested["smallest_detectable"] is None:
        power = "So few cases cannot show any difference."
    else:
        size = fmt.difference(tested["smallest_detectable"], is_rate=is_rate, signed=False)
        power = f"The smallest difference that these cases could show is {size}{unit}."
    return f"{b_name} against {a_name} is inconclusive: {evidence}. {power}"


def _gate_name(finding: Finding) -> str:
    title = fmt.title(finding.run["name"], finding.eval_name)
    if not finding.is_gate:
        return ""
    if finding.reason is Reason.STOPPED:
        return f"{finding.run['name']} finishes"
    if finding.check is None:
        return f"{title}: baseline"
    if finding.reason is Reason.UNKNOWN_THRESHOLD:
        return f"threshold of {finding.check['scorer']}"
    return f"{title}: {finding.check['scorer'] or 'mean score'}"


def _sentence(finding: Finding, verdict: Verdict) -> str:
    """Return the sentence of a finding. Those about a whole Run or Batch are here, and the rest are about one Eval."""
    run, shard = finding.run, verdict.options.shard
    match finding.reason:
        case Reason.STOPPED:
            return f"{run['name']} stopped early: {run['stopped_because']}"
        case Reason.UNKNOWN_THRESHOLD:
            assert finding.check
            name = finding.check["scorer"] or ""
            hint = choices(name, verdict.gated_names, "names")
            return f"A threshold names {name!r}, but no scorer or metric does. {hint}"
        case Reason.SHARD:
            return f"These figures and gates are of shard {shard} alone. To gate all: merge the Records, then --resume."
        case Reason.EMPTY_SHARD:
            return f"No selected case falls in shard {shard}, so there was nothing to run."
    return _eval_sentence(finding, verdict)


def _eval_sentence(finding: Finding, verdict: Verdict) -> str:
    """Return the sentence of a finding about one Eval."""
    title, figures = fmt.title(finding.run["name"], finding.eval_name), finding.run["by_eval"][finding.eval_name]
    match finding.reason:
        case Reason.THRESHOLD:
            assert finding.check
            return f"{title}: {threshold_sentence(finding.check, figures)}."
        case Reason.NOT_ALL_PASSED:
            return f"{title}: {_faults(figures)}, of {figures['expected']:,}."
        case Reason.ERRORS:
            return f"{title}: {_errors(figures)}, and --fail-on-error was given."
        case Reason.NO_VERDICTS:
            return f"{title}: no scorer gave a verdict, so nothing was gated; --threshold gates the mean score."
        case Reason.IS_BASELINE:
            return f"{title} is the baseline, so it is ungated."
        case Reason.NEW_SINCE_BASELINE:
            return f"{title} is new since {verdict.options.baseline}, so it is ungated."
    return _baseline_sentence(finding, title, verdict.options.max_drop)


def _counted(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {words}" for words, count in counts.items() if count)


def _errors(figures: FullFigures) -> str:
    return _counted(
        {"ended in an error": figures["counts"]["error"], "had a broken scorer": figures["with_broken_scorer"]}
    )


def _faults(figures: FullFigures) -> str:
    """List what kept an Eval from passing in every slot."""
    counts = figures["counts"]
    return _counted(
        {
            "failed": counts["fail"],
            "failed before a retry": figures["retried"],
            "ended in an error": counts["error"],
            "not recorded": counts["not_recorded"],
            "damaged": counts["core_invalid"],
            "had a broken scorer": figures["with_broken_scorer"],
        }
    )


def _baseline_sentence(finding: Finding, title: str, max_drop: float | None) -> str:
    """Say what the comparison with the baseline found for one Eval."""
    comparison, figures = finding.run["baseline"], finding.run["by_eval"][finding.eval_name]
    side = comparison["a"]
    baseline = f"the baseline {side_name(side, comparison['b'])}"
    if side["git_sha"]:
        baseline += f" (commit {fmt.commit(side['git_sha'], side['git_dirty'])})"
    if finding.reason is Reason.EVAL_NOT_IN_BASELINE:
        return f"{title} is not in {baseline}, so it is ungated."
    if finding.reason is Reason.NOTHING_SHARED_WITH_BASELINE:
        remedy = "If its Eval or its cases are all new, run once without --baseline."
        return f"{title} shares no measured case with {baseline}. {remedy}"

    tested = comparison["by_eval"][finding.eval_name]
    is_rate = tested["measure"] == "pass_rate"
    sentences = [verdict_sentence(tested, baseline, title, is_rate=is_rate)]
    measured = figures["pass_rate_measured"] if is_rate else figures["mean_score_measured"]
    if measured < figures["expected"]:
        sentences.append("What was not measured counts as 0.")
    if ungated := _ungated_cases(tested):
        sentences.append(f"Cases that are not gated: {ungated}.")
    if has_dropped_too_far(tested, max_drop):
        sentences.append(f"The drop is past --max-drop {max_drop:g}.")
    return " ".join(sentences)


def _ungated_cases(tested: EvalComparison) -> str:
    return _counted(
        {
            "not in the baseline": len(tested["only_b"]),
            "not measured by it": len(tested["unmeasured"]),
            "edited since": len(tested["edited"]),
            "in the baseline alone": len(tested["only_a"]),
        }
    )
