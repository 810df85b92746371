"""`Gateway`: the model calls of one Batch, and which of them need a request to the provider.

It knows no format. A call gets a stored reply if there is one, else joins an identical call in flight, else is sent
when its provider's limits allow. A reply is stored before any caller gets it, so that nothing that was paid for is
lost. Its clients are `calling`, for `llm`'s functions, and `intercepted`, for the requests that applications make.
"""

import asyncio
import concurrent.futures
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from difflib import get_close_matches
from functools import partial
from typing import NamedTuple

from evalstand.authoring.calls import CallPolicy, is_own_request
from evalstand.base.project import Project
from evalstand.llm.background import call_in_background
from evalstand.llm.endpoints import EndpointPool
from evalstand.llm.errors import LLMError
from evalstand.llm.keys import GatewayRequest, KeyedRequest
from evalstand.llm.limits import Throttle
from evalstand.llm.pending import PendingCall
from evalstand.llm.providers import PROVIDERS, provider_of
from evalstand.llm.response import Reply
from evalstand.llm.stores import ReplyStores

_opening = threading.Lock()
_gateways_outside_batch: "dict[int, Gateway]" = {}  # by process id


class _FinishedCall(NamedTuple):
    """A call whose reply or error has come, and has not yet been stored or given to its callers."""

    pending: PendingCall
    outcome: Reply | Exception


class Gateway:
    """The calls that one process makes under one `CallPolicy`.

    The public methods may be called from any thread. The private ones run in the background thread.
    """

    def __init__(self, policy: CallPolicy, stores: ReplyStores, *, is_batch: bool) -> None:
        self.policy = policy
        self.occurrences: dict[str, int] = {}  # the last occurrence of each request made outside any Attempt
        self.occurrence_lock = threading.Lock()  # held while any request is given its occurrence
        self._stores = stores
        self.endpoints = EndpointPool(is_batch=is_batch)  # for `llm`'s requests
        self._throttles: dict[tuple[str, str], Throttle] = {}  # by provider and host
        # Held from a look-up until the call is in flight, and from storing a reply until its call no longer is.
        # So a caller finds either the reply or the call, and never pays for it again in between.
        self._lock = threading.RLock()
        self._in_flight: set[PendingCall] = set()
        self._joinable: dict[str, PendingCall] = {}  # those that an identical call may share, by cache key
        self._finished: list[_FinishedCall] = []
        _warn_of_misspelt_limits(policy)

    @staticmethod
    def of(policy: CallPolicy | None) -> "Gateway":
        """Return this process's gateway for a Batch's policy, or for calls outside any Batch. Open it if need be."""
        process_id = os.getpid()
        with _opening:
            if policy is None:
                if process_id not in _gateways_outside_batch:
                    _gateways_outside_batch[process_id] = _open_outside_batch()
                return _gateways_outside_batch[process_id]
            gateway = policy.sessions.get(process_id)
            if not isinstance(gateway, Gateway):
                gateway = policy.sessions[process_id] = Gateway(policy, ReplyStores.local(policy), is_batch=True)
            return gateway

    @property
    def has_calls_in_flight(self) -> bool:
        return bool(self._in_flight)

    @property
    def keys_in_flight(self) -> list[str]:
        with self._lock:
            return list(self._joinable)

    def obtain(
        self,
        keyed: KeyedRequest,
        new_call: Callable[[KeyedRequest], PendingCall],
        blocked_loop: asyncio.AbstractEventLoop | None = None,
    ) -> Reply | PendingCall:
        """Return a stored reply, or the pending call that will bring one: an identical one, or else a new one.

        `blocked_loop` is the event loop that stands still until the reply comes, if a sync call is made on one.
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
            is_urgent = bool(blocked_loop) and any(each.sending_loop is blocked_loop for each in self._in_flight)
            if may_reuse and not is_urgent and keyed.cache_key in self._joinable:
                pending = self._joinable[keyed.cache_key]
                pending.callers += 1
                return pending
            pending = new_call(keyed)
            pending.is_urgent = is_urgent
            self._in_flight.add(pending)
            if may_reuse:
                self._joinable[keyed.cache_key] = pending
        call_in_background(partial(self._start, pending, defers_cache))
        return pending

    def is_recorded(self, keyed: KeyedRequest) -> bool:
        """Whether the cassette, or offline the cache, has a reply that this request would be given."""
        stores = self._stores
        try:
            if stores.from_cassette(keyed) is not None:
                return True
            return self.policy.offline and stores.may_reuse(keyed) and stores.from_cache(keyed) is not None
        except LLMError:  # a store cannot be read, which the call itself then reports
            return False

    def leave(self, pending: PendingCall) -> None:
        """Note that a caller has stopped waiting. A request that was sent is paid for, so only an unsent one stops."""
        with self._lock:
            pending.callers -= 1
        call_in_background(partial(self._cancel_if_unwanted, pending))

    def release_retry(self, keyed: KeyedRequest) -> None:
        """Note that the Attempt which retried this request is recorded, so that another retry gets a new reply."""
        self._stores.release_retry(keyed)

    def close(self, wait_seconds: float | None) -> None:
        """Wait for the calls in flight if their replies can be stored, then close the cache and the cassette."""
        with self._lock:
            in_flight = list(self._in_flight)
        if in_flight:
            for pending in in_flight:
                call_in_background(partial(self._cancel_if_unwanted, pending))
            timeout = wait_seconds if self._stores.keeps_replies else 0
            _finish_sending(in_flight, timeout)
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
        is_own_request.set(True)
        try:
            cached = await stores.fetch_from_cache(keyed) if reads_cache else None
            if cached is None and self.policy.offline:
                raise stores.offline_error(keyed)
            if self.policy.retries_failures:
                cached = await stores.prepare_retry(keyed)
            if cached is None and keyed.cache_key in self.policy.in_flight_elsewhere and self._is_joinable(pending):
                cached = await stores.wait_for_other_process(keyed)
            pending.was_cached = cached is not None
            outcome = cached or await pending.send(self._throttle_for(keyed.request))
        except asyncio.CancelledError:
            outcome = LLMError("The call was given up before it was sent.")
        except Exception as error:
            outcome = error
        if not self._finished:
            asyncio.get_running_loop().call_soon(self._store_and_resolve)
        self._finished.append(_FinishedCall(pending, outcome))

    def _throttle_for(self, request: GatewayRequest) -> Throttle:
        """Return the throttle that all calls to this provider's server share, whatever their keys and clients."""
        key = (request.provider.name, request.host)
        if key not in self._throttles:
            self._throttles[key] = Throttle(self.policy, request.provider.name)
        return self._throttles[key]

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


def _finish_sending(in_flight: list[PendingCall], timeout: float | None) -> None:
    """Run an application's event loop, which has stopped, until the requests that were being sent on it have ended."""
    tasks = [pending.sending_task for pending in in_flight if pending.sending_task]
    for loop in {task.get_loop() for task in tasks}:
        if not loop.is_running() and not loop.is_closed():
            with suppress(SystemExit):  # from a task that the user's code has left
                loop.run_until_complete(asyncio.wait([t for t in tasks if t.get_loop() is loop], timeout=timeout))


def _warn_of_misspelt_limits(policy: CallPolicy) -> None:
    """Warn of limits under a built-in provider's other prefix, or nearly its name. Any other may be litellm's."""
    for name in policy.limits.keys() - PROVIDERS.keys():
        provider, _ = provider_of(f"{name}/")
        for meant in get_close_matches(provider.name.lower(), PROVIDERS, n=1):
            policy.warn(f"[tool.evalstand.limits.{name}] does not limit the provider {meant}. Did you mean that one?")


def _open_outside_batch() -> Gateway:
    """Open the gateway for an application's own calls, which are priced but never stored or replayed."""
    project = Project.find()
    policy = CallPolicy(project, reads_cache=False, writes_cache=False, prices=project.settings().get("prices", {}))
    return Gateway(policy, ReplyStores.local(policy), is_batch=False)
