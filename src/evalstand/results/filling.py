"""Which recorded Attempt fills a slot. Reports, comparisons, baselines, carry and `--dry` all ask this module.

A slot is one repeat of one case. It is filled by the newest Run that recorded that repeat of the same case, with the
same content. A Run that selected the slot and never reached it fills nothing, and so hides no older result.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from evalstand.record.values import HASH_SIZE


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
    repeat, hashes = wanted.repeat, wanted.case_hashes
    positions = {case_id: case for case, case_id in enumerate(wanted.case_ids) if case_id is not None}
    is_open = wanted.open_slots()
    open_count = is_open.count(1)
    passed_over = ("not-recorded", "core-invalid") if skip_damaged else ("not-recorded",)
    if not open_count and not pool:
        return
    for run, slots in enumerate(runs):
        for slot in slots:
            case = positions.get(slot.case_id or "")
            if case is None or slot.state in passed_over:
                continue
            if hashes is not None and not hashes.startswith(slot.case_hash, case * HASH_SIZE):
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
