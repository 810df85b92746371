"""Deciding which slots can be filled by Attempts that are already in the Record, and why the others cannot."""

from collections.abc import Callable
from dataclasses import dataclass, field

from evalstand.base.sources import Source
from evalstand.record.schema import Attempt, Header, Reference
from evalstand.record.slots import Slot, SlotReader
from evalstand.record.stored import StoredRun
from evalstand.record.values import is_exact
from evalstand.runner.plan import BatchRequest, EvalPlan, RunPlan
from evalstand.runner.request import Rerun


@dataclass
class Carried:
    """Of one Eval. Slots are numbered as in the Run."""

    origins: dict[int, Reference] = field(default_factory=dict)
    retried: dict[int, list[Reference]] = field(default_factory=dict)  # earlier failures, which go on counting
    # What the carried Attempts used. The new Run depends on it too, though it may never read it.
    sources: dict[Source, str] = field(default_factory=dict)
    refusals: dict[int, str] = field(default_factory=dict)  # why a slot's newest matching Attempt is not kept

    def keep(self, number: int, slot: Slot, reason: str = "carried") -> None:
        assert slot.attempt
        is_accepted = "accepted" in (reason, slot.member)
        self.origins[number] = Reference(
            slot.attempt.run_id, slot.attempt.slot, "accepted" if is_accepted else "carried"
        )
        self.count_failures(number, *slot.retried)

    def count_failures(self, number: int, *attempts: Attempt) -> None:
        if attempts:
            self.retried[number] = [Reference(each.run_id, each.slot) for each in attempts]


def wants_carry(request: BatchRequest, plan: RunPlan) -> bool:
    if plan.kind != "full" or not request.may_carry:
        return False
    return request.rerun == "failed" or (request.rerun is None and (request.resume or plan.experiment.carry))


def carry(
    reader: SlotReader, header: Header, index: int, plan: EvalPlan, today: Callable[[Source], str], rerun: Rerun | None
) -> Carried:
    """For each slot of one Eval, its newest Attempt with the same identity, if that one is good to keep."""
    first, carried = header.first_slots[index], Carried()
    undecided = {key: first + slot for slot in plan.slots if is_exact((key := plan.key(slot))[2])}
    for run in reader.catalog.sealed.values():
        if not undecided:
            break
        if (position := eval_index(run, header, index)) is None or differences(run, position, header, index, today):
            continue
        before = len(carried.origins)
        for slot in reader.slots(run, position):
            if (
                slot.attempt is None
                or (number := undecided.pop((slot.case_id or "", slot.repeat, slot.case_hash), None)) is None
            ):
                continue
            if rerun == "failed" and slot.attempt.status == "fail":
                carried.refusals[number] = "it failed"
                carried.count_failures(number, *slot.retried, slot.attempt)
            elif refusal := _refusal(reader, slot.attempt, header.timeout):
                carried.refusals[number] = refusal
                carried.count_failures(number, *slot.retried)
            else:
                carried.keep(number, slot)
        if len(carried.origins) > before:
            carried.sources |= {source: today(source) for source in used_by(run, position)}
    return carried


def eval_index(run: StoredRun, header: Header, index: int) -> int | None:
    """Where an older Run of the same Experiment has this Eval."""
    names = [each.name for each in run.header.evals] if run.header.name == header.name else []
    return names.index(header.evals[index].name) if header.evals[index].name in names else None


def used_by(run: StoredRun, position: int) -> dict[Source, set[str]]:
    """An Eval's sources, less its dataset's file, whose rows are hashed one by one. Nothing if they are damaged."""
    sources = run.sources()
    return {} if sources.damage else {s: seen for s, seen in sources.by_eval[position].items() if s.kind != "cases"}


def differences(run: StoredRun, position: int, header: Header, index: int, today: Callable[[Source], str]) -> list[str]:
    """How an older Run's config and sources for an Eval differ from today's."""
    old = run.header
    if (old.config, old.evals[position].config) != (header.config, header.evals[index].config):
        named = [name for name in ("model", "params") if repr(getattr(old, name)) != repr(getattr(header, name))]
        return [
            f"the {' and '.join(named) or 'agent, the sandbox, the version, the setup or a variable of env='} changed"
        ]
    if not (used := used_by(run, position)):
        return [f"the sources of {run.id} are damaged"]
    return [f"{source} changed" for source, seen in used.items() if seen != {today(source)}]


def _refusal(reader: SlotReader, attempt: Attempt, timeout: float | None) -> str | None:
    if attempt.status == "error":
        return "it ended in an error"
    if attempt.broken_scorers or attempt.status == "unmeasured":
        return "a scorer broke" if attempt.broken_scorers else "it was not measured"
    if timeout is not None and (attempt.latency_ms or 0) > timeout * 1000:
        return "it took longer than today's timeout"
    return None if reader.is_whole(attempt) else "it is damaged in the Record"
