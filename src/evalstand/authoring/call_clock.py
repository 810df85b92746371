"""`CallClock`: how an Attempt's model calls make its latency differ from the time that has passed.

Waiting for evalstand itself, as for the user's own rate limit, says nothing of the task, and is taken out. A reused
reply comes at once, so the time that it first took is put back, as a second figure. All times are by
`time.perf_counter`.
"""

import math
import threading
from typing import NamedTuple

from evalstand.base.classes import quick_dataclass


@quick_dataclass()
class Wait:
    """A time during which calls waited for evalstand: for one of its limits, or while it imported a library."""

    started: float
    ended: float = math.inf  # until it is over


class CallStart(NamedTuple):
    """When a call began, with the waits taken out."""

    actual: float
    uncached: float  # when it would have begun if no earlier reply had been reused


class CallClock:
    """The timing of one Attempt's model calls. Any thread may use it.

    Calls that are open together are taken to run side by side. Any other call starts when the last of those before it
    would have ended.
    """

    def __init__(self, first_call_at: float) -> None:
        self._first_call_at = first_call_at
        self._lock = threading.Lock()
        self._waits: list[list[Wait]] = []  # each list is someone else's, and may still grow
        self.open_calls = 0
        self._latest_end = -math.inf  # of the calls so far, if no reply had been reused
        self._saved = 0.0  # by reuse, up to the last moment at which no call was open
        self._is_known = True

    def leave_out(self, waits: list[Wait]) -> None:
        """Take these waits out of the latency, and also those that are added to the list later."""
        self._waits.append(waits)

    def waited_seconds(self, since: float, until: float) -> float:
        """Return how much of this time was spent waiting for evalstand. Waits that overlap count once."""
        spans = sorted((wait.started, wait.ended) for waits in self._waits for wait in waits)
        seconds, reached = 0.0, max(since, self._first_call_at)
        for started, ended in spans:
            end = min(ended, until)
            if end > (start := max(started, reached)):
                seconds += end - start
                reached = end
        return seconds

    def begin_call(self, now: float) -> CallStart:
        """Note that one of the task's calls begins. Give the result to `end_call`."""
        actual = now - self.waited_seconds(0, now)
        with self._lock:
            self.open_calls += 1
            return CallStart(actual, uncached=max(actual + self._saved, self._latest_end))

    def end_call(self, start: CallStart, now: float, *, is_reused: bool, first_latency_ms: float | None) -> None:
        """Note that a call has ended. A reused reply counts for as long as it first took, which may be unknown."""
        actual = now - self.waited_seconds(0, now)
        seconds = actual - start.actual
        with self._lock:
            if is_reused and first_latency_ms:
                seconds = first_latency_ms / 1000
            elif is_reused:
                self._is_known = False
            self._latest_end = max(self._latest_end, start.uncached + seconds)
            self.open_calls -= 1
            if not self.open_calls:
                self._saved = self._latest_end - actual

    def uncached_latency_ms(self, latency_ms: float) -> float | None:
        """Return what a latency would have been with no reply reused, or None if that is not known."""
        if not self._is_known or self.open_calls:
            return None
        return round(max(latency_ms + self._saved * 1000, 0), 3)
