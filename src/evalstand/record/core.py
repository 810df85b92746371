"""A Run's Core in memory: its cases and its Members, held so that a million take under 300 MB."""

from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from evalstand.record.schema import Reference, StoredAttempt
from evalstand.record.values import HASH_SIZE, unpack

_MOST_UNPACKED = 20_000


class DeclaredCase(NamedTuple):
    id: str
    hash: bytes


class CaseList:
    """Those of one Eval. A case is None where the list is damaged."""

    def __init__(self, count: int) -> None:
        self.ids: list[str | None] = [None] * count
        self.hashes = bytearray(count * HASH_SIZE)

    def declare(self, start: int, ids: Sequence[str], hashes: bytes) -> None:
        self.ids[start : start + len(ids)] = ids
        self.hashes[start * HASH_SIZE : start * HASH_SIZE + len(hashes)] = hashes

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, at: int) -> DeclaredCase | None:
        if (case_id := self.ids[at]) is None:
            return None
        return DeclaredCase(case_id, bytes(self.hashes[at * HASH_SIZE : (at + 1) * HASH_SIZE]))


Cases = CaseList  # FORWARD


class Members(Mapping[int, StoredAttempt | Reference]):
    """By slot. Past the first few thousand, each stays as its frame's body, which is a fifth of the size."""

    def __init__(self, run_id: str) -> None:
        self._run_id = run_id
        self._held: dict[int, StoredAttempt | Reference | bytes] = {}
        self.has_references = False

    def add(self, slot: int, member: StoredAttempt | Reference, body: bytes) -> None:
        self._held[slot] = member if len(self._held) < _MOST_UNPACKED else body

    def only(self, slots: Iterable[int]) -> "Members":
        kept = Members(self._run_id)
        kept._held = {slot: self._held[slot] for slot in slots if slot in self._held}
        return kept

    def at(self, slot: int) -> StoredAttempt | Reference | None:
        held = self._held.get(slot)
        if not isinstance(held, bytes):
            return held
        fields: list[Any] = unpack(held)[:10]
        kind, fields[0] = fields[0], self._run_id
        return tuple.__new__(StoredAttempt, fields) if kind == "attempt" else Reference(*fields[2:5])

    def __getitem__(self, slot: int) -> StoredAttempt | Reference:
        if (member := self.at(slot)) is None:
            raise KeyError(slot)
        return member

    def __contains__(self, slot: object) -> bool:
        return slot in self._held

    def __iter__(self) -> Iterator[int]:
        return iter(self._held)

    def __len__(self) -> int:
        return len(self._held)


@dataclass
class Core:
    cases: list[CaseList]  # by Eval
    expected: "list[array[int]]"  # slot numbers by Eval; short of the header's count where the list is damaged
    members: Members
    retried: dict[int, list[Reference]] = field(default_factory=dict)  # the failures that a slot's Attempt retries
    damage: list[str] = field(default_factory=list)
