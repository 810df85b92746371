"""`Throttle`: the pace of all calls to one address, as `--requests-per-minute` and the provider's refusals set it."""

import asyncio
import time

from evalstand.authoring.calls import CallPolicy

# The gap between the starts of two calls, once the provider has throttled.
_FIRST_GAP_SECONDS = 0.02
_WIDEST_GAP_SECONDS = 5.0
_NEGLIGIBLE_GAP_SECONDS = _FIRST_GAP_SECONDS / 10
_RECOVERY = 0.9  # the share of the gap that is left after a success


class Throttle:
    """Spaces out the calls to one address. It is used only on the background loop.

    One refusal, such as a 429, pauses every call. They resume with a gap between them, which each further refusal
    doubles and each success narrows.
    """

    def __init__(self, policy: CallPolicy) -> None:
        self._policy = policy
        self._queue = asyncio.Lock()  # it is fair, so calls start in the order in which they came
        self._gap = 0.0
        self._cause = ""
        # These three are by `time.monotonic()`.
        self._last_start = 0.0
        self._widened_at = 0.0
        self._resume_at = 0.0

    @property
    def pause_cause(self) -> str:
        """Why calls are paused, or an empty string if they are not."""
        return self._cause if time.monotonic() < self._resume_at else ""

    async def wait_for_turn(self) -> None:
        """Return when the next call may start. A pause that begins meanwhile lengthens the wait."""
        async with self._queue:
            while (seconds := self._next_start() - time.monotonic()) > 0:
                await asyncio.sleep(seconds)
            self._last_start = time.monotonic()

    def pause(self, seconds: float, cause: str, sent_at: float) -> None:
        """Hold back every call for so many seconds, since the provider refused one that was sent at `sent_at`."""
        now = time.monotonic()
        if sent_at > self._widened_at:  # calls that were in flight together are refused together, and count once
            self._gap = min(max(self._gap * 2, _FIRST_GAP_SECONDS), _WIDEST_GAP_SECONDS)
            self._widened_at = now
        self._resume_at = max(self._resume_at, now + seconds)
        self._cause = cause

    def note_success(self) -> None:
        """Narrow the gap, and close it once it is too small to matter."""
        self._gap = self._gap * _RECOVERY if self._gap > _NEGLIGIBLE_GAP_SECONDS else 0.0

    def _next_start(self) -> float:
        per_minute = self._policy.requests_per_minute  # read each time: on a cluster it changes as workers come and go
        users_gap = 60 / per_minute if per_minute else 0.0
        return max(self._resume_at, self._last_start + max(self._gap, users_gap))
