"""What it means that a slot has no value. Every headline, chart, comparison, rank and gate gets its values from here.

A `Gap` is why a value is missing, a `Use` is what the figure is for, and `counts_as_zero` is the whole rule.
"""

from array import array
from dataclasses import field
from enum import Enum, IntEnum, auto
from itertools import compress

from evalstand.base.classes import quick_dataclass
from evalstand.results.statistics import Mean


class Gap(IntEnum):
    """Why a slot has no value for some figure. A slot that was not selected is in no Run's table at all."""

    NONE = 0  # it has one
    CRASHED = auto()  # the task raised or timed out: the system's failure
    UNMEASURED = auto()  # a scorer broke, or gave nothing: our failure to measure
    SKIPPED = auto()  # a scorer said that it does not apply
    UNFINISHED = auto()  # it never ran, or its Attempt is damaged
    NOT_NEEDED = auto()  # it never ran, since the comparison was already decided


class Use(Enum):
    """What a figure is for."""

    COMPLETED = auto()  # the result without the crashes
    HEADLINE = auto()  # headlines, charts and comparisons
    GATE = auto()  # ranks and gates, which an outage must not be able to win or pass


_COUNTED_AS_ZERO = {
    Use.COMPLETED: (),
    Use.HEADLINE: (Gap.CRASHED,),
    Use.GATE: (Gap.CRASHED, Gap.UNMEASURED, Gap.UNFINISHED),
}


def counts_as_zero(gap: Gap, use: Use) -> bool:
    """Return whether a slot with this gap counts as 0. If not, it is left out of the figure."""
    return gap in _COUNTED_AS_ZERO[use]


def gap_of(status: str, *, has_broken_scorer: bool, has_skip: bool, is_decided: bool = False) -> Gap:
    """Return why a slot lacks whichever values it lacks."""
    if status == "error":
        return Gap.CRASHED
    if status == "not-recorded" and is_decided:
        return Gap.NOT_NEEDED
    if status in ("not-recorded", "core-invalid"):
        return Gap.UNFINISHED
    return Gap.SKIPPED if has_skip and not has_broken_scorer else Gap.UNMEASURED


def has_verdict(status: str, *, has_broken_scorer: bool) -> bool:
    """Return whether a slot has a value in the pass rate.

    Beside a broken scorer a pass is uncertain. A fail is left out with it, or only the fails would remain.
    """
    return status in ("pass", "fail") and not has_broken_scorer


@quick_dataclass(frozen=True, eq=False)
class Readings:
    """One figure in each row of a table of facts: its value, or why it has none."""

    cases: "array[int]"  # each row's case
    fills_slot: bytes  # 0 for the row of a failure that was retried
    values: "array[float]"  # 0 where there is a gap, or as much as the other scorers gave beside a broken one
    gaps: bytes
    _means: dict[tuple[Gap, ...], Mean] = field(default_factory=dict)  # by the gaps that count

    def mean(self, use: Use) -> Mean:
        """Return the mean over cases. Uses that count the same rows, as all do in a whole Run, share one."""
        counted = tuple(gap for gap in Gap if gap in self.gaps and (gap is Gap.NONE or counts_as_zero(gap, use)))
        if counted not in self._means:
            self._means[counted] = Mean.of_rows(self._rows_with(*counted), self.cases, self.values, self.fills_slot)
        return self._means[counted]

    def ceiling(self) -> float | None:
        """Return the mean with 1 wherever a gate counts 0. An upper limit is held against this."""
        missing = self._rows_with(*_COUNTED_AS_ZERO[Use.GATE])
        values = array("d", map(max, self.values, missing))
        return Readings(self.cases, self.fills_slot, values, self.gaps).mean(Use.GATE).value()

    def slots_with(self, gap: Gap) -> int:
        return sum(compress(self.fills_slot, self._rows_with(gap))) if gap in self.gaps else 0

    def _rows_with(self, *gaps: Gap) -> bytes:
        """Return a byte for each row, which is 1 if it has one of these gaps."""
        table = bytearray(256)
        for gap in gaps:
            table[gap] = 1
        return self.gaps.translate(table)
