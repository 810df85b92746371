"""Model calls on a cluster's worker. The cache and the cassette stay with the client, which alone writes them.

A worker's `RelayedSession` sends a `StoreRequest` for each use of them, and the client's `StoreServer` carries it out.
"""

import asyncio
import itertools
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import NamedTuple, TypeAlias

from evalstand.authoring.calls import CallPolicy
from evalstand.base.project import Project
from evalstand.llm.errors import Fatal
from evalstand.llm.gateway import Gateway
from evalstand.llm.request import map_strings
from evalstand.llm.response import Reply
from evalstand.llm.stores import Cassette, RecordedRequest, ReplyCache, ReplyStores, warn_if_not_stored
from evalstand.record.masking import Masker


class CacheGet(NamedTuple):
    """Look a reply up. The client answers with a `CacheAnswer`."""

    number: int  # of the question
    key: str


class CacheAnswer(NamedTuple):
    """The client's answer to a `CacheGet`."""

    number: int
    reply: Reply | None = None  # None if the cache has no such reply
    error: str | None = None  # why the cache cannot be read


class CachePut(NamedTuple):
    """Store these replies, by their keys."""

    replies: dict[str, Reply]


class CacheRemove(NamedTuple):
    """Drop a reply."""

    key: str


class CassettePut(NamedTuple):
    """Record a reply."""

    key: str
    request: RecordedRequest
    reply: Reply


StoreRequest: TypeAlias = CacheGet | CachePut | CacheRemove | CassettePut
SendToClient: TypeAlias = Callable[[StoreRequest], None]


class _RelayedCache(ReplyCache):
    """A cache whose writes go to the client."""

    def __init__(self, project: Project, send: SendToClient) -> None:
        super().__init__(project)
        self._send = send

    def put(self, replies: dict[str, Reply]) -> None:
        self._send(CachePut(replies))

    def remove(self, key: str) -> None:
        self._send(CacheRemove(key))


class _RelayedCassette(Cassette):
    """A cassette that is read from the worker's copy of the file, and whose writes go to the client."""

    def __init__(self, path: Path, project: Project, send: SendToClient) -> None:
        super().__init__(path, project)
        self._send = send

    def put(self, key: str, request: RecordedRequest, reply: Reply) -> None:
        self._remember(key, request, reply)
        self._send(CassettePut(key, request, reply))


class _RelayedStores(ReplyStores):
    """Stores that ask the client for each cached reply."""

    is_remote = True

    def __init__(self, policy: CallPolicy, send: SendToClient) -> None:
        cassette = _RelayedCassette(policy.cassette, policy.project, send) if policy.cassette else None
        super().__init__(policy, _RelayedCache(policy.project, send), cassette)
        self.unanswered: dict[int, Future[Reply | None]] = {}  # by the question's number
        self._numbers = itertools.count()
        self._send = send

    async def _read_cache(self, key: str) -> Reply | None:
        """Ask the client for the cached reply, and wait for its answer."""
        number = next(self._numbers)
        answer = self.unanswered[number] = Future()
        answer.set_running_or_notify_cancel()  # so that it can still be answered after its caller has been cancelled
        self._send(CacheGet(number, key))
        return await asyncio.wrap_future(answer)


class RelayedSession(Gateway):
    """The worker's side: a gateway that calls providers itself, and uses the client's stores."""

    def __init__(self, policy: CallPolicy, send: SendToClient) -> None:
        self._relayed_stores = _RelayedStores(policy, send)
        super().__init__(policy, self._relayed_stores, is_batch=True)

    def receive(self, answer: CacheAnswer) -> None:
        """Give the client's answer to the call that is waiting for it."""
        waiting = self._relayed_stores.unanswered.pop(answer.number)
        if answer.error:
            waiting.set_exception(Fatal(answer.error))
        else:
            waiting.set_result(answer.reply)


class StoreServer:
    """The client's side: reads and writes the cache and the cassette for every worker."""

    def __init__(self, policy: CallPolicy) -> None:
        self._policy = policy
        self._masker = Masker()
        self._cache = ReplyCache(policy.project)
        self._cassette = Cassette(policy.cassette, policy.project) if policy.cassette else None

    def serve(self, request: StoreRequest) -> CacheAnswer | None:
        """Carry out a worker's request, and return the answer to send back, if it needs one."""
        if isinstance(request, CacheGet):
            return self._look_up(request)
        with warn_if_not_stored(self._policy):
            if isinstance(request, CachePut):
                self._cache.put({key: self._masked(reply) for key, reply in request.replies.items()})
            elif isinstance(request, CacheRemove):
                self._cache.remove(request.key)
            elif self._cassette:
                asked = map_strings(request.request, self._masker.text)
                self._cassette.put(request.key, asked, self._masked(request.reply))
        return None

    def _look_up(self, question: CacheGet) -> CacheAnswer:
        try:
            return CacheAnswer(question.number, reply=self._cache.get(question.key))
        except Fatal as error:
            return CacheAnswer(question.number, error=str(error))

    def _masked(self, reply: Reply) -> Reply:
        """Mask a reply again, since the client may know secrets that the worker does not."""
        return reply._replace(body=map_strings(reply.body, self._masker.text))

    def close(self) -> None:
        self._cache.close()
        if self._cassette:
            self._cassette.close()
