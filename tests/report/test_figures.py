"""The figures as the commands give them."""

import re

import pytest
from scipy import stats

# Each letter of an input is one try: it passes, fails, or ends in an error.
TRIES = """
def task(tries, ctx):
    if tries[ctx.repeat] == "e":
        raise RuntimeError("down")
    return tries[ctx.repeat]

cases = [Case(id=tries, input=tries, expected="p") for tries in ["ppp", "ppf", "fff", "pee", "eee"]]
evaluate(name="qa", cases=cases, task=task, scorers=[exact], repeat=3)
"""

# Of "a" 6 are right and 2 taken for "b"; of "b" 1 is right and 1 taken for "a". An "!" is an error.
LABELS = """
def task(n):
    if (label := os.environ.get("GIVEN", "aaaaaabbba")[n]) == "!":
        raise RuntimeError("down")
    return label

cases = [Case(id=f"c{n}", input=n, expected=label) for n, label in enumerate("aaaaaaaabb")]
evaluate(name="qa", cases=cases, task=task, scorers=[exact], metrics=["macro_f1", "precision", "recall"])
"""
METRICS = {"macro_f1": (12 / 15 + 2 / 5) / 2, "precision": (6 / 7 + 1 / 3) / 2, "recall": (6 / 8 + 1 / 2) / 2}


def wilson(passed, cases):
    return pytest.approx(list(stats.binomtest(passed, cases).proportion_ci(method="wilson")))


def line_of(text, start):
    return next(line for line in text.splitlines() if re.match(rf" *{re.escape(start)}  ", line))


def test_repeats_are_averaged_within_their_case_and_flaky_cases_are_named(project):
    project.write_eval(TRIES)
    run = project.run()
    assert (run["pass_rate"], run["mean_score"]) == pytest.approx([(1 + 2 / 3 + 0 + 1) / 4] * 2)
    assert (run["passed"], run["judged"], run["pass_rate_measured"], run["expected"]) == (6, 10, 10, 15)
    assert run["pass_rate_floor"] == pytest.approx(6 / 15)
    assert (run["flaky_count"], run["flaky_cases"]) == (1, ["ppf"])
    rows = [[row[key] for key in ("k", "cases", "pass_at_k", "pass_hat_k")] for row in run["repeats"]]
    assert rows == [pytest.approx(row) for row in ([1, 4, 2 / 3, 2 / 3], [2, 3, 2 / 3, 4 / 9], [3, 3, 2 / 3, 1 / 3])]

    shown = project.cli("show", "latest", code=0).out
    assert "5 crashed" in shown
    assert "1 flaky case both passed and failed: ppf." in shown
    assert re.search(r"3 +60\.0% \(23\.1%–88\.2%\) +20\.0% \(3\.6%–62\.4%\) +5", shown)


def test_a_rate_counts_crashes_and_says_how_many_in_every_view(project):
    project.write_eval(TRIES)
    for words in (["run"], ["show"], ["history"]):
        assert re.search(r"40\.0% +\([^)]*5 crashed\)", project.cli(*words).out), words


def test_each_eval_has_its_own_figures_and_the_total_keeps_cases_with_one_id_apart(project):
    project.write_eval("""
        evaluate(name="good", cases=numbered(6), task=lambda n: n, scorers=[exact])
        evaluate(name="poor", cases=numbered(4), task=lambda n: 0, scorers=[exact])
        experiment(name="both")
    """)
    run = project.run()
    for figures, passed, cases in ((run["by_eval"]["good"], 6, 6), (run["by_eval"]["poor"], 1, 4), (run, 7, 10)):
        assert (figures["pass_rate"], figures["pass_rate_interval"]) == (passed / cases, wilson(passed, cases))
        assert figures["flaky_count"] == 0


def test_slices_give_the_figures_for_each_value_of_a_metadata_key(project):
    project.write_eval("""
        def metadata(n):
            tags = [["x", "y", "x"], ["y"], [], None][n % 4]
            return {"level": 10 if n < 20 else 2, "tags": tags, "serial": n, "essay": "word " * 50}

        cases = [Case(id=f"c{n}", input=n, expected=n, metadata=metadata(n)) for n in range(120)]
        evaluate(name="qa", cases=cases, task=lambda n: n if n >= 15 else -1, scorers=[exact])
    """)
    project.run()
    slices = project.cli("show", "latest", "--json", code=0).json["slices"]["qa"]
    assert {key: [(name, each["expected"]) for name, each in values.items()] for key, values in slices.items()} == {
        "level": [("2", 100), ("10", 20)],
        "tags": [("(none)", 60), ("x", 30), ("y", 60)],
    }
    assert (slices["level"]["10"]["pass_rate"], slices["level"]["10"]["pass_rate_interval"]) == (0.25, wilson(5, 20))
    for words in (["show"], ["show", "latest"]):
        shown = project.cli(*words, "--by", "level", "--by", "tags", code=0).out
        assert "25.0% (11.2%–46.9%)" in line_of(shown, "10")
        assert "measured" not in shown
        assert "86.7%" in line_of(shown, "x")
    refused = project.cli("show", "--by", "serial", code=2).err
    assert "over 100 values" in refused
    assert "'level'" in refused


def test_metrics_are_in_the_summary_the_history_and_the_comparison(project):
    project.write_eval(LABELS)
    first = project.run()
    assert {name: each["value"] for name, each in first["metrics"].items()} == pytest.approx(METRICS)
    assert all(each["interval"][0] < each["value"] < each["interval"][1] for each in first["metrics"].values())
    assert [first["by_class"]["b"][key] for key in ("cases", "recall", "f1")] == [2, 0.5, 0.4]
    assert "0.400 (" in line_of(project.cli("show", "latest", code=0).out, "b")

    second = project.run(env={"GIVEN": "aaaaaaaabb"})
    listed = project.cli("history", "--json", code=0).json["runs"]
    assert [run["metrics"] for run in listed] == [second["metrics"], first["metrics"]]
    assert re.search(rf"  {first['id']}  .* 0\.600 \(", project.cli("history", code=0).out)

    compared = project.cli("compare", first["id"], second["id"], "--json", code=0).json["by_eval"]["qa"]["metrics"]
    for name, value in METRICS.items():
        assert [compared[name][key] for key in ("a", "b", "delta")] == pytest.approx([value, 1, 1 - value])
    assert re.search(r"macro_f1 +0\.600 +1\.000 +\+0\.400 \(", project.cli("compare", code=0).out)


@pytest.mark.parametrize(
    ("given", "threshold", "code", "said"),
    [
        ("aaaaaabbba", 0.6, 0, "macro_f1 0.600 meets"),
        ("aaaaaabbba", 0.65, 1, "macro_f1 0.600 is below"),  # which the mean score of 0.7 would meet
        ("a!!!!!!!bb", 0.65, 1, "macro_f1 0.300, counting what was not measured as 0, is below"),
        ("aaaaaaaa!!", 0.65, 1, "macro_f1 0.500, counting what was not measured as 0, is below"),
        ("!!!!!!!!!!", 0.1, 1, "macro_f1 0.000, counting what was not measured as 0, is below"),
    ],
)
def test_a_threshold_gates_a_metric_and_an_outage_cannot_pass(project, given, threshold, code, said):
    project.write_eval(LABELS)
    assert said in project.cli("run", "--threshold", f"macro_f1={threshold}", env={"GIVEN": given}, code=code).text


def test_repeats_are_compared_by_a_paired_t_test_over_cases(project):
    a, b = [0, 1, 2, 3, 1, 0, 2, 1, 3, 2], [2, 2, 3, 3, 0, 1, 3, 3, 3, 3]  # passes in three tries
    project.write_eval(f"""
        def task(n, ctx):
            return n if ctx.repeat < ctx.params["passes"][n] else -1

        evaluate(name="qa", cases=numbered(10), task=task, scorers=[exact], repeat=3)
        experiment(name="a", params={{"passes": {a}}})
        experiment(name="b", params={{"passes": {b}}})
    """)
    project.cli("run", code=1)
    compared = project.cli("compare", "a", "b", "--json", code=0).json
    wanted = stats.ttest_rel([n / 3 for n in b], [n / 3 for n in a])
    assert [compared[key] for key in ("test", "shared_cases", "fixed", "broken")] == ["paired_t", 10, 7, 1]
    assert (compared["delta"], compared["p_value"]) == pytest.approx((8 / 30, wanted.pvalue))
    assert (compared["interval"], compared["verdict"]) == (pytest.approx(list(wanted.confidence_interval())), "better")


def test_one_lucky_try_is_not_called_better_than_five_tries_of_the_same_system(project):
    project.write_eval("""
        def task(n, ctx):
            return -1 if n < 10 and ctx.repeat == 3 else n

        evaluate(name="qa", cases=numbered(20), task=task, scorers=[exact])
    """)
    project.run()
    project.run("--repeat", 5)
    compared = project.cli("compare", "--json", code=0).json
    assert (compared["delta"], compared["verdict"]) == (-0.1, "inconclusive")
