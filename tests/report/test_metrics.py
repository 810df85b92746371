"""Precision, recall and F1. `pytest -s` prints the coverage and the false alarms that docs/numbers.md quotes."""

import random

import numpy as np
import pytest
from scipy import stats

from evalstand.results import metrics
from evalstand.results.facts import class_of
from evalstand.results.metrics import metric_differences, metric_figures

NAMES = ["precision", "recall", "macro_f1"]


def answered(rng, expected, classes, right, repeats=1):
    """A system that gives the expected class with the chance `right`, and otherwise any other one."""
    size, column = (len(expected), repeats), expected[:, None]
    given = np.where(rng.random(size) < right, column, (column + rng.integers(1, classes, size)) % classes)
    return [(str(one), tuple(map(str, each))) for one, each in zip(expected.tolist(), given.tolist(), strict=True)]


def values(figures):
    return [figures["metrics"][name]["value"] for name in NAMES]


def test_each_class_has_the_textbook_figures_and_a_metric_is_their_plain_mean():
    counts = {"aa": 6, "ab": 2, "a?": 2, "bb": 3, "ba": 1, "ca": 1}  # expected, then given; "c" is never given
    figures = metric_figures(NAMES, [(one, (two,)) for (one, two), count in counts.items() for _ in range(count)])
    wanted = {"a": (10, 6 / 8, 6 / 10, 12 / 18), "b": (4, 3 / 5, 3 / 4, 6 / 9), "c": (1, 0, 0, 0)}
    assert list(figures["by_class"]) == list(wanted)
    for label, each in figures["by_class"].items():
        assert [each[key] for key in ("cases", "precision", "recall", "f1")] == pytest.approx(wanted[label])
    assert values(figures) == pytest.approx(np.mean(list(wanted.values()), axis=0)[1:])

    def wilson(right, count):
        return np.array(stats.binomtest(right, count).proportion_ci(method="wilson"))

    a = figures["by_class"]["a"]
    assert a["precision_interval"] == pytest.approx(wilson(6, 8), abs=1e-6)
    assert a["recall_interval"] == pytest.approx(wilson(6, 10), abs=1e-6)
    assert a["f1_interval"] == pytest.approx(2 * wilson(6, 12) / (1 + wilson(6, 12)), abs=1e-6)
    assert figures["by_class"]["c"]["precision_interval"] == [0, 1]


def test_a_cases_repeats_share_its_one_vote():
    figures = metric_figures(NAMES, [("a", ("a", "a", "a", "b")), ("a", ("b",)), ("b", ("b", "b"))])
    assert values(figures)[:2] == pytest.approx([(1 + 1 / 2.25) / 2, (0.75 / 2 + 1) / 2])
    assert figures["by_class"]["a"]["cases"] == 2


@pytest.mark.parametrize(("one", "two", "same"), [(" a\n", "a", True), (1, "1", True), ("A", "a", False)])
def test_labels_are_compared_as_trimmed_text(one, two, same):
    assert (class_of(one) == class_of(two)) == same


@pytest.mark.parametrize("labels", ["a", "aaaa", "ab" * 10, "abcdef"])
@pytest.mark.parametrize("value", [0, 1])
def test_all_right_or_all_wrong_still_has_an_interval(labels, value):
    figures = metric_figures(["recall", "macro_f1"], [(label, (label if value else "?",)) for label in labels])
    for each in figures["metrics"].values():
        low, high = each["interval"]
        assert 0 <= low <= each["value"] == value <= high <= 1
        assert high - low > 0.1


@pytest.mark.parametrize("classes", [0, 501])
def test_no_labels_or_free_text_have_no_metrics(classes):
    cases = [(str(number), ("0",)) for number in range(classes)]
    assert values(metric_figures(NAMES, cases)) == [None] * 3
    assert metric_differences(NAMES, cases, cases) == {}


def test_intervals_depend_on_neither_the_order_of_cases_nor_the_global_seed():
    rng = np.random.default_rng(0)
    cases, state = answered(rng, rng.integers(3, size=50), 3, 0.7), random.getstate()
    first = metric_figures(NAMES, cases)
    assert random.getstate() == state
    assert metric_figures(NAMES, cases[::-1]) == first


def test_a_difference_is_second_minus_first_and_pairing_makes_it_sharp():
    rng = np.random.default_rng(0)
    first = answered(rng, rng.integers(3, size=300), 3, 0.6)
    second = [(expected, (expected,)) for expected, _ in first[:30]] + first[30:]
    a, b = (metric_figures(NAMES, side)["metrics"] for side in (first, second))
    for name, each in metric_differences(NAMES, first, second).items():
        one, two = a[name]["value"], b[name]["value"]
        assert (each["a"], each["b"], each["delta"]) == pytest.approx((one, two, two - one))
        assert a[name]["interval"][1] > b[name]["interval"][0]
        assert 0 < each["interval"][0] < each["delta"] < each["interval"][1]


@pytest.mark.parametrize(
    ("cases", "classes", "repeats", "trials"), [(20, 3, 1, 200), (20, 2, 3, 200), (100, 3, 1, 200), (60, 12, 1, 100)]
)
def test_intervals_cover_the_true_metrics_about_95_times_in_100(monkeypatch, cases, classes, repeats, trials):
    monkeypatch.setattr(metrics, "_DRAWS", 80)
    rng, macro, by_class = np.random.default_rng(0), [], []
    for _ in range(trials):  # classes are equally likely, so every true figure is 0.8
        figures = metric_figures(NAMES, answered(rng, rng.integers(classes, size=cases), classes, 0.8, repeats))
        macro.append([figures["metrics"][name]["interval"] for name in NAMES])
        by_class += [[c[f"{m}_interval"] for m in ("precision", "recall", "f1")] for c in figures["by_class"].values()]
    covered = [np.mean((b[..., 0] <= 0.8) & (b[..., 1] >= 0.8), axis=0) for b in map(np.array, (macro, by_class))]
    print(f"\n{cases} cases, {classes} classes, {repeats} tries: macro, by class cover", *np.round(covered, 3))
    assert np.min(covered) >= 0.91
    assert repeats > 1 or covered[0].mean() <= 0.985


@pytest.mark.parametrize(("cases", "repeats", "right"), [(20, 1, 0.8), (20, 3, 0.8), (100, 1, 0.7)])
def test_intervals_cover_the_true_difference_in_macro_f1_be_it_none(monkeypatch, cases, repeats, right):
    monkeypatch.setattr(metrics, "_DRAWS", 80)
    rng, covered = np.random.default_rng(0), []
    for _ in range(200):
        expected = rng.integers(2, size=cases)
        sides = [answered(rng, expected, 2, chance, repeats) for chance in (right, 0.8)]
        low, high = metric_differences(["macro_f1"], *sides)["macro_f1"]["interval"]
        covered.append(low <= 0.8 - right <= high)
    print(f"\n{cases} cases, {repeats} tries, {right} to 0.8: the difference is covered {np.mean(covered):.1%}")
    assert np.mean(covered) >= 0.925
    assert cases == 20 or np.mean(covered) <= 0.98
