"""The test that may be looked at after every case, and the race that it decides."""

from random import Random

import pytest

from evalstand.results.race import CaseValue, Race, Ruling
from evalstand.results.sequential import SequentialTest


def verdict(passed):
    return CaseValue(float(passed), float(passed), has_verdict=True)


def decided(race, **values):
    race.values.update(values)
    race.advance(running=(), comparisons=race.comparisons)
    return race.rulings


def test_unbroken_wins_are_sure_after_eight_cases_and_later_among_many_comparisons():
    # The mean of (1 + stake) ** n over the ten stakes first reaches 40 at n = 8, and 4,000 at n = 16.
    assert [SequentialTest([1] * n).is_sure() for n in (7, 8)] == [False, True]
    assert [SequentialTest([-1] * n).is_sure(comparisons=100) for n in (15, 16)] == [False, True]
    assert not SequentialTest([1, -1] * 500 + [0] * 500).is_sure()


@pytest.mark.parametrize(
    "draw",
    [
        lambda random: (random.random() < 0.5) - (random.random() < 0.5),
        lambda random: random.random() - random.random(),
        lambda random: -0.95 if random.random() < 0.05 else 0.05,  # nearly always a little ahead, and no better
    ],
    ids=["verdicts", "values", "lopsided"],
)
def test_equal_systems_are_told_apart_in_at_most_one_trial_in_twenty(draw):
    def is_ever_sure(random):
        test = SequentialTest()
        return any(test.add(draw(random)) or test.is_sure() for _ in range(200))

    assert sum(is_ever_sure(Random(seed)) for seed in range(300)) <= 15


def test_losers_are_dropped_in_turn_and_then_the_last_one_stops():
    rulings = decided(
        Race("abc"),
        a=[verdict(True)] * 99,
        b=[verdict(n % 2) for n in range(99)],
        c=[verdict(False)] * 99,
    )
    assert rulings == {
        "c": Ruling("worse", 10, "a", -1),
        "b": Ruling("worse", 19, "a", -10 / 19),
        "a": ("best", 19, None, None),
    }


def test_a_race_waits_for_the_slowest_running_side_and_not_for_one_that_has_ended():
    race = Race("abc")
    race.values.update(a=[verdict(True)] * 50, b=[verdict(False)] * 50, c=[verdict(True)] * 3)
    race.advance(running="abc", comparisons=3)
    assert race.rulings == {}
    race.advance(running="ab", comparisons=3)
    assert [race.ruling_on(side).outcome for side in "abc"] == ["undecided", "worse", "undecided"]


def test_values_decide_only_where_there_are_no_verdicts():
    high, low = CaseValue(None, 0.9), CaseValue(None, 0.4)
    assert decided(Race("ab"), a=[low] * 50, b=[high] * 50)["b"].outcome == "best"
    assert decided(Race("ab"), a=[CaseValue(1, 0.4, True)] * 50, b=[CaseValue(1, 0.9, True)] * 50) == {}


def test_a_baseline_stops_only_when_nothing_is_left_to_hold_against_it():
    half = [verdict(n % 2) for n in range(99)]
    sides = {"up": [verdict(True)] * 99, "down": [verdict(False)] * 99, "base": half}
    rulings = decided(Race.against({"up": "base", "down": "base"}), **sides)
    assert {side: each.outcome for side, each in rulings.items()} == {
        "up": "better",
        "down": "worse",
        "base": "baseline",
    }
    rulings = decided(Race.against(dict.fromkeys(["up", "down", "same"], "base")), same=half, **sides)
    assert set(rulings) == {"up", "down"}
