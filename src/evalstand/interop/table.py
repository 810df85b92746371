"""Read a table that has a row for each Attempt, in any format that `dataset()` reads.

`columns` finds which column holds each field, and `cells` reads the verdicts and numbers in them.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Any, TypeVar

from evalstand.base.errors import UsageError
from evalstand.interop import own_export
from evalstand.interop.cells import (
    error_message,
    is_missing,
    parse_count,
    parse_dollars,
    parse_milliseconds,
    scaled_score,
    verdict_score,
)
from evalstand.interop.columns import UNIT_SCALE, ColumnNames, TableColumns
from evalstand.interop.drafts import FileDrafts, RepeatedSlot, RunDraft
from evalstand.interop.foreign import ForeignAttempt, ForeignRun, ForeignScore
from evalstand.models import generated_id
from evalstand.record.payloads import UsagePayload
from evalstand.record.values import Packer
from evalstand.tables.data_file import DataFile
from evalstand.tables.formats import read_rows
from evalstand.tables.rows import Row, excerpt

_EVAL_NAME = "imported"  # one name for all tables, since only Evals of one name are compared
_TOTALS_LABEL = re.compile(r"(?i)(grand )?(totals?|sum|average|mean):?")
_MOST_SLOTS_PER_ROW = 10

_Parsed = TypeVar("_Parsed")


def read_table(file: DataFile, from_flags: ColumnNames, drafts: FileDrafts) -> None:
    """Draft a Run that is named after the file, or one for each value of `--split-by`.

    Our own export needs no flag: it gives a Run for each Experiment and Eval, under their own names.
    """
    columns = TableColumns(from_flags)
    rows = read_rows(
        file.path, columns=columns.wanted, records=file.records, encoding=file.encoding, option_style="flags"
    )
    first = next(rows)
    rows = chain([first], rows)
    is_export = own_export.is_export(first)
    if is_export:
        rows = map(own_export.with_types, rows)
    if is_export and not from_flags.by_flag():
        columns = TableColumns(own_export.COLUMNS)
        _read_export(file, rows, columns, drafts)
    else:
        _read_results(file, rows, columns, drafts, is_export=is_export)
    _require_dense(file, columns, drafts)


def _read_results(
    file: DataFile, rows: Iterator[Row], columns: TableColumns, drafts: FileDrafts, *, is_export: bool
) -> None:
    """Read each field from the column that a flag names, or from its usual one."""
    names = columns.names
    # `results.csv.gz` gives `results`.
    stem = file.path.name[: file.path.name.lower().rindex(file.extension)]
    runs: dict[str, _TableRun] = {}
    for row in rows:
        result_row = _ResultRow(row, columns)
        if row.is_cells and not runs:  # the header has given every column, so a missing one is reported at once
            columns.require_enough(file.name)
        if row.is_cells and result_row.is_annotation():
            raise UsageError(
                f"{row.place} looks like totals, units or a note, not a result: "
                f"{excerpt(list(row.values.values()))}. Delete the row."
            )
        experiment = result_row.label(names.split_by) if names.split_by else stem
        if not experiment:
            columns.require_enough(file.name)  # the likelier fault is a misspelt column
            raise UsageError(f"{row.place} has nothing in the column of --split-by. Fill it in.")
        if experiment not in runs:
            runs[experiment] = _TableRun(drafts.start(ForeignRun(tool="table", name=experiment, eval=_EVAL_NAME)))
        attempt = result_row.attempt()
        if is_export and names.metadata in ((), ("metadata",)):
            attempt.metadata = own_export.case_metadata(row)
        runs[experiment].add(attempt, has_repeats=columns.has_any(names.repeat))
    columns.require_enough(file.name)
    drafts.warnings += columns.warnings(file.name)


def _read_export(file: DataFile, rows: Iterator[Row], columns: TableColumns, drafts: FileDrafts) -> None:
    """Read the rows that `evalstand export` wrote. One with a damaged part has no value to trust, and is left out."""
    runs: dict[tuple[str, str], _TableRun] = {}
    for row in rows:
        result_row = _ResultRow(row, columns)
        name, eval_name = result_row.label(("experiment",)), result_row.label(("eval",))
        if not (name and eval_name and result_row.label(("case_id",))):
            raise UsageError(f"{row.place} lacks its experiment, eval or case_id. Fill that in, or delete the row.")
        if row.values.get("damaged"):
            drafts.warnings.append(f"{row.place} is left out: it was damaged when it was exported.")
            continue
        if (name, eval_name) not in runs:
            model = str(row.values.get("model") or "") or None
            run = ForeignRun(tool="table", name=name, eval=eval_name, model=model)
            runs[name, eval_name] = _TableRun(drafts.start(run))
        runs[name, eval_name].add(result_row.exported_attempt(), has_repeats=True)
    columns.require_enough(file.name)


def _require_dense(file: DataFile, columns: TableColumns, drafts: FileDrafts) -> None:
    names = columns.names
    for draft in drafts.runs:
        # A column that numbers the rows, taken for the repeat, would give every case a slot for every row.
        if draft.slot_count > _MOST_SLOTS_PER_ROW * draft.attempt_count:
            raise UsageError(
                f"{file.name}: the column {names.repeat[0]!r} has {draft.repeat_count:,} different "
                "values, and most cases lack most of them. Number the repeats of each case 1, 2, 3."
            )


class _TableRun:
    """Adds the rows of one Experiment to its draft, and numbers the cases that have no id."""

    def __init__(self, draft: RunDraft) -> None:
        self._draft = draft
        self._packer = Packer()
        self._occurrences: Counter[tuple[bytes, int]] = Counter()  # by a case's hash and the repeat
        self._positions: dict[tuple[bytes, int], int] = {}  # by a case's hash and its occurrence

    def add(self, attempt: ForeignAttempt, *, has_repeats: bool) -> None:
        """Add a row's Attempt, under a generated id if the row gives none."""
        if not attempt.case_id:
            position = self._case_position(attempt) if has_repeats else self._draft.attempt_count + 1
            attempt.case_id = generated_id(position)
        try:
            self._draft.add(attempt, cases_may_vary=False)
        except RepeatedSlot as error:
            raise UsageError(
                f"{error} Name the column that tells them apart: with --repeat if they are tries of one system, or "
                "with --split-by if they are of different ones."
            ) from None

    def _case_position(self, attempt: ForeignAttempt) -> int:
        """Return the number of the case that a row without an id is a repeat of, counted from 1.

        A case's repeats are the rows with its content, and may come in any order. The same content twice in one
        repeat is two cases.
        """
        case_hash = self._packer.hash(attempt.input, attempt.expected, attempt.metadata)
        self._occurrences[case_hash, attempt.repeat] += 1
        occurrence = self._occurrences[case_hash, attempt.repeat]
        return self._positions.setdefault((case_hash, occurrence), len(self._positions) + 1)


class _ResultRow:
    """Reads one row, field by field."""

    def __init__(self, row: Row, columns: TableColumns) -> None:
        values = columns.read(row)
        self._row = row
        self._names = columns.names
        self._scales = columns.scales
        self._values = values.wanted
        self._other_values = values.others

    def attempt(self) -> ForeignAttempt:
        """Return the row as an Attempt. Its case id is empty if the row gives none."""
        names = self._names
        error = error_message(self._value(names.error))
        return ForeignAttempt(
            place=self._row.place,
            case_id=self.label(names.id),
            repeat=self._parse_first(names.repeat, parse_count) or 0,
            input=self._value(names.input),
            expected=self._value(names.expected),
            metadata={name: self._values[name] for name in names.metadata if name in self._values},
            output=self._value(names.output),
            scores=self._scores() if error is None else [],
            error=error,
            latency_ms=self._parse_first(names.latency, parse_milliseconds),
            usage=self._usage(),
            columns=self._other_values,
        )

    def exported_attempt(self) -> ForeignAttempt:
        """Return a row of our own export as an Attempt, with its scores and columns under their own names."""
        row, attempt = self._row, self.attempt()
        attempt.metadata = own_export.case_metadata(row)
        cells = {title: row.values[f"column.{title}"] for title in own_export.names_under("column.", row)}
        attempt.columns = {title: value for title, value in cells.items() if value not in (None, "")}
        if not attempt.usage.keys() & {"input_tokens", "output_tokens", "cost_usd"}:
            attempt.usage = {}  # no model was called, so no cost is missing
        self._values |= self._other_values
        for name in own_export.names_under("score.", row):
            score = self._parse(f"score.{name}", partial(scaled_score, name, UNIT_SCALE))
            verdict = self._parse(f"passed.{name}", partial(verdict_score, name))
            if score:
                attempt.scores.append(score._replace(passed=verdict.passed if verdict else None))
            elif error := row.values.get(f"error.{name}"):
                attempt.scores.append(ForeignScore(name, None, error=str(error)))
        attempt.scores += map(ForeignScore.skip, own_export.skipping_scorers(row))
        return attempt

    def label(self, names: tuple[str, ...]) -> str:
        """Return these columns as one text, such as `model / prompt`, leaving out the empty ones."""
        parts = [str(value).strip() for value in map(self._values.get, names) if value is not None]
        return " / ".join(filter(None, parts))

    def is_annotation(self) -> bool:
        """Return whether this is a row that people add around a table: totals, units or a note."""
        names = self._names
        has_input, has_output = bool(self.label(names.input)), bool(self.label(names.output))
        first_cell = next(iter(self._row.values.values()))
        if _TOTALS_LABEL.fullmatch(first_cell.strip()):
            # "Total" may also be a real case's id or input, but that row has its other cells filled in.
            has_input_column = self._value(names.input) is not None
            return not has_output or (has_input_column and not has_input)
        return not (has_input or has_output or self.label(names.id) or self.label(names.error))

    def _value(self, names: tuple[str, ...]) -> Any:
        """Return the value of one column, a dict of several, or None."""
        if len(names) > 1:
            return {name: self._values.get(name) for name in names}
        return self._values.get(names[0]) if names else None

    def _scores(self) -> list[ForeignScore]:
        """Return a score for each score or verdict column that the row has. An empty cell is unmeasured."""
        scores = []
        for name in dict.fromkeys(self._names.score + self._names.verdict):
            if name not in self._values:
                continue
            if name in self._names.verdict:
                score = self._parse(name, partial(verdict_score, name))
            else:
                score = self._parse(name, partial(scaled_score, name, self._scales[name]))
            scores.append(score or ForeignScore(name, None, error="The table has no value for it."))
        return scores

    def _usage(self) -> UsagePayload:
        """Return the row's tokens and cost. An unknown cost is marked, so that no total passes for complete."""
        usage: UsagePayload = {}
        if (input_tokens := self._parse_first(self._names.input_tokens, parse_count)) is not None:
            usage["input_tokens"] = input_tokens
        if (output_tokens := self._parse_first(self._names.output_tokens, parse_count)) is not None:
            usage["output_tokens"] = output_tokens
        cost = self._parse_first(self._names.cost, parse_dollars)
        if cost is not None:
            usage["cost_usd"] = usage["uncached_cost_usd"] = cost
        elif usage or any(name in self._values for name in self._names.cost):
            usage["unpriced_calls"] = usage["uncached_unpriced_calls"] = 1
        return usage

    def _parse_first(self, names: tuple[str, ...], parse: Callable[[Any], _Parsed]) -> _Parsed | None:
        """Parse the cell of a field that has one column at most."""
        return self._parse(names[0], parse) if names else None

    def _parse(self, name: str, parse: Callable[[Any], _Parsed]) -> _Parsed | None:
        """Parse one cell, or return None if it is empty. A fault is reported with its line and column."""
        value = self._values.get(name)
        if is_missing(value):
            return None
        try:
            return parse(value)
        except ValueError as error:
            raise UsageError(f"{self._row.place}: {excerpt(value)} in the column {name!r} {error}.") from None
