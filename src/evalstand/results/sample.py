"""The Sample: the results that stand for one Experiment, with at most one Attempt in each slot.

It is made from one Run, from several Runs at one commit, or from the Runs that are current. Summaries, comparisons,
baselines, exports and custom reports all start from it.
"""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import field, replace
from datetime import UTC, datetime
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from evalstand.base.classes import quick_dataclass
from evalstand.base.errors import UsageError, choices
from evalstand.base.project import Project
from evalstand.record.names import UnknownRun
from evalstand.record.reader import Slot
from evalstand.record.schema import Decision, Header, Locator
from evalstand.record.stored import StoredRun
from evalstand.results.coverage import coverage_of, fullest
from evalstand.results.current import EvalRun, MatchingRuns, current_runs, evals_of
from evalstand.results.documents import AboutExperiment, FullFigures, SlotStatus
from evalstand.results.facts import FactReader, Facts, SlotFact
from evalstand.results.figures import Tally
from evalstand.results.filling import WantedSlots, fill_slots
from evalstand.results.history import latest_change, series_in
from evalstand.results.json_data import jsonable
from evalstand.results.slices import lacks_slice_values

_FEWEST_IN_A_BLOCK = 20  # cases. Fewer are copied as quickly row by row


class CaseCounts(NamedTuple):
    """How often each case was tried, by the case's number."""

    slots: "array[int]"
    tries: "array[int]"  # its slots, and the failures in them that were retried
    shown_row: "array[int]"  # the row of the Attempt that stands for it, a failed one if there is one; -1 for none


class ShownAttempt(NamedTuple):
    """The Attempt that stands for a case in a table of cases."""

    status: SlotStatus
    run_id: str  # the Run whose slot it fills, and its place there
    ordinal: int
    locator: Locator


@quick_dataclass(frozen=True, eq=False)
class EvalSample:
    """The results of one Eval."""

    reader: FactReader  # for the texts, which the facts leave out
    basis: EvalRun  # the Run that says how the Eval was declared
    facts: Facts
    repeat: int  # how often it repeats its cases
    stale_because: list[str] = field(default_factory=list)
    whole: "EvalSample | None" = None  # of which it is a part
    decision: Decision | None = None  # from `--until-decided`

    def part(self, rows: Sequence[int]) -> "EvalSample":
        """Return the results in some rows. Their cases keep their numbers."""
        return replace(self, facts=self.facts.subset(rows), whole=self)

    def slots(self, rows: Sequence[int] | None = None) -> Iterator[Slot]:
        """Yield the Record's slots, from which the texts can be read: all of them, or those of some rows."""
        return self.reader.slots_of(self.basis.eval.name, self.facts if rows is None else self.facts.subset(rows))

    @property
    def run_ids(self) -> list[str]:
        """The Runs that its slots come from."""
        return sorted(set(self.facts.run_id) - {""}) or [self.basis.run.id]

    @cached_property
    def tally(self) -> Tally:
        scorers = self.whole.tally.scorers if self.whole else self.basis.eval.scorers
        metrics, decided = self.basis.eval.metrics, range(len(self.facts.case_ids) if self.is_stopped else 0)
        return Tally(self.facts, scorers, metrics, is_slice=self.whole is not None, decided_cases=decided)

    @property
    def is_stopped(self) -> bool:
        """Whether its size depends on its results, so that no ordinary test holds for it."""
        return self.decision is not None and self.decision["attempts_saved"] > 0

    @cached_property
    def case_counts(self) -> CaseCounts:
        facts, count = self.facts, len(self.facts.case_ids)
        if facts.case == array("I", range(count)) and "" not in facts.origin_run_id:  # one Attempt each, as is usual
            return CaseCounts(array("I", [1]) * count, array("I", [1]) * count, array("i", range(count)))
        slots, tries, shown_row = array("I", [0]) * count, array("I", [0]) * count, array("i", [-1]) * count
        for row, (case, kind, status) in enumerate(zip(facts.case, facts.kind, facts.status, strict=True)):
            tries[case] += 1
            if kind == "retried":
                continue
            slots[case] += 1
            if status in ("fail", "error") or (shown_row[case] < 0 and facts.origin_run_id[row]):
                shown_row[case] = row
        return CaseCounts(slots, tries, shown_row)

    def was_spared(self, case: int) -> bool:
        """Return whether a case never ran because the comparison was already decided."""
        return self.is_stopped and self.case_counts.shown_row[case] < 0

    def shown_attempt(self, case: int) -> ShownAttempt | None:
        """Return the Attempt that stands for a case, or None if it has none."""
        facts, row = self.facts, self.case_counts.shown_row[case]
        locator = facts.origin(row) if row >= 0 else None
        return locator and ShownAttempt(facts.status[row], facts.run_id[row], facts.ordinal[row], locator)


@quick_dataclass(frozen=True, eq=False)
class Sample:
    """The results of one Experiment, Eval by Eval."""

    runs: list[StoredRun]  # those that it comes from, newest first
    evals: dict[str, EvalSample]

    @property
    def name(self) -> str:
        return self.runs[0].header.name

    @property
    def stale_because(self) -> list[str]:
        return sorted({file for each in self.evals.values() for file in each.stale_because})

    def figures(self) -> FullFigures:
        """Return the figures of all its Evals together."""
        if len(self.evals) == 1:
            [only] = self.evals.values()
            return only.tally.figures
        decided: set[int] = set()
        first_case = 0
        for each in self.evals.values():
            decided.update(first_case + case for case in each.tally.decided_cases)
            first_case += len(each.facts.case_ids)
        evals = self.evals.values()
        unlisted = [name for each in evals for name in each.basis.eval.scorers if name not in each.tally.scorers]
        return Tally(Facts.joined(each.facts for each in evals), unlisted, decided_cases=decided).figures


def iso_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="microseconds")


def about_experiment(header: Header) -> AboutExperiment:
    return {
        "name": header.name,
        "description": header.description,
        "model": header.model,
        "params": jsonable(header.params),
        "imported_from": header.imported_from,
    }


def run_sample(reader: FactReader, run: StoredRun) -> Sample:
    """Return the Sample of one Run: the slots that it selected."""
    return sample_of(reader, [[each] for each in evals_of(run)])


def sample_of(reader: FactReader, evals: Sequence[Sequence[EvalRun]]) -> Sample:
    """Return the Sample of some Runs of each Eval, given newest first: every case that any of them selected."""
    runs = {each.run for eval_runs in evals for each in eval_runs}
    newest_first = sorted(runs, key=lambda run: (-run.header.started_at, run.id))
    return Sample(newest_first, {eval_runs[0].eval.name: _merged(reader, eval_runs) for eval_runs in evals})


def _merged(reader: FactReader, eval_runs: Sequence[EvalRun]) -> EvalSample:
    newest, main = eval_runs[0], main_run(eval_runs)
    if len(eval_runs) == 1:
        facts = reader.facts(newest.run, newest.index)
        return EvalSample(reader, newest, facts, newest.eval.repeat, decision=_decision_behind(facts, eval_runs))
    tables = list(_tables_of(reader, eval_runs, basis=newest))
    main_table = tables[eval_runs.index(main)]
    main_first = [main_table, *(table for table in tables if table is not main_table)]
    wanted = _selected_slots(main_first, max(each.eval.repeat for each in eval_runs))
    facts = _filled(wanted, tables, pool=False)
    return EvalSample(reader, newest, facts, main.eval.repeat, decision=_decision_behind(facts, eval_runs))


def _decision_behind(facts: Facts, newest_first: Iterable[EvalRun]) -> Decision | None:
    """Return the decision of the newest Run that a table draws on, unless other Runs fill all that it left out."""
    for each in newest_first:
        for decision in each.run.seal.decisions if each.run.seal else ():
            if decision["eval"] == each.eval.name and each.run.id in facts.run_id:
                is_filled = decision["attempts_saved"] and "not-recorded" not in facts.status
                return None if is_filled else decision
    return None


def main_run(newest_first: Sequence[EvalRun]) -> EvalRun:
    """Return the Run that says how often an Eval's cases are repeated. A spot check with `--repeat` does not."""
    return fullest(newest_first, coverage_of) or newest_first[0]


def latest_samples(reader: FactReader, experiment: str | None) -> tuple[Sample, Sample]:
    """Return the two sides that `compare` takes by default: an Experiment's previous results, and its latest."""
    catalog = reader.catalog
    previous, latest = catalog.find("previous", experiment), catalog.find("latest", experiment)
    history = [run for run in catalog.published if run.header.name == latest.header.name]
    wanted = {each.name for each in latest.header.evals}
    changes = [
        change
        for key, series in series_in(history).items()
        if key.shard == latest.header.shard and key.eval in wanted and (change := latest_change(series))
    ]
    if not changes:
        return run_sample(reader, previous), run_sample(reader, latest)
    earlier, later = [change.earlier for change in changes], [change.later for change in changes]
    return _with_other_evals(reader, earlier), _with_other_evals(reader, later)


def _with_other_evals(reader: FactReader, chosen: list[EvalRun]) -> Sample:
    """Return the Sample of one Run of each of some Evals, with the other Evals of the newest of those Runs."""
    newest = max((each.run for each in chosen), key=lambda run: run.header.started_at)
    by_name = {each.eval.name: each for each in (*evals_of(newest), *chosen)}
    return sample_of(reader, [[each] for each in by_name.values()])


def current_sample(reader: FactReader, evals: Sequence[MatchingRuns], *, pool: bool = False) -> Sample:
    """Return the Sample of an Experiment's chosen Runs: every declared slot, whether a Run selected it or not.

    With `pool`, it has every distinct Attempt of each case, and not only the newest of each slot.
    """
    samples = {}
    for runs in evals:
        repeat = main_run(runs.matching).eval.repeat
        facts = _current_facts(reader, runs, repeat, pool=pool)
        decision = _decision_behind(facts, runs.matching)
        samples[runs.basis.eval.name] = EvalSample(
            reader, runs.basis, facts, repeat, runs.stale_because, decision=decision
        )
    used = {run_id for each in samples.values() for run_id in each.facts.run_id}
    newest_first = [run for run in reader.catalog.sealed.values() if run.id in used]
    return Sample(newest_first or [runs.basis.run for runs in evals[:1]], samples)


def named_sample(reader: FactReader, project: Project, name: str, experiment: str | None = None) -> Sample:
    """Return an Experiment's current results by its name, or else a Run's. `experiment` is whose Run `latest` means."""
    catalog = reader.catalog
    experiments = sorted({run.header.name for run in catalog.published})
    if not name:  # as an unset shell variable gives; it is a prefix of every id
        raise UsageError(f"An empty name is no Run or Experiment. {choices(name, experiments, 'Experiments')}")
    if name in experiments:
        if evals := current_runs(catalog, project, [name]).evals:
            return current_sample(reader, evals)
        # It is no longer declared, so its newest Run stands for it.
        return run_sample(reader, next(run for run in catalog.published if run.header.name == name))
    try:
        run = catalog.find(name, experiment)
    except UnknownRun:
        hint = choices(name, [*experiments, *catalog.sealed], "Experiments and Runs")
        raise UsageError(f"No completed Run or Experiment is named {name!r}. {hint}") from None
    if not catalog.is_published(run):
        raise UsageError(
            f"{run.id} was cancelled, so its cases are those that happened to finish first, and a comparison would "
            "mislead. Finish it with `evalstand run --resume`, and compare that Run."
        )
    return run_sample(reader, run)


def _tables_of(reader: FactReader, eval_runs: Iterable[EvalRun], basis: EvalRun) -> Iterator[Facts]:
    for each in eval_runs:
        yield reader.facts(each.run, each.index, with_classes=bool(basis.eval.metrics))


def _current_facts(reader: FactReader, runs: MatchingRuns, repeat: int, *, pool: bool) -> Facts:
    """Fill the slots of the basis's list of cases from the matching Runs."""
    basis = runs.basis
    has_every_slot = basis.eval.repeat == repeat and basis.eval.expected == basis.eval.cases * repeat
    if not pool and runs.matching[0] is basis and has_every_slot:
        facts = reader.facts(basis.run, basis.index)
        if "not-recorded" not in facts.status and None not in facts.case_ids:
            return facts  # the usual case: the newest Run has every slot, so there is nothing to copy
    cases = reader.slots.core(basis.run).cases[basis.index]
    wanted = WantedSlots(cases.ids, cases.hashes, repeat)
    facts = _filled(wanted, _tables_of(reader, runs.matching, basis), pool=pool)
    if lacks_slice_values(facts):
        return reader.facts_of(reader.slots_of(basis.eval.name, facts), with_classes=bool(basis.eval.metrics))
    return facts


def _selected_slots(tables: list[Facts], repeat: int) -> WantedSlots:
    """Return the slots that some Runs selected.

    A case has the content and the repeats that it had in the first Run that recorded it. So a Run that was stopped
    before it reached the case hides nothing.
    """
    owners: dict[str | None, Facts] = {}
    for table in tables:
        for slot in table.slots():
            if slot.state != "not-recorded":
                owners.setdefault(slot.case_id, table)
    case_ids: list[str | None] = []
    hashes, numbers = bytearray(), array("I")
    for table in tables:
        for slot in table.slots():
            if owners.setdefault(slot.case_id, table) is not table:
                continue
            if slot.case_id is None or case_ids[-1:] != [slot.case_id]:
                case_ids.append(slot.case_id)
                hashes += slot.case_hash
            numbers.append((len(case_ids) - 1) * repeat + slot.repeat)
    return WantedSlots(case_ids, hashes, repeat, numbers)


class _Pick(NamedTuple):
    """A slot of the new table: a row of a Run's table, or with no table, a repeat that no Run has recorded."""

    case: int
    table: Facts | None
    row: int  # the repeat, where there is no table
    whole_cases: int = 0  # if it stands for all the rows of so many cases, from that one on


def _filled(wanted: WantedSlots, tables: Iterable[Facts], *, pool: bool) -> Facts:
    """Return a table of the wanted slots, with the rows that `fill_slots` chooses from some Runs' tables."""
    facts = Facts()
    facts.case_ids += wanted.case_ids
    facts.case_hashes += wanted.case_hashes or b""
    # Adjacent picks from one table are copied together, which is many times faster than row by row.
    for (table, is_block), picks in groupby(_picks(wanted, tables, pool=pool), key=attrgetter("table", "whole_cases")):
        if table is not None and is_block:
            for pick in picks:
                block = range(pick.row, pick.row + pick.whole_cases * wanted.repeat)
                facts.copy_rows(table, block, table.case[block.start : block.stop])
            continue
        if table is None:
            for pick in picks:
                is_known = wanted.case_ids[pick.case] is not None
                facts.add_missing(pick.case, pick.row, "not-recorded" if is_known else "core-invalid")
            continue
        rows, cases = array("I"), array("I")
        for pick in picks:
            for row in table.rows_of_slot(pick.row):
                rows.append(row)
                cases.append(pick.case)
        facts.copy_rows(table, rows, cases)
    return facts


def _picks(wanted: WantedSlots, tables: Iterable[Facts], *, pool: bool) -> Iterator[_Pick]:
    """Yield the slots case by case: those that are filled, newest Run first, and then those that are not."""
    is_open = wanted.open_slots()
    complete = None  # the first table with just the wanted slots. It fills all that are left, so it needs no search

    def slots_to_search() -> Iterator[Iterator[SlotFact]]:
        nonlocal complete
        for table in tables:
            if not pool and _has_just(wanted, table):
                complete = table
                return
            yield table.slots()

    found: dict[int, tuple[_Pick, ...]] = {}
    for filling in fill_slots(wanted, slots_to_search(), pool=pool):
        found[filling.case] = (
            *found.get(filling.case, ()),
            _Pick(filling.case, filling.recorded.table, filling.recorded.row),
        )
        if filling.number is not None:
            is_open[filling.number] = False

    start = 0  # the first case that has not been yielded
    case_count = len(wanted.case_ids)
    for stop in [*sorted(found), case_count]:
        if complete is not None and stop - start >= _FEWEST_IN_A_BLOCK:
            yield _Pick(start, complete, start * wanted.repeat, whole_cases=stop - start)
            start = stop
        for case in range(start, min(stop + 1, case_count)):
            picks = found.get(case, ())
            yield from _distinct_attempts(picks) if pool else picks
            for repeat in range(wanted.repeat):
                number = case * wanted.repeat + repeat
                if is_open[number]:
                    yield _Pick(case, None, repeat) if complete is None else _Pick(case, complete, number)
        start = stop + 1


def _has_just(wanted: WantedSlots, table: Facts) -> bool:
    """Return whether a table has a recorded row for each wanted slot, in their order, and no other row."""
    return (
        wanted.numbers is None
        and len(table) == len(wanted.case_ids) * wanted.repeat
        and table.case_hashes == wanted.case_hashes
        and table.case_ids == wanted.case_ids
        and table.repeat == array("I", range(wanted.repeat)) * len(wanted.case_ids)
        and "retried" not in table.kind
        and "not-recorded" not in table.status
        and None not in table.case_ids
    )


def _distinct_attempts(picks: Sequence[_Pick]) -> list[_Pick]:
    """Return each Attempt of one case once. A replay says nothing new, so it stands only where nothing else does."""
    recorded = [(pick, pick.table) for pick in picks if pick.table is not None]
    # A failure that was retried is already counted beside its retry.
    seen = {table.origin(row) for pick, table in recorded for row in table.rows_of_slot(pick.row)[1:]}
    kept, repeats = [], set()
    for pick, table in recorded:
        origin = table.origin(pick.row)
        if origin and origin not in seen and not table.is_replay[pick.row]:
            seen.add(origin)
            kept.append(pick)
            repeats.add(table.repeat[pick.row])
    for pick, table in recorded:
        if table.repeat[pick.row] not in repeats:
            kept.append(pick)
            repeats.add(table.repeat[pick.row])
    return kept
