"""Cut one Run's slots into chunks, and decide what becomes of those that were executing when a process died."""

import asyncio
from collections import Counter
from math import ceil

from evalstand.cluster.messages import CHUNK_SECONDS
from evalstand.runner.attempt import AttemptReport
from evalstand.runner.executor import ExecutionReport, RecordAttempt
from evalstand.runner.queue import SlotQueue

_LARGEST_CHUNK = 1000
_NEWEST_WEIGHT = 0.2  # of the latest Attempt, in the estimate of how long one takes
_MOST_DEATHS = 3
_MOST_GIVEN_UP = 3


class RunWindow:
    """The client's view of a Run that is executing. A chunk has one case in flight at a time."""

    def __init__(self, queue: SlotQueue, record: RecordAttempt) -> None:
        self.queue = queue
        self.name = queue.plan.experiment.name
        self.report = ExecutionReport()
        self.chunks: dict[asyncio.Task[None], list[str] | None] = {}  # what waits for each, and its allowed workers
        self.suspects: list[int] = []  # one death from being given up. Each must execute alone
        self._record = record
        self._recorded = 0
        self._seconds_each = 0.0
        self._pays = False  # it has a budget, and calls models
        self._deaths = Counter[int]()
        self._given_up: list[str] = []  # the ids of cases

    def room(self, threads: int) -> int:
        """Return how many cases one process should have in flight, on a cluster with so many threads."""
        plan = self.queue.plan
        return ceil(plan.concurrency / threads) if plan.is_concurrency_given else plan.concurrency

    def next_chunk(self, threads: int, *, is_only_run: bool) -> list[int]:
        """Take the slots of one more chunk, or none if the window is full or the budget allows none.

        Twice as many chunks are submitted as can execute. Those that wait are what Dask gives to a new worker, and what
        makes an adaptive cluster grow. None wait if they could break a user's limit, or take another Run's room.
        """
        plan = self.queue.plan
        at_once = plan.concurrency if plan.is_concurrency_given else plan.concurrency * threads
        may_wait = is_only_run and not plan.is_concurrency_given and plan.budget is None
        if len(self.chunks) >= (2 * at_once if may_wait else at_once):
            return []
        size = self._chunk_size(at_once)
        slots: list[int] = []
        while len(slots) < size and (slot := self.queue.take()) is not None:
            slots.append(slot)
        return slots

    def _chunk_size(self, at_once: int) -> int:
        """Slow or paid cases get a chunk each. Chunks are also small while little is known, and near the end."""
        if self._pays or not self._seconds_each:
            return 1
        fitting = int(CHUNK_SECONDS / self._seconds_each)
        return max(min(fitting, self._recorded, ceil(len(self.queue) / at_once), _LARGEST_CHUNK), 1)

    def record(self, report: AttemptReport, seconds: float) -> None:
        """Record an Attempt, which took so long."""
        self._recorded += 1
        self._seconds_each += (seconds - self._seconds_each) * max(_NEWEST_WEIGHT, 1 / self._recorded)
        if report.attempt.slot in self.suspects:
            self.suspects.remove(report.attempt.slot)
        if report.usage and self.queue.plan.budget:
            self._pays = True
        self._record(report)

    def give_back(self, slots: list[int]) -> None:
        """Let slots that were not executed go into another chunk."""
        self.queue.give_back(slot for slot in slots if self._deaths[slot] < _MOST_DEATHS - 1)

    def note_death(self, slots: list[int]) -> None:
        """Count a death against a chunk's unfinished slots."""
        self._deaths.update(slots)
        for slot in slots:
            if self._deaths[slot] == _MOST_DEATHS - 1:
                self.suspects.append(slot)
            elif self._deaths[slot] == _MOST_DEATHS:
                self._give_up(slot)

    def _give_up(self, slot: int) -> None:
        plan = self.queue.plan
        position = plan.layout.locate(slot)
        self._given_up.append(plan.evals[position.eval_index].case_of(position.slot_in_eval).id)
        self.suspects.remove(slot)
        self.queue.give_up(slot)
        if len(self._given_up) >= _MOST_GIVEN_UP:
            self.queue.close()

    def add_report(self, report: ExecutionReport) -> None:
        """Take in what one process, or the executor, says of the Run. The first warning and the first fault stand."""
        self.report = ExecutionReport._make(old or new for old, new in zip(self.report, report, strict=True))
        if report.fatal:
            self.queue.close()

    def finish(self) -> ExecutionReport:
        """Free the slots that will not be executed, and return the Run's report."""
        self.queue.give_back(self.suspects)
        if self._given_up:
            cases = ", ".join(map(repr, dict.fromkeys(self._given_up)))
            died = f"a worker's process died {_MOST_DEATHS} times while it executed case {cases}."
            self.add_report(ExecutionReport(fatal=f"{died} See the worker's log."))
        return self.report
