"""The pages about the whole Sample.

The Overview says which Experiment is best on each Eval, and what has changed since the previous Run. About gives the
project's own descriptions of them.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from inspect import cleandoc
from typing import NamedTuple

from evalstand.report import formatting as fmt
from evalstand.report import paths
from evalstand.report.agreement_tables import label_blocks, unchecked_notes
from evalstand.report.blocks import (
    Block,
    Cell,
    Chart,
    Column,
    Heading,
    Links,
    Markdown,
    Notice,
    Page,
    Pictures,
    Point,
    Series,
    Table,
    Text,
)
from evalstand.report.changes import note_text, run_name
from evalstand.report.decisions import decision_sentences
from evalstand.report.failures import CaseLinks, with_scorer_links, with_slice_links
from evalstand.report.glossary import glossary_blocks
from evalstand.report.headlines import (
    BY_PASS_RATE,
    ShownBy,
    has_several_scorers,
    headlines_for,
    result_sentence,
)
from evalstand.report.measures import measures_blocks
from evalstand.report.pages.compare import broken_cell, correction_note, sides_links, since_previous_note
from evalstand.report.preferences import preference_blocks
from evalstand.report.tables import (
    NO_RUNS,
    FilledColumn,
    TitledEval,
    coverage_lines,
    eval_columns,
    experiments_by_scorer_table,
    has_several_measures,
    keys_shown,
    scorers_table,
    slice_table,
    sliced_experiments_table,
    table_of,
    unknown_cost_note,
    verdict_cell,
)
from evalstand.report.verdicts import lead_finding
from evalstand.results.documents import (
    FullFigures,
    RankedEval,
    RankedExperiment,
    SampleKind,
    SampleSummary,
    SincePrevious,
    SlicesByKey,
)
from evalstand.results.ranks import standings

_SAMPLE_FACTS: dict[SampleKind, str] = {
    "current": "The newest results that match the project as it is now",
    "recorded": "The project's files are not here, so these are the results of the last recorded project",
    "pooled": "Every distinct Attempt that matches the project, pooled",
    "named": "Only the Runs that were asked for",
}
_MOST_MATRIX_COLUMNS = 6  # of Evals, before the matrix is turned round
_MOST_SETTING_TEXT = 4000  # characters
_MOST_CHARTED_SCORERS = 2
_MOST_UNFOLDED_ROWS = 5  # of the measures under a ranking


class _TradeOffAxis(NamedTuple):
    """What quality is plotted against."""

    noun: str
    label: str
    unit: str


_COST_AXIS = _TradeOffAxis("cost", "The system's own cost for 1,000 cases, uncached", "cost")
_LATENCY_AXIS = _TradeOffAxis("latency", "Median latency", "duration")


class Standing(NamedTuple):
    """How one Experiment did on one Eval: a row of the Overview."""

    experiment: RankedExperiment
    eval_name: str

    @property
    def figures(self) -> RankedEval:
        return self.experiment["by_eval"][self.eval_name]

    @property
    def slices(self) -> SlicesByKey:
        return self.experiment["slices"][self.eval_name]

    @property
    def label(self) -> str:
        return self.experiment["label"]

    @property
    def title(self) -> str:
        """Name the Experiment and the Eval, or only one where they have the same name."""
        return self.label if self.experiment["name"] == self.eval_name else f"{self.label} / {self.eval_name}"

    @property
    def link(self) -> str:
        """Link to the Run that most of its results come from."""
        return paths.run_link(self.main_run)

    @property
    def main_run(self) -> str:
        runs, main = self.figures["runs"], self.figures["main_run"]
        return main if main in runs else runs[0]

    @property
    def has_completed_case(self) -> bool:
        return self.figures["result_count"] > self.figures["counts"]["error"]


class Contest(NamedTuple):
    """An Eval on which two or more Experiments have current results."""

    eval_name: str
    ranked: Sequence[Standing]  # best first

    @property
    def leader(self) -> Standing:
        return self.ranked[0]

    @property
    def runner_up(self) -> Standing:
        return self.ranked[1]

    @property
    def is_level(self) -> bool:
        return self.runner_up.figures["rank"] == 1 or not self.leader.has_completed_case

    @property
    def has_clear_leader(self) -> bool:
        """Say whether the lead is more than chance."""
        against = self.runner_up.figures["against_leader"]
        return against is not None and against["adjusted_verdict"] == "worse"

    @property
    def headlines(self) -> list[ShownBy]:
        return headlines_for(standing.figures for standing in self.ranked)


def standings_in(current: SampleSummary) -> list[Standing]:
    return [Standing(experiment, name) for experiment in current["experiments"] for name in experiment["by_eval"]]


def contests_in(current: SampleSummary) -> list[Contest]:
    return [
        Contest(eval_name, [Standing(experiment, eval_name) for experiment in ranked])
        for eval_name, ranked in standings(current["experiments"]).items()
        if len(ranked) > 1
    ]


def overview_page(current: SampleSummary, by: Sequence[str] | None = None) -> Page:
    """Return the Overview: the answer in a sentence, each contest, the other Evals, the changes, and what is stale.

    `by` names the metadata keys to give figures for; with None, those that group the cases are chosen.
    """
    every, contests = standings_in(current), contests_in(current)
    contested = {contest.eval_name for contest in contests}
    stale = [standing for standing in every if standing.figures["stale"]]
    fresh = [standing for standing in every if not standing.figures["stale"]]
    others = [standing for standing in fresh if not (standing.eval_name in contested and standing.figures["rank"])]

    blocks: list[Block] = [Text(_lead(contests, others, has_stale=bool(stale)), "lead")]
    gaps = [line for standing in every for line in coverage_lines(standing.title, standing.figures)]
    current_evals: dict[str, dict[str, RankedEval]] = {}
    for standing in fresh:
        current_evals.setdefault(standing.label, {})[standing.eval_name] = standing.figures
    gaps += decision_sentences(current_evals)
    if stale and fresh:
        gaps.append(f"Stale, and set apart below: {fmt.some([standing.title for standing in stale], 6)}.")
    gaps += current["warnings"]
    if gaps:
        blocks.append(Notice("Coverage", gaps))

    if len(contests) > 1:
        blocks.append(_matrix(contests))
    for contest in contests:
        blocks.append(Heading(contest.eval_name, fmt.gist(contest.leader.figures["description"])))
        if len(contests) + len(others) > 1:
            blocks.append(Text(_leader_sentence(contest)))
        blocks += _contest_blocks(contest, by)
    if others and contests:
        blocks.append(Heading("Other Evals"))
    if others:
        blocks += _uncontested_blocks(others, by)
    if preferences := preference_blocks([TitledEval(standing.title, standing.figures) for standing in fresh]):
        blocks += [Heading("Which of two is better"), *preferences]
    blocks += _label_blocks(fresh)
    blocks += _change_blocks(fresh)
    if stale:
        blocks += _stale_blocks(stale)

    facts = [_SAMPLE_FACTS[current["sample"]]] if every else []
    if any(experiment.get("scores_only") for experiment in current["experiments"]):
        facts.append("Scores only: inputs, outputs and all other texts of the cases are left out")
    imported = [experiment["label"] for experiment in current["experiments"] if experiment["imported_from"]]
    if imported:
        facts.append(f"imported from other tools: {fmt.some(imported, 6)}")
    return Page("Overview", blocks, facts=facts, path=paths.OVERVIEW)


# The answer in a sentence


def _lead(contests: Sequence[Contest], others: Sequence[Standing], *, has_stale: bool) -> str:
    """Say who wins, or where there is no contest, how the Evals did."""
    if len(contests) == 1:
        return f"On {contests[0].eval_name}, {_leader_sentence(contests[0])}"
    if contests:
        return _wins_sentence(contests, has_others=bool(others))
    if not others:
        return "The project has changed since these results. Run it again for current ones." if has_stale else NO_RUNS
    if len(others) == 1:
        return result_sentence(others[0].title, others[0].figures)
    troubled = sum(_has_failures(standing.figures) for standing in others)
    if troubled:
        return f"{troubled:,} of {len(others):,} Evals {'has' if troubled == 1 else 'have'} cases that fail or crash."
    return f"No recorded case fails in any of the {len(others):,} Evals."


def _has_failures(figures: FullFigures) -> bool:
    return bool(figures["counts"]["fail"] or figures["counts"]["error"] or figures["with_broken_scorer"])


def _leader_sentence(contest: Contest) -> str:
    """Name the leader of one contest, and say whether its lead over the runner-up is more than chance."""
    leader, second = contest.leader.label, contest.runner_up.label
    if not contest.leader.has_completed_case:
        return "no Experiment completed a case."
    if contest.is_level:
        return f"{leader} and {second} are level. {result_sentence(leader, contest.leader.figures)}"
    lead = lead_finding(contest.runner_up.figures["against_leader"], second)
    basis = " on the mean of its scorers" if len(contest.headlines) > 1 else ""
    return (
        f"{leader} ranks first of {len(contest.ranked)}{basis}. {result_sentence('It', contest.leader.figures)} {lead}"
    )


def _wins_sentence(contests: Sequence[Contest], *, has_others: bool) -> str:
    """Name the Experiments that lead the most contests."""
    wins = Counter(contest.leader.label for contest in contests if not contest.is_level)
    if not wins:
        return f"The best Experiments are level on each of the {len(contests):,} Evals."
    (leader, count), *rivals = wins.most_common()

    if count < len(contests):
        where = f"{count:,} of {len(contests):,} Evals"
    else:
        where = "both Evals" if count == 2 else f"all {count:,} Evals"
        if has_others:
            where += " where it has rivals"

    clear = sum(contest.leader.label == leader and contest.has_clear_leader for contest in contests)
    if clear == count:
        certainty = "by more than chance"
    elif clear:
        certainty = f"by more than chance on {clear:,} of them"
    else:
        certainty = "but that could be chance"

    sentences = [f"{leader} ranks first on {where}, {certainty}."]
    sentences += [f"{rival} ranks first on {times:,}." for rival, times in rivals[:2]]
    return " ".join(sentences)


# Contests


def _matrix(contests: Sequence[Contest]) -> Table:
    """Return a row for each Experiment and a column for each Eval, or the other way round where that is narrower."""
    cells: dict[tuple[str, str], Cell] = {}  # by Experiment and Eval
    ranks: dict[str, list[int]] = {}
    for contest in contests:
        shown = contest.headlines[0]
        for standing in contest.ranked:
            cell, shade = shown.cell(standing.figures), shown.of(standing.figures)["value"]
            cell = replace(cell, note=fmt.joined(", ", shown.scorer or "", cell.note))
            cells[standing.label, contest.eval_name] = replace(cell, link=standing.link, shade=shade)
            ranks.setdefault(standing.label, []).append(standing.figures["rank"] or 0)
    labels = sorted(ranks, key=lambda label: (sum(ranks[label]) / len(ranks[label]), label))
    evals = [contest.eval_name for contest in contests]

    if len(evals) > max(_MOST_MATRIX_COLUMNS, len(labels)):
        columns = [Column("Eval"), *(Column(label, "number") for label in labels)]
        rows = [[name, *(cells.get((label, name), fmt.UNKNOWN) for label in labels)] for name in evals]
    else:
        columns = [Column("Experiment"), *(Column(name, "number") for name in evals)]
        rows = [[label, *(cells.get((label, name), fmt.UNKNOWN) for name in evals)] for label in labels]
    return Table(columns, rows)


def _contest_blocks(contest: Contest, by: Sequence[str] | None) -> list[Block]:
    """Return the ranking on one Eval, its charts, and the Experiments' figures by metadata key."""
    ranked = contest.ranked
    first = Cell("leader" if contest.leader.has_completed_case else fmt.UNKNOWN)
    verdicts = [first, *(verdict_cell(standing.figures["against_leader"]) for standing in ranked[1:])]
    headline, drawn, *other_columns = eval_columns([standing.figures for standing in ranked], uncached=True)
    columns = [
        FilledColumn(Column("#", "rank"), [str(standing.figures["rank"]) for standing in ranked]),
        FilledColumn(Column("Experiment"), [Cell(standing.label, link=standing.link) for standing in ranked]),
        headline,
        drawn,
        FilledColumn(Column("Against the leader", "word"), verdicts),
        *other_columns,
        _runs_column(ranked),
    ]
    blocks: list[Block] = [
        table_of(columns),
        *_rank_note(contest),
        *_left_out_note(ranked),
        *unknown_cost_note([TitledEval(standing.label, standing.figures) for standing in ranked]),
        *correction_note(len(ranked)),
        sides_links(contest.eval_name),
        Pictures(_trade_offs(contest)),
    ]
    if any(has_several_scorers(standing.figures) for standing in ranked):
        blocks.append(_by_scorer_table(ranked))
    by_label = [TitledEval(standing.label, standing.figures) for standing in ranked]
    for block in measures_blocks(by_label, names_evals=True, heading="Experiment"):
        if isinstance(block, Table) and len(block.rows) > _MOST_UNFOLDED_ROWS:
            block = replace(block, folded="Measures")
        blocks.append(block)
    for key in keys_shown(contest.leader.slices, contest.leader.figures, by):
        by_experiment = {standing.label: standing.slices.get(key, {}) for standing in ranked}
        table = sliced_experiments_table(key, by_experiment)
        for column, standing in enumerate(ranked, len(table.columns) - len(ranked)):
            table = with_slice_links(table, key, _case_links(standing), column)
        blocks.append(table)
    return blocks


def _by_scorer_table(ranked: Sequence[Standing]) -> Table:
    figures = {standing.label: standing.figures for standing in ranked}
    links = {standing.label: _case_links(standing) for standing in ranked}
    return experiments_by_scorer_table(figures, lambda label, scorer: links[label].to_scorer(scorer, figures[label]))


def _case_links(standing: Standing) -> CaseLinks:
    """Return links to the cases behind some figures, if one Run has them all."""
    runs = standing.figures["runs"]
    return CaseLinks.of_run(runs[0] if len(runs) == 1 else None, standing.eval_name, standing.figures)


def _runs_column(rows: Sequence[Standing]) -> FilledColumn:
    cells = []
    for standing in rows:
        others = len(standing.figures["runs"]) - 1
        figures, ids = standing.figures, standing.main_run + (f" and {others:,} more" if others else "")
        if standing.main_run == figures["main_run"] and "main_run_note" in figures:
            cells.append(Cell(run_name(figures["main_run_note"], figures["main_run_started_at"]), ids, standing.link))
        else:
            cells.append(Cell(ids, link=standing.link))
    return FilledColumn(Column("Run", "id", is_optional=True), cells)


def _rank_note(contest: Contest) -> list[Block]:
    """Give the values that the ranks come from, where they differ from those in the table."""
    shown = contest.headlines[0]
    floors, differs = [], False
    for standing in contest.ranked:
        floor = standing.figures["pass_rate_floor"] if shown == BY_PASS_RATE else standing.figures["mean_score_floor"]
        floors.append(f"{standing.label} {fmt.in_unit(floor, shown.unit)}")
        differs |= floor != shown.of(standing.figures)["value"]
    if len(contest.headlines) > 1:
        return [Text(f"Ranks and verdicts go by the mean of the scorers: {fmt.some(floors, 6)}.", "note")]
    return [Text(f"Ranks count what was not measured as 0: {fmt.some(floors, 6)}.", "note")] if differs else []


def _left_out_note(rows: Sequence[Standing]) -> list[Block]:
    """Explain a pass rate that has fewer verdicts in it than the counts beside it."""
    counts = []
    for standing in rows:
        left_out = standing.figures["judged"] - standing.figures["pass_rate_measured"]
        if left_out:
            counts.append(f"{left_out:,} in {standing.title}")
    if not counts:
        return []
    return [Text(f"A rate leaves out what failed or passed beside a scorer error: {fmt.some(counts, 6)}.", "note")]


def _trade_offs(contest: Contest) -> list[Chart]:
    """Plot quality against cost and against latency, wherever two or more Experiments can be placed."""
    charts = []
    for shown in contest.headlines[:_MOST_CHARTED_SCORERS]:
        costs = _trade_off_points(contest, shown, _cost_of_thousand)
        if sum(point.y is not None for point in costs) > 1 and any(point.x for point in costs):
            charts.append(_trade_off(shown, costs, _COST_AXIS))
        latencies = _trade_off_points(contest, shown, lambda figures: figures["latency_ms"]["p50"])
        is_timed = any(float(point.x) >= 1 for point in latencies)  # under 1 ms is noise
        if sum(point.y is not None for point in latencies) > 1 and is_timed:
            charts.append(_trade_off(shown, latencies, _LATENCY_AXIS))
    return charts


def _cost_of_thousand(figures: FullFigures) -> float | None:
    cost = figures["cost_per_case_usd"]
    return None if cost is None else cost * 1000


def _trade_off_points(contest: Contest, shown: ShownBy, x_of: Callable[[FullFigures], float | None]) -> list[Point]:
    points = []
    for standing in contest.ranked:
        quality, x = shown.of(standing.figures), x_of(standing.figures)
        if quality["value"] is not None and x is not None:
            label = fmt.with_remarks(standing.label, f"{quality['crashed']:,} crashed" if quality["crashed"] else "")
            points.append(Point(x, quality["value"], quality["interval"], label=label, link=standing.link))
        else:
            points.append(Point(0, None, label=standing.label))
    return points


def _trade_off(shown: ShownBy, points: list[Point], axis: _TradeOffAxis) -> Chart:
    """Return a scatter chart. An Experiment that has no point is named under it, and not drawn at zero."""
    absent = [point.label for point in points if point.y is None]
    return Chart(
        title=f"{shown.title} against {axis.noun}",
        series=[Series(shown.title, points)],
        kind="scatter",
        x_label=axis.label,
        y_label=shown.title,
        x_unit=axis.unit,
        y_unit=shown.unit,
        note=f"Unknown for {fmt.some(absent, 4)}." if absent else "",
    )


# Results that are not ranked, and changes


def _unranked_table(rows: Sequence[Standing]) -> Table:
    titles = FilledColumn(Column("Eval"), [Cell(standing.title, link=standing.link) for standing in rows])
    figures = eval_columns([standing.figures for standing in rows], uncached=True)
    return table_of([titles, *figures, _runs_column(rows)])


def _uncontested_blocks(rows: Sequence[Standing], by: Sequence[str] | None) -> list[Block]:
    blocks: list[Block] = [_unranked_table(rows), *_left_out_note(rows)]
    blocks += unknown_cost_note([TitledEval(each.title, each.figures) for each in rows])
    with_several = [TitledEval(each.title, each.figures) for each in rows if has_several_measures(each.figures)]
    if with_several:
        links = [(each.figures, _case_links(each)) for each in rows if has_several_measures(each.figures)]
        blocks.append(with_scorer_links(scorers_table(with_several, names_evals=len(rows) > 1), links))
    blocks += measures_blocks([TitledEval(each.title, each.figures) for each in rows], names_evals=len(rows) > 1)
    for standing in rows:
        for key in keys_shown(standing.slices, standing.figures, by):
            table = slice_table(key, standing.slices[key], standing.eval_name)
            blocks.append(with_slice_links(table, key, _case_links(standing)))
    return blocks


def _label_blocks(fresh: Sequence[Standing]) -> list[Block]:
    """Say what people's labels show, with a link to each Run's disagreements, and which judges are unchecked."""
    evals = [TitledEval(standing.title, standing.figures) for standing in fresh]
    blocks = label_blocks(evals)
    if blocks:
        links = [Cell(each.title, "each disagreement", link=each.link) for each in fresh if each.figures["human"]]
        blocks = [Heading("Checked against labels"), *blocks, Links(links)]
    blocks += unchecked_notes(evals)
    if blocks and not any(standing.experiment.get("scores_only") for standing in fresh):
        blocks.append(Links([Cell("Label outputs here", "with nothing to install", link=paths.LABELLING)]))
    return blocks


def _stale_blocks(stale: Sequence[Standing]) -> list[Block]:
    changed = sorted({file for standing in stale for file in standing.figures["stale_because"]})
    return [
        Heading("Stale results", "Excluded from the current results, and not ranked with them."),
        Notice("Changed since these ran", changed),
        _unranked_table(stale),
    ]


def _change_blocks(fresh: Sequence[Standing]) -> list[Block]:
    """Compare each result with the previous Run's. Those in which nothing changed are only named."""
    rows, unchanged, notes = [], [], []
    for standing in fresh:
        since = standing.figures["since_previous"]
        if not since:
            continue
        has_changed = since["fixed"] or since["broken"] or since["moved"] or since["edited_cases"]
        if since["shared_cases"] and not has_changed:
            unchanged.append(f"{standing.title} ({fmt.plural(since['shared_cases'], 'case')} compared)")
        else:
            rows.append(_change_row(standing, since))
        notes += since_previous_note(standing.title, since)

    blocks: list[Block] = []
    if rows or unchanged:
        blocks.append(Heading("Since the previous Run", "Paired on the cases that both have."))
    if rows:
        columns = [
            Column("Eval"),
            Column("Before", "number"),
            Column("After", "number"),
            Column("Verdict"),
            Column("Fixed", "number"),
            Column("Broken", "number"),
            Column("What changed", may_move=True),
        ]
        blocks.append(Table(columns, rows))
    if unchanged:
        blocks.append(Text(f"No case changed its result in {fmt.some(unchanged, 8)}."))
    return blocks + notes


def _change_row(standing: Standing, since: SincePrevious) -> list[Cell]:
    """Return the row of an Eval whose results changed, or that shares no case with the previous Run."""
    is_rate = since["measure"] == "pass_rate"
    unit = "percent" if is_rate else "score"
    changed = [*since["changed"], *([fmt.plural(since["edited_cases"], "case")] if since["edited_cases"] else [])]
    return [
        Cell(standing.title, "mean of its scorers" if not is_rate and has_several_scorers(standing.figures) else ""),
        Cell(fmt.in_unit(since["a_value"], unit), link=paths.run_link(since["a_run"])),
        Cell(fmt.in_unit(since["b_value"], unit), link=paths.run_link(since["b_run"])),
        verdict_cell(since),
        Cell(f"{since['fixed']:,}" if since["shared_cases"] else fmt.UNKNOWN),
        broken_cell(since) if since["shared_cases"] else Cell(fmt.UNKNOWN),
        Cell(fmt.some(changed, 4) or "nothing that is recorded", note_text(since.get("notes", [None])[-1])),
    ]


# About


def about_page(current: SampleSummary, notes: Sequence[Cell]) -> Page:
    """Return the About page: links to the project's notes, each Eval and Experiment, and the glossary."""
    blocks: list[Block] = [Heading("Notes"), Links(notes)] if notes else []
    if not current["experiments"]:
        blocks.append(Text(NO_RUNS, "lead"))
    evals = {standing.eval_name: standing.figures for standing in standings_in(current)}
    for eval_name, figures in evals.items():
        scorers = ", ".join(figures["by_scorer"]) or "checks"
        facts = [fmt.plural(figures["declared_cases"], "case"), f"scored by {scorers}", figures["filepath"]]
        blocks.append(Heading(f"Eval: {eval_name}", " · ".join(facts)))
        if figures["description"]:
            blocks.append(Markdown(cleandoc(figures["description"])))
    for experiment in current["experiments"]:
        blocks += _about_experiment(experiment)
    blocks += glossary_blocks()
    return Page("About", blocks, path=paths.ABOUT)


def _about_experiment(experiment: RankedExperiment) -> list[Block]:
    """Return an Experiment's description and settings, or nothing if it has neither."""
    params = {f"params[{name!r}]": value for name, value in experiment["params"].items()}
    rows = [
        [name, fmt.shortened(fmt.value_text(value), _MOST_SETTING_TEXT)]
        for name, value in {"model": experiment["model"], **params}.items()
        if value is not None
    ]
    if not rows and not experiment["description"]:
        return []
    blocks: list[Block] = [Heading(f"Experiment: {experiment['label']}", f"on {', '.join(experiment['by_eval'])}")]
    if experiment["description"]:
        blocks.append(Markdown(cleandoc(experiment["description"])))
    if rows:
        blocks.append(Table([Column("Setting"), Column("Value", "prose")], rows))
    return blocks
