"""`rescore`: a new Run in which today's scorers judge stored outputs. No task runs."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NoReturn

from evalstand.authoring.context import Context
from evalstand.authoring.scope import snapshot
from evalstand.base.errors import UsageError
from evalstand.base.sources import ABSENT
from evalstand.models import Case, Score, Trace
from evalstand.record.schema import Header, from_fields
from evalstand.record.slots import SlotReader
from evalstand.record.values import is_exact
from evalstand.runner.adoption import Matched, Stored, match
from evalstand.runner.adoption import named_attempts as named_attempts
from evalstand.runner.adoption import request_for as request_for
from evalstand.runner.attempt import Execution
from evalstand.runner.batch import Refused, run_batch
from evalstand.runner.carry import Carried, used_by
from evalstand.runner.plan import Reused, RunPlan
from evalstand.runner.stage import Stage
from evalstand.runner.user_code import Failure
from evalstand.runner.workspace import Workspace


class _Afterwards(Context):
    """The Context of an Attempt that is over. It notes a refusal, since the scorer may catch the exception."""

    __slots__ = ("refusal",)
    refusal: str | None

    def _refuse(self, what: str) -> NoReturn:
        self.refusal = (
            f"Nothing was rescored: the scorer {self._scope.scorer!r} uses {what}, which ended with its Attempt. "
            "Use `evalstand run`, which takes unchanged model calls from the cache."
        )
        raise UsageError(self.refusal)

    @property
    def sandbox(self) -> NoReturn:
        self._refuse("the sandbox")

    @property
    def fixtures(self) -> NoReturn:
        self._refuse("a fixture")

    async def send(self, message: Any) -> NoReturn:
        self._refuse("the agent's conversation")


class _Rescoring(Execution):
    __slots__ = ("_ctx", "_stored", "_unusable")

    def __init__(self, stage: Stage, slot: int, case: Case, repeat: int, stored: dict[str, Any], unusable: str) -> None:
        super().__init__(stage, slot, case, repeat)
        self._stored, self._unusable = stored, unusable
        self.reuse = "all"
        experiment = stage.experiment
        self._ctx = _Afterwards(experiment.model, snapshot(experiment.params), case, repeat, _scope=self._scope)
        self._ctx.refusal = None

    def _context(self) -> Context:
        return self._ctx

    def _restore_evidence(self) -> None:
        """The task's checks and evidence stand as they were, since it does not run again."""
        evidence = self._stored.get("evidence", {})
        rows = self._stored.get("scores") or evidence.get("checks", ())
        self._scope.checks = tuple(Score(*row[:5]) for row in rows if row[4].get("check") == "task")
        if evidence:
            self._ctx._evidence.restore(evidence)
            self._ctx.conversation._restore(self._ctx._evidence.payload()["conversation"])

    async def _perform(self, ctx: Any) -> tuple[Any, Failure | None]:
        stored = self._stored
        self.latency_ms = stored["latency_ms"]
        self._scope.log += [stored["log"]] if "log" in stored else []
        for node in (from_fields(Trace, each) for each in stored.get("trace", ())):
            if node.scorer is None:  # the task's calls were paid for by the earlier Run
                price = node.uncached_cost_usd if node.cached else node.cost_usd
                is_call = node.kind == "call" or node.model is not None or price is not None
                self._scope.nodes.append(
                    replace(node, cached=True, cost_usd=0.0, uncached_cost_usd=price) if is_call else node
                )
        self._restore_evidence()
        if "error" in stored:
            return None, Failure(**stored["error"])
        self._attach("output", stored.get("output"))
        return stored.get("output"), None

    async def _scored(self, offered: tuple[Any, Any, Any, Any]) -> list[Score]:
        if self._unusable:
            return [Score(name, error=self._unusable) for name in self._stage.scorer_names] + [*self._scope.checks]
        scores = await super()._scored(offered)
        if self._ctx.refusal:
            raise Refused(self._ctx.refusal)
        return scores


def plan_accept(workspace: Workspace, reader: SlotReader, stored: list[Stored]) -> list[RunPlan]:
    """All or none: nothing is written until every Attempt has a slot."""
    for each in stored:
        if each.slot.attempt is None or not reader.is_whole(each.slot.attempt):
            raise UsageError(f"Nothing was accepted: {each} is damaged. `evalstand check` names the file.")
    matched, gone = match(workspace.plan(), stored)
    if gone:
        more = f", nor are {len(gone) - 1:,} more" if len(gone) > 1 else ""
        raise UsageError(f"Nothing was accepted: {gone[0]} is no longer declared{more}. Name the others by @ATTEMPT.")

    plans = []
    for one in matched:
        evals = []
        for plan, slots in zip(one.plan.evals, one.stored, strict=True):
            carried = Carried()
            for slot, adopted in slots.items():
                carried.keep(slot, adopted.slot, "accepted")
            for origin, position in {(adopted.run, adopted.index) for adopted in slots.values()}:
                carried.sources |= {source: workspace.observer.today(source) for source in used_by(origin, position)}
            evals.append(replace(plan, reused=Reused(carried.origins, carried.retried, list(carried.sources.items()))))
        plans.append(replace(one.plan, evals=evals, budget=None, kind="accept"))
    return plans


def rescore(workspace: Workspace, reader: SlotReader, stored: list[Stored], listener: Any) -> Any:  # FORWARD
    return run_batch(workspace, plan_rescore(workspace, reader, stored, listener.tell), listener)


def plan_rescore(
    workspace: Workspace, reader: SlotReader, stored: list[Stored], notify: Callable[[str], None]
) -> list[RunPlan]:
    plans, packer = workspace.plan(), workspace.packer
    inputs = {
        (each.declared.name, case.id): case.input for plan in plans for each in plan.evals for case in each.cases.items
    }

    evals = [each for plan in plans for each in plan.evals]
    files = {(each.declared.name, name): found.digest for each in evals for name, found in each.cases.files.items()}

    def still_answers(each: Stored) -> bool:
        """Whether the output is an answer to today's input. A corrected expected value is what rescoring is for."""
        case = reader.attachments(each.slot.attempt, ("case",)).payloads.get("case")
        key = (each.slot.eval, each.slot.case_id or "")
        if case is None or key not in inputs or case.get("files") != files.get(key):
            return False
        return packer.pack(case["input"]) == packer.pack(inputs[key])

    usable = [each for each in stored if still_answers(each)]
    matched, _ = match(plans, usable)
    if not matched:
        raise UsageError(
            f"No output of {stored[0].run.id} answers one of today's cases, so there is nothing to rescore."
        )
    if left_out := len(stored) - len(usable):
        notify(f"{left_out:,} of {len(stored):,} are left out: their input has changed, is gone or is damaged.")
    return [_rescoring_plan(workspace, reader, matched[0], stored[0].run.header)]


def _rescoring_plan(workspace: Workspace, reader: SlotReader, matched: Matched, old: Header) -> RunPlan:
    """The outputs came from the old config and prompts, so the new Run keeps those as its identity."""
    experiment = replace(matched.plan.experiment, model=old.model, params=old.params, setup=None, agent=None)
    by_number: dict[int, Stored] = {}
    all_reused, first = [], 0
    for plan, slots in zip(matched.plan.evals, matched.stored, strict=True):
        earlier = Carried()
        for slot, each in slots.items():
            by_number[first + slot] = each
            earlier.count_failures(slot, *each.slot.retried)
        first += len(plan.cases.items) * plan.repeat
        all_reused.append(reused := Reused(retried=earlier.retried))
        some = next(iter(slots.values()))
        if not (used := used_by(some.run, some.index)):  # damaged, so nothing shows that the outputs are current
            reused.sources.append((workspace.source("file", plan.file), ABSENT))
        # Python files hold the scorers, and nothing tells their code from the task's: those are taken as they are now.
        for source, seen in used.items():
            is_code = source.kind == "package" or source.name.endswith(".py")
            for value in [workspace.observer.today(source)] if is_code else seen:
                reused.sources.append((source, value))

    def execution(stage: Stage, slot: int, case: Case, repeat: int) -> Execution:
        attempt = by_number[slot].slot.attempt
        assert attempt
        payloads, damaged = reader.attachments(attempt)
        unusable = ""
        if {"output", "error"} & set(damaged):
            unusable = "The stored output is damaged."
        elif stage.wants_context and {"scores", "evidence"} & set(damaged):
            unusable = "The stored checks or evidence are damaged."
        elif not is_exact(workspace.packer.hash(payloads.get("output"))):
            unusable = "The output could not be recorded exactly, so a scorer would not get the real object."
        return _Rescoring(stage, slot, case, repeat, payloads | {"latency_ms": attempt.latency_ms}, unusable)

    evals = [replace(e, reused=r, replay=execution) for e, r in zip(matched.plan.evals, all_reused, strict=True)]
    return replace(matched.plan, experiment=experiment, evals=evals, kind="rescore", rescored=old)
