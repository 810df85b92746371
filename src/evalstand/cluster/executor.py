"""The executor that deals a Run's slots to the guests on a cluster, and gives their Attempts to the one writer."""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from evalstand.base.errors import UsageError
from evalstand.cluster.dealing import MOST_LOSSES, Dealer, Lane
from evalstand.cluster.hearing import Hearing
from evalstand.cluster.orders import order_for, variables_for
from evalstand.cluster.wire import packed
from evalstand.runner.executor import ExecutionReport, RecordAttempt
from evalstand.runner.plan import RunPlan
from evalstand.runner.queue import SlotQueue
from evalstand.runner.workspace import CALL_GRACE_SECONDS, Workspace

if TYPE_CHECKING:
    from evalstand.cluster.link import Link

_TICK_SECONDS = 0.05
_QUIET_SECONDS = 3.0  # of waiting, before that is told
_NO_WORKER_SECONDS = 60
_MOST_GIVEN_UP = 3
_RESUME = "`--resume` executes only what is left."


@contextmanager
def cluster_executor(
    workspace: Workspace, plans: list[RunPlan], tell: Callable[[str], None]
) -> Iterator["ClusterExecutor"]:
    """It is given once a guest is ready, so that a cluster that cannot work leaves no Run."""
    assert workspace.request.cluster
    with workspace.observer.suspended():
        if find_spec("distributed") is None:
            raise UsageError(
                "--cluster needs Dask. Install evalstand with its `dask` extra, or: pip install distributed"
            )
        variables, order = variables_for(workspace, plans), packed("order", order_for(workspace, plans))
        from evalstand.cluster.link import linked

        with (
            linked(workspace.request.cluster, order) as link,
            closing(ClusterExecutor(workspace, plans, link, variables, tell)) as executor,
        ):
            executor.await_a_guest()
            yield executor


class ClusterExecutor:
    """Executes a Run's slots in worker processes on a Dask cluster."""

    def __init__(
        self,
        workspace: Workspace,
        plans: list[RunPlan],
        link: "Link",
        variables: dict[str, str | None],
        tell: Callable[[str], None],
    ) -> None:
        self._workspace, self._link, self._variables, self._tell = workspace, link, variables, tell
        self._runs = {plan.experiment.name: index for index, plan in enumerate(plans)}
        self._hearing = Hearing(workspace)
        self._lanes: dict[str, Lane] = {}
        self._dealer: Dealer | None = None
        self._ended = ExecutionReport()
        self._refusals: dict[str, str] = {}  # by worker
        self._cut: str | None = None
        self._ready_at = self._staffed_at = time.monotonic()  # when there last was a guest ready, and any lane at all
        self._has_had_a_guest = self._has_told_of_waiting = self._is_closed = False

    def await_a_guest(self) -> None:
        while not any(lane.state == "ready" for lane in self._lanes.values()):
            self._listen()
            if why := self._why_stuck():
                raise UsageError(why[0].upper() + why[1:])

    async def execute(self, queue: SlotQueue, record: RecordAttempt) -> ExecutionReport:
        """It blocks the loop, on which the client has nothing else to run."""
        self._dealer, self._ended = Dealer(queue, record), ExecutionReport()
        dealer, interrupts = self._dealer, self._workspace.interrupts
        while dealer.has_more or any(lane.held for lane in self._lanes.values()):
            if interrupts.happened or self._ended.fatal or queue.is_stopped:
                break
            if len(dealer.given_up) >= _MOST_GIVEN_UP:
                break
            self._deal(dealer)
            self._listen()
            if why := self._why_stuck():
                self._ended = self._ended._replace(fatal=f"{why} {_RESUME}")
        self._finish_run()
        self._dealer = None
        return self._ended._replace(fatal=self._ended.fatal or _why_given_up(dealer))

    def _deal(self, dealer: Dealer) -> None:
        plan, pace = dealer.queue.plan, self._workspace.policy.requests_per_minute
        lanes = [lane for lane in self._lanes.values() if lane.state != "offered"]
        for lane, slots in dealer.deal(lanes):
            if not lane.has_begun:
                lane.has_begun = True
                self._send(lane, "begin", self._runs[plan.experiment.name])
            self._send(lane, "slots", slots, pace, 1 / len(lanes))

    def _finish_run(self) -> None:
        """Each guest finishes what it has started, or cancels that after Ctrl-C, and leaves the setup."""
        said = ""
        while begun := [lane for lane in self._lanes.values() if lane.has_begun]:
            if said != (word := "interrupt" if self._workspace.interrupts.happened else "end"):
                said = word
                for lane in begun:
                    self._send(lane, word)
            self._listen()

    @property
    def has_calls_in_flight(self) -> bool:
        return any(lane.has_calls_in_flight for lane in self._lanes.values())

    def await_calls(self) -> None:
        self._dismiss(None)

    def close(self) -> None:
        self._dismiss(CALL_GRACE_SECONDS)

    def _dismiss(self, patience: float | None) -> None:
        if self._is_closed:
            return
        self._is_closed, began = True, time.monotonic()
        for lane in self._lanes.values():
            self._send(lane, "close", patience)
        with closing(self._hearing.keeper):
            while any(lane.state != "offered" for lane in self._lanes.values()):
                if patience is not None and time.monotonic() - began > 2 * patience:
                    break
                self._listen()

    def _why_stuck(self) -> str | None:
        now, cluster = time.monotonic(), self._workspace.request.cluster
        if self._cut:
            return f"the Dask scheduler at {cluster} was lost ({self._cut})."
        if self._lanes:
            self._staffed_at = now
        elif self._refusals and not self._has_had_a_guest:
            return next(reversed(self._refusals.values()))
        elif now - self._staffed_at > _NO_WORKER_SECONDS:
            return f"the cluster has had no worker for {_NO_WORKER_SECONDS} s. Start one: dask worker {cluster}"
        if any(lane.state != "offered" for lane in self._lanes.values()):
            self._ready_at, self._has_told_of_waiting = now, False
        elif now - self._ready_at > _QUIET_SECONDS and not self._has_told_of_waiting:
            self._has_told_of_waiting = True
            self._tell(f"Waiting for a worker at {cluster} to {'have a free thread' if self._lanes else 'join'}.")
        return None

    def _send(self, lane: Lane, *message: Any) -> None:
        self._link.send(lane.name, packed(*message))

    def _listen(self) -> None:
        for name, kind, detail in self._link.events(_TICK_SECONDS):
            if kind == "cut":
                self._cut = detail
                self._lanes.clear()
            elif kind == "offered" and not self._cut:
                self._lanes[name] = Lane(name, detail)
            elif lane := self._lanes.get(name):
                self._on_event(lane, kind, detail)

    def _on_event(self, lane: Lane, kind: str, detail: Any) -> None:
        if kind == "said":
            lane.messages.feed(detail)
            for word, *details in lane.messages:
                self._on_message(lane, word, details)
        elif kind == "started" and lane.state == "offered":
            lane.state = "loading"
            self._send(lane, *(("close", 0) if self._is_closed else ("variables", self._variables)))
        elif kind == "failed" and lane.state == "offered":
            self._refuse(lane, f"{detail}. Install evalstand, with its `dask` extra, for the worker's Python.")
        elif kind == "exited" and lane.state == "loading":
            self._refuse(lane, f"Its process ended with code {detail} while it loaded. See the worker's log.")
        else:  # a second start is of a worker that came back at the same address
            self._lose(lane, f"ended with code {detail}" if kind == "exited" else "was lost")

    def _on_message(self, lane: Lane, word: str, details: list[Any]) -> None:
        hearing = self._hearing
        if word == "attempt":
            done = hearing.attempt(details)
            if self._dealer and done.attempt.slot in lane.held:
                lane.held.remove(done.attempt.slot)
                lane.lately += 1
                self._dealer.record(done._replace(fatal=done.fatal and self._with_hint(done.fatal)))
        elif word == "ready":
            lane.state, self._has_had_a_guest = "ready", True
        elif word == "refused":
            self._refuse(lane, details[0])
        elif word == "ended":
            theirs, lane.has_calls_in_flight = ExecutionReport._make(details[0]), details[1]
            theirs = theirs._replace(fatal=theirs.fatal and self._with_hint(theirs.fatal))
            self._ended = ExecutionReport._make(old or new for old, new in zip(self._ended, theirs, strict=True))
            lane.has_begun, lane.held = False, set()
        elif word == "sources":
            hearing.sources(*details)
        elif word == "calls":
            hearing.calls(lane.name, *details)
        elif answer := hearing.keeper.serve(word, details):
            self._send(lane, "answer", *answer)

    def _refuse(self, lane: Lane, why: str) -> None:
        """Its thread is not offered again, since the same would happen."""
        self._drop(lane)
        if lane.worker not in self._refusals and not self._is_closed:
            self._refusals[lane.worker] = f"{self._named(lane)} cannot run this. {self._with_hint(why)}"
            self._workspace.policy.warn(f"Going on without one worker: {self._refusals[lane.worker]}")

    def _lose(self, lane: Lane, how: str) -> None:
        if lane.held and not self._is_closed:
            self._workspace.policy.warn(
                f"A process of {self._named(lane)} {how}, with {len(lane.held):,} unfinished. Those are executed "
                "again, and what they had spent is in no total."
            )
        self._drop(lane)
        if not self._is_closed:
            self._link.replace(lane.name)

    def _drop(self, lane: Lane) -> None:
        del self._lanes[lane.name]
        self._hearing.calls(lane.name, [], [], [])
        if self._dealer:
            self._dealer.take_back(lane.held)

    def _named(self, lane: Lane) -> str:
        return "the local worker" if lane.worker.startswith("inproc") else f"the worker at {lane.worker}"

    def _with_hint(self, fault: str) -> str:
        """The likely cause of a fault that only a worker has: something that it was not sent."""
        if isinstance(self._workspace.request.cluster, int):
            return fault
        for name in re.findall(r"\b[A-Z][A-Z\d]*_[A-Z\d_]+\b", fault):
            if name in os.environ and name not in self._variables:
                return f"{fault}\nA worker gets a variable only when it is named: --cluster-env {name}"
        if "FileNotFoundError" in fault:
            return f"{fault}\nA file that is hidden, ignored by Git or outside the project is sent if inputs= names it."
        return fault


def _why_given_up(dealer: Dealer) -> str | None:
    names, queue = [], dealer.queue
    for slot in dealer.given_up:
        position = queue.plan.layout.locate(slot)
        names.append(repr(queue.plan.evals[position.eval_index].case_of(position.slot_in_eval).id))
    if not names:
        return None
    cases = ", ".join(dict.fromkeys(names))
    return f"a worker's process died {MOST_LOSSES} times while it executed case {cases}. See the worker's log."
