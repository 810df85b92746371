"""The paired tests. `pytest -s` prints the coverage and the false alarms that docs/numbers.md quotes."""

from functools import cache

import numpy as np
import pytest
from scipy import stats

from evalstand.results.statistics import chance_error, mcnemar, paired_t

TRIALS = 4000
NOISE = 2 * (0.05 * 0.95 / TRIALS) ** 0.5  # two standard errors of a simulated 5%


@pytest.mark.parametrize(("fixed", "broken"), [(1, 0), (5, 0), (0, 6), (7, 7), (3, 12), (360, 76), (49_000, 50_000)])
def test_mcnemars_p_is_the_exact_binomial_one_and_the_verdict_follows_it(fixed, broken):
    result, wanted = mcnemar(fixed, broken, 100_000), stats.binomtest(fixed, fixed + broken).pvalue
    assert result.p_value == pytest.approx(wanted, rel=1e-8, abs=0)
    assert result.verdict == ("inconclusive" if wanted >= 0.05 else "better" if fixed > broken else "worse")
    assert result.delta == (fixed - broken) / 100_000


@pytest.mark.parametrize(("fixed", "broken", "bounds"), [(152, 209, (-0.0714, -0.0151)), (360, 76, (0.1865, 0.2441))])
def test_many_changes_get_the_normal_interval_of_the_differences(fixed, broken, bounds):
    assert mcnemar(fixed, broken, 1319).interval == pytest.approx(bounds, abs=5e-5)


@pytest.mark.parametrize("cases", [1, 2, 20])
@pytest.mark.parametrize("change", [-1, 0, 1])
def test_cases_that_all_change_alike_still_have_an_interval_and_a_sign_tests_p(cases, change):
    for result in (mcnemar(cases * (change > 0), cases * (change < 0), cases), paired_t([change] * cases)):
        low, high = result.interval
        assert -1 <= low <= change == result.delta <= high <= 1
        assert high - low > 0.1
        assert result.p_value == pytest.approx(2 * 0.5**cases if change else 1)
        assert (result.smallest_detectable is None) == (cases < 6)


@pytest.mark.parametrize("changed", [0, 6, 9, 17, 100, 361])
def test_the_smallest_detectable_difference_is_the_first_split_that_is_significant(changed):
    count = max(changed, 6)
    margin = min(count - 2 * few for few in range(count // 2 + 1) if 2 * stats.binom.cdf(few, count, 0.5) < 0.05)
    assert mcnemar(changed // 2, changed - changed // 2, 500).smallest_detectable == margin / 500


@pytest.mark.parametrize(("shift", "verdict"), [(0, "inconclusive"), (0.08, "better"), (-0.08, "worse")])
def test_the_paired_t_test_is_scipys(shift, verdict):
    rng = np.random.default_rng(0)
    a = rng.uniform(0.3, 0.7, 30)
    b = a + rng.normal(shift, 0.1, 30)
    result, wanted = paired_t((b - a).tolist()), stats.ttest_rel(b, a)
    assert (result.delta, result.p_value) == pytest.approx(((b - a).mean(), wanted.pvalue))
    assert result.interval == pytest.approx(tuple(wanted.confidence_interval()))
    assert result.verdict == verdict


def test_five_changes_are_never_significant_however_alike_they_are():
    differences = [0.30, 0.31, 0.32, 0.33, 0.34]
    assert stats.ttest_1samp(differences, 0).pvalue < 0.001
    assert (paired_t(differences).p_value, paired_t(differences).verdict) == (pytest.approx(0.0625), "inconclusive")


def test_one_small_change_does_not_make_the_interval_narrower_than_no_change_does():
    assert np.ptp(paired_t([0.01] + [0.0] * 19).interval) == pytest.approx(np.ptp(paired_t([0.0] * 20).interval))


def verdicts_test(differences):
    return cached_mcnemar(differences.count(1), differences.count(-1), len(differences))


cached_mcnemar = cache(mcnemar)


def tried(repeats, a, b, mended):
    """Cases whose chances to pass follow Beta(a, b); the second system mends a share of the first one's failures."""

    def draw(rng, size):
        chances = rng.beta(a, b, size)
        return (rng.binomial(repeats, chances + (1 - chances) * mended) - rng.binomial(repeats, chances)) / repeats

    return verdicts_test if repeats == 1 else paired_t, mended * b / (a + b), draw


def simulated(test, draw, cases):
    return [test(differences) for differences in draw(np.random.default_rng(0), (TRIALS, cases)).tolist()]


# The test, the true difference, and how to draw one difference for each case.
EQUAL = {
    "verdicts, 50%": tried(1, 1, 1, 0),
    "3 repeats, 50%": tried(3, 1, 1, 0),
    "3 repeats, 90%": tried(3, 1.8, 0.2, 0),
    "skewed values": (paired_t, 0, lambda rng, size: rng.beta(4.5, 0.5, size) - rng.beta(4.5, 0.5, size)),
}
UNEQUAL = {
    "verdicts, 50% to 65%": tried(1, 1, 1, 0.3),
    "3 repeats, 50% to 65%": tried(3, 1, 1, 0.3),
    "3 repeats, 90% to 95%": tried(3, 1.8, 0.2, 0.5),
    "values, 15% of cases drop": (paired_t, -0.075, lambda rng, size: -rng.random(size) * rng.binomial(1, 0.15, size)),
}


@pytest.mark.parametrize("cases", [20, 100])
@pytest.mark.parametrize("name", EQUAL)
def test_equal_systems_are_called_different_at_most_5_times_in_100(name, cases):
    test, _, draw = EQUAL[name]
    alarms = np.mean([result.verdict != "inconclusive" for result in simulated(test, draw, cases)])
    print(f"\n{name}, {cases} cases: false alarms {alarms:.1%}")
    assert alarms <= 0.05 + NOISE


@pytest.mark.parametrize("cases", [20, 100])
@pytest.mark.parametrize("name", UNEQUAL)
def test_intervals_cover_the_true_difference_and_enough_cases_show_it(name, cases):
    test, truth, draw = UNEQUAL[name]
    results = simulated(test, draw, cases)
    covered = np.mean([result.interval[0] <= truth <= result.interval[1] for result in results])
    found = np.mean([result.verdict == ("better" if truth > 0 else "worse") for result in results])
    print(f"\n{name}, {cases} cases: covers {covered:.1%}, found {found:.1%}")
    assert covered >= 0.925
    assert cases == 20 or (covered <= 0.97 and found > 0.6)


def test_a_system_tried_once_and_five_times_is_not_called_different_from_itself():
    rng, alarms = np.random.default_rng(0), []
    for a, b in zip(*((rng.binomial(n, 0.9, (TRIALS, 20)) / n).tolist() for n in (1, 5)), strict=True):
        cases = [(one, 1, two, 5) for one, two in zip(a, b, strict=True)]
        alarms.append(paired_t([two - one for one, _, two, _ in cases], chance_error(cases)).p_value < 0.05)
    print(f"\n1 try against 5, 20 cases: false alarms {np.mean(alarms):.1%}")
    assert np.mean(alarms) <= 0.05
