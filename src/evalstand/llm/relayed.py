"""Model calls on a cluster's worker. The cache and the cassette stay with the client, which alone writes them."""

import asyncio
import json
from collections.abc import Callable
from concurrent.futures import Future
from itertools import count
from pathlib import Path
from typing import Any

from evalstand.authoring.calls import CallPolicy
from evalstand.base.project import Project
from evalstand.llm.cache import Cache
from evalstand.llm.cassette import Cassette
from evalstand.llm.faults import Fatal
from evalstand.llm.request import with_texts
from evalstand.llm.response import Reply
from evalstand.llm.session import Ask, Session, storing
from evalstand.record.masking import Masker

Say = Callable[..., None]


class _RelayedCache(Cache):
    def __init__(self, project: Project, say: Say) -> None:
        super().__init__(project)
        self._say = say

    def put(self, replies: dict[str, Reply]) -> None:
        self._say("cache_put", json.dumps(replies))


class _RelayedCassette(Cassette):
    """It is read from the worker's copy."""

    def __init__(self, path: Path, project: Project, say: Say) -> None:
        super().__init__(path, project)
        self._say = say

    def put(self, key: str, about: dict[str, Any], reply: Reply) -> None:
        self._remember(key, about, reply)
        self._say("cassette_put", json.dumps([key, about, reply]))


class RelayedSession(Session):
    """The worker's side."""

    _is_cache_far = True

    def __init__(self, policy: CallPolicy, say: Say) -> None:
        super().__init__(policy, is_batch=True)
        self._say, self._numbers = say, count()
        self._asked: dict[int, Future[str | None]] = {}
        self._cache = _RelayedCache(policy.project, say)
        self._cassette = policy.cassette and _RelayedCassette(policy.cassette, policy.project, say)

    async def _cached_later(self, ask: Ask, key: str) -> Reply | None:
        answer = self._asked[number := next(self._numbers)] = Future()
        answer.set_running_or_notify_cancel()  # so that it can still be answered after its caller has been cancelled
        self._say("cache_get", number, key)
        text = await asyncio.wrap_future(answer)
        return self._replayed(ask, Reply(*json.loads(text))) if text else None

    def hear(self, number: int, text: str | None, fault: str | None) -> None:
        if fault:
            self._asked.pop(number).set_exception(Fatal(fault))
        else:
            self._asked.pop(number).set_result(text)


class Keeper:
    """The client's side."""

    def __init__(self, policy: CallPolicy) -> None:
        self._policy, self._masker = policy, Masker()
        self._cache = Cache(policy.project)
        self._cassette = policy.cassette and Cassette(policy.cassette, policy.project)

    def serve(self, word: str, details: list[Any]) -> tuple[int, str | None, str | None] | None:
        """Do what a RelayedSession said. What this gives is for its `hear`."""
        if word == "cache_get":
            number, key = details
            try:
                reply = self._cache.get(key)
            except Fatal as fault:
                return number, None, str(fault)
            return number, json.dumps(reply) if reply else None, None
        given = with_texts(json.loads(details[0]), self._masker.text)
        with storing(self._policy):
            if word == "cache_put":
                self._cache.put({key: Reply(*fields) for key, fields in given.items()})
            elif self._cassette:
                self._cassette.put(given[0], given[1], Reply(*given[2]))
        return None

    def close(self) -> None:
        self._cache.close()
        if self._cassette:
            self._cassette.close()
