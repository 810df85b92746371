"""The History page: past Runs as a table, and in a browser also each Experiment's trend and a list of every Run."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from evalstand.report import formatting as fmt
from evalstand.report import paths
from evalstand.report.blocks import (
    Block,
    Cell,
    Chart,
    Column,
    Heading,
    Page,
    Pictures,
    Point,
    RunChoice,
    Series,
    Sides,
    Table,
    Text,
    TwoRuns,
)
from evalstand.report.changes import note_text, run_name
from evalstand.report.headlines import ShownBy, gaps_note, headline_cell, headlines_for, partial_note, recorded_cases
from evalstand.report.tables import NO_RUNS, FilledColumn, eval_columns, table_of
from evalstand.results.documents import RunSummary

_RUNS_IN_TABLE = 30
_EVALS_IN_LINK = 3
_TREND_NOTE = (
    "Oldest first, with the 95% interval. A hollow mark, or a *, is a Run with uncommitted changes. "
    "A Run of only some of the cases is off the line."
)


def history_page(runs: Sequence[RunSummary], changes: Mapping[str, list[str]]) -> Page:
    """Return the page that `evalstand history` prints. `runs` are newest first, and `changes` are by their ids."""
    if not runs:
        return Page("History", [Text(NO_RUNS, "lead")], path=paths.HISTORY)
    facts = [f"{fmt.plural(len(runs), 'Run')}, newest first"]
    return Page("History", [_runs_table(runs, changes)], facts=facts, path=paths.HISTORY)


def trends_page(runs: Sequence[RunSummary], changes: Mapping[str, list[str]]) -> Page:
    """Return the site's page, which has charts above the table and every Run in a list beside it."""
    if not runs:
        return history_page(runs, changes)
    blocks: list[Block] = [_choice(runs, {})] if len(runs) > 1 else []
    charts = _trend_charts(runs)
    if charts:
        blocks += [Heading("Trends", _TREND_NOTE), Pictures(charts)]
    note = f"The newest {_RUNS_IN_TABLE}. The list at the side has them all." if len(runs) > _RUNS_IN_TABLE else ""
    blocks += [Heading("Runs", note), _runs_table(runs[:_RUNS_IN_TABLE], changes)]
    links = [_run_link(run, changes.get(run["id"], [])) for run in runs]
    return Page("History", blocks, facts=[fmt.plural(len(runs), "Run")], path=paths.HISTORY, aside=links)


def two_runs_page(runs: Sequence[RunSummary], scripts: Mapping[str, str], cases: Sides, built: Sequence[str]) -> Page:
    """Return the page on which the browser compares any two Runs. `scripts` hold their cases' values, by Run."""
    choice = replace(_choice(runs, scripts), cases=cases, built=built)
    return Page("Compare two Runs", [choice], path=paths.TWO_RUNS, section=paths.HISTORY)


def _choice(runs: Sequence[RunSummary], scripts: Mapping[str, str]) -> TwoRuns:
    """Offer every Run, starting with the newest against the one before it, of its own Experiment if there is one."""
    by_name: dict[str, list[RunChoice]] = {}
    for run in runs:
        cells = map(headline_cell, run["by_eval"].values()) if len(run["by_eval"]) == 1 else ()
        name = run_name(run["note"], run["started_at"])
        title = " · ".join([name, *(cell.text for cell in cells), run["name"] + _shard_note(run), run["id"]])
        by_name.setdefault(run["name"], []).append(RunChoice(run["id"], title, scripts.get(run["id"], "")))
    earlier = next((run for run in runs[1:] if run["name"] == runs[0]["name"]), runs[1])
    return TwoRuns(by_name, a=earlier["id"], b=runs[0]["id"], page=paths.TWO_RUNS)


def _runs_table(runs: Sequence[RunSummary], changes: Mapping[str, list[str]]) -> Table:
    """Return a row for each Eval of each Run."""
    labels, ids, changed, names, commits, every = [], [], [], [], [], []
    for run in runs:
        remarks = _shard_note(run) + (" (imported)" if run["kind"] == "import" else "")
        for eval_name, figures in run["by_eval"].items():
            labels.append(Cell(run_name(run["note"], run["started_at"]), link=paths.run_link(run["id"])))
            ids.append(run["id"])
            changed.append(fmt.some(changes.get(run["id"], []), 3))
            names.append(Cell(fmt.title(run["name"], eval_name) + remarks, partial_note(figures)))
            commits.append(fmt.commit(run["git_sha"], run["git_dirty"]))
            every.append(figures)
    return table_of(
        [
            FilledColumn(Column("Run (UTC)", "text" if any(run["note"] for run in runs) else "id"), labels),
            *([FilledColumn(Column("What changed", is_optional=True), changed)] if any(changed) else []),
            FilledColumn(Column("Id", "id"), ids),
            FilledColumn(Column("Name"), names),
            *eval_columns(every, uncached=False),
            FilledColumn(Column("Commit", "id", is_optional=True), commits),
        ]
    )


def _run_link(run: RunSummary, changed: list[str]) -> Cell:
    """Return a Run's entry in the list. Each Eval has its own line, since the Run's total would hide one."""
    lines = [note_text(run["note"])] if run["note"] else []
    lines.append(f"{fmt.moment(run['started_at'])} · {_version(run)}")
    if changed:
        lines.append(f"changed {fmt.some(changed, 2)}")
    for eval_name, figures in list(run["by_eval"].items())[:_EVALS_IN_LINK]:
        cell = headline_cell(figures)
        result = fmt.joined(", ", cell.text, cell.note)
        lines.append(result if eval_name == run["name"] else f"{eval_name}: {result}")
    if len(run["by_eval"]) > _EVALS_IN_LINK:
        lines.append(f"and {len(run['by_eval']) - _EVALS_IN_LINK:,} more")
    return Cell(run["name"] + _shard_note(run), "\n".join(lines), link=paths.run_link(run["id"]))


def _trend_charts(runs: Sequence[RunSummary]) -> list[Chart]:
    """Return a chart for each Eval that an Experiment has run twice or more. Each shard has other cases, so its own."""
    trends: dict[tuple[str, str], list[RunSummary]] = {}
    for run in reversed(runs):
        for eval_name in run["by_eval"]:
            trends.setdefault((eval_name, run["name"] + _shard_note(run)), []).append(run)
    return [_trend_chart(eval_name, trend) for (eval_name, _), trend in sorted(trends.items()) if len(trend) > 1]


def _trend_chart(eval_name: str, runs: list[RunSummary]) -> Chart:
    """Draw an Eval's headline figure over some Runs, which are oldest first."""
    headlines = headlines_for(run["by_eval"][eval_name] for run in runs)
    most_cases = max(recorded_cases(run["by_eval"][eval_name]) for run in runs)
    series = [
        Series(shown.title, [_trend_point(run, eval_name, shown, most_cases) for run in runs]) for shown in headlines
    ]
    return Chart(
        title=fmt.title(runs[0]["name"], eval_name) + _shard_note(runs[0]),
        series=series,
        kind="line",
        x_label="Commit" if any(run["git_sha"] for run in runs) else "Started (UTC)",
        y_label=headlines[0].title if len(headlines) == 1 else "Mean",
        y_unit=headlines[0].unit,
    )


def _trend_point(run: RunSummary, eval_name: str, shown: ShownBy, most_cases: int) -> Point:
    """Return a Run's point, named by its commit, or by its time outside Git. A spot check stays off the line."""
    figures = run["by_eval"][eval_name]
    figure, cases = shown.of(figures), recorded_cases(figures)
    size = fmt.joined(", ", partial_note(figures) or fmt.plural(cases, "case"), gaps_note(figure))
    is_spot_check = cases < min(most_cases, figures["declared_cases"]) and not run["shard"]
    dirty_mark = "*" if run["git_dirty"] else ""
    return Point(
        x=run["git_sha"][:7] + dirty_mark if run["git_sha"] else fmt.short_moment(run["started_at"]),
        y=figure["value"],
        interval=figure["interval"],
        label=fmt.joined(", ", note_text(run["note"]), fmt.moment(run["started_at"]), _version(run), size),
        link=paths.run_link(run["id"]),
        is_hollow=bool(run["git_dirty"]),
        apart=f"{cases:,} of {figures['declared_cases']:,}" if is_spot_check else "",
    )


def _shard_note(run: RunSummary) -> str:
    return f" (shard {run['shard']})" if run["shard"] else ""


def _version(run: RunSummary) -> str:
    return fmt.commit(run["git_sha"], run["git_dirty"]) if run["git_sha"] else run["id"]
