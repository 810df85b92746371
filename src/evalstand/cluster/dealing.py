"""Which lane gets a Run's next slots, and what becomes of those that a lane held when it died."""

import time
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import ceil, exp
from typing import Any, Literal

from evalstand.cluster.wire import unpacker
from evalstand.runner.executor import RecordAttempt
from evalstand.runner.queue import SlotQueue

_AHEAD_SECONDS = 0.1
MOST_LOSSES = 3


@dataclass(eq=False)
class Lane:
    """A guest, as the client knows it."""

    name: str
    worker: str
    state: Literal["offered", "loading", "ready"] = "offered"
    messages: Any = field(default_factory=unpacker)
    held: set[int] = field(default_factory=set)  # dealt to it, and not delivered yet
    has_begun: bool = False  # the current Run, and not ended it
    has_calls_in_flight: bool = False
    lately: float = 0  # about how many it has delivered in the last `_AHEAD_SECONDS`
    counted_at: float = 0


class Dealer:
    """A lane is dealt slots when it has room, from the same queue and under the same budget as in a local Run."""

    def __init__(self, queue: SlotQueue, record: RecordAttempt) -> None:
        self.queue, self.record = queue, record
        self.given_up: list[int] = []
        self._losses = Counter[int]()
        self._suspects: deque[int] = deque()  # each goes to a lane alone, so that it takes no other down with it

    @property
    def has_more(self) -> bool:
        return bool(len(self.queue) or self._suspects)

    def deal(self, lanes: list[Lane]) -> Iterator[tuple[Lane, list[int]]]:
        """A share is kept for each lane that is still loading."""
        queue, plan = self.queue, self.queue.plan
        in_flight = sum(len(lane.held) for lane in lanes)
        most = plan.concurrency if plan.is_concurrency_given else float("inf")
        share = ceil(min(len(queue) + in_flight, most) / max(len(lanes), 1))
        for lane in sorted((each for each in lanes if each.state == "ready"), key=lambda each: len(each.held)):
            room = min(share, plan.concurrency + self._ahead(lane, len(lanes)))
            if any(self._losses[slot] == MOST_LOSSES - 1 for slot in lane.held if self._losses):
                continue
            slots: list[int] = []
            if self._suspects and not len(queue) and not lane.held and in_flight < most:
                slots.append(self._suspects.popleft())
                lane.held.add(slots[-1])
            while len(lane.held) < room and in_flight < most and (slot := queue.take()) is not None:
                slots.append(slot)
                lane.held.add(slots[-1])
                in_flight += 1
            if slots:
                yield lane, slots

    def _ahead(self, lane: Lane, lanes: int) -> int:
        """Quick slots are dealt before there is room, to hide the round trip. Under a budget, each must be allowed."""
        now = time.monotonic()
        lane.lately, lane.counted_at = lane.lately * exp((lane.counted_at - now) / _AHEAD_SECONDS), now
        return 0 if self.queue.plan.budget else min(int(lane.lately), len(self.queue) // (2 * lanes))

    def take_back(self, slots: set[int]) -> None:
        self._losses.update(slots)
        for slot in sorted(slots, reverse=True):
            if self._losses[slot] == MOST_LOSSES:
                self.given_up.append(slot)
                self.queue.give_up(slot)
            elif self._losses[slot] == MOST_LOSSES - 1:
                self._suspects.appendleft(slot)
            else:
                self.queue.give_back([slot])
