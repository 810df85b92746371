"""The Attempt in progress, as any code that runs inside it can find it.

The runner makes a `Scope` for each Attempt and puts it in `current_scope`. That is how a model call, a span or a
`print` deep in the user's code reaches the right Attempt when many run at once, with nothing passed down to it.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import TYPE_CHECKING, NamedTuple

from evalstand.authoring.call_clock import CallClock
from evalstand.authoring.calls import CallPolicy
from evalstand.models import Score, Trace

if TYPE_CHECKING:
    from evalstand.authoring.evidence import Evidence
    from evalstand.authoring.rivals import RivalOutput


class Guess(NamedTuple):
    """A moment when user code asked about tool calls that the agent did not report. `unseen.py` explains it."""

    offsets: dict[FrameType, int]  # each frame on the stack, with the bytecode that it was executing
    reason: str  # the error of a Score that this makes unmeasured
    is_lasting: bool  # Python needed a plain value, as `not` and `if` do, and was given an arbitrary one


class Scope:
    """Collects what one Attempt's task and scorers trace, print, check and attach.

    One is made for every Attempt, so making it must stay cheap. Hence the slots, the empty tuples for what is seldom
    used, and the Evidence that is made on demand.
    """

    __slots__ = (
        "checks",
        "clock",
        "direct_calls",
        "evidence",
        "fatal",
        "guesses",
        "has_threads",
        "intercepted",
        "is_over",
        "log",
        "nodes",
        "offline_requests",
        "own_nodes",
        "policy",
        "reads",
        "repeat",
        "requests",
        "rivals",
        "running_jobs",
        "scorer",
        "when_recorded",
    )

    def __init__(self, repeat: int) -> None:
        self.repeat = repeat
        self.scorer: str | None = None  # the name of the one that is running; None during the task
        self.is_over = False  # the Attempt is recorded, so nothing that is added later reaches a Run
        self.rivals: dict[str, RivalOutput] | None = None  # by Experiment, for scorers that compare with one

        # What goes into the Record.
        self.nodes: list[Trace] = []
        self.log: list[str] = []
        self.checks: tuple[Score, ...] = ()
        self.guesses: tuple[Guess, ...] = ()  # while there are any, no new Score can be trusted
        self.evidence: Evidence | None = None
        self.reads: set[str] | None = None  # the keys of the sources that it has read

        # What `llm` keeps about the Attempt's model calls.
        self.policy = CallPolicy.active
        self.requests: dict[str, int] = {}  # the last occurrence of each request, which is part of its cache key
        self.fatal: str | None = None  # why no later call can succeed either, such as a wrong key
        self.direct_calls = 0  # requests to a model that were seen, but not in a form that the gateway takes
        self.offline_requests = 0  # requests to a model that went out although the Batch is offline
        self.own_nodes: tuple[str, ...] = ()  # the ids of the nodes that `llm` made
        self.intercepted: tuple[Trace, ...] = ()  # those of them that are for the application's own requests
        self.clock: CallClock | None = None  # from the first call on
        self.has_threads = False  # it has started a thread, or given a job to a pool
        self.running_jobs = 0  # of those that it has given to pools
        self.when_recorded: tuple[Callable[[], None], ...] = ()  # `settle_calls` calls these

    def open_evidence(self) -> "Evidence":
        """Return the Attempt's Evidence, and make it if need be. From then on the Attempt is recorded with evidence."""
        if self.evidence is None:
            from evalstand.authoring.evidence import Evidence  # most Batches never need it

            self.evidence = Evidence(current_scorer=lambda: self.scorer)
        return self.evidence

    def start_clock(self) -> CallClock:
        """Return the clock of the Attempt's model calls, and start it if need be."""
        with _noting:
            if self.clock is None:
                self.clock = CallClock(first_call_at=time.perf_counter())
                if self.policy:
                    self.clock.leave_out(self.policy.sdk_imports)
            return self.clock

    def note_own_node(self, node: Trace, *, is_intercepted: bool = False) -> None:
        """Note that `llm` made this node."""
        with _noting:
            self.own_nodes += (node.id,)
            if is_intercepted:
                self.intercepted += (node,)

    def count_job(self, change: int) -> None:
        """Note that a pool has started one of the Attempt's jobs, with 1, or has finished one, with -1."""
        with _noting:
            self.running_jobs += change

    def call_when_recorded(self, callback: Callable[[], None]) -> None:
        with _noting:
            self.when_recorded += (callback,)

    def settle_calls(self) -> int:
        """Complete the trace as the Attempt ends, so that each call counts once.

        Return the number of direct calls that no node from `record_call`, `trace` or OpenTelemetry accounts for.
        """
        for callback in self.when_recorded:
            callback()
        if not self.direct_calls and not self.intercepted:
            return 0
        from evalstand.authoring.reported_calls import count_once

        nodes, own = list(self.nodes), set(self.own_nodes)
        reports = [node for node in nodes if node.id not in own and reports_usage(node)]
        return max(self.direct_calls - len(count_once(self.intercepted, reports, nodes)), 0)


_noting = threading.Lock()  # an Attempt's threads may make calls at once
current_scope: ContextVar[Scope | None] = ContextVar("evalstand_scope", default=None)


def current_policy() -> CallPolicy | None:
    """Return the policy of the Attempt in progress, which may have outlived its Batch, or else that of the Batch."""
    scope = current_scope.get()
    return scope.policy if scope else CallPolicy.active


def note_request_sent() -> None:
    """Count a request that the application has sent to a model, if the Batch is offline and should say so."""
    scope, policy = current_scope.get(), CallPolicy.active
    if policy is None or not policy.offline:
        return
    with _noting:
        if scope is None or scope.is_over:
            policy.stray_offline_requests += 1
        else:
            scope.offline_requests += 1


def reports_usage(node: Trace) -> bool:
    """Return whether a node accounts for a model call: it is one, or it is a span with tokens or a cost."""
    return node.kind == "call" or node.input_tokens is not None or node.cost_usd is not None


# The runner notes each file that user code reads, except in a thread where `observing.is_paused` is true.
observing = threading.local()


@contextmanager
def unobserved() -> Iterator[None]:
    """Keep the files that this thread reads in the block, which are our own business, out of an Eval's sources."""
    was_paused = getattr(observing, "is_paused", False)
    observing.is_paused = True
    try:
        yield
    finally:
        observing.is_paused = was_paused
