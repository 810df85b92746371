"""The built-in scorers against known answers: evalstand 1.0.2's results, and GSM8K's labels."""

import json

import pytest

from evalstand import scorers
from evalstand.base.errors import UsageError

NEED_A_MODEL = {"judge", "factuality"}
FACTORIES = {"regex_match", "close_to", "json_fields"}
# Right answers that 1.0.2 fails.
PASS_HERE = [("normalised_exact", "it’s"), ("normalised_exact", "東京。"), ("close_to", "1 000"), ("close_to", "1/2")]


def rows_of(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


@pytest.fixture
def samples(shared):
    return [
        row for row in rows_of(shared / "samples/evalstand-1.0.2/scorers.jsonl") if row["scorer"] not in NEED_A_MODEL
    ]


def score(row, **options):
    function = getattr(scorers, row["scorer"])
    if row["scorer"] in FACTORIES:
        function = function(**row["args"])
    return function(row["output"], row["expected"], **options)


def test_right_answers_of_1_0_2_are_matched(samples):
    rows = [row for row in samples if "wrong_in_1_0_2" not in row]
    assert len(rows) > 100
    for row in rows:
        if (row["scorer"], row["output"]) in PASS_HERE:
            assert (row["passed"], score(row).passed) == (False, True)
            continue
        if row.get("raises_at_construction"):
            with pytest.raises(UsageError):
                score(row)
            continue
        got = score(row)
        assert (got.scorer_name, got.passed, bool(got.error)) == (row["name"], row["passed"], "error" in row), row
        assert got.value == pytest.approx(row["value"]), row
        for key, value in row.get("metadata", {}).items():
            assert got.metadata[key] if key == "reason" else got.metadata[key] == pytest.approx(value), row


def test_wrong_answers_of_1_0_2_are_not_repeated(samples):
    rows = [row for row in samples if "wrong_in_1_0_2" in row]
    assert len(rows) > 20
    for row in rows:
        got = score(row, words=True) if row["scorer"] == "contains" else score(row)
        assert got.value in (None, 1 - row["value"]), row


def test_last_number_agrees_with_every_gsm8k_label(shared):
    verdicts = [
        (scorers.last_number(answer["solution"], row["ground_truth"]).passed, answer)
        for row in rows_of(shared / "data/gsm8k/example_model_solutions.jsonl")
        for answer in row.values()
        if isinstance(answer, dict)
    ]
    assert len(verdicts) == 5276
    assert [answer for passed, answer in verdicts if passed is not answer["is_correct"]] == []
