"""The default gate, thresholds and `--fail-on-error`: what `run` says, and the code that it exits with."""

import pytest

PARTS = """
def wrong_below(count):
    return lambda n: -1 if n < count else n

def raising_below(count):
    return lambda n: n // (n >= count)

def half(output, expected):
    return 0.5

def brittle(output, expected):
    return 1 / expected > 0

def declare(name, task=wrong_below(0), scorers=(exact,), **more):
    evaluate(name=name, cases=numbered(10), task=task, scorers=scorers, **more)

"""


@pytest.fixture
def gated(project):
    """Runs an eval file, checks the exit code and the word for it, and gives what was printed as one line."""

    def run(declarations, *words, code):
        project.write_eval(PARTS + declarations)
        text = " ".join(project.cli("run", "-q", *words, code=code).out.split())
        assert text.endswith(("Passed.", "Failed.", "Could not measure.")[code])
        return text

    return run


def test_by_default_a_failure_an_error_or_a_broken_scorer_fails_its_eval(gated):
    declared = (
        "declare('fine')\ndeclare('wrong', wrong_below(1))\ndeclare('raises', raising_below(1))\n"
        "declare('beside', scorers=[exact, brittle])\ndeclare('alone', scorers=[brittle])"
    )
    text = gated(declared, code=1)
    assert "wrong: 1 failed, of 10." in text
    assert "raises: 1 ended in an error, of 10." in text
    assert all(f"{name}: 1 had a scorer error, of 10." in text for name in ("beside", "alone"))
    assert "fine:" not in text


def test_an_eval_without_verdicts_passes_and_says_that_nothing_was_gated(gated):
    text = gated("declare('judged')\ndeclare('valued', scorers=[half])\ndeclare('bare', scorers=[])", code=0)
    assert "valued: no scorer gave a verdict, so no score was gated" in text
    assert "bare: no scorer gave a verdict" in text
    assert "judged:" not in text


@pytest.mark.parametrize(
    ("threshold", "code", "said"),
    [
        ("0.6", 0, "qa: mean score 0.600 meets the threshold of 0.6."),
        ("exact=0.7", 0, "qa: exact 0.700 meets the threshold of 0.7."),
        ("exat=0.7", 2, "A threshold names 'exat', but no scorer or metric does. Did you mean 'exact'?"),
    ],
)
def test_a_threshold_replaces_the_default_gate(gated, threshold, code, said):
    assert said in gated("declare('qa', wrong_below(3), [exact, half])", "--threshold", threshold, code=code)


def test_each_eval_meets_the_thresholds_of_its_scorers_or_else_keeps_the_default_gate(gated):
    declared = (
        "declare('good', scorers=[exact, half])\ndeclare('poor', wrong_below(3), [exact, half])\n"
        "declare('other', scorers=[brittle])"
    )
    text = gated(declared, "--threshold", "exact=0.8", "--threshold", "half=0.5", code=1)
    assert "good: exact 1.000 meets the threshold of 0.8. good: half 0.500 meets" in text
    assert "poor: exact 0.700 is below the threshold of 0.8. poor: half 0.500 meets" in text
    assert "other: 1 had a scorer error, of 10." in text


def test_the_flag_overrides_the_experiment_which_overrides_the_eval(gated):
    declared = (
        "declare('qa', wrong_below(3), metrics=['recall'], threshold={'exact': 0.9, 'recall': 0.1})\n"
        "experiment(name='own')\nexperiment(name='set', threshold=0.6)"
    )
    text = gated(declared, code=1)
    assert "own / qa: exact 0.700 is below the threshold of 0.9. own / qa: recall 0." in text
    assert "set / qa: mean score 0.700 meets the threshold of 0.6. Failed." in text
    assert gated(declared, "--threshold", "0.5", code=0).count("meets the threshold of 0.5.") == 2


def test_under_a_threshold_what_was_not_measured_counts_as_zero(gated):
    declared = (
        "declare('outage', raising_below(9), threshold=0.5)\n"
        "declare('named', raising_below(9), threshold={'exact': 0.5})\n"
        "declare('total', raising_below(10), threshold={'exact': 0.5})\n"
        "declare('scorer', scorers=[exact, brittle], threshold=1)"
    )
    text = gated(declared, code=1)
    assert "outage: 1 of 10 pass; 9 crashed." in text
    for figure in ("outage: mean score 0.100", "named: exact 0.100", "total: exact 0.000", "scorer: mean score 0.950"):
        assert f"{figure}, counting what was not measured as 0, is below" in text


def test_a_near_miss_is_not_rounded_up_to_the_threshold_but_float_error_is(gated):
    declared = (
        "declare('near', scorers=[lambda output, expected: 0.79996])\n"
        "evaluate(name='sum', cases=numbered(3), task=abs, scorers=[lambda output, expected: 0.7], threshold=0.7)\n"
        "experiment(name='near', evals=['near'], threshold=0.8)"
    )
    text = gated(declared, code=1)
    assert "near: mean score 0.79996 is below the threshold of 0.8." in text
    assert "sum: mean score 0.700 meets the threshold of 0.7." in text


def test_fail_on_error_tells_an_outage_from_a_wrong_answer(gated):
    declared = "declare('task', raising_below(1))\ndeclare('scorer', scorers=[exact, brittle])"
    text = gated(declared + "\ndeclare('wrong', wrong_below(1))", "--fail-on-error", "--threshold", 0.5, code=2)
    assert "task: 1 ended in an error, and --fail-on-error was given." in text
    assert "scorer: 1 had a scorer error, and --fail-on-error was given." in text
    assert text.count("--fail-on-error") == 2


def test_a_failure_that_passes_on_a_retry_still_fails_the_gate(project):
    project.write_eval(PARTS + "declare('qa', wrong_below(int(os.environ.get('WRONG', 0))))")
    project.cli("run", env={"WRONG": "2"}, code=1)
    assert "qa: 2 failed before a retry, of 10." in project.cli("run", "--rerun", "failed", code=1).out


def test_json_gives_each_threshold_and_keeps_the_exit_code(project):
    project.write_eval(PARTS + "declare('qa', raising_below(4))")
    summary = project.run("--threshold", "0.7", "--threshold", "exact=0.6", code=1)
    assert summary["by_eval"]["qa"]["thresholds"] == [
        {"scorer": None, "threshold": 0.7, "value": 0.6, "met": False},
        {"scorer": "exact", "threshold": 0.6, "value": 0.6, "met": True},
    ]


@pytest.mark.parametrize("threshold", ["80", "exact=high"])
def test_a_threshold_that_is_no_share_is_refused_before_anything_runs(project, threshold):
    project.write_eval(PARTS + "declare('qa')")
    said = project.cli("run", "--threshold", threshold, code=2).err
    assert "--threshold" in said
    assert threshold in said
    assert not project.record.exists()
