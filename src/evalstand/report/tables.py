"""Put an Eval's figures into the cells, tables and sentences that several pages share.

Nothing is calculated here: `results` has done that. These functions choose what is worth showing, and say beside
each figure how much of the Eval it rests on.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from evalstand.report import formatting as fmt
from evalstand.report.blocks import Block, Cell, Column, Counts, Estimate, Table, Text
from evalstand.report.headlines import (
    ShownBy,
    by_each_scorer,
    figures_beside,
    has_several_scorers,
    headlines_for,
    judge_note,
    shown_cell,
)
from evalstand.report.paths import comparison_link
from evalstand.report.verdicts import is_unchanged
from evalstand.results.documents import (
    BriefComparison,
    EvalSummary,
    FullFigures,
    Interval,
    MetricFigures,
    ScorerFigures,
    ShownFigure,
    SideFigures,
    SliceFigures,
    SlicesByKey,
    StatusCounts,
    TotalCost,
)

NO_RUNS = "No Run has completed yet. Start with `evalstand run`."
_AXES = {"percent": ("0%", "25%", "50%", "75%", "100%"), "score": ("0", "0.25", "0.5", "0.75", "1")}
_MOST_FLAKY_NAMED = 12
_MOST_EXPERIMENT_COLUMNS = 4
_MOST_UNFOLDED_EXPERIMENTS = 6
_MOST_SCORERS_IN_SLICES = 6


# Cells


def verdict_cell(brief: BriefComparison | None) -> Cell:
    """Return what a paired comparison found, corrected for any others that are shown with it, as a link to it."""
    if not brief:
        return Cell(fmt.UNKNOWN)
    if not brief["shared_cases"]:
        return Cell(fmt.UNKNOWN, "no shared case")
    if is_unchanged(brief):
        link = comparison_link(brief["comparison"])
        return Cell("no change", fmt.plural(brief["shared_cases"], "case"), link=link, verdict="inconclusive")
    is_rate, verdict = brief["measure"] == "pass_rate", brief["adjusted_verdict"]
    delta = fmt.difference(brief["delta"], is_rate=is_rate) + (" points" if is_rate else "")
    note = f"{delta}, {fmt.significance(brief['p_adjusted'])}, {fmt.plural(brief['shared_cases'], 'case')}"
    return Cell(verdict, note, link=comparison_link(brief["comparison"]), verdict=verdict)


def median_latency_text(figures: SliceFigures | SideFigures) -> str:
    return fmt.latency(figures["latency_ms"]["p50"], is_reused=figures["cached_latency_count"] > 0)


def original_latency_phrase(count: int) -> str:
    """Say what the mark on a latency means, for so many reused results, or return "" for none."""
    return f"the latency of {fmt.plural(count, 'reused result')} is the original one" if count else ""


def total_cost_text(figures: TotalCost) -> str:
    """Format what was spent."""
    return _cost_text(figures["total_cost_usd"], figures["unpriced_call_count"], figures["damaged"])


def uncached_cost_text(figures: SliceFigures) -> str:
    """Format what would have been spent with nothing reused."""
    return _cost_text(figures["uncached_cost_usd"], figures["uncached_unpriced_call_count"], figures["damaged"])


def _cost_text(usd: float | None, unpriced: int, damaged: Mapping[str, int]) -> str:
    text = fmt.cost(usd, unpriced)
    return f"{text} (part damaged)" if "usage" in damaged else text


def _number_cell(value: float | None, bounds: Interval | None, unit: str, note: str = "") -> Cell:
    return Cell(fmt.in_unit(value, unit), note, interval=fmt.interval(bounds, unit))


def _drawn_cell(figure: ShownFigure) -> Cell:
    """Return a cell of a "chart" column whose axis runs from 0 to 1."""
    value, bounds = figure["value"], figure["interval"]
    if value is None or bounds is None:
        return Cell()
    return Cell(estimate=Estimate(value, low=bounds[0], high=bounds[1]))


# Tables are put together column by column, since which columns they have depends on the results.


class FilledColumn(NamedTuple):
    """A column's head with its cells. A string stands for a Cell with that text."""

    head: Column
    cells: Sequence[Cell | str]


def table_of(columns: Sequence[FilledColumn], folded: str = "") -> Table:
    rows = zip(*(column.cells for column in columns), strict=True)
    return Table([column.head for column in columns], rows, folded)


def eval_columns(every: Sequence[FullFigures], *, uncached: bool) -> list[FilledColumn]:
    """Return the columns of figures for a table that has a row for each Eval.

    With `uncached` the cost is that of one case with nothing reused, which is fair to compare, and not what was spent.
    """
    columns = _headline_columns(every, figures_beside(every))
    first_metrics = [next(iter(figures["metrics"])) for figures in every if figures["metrics"]]
    for metric in dict.fromkeys(first_metrics):
        cells = [_metric_cell(figures, metric) for figures in every]
        columns.append(FilledColumn(Column(f"{metric} (95%)", "number"), cells))
    columns += _count_and_latency_columns(every)
    columns += _cost_per_case_columns(every) if uncached else _total_cost_columns(every)
    return columns + _token_columns(every)


def _headline_columns(every: Sequence[SliceFigures], beside: Sequence[ShownBy]) -> list[FilledColumn]:
    """Return the first headline figure with its chart, then any others, and then those of `beside`."""
    first, *others = dict.fromkeys([*headlines_for(every), *beside])

    def numbers(shown: ShownBy) -> FilledColumn:
        return FilledColumn(Column(f"{shown.title} (95%)", "number"), [shown.cell(figures) for figures in every])

    chart = Column(f"{first.title} with its 95% interval", "chart", axis=_AXES[first.unit])
    drawn = FilledColumn(chart, [_drawn_cell(first.of(figures)) for figures in every])
    return [numbers(first), drawn, *map(numbers, others)]


def _metric_cell(figures: FullFigures, name: str) -> Cell:
    metric = figures["metrics"].get(name)
    return shown_cell(metric["headline"], "score") if metric else Cell(fmt.UNKNOWN)


def _needed_counts(figures: SliceFigures) -> StatusCounts:
    counts = figures["counts"]
    return {**counts, "not_recorded": counts["not_recorded"] - figures.get("not_needed", 0)}


def _count_and_latency_columns(every: Sequence[SliceFigures]) -> list[FilledColumn]:
    counts = [Cell(counts=Counts(_needed_counts(figures))) for figures in every]
    latencies = [median_latency_text(figures) for figures in every]
    return [
        FilledColumn(Column("Results", "counts"), counts),
        FilledColumn(Column("Median latency", "number", is_optional=True), latencies),
    ]


def _token_columns(every: Sequence[FullFigures]) -> list[FilledColumn]:
    """Return the tokens, which stand in for the cost where a price is unknown."""
    if not any(figures["uncached_unpriced_call_count"] for figures in every):
        return []
    texts = [fmt.tokens(figures["input_tokens"], figures["output_tokens"]).partition(", ") for figures in every]
    cells = [Cell(sent, received) for sent, _, received in texts]
    is_known = any(cell.note for cell in cells)
    return [FilledColumn(Column("Tokens in all", "number", is_optional=True), cells)] if is_known else []


def _total_cost_columns(every: Sequence[FullFigures]) -> list[FilledColumn]:
    if all(figures["total_cost_usd"] is None and "usage" not in figures["damaged"] for figures in every):
        return []
    return [FilledColumn(Column("Cost", "number"), [total_cost_text(figures) for figures in every])]


def _cost_per_case_columns(every: Sequence[SliceFigures]) -> list[FilledColumn]:
    """Return the system's own cost, and apart from it the cost of evaluating, where there is any."""
    if all(figures["uncached_cost_usd"] is None and "usage" not in figures["damaged"] for figures in every):
        return []
    own = [_cost_per_case_cell(figures, figures["cost_per_case_usd"]) for figures in every]
    columns = [FilledColumn(Column("Cost per case", "number"), own)]
    if any(figures["evaluation_cost_per_case_usd"] for figures in every):
        cells = [_cost_per_case_cell(figures, figures["evaluation_cost_per_case_usd"]) for figures in every]
        columns.append(FilledColumn(Column("Evaluation per case", "number", is_optional=True), cells))
    return columns


def _cost_per_case_cell(figures: SliceFigures, usd: float | None) -> Cell:
    """Return a cost, or why it is unknown."""
    if "usage" in figures["damaged"]:
        return Cell(fmt.UNKNOWN, "part damaged")
    unpriced = figures["uncached_unpriced_call_count"]
    return Cell(fmt.cost(usd), f"{unpriced:,} unpriced" if usd is None and unpriced else "")


# Tables that look inside an Eval


class TitledEval(NamedTuple):
    """An Eval's figures, under the title that the page knows them by."""

    title: str
    figures: EvalSummary


def has_several_measures(figures: FullFigures) -> bool:
    """Say whether a table of scorers would show more than the Eval's own row does."""
    return has_several_scorers(figures) or len(figures["metrics"]) > 1


def scorers_table(evals: Sequence[TitledEval], *, names_evals: bool) -> Table:
    """Return a row for each scorer and each metric of each Eval."""
    columns = [
        Column("Scorer"),
        Column("Mean (95%)", "number"),
        Column("Mean with its 95% interval", "chart", axis=_AXES["score"]),
        Column("Verdicts", "number", is_optional=True),
    ]
    rows = []
    for titled in evals:
        figures = titled.figures
        own_rows = [_scorer_row(name, scorer) for name, scorer in figures["by_scorer"].items()]
        own_rows += [_metric_row(name, metric) for name, metric in figures["metrics"].items()]
        rows += [[Cell(titled.title), *row] if names_evals else row for row in own_rows]
    return Table([Column("Eval"), *columns] if names_evals else columns, rows)


def _scorer_row(name: str, scorer: ScorerFigures) -> list[Cell]:
    broke = fmt.plural(scorer["broken"], "error") if scorer["broken"] else ""
    skipped = f"skipped {scorer['skipped']:,}" if scorer["skipped"] else ""
    return [
        Cell(name, fmt.joined(", ", broke, skipped, judge_note(scorer))),
        shown_cell(scorer["headline"], "score"),
        _drawn_cell(scorer["headline"]),
        Cell(
            f"{scorer['passed']:,} of {scorer['judged'] + scorer['headline']['crashed']:,} pass"
            if scorer["judged"]
            else fmt.UNKNOWN
        ),
    ]


def _metric_row(name: str, metric: MetricFigures) -> list[Cell]:
    figure = metric["headline"]
    return [Cell(name, "metric"), shown_cell(figure, "score"), _drawn_cell(figure), Cell(fmt.UNKNOWN)]


def experiments_by_scorer_table(
    by_experiment: Mapping[str, FullFigures], link_of: Callable[[str, str], str | None]
) -> Table:
    """Return a row for each scorer of one Eval, with a column for each Experiment. Many Experiments are the rows.

    `link_of(experiment, scorer)` leads to the cases behind a figure.
    """
    # One that only crashed has its scorers' declared names, which may not be those of their scores. All are 0.
    scored = [figures for figures in by_experiment.values() if not _only_crashed(figures)]
    scorers = by_each_scorer(scored or by_experiment.values())

    def cell(shown: ShownBy, label: str) -> Cell:
        figures = by_experiment[label]
        if _only_crashed(figures):
            return shown_cell(figures["headline"]["mean_score"], "score")
        link = link_of(label, shown.title) if shown.title in figures["by_scorer"] else None
        return replace(shown.cell(figures), link=link)

    if len(by_experiment) > max(_MOST_EXPERIMENT_COLUMNS, len(scorers)):
        rows = [[label, *(cell(shown, label) for shown in scorers)] for label in by_experiment]
        heads = [Column("Experiment"), *(Column(shown.title, "number") for shown in scorers)]
        return Table(heads, rows, folded="By scorer" if len(rows) > _MOST_UNFOLDED_EXPERIMENTS else "")
    columns = [FilledColumn(Column("Scorer"), [shown.title for shown in scorers])]
    for label in by_experiment:
        columns.append(FilledColumn(Column(label, "number"), [cell(shown, label) for shown in scorers]))
    return table_of(columns)


def _only_crashed(figures: FullFigures) -> bool:
    return 0 < figures["counts"]["error"] == figures["result_count"]


def class_blocks(figures: FullFigures, eval_name: str | None) -> list[Block]:
    """Return precision, recall and F1 for each expected label, if the Eval has classification metrics."""
    if not figures["by_class"]:
        return []
    titles = ("Cases", "Precision (95%)", "Recall (95%)", "F1 (95%)")
    columns = [Column("Expected"), *(Column(title, "number") for title in titles)]
    rows = [
        [
            Cell(label),
            Cell(f"{of_class['cases']:,}"),
            _number_cell(of_class["precision"], of_class["precision_interval"], "score"),
            _number_cell(of_class["recall"], of_class["recall_interval"], "score"),
            _number_cell(of_class["f1"], of_class["f1_interval"], "score"),
        ]
        for label, of_class in figures["by_class"].items()
    ]
    return [Table(columns, rows, folded=title_for("By class", eval_name))]


def repeat_blocks(figures: FullFigures, eval_name: str | None) -> list[Block]:
    """Return pass@k, pass^k and the flaky cases, if the Eval repeats its cases."""
    if not figures["repeats_with_crashes"]:
        return []
    columns = [Column(title, "number") for title in ("Tries (k)", "pass@k: any passes", "pass^k: all pass", "Cases")]
    rows = [
        [
            Cell(str(tries["k"])),
            _number_cell(tries["pass_at_k"], tries["pass_at_k_interval"], "percent"),
            _number_cell(tries["pass_hat_k"], tries["pass_hat_k_interval"], "percent"),
            Cell(f"{tries['cases']:,}"),
        ]
        for tries in figures["repeats_with_crashes"]
    ]
    return [Table(columns, rows, folded=title_for("Repeats", eval_name)), Text(_flaky_sentence(figures), "note")]


def _flaky_sentence(figures: FullFigures) -> str:
    count = figures["flaky_count"]  # the document may list fewer
    if not count:
        return "No case both passed and failed."
    named = [case_id or fmt.UNKNOWN for case_id in figures["flaky_cases"][:_MOST_FLAKY_NAMED]]
    more = f" and {count - len(named):,} more" if count > len(named) else ""
    return f"{fmt.plural(count, 'flaky case')} both passed and failed: {', '.join(named)}{more}."


def title_for(title: str, eval_name: str | None) -> str:
    """Add the Eval's name to the title of a table or a chart. A page that has only one Eval gives None."""
    return f"{title}: {eval_name}" if eval_name else title


def keys_shown(slices: SlicesByKey, figures: EvalSummary, by: Sequence[str] | None) -> list[str]:
    """Return the metadata keys that were asked for, or if `by` is None, those that group the cases."""
    if by is not None:
        return [key for key in slices if key in by]
    return [key for key, by_value in slices.items() if _groups_cases(by_value, figures["repeat_n"])]


def _groups_cases(by_value: Mapping[str, SliceFigures], repeats: int) -> bool:
    """Say whether a key is worth showing unasked: it has several values, and most stand for more than one case."""
    shared = sum(figures["expected"] > repeats for figures in by_value.values())
    return len(by_value) > 1 and 2 * shared >= len(by_value)


def _beside_in_slices(every: Sequence[SliceFigures]) -> list[ShownBy]:
    return by_each_scorer(every)[:_MOST_SCORERS_IN_SLICES] or figures_beside(every)


def slice_table(key: str, by_value: Mapping[str, SliceFigures], eval_name: str | None) -> Table:
    """Return a row of figures for each value of a metadata key."""
    every = list(by_value.values())
    columns = [
        FilledColumn(Column(key), list(by_value)),
        *_headline_columns(every, _beside_in_slices(every)),
        *_count_and_latency_columns(every),
        *_cost_per_case_columns(every),
    ]
    return table_of(columns, folded=title_for(f"By {key}", eval_name))


def sliced_experiments_table(key: str, by_experiment: Mapping[str, Mapping[str, SliceFigures]]) -> Table:
    """Return a row for each value of a metadata key, with a column for each Experiment."""
    attempts: dict[str, int] = {}  # the most that any Experiment has, by value
    for by_value in by_experiment.values():
        for value, figures in by_value.items():
            attempts[value] = max(attempts.get(value, 0), figures["expected"])
    every = [figures for by_value in by_experiment.values() for figures in by_value.values()]
    shown_by = list(dict.fromkeys([*headlines_for(every), *by_each_scorer(every)[:_MOST_SCORERS_IN_SLICES]]))
    rows = [(value, shown) for value in attempts for shown in shown_by]
    columns = [
        FilledColumn(Column(key), [value for value, _ in rows]),
        FilledColumn(Column("Attempts", "number"), [f"{attempts[value]:,}" for value, _ in rows]),
    ]
    if len(shown_by) > 1:
        columns.append(FilledColumn(Column("Figure"), [shown.title for _, shown in rows]))
    for label, by_value in by_experiment.items():
        cells = [shown.cell(by_value[value]) if value in by_value else fmt.UNKNOWN for value, shown in rows]
        columns.append(FilledColumn(Column(label, "number"), cells))
    return table_of(columns, folded=f"{shown_by[0].title} by {key}" if len(shown_by) == 1 else f"By {key}")


# Sentences


def coverage_lines(title: str, figures: FullFigures, *, with_missing: bool = True) -> list[str]:
    """Say what is missing or damaged in one Eval's figures. `with_missing` includes the slots that never ran."""
    counts, expected = figures["counts"], figures["expected"]
    gaps = []
    if counts["not_recorded"] > figures.get("not_needed", 0) and with_missing:
        gaps.append(f"{counts['not_recorded']:,} of {expected:,} not recorded")
    if counts["core_invalid"]:
        gaps.append(f"{counts['core_invalid']:,} of {expected:,} are damaged, or refer to a Run that is gone")
    if figures["accepted"]:
        gaps.append(f"{figures['accepted']:,} of {expected:,} were accepted from before a change, not executed again")
    if figures["retried"]:
        gaps.append(f"{fmt.plural(figures['retried'], 'retried failure')} still counted, beside the retries")
    if figures["untraced_call_count"]:
        calls = fmt.plural(figures["untraced_call_count"], "model call")
        gaps.append(f"{calls} went untraced, so the cost is not complete")
    if cut_off := figures["cut_off_reply_count"]:
        replies = "1 reply was" if cut_off == 1 else f"{cut_off:,} replies were"
        gaps.append(f"{replies} cut off at the model's token limit, so raising max_tokens may change the results")
    for attachment, count in figures["damaged"].items():
        gaps.append(f"the {attachment} of {fmt.plural(count, 'Attempt')} cannot be read, and the figures lack them")
    return [f"{title}: {gap}." for gap in gaps]


def unknown_cost_note(evals: Sequence[TitledEval]) -> list[Block]:
    """Say why a cost is unknown, if model calls were made that have no price."""
    unpriced = {each.title: each.figures["uncached_unpriced_call_count"] for each in evals}
    titles = [title for title, count in unpriced.items() if count]
    if not titles:
        return []
    whose = f" of {fmt.some(titles, 3)}" if len(titles) < len(evals) else ""
    return [
        Text(
            f"The cost{whose} is unknown: no price is known for {fmt.plural(sum(unpriced.values()), 'model call')}. "
            "For the next Run, set the model's price under [tool.evalstand.prices] in pyproject.toml.",
            "note",
        )
    ]


def calls_phrase(figures: FullFigures) -> str:
    """Say how many model calls and tokens lie behind a cost, or return "" if none was traced."""
    calls = fmt.plural(figures["model_calls"], "model call") if figures["model_calls"] else ""
    if figures["cache_hits"]:
        calls += f" ({figures['cache_hits']:,} cached)"
    parts = [calls]
    if figures["input_tokens"] is not None or figures["output_tokens"] is not None:
        parts.append(f"tokens {fmt.tokens(figures['input_tokens'], figures['output_tokens'])}")
    if figures["scorer_cost_usd"]:
        parts.append(f"{fmt.cost(figures['scorer_cost_usd'])} of the cost is the scorers'")
    if figures["uncached_cost_usd"] not in (None, figures["total_cost_usd"]):
        parts.append(f"{uncached_cost_text(figures)} with nothing reused")
    return fmt.joined("; ", *parts)
