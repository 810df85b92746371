"""The tables that say what failures have in common, and the links by which any figure leads to its cases."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from urllib.parse import urlencode

from evalstand.report import formatting as fmt
from evalstand.report import paths
from evalstand.report.blocks import Block, Cell, Column, Table, Text
from evalstand.report.filters import field_name, term
from evalstand.report.tables import title_for
from evalstand.results.documents import AnswerGroup, EvalComparison, EvalSummary, FailureGroups, WorseSlice
from evalstand.results.figures import naturally

_MOST_ROWS = 8  # of each table; the JSON has more


@dataclass(frozen=True)
class CaseLinks:
    """Makes links to some cases of one Eval, in a page's table of cases."""

    page: str | None  # None if there is no such table
    eval_name: str | None = None  # where the table may have other Evals
    taken: Sequence[str] = ()  # the names of its scorers and columns, which a filter reads before a metadata key

    @classmethod
    def of_run(cls, run_id: str | None, eval_name: str | None, figures: EvalSummary) -> "CaseLinks":
        return cls(run_id and paths.run_link(run_id), eval_name, [*figures["by_scorer"], *figures["columns"]])

    def to(self, *terms: str, **view: str) -> str | None:
        """Link to the cases that fit some terms. `view` is the rest of the table's address."""
        of_eval = [term("eval", "=", self.eval_name)] if self.eval_name else []
        return self.page and f"{self.page}#{urlencode({'q': ' '.join([*of_eval, *terms]), **view})}"

    def to_slice(self, key: str, value: str) -> str | None:
        return self.to(term(field_name("metadata.", key, self.taken), "=", value))

    def to_scorer(self, name: str, figures: EvalSummary) -> str | None:
        """Link to the cases that a scorer failed, or if there are none, to all that it scored, the lowest first."""
        scorer, field = figures["by_scorer"][name], field_name("score.", name)
        if scorer["passed"] < scorer["judged"]:
            return self.to(term(field, ":", "fail"))
        return self.to(term(field, ">=", "0"), sort=f"score.{name}")


def linked(table: Table, link_of: Callable[[Sequence[Cell]], str | None], column: int = 0) -> Table:
    """Return a table in which one cell of each row is a link. `link_of` is given the row."""
    rows = [[*row[:column], replace(row[column], link=link_of(row)), *row[column + 1 :]] for row in table.rows]
    return Table(table.columns, rows, table.folded)


def with_slice_links(table: Table, key: str, links: CaseLinks, column: int = 0) -> Table:
    """Link each row of a table whose first column has the values of a metadata key."""
    return linked(table, lambda row: links.to_slice(key, row[0].text), column)


def with_scorer_links(table: Table, evals: Sequence[tuple[EvalSummary, CaseLinks]]) -> Table:
    """Link each scorer's row of the `scorers_table` of some Evals."""
    links: list[str | None] = []
    for figures, of_eval in evals:
        links += [of_eval.to_scorer(name, figures) for name in figures["by_scorer"]]
        links += [None] * len(figures["metrics"])
    each = iter(links)
    return linked(table, lambda row: next(each), column=[head.title for head in table.columns].index("Scorer"))


# Why cases fail


def failure_blocks(groups: FailureGroups, figures: EvalSummary, links: CaseLinks) -> list[Block]:
    """Return the tables of an Eval's failures. One that would group nothing is left out."""
    blocks = [*_worse_slices(groups["worse_slices"], figures, links), *_answers(groups, links)]
    blocks += _reasons(groups, figures, links)
    if blocks and groups["grouped"] < groups["failed"]:
        note = f"Outputs and reasons are counted in {groups['grouped']:,} of the {groups['failed']:,} failures."
        blocks.append(Text(note, "note"))
    return blocks


def _worse_slices(slices: list[WorseSlice], figures: EvalSummary, links: CaseLinks) -> list[Block]:
    is_rate = figures["headline"]["pass_rate"]["value"] is not None
    show = fmt.percent if is_rate else fmt.score
    rows = [
        [
            Cell(f"{each['key']}: {each['value']}", link=links.to_slice(each["key"], each["value"])),
            Cell(show(each["figure"]), fmt.p_value(each["p_adjusted"])),
            Cell(show(each["rest"])),
            Cell(f"{each['cases']:,}"),
        ]
        for each in slices[:_MOST_ROWS]
    ]
    titles = ("Pass rate" if is_rate else "Mean score", "The rest", "Cases")
    columns = [Column("Worse than the rest, by more than chance"), *(Column(title, "number") for title in titles)]
    return [Table(columns, rows)] if rows else []


def _answer_terms(expected: str, output: str) -> list[str]:
    return [term("expected", "=", expected), term("output", "=", output)]


def _count_cells(count: int, groups: FailureGroups) -> list[Cell]:
    return [Cell(f"{count:,}"), Cell(fmt.percent(count / groups["grouped"]))]


_COUNT_COLUMNS = (Column("Failures", "number"), Column("Share", "number", is_optional=True))


def _answers(groups: FailureGroups, links: CaseLinks) -> list[Block]:
    rows = []
    for each in groups["answers"][:_MOST_ROWS]:
        expected, output = each["expected"], each["output"] or ""
        if each["count"] > 1:
            link = links.to(*_answer_terms(expected, output), status="fail")
            text = f"{expected or '(empty)'} → {output or '(empty)'}"
            rows.append([Cell(text, link=link), *_count_cells(each["count"], groups)])
    return [Table([Column("Expected → output"), *_COUNT_COLUMNS], rows)] if rows else []


def _reasons(groups: FailureGroups, figures: EvalSummary, links: CaseLinks) -> list[Block]:
    shared = [each for each in groups["reasons"] if each["count"] > 1][:_MOST_ROWS]
    if not shared or (len(figures["by_scorer"]) == 1 and not any(each["cause"] for each in shared)):
        return []
    rows = [
        [
            Cell(fmt.joined(": ", each["scorer"] or "", each["cause"]), link=links.to(f"cause:{each['key']}")),
            *_count_cells(each["count"], groups),
        ]
        for each in shared
    ]
    return [Table([Column("Scorer and reason"), *_COUNT_COLUMNS], rows)]


def confusion_blocks(cells: list[AnswerGroup], links: CaseLinks) -> list[Block]:
    """Return a row for each expected class and a column for each that was given, shaded by its share of the row."""
    counts = {(each["expected"], each["output"]): each["count"] for each in cells}
    classes = sorted({name for pair in counts for name in pair if name is not None}, key=naturally)
    outputs: list[str | None] = [*classes, None] if any(output is None for _, output in counts) else [*classes]

    def cell(expected: str, output: str | None) -> Cell:
        count = counts.get((expected, output), 0)
        if not count:
            return Cell("0", shade=0)
        if output is None:
            terms = [term("expected", "=", expected), *(term("output", "!=", name) for name in classes), "-error:*"]
        else:
            terms = _answer_terms(expected, output)
        total = sum(counts.get((expected, each), 0) for each in outputs)
        return Cell(f"{count:,}", link=links.to(*terms), shade=count / total)

    columns = [Column("Expected ↓  Output →"), *(Column(name or "(other)", "number") for name in outputs)]
    rows = [[Cell(expected), *(cell(expected, output) for output in outputs)] for expected in classes]
    return [Table(columns, rows, folded=title_for("Confusion matrix", links.eval_name))] if rows else []


# Comparisons


def compared_slice_blocks(compared: EvalComparison, links: CaseLinks) -> list[Block]:
    """Return B against A for each value of each metadata key.

    A table with no verdict is folded, and left out of the terminal, which cannot fold.
    """
    is_rate = compared["measure"] == "pass_rate"
    show = fmt.percent if is_rate else fmt.score
    titles = ("Cases", "A", "B", "B minus A (95%)", "Fixed", "Broken")
    blocks: list[Block] = []
    for key, by_value in compared.get("slices", {}).items():
        rows = []
        for value, tested in by_value.items():
            verdict, has_changes = tested["adjusted_verdict"], tested["fixed"] or tested["broken"]
            interval = fmt.difference_interval(tested["interval"], is_rate=is_rate)
            alone = "" if tested["verdict"] == verdict else f"{tested['verdict']} if alone"
            rows.append(
                [
                    Cell(value, link=links.to_slice(key, value) if has_changes else None),
                    Cell(f"{tested['shared_cases']:,}"),
                    Cell(show(tested["a_value"])),
                    Cell(show(tested["b_value"])),
                    Cell(fmt.difference(tested["delta"], is_rate=is_rate), interval=interval),
                    Cell(f"{tested['fixed']:,}"),
                    Cell(f"{tested['broken']:,}"),
                    Cell(verdict if has_changes else "no change", alone, verdict=verdict),
                ]
            )
        columns = [Column(key), *(Column(title, "number") for title in titles), Column("Verdict", "word")]
        is_sure = any(tested["adjusted_verdict"] != "inconclusive" for tested in by_value.values())
        if is_sure or links.page:
            blocks.append(Table(columns, rows, folded="" if is_sure else f"By {key}"))
    if blocks:
        count = sum(map(len, compared["slices"].values()))
        blocks.append(Text(f"Verdicts and p are corrected for the {count:,} slices.", "note"))
    return blocks if compared["fixed"] or compared["broken"] else []
