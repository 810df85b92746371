"""Plan `accept` and `rescore`, which make a new Run from stored Attempts that the user names. No task runs.

`accept` refers to the Attempts under the current identity. `rescore` gives their outputs to the current scorers, under
the old identity. Both match them with current slots by Experiment, Eval, case id and repeat, whatever the hashes say.
"""

from collections.abc import Callable, Iterable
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
from evalstand.models import Case, Score, Trace
from evalstand.record.payloads import Payloads
from evalstand.record.reader import Attachments, Slot, SlotReader
from evalstand.record.schema import LocatorQuery, from_fields
from evalstand.record.stored import StoredRun
from evalstand.record.values import is_exact
from evalstand.runner.batch import BatchRefused
from evalstand.runner.plan import EvalPlan, Replay, Reused, RunPlan
from evalstand.runner.request import BatchRequest
from evalstand.runner.reuse import RecordedEval, count_failures, depend_on_current, fill_slot
from evalstand.runner.user_code import Failure
from evalstand.runner.workspace import Workspace


@dataclass(frozen=True)
class NamedAttempt:
    """A recorded slot that the user has named, alone or with its whole Run. Its Attempt may be damaged."""

    origin: RecordedEval
    slot: Slot

    @property
    def run(self) -> StoredRun:
        return self.origin.run

    def __str__(self) -> str:
        return f"case {self.slot.case_id!r} of {self.slot.eval!r} in {self.run.id}"


def named_attempts(reader: SlotReader, name: str, experiment: str | None) -> list[NamedAttempt]:
    """Return all of a Run's Attempts, or the one that a locator such as `@3f2a.17` names."""
    query = LocatorQuery.split(name)
    run = reader.catalog.find(query.run_name, experiment)
    named = [
        NamedAttempt(RecordedEval(run, index), slot)
        for index in range(len(run.header.evals))
        for slot in reader.slots(run, index)
        if slot.state != "not-recorded"
    ]
    if name.startswith("@"):
        locator = query.text_in(run.id)
        named = [each for each in named if each.slot.attempt and each.slot.attempt.locator == locator]
    if not named:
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


def _match(plans: list[RunPlan], named: Iterable[NamedAttempt]) -> tuple[list[_MatchedRun], list[NamedAttempt]]:
    """Match Attempts with current slots. Also return those whose case or Eval is gone."""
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
            matched_eval, without_case = _match_eval(eval_plan, by_eval.pop(eval_plan.declared.name, []))
            gone += without_case
            if matched_eval.attempts:
                evals.append(matched_eval)
        for without_eval in by_eval.values():
            gone += without_eval
        if evals:
            matched.append(_MatchedRun(plan, evals))
    return matched, gone


def _match_eval(plan: EvalPlan, named: list[NamedAttempt]) -> tuple[_MatchedEval, list[NamedAttempt]]:
    """Match one Eval's Attempts, with as many repeats as they were made with. Also return those whose case is gone."""
    repeat = max((each.origin.header.repeat for each in named), default=plan.repeat)
    positions = {case.id: position for position, case in enumerate(plan.cases.items)}
    attempts: dict[int, NamedAttempt] = {}
    gone = []
    for attempt in named:
        position = positions.get(attempt.slot.case_id or "")
        if position is None:
            gone.append(attempt)
            continue
        first = attempts.setdefault(position * repeat + attempt.slot.repeat, attempt)
        if first.slot.attempt != attempt.slot.attempt:
            raise UsageError(f"Two Attempts would fill one slot: {first}, and {attempt}. Name only one of them.")
    return _MatchedEval(replace(plan, repeat=repeat, slots=sorted(attempts)), attempts), gone


def plan_accept(workspace: Workspace, reader: SlotReader, named: list[NamedAttempt]) -> list[RunPlan]:
    """Return Runs that refer to the Attempts under the current identity. Unless all can be accepted, none is."""
    for attempt in named:
        if attempt.slot.attempt is None or not reader.is_whole(attempt.slot.attempt):
            raise UsageError(f"Nothing was accepted: {attempt} is damaged. `evalstand check` names the file.")
    matched, gone = _match(workspace.plan(), named)
    if gone:
        more = f", nor are {len(gone) - 1:,} more" if len(gone) > 1 else ""
        raise UsageError(f"Nothing was accepted: {gone[0]} is no longer declared{more}. Name the others by @ATTEMPT.")
    plans = []
    for run in matched:
        evals = [_accepting_eval(workspace, each) for each in run.evals]
        plans.append(replace(run.plan, kind="accept", evals=evals, budget=None, carries=False))
    return plans


def _accepting_eval(workspace: Workspace, matched: _MatchedEval) -> EvalPlan:
    reused = Reused()
    for slot, attempt in matched.attempts.items():
        fill_slot(reused, slot, attempt.slot, "accepted")
    for origin in dict.fromkeys(attempt.origin for attempt in matched.attempts.values()):
        depend_on_current(reused, origin, workspace)
    return replace(matched.plan, reused=reused)


def plan_rescore(
    workspace: Workspace, reader: SlotReader, named: list[NamedAttempt], notify: Callable[[str], None]
) -> list[RunPlan]:
    """Return the one Run that scores the outputs of a stored Run again.

    The outputs came from the old config and prompts, so the new Run keeps those as its identity.
    """
    plans = workspace.plan()
    usable = _still_answering(workspace, reader, plans, named)
    matched, _ = _match(plans, usable)
    old = named[0].run.header
    if not matched:
        raise UsageError(f"No output of {old.id} answers one of today's cases, so there is nothing to rescore.")
    left_out = len(named) - len(usable)
    if left_out:
        notify(f"{left_out:,} of {len(named):,} are left out: their input has changed, is gone or is damaged.")
    run = matched[0]
    experiment = replace(run.plan.experiment, model=old.model, params=old.params, setup=None, agent=None)
    evals = [_rescoring_eval(workspace, reader, experiment, each) for each in run.evals]
    return [replace(run.plan, kind="rescore", rescored=old, experiment=experiment, evals=evals, carries=False)]


def _still_answering(
    workspace: Workspace, reader: SlotReader, plans: list[RunPlan], named: list[NamedAttempt]
) -> list[NamedAttempt]:
    """Return the Attempts whose input and files are unchanged. A corrected expected value is what rescoring is for."""
    evals = {each.declared.name: each.cases for plan in plans for each in plan.evals}
    cases = {(name, case.id): case for name, loaded in evals.items() for case in loaded.items}
    pack = workspace.packer.pack
    usable = []
    for attempt in named:
        stored = reader.attachments(attempt.slot.attempt, ("case",)).payloads.get("case")
        case = cases.get((attempt.slot.eval, attempt.slot.case_id or ""))
        if stored is None or case is None:
            continue
        files = evals[attempt.slot.eval].files.get(case.id)
        files_digest = files.digest if files else None
        if stored.get("files") == files_digest and pack(stored["input"]) == pack(case.input):
            usable.append(attempt)
    return usable


def _rescoring_eval(
    workspace: Workspace, reader: SlotReader, experiment: Experiment, matched: _MatchedEval
) -> EvalPlan:
    """Return an Eval's plan, with stored outputs in place of its task, and the sources that those were made from."""
    plan, reused = matched.plan, Reused()
    for slot, attempt in matched.attempts.items():
        count_failures(reused, slot, *attempt.slot.retried)
    used = next(iter(matched.attempts.values())).origin.sources()
    if not used:  # they are damaged, so nothing shows that the outputs are current
        reused.sources.append((workspace.source("file", plan.file), ABSENT))
    for source, seen in used.items():
        # Python files hold the scorers, and nothing tells their code from the task's: those are taken as they are now.
        is_code = source.kind == "package" or source.name.endswith(".py")
        fingerprints = {workspace.observer.current(source)} if is_code else seen
        reused.sources += [(source, fingerprint) for fingerprint in fingerprints]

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
    if "trace" not in stored and (usage := stored.get("usage")):  # as in an imported table
        tokens = {"input_tokens": usage.get("input_tokens"), "output_tokens": usage.get("output_tokens")}
        call = new_node(None, kind="call", name="imported usage", started_at=datetime.now(UTC), **tokens)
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
    unscorable: str | None

    def raise_if_refused(self) -> None:
        if self.context.refusal:
            raise BatchRefused(self.context.refusal)
