"""`--until-decided`: feed a Batch's Runs their cases in step, and stop feeding those that a `Race` rules out.

The results are read back from the Record as they are written, so a case has exactly the value that the report will
give it.
"""

import asyncio
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from evalstand.base.errors import UsageError
from evalstand.base.progress import BatchListener
from evalstand.record.catalog import Catalog
from evalstand.record.reader import RunFollower, Slot, SlotReader
from evalstand.record.schema import Decision, Reference, StoredAttempt
from evalstand.record.stored import run_folder
from evalstand.record.values import hash_at
from evalstand.results.facts import FactReader, Facts
from evalstand.results.figures import Tally
from evalstand.results.pairing import case_keys
from evalstand.results.race import CaseValue, Race, case_values
from evalstand.results.sample import EvalSample, Sample
from evalstand.results.sequential import case_rank
from evalstand.results.statistics import rounded
from evalstand.runner.plan import EvalPlan, LoadedCases, Reused, RunPlan
from evalstand.runner.referee import RefereedRun
from evalstand.runner.workspace import Workspace

_LEAST_AHEAD = 16  # slots that a Run may start beyond the cases that every Run has finished
_SHARE_AHEAD = 8  # or this part of those cases, so that one slow case holds up a long Eval less and less
_SHARE_AHEAD_ON_BUDGET = 2  # and with a budget, at most this part of them


class _Rival(NamedTuple):
    """A side of a race, as a Decision names it."""

    name: str
    run_id: str


@dataclass(eq=False)
class _Entry:
    """One Eval of one Run, and how far it has been fed."""

    run: RefereedRun
    index: int  # the Eval's, in the Run
    order: list[int]  # the positions of the cases, in the order that they are executed
    race: Race | None = None  # None: it runs to the end
    fed: int = 0  # cases of the order
    is_withdrawn: bool = False
    # By the slots' numbers in the Run. `attempts` holds only those that the race has yet to be given.
    unfinished: set[int] = field(default_factory=set)
    attempts: dict[int, StoredAttempt] = field(default_factory=dict)
    retried: dict[int, tuple[StoredAttempt, ...]] = field(default_factory=dict)

    @property
    def plan(self) -> EvalPlan:
        return self.run.queue.plan.evals[self.index]

    @property
    def slots(self) -> range:
        return self.run.header.layout.slots_of(self.index)

    @property
    def is_decided(self) -> bool:
        return self.race is not None and self.run.header.id in self.race.rulings

    def slots_of(self, case: int) -> range:
        return self.slots[case * self.plan.repeat : (case + 1) * self.plan.repeat]

    def feed(self, running: set[str]) -> None:
        """Queue the cases that it may start by now."""
        stop = len(self.order)
        frontier = self.race.frontier(running) if self.race else None
        if frontier is not None:
            # A high concurrency is reached by doubling, or it would pay for every case before the first result.
            repeat, run_plan = self.plan.repeat, self.run.queue.plan
            ahead = max(_LEAST_AHEAD, min(run_plan.concurrency, frontier * repeat))
            if run_plan.budget:  # or the first Run would spend it on cases that the others never reach
                ahead = min(ahead, max(frontier * repeat // _SHARE_AHEAD_ON_BUDGET, 1))
            stop = min(frontier + max(-(-ahead // repeat), frontier // _SHARE_AHEAD), stop)
        slots = [
            slot for case in self.order[self.fed : stop] for slot in self.slots_of(case) if slot in self.unfinished
        ]
        self.fed = max(self.fed, stop)
        if slots:
            self.run.queue.add(slots)

    def report_values(self, reader: FactReader) -> None:
        """Give the race the value of each next case of the order whose repeats have all finished."""
        if self.race is None or self.is_decided:
            return
        values = self.race.values[self.run.header.id]
        stop = len(values)
        while stop < len(self.order) and self.unfinished.isdisjoint(self.slots_of(self.order[stop])):
            stop += 1
        cases = self.order[len(values) : stop]
        if cases:
            facts = reader.facts_of((slot for case in cases for slot in self._take_slots(case)), with_classes=False)
            by_id = dict(zip(facts.case_ids, case_values(Tally(facts)), strict=True))
            values += [by_id.get(self.plan.cases.items[case].id, CaseValue()) for case in cases]

    def _take_slots(self, case: int) -> Iterator[Slot]:
        cases = self.plan.cases
        for repeat, number in enumerate(self.slots_of(case)):
            if number in self.attempts:
                yield Slot(
                    eval=self.plan.declared.name,
                    case_id=cases.items[case].id,
                    repeat=repeat,
                    case_hash=hash_at(cases.hashes, case),
                    state="included",
                    attempt=self.attempts.pop(number),
                    retried=self.retried.get(number, ()),
                )


class UntilDecided:
    """The `Referee` of `--until-decided`."""

    def __init__(
        self,
        workspace: Workspace,
        plans: list[RunPlan],
        listener: BatchListener,
        *,
        seed: int,
        baseline: str | None,
        baselines: Mapping[str, Sample],
    ) -> None:
        """`baseline` is as it was typed, and `baselines` is what that names in the Record for each Experiment."""
        eval_names = [each.declared.name for plan in plans for each in plan.evals]
        if baseline is None and len(set(eval_names)) == len(eval_names):
            raise UsageError(
                "--until-decided has nothing to compare. Select two Experiments that share an Eval, or add --baseline."
            )
        self._workspace = workspace
        self._listener = listener
        self._seed = seed
        self._baseline = baseline
        self._baselines = baselines
        self._entries: dict[str, list[_Entry]] = {}  # by the Run's id
        self._followers: dict[str, RunFollower] = {}
        self._races: list[Race] = []
        self._rivals: dict[str, _Rival] = {}  # by their names in the races

    def begin(self, runs: list[RefereedRun]) -> None:
        """Put the cases in order, take in what the Runs have carried, and set up a race for each Eval."""
        record = self._workspace.project.record
        self._followers = {run.header.id: RunFollower(run_folder(record, run.header.id)) for run in runs}
        origins = {each.run_id for run in runs for reused in run.reused.values() for each in _references(reused)}
        catalog = Catalog.read(record, list(origins)) if origins else Catalog(record, sealed={})
        own = {run_id: follower.run for run_id, follower in self._followers.items()}
        self._catalog = replace(catalog, sealed=catalog.sealed | own)

        by_eval: dict[str, list[_Entry]] = {}
        with SlotReader(self._catalog) as reader:
            for run in runs:
                self._rivals[run.header.id] = _Rival(run.header.name, run.header.id)
                entries = [_new_entry(reader, run, index) for index in range(len(run.header.evals))]
                self._entries[run.header.id] = entries
                for entry in entries:
                    by_eval.setdefault(entry.plan.declared.name, []).append(entry)
        for name, entries in by_eval.items():
            self._set_up_race(name, entries)

    def _set_up_race(self, eval_name: str, entries: list[_Entry]) -> None:
        """Give the Runs of one Eval their order and, if they can be stopped, their race."""
        cases = entries[0].plan.cases
        selected = {slot // entry.plan.repeat for entry in entries for slot in entry.plan.slots}
        order = sorted(selected, key=lambda case: case_rank(self._seed, eval_name, cases.items[case].id))
        for entry in entries:
            entry.order = order
        if any(entry.plan.threshold or entry.plan.gates for entry in entries):
            self._listener.notify(
                f"{eval_name} has a threshold or a gate, which needs every case, so it runs to the end."
            )
            return
        race = self._new_race(eval_name, entries)
        if not race.comparisons:
            self._listener.notify(f"{eval_name} has nothing to be compared with, so it runs to the end.")
            return
        self._races.append(race)
        for entry in entries:
            if entry.run.header.id in race.values:
                entry.race = race

    def _new_race(self, eval_name: str, entries: list[_Entry]) -> Race:
        """Return the race of all against all, of each against one of them, or of each against the Record."""
        run_ids = {entry.run.header.name: entry.run.header.id for entry in entries}
        if self._baseline is None:
            return Race(run_ids.values())
        if not self._baselines:
            baseline_id = run_ids.pop(self._baseline, None)
            return Race.against(dict.fromkeys(run_ids.values(), baseline_id) if baseline_id else {})
        recorded = {
            run_id: self._baselines[name].evals[eval_name]
            for name, run_id in run_ids.items()
            if name in self._baselines and eval_name in self._baselines[name].evals
        }
        sides = {run_id: f"baseline {sample.basis.run.id}" for run_id, sample in recorded.items()}
        race = Race.against(sides)
        for run_id, sample in recorded.items():
            self._rivals[sides[run_id]] = _Rival(sample.basis.run.header.name, sample.basis.run.id)
            race.values[sides[run_id]] = _recorded_values(sample, entries[0].plan.cases, entries[0].order)
        return race

    async def feed(self, run_ids: list[str], *, in_turns: bool) -> None:
        """Look again whenever a slot or a Run has ended, until all these Runs are over."""
        changed = asyncio.Event()
        runs = [self._entries[run_id][0].run for run_id in run_ids]
        for run in runs:
            run.queue.on_change.append(changed.set)
        with SlotReader(self._catalog) as reader:
            while True:
                running = [run for run in runs if not run.progress.is_over]
                with self._workspace.observer.paused():
                    self._judge(FactReader(reader), runs, {run.header.id for run in running})
                if not running:
                    return
                self._feed(running, in_turns=in_turns)
                await changed.wait()
                changed.clear()

    def _judge(self, reader: FactReader, runs: list[RefereedRun], running: set[str]) -> None:
        """Read what has finished, advance the races, and withdraw the slots that they find are not needed."""
        for run in runs:
            entries, layout = self._entries[run.header.id], run.header.layout
            for slot in self._followers[run.header.id].finished():
                assert slot.attempt
                entry = entries[layout.locate(slot.attempt.slot).eval_index]
                entry.unfinished.remove(slot.attempt.slot)
                if entry.race:
                    entry.attempts[slot.attempt.slot] = slot.attempt
            for entry in entries:
                entry.unfinished -= run.queue.given_up
                entry.report_values(reader)
        comparisons = sum(race.comparisons for race in self._races)
        for race in self._races:
            race.advance(running, comparisons)
        for entry in (entry for run in runs for entry in self._entries[run.header.id]):
            if entry.is_decided and not entry.is_withdrawn:
                entry.is_withdrawn = True
                entry.run.queue.withdraw(entry.slots)

    def _feed(self, running: list[RefereedRun], *, in_turns: bool) -> None:
        """Give each Run what it may start, Eval by Eval, and tell its queue once that was the last."""
        running_ids = {run.header.id for run in running}
        for run in running:
            may_start = not in_turns or not any(other is not run and other.queue.is_busy for other in running)
            for entry in self._entries[run.header.id]:
                if entry.is_decided or not entry.unfinished:
                    continue
                if may_start:
                    entry.feed(running_ids)
                if entry.fed < len(entry.order):
                    break
            else:
                run.queue.expect_no_more()

    def decisions(self, run_id: str) -> list[Decision]:
        """Return a Decision for each of a Run's Evals that was in a race."""
        decisions = []
        for entry in self._entries[run_id]:
            if entry.race is None:
                continue
            ruling = entry.race.ruling_on(run_id)
            rival = self._rivals[ruling.rival] if ruling.rival else None
            decisions.append(
                Decision(
                    eval=entry.plan.declared.name,
                    outcome=ruling.outcome,
                    against=rival.name if rival else None,
                    against_run=rival.run_id if rival else None,
                    cases=ruling.cases,
                    delta=None if ruling.delta is None else rounded(ruling.delta),
                    attempts_saved=len(entry.unfinished) if entry.is_decided else 0,
                    seed=self._seed,
                )
            )
        return decisions


def _references(reused: Reused) -> list[Reference]:
    return [*reused.origins.values(), *(failure for failures in reused.retried.values() for failure in failures)]


def _new_entry(reader: SlotReader, run: RefereedRun, index: int) -> _Entry:
    """Return the entry of one Eval of a Run, with the Attempts that it has carried."""
    entry, reused = _Entry(run, index, order=[]), run.reused.get(index, Reused())
    first, find = entry.slots.start, reader.follow(_references(reused))
    entry.unfinished = {first + slot for slot in entry.plan.slots if slot not in reused.origins}
    entry.attempts = {first + slot: attempt for slot, origin in reused.origins.items() if (attempt := find(origin))}
    entry.retried = {first + slot: tuple(filter(None, map(find, each))) for slot, each in reused.retried.items()}
    return entry


def _recorded_values(baseline: EvalSample, cases: LoadedCases, order: list[int]) -> list[CaseValue]:
    """Return a baseline's value for each case of the order. A case that is new or edited has none."""
    declared = Facts()
    declared.case_ids += [case.id for case in cases.items]
    declared.case_hashes += cases.hashes
    in_baseline, values = dict(case_keys(baseline.facts)), case_values(baseline.tally)
    by_case = {case: values[in_baseline[key]] for key, case in case_keys(declared) if key in in_baseline}
    return [by_case.get(case, CaseValue()) for case in order]
