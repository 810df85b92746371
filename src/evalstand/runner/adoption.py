"""Matching stored Attempts with today's slots, for `accept` and `rescore`."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from evalstand.base.errors import UsageError, choices
from evalstand.base.project import Project
from evalstand.record.slots import Slot, SlotReader
from evalstand.record.stored import StoredRun
from evalstand.runner.plan import BatchRequest, EvalPlan, RunPlan


@dataclass(frozen=True)
class Stored:
    run: StoredRun
    index: int  # of its Eval in that Run
    slot: Slot

    def __str__(self) -> str:
        return f"case {self.slot.case_id!r} of {self.slot.eval!r} in {self.run.id}"


@dataclass(frozen=True)
class Matched:
    """A Run's plan, narrowed to the slots that stored Attempts stand for."""

    plan: RunPlan
    stored: list[dict[int, Stored]]  # for each Eval, by its own slot numbers


def named_attempts(reader: SlotReader, name: str, experiment: str | None) -> list[Stored]:
    """All of a Run's Attempts, or one by its locator."""
    run = reader.catalog.find(name.removeprefix("@").partition(".")[0], experiment)
    stored = [Stored(run, index, slot) for index in range(len(run.header.evals)) for slot in reader.slots(run, index)]
    stored = [each for each in stored if each.slot.state != "not-recorded"]
    if name.startswith("@"):
        locator = f"@{run.id.removeprefix('run-')}.{name.partition('.')[2]}"
        stored = [each for each in stored if each.slot.attempt and each.slot.attempt.locator == locator]
    if not stored:
        raise UsageError(f"{name} names no Attempt. `evalstand show {run.id}` lists that Run's.")
    return stored


def request_for(stored: list[Stored], project: Project, request: BatchRequest) -> BatchRequest:
    """A request that loads the Evals of some stored Attempts: their files, or the whole project if one has moved."""
    files = sorted({project.root / each.run.header.evals[each.index].file for each in stored})
    targets = files if all(file.is_file() for file in files) else [project.root]
    return replace(request, targets=[str(path) for path in targets])


def match(plans: list[RunPlan], stored: Iterable[Stored]) -> tuple[list[Matched], list[Stored]]:
    """By Experiment, Eval, case id and repeat. Also gives those whose case or Eval is gone."""
    by_name = {plan.experiment.name: plan for plan in plans}
    groups: dict[str, dict[str, list[Stored]]] = {}
    for each in stored:
        if (name := each.run.header.name) not in by_name:
            hint = choices(name, by_name, "Experiments")
            raise UsageError(f"{each.run.id} is of the Experiment {name!r}, which is no longer declared. {hint}")
        groups.setdefault(name, {}).setdefault(each.slot.eval, []).append(each)
    matched, gone = list[Matched](), list[Stored]()
    for name, by_eval in groups.items():
        narrowed = [_narrowed(plan, by_eval.pop(plan.declared.name, []), gone) for plan in by_name[name].evals]
        gone += [each for left in by_eval.values() for each in left]
        if kept := [(plan, slots) for plan, slots in narrowed if slots]:
            matched.append(
                Matched(replace(by_name[name], evals=[plan for plan, _ in kept]), [slots for _, slots in kept])
            )
    return matched, gone


def _narrowed(plan: EvalPlan, stored: list[Stored], gone: list[Stored]) -> tuple[EvalPlan, dict[int, Stored]]:
    repeat = max((each.run.header.evals[each.index].repeat for each in stored), default=plan.repeat)
    positions = {case.id: position for position, case in enumerate(plan.cases.items)}
    slots: dict[int, Stored] = {}
    for each in stored:
        if (position := positions.get(each.slot.case_id or "")) is None:
            gone.append(each)
        elif (other := slots.setdefault(position * repeat + each.slot.repeat, each)).slot.attempt != each.slot.attempt:
            raise UsageError(f"Two Attempts would fill one slot: {other}, and {each}. Name only one of them.")
    return replace(plan, repeat=repeat, slots=sorted(slots)), slots
