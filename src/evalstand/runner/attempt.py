"""Execute one slot, in four steps: set up, perform the task, score its output, and record the Attempt.

The user's errors are results here, never exceptions. This is also the hot path: a case may take no time at all, so
what is the same for all of an Eval's Attempts is worked out once, and a step with nothing to do is skipped.
"""

import asyncio
import inspect
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from traceback import walk_stack
from types import FrameType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from evalstand.authoring.blocking import is_async
from evalstand.authoring.context import Context
from evalstand.authoring.copying import own_copy
from evalstand.authoring.measures import as_figure
from evalstand.authoring.scope import Scope, current_scope
from evalstand.authoring.scoring import as_scores, is_built_in
from evalstand.base.threads import ThreadCall, ThreadPool
from evalstand.models import Case, Result, Score, status_of
from evalstand.record.payloads import (
    AttachmentEncoder,
    CasePayload,
    CellPayload,
    UsagePayload,
    calls_among,
    reuse_of,
    trace_payload,
    usage_of,
)
from evalstand.record.schema import FinishedAttempt, Reuse, SlotPosition
from evalstand.runner.loop import interruptible, uninterruptible
from evalstand.runner.plan import EvalPlan, Replay, RunPlan, distinct_names
from evalstand.runner.user_code import Failure, failure_of, user_frames
from evalstand.runner.workspace import Workspace

if TYPE_CHECKING:
    from evalstand.runner.fixtures import AttemptResources

# What Python says when code needs the thread that the eval file was loaded in. It has no exception class for that.
_NEEDS_MAIN_THREAD = ("can only be used in that same thread", "only works in main thread")
_GRACE_SECONDS = 1.0  # for a cancelled task to stop its commands, before its sandbox is taken away
_SHORTEST_TIMER_SECONDS = 0.01

_Offered: TypeAlias = tuple[Any, Any, Case, Context | None]  # to a scorer: the output, the expected value, case and ctx


class AttemptReport(NamedTuple):
    """A finished Attempt, with what its Run must know in order to go on."""

    attempt: FinishedAttempt
    usage: UsagePayload
    fatal: str | None  # why no later Attempt can succeed either, such as a wrong key
    reads: tuple[str, ...] = ()  # the keys of what it read, from `Observer.reads_of`


class PreparedEval:
    """What all the Attempts of one Eval in one Run share."""

    def __init__(self, workspace: Workspace, run: RunPlan, plan: EvalPlan, threads: ThreadPool) -> None:
        declared = plan.declared
        self.plan = plan
        self.declared = declared
        self.experiment = run.experiment
        self.timeout = run.timeout
        self.scorer_timeout = workspace.request.scorer_timeout or workspace.settings.get("scorer_timeout")
        self.project = workspace.project
        self.packer = workspace.packer
        self.observer = workspace.observer
        self.threads = threads
        self.task_is_async = is_async(declared.task)
        self.needs_context = plan.uses_context
        # Whether the user's code is given the Case itself, and so could change what other Attempts get.
        self.has_columns = bool(declared.columns or declared.measures)
        self.shows_case = plan.uses_context or self.has_columns or any(s.takes_case for s in declared.scorers)
        has_sandbox = self.needs_context and run.experiment.sandbox is not None
        self.needs_resources = plan.replay is None and (has_sandbox or bool(declared.fixtures.managers))
        # The positions of the scorers that need no thread. Any other might be slow, and add to other tasks' latency.
        self.scorers_on_loop = {
            position
            for position, scorer in enumerate(declared.scorers)
            if is_built_in(scorer.function) or is_async(scorer.function)
        }
        self.used_model = False  # the Experiment's model was read from ctx, or seen in a trace
        self.used_agent = False

    def note_model_used(self) -> None:
        self.used_model = True


class RunningAttempt:
    """One Attempt in progress. It ends once: by finishing, by timing out, or by being cancelled.

    It is recorded through `on_finished` at the moment that it ends, and not by whoever awaits it. Another task may
    block the loop or kill the process at any time, and a task that has timed out may never return.
    """

    __slots__ = (
        "_attachments",
        "_began",
        "_case",
        "_context",
        "_ended",
        "_eval",
        "_failure",
        "_is_abandoned",
        "_is_cancelled",
        "_latency_ms",
        "_on_finished",
        "_output",
        "_position",
        "_replay",
        "_resources",
        "_scope",
        "_scores",
        "_slot",
        "_started_at",
        "_thread_call",
        "_timer",
        "task",
    )
    task: asyncio.Task[Any]  # the one to cancel. Whoever starts `run` sets it
    _ended: asyncio.Event  # only with resources: the user's code is no longer waited for

    def __init__(
        self,
        prepared: PreparedEval,
        slot: int,
        position: SlotPosition,
        on_finished: Callable[["RunningAttempt", AttemptReport], None],
    ) -> None:
        self._eval = prepared
        self._slot = slot
        self._position = position
        self._on_finished = on_finished
        self._case = prepared.plan.cases.items[position.case_position]
        if prepared.shows_case:
            self._case = own_copy(self._case)
        self._scope = Scope(position.repeat)
        self._attachments = AttachmentEncoder(prepared.packer, slot)
        self._context: Context | None = None
        self._replay: Replay | None = None
        self._resources: AttemptResources | None = None
        self._thread_call: ThreadCall[Any] | None = None  # while a sync task or scorer runs
        self._timer: asyncio.TimerHandle | None = None
        self._is_abandoned = False  # it timed out or was cancelled, so what the user's code still gives is dropped
        self._is_cancelled = False
        self._output: Any = None
        self._failure: Failure | None = None
        self._latency_ms: float | None = None
        self._scores: list[Score] = []

    async def run(self) -> None:
        """Take the Attempt through its steps. It needs an asyncio task and context variables of its own."""
        current_scope.set(self._scope)
        self._set_up()
        if self._resources is None:
            is_finished = await self._perform_and_score()
        else:
            is_finished = await self._perform_and_score_with(self._resources)
        if is_finished:
            self._record()

    def cancel(self) -> None:
        """Stop the Attempt. It is not recorded, but its sandbox and fixtures are still closed."""
        self._is_abandoned = self._is_cancelled = True
        if self._resources is not None:
            self._ended.set()
        self.task.cancel()

    # Set up.

    def _set_up(self) -> None:
        """Make what the task and the scorers need: a Context, and resources or a stored output."""
        prepared = self._eval
        if prepared.plan.replay is not None:
            self._replay = prepared.plan.replay(self._position.slot_in_eval, self._scope)
            self._context = self._replay.context
        elif prepared.needs_resources:
            from evalstand.runner.fixtures import AttemptResources

            self._context = self._new_context()
            self._ended = asyncio.Event()
            self._resources = AttemptResources(
                self._context,
                declared=prepared.declared,
                experiment=prepared.experiment,
                files=prepared.plan.cases.files.get(self._case.id),
                timeout=prepared.timeout,
                project=prepared.project,
            )
        elif prepared.needs_context:
            self._context = self._new_context()

    def _new_context(self) -> Context:
        """Return the `ctx` for the user's code, with its own copy of the Experiment's params."""
        experiment = self._eval.experiment
        return Context(
            model=experiment.model,
            params=own_copy(experiment.params),
            case=self._case,
            repeat=self._position.repeat,
            _on_model_read=self._eval.note_model_used,
            _agent=experiment.agent,
            _scope=self._scope,
        )

    async def _perform_and_score_with(self, resources: "AttemptResources") -> bool:
        """Perform and score between opening and closing the resources. Return whether there is a result."""
        try:
            began = time.perf_counter()
            self._failure = await resources.open()
            if self._failure:
                self._latency_ms = round((time.perf_counter() - began) * 1000, 3)
            if self._is_cancelled:
                return False
            has_result = await self._perform_and_score_apart()
            if not self._is_cancelled:
                await resources.make_diff()
        finally:
            await resources.close()
        return has_result and not self._is_cancelled

    async def _perform_and_score_apart(self) -> bool:
        """Perform and score in a second asyncio task, so that the resources are closed even if that one hangs."""
        performer = self.task = asyncio.create_task(self._perform_and_score())
        performer.add_done_callback(lambda _: self._ended.set())
        await self._ended.wait()
        if not performer.done():
            await asyncio.wait([performer], timeout=_GRACE_SECONDS)
        is_finished = performer.done() and not performer.cancelled() and performer.result()  # raises a fault of ours
        return is_finished or self._is_abandoned  # a timeout is a result too

    # Perform.

    @interruptible
    async def _perform_and_score(self) -> bool:
        """Run the user's task and scorers. Return False if the Attempt was abandoned meanwhile."""
        self._attach_case()
        self._started_at, self._began = time.time(), time.perf_counter()
        if self._replay is not None:
            self._take_replayed(self._replay)
        elif self._failure is None:  # or else its resources did not open
            await self._perform()
            if self._resources is not None and not self._is_abandoned:
                await self._resources.note_changes()  # before a scorer writes its tests into the sandbox
        if self._failure is None and not self._is_abandoned:
            await self._score()
        return not self._is_abandoned

    async def _perform(self) -> None:
        """Call the task within its timeout, and keep its latency, and its output or else how it failed."""
        prepared, timeout = self._eval, self._eval.timeout
        keywords = {"ctx": self._context} if prepared.declared.task_takes_ctx else {}
        given = own_copy(self._case.input)  # so that a task that appends to its messages spoils no other repeat
        failure, ended_at = None, None
        self._began = time.perf_counter()
        if timeout:
            self._timer = asyncio.get_running_loop().call_later(timeout, self._on_timer, timeout)
        try:
            if prepared.task_is_async:
                output = await prepared.declared.task(given, **keywords)
            else:
                call = self._thread_call = prepared.threads.start(partial(prepared.declared.task, given, **keywords))
                await call.done
                self._thread_call, ended_at = None, call.ended_at
                if call.error is not None:
                    raise call.error
                output = call.value
            while type(output) is not str and inspect.isawaitable(output):  # the first test is only for speed
                output = await output
                ended_at = None
        except BaseException as error:  # sys.exit() too
            output, failure = None, failure_of(error, prepared.project)
        if self._timer is not None:
            self._timer.cancel()
        if self._is_abandoned:
            return
        self._latency_ms = self._elapsed_ms(ended_at or time.perf_counter())
        self._output, self._failure = output, failure
        if failure is None:
            self._attach_output()
            if timeout and self._latency_ms > timeout * 1000:  # it kept the loop from firing the timer
                self._failure = Failure(_timeout_message("task", timeout), [])

    def _take_replayed(self, replay: Replay) -> None:
        self._output, self._failure, self._latency_ms = replay.output, replay.failure, replay.latency_ms
        if replay.failure is None:
            self._attach_output()

    def _elapsed_ms(self, now: float) -> float:
        """Return the task's time so far, less what its model calls waited for our limits, or for an import."""
        clock = self._scope.clock
        waited = clock.waited_seconds(self._began, now) if clock else 0
        return round((now - self._began - waited) * 1000, 3)

    def _on_timer(self, timeout: float) -> None:
        """End the Attempt as timed out, without waiting for its task, which may never stop."""
        call = self._thread_call
        if self._is_abandoned:
            return
        if call and call.ended_at and (call.error is not None or not inspect.isawaitable(call.value)):
            return  # its thread is done, and the loop has yet to hear of that
        self._latency_ms = self._elapsed_ms(time.perf_counter())
        seconds_left = timeout - self._latency_ms / 1000
        if seconds_left > 0:  # some of the time was not the task's
            delay = max(seconds_left, _SHORTEST_TIMER_SECONDS)
            self._timer = asyncio.get_running_loop().call_later(delay, self._on_timer, timeout)
            return
        self._is_abandoned = True
        frames = user_frames(self._stack_of(self.task), self._eval.project)
        self._failure = Failure(_timeout_message("task", timeout), frames)
        if self._resources is None:
            self._record()
        else:
            self._ended.set()  # `run` records it, once the resources are closed
        self.task.cancel()

    def _stack_of(self, task: asyncio.Task[Any]) -> Iterator[tuple[FrameType, int]]:
        """Yield where the user's code is now, outermost frame first: in its thread, or else at its `await`."""
        thread_id = self._thread_call.thread_id if self._thread_call else None
        innermost = sys._current_frames().get(thread_id) if thread_id else None
        if innermost:
            yield from reversed(list(walk_stack(innermost)))
            return
        coroutine: Any = task.get_coro()
        while frame := getattr(coroutine, "cr_frame", None):
            yield frame, frame.f_lineno
            coroutine = coroutine.cr_await

    # Score.

    async def _score(self) -> None:
        """Call each scorer in turn, and add the checks. A scorer that raises gives a Score with an error."""
        prepared, scope, replay = self._eval, self._scope, self._replay
        if replay is not None and replay.unscorable:
            names = distinct_names([scorer.name for scorer in prepared.declared.scorers])
            self._scores = [*(Score(name, error=replay.unscorable) for name in names), *scope.checks]
            return
        offered = (self._output, own_copy(self._case.expected), self._case, self._context)
        # A Score that rests on a guess about unreported tool calls is unmeasured. Some of the task's taint them all.
        if scope.guesses:
            scope.guesses = tuple(guess for guess in scope.guesses if guess.is_lasting)
        guesses_of_task = scope.guesses
        scope.rivals = prepared.plan.rival_outputs.get(self._position.slot_in_eval)
        scores: list[Score] = []
        for position, scorer in enumerate(prepared.declared.scorers):
            scope.scorer = scorer.name
            if prepared.scorer_timeout:
                given = await self._call_scorer_within(prepared.scorer_timeout, position, offered)
            else:
                given = await self._call_scorer(position, offered)
            if scope.guesses:
                given = [Score(score.scorer_name, error=scope.guesses[0].reason) for score in given]
                scope.guesses = guesses_of_task
            scores += given
            if self._is_abandoned:
                break
        if replay is not None:
            replay.raise_if_refused()
        scores += scope.checks
        self._scores = scores if len(scores) < 2 else _with_distinct_names(scores)

    @interruptible
    async def _call_scorer(self, position: int, offered: _Offered) -> list[Score]:
        """Return one scorer's Scores, or one with an error if the scorer raised."""
        scorer = self._eval.declared.scorers[position]
        try:
            if position in self._eval.scorers_on_loop:
                answer = scorer(offered)
            else:
                answer = await self._score_in_thread(position, partial(scorer, offered))
            while type(answer) is not Score and inspect.isawaitable(answer):
                answer = await answer
            return as_scores(scorer.name, answer)
        except BaseException as error:
            return [_broken_score(scorer.name, failure_of(error, self._eval.project))]

    async def _call_scorer_within(self, timeout: float, position: int, offered: _Offered) -> list[Score]:
        """Call a scorer in an asyncio task of its own, so that the next can go on even if this one never stops."""
        scoring = asyncio.create_task(self._call_scorer(position, offered))
        began = self._elapsed_ms(time.perf_counter())

        def seconds_left() -> float:
            return timeout - (self._elapsed_ms(time.perf_counter()) - began) / 1000

        try:
            while not scoring.done() and seconds_left() > 0 and not self._is_abandoned:
                with suppress(asyncio.CancelledError):  # clean-up code of the user's may cancel every task
                    await asyncio.wait([scoring], timeout=max(seconds_left(), _SHORTEST_TIMER_SECONDS))
            if scoring.done() and not scoring.cancelled():
                return scoring.result()
            frames = user_frames(self._stack_of(scoring), self._eval.project)
            return [_broken_score(self._scope.scorer or "", Failure(_timeout_message("scorer", timeout), frames))]
        finally:
            self._thread_call = None
            scoring.cancel()

    async def _score_in_thread(self, position: int, call_scorer: Callable[[], Any]) -> Any:
        """Return a sync scorer's answer. One that turns out to need the main thread is called there from then on."""
        call = self._thread_call = self._eval.threads.start(call_scorer)
        await call.done
        self._thread_call = None
        if call.error is None:
            return call.value
        if not any(words in str(call.error) for words in _NEEDS_MAIN_THREAD):
            raise call.error
        self._eval.scorers_on_loop.add(position)
        return call_scorer()

    # Record. The user's code may put a secret into the environment, so the masker looks again after it has run.

    @uninterruptible
    def _attach_case(self) -> None:
        """Encode the case, before the task can change it."""
        case, files = self._case, self._eval.plan.cases.files
        payload: CasePayload = {
            "id": case.id,
            "input": case.input,
            "expected": case.expected,
            "metadata": case.metadata,
        }
        if case.id in files:
            payload["files"] = files[case.id].digest
        self._eval.packer.masker.refresh()
        self._attachments.add_case(payload)

    @uninterruptible
    def _attach_output(self) -> None:
        """Encode the output, before a scorer can change it."""
        self._eval.packer.masker.refresh()
        self._attachments.add_output(self._output)

    def _record(self) -> None:
        """Encode the remaining Attachments, and hand the Attempt to its Run."""
        scope, attachments, failure, scores = self._scope, self._attachments, self._failure, self._scores
        scope.is_over = True
        status = status_of(failure.message if failure else None, scores)
        broken_scorers = len([score for score in scores if score.error is not None])
        fatal = scope.fatal if failure or broken_scorers else None  # a task may have another model to fall back on
        self._eval.packer.masker.refresh()
        if failure:
            attachments.add_error({"message": failure.message, "frames": failure.frames})
        else:
            attachments.add_scores(scores)
        usage: UsagePayload = {}
        reuse: Reuse = "none"
        if scope.nodes or scope.direct_calls or scope.offline_requests:
            usage, reuse = self._attach_trace()
        if reuse != "none" or self._replay is not None:
            self._add_uncached_latency(usage)
        if usage:
            attachments.add_usage(usage)
        if scope.evidence or (failure and scope.checks):
            self._attach_evidence()
        if self._eval.has_columns:
            self._attach_columns(usage)
        if scope.log:
            attachments.add_log("".join(scope.log))
        finished = FinishedAttempt(
            slot=self._slot,
            status=status,
            broken_scorers=broken_scorers,
            started_at=self._started_at,
            latency_ms=self._latency_ms,
            reuse=reuse if self._replay is None else "all",
            bodies=attachments.bodies,
        )
        reads = self._eval.observer.reads_of(scope, self._started_at, is_sound=not (failure or broken_scorers))
        self._on_finished(self, AttemptReport(finished, usage, fatal, reads))

    def _attach_trace(self) -> tuple[UsagePayload, Reuse]:
        """Encode the trace. Return its usage, and how much of the task's work came from the cache."""
        scope = self._scope
        untraced_calls = scope.settle_calls()
        nodes = list(scope.nodes)  # a copy, since a task that timed out may still be adding to them
        calls = calls_among(nodes)
        self._attachments.add_trace(trace_payload(nodes))
        usage = usage_of(nodes, calls, untraced_calls)
        reuse = reuse_of(calls)
        if scope.offline_requests:
            usage["offline_requests"] = scope.offline_requests
        model = self._eval.experiment.model
        if model and not self._eval.used_model:
            name = model.rpartition("/")[2]
            if any(name in str(node.model) for node in nodes if node.scorer is None):
                self._eval.note_model_used()
        return usage, reuse

    def _add_uncached_latency(self, usage: UsagePayload) -> None:
        """Add how long the task would have taken if none of its work had been reused, if that is known."""
        clock, latency_ms = self._scope.clock, None
        if self._replay is not None:
            latency_ms = self._replay.uncached_latency_ms
        elif clock and self._latency_ms is not None:
            latency_ms = clock.uncached_latency_ms(self._latency_ms)
        if latency_ms is not None:
            usage["uncached_latency_ms"] = latency_ms

    def _attach_evidence(self) -> None:
        """Encode the evidence. An Attempt that ended in an error has no scores, so its checks are kept here."""
        evidence = self._scope.open_evidence()
        if evidence.exchanges:
            self._eval.used_agent = True
        self._attachments.add_evidence(evidence.payload(), self._scope.checks if self._failure else ())

    def _attach_columns(self, usage: UsagePayload) -> None:
        """Call each function of `columns=` and `measures=` with the Result, and encode what it gave or raised."""
        case, failure, repeat = self._case, self._failure, self._position.repeat
        result = Result(
            id=f"{self._eval.declared.name}-{case.id}-{repeat}",
            case_id=case.id,
            repeat_index=repeat,
            output=self._output,
            error=failure.message if failure else None,
            error_frames=failure.frames if failure else [],
            latency_ms=self._latency_ms,
            input_tokens=usage.get("input_tokens"),
            output_tokens=usage.get("output_tokens"),
            cost_usd=usage.get("cost_usd"),
            scores=self._scores,
            traces=list(self._scope.nodes),
            input=case.input,
            expected=case.expected,
            metadata=case.metadata,
        )
        cells: dict[str, CellPayload] = {}
        for title, function in self._eval.declared.columns.items():
            try:
                cells[title] = {"value": function(result)}
            except BaseException as error:
                cells[title] = {"error": failure_of(error, self._eval.project).message}
        measures = self._eval.declared.measures if failure is None else {}
        for name, measure in measures.items():
            try:
                cells[name] = {"value": as_figure(measure(result)), "is_measure": True}
            except BaseException as error:
                cells[name] = {"error": failure_of(error, self._eval.project).message, "is_measure": True}
        self._eval.packer.masker.refresh()
        self._attachments.add_columns(cells)


def _timeout_message(what: str, timeout: float) -> str:
    return f"TimeoutError: the {what} did not finish within {timeout:g} s"


def _broken_score(name: str, failure: Failure) -> Score:
    return Score(name, error=failure.message, metadata={"frames": failure.frames} if failure.frames else {})


def _with_distinct_names(scores: list[Score]) -> list[Score]:
    names = distinct_names([score.scorer_name for score in scores])
    return [
        score if score.scorer_name == name else replace(score, scorer_name=name)
        for score, name in zip(scores, names, strict=True)
    ]
