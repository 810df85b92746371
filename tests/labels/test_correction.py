"""The pass rate as labels correct it, and kappa. `pytest -s` prints the figures that docs/labels.md quotes."""

import json

import numpy as np
import pytest

from evalstand.results.correction import Stratum, corrected_rate, kappa
from evalstand.results.statistics import Z_95, wilson
from evalstand.scorers import contains

TRIALS = 1500


def corrected(verdicts, labels, sampled):
    """`sampled` are the positions of the labels that are known."""
    strata = []
    for verdict in set(verdicts.tolist()):
        given = labels[sampled][verdicts[sampled] == verdict]
        strata.append(Stratum(np.mean(verdicts == verdict), int(given.sum()), int((~given).sum()), 0))
    return corrected_rate(strata, len(verdicts))


@pytest.mark.parametrize("sampled", [30, 100, 300])
def test_the_interval_covers_the_truth_whatever_the_judge_is_like(sampled):
    rng, lowest = np.random.default_rng(sampled), 1
    judges = [(1, 0), (0.95, 0.05), (1, 0.3), (0.8, 0.2), (0.5, 0.5), (1, 1)]  # passes of the right, and of the wrong
    for truth in (0.1, 0.5, 0.9):
        for of_right, of_wrong in judges:
            chances = [truth * of_right, (1 - truth) * of_wrong, truth * (1 - of_right), (1 - truth) * (1 - of_wrong)]
            labelled = rng.multinomial(sampled, chances, TRIALS)
            passes = (labelled[:, :2].sum(1) + rng.binomial(1000 - sampled, sum(chances[:2]), TRIALS)) / 1000
            covered = 0
            for (tp, fp, fn, tn), share in zip(labelled.tolist(), passes.tolist(), strict=True):
                low, high = corrected_rate([Stratum(share, tp, fp, 0), Stratum(1 - share, fn, tn, 0)], 1000).interval
                covered += low <= truth <= high
            lowest = min(lowest, covered / TRIALS)
    print(f"\n{sampled} labels: covers at least {lowest:.1%}")
    assert lowest >= 0.93


def test_a_crash_is_zero_and_unsure_widens_the_interval_both_ways():
    sure, doubtful = (corrected_rate([Stratum(0.5, 30, 10, unsure)], 400) for unsure in (0, 10))
    assert sure.value == doubtful.value == 0.375
    assert doubtful.interval[0] < sure.interval[0] < 0.375 < sure.interval[1] < doubtful.interval[1] <= 0.5


def test_kappa_is_the_published_one_and_unknown_where_nobody_varies():
    assert [kappa(40, 3, 2, 55), kappa(37, 15, 5, 43)] == pytest.approx([0.8977, 0.6025], abs=5e-5)
    assert [kappa(4, 4, 0, 0), kappa(8, 0, 0, 0), kappa(0, 0, 0, 0)] == [0, None, None]


def test_100_labels_bring_a_lenient_scorer_back_to_the_truth_on_gsm8k(shared):
    rows = [json.loads(line) for line in (shared / "data/gsm8k/example_model_solutions.jsonl").read_text().splitlines()]
    answers = [row["ground_truth"].rpartition("A:")[2].strip() for row in rows]
    outputs = [row["175b_finetuning"] for row in rows]
    verdicts = np.array(
        [contains(each["solution"], answer).passed for each, answer in zip(outputs, answers, strict=True)]
    )
    labels = np.array([each["is_correct"] for each in outputs])
    assert verdicts.mean() - labels.mean() == pytest.approx(0.15, abs=0.01)

    rng = np.random.default_rng(0)
    samples = [rng.choice(len(rows), 100, replace=False) for _ in range(TRIALS)]
    estimates = [corrected(verdicts, labels, sampled) for sampled in samples]
    low, high = np.array([each.interval for each in estimates]).T
    own_width = np.mean([np.ptp(wilson(labels[sampled].mean(), 100, Z_95)) for sampled in samples])
    mean, covered = (
        np.mean([each.value for each in estimates]),
        np.mean((low <= labels.mean()) & (labels.mean() <= high)),
    )
    print(f"\n{verdicts.mean():.1%} becomes {mean:.1%} for {labels.mean():.1%}; covers {covered:.1%}")
    print(f"width {np.mean(high - low):.3f} against {own_width:.3f}")
    assert mean == pytest.approx(labels.mean(), abs=0.005) and covered >= 0.93
    assert np.mean(high - low) <= 0.8 * own_width
