"""`/api/live`: the cases of Runs that are under way, as server-sent events.

The events are `case` for a finished case, `run` for a Run's progress, `end` when a Run stops for any reason, and `lost`
for a client that fell behind.
"""

import asyncio
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypedDict

from tornado.iostream import StreamClosedError

from evalstand.record.locks import RunLock, started_here
from evalstand.record.stored import StoredRun, UnreadableRun, run_folder, run_ids
from evalstand.report import formatting as fmt
from evalstand.report.cases import column_titles, row_of
from evalstand.results.documents import AttemptResult, RunProgress
from evalstand.results.json_data import json_bytes
from evalstand.results.live import LiveRun
from evalstand.server.guards import Guarded

_MOST_QUEUED = 1000  # events that wait for one client
_MOST_CASES_PER_POLL = 900  # of one Run, which leaves room in a queue for other events
_RECENT_CASES = 100  # of each Run, that a new client starts with
_POLL_SECONDS = 0.1
_LIVENESS_SECONDS = 2.0  # between checks that a Run's writer is still alive
_IDLE_SECONDS = 15.0  # between comments that keep a quiet connection open


class CaseEvent(TypedDict):
    """A finished case, with the texts of its row in a table."""

    run: str
    provisional: bool
    case_id: str | None
    case: str
    eval: str
    status: str
    marks: str
    input: str
    expected: str
    output: str
    score: str
    latency: str
    cost: str
    locator: str
    cells: list[str]  # under the Run's `columns`


class RunEvent(RunProgress):
    """A Run's progress, with what the head of its table needs."""

    evals: list[str]
    columns: list[str]  # the titles of its Evals' own columns


def _event(name: str, document: object) -> bytes:
    return b"event: %s\ndata: %s\n\n" % (name.encode(), json_bytes(document))


def run_event(run: LiveRun) -> RunEvent:
    titles = [fmt.visible(title) for title in column_titles(run.about)]
    return {**run.progress(), "evals": list(run.about["by_eval"]), "columns": titles}


def case_event(run: LiveRun, result: AttemptResult) -> CaseEvent:
    row = row_of(result, run.about, column_titles(run.about))
    return CaseEvent(
        run=run.header.id,
        provisional=True,
        case_id=result["case_id"],
        case=row.case,
        eval=row.eval,
        status=row.status,
        marks=row.marks,
        input=row.input,
        expected=row.expected,
        output=row.output,
        score=row.score,
        latency=row.latency,
        cost=row.cost,
        locator=row.locator,
        cells=list(row.cells),
    )


@dataclass
class _News:
    """What one poll found."""

    events: list[bytes] = field(default_factory=list)
    skipped: int = 0  # cases that were passed over, because no client's queue could hold them


class _Subscriber:
    """One client's queue. When it is full the oldest events are dropped, so a slow client delays nobody."""

    def __init__(self) -> None:
        self._events: deque[bytes] = deque(maxlen=_MOST_QUEUED)
        self._lost = 0
        self.woken = asyncio.Event()

    def put(self, news: _News) -> None:
        dropped = max(len(self._events) + len(news.events) - _MOST_QUEUED, 0)
        self._lost += news.skipped + dropped
        self._events.extend(news.events)
        self.woken.set()

    def take(self) -> bytes:
        """Empty the queue, and return its events. If any were lost, a `lost` event comes first."""
        data = b"".join(self._events)
        if self._lost:
            data = _event("lost", {"count": self._lost}) + data
        self._lost = 0
        self._events.clear()
        self.woken.clear()
        return data


class _FollowedRun:
    """A Run that is under way, with the events that a new client needs to catch up with it."""

    def __init__(self, folder: Path) -> None:
        self.run = LiveRun(folder)
        header = self.run.header
        self.order = (header.started_at, header.siblings.index(header.id))  # as they are run
        self._recent_cases: deque[bytes] = deque(maxlen=_RECENT_CASES)
        self._progress = b""

    def add_news(self, news: _News) -> None:
        """Add the cases that have finished since the last call, and then the Run's progress if it has changed."""
        slots = self.run.finished()
        progress = _event("run", run_event(self.run))
        if progress == self._progress:
            return
        newest = slots[-_MOST_CASES_PER_POLL:]
        cases = [_event("case", case_event(self.run, result)) for result in self.run.results(newest)]
        self._recent_cases.extend(cases)
        self._progress = progress
        news.events += [*cases, progress]
        news.skipped += len(slots) - len(newest)

    def recent_events(self) -> list[bytes]:
        return [*self._recent_cases, self._progress]


class Feed:
    """Follows the Runs that are under way, and passes their events to each client. With no client it reads nothing."""

    def __init__(self, record: Path) -> None:
        self._record = record
        self.subscribers: set[_Subscriber] = set()
        self._followed: dict[Path, _FollowedRun] = {}  # by folder
        self._crashed: set[str] = set()  # the names of locks that nobody holds
        self._checked_at = 0.0
        self._since = 0.0  # when the first of the present clients came
        self._known: set[str] = set()  # the ids of the Runs that have been followed, or that ended before that
        self._recent_events: list[bytes] = []

    def subscribe(self) -> _Subscriber:
        if not self.subscribers:
            self._since = time.time()
        subscriber = _Subscriber()
        subscriber.put(_News(self._recent_events))
        self.subscribers.add(subscriber)
        return subscriber

    async def follow(self) -> None:
        """Poll the Record until cancelled."""
        while True:
            if self.subscribers:
                news = await asyncio.to_thread(self._poll)
                self._recent_events = [event for each in self._followed.values() for event in each.recent_events()]
                if news.events:
                    for subscriber in self.subscribers:
                        subscriber.put(news)
            else:
                self._followed = {}
                self._recent_events = []
            await asyncio.sleep(_POLL_SECONDS)

    def _poll(self) -> _News:
        running = self._running_folders()
        for folder in (running | self._ended_unseen(running)) - self._followed.keys():
            with suppress(UnreadableRun):  # its header has not been written yet
                self._followed[folder] = _FollowedRun(folder)
                self._known.add(folder.name)
        news = _News()
        for folder in sorted(self._followed, key=lambda folder: self._followed[folder].order):
            followed = self._followed[folder]
            followed.add_news(news)
            if folder not in running:
                news.events.append(_event("end", {"id": followed.run.header.id}))
                del self._followed[folder]
        return news

    def _ended_unseen(self, running: set[Path]) -> set[Path]:
        """Return the folders of the Runs that began and ended between two polls, which a quick Run does."""
        folders = set()
        for run_id in set(run_ids(self._record)) - self._known:
            folder = run_folder(self._record, run_id)
            if folder in running:
                continue
            try:
                run = StoredRun.open(folder)
            except UnreadableRun:
                continue
            if run.seal is None and run_id not in self._crashed:
                continue  # it has only just begun, or is another machine's
            self._known.add(run_id)
            ended_at = run.seal.finished_at if run.seal else run.header.started_at
            if ended_at >= self._since and run.header.kind != "import":
                folders.add(folder)
        return folders

    def _running_folders(self) -> set[Path]:
        """Return the folders of the Runs whose writers are alive. A Run that is followed is checked only at times."""
        locks = started_here(self._record)
        is_check_due = time.monotonic() - self._checked_at > _LIVENESS_SECONDS
        if is_check_due:
            self._checked_at = time.monotonic()
        to_check = {lock for folder, lock in locks.items() if is_check_due or folder not in self._followed}
        self._crashed |= {lock for lock in to_check - self._crashed if not RunLock(self._record, lock).is_held()}
        return {folder for folder, lock in locks.items() if lock not in self._crashed}


class LiveRoute(Guarded):
    """Streams the feed to one client, until it disconnects."""

    def initialize(self, feed: Feed) -> None:
        self._feed = feed
        self._subscriber: _Subscriber | None = None

    async def get(self) -> None:
        self.set_header("Content-Type", "text/event-stream")
        subscriber = self._subscriber = self._feed.subscribe()
        try:
            while subscriber in self._feed.subscribers:
                self.write(subscriber.take() or b": waiting\n\n")
                await self.flush()  # a slow client waits here, while its queue fills
                with suppress(TimeoutError):
                    await asyncio.wait_for(subscriber.woken.wait(), _IDLE_SECONDS)
        except (StreamClosedError, asyncio.CancelledError):
            pass
        finally:
            self._feed.subscribers.discard(subscriber)

    def on_connection_close(self) -> None:
        if self._subscriber:
            self._feed.subscribers.discard(self._subscriber)
            self._subscriber.woken.set()
