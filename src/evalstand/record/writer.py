"""Writing one Run: its header and expected slots, then each Member as it finishes, then its seal."""

import shutil
import time
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Literal

from evalstand.base.errors import UsageError
from evalstand.models import Status
from evalstand.record import schema
from evalstand.record.frames import HEAD_SIZE
from evalstand.record.locks import RunLock, live_folder
from evalstand.record.schema import EarlyStop, FinishedAttempt, Header, Reference, Reuse, Seal, SourceUse
from evalstand.record.segments import SegmentStream, write_whole
from evalstand.record.stored import StoredRun, UnreadableRun
from evalstand.record.values import HASH_SIZE, Packer

GIT_ATTRIBUTES = "* -text\nruns/** binary\n"
_CASES_PER_FRAME = 256


class RunWriter:
    def __init__(self, record: Path, header: Header, packer: Packer) -> None:
        if (slots := header.first_slots[-1]) > schema.MOST_SLOTS:
            raise UsageError(
                f"{header.name} has {slots:,} slots (cases times repeats), and a Run holds at most "
                f"{schema.MOST_SLOTS:,}. Declare fewer cases or repeats."
            )
        self.header = header
        self._packer = packer
        self._folder = record / "runs" / header.id
        self._unfilled: set[int] = set()
        self._origins: set[str] = set()
        self._retried: list[int] = []
        self._lock = RunLock(record, header.id)
        self._lock.take()
        self._folder.mkdir(parents=True)
        try:
            prepare_record(record)
            write_whole(self._folder / schema.HEADER, packer.pack(asdict(header)))
            StoredRun.open(self._folder)  # before anything is paid for
        except (OSError, UnreadableRun) as error:  # it could never be sealed, and would be warned about for ever
            shutil.rmtree(self._folder, ignore_errors=True)
            self._lock.remove()
            if isinstance(error, OSError):
                raise
            raise UsageError(f"{header.name} cannot be recorded: {error}. Declare plain text or numbers.") from None
        self._attachments = SegmentStream(self._folder, schema.ATTACHMENTS)
        self._sources = SegmentStream(self._folder, schema.SOURCES)
        self._core = SegmentStream(self._folder, schema.CORE)
        # In this order, so that nothing in the Core is durable before what it depends on.
        self._streams = (self._attachments, self._sources, self._core)

    def declare_cases(self, index: int, ids: Sequence[str], hashes: bytes, slots: Iterable[int]) -> None:
        """List an Eval's cases, and mark the slots, numbered within the Eval, that this Run is expected to fill."""
        repeat, first = self.header.evals[index].repeat, self.header.first_slots[index]
        marks = bytearray(len(ids) * repeat)
        for slot in slots:
            marks[slot] = 1
        self._unfilled.update(slot for slot, mark in enumerate(marks, first) if mark)
        for start in range(0, len(ids), _CASES_PER_FRAME):
            stop = start + _CASES_PER_FRAME
            digests, expected = hashes[start * HASH_SIZE : stop * HASH_SIZE], marks[start * repeat : stop * repeat]
            self._core.append([self._packer.pack(["cases", index, start, list(ids[start:stop]), digests, expected])])

    def add_sources(self, seen: Iterable[SourceUse]) -> None:
        """Each source with its fingerprint (None: the Run wrote it) and the Evals it counts for (None: all)."""
        if bodies := [self._packer.pack(["source", *source, value, evals]) for source, value, evals in seen]:
            self._sources.append(bodies)

    def pack(self, slot: int, name: str, payload: Any) -> bytes:  # FORWARD: use AttachmentEncoder
        """An Attachment's body. Packing early keeps a value as it was before other code could change it."""
        return attachment_body(self._packer, slot, name, payload)

    def add_finished(self, attempt: FinishedAttempt) -> None:
        """Append an Attempt: its Attachments first, so that its frame in the Core never points at nothing."""
        slot, status, broken_scorers, started_at, latency_ms, reuse, bodies = attempt
        segment, offset = self._attachments.append(list(bodies.values()))
        sizes = {name: HEAD_SIZE + len(body) for name, body in bodies.items()}
        fields = ["attempt", slot, status, broken_scorers, started_at, latency_ms, reuse, segment, offset, sizes]
        self._core.append([self._packer.pack(fields)])
        self._unfilled.remove(slot)

    def add_attempt(  # FORWARD: use add_finished
        self, slot: int, core: tuple[Status, int, float, float | None, Reuse], bodies: dict[str, bytes]
    ) -> None:
        self.add_finished(FinishedAttempt(slot, *core, bodies))

    def add_references(self, origins: dict[int, Reference], retried: dict[int, list[Reference]]) -> None:
        """`retried` has, by slot, the failures that its Attempt is or will be a retry of."""
        earlier = [(slot, each) for slot, failures in retried.items() for each in failures]
        entries = [["retried", slot, each.run_id, each.slot] for slot, each in earlier]
        entries += [["reference", slot, *origin] for slot, origin in origins.items()]
        if entries:
            self._core.append([self._packer.pack(entry) for entry in entries])
        self._unfilled.difference_update(origins)
        self._retried += [slot for slot, _ in earlier]
        self._origins.update(each.run_id for each in [*origins.values(), *(each for _, each in earlier)])

    def sync_in_background(self) -> None:
        for stream in self._streams:
            stream.sync_in_background()

    def seal(
        self,
        status: Literal["completed", "cancelled"],
        finished_at: float | None = None,
        stopped: EarlyStop | None = None,
        warnings: Sequence[str] = (),
        other_calls: Sequence[float | None] = (),
    ) -> None:
        segments = {name: size for stream in self._streams for name, size in stream.close().items()}
        unfilled, (kind, because) = ranges(self._unfilled), stopped or (None, None)
        seal = Seal(
            status,
            finished_at or time.time(),
            unfilled,
            segments,
            sorted(self._origins),
            kind,
            because,
            [*warnings],
            [*other_calls],
            retried=self._retried,
        )
        write_whole(self._folder / schema.SEAL, self._packer.pack(asdict(seal)))
        self._lock.remove()

    def abandon(self) -> None:
        """Leave the Run as a crash would, for a later run to seal and carry from."""
        for stream in self._streams:
            stream.abandon()
        self._lock.release()


def attachment_body(packer: Packer, slot: int, name: str, payload: Any) -> bytes:
    return packer.pack([name, schema.ATTACHMENT_VERSIONS[name], slot, payload])


def prepare_record(record: Path) -> None:
    """Make a Record's folders, with the files that tell Git how to treat them."""
    for folder in (record / "runs", live_folder(record)):
        folder.mkdir(parents=True, exist_ok=True)
    _write_once(record / ".gitattributes", GIT_ATTRIBUTES)
    _write_once(live_folder(record) / ".gitignore", "*\n")


def reseal(folder: Path, status: Literal["completed", "cancelled"]) -> None:
    """Change a sealed Run's status. This one rename hides or publishes its whole Batch."""
    seal = StoredRun.open(folder).seal
    assert seal
    write_whole(folder / schema.SEAL, Packer().pack(asdict(replace(seal, status=status))))


def ranges(numbers: Iterable[int]) -> list[list[int]]:
    found: list[list[int]] = []
    for number in sorted(numbers):
        if found and found[-1][1] == number:
            found[-1][1] += 1
        else:
            found.append([number, number + 1])
    return found


def _write_once(path: Path, text: str) -> None:
    if not path.exists() or not path.stat().st_size:  # a kill may have left it empty
        try:
            path.write_bytes(text.encode())
        except OSError:
            path.unlink(missing_ok=True)
            raise
