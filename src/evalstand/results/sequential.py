"""A paired test that stays valid however often it is looked at, for verdicts and for values from 0 to 1.

A gambler starts with 1, and on each case stakes a fixed share of it on the difference between the two sides. If the
side that is backed is no better, the game is at best fair, and the chance of ever holding N is at most 1 in N (Ville's
inequality). The best share is unknown, so the money is divided evenly among several.
"""

from collections.abc import Iterable
from hashlib import blake2b
from math import exp, log, log1p

_FALSE_DECISION_RATE = 0.05
_STAKES = [(number + 0.5) / 10 for number in range(10)]


def case_rank(seed: int, eval_name: str, case_id: str) -> bytes:
    """Return the key that sorts cases into a seed's random order. A new case does not reorder the others."""
    return blake2b(f"{seed}\0{eval_name}\0{case_id}".encode(errors="surrogatepass"), digest_size=8).digest()


class SequentialTest:
    """What the cases so far say about B against A."""

    def __init__(self, differences: Iterable[float] = ()) -> None:
        self.cases = 0
        self._total = 0.0
        # The logarithm of what each stake has made, by backing B and by backing A.
        self._backing_b = [0.0] * len(_STAKES)
        self._backing_a = [0.0] * len(_STAKES)
        for difference in differences:
            self.add(difference)

    def add(self, difference: float) -> None:
        """Count a case by B's value less A's."""
        self.cases += 1
        if difference:
            self._total += difference
            for position, stake in enumerate(_STAKES):
                self._backing_b[position] += log1p(stake * difference)
                self._backing_a[position] += log1p(-stake * difference)

    @property
    def delta(self) -> float:
        """The mean difference so far."""
        return self._total / self.cases if self.cases else 0.0

    def is_sure(self, comparisons: int = 1) -> bool:
        """Return whether the side that is ahead is surely better. So many comparisons share the 5% chance of error."""
        logs = self._backing_b if self._total > 0 else self._backing_a
        needed, most = log(2 * comparisons / _FALSE_DECISION_RATE), max(logs)  # each has two ways to be wrong
        return most >= needed and most + log(sum(exp(each - most) for each in logs) / len(logs)) >= needed
