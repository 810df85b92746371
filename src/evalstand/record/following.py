"""Reading Runs while they are being written. A reader only ever looks, so it cannot slow or spoil the writer."""

import os
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from evalstand.record import schema
from evalstand.record.catalog import Catalog, run_ids
from evalstand.record.core import Members
from evalstand.record.frames import HEAD_SIZE, body_at
from evalstand.record.locks import live_folder
from evalstand.record.schema import StoredAttempt
from evalstand.record.slots import Slot, SlotReader
from evalstand.record.stored import StoredRun
from evalstand.record.values import NO_HASH

WATCH = "watch-"


def scratch_record(record: Path, watch_id: str) -> Path:
    """Where a watch that stores nothing writes its cycles. The watch holds a RunLock of that id while it lives."""
    return live_folder(record) / f"{watch_id}.record"


def started_here(record: Path) -> dict[Path, str]:
    """The folder of each Run that may be under way, with the name of the lock that says whether it is."""
    found = {}
    with suppress(OSError):
        for name in sorted(os.listdir(live_folder(record))):  # noqa: PTH208
            if name.startswith("run-") and "." not in name:
                found[record / "runs" / name] = name
            elif name.startswith(WATCH) and "." not in name:
                scratch = scratch_record(record, name)
                found |= {scratch / "runs" / run_id: name for run_id in run_ids(scratch)}
    return found


class Follower:
    """It raises UnreadableRun until the Run's header has been written."""

    def __init__(self, folder: Path) -> None:
        self.run = StoredRun.open(folder)
        self.carried = 0
        self._core = self.run.empty_core()
        self._segment, self._offset = 1, 0

    def reader(self) -> SlotReader:
        return SlotReader(Catalog(self.run.folder.parent.parent, {self.run.id: self.run}))

    def finished(self) -> list[Slot]:
        """The slots that have been executed since the last call, in the order that they finished."""
        members = self._core.members = Members(self.run.id)
        self.run.read_into(self._core, self._new_frames())
        attempts = [each for each in members.values() if isinstance(each, StoredAttempt)]
        self.carried += len(members) - len(attempts)
        return [self._slot(each) for each in attempts]

    def _slot(self, attempt: StoredAttempt) -> Slot:
        header = self.run.header
        index = bisect_right(header.first_slots, attempt.slot) - 1
        position, repeat = divmod(attempt.slot - header.first_slots[index], header.evals[index].repeat)
        case_id, case_hash = self._core.cases[index][position] or (None, NO_HASH)
        ordinal = sum(map(len, self._core.expected[:index])) + bisect_left(self._core.expected[index], attempt.slot)
        return Slot(
            header.evals[index].name, case_id, repeat, case_hash, "included", attempt, run_id=header.id, ordinal=ordinal
        )

    def _new_frames(self) -> Iterator[tuple[str, bytes]]:
        while True:
            name, following = (schema.segment_name(schema.CORE, self._segment + step) for step in (0, 1))
            is_closed = (self.run.folder / following).exists()  # asked first, so that its last frames are not missed
            try:
                with (self.run.folder / name).open("rb") as file:
                    file.seek(self._offset)
                    data, start = file.read(), 0
            except OSError:
                return
            while (body := body_at(data, start, self._offset)) is not None:
                start, self._offset = start + HEAD_SIZE + len(body), self._offset + HEAD_SIZE + len(body)
                yield name, body
            if not is_closed:
                return
            self._segment, self._offset = self._segment + 1, 0
