"""Put an Eval's figures into the cells, tables and sentences that several pages share.

Nothing is calculated here: `results` has done that. These functions choose what is worth showing, and say beside
each figure how much of the Eval it rests on.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from evalstand.report import formatting as fmt
from evalstand.report.blocks import Block, Cell, Column, Counts, Estimate, Table, Text
from evalstand.report.paths import comparison_link
from evalstand.results.documents import (
    BriefComparison,
    EvalSummary,
    FullFigures,
    Headline,
    Interval,
    MetricFigures,
    ScorerFigures,
    SliceFigures,
    SlicesByKey,
    TotalCost,
)

NO_RUNS = "No Run has completed yet. Start with `evalstand run`."
HEADLINE_TITLES: dict[Headline, str] = {"pass_rate": "Pass rate", "mean_score": "Mean score"}
HEADLINE_UNITS: dict[Headline, str] = {"pass_rate": "percent", "mean_score": "score"}
_AXES = {"percent": ("0%", "25%", "50%", "75%", "100%"), "score": ("0", "0.25", "0.5", "0.75", "1")}
_MOST_FLAKY_NAMED = 12


# The two headline figures


class HeadlineFigure(NamedTuple):
    """A pass rate or a mean score, so that a page can show either in the same way."""

    title: str
    unit: str
    value: float | None
    interval: Interval | None
    floor: float | None  # the value with whatever was not measured counted as 0
    measured: int
    expected: int

    @property
    def text(self) -> str:
        return fmt.in_unit(self.value, self.unit)

    @property
    def interval_text(self) -> str:
        return fmt.interval(self.interval, self.unit)

    @property
    def measured_note(self) -> str:
        """Say "30 of 40 measured", or nothing if all were."""
        return fmt.measured(self.measured, self.expected)


def headline_figure(figures: SliceFigures, headline: Headline) -> HeadlineFigure:
    """Gather the fields of the pass rate or of the mean score."""
    if headline == "pass_rate":
        return HeadlineFigure(
            title=HEADLINE_TITLES[headline],
            unit=HEADLINE_UNITS[headline],
            value=figures["pass_rate"],
            interval=figures["pass_rate_interval"],
            floor=figures["pass_rate_floor"],
            measured=figures["pass_rate_measured"],
            expected=figures["expected"],
        )
    return HeadlineFigure(
        title=HEADLINE_TITLES[headline],
        unit=HEADLINE_UNITS[headline],
        value=figures["mean_score"],
        interval=figures["mean_score_interval"],
        floor=figures["mean_score_floor"],
        measured=figures["mean_score_measured"],
        expected=figures["expected"],
    )


def has_verdicts(figures: SliceFigures) -> bool:
    return figures["judged"] > 0


def headline_for(every: Iterable[SliceFigures]) -> Headline:
    """Choose the figure that some results are shown by: the pass rate if any of them has a verdict."""
    return "pass_rate" if any(map(has_verdicts, every)) else "mean_score"


# Cells


def headline_cell(figures: SliceFigures, headline: Headline) -> Cell:
    """Return the pass rate or the mean score, with its interval and how much was measured."""
    figure = headline_figure(figures, headline)
    # Where the scorers give only values, nothing is missing from the pass rate: there is none to measure.
    has_no_rate = headline == "pass_rate" and not has_verdicts(figures) and figures["counts"]["scored"] > 0
    return Cell(figure.text, "" if has_no_rate else figure.measured_note, interval=figure.interval_text)


def verdict_cell(brief: BriefComparison | None) -> Cell:
    """Return what a paired comparison found, as a link to it."""
    if not brief:
        return Cell(fmt.UNKNOWN)
    if not brief["shared_cases"]:
        return Cell(fmt.UNKNOWN, "no shared case")
    is_rate = brief["measure"] == "pass_rate"
    unit = " points" if is_rate else ""
    note = f"{fmt.difference(brief['delta'], is_rate=is_rate)}{unit}, {fmt.p_value(brief['p_value'])}"
    return Cell(brief["verdict"], note, link=comparison_link(brief["comparison"]), verdict=brief["verdict"])


def total_cost_text(figures: TotalCost) -> str:
    """Format what was spent."""
    return _cost_text(figures["total_cost_usd"], figures["unpriced_call_count"], figures["damaged"])


def uncached_cost_text(figures: SliceFigures) -> str:
    """Format what would have been spent with nothing reused, which is the fair cost to compare."""
    return _cost_text(figures["uncached_cost_usd"], figures["uncached_unpriced_call_count"], figures["damaged"])


def _cost_text(usd: float | None, unpriced: int, damaged: Mapping[str, int]) -> str:
    text = fmt.cost(usd, unpriced)
    return f"{text} (part damaged)" if "usage" in damaged else text


def _number_cell(value: float | None, bounds: Interval | None, unit: str, note: str = "") -> Cell:
    return Cell(fmt.in_unit(value, unit), note, interval=fmt.interval(bounds, unit))


def _drawn_cell(value: float | None, bounds: Interval | None) -> Cell:
    """Return a cell of a "chart" column whose axis runs from 0 to 1."""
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
    """Return the columns of figures for a table that has a row for each Eval. `uncached` chooses the cost."""
    columns = _headline_columns(every)
    first_metrics = [next(iter(figures["metrics"])) for figures in every if figures["metrics"]]
    for metric in dict.fromkeys(first_metrics):
        cells = [_metric_cell(figures, metric) for figures in every]
        columns.append(FilledColumn(Column(f"{metric} (95%)", "number"), cells))
    columns += _count_and_latency_columns(every)
    return columns + (_uncached_cost_columns(every) if uncached else _total_cost_columns(every))


def _headline_columns(every: Sequence[SliceFigures]) -> list[FilledColumn]:
    """Return the headline figure with its chart, and the mean score beside a pass rate where it says more."""
    headline = headline_for(every)
    title, axis = HEADLINE_TITLES[headline], _AXES[HEADLINE_UNITS[headline]]
    drawn = [headline_figure(figures, headline) for figures in every]
    chart = Column(f"{title} with its 95% interval", "chart", axis=axis)
    columns = [
        FilledColumn(Column(f"{title} (95%)", "number"), [headline_cell(figures, headline) for figures in every]),
        FilledColumn(chart, [_drawn_cell(figure.value, figure.interval) for figure in drawn]),
    ]
    if headline == "pass_rate" and any(figures["mean_score"] != figures["pass_rate"] for figures in every):
        means = [headline_cell(figures, "mean_score") for figures in every]
        columns.append(FilledColumn(Column("Mean score (95%)", "number"), means))
    return columns


def _metric_cell(figures: FullFigures, name: str) -> Cell:
    metric = figures["metrics"].get(name)
    if not metric:
        return Cell(fmt.UNKNOWN)
    note = fmt.measured(metric["measured"], figures["expected"])
    return _number_cell(metric["value"], metric["interval"], "score", note)


def _count_and_latency_columns(every: Sequence[SliceFigures]) -> list[FilledColumn]:
    counts = [Cell(counts=Counts(figures["counts"])) for figures in every]
    latencies = [fmt.duration(figures["latency_ms"]["p50"]) for figures in every]
    return [
        FilledColumn(Column("Results", "counts"), counts),
        FilledColumn(Column("Median latency", "number", is_optional=True), latencies),
    ]


def _total_cost_columns(every: Sequence[FullFigures]) -> list[FilledColumn]:
    if all(figures["total_cost_usd"] is None and "usage" not in figures["damaged"] for figures in every):
        return []
    return [FilledColumn(Column("Cost", "number"), [total_cost_text(figures) for figures in every])]


def _uncached_cost_columns(every: Sequence[SliceFigures]) -> list[FilledColumn]:
    if all(figures["uncached_cost_usd"] is None and "usage" not in figures["damaged"] for figures in every):
        return []
    return [FilledColumn(Column("Cost, uncached", "number"), [uncached_cost_text(figures) for figures in every])]


# Tables that look inside an Eval


class TitledEval(NamedTuple):
    """An Eval's figures, under the title that the page knows them by."""

    title: str
    figures: EvalSummary


def has_several_measures(figures: FullFigures) -> bool:
    """Say whether a table of scorers would show more than the Eval's own row does."""
    return len(figures["by_scorer"]) > 1 or len(figures["metrics"]) > 1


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
        own_rows = [_scorer_row(name, scorer, figures["expected"]) for name, scorer in figures["by_scorer"].items()]
        own_rows += [_metric_row(name, metric, figures["expected"]) for name, metric in figures["metrics"].items()]
        rows += [[Cell(titled.title), *row] if names_evals else row for row in own_rows]
    return Table([Column("Eval"), *columns] if names_evals else columns, rows)


def _scorer_row(name: str, scorer: ScorerFigures, expected: int) -> list[Cell]:
    return [
        Cell(name, f"broke {fmt.plural(scorer['broken'], 'time')}" if scorer["broken"] else ""),
        _number_cell(scorer["mean"], scorer["interval"], "score", fmt.measured(scorer["measured"], expected)),
        _drawn_cell(scorer["mean"], scorer["interval"]),
        Cell(f"{scorer['passed']:,} of {scorer['judged']:,} pass" if scorer["judged"] else fmt.UNKNOWN),
    ]


def _metric_row(name: str, metric: MetricFigures, expected: int) -> list[Cell]:
    return [
        Cell(name, "metric"),
        _number_cell(metric["value"], metric["interval"], "score", fmt.measured(metric["measured"], expected)),
        _drawn_cell(metric["value"], metric["interval"]),
        Cell(fmt.UNKNOWN),
    ]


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
    if not figures["repeats"]:
        return []
    columns = [Column(title, "number") for title in ("Tries (k)", "pass@k: any passes", "pass^k: all pass", "Cases")]
    rows = [
        [
            Cell(str(tries["k"])),
            _number_cell(tries["pass_at_k"], tries["pass_at_k_interval"], "percent"),
            _number_cell(tries["pass_hat_k"], tries["pass_hat_k_interval"], "percent"),
            Cell(f"{tries['cases']:,}"),
        ]
        for tries in figures["repeats"]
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


def slice_table(key: str, by_value: Mapping[str, SliceFigures], eval_name: str | None) -> Table:
    """Return a row of figures for each value of a metadata key."""
    every = list(by_value.values())
    columns = [
        FilledColumn(Column(key), list(by_value)),
        *_headline_columns(every),
        *_count_and_latency_columns(every),
        *_uncached_cost_columns(every),
    ]
    return table_of(columns, folded=title_for(f"By {key}", eval_name))


def sliced_experiments_table(key: str, by_experiment: Mapping[str, Mapping[str, SliceFigures]]) -> Table:
    """Return a row for each value of a metadata key, with a column for each Experiment."""
    attempts: dict[str, int] = {}  # the most that any Experiment has, by value
    for by_value in by_experiment.values():
        for value, figures in by_value.items():
            attempts[value] = max(attempts.get(value, 0), figures["expected"])
    headline = headline_for(figures for by_value in by_experiment.values() for figures in by_value.values())
    columns = [
        FilledColumn(Column(key), list(attempts)),
        FilledColumn(Column("Attempts", "number"), [f"{count:,}" for count in attempts.values()]),
    ]
    for label, by_value in by_experiment.items():
        cells = [headline_cell(by_value[value], headline) if value in by_value else fmt.UNKNOWN for value in attempts]
        columns.append(FilledColumn(Column(label, "number"), cells))
    return table_of(columns, folded=f"{HEADLINE_TITLES[headline]} by {key}")


# Sentences


def result_phrase(figures: EvalSummary) -> str:
    """Give an Eval's result in the words that follow its name, as in "passes 38 of 40 cases: 95.0% (...)"."""
    rate, mean = headline_figure(figures, "pass_rate"), headline_figure(figures, "mean_score")
    if rate.value is not None:
        has_repeats = figures["expected"] > figures["declared_cases"] or figures["repeat_n"] > 1 or figures["retried"]
        passed = rate.measured - figures["counts"]["fail"]
        rated = fmt.plural(rate.measured + figures["retried"], "attempt" if has_repeats else "case")
        phrase, figure = f"passes {passed:,} of {rated}: {rate.text}", rate
    elif mean.value is not None:
        phrase, figure = f"has a mean score of {mean.text}", mean
    else:
        return f"has no score ({mean.measured_note})"
    return fmt.with_remarks(phrase, f"95% interval {figure.interval_text}", figure.measured_note)


def coverage_lines(title: str, figures: FullFigures, *, with_missing: bool = True) -> list[str]:
    """Say what is missing or damaged in one Eval's figures. `with_missing` includes the slots that never ran."""
    counts, expected = figures["counts"], figures["expected"]
    gaps = []
    if counts["not_recorded"] and with_missing:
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
    for attachment, count in figures["damaged"].items():
        gaps.append(f"the {attachment} of {fmt.plural(count, 'Attempt')} cannot be read, and the figures lack them")
    return [f"{title}: {gap}." for gap in gaps]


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
