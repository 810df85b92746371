"""What a served page asks about Runs that are not in the report, because they are under way or were stopped.

These routes are under `/-/`. They serve static/live.js alone, and are no part of the API.
"""

import asyncio
import threading
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TypedDict

from evalstand.record.catalog import Catalog
from evalstand.record.locks import started_here
from evalstand.record.reader import Slot
from evalstand.record.stored import RUN_ID, StoredRun, UnreadableRun, run_folder
from evalstand.report import formatting as fmt
from evalstand.report.cases import TEXT_FIELDS, text_of
from evalstand.report.details import case_details, details_json
from evalstand.results.documents import AttemptResult
from evalstand.results.live import LiveRun
from evalstand.server.guards import Guarded, Refusal, Routes
from evalstand.server.live import CaseEvent, RunEvent, case_event, run_event

_CASES_PER_ANSWER = 100
_RUN = f"({RUN_ID.pattern})"


class _RunSoFar:
    """The Attempts that a Run has executed, in the order that they finished. It reads only what is new each time."""

    def __init__(self, folder: Path) -> None:
        self._run = LiveRun(folder)
        self._slots: list[Slot] = []
        self._lock = threading.Lock()

    def _catch_up(self) -> None:
        with self._lock:
            self._slots += self._run.finished()

    def progress(self) -> RunEvent:
        self._catch_up()
        return run_event(self._run)

    def cases(self, skip: int) -> list[CaseEvent]:
        """Return some rows, newest first, after the `skip` newest."""
        self._catch_up()
        stop = max(len(self._slots) - skip, 0)
        slots = self._slots[max(stop - _CASES_PER_ANSWER, 0) : stop]
        return [case_event(self._run, result) for result in reversed(self._run.results(slots))]

    def result(self, number: int) -> AttemptResult | None:
        self._catch_up()
        found = [slot for slot in self._slots if slot.attempt and slot.attempt.slot == number]
        return self._run.results(found)[0] if found else None


_run_so_far = lru_cache(maxsize=16)(_RunSoFar)


def _stopped_runs(record: Path) -> list[RunEvent]:
    """Return each Run that crashed or was interrupted, unless its Experiment has been run since. Newest first."""
    catalog = Catalog.read(record)
    started = {folder.name for folder in started_here(record)}
    crashed = started.intersection(catalog.incomplete)
    runs = list(catalog.sealed.values())
    for run_id in (*crashed, *catalog.running):
        with suppress(UnreadableRun):  # it has no header
            runs.append(StoredRun.open(run_folder(record, run_id)))

    newest: dict[str, StoredRun] = {}  # by Experiment
    for run in sorted(runs, key=lambda run: (-run.header.started_at, run.header.siblings.index(run.id))):
        if run.header.kind == "full":
            newest.setdefault(run.header.name, run)
    stopped = [run for run in newest.values() if run.id in crashed or not catalog.is_published(run)]
    return [_run_so_far(run.folder).progress() for run in stopped]


class ServerState(TypedDict):
    """What a page asks for whenever it connects, and whenever a Run starts or ends."""

    version: str  # a page that was served with another one is out of date
    stopped: list[RunEvent]
    resume: str  # the command that goes on with a stopped Run


class _StateRoute(Guarded):
    """The `ServerState`."""

    async def get(self) -> None:
        stopped = await asyncio.to_thread(_stopped_runs, self.rebuilder.project.record)
        self.send(ServerState(version=self.rebuilder.version, stopped=stopped, resume=self.settings["resume_command"]))


class _UnfinishedRunRoute(Guarded):
    """What the routes of one Run share."""

    def run(self, run_id: str) -> _RunSoFar:
        record = self.rebuilder.project.record
        elsewhere = {folder.name: folder for folder in started_here(record)}  # `watch` has a Record of its own
        try:
            return _run_so_far(elsewhere.get(run_id, run_folder(record, run_id)))
        except UnreadableRun:
            raise Refusal(404, f"There is no Run {run_id!r}.") from None

    async def result(self, run_id: str, number: str) -> AttemptResult:
        result = await asyncio.to_thread(self.run(run_id).result, int(number))
        if result is None:
            raise Refusal(404, f"{run_id} has no such result.")
        return result


class _CasesRoute(_UnfinishedRunRoute):
    """A Run's rows, a hundred at a time."""

    async def get(self, run_id: str, skip: str) -> None:
        self.send(await asyncio.to_thread(self.run(run_id).cases, int(skip)))


class _AttemptJsonRoute(_UnfinishedRunRoute):
    """One result, whole."""

    async def get(self, run_id: str, number: str) -> None:
        self.send(await self.result(run_id, number))


class _DetailsRoute(_UnfinishedRunRoute):
    """One result, as static/attempt.js shows it."""

    async def get(self, run_id: str, number: str) -> None:
        result = await self.result(run_id, number)
        details = details_json(case_details(result, None))
        for field in TEXT_FIELDS:
            details[field] = fmt.visible(text_of(result, field))
        self.send(details)


ROUTES: Routes = [
    ("/-/state", _StateRoute),
    (f"/-/runs/{_RUN}/cases/([0-9]{{1,9}})", _CasesRoute),
    (f"/-/runs/{_RUN}/results/([0-9]{{1,9}})", _AttemptJsonRoute),
    (f"/-/runs/{_RUN}/details/([0-9]{{1,9}})", _DetailsRoute),
]
