"""`Throttle`: when the next call to one server may start, by the user's limits and the provider's refusals."""

import asyncio
import json
import math
import time
from contextlib import nullcontext, suppress
from typing import NamedTuple

from evalstand.authoring.calls import CallPolicy
from evalstand.llm.keys import GatewayRequest

# The gap between the starts of two calls, once the provider has throttled.
_FIRST_GAP_SECONDS = 0.02
_WIDEST_GAP_SECONDS = 5.0
_NEGLIGIBLE_GAP_SECONDS = _FIRST_GAP_SECONDS / 10
_RECOVERY = 0.9  # the share of the gap that is left after a success
_CHARACTERS_PER_TOKEN = 4


class Permit(NamedTuple):
    """The right to send one request, which is given back to `Throttle.end_turn`."""

    expected_tokens: float


class Throttle:
    """Spaces out the calls to one provider's server. It is used only on the background loop.

    A limit for a minute is spread evenly over it, since providers also enforce theirs over shorter times. A call is
    expected to use as many tokens as those before it did, and the difference is made up once its count is known.

    One refusal, such as a 429, pauses every call. They resume with a gap between them, which each further refusal
    doubles and each success narrows.
    """

    def __init__(self, policy: CallPolicy, provider_name: str) -> None:
        self._policy = policy
        self._limits = policy.limits_of(provider_name)
        self._queue = asyncio.Lock()  # it is fair, so calls start in the order in which they came
        self._turn_ended = asyncio.Event()
        self._in_flight = 0
        self._replies = 0
        self._tokens_used = 0.0  # by those replies
        self._gap = 0.0
        self._cause = ""
        # These four are by `time.monotonic()`.
        self._last_start = -math.inf
        self._widened_at = 0.0
        self._resume_at = 0.0
        self._tokens_free_at = 0.0  # when the limit on tokens has caught up with the calls so far

    @property
    def has_limits(self) -> bool:
        """Whether the user has set any limit for this provider."""
        return bool(self._limits)

    @property
    def pause_cause(self) -> str:
        """Why calls are paused, or an empty string if they are not."""
        return self._cause if time.monotonic() < self._resume_at else ""

    @property
    def must_wait(self) -> bool:
        """Whether a call that came now could not start at once."""
        return self._queue.locked() or self._seconds_to_wait() > 0

    async def wait_for_turn(self, *, is_urgent: bool = False) -> Permit:
        """Return when the next call may start. A pause that begins meanwhile lengthens the wait.

        An urgent call keeps to the pace, but waits for no other call to start or to end.
        """
        async with nullcontext() if is_urgent else self._queue:
            while (seconds := self._seconds_to_pace() if is_urgent else self._seconds_to_wait()) > 0:
                self._turn_ended.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(None if seconds == math.inf else seconds):
                        await self._turn_ended.wait()
            self._last_start = time.monotonic()
            self._in_flight += 1
            turn = Permit(expected_tokens=self._tokens_used / self._replies if self._replies else 0)
            self._tokens_free_at = self._last_start + self._seconds_for(turn.expected_tokens)
            return turn

    def end_turn(self, turn: Permit, *, used_tokens: float | None) -> None:
        """Give a turn back, with the tokens of its request and reply. None means that no reply came."""
        self._in_flight -= 1
        if used_tokens is not None:
            self._replies += 1
            self._tokens_used += used_tokens
        self._tokens_free_at += self._seconds_for((used_tokens or 0) - turn.expected_tokens)
        self._turn_ended.set()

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

    def _seconds_to_wait(self) -> float:
        """Return how long the next call must wait, which is infinity if another call must end first."""
        if self._in_flight >= max(self._limit("calls_in_flight") // 1, 1):
            return math.inf
        if self._in_flight and not self._replies and "tokens_per_minute" in self._limits:
            return math.inf  # nothing is known yet of what a call uses
        return self._seconds_to_pace()

    def _seconds_to_pace(self) -> float:
        gap = max(self._gap, 60 / self._limit("requests_per_minute"))
        return max(self._resume_at, self._last_start + gap, self._tokens_free_at) - time.monotonic()

    def _seconds_for(self, tokens: float) -> float:
        return tokens * 60 / self._limit("tokens_per_minute")

    def _limit(self, name: str) -> float:
        """Return this process's share of a limit. On a cluster that changes as workers come and go."""
        return self._limits.get(name, 1e18) * self._policy.limit_share


def tokens_for_limit(request: GatewayRequest, input_tokens: int | None, output_tokens: int | None) -> float:
    """Return the tokens that a call counts as. Where the provider gave no count, the request's length stands in."""
    if input_tokens is None:
        return len(json.dumps(request.body)) / _CHARACTERS_PER_TOKEN + (output_tokens or 0)
    return input_tokens + (output_tokens or 0)
