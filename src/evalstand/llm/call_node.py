"""`TracedCall`: one model call as its Attempt sees it: its number, its time, and its node in the trace."""

import asyncio
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from evalstand.authoring.calls import CallPolicy
from evalstand.authoring.scope import current_policy, current_scope
from evalstand.authoring.spans import add_node, milliseconds_since, new_node
from evalstand.llm.errors import FailedTry, Fatal
from evalstand.llm.gateway import Gateway
from evalstand.llm.keys import GatewayRequest, KeyedRequest
from evalstand.llm.pending import PendingCall
from evalstand.llm.prices import Tokens, reply_cost
from evalstand.llm.request import without_media
from evalstand.llm.response import Reply, is_completion
from evalstand.models import Trace, describe_error

# The parts of a reply's message that its node shows beside the text.
_TRACED_PARTS = ("reasoning_content", "reasoning", "tool_calls", "refusal")
# How long a stored reply is held back, where the Attempt's `CallClock` could not otherwise see which calls overlap.
OVERLAP_SECONDS = 0.005
_MOST_OVERLAP_WAITS = 20  # for a job in a pool that has yet to make its call, and may never make one


class TracedCall:
    """One call through the gateway, and the node that records it in the trace of the Attempt in progress.

    It ends with `finish` or `fail`. It is also the `RetryListener` of the request that it sends, and records each wait
    and failed try as a child node.
    """

    is_intercepted = False  # the application made the request by itself, and may also report it

    def __init__(self, request: GatewayRequest, *, shows_content: bool = True) -> None:
        """Without `shows_content`, the node holds nothing of what was asked or answered."""
        scope = current_scope.get()
        self.gateway = Gateway.of(current_policy())
        self.scope = scope
        self.blocked_loop: asyncio.AbstractEventLoop | None = None  # set by a sync caller that is on an event loop
        self._request = request
        self._shows_content = shows_content
        self._began = time.perf_counter()
        self._is_stray = scope is None or scope.is_over or self.gateway.policy.is_in_forked_child  # no Attempt has it
        self._keyed: KeyedRequest | None = None
        self._pending: PendingCall | None = None
        self._clock = scope.start_clock() if scope else None
        self.node = self._add_node()
        if scope:
            scope.note_own_node(self.node, is_intercepted=self.is_intercepted)
        self._start = self._clock.begin_call(self._began) if self._clock and self.node.scorer is None else None

    def _add_node(self) -> Trace:
        """Add the call's node to the trace, as it should be recorded if the Attempt ends before the reply comes."""
        node = add_node(
            kind="call",
            name="model call",
            started_at=datetime.now(UTC),
            model=self._request.body["model"],
            error="No whole reply had come when the Attempt ended.",
            metadata={"provider": self._request.provider.name},
        )
        if self._shows_content:
            params: dict[str, Any] = without_media(self._request.body)
            del params["model"]
            # It is set only now, since `add_node` would copy what is already a copy.
            node.input = params.pop("messages" if "messages" in params else "input", None)
            if params:
                node.metadata["params"] = params
        return node

    @property
    def sent(self) -> PendingCall | None:
        """The pending call, if this call started it and so pays for it."""
        return self._pending if self._pending and self._pending.listener is self else None

    def obtain(
        self, new_call: Callable[[KeyedRequest], PendingCall], *, bypass_cache: bool = False
    ) -> Reply | PendingCall:
        """Return a stored reply, or the pending call to wait for. `new_call` makes one, if none can be joined."""
        keyed = self._keyed = self._keyed or self._number(bypass_cache)
        answer = self.gateway.obtain(keyed, new_call, self.blocked_loop)
        if isinstance(answer, PendingCall):
            self._pending = answer
            if self._clock and self.gateway.policy.has_limits:
                self._clock.leave_out(answer.limit_waits)
        return answer

    def _number(self, bypass_cache: bool) -> KeyedRequest:
        """Count this occurrence of the request, and return the request with its keys."""
        counts, digest = self._occurrence_counts(), self._request.digest
        with self.gateway.occurrence_lock:
            occurrence = counts[digest] = counts.get(digest, -1) + 1
        repeat = self.scope.repeat if self.scope else 0
        return KeyedRequest(self._request, repeat, occurrence, bypasses_cache=bypass_cache)

    def _occurrence_counts(self) -> dict[str, int]:
        """Return the last occurrence of each request that this Attempt has made, or the Batch outside any Attempt."""
        if self.scope:
            return self.scope.requests
        if CallPolicy.active:
            return self.gateway.occurrences
        return {}  # with no Batch nothing is cached, so nothing need be counted

    def let_threads_overlap(self) -> None:
        """Before giving a stored reply, let the task's other threads begin the calls that they make beside this one."""
        if not (self._start and self._clock and self.scope and self.scope.has_threads):
            return
        for _ in range(_MOST_OVERLAP_WAITS):
            time.sleep(OVERLAP_SECONDS)
            if self._clock.open_calls >= self.scope.running_jobs:
                return

    def leave(self) -> None:
        """Stop waiting for the pending call, if there is one."""
        if self._pending and not self._pending.future.done():
            self.gateway.leave(self._pending)

    def fail(self, error: BaseException, *, may_be_billed: bool) -> None:
        """Record that the call raised or was cancelled. It stays a call, of unknown cost, only if it may be billed."""
        node, keyed = self.node, self._keyed
        if not may_be_billed:
            node.kind = "span"
            node.name = "failed call"
            node.model = None
            node.metadata["model"] = self._request.model
        if isinstance(error, Exception):
            node.error = describe_error(error)
            # Give the number back, so that a task's own retry has the key that the next Run will ask for first.
            counts = self._occurrence_counts()
            with self.gateway.occurrence_lock:
                if keyed and counts.get(self._request.digest) == keyed.occurrence:
                    counts[self._request.digest] -= 1
        if isinstance(error, Fatal) and self.scope:
            self.scope.fatal = str(error)
        self._stop_clock(is_reused=False, first_latency_ms=None)

    def finish(self, reply: Reply, tokens: Tokens, *, is_reused: bool) -> None:
        """Record a reply in OpenAI's chat format, with its tokens and its cost."""
        node, policy = self.node, self.gateway.policy
        price = reply_cost(self._request, reply, tokens, policy.prices)
        node.error = None
        node.model = str(reply.body.get("model") or node.model)
        node.input_tokens = tokens.input
        node.output_tokens = tokens.output
        if is_completion(reply.body):  # a cassette that someone has edited may hold anything
            self._record_message(reply)
        node.metadata |= tokens.parts
        if is_reused:
            node.name = "cached call"
            node.cached = True
            node.cost_usd = 0.0
            node.uncached_cost_usd = price
        else:
            node.cost_usd = price
            if self._is_stray:
                policy.note_stray_call(price)
        if policy.retries_failures and self.scope and self._keyed:
            self.scope.call_when_recorded(partial(self.gateway.release_retry, self._keyed))
        self._stop_clock(is_reused=is_reused, first_latency_ms=reply.latency_ms)

    def _record_message(self, reply: Reply) -> None:
        self.node.metadata["finish_reason"] = reply.finish_reason
        if self._shows_content:
            message, text = reply.message, reply.text
            other_parts = {name: message[name] for name in _TRACED_PARTS if message.get(name)}
            self.node.output = {"content": text, **other_parts} if other_parts else text

    def _stop_clock(self, *, is_reused: bool, first_latency_ms: float | None) -> None:
        self.node.duration_ms = milliseconds_since(self._began)
        start, self._start = self._start, None
        if self._clock and start:
            self._clock.end_call(start, time.perf_counter(), is_reused=is_reused, first_latency_ms=first_latency_ms)

    def on_wait(self, cause: str, seconds: float) -> None:
        """Add a child node for a wait before a try."""
        self._add_child(f"wait: {cause}", seconds)

    def on_failed_try(self, title: str, failure: FailedTry, seconds: float) -> None:
        """Add a child node for a failed try. One that may be billed counts as a call, so the cost is incomplete."""
        child = self._add_child(f"failed try: {title}", seconds)
        child.error = failure.message
        if failure.may_be_billed:
            child.kind = "call"
            child.model = self.node.model
            child.input_tokens, child.output_tokens = failure.input_tokens, failure.output_tokens

    def _add_child(self, name: str, seconds: float) -> Trace:
        """Add a node for something that has just ended. This runs in the background thread, with no current scope."""
        child = new_node(
            self.node,
            name=name,
            started_at=datetime.now(UTC) - timedelta(seconds=seconds),
            duration_ms=round(seconds * 1000, 3),
            scorer=self.node.scorer,
        )
        if self.scope:
            self.scope.nodes.append(child)
            self.scope.note_own_node(child)
        return child
