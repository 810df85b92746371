"""The pages that compare: B against A, the list of every comparison, and an Eval's cases under each Experiment."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from evalstand.report import formatting as fmt
from evalstand.report import paths
from evalstand.report.blocks import Block, Cell, Column, Estimate, Heading, Links, Notice, Page, Sides, Table, Text
from evalstand.report.changes import NOT_INCLUDED, change_blocks, note_text, run_name
from evalstand.report.failures import CaseLinks, compared_slice_blocks
from evalstand.report.measures import difference_rows
from evalstand.report.tables import FilledColumn, median_latency_text, table_of, verdict_cell
from evalstand.report.verdicts import (
    edited_sentence,
    is_unchanged,
    judges_sentence,
    moved_sentence,
    side_name,
    verdict_sentence,
    without_crashes_sentence,
)
from evalstand.results.documents import (
    BriefComparison,
    CaseTexts,
    ChangedCase,
    ComparedPair,
    ComparedSide,
    Comparison,
    EvalComparison,
    Interval,
    PairedFigures,
    RankedExperiment,
    SampleSummary,
    SideFigures,
    SincePrevious,
)
from evalstand.results.ranks import standings

_AXIS_LIMITS = (0.01, 0.02, 0.04, 0.1, 0.2, 0.4, 0.6, 1)  # how far a chart of differences may reach from zero
_MOST_SCORER_SENTENCES = 3
_WHAT_A_RESULT_IS = (
    "A result is the share of a case's repeats that pass, or its score where nothing passes or fails, and the share "
    "that meet an error."
)
_HOW_OUTPUTS_COMPARE = "Outputs must match exactly, in every repeat. A cell shows one, a failed one if there is any."
_NO_PAIRS = "There is nothing to compare yet. It takes two Experiments over one Eval, or two Runs of one Experiment."


# B against A


def compare_page(comparison: Comparison, texts: Mapping[str, CaseTexts], most_cases: int | None, hint: str) -> Page:
    """Return the page for a terminal, which lists each Eval's broken and fixed cases under its figures.

    It lists the first `most_cases` of each kind. `texts` has the texts of their Attempts, by locator. `hint` says why
    a changed source has no diff.
    """
    blocks: list[Block] = []
    for eval_name, compared in comparison["by_eval"].items():
        blocks += _eval_blocks(comparison, eval_name)
        blocks += _listed_cases("Broken in B", compared["broken_cases"], texts, most_cases)
        blocks += _listed_cases("Fixed in B", compared["fixed_cases"], texts, most_cases)
    blocks += _closing_blocks(comparison, hint)
    return Page(_page_title(comparison), blocks, facts=_facts(comparison))


def compare_site_page(comparison: Comparison, key: str, cases: Sides, corrected: Mapping[str, BriefComparison]) -> Page:
    """Return the page for the site, which ends with one table of every changed case.

    `corrected` has the Evals on which the verdict is another among all the pairs of Experiments.
    """
    blocks = [
        block
        for name in comparison["by_eval"]
        for block in _eval_blocks(comparison, name, corrected.get(name), paths.comparison_link(key))
    ]
    blocks += _closing_blocks(comparison, NOT_INCLUDED)
    open_a = Cell("Open A", link=paths.run_link(comparison["a"]["runs"][0]))
    open_b = Cell("Open B", link=paths.run_link(comparison["b"]["runs"][0]))
    blocks.append(Links([open_a, open_b]))
    if cases.filters:
        blocks += [Heading("Broken and fixed cases"), cases]
    path = paths.comparison_link(key)
    return Page(_page_title(comparison), blocks, facts=_facts(comparison), path=path, section=paths.COMPARISONS)


def column_titles(comparison: Comparison) -> list[str]:
    """Return the titles of A's and B's columns in the table of changed cases."""
    a, b = comparison["a"], comparison["b"]
    return [f"A: {side_name(a, b)}", f"B: {side_name(b, a)}"]


def _page_title(comparison: Comparison) -> str:
    a, b = comparison["a"], comparison["b"]
    return f"{side_name(b, a)} against {side_name(a, b)}"


def _facts(comparison: Comparison) -> list[str]:
    return [f"A: {_side_fact(comparison['a'])}", f"B: {_side_fact(comparison['b'])}"]


def _side_fact(side: ComparedSide) -> str:
    stale = f", stale since {', '.join(side['stale_because'])} changed" if side["stale_because"] else ""
    parts = (side["name"], note_text(side.get("note")), fmt.moment(side["started_at"]), fmt.some(side["runs"], 3))
    return fmt.joined(", ", *parts) + stale


def _eval_blocks(
    comparison: Comparison, eval_name: str, corrected: BriefComparison | None = None, page: str | None = None
) -> list[Block]:
    """Return one Eval's verdict, its figures, and the cases that could not be paired."""
    a, b, compared = comparison["a"], comparison["b"], comparison["by_eval"][eval_name]
    blocks: list[Block] = [Heading(eval_name)] if len(comparison["by_eval"]) > 1 else []
    blocks += [Text(sentence, "lead") for sentence in _verdict_sentences(compared, side_name(a, b), side_name(b, a))]
    remarks = fmt.joined(
        " ",
        _corrected_sentence(corrected) if corrected else "",
        without_crashes_sentence(compared),
        "" if _is_by_scorer(compared) else moved_sentence(compared["moved"]),
        judges_sentence(compared["changed_judges"]),
        edited_sentence(len(compared["edited"]), compared.get("edited_fields", ())),
    )
    if remarks:
        blocks.append(Text(remarks))
    blocks.append(_figures_table(compared))
    links = CaseLinks(page, eval_name if len(comparison["by_eval"]) > 1 else None, list(compared["by_scorer"]))
    blocks += compared_slice_blocks(compared, links)
    unpaired = {
        "edited between the two": compared["edited"],
        "only in A": compared["only_a"],
        "only in B": compared["only_b"],
        "not measured on one side": compared["unmeasured"],
    }
    lines = [f"{fmt.plural(len(ids), 'case')} {why}: {fmt.some(ids, 5)}" for why, ids in unpaired.items() if ids]
    if lines:
        blocks.append(Notice("Left out of the comparison", lines))
    return blocks


def _is_by_scorer(compared: EvalComparison) -> bool:
    """Say whether there are several scorers and no verdicts, so that no one figure is the result."""
    return compared["measure"] == "mean_score" and len(compared["by_scorer"]) > 1


def _verdict_sentences(compared: EvalComparison, a_name: str, b_name: str) -> list[str]:
    if not _is_by_scorer(compared) or not compared["shared_cases"]:
        return [verdict_sentence(compared, a_name, b_name, is_rate=compared["measure"] == "pass_rate")]
    by_scorer = compared["by_scorer"]
    surest_first = sorted(by_scorer, key=lambda name: by_scorer[name]["adjusted_verdict"] == "inconclusive")
    return [
        f"On {name}, {verdict_sentence(by_scorer[name], a_name, b_name, is_rate=False)}"
        for name in surest_first[:_MOST_SCORER_SENTENCES]
    ]


def _corrected_sentence(brief: BriefComparison) -> str:
    return (
        "That is for this pair alone. Corrected for the number of pairs of Experiments, as in the Overview, "
        f"it is {brief['adjusted_verdict']} ({fmt.p_value(brief['p_adjusted'])})."
    )


def _closing_blocks(comparison: Comparison, hint: str) -> list[Block]:
    """Name the Evals that only one side has, and what differs between the sides."""
    one_sided = [f"{name} is only in A." for name in comparison["evals_only_a"]]
    one_sided += [f"{name} is only in B." for name in comparison["evals_only_b"]]
    blocks: list[Block] = [Notice("Evals left out", one_sided)] if one_sided else []
    return [*blocks, Heading("What changed"), *change_blocks(comparison["changed"], comparison, hint=hint)]


# The table of differences


class _FigureChange(NamedTuple):
    """One figure on each side, and B minus A."""

    title: str
    a: float | None
    b: float | None
    delta: float | None
    interval: Interval | None
    verdict: str = ""  # a metric has none
    verdict_alone: str = ""  # where correcting for the number of scorers has changed it
    is_rate: bool = False
    is_unchanged: bool = False


def _paired_change(title: str, tested: PairedFigures, *, is_rate: bool) -> _FigureChange:
    """Return the row of a figure that has a paired test."""
    return _FigureChange(
        title=title,
        a=tested["a_value"],
        b=tested["b_value"],
        delta=tested["delta"],
        interval=tested["interval"],
        verdict=tested["adjusted_verdict"],
        verdict_alone="" if tested["verdict"] == tested["adjusted_verdict"] else f"{tested['verdict']} if alone",
        is_rate=is_rate,
        is_unchanged=is_unchanged(tested),
    )


def _figures_table(compared: EvalComparison) -> Table:
    """Return a row for the headline figure, each scorer and each metric, and then the latency and the cost."""
    is_rate = compared["measure"] == "pass_rate"
    headline = _paired_change("Pass rate" if is_rate else "Mean score", compared, is_rate=is_rate)
    scorers = [_paired_change(name, tested, is_rate=False) for name, tested in compared["by_scorer"].items()]
    metrics = [
        _FigureChange(name, a=metric["a"], b=metric["b"], delta=metric["delta"], interval=metric["interval"])
        for name, metric in compared["metrics"].items()
    ]
    bounds = [abs(bound) for change in (headline, *scorers, *metrics) for bound in change.interval or ()]
    limit = next(limit for limit in _AXIS_LIMITS if limit >= max(bounds, default=0))

    if _is_by_scorer(compared):
        shown = [*scorers, *metrics]
    elif len(scorers) == 1 and (scorers[0].a, scorers[0].b) == (headline.a, headline.b):
        shown = [headline, *metrics]
    else:
        shown = [headline, *scorers, *metrics]
    rows = [_change_row(change, limit) for change in shown]
    rows += difference_rows(compared)
    for title, texts in _of_whole_sides([compared["figures"]["a"], compared["figures"]["b"]]).items():
        rows.append([Cell(title), *map(Cell, texts), Cell(), Cell(), Cell()])

    scale = 100 if is_rate else 1  # a rate's axis is in percentage points
    axis = [f"{limit * step * scale:+g}" if step else "0" for step in (-1, -0.5, 0, 0.5, 1)]
    columns = [
        Column("Figure"),
        Column("A", "number"),
        Column("B", "number"),
        Column("B minus A (95%)", "number"),
        Column("B minus A with its 95% interval", "chart", axis=axis),
        Column("Verdict", "word", is_optional=True),
    ]
    return Table(columns, rows)


def _of_whole_sides(sides: Sequence[SideFigures]) -> dict[str, list[str]]:
    """Return the figures that are not paired, by their titles."""
    rows = {}
    if any(side["crashed"] for side in sides):
        rows["Crashed"] = [f"{side['crashed']:,} of {side['expected']:,}" for side in sides]
    rows["Median latency"] = [median_latency_text(side) for side in sides]
    if any(side["cost_per_case_usd"] is not None for side in sides):
        rows["Cost per case"] = [fmt.cost(side["cost_per_case_usd"]) for side in sides]
    if any(side["evaluation_cost_per_case_usd"] for side in sides):
        rows["Evaluation per case"] = [fmt.cost(side["evaluation_cost_per_case_usd"]) for side in sides]
    rows["Cost, uncached"] = [
        fmt.cost(side["uncached_cost_usd"], side["uncached_unpriced_call_count"]) for side in sides
    ]
    return rows


def _change_row(change: _FigureChange, limit: float) -> list[Cell]:
    """Return a figure's cells. Its chart has zero in the middle, and reaches `limit` on each side."""
    estimate = None
    if change.delta is not None and change.interval:
        value, low, high = ((number / limit + 1) / 2 for number in (change.delta, *change.interval))
        estimate = Estimate(value, low, high)
    show = fmt.percent if change.is_rate else fmt.score
    interval = fmt.difference_interval(change.interval, is_rate=change.is_rate)
    return [
        Cell(change.title),
        Cell(show(change.a)),
        Cell(show(change.b)),
        Cell(fmt.difference(change.delta, is_rate=change.is_rate), interval=interval),
        Cell(estimate=estimate),
        Cell("no change" if change.is_unchanged else change.verdict, change.verdict_alone, verdict=change.verdict),
    ]


def _listed_cases(
    title: str, cases: list[ChangedCase], texts: Mapping[str, CaseTexts], most: int | None
) -> list[Block]:
    """List the first of the broken or the fixed cases, with each side's output."""
    if not cases:
        return []
    shown = cases[:most]
    # Only a comparison with a baseline has cases without an Attempt, and it has no page.
    of_a = [texts[case["a_locator"] or ""] for case in shown]
    of_b = [texts[case["b_locator"] or ""] for case in shown]
    columns = [
        FilledColumn(Column("Case"), [case["case_id"] or fmt.UNKNOWN for case in shown]),
        FilledColumn(Column("Input", is_optional=True), [attempt["input"] for attempt in of_b]),
        FilledColumn(Column("Expected"), [attempt["expected"] for attempt in of_b]),
        FilledColumn(Column("Output A"), [attempt["output"] for attempt in of_a]),
        FilledColumn(Column("Output B"), [attempt["output"] for attempt in of_b]),
    ]
    if any({case["a"], case["b"]} - {0, 1} for case in shown):  # otherwise the title says it all
        columns.append(FilledColumn(Column("A", "number"), [fmt.score(case["a"]) for case in shown]))
        columns.append(FilledColumn(Column("B", "number"), [fmt.score(case["b"]) for case in shown]))
    locators = [case["b_locator"] or fmt.UNKNOWN for case in shown]
    columns.append(FilledColumn(Column("Attempt B", "id", is_optional=True), locators))
    note = f"The first {len(shown):,} of {len(cases):,}." if len(shown) < len(cases) else ""
    return [Heading(title, note), table_of(columns)]


# The list of comparisons, and the cases side by side


def comparisons_page(current: SampleSummary) -> Page:
    """List the comparisons between Experiments on each Eval, and then each Experiment's with its previous Run."""
    blocks: list[Block] = []
    for eval_name, ranked in standings(current["experiments"]).items():
        if len(ranked) > 1:
            blocks += [
                Heading(eval_name),
                sides_links(eval_name),
                _pairs_table(eval_name, ranked, current["comparisons"]),
                *correction_note(len(ranked)),
            ]

    titles, briefs = [], []
    for experiment in current["experiments"]:
        for eval_name, figures in experiment["by_eval"].items():
            if figures["since_previous"]:
                titles.append(fmt.title(experiment["label"], eval_name))
                briefs.append(figures["since_previous"])
    if briefs:
        note = "The page of an older Run links to its own comparison."
        blocks.append(Heading("Each current Run (B) against its previous Run (A)", note))
        columns = [
            FilledColumn(Column("Eval"), titles),
            FilledColumn(Column("B"), [_run_cell(since, 1, since["b_run"]) for since in briefs]),
            FilledColumn(Column("A"), [_run_cell(since, 0, since["a_run"]) for since in briefs]),
            FilledColumn(Column("What changed", is_optional=True), [fmt.some(since["changed"], 3) for since in briefs]),
        ]
        blocks.append(table_of([*columns, *_verdict_columns(briefs)]))
        for title, since in zip(titles, briefs, strict=True):
            blocks += since_previous_note(title, since)
    return Page("Compare", blocks or [Text(_NO_PAIRS, "lead")], path=paths.COMPARISONS)


def _run_cell(since: SincePrevious, side: int, run_id: str) -> Cell:
    return Cell(run_name(since["notes"][side], since["started_at"][side]), run_id)


def correction_note(rivals: int) -> list[Block]:
    """Say that the verdicts among so many Experiments are corrected, if there is more than one pair."""
    pairs = rivals * (rivals - 1) // 2
    return [Text(f"Verdicts and p are corrected for the {pairs:,} pairs of Experiments.", "note")] if pairs > 1 else []


def since_previous_note(title: str, since: SincePrevious) -> list[Block]:
    """Say what the verdict on a change does not show, and why it is of these Runs if others lie among or after them."""
    sentences = [moved_sentence(since["moved"]), edited_sentence(since["edited_cases"])]
    if since["partial_runs"] or since["undone_runs"]:
        sentences.append(f"This is {since['b_run']} against {since['a_run']}.")
    if since["undone_runs"]:
        sentences.append(f"The project no longer matches the newer {fmt.some(since['undone_runs'], 3)}.")
    if since["partial_runs"]:
        sentences.append(f"Passed over for covering fewer cases: {fmt.some(since['partial_runs'], 3)}.")
    text = fmt.joined(" ", *sentences)
    return [Text(f"{title}: {text}")] if text else []


def _pairs_table(eval_name: str, ranked: Sequence[RankedExperiment], every_pair: Sequence[ComparedPair]) -> Table:
    """Return a row for each pair of the ranked Experiments that was compared on an Eval, the leader's first."""
    place = {experiment["label"]: index for index, experiment in enumerate(ranked)}
    pairs = [pair for pair in every_pair if pair["by_eval"].get(eval_name) and {pair["a"], pair["b"]} <= place.keys()]
    pairs.sort(key=lambda pair: sorted([place[pair["a"]], place[pair["b"]]]))
    return table_of(
        [
            FilledColumn(Column("B"), [pair["b"] for pair in pairs]),
            FilledColumn(Column("A"), [pair["a"] for pair in pairs]),
            *_verdict_columns([pair["by_eval"][eval_name] for pair in pairs]),
        ]
    )


def _verdict_columns(briefs: Sequence[BriefComparison]) -> list[FilledColumn]:
    return [
        FilledColumn(Column("B against A"), [verdict_cell(brief) for brief in briefs]),
        FilledColumn(Column("Shared cases", "number"), [f"{brief['shared_cases']:,}" for brief in briefs]),
        FilledColumn(Column("Fixed in B", "number"), [f"{brief['fixed']:,}" for brief in briefs]),
        FilledColumn(Column("Broken in B", "number"), [broken_cell(brief) for brief in briefs]),
    ]


def broken_cell(brief: BriefComparison) -> Cell:
    return Cell(f"{brief['broken']:,}", f"{brief['broken_by_crash']:,} by a crash" if brief["broken_by_crash"] else "")


def sides_links(eval_name: str) -> Links:
    """Link to an Eval's `sides_page`."""
    return Links([Cell("Cases side by side", "where they disagree", link=paths.sides_link(eval_name))])


def sides_page(eval_name: str, sides: Sides) -> Page:
    """Return the page of an Eval's cases with a column for each Experiment."""
    counts = {button.key: button.count for button in sides.filters}  # a filter that keeps nothing is left out
    cases = fmt.plural(counts.get("all", 0), "case")
    results, outputs = (f"{counts[key]:,}" if key in counts else "none" for key in ("disagree", "outputs"))
    lead = f"The results of the {len(sides.titles)} Experiments differ on {results} of the {cases}"
    lead += f", and their outputs on {outputs}." if sides.shows_texts else "."
    note = fmt.joined(" ", _WHAT_A_RESULT_IS, _HOW_OUTPUTS_COMPARE if sides.shows_texts else "")
    blocks: list[Block] = [Text(lead, "lead"), Text(note, "note"), sides]
    title = f"{eval_name}: cases side by side"
    return Page(title, blocks, path=paths.sides_link(eval_name), section=paths.COMPARISONS)
