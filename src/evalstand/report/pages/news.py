"""The words that `evalstand run` ends with, beside its figures: the winner, the change since last time, the cost."""

from collections.abc import Sequence
from math import fsum

from evalstand.report import formatting as fmt
from evalstand.report.blocks import Cell
from evalstand.report.verdicts import broken_text, is_unchanged, lead_finding
from evalstand.results.documents import RunSummary
from evalstand.results.news import ChangeSince, Lead


def change_cell(change: ChangeSince) -> Cell:
    """Say "better: 17 fixed, 2 broken" of a comparison with the previous Run."""
    tested = change.tested
    if not tested["shared_cases"]:
        return Cell("no shared case")
    note = f"{tested['shared_cases']:,} of {change.cases:,} compared" if tested["shared_cases"] < change.cases else ""
    if change.moved:
        most = change.moved[0]
        return Cell(f"{most['name']} {fmt.score(most['a_value'])} to {fmt.score(most['b_value'])}", note)
    if is_unchanged(tested):
        return Cell("no change", note)
    return Cell(f"{tested['verdict']}: {tested['fixed']:,} fixed, {broken_text(tested)}", note)


def lead_sentence(lead: Lead) -> str:
    """Name the winner on one Eval, and say whether its lead is more than chance."""
    first, second, figures = lead.leader["name"], lead.runner_up["name"], lead.leader["by_eval"][lead.eval_name]
    if figures["result_count"] == figures["counts"]["error"]:
        return f"On {lead.eval_name}, no Experiment completed a case."
    if lead.is_level:
        return f"On {lead.eval_name}, {first} and {second} are level."
    return f"On {lead.eval_name}, {first} ranks first of {lead.rivals}. {lead_finding(lead.tested, second)}"


def spending_sentence(runs: Sequence[RunSummary]) -> str:
    """Say what a Batch's model calls cost, or nothing if it made none."""
    calls = sum(run["model_calls"] for run in runs)
    if not calls:
        return ""
    costs = [run["total_cost_usd"] for run in runs if run["total_cost_usd"] is not None]
    unpriced, cached = sum(run["unpriced_call_count"] for run in runs), sum(run["cache_hits"] for run in runs)
    made = fmt.with_remarks(fmt.plural(calls, "model call"), f"{cached:,} cached" if cached else "")
    return f"Spent {fmt.cost(fsum(costs), unpriced)} on {made}." if costs else f"{made}, with no known price."
