"""The facts of a Run: all that figures are calculated from, without the texts, as a table for each Eval.

A table is held column by column, so that a million slots take about 200 MB and a figure is a pass over a few arrays.
`FactReader` reads each sealed Run's tables from the Record once.
"""

import itertools
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import field, fields
from itertools import accumulate, chain, islice
from math import nan
from operator import sub
from sys import intern
from typing import Any, Generic, Literal, NamedTuple, Self, TypeAlias, TypeGuard, TypeVar, get_args

from evalstand.base.classes import quick_dataclass
from evalstand.models import Status
from evalstand.record.payloads import CellPayload, UsagePayload, split_cost, uncached_latency
from evalstand.record.reader import Attachments, Slot, SlotReader
from evalstand.record.schema import Locator, Reference, StoredAttempt
from evalstand.record.stored import StoredRun
from evalstand.record.validate import is_figure
from evalstand.record.values import hash_at
from evalstand.results.documents import MissingStatus, SlotStatus
from evalstand.results.json_data import one_line_text, slice_text, slice_values
from evalstand.results.labels import LabelSet

MOST_SLICES = 100  # a metadata key with more values is an id or free text, and not a way to group
_LONGEST_SLICE_NAME = 200
# What a FactReader keeps, beside the table that was read last.
_MOST_ROWS_KEPT = 250_000
_MOST_TABLES_KEPT = 250

# How a row's Attempt came to be in its Run. A "retried" row is a failure that the slot above it was a retry of: it
# counts in rates and means, but fills no slot.
RowKind: TypeAlias = Literal["origin", "carried", "accepted", "retried"]


class ClassPair(NamedTuple):
    """What a classification metric compares."""

    expected: str
    given: str | None  # None when the task raised, or its output is damaged


class PairFact(NamedTuple):
    """What `scorers.preference` made of an output and its rival."""

    rival: str | None  # the Experiment, unless a function gave the other output
    choices: tuple[str, ...]  # with this output as A, and then as B. There are none for two equal outputs
    is_longer: bool | None  # None if they are of one length
    is_rival: bool = False  # the output is the rival's own, so there was nothing to compare

    @classmethod
    def of(cls, metadata: dict[str, Any]) -> Self | None:
        """Read a score's metadata. Return None if the score is of another kind."""
        if "rival_output" not in metadata and "ties_with_itself" not in metadata:
            return None
        rival, choices, longer_by = metadata.get("rival"), metadata.get("choices"), metadata.get("longer_by")
        return cls(
            rival=rival if type(rival) is str else None,
            choices=tuple(map(str, choices)) if type(choices) is list else (),
            is_longer=longer_by > 0 if type(longer_by) is int and longer_by else None,
            is_rival="rival_output" not in metadata,
        )


class SliceName(NamedTuple):
    """A metadata key and one of its values."""

    key: str
    value: str | None  # None once the Run has shown that the key does not group its cases


def can_group(values: Iterable[str]) -> bool:
    """Return whether a metadata key with these distinct values is a way to group cases."""
    lengths = list(map(len, values))
    return len(lengths) <= MOST_SLICES and max(lengths, default=0) <= _LONGEST_SLICE_NAME


def _integers() -> "array[int]":
    return array("I")


def _numbers() -> "array[float]":
    """Return an empty column of numbers, in which NaN stands for unknown."""
    return array("d")


@quick_dataclass(eq=False)
class _Table:
    """A dataclass whose fields are columns of equal length."""

    def _add_rows(self, source: Self, rows: Sequence[int]) -> None:
        for each in fields(self):
            ours, theirs = getattr(self, each.name), getattr(source, each.name)
            if isinstance(ours, Nested):
                ours.add_rows(theirs, rows)
            elif _is_stretch(rows):
                ours += theirs[rows.start : rows.stop]
            else:
                ours.extend(map(theirs.__getitem__, rows))


def _is_stretch(rows: Sequence[int]) -> TypeGuard[range]:
    """Return whether rows are known to be adjacent, so that they can be copied all at once."""
    return type(rows) is range and rows.step == 1


_Inner = TypeVar("_Inner", bound=_Table)


class Nested(Generic[_Inner]):
    """A column in which each row has any number of entries. The entries of all rows lie in order in one table."""

    def __init__(self, entries: _Inner) -> None:
        self.entries = entries
        self.ends = array("I", [0])  # row n has the entries from ends[n] up to ends[n + 1]

    def lengths(self) -> Iterator[int]:
        """Yield the number of entries of each row."""
        return map(sub, islice(self.ends, 1, None), self.ends)

    def rows(self) -> "array[int]":
        """Return the row that each entry belongs to."""
        count = len(self.ends) - 1
        if self.ends[-1] == count and self.ends == array("I", range(count + 1)):
            return self.ends[:-1]
        return array("I", chain.from_iterable(map(itertools.repeat, range(count), self.lengths())))

    def add_rows(self, source: "Nested[_Inner]", rows: Sequence[int]) -> None:
        if _is_stretch(rows):
            start, stop = source.ends[rows.start], source.ends[rows.stop]
            self.entries._add_rows(source.entries, range(start, stop))
            ends, shift = source.ends[rows.start + 1 : rows.stop + 1], self.ends[-1] - start
            self.ends.extend(map(shift.__add__, ends) if shift else ends)
            return
        spans = [range(source.ends[row], source.ends[row + 1]) for row in rows]
        self.entries._add_rows(source.entries, array("I", chain.from_iterable(spans)))
        self.ends.extend(accumulate(map(len, spans), initial=self.ends.pop()))


@quick_dataclass()
class ScoreColumns(_Table):
    """Scores. The value of a scorer that broke or skipped is NaN."""

    scorer: list[str] = field(default_factory=list)
    value: "array[float]" = field(default_factory=_numbers)
    passed: list[bool | None] = field(default_factory=list)
    is_skipped: list[bool] = field(default_factory=list)
    judge_model: list[str] = field(default_factory=list)  # empty unless a model gave the value
    pair: list[PairFact | None] = field(default_factory=list)


@quick_dataclass()
class UsageColumns(_Table):
    """The fields of the `usage` Attachment. What a carried Attempt spent is NaN, since its own Run paid for it."""

    calls: "array[float]" = field(default_factory=_numbers)
    cache_hits: "array[float]" = field(default_factory=_numbers)
    unpriced_calls: "array[float]" = field(default_factory=_numbers)
    untraced_calls: "array[float]" = field(default_factory=_numbers)
    cost_usd: "array[float]" = field(default_factory=_numbers)
    scorer_cost_usd: "array[float]" = field(default_factory=_numbers)
    # What the Attempt is worth, whoever paid for it and whatever came from the cache.
    input_tokens: "array[float]" = field(default_factory=_numbers)
    output_tokens: "array[float]" = field(default_factory=_numbers)
    cut_off_replies: "array[float]" = field(default_factory=_numbers)
    uncached_unpriced_calls: "array[float]" = field(default_factory=_numbers)
    uncached_untraced_calls: "array[float]" = field(default_factory=_numbers)
    uncached_cost_usd: "array[float]" = field(default_factory=_numbers)
    uncached_scorer_cost_usd: "array[float]" = field(default_factory=_numbers)
    # That worth in two parts, each of which is NaN if a call in it has no price.
    system_cost_usd: "array[float]" = field(default_factory=_numbers)
    evaluation_cost_usd: "array[float]" = field(default_factory=_numbers)
    is_all_evaluation: list[bool] = field(default_factory=list)  # no call or cost of the system itself was seen

    def add(self, usage: UsagePayload, *, is_carried: bool) -> None:
        spent: UsagePayload = {} if is_carried else usage
        self.calls.append(spent.get("calls", nan))
        self.cache_hits.append(spent.get("cache_hits", nan))
        self.unpriced_calls.append(spent.get("unpriced_calls", nan))
        self.untraced_calls.append(spent.get("untraced_calls", nan))
        self.cost_usd.append(spent.get("cost_usd", nan))
        self.scorer_cost_usd.append(spent.get("scorer_cost_usd", nan))
        self.input_tokens.append(usage.get("input_tokens", nan))
        self.output_tokens.append(usage.get("output_tokens", nan))
        self.cut_off_replies.append(usage.get("cut_off_replies", nan))
        self.uncached_unpriced_calls.append(usage.get("uncached_unpriced_calls", nan))
        self.uncached_untraced_calls.append(usage.get("untraced_calls", nan))
        self.uncached_cost_usd.append(usage.get("uncached_cost_usd", nan))
        self.uncached_scorer_cost_usd.append(usage.get("uncached_scorer_cost_usd", nan))
        costs = split_cost(usage)
        self.system_cost_usd.append(nan if costs.system is None else costs.system)
        self.evaluation_cost_usd.append(nan if costs.evaluation is None else costs.evaluation)
        self.is_all_evaluation.append(costs.system == 0 and usage.get("evaluation_calls", -1) == usage.get("calls"))

    def forget_spending(self, start: int) -> None:
        """Make the entries from `start` on those of carried Attempts."""
        unknown = array("d", [nan]) * (len(self.calls) - start)
        for column in (self.calls, self.cache_hits, self.unpriced_calls, self.untraced_calls):
            column[start:] = unknown
        self.cost_usd[start:] = self.scorer_cost_usd[start:] = unknown


@quick_dataclass()
class MeasureColumns(_Table):
    """What the Eval's measures gave. The value of one that broke, or gave None, is NaN."""

    name: list[str] = field(default_factory=list)
    value: "array[float]" = field(default_factory=_numbers)
    is_broken: list[bool] = field(default_factory=list)

    def add(self, cells: dict[str, CellPayload]) -> None:
        """Add those of an Attempt's columns that are measures."""
        for name, cell in cells.items():
            if cell.get("is_measure"):
                self.name.append(intern(name))
                self.value.append(cell["value"] if is_figure(cell.get("value")) else nan)
                self.is_broken.append("error" in cell)


@quick_dataclass()
class SliceColumns(_Table):
    """The slices that rows belong to."""

    name: list[SliceName] = field(default_factory=list)


@quick_dataclass(eq=False)
class _Rows(_Table):
    """The columns of `Facts`."""

    case: "array[int]" = field(default_factory=_integers)  # its number in `case_ids`
    repeat: "array[int]" = field(default_factory=_integers)
    status: list[SlotStatus] = field(default_factory=list)
    kind: list[RowKind] = field(default_factory=list)
    # The Run whose slot it is, and its place there. The id is empty for a slot that no Run has recorded.
    run_id: list[str] = field(default_factory=list)
    ordinal: "array[int]" = field(default_factory=_integers)
    # The Run that executed the Attempt, and the slot's number there. The id is empty when there is no Attempt.
    origin_run_id: list[str] = field(default_factory=list)
    origin_slot: "array[int]" = field(default_factory=lambda: array("Q"))
    broken_scorers: list[int] = field(default_factory=list)
    is_replay: list[bool] = field(default_factory=list)  # all of the task's work was reused
    latency_ms: "array[float]" = field(default_factory=_numbers)  # with nothing reused, unless the task raised
    has_cached_latency: list[bool] = field(default_factory=list)  # that is known, and rests on reused work
    classes: list[ClassPair | None] = field(default_factory=list)  # only for an Eval with metrics
    damaged: list[tuple[str, ...]] = field(default_factory=list)  # the Attachments that cannot be read
    scores: Nested[ScoreColumns] = field(default_factory=lambda: Nested(ScoreColumns()))
    usage: Nested[UsageColumns] = field(default_factory=lambda: Nested(UsageColumns()))  # one entry, or none
    measures: Nested[MeasureColumns] = field(default_factory=lambda: Nested(MeasureColumns()))
    slices: Nested[SliceColumns] = field(default_factory=lambda: Nested(SliceColumns()))


class SlotFact(NamedTuple):
    """A slot of a table, as `fill_slots` needs it."""

    case_id: str | None
    case_hash: bytes
    repeat: int
    state: SlotStatus
    table: "Facts"
    row: int


class Facts(_Rows):
    """A row for each expected slot, followed by one for each failure that it retried. A case's rows are adjacent."""

    def __init__(self) -> None:
        super().__init__()
        self.case_ids: list[str | None] = []  # None where the Run's list of cases is damaged
        self.case_hashes = bytearray()

    def __len__(self) -> int:
        return len(self.status)

    def case_hash(self, case: int) -> bytes:
        return hash_at(self.case_hashes, case)

    def slots(self) -> Iterator[SlotFact]:
        """Yield each slot, passing over the rows of retried failures."""
        for row, (case, repeat, status, kind) in enumerate(
            zip(self.case, self.repeat, self.status, self.kind, strict=True)
        ):
            if kind != "retried":
                yield SlotFact(self.case_ids[case], self.case_hash(case), repeat, status, self, row)

    def fills_slot(self) -> bytes:
        """Return a byte for each row: 0 for a failure that was retried, and otherwise 1."""
        if "retried" not in self.kind:
            return b"\1" * len(self)
        return bytes(map("retried".__ne__, self.kind))

    def rows_of_slot(self, row: int) -> range:
        """Return a slot's own row, and those of the failures that it retried."""
        stop = row + 1
        while stop < len(self.kind) and self.kind[stop] == "retried":
            stop += 1
        return range(row, stop)

    def origin(self, row: int) -> Locator | None:
        """Return where a row's Attempt is in the Record, or None if it has none."""
        run_id = self.origin_run_id[row]
        return Locator(run_id, self.origin_slot[row]) if run_id else None

    def subset(self, rows: Sequence[int]) -> "Facts":
        """Return a table of some rows. Its cases keep their numbers."""
        subset = Facts()
        subset.case_ids, subset.case_hashes = self.case_ids, self.case_hashes
        subset._add_rows(self, rows)
        return subset

    @staticmethod
    def joined(tables: Iterable["Facts"]) -> "Facts":
        """Return the rows of several Evals as one table."""
        joined = Facts()
        for table in tables:
            first_case = len(joined.case_ids)
            joined.case_ids += table.case_ids
            joined.case_hashes += table.case_hashes
            joined.copy_rows(table, range(len(table)), (first_case + case for case in table.case))
        return joined

    def copy_rows(self, source: "Facts", rows: Sequence[int], cases: Iterable[int]) -> None:
        """Add some rows of another table. `cases` has the number that each one's case has here."""
        start = len(self)
        self._add_rows(source, rows)
        self.case[start:] = array("I", cases)

    def mark_as_carried(self, start: int, kind: RowKind, run_id: str, ordinal: int, repeats: "array[int]") -> None:
        """Make the rows from `start` on, which were copied from their origin, a Run's slots from `ordinal` on."""
        self.kind[start:] = [_KINDS[kind]] * len(repeats)
        self.run_id[start:] = [run_id] * len(repeats)
        self.ordinal[start:] = array("I", range(ordinal, ordinal + len(repeats)))
        self.repeat[start:] = repeats
        self.usage.entries.forget_spending(self.usage.ends[start])

    def add_missing(self, case: int, repeat: int, status: MissingStatus, run_id: str = "", ordinal: int = 0) -> None:
        """Add a slot that has no readable Attempt."""
        self.case.append(case)
        self.repeat.append(repeat)
        self.status.append(status)
        self.kind.append("origin")
        self.run_id.append(run_id)
        self.ordinal.append(ordinal)
        self.origin_run_id.append("")
        self.origin_slot.append(0)
        self.broken_scorers.append(0)
        self.is_replay.append(False)
        self.latency_ms.append(nan)
        self.has_cached_latency.append(False)
        self.classes.append(None)
        self.damaged.append(())
        for nested in (self.scores, self.usage, self.measures, self.slices):
            nested.ends.append(nested.ends[-1])


class FactsBuilder:
    """Makes the table of one Eval from its slots, which are added in order. This is done for every Attempt of every
    command, so it appends to the columns directly."""

    def __init__(self, *, with_classes: bool, with_slices: bool) -> None:
        self.facts = Facts()
        self.needs = {"scores", "usage", "columns"}  # the Attachments that it reads
        if with_classes:
            self.needs |= {"case", "output"}
        if with_slices:
            self.needs.add("case")
        self._with_classes, self._with_slices = with_classes, with_slices
        self._class_pairs: dict[ClassPair, ClassPair] = {}  # so that equal ones are held once
        self._slice_names: dict[str, dict[str, SliceName]] = {}  # by key, then by value
        self._ungrouped: dict[str, SliceName] = {}  # by key

    def add(self, reader: SlotReader, slot: Slot, attachments: Attachments | None = None) -> None:
        """Add a slot. Its Attachments are read, unless the caller has them already."""
        facts = self.facts
        if not facts.case_ids or facts.case_ids[-1] != slot.case_id:
            facts.case_ids.append(slot.case_id)
            facts.case_hashes += slot.case_hash
        if slot.attempt is None:
            status: MissingStatus = "not-recorded" if slot.state == "not-recorded" else "core-invalid"
            facts.add_missing(len(facts.case_ids) - 1, slot.repeat, status, slot.run_id, slot.ordinal)
            return
        attachments = attachments or reader.attachments(slot.attempt, self.needs)
        slices = self._slices_of(attachments) if self._with_slices else ()
        self._add_attempt(slot, slot.member, slot.attempt, attachments, slices)
        for failure in slot.retried:
            self._add_attempt(slot, "retried", failure, reader.attachments(failure, self.needs), slices)

    def _add_attempt(
        self, slot: Slot, kind: RowKind, attempt: StoredAttempt, attachments: Attachments, slices: Sequence[SliceName]
    ) -> None:
        facts, payloads = self.facts, attachments.payloads
        latency = attempt.latency_ms
        if attempt.reuse != "none":
            latency = uncached_latency(latency, attempt.reuse, payloads.get("usage", {}))
        if attempt.status == "error" or kind == "retried":
            latency = None
        facts.case.append(len(facts.case_ids) - 1)
        facts.repeat.append(slot.repeat)
        facts.status.append(_STATUSES[attempt.status])
        facts.kind.append(_KINDS[kind])
        facts.run_id.append(slot.run_id)
        facts.ordinal.append(slot.ordinal)
        facts.origin_run_id.append(attempt.run_id)
        facts.origin_slot.append(attempt.slot)
        facts.broken_scorers.append(attempt.broken_scorers)
        facts.is_replay.append(attempt.reuse == "all")
        facts.latency_ms.append(nan if latency is None else latency)
        facts.has_cached_latency.append(latency is not None and attempt.reuse in ("some", "all"))
        facts.classes.append(self._classes_of(attempt, attachments) if self._with_classes else None)
        facts.damaged.append(attachments.damaged)

        scores = facts.scores.entries
        for score in payloads.get("scores", ()):
            scores.scorer.append(intern(score.name))
            scores.value.append(nan if score.value is None else score.value)
            scores.passed.append(score.passed)
            scores.is_skipped.append(score.value is None and score.error is None)
            judge_model = score.metadata.get("judge_model") if score.value is not None else None
            scores.judge_model.append(intern(judge_model) if type(judge_model) is str else "")
            scores.pair.append(PairFact.of(score.metadata) if score.metadata else None)
        facts.scores.ends.append(len(scores.scorer))

        usage = facts.usage.entries
        if kind != "retried" and "usage" in payloads and payloads["usage"].keys() - {"uncached_latency_ms"}:
            usage.add(payloads["usage"], is_carried=kind != "origin")
        facts.usage.ends.append(len(usage.calls))

        if "columns" in payloads:
            facts.measures.entries.add(payloads["columns"])
        facts.measures.ends.append(len(facts.measures.entries.name))

        names = facts.slices.entries.name
        names += slices
        facts.slices.ends.append(len(names))

    def _classes_of(self, attempt: StoredAttempt, attachments: Attachments) -> ClassPair | None:
        """Return None for a case that expects no class."""
        payloads = attachments.payloads
        expected = payloads["case"].get("expected") if "case" in payloads else None
        if expected is None or not class_of(expected):
            return None
        has_answer = attempt.status != "error" and "output" in payloads
        pair = ClassPair(class_of(expected), class_of(payloads["output"]) if has_answer else None)
        return self._class_pairs.setdefault(pair, pair)

    def _slices_of(self, attachments: Attachments) -> list[SliceName]:
        """Return the slices of a case. A list in its metadata is a set of tags, and the case counts under each."""
        slices: list[SliceName] = []
        if "case" not in attachments.payloads:
            return slices
        for given_key, given in attachments.payloads["case"]["metadata"].items():
            key = given_key if type(given_key) is str else slice_text(given_key)
            if key in self._ungrouped:
                slices.append(self._ungrouped[key])
                continue
            known = self._slice_names.setdefault(key, {})
            for value in slice_values(given):
                if value not in known:
                    known[value] = SliceName(key, value)
                    if not can_group(known):
                        self._ungrouped[key] = SliceName(key, None)
                slices.append(known[value])
        return slices


# Each word as one object, which all rows then share. A word that was read from the Record is a new object every time.
_STATUSES: dict[str, SlotStatus] = {name: name for name in get_args(Status)}
_KINDS: dict[str, RowKind] = {name: name for name in get_args(RowKind)}


def class_of(value: Any) -> str:
    """Return the class that an output or an expected value names."""
    return one_line_text(value).strip()


class FactReader:
    """Reads the facts of sealed Runs, and keeps the tables that were used last.

    Slices take a third of the time to read, so they are left out unless `with_slices` is set.
    """

    def __init__(self, slots: SlotReader, *, with_slices: bool = False, labels: LabelSet | None = None) -> None:
        self.slots = slots
        self.labels = labels or LabelSet()  # people's. Without them, summaries say nothing of any
        self.catalog = slots.catalog
        self._with_slices = with_slices
        self._tables: dict[tuple[str, int, bool], Facts] = {}  # the one last used comes last

    def facts(self, run: StoredRun, index: int, *, with_classes: bool = False) -> Facts:
        """Return the table of one Eval of a Run. It has classes if they are asked for, or the Eval has metrics."""
        with_classes = with_classes or bool(run.header.evals[index].metrics)
        key = (run.id, index, with_classes)
        facts = self._tables.pop(key, None)
        if facts is None:
            self._make_room(run.header.evals[index].expected)
            facts = self.read_table(run, index, with_classes=with_classes)
        self._tables[key] = facts
        return facts

    def read_table(self, run: StoredRun, index: int, *, with_classes: bool) -> Facts:
        """Read a table that is not in memory."""
        return self.facts_of(self.slots.slots(run, index), with_classes=with_classes)

    def table_made(self, run: StoredRun, index: int, facts: Facts, *, with_classes: bool) -> None:
        """Take note of a table that `read_whole` has made. A reader with a cache stores it."""

    def facts_of(self, slots: Iterable[Slot], *, with_classes: bool) -> Facts:
        builder = FactsBuilder(with_classes=with_classes, with_slices=self._with_slices)
        for slot in slots:
            builder.add(self.slots, slot)
        return builder.facts

    def read_whole(self, run: StoredRun) -> Iterator[tuple[Slot, Attachments]]:
        """Yield each slot of a Run with all its Attachments, and make the Run's tables on the way."""
        self._make_room(sum(each.expected for each in run.header.evals))
        for index, header in enumerate(run.header.evals):
            builder = FactsBuilder(with_classes=bool(header.metrics), with_slices=self._with_slices)
            for slot in self.slots.slots(run, index):
                attachments = self.slots.attachments(slot.attempt)
                builder.add(self.slots, slot, attachments)
                yield slot, attachments
            self._tables[run.id, index, bool(header.metrics)] = builder.facts
            self.table_made(run, index, builder.facts, with_classes=bool(header.metrics))

    def _make_room(self, rows: int) -> None:
        """Forget the tables that were used longest ago, but not the last one: a comparison needs two at once."""
        held = sum(map(len, self._tables.values()))
        while len(self._tables) > 1 and (held + rows > _MOST_ROWS_KEPT or len(self._tables) > _MOST_TABLES_KEPT):
            held -= len(self._tables.pop(next(iter(self._tables))))

    def slots_of(self, eval_name: str, facts: Facts) -> Iterator[Slot]:
        """Yield the Record's slot for each slot of a table, from which its texts can be read."""

        def references(rows: Iterable[int]) -> Iterator[Reference]:
            return (Reference(origin.run_id, origin.slot) for origin in map(facts.origin, rows) if origin)

        find = self.slots.follow(references(range(len(facts))))
        for slot in facts.slots():
            attempts = tuple(filter(None, map(find, references(facts.rows_of_slot(slot.row)))))
            kind = facts.kind[slot.row]
            yield Slot(
                eval=eval_name,
                case_id=slot.case_id,
                repeat=slot.repeat,
                case_hash=slot.case_hash,
                state=slot.state if slot.state in ("not-recorded", "core-invalid") else "included",
                attempt=attempts[0] if attempts else None,
                member="origin" if kind == "retried" else kind,
                retried=attempts[1:],
                run_id=facts.run_id[slot.row],
                ordinal=facts.ordinal[slot.row],
            )
