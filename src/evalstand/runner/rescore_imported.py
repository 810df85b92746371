"""Plan `rescore --eval`, which gives imported outputs, such as production logs, to the scorers of a declared Eval.

The cases are the import's own, so the Eval's are never loaded. The new Run keeps the import's names and counts as
imported, and so it takes the import's place among the current results.
"""

from collections.abc import Callable
from dataclasses import replace

from evalstand.authoring.scope import Scope
from evalstand.base.errors import UsageError
from evalstand.models import Case
from evalstand.record.reader import SlotReader
from evalstand.runner.plan import LoadedCases, Replay, RunPlan
from evalstand.runner.rescore import NamedAttempt, replay_of
from evalstand.runner.workspace import Workspace


def plan_imported(
    workspace: Workspace,
    reader: SlotReader,
    named: list[NamedAttempt],
    eval_name: str | None,
    notify: Callable[[str], None],
) -> list[RunPlan]:
    """Return the one Run that scores some imported Attempts. The Eval is by default the one with the import's name."""
    old = named[0].run.header
    [old_eval] = old.evals
    cases: list[Case] = []
    hashes = bytearray()
    by_slot: dict[int, NamedAttempt] = {}
    for each in named:  # a case's repeats are adjacent
        stored = reader.attachments(each.slot.attempt, ("case",)).payloads.get("case")
        if stored is None:
            continue
        if not cases or cases[-1].id != stored["id"]:
            cases.append(Case(stored["id"], stored["input"], stored.get("expected"), stored["metadata"]))
            hashes += each.slot.case_hash
        by_slot[(len(cases) - 1) * old_eval.repeat + each.slot.repeat] = each
    if not by_slot:
        raise UsageError(f"Nothing was rescored: {old.id} is damaged. `evalstand check` names the file.")
    if len(by_slot) < len(named):
        notify(f"{len(named) - len(by_slot):,} of {len(named):,} are left out: they are damaged.")

    run = workspace.plan_on(LoadedCases(items=cases, hashes=bytes(hashes)), eval_name or old_eval.name, old.name)
    experiment = replace(run.experiment, model=old.model, params=old.params)
    [plan] = run.evals
    declared = replace(plan.declared, name=old_eval.name)
    plan = replace(plan, declared=declared, repeat=old_eval.repeat, slots=sorted(by_slot))

    def replay(slot: int, scope: Scope) -> Replay:
        return replay_of(workspace, reader, experiment, plan, by_slot[slot], slot, scope)

    evals = [replace(plan, replay=replay)]
    return [replace(run, kind="rescore", rescored=old, experiment=experiment, evals=evals, carries=False)]
