"""Intervals of rates and means, and what repeats say. `pytest -s` prints the coverage that docs/numbers.md quotes."""

from itertools import combinations

import numpy as np
import pytest
from scipy import stats

from evalstand.results.figures import repeat_figures
from evalstand.results.statistics import Mean, holm, interval, percentile, t_critical, t_two_sided_p

TRIALS = 4000
IDS = [f"c{number}" for number in range(150)]


def mean_of(*cases):
    """Each case is the values of its repeats."""
    mean = Mean()
    for number, values in enumerate(cases):
        for value in values:
            mean.add(number, value, 1, 1)
    return mean


@pytest.mark.parametrize(("passed", "cases"), [(0, 1), (1, 1), (0, 20), (1, 20), (13, 20), (20, 20), (742, 1319)])
def test_verdicts_get_wilsons_interval(passed, cases):
    wanted = stats.binomtest(passed, cases).proportion_ci(method="wilson")
    assert interval([1.0] * passed + [0.0] * (cases - passed)) == pytest.approx(tuple(wanted), abs=1e-12)


@pytest.mark.parametrize("freedom", [1, 2, 5, 19, 100, 1318, 100_000])
def test_the_t_distribution_is_scipys(freedom):
    assert t_critical(freedom) == pytest.approx(stats.t.ppf(0.975, freedom), rel=1e-8)
    for t in (0, 0.01, -1, 1.96, 4, 30):
        assert t_two_sided_p(t, freedom) == pytest.approx(2 * stats.t.sf(abs(t), freedom), rel=1e-7)


def test_many_values_away_from_the_ends_get_the_t_interval():
    values = np.random.default_rng(0).uniform(0.3, 0.7, 500)
    wanted = stats.t.interval(0.95, 499, values.mean(), stats.sem(values))
    assert interval(values.tolist()) == pytest.approx(wanted, abs=2e-4)


@pytest.mark.parametrize("values", [[0.5], [0.7] * 20, [1.0] * 19 + [0.5], [0.0] * 19 + [0.5], [0.01, 0.99]])
def test_an_interval_is_never_a_point_and_stays_between_0_and_1(values):
    low, high = interval(values)
    assert 0 <= low < np.mean(values) < high <= 1
    assert high - low > 0.1


@pytest.mark.parametrize("ordered", [[3.0], [1.0, 2.0], [1.0, 2.0, 4.0, 8.0, 100.0]])
def test_percentiles_are_numpys(ordered):
    shares = [0, 0.5, 0.95, 1]
    assert [percentile(ordered, share) for share in shares] == pytest.approx(np.quantile(ordered, shares))


def test_repeats_are_averaged_within_their_case_and_do_not_count_as_more_cases():
    assert mean_of([1, 1, 1, 1], [0]).estimate()[0] == 0.5
    assert mean_of([1] * 9, [1] * 9, [0] * 9).estimate() == mean_of([1], [1], [0]).estimate()
    assert Mean().estimate() == (None, None)


def test_a_failure_that_was_retried_still_pulls_the_mean_down():
    mean = mean_of([1], [1])
    mean.add(1, 0.0, 1, 0)
    value, (low, high) = mean.estimate()
    assert (value, mean.measured) == (pytest.approx(2 / 3), 2)
    assert 0 <= low < value < high <= 1


def test_pass_at_k_and_pass_hat_k_are_the_shares_of_all_choices_of_k_tries():
    cases = [[1, 1, 1, 1], [1, 0, 1, 1], [0, 0, 1, 0], [0, 0, 0, 0], [1, 0]]
    figures = repeat_figures(mean_of(*cases), IDS)
    assert [(row["k"], row["cases"]) for row in figures["repeats"]] == [(1, 5), (2, 5), (3, 4), (4, 4)]
    for row in figures["repeats"]:
        choices = [list(combinations(tries, row["k"])) for tries in cases if len(tries) >= row["k"]]
        for name, rule in (("pass_at_k", any), ("pass_hat_k", all)):
            chances = [np.mean([rule(choice) for choice in each]) for each in choices]
            assert row[name] == pytest.approx(np.mean(chances))
            assert row[f"{name}_interval"] == pytest.approx(interval(chances))
    assert (figures["flaky_count"], figures["flaky_cases"]) == (3, ["c1", "c2", "c4"])


def test_one_try_gives_no_repeat_figures_and_many_flaky_cases_are_counted_but_not_all_listed():
    assert repeat_figures(mean_of([1], [0]), IDS) == {"repeats": [], "flaky_count": 0, "flaky_cases": []}
    figures = repeat_figures(mean_of(*[[1, 0]] * 150), IDS)
    assert (figures["flaky_count"], len(figures["flaky_cases"])) == (150, 100)


def test_holms_correction_steps_down_and_never_reorders():
    assert holm([0.04, 0.01, 0.03, 0.5]) == [0.09, 0.04, 0.09, 0.5]
    assert holm([0.01, 0.3], tests=6) == [0.06, 1.0]


# The true mean, and how to draw one value for each case. With repeats, cases differ in how hard they are.
POPULATIONS = {
    "verdicts, 50%": (0.5, lambda rng, size: rng.binomial(1, 0.5, size)),
    "verdicts, 90%": (0.9, lambda rng, size: rng.binomial(1, 0.9, size)),
    "3 repeats, 50%": (0.5, lambda rng, size: rng.binomial(3, rng.beta(1, 1, size)) / 3),
    "3 repeats, 90%": (0.9, lambda rng, size: rng.binomial(3, rng.beta(1.8, 0.2, size)) / 3),
    "even values": (0.5, lambda rng, size: rng.random(size)),
    "skewed values": (0.9, lambda rng, size: rng.beta(4.5, 0.5, size)),
    "rare zeros": (0.95 * 0.95, lambda rng, size: rng.uniform(0.9, 1, size) * rng.binomial(1, 0.95, size)),
}


@pytest.mark.parametrize("cases", [20, 100])
@pytest.mark.parametrize("name", POPULATIONS)
def test_intervals_cover_the_true_mean_and_are_not_much_wider_than_a_t_interval(name, cases):
    truth, draw = POPULATIONS[name]
    samples = draw(np.random.default_rng(0), (TRIALS, cases))
    low, high = np.array([interval(values) for values in samples.tolist()]).T
    covered, width = np.mean((low <= truth) & (truth <= high)), np.mean(high - low)
    plain_width = 2 * t_critical(cases - 1) * stats.sem(samples, axis=1).mean()
    print(f"\n{name}, {cases} cases: covers {covered:.1%}, width {width:.3f}, {width / plain_width:.2f} of plain t")
    assert covered >= 0.925
    assert width <= 2 * plain_width
