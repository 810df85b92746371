"""Verifying a Record, and sealing or removing the Runs that crashed."""

import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from evalstand.record import schema
from evalstand.record.catalog import Catalog, run_ids
from evalstand.record.core import Core
from evalstand.record.frames import HEAD_SIZE, scan
from evalstand.record.locks import RunLock, live_folder
from evalstand.record.schema import Reference, Seal, StoredAttempt
from evalstand.record.segments import write_whole
from evalstand.record.slots import SlotReader
from evalstand.record.stored import MALFORMED, StoredRun, UnreadableRun
from evalstand.record.values import Packer, unpack
from evalstand.record.writer import ranges


@dataclass(frozen=True)
class Verified:
    runs: int
    attempts: int
    problems: list[str]


def verify(catalog: Catalog) -> Verified:
    """Read every byte of every sealed Run, and follow every reference."""
    problems, attempts = list(catalog.unreadable.values()), 0
    with SlotReader(catalog) as reader:
        for run in catalog.sealed.values():
            core = reader.core(run)
            own = [member for member in core.members.values() if isinstance(member, StoredAttempt)]
            attempts += len(own)
            problems += core.damage + run.sources().damage + _attachment_damage(reader, run, own)
            problems += _dangling(reader, run.id, core)
    return Verified(len(catalog.sealed) + len(catalog.unreadable), attempts, problems)


def _attachment_damage(reader: SlotReader, run: StoredRun, attempts: list[StoredAttempt]) -> list[str]:
    damage: list[str] = []
    for _ in run.frames(schema.ATTACHMENTS, damage):
        pass
    is_recovered = run.seal and run.seal.recovered
    if damage and not is_recovered:
        return damage
    lost = Counter(each.segment for each in attempts if reader.attachments(each).damaged)
    if lost and is_recovered:  # its seal took the segments as it found them, so their sizes cannot show this
        return [*damage, f"{run.id} lost Attachments of {lost.total():,} of its Attempts in a crash"]
    return damage + [
        f"{run.id}/{schema.segment_name(schema.ATTACHMENTS, number)} has Attachments that cannot be read, of "
        f"{count:,} of its Attempts"
        for number, count in lost.items()
    ]


def _dangling(reader: SlotReader, run_id: str, core: Core) -> Iterator[str]:
    needs = [(slot, member) for slot, member in core.members.items() if isinstance(member, Reference)]
    needs += [(slot, each) for slot, failures in core.retried.items() if slot in core.members for each in failures]
    origin_of = reader.follow(reference for _, reference in needs)
    if gone := [(slot, reference.run_id) for slot, reference in needs if origin_of(reference) is None]:
        slots, origins = {slot for slot, _ in gone}, ", ".join(sorted({origin for _, origin in gone}))
        yield f"{run_id} has lost {len(slots):,} of its slots, which need Attempts from {origins}"


def finished_attempts(record: Path, run_id: str) -> int:
    """How many Attempts an unsealed Run holds, even if its header is damaged or of a newer format."""
    count = 0
    for path in (record / "runs" / run_id).glob(f"{schema.CORE}-*.seg"):
        for _, body in scan(path.read_bytes()):
            with suppress(*MALFORMED):
                count += unpack(body or b"")[0] == "attempt"
    return count


def crashed_runs(record: Path) -> Iterator[StoredRun]:
    """Each Run that was started on this machine and lost its writer, with the seal that it should get.

    Its lock is held until the next one is asked for.
    """
    for run_id in run_ids(record):
        folder = record / "runs" / run_id
        if (folder / schema.SEAL).exists():
            continue
        with RunLock(record, run_id).if_crashed() as crashed, suppress(UnreadableRun):
            if crashed and (run := StoredRun.open(folder)).seal is None:
                yield replace(run, seal=_recovered_seal(run))


def seal_crashed(record: Path) -> None:
    for run in crashed_runs(record):
        assert run.seal
        write_whole(run.folder / schema.SEAL, Packer().pack(asdict(run.seal)))
    for mark in live_folder(record).glob("run-" + "?" * 12):
        _clear_away(record, mark.name)


def _clear_away(record: Path, run_id: str) -> None:
    """The lock of a dead writer whose Run is sealed, or was killed before its header and so holds nothing."""
    folder, lock = record / "runs" / run_id, RunLock(record, run_id)
    with lock.if_crashed() as crashed:
        is_empty = {path.name for path in folder.glob("*")} <= {f"{schema.HEADER}.partial"}
        if not crashed or not (is_empty or (folder / schema.SEAL).exists()):
            return
        if is_empty:
            shutil.rmtree(folder, ignore_errors=True)
        lock.remove()


def _recovered_seal(run: StoredRun) -> Seal:
    core = run.core()
    attempts = [member for member in core.members.values() if isinstance(member, StoredAttempt)]
    finished_at = max(
        (each.started_at + (each.latency_ms or 0) / 1000 for each in attempts), default=run.header.started_at
    )
    unfilled = ranges(slot for slots in core.expected for slot in slots if slot not in core.members)
    sizes = {path.name: _sound_size(path) for path in sorted(run.folder.glob("*.seg"))}
    pointers = [*core.members.values(), *(each for failures in core.retried.values() for each in failures)]
    origins = sorted({each.run_id for each in pointers if isinstance(each, Reference)})
    retried = [slot for slot, failures in core.retried.items() for _ in failures]
    return Seal("cancelled", finished_at, unfilled, sizes, origins, recovered=True, retried=retried)


def _sound_size(path: Path) -> int:
    """Where the last whole frame ends."""
    return max((at + HEAD_SIZE + len(body) for at, body in scan(path.read_bytes()) if body is not None), default=0)


def remove_run(record: Path, run_id: str) -> bool:
    """Remove an unsealed Run, unless another command has sealed or removed it since it was listed."""
    folder, lock = record / "runs" / run_id, RunLock(record, run_id)
    with lock.if_crashed() as crashed:
        if (not crashed and lock.was_started_here()) or (folder / schema.SEAL).exists() or not folder.exists():
            return False
        shutil.rmtree(folder)
    lock.remove()
    return True
