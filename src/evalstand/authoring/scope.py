"""The Attempt in progress, as the code running inside it finds it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from evalstand.authoring.calls import CallPolicy
from evalstand.models import Score, Trace

if TYPE_CHECKING:
    from evalstand.authoring.checks import Guess
    from evalstand.authoring.evidence import Evidence


class Scope:
    """Collects what one Attempt's task and scorers trace, print, check and attach."""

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
        self.policy = CallPolicy.active
        self.nodes: list[Trace] = []
        self.log: list[str] = []
        self.scorer: str | None = None  # the one that is running; None during the task
        self.is_over = False  # the Attempt is recorded, and what is added now is in no Run
        self.requests: dict[str, int] = {}  # the last occurrence of each request, which is part of its cache key
        self.fatal: str | None = None  # why no later call can succeed either, such as a wrong key
        self.direct_calls = 0  # requests to a model that did not go through `llm`
        self.own_nodes: tuple[str, ...] = ()  # the ids of the nodes that `llm` made
        self.checks: tuple[Score, ...] = ()
        self.guesses: tuple[Guess, ...] = ()  # about tool calls that were not reported; no later Score can be trusted
        self.evidence: Evidence | None = None
        self._first_call_at: float | None = None

    def note_call(self, node: Trace, began: float) -> None:
        self.own_nodes += (node.id,)
        self._first_call_at = self._first_call_at or began

    def excused(self, now: float) -> float:
        """The seconds that its calls have waited for an SDK to be imported, which are ours and not the task's."""
        if self._first_call_at is None or self.policy is None:
            return 0
        return sum(max(min(stop, now) - max(start, self._first_call_at), 0) for start, stop in self.policy.loading)

    @property
    def untraced_calls(self) -> int:
        """The direct calls that no node stands for, from `record_call`, `trace` or OpenTelemetry."""
        if not self.direct_calls:
            return 0
        others = [node for node in self.nodes if node.id not in self.own_nodes]
        reported = [n for n in others if n.kind == "call" or n.input_tokens is not None or n.cost_usd is not None]
        return max(self.direct_calls - len(reported), 0)


current_scope: ContextVar[Scope | None] = ContextVar("evalstand_scope", default=None)
observing = threading.local()


@contextmanager
def unobserved() -> Iterator[None]:
    """What this thread reads in the block is not the user's doing, and is no source of an Eval."""
    before, observing.is_paused = getattr(observing, "is_paused", False), True
    try:
        yield
    finally:
        observing.is_paused = before


def snapshot(value: Any) -> Any:
    """A copy of nested lists, dicts and sets, which user code may go on to change. Other objects are shared."""
    if type(value) not in (list, dict, set):
        return value
    try:
        return _copy(value, {})
    except RecursionError:
        return value


def _copy(value: Any, copies: dict[int, Any]) -> Any:
    kind = type(value)
    if kind is set:
        return set(value)
    if kind is not list and kind is not dict:
        return value
    if (identity := id(value)) in copies:
        return copies[identity]
    copy: Any = kind()
    copies[identity] = copy
    if kind is list:
        copy.extend([_copy(item, copies) for item in value])
    else:
        copy.update({key: _copy(item, copies) for key, item in value.items()})
    return copy
