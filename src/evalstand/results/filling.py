"""Which recorded Attempt fills a slot. Reports, comparisons, baselines, carry and `--dry` all ask this module.

A slot is one repeat of one case. It is filled by the newest Run that recorded that repeat of the same case, with the
same content. A Run that selected the slot and never reached it fills nothing, and so hides no older result.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, Protocol, TypeVar

from evalstand.record.values import HASH_SIZE, hash_at

_GENERATED_ID = re.compile(r"case_\d{4,}")


def has_generated_id(case_id: str) -> bool:
    """Return whether a case is named by its position, as one is that was given no id."""
    return bool(_GENERATED_ID.fullmatch(case_id))


def case_key(case_id: str, content: bytes) -> bytes:
    """Return what makes a case the same one in two Runs: the hash of its content, and its id.

    A generated id is left out: it is a position, which a new row would shift. So equal rows have one key.
    """
    return content if has_generated_id(case_id) else b"%s=%s" % (content, case_id.encode(errors="surrogatepass"))


class RecordedSlot(Protocol):
    """A slot of an earlier Run: a `Slot` of the Record, or a `SlotFact`."""

    @property
    def case_id(self) -> str | None: ...
    @property
    def case_hash(self) -> bytes: ...
    @property
    def repeat(self) -> int: ...
    @property
    def state(self) -> str: ...


_Recorded = TypeVar("_Recorded", bound=RecordedSlot)


class CaseMatcher:
    """Finds the cases of earlier Runs in one list of cases, by their `case_key`."""

    def __init__(self, case_ids: Sequence[str | None], case_hashes: bytes | bytearray | None) -> None:
        """With no hashes, a case is found by its id, whatever its content."""
        self._hashes = case_hashes
        self._count = len(case_ids)
        self._by_id = {case_id: case for case, case_id in enumerate(case_ids) if case_id is not None}

    def match(self, slots: Iterable[_Recorded]) -> Iterator[tuple[int, _Recorded]]:
        """Yield those of one Run's slots whose case is in the list, each after its position there.

        No two of the Run's cases get the same position.
        """
        is_taken = bytearray(self._count)
        untried: dict[bytes, Iterator[int]] = {}  # by key: the positions that a moved case may still get
        case_id, case = None, None
        for slot in slots:
            if slot.case_id != case_id:  # a case's repeats are adjacent
                case_id = slot.case_id
                case = None if case_id is None else self._find(case_id, slot.case_hash, is_taken, untried)
                if case is not None:
                    is_taken[case] = True
            if case is not None:
                yield case, slot

    def _find(
        self, case_id: str, content: bytes, is_taken: bytearray, untried: dict[bytes, Iterator[int]]
    ) -> int | None:
        """Return a case's position. Of equal rows, it takes the one with its own id, or else the first that is free."""
        case = self._by_id.get(case_id)
        if self._hashes is None:
            return case
        if case is not None and not is_taken[case] and self._hashes.startswith(content, case * HASH_SIZE):
            return case
        key = case_key(case_id, content)
        equal_rows = self._by_key.get(key)
        if equal_rows is None:
            return None
        return next((case for case in untried.setdefault(key, iter(equal_rows)) if not is_taken[case]), None)

    @cached_property
    def _by_key(self) -> dict[bytes, list[int]]:
        """The positions of the cases that may have moved. Most lists are never asked for one."""
        assert self._hashes is not None
        found: dict[bytes, list[int]] = {}
        for case_id, case in self._by_id.items():
            if has_generated_id(case_id):
                found.setdefault(case_key(case_id, hash_at(self._hashes, case)), []).append(case)
        return found


@dataclass(frozen=True)
class WantedSlots:
    """The slots of one Eval that need filling. They are numbered over its cases, with repeats adjacent."""

    case_ids: Sequence[str | None]  # None where the list of cases is damaged
    case_hashes: bytes | bytearray | None  # each case's, joined; None accepts a case whatever its content
    repeat: int
    numbers: Iterable[int] | None = None  # None: every slot

    def open_slots(self) -> bytearray:
        """Return a byte for each slot of the Eval: 1 if it is wanted."""
        count = len(self.case_ids) * self.repeat
        if self.numbers is None:
            return bytearray([1]) * count
        is_open = bytearray(count)
        for number in self.numbers:
            is_open[number] = True
        return is_open


@dataclass(slots=True)
class Filling(Generic[_Recorded]):
    """A recorded slot that stands for a wanted one."""

    case: int  # the case's position in `WantedSlots.case_ids`
    number: int | None  # the wanted slot; None for a further Attempt of the case, which only `pool` gives
    run: int  # the position of its Run among those that were searched
    recorded: _Recorded


def fill_slots(
    wanted: WantedSlots, runs: Iterable[Iterable[_Recorded]], *, pool: bool = False, skip_damaged: bool = False
) -> Iterator[Filling[_Recorded]]:
    """Yield what fills each wanted slot. `runs` gives each Run's slots, newest Run first, and is read only as needed.

    A slot whose Attempt is damaged still counts as filled, so that damage shows and an older result cannot take its
    place unnoticed. Carry must refer to an Attempt that it can read, so it sets `skip_damaged`.

    With `pool`, every other Attempt of the wanted cases is yielded too.
    """
    repeat, cases = wanted.repeat, CaseMatcher(wanted.case_ids, wanted.case_hashes)
    is_open = wanted.open_slots()
    open_count = is_open.count(1)
    passed_over = ("not-recorded", "core-invalid") if skip_damaged else ("not-recorded",)
    if not open_count and not pool:
        return
    for run, slots in enumerate(runs):
        for case, slot in cases.match(slots):
            if slot.state in passed_over:
                continue
            number = case * repeat + slot.repeat
            if slot.repeat < repeat and is_open[number]:
                is_open[number] = False
                open_count -= 1
                yield Filling(case, number, run, slot)
            elif pool:
                yield Filling(case, None, run, slot)
        if not open_count and not pool:
            return
