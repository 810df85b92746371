"""The model calls of one Batch: where each reply comes from, and where it is kept."""

import asyncio
import json
import os
import threading
import time
from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from hashlib import sha256
from typing import Any, NamedTuple

from evalstand.authoring.calls import CallPolicy
from evalstand.base.project import Project, shown
from evalstand.llm import background, collector
from evalstand.llm.cache import Cache
from evalstand.llm.cassette import Cassette
from evalstand.llm.endpoints import Endpoint, OnText
from evalstand.llm.faults import Fatal, LLMError
from evalstand.llm.flights import Flight, Witness
from evalstand.llm.prices import listed_cost, settled_cost, tokens_in
from evalstand.llm.request import Request, with_texts, without_media
from evalstand.llm.response import Reply
from evalstand.llm.throttle import Throttle
from evalstand.record.masking import Masker

_opening = threading.Lock()


class Ask(NamedTuple):
    """A request, and which asking of it this is."""

    request: Request
    repeat: int
    occurrence: int
    bypasses_cache: bool

    def key(self, *, with_address: bool) -> str:
        address = self.request.endpoint + self.request.url_query if with_address else ""
        return sha256(f"{self.request.digest} {self.repeat} {self.occurrence} {address}".encode()).hexdigest()[:32]

    @property
    def cassette_key(self) -> str:
        return self.key(with_address=self.request.names_address)


class _Arrival(NamedTuple):
    flight: Flight
    ask: Ask
    key: str
    outcome: Reply | Exception


@contextmanager
def storing(policy: CallPolicy) -> Iterator[None]:
    """A reply that cannot be stored is still given to its caller."""
    try:
        yield
    except (OSError, Fatal) as error:
        policy.warn(f"Model replies cannot be stored, so they will be paid for again: {error}.")


class Session:
    _outside: "dict[int, Session]" = {}  # noqa: RUF012 - by process, for calls made with no Batch
    _is_cache_far = False  # on another machine, so that no caller's loop may wait for it

    def __init__(self, policy: CallPolicy, *, is_batch: bool) -> None:
        self.policy, self._is_batch = policy, is_batch
        self.occurrences: dict[str, int] = {}  # of the requests made outside any Attempt
        self._cache = Cache(policy.project)
        self._cassette = policy.cassette and Cassette(policy.cassette, policy.project)
        self._masker = Masker()
        self._lock = threading.RLock()
        self.counting = threading.Lock()  # held while a request is given its occurrence
        self._flights: set[Flight] = set()
        self._joinable: dict[str, Flight] = {}
        self._undo = ExitStack()
        self._arrivals: list[_Arrival] = []
        self._endpoints: dict[tuple[str, str, str], Endpoint] = {}
        self._throttles: dict[str, Throttle] = {}
        self._refusals: dict[tuple[str, str, str], Fatal] = {}

    @classmethod
    def of(cls, policy: CallPolicy | None) -> "Session":
        with _opening:
            if policy is None:
                if os.getpid() not in cls._outside:  # an application's own calls are priced, but never replayed
                    project = Project.find()
                    plain = CallPolicy(project, False, False, prices=project.settings().get("prices", {}))
                    cls._outside[os.getpid()] = cls(plain, is_batch=False)
                return cls._outside[os.getpid()]
            if policy.sessions.get(os.getpid()) is None:
                policy.sessions[os.getpid()] = cls(policy, is_batch=True)
            session: Session = policy.sessions[os.getpid()]
            return session

    def obtain(self, ask: Ask, witness: Witness, on_text: OnText | None) -> tuple[Reply | Flight, Flight | None]:
        """A stored reply or a flight that will bring one, and that flight again if this caller started it."""
        policy, key = self.policy, ask.key(with_address=True)
        reads = policy.reads_cache and not ask.bypasses_cache
        with self._lock:
            if policy.is_over:
                raise LLMError("The Run has ended, so no more calls are made.")
            # Each step of SQLite's hands the interpreter to the other thread. While that one is busy, it looks instead.
            looks_later = reads and (self.is_busy or self._is_cache_far)
            if reply := self._recorded(ask, reads) or (reads and not looks_later and self._cached(ask, key)):
                return reply, None
            if policy.offline and not looks_later:
                raise LLMError(self._offline_message(ask))
            if reads and (flight := self._joinable.get(key)):
                flight.callers += 1
                return flight, None
            flight = Flight(ask.request, witness, on_text, policy.waiting)
            self._flights.add(flight)
            if reads:
                self._joinable[key] = flight
        background.soon(
            lambda: setattr(flight, "task", asyncio.ensure_future(self._fly(flight, ask, key, looks_later)))
        )
        return flight, flight

    def leave(self, flight: Flight) -> None:
        """A caller has stopped waiting. What was sent is paid for, so it lands; what was not is dropped."""
        with self._lock:
            flight.callers -= 1
        background.soon(lambda: self._drop_if_unwanted(flight))

    def cost_of(self, request: Request, reply: Reply) -> float | None:
        tokens, name, answered = tokens_in(reply.body.get("usage")), request.body["model"], reply.body.get("model")
        names = [request.model, f"{request.provider.name}/{name}", name, str(answered)]
        if (settled := settled_cost(tokens, names, self.policy.prices)) is not None:
            return settled
        return reply.listed_cost_usd

    def close(self, patience: float | None) -> None:
        """Wait, for so many seconds at most, until the calls in flight have landed where they can be kept."""
        with self._lock:
            flights = list(self._flights)
        if flights:
            for flight in flights:
                background.soon(partial(self._drop_if_unwanted, flight))
            wait([flight.landed for flight in flights], patience if self.policy.writes_cache or self._cassette else 0)
        self._undo.close()
        with self._lock:
            self._cache.close()
            if self._cassette:
                self._cassette.close()

    @property
    def is_busy(self) -> bool:
        return bool(self._flights)

    @property
    def flying(self) -> list[str]:
        with self._lock:
            return list(self._joinable)

    def _recorded(self, ask: Ask, reads: bool) -> Reply | None:
        offline, cassette = self.policy.offline, self._cassette
        # An address from the environment describes the machine, and offline there is no server for it to name.
        reply = cassette and cassette.get(ask.cassette_key, None if offline else ask.request.endpoint)
        return self._unmasked(reply) if reply and (reads or offline) else None

    def _cached(self, ask: Ask, key: str) -> Reply | None:
        with self._lock:
            reply = self._cache.get(key)
            return None if reply is None else self._replayed(ask, reply)

    async def _cached_later(self, ask: Ask, key: str) -> Reply | None:
        return self._cached(ask, key)

    def _replayed(self, ask: Ask, reply: Reply) -> Reply:
        with self._lock:
            self._record(ask, reply)
            return self._unmasked(reply)

    def _offline_message(self, ask: Ask) -> str:
        if not self._cassette and (ask.bypasses_cache or not self.policy.reads_cache):
            return (
                f"Offline, and this request to {ask.request.model} skips the cache, so it can have no reply. "
                "Pass --online, or leave out --no-cache, --rerun and bypass_cache=True."
            )
        where = "the cache"
        if self._cassette:
            where = f"{shown(self._cassette.path)}{'' if self._cassette.path.exists() else ', which does not exist'}"
        return (
            f"Offline, and the reply to this request to {ask.request.model} is not in {where}. "
            "Record it by running with --online."
        )

    def _drop_if_unwanted(self, flight: Flight) -> None:
        with self._lock:
            if flight.task and not flight.is_sending and (not flight.callers or self.policy.is_over):
                self._joinable = {key: each for key, each in self._joinable.items() if each is not flight}
                flight.task.get_loop().call_soon(flight.task.cancel)  # after its first step, so that it can land

    async def _fly(self, flight: Flight, ask: Ask, key: str, looks_first: bool) -> None:
        outcome: Reply | Exception
        try:
            cached = await self._cached_later(ask, key) if looks_first else None
            if not cached and self.policy.offline:
                raise LLMError(self._offline_message(ask))
            if not cached and self._joinable.get(key) is flight and key in self.policy.flying_elsewhere:
                cached = await self._landed_elsewhere(ask, key)
            flight.was_cached = cached is not None
            outcome = cached or await self._bought(flight)
        except asyncio.CancelledError:
            outcome = LLMError("The call was given up before it was sent.")
        except Exception as raised:
            outcome = raised
        if not self._arrivals:
            asyncio.get_running_loop().call_soon(self._land)
        self._arrivals.append(_Arrival(flight, ask, key, outcome))

    async def _landed_elsewhere(self, ask: Ask, key: str) -> Reply | None:
        """A cycle of `watch` that was cut short has paid for this reply. None if its process ends without it."""
        with suppress(OSError):
            while (reply := self._cached(ask, key)) is None:
                os.kill(self.policy.flying_elsewhere[key], 0)
                await asyncio.sleep(0.02)
            return reply
        return self._cached(ask, key)

    async def _bought(self, flight: Flight) -> Reply:
        request = flight.request
        access = (request.base_url, request.api_key, request.model)

        def check() -> None:
            if refusal := self._refusals.get(access):
                raise Fatal(str(refusal), refusal.status_code)
            if not flight.callers or self.policy.is_over:
                raise asyncio.CancelledError

        request.require_access()
        try:
            check()
            reply = await flight.fly(self._endpoint(request), check)
        except Fatal as refusal:
            if self._is_batch:
                self._refusals[access] = refusal
            raise
        names = [str(reply.body.get("model")), request.body["model"]]
        cost = listed_cost(tokens_in(reply.body.get("usage")), names, request.provider.price_id)
        return reply._replace(listed_cost_usd=cost)

    def _land(self) -> None:
        """The replies of one turn of the loop are stored in one commit, before any caller has its own."""
        arrivals, self._arrivals = self._arrivals, []
        with self._lock:
            for_cache = {}
            for flight, ask, key, outcome in arrivals:
                if isinstance(outcome, Reply) and not flight.was_cached:
                    self._record(ask, outcome)
                    if self.policy.writes_cache and not ask.bypasses_cache:
                        for_cache[key] = outcome._replace(body=self._masked(outcome.body))
                self._flights.discard(flight)
                if self._joinable.get(key) is flight:
                    del self._joinable[key]
            if for_cache:
                with storing(self.policy):
                    self._cache.put(for_cache)
        for flight, _, _, outcome in arrivals:
            if isinstance(outcome, Reply):
                flight.landed.set_result(outcome)
            else:
                flight.landed.set_exception(outcome)

    def _endpoint(self, request: Request) -> Endpoint:
        key = (request.provider.name, request.base_url, request.api_key)
        if key not in self._endpoints:
            throttle = self._throttles.setdefault(request.base_url or request.provider.name, Throttle(self.policy))
            self.policy.loading.append(loading := [time.perf_counter(), float("inf")])
            try:
                with collector.setting_aside(self._undo) if self._is_batch else nullcontext():
                    self._endpoints[key] = Endpoint(request, throttle)
            finally:
                loading[1] = time.perf_counter()
        return self._endpoints[key]

    def _record(self, ask: Ask, reply: Reply) -> None:
        if self._cassette:
            request = ask.request
            asked = {name: value for name, value in without_media(request.body).items() if name != "model"}
            about = {"model": request.model, "request": asked, "repeat": ask.repeat, "occurrence": ask.occurrence}
            about = self._masked(about | {"endpoint": request.endpoint})
            with storing(self.policy):
                self._cassette.put(ask.cassette_key, about, reply._replace(body=self._masked(reply.body)))

    def _masked(self, data: Any) -> Any:
        self._masker.refresh()
        if not self._masker.finds_any(json.dumps(data).encode()):
            return data
        return with_texts(data, self._masker.text)

    def _unmasked(self, reply: Reply) -> Reply:
        """A scorer must get the text that it got the first time."""
        self._masker.refresh()
        return reply._replace(body=with_texts(reply.body, self._masker.restored))
