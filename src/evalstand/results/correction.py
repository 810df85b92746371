"""The statistics of labels: Cohen's kappa, and a pass rate corrected by a random sample. See docs/labels.md."""

from collections.abc import Sequence
from math import fsum, sqrt
from typing import NamedTuple

from evalstand.results.statistics import Z_95, MeanEstimate, rounded

FEWEST_SAMPLED = 30  # the interval's coverage is measured from here up


class Stratum(NamedTuple):
    """The results that the scorers gave one verdict, and the labels of those that were sampled."""

    share: float  # of all the results. What the strata leave of 1 crashed, and is known to be 0
    passed: int
    failed: int
    unsure: int


def corrected_rate(strata: Sequence[Stratum], cases: int) -> MeanEstimate:
    """Return the share of `cases` that people would pass: each stratum's rate of labels, weighted by its share.

    The interval's low end takes every unsure label as a fail, and its high end as a pass.
    """
    decided = sum(each.passed + each.failed for each in strata)
    overall = sum(each.passed for each in strata) / decided if decided else 0.5
    rates = [each.passed / (each.passed + each.failed) if each.passed + each.failed else overall for each in strata]
    value = fsum(each.share * rate for each, rate in zip(strata, rates, strict=True))
    low, _ = _bounds(strata, [each.passed for each in strata], cases)
    _, high = _bounds(strata, [each.passed + each.unsure for each in strata], cases)
    return MeanEstimate(rounded(value), [rounded(max(0.0, min(low, value))), rounded(min(1.0, max(high, value)))])


def _bounds(strata: Sequence[Stratum], passes: Sequence[int], cases: int) -> tuple[float, float]:
    """Return a normal interval after adding a pass and a fail to each stratum, as Price and Bonett do.

    Without them, a stratum in which the scorers happened to be right every time would seem to be known exactly.
    """
    sizes = [each.passed + each.failed + each.unsure + 2 for each in strata]
    rates = [(passed + 1) / size for passed, size in zip(passes, sizes, strict=True)]
    parts = list(zip([each.share for each in strata], rates, sizes, strict=True))
    centre = fsum(share * rate for share, rate, _ in parts)
    of_labels = fsum(share**2 * rate * (1 - rate) / size for share, rate, size in parts)
    of_shares = max(0.0, fsum(share * rate**2 for share, rate, _ in parts) - centre**2) / cases
    half = Z_95 * sqrt(of_labels + of_shares)
    return centre - half, centre + half


def kappa(both_pass: float, only_first: float, only_second: float, both_fail: float) -> float | None:
    """Return Cohen's kappa of two raters' verdicts. There is none if both always gave the same one, or none at all."""
    first_passes, second_passes = both_pass + only_first, both_pass + only_second
    first_fails, second_fails = both_fail + only_second, both_fail + only_first
    by_chance = first_passes * second_fails + second_passes * first_fails
    return rounded(2 * (both_pass * both_fail - only_first * only_second) / by_chance) if by_chance else None
