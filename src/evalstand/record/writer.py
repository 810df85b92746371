"""Writing one Run: its header and its expected slots, then each Attempt as it finishes, then its seal.

Everything is appended at once, so a kill loses nothing that had finished. Until the seal is written, the writer holds
the Run's lock, which is how a reader tells a running Run from one that crashed.
"""

import shutil
import time
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from evalstand.base.errors import UsageError
from evalstand.record import schema
from evalstand.record.locks import RunLock, live_folder
from evalstand.record.overflow import spill
from evalstand.record.repeats import share_repeats
from evalstand.record.schema import EarlyStop, FinishedAttempt, Header, Reference, Seal, SealStatus, SourceUse
from evalstand.record.segments import HEAD_SIZE, SegmentStream, write_whole
from evalstand.record.stored import StoredRun, UnreadableRun, run_folder
from evalstand.record.values import HASH_SIZE, Packer

GIT_ATTRIBUTES = "* -text\nruns/** binary\n"  # converting line endings would break every CRC
_CASES_PER_FRAME = 256  # and so the most that one damaged frame can cost


class RunWriter:
    """The one writer of a Run. It starts the Run on disk when it is made, and ends with `seal` or `abandon`."""

    def __init__(self, record: Path, header: Header, packer: Packer) -> None:
        if header.layout.slot_count > schema.MOST_SLOTS:
            raise UsageError(
                f"{header.name} would have {header.layout.slot_count:,} results (cases times repeats), and a Run holds "
                f"at most {schema.MOST_SLOTS:,}. Declare fewer cases or repeats."
            )
        self.header = header
        self._packer = packer
        self._folder = run_folder(record, header.id)
        self._lock = RunLock(record, header.id)
        self._start(record)
        self._overflow = SegmentStream(self._folder, schema.OVERFLOW)
        self._attachments = SegmentStream(self._folder, schema.ATTACHMENTS)
        self._sources = SegmentStream(self._folder, schema.SOURCES)
        self._core = SegmentStream(self._folder, schema.CORE)
        # They are synced in this order, so that nothing in the Core is durable before what it depends on.
        self._streams = (self._overflow, self._attachments, self._sources, self._core)
        # What the seal will say.
        self._unfilled: set[int] = set()
        self._origins: set[str] = set()
        self._retried: list[int] = []

    def _start(self, record: Path) -> None:
        """Take the lock and write the header, and read that back before anything is paid for."""
        self._lock.take()
        self._folder.mkdir(parents=True)
        try:
            prepare_record(record)
            write_whole(self._folder / schema.HEADER, self._packer.pack(asdict(self.header)))
            StoredRun.open(self._folder)
        except OSError:
            self._discard()
            raise
        except UnreadableRun as error:
            self._discard()
            raise UsageError(
                f"{self.header.name} cannot be recorded: {error}. Declare plain text or numbers."
            ) from None

    def _discard(self) -> None:
        """Remove a Run that has no sound header. It could never be sealed, and would be warned about for ever."""
        shutil.rmtree(self._folder, ignore_errors=True)
        self._lock.remove()

    def declare_cases(self, index: int, ids: Sequence[str], hashes: bytes, slots: Iterable[int]) -> None:
        """List the cases of the Eval at `index`, and the slots, numbered within it, that this Run is to fill."""
        repeat = self.header.evals[index].repeat
        marks = bytearray(len(ids) * repeat)
        for slot in slots:
            marks[slot] = 1
        first_slot = self.header.layout.slots_of(index).start
        self._unfilled.update(slot for slot, mark in enumerate(marks, first_slot) if mark)
        for start in range(0, len(ids), _CASES_PER_FRAME):
            stop = start + _CASES_PER_FRAME
            some_ids = list(ids[start:stop])
            their_hashes = hashes[start * HASH_SIZE : stop * HASH_SIZE]
            their_marks = marks[start * repeat : stop * repeat]
            self._core.append([self._packer.pack(["cases", index, start, some_ids, their_hashes, their_marks])])

    def add_sources(self, uses: Iterable[SourceUse]) -> None:
        """Append sources. Add them before an Attempt that depends on them, or a crash could leave it without."""
        bodies = [
            self._packer.pack(["source", source.kind, source.name, fingerprint, evals, *([role] if role else ())])
            for source, fingerprint, evals, role in uses
        ]
        if bodies:
            self._sources.append(bodies)

    def add_finished(self, attempt: FinishedAttempt) -> None:
        """Append an Attempt: its Attachments first, so that its frame in the Core never points at nothing."""
        slot, status, broken_scorers, started_at, latency_ms, reuse, bodies = attempt
        if "trace" in bodies:
            bodies = bodies | {"trace": share_repeats(bodies["trace"])}
        bodies = spill(bodies, self._overflow)
        segment, offset = self._attachments.append(list(bodies.values()))
        sizes = {name: HEAD_SIZE + len(body) for name, body in bodies.items()}
        fields = ["attempt", slot, status, broken_scorers, started_at, latency_ms, reuse, segment, offset, sizes]
        self._core.append([self._packer.pack(fields)])
        self._unfilled.remove(slot)

    def add_references(self, origins: dict[int, Reference], retried: dict[int, list[Reference]]) -> None:
        """Fill slots with other Runs' Attempts, and note for slots the failures that their Attempts retry.

        Both are by slot. A retry is noted first, and may be noted before its Attempt has been executed.
        """
        failures = [(slot, failure) for slot, of_slot in retried.items() for failure in of_slot]
        frames = [["retried", slot, failure.run_id, failure.slot] for slot, failure in failures]
        frames += [["reference", slot, origin.run_id, origin.slot, origin.reason] for slot, origin in origins.items()]
        if frames:
            self._core.append([self._packer.pack(fields) for fields in frames])
        self._unfilled.difference_update(origins)
        self._retried += [slot for slot, _ in failures]
        self._origins.update(origin.run_id for origin in origins.values())
        self._origins.update(failure.run_id for _, failure in failures)

    def sync_in_background(self) -> None:
        """Make what has been appended durable. This method alone may be called from another thread."""
        for stream in self._streams:
            stream.sync_in_background()

    def seal(
        self,
        status: SealStatus,
        finished_at: float | None = None,
        stopped: EarlyStop | None = None,
        warnings: Sequence[str] = (),
        other_calls: Sequence[float | None] = (),
        own_metrics: dict[str, dict[str, float | None]] | None = None,
        decisions: Sequence[schema.Decision] = (),
    ) -> None:
        """Make the Run durable, write its seal, and give up its lock. `finished_at` defaults to now."""
        segments: dict[str, int] = {}
        for stream in self._streams:
            segments |= stream.close()
        stop_kind, stop_message = stopped or (None, None)
        seal = Seal(
            status=status,
            finished_at=finished_at or time.time(),
            unfilled=ranges(self._unfilled),
            segments=segments,
            origins=sorted(self._origins),
            stopped=stop_kind,
            stopped_because=stop_message,
            warnings=list(warnings),
            other_calls=list(other_calls),
            retried=self._retried,
            own_metrics=own_metrics or {},
            decisions=list(decisions),
        )
        write_seal(self._folder, seal, self._packer)
        self._lock.remove()

    def abandon(self) -> None:
        """Leave the Run as a crash would, for a later run to seal and carry from. After `seal`, this does nothing."""
        for stream in self._streams:
            stream.abandon()
        self._lock.release()


def write_seal(folder: Path, seal: Seal, packer: Packer) -> None:
    """Write or replace a Run's seal. It appears whole, and survives a power cut."""
    write_whole(folder / schema.SEAL, packer.pack(asdict(seal)))


def reseal(folder: Path, status: SealStatus) -> None:
    """Change a sealed Run's status. This one rename hides or publishes its whole Batch."""
    seal = StoredRun.open(folder).seal
    assert seal
    write_seal(folder, replace(seal, status=status), Packer())


def ranges(numbers: Iterable[int]) -> list[list[int]]:
    """Return numbers as the fewest [start, stop) ranges, in order."""
    found: list[list[int]] = []
    for number in sorted(numbers):
        if found and found[-1][1] == number:
            found[-1][1] += 1
        else:
            found.append([number, number + 1])
    return found


def prepare_record(record: Path) -> None:
    """Make a Record's folders, with the files that tell Git how to treat them."""
    for folder in (record / "runs", live_folder(record)):
        folder.mkdir(parents=True, exist_ok=True)
    _write_once(record / ".gitattributes", GIT_ATTRIBUTES)
    _write_once(live_folder(record) / ".gitignore", "*\n")


def _write_once(path: Path, text: str) -> None:
    """Write a small file unless it is there. This needs no partial file, which a kill could leave in the Record."""
    if not path.exists() or not path.stat().st_size:  # a kill may have left it empty
        try:
            path.write_bytes(text.encode())
        except OSError:
            path.unlink(missing_ok=True)
            raise
