"""A table with a row for each Attempt, in any format that `dataset()` reads."""

import re
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

from evalstand.base.errors import UsageError
from evalstand.interop import cells
from evalstand.interop.columns import Columns, Layout
from evalstand.interop.drafts import Draft, Drafts, RepeatedSlot
from evalstand.interop.outcomes import About, Mark, Outcome
from evalstand.models import generated_id
from evalstand.record.values import Packer
from evalstand.tables.formats import read_rows
from evalstand.tables.rows import Row, excerpt
from evalstand.tables.sources import Source

_EVAL = "imported"  # one name for all tables, since only Evals of one name are compared
_SUMMARY = re.compile(r"(?i)(grand )?(totals?|sum|average|mean):?")
_MOST_SLOTS_PER_ROW = 10


class _Cells:
    """One row, read field by field."""

    def __init__(self, row: Row, columns: Columns) -> None:
        self._row, self._names, self._scales = row, columns.names, columns.scales
        self._values, self._others = columns.read(row)

    def value(self, field: str) -> Any:
        names = self._names[field]
        if len(names) > 1:
            return {name: self._values.get(name) for name in names}
        return self._values.get(names[0]) if names else None

    def label(self, field: str) -> str:
        """Several columns make one label, as `model / prompt`."""
        values = (self._values.get(name) for name in self._names[field])
        return " / ".join(filter(None, ("" if value is None else str(value).strip() for value in values)))

    def parsed(self, name: str, parse: Callable[[Any], Any]) -> Any:
        if cells.is_missing(value := self._values.get(name)):
            return None
        try:
            return parse(value)
        except ValueError as error:
            raise UsageError(f"{self._row.place}: {excerpt(value)} in the column {name!r} {error}.") from None

    def quantity(self, field: str, unit: str = "", *, is_whole: bool = False) -> Any:
        names = self._names[field]
        return self.parsed(names[0], partial(cells.quantity, unit=unit, is_whole=is_whole)) if names else None

    def is_annotation(self) -> bool:
        """Whether it is of the kind of row that people add around a table."""
        no_input, no_output = not self.label("input"), not self.label("output")
        if _SUMMARY.fullmatch(next(iter(self._row.values.values())).strip()):
            return no_output or (no_input and self.value("input") is not None)
        return no_input and no_output and not self.label("id") and not self.label("error")

    def outcome(self) -> Outcome:
        error = self.value("error")
        is_error = not cells.is_missing(error) and error not in (0, "0") and cells.verdict_word(error) is not False
        return Outcome(
            place=self._row.place,
            case_id=self.label("id"),
            repeat=self.quantity("repeat", is_whole=True) or 0,
            input=self.value("input"),
            expected=self.value("expected"),
            metadata={name: self._values[name] for name in self._names["metadata"] if name in self._values},
            output=self.value("output"),
            marks=[] if is_error else self._marks(),
            error=str(error) if is_error else None,
            latency_ms=self.quantity("latency", "ms"),
            usage=self._usage(),
            columns=self._others,
        )

    def _marks(self) -> list[Mark]:
        parsers = {name: partial(_score, name, scale) for name, scale in self._scales.items()}
        parsers |= {name: partial(_verdict, name) for name in self._names["verdict"]}
        return [
            self.parsed(name, parse) or Mark(name, None, error="The table has no value for it.")
            for name, parse in parsers.items()
            if name in self._values
        ]

    def _usage(self) -> dict[str, Any]:
        counts = {field: self.quantity(field, is_whole=True) for field in ("input_tokens", "output_tokens")}
        usage = {field: count for field, count in counts.items() if count is not None}
        if (cost := self.quantity("cost", "$")) is not None:
            return usage | {"cost_usd": cost, "uncached_cost_usd": cost}
        has_gap = usage or any(name in self._values for name in self._names["cost"])
        return usage | {"unpriced_calls": 1, "uncached_unpriced_calls": 1} if has_gap else {}


def _verdict(name: str, value: Any) -> Mark:
    return Mark(name, float(passed := cells.verdict(value)), passed)


def _score(name: str, scale: tuple[float, float], value: Any) -> Mark:
    if cells.verdict_word(value) is not None:
        return _verdict(name, value)
    worst, best = scale
    found = cells.number(value, "%")
    share = found / 100 if "%" in str(value) and scale == (0, 1) else (found - worst) / (best - worst)
    if not 0 <= share <= 1:
        raise ValueError(f"is not from {worst:g} to {best:g}. Give the column's scale, as in --score '{name}=1..5'")
    return Mark(name, abs(share))


class _Experiment:
    """The rows of one Run."""

    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self._hash = Packer().hash
        self._alike: Counter[tuple[bytes, int]] = Counter()
        self._positions: dict[tuple[bytes, int], int] = {}

    def add(self, outcome: Outcome, *, has_repeats: bool) -> None:
        if not outcome.case_id:
            outcome.case_id = generated_id(self._position(outcome) if has_repeats else len(self.draft) + 1)
        try:
            self.draft.add(outcome, cases_may_vary=False)
        except RepeatedSlot as error:
            raise UsageError(
                f"{error} Name the column that tells them apart: with --repeat if they are tries of one system, or "
                "with --split-by if they are of different ones."
            ) from None

    def _position(self, outcome: Outcome) -> int:
        """Without ids, a case's repeats are the rows with its content. They may come in any order."""
        content = self._hash(outcome.input, outcome.expected, outcome.metadata)
        self._alike[content, outcome.repeat] += 1
        return self._positions.setdefault((content, self._alike[content, outcome.repeat]), len(self._positions) + 1)


def read_table(source: Source, layout: Layout, drafts: Drafts) -> None:
    columns, by_name = Columns(layout), dict[str, _Experiment]()
    stem = source.path.name[: source.path.name.lower().rindex(source.extension)]
    for row in read_rows(
        source.path, columns=columns.wanted, records=source.records, encoding=source.encoding, has_flags=True
    ):
        read = _Cells(row, columns)
        if row.is_cells and not by_name:
            columns.require(source.name)
        if row.is_cells and read.is_annotation():
            raise UsageError(
                f"{row.place} looks like totals, units or a note, not a result: "
                f"{excerpt(list(row.values.values()))}. Delete the row."
            )
        if not (name := read.label("split_by") if layout.split_by else stem):
            columns.require(source.name)
            raise UsageError(f"{row.place} has nothing in the column of --split-by. Fill it in.")
        if name not in by_name:
            by_name[name] = _Experiment(drafts.start(About("table", name, _EVAL)))
        by_name[name].add(read.outcome(), has_repeats=columns.has("repeat"))
    columns.require(source.name)
    if not columns.has("input"):
        drafts.warnings.append(f"{source.name} has no column 'input', so inputs are unknown. --input names one.")
    for draft in drafts.runs:
        if len(draft.cases) * len(draft.repeats) > _MOST_SLOTS_PER_ROW * len(draft):
            raise UsageError(
                f"{source.name}: the column {columns.names['repeat'][0]!r} has {len(draft.repeats):,} different "
                "values, and most cases lack most of them. Number the repeats of each case 1, 2, 3."
            )
