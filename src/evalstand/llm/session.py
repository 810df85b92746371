"""`CallSession`: the model calls of one Batch, and which of them need a request to the provider.

A call gets a stored reply if there is one, else joins an identical call in flight, else starts a request. A reply is
stored before any caller gets it, so that nothing that was paid for is lost.
"""

import asyncio
import concurrent.futures
import os
import threading
from functools import partial
from typing import NamedTuple

from evalstand.authoring.calls import CallPolicy
from evalstand.base.project import Project
from evalstand.llm.background import call_in_background
from evalstand.llm.endpoints import EndpointPool
from evalstand.llm.errors import Fatal, LLMError
from evalstand.llm.prices import with_listed_cost
from evalstand.llm.request import KeyedRequest
from evalstand.llm.response import OnText, Reply
from evalstand.llm.retries import PendingCall, RetryListener
from evalstand.llm.stores import ReplyStores

_opening = threading.Lock()
_sessions_outside_batch: "dict[int, CallSession]" = {}  # by process id


class _FinishedCall(NamedTuple):
    """A call whose reply or error has come, and has not yet been stored or given to its callers."""

    pending: PendingCall
    outcome: Reply | Exception


class CallSession:
    """The calls that one process makes under one `CallPolicy`.

    The public methods may be called from any thread. The private ones run in the background thread.
    """

    def __init__(self, policy: CallPolicy, stores: ReplyStores, *, is_batch: bool) -> None:
        self.policy = policy
        self.occurrences: dict[str, int] = {}  # the last occurrence of each request made outside any Attempt
        self.occurrence_lock = threading.Lock()  # held while any request is given its occurrence
        self._stores = stores
        self._endpoints = EndpointPool(policy, is_batch=is_batch)
        # Held from a look-up until the call is in flight, and from storing a reply until its call no longer is.
        # So a caller finds either the reply or the call, and never pays for it again in between.
        self._lock = threading.RLock()
        self._in_flight: set[PendingCall] = set()
        self._joinable: dict[str, PendingCall] = {}  # those that an identical call may share, by cache key
        self._finished: list[_FinishedCall] = []

    @staticmethod
    def of(policy: CallPolicy | None) -> "CallSession":
        """Return this process's session for a Batch's policy, or for calls outside any Batch. Open it if need be."""
        process_id = os.getpid()
        with _opening:
            if policy is None:
                if process_id not in _sessions_outside_batch:
                    _sessions_outside_batch[process_id] = _open_outside_batch()
                return _sessions_outside_batch[process_id]
            session = policy.sessions.get(process_id)
            if not isinstance(session, CallSession):
                session = policy.sessions[process_id] = CallSession(policy, ReplyStores.local(policy), is_batch=True)
            return session

    @property
    def has_calls_in_flight(self) -> bool:
        return bool(self._in_flight)

    @property
    def keys_in_flight(self) -> list[str]:
        with self._lock:
            return list(self._joinable)

    def obtain(self, keyed: KeyedRequest, listener: RetryListener, on_text: OnText | None) -> Reply | PendingCall:
        """Return a stored reply, or the pending call that will bring one.

        A call that is joined keeps the `listener` and `on_text` of the caller that started it.
        """
        policy, stores = self.policy, self._stores
        may_reuse = stores.may_reuse(keyed)
        with self._lock:
            if policy.is_over:
                raise LLMError("The Run has ended, so no more calls are made.")
            # Tuned: each step in SQLite hands the interpreter to the background thread, so while that thread is busy,
            # it is quicker to let it read the cache. It also does so when the cache is on another machine.
            defers_cache = may_reuse and (self.has_calls_in_flight or stores.is_remote)
            reply = stores.from_cassette(keyed)
            if reply is None and may_reuse and not defers_cache:
                reply = stores.from_cache(keyed)
            if reply is not None:
                return reply
            if policy.offline and not defers_cache:
                raise stores.offline_error(keyed)
            if may_reuse and keyed.cache_key in self._joinable:
                pending = self._joinable[keyed.cache_key]
                pending.callers += 1
                return pending
            pending = PendingCall(keyed, policy, listener, on_text)
            self._in_flight.add(pending)
            if may_reuse:
                self._joinable[keyed.cache_key] = pending
        call_in_background(partial(self._start, pending, defers_cache))
        return pending

    def leave(self, pending: PendingCall) -> None:
        """Note that a caller has stopped waiting. A request that was sent is paid for, so only an unsent one stops."""
        with self._lock:
            pending.callers -= 1
        call_in_background(partial(self._cancel_if_unwanted, pending))

    def close(self, wait_seconds: float | None) -> None:
        """Wait for the calls in flight if their replies can be stored, then close the cache and the cassette."""
        with self._lock:
            in_flight = list(self._in_flight)
        if in_flight:
            for pending in in_flight:
                call_in_background(partial(self._cancel_if_unwanted, pending))
            timeout = wait_seconds if self._stores.keeps_replies else 0
            concurrent.futures.wait([pending.future for pending in in_flight], timeout)
        with self._lock:
            self._stores.close()

    def _start(self, pending: PendingCall, reads_cache: bool) -> None:
        """Start the call's task. With `reads_cache`, it first makes the look-up that `obtain` deferred."""
        pending.task = asyncio.ensure_future(self._run(pending, reads_cache))

    def _cancel_if_unwanted(self, pending: PendingCall) -> None:
        """Cancel a call that nobody waits for, unless its request is being sent and so must be paid for."""
        with self._lock:
            if pending.task and not pending.is_sending and not pending.is_wanted:
                self._stop_joining(pending)
                # Cancelled before its first step, a task would not run at all, and its future would never be resolved.
                pending.task.get_loop().call_soon(pending.task.cancel)

    def _is_joinable(self, pending: PendingCall) -> bool:
        return self._joinable.get(pending.keyed.cache_key) is pending

    def _stop_joining(self, pending: PendingCall) -> None:
        if self._is_joinable(pending):
            del self._joinable[pending.keyed.cache_key]

    async def _run(self, pending: PendingCall, reads_cache: bool) -> None:
        """Get the call's reply or its error, and queue that for `_store_and_resolve`."""
        keyed, stores = pending.keyed, self._stores
        outcome: Reply | Exception
        try:
            cached = await stores.fetch_from_cache(keyed) if reads_cache else None
            if cached is None and self.policy.offline:
                raise stores.offline_error(keyed)
            if cached is None and keyed.cache_key in self.policy.in_flight_elsewhere and self._is_joinable(pending):
                cached = await stores.wait_for_other_process(keyed)
            pending.was_cached = cached is not None
            outcome = cached or await self._send_to_provider(pending)
        except asyncio.CancelledError:
            outcome = LLMError("The call was given up before it was sent.")
        except Exception as error:
            outcome = error
        if not self._finished:
            asyncio.get_running_loop().call_soon(self._store_and_resolve)
        self._finished.append(_FinishedCall(pending, outcome))

    async def _send_to_provider(self, pending: PendingCall) -> Reply:
        """Send the request, with retries, and return the reply with its listed price."""
        request = pending.keyed.request

        def raise_if_stopped() -> None:
            self._endpoints.raise_if_refused(request)
            if not pending.is_wanted:
                raise asyncio.CancelledError

        request.require_access()
        try:
            raise_if_stopped()  # before the endpoint is opened, which may import an SDK
            reply = await pending.send(self._endpoints.get(request), raise_if_stopped)
        except Fatal as refusal:
            self._endpoints.remember_refusal(request, refusal)
            raise
        return with_listed_cost(request, reply)

    def _store_and_resolve(self) -> None:
        """Store the replies that came in one turn of the loop, in one commit, and then wake their callers."""
        finished, self._finished = self._finished, []
        new_replies = [
            (pending.keyed, outcome)
            for pending, outcome in finished
            if isinstance(outcome, Reply) and not pending.was_cached
        ]
        with self._lock:
            self._stores.save(new_replies)
            for pending, _ in finished:
                self._in_flight.discard(pending)
                self._stop_joining(pending)
        for pending, outcome in finished:
            if isinstance(outcome, Reply):
                pending.future.set_result(outcome)
            else:
                pending.future.set_exception(outcome)


def _open_outside_batch() -> CallSession:
    """Open the session for an application's own calls, which are priced but never stored or replayed."""
    project = Project.find()
    policy = CallPolicy(project, reads_cache=False, writes_cache=False, prices=project.settings().get("prices", {}))
    return CallSession(policy, ReplyStores.local(policy), is_batch=False)
