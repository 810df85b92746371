"""Decide, on one Eval, which Experiments need no more cases. This is the rule of `--until-decided`.

Every side gives its values in one shared order, and the test takes them strictly in that order. So a decision rests on
a whole prefix of it, and does not depend on which cases happened to finish first.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple, Self

from evalstand.record.schema import DecisionOutcome
from evalstand.results.figures import Tally
from evalstand.results.missing import Use
from evalstand.results.sequential import SequentialTest


class CaseValue(NamedTuple):
    """One case on one side, with its repeats averaged. A figure that is left out of comparisons is None."""

    pass_rate: float | None = None
    mean_score: float | None = None
    has_verdict: bool = False  # a crash counts as 0 in both figures, and does not show which the Eval has


def case_values(tally: Tally) -> list[CaseValue]:
    """Return the value of each case of a table, by its number, as comparisons count it."""
    facts, count = tally.facts, len(tally.facts.case_ids)
    passes, scores = (each.mean(Use.HEADLINE).by_case(count) for each in (tally.passes, tally.values))
    with_verdicts = {case for case, status in zip(facts.case, facts.status, strict=True) if status in ("pass", "fail")}
    return [
        CaseValue(
            pass_rate=passes.mean(case) if passes.counts[case] else None,
            mean_score=scores.mean(case) if scores.counts[case] else None,
            has_verdict=case in with_verdicts,
        )
        for case in range(count)
    ]


class Ruling(NamedTuple):
    """Why a side needs no more cases."""

    outcome: DecisionOutcome
    cases: int  # the length of the prefix
    rival: str | None = None
    delta: float | None = None  # this side less the rival, on that prefix


@dataclass
class _Pair:
    """Two sides, tested by their pass rates once a case has had a verdict, and until then by their mean scores."""

    a: str
    b: str
    position: int = 0  # in the order: the next case to take
    has_verdicts: bool = False
    pass_rates: SequentialTest = field(default_factory=SequentialTest)
    mean_scores: SequentialTest = field(default_factory=SequentialTest)

    def take(self, a: CaseValue, b: CaseValue) -> None:
        self.position += 1
        self.has_verdicts = self.has_verdicts or a.has_verdict or b.has_verdict
        if a.pass_rate is not None and b.pass_rate is not None:
            self.pass_rates.add(b.pass_rate - a.pass_rate)
        if not self.has_verdicts and a.mean_score is not None and b.mean_score is not None:
            self.mean_scores.add(b.mean_score - a.mean_score)

    @property
    def test(self) -> SequentialTest:
        return self.pass_rates if self.has_verdicts else self.mean_scores


class Race:
    """The sides of one Eval, by any names. Add to their `values`, call `advance`, and read the `rulings`."""

    def __init__(self, sides: Iterable[str]) -> None:
        """Hold all the sides against each other."""
        self.values: dict[str, list[CaseValue]] = {side: [] for side in sides}
        self.rulings: dict[str, Ruling] = {}
        self._open = [_Pair(a, b) for a, b in combinations(self.values, 2)]
        self._has_baselines = False
        self.comparisons = len(self._open)

    @classmethod
    def against(cls, baselines: Mapping[str, str]) -> Self:
        """Hold each of some sides only against its baseline."""
        race = cls([*baselines, *baselines.values()])
        race._open = [_Pair(baseline, side) for side, baseline in baselines.items()]
        race._has_baselines = True
        race.comparisons = len(baselines)
        return race

    def ruling_on(self, side: str) -> Ruling:
        """Return a side's ruling, or that it is undecided."""
        return self.rulings.get(side, Ruling("undecided", len(self.values[side])))

    def frontier(self, running: Collection[str]) -> int | None:
        """Return how many cases all the undecided ones among some sides have. None if there is no such side."""
        lengths = [len(values) for side, values in self.values.items() if side in running and side not in self.rulings]
        return min(lengths, default=None)

    def advance(self, running: Collection[str], comparisons: int) -> None:
        """Take every case that can be taken, but none that a side that is still running has yet to finish.

        `comparisons` is the number in the whole Batch, which share the chance of a false decision.
        """
        while ready := self._ready_pairs(self.frontier(running)):
            for pair in ready:
                pair.take(self.values[pair.a][pair.position], self.values[pair.b][pair.position])
            sure = [pair for pair in ready if pair.test.is_sure(comparisons)]
            if sure and self._has_baselines:
                self._settle_with_baselines(sure)
            elif sure:
                self._drop_losers(sure)

    def _ready_pairs(self, frontier: int | None) -> list[_Pair]:
        """Return the pairs that have a next case, and of those the ones that are furthest behind."""
        ready = [
            pair
            for pair in self._open
            if pair.position < min(len(self.values[pair.a]), len(self.values[pair.b]))
            and (frontier is None or pair.position < frontier)
        ]
        earliest = min((pair.position for pair in ready), default=0)
        return [pair for pair in ready if pair.position == earliest]

    def _drop_losers(self, sure: list[_Pair]) -> None:
        """Stop each side that is worse than one still standing, and then the last one standing."""
        for pair in sorted(sure, key=lambda pair: -abs(pair.test.delta)):
            if pair.a not in self.rulings and pair.b not in self.rulings:
                loser, winner = (pair.a, pair.b) if pair.test.delta > 0 else (pair.b, pair.a)
                self.rulings[loser] = Ruling("worse", pair.position, winner, -abs(pair.test.delta))
        self._open = [pair for pair in self._open if pair.a not in self.rulings and pair.b not in self.rulings]
        standing = [side for side in self.values if side not in self.rulings]
        if len(standing) == 1:
            self.rulings[standing[0]] = Ruling("best", max(ruling.cases for ruling in self.rulings.values()))

    def _settle_with_baselines(self, sure: list[_Pair]) -> None:
        """Stop each side that differs from its baseline, and a baseline that no undecided side needs."""
        for pair in sure:
            outcome: DecisionOutcome = "better" if pair.test.delta > 0 else "worse"
            self.rulings[pair.b] = Ruling(outcome, pair.position, pair.a, pair.test.delta)
        self._open = [pair for pair in self._open if pair.b not in self.rulings]
        for baseline in {pair.a for pair in sure} - {pair.a for pair in self._open}:
            cases = max(ruling.cases for ruling in self.rulings.values() if ruling.rival == baseline)
            self.rulings[baseline] = Ruling("baseline", cases)
