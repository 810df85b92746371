"""The pace of all calls to one endpoint."""

import asyncio
import time

from evalstand.authoring.calls import CallPolicy

_FIRST_GAP, _WIDEST_GAP = 0.02, 5.0  # seconds between calls, once the endpoint has throttled
_RECOVERY = 0.9


class Throttle:
    """One refusal pauses every call. They resume spaced out, and each success narrows the gap again."""

    def __init__(self, policy: CallPolicy) -> None:
        self.cause = ""  # of the pause
        self._policy = policy
        self._gap = self._last_start = self._paused_at = self._resume_at = 0.0
        self._queue = asyncio.Lock()

    @property
    def is_paused(self) -> bool:
        return time.monotonic() < self._resume_at

    async def turn(self) -> None:
        async with self._queue:
            while (wait := self._next_start() - time.monotonic()) > 0:
                await asyncio.sleep(wait)
            self._last_start = time.monotonic()

    def _next_start(self) -> float:
        pace = self._policy.requests_per_minute  # on a cluster, it changes as workers come and go
        return max(self._resume_at, self._last_start + max(self._gap, 60 / pace if pace else 0.0))

    def pause(self, seconds: float, cause: str, sent_at: float) -> None:
        now = time.monotonic()
        if sent_at > self._paused_at:  # calls that were in flight together are refused together, and count once
            self._gap, self._paused_at = min(max(self._gap * 2, _FIRST_GAP), _WIDEST_GAP), now
        self._resume_at, self.cause = max(self._resume_at, now + seconds), cause

    def succeeded(self) -> None:
        self._gap = self._gap * _RECOVERY if self._gap > _FIRST_GAP / 10 else 0.0
