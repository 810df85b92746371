"""`/api/live`: the cases of Runs that are under way, as server-sent events."""

import asyncio
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from tornado.iostream import StreamClosedError

from evalstand.record.locks import RunLock, started_here
from evalstand.record.reader import Slot
from evalstand.record.stored import UnreadableRun
from evalstand.report.cases import row_of
from evalstand.results.json_data import json_bytes
from evalstand.results.live import LiveRun
from evalstand.server.guards import Guarded

QUEUE = 1000  # events that wait for one reader
_RECENT = 100  # cases of each Run that a new reader starts with
_POLL_SECONDS, _LIVENESS_SECONDS, _IDLE_SECONDS = 0.1, 2.0, 15.0
_FIELDS = ("case", "eval", "status", "marks", "input", "expected", "output", "score", "latency", "cost", "locator")


def _event(name: str, document: Any) -> bytes:
    return b"event: %s\ndata: %s\n\n" % (name.encode(), json_bytes(document))


class _Reader:
    def __init__(self) -> None:
        self.events: deque[bytes] = deque(maxlen=QUEUE)
        self.lost = 0
        self.woken = asyncio.Event()

    def put(self, events: list[bytes], skipped: int = 0) -> None:
        self.lost += skipped + max(len(self.events) + len(events) - QUEUE, 0)
        self.events.extend(events)
        self.woken.set()

    def take(self) -> bytes:
        told = [_event("lost", {"count": self.lost})] if self.lost else []
        data, self.lost = b"".join([*told, *self.events]), 0
        self.events.clear()
        self.woken.clear()
        return data


class Feed:
    """It follows the segments while anyone is reading, and not otherwise."""

    def __init__(self, record: Path) -> None:
        self._record = record
        self.readers: set[_Reader] = set()
        self._runs: dict[Path, LiveRun] = {}
        self._recent: dict[Path, deque[bytes]] = {}  # each Run's last cases, and then its progress
        self._crashed: set[str] = set()
        self._checked_at = 0.0
        self._snapshot: list[bytes] = []

    def join(self) -> _Reader:
        self.readers.add(reader := _Reader())
        reader.put(self._snapshot)
        return reader

    async def follow(self) -> None:
        while True:
            if self.readers:
                events, skipped = await asyncio.to_thread(self._look)
                self._snapshot = [event for recent in self._recent.values() for event in recent]
                for reader in self.readers if events else ():
                    reader.put(events, skipped)
            else:
                self._runs, self._recent, self._snapshot = {}, {}, []
            await asyncio.sleep(_POLL_SECONDS)

    def _look(self) -> tuple[list[bytes], int]:
        """The new events, and how many cases were passed over because no reader's queue could hold them."""
        folders = self._living()
        events, skipped = [], 0
        for folder in folders - self._runs.keys():
            with suppress(UnreadableRun):
                self._runs[folder] = LiveRun(folder)
        for folder, run in sorted(self._runs.items(), key=lambda each: each[1].header.started_at):
            before, slots = run.progress(), run.finished()
            if before != run.progress() or folder not in self._recent:
                skipped += max(len(slots) - (QUEUE - 100), 0)
                new = [*self._cases(run, slots[-(QUEUE - 100) :]), _event("run", run.progress())]
                recent = self._recent.setdefault(folder, deque([b""], maxlen=_RECENT + 1))
                recent.pop()
                recent.extend(new)
                events += new
            if folder not in folders:
                events.append(_event("end", {"id": run.header.id}))
                del self._runs[folder], self._recent[folder]
        return events, skipped

    def _living(self) -> set[Path]:
        folders = started_here(self._record)
        is_due = time.monotonic() - self._checked_at > _LIVENESS_SECONDS
        self._checked_at = time.monotonic() if is_due else self._checked_at
        locks = {lock for folder, lock in folders.items() if is_due or folder not in self._runs} - self._crashed
        self._crashed.update(lock for lock in locks if not RunLock(self._record, lock).is_held())
        return {folder for folder, lock in folders.items() if lock not in self._crashed}

    def _cases(self, run: LiveRun, slots: list[Slot]) -> Iterator[bytes]:
        for result in run.results(slots):
            row = row_of(result, run.about, [])
            about = {"run": run.header.id, "provisional": True, "case_id": result["case_id"]}
            yield _event("case", about | {name: getattr(row, name) for name in _FIELDS})


class LiveRoute(Guarded):
    _reader: _Reader | None = None

    async def get(self) -> None:
        feed: Feed = self.settings["feed"]
        self.set_header("Content-Type", "text/event-stream")
        reader = self._reader = feed.join()
        try:
            while reader in feed.readers:
                self.write(reader.take() or b": waiting\n\n")
                await self.flush()  # a slow reader waits here, while its queue fills
                with suppress(TimeoutError):
                    await asyncio.wait_for(reader.woken.wait(), _IDLE_SECONDS)
        except (StreamClosedError, asyncio.CancelledError):
            pass
        finally:
            feed.readers.discard(reader)

    def on_connection_close(self) -> None:
        if self._reader:
            self.settings["feed"].readers.discard(self._reader)
            self._reader.woken.set()
