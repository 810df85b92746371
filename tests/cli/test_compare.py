"""`evalstand compare`: pairing, the verdict, what is listed, and what is refused."""

import signal
from math import comb
from statistics import mean, stdev

import pytest
from harness import Project, wait_until


def flat(done):
    return " ".join(done.text.split())


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """Two Experiments over Evals that get worse, get better, barely move, have values, and have repeats."""
    project = Project(tmp_path_factory.mktemp("models"))
    project.write_eval("""
        def wrong(old, new):
            return lambda n, ctx: -1 if n in (old if ctx.model == "m1" else new) else n

        def half(output, expected):
            return 0.5

        def graded(n, ctx):
            return n / 20 if ctx.model == "m1" else n * n / 400

        def flaky(n, ctx):
            return -1 if ctx.model == "m2" and ctx.repeat < n % 3 else n

        evaluate(name="falls", cases=numbered(20), task=wrong([19], range(12)), scorers=[exact, half])
        evaluate(name="rises", cases=numbered(20), task=wrong(range(6), []), scorers=[exact])
        evaluate(name="noise", cases=numbered(20), task=wrong([0], [1, 2]), scorers=[exact])
        evaluate(name="values", cases=numbered(20), task=graded, scorers=[lambda output, expected: output])
        evaluate(name="repeats", cases=numbered(20), task=flaky, scorers=[exact], repeat=2)
        evaluate(name="extra", cases=numbered(1), task=abs, scorers=[exact])

        both = ["falls", "rises", "noise", "values", "repeats"]
        experiment(name="old", model="m1", params={"tone": "dry", "same": 1}, evals=both)
        experiment(name="new", model="m2", params={"tone": "warm", "same": 1}, evals=[*both, "extra"])
        experiment(name="apart", evals=["extra"])
    """)
    project.cli("run", code=1)
    return project


@pytest.fixture(scope="module")
def compared(models):
    return models.cli("compare", "old", "new", "--json", code=0).json


@pytest.mark.parametrize(
    ("name", "fixed", "broken", "verdict"),
    [("falls", 1, 12, "worse"), ("rises", 6, 0, "better"), ("noise", 1, 2, "inconclusive")],
)
def test_verdicts_get_an_exact_mcnemar_test_for_each_eval(compared, name, fixed, broken, verdict):
    found = compared["by_eval"][name]
    assert (found["test"], found["shared_cases"]) == ("mcnemar", 20)
    assert (found["fixed"], found["broken"], found["verdict"]) == (fixed, broken, verdict)
    assert found["delta"] == pytest.approx((fixed - broken) / 20)
    tail = sum(comb(fixed + broken, k) for k in range(min(fixed, broken) + 1)) / 2 ** (fixed + broken)
    assert found["p_value"] == pytest.approx(2 * tail)


@pytest.mark.parametrize(
    ("name", "measure", "differences"),
    [
        ("values", "mean_score", [n * n / 400 - n / 20 for n in range(20)]),
        ("repeats", "pass_rate", [-(n % 3) / 2 for n in range(20)]),
    ],
)
def test_values_and_repeats_get_a_paired_t_test_over_cases(compared, name, measure, differences):
    found = compared["by_eval"][name]
    half = 2.093024 * stdev(differences) / 20**0.5  # Student's t for 19 degrees of freedom
    assert (found["measure"], found["test"], found["verdict"]) == (measure, "paired_t", "worse")
    assert found["shared_cases"] == 20
    assert found["interval"] == pytest.approx([mean(differences) - half, mean(differences) + half])


def test_json_has_totals_scorers_and_what_changed(compared):
    assert (compared["a"]["name"], compared["b"]["name"], compared["shared_cases"]) == ("old", "new", 100)
    assert (compared["evals_only_a"], compared["evals_only_b"]) == ([], ["extra"])
    falls = compared["by_eval"]["falls"]
    assert {name: each["delta"] for name, each in falls["by_scorer"].items()} == {"exact": -0.55, "half": 0}
    assert [case["case_id"] for case in falls["fixed_cases"]] == ["c19"]
    changed = compared["changed"]
    assert (changed["model"], changed["params"], changed["files"]) == (["m1", "m2"], {"tone": ["dry", "warm"]}, [])


def test_the_text_leads_with_the_verdict_then_the_broken_cases(models):
    text = flat(models.cli("compare", "old", "new", "--eval", "falls", "--eval", "noise", code=0))
    parts = [
        "new is worse than old: -55.0 points on 20 shared cases",
        "Median latency",
        "Cost, uncached",
        "Broken in B",
        "The first 10 of 12.",
        "c9 9 9 9 -1 @",
        "Fixed in B",
        "c19 19 19 -1 19 @",
        "new against old is inconclusive: -5.0 points",
        "The smallest difference that these cases could show is 30.0 points.",
        "model m1 m2 params['tone'] dry warm",
    ]
    places = [text.index(part) for part in parts]
    assert places == sorted(places)
    assert not any(left_out in text for left_out in ("c11", "rises", "extra"))


def test_full_lists_every_case_and_markdown_is_a_table(models):
    text = models.cli("compare", "old", "new", "--full", "--output", "markdown", code=0).out
    assert text.startswith("### new against old\n")
    assert "\n| c11 | 11 | 11 | 11 | -1 | `@" in text
    assert "\n- extra is only in B.\n" in text


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["nwe"], "No completed Run or Experiment is named 'nwe'. Did you mean 'new'?"),
        (["", "new"], "An empty name is no Run or Experiment."),
        (["run-", "new"], "'run-' fits 3 Runs"),
        ([], "Choose one with -e."),
        (["old"], "'old' has only one Run"),
        (["old", "new", "--eval", "fals"], "Neither side has an Eval 'fals'. Did you mean 'falls'"),
        (["old", "apart"], "The two share no Eval"),
    ],
)
def test_a_refusal_gives_the_cause(models, words, said):
    done = models.cli("compare", *words, "--json", code=2)
    assert said in done.err
    assert not done.out


def test_runs_are_the_latest_two_by_default_and_the_changed_file_is_named(project):
    project.write_eval("""
        def task(n):
            return -1 if n < int(Path("prompt.txt").read_text()) else n

        evaluate(name="qa", cases=numbered(10), task=task, scorers=[exact])
    """)
    ids = []
    for wrong in "137":
        project.write("prompt.txt", wrong)
        ids.append(project.run()["id"])
    project.write("qa_eval.py", "raise SystemExit('compare must not import this')")
    for words, a, b, delta in [([], 1, 2, -0.4), ([ids[0][:11]], 0, 2, -0.6), ([ids[1], ids[0]], 1, 0, 0.2)]:
        found = project.cli("compare", *words, "--json", code=0).json
        assert (found["a"]["runs"], found["b"]["runs"], found["delta"]) == ([ids[a]], [ids[b]], delta)
        assert found["changed"]["files"] == ["prompt.txt"]
    assert "stale since qa_eval.py changed" in flat(project.cli("compare", ids[0], "qa", code=0))


def test_only_equal_cases_that_both_measured_are_paired(project):
    project.write_eval("""
        is_b = "B" in os.environ
        named = {"same": 1, "edited": 2 + is_b, "raises": 0, "added" if is_b else "removed": 5}
        unnamed = [9, 1, 2, 2] if is_b else [1, 2, 2]

        def task(n):
            return n // (n > 0) if is_b else n

        evaluate(name="named", cases=[Case(id=k, input=n, expected=n) for k, n in named.items()], task=task,
                 scorers=[exact])
        Path("rows.csv").write_text("input,expected\\n" + "".join(f"{n},{n}\\n" for n in unnamed))
        evaluate(name="unnamed", cases=dataset("rows.csv"), task=lambda n: "" if is_b and n == "1" else n,
                 scorers=[exact])
        evaluate(name="rewritten", cases=[Case(id="c", input=is_b)], task=str, scorers=[lambda output, expected: True])
        experiment(name="all")
    """)
    project.run()
    project.run(env={"B": "1"})
    by_eval = project.cli("compare", "--json", code=0).json["by_eval"]
    named, unnamed = by_eval["named"], by_eval["unnamed"]
    apart = [named[key] for key in ("shared_cases", "edited", "only_a", "only_b", "unmeasured")]
    assert apart == [2, ["edited"], ["removed"], ["added"], []]
    assert unnamed["shared_cases"] == 3
    assert [case["case_id"] for case in unnamed["broken_cases"]] == ["case_0002"]
    text = flat(project.cli("compare", code=0))
    assert "1 broken (1 by a crash)" in text
    assert "share no measured case, so they cannot be compared" in text
    assert "share no measured case: 1 were edited" in project.cli("compare", "--eval", "rewritten", code=2).err


def test_a_cancelled_run_is_refused_with_the_reason(project):
    project.write_eval("""
        async def task(n):
            Path("started").touch()
            await asyncio.sleep(60)

        evaluate(name="qa", cases=numbered(2), task=task, scorers=[exact])
    """)
    process = project.start("run")
    wait_until((project.root / "started").exists)
    process.send_signal(signal.SIGINT)
    assert project.finish(process).code == 130
    [run] = (project.record / "runs").iterdir()
    said = project.cli("compare", run.name, run.name, code=2).err
    assert f"{run.name} was cancelled" in said
    assert "--resume" in said
