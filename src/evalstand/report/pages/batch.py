"""What `evalstand run` prints of a Batch: the figures that it ends with, or under `--dry` what it would do."""

from collections.abc import Mapping, Sequence
from math import ceil

from evalstand.report import formatting as fmt
from evalstand.report.agreement_tables import agreement_change_sentence, label_blocks, unchecked_notes
from evalstand.report.blocks import Block, Cell, Column, Heading, Notice, Page, Text
from evalstand.report.decisions import decision_sentences
from evalstand.report.headlines import crash_phrase
from evalstand.report.measures import measures_blocks
from evalstand.report.preferences import preference_blocks
from evalstand.report.tables import (
    FilledColumn,
    TitledEval,
    calls_phrase,
    coverage_lines,
    eval_columns,
    has_several_measures,
    original_latency_phrase,
    scorers_table,
    table_of,
)
from evalstand.results.documents import EvalSummary, FullFigures, PlannedEval, RunSummary

_MOST_NAMED = 12  # cases or files in one line of a plan


def batch_blocks(
    runs: Sequence[RunSummary], changes: Mapping[tuple[str, str], Cell] | None = None, *, is_brief: bool = False
) -> list[Block]:
    """Return a row of figures for each Eval of each Run, and then the notes and warnings on them.

    `changes` are since the previous Run, by the Run's id and the Eval. A brief form has no scorers, repeats or tokens.
    """
    evals = [
        TitledEval(fmt.title(run["name"], name), figures) for run in runs for name, figures in run["by_eval"].items()
    ]
    titles = FilledColumn(Column("Eval"), [Cell(titled.title, _selected_note(titled.figures)) for titled in evals])
    columns = [titles, *eval_columns([titled.figures for titled in evals], uncached=False)]
    if is_brief:  # the rate says as much, and each row then fits one line
        columns = [column for column in columns if column.head.kind != "counts"]
    if changes:
        cells = [changes.get((run["id"], name), Cell("new")) for run in runs for name in run["by_eval"]]
        columns.append(FilledColumn(Column("Since the last Run", "word"), cells))
    blocks: list[Block] = [table_of(columns)]
    with_several = [titled for titled in evals if has_several_measures(titled.figures)]
    if with_several and not is_brief:
        blocks.append(scorers_table(with_several, names_evals=len(evals) > 1))
    blocks += measures_blocks(evals, names_evals=len(evals) > 1)

    blocks += preference_blocks(evals)
    blocks += [] if is_brief else label_blocks(evals)
    blocks += [Text(agreement_change_sentence(each)) for run in runs for each in run.get("agreement_changes", ())]
    blocks += unchecked_notes(evals)
    blocks += map(Text, decision_sentences({run["name"]: run["by_eval"] for run in runs}))
    notes = [
        f"{titled.title}: {crash_phrase(titled.figures)}."
        for titled in evals
        if titled.figures["counts"]["error"] and not is_brief
    ]
    notes += [
        f"{titled.title}: {_repeats_phrase(titled.figures)}."
        for titled in evals
        if titled.figures["repeats_with_crashes"] and not is_brief
    ]
    carried = sum(run["carried"] for run in runs)
    if carried:
        executed = sum(run["result_count"] for run in runs) - carried
        notes.append(f"{carried:,} carried from earlier Runs, {executed:,} executed.")
    if not is_brief:
        for run in runs:
            calls = calls_phrase(run) if run["model_calls"] else ""
            if said := fmt.joined("; ", calls, original_latency_phrase(run["cached_latency_count"])):
                notes.append(f"{run['name']}: {said}.")
    blocks += [Text(note, "note") for note in notes]

    warnings = [warning for run in runs for warning in run["warnings"]]
    for titled in evals:
        warnings += coverage_lines(titled.title, titled.figures, with_missing=False)
    if warnings:
        blocks.append(Notice("Warning", warnings))
    return blocks


def _selected_note(figures: EvalSummary) -> str:
    """Mark an Eval of which only some cases were selected."""
    selected, declared = ceil(figures["expected"] / figures["repeat_n"]), figures["declared_cases"]
    return f"{selected:,} of {declared:,} cases" if selected < declared else ""


def _repeats_phrase(figures: FullFigures) -> str:
    most = figures["repeats_with_crashes"][-1]
    chances = f"pass@{most['k']} {fmt.percent(most['pass_at_k'])}, pass^{most['k']} {fmt.percent(most['pass_hat_k'])}"
    return f"{chances}, {fmt.plural(figures['flaky_count'], 'flaky case')}"


def plan_page(evals: Sequence[PlannedEval]) -> Page:
    """Return what would be executed or carried and why, what is tracked, and an estimate of the cost."""
    blocks = [block for planned in evals for block in _planned_eval_blocks(planned)]
    executing = [planned for planned in evals if planned["to_execute"]]
    if executing:
        blocks.append(Text(_estimate_sentence(executing), "lead"))
    totals = _plan_counts(
        to_execute=sum(planned["to_execute"] for planned in evals),
        to_carry=sum(planned["to_carry"] for planned in evals),
    )
    return Page("Dry run", blocks, facts=[totals, "nothing was executed or written", "--json lists every case"])


def _planned_eval_blocks(planned: PlannedEval) -> list[Block]:
    """List an Eval's slots, grouped by their fate and its reason."""
    groups: dict[tuple[str, str], list[str]] = {}
    for slot in planned["slots"]:
        label = fmt.case_label(slot["case_id"], slot["repeat_index"], planned["repeat_n"])
        groups.setdefault((slot["fate"], slot["reason"]), []).append(label)
    counts = _plan_counts(to_execute=planned["to_execute"], to_carry=planned["to_carry"])
    blocks: list[Block] = [Heading(fmt.title(planned["experiment"], planned["eval"]), counts)]
    for (fate, reason), labels in groups.items():
        blocks.append(Text(f"{fate} {len(labels):,}, {reason}: {fmt.some(labels, _MOST_NAMED)}"))

    files = [name for name in planned["tracked"] if not name.startswith("package ")]
    packages = fmt.plural(len(planned["tracked"]) - len(files), "package")
    blocks.append(Text(f"Tracked: {fmt.some(files, _MOST_NAMED)}; and the versions of {packages}.", "note"))
    return blocks


def _estimate_sentence(executing: Sequence[PlannedEval]) -> str:
    known = [planned["estimated_cost_usd"] for planned in executing if planned["estimated_cost_usd"] is not None]
    if not known:
        return f"Estimated cost: {fmt.UNKNOWN}, since no earlier Attempt with this model has a price."
    unknown = len(executing) - len(known)
    rest = f", with none for {fmt.plural(unknown, 'Eval')}" if unknown else ""
    return f"Estimated cost: {fmt.cost(sum(known))} before the cache, from earlier Attempts{rest}."


def _plan_counts(*, to_execute: int, to_carry: int) -> str:
    return f"{to_execute:,} to execute, {to_carry:,} to carry"
