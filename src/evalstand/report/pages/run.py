"""The page of one Run: its totals, what lies behind them, and its cases."""

from collections.abc import Callable, Mapping, Sequence

from evalstand.report import formatting as fmt
from evalstand.report import paths
from evalstand.report.agreement_tables import disagreement_blocks, label_blocks, unchecked_notes
from evalstand.report.blocks import (
    Block,
    Cases,
    Cell,
    Chart,
    Column,
    Counts,
    Figure,
    Figures,
    Heading,
    Links,
    Notice,
    Page,
    Pictures,
    Point,
    Series,
    Table,
    Text,
)
from evalstand.report.decisions import decision_sentences
from evalstand.report.failures import (
    CaseLinks,
    confusion_blocks,
    failure_blocks,
    linked,
    with_scorer_links,
    with_slice_links,
)
from evalstand.report.filters import term
from evalstand.report.headlines import (
    BY_MEAN_SCORE,
    ShownBy,
    by_each_scorer,
    has_several_scorers,
    headlines_for,
    result_sentence,
)
from evalstand.report.measures import measures_blocks
from evalstand.report.preferences import preference_blocks
from evalstand.report.tables import (
    FilledColumn,
    TitledEval,
    calls_phrase,
    class_blocks,
    coverage_lines,
    eval_columns,
    has_several_measures,
    keys_shown,
    original_latency_phrase,
    repeat_blocks,
    scorers_table,
    slice_table,
    table_of,
    title_for,
    total_cost_text,
    verdict_cell,
)
from evalstand.report.verdicts import broken_text, fixed_text, gate_sentence, moved_sentence
from evalstand.results.documents import Bin, BriefComparison, EvalSummary, RunDetails, SincePrevious

_MOST_SCORER_TOTALS = 3  # the table of scorers has them all
_MOST_PARAMS_TEXT = 300  # characters


def run_page(
    run: RunDetails,
    cases: Cases | None,
    by: Sequence[str] | None = None,
    since: Mapping[str, SincePrevious | None] | None = None,
    changes: Sequence[Block] = (),
) -> Page:
    """Return a Run's page.

    `by` names the metadata keys to give figures for; with None, those that group the cases are chosen. `since` has
    each Eval's comparison with the previous Run, and `changes` are blocks on what differs from that.
    """
    links = {
        name: CaseLinks.of_run(run["id"] if cases else None, _name_in_titles(run, name), figures)
        for name, figures in run["by_eval"].items()
    }
    blocks = [
        *_opening(run),
        *_coverage(run),
        *_totals(run),
        *_gates(run),
        Links([*(_case_links(run) if cases else []), *_comparison_links(run, since or {})]),
        *_moved_since(since or {}),
        Pictures(_histograms(run)),
        *_scorers(run, links),
        *_labels(run),
        *_breakdowns(run, by, links),
        *_failures(run, links),
        *_errors_by_cause(run, has_cases=cases is not None),
    ]
    blocks += changes
    changed = list(dict.fromkeys(name for each in (since or {}).values() if each for name in each["changed"]))
    if cases:
        blocks += [Heading("Cases"), cases]
    return Page(run["name"], blocks, facts=_facts(run, changed), path=paths.run_link(run["id"]), section=paths.HISTORY)


def _facts(run: RunDetails, changed: Sequence[str]) -> list[str]:
    """Say what was run, and how, for the line under the title."""
    change = f"changed {fmt.some(changed, 3)}" if changed else ""
    facts = [
        fact for fact in (run.get("note"), fmt.moment(run["started_at"]), change, run["id"], run["filepath"]) if fact
    ]
    if run["git_sha"]:
        facts.append(f"commit {fmt.commit(run['git_sha'], run['git_dirty'])}")
    if run["model"]:
        facts.append(f"model {run['model']}")
    if run["params"]:
        facts.append(f"params {fmt.shortened(fmt.value_text(run['params'], indent=None), _MOST_PARAMS_TEXT)}")
    declared = sum(figures["declared_cases"] * figures["repeat_n"] for figures in run["by_eval"].values())
    if run["expected"] < declared:
        facts.append(f"{run['expected']:,} of {declared:,} selected")
    if run["shard"]:
        facts.append(f"shard {run['shard']}")
    carried = run["carried"] - run["accepted"]  # the Coverage box counts the accepted ones
    if carried:
        facts.append(f"{carried:,} carried")
    if run["kind"] == "rescore":
        facts.append("stored outputs, rescored")
    if origin := run["imported_from"]:
        facts.append(f"imported from {origin['file']} ({origin['tool']})")
    return facts


def _opening(run: RunDetails) -> list[Block]:
    """Give the result in a sentence, if there is one Eval to give it for, and then the descriptions."""
    blocks: list[Block] = []
    descriptions = [run["description"]]
    if len(run["by_eval"]) == 1:
        [(eval_name, figures)] = run["by_eval"].items()
        blocks.append(Text(result_sentence(fmt.title(run["name"], eval_name), figures), "lead"))
        descriptions.append(figures["description"])
    return blocks + [Text(fmt.gist(description), "note") for description in descriptions if description]


def _coverage(run: RunDetails) -> list[Block]:
    """Return a box that says what the figures lack, if they lack anything."""
    gaps = []
    if not run["is_comparable"]:
        gaps.append("This Run was cancelled, so it is in neither the history nor the current results.")
    gaps += decision_sentences({run["name"]: run["by_eval"]})
    if run["stopped"] and run["stopped"] != "decided":
        gaps.append(f"It stopped early: {run['stopped_because']}")
    for eval_name, figures in run["by_eval"].items():
        gaps += coverage_lines(eval_name, figures)
    gaps += run["warnings"]
    return [Notice("Coverage", gaps)] if gaps else []


def _totals(run: RunDetails) -> list[Block]:
    """Return the headline figures of a Run's only Eval, or else a table of its Evals: a total would hide one."""
    if len(run["by_eval"]) != 1:
        names = [Cell(eval_name, fmt.gist(figures["description"])) for eval_name, figures in run["by_eval"].items()]
        columns = eval_columns(list(run["by_eval"].values()), uncached=False)
        return [table_of([FilledColumn(Column("Eval"), names), *columns])]

    [figures] = run["by_eval"].values()
    means = by_each_scorer([figures])[:_MOST_SCORER_TOTALS] if has_several_scorers(figures) else [BY_MEAN_SCORE]
    totals = [_headline_total(figures, shown) for shown in dict.fromkeys([*headlines_for([figures]), *means])]
    latency = run["latency_ms"]
    slowest = "" if latency["p95"] is None else f"95th percentile {fmt.duration(latency['p95'])}"
    reused = original_latency_phrase(run["cached_latency_count"])
    totals += [
        Figure("Median latency", fmt.duration(latency["p50"]), fmt.joined("; ", slowest, reused)),
        Figure("Cost", total_cost_text(run), calls_phrase(run) or "no model call traced"),
    ]
    return [Figures(totals), Counts(run["counts"])]


def _headline_total(figures: EvalSummary, shown: ShownBy) -> Figure:
    cell = shown.cell(figures)
    return Figure(shown.title, cell.text, fmt.joined(", ", cell.interval, cell.note))


def _gates(run: RunDetails) -> list[Block]:
    """Give each gate that was applied. Those on a change are not, since a baseline is no part of the Record."""
    return [Text(f"{check['eval']}: {gate_sentence(check)}.") for check in run["gates"] if check["met"] is not None]


def _case_links(run: RunDetails) -> list[Cell]:
    page, counts = paths.run_link(run["id"]), run["counts"]
    links = [Cell("Go to the cases", link=f"{page}#page=1")]
    if counts["fail"] or counts["error"] or counts["core_invalid"] or run["with_broken_scorer"]:
        links.append(Cell("Go to the failures", link=f"{page}#status=failures"))
    return links


def _comparison_links(run: RunDetails, since: Mapping[str, BriefComparison | None]) -> list[Cell]:
    """Link to each Eval's comparison with the previous Run, and say what it found."""
    links = []
    for eval_name, brief in since.items():
        if brief and brief["shared_cases"]:
            verdict = verdict_cell(brief)
            subject = f"{eval_name} against" if len(run["by_eval"]) > 1 else "Against"
            text = f"{subject} the previous Run: {verdict.text}"
            note = f"{verdict.note}; {fixed_text(brief)}, {broken_text(brief)}"
            links.append(Cell(text, note, link=verdict.link, verdict=verdict.verdict))
    return links


def _moved_since(since: Mapping[str, BriefComparison | None]) -> list[Block]:
    sentences = {name: moved_sentence(brief["moved"]) for name, brief in since.items() if brief and brief["moved"]}
    return [Text(f"{name}, since the previous Run: {sentence}", "note") for name, sentence in sentences.items()]


def _name_in_titles(run: RunDetails, eval_name: str) -> str | None:
    """Return an Eval's name only where the Run has others to tell it from."""
    return eval_name if len(run["by_eval"]) > 1 else None


def _histograms(run: RunDetails) -> list[Chart]:
    """Draw how each Eval's scores and latencies are spread."""
    charts = []
    for eval_name in run["by_eval"]:
        spread, name = run["distributions"][eval_name], _name_in_titles(run, eval_name)
        if spread["score"]:
            charts.append(_histogram(title_for("Scores", name), "Mean score", spread["score"], fmt.number))
        if spread["latency_ms"]:
            charts.append(_histogram(title_for("Latencies", name), "Latency", spread["latency_ms"], fmt.axis_duration))
    return charts


def _histogram(title: str, x_label: str, bins: list[Bin], edge_text: Callable[[float], str]) -> Chart:
    points = []
    for bar in bins:
        start, end = edge_text(bar["from"]), edge_text(bar["to"])
        points.append(Point(start, bar["count"], label=f"{start} to {end}"))
    last_edge = edge_text(bins[-1]["to"])
    return Chart(title, [Series("Attempts", points)], x_label=x_label, y_label="Attempts", last_edge=last_edge)


def _scorers(run: RunDetails, links: Mapping[str, CaseLinks]) -> list[Block]:
    """Return the tables of scorers and of measures, where there are any to list."""
    evals = [TitledEval(eval_name, figures) for eval_name, figures in run["by_eval"].items()]
    blocks: list[Block] = []
    if any(map(has_several_measures, run["by_eval"].values())):
        table = scorers_table(evals, names_evals=len(evals) > 1)
        blocks += [Heading("Scorers"), with_scorer_links(table, [(each.figures, links[each.title]) for each in evals])]
    if measures := measures_blocks(evals, names_evals=len(evals) > 1):
        blocks += [Heading("Measures"), *measures]
    with_experiment = [TitledEval(fmt.title(run["name"], each.title), each.figures) for each in evals]
    if preferences := preference_blocks(with_experiment):
        blocks += [Heading("Which of two is better"), *preferences]
    return blocks


def _labels(run: RunDetails) -> list[Block]:
    evals = [TitledEval(eval_name, figures) for eval_name, figures in run["by_eval"].items()]
    blocks = label_blocks(evals)
    return [
        *([Heading("Checked against labels")] if blocks else []),
        *blocks,
        *unchecked_notes(evals),
        *disagreement_blocks(run),
    ]


def _breakdowns(run: RunDetails, by: Sequence[str] | None, links: Mapping[str, CaseLinks]) -> list[Block]:
    """Return each Eval's figures by repeat, by class and by metadata key."""
    blocks: list[Block] = []
    for eval_name, figures in run["by_eval"].items():
        slices, name = run["slices"][eval_name], _name_in_titles(run, eval_name)
        blocks += repeat_blocks(figures, name)
        blocks += [_with_class_links(block, links[eval_name]) for block in class_blocks(figures, name)]
        if groups := run.get("failures", {}).get(eval_name):  # an earlier release's site has none
            blocks += confusion_blocks(groups["confusion"], links[eval_name])
        for key in keys_shown(slices, figures, by):
            blocks.append(with_slice_links(slice_table(key, slices[key], name), key, links[eval_name]))
    return blocks


def _with_class_links(block: Block, links: CaseLinks) -> Block:
    return linked(block, lambda row: links.to(term("expected", "=", row[0].text))) if type(block) is Table else block


def _failures(run: RunDetails, links: Mapping[str, CaseLinks]) -> list[Block]:
    blocks: list[Block] = []
    for eval_name, groups in run.get("failures", {}).items():
        if tables := failure_blocks(groups, run["by_eval"][eval_name], links[eval_name]):
            blocks += [Heading(title_for("What the failures share", _name_in_titles(run, eval_name))), *tables]
    return blocks


def _errors_by_cause(run: RunDetails, *, has_cases: bool) -> list[Block]:
    """List the commonest errors. Each links to the cases that met it, if the page has them."""
    causes, total = run["error_causes"], run["error_cause_count"] or 0
    if not causes:
        return []
    rows = []
    for cause in causes:
        first = cause["first"]
        rows.append(
            [
                Cell(cause["cause"], link=CaseLinks(paths.run_link(run["id"])).to(f"cause:{cause['key']}")),
                Cell(f"scorer {cause['scorer']}" if cause["scorer"] else "task"),
                Cell(f"{cause['count']:,}"),
                Cell(first["case_id"] or fmt.UNKNOWN, link=paths.run_link(run["id"], first["ordinal"])),
            ]
        )
    if not has_cases:
        rows = [[Cell(cell.text) for cell in row] for row in rows]
    columns = [Column("Cause"), Column("In"), Column("Times", "number"), Column("First case", is_optional=True)]
    note = f"The commonest {len(causes)} of {total:,}." if total > len(causes) else ""
    return [Heading("Errors by cause", note), Table(columns, rows)]
