"""One figure of the paired cases on both sides, and the test of whether its change is more than chance."""

from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress, count
from math import comb, fsum
from operator import ne, sub

from evalstand.results.documents import (
    BriefComparison,
    PairedFigures,
    PairedVerdict,
)
from evalstand.results.sample import EvalSample
from evalstand.results.sequential import SequentialTest
from evalstand.results.statistics import (
    NO_CHANGE,
    PairedTest,
    UnevenCase,
    chance_error,
    holm,
    mcnemar,
    paired_t,
    paired_verdict,
    rounded,
    rounded_p,
    sign_p,
)


@dataclass(frozen=True)
class Stop:
    """That a side was stopped by a decision, so that only a sequential test holds."""

    comparisons: int  # that shared the chance of a false decision
    verdict: PairedVerdict = "inconclusive"  # on B, if the decision was between these two sides


def stop_of(a: EvalSample, b: EvalSample) -> Stop | None:
    """Return how a decision stopped either side, or None if neither was stopped."""
    stopped = [side for side in (a, b) if side.is_stopped]
    if not stopped:
        return None
    comparisons = max(comb(len(side.basis.run.header.siblings), 2) or 1 for side in stopped)
    for side, other, sign in ((b, a, 1), (a, b, -1)):
        if side.decision and side.decision["delta"] and side.decision["against_run"] in other.run_ids:
            return Stop(comparisons, "better" if sign * side.decision["delta"] > 0 else "worse")
    return Stop(comparisons)


class PairedValues:
    """One figure of each paired case that has it on both sides, in columns."""

    def __init__(self) -> None:
        self.a_cases, self.b_cases = array("I"), array("I")
        self.a, self.b = array("d"), array("d")
        self.a_weights, self.b_weights = array("d"), array("d")  # above 1 where failures were retried
        self.broken_by_crash = self.fixed_from_crash = 0
        self.are_verdicts = True  # each value is a single verdict
        self.uneven: list[UnevenCase] = []
        self.stop: Stop | None = None

    def extend(self, other: "PairedValues") -> None:
        """Add the values of another Eval. Its cases' numbers would mean nothing here."""
        if not self.a:
            self.stop = other.stop
        elif stop := self.stop or other.stop:  # a decision on one Eval says nothing of several together
            self.stop = Stop(stop.comparisons)
        self.a += other.a
        self.b += other.b
        self.a_weights += other.a_weights
        self.b_weights += other.b_weights
        self.uneven += other.uneven
        self.broken_by_crash += other.broken_by_crash
        self.fixed_from_crash += other.fixed_from_crash
        self.are_verdicts &= other.are_verdicts

    def fixed(self) -> list[int]:
        """Return the positions of the values that rose, the largest change first."""
        return [position for position in self.changed if self.b[position] > self.a[position]]

    def broken(self) -> list[int]:
        """Return the positions of the values that fell, the largest change first."""
        return [position for position in self.changed if self.b[position] < self.a[position]]

    @cached_property
    def changed(self) -> list[int]:
        """The positions of the values that differ, the largest change first. Add no value afterwards."""
        sizes = {at: abs(self.b[at] - self.a[at]) for at in compress(count(), map(ne, self.a, self.b))}
        return sorted((at for at, size in sizes.items() if size > NO_CHANGE), key=lambda at: -sizes[at])

    def figures(self) -> PairedFigures:
        """Test the differences."""
        shared, fixed, broken = len(self.a), len(self.fixed()), len(self.broken())
        if not shared:
            return _NOTHING_SHARED.copy()
        a, b = _weighted(self.a, self.a_weights), _weighted(self.b, self.b_weights)
        test = mcnemar(fixed, broken, shared) if self.are_verdicts else self._paired_t(a, b, fixed + broken)
        p_value = rounded_p(test.p_value)
        figures: PairedFigures = {
            "shared_cases": shared,
            "fixed": fixed,
            "broken": broken,
            "broken_by_crash": self.broken_by_crash,
            "fixed_from_crash": self.fixed_from_crash,
            "a_value": rounded(fsum(a) / shared),
            "b_value": rounded(fsum(b) / shared),
            "delta": rounded(test.delta),
            "interval": [rounded(bound) for bound in test.interval],
            "p_value": p_value,
            "test": test.test,
            "smallest_detectable": test.smallest_detectable and rounded(test.smallest_detectable),
            "verdict": test.verdict,
            "p_adjusted": p_value,
            "adjusted_verdict": test.verdict,
        }
        return self._retested(figures, self.stop) if self.stop else figures

    def _retested(self, figures: PairedFigures, stop: Stop) -> PairedFigures:
        """Return figures with the sequential test's verdict, and nothing that needs a fixed number of cases.

        The few cases that ran after a decision may leave the test less sure, and the decision then stands.
        """
        test, verdict = SequentialTest(map(sub, self.b, self.a)), stop.verdict
        if test.is_sure(stop.comparisons):
            verdict = "better" if test.delta > 0 else "worse"
        return {
            **figures,
            "interval": None,
            "p_value": None,
            "test": "sequential",
            "smallest_detectable": None,
            "verdict": verdict,
            "p_adjusted": None,
            "adjusted_verdict": verdict,
        }

    def _paired_t(self, a: Sequence[float], b: Sequence[float], changed: int) -> PairedTest:
        least_error = chance_error(self.uneven) * len(self.uneven) / len(a) if self.uneven else 0.0
        test = paired_t(array("d", map(sub, b, a)), least_error)
        # Weighting moves the unchanged cases a little, and they must not count as evidence.
        return replace(test, p_value=max(test.p_value, sign_p(changed, 0)))


_NOTHING_SHARED: PairedFigures = {
    "shared_cases": 0,
    "fixed": 0,
    "broken": 0,
    "broken_by_crash": 0,
    "fixed_from_crash": 0,
    "a_value": None,
    "b_value": None,
    "delta": None,
    "interval": None,
    "p_value": None,
    "test": None,
    "smallest_detectable": None,
    "verdict": "inconclusive",
    "p_adjusted": None,
    "adjusted_verdict": "inconclusive",
}


def correct_for_number(family: Iterable[PairedFigures | BriefComparison], tests: int | None = None) -> None:
    """Set `p_adjusted` and `adjusted_verdict` of some tests that are shown together. See `holm` for `tests`."""
    tested = [each for each in family if each["p_value"] is not None]
    for each, p_adjusted in zip(tested, holm([each["p_value"] or 0 for each in tested], tests), strict=True):
        each["p_adjusted"] = p_adjusted
        each["adjusted_verdict"] = paired_verdict(each["delta"] or 0, p_adjusted)


def _weighted(values: Sequence[float], weights: Sequence[float]) -> Sequence[float]:
    """Return values whose plain mean and standard error are those of the weighted mean.

    A retried failure counts beside its retry, as it does in the Run's own rate. If the two were averaged within their
    case instead, retrying would make a system that had not changed look better.
    """
    if min(weights) == max(weights):
        return values
    pairs, whole_weight = list(zip(values, weights, strict=True)), fsum(weights)
    mean = fsum(value * weight for value, weight in pairs) / whole_weight
    return [mean + (value - mean) * weight * len(pairs) / whole_weight for value, weight in pairs]
