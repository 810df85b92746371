"""Plan `accept` and `rescore`, which make a new Run from stored Attempts that the user names. No task runs.

`accept` refers to the Attempts under the current identity. `rescore` gives their outputs to the current scorers, under
the old identity. Both match them with current slots by Experiment, Eval, case id and repeat, whatever the hashes say.
A case that was given no id is matched by its content. A slot that the stored Run never reached stays selected and
unfilled, so that the new Run is no more complete than the old.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, NamedTuple, NoReturn

from evalstand.authoring.context import Context
from evalstand.authoring.copying import own_copy
from evalstand.authoring.declarations import Experiment
from evalstand.authoring.scope import Scope
from evalstand.authoring.spans import new_node
from evalstand.base.errors import UsageError, choices
from evalstand.base.project import Project
from evalstand.base.sources import ABSENT
from evalstand.models import Case, Score, Trace, is_generated_id
from evalstand.record.payloads import Payloads, uncached_latency
from evalstand.record.reader import Attachments, Slot, SlotReader
from evalstand.record.schema import Decision, LocatorQuery, SourceUse, from_fields
from evalstand.record.stored import StoredRun
from evalstand.record.values import is_exact
from evalstand.results.filling import CaseMatcher
from evalstand.runner.batch import BatchRefused
from evalstand.runner.plan import EvalPlan, LoadedCases, Replay, Reused, RunPlan
from evalstand.runner.request import BatchRequest
from evalstand.runner.reuse import RecordedEval, count_failures, depend_on_current, fill_slot
from evalstand.runner.user_code import Failure
from evalstand.runner.workspace import Workspace


@dataclass(frozen=True)
class NamedAttempt:
    """A slot that the user has named, alone or with its whole Run. Its Attempt may be damaged, or not recorded."""

    origin: RecordedEval
    slot: Slot

    @property
    def run(self) -> StoredRun:
        return self.origin.run

    @property
    def is_recorded(self) -> bool:
        return self.slot.state != "not-recorded"

    def __str__(self) -> str:
        return f"case {self.slot.case_id!r} of {self.slot.eval!r} in {self.run.id}"


def named_attempts(reader: SlotReader, name: str, experiment: str | None) -> list[NamedAttempt]:
    """Return all of a Run's slots, or the one that a locator such as `@3f2a.17` names."""
    query = LocatorQuery.split(name)
    run = reader.catalog.find(query.run_name, experiment)
    named = [
        NamedAttempt(RecordedEval(run, index), slot)
        for index in range(len(run.header.evals))
        for slot in reader.slots(run, index)
    ]
    if name.startswith("@"):
        locator = query.text_in(run.id)
        named = [each for each in named if each.slot.attempt and each.slot.attempt.locator == locator]
    if not any(each.is_recorded for each in named):
        raise UsageError(f"{name} names no Attempt. `evalstand show {run.id}` lists that Run's.")
    return named


def request_for(named: list[NamedAttempt], project: Project, request: BatchRequest) -> BatchRequest:
    """Return a request that loads the Evals of some Attempts: their files, or the whole project if one has moved."""
    files = sorted({project.root / each.origin.header.file for each in named})
    targets = files if all(file.is_file() for file in files) else [project.root]
    return replace(request, targets=[str(path) for path in targets])


class _MatchedEval(NamedTuple):
    """An Eval's plan, narrowed to the slots that named Attempts stand for."""

    plan: EvalPlan
    attempts: dict[int, NamedAttempt]  # by slot


class _MatchedRun(NamedTuple):
    """A Run's plan, and those of its Evals that named Attempts belong to."""

    plan: RunPlan
    evals: list[_MatchedEval]


def _match(
    workspace: Workspace, reader: SlotReader, named: Iterable[NamedAttempt]
) -> tuple[list[_MatchedRun], list[NamedAttempt]]:
    """Match Attempts with current slots. Also return the recorded ones whose case or Eval is gone."""
    plans = workspace.plan()
    plans_by_name = {plan.experiment.name: plan for plan in plans}
    groups: dict[str, dict[str, list[NamedAttempt]]] = {}  # by Experiment, and then by Eval
    for attempt in named:
        name = attempt.run.header.name
        if name not in plans_by_name:
            hint = choices(name, plans_by_name, "Experiments")
            raise UsageError(f"{attempt.run.id} is of the Experiment {name!r}, which is no longer declared. {hint}")
        groups.setdefault(name, {}).setdefault(attempt.slot.eval, []).append(attempt)

    matched: list[_MatchedRun] = []
    gone: list[NamedAttempt] = []
    for name, by_eval in groups.items():
        plan = plans_by_name[name]
        evals = []
        for eval_plan in plan.evals:
            of_eval = by_eval.pop(eval_plan.declared.name, [])
            matched_eval, without_case = _match_eval(workspace, reader, eval_plan, of_eval)
            gone += without_case
            if matched_eval.attempts:
                evals.append(matched_eval)
        for without_eval in by_eval.values():
            gone += without_eval
        if evals:
            matched.append(_MatchedRun(plan, evals))
    return matched, [attempt for attempt in gone if attempt.is_recorded]


def _match_eval(
    workspace: Workspace, reader: SlotReader, plan: EvalPlan, named: list[NamedAttempt]
) -> tuple[_MatchedEval, list[NamedAttempt]]:
    """Match one Eval's Attempts, with as many repeats as they were made with. Also return those whose case is gone."""
    repeat = max((each.origin.header.repeat for each in named), default=plan.repeat)
    slots_by_origin: dict[RecordedEval, list[Slot]] = {}
    for attempt in named:
        slots_by_origin.setdefault(attempt.origin, []).append(attempt.slot)
    positions = {origin: _positions(workspace, reader, plan.cases, slots) for origin, slots in slots_by_origin.items()}
    attempts: dict[int, NamedAttempt] = {}
    gone = []
    for attempt in sorted(named, key=lambda each: not each.is_recorded):
        position = positions[attempt.origin].get(attempt.slot.case_id)
        if position is None:
            gone.append(attempt)
            continue
        first = attempts.setdefault(position * repeat + attempt.slot.repeat, attempt)
        if attempt.is_recorded and first.slot.attempt != attempt.slot.attempt:
            raise UsageError(f"Two results are for the same case: {first}, and {attempt}. Name only one of them.")
    return _MatchedEval(replace(plan, repeat=repeat, slots=sorted(attempts)), attempts), gone


def _positions(
    workspace: Workspace, reader: SlotReader, cases: LoadedCases, slots: list[Slot]
) -> dict[str | None, int]:
    """Return where the cases of one Run's slots are among the current cases, by the ids that they had.

    A case is found as carry would find it. Failing that it was edited, and is found by its id, or if that is only a
    position, by its input. One that has no stored input gets no result either, so its position will do.
    """
    slots = sorted(slots, key=lambda slot: slot.ordinal)
    ids = [case.id for case in cases.items]
    found = {slot.case_id: position for position, slot in CaseMatcher(ids, cases.hashes).match(slots)}

    def free_ids() -> list[str | None]:
        taken = set(found.values())
        return [None if position in taken else case_id for position, case_id in enumerate(ids)]

    def with_input_hashes() -> Iterator[Slot]:
        for slot in slots:
            if slot.case_id not in found and is_generated_id(slot.case_id or ""):
                stored = reader.attachments(slot.attempt, ("case",)).payloads.get("case")
                if stored is not None:
                    yield slot._replace(case_hash=workspace.packer.hash(stored["input"]))

    with_input = list(with_input_hashes())
    if with_input:
        inputs = b"".join(workspace.packer.hash(case.input) for case in cases.items)
        found |= {slot.case_id: position for position, slot in CaseMatcher(free_ids(), inputs).match(with_input)}
    searched = found.keys() | {slot.case_id for slot in with_input}
    others = [slot for slot in slots if slot.case_id not in searched]
    return found | {slot.case_id: position for position, slot in CaseMatcher(free_ids(), None).match(others)}


def plan_accept(
    workspace: Workspace, reader: SlotReader, named: list[NamedAttempt], notify: Callable[[str], None]
) -> list[RunPlan]:
    """Return Runs that refer to the Attempts under the current identity. Unless all can be accepted, none is."""
    for attempt in named:
        if attempt.is_recorded and (attempt.slot.attempt is None or not reader.is_whole(attempt.slot.attempt)):
            raise UsageError(f"Nothing was accepted: {attempt} is damaged. `evalstand check` names the file.")
    matched, gone = _match(workspace, reader, named)
    # A row with no id and a new input is a new case. Its old result can stand for nothing, and stops no other.
    missed = [each for each in gone if not matched or not is_generated_id(each.slot.case_id or "")]
    if missed:
        more = f", nor are {len(missed) - 1:,} more" if len(missed) > 1 else ""
        raise UsageError(f"Nothing was accepted: {missed[0]} is no longer declared{more}. Name the others by @ATTEMPT.")
    if gone:
        notify(f"{len(gone):,} of {len(named):,} are left out: they have no id, and no case has their input any more.")
    plans = []
    for run in matched:
        evals = [_accepting_eval(workspace, each) for each in run.evals]
        plans.append(replace(run.plan, kind="accept", evals=evals, budget=None, carries=False))
    return plans


def _accepting_eval(workspace: Workspace, matched: _MatchedEval) -> EvalPlan:
    reused = Reused()
    for slot, attempt in matched.attempts.items():
        if attempt.is_recorded:
            fill_slot(reused, slot, attempt.slot, "accepted")
        else:
            reused.unfilled.append(slot)
    for origin in dict.fromkeys(attempt.origin for attempt in matched.attempts.values()):
        depend_on_current(reused, origin, workspace)
    reused.decision = _decision_behind(matched, reused.unfilled)
    return replace(matched.plan, reused=reused)


def _decision_behind(matched: _MatchedEval, unfilled: list[int]) -> Decision | None:
    """Return the decision that left some slots out. A new Run of the same cases is stopped early just as much."""
    origins = {matched.attempts[slot].origin for slot in unfilled}
    if len(origins) != 1:
        return None
    [origin] = origins
    decisions = origin.run.seal.decisions if origin.run.seal else []
    for decision in decisions:
        if decision["eval"] == origin.header.name and decision["attempts_saved"]:
            return {**decision, "attempts_saved": len(unfilled)}
    return None


def plan_rescore(
    workspace: Workspace, reader: SlotReader, named: list[NamedAttempt], notify: Callable[[str], None]
) -> list[RunPlan]:
    """Return the one Run that scores the outputs of a stored Run again.

    The outputs came from the old config and prompts, so the new Run keeps those as its identity.
    """
    matched, _ = _match(workspace, reader, named)
    answering = [_still_answering(workspace, reader, each) for run in matched for each in run.evals]
    answering = [each for each in answering if each.attempts]
    kept = [attempt for each in answering for attempt in each.attempts.values()]
    old = named[0].run.header
    if not any(attempt.slot.attempt for attempt in kept):
        raise UsageError(f"No output of {old.id} answers one of today's cases, so there is nothing to rescore.")
    if len(kept) < len(named):
        notify(f"{len(named) - len(kept):,} of {len(named):,} are left out: their input has changed, or is gone.")
    run = matched[0]
    experiment = replace(run.plan.experiment, model=old.model, params=old.params, setup=None, agent=None)
    evals = [_rescoring_eval(workspace, reader, experiment, each) for each in answering]
    return [replace(run.plan, kind="rescore", rescored=old, experiment=experiment, evals=evals, carries=False)]


def _still_answering(workspace: Workspace, reader: SlotReader, matched: _MatchedEval) -> _MatchedEval:
    """Leave out the Attempts whose input or files have changed. A corrected expected value is what rescoring is for.

    A slot whose Attempt cannot be read is kept without it, since damage must not shrink the denominator.
    """
    plan, pack = matched.plan, workspace.packer.pack
    kept = {}
    for slot, attempt in matched.attempts.items():
        stored = reader.attachments(attempt.slot.attempt, ("case",)).payloads.get("case")
        case = plan.case_of(slot)
        files = plan.cases.files.get(case.id)
        if stored is None:
            kept[slot] = replace(attempt, slot=attempt.slot._replace(attempt=None, retried=()))
        elif stored.get("files") == (files.digest if files else None) and pack(stored["input"]) == pack(case.input):
            kept[slot] = attempt
    return _MatchedEval(replace(plan, slots=sorted(kept)), kept)


def _rescoring_eval(
    workspace: Workspace, reader: SlotReader, experiment: Experiment, matched: _MatchedEval
) -> EvalPlan:
    """Return an Eval's plan, with stored outputs in place of its task, and the sources that those were made from."""
    plan, reused = matched.plan, Reused()
    for slot, attempt in matched.attempts.items():
        count_failures(reused, slot, *attempt.slot.retried)
        if attempt.slot.attempt is None:
            reused.unfilled.append(slot)
    if decision := _decision_behind(matched, reused.unfilled):  # what it found was about the old scores
        reused.decision = {**decision, "outcome": "undecided", "against": None, "against_run": None, "delta": None}
    used = next(iter(matched.attempts.values())).origin.sources()
    if not used:  # they are damaged, so nothing shows that the outputs are current
        reused.sources.append(SourceUse(workspace.source("file", plan.file), ABSENT))
    for use in used:
        # Python files hold the scorers, and nothing tells their code from the task's: those are taken as they are now.
        if use.source.kind == "package" or use.source.name.endswith(".py"):
            reused.sources.append(use._replace(fingerprint=workspace.observer.current(use.source)))
        elif use.role != "scorer":  # what the scorers use is seen anew
            reused.sources.append(use)

    def replay(slot: int, scope: Scope) -> Replay:
        return replay_of(workspace, reader, experiment, plan, matched.attempts[slot], slot, scope)

    return replace(plan, reused=reused, replay=replay)


def replay_of(
    workspace: Workspace,
    reader: SlotReader,
    experiment: Experiment,
    plan: EvalPlan,
    named: NamedAttempt,
    slot: int,
    scope: Scope,
) -> Replay:
    """Restore a stored Attempt into the Scope of one of a plan's slots."""
    attempt = named.slot.attempt
    assert attempt
    stored = reader.attachments(attempt)
    context = _EndedContext(experiment, plan.case_of(slot), scope)
    _restore(context, stored.payloads)
    error = stored.payloads.get("error")
    return _StoredTask(
        context=context,
        output=None if error else stored.payloads.get("output"),
        failure=Failure(error["message"], error["frames"]) if error else None,
        latency_ms=attempt.latency_ms,
        uncached_latency_ms=uncached_latency(attempt.latency_ms, attempt.reuse, stored.payloads.get("usage", {})),
        unscorable=_why_unscorable(workspace, plan, stored),
    )


def _why_unscorable(workspace: Workspace, plan: EvalPlan, stored: Attachments) -> str | None:
    """Return why the scorers would not see what they saw after the real task, or None if they would."""
    if "output" in stored.damaged or "error" in stored.damaged:
        return "The stored output is damaged."
    if plan.uses_context and ("scores" in stored.damaged or "evidence" in stored.damaged):
        return "The stored checks or evidence are damaged."
    if not is_exact(workspace.packer.hash(stored.payloads.get("output"))):
        return "The output could not be recorded exactly, so a scorer would not get the real object."
    return None


def _restore(context: Context, stored: Payloads) -> None:
    """Put the task's log, trace, checks and evidence back into an Attempt. They stand, as it does not run again."""
    scope = context._scope
    if "log" in stored:
        scope.log.append(stored["log"])
    for fields in stored.get("trace", ()):
        node = from_fields(Trace, fields)
        if node.scorer is None:
            scope.nodes.append(_as_already_paid(node))
    usage, now = stored.get("usage", {}), datetime.now(UTC)
    for _ in range(int(usage.get("untraced_calls", 0))):  # so that their cost stays unknown
        scope.nodes.append(_as_already_paid(new_node(None, kind="call", name="untraced call", started_at=now)))
    if "trace" not in stored and usage.keys() - {"uncached_latency_ms"}:  # as in an imported table
        tokens = {"input_tokens": usage.get("input_tokens"), "output_tokens": usage.get("output_tokens")}
        call = new_node(None, kind="call", name="imported usage", started_at=now, **tokens)
        scope.nodes.append(_as_already_paid(replace(call, cost_usd=usage.get("uncached_cost_usd"))))
    evidence = stored.get("evidence")
    scores = stored.get("scores") or (evidence["checks"] if evidence else [])
    scope.checks = tuple(
        Score(score.name, value=score.value, passed=score.passed, error=score.error, metadata=score.metadata)
        for score in scores
        if score.metadata.get("check") == "task"
    )
    if evidence:
        context._restore(evidence)


def _as_already_paid(node: Trace) -> Trace:
    """Return a model call as a cached one, since the earlier Run paid for it. Any other node stays as it is."""
    price = node.uncached_cost_usd if node.cached else node.cost_usd
    if node.kind == "call" or node.model is not None or price is not None:
        return replace(node, cached=True, cost_usd=0.0, uncached_cost_usd=price)
    return node


class _EndedContext(Context):
    """The Context of an Attempt that is over. It keeps a refusal, since the scorer may catch the exception."""

    __slots__ = ("refusal",)

    def __init__(self, experiment: Experiment, case: Case, scope: Scope) -> None:
        super().__init__(experiment.model, own_copy(experiment.params), case, scope.repeat, _scope=scope)
        self.refusal: str | None = None

    @property
    def sandbox(self) -> NoReturn:
        self._refuse("the sandbox")

    @property
    def fixtures(self) -> NoReturn:
        self._refuse("a fixture")

    async def send(self, message: Any) -> NoReturn:
        self._refuse("the agent's conversation")

    def _refuse(self, what: str) -> NoReturn:
        self.refusal = (
            f"Nothing was rescored: the scorer {self._scope.scorer!r} uses {what}, which ended with its Attempt. "
            "Use `evalstand run`, which takes unchanged model calls from the cache."
        )
        raise UsageError(self.refusal)


@dataclass(frozen=True)
class _StoredTask:
    """The `Replay` of one stored Attempt."""

    context: _EndedContext
    output: Any
    failure: Failure | None
    latency_ms: float | None
    uncached_latency_ms: float | None
    unscorable: str | None

    def raise_if_refused(self) -> None:
        if self.context.refusal:
            raise BatchRefused(self.context.refusal)
