"""The slots of one Run that are waiting or in flight. An executor takes from here what the budget allows."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable

from evalstand.record.payloads import UsagePayload
from evalstand.runner.budget import PriceEstimate
from evalstand.runner.plan import RunPlan


class SlotQueue:
    """Hands out a Run's slots, by their numbers in the Run. It is used only on the Workspace's loop."""

    def __init__(self, plan: RunPlan, *, expects_more: bool = False) -> None:
        """With `expects_more`, someone adds slots as the Run goes on, and an empty queue is waited on."""
        self.plan = plan
        self.expects_more = expects_more
        self.in_flight: set[int] = set()
        self.given_up: set[int] = set()
        self.on_change: list[Callable[[], None]] = []  # called when a slot is no longer in flight, and on `close`
        self.in_step_with: list[SlotQueue] = []  # of the Runs beside it, with which it shares its budget evenly
        self._selected = sum(len(each.slots) for each in plan.evals)
        self._waiting: deque[int] = deque()
        self._budget = plan.budget
        self._estimates = [PriceEstimate(each.declared.name) for each in plan.evals]
        self._is_closed = False
        self._changed = asyncio.Event()

    def __len__(self) -> int:
        """Return how many slots are waiting."""
        return len(self._waiting)

    def __bool__(self) -> bool:
        """Return True, so that an empty queue is not taken for none."""
        return True

    def add(self, slots: Iterable[int]) -> None:
        self._waiting.extend(slots)
        self.wake()

    def expect_no_more(self) -> None:
        """Let the Run end once the slots that have been added are done."""
        if self.expects_more:
            self.expects_more = False
            self.wake()

    def withdraw(self, slots: range) -> None:
        """Drop those of some slots that have not been taken."""
        self._waiting = deque(slot for slot in self._waiting if slot not in slots)
        self.wake()

    def close(self) -> None:
        """Let no more slots start. Those in flight go on."""
        self._is_closed = True
        self._announce_change()

    def peek(self) -> int | None:
        """Return the next slot if it may start now. With None, it may yet do so after a `wait`."""
        if self._is_closed or not self._waiting:
            return None
        slot = self._waiting[0]
        if self._budget is None:
            return slot
        kept_back = sum(other._cost_to_reach(self._position) for other in self.in_step_with)
        return slot if self._budget.allows(self._estimate_of(slot), kept_back) else None

    @property
    def _position(self) -> int:
        """How many of its selected slots are carried or have been taken."""
        return self._selected - len(self._waiting)

    def _cost_to_reach(self, position: int) -> float:
        """Return the likely cost of catching up with another Run."""
        behind = min(position - self._position, len(self._waiting))
        if behind <= 0 or self._is_closed or self._budget is None:
            return 0.0
        return behind * self._budget.price_of(self._estimate_of(self._waiting[0]))

    def is_beyond_budgeting(self, slot: int) -> bool:
        """Return whether the calls of a slot's Eval all go unanswered, so that a budget cannot count them."""
        return self._estimate_of(slot).is_hopeless

    def take(self) -> int | None:
        """Return the next slot if it may start now, and count it as in flight."""
        slot = self.peek()
        if slot is not None:
            self.in_flight.add(self._waiting.popleft())
            if self._budget:
                self._budget.reserve(self._estimate_of(slot))
        return slot

    def finish(self, slot: int, usage: UsagePayload | None) -> None:
        """Count a slot as no longer in flight, and charge the budget. One with no result has None for its usage."""
        self.in_flight.remove(slot)
        if self._budget:
            self._budget.release(self._estimate_of(slot), usage)
        self._announce_change()

    def give_back(self, slots: Iterable[int]) -> None:
        """Put slots that were taken, and then lost or never started, at the front again."""
        for slot in reversed(list(slots)):
            self.finish(slot, None)
            self._waiting.appendleft(slot)

    def give_up(self, slot: int) -> None:
        """Note that a slot that was taken will never have a result."""
        self.given_up.add(slot)
        self.finish(slot, None)

    @property
    def is_stopped(self) -> bool:
        """Whether it is closed or the budget is spent, so that even slots that are waiting will never start."""
        return self._is_closed or (self._budget is not None and self._budget.is_spent)

    @property
    def is_busy(self) -> bool:
        """Whether a slot is in flight, or about to be."""
        return bool(self.in_flight or (self._waiting and not self.is_stopped))

    @property
    def is_done(self) -> bool:
        """Whether no slot is in flight, and none will ever start."""
        return not self.in_flight and self._is_exhausted

    async def next_slot(self) -> int | None:
        """Wait until a slot may start and return it, without taking it. Return None if none ever will."""
        while (slot := self.peek()) is None and not self._is_exhausted:
            await self.wait()
        return slot

    async def wait(self) -> None:
        """Wait until something has changed since the last wait: a slot came or ended, or `wake` was called."""
        await self._changed.wait()
        self._changed.clear()

    def wake(self) -> None:
        self._changed.set()

    def _announce_change(self) -> None:
        self.wake()
        for listener in self.on_change:
            listener()

    @property
    def _is_exhausted(self) -> bool:
        return self.is_stopped or not (self._waiting or self.expects_more)

    def _estimate_of(self, slot: int) -> PriceEstimate:
        return self._estimates[self.plan.layout.locate(slot).eval_index]
