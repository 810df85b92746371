"""Looking after a Record: verifying it for `check`, sealing the Runs that crashed, and removing them for `clean`."""

import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from evalstand.record import schema
from evalstand.record.catalog import Catalog
from evalstand.record.core import Core
from evalstand.record.locks import RunLock, live_folder
from evalstand.record.reader import SlotReader
from evalstand.record.schema import Reference, Seal, StoredAttempt
from evalstand.record.segments import HEAD_SIZE, scan
from evalstand.record.stored import StoredRun, UnreadableRun, is_sealed, run_folder, run_ids
from evalstand.record.validate import MALFORMED
from evalstand.record.values import Packer, unpack
from evalstand.record.writer import ranges, write_seal


@dataclass(frozen=True)
class Verified:
    """How many Runs and Attempts were verified, with a sentence for each problem that was found."""

    runs: int
    attempts: int
    problems: list[str]


def verify(catalog: Catalog) -> Verified:
    """Read every byte of every sealed Run, and follow every reference."""
    problems = list(catalog.unreadable.values())
    attempt_count = 0
    with SlotReader(catalog) as reader:
        for run in catalog.sealed.values():
            core = reader.core(run)
            attempts = core.members.attempts()
            attempt_count += len(attempts)
            problems += core.damage
            problems += run.sources().damage
            problems += _attachment_damage(reader, run, attempts)
            problems += _lost_origins(reader, run, core)
    return Verified(runs=len(catalog.sealed) + len(catalog.unreadable), attempts=attempt_count, problems=problems)


def _attachment_damage(reader: SlotReader, run: StoredRun, attempts: list[StoredAttempt]) -> list[str]:
    """Describe what is wrong with a Run's Attachments: with their frames, or else with what the frames hold."""
    damage = run.damage_in(schema.ATTACHMENTS, schema.OVERFLOW)
    is_recovered = run.seal is not None and run.seal.recovered
    if damage and not is_recovered:
        return damage
    lost_by_segment = Counter(attempt.segment for attempt in attempts if reader.attachments(attempt).damaged)
    if lost_by_segment and is_recovered:  # its seal took the segments as it found them, so their sizes cannot show this
        return [*damage, f"{run.id} lost parts of {lost_by_segment.total():,} of its results in a crash"]
    for number, count in lost_by_segment.items():
        segment = schema.segment_name(schema.ATTACHMENTS, number)
        damage.append(f"{run.id}/{segment} holds parts of {count:,} of its results that cannot be read")
    return damage


def _lost_origins(reader: SlotReader, run: StoredRun, core: Core) -> list[str]:
    """Describe, in at most one sentence, the slots of a Run whose references lead to no Attempt."""
    needed = [(slot, member) for slot, member in core.members.items() if isinstance(member, Reference)]
    for slot, failures in core.retried.items():
        if slot in core.members:
            needed += [(slot, failure) for failure in failures]
    origin_of = reader.follow(reference for _, reference in needed)
    lost = [(slot, reference) for slot, reference in needed if origin_of(reference) is None]
    if not lost:
        return []
    slots = {slot for slot, _ in lost}
    origins = ", ".join(sorted({reference.run_id for _, reference in lost}))
    return [f"{run.id} has lost {len(slots):,} of its results, which were kept in {origins}"]


def crashed_runs(record: Path) -> Iterator[StoredRun]:
    """Yield each Run that was started on this machine and lost its writer, with the seal that it should get.

    Nothing is written. The Run's lock is held until the next one is asked for.
    """
    for run_id in run_ids(record):
        folder = run_folder(record, run_id)
        if is_sealed(folder):
            continue
        with RunLock(record, run_id).if_crashed() as crashed, suppress(UnreadableRun):
            if not crashed:
                continue
            run = StoredRun.open(folder)
            if run.seal is None:  # another command may have sealed it since the first look
                yield replace(run, seal=_recovered_seal(run))


def _recovered_seal(run: StoredRun) -> Seal:
    """Work out the seal of a Run that crashed from what it had written."""
    core = run.core()
    ends = [attempt.started_at + (attempt.latency_ms or 0) / 1000 for attempt in core.members.attempts()]
    origins = {member.run_id for member in core.members.values() if isinstance(member, Reference)}
    origins |= {failure.run_id for failures in core.retried.values() for failure in failures}
    return Seal(
        status="cancelled",
        finished_at=max(ends, default=run.header.started_at),
        unfilled=ranges(slot for slots in core.expected for slot in slots if slot not in core.members),
        segments={path.name: _sound_size(path) for path in sorted(run.folder.glob("*.seg"))},
        origins=sorted(origins),
        recovered=True,
        retried=[slot for slot, failures in core.retried.items() for _ in failures],
    )


def _sound_size(segment: Path) -> int:
    """Return where a segment's last whole frame ends."""
    ends = (offset + HEAD_SIZE + len(body) for offset, body in scan(segment.read_bytes()) if body is not None)
    return max(ends, default=0)


def seal_crashed(record: Path) -> None:
    """Seal every crashed Run as cancelled, so that its Attempts can be carried, and tidy up after dead writers."""
    for run in crashed_runs(record):
        assert run.seal
        write_seal(run.folder, run.seal, Packer())
    for mark in live_folder(record).glob("run-" + "?" * 12):
        _remove_stale_lock(record, mark.name)


def _remove_stale_lock(record: Path, run_id: str) -> None:
    """Remove a dead writer's lock if its Run is sealed. Remove the Run too if it was killed before it had a header."""
    folder, lock = run_folder(record, run_id), RunLock(record, run_id)
    with lock.if_crashed() as crashed:
        if not crashed:
            return
        if {path.name for path in folder.glob("*")} <= {f"{schema.HEADER}.partial"}:
            shutil.rmtree(folder, ignore_errors=True)
            lock.remove()
        elif is_sealed(folder):
            lock.remove()


def finished_attempts(record: Path, run_id: str) -> int:
    """Count the Attempts of an unsealed Run, even if its header is damaged or of a newer format."""
    count = 0
    for path in run_folder(record, run_id).glob(f"{schema.CORE}-*.seg"):
        for _, body in scan(path.read_bytes()):
            with suppress(*MALFORMED):
                if unpack(body or b"")[0] == "attempt":
                    count += 1
    return count


def remove_run(record: Path, run_id: str) -> bool:
    """Remove an unsealed Run. Return False if it is running, or has been sealed or removed since it was listed."""
    folder, lock = run_folder(record, run_id), RunLock(record, run_id)
    with lock.if_crashed() as crashed:
        is_running = not crashed and lock.was_started_here()
        if is_running or is_sealed(folder) or not folder.exists():
            return False
        shutil.rmtree(folder)
    lock.remove()
    return True
