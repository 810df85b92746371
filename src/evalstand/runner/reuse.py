"""Decide which slots an Attempt in the Record can fill (carry), and explain why the others must run (`--dry`).

An Attempt is carried if it has the same identity as the slot (the case, the config and the sources), is the newest
that has, and is good to keep.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from math import fsum
from typing import TYPE_CHECKING, Literal, NamedTuple

from evalstand.base.sources import OWN_PACKAGE, Source
from evalstand.base.version import __version__
from evalstand.models import is_generated_id
from evalstand.record.catalog import Catalog
from evalstand.record.reader import Slot, SlotReader
from evalstand.record.schema import EvalHeader, Header, Reference, ReferenceReason, SourceUse, StoredAttempt
from evalstand.record.stored import StoredRun
from evalstand.record.upkeep import crashed_runs
from evalstand.record.values import hash_at, is_exact
from evalstand.results.documents import PlannedEval, PlannedSlot
from evalstand.results.filling import WantedSlots, fill_slots
from evalstand.runner.plan import EvalPlan, Reused, RunPlan
from evalstand.runner.workspace import Workspace, headers_for

if TYPE_CHECKING:
    from evalstand.runner.rivals import Rivals

_RUNS_EXPLAINED = 20  # how far back `--dry` looks for a reason and a price. Carry itself searches every Run
_MOST_REASONS = 3


class RecordedEval(NamedTuple):
    """One Eval of a Run in the Record."""

    run: StoredRun
    eval_index: int

    @property
    def header(self) -> EvalHeader:
        return self.run.header.evals[self.eval_index]

    def sources(self) -> list[SourceUse]:
        """Return each version of what it used, or nothing if that list is damaged.

        What is hashed elsewhere is left out, such as a dataset's file, whose rows are hashed one by one.
        """
        sources, index = self.run.sources(), self.eval_index
        if sources.damage:
            return []
        return [
            SourceUse(source, value, role="scorer" if source in sources.of_scorers[index] else None)
            for source, seen in (sources.by_eval[index] | sources.addresses[index]).items()
            for value in sorted(seen)
            if not source.is_hashed_elsewhere
        ]


def fill_slot(reused: Reused, slot: int, recorded: Slot, reason: ReferenceReason) -> None:
    """Fill a slot with a recorded one's Attempt. A result that was once accepted stays marked so."""
    assert recorded.attempt
    if recorded.member == "accepted":
        reason = "accepted"
    reused.origins[slot] = Reference(recorded.attempt.run_id, recorded.attempt.slot, reason)
    count_failures(reused, slot, *recorded.retried)


def count_failures(reused: Reused, slot: int, *failures: StoredAttempt) -> None:
    """Keep a slot's earlier failures with it, so that trying until it passes cannot raise the score."""
    if failures:
        reused.retried[slot] = [Reference(failure.run_id, failure.slot) for failure in failures]


def depend_on_current(reused: Reused, origin: RecordedEval, workspace: Workspace) -> None:
    """Make the new Run depend on all that an earlier one used, as it is now."""
    reused.sources += [use._replace(fingerprint=_fingerprint_now(use, workspace)) for use in origin.sources()]


def _fingerprint_now(use: SourceUse, workspace: Workspace) -> str | None:
    """Return the fingerprint that a source would have in a new Run. Offline no server is asked, so none has changed."""
    if use.source.kind == "address" and workspace.policy.offline:
        return use.fingerprint
    return workspace.observer.current(use.source)


@dataclass
class CarryDecision:
    """What can be carried into one Eval of a new Run."""

    reused: Reused = field(default_factory=Reused)
    refusals: dict[int, str] = field(default_factory=dict)  # by slot: why its newest matching Attempt is not kept


class EarlierRuns:
    """Compares one Eval of a new Run with the earlier Runs of the same Experiment and Eval."""

    def __init__(
        self, workspace: Workspace, reader: SlotReader, header: Header, plan: EvalPlan, rivals: "Rivals | None"
    ) -> None:
        self._rivals = rivals
        self._workspace = workspace
        self._reader = reader
        self._header = header
        self._plan = plan
        self._case_ids = [case.id for case in plan.cases.items]
        self._eval_config = next(each.config for each in header.evals if each.name == plan.declared.name)
        self.evals = [  # newest first
            RecordedEval(run, index)
            for run in reader.catalog.sealed.values()
            if run.header.name == header.name
            for index, eval_header in enumerate(run.header.evals)
            if eval_header.name == plan.declared.name
        ]

    def carry(self) -> CarryDecision:
        """Find each slot's newest Attempt with the same identity, and keep it if it is good. An older one never is."""
        plan, decision = self._plan, CarryDecision()
        exact_slots = [slot for slot in plan.slots if is_exact(hash_at(plan.cases.hashes, slot // plan.repeat))]
        wanted = WantedSlots(self._case_ids, plan.cases.hashes, plan.repeat, exact_slots)
        searched: list[RecordedEval] = []

        def unchanged_runs() -> Iterator[Iterator[Slot]]:
            for earlier in self.evals:
                if not self._changes_since(earlier):
                    searched.append(earlier)
                    yield self._slots_of(earlier)

        carried_from: set[int] = set()  # positions in `searched`
        for filling in fill_slots(wanted, unchanged_runs(), skip_damaged=True):
            assert filling.number is not None
            if self._decide(decision, filling.number, filling.recorded):
                carried_from.add(filling.run)
        for position in sorted(carried_from):
            depend_on_current(decision.reused, searched[position], self._workspace)
        if self._rivals:
            self._rivals.add_carried(self._reader, self._header.name, plan, decision.reused)
        return decision

    def _decide(self, decision: CarryDecision, slot: int, recorded: Slot) -> bool:
        """Carry a matching Attempt or note why not, and return whether it is carried."""
        attempt = recorded.attempt
        assert attempt
        if self._workspace.request.rerun == "failed" and attempt.status == "fail":
            decision.refusals[slot] = "it failed"
            count_failures(decision.reused, slot, *recorded.retried, attempt)
            return False
        refusal = (
            self._refusal(attempt)
            or self._refusal_by_rival(slot, attempt)
            or self._refusal_after_upgrade(slot, attempt)
        )
        if refusal:
            decision.refusals[slot] = refusal
            count_failures(decision.reused, slot, *recorded.retried)
            return False
        fill_slot(decision.reused, slot, recorded, "carried")
        return True

    def _refusal(self, attempt: StoredAttempt) -> str | None:
        """Return why an Attempt is not good to keep, or None if it is."""
        timeout = self._header.timeout
        if attempt.status == "error":
            return "it ended in an error"
        if attempt.broken_scorers:
            return "a scorer had an error"
        if attempt.status == "unmeasured":
            return "it was not measured"
        if timeout is not None and (attempt.latency_ms or 0) > timeout * 1000:
            return "it took longer than today's timeout"
        if not self._reader.is_whole(attempt):
            return "it is damaged in the Record"
        return None

    def _refusal_by_rival(self, slot: int, attempt: StoredAttempt) -> str | None:
        if self._rivals is None:
            return None
        scores = self._reader.attachments(attempt, ("scores",)).payloads.get("scores", [])
        return self._rivals.refusal(self._header.name, self._plan, slot, scores)

    def _refusal_after_upgrade(self, slot: int, attempt: StoredAttempt) -> str | None:
        origin = self._reader.catalog.sealed.get(attempt.run_id)
        if origin and origin.header.tool_version == __version__:
            return None
        from evalstand.runner.upgrades import scores_still_hold

        stored = self._reader.attachments(attempt, ("output", "scores")).payloads
        if scores_still_hold(self._plan.declared.scorers, self._plan.case_of(slot), stored):
            return None
        return "this version of evalstand may score it differently"

    def _changes_since(self, earlier: RecordedEval) -> list[str]:
        """Return how the config, or else the sources, differ from an earlier Run's. Empty means the same."""
        old, new = earlier.run.header, self._header
        if old.config != new.config or earlier.header.config != self._eval_config:
            # The header shows these two. Any other part of the config is known only by the hash.
            changed = []
            if old.model != new.model:
                changed.append("model")
            if repr(old.params) != repr(new.params):
                changed.append("params")
            what = " and ".join(changed) or "agent, the sandbox, the version, the setup or a variable of env="
            return [f"the {what} changed"]
        used = earlier.sources()
        if not used:
            return [f"the sources of {earlier.run.id} are damaged"]
        used = [use for use in used if use.source != Source("package", OWN_PACKAGE)]  # see `_refusal_after_upgrade`
        changed_sources = (use.source for use in used if use.fingerprint != _fingerprint_now(use, self._workspace))
        return [f"{source} changed" for source in dict.fromkeys(changed_sources)]

    def reasons_to_execute(self, slots: list[int]) -> dict[int, str]:
        """Return why each of some slots has no matching Attempt, by comparing it with its newest one of any kind."""
        plan, recent = self._plan, self.evals[:_RUNS_EXPLAINED]
        reasons = dict.fromkeys(slots, "its case holds a value that cannot be recorded exactly")
        exact_slots = [slot for slot in slots if is_exact(hash_at(plan.cases.hashes, slot // plan.repeat))]
        reasons.update(dict.fromkeys(exact_slots, "no earlier Attempt"))
        changes = [self._changes_since(earlier) for earlier in recent]
        # A case with a generated id is known only by its content. Any other may have been edited under its id.
        named = [slot for slot in exact_slots if not is_generated_id(plan.case_of(slot).id)]
        numbered = [slot for slot in exact_slots if is_generated_id(plan.case_of(slot).id)]
        for numbers, hashes in ((named, None), (numbered, plan.cases.hashes)):
            wanted = WantedSlots(self._case_ids, hashes, plan.repeat, numbers)
            for filling in fill_slots(wanted, map(self._slots_of, recent)):
                assert filling.number is not None
                changed = changes[filling.run]
                if filling.recorded.case_hash != hash_at(plan.cases.hashes, filling.case):
                    changed = [*changed, "its case changed"]
                reasons[filling.number] = _listed(changed) or "its earlier Attempt is damaged or gone"
        return reasons

    def prices(self) -> dict[str | None, float]:
        """Return each case's newest price with this model, as it would be with nothing cached."""
        prices: dict[str | None, float] = {}
        for earlier in self.evals[:_RUNS_EXPLAINED]:
            if earlier.run.header.model != self._header.model:
                continue
            for slot in self._slots_of(earlier):
                if slot.attempt and slot.case_id not in prices:
                    usage = self._reader.attachments(slot.attempt, ("usage",)).payloads.get("usage", {})
                    price = usage.get("uncached_cost_usd")
                    if price is not None:
                        prices[slot.case_id] = price
        return prices

    def _slots_of(self, earlier: RecordedEval) -> Iterator[Slot]:
        return self._reader.slots(earlier.run, earlier.eval_index)


def _listed(reasons: list[str]) -> str:
    text = ", ".join(reasons[:_MOST_REASONS])
    if len(reasons) > _MOST_REASONS:
        text += f" and {len(reasons) - _MOST_REASONS:,} more"
    return text


def dry_run(workspace: Workspace, plans: list[RunPlan]) -> list[PlannedEval]:
    """Return what a Batch would do with each slot, and why. No task is executed, and nothing is written."""
    record = workspace.project.record
    with workspace.observer.paused():
        rivals = None
        if any(plan.has_rivals for plan in plans):
            from evalstand.runner.rivals import Rivals

            rivals = Rivals(workspace, plans, notify=lambda message: None)
            plans = rivals.plans
        # A real Batch would seal crashed Runs and carry from them, so here they count as sealed.
        catalog = Catalog.read(record)
        runs = sorted([*catalog.sealed.values(), *crashed_runs(record)], key=lambda run: -run.header.started_at)
        with SlotReader(replace(catalog, sealed={run.id: run for run in runs})) as reader:
            dry_evals = []
            for plan, header in zip(plans, headers_for(workspace, plans), strict=True):
                loaded = workspace.attribution(plan).at_start()
                for index, eval_plan in enumerate(plan.evals):
                    # A rival that will execute again has no outputs yet for a Run that carries.
                    counts = plan.carries or not any(each.carries for each in plans)
                    earlier = EarlierRuns(workspace, reader, header, eval_plan, rivals if counts else None)
                    dry_evals.append(_dry_eval(workspace, plan, index, earlier, loaded))
            return dry_evals


def _dry_eval(
    workspace: Workspace, run: RunPlan, index: int, earlier: EarlierRuns, loaded: list[SourceUse]
) -> PlannedEval:
    """Return the fate of one Eval's slots, with their likely cost and its sources, given those that the Run loaded."""
    plan = run.evals[index]
    slots = _dry_slots(workspace, run, plan, earlier)
    executed = [slot["case_id"] for slot in slots if slot["fate"] == "execute"]

    cost = None
    prices = earlier.prices()
    if prices:
        mean_price = fsum(prices.values()) / len(prices)
        cost = fsum(prices.get(case_id, mean_price) for case_id in executed)

    uses = [use for use in loaded if use.evals is None or index in use.evals]
    if earlier.evals:  # what the tasks read is known only from the last time that they ran
        uses += earlier.evals[0].sources()
    tracked = {*workspace.declared_sources(plan), *(use.source for use in uses if use.fingerprint)}

    return PlannedEval(
        experiment=run.experiment.name,
        eval=plan.declared.name,
        repeat_n=plan.repeat,
        to_execute=len(executed),
        to_carry=len(slots) - len(executed),
        estimated_cost_usd=cost,
        tracked=sorted({str(source) for source in tracked}),
        slots=slots,
    )


def _dry_slots(workspace: Workspace, run: RunPlan, plan: EvalPlan, earlier: EarlierRuns) -> list[PlannedSlot]:
    """Return each selected slot's fate. One that could be carried says so, even if nobody has asked for that."""
    decision = earlier.carry()
    origins = decision.reused.origins
    unmatched = [slot for slot in plan.slots if slot not in origins and slot not in decision.refusals]
    reasons = decision.refusals | earlier.reasons_to_execute(unmatched)
    dry_slots = []
    for slot in plan.slots:
        fate: Literal["execute", "carry"] = "execute"
        if slot not in origins:
            reason = reasons[slot]
        elif run.carries:
            fate, reason = "carry", f"unchanged since {origins[slot].run_id}"
        elif workspace.request.rerun:
            reason = "--rerun all was given"
        else:
            reason = "unchanged, so --resume would carry it"
        case_id = plan.case_of(slot).id
        dry_slots.append(PlannedSlot(case_id=case_id, repeat_index=slot % plan.repeat, fate=fate, reason=reason))
    return dry_slots
