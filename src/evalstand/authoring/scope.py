"""The Attempt in progress, as any code that runs inside it can find it.

The runner makes a `Scope` for each Attempt and puts it in `current_scope`. That is how a model call, a span or a
`print` deep in the user's code reaches the right Attempt when many run at once, with nothing passed down to it.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import TYPE_CHECKING, NamedTuple

from evalstand.authoring.calls import CallPolicy
from evalstand.models import Score, Trace

if TYPE_CHECKING:
    from evalstand.authoring.evidence import Evidence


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
        "_first_call_at",
        "checks",
        "direct_calls",
        "evidence",
        "fatal",
        "guesses",
        "is_over",
        "log",
        "nodes",
        "own_nodes",
        "policy",
        "repeat",
        "requests",
        "scorer",
    )

    def __init__(self, repeat: int) -> None:
        self.repeat = repeat
        self.scorer: str | None = None  # the name of the one that is running; None during the task
        self.is_over = False  # the Attempt is recorded, so nothing that is added later reaches a Run

        # What goes into the Record.
        self.nodes: list[Trace] = []
        self.log: list[str] = []
        self.checks: tuple[Score, ...] = ()
        self.guesses: tuple[Guess, ...] = ()  # while there are any, no new Score can be trusted
        self.evidence: Evidence | None = None

        # What `llm` keeps about the Attempt's model calls.
        self.policy = CallPolicy.active
        self.requests: dict[str, int] = {}  # the last occurrence of each request, which is part of its cache key
        self.fatal: str | None = None  # why no later call can succeed either, such as a wrong key
        self.direct_calls = 0  # requests to a model that did not go through `llm`
        self.own_nodes: tuple[str, ...] = ()  # the ids of the nodes that `llm` made
        self._first_call_at: float | None = None

    def open_evidence(self) -> "Evidence":
        """Return the Attempt's Evidence, and make it if need be. From then on the Attempt is recorded with evidence."""
        if self.evidence is None:
            from evalstand.authoring.evidence import Evidence  # most Batches never need it

            self.evidence = Evidence(current_scorer=lambda: self.scorer)
        return self.evidence

    def note_call(self, node: Trace, began: float) -> None:
        """Note that `llm` made this node, for a call that began at this `time.perf_counter`."""
        self.own_nodes += (node.id,)
        self._first_call_at = self._first_call_at or began

    def sdk_import_seconds(self, now: float) -> float:
        """Return how long the Attempt's model calls have waited for an SDK to be imported.

        That time is ours and not the task's, so the runner subtracts it from the latency.
        """
        if self._first_call_at is None or self.policy is None:
            return 0
        overlaps = (min(each.ended, now) - max(each.started, self._first_call_at) for each in self.policy.sdk_imports)
        return sum(overlap for overlap in overlaps if overlap > 0)

    @property
    def untraced_calls(self) -> int:
        """The number of direct calls that no node from `record_call`, `trace` or OpenTelemetry accounts for."""
        if not self.direct_calls:
            return 0
        reported = [node for node in self.nodes if node.id not in self.own_nodes and reports_usage(node)]
        return max(self.direct_calls - len(reported), 0)


current_scope: ContextVar[Scope | None] = ContextVar("evalstand_scope", default=None)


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
