"""`run --dry`: what a Batch would do with each slot, and why. It executes no task and writes nothing."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import fsum
from typing import Any, Literal

from evalstand.base.sources import Source
from evalstand.record.catalog import Catalog
from evalstand.record.schema import Header
from evalstand.record.slots import Slot, SlotReader
from evalstand.record.stored import StoredRun
from evalstand.record.upkeep import crashed_runs
from evalstand.record.values import is_exact
from evalstand.runner.carry import carry, differences, eval_index, used_by, wants_carry
from evalstand.runner.headers import headers_for
from evalstand.runner.open_run import attribution_for, declared_sources
from evalstand.runner.plan import RunPlan
from evalstand.runner.workspace import Workspace

_RUNS_SEARCHED = 20  # for a reason and a price; carry itself searches them all
_MOST_NAMED = 3


@dataclass(frozen=True)
class DrySlot:
    """What a Batch would do with one slot."""

    case_id: str
    repeat_index: int
    fate: Literal["execute", "carry"]
    reason: str


@dataclass(frozen=True)
class DryEval:
    """What a Batch would do with one Eval of one Run."""

    experiment: str
    eval: str
    repeat_n: int
    to_execute: int
    to_carry: int
    estimated_cost_usd: float | None
    tracked: list[str]
    slots: list[DrySlot]


def dry_run(workspace: Workspace, plans: list[RunPlan]) -> list[DryEval]:
    """One document for each Eval of each Run."""
    record = workspace.project.record
    with workspace.observer.paused():
        catalog = Catalog.read(record)
        runs = sorted([*catalog.sealed.values(), *crashed_runs(record)], key=lambda run: -run.header.started_at)
        with SlotReader(replace(catalog, sealed={run.id: run for run in runs})) as reader:
            return [
                _eval_document(workspace, reader, plan, header, index)
                for plan, header in zip(plans, headers_for(workspace, plans), strict=True)
                for index in range(len(plan.evals))
            ]


def _eval_document(workspace: Workspace, reader: SlotReader, run: RunPlan, header: Header, index: int) -> DryEval:
    plan, today, request = run.evals[index], workspace.observer.today, workspace.request
    carried = carry(reader, header, index, plan, today, request.rerun)
    earlier = [
        (old, at) for old in reader.catalog.sealed.values() if (at := eval_index(old, header, index)) is not None
    ]
    newest, prices = _history(reader, earlier[:_RUNS_SEARCHED], header, index, today)
    slots: list[dict[str, Any]] = []
    for slot in plan.slots:
        case_id, repeat, case_hash = plan.key(slot)
        number, fate = header.first_slots[index] + slot, "execute"
        if number not in carried.origins:
            reason = carried.refusals.get(number) or _unmatched(case_hash, newest.get((case_id, repeat)))
        elif wants_carry(request, run):
            fate, reason = "carry", f"unchanged since {carried.origins[number].run_id}"
        else:
            reason = "--rerun all was given" if request.rerun else "unchanged, so --resume would carry it"
        slots.append({"case_id": case_id, "repeat_index": repeat, "fate": fate, "reason": reason})

    seen = [
        source
        for source, value, evals in attribution_for(workspace, run).news()
        if value and index in (evals or [index])
    ]
    tracked = {*seen, *declared_sources(workspace, plan), *(used_by(*earlier[0]) if earlier else ())}
    executed = [each["case_id"] for each in slots if each["fate"] == "execute"]
    mean_price = fsum(prices.values()) / len(prices) if prices else None
    fields: Any = {
        "experiment": header.name,
        "eval": plan.declared.name,
        "repeat_n": plan.repeat,
        "to_execute": len(executed),
        "to_carry": len(slots) - len(executed),
        "estimated_cost_usd": None if mean_price is None else fsum(prices.get(each, mean_price) for each in executed),
        "tracked": sorted({str(source) for source in tracked}),
        "slots": [DrySlot(**each) for each in slots],
    }
    return DryEval(**fields)


def _history(
    reader: SlotReader, earlier: list[tuple[StoredRun, int]], header: Header, index: int, today: Callable[[Source], str]
) -> tuple[dict[tuple[str | None, int], tuple[Slot, list[str]]], dict[str | None, float]]:
    """Each slot's newest Member with what has changed since, and each case's newest price with this model."""
    newest: dict[tuple[str | None, int], tuple[Slot, list[str]]] = {}
    prices: dict[str | None, float] = {}
    for old, at in earlier:
        changed = differences(old, at, header, index, today)
        for slot in reader.slots(old, at):
            if slot.state != "not-recorded":
                newest.setdefault((slot.case_id, slot.repeat), (slot, changed))
            if slot.attempt and slot.case_id not in prices and old.header.model == header.model:
                usage = reader.attachments(slot.attempt, ("usage",)).payloads.get("usage", {})
                if usage.get("uncached_cost_usd") is not None:
                    prices[slot.case_id] = usage["uncached_cost_usd"]
    return newest, prices


def _unmatched(case_hash: bytes, newest: tuple[Slot, list[str]] | None) -> str:
    if not is_exact(case_hash):
        return "its case holds a value that cannot be recorded exactly"
    if newest is None:
        return "no earlier Attempt"
    slot, changed = newest
    reasons = changed + ["its case changed"] * (slot.case_hash != case_hash)
    more = f" and {len(reasons) - _MOST_NAMED:,} more" if len(reasons) > _MOST_NAMED else ""
    return ", ".join(reasons[:_MOST_NAMED]) + more or "its earlier Attempt is damaged or gone"
