"""Cases with a column for each Experiment or Run. A cell points into a Run's own rows, so no text is stored twice."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from evalstand.record.reader import Slot, SlotReader
from evalstand.record.schema import Locator, Reference
from evalstand.report import formatting as fmt
from evalstand.report.blocks import CaseRow, Filter, SideCell, SideRow, Sides
from evalstand.report.cases import ROW_TEXT, text_of
from evalstand.results.attempts import result_of
from evalstand.results.documents import CaseTexts, ChangedCase, Comparison, Headline, Place, SlotStatus
from evalstand.results.missing import Use
from evalstand.results.pairing import CaseKey, case_keys
from evalstand.results.sample import EvalSample
from evalstand.results.statistics import rounded

_FIRST_ROWS = 20  # that a page has before its script has loaded
_SAMPLE_FILTERS = {
    "disagree": "Results differ",
    "outputs": "Outputs differ",
    "none": "All fail",
    "unmeasured": "Not measured by all",
    "all": "Every case",
}
_COMPARISON_FILTERS = {"changed": "Changed", "broken": "Broken in B", "fixed": "Fixed in B"}


class Pointer(NamedTuple):
    """One cell: where its Attempt's row is, and what is said of the case beside it."""

    run_id: str
    ordinal: int
    status: SlotStatus
    value: float | None  # the case's share of passes, or its mean score
    note: str
    # Side by side, the cells of a case have the same number where they have the same result, or the same outputs.
    result_group: int = 0
    output_group: int = 0


class GridLine(NamedTuple):
    """One case, with a cell for each column. A cell is None where that column has no Attempt of the case."""

    case: str
    eval: str
    filters: str  # the keys of those that keep it, with spaces between
    pointers: Sequence[Pointer | None]


@dataclass(frozen=True)
class CaseGrid:
    """Some cases under several Experiments or Runs."""

    titles: Sequence[str]
    filters: Mapping[str, str]  # each one's title, by its key
    lines: Sequence[GridLine]

    def run_ids(self) -> list[str]:
        return sorted({pointer.run_id for line in self.lines for pointer in line.pointers if pointer})


class _Answer(NamedTuple):
    """What one Experiment made of a case, over all its repeats."""

    pointer: Pointer
    result: Hashable  # equal where the value and the share of errors are
    outputs: frozenset[int]  # the hash of each


def sample_grid(eval_name: str, samples: Mapping[str, EvalSample], *, with_outputs: bool) -> CaseGrid:
    """Return every case of one Eval under each Experiment. `samples` is by the Experiment's label."""
    is_by_verdict = any(sample.tally.has_verdicts for sample in samples.values())
    case_ids: dict[CaseKey, str] = {}
    answers: dict[CaseKey, list[_Answer | None]] = {}
    for column, sample in enumerate(samples.values()):
        by_case = _answers(sample, is_by_verdict=is_by_verdict, with_outputs=with_outputs)
        for key, case in case_keys(sample.facts):
            case_ids[key] = str(sample.facts.case_ids[case])
            answers.setdefault(key, [None] * len(samples))[column] = by_case.get(case)
    rows = {key: _grouped(row) for key, row in answers.items()}
    lines = [GridLine(case_ids[key], eval_name, _filters_keeping(row), row) for key, row in rows.items()]
    return CaseGrid(list(samples), _SAMPLE_FILTERS, lines)


def _answers(sample: EvalSample, *, is_by_verdict: bool, with_outputs: bool) -> dict[int, _Answer]:
    """Return the answer to each case that has an Attempt, by the case's number."""
    case_count = len(sample.facts.case_ids)
    readings = sample.tally.passes if is_by_verdict else sample.tally.values
    sums, errors = readings.mean(Use.HEADLINE).by_case(case_count), sample.tally.errors.by_case(case_count)
    outputs = _outputs(sample) if with_outputs else [frozenset()] * case_count
    answers = {}
    for case in range(case_count):
        shown = sample.shown_attempt(case)
        if shown is None:
            continue
        total, count = sums.totals[case], sums.counts[case]
        value, notes = rounded(total / count) if count else None, []
        if count and not is_by_verdict:
            notes.append(fmt.score(value))
        elif count > 1:
            notes.append(f"{total:.0f} of {count} pass")
        if errors.totals[case] and errors.counts[case] > 1:
            notes.append(fmt.plural(round(errors.totals[case]), "error"))
        elif errors.totals[case] and shown.status != "error":
            notes.append("scorer error")
        pointer = Pointer(shown.run_id, shown.ordinal, shown.status, value, ", ".join(notes))
        answers[case] = _Answer(pointer, (shown.status if value is None else value, errors.mean(case)), outputs[case])
    return answers


def _outputs(sample: EvalSample) -> list[frozenset[int]]:
    """Return the hashes of each case's outputs. They are only compared with each other, and never stored."""
    facts, reader = sample.facts, sample.reader
    outputs: list[frozenset[int]] = [frozenset()] * len(facts.case_ids)
    for fact, slot in zip(facts.slots(), sample.slots(), strict=True):
        payloads = reader.slots.attachments(slot.attempt, ("output",)).payloads
        if "output" in payloads:
            outputs[facts.case[fact.row]] |= {hash(repr(payloads["output"]))}
    return outputs


def _grouped(answers: Sequence[_Answer | None]) -> list[Pointer | None]:
    """Return the cells of one case, numbered by which of them are alike."""
    results: dict[Hashable, int] = {}
    outputs: dict[Hashable, int] = {}
    return [
        answer.pointer._replace(
            result_group=results.setdefault(answer.result, len(results)),
            output_group=outputs.setdefault(answer.outputs, len(outputs)),
        )
        if answer
        else None
        for answer in answers
    ]


def _filters_keeping(pointers: Sequence[Pointer | None]) -> str:
    """Return the keys of the filters that keep a case. static/columns.js does the same for some of the columns."""
    present = [pointer for pointer in pointers if pointer]
    keys = []
    if any(pointer.result_group for pointer in present):
        keys.append("disagree")
    if any(pointer.output_group for pointer in present):
        keys.append("outputs")
    if present and all(pointer.status in ("fail", "error") and not pointer.value for pointer in present):
        keys.append("none")
    if any(pointer is None or pointer.value is None for pointer in pointers):
        keys.append("unmeasured")
    return " ".join([*keys, "all"])


def comparison_grid(comparison: Comparison, titles: Sequence[str]) -> CaseGrid:
    """Return a comparison's broken cases, and then its fixed ones."""
    broken, fixed = [], []
    for name, tested in comparison["by_eval"].items():
        broken += [_changed_line(case, name, tested["measure"], "broken") for case in tested["broken_cases"]]
        fixed += [_changed_line(case, name, tested["measure"], "fixed") for case in tested["fixed_cases"]]
    return CaseGrid(titles, _COMPARISON_FILTERS, broken + fixed)


def empty_comparison_block(*, shows_texts: bool) -> Sides:
    """Return a table of changed cases for the browser to fill."""
    filters = [Filter(key, title, 0) for key, title in _COMPARISON_FILTERS.items()]
    return Sides(titles=["A", "B"], rows=[], filters=filters, shows_eval=True, shows_texts=shows_texts, script="")


def _changed_line(case: ChangedCase, eval_name: str, measure: Headline, change: str) -> GridLine:
    """Return a changed case's line. Its values are noted, unless they say no more than pass and fail do."""
    is_plain = measure == "pass_rate" and {case["a"], case["b"]} <= {0, 1}
    show = fmt.percent if measure == "pass_rate" else fmt.score

    def pointer(place: Place | None, status: SlotStatus, value: float) -> Pointer | None:
        if place is None:
            return None
        run_id, ordinal = place
        return Pointer(run_id, ordinal, status, value, "" if is_plain else show(value))

    a = pointer(case["a_place"], case["a_status"], case["a"])
    b = pointer(case["b_place"], case["b_status"], case["b"])
    return GridLine(str(case["case_id"]), eval_name, f"changed {change}", [a, b])


def grid_data(grid: CaseGrid, runs: Mapping[str, object]) -> dict[str, object]:
    """Return a grid column by column, as static/sides.js reads it. `runs` says how to load each Run's rows."""
    numbers = {run_id: number for number, run_id in enumerate(runs)}

    def cells_of(column: int) -> Iterator[list[object] | None]:
        for line in grid.lines:
            cell = line.pointers[column]
            yield cell and [numbers[cell.run_id], *cell[1:]]

    return {
        "runs": list(runs.values()),
        "case": [fmt.visible(line.case) for line in grid.lines],
        "eval": [fmt.visible(line.eval) for line in grid.lines],
        "filters": [line.filters for line in grid.lines],
        "sides": [list(cells_of(column)) for column in range(len(grid.titles))],
    }


def sides_block(grid: CaseGrid, row_at: Callable[[str, int], CaseRow], script: str, *, shows_texts: bool) -> Sides:
    """Return a grid's block, with the first rows of its first filter. `row_at` gives a Run's row by its ordinal."""
    counts = {key: sum(key in line.filters for line in grid.lines) for key in grid.filters}
    filters = [Filter(key, title, counts[key]) for key, title in grid.filters.items() if counts[key]]
    first = [line for line in grid.lines if filters[0].key in line.filters][:_FIRST_ROWS] if filters else []
    # In order, so that each shard is read once.
    places = sorted((cell.run_id, cell.ordinal) for line in first for cell in line.pointers if cell)
    rows = {(run_id, ordinal): row_at(run_id, ordinal) for run_id, ordinal in places}
    return Sides(
        titles=grid.titles,
        rows=[_side_row(line, rows) for line in first],
        filters=filters,
        shows_eval=len({line.eval for line in grid.lines}) > 1,
        shows_texts=shows_texts,
        script=script,
    )


def _side_row(line: GridLine, rows: Mapping[Place, CaseRow]) -> SideRow:
    """Return a line with its texts. The input and the expected value are those of its first Attempt."""
    found = [rows[cell.run_id, cell.ordinal] for cell in line.pointers if cell]
    cells = [
        SideCell(cell.status, cell.note, rows[cell.run_id, cell.ordinal].output)
        if cell
        else SideCell("not-recorded", "", "")
        for cell in line.pointers
    ]
    return SideRow(line.case, line.eval, found[0].input if found else "", found[0].expected if found else "", cells)


def changed_case_texts(reader: SlotReader, comparison: Comparison, most: int | None) -> dict[str, CaseTexts]:
    """Read the texts of the first broken and fixed cases' Attempts from the Record. They are given by locator."""
    evals = comparison["by_eval"].values()
    cases = [case for tested in evals for case in (*tested["broken_cases"][:most], *tested["fixed_cases"][:most])]
    locators = {Locator.parse(text) for case in cases for text in (case["a_locator"], case["b_locator"]) if text}
    references = [Reference(locator.run_id, locator.slot) for locator in sorted(locators)]
    texts: dict[str, CaseTexts] = {}
    for attempt in filter(None, map(reader.follow(references), references)):
        slot = Slot(eval="", case_id="", repeat=0, case_hash=b"", state="included", attempt=attempt)
        result = result_of(slot, reader.attachments(attempt, ("case", "output")))
        texts[attempt.locator] = {
            "input": text_of(result, "input")[:ROW_TEXT],
            "expected": text_of(result, "expected")[:ROW_TEXT],
            "output": text_of(result, "output")[:ROW_TEXT],
        }
    return texts
