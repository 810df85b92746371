"""Reading results: each expected slot of a Run with the Attempt that fills it, and an Attempt's Attachments.

`SlotReader` reads sealed Runs, and follows their references into other Runs. `RunFollower` reads a Run while it is
being written. Both only ever look, so they cannot slow or spoil a writer.
"""

import os
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from types import TracebackType
from typing import Any, BinaryIO, Literal, NamedTuple, Self, TypeAlias, cast

from evalstand.record import schema
from evalstand.record.catalog import Catalog
from evalstand.record.core import Core, Members
from evalstand.record.overflow import pieces_of
from evalstand.record.payloads import Payloads, StoredScore
from evalstand.record.repeats import RepeatReader
from evalstand.record.schema import ATTACHMENT_VERSIONS, FinishedAttempt, Reference, StoredAttempt
from evalstand.record.segments import HEAD_SIZE, body_at
from evalstand.record.stored import StoredRun
from evalstand.record.validate import MALFORMED, PAYLOAD_CHECKS
from evalstand.record.values import HASH_SIZE, NO_HASH, unpack

# "not-recorded": the Run ended before it filled the slot. "core-invalid": it was filled, but that is lost to damage.
SlotState = Literal["included", "not-recorded", "core-invalid"]
# "origin": the Run executed the slot itself. Otherwise, why it refers to another Run's Attempt.
SlotMember = Literal["origin", "carried", "accepted"]
# Gives the Attempt that a reference points to, or None if that is lost.
OriginLookup: TypeAlias = Callable[[Reference], StoredAttempt | None]

# The limits of the cache of Cores: how many, and how many slots in all. A single Core is kept whatever its size.
_MOST_CORES = 16
_MOST_SLOTS_KEPT = 250_000
# An Attempt's Attachments are read at once up to this size, which is quicker than passing over the unwanted ones.
_ONE_READ_BYTES = 2**14
_SCORE_FIELDS = len(StoredScore._fields)


class Slot(NamedTuple):
    """One repeat of one case that a Run was expected to fill, and what fills it."""

    eval: str
    case_id: str | None  # None when the list of cases is damaged
    repeat: int
    case_hash: bytes
    state: SlotState
    attempt: StoredAttempt | None = None  # there is one exactly when the slot is included
    member: SlotMember = "origin"
    retried: tuple[StoredAttempt, ...] = ()  # earlier failures, which go on counting beside the Attempt
    run_id: str = ""  # the Run whose slot it is. The Attempt may be another's
    ordinal: int = 0  # its place among that Run's expected slots


class Attachments(NamedTuple):
    """What was read of an Attempt's Attachments."""

    payloads: Payloads
    damaged: tuple[str, ...] = ()  # the names of those that were written, but cannot be read
    size: int = 0  # the bytes that the payloads stand for, which may be many times what the Attempt's frames take


NO_ATTACHMENTS = Attachments({})


class SlotReader:
    """Reads the slots and Attachments of a Catalog's Runs. Use it in a `with` block.

    It keeps a few Cores and one open segment, since slots are mostly read in the order that they were written.
    """

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self._cores: dict[StoredRun, Core] = {}  # the one last used comes last
        self._file: BinaryIO | None = None
        self._file_segment: tuple[str, str, int] | None = None  # its Run's id, its stream and its number
        self._file_size = 0  # when it was last looked at

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        if self._file:
            self._file.close()
            self._file = None

    def core(self, run: StoredRun) -> Core:
        """Return a Run's Core, reading it unless it was used lately."""
        core = self._cores.pop(run, None)
        if core is None:
            while self._cores and not self._has_room_for(run):
                del self._cores[next(iter(self._cores))]
            core = run.core()
        self._cores[run] = core
        return core

    def _has_room_for(self, run: StoredRun) -> bool:
        slots = sum(each.header.layout.slot_count for each in (run, *self._cores))
        return len(self._cores) < _MOST_CORES and slots <= _MOST_SLOTS_KEPT

    def all_slots(self, run: StoredRun) -> Iterator[Slot]:
        """Yield every expected slot of a sealed Run, Eval after Eval."""
        for eval_index in range(len(run.header.evals)):
            yield from self.slots(run, eval_index)

    def slots_at(self, run: StoredRun, ordinals: Sequence[int]) -> Iterator[Slot]:
        """Yield some slots of a sealed Run by their ordinals, which are in order."""
        start = 0
        for index, eval_header in enumerate(run.header.evals):
            stop = start + eval_header.expected
            if inside := ordinals[bisect_left(ordinals, start) : bisect_left(ordinals, stop)]:
                yield from self.slots(run, index, [ordinal - start for ordinal in inside])
            start = stop

    def slots(self, run: StoredRun, index: int, places: Sequence[int] | None = None) -> Iterator[Slot]:
        """Yield every expected slot of the Eval at `index` in a sealed Run, in the order of its cases.

        With `places`, which are in order, it yields only the slots at those places among the expected ones.

        There are always as many as the header expects, so damage never shrinks the denominator. The loop may run a
        million times, so it does its own slot arithmetic, on values that are looked up beforehand.
        """
        assert run.seal
        core = self.core(run)
        eval_header = run.header.evals[index]
        run_id, eval_name, repeats = run.id, eval_header.name, eval_header.repeat
        first_slot = run.header.layout.slots_of(index).start
        first_ordinal = sum(each.expected for each in run.header.evals[:index])
        listed, member_at = core.expected[index], core.members.at
        numbers: Sequence[int] = listed
        if places is None:
            places = range(eval_header.expected)
        else:
            numbers = [listed[place] for place in places if place < len(listed)]
        ids, hashes = core.cases[index].ids, bytes(core.cases[index].hashes)
        unfilled_edges = [edge for stretch in run.seal.unfilled for edge in stretch]
        retry_counts = Counter(run.seal.retried)
        origin_of = self.follow(_references_of(core, numbers))

        for place, number in zip(places, numbers, strict=False):
            ordinal = first_ordinal + place
            member = member_at(number)
            how: SlotMember
            if isinstance(member, Reference):
                attempt, how = origin_of(member), member.reason
            else:
                attempt, how = member, "origin"
            retried: tuple[StoredAttempt, ...] = ()
            if attempt and (number in core.retried or number in retry_counts):
                failures = core.retried.get(number, ())
                retried = tuple(filter(None, map(origin_of, failures)))
                if len(retried) < max(len(failures), retry_counts[number]):  # losing a failure must not raise the score
                    attempt, retried = None, ()
            state = "included" if attempt else _why_empty(number, unfilled_edges)
            position, repeat = divmod(number - first_slot, repeats)
            case_hash = hashes[position * HASH_SIZE : (position + 1) * HASH_SIZE]
            yield Slot(eval_name, ids[position], repeat, case_hash, state, attempt, how, retried, run_id, ordinal)

        # The slots whose `cases` frame is lost.
        for place in places[len(numbers) :]:
            yield Slot(
                eval_name,
                case_id=None,
                repeat=0,
                case_hash=NO_HASH,
                state="core-invalid",
                run_id=run_id,
                ordinal=first_ordinal + place,
            )

    def follow(self, references: Iterable[Reference]) -> OriginLookup:
        """Return a function that gives the Attempt of any of these references.

        They are gathered first so that each origin's Core is read once, and only the wanted part of it is kept.
        """
        wanted_slots: dict[str, list[int]] = {}
        for reference in references:
            wanted_slots.setdefault(reference.run_id, []).append(reference.slot)
        found: dict[str, Members] = {}
        for run_id in sorted(wanted_slots):
            origin = self.catalog.sealed.get(run_id)
            if origin:
                found[run_id] = self.members_at(origin, wanted_slots.pop(run_id))

        def origin_of(reference: Reference) -> StoredAttempt | None:
            member = found[reference.run_id].at(reference.slot) if reference.run_id in found else None
            return member if isinstance(member, StoredAttempt) else None

        return origin_of

    def members_at(self, run: StoredRun, slots: Sequence[int]) -> Members:
        """Return the Attempts that a Run executed in some of its slots. There may be references among them."""
        return self.core(run).members.only(slots)

    def attachments(self, attempt: StoredAttempt | None, names: Container[str] = ATTACHMENT_VERSIONS) -> Attachments:
        """Read those of the named Attachments that an Attempt has; by default, all that this release knows."""
        if attempt is None:
            return NO_ATTACHMENTS
        payloads: Any = {}  # it becomes `Payloads` as each is checked
        damaged: tuple[str, ...] = ()
        total_size = sum(attempt.attachments.values())
        one_by_one = total_size > _ONE_READ_BYTES
        data = b""
        data_offset = offset = attempt.offset
        whole_size = 0
        for name, size in attempt.attachments.items():
            if name in names:
                try:
                    if one_by_one or not data:
                        data_offset = offset
                        data = self._read_attachments(attempt, offset, size if one_by_one else total_size)
                    body = self._body(attempt, data, offset - data_offset, offset)
                    if name == "trace":
                        repeats = RepeatReader(body)
                        payloads[name] = _checked_payload(repeats.unpack(), name, attempt.slot)
                        whole_size += repeats.size
                    else:
                        payloads[name] = _checked_payload(unpack(body), name, attempt.slot)
                        whole_size += len(body)
                except (OSError, *MALFORMED):
                    damaged += (name,)
            offset += size
        return Attachments(payloads, damaged, whole_size)

    def is_whole(self, attempt: StoredAttempt) -> bool:
        """Return whether each of an Attempt's Attachments passes its CRC. None of them is unpacked."""
        try:
            data = self._read_attachments(attempt, attempt.offset, sum(attempt.attachments.values()))
            start = 0
            for size in attempt.attachments.values():
                self._body(attempt, data, start, attempt.offset + start)
                start += size
        except (OSError, *MALFORMED):
            return False
        return True

    def _body(self, attempt: StoredAttempt, data: bytes, start: int, offset: int) -> bytes:
        """Return the body of the Attachment at `start` in `data`, joined if it is in pieces. Raise if it is damaged."""
        body = body_at(data, start, offset)
        if body is None:
            raise ValueError("a frame that fails its CRC")
        pieces = pieces_of(body)
        if pieces is None:
            return body
        parts = []
        for segment, piece_offset, size in pieces:
            frame = self._read(attempt.run_id, schema.OVERFLOW, segment, piece_offset, size)
            parts.append(unpack(body_at(frame, 0, piece_offset) or b""))
        return b"".join(parts)

    def _read_attachments(self, attempt: StoredAttempt, offset: int, size: int) -> bytes:
        return self._read(attempt.run_id, schema.ATTACHMENTS, attempt.segment, offset, size)

    def _read(self, run_id: str, stream: str, segment: int, offset: int, size: int) -> bytes:
        """Read up to `size` bytes of a segment."""
        if self._file is None or self._file_segment != (run_id, stream, segment):
            folder = self.catalog.sealed[run_id].folder
            opened = (folder / schema.segment_name(stream, segment)).open("rb", buffering=2**16)
            if self._file:
                self._file.close()
            self._file = opened
            self._file_segment = (run_id, stream, segment)
            self._file_size = 0
        if offset + size > self._file_size:  # a running Run's file grows
            self._file_size = os.fstat(self._file.fileno()).st_size
            size = max(0, min(size, self._file_size - offset))  # `read` takes memory for all that it is asked for
        self._file.seek(offset)
        return self._file.read(size)


def _references_of(core: Core, numbers: Sequence[int]) -> Iterator[Reference]:
    """Return the references that fill some slots, and those to every failure that they retry."""
    members = map(core.members.at, numbers) if core.members.has_references else ()
    failures = filter(None, map(core.retried.get, numbers)) if core.retried else ()
    return (each for each in chain(members, *failures) if type(each) is Reference)


def _why_empty(slot: int, unfilled_edges: list[int]) -> SlotState:
    """Return the state of a slot with no Attempt. The edges are the starts and stops of the seal's unfilled ranges."""
    is_in_a_range = bisect_right(unfilled_edges, slot) % 2 == 1
    return "not-recorded" if is_in_a_range else "core-invalid"


def payloads_of(attempt: FinishedAttempt, names: Container[str]) -> Payloads:
    """Return some Attachments of an Attempt that is not yet written, as they will be read. The trace cannot be one."""
    bodies = attempt.bodies.items()
    payloads: Any = {name: _checked_payload(unpack(body), name, attempt.slot) for name, body in bodies if name in names}
    return cast("Payloads", payloads)


def _checked_payload(attachment: Any, name: str, slot: int) -> object:
    """Return an Attachment's payload. Raise one of `MALFORMED` unless it is sound, and the one that was looked for."""
    stored_name, version, stored_slot, payload = attachment
    if stored_name != name or stored_slot != slot or version != ATTACHMENT_VERSIONS[name]:
        raise ValueError("another Attachment, or another version of it")
    if not PAYLOAD_CHECKS[name](payload):
        raise ValueError("a payload of the wrong shape")
    if name == "scores":
        return _stored_scores(payload)
    if name == "evidence":
        payload["checks"] = _stored_scores(payload["checks"])
    return payload


def _stored_scores(rows: list[list[object]]) -> list[StoredScore]:
    """Name the fields of rows that have been checked, without the cost of the constructor."""
    scores = []
    for row in rows:
        scores.append(tuple.__new__(StoredScore, row[:_SCORE_FIELDS]))
    return scores


class RunFollower:
    """Reads the slots of one Run as they finish. Making one raises UnreadableRun until the Run has its header."""

    def __init__(self, folder: Path) -> None:
        self.run = StoredRun.open(folder)
        self.carried = 0  # how many slots have been filled from other Runs so far
        self._core = Core(self.run.header)
        self._segment = 1  # where the next frame of the Core will be
        self._offset = 0

    def reader(self) -> SlotReader:
        """Return a reader for the Attachments of this Run."""
        record = self.run.folder.parent.parent
        return SlotReader(Catalog(record, sealed={self.run.id: self.run}))

    def finished(self) -> list[Slot]:
        """Return the slots that have been executed since the last call, in the order that they finished."""
        self._core.members = Members(self.run.id)  # the cases are kept, and the Members already given are not
        self._core.read(self._new_frames())
        attempts = self._core.members.attempts()
        self.carried += len(self._core.members) - len(attempts)
        return [self._slot_of(attempt) for attempt in attempts]

    def _slot_of(self, attempt: StoredAttempt) -> Slot:
        """Return the slot that an Attempt of this Run fills."""
        header, expected = self.run.header, self._core.expected
        position = header.layout.locate(attempt.slot)
        case = self._core.cases[position.eval_index][position.case_position]
        in_earlier_evals = sum(map(len, expected[: position.eval_index]))
        return Slot(
            eval=header.evals[position.eval_index].name,
            case_id=case.id if case else None,
            repeat=position.repeat,
            case_hash=case.hash if case else NO_HASH,
            state="included",
            attempt=attempt,
            run_id=header.id,
            ordinal=in_earlier_evals + bisect_left(expected[position.eval_index], attempt.slot),
        )

    def _new_frames(self) -> Iterator[tuple[str, bytes]]:
        """Yield the whole frames that the Core has gained. One that is half written is left for the next call."""
        while True:
            segment = schema.segment_name(schema.CORE, self._segment)
            # Asked before reading, so that frames that are appended just before the next segment starts are not missed.
            has_next = (self.run.folder / schema.segment_name(schema.CORE, self._segment + 1)).exists()
            try:
                with (self.run.folder / segment).open("rb") as file:
                    file.seek(self._offset)
                    data = file.read()
            except OSError:
                return
            data_offset = self._offset
            while (body := body_at(data, self._offset - data_offset, self._offset)) is not None:
                self._offset += HEAD_SIZE + len(body)
                yield segment, body
            if not has_next:
                return
            self._segment += 1
            self._offset = 0
