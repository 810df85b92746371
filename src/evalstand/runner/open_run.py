"""One Run in progress: its place in the Record, the slots that wait, and the Attempts as they finish."""

import time
from collections import deque
from typing import Literal

from evalstand.authoring.conditions import functions_in, is_imported
from evalstand.authoring.datasets import Dataset
from evalstand.base.progress import Progress
from evalstand.base.sources import Source
from evalstand.record.schema import Header
from evalstand.record.writer import RunWriter
from evalstand.runner.attribution import Attribution
from evalstand.runner.carry import Carried
from evalstand.runner.executors import Ended, Executor, Finished
from evalstand.runner.plan import EvalPlan, RunPlan
from evalstand.runner.workspace import Workspace


def declared_sources(workspace: Workspace, plan: EvalPlan) -> list[Source]:
    """What an Eval names outright: its `inputs=`, the files for its sandbox, and its dataset's file."""
    declared = plan.declared
    sources = [workspace.source("glob", declared.place.folder / pattern) for pattern in declared.inputs]
    sources += plan.cases.sources
    return sources + ([workspace.source("cases", declared.cases.path)] if isinstance(declared.cases, Dataset) else [])


def attribution_for(workspace: Workspace, plan: RunPlan) -> Attribution:
    experiment = plan.experiment
    functions = [*functions_in([experiment.agent, experiment.sandbox]), *filter(None, [experiment.setup])]
    shared = [] if all(is_imported(each, plan.file) for each in functions) else [plan.file]
    own = [{workspace.source("file", file) for file in (each.file, *shared)} for each in plan.evals]
    return Attribution(workspace.observer, {workspace.source("file", file) for file in workspace.files}, own)


class OpenRun:
    def __init__(self, workspace: Workspace, plan: RunPlan, header: Header) -> None:
        self.plan, self.header = plan, header
        self.first_slots, self.places = header.first_slots, plan.concurrency
        self.waiting: deque[int] = deque()
        self.progress = Progress(header.name, sum(each.expected for each in header.evals), workspace.policy.waiting)
        self._workspace = workspace
        self._attribution = attribution_for(workspace, plan)
        self._filled: set[int] = set()
        self._stopped: tuple[Literal["budget", "fatal"], str] | None = None
        self._warnings: list[str] = []
        self._other_calls: list[float | None] = []
        self._end = Ended()
        self._ended: float | None = None
        self.writer = RunWriter(workspace.project.record, header, workspace.packer)
        for index, each in enumerate(plan.evals):
            self.writer.declare_cases(index, [case.id for case in each.cases.items], each.cases.hashes, each.slots)
            self.depend_on(
                index, {source: workspace.observer.today(source) for source in declared_sources(workspace, each)}
            )
        self.writer.add_sources(self._attribution.news())
        for index, each in enumerate(plan.evals):
            if reused := each.reused:
                first = self.first_slots[index]
                self.writer.add_sources((source, value, [index]) for source, value in reused.sources)
                origins = {first + slot: origin for slot, origin in reused.origins.items()}
                self.take(index, Carried(origins, {first + slot: old for slot, old in reused.retried.items()}))

    def depend_on(self, index: int, sources: dict[Source, str]) -> None:
        self.writer.add_sources((source, value, [index]) for source, value in sources.items())

    def take(self, index: int, carried: Carried) -> None:
        """Fill slots of one Eval with other Runs' Attempts."""
        self.depend_on(index, carried.sources)
        self.writer.add_references(carried.origins, carried.retried)
        self._filled.update(carried.origins)
        self.progress.carried += len(carried.origins)
        self.progress.to_execute -= len(carried.origins)

    def execute(self, executor: Executor) -> None:
        if self.plan.budget:
            self.plan.budget.begin_run()
        self.progress.started = time.monotonic()
        for first, each in zip(self.first_slots, self.plan.evals, strict=False):
            self.waiting.extend([first + slot for slot in each.slots if first + slot not in self._filled])
        if self.has_more():
            self._end = executor.execute(self)
            self._warnings += filter(None, [self._end.warning])
            if self._end.fatal:
                self._stopped = ("fatal", self._end.fatal)
        self._hear_of_calls()
        self._ended = time.time()

    def has_more(self) -> bool:
        return bool(self.waiting) and self.may_start(0)

    def may_start(self, in_flight: int) -> bool:
        budget = self.plan.budget
        return not self._stopped and (not budget or budget.allows(in_flight))

    def pack(self, slot: int, name: str, payload: object) -> bytes:
        self._workspace.packer.masker.refresh()
        return self.writer.pack(slot, name, payload)

    def record(self, done: Finished) -> None:
        self._hear_of_calls()
        if budget := self.plan.budget:
            was_complete = not budget.unpriced_calls
            budget.add(done.usage)
            if was_complete and budget.unpriced_calls:
                self._warn(
                    "Some model calls cannot be priced, so the budget does not count them. Set [tool.evalstand.prices]."
                )
        if done.fatal:
            self._stopped = self._stopped or ("fatal", done.fatal)
            if done.status == "error" and not done.usage:
                return  # the fault is the Run's and not this case's, and nothing was paid for
        if self._attribution.has_news:
            self.writer.add_sources(self._attribution.news())
        self.writer.add_attempt(done.slot, done.core(), done.bodies)
        self.progress.statuses[done.status] += 1
        self.progress.finished += 1

    def _hear_of_calls(self) -> None:
        policy = self._workspace.policy
        while policy.stray_calls:
            self._other_calls.append(price := policy.stray_calls.pop())
            if self.plan.budget:
                self.plan.budget.spent += price or 0
        for warning in policy.new_warnings() if policy.warnings else ():
            self._warn(warning)

    def _warn(self, warning: str) -> None:
        self._warnings.append(warning)
        self.progress.warnings.append(warning)

    def seal(self, *, is_cancelled: bool) -> None:
        progress, budget, model = self.progress, self.plan.budget, self.header.model
        if budget and not is_cancelled and not self._stopped and (left := progress.to_execute - progress.finished):
            spent = f"the budget of ${budget.limit:g} ran out at ${budget.spent:.4g}"
            self._stopped = ("budget", f"{spent}, with {left:,} not started. `--resume` executes only those.")
        answered = progress.finished - progress.statuses["error"]
        if model and answered and self.header.kind == "full" and not self._end.used_model:
            self._warnings.append(
                f"{self.header.name}: no task read ctx.model, and no trace shows {model!r}. "
                "The results may not be that model's."
            )
        if self.plan.experiment.agent and answered and not self._end.used_agent:
            self._warnings.append(f"{self.header.name}: no task called ctx.send, so the results are not its agent's.")
        if others := len(self._other_calls):
            self._warnings.append(
                f"{self.header.name}: {others:,} model call{'s' * (others > 1)} outside any Attempt, as in a setup or "
                "a cases function. The Run's total cost includes that, and no Eval's does."
            )
        self.writer.add_sources(self._attribution.news())
        status: Literal["completed", "cancelled"] = "cancelled" if is_cancelled else "completed"
        self.writer.seal(status, self._ended, self._stopped, self._warnings, self._other_calls)
