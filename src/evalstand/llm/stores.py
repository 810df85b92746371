"""Where replies are kept: the cache, a cassette, and the rules for reading and writing the two together.

Caches and cassettes outlive the version that wrote them, so their formats must not change.
"""

import asyncio
import json
import os
import sqlite3
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NotRequired, TypedDict, TypeGuard, TypeVar

from evalstand.authoring.calls import CallPolicy
from evalstand.base.errors import UsageError
from evalstand.base.files import read_text, shown, write_atomically
from evalstand.base.project import Project
from evalstand.llm.errors import Fatal, LLMError
from evalstand.llm.keys import KeyedRequest
from evalstand.llm.prices import as_amount
from evalstand.llm.request import map_strings, without_media
from evalstand.llm.response import JsonObject, Reply, is_completion
from evalstand.record.masking import Masker

_Data = TypeVar("_Data")

_BUSY_SECONDS = 30  # how long SQLite waits for another process's write
_POLL_SECONDS = 0.02  # between look-ups of a reply that another process is waiting for


class ReplyCache:
    """Replies in an SQLite file, which several processes may share. The first write creates the file.

    Only one thread at a time may use an instance.
    """

    def __init__(self, project: Project) -> None:
        self.path = project.cache / "replies.sqlite"
        self._project = project
        self._connection: sqlite3.Connection | None = None

    def get(self, key: str) -> Reply | None:
        """Return the reply with this key, if there is one.

        An unreadable cache stops the Run, since going on would pay for every call again without being asked to.
        """
        if self._connection is None and not self.path.exists():
            return None
        try:
            row = self._connect().execute("SELECT reply FROM replies WHERE key = ?", (key,)).fetchone()
            return Reply.from_stored(json.loads(row[0])) if row else None
        except (sqlite3.Error, OSError, ValueError) as error:
            raise Fatal(
                f"The cache {shown(self.path)} cannot be read: {error}. Remove it with `evalstand clean --cache`, "
                "or pass --no-cache."
            ) from None

    def put(self, replies: dict[str, Reply]) -> None:
        """Write these replies, by key, in one commit."""
        rows = [(key, json.dumps(reply)) for key, reply in replies.items()]
        self._write("INSERT OR REPLACE INTO replies VALUES (?, ?)", rows)

    def remove(self, key: str) -> None:
        self._write("DELETE FROM replies WHERE key = ?", [(key,)])

    def _write(self, statement: str, rows: Iterable[tuple[str, ...]]) -> None:
        try:
            with self._connect() as connection:
                connection.executemany(statement, rows)
        except sqlite3.Error as error:
            raise OSError(str(error)) from None

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _connect(self) -> sqlite3.Connection:
        """Return the connection. The first use opens it, and creates the file and its table."""
        if self._connection is None:
            from filelock import FileLock

            self._project.make_home()
            self.path.parent.mkdir(exist_ok=True)
            with FileLock(self.path.with_suffix(".lock")):  # SQLite does not wait its turn to change the journal mode
                connection = sqlite3.connect(
                    self.path, timeout=_BUSY_SECONDS, isolation_level="IMMEDIATE", check_same_thread=False
                )
                connection.execute("PRAGMA journal_mode = WAL")
                connection.execute("PRAGMA synchronous = NORMAL")
                connection.execute("CREATE TABLE IF NOT EXISTS replies (key TEXT PRIMARY KEY, reply TEXT NOT NULL)")
            self._connection = connection
        return self._connection


class RecordedRequest(TypedDict):
    """The start of a cassette's line. It says what was asked, so that the lines sort and read well in a diff."""

    model: str
    request: JsonObject  # the body, without the model or any inline media
    repeat: int
    occurrence: int
    endpoint: str


class CassetteEntry(RecordedRequest):
    """One line of a cassette. People edit these files, so a reader relies only on `key` and `reply` being there."""

    key: str
    reply: JsonObject
    latency_ms: float | None
    listed_cost_usd: NotRequired[float]
    pieces: NotRequired[list[int]]


class Cassette:
    """Replies in a JSON Lines file for Git: appended as they come, and sorted at the end of the Batch.

    Only one thread at a time may use an instance.
    """

    def __init__(self, path: Path, project: Project) -> None:
        self.path = path
        self._project = project
        self._entries: dict[str, CassetteEntry] | None = None  # read on first use
        self._was_written = False

    def get(self, key: str, endpoint: str | None) -> Reply | None:
        """Return the reply with this key, if it came from this endpoint. With None, any endpoint will do."""
        entry = self._loaded().get(key)
        if entry is None or (endpoint is not None and endpoint != entry.get("endpoint")):
            return None
        return Reply(
            body=entry["reply"],
            latency_ms=as_amount(entry.get("latency_ms")),
            listed_cost_usd=entry.get("listed_cost_usd"),
            pieces=entry.get("pieces"),
        )

    def put(self, key: str, request: RecordedRequest, reply: Reply) -> None:
        """Add a reply, or replace the one with this key.

        The first one rewrites the file, which an editor may have left in another encoding or with no last line break.
        """
        entry = self._remember(key, request, reply)
        with self._locked():
            if self._was_written:
                with self.path.open("ab") as file:
                    file.write(_encode_line(entry))
            else:
                self._rewrite(self._read() | {key: entry})
        self._was_written = True

    def close(self) -> None:
        """Sort the file, if it was written to. It is read again first, to keep what other processes have added."""
        if self._was_written:
            with self._locked():
                self._rewrite(self._read())

    def _remember(self, key: str, request: RecordedRequest, reply: Reply) -> CassetteEntry:
        """Make the entry for a reply, and add it to those in memory."""
        entry = CassetteEntry(
            model=request["model"],
            request=request["request"],
            repeat=request["repeat"],
            occurrence=request["occurrence"],
            endpoint=request["endpoint"],
            key=key,
            reply=reply.body,
            latency_ms=reply.latency_ms,
        )
        if reply.listed_cost_usd is not None:
            entry["listed_cost_usd"] = reply.listed_cost_usd
        if reply.pieces is not None:
            entry["pieces"] = reply.pieces
        self._loaded()[key] = entry
        return entry

    def _loaded(self) -> dict[str, CassetteEntry]:
        if self._entries is None:
            self._entries = self._read()
        return self._entries

    @contextmanager
    def _locked(self) -> Iterator[None]:
        from filelock import FileLock

        self._project.make_home()
        with FileLock(self._project.cache / "cassette.lock"):
            yield

    def _rewrite(self, entries: dict[str, CassetteEntry]) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        lines = sorted(map(_encode_line, entries.values()))
        write_atomically(self.path, lines, partial=self.path.with_name(f".{self.path.name}.partial"))

    def _read(self) -> dict[str, CassetteEntry]:
        """Return the file's entries by key. Of two lines with one key, the later one wins."""
        try:
            text = read_text(self.path) if self.path.exists() else ""
        except (UsageError, OSError) as error:
            raise Fatal(f"The cassette cannot be read: {error}") from None
        # `splitlines` would also split at characters such as U+2028, which may stand inside a JSON string.
        lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
        entries = (self._parse_line(line, number) for number, line in enumerate(lines, 1) if line.strip())
        return {entry["key"]: entry for entry in entries}

    def _parse_line(self, line: str, number: int) -> CassetteEntry:
        """Return the entry on this line, or stop the Run with advice on how to fix the file."""
        with suppress(ValueError):
            entry = json.loads(line)
            if _is_entry(entry):
                return entry
        is_conflict = line.startswith(("<<<<<<<", "=======", ">>>>>>>"))
        remedy = "Remove Git's conflict marks, and keep both sides" if is_conflict else "Fix that line or remove it"
        raise Fatal(f"{shown(self.path)} line {number} is not a recorded reply: {line[:40]!r}. {remedy}.")


def _is_entry(data: Any) -> TypeGuard[CassetteEntry]:
    if not isinstance(data, dict) or not isinstance(data.get("key"), str) or not isinstance(data.get("reply"), dict):
        return False
    reply = data["reply"]
    was_intercepted = isinstance(reply.get("body"), dict) or isinstance(reply.get("stream"), str)
    return was_intercepted or is_completion(reply)


def _encode_line(entry: CassetteEntry) -> bytes:
    # A lone surrogate has no UTF-8 form, and `backslashreplace` writes it as JSON's own escape.
    return json.dumps(entry, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"


@contextmanager
def warn_if_not_stored(policy: CallPolicy) -> Iterator[None]:
    """Turn a failure to store a reply into a warning, so that the reply still reaches its caller."""
    try:
        yield
    except (OSError, Fatal) as error:
        policy.warn(f"Model replies cannot be stored, so they will be paid for again: {error}.")


class ReplyStores:
    """The cache and the cassette of one Batch, used as its policy says. Any thread may use an instance.

    Secrets are masked in what is stored and restored in what is read, so that a scorer gets the same text both times.
    """

    is_remote = False  # whether the cache is on another machine, so that only `_read_cache` can read it

    def __init__(self, policy: CallPolicy, cache: ReplyCache, cassette: Cassette | None) -> None:
        self._policy = policy
        self._cache = cache
        self._cassette = cassette
        self._masker = Masker()
        self._retry_keys: set[str] = set()  # those that this Batch has used, and that no other retry may
        self._lock = threading.RLock()

    @staticmethod
    def local(policy: CallPolicy) -> "ReplyStores":
        """Return the stores in the project's own files."""
        cassette = Cassette(policy.cassette, policy.project) if policy.cassette else None
        return ReplyStores(policy, ReplyCache(policy.project), cassette)

    @property
    def keeps_replies(self) -> bool:
        return self._policy.writes_cache or self._cassette is not None

    def may_reuse(self, keyed: KeyedRequest) -> bool:
        """Whether this request may be answered with a reply to an earlier one."""
        return self._policy.reads_cache and not keyed.bypasses_cache

    def from_cassette(self, keyed: KeyedRequest) -> Reply | None:
        """Return the recorded reply, if any. Offline, it also answers a request that asked for a new one."""
        if self._cassette is None:
            return None
        offline = self._policy.offline
        # An address from the environment describes the machine, and offline there is no server for it to name.
        endpoint = None if offline else keyed.request.endpoint
        with self._lock:
            # It is read even if the reply will not be used, so that a broken file is found before anything is paid for.
            reply = self._cassette.get(keyed.cassette_key, endpoint)
            if reply is not None and (offline or self.may_reuse(keyed)):
                return self._unmasked(reply)
        return None

    def from_cache(self, keyed: KeyedRequest) -> Reply | None:
        """Return the cached reply, if any."""
        with self._lock:
            reply = self._cache.get(keyed.cache_key)
            return None if reply is None else self._reuse(keyed, reply)

    async def fetch_from_cache(self, keyed: KeyedRequest) -> Reply | None:
        """Do as `from_cache` does, from the background loop, where a remote cache can be waited for."""
        reply = await self._read_cache(keyed.cache_key)
        return None if reply is None else self._reuse(keyed, reply)

    async def prepare_retry(self, keyed: KeyedRequest) -> Reply | None:
        """Protect the reply that a case failed with from the one that `--rerun failed` is about to ask for.

        If the new reply replaced it, retrying would keep only the lucky replies, and raise the score of every later
        Run. The new one is in the Record once its Attempt is. Until then the cache holds it apart, so this returns the
        reply, if any, that an interrupted retry has paid for.
        """
        if self._cassette:
            with self._lock:
                keyed.keeps_first_reply = self._cassette.get(keyed.cassette_key, keyed.request.endpoint) is not None
        if not self._caches(keyed):
            return None
        if not keyed.keeps_first_reply:
            keyed.keeps_first_reply = await self.fetch_from_cache(keyed) is not None
        if keyed.retry_key in self._retry_keys:
            return None
        self._retry_keys.add(keyed.retry_key)
        reply = await self._read_cache(keyed.retry_key)
        if reply is None:
            return None
        return self._unmasked(reply)

    def release_retry(self, keyed: KeyedRequest) -> None:
        """Drop the reply that was held apart for a retry."""
        if self._caches(keyed):
            with self._lock, warn_if_not_stored(self._policy):
                self._cache.remove(keyed.retry_key)

    async def wait_for_other_process(self, keyed: KeyedRequest) -> Reply | None:
        """Wait until the process that has paid for this reply caches it. Return None if that process ends first.

        This happens under `watch`, when a cycle is cut short with calls in flight and the next one makes them again.
        """
        with suppress(OSError):
            while (reply := self.from_cache(keyed)) is None:
                os.kill(self._policy.in_flight_elsewhere[keyed.cache_key], 0)  # only raises if the process is gone
                await asyncio.sleep(_POLL_SECONDS)
            return reply
        return self.from_cache(keyed)  # it may have been stored just before the process ended

    def save(self, replies: Iterable[tuple[KeyedRequest, Reply]]) -> None:
        """Store new replies in the cassette, and in the cache with one commit."""
        with self._lock:
            for_cache: dict[str, Reply] = {}
            for keyed, reply in replies:
                keys = [keyed.retry_key] if self._policy.retries_failures else []
                if not keyed.keeps_first_reply:
                    self._record(keyed, reply)
                    keys.append(keyed.cache_key)
                if self._caches(keyed):
                    for_cache |= dict.fromkeys(keys, reply._replace(body=self._masked(reply.body)))
            if for_cache:
                with warn_if_not_stored(self._policy):
                    self._cache.put(for_cache)

    def offline_error(self, keyed: KeyedRequest) -> LLMError:
        """Return the error for a request that has no stored reply and may not be sent."""
        model = keyed.request.model
        if self._cassette:
            where = shown(self._cassette.path)
            if not self._cassette.path.exists():
                where += ", which does not exist"
        elif self.may_reuse(keyed):
            where = "the cache"
        else:
            return LLMError(
                f"Offline, and this request to {model} skips the cache, so it can have no reply. "
                "Pass --online, or leave out --no-cache, --rerun and bypass_cache=True."
            )
        return LLMError(
            f"Offline, and the reply to this request to {model} is not in {where}. Record it by running with --online."
        )

    def close(self) -> None:
        with self._lock:
            self._cache.close()
            if self._cassette:
                self._cassette.close()

    def _caches(self, keyed: KeyedRequest) -> bool:
        return self._policy.writes_cache and not keyed.bypasses_cache

    async def _read_cache(self, key: str) -> Reply | None:
        """Return the cache's entry for a key, still masked."""
        with self._lock:
            return self._cache.get(key)

    def _reuse(self, keyed: KeyedRequest, cached: Reply) -> Reply:
        """Return a cached reply for its caller, and copy it to the cassette, which did not have it."""
        with self._lock:
            self._record(keyed, cached)
            return self._unmasked(cached)

    def _record(self, keyed: KeyedRequest, reply: Reply) -> None:
        """Write a reply to the cassette, if there is one."""
        if self._cassette is None:
            return
        request = keyed.request
        recorded = RecordedRequest(
            model=request.model,
            request={name: value for name, value in without_media(request.body).items() if name != "model"},
            repeat=keyed.repeat,
            occurrence=keyed.occurrence,
            endpoint=request.endpoint,
        )
        masked_reply = reply._replace(body=self._masked(reply.body))
        with warn_if_not_stored(self._policy):
            self._cassette.put(keyed.cassette_key, self._masked(recorded), masked_reply)

    def _masked(self, data: _Data) -> _Data:
        self._masker.refresh()
        if not self._masker.finds_any(json.dumps(data).encode()):  # the usual case, and quicker than a walk
            return data
        masked: _Data = map_strings(data, self._masker.text)
        return masked

    def _unmasked(self, reply: Reply) -> Reply:
        self._masker.refresh()
        return reply._replace(body=map_strings(reply.body, self._masker.restored))
