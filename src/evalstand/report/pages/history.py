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
    return Page("History", [_runs_table(runs, changes, has_id_column=True)], facts=facts, path=paths.HISTORY)


def trends_page(runs: Sequence[RunSummary], changes: Mapping[str, list[str]]) -> Page:
    """Return the site's page, which has charts above the table and every Run in a list beside it."""
    if not runs:
        return history_page(runs, changes)
    blocks: list[Block] = [_choice(runs, {})] if len(runs) > 1 else []
    charts = _trend_charts(runs)
    if charts:
        blocks += [Heading("Trends", _TREND_NOTE), Pictures(charts)]
    note = f"The newest {_RUNS_IN_TABLE}. The list at the side has them all." if len(runs) > _RUNS_IN_TABLE else ""
    blocks += [Heading("Runs", note), _runs_table(runs[:_RUNS_IN_TABLE], changes, has_id_column=False)]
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


def _runs_table(runs: Sequence[RunSummary], changes: Mapping[str, list[str]], *, has_id_column: bool) -> Table:
    """Return a row for each Eval of each Run. In a browser the id stands under the Run's name, to save room."""
    labels, ids, changed, names, commits, every = [], [], [], [], [], []
    for run in runs:
        remarks = _shard_note(run) + (" (imported)" if run["kind"] == "import" else "")
        label = run_name(run["note"], run["started_at"])
        for eval_name, figures in run["by_eval"].items():
            labels.append(Cell(label, "" if has_id_column else run["id"], link=paths.run_link(run["id"])))
            ids.append(run["id"])
            changed.append(fmt.some(changes.get(run["id"], []), 3))
            names.append(Cell(fmt.title(run["name"], eval_name) + remarks, partial_note(figures)))
            commits.append(fmt.commit(run["git_sha"], run["git_dirty"]))
            every.append(figures)
    columns = [FilledColumn(Column("Run (UTC)", "text" if any(run["note"] for run in runs) else "id"), labels)]
    if any(changed):
        columns.append(FilledColumn(Column("What changed", may_move=True), changed))
    if has_id_column:
        columns.append(FilledColumn(Column("Id", "id"), ids))
    columns += [FilledColumn(Column("Name", may_move=True), names), *eval_columns(every, uncached=False)]
    if has_id_column or any(run["git_sha"] for run in runs):
        columns.append(FilledColumn(Column("Commit", "id", is_optional=True), commits))
    return table_of(columns)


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
        x_label=_axis_title(runs),
        y_label=headlines[0].title if len(headlines) == 1 else "Mean",
        y_unit=headlines[0].unit,
    )


def _axis_title(runs: Sequence[RunSummary]) -> str:
    if any(run["note"] for run in runs):
        return "Run"
    return "Commit" if any(run["git_sha"] for run in runs) else "Started (UTC)"


def _name_on_axis(run: RunSummary) -> str:
    """Name a Run by its note, or else by its commit, or outside Git by its time."""
    if run["note"]:
        return note_text(run["note"])
    if run["git_sha"]:
        return run["git_sha"][:7] + ("*" if run["git_dirty"] else "")
    return fmt.short_moment(run["started_at"])


def _trend_point(run: RunSummary, eval_name: str, shown: ShownBy, most_cases: int) -> Point:
    """Return a Run's point. A spot check stays off the line."""
    figures = run["by_eval"][eval_name]
    figure, cases = shown.of(figures), recorded_cases(figures)
    size = fmt.joined(", ", partial_note(figures) or fmt.plural(cases, "case"), gaps_note(figure))
    is_spot_check = cases < min(most_cases, figures["declared_cases"]) and not run["shard"]
    return Point(
        x=_name_on_axis(run),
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
