"""A Run's Core in memory: its cases, the slots that it expects, and the Member that fills each.

A Member is an Attempt of the Run's own, or a reference to another Run's. The types here are compact, so that a Run of a
million slots takes under 300 MB, and reading a frame is tuned, since it is done once for each slot.
"""

from array import array
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, compress, count
from sys import intern
from typing import Any, NamedTuple, TypeAlias

import msgpack

from evalstand.record.schema import Header, Reference, StoredAttempt
from evalstand.record.validate import MALFORMED, is_attempt, is_reference
from evalstand.record.values import HASH_SIZE, hash_at, unpack

Member: TypeAlias = StoredAttempt | Reference

_MOST_UNPACKED = 20_000  # Members of one Run
_ATTEMPT_FIELDS = len(StoredAttempt._fields)  # no frame has more that we know; a later release may append others


class DeclaredCase(NamedTuple):
    """A case as the Core lists it. Its content is in each Attempt's `case` Attachment."""

    id: str
    hash: bytes


class CaseList:
    """The declared cases of one Eval, by position. A case is None where the list is damaged."""

    def __init__(self, count: int) -> None:
        self.ids: list[str | None] = [None] * count
        self.hashes = bytearray(count * HASH_SIZE)  # end to end

    def declare(self, start: int, ids: Sequence[str], hashes: bytes) -> None:
        """Fill in a stretch of the list, from position `start`."""
        self.ids[start : start + len(ids)] = ids
        self.hashes[start * HASH_SIZE : start * HASH_SIZE + len(hashes)] = hashes

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, position: int) -> DeclaredCase | None:
        case_id = self.ids[position]
        return None if case_id is None else DeclaredCase(case_id, hash_at(self.hashes, position))


class PackedAttempts(NamedTuple):
    """The checked frames of a Run's own Attempts, end to end. Any can be found with no other read."""

    slots: "array[int]"  # in order
    ends: "array[int]"  # the body of the slot at position n lies from ends[n] up to ends[n + 1]
    bodies: bytes


class Members(Mapping[int, Member]):
    """The Members of one Run, by slot, in the order that they were written.

    Past the first few thousand, an Attempt is kept as its frame's body, at a fifth of the size, until it is needed.
    """

    def __init__(self, run_id: str) -> None:
        self._run_id = run_id
        self._by_slot: dict[int, Member | bytes] = {}
        self.has_references = False

    def add(self, slot: int, member: StoredAttempt, body: bytes) -> None:
        """Keep an Attempt, or else the body that it was unpacked from."""
        self._by_slot[slot] = member if len(self._by_slot) < _MOST_UNPACKED else body

    def add_reference(self, slot: int, reference: Reference) -> None:
        """Keep a reference, which is no larger than its frame."""
        self._by_slot[slot] = reference
        self.has_references = True

    def only(self, slots: Iterable[int]) -> "Members":
        """Return the Members of some slots, so that the rest of the Core can be freed."""
        kept = Members(self._run_id)
        kept._by_slot = {slot: self._by_slot[slot] for slot in slots if slot in self._by_slot}
        return kept

    def packed(self) -> PackedAttempts:
        """Return the Attempts in a form that is quick to store and to load."""
        slots = array("I", sorted(slot for slot, kept in self._by_slot.items() if type(kept) is not Reference))
        kept = map(self._by_slot.__getitem__, slots)
        bodies = [each if isinstance(each, bytes) else msgpack.packb(each) for each in kept]
        return PackedAttempts(slots, array("Q", accumulate(map(len, bodies), initial=0)), b"".join(bodies))

    @classmethod
    def among(cls, run_id: str, packed: PackedAttempts, slots: Iterable[int]) -> "Members":
        """Return the packed Attempts of some slots."""
        members = cls(run_id)
        for slot in slots:
            position = bisect_left(packed.slots, slot)
            if position < len(packed.slots) and packed.slots[position] == slot:
                members._by_slot[slot] = packed.bodies[packed.ends[position] : packed.ends[position + 1]]
        return members

    def at(self, slot: int) -> Member | None:
        """Return a slot's Member or None. This is `get`, without the cost of an exception for each empty slot."""
        kept = self._by_slot.get(slot)
        if not isinstance(kept, bytes):
            return kept
        return _attempt(self._run_id, unpack(kept)[:_ATTEMPT_FIELDS])

    def __getitem__(self, slot: int) -> Member:
        member = self.at(slot)
        if member is None:
            raise KeyError(slot)
        return member

    def __contains__(self, slot: object) -> bool:
        return slot in self._by_slot

    def __iter__(self) -> Iterator[int]:
        return iter(self._by_slot)

    def __len__(self) -> int:
        return len(self._by_slot)

    def attempts(self) -> list[StoredAttempt]:
        """Return the Attempts that the Run executed itself."""
        return [member for member in self.values() if isinstance(member, StoredAttempt)]


class Core:
    """What has been read of a Run's `core` stream. It starts empty."""

    def __init__(self, header: Header) -> None:
        self._header = header
        self.cases = [CaseList(each.cases) for each in header.evals]
        # For each Eval, the numbers of its expected slots. They are fewer than the header says if the list is damaged.
        self.expected = [array("I") for _ in header.evals]
        self.members = Members(header.id)
        self.retried: dict[int, list[Reference]] = {}  # by slot, the earlier failures that its Attempt retries
        self.damage: list[str] = []  # a sentence for each fault

    def read(self, frames: Iterable[tuple[str, bytes]]) -> None:
        """Take in frames, each given as its segment's name and its body. One that is not sound is noted as damage."""
        run_id, add_member, add_reference = self._header.id, self.members.add, self.members.add_reference
        for segment, body in frames:
            try:
                fields = unpack(body)[:_ATTEMPT_FIELDS]
                if type(fields) is not list:
                    is_sound = False
                elif fields[0] == "attempt":  # nearly every frame is one, so this branch is kept in line
                    is_sound = is_attempt(fields)
                    if is_sound:
                        add_member(fields[1], _attempt(run_id, fields), body)
                elif fields[0] == "reference":  # and so is this one, for a Run that was resumed
                    is_sound = is_reference(*fields[1:5])
                    if is_sound:
                        add_reference(fields[1], _reference(fields))
                else:
                    is_sound = self._read_other(fields)
            except MALFORMED:
                is_sound = False
            if not is_sound:
                self.damage.append(f"{run_id}/{segment} holds a frame that cannot be read")

    def _read_other(self, fields: list[Any]) -> bool:
        """Take in a frame that is not a Member, and return whether it was sound. An unknown kind is skipped."""
        kind = fields[0]
        if kind == "retried":
            _, slot, run_id, origin_slot = fields[:4]
            if not is_reference(slot, run_id, origin_slot):
                return False
            self.retried.setdefault(slot, []).append(Reference(run_id, origin_slot))
        elif kind == "cases":
            return self._read_cases(*fields[1:6])
        return True

    def _read_cases(self, eval_index: int, start: int, ids: list[str], hashes: bytes, marks: bytes) -> bool:
        """Take in a `cases` frame, or return False if it disagrees with the header or with an earlier one."""
        if (type(ids), type(hashes), type(marks)) != (list, bytes, bytes) or set(map(type, ids)) != {str}:
            return False
        if eval_index < 0 or start < 0:
            return False
        eval_header, cases, expected = self._header.evals[eval_index], self.cases[eval_index], self.expected[eval_index]
        if len(hashes) != len(ids) * HASH_SIZE or len(marks) != len(ids) * eval_header.repeat:
            return False
        if cases.ids[start : start + len(ids)] != [None] * len(ids):  # past the end, or listed already
            return False
        first_slot = self._header.layout.number(eval_index, start * eval_header.repeat)
        marked_slots = list(compress(count(first_slot), marks))
        if len(expected) + len(marked_slots) > eval_header.expected:
            return False
        cases.declare(start, ids, hashes)
        expected.extend(marked_slots)
        return True


def _attempt(run_id: str, fields: list[Any]) -> StoredAttempt:
    """Turn the fields of an `attempt` frame into an Attempt, which has its Run's id in place of the frame's kind."""
    fields[0] = run_id
    return tuple.__new__(StoredAttempt, fields)  # quicker than the constructor, and the length has been checked


def _reference(fields: list[Any]) -> Reference:
    """Turn the fields of a `reference` frame into a Reference. They start with the kind and the slot that it fills."""
    reason = fields[4] if len(fields) > 4 else "carried"
    return tuple.__new__(Reference, (intern(fields[2]), fields[3], intern(reason)))
