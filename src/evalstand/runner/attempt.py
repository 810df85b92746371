"""Executing one slot: the task within its timeout, then the scorers and the columns, then the Record."""

import asyncio
import inspect
import sys
import time
from dataclasses import replace
from functools import partial
from traceback import walk_stack
from typing import Any

from evalstand.authoring.context import Context
from evalstand.authoring.scope import Scope, current_scope, snapshot
from evalstand.authoring.scoring import BoundScorer, as_score
from evalstand.models import Case, Result, Score, Status, Trace, status_of
from evalstand.record.schema import Reuse
from evalstand.record.usage import calls_among, reuse_of, usage_of
from evalstand.runner.stage import Stage, distinct_names
from evalstand.runner.threads import Job
from evalstand.runner.user_code import Failure, failure_of, user_frames

# What Python says when code needs the thread that the eval file was loaded in.
_NEEDS_MAIN_THREAD = ("can only be used in that same thread", "only works in main thread")


class Execution:
    """One Attempt in progress. It ends once: by finishing, by timing out, or by being cancelled."""

    __slots__ = (
        "_began",
        "_broken",
        "_case",
        "_job",
        "_repeat",
        "_scope",
        "_stage",
        "_timer",
        "bodies",
        "fatal",
        "is_over",
        "latency_ms",
        "reuse",
        "slot",
        "started_at",
        "status",
        "task",
        "usage",
    )
    task: "asyncio.Task[None]"
    status: Status
    usage: dict[str, Any]
    fatal: str | None  # why the Run cannot go on
    started_at: float
    latency_ms: float

    def __init__(self, stage: Stage, slot: int, case: Case, repeat: int) -> None:
        self._stage, self._case, self._repeat, self.slot = stage, case, repeat, slot
        self._scope = Scope(repeat)
        self._job: Job | None = None
        self.is_over = False
        self.reuse: Reuse = "none"
        self.bodies: dict[str, bytes] = {}

    async def run(self) -> None:
        stage, case = self._stage, self._case
        current_scope.set(self._scope)
        about = {"id": case.id, "input": case.input, "expected": case.expected, "metadata": case.metadata}
        self._attach("case", about | {"files": stage.files[case.id].digest} if case.id in stage.files else about)
        ctx = self._context() if stage.wants_context else None
        self.started_at = time.time()
        output, failure = await self._perform(ctx)
        if self.is_over:
            return
        scores = [] if failure else await self._scored((output, snapshot(case.expected), case, ctx))
        if not self.is_over:
            self._finish(output, failure, scores)

    def core(self) -> tuple[Status, int, float, float, Reuse]:
        return self.status, self._broken, self.started_at, self.latency_ms, self.reuse

    async def _perform(self, ctx: Context | None) -> tuple[Any, Failure | None]:
        """The task's output, or else how it failed."""
        stage, case = self._stage, self._case
        arguments = {"ctx": ctx} if stage.declared.task_takes_ctx else {}
        # A copy, so that a task that appends to its messages does not change the next repeat's.
        given = snapshot(case.input)
        output, failure = None, None
        self._began = time.perf_counter()
        self._timer = stage.timeout and asyncio.get_running_loop().call_later(stage.timeout, self._time_out)
        ended = None
        try:
            if stage.task_is_async:
                output = await stage.declared.task(given, **arguments)
            else:
                job = self._job = stage.threads.start(partial(stage.declared.task, given, **arguments))
                await job.done
                output, ended, self._job = job.value, job.ended, None
                if job.error is not None:
                    raise job.error
            while type(output) is not str and inspect.isawaitable(output):
                ended, output = None, await output
        except BaseException as error:  # sys.exit() too
            output, failure = None, failure_of(error, stage.project)
        if self._timer:
            self._timer.cancel()
        if self.is_over:
            return None, None
        self.latency_ms = self._elapsed_ms(ended or time.perf_counter())
        if failure is None:
            self._attach("output", output)
            if stage.timeout and self.latency_ms > stage.timeout * 1000:  # it kept the loop from firing the timer
                failure = Failure(self._timeout_message(), [])
        return output, failure

    def _elapsed_ms(self, now: float) -> float:
        return round((now - self._began - self._scope.excused(now)) * 1000, 3)

    def cancel(self) -> None:
        self.is_over = True
        self.task.cancel()

    def _context(self) -> Context:
        stage, experiment = self._stage, self._stage.experiment
        given = (experiment.model, snapshot(experiment.params), self._case, self._repeat)
        return Context(*given, _on_model_read=stage.note_model_used, _agent=experiment.agent, _scope=self._scope)

    def _attach(self, name: str, payload: Any) -> None:
        self.bodies[name] = self._stage.pack(self.slot, name, payload)

    def _timeout_message(self) -> str:
        return f"TimeoutError: the task did not finish within {self._stage.timeout:g} s"

    def _time_out(self) -> None:
        """Give the place to the next case without waiting, since the task may never stop."""
        job = self._job
        if self.is_over or (job and job.ended and not inspect.isawaitable(job.value)):
            return
        self.latency_ms = self._elapsed_ms(time.perf_counter())
        if (left := (self._stage.timeout or 0) - self.latency_ms / 1000) > 0:
            self._timer = asyncio.get_running_loop().call_later(max(left, 0.01), self._time_out)
            return
        frame = sys._current_frames().get(job.thread or 0) if job else None
        stack = list(walk_stack(frame))[::-1] if frame else awaiting_stack(self.task.get_coro())
        failure = Failure(self._timeout_message(), user_frames(stack, self._stage.project))
        self._finish(None, failure, [])
        self.task.cancel()

    async def _scored(self, offered: tuple[Any, Any, Any, Any]) -> list[Score]:
        stage, scope, scores = self._stage, self._scope, []
        of_task = scope.guesses = scope.guesses and tuple(each for each in scope.guesses if each.is_lasting)
        for position, scorer in enumerate(stage.declared.scorers):
            scope.scorer = scorer.name
            try:
                answer = (
                    scorer(offered) if position in stage.on_loop else await self._in_thread(position, scorer, offered)
                )
                while type(answer) is not Score and inspect.isawaitable(answer):
                    answer = await answer
                scores.append(as_score(scorer.name, answer))
            except BaseException as error:
                message, frames = failure_of(error, stage.project)
                scores.append(Score(scorer.name, error=message, metadata={"frames": frames} if frames else {}))
            if scope.guesses:
                scores[-1], scope.guesses = Score(scores[-1].scorer_name, error=scope.guesses[0].reason), of_task
            if self.is_over:
                break
        scores += scope.checks
        return scores if len(scores) < 2 else _with_distinct_names(scores)

    async def _in_thread(self, position: int, scorer: BoundScorer, offered: tuple[Any, Any, Any, Any]) -> Any:
        """A slow scorer on the loop would add to other tasks' latency, so only one that needs this thread gets it."""
        job = self._stage.threads.start(partial(scorer, offered))
        await job.done
        if job.error is None:
            return job.value
        if not any(words in str(job.error) for words in _NEEDS_MAIN_THREAD):
            raise job.error
        self._stage.on_loop.add(position)
        return scorer(offered)

    def _finish(self, output: Any, failure: Failure | None, scores: list[Score]) -> None:
        self.is_over = self._scope.is_over = True
        self.status = status_of(failure and failure.message, scores)
        self._broken = len([score for score in scores if score.error is not None])
        if failure:
            self._attach("error", failure._asdict())
        else:
            self._attach("scores", _rows(scores))
        scope, self.usage = self._scope, {}
        self.fatal = scope.fatal if failure or self._broken else None  # a task may have another model to fall back on
        if scope.nodes or scope.direct_calls:
            self._attach_trace(list(scope.nodes))
        if scope.evidence or (failure and scope.checks):
            self._attach_evidence(list(scope.checks) if failure else [])
        if self._stage.declared.columns:
            self._attach("columns", self._cells(self._result(output, failure, scores)))
        if self._scope.log:
            self._attach("log", "".join(self._scope.log))
        self._stage.on_finished(self)

    def _attach_evidence(self, unscored: list[Score]) -> None:
        """An Attempt that ended in an error has no scores, so the checks that it had made are kept here."""
        from evalstand.authoring.evidence import Evidence

        evidence = self._scope.evidence or Evidence(self._scope)
        self._stage.used_agent |= bool(evidence.exchanges)
        self._attach("evidence", evidence.payload() | {"checks": _rows(unscored)})

    def _attach_trace(self, nodes: list[Trace]) -> None:
        calls = calls_among(nodes)
        self._attach("trace", [node.model_dump() for node in nodes])
        self.usage = usage_of(nodes, calls, self._scope.untraced_calls)
        if self.usage:
            self._attach("usage", self.usage)
        if self.reuse == "none":
            self.reuse = reuse_of(calls)
        if (model := self._stage.experiment.model) and not self._stage.used_model:
            name = model.rpartition("/")[2]
            self._stage.used_model = any(name in str(node.model) for node in nodes if node.scorer is None)

    def _result(self, output: Any, failure: Failure | None, scores: list[Score]) -> Result:
        case, usage = self._case, self.usage
        return Result(
            id=f"{self._stage.declared.name}-{case.id}-{self._repeat}",
            case_id=case.id,
            repeat_index=self._repeat,
            output=output,
            error=failure.message if failure else None,
            error_frames=failure.frames if failure else [],
            latency_ms=self.latency_ms,
            input_tokens=usage.get("input_tokens"),
            output_tokens=usage.get("output_tokens"),
            cost_usd=usage.get("cost_usd"),
            scores=scores,
            traces=list(self._scope.nodes),
            input=case.input,
            expected=case.expected,
            metadata=case.metadata,
        )

    def _cells(self, result: Result) -> dict[str, dict[str, Any]]:
        cells = {}
        for title, function in self._stage.declared.columns.items():
            try:
                cells[title] = {"value": function(result)}
            except BaseException as error:
                cells[title] = {"error": failure_of(error, self._stage.project).message}
        return cells


def awaiting_stack(coroutine: Any) -> Any:
    while frame := getattr(coroutine, "cr_frame", None):
        yield frame, frame.f_lineno
        coroutine = coroutine.cr_await


def _rows(scores: list[Score]) -> list[list[Any]]:
    return [[s.scorer_name, s.value, s.passed, s.error, s.metadata] for s in scores]


def _with_distinct_names(scores: list[Score]) -> list[Score]:
    """Two scorers of one name would otherwise share one figure."""
    names = distinct_names([score.scorer_name for score in scores])
    return [s if s.scorer_name == name else replace(s, scorer_name=name) for s, name in zip(scores, names, strict=True)]
