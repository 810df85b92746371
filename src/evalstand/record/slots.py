"""A Run's expected slots with what fills them: references followed, and Attachments read on request."""

import os
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from types import TracebackType
from typing import Any, BinaryIO, Literal, NamedTuple, Self

from evalstand.record import schema
from evalstand.record.catalog import Catalog
from evalstand.record.core import Core, Members
from evalstand.record.frames import body_at
from evalstand.record.payloads import Payloads, StoredScore
from evalstand.record.schema import Reference, StoredAttempt
from evalstand.record.stored import MALFORMED, StoredRun
from evalstand.record.validate import PAYLOADS
from evalstand.record.values import HASH_SIZE, NO_HASH, unpack

State = Literal["included", "not-recorded", "core-invalid"]
How = Literal["origin", "carried", "accepted"]
_WHY_EMPTY: tuple[State, State] = ("core-invalid", "not-recorded")
_MOST_CORES, _MOST_SLOTS_KEPT = 16, 250_000
_ONE_READ = 2**14  # bytes. Smaller Attempts are read at once, which is quicker than passing over a part


class Slot(NamedTuple):
    eval: str
    case_id: str | None  # None when the list of cases is damaged
    repeat: int
    case_hash: bytes
    state: State
    attempt: StoredAttempt | None = None
    member: How = "origin"
    retried: tuple[StoredAttempt, ...] = ()
    run_id: str = ""  # the Run whose slot it is, and its place among that Run's expected slots
    ordinal: int = 0


class Attachments(NamedTuple):
    payloads: Payloads
    damaged: tuple[str, ...] = ()  # written, but not readable now


NO_ATTACHMENTS = Attachments({})


class SlotReader:
    """Keeps a few Cores and one open segment, since slots are mostly read in the order that they were written."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self._cores: dict[StoredRun, Core] = {}  # the one last used comes last
        self._segment: tuple[str, int] | None = None
        self._file: BinaryIO | None = None
        self._size = 0  # of that file, when it was last looked at

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        if self._file:
            self._file.close()

    def core(self, run: StoredRun) -> Core:
        if (core := self._cores.pop(run, None)) is None:
            while self._cores and (
                len(self._cores) >= _MOST_CORES
                or sum(each.header.first_slots[-1] for each in (run, *self._cores)) > _MOST_SLOTS_KEPT
            ):
                del self._cores[next(iter(self._cores))]
            core = run.core()
        self._cores[run] = core
        return core

    def slots(self, run: StoredRun, index: int) -> Iterator[Slot]:
        """Every expected slot of one Eval of a sealed Run, in the order of its cases."""
        assert run.seal
        core, about, first = self.core(run), run.header.evals[index], run.header.first_slots[index]
        edges = [edge for stretch in run.seal.unfilled for edge in stretch]  # an unfilled slot lies past an odd count
        numbers, member_at = core.expected[index], core.members.at
        ids, hashes = core.cases[index].ids, bytes(core.cases[index].hashes)
        pointers = map(member_at, numbers) if core.members.has_references else ()
        origin_of = self.follow(each for each in chain(pointers, *core.retried.values()) if type(each) is Reference)
        retries = Counter(run.seal.retried)
        run_id, start = run.id, sum(each.expected for each in run.header.evals[:index])
        for ordinal, number in enumerate(numbers, start):
            position, repeat = divmod(number - first, about.repeat)
            member, case_hash = member_at(number), hashes[position * HASH_SIZE : (position + 1) * HASH_SIZE]
            attempt = origin_of(member) if isinstance(member, Reference) else member
            how: How = member.reason if isinstance(member, Reference) else "origin"
            retried: tuple[StoredAttempt, ...] = ()
            if attempt and (number in core.retried or number in retries):
                failures = core.retried.get(number, ())
                retried = tuple(filter(None, map(origin_of, failures)))
                if len(retried) < max(len(failures), retries[number]):  # losing a failure must not raise the score
                    attempt, retried = None, ()
            state: State = "included" if attempt else _WHY_EMPTY[bisect_right(edges, number) % 2]
            yield Slot(about.name, ids[position], repeat, case_hash, state, attempt, how, retried, run_id, ordinal)
        for at in range(len(numbers), about.expected):
            yield Slot(about.name, None, 0, NO_HASH, "core-invalid", run_id=run_id, ordinal=start + at)

    def all_slots(self, run: StoredRun) -> Iterator[Slot]:
        for index in range(len(run.header.evals)):
            yield from self.slots(run, index)

    def follow(self, references: Iterable[Reference]) -> Callable[[Reference], StoredAttempt | None]:
        """What gives each of these references' Attempts, or None where it dangles. Each Core is read once."""
        wanted: dict[str, list[int]] = {}
        for reference in references:
            wanted.setdefault(reference.run_id, []).append(reference.slot)
        found: dict[str, Members] = {}
        for run_id in sorted(wanted):
            if origin := self.catalog.sealed.get(run_id):
                found[run_id] = self.core(origin).members.only(wanted.pop(run_id))

        def origin_of(reference: Reference) -> StoredAttempt | None:
            member = found[reference.run_id].at(reference.slot) if reference.run_id in found else None
            return member if isinstance(member, StoredAttempt) else None

        return origin_of

    def attachments(
        self, attempt: StoredAttempt | None, names: Iterable[str] = schema.ATTACHMENT_VERSIONS
    ) -> Attachments:
        """Those of the named Attachments that the Attempt has."""
        if attempt is None:
            return NO_ATTACHMENTS
        payloads: Any = {}
        damaged: tuple[str, ...] = ()
        start = offset = attempt.offset
        total, data = sum(attempt.attachments.values()), b""
        for name, size in attempt.attachments.items():
            if name in names:
                try:
                    if not data or total > _ONE_READ:
                        start, data = offset, self._read(attempt, offset, size if total > _ONE_READ else total)
                    stored_name, version, slot, payload = unpack(body_at(data, offset - start, offset) or b"")
                    is_it = stored_name == name and slot == attempt.slot and version == schema.ATTACHMENT_VERSIONS[name]
                    is_sound = is_it and PAYLOADS[name](payload)
                except (OSError, *MALFORMED):
                    is_sound = False
                if is_sound:
                    if name == "scores":
                        payload = [tuple.__new__(StoredScore, row[:5]) for row in payload]
                    elif name == "evidence":
                        payload["checks"] = [tuple.__new__(StoredScore, row[:5]) for row in payload["checks"]]
                    payloads[name] = payload
                else:
                    damaged += (name,)
            offset += size
        return Attachments(payloads, damaged)

    def is_whole(self, attempt: StoredAttempt) -> bool:
        """Whether each of its Attachments passes its CRC."""
        try:
            data, start = self._read(attempt, attempt.offset, sum(attempt.attachments.values())), 0
        except (OSError, *MALFORMED):
            return False
        for size in attempt.attachments.values():
            if body_at(data, start, attempt.offset + start) is None:
                return False
            start += size
        return True

    def _read(self, attempt: StoredAttempt, offset: int, size: int) -> bytes:
        if self._file is None or self._segment != (attempt.run_id, attempt.segment):
            name = schema.segment_name(schema.ATTACHMENTS, attempt.segment)
            opened = (self.catalog.sealed[attempt.run_id].folder / name).open("rb", buffering=2**16)
            if self._file:
                self._file.close()
            self._file, self._segment, self._size = opened, (attempt.run_id, attempt.segment), 0
        if offset + size > self._size:  # a running Run's file grows
            self._size = os.fstat(self._file.fileno()).st_size
            size = max(0, min(size, self._size - offset))  # `read` takes memory for all that it is asked for
        self._file.seek(offset)
        return self._file.read(size)
