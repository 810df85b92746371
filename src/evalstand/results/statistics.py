"""The statistics: means over cases with their 95% intervals, and the paired tests. docs/numbers.md explains them.

They are written here because scipy would be most of the install and of the start-up. The tests compare them with it.
"""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import compress, islice
from math import exp, fsum, lgamma, log, log1p, pi, sqrt
from operator import eq
from typing import Literal, NamedTuple

from evalstand.base.classes import quick_dataclass
from evalstand.results.documents import Interval, PairedVerdict

Z_95 = 1.959963984540054
ALPHA = 0.05
NO_CHANGE = 1e-12  # a difference smaller than this is rounding
_FEWEST_CHANGES = 6  # five changes, all one way, still have a p of 0.0625
_MANY_CHANGES = 50


def rounded(value: float) -> float:
    """Round to twelve places: more than any input has, and few enough that every platform's arithmetic agrees."""
    return round(value, 12)


def rounded_p(p_value: float) -> float:
    """Round to ten significant digits, since a p-value may be far smaller than `rounded` could show."""
    return float(f"{p_value:.10g}")


def percentile(ordered: Sequence[float], share: float) -> float:
    """Return a percentile of sorted values, by linear interpolation between the two nearest."""
    position = (len(ordered) - 1) * share
    below = int(position)
    above = min(below + 1, len(ordered) - 1)
    return ordered[below] + (ordered[above] - ordered[below]) * (position - below)


# Means and their intervals


class MeanEstimate(NamedTuple):
    """A mean and its 95% interval. Both are None when nothing was measured."""

    value: float | None
    interval: Interval | None


class CaseSums(NamedTuple):
    """The sum and the number of each case's values, by the case's number."""

    totals: "array[float]"
    counts: "array[int]"

    def mean(self, case: int) -> float:
        """Return a case's mean, or 0 if it has no value."""
        return self.totals[case] / (self.counts[case] or 1)


class Mean:
    """A mean of values from 0 to 1, in which each case's repeats are averaged first.

    Cases are numbered, and are added in order. The sums are arrays, since there may be a million cases.
    """

    __slots__ = ("_estimate", "cases", "counts", "measured", "slots", "totals")

    def __init__(self) -> None:
        # An entry for each case that has a value: its number, the sum of its values, how many they are, and in how
        # many slots.
        self.cases = array("I")
        self.totals = array("d")
        self.counts = array("I")
        self.slots = array("I")
        self.measured = 0  # the slots that have a value
        self._estimate: MeanEstimate | None = None

    @staticmethod
    def of(cases: Iterable[int], values: Iterable[float], slots: Iterable[int]) -> "Mean":
        """Return the mean of some rows, each with its case, one value, and the slots that it fills."""
        mean, numbers = Mean(), array("I", cases)
        if any(map(eq, numbers, islice(numbers, 1, None))):
            for case, value, slot_count in zip(numbers, values, slots, strict=True):
                mean.add(case, value, 1, slot_count)
        else:  # no case is repeated, which is usual and many times faster
            mean.cases, mean.totals, mean.slots = numbers, array("d", values), array("I", slots)
            mean.counts = array("I", [1]) * len(numbers)
            mean.measured = sum(mean.slots)
        return mean

    @staticmethod
    def of_rows(is_kept: bytes, cases: "array[int]", values: "array[float]", slots: bytes) -> "Mean":
        """Return the same of the rows that are marked in `is_kept`. Usually all are, and are then copied at once."""
        if 0 in is_kept:
            return Mean.of(compress(cases, is_kept), compress(values, is_kept), compress(slots, is_kept))
        return Mean.of(cases, values, list(slots) if 0 in slots else array("I", [1]) * len(slots))

    def add(self, case: int, total: float, count: int, slots: int) -> None:
        """Add `count` values of a case, whose sum is `total`.

        A failure that was retried fills no slot, so it is added with `slots=0` and raises its case's weight. If it
        were averaged within the case instead, retrying until it passes would raise the mean of an unchanged system.
        """
        if self.cases and self.cases[-1] == case:
            self.totals[-1] += total
            self.counts[-1] += count
            self.slots[-1] += slots
        else:
            self.cases.append(case)
            self.totals.append(total)
            self.counts.append(count)
            self.slots.append(slots)
        self.measured += slots

    def sums(self) -> Iterator[tuple[float, int, int]]:
        return zip(self.totals, self.counts, self.slots, strict=True)

    def by_case(self, case_count: int) -> CaseSums:
        """Return the sums of all of that many cases, with zeros for those that have no value."""
        if len(self.cases) == case_count:
            return CaseSums(self.totals, self.counts)
        sums = CaseSums(array("d", [0]) * case_count, array("I", [0]) * case_count)
        for case, total, count in zip(self.cases, self.totals, self.counts, strict=True):
            sums.totals[case] = total
            sums.counts[case] = count
        return sums

    def total(self) -> float:
        return fsum(self.totals)

    def value(self) -> float | None:
        return self.estimate().value

    def estimate(self) -> MeanEstimate:
        """Return the mean over cases, with its interval. It is worked out once, so add nothing afterwards."""
        if self._estimate is None:
            self._estimate = self._calculate()
        return self._estimate

    def _calculate(self) -> MeanEstimate:
        if not self.cases:
            return MeanEstimate(None, None)
        if {*self.counts, *self.slots} == {1}:
            return MeanEstimate(rounded(self.total() / self.measured), rounded_interval(self.totals))
        totals = array("d", (total / (slots or 1) for total, _, slots in self.sums()))
        weights = array("d", (count / (slots or 1) for _, count, slots in self.sums()))
        whole_weight = fsum(weights)
        mean = fsum(totals) / whole_weight
        if min(weights) == max(weights):
            values = [total / weights[0] for total in totals]
        else:  # a case with a broken scorer has fewer values, and pulls on the mean that much less
            values = [
                mean + (total - mean * weight) * len(totals) / whole_weight
                for total, weight in zip(totals, weights, strict=True)
            ]
        return MeanEstimate(rounded(mean), rounded_interval(values))


def rounded_interval(values: Sequence[float]) -> Interval:
    return [rounded(bound) for bound in interval(values)]


def interval(values: Sequence[float]) -> tuple[float, float]:
    """Return the 95% interval of the mean of one value from 0 to 1 per case.

    Verdicts get Wilson's interval. Other values get a t interval, bent away from 0 and 1 by Wilson's formula at the
    number of verdicts that would have their variance. Their spread cannot show a rare collapse that none of these cases
    happened to meet, so the interval also allows for a share of cases that is unlike them all.
    """
    count = len(values)
    mean = min(1.0, max(0.0, fsum(values) / count))
    distinct = set(values)
    if distinct <= {0.0, 1.0}:
        return wilson(mean, count, Z_95)
    unseen = _unseen_share(count)
    low, high = mean - mean * unseen, mean + (1 - mean) * unseen
    if max(distinct) - min(distinct) < NO_CHANGE:
        return low, high
    variance_of_mean = fsum([(value - mean) ** 2 for value in values]) / (count - 1) / count
    t_low, t_high = wilson(mean, mean * (1 - mean) / variance_of_mean, t_critical(count - 1))
    return min(low, t_low), max(high, t_high)


def _unseen_share(count: int) -> float:
    """Return the share of all cases that could be unlike every one of `count` that were seen."""
    return Z_95**2 / (count + Z_95**2)


def wilson(rate: float, count: float, critical: float) -> tuple[float, float]:
    """Return Wilson's interval for a rate among `count` verdicts."""
    square = critical**2
    centre = (rate * count + square / 2) / (count + square)
    half = critical * sqrt(rate * (1 - rate) * count + square / 4) / (count + square)
    low = 0.0 if rate == 0 else max(0.0, centre - half)
    high = 1.0 if rate == 1 else min(1.0, centre + half)
    return low, high


# Paired tests


@quick_dataclass(frozen=True)
class PairedTest:
    """Whether two systems differ, judged from one difference per case."""

    delta: float
    interval: tuple[float, float]
    p_value: float
    test: Literal["mcnemar", "paired_t"]
    smallest_detectable: float | None  # None when no difference at all could be shown

    @property
    def verdict(self) -> PairedVerdict:
        return paired_verdict(self.delta, self.p_value)


def paired_verdict(delta: float, p_value: float) -> PairedVerdict:
    if p_value >= ALPHA:
        return "inconclusive"
    return "better" if delta > 0 else "worse"


def holm(p_values: Sequence[float], tests: int | None = None) -> list[float]:
    """Return p-values corrected for their number, by Holm's method. `tests` counts any that were not calculated too."""
    tests = len(p_values) if tests is None else tests
    adjusted, highest = [1.0] * len(p_values), 0.0
    for rank, position in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, min(1.0, (tests - rank) * p_values[position]))
        adjusted[position] = rounded_p(highest)
    return adjusted


def mcnemar(fixed: int, broken: int, cases: int) -> PairedTest:
    """Apply McNemar's exact test, for one verdict per case on each side."""
    changed = fixed + broken
    # With few changes the plain interval is too narrow, or a point. One more change each way fixes that.
    extra = 0 if changed >= _MANY_CHANGES else 1
    count = cases + 2 * extra
    centre = (fixed - broken) / count
    half = Z_95 * sqrt(((changed + 2 * extra) / count - centre**2) / (count - 1 + extra))
    delta = (fixed - broken) / cases
    low = max(-1.0, min(centre - half, delta))
    high = min(1.0, max(centre + half, delta))
    return PairedTest(delta, (low, high), sign_p(fixed, broken), "mcnemar", _smallest_margin(changed, cases))


def sign_p(up: int, down: int) -> float:
    """Return the exact two-sided chance of a split this uneven, if each change is as likely to go either way."""
    count, fewer = up + down, min(up, down)
    term = exp(lgamma(count + 1) - lgamma(fewer + 1) - lgamma(count - fewer + 1) - count * log(2))
    tail = 0.0
    for taken in range(fewer, -1, -1):
        tail += term
        term *= taken / (count - taken + 1)
        if term < tail * 1e-17:
            break
    return min(1.0, 2 * tail)


def _smallest_margin(changed: int, cases: int) -> float | None:
    """Return the least difference that would be significant with as many changed cases as there were."""
    if cases < _FEWEST_CHANGES:
        return None
    changed = max(changed, _FEWEST_CHANGES)
    # The normal approximation gives a split that is a little too even, and the search goes on from there.
    fewer = max(min(int(changed / 2 - 0.9 * sqrt(changed)), changed // 2), 0)
    while sign_p(changed - fewer, fewer) >= ALPHA:
        fewer -= 1
    return (changed - 2 * fewer) / cases


class UnevenCase(NamedTuple):
    """A case that the two sides repeated a different number of times."""

    a_rate: float
    a_tries: int
    b_rate: float
    b_tries: int


def chance_error(cases: Sequence[UnevenCase]) -> float:
    """Return the standard error of the difference, if each case's verdicts were dealt to the two sides at random.

    The side with fewer tries may by luck show no failure at all, and the spread of the differences then misses the
    larger part of the noise.
    """
    variances = []
    for a_rate, a_tries, b_rate, b_tries in cases:
        tries = a_tries + b_tries
        rate = (a_rate * a_tries + b_rate * b_tries) / tries
        variances.append(max(0.0, rate * (1 - rate)) * tries / (tries - 1) * (1 / a_tries + 1 / b_tries))
    return sqrt(fsum(variances)) / len(cases)


def paired_t(differences: Sequence[float], least_error: float = 0.0) -> PairedTest:
    """Apply the paired t test, for values or for rates over repeats. The standard error is at least `least_error`."""
    count = len(differences)
    delta = fsum(differences) / count
    changed = sum(abs(difference) > NO_CHANGE for difference in differences)
    has_spread = max(differences) - min(differences) >= NO_CHANGE
    half = p_value = 0.0
    if has_spread or (least_error and count > 1):
        error = sqrt(fsum([(difference - delta) ** 2 for difference in differences]) / (count - 1) / count)
        error = max(error, least_error)
        half = t_critical(count - 1) * error
        p_value = t_two_sided_p(delta / error, count - 1)
    # No reshuffling of the signs could be rarer than all of them agreeing, whatever the t distribution says.
    p_value = max(p_value, sign_p(changed, 0))
    # Equal differences, or a few changes, say little of the spread.
    unseen = 0.0 if has_spread and changed >= _FEWEST_CHANGES else _unseen_share(count)
    low = max(-1.0, delta - max(half, (1 + delta) * unseen))
    high = min(1.0, delta + max(half, (1 - delta) * unseen))
    smallest = max(half, unseen, abs(delta)) if count >= _FEWEST_CHANGES else None
    return PairedTest(delta, (low, high), p_value, "paired_t", smallest)


# Student's t distribution


def t_two_sided_p(t: float, freedom: float) -> float:
    """Return the chance that Student's t lies further from 0 than `t`."""
    return _incomplete_beta(freedom / (freedom + t * t), freedom / 2, 0.5)


@lru_cache
def t_critical(freedom: int) -> float:
    """Return the t whose two-sided p is 0.05, by Newton's method. The tail is convex, so it converges from below."""
    scale = exp(lgamma((freedom + 1) / 2) - lgamma(freedom / 2)) / sqrt(freedom * pi)
    t = Z_95
    for _ in range(50):
        density = scale * exp(-(freedom + 1) / 2 * log1p(t * t / freedom))
        step = (t_two_sided_p(t, freedom) - ALPHA) / (2 * density)
        t += step
        if abs(step) < 1e-9:
            break
    return t


def _incomplete_beta(x: float, a: float, b: float) -> float:
    """Return the regularised incomplete beta function, as a continued fraction evaluated from the front."""
    if not 0 < x < 1:
        return float(x >= 1)
    if x > (a + 1) / (a + b + 2):
        return 1 - _incomplete_beta(1 - x, b, a)
    fraction, upper, lower = 1.0, 1.0, 0.0
    for step in range(1, 100_000):
        m = step // 2
        top = -(a + m) * (a + b + m) if step % 2 else m * (b - m)
        term = top * x / ((a + step - 1) * (a + step))
        lower = 1 / ((1 + term * lower) or 1e-300)
        upper = (1 + term / upper) or 1e-300
        fraction *= upper * lower
        if abs(upper * lower - 1) < 1e-15:
            break
    return exp(lgamma(a + b) - lgamma(a) - lgamma(b) + a * log(x) + b * log1p(-x)) / (a * fraction)
