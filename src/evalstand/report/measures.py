"""Show an Eval's measures and the user's own metrics. They are on no common scale, so they have no chart."""

from collections.abc import Iterator, Sequence

from evalstand.report import formatting as fmt
from evalstand.report.blocks import Block, Cell, Column, Table
from evalstand.report.tables import TitledEval
from evalstand.results.documents import EvalComparison, EvalSummary


def measures_blocks(evals: Sequence[TitledEval], *, names_evals: bool, heading: str = "Eval") -> list[Block]:
    """Return a table with a row for each measure and metric of each Eval, or nothing if none has any."""
    rows = [[Cell(each.title), *row] if names_evals else row for each in evals for row in _rows(each.figures)]
    columns = [Column("Measure"), Column("Value (95%)", "number")]
    return [Table([Column(heading), *columns] if names_evals else columns, rows)] if rows else []


def _rows(figures: EvalSummary) -> Iterator[list[Cell]]:
    for name, measure in figures.get("measures", {}).items():
        broke = fmt.plural(measure["broken"], "error") if measure["broken"] else ""
        note = fmt.measured(measure["measured"], measure["expected"])
        interval = " to ".join(map(fmt.number, measure["interval"] or ()))
        yield [
            Cell(name, fmt.joined(", ", "mean", broke)),
            Cell(fmt.number(measure["mean"]), note, interval=interval),
        ]
    for name, metric in figures.get("own_metrics", {}).items():
        note = fmt.measured(metric["measured"], metric["expected"])
        if figures["result_count"] and not metric["measured"]:
            note = "needs one Run: evalstand run --resume"
        yield [Cell(name, "metric"), Cell(fmt.number(metric["value"]), note)]


def difference_rows(compared: EvalComparison) -> Iterator[list[Cell]]:
    """Yield the rows for a comparison's table of figures, whose last two columns are a chart and a verdict."""
    for name, change in (compared.get("measures", {}) | compared.get("own_metrics", {})).items():
        interval = " to ".join(fmt.number(bound, signed=True) for bound in change["interval"] or ())
        delta = Cell(fmt.number(change["delta"], signed=True), interval=interval)
        is_of_fewer = change["shared_cases"] < compared["shared_cases"]
        title = Cell(name, fmt.plural(change["shared_cases"], "case") if is_of_fewer else "")
        yield [title, Cell(fmt.number(change["a"])), Cell(fmt.number(change["b"])), delta, Cell(), Cell()]
