"""Model calls on a cluster's worker. The cache and the cassette stay with the client, which alone writes them.

A worker's `RelayedSession` sends these messages, and the client's `StoreServer` carries them out:

    cache_get, number, key                          answered with a `CacheAnswer`
    cache_put, {key: reply} as JSON
    cache_remove, key as JSON
    cassette_put, [key, request, reply] as JSON
"""

import asyncio
import itertools
import json
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from evalstand.authoring.calls import CallPolicy
from evalstand.base.project import Project
from evalstand.llm.errors import Fatal
from evalstand.llm.gateway import Gateway
from evalstand.llm.request import map_strings
from evalstand.llm.response import Reply
from evalstand.llm.stores import Cassette, RecordedRequest, ReplyCache, ReplyStores, warn_if_not_stored
from evalstand.record.masking import Masker

# Sends one message to the client: its kind, then its details.
SendToClient: TypeAlias = Callable[..., None]


class CacheAnswer(NamedTuple):
    """The client's answer to a `cache_get`. Its fields are the arguments of `RelayedSession.receive`."""

    number: int  # of the question
    reply_json: str | None = None  # None if the cache has no such reply
    error: str | None = None  # why the cache cannot be read


class _RelayedCache(ReplyCache):
    """A cache whose writes go to the client."""

    def __init__(self, project: Project, send: SendToClient) -> None:
        super().__init__(project)
        self._send = send

    def put(self, replies: dict[str, Reply]) -> None:
        self._send("cache_put", json.dumps(replies))

    def remove(self, key: str) -> None:
        self._send("cache_remove", json.dumps(key))


class _RelayedCassette(Cassette):
    """A cassette that is read from the worker's copy of the file, and whose writes go to the client."""

    def __init__(self, path: Path, project: Project, send: SendToClient) -> None:
        super().__init__(path, project)
        self._send = send

    def put(self, key: str, request: RecordedRequest, reply: Reply) -> None:
        self._remember(key, request, reply)
        self._send("cassette_put", json.dumps([key, request, reply]))


class _RelayedStores(ReplyStores):
    """Stores that ask the client for each cached reply."""

    is_remote = True

    def __init__(self, policy: CallPolicy, send: SendToClient) -> None:
        cassette = _RelayedCassette(policy.cassette, policy.project, send) if policy.cassette else None
        super().__init__(policy, _RelayedCache(policy.project, send), cassette)
        self.unanswered: dict[int, Future[str | None]] = {}  # by the question's number
        self._numbers = itertools.count()
        self._send = send

    async def _read_cache(self, key: str) -> Reply | None:
        """Ask the client for the cached reply, and wait for its answer."""
        number = next(self._numbers)
        answer = self.unanswered[number] = Future()
        answer.set_running_or_notify_cancel()  # so that it can still be answered after its caller has been cancelled
        self._send("cache_get", number, key)
        reply_json = await asyncio.wrap_future(answer)
        return Reply.from_stored(json.loads(reply_json)) if reply_json else None


class RelayedSession(Gateway):
    """The worker's side: a gateway that calls providers itself, and uses the client's stores."""

    def __init__(self, policy: CallPolicy, send: SendToClient) -> None:
        self._relayed_stores = _RelayedStores(policy, send)
        super().__init__(policy, self._relayed_stores, is_batch=True)

    def receive(self, number: int, reply_json: str | None, error: str | None) -> None:
        """Give the client's `CacheAnswer` to the call that is waiting for it."""
        answer = self._relayed_stores.unanswered.pop(number)
        if error:
            answer.set_exception(Fatal(error))
        else:
            answer.set_result(reply_json)


class StoreServer:
    """The client's side: reads and writes the cache and the cassette for every worker."""

    def __init__(self, policy: CallPolicy) -> None:
        self._policy = policy
        self._masker = Masker()
        self._cache = ReplyCache(policy.project)
        self._cassette = Cassette(policy.cassette, policy.project) if policy.cassette else None

    def serve(self, kind: str, details: list[Any]) -> CacheAnswer | None:
        """Carry out a worker's message, and return the answer to send back, if it needs one."""
        if kind == "cache_get":
            number, key = details
            return self._look_up(number, key)
        # It is masked again, since the client may know secrets that the worker does not.
        payload = map_strings(json.loads(details[0]), self._masker.text)
        with warn_if_not_stored(self._policy):
            if kind == "cache_put":
                self._cache.put({key: Reply.from_stored(stored) for key, stored in payload.items()})
            elif kind == "cache_remove":
                self._cache.remove(payload)
            elif self._cassette:
                key, request, stored = payload
                self._cassette.put(key, request, Reply.from_stored(stored))
        return None

    def _look_up(self, number: int, key: str) -> CacheAnswer:
        try:
            reply = self._cache.get(key)
        except Fatal as error:
            return CacheAnswer(number, error=str(error))
        return CacheAnswer(number, reply_json=json.dumps(reply) if reply else None)

    def close(self) -> None:
        self._cache.close()
        if self._cassette:
            self._cassette.close()
