"""Run one Batch, from its plans to its seals. `run`, `watch`, `accept` and `rescore` all come through `run_batch`.

Every Run is opened first. Then each is executed in an asyncio task of its own: one after another, or those of a stage
at the same time. Last, all are sealed together, since a Batch counts only as a whole.
"""

import asyncio
import inspect
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from typing import TYPE_CHECKING, TypeAlias

from evalstand.authoring.identity import BuiltIn
from evalstand.base.classes import quick_dataclass
from evalstand.base.errors import UsageError
from evalstand.base.files import shown
from evalstand.base.progress import BatchListener, OpenedRun, Progress
from evalstand.record.catalog import Catalog
from evalstand.record.reader import SlotReader
from evalstand.record.schema import Decision, EarlyStop, Header, SourceUse
from evalstand.record.source_texts import TextCollector
from evalstand.record.stored import run_folder
from evalstand.record.writer import RunWriter
from evalstand.runner.attempt import AttemptReport
from evalstand.runner.executor import ExecutionReport, Executor, LocalExecutor
from evalstand.runner.loop import RunnerTask, drive
from evalstand.runner.own_metrics import OwnMetrics
from evalstand.runner.plan import Reused, RunPlan
from evalstand.runner.queue import SlotQueue
from evalstand.runner.referee import Referee, RefereedRun
from evalstand.runner.stages import stages_of
from evalstand.runner.user_code import loading_error, place_of
from evalstand.runner.workspace import Workspace, headers_for

if TYPE_CHECKING:
    from evalstand.runner.rivals import Rivals

_SYNC_SECONDS = 1.0

# Starts an executor elsewhere, such as on a cluster, given the plans and a way to notify the user.
StartExecutor: TypeAlias = Callable[[Workspace, list[RunPlan], Callable[[str], None]], AbstractContextManager[Executor]]


class BatchRefused(UsageError):
    """A mistake that shows only once the Batch has begun. The Batch is sealed as cancelled, and so counts nowhere."""


@quick_dataclass(frozen=True)
class FinishedBatch:
    """A Batch whose Runs are sealed. Its results are in the Record."""

    batch_id: str
    run_ids: list[str]
    was_interrupted: bool
    seconds_parallel_would_save: float = 0  # where nobody has chosen for or against it


def run_batch(
    workspace: Workspace,
    plans: list[RunPlan],
    listener: BatchListener,
    start_executor: StartExecutor | None = None,
    referee: Referee | None = None,
) -> FinishedBatch:
    """Record a Run for each plan, inside `workspace.active()`. Cases run in this process, or in the given executor."""
    for plan in plans:
        if plan.kind == "full":  # the other kinds run no task
            require_ready(workspace, plan, executes_here=start_executor is None)
    rivals = None
    if any(plan.has_rivals for plan in plans):
        from evalstand.runner.rivals import Rivals

        with workspace.observer.paused():
            rivals = Rivals(workspace, plans, listener.notify)
        plans = rivals.plans
    if start_executor is None:
        return _Batch(workspace, LocalExecutor(workspace), listener, referee, rivals).run(plans)
    with start_executor(workspace, plans, listener.notify) as executor:
        return _Batch(workspace, executor, listener, referee, rivals).run(plans)


def require_ready(workspace: Workspace, plan: RunPlan, *, executes_here: bool = True) -> None:
    """Refuse a Run whose agent or sandbox cannot work, before any case runs."""
    experiment = plan.experiment
    about = f"Experiment {experiment.name!r} ({place_of(experiment.place)})"
    has_sandbox = experiment.sandbox is not None
    if isinstance(experiment.agent, BuiltIn):
        problem = experiment.agent.unmet_requirement(has_model=experiment.model is not None, has_sandbox=has_sandbox)
        if problem:
            raise UsageError(f"{about}: {problem}")
    for eval_plan in plan.evals:
        if eval_plan.cases.files and not has_sandbox:
            name = eval_plan.declared.name
            raise UsageError(
                f"Eval {name!r} has files to copy into a sandbox, but {about} has no sandbox. "
                f"Run it under experiment(name=..., evals={name!r}, sandbox=sandboxes.local())."
            )
    prepare = getattr(experiment.sandbox, "prepare", None)
    if executes_here and prepare:
        cases = [eval_plan.case_of(slot) for eval_plan in plan.evals for slot in eval_plan.slots]
        distinct_cases = list({id(case): case for case in cases}.values())
        try:
            preparing = prepare(distinct_cases)
            if inspect.isawaitable(preparing):
                drive(workspace.loop, preparing)
        except Exception as error:
            raise loading_error(f"The sandbox of {about} is not available. ", error, workspace.project) from None


class _Batch:
    """A Batch in progress."""

    def __init__(
        self,
        workspace: Workspace,
        executor: Executor,
        listener: BatchListener,
        referee: Referee | None,
        rivals: "Rivals | None",
    ) -> None:
        self._workspace = workspace
        self._executor = executor
        self._listener = listener
        self._referee = referee
        self._rivals = rivals
        self._texts = TextCollector(workspace.project.root, workspace.project.record)
        self._runs: list[_ActiveRun] = []
        asked = workspace.request.parallel
        self._parallel = workspace.settings.get("parallel") if asked is None else asked

    def run(self, plans: list[RunPlan]) -> FinishedBatch:
        """Record the Runs, and then let the model calls that are left finish, since they are paid for either way."""
        workspace, executor = self._workspace, self._executor
        with workspace.interrupts.handled(), closing(executor):
            was_interrupted = self._record_runs(plans)
            if was_interrupted and executor.has_calls_in_flight:
                self._listener.notify(
                    "Stopped. Letting model calls in flight finish into the cache; Ctrl-C again exits at once."
                )
                executor.await_calls()
            workspace.finish_calls()
        header = self._runs[0].header
        return FinishedBatch(
            batch_id=header.batch_id,
            run_ids=header.siblings,
            was_interrupted=was_interrupted,
            seconds_parallel_would_save=self._seconds_parallel_would_save(),
        )

    def _record_runs(self, plans: list[RunPlan]) -> bool:
        """Open, execute and seal the Runs. Return whether the Batch was interrupted."""
        workspace = self._workspace
        try:
            with workspace.observer.paused():
                self._open(plans)
                self._carry()
                stages = self._stages()
                if self._referee:
                    self._referee.begin([run.refereed() for run in self._runs])
            with _syncing([run.writer for run in self._runs]):
                drive(workspace.loop, RunnerTask(self._execute(stages), workspace.loop))
            for run in self._runs:
                run.calculate_metrics()
            was_interrupted = workspace.interrupts.happened  # read once, so that every seal says the same
            with workspace.observer.paused():
                workspace.observer.finish()
            self._seal(is_cancelled=was_interrupted)
        except BatchRefused:
            self._seal(is_cancelled=True)
            raise
        except OSError as error:
            raise UsageError(
                f"The Record in {shown(workspace.project.record)} cannot be written: {error.strerror or error}. "
                "What had finished is kept. Fix that, then run: evalstand run --resume"
            ) from None
        finally:
            for run in self._runs:
                run.writer.abandon()  # one that is not sealed is left as a crash would leave it
        return was_interrupted

    def _open(self, plans: list[RunPlan]) -> None:
        """Give each Run its folder in the Record, with its header, its cases and the sources known so far."""
        workspace, project = self._workspace, self._workspace.project
        if project.record.is_relative_to(project.home):
            project.make_home()
        for plan, header in zip(plans, headers_for(workspace, plans), strict=True):
            run = _ActiveRun(workspace, plan, header, self._texts, self._rivals)
            self._runs.append(run)
            run.declare()
            sources = [source for eval_plan in plan.evals for source in workspace.declared_sources(eval_plan)]
            folder = run_folder(project.record, header.id)
            self._listener.run_opened(OpenedRun(id=header.id, folder=folder, declared_sources=sources))

    def _carry(self) -> None:
        """Fill slots with unchanged results from the Record, in the Runs that ask for that."""
        runs = [run for run in self._runs if run.plan.carries]
        if not runs:
            return
        from evalstand.record.upkeep import seal_crashed
        from evalstand.runner.reuse import EarlierRuns

        record = self._workspace.project.record
        seal_crashed(record)  # so that what a killed Batch had finished can be carried too
        with SlotReader(Catalog.read(record)) as reader:
            for run in runs:
                for index, eval_plan in enumerate(run.plan.evals):
                    earlier = EarlierRuns(self._workspace, reader, run.header, eval_plan, self._rivals)
                    run.reuse(index, earlier.carry().reused)
        policy = self._workspace.policy
        is_new_cassette = policy.cassette and not policy.offline and not policy.cassette.exists()
        if is_new_cassette and any(run.progress.carried for run in runs):
            policy.warn(
                "Carried results make no model calls, so the new cassette lacks theirs. To fill it, run once "
                "without --resume: replies in the cache are not paid for again."
            )

    def _stages(self) -> list[list["_ActiveRun"]]:
        """Return the Runs in the groups that execute together, and tell the user why any are kept apart."""
        if not self._parallel and not self._referee:
            return [[run] for run in self._runs]
        stages = stages_of([run.plan for run in self._runs])
        for reason in stages.reasons:
            self._listener.notify(reason)
        return [[self._runs[position] for position in group] for group in stages.groups]

    async def _execute(self, stages: list[list["_ActiveRun"]]) -> None:
        for stage in stages:
            if not self._workspace.interrupts.happened:
                await self._execute_stage(stage)

    async def _execute_stage(self, runs: list["_ActiveRun"]) -> None:
        """Execute some Runs at the same time. A fault of ours in one, such as a full disk, stops them all."""
        workspace = self._workspace
        for run in runs:
            if self._rivals:
                self._rivals.supply(run.plan)
            sharing = [other.queue for other in runs if run.plan.budget and other.plan.budget is run.plan.budget]
            run.queue.on_change += [queue.wake for queue in sharing]  # what one frees, another may be waiting for
            if self._referee:
                run.queue.expects_more = True
            else:
                run.queue.add(run.slots_to_execute())
                run.queue.in_step_with = sharing
            self._listener.run_started(run.progress)
        work = [run.execute(self._executor, beside=len(runs) - 1) for run in runs]
        if self._referee:
            work.append(self._referee.feed([run.header.id for run in runs], in_turns=not self._parallel))
        tasks = [RunnerTask(each, workspace.loop) for each in work]
        _, unfinished = await asyncio.wait(tasks, return_when=asyncio.FIRST_EXCEPTION)
        if unfinished:
            workspace.interrupts.request()
            for run in runs:
                run.queue.close()
        for outcome in await asyncio.gather(*tasks, return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome

    def _seconds_parallel_would_save(self) -> float:
        """Estimate it, taking it that Runs can wait at the same time but not compute at the same time."""
        if self._parallel is not None or len(self._runs) < 2:
            return 0
        with self._workspace.observer.paused():
            groups = stages_of([run.plan for run in self._runs]).groups
        waits = [[self._runs[position].idle_seconds for position in group] for group in groups]
        return sum(sum(seconds) - max(seconds) for seconds in waits)

    def _seal(self, *, is_cancelled: bool) -> None:
        with self._workspace.observer.paused():
            for run in self._runs:
                decisions = self._referee.decisions(run.header.id) if self._referee and not is_cancelled else []
                run.seal(decisions, is_cancelled=is_cancelled)
            self._texts.write(self._workspace.packer.masker)


class _ActiveRun:
    """One Run between its header and its seal: its writer, the slots that wait, and what it has to warn of."""

    def __init__(
        self, workspace: Workspace, plan: RunPlan, header: Header, texts: TextCollector, rivals: "Rivals | None"
    ) -> None:
        self.plan = plan
        self.header = header
        self.progress = Progress(
            name=header.name,
            to_execute=sum(each.expected for each in header.evals),
            waiting=workspace.policy.waiting,
            cases_in_flight=self._cases_in_flight,
        )
        self.queue = SlotQueue(plan)
        self.idle_seconds = 0.0  # its share of the time in which this process was not computing
        self._workspace = workspace
        self._texts = texts
        self._rivals = rivals
        self._attribution = workspace.attribution(plan)
        self._reused: dict[int, Reused] = {}  # by the Eval's index
        self._reused_slots: set[int] = set()
        self._own_metrics = OwnMetrics(plan, workspace.project)
        self._metric_values: dict[str, dict[str, float | None]] = {}
        self._stopped: EarlyStop | None = None
        self._warnings: list[str] = []
        self._stray_prices: list[float | None] = []  # of the model calls that belong to no Attempt
        self._offline_requests = 0  # that the application sent to models, although the Batch is offline
        self._report = ExecutionReport()
        self._finished_at: float | None = None
        self.writer = RunWriter(workspace.project.record, header, workspace.packer)

    def declare(self) -> None:
        """Write what the plan already settles: the cases, the sources so far, and what it takes from earlier Runs."""
        workspace = self._workspace
        for index, eval_plan in enumerate(self.plan.evals):
            cases = eval_plan.cases
            self.writer.declare_cases(index, [case.id for case in cases.items], cases.hashes, eval_plan.slots)
            sources = dict.fromkeys(
                [*workspace.declared_sources(eval_plan), *workspace.variables(self.plan, eval_plan)]
            )
            self.writer.add_sources(SourceUse(each, workspace.observer.current(each), [index]) for each in sources)
        self._add_sources(self._attribution.at_start())
        for index, eval_plan in enumerate(self.plan.evals):
            if eval_plan.reused:
                self.reuse(index, eval_plan.reused)

    def reuse(self, index: int, reused: Reused) -> None:
        """Write what one Eval takes from earlier Runs. The slots that this fills are not executed."""
        first = self.plan.layout.slots_of(index).start
        origins = {first + slot: origin for slot, origin in reused.origins.items()}
        retried = {first + slot: failures for slot, failures in reused.retried.items()}
        self._add_sources([use._replace(evals=[index]) for use in dict.fromkeys(reused.sources)])
        self.writer.add_references(origins, retried)
        self._reused[index] = reused
        self._own_metrics.reuse(index, reused)
        self._reused_slots.update(origins, (first + slot for slot in reused.unfilled))
        self.progress.carried += len(origins)
        self.progress.to_execute -= len(origins) + len(reused.unfilled)

    def _cases_in_flight(self) -> dict[int, str]:
        places = {slot: self.plan.layout.locate(slot) for slot in self.queue.in_flight.copy()}
        return {slot: self.plan.evals[at.eval_index].case_of(at.slot_in_eval).id for slot, at in places.items()}

    def refereed(self) -> RefereedRun:
        return RefereedRun(header=self.header, queue=self.queue, progress=self.progress, reused=self._reused)

    def slots_to_execute(self) -> list[int]:
        """Return the selected slots that nothing fills yet."""
        slots = []
        for index, eval_plan in enumerate(self.plan.evals):
            first = self.plan.layout.slots_of(index).start
            slots += [first + slot for slot in eval_plan.slots if first + slot not in self._reused_slots]
        return slots

    async def execute(self, executor: Executor, beside: int) -> None:
        """Execute the queue's slots, beside so many other Runs. If none may start, not even the setup runs."""
        self.progress.started, cpu_before = time.monotonic(), time.process_time()
        try:
            if await self.queue.next_slot() is not None and not self._workspace.interrupts.happened:
                self._report = await executor.execute(self.queue, self._record)
        finally:  # other Runs may be waiting for this one, or for what it holds of the budget
            self.progress.is_over = True
            self.queue.close()
            self.queue.give_back(self.queue.in_flight)
        if self._report.warning:
            self._warnings.append(self._report.warning)
        if self._report.fatal:
            self._stopped = EarlyStop("fatal", self._report.fatal)
        self._collect_from_calls()
        self._finished_at = time.time()
        idle = time.monotonic() - self.progress.started - (time.process_time() - cpu_before)
        self.idle_seconds = max(idle, 0) / (beside + 1)

    def _record(self, report: AttemptReport) -> None:
        """Charge an Attempt to the budget and write it, after the sources that it may have used."""
        attempt = report.attempt
        self._offline_requests += report.usage.get("offline_requests", 0)
        self._collect_from_calls()
        self._charge(report)
        if report.fatal:
            self._stopped = self._stopped or EarlyStop("fatal", report.fatal)
            self.queue.close()
            if attempt.status == "error" and not report.usage:
                return  # the fault is the Run's and not this case's, and nothing was paid for
        if uses := self._attribution.after(attempt.slot, report.reads):
            self._add_sources(uses)
        self.writer.add_finished(attempt)
        self._own_metrics.add(attempt)
        if self._rivals:
            self._rivals.add_executed(self.plan, attempt)
        self.progress.statuses[attempt.status] += 1
        self.progress.finished += 1

    def _add_sources(self, uses: list[SourceUse]) -> None:
        self.writer.add_sources(uses)
        with self._workspace.observer.paused():
            self._texts.collect(uses)

    def _charge(self, report: AttemptReport) -> None:
        budget, slot = self.plan.budget, report.attempt.slot
        self.queue.finish(slot, report.usage)
        if budget is None:
            return
        for warning in budget.new_warnings():
            self._warn_now(warning)
        if self.queue.is_beyond_budgeting(slot) and len(self.queue):
            why = "its first model calls all ended without a reply, so the budget cannot count what they cost."
            self._stopped = self._stopped or EarlyStop("budget", f"{why} Try a longer timeout.")
            self.queue.close()

    def _collect_from_calls(self) -> None:
        """Take over the Batch's warnings so far, and its model calls that belong to no Attempt."""
        policy = self._workspace.policy
        for price in policy.take_stray_calls():
            self._stray_prices.append(price)
            if self.plan.budget:
                self.plan.budget.spent += price or 0
        if policy.stray_offline_requests:
            self._offline_requests += policy.stray_offline_requests
            policy.stray_offline_requests = 0
        if policy.warnings:
            for warning in policy.new_warnings():
                self._warn_now(warning)

    def _warn_now(self, warning: str) -> None:
        """Show a warning at once, as well as keeping it for the seal."""
        self._warnings.append(warning)
        self.progress.warnings.append(warning)

    def calculate_metrics(self) -> None:
        """Call the user's own metrics, unless the Batch was interrupted."""
        if self._workspace.interrupts.happened:
            return
        with self._workspace.observer.paused():
            self._own_metrics.read_earlier()
        self._metric_values = self._own_metrics.calculate(self._warnings.append)
        self._collect_from_calls()

    def seal(self, decisions: list[Decision], *, is_cancelled: bool) -> None:
        """Write the last sources and the seal, after which the Run never changes."""
        stopped = self._stopped
        inherited = [reused.decision for reused in self._reused.values() if reused.decision]
        if stopped is None and not is_cancelled:
            stopped = self._why_slots_are_left(decisions, inherited)
        self._add_sources(self._attribution.at_end())
        self.writer.seal(
            "cancelled" if is_cancelled else "completed",
            finished_at=self._finished_at,
            stopped=stopped,
            warnings=[*self._warnings, *self._closing_warnings()],
            other_calls=self._stray_prices,
            own_metrics=self._metric_values,
            decisions=[*decisions, *inherited],
        )

    def _why_slots_are_left(self, decisions: list[Decision], inherited: list[Decision]) -> EarlyStop | None:
        """Return that the budget ran out or else that the rest was not needed, when nothing else stopped the Run."""
        budget, not_needed = self.plan.budget, sum(decision["attempts_saved"] for decision in decisions)
        left = self.progress.to_execute - self.progress.finished - not_needed
        if budget is None or not left:
            not_needed += sum(decision["attempts_saved"] for decision in inherited)
            why = f"the comparison was decided, with {not_needed:,} not needed. `--resume` executes only those."
            return EarlyStop("decided", why) if not_needed else None
        spent = f"the budget of ${budget.limit:g} ran out at ${budget.spent:.4g}"
        return EarlyStop("budget", f"{spent}, with {left:,} not started. `--resume` executes only those.")

    def _closing_warnings(self) -> Iterator[str]:
        """Yield the ways in which the Run's results or its cost may not be what they seem."""
        name, model = self.header.name, self.header.model
        has_answers = self.progress.finished > self.progress.statuses["error"]
        if model and has_answers and self.header.kind == "full" and not self._report.used_model:
            yield f"{name}: no task read ctx.model, and no trace shows {model!r}. The results may not be that model's."
        if self.plan.experiment.agent and has_answers and not self._report.used_agent:
            yield f"{name}: no task called ctx.send, so the results are not its agent's."
        if self._offline_requests:
            requests = "request to a model" if self._offline_requests == 1 else "requests to models"
            if self._workspace.policy.captures:
                advice = "--capture does not know their format, or the library that sent them."
            else:
                advice = "Add --capture to replay or refuse the application's own calls too."
            yield f"{name}: {self._offline_requests:,} {requests} went out despite --offline. {advice}"
        if self._stray_prices:
            calls = "call" if len(self._stray_prices) == 1 else "calls"
            yield (
                f"{name}: {len(self._stray_prices):,} model {calls} outside any Attempt, as in a setup, a cases "
                "function or a forked process. The Run's total cost includes that, and no Eval's does."
            )


@contextmanager
def _syncing(writers: list[RunWriter]) -> Iterator[None]:
    """Flush the Runs to disk every so often during the block, from a thread, so that a slow disk delays no task."""
    done = threading.Event()

    def keep_syncing() -> None:
        while not done.wait(_SYNC_SECONDS):
            for writer in writers:
                writer.sync_in_background()

    thread = threading.Thread(target=keep_syncing, name="evalstand-sync", daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
