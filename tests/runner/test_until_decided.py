"""`--until-decided`: Experiments run in step, and stop once the comparison is sure."""

import signal
from xml.etree import ElementTree

import pytest
from harness import wait_until

# An Experiment passes the cases whose number, modulo 10, is below its `skill`.
SKILLED = """
async def task(n, ctx):
    return n if n % 10 < ctx.params["skill"] else None
"""


def matrix(project, code=SKILLED, cases=200, more="", **skills):
    project.write_eval(f'{code}\nevaluate(name="qa", cases=numbered({cases}), task=task, scorers=[exact], {more})')
    lines = [f"experiment(name={name!r}, params=dict(skill={skill}))" for name, skill in skills.items()]
    project.write("experiments.py", "\n".join(["from evalstand import experiment", *lines]))


def race(project, *words, code=None, **options):
    done = project.cli("run", "--until-decided", "--json", *words, code=code, **options)
    return {run["name"]: run for run in done.json["runs"]}


def decision(run, name="qa"):
    return run["by_eval"][name]["decision"]


def outcomes(runs, name="qa"):
    return {each: decision(run, name)["outcome"] for each, run in runs.items()}


def test_losers_and_the_winner_stop_and_every_view_says_so_and_resume_completes_them(project):
    matrix(project, good=9, fair=5, poor=1)
    done = project.cli("run", "--until-decided", "--json", "--junit", "../junit.xml", code=1)
    runs = {run["name"]: run for run in done.json["runs"]}
    assert outcomes(runs) == {"good": "best", "fair": "worse", "poor": "worse"}
    assert decision(runs["poor"])["cases"] < decision(runs["fair"])["cases"] == decision(runs["good"])["cases"]
    for run in runs.values():
        assert (run["stopped"], run["expected"]) == ("decided", 200)
        assert decision(run)["cases"] <= run["result_count"] == 200 - decision(run)["attempts_saved"] < 70
        assert decision(run)["saved_usd"] is None
    saved = sum(decision(run)["attempts_saved"] for run in runs.values())
    assert "good is the best" in done.err
    assert f"saved {saved} of 600 Attempts" in done.err
    assert len(ElementTree.parse(project.root.parent / "junit.xml").findall(".//skipped")) == saved

    shown = {each["name"]: each["by_eval"]["qa"] for each in project.cli("show", "--json").json["experiments"]}
    assert {name: each["rank"] for name, each in shown.items()} == {"good": 1, "fair": 2, "poor": 3}
    compared = project.cli("compare", "good", "fair", "--json").json
    for figures in (compared, compared["by_eval"]["qa"], compared["by_eval"]["qa"]["by_scorer"]["exact"]):
        assert (figures["verdict"], figures["p_value"], figures["interval"]) == ("worse", None, None)
    assert "not-recorded (not needed)" in project.cli("show", runs["fair"]["id"], code=0).out
    project.cli("build", code=0)
    for page in ("index.html", f"runs/{runs['fair']['id']}/index.html"):
        assert "stopped early" in (project.site / page).read_text().lower()

    completed = project.cli("run", "--resume", "--json").json["runs"]
    assert [(run["stopped"], run["result_count"], run["carried"]) for run in completed] == [
        (None, 200, run["result_count"]) for run in runs.values()
    ]
    assert project.cli("compare", "good", "fair", "--json").json["p_value"] < 1e-9


def test_the_decision_depends_on_the_seed_and_not_on_which_cases_are_fast(project):
    # The slow cases are those that only `right` passes. On the fast ones `wrong` is ahead.
    code = """
async def task(n, ctx):
    await asyncio.sleep(0.02 * (n % 10 < 8 and "SLOW" in os.environ))
    return n if (n % 10 < 8) == bool(ctx.params["skill"]) else None
"""
    matrix(project, code, right=1, wrong=0)
    fast, slow = race(project), race(project, "--parallel", "--concurrency", 200, env={"SLOW": "1"})
    assert outcomes(slow) == {"right": "best", "wrong": "worse"}
    assert decision(slow["wrong"])["cases"] == decision(fast["wrong"])["cases"]
    assert slow["wrong"]["result_count"] < 100

    def executed(runs):
        return [result["case_id"] for result in project.results(runs["right"]) if result["status"] != "not-recorded"]

    assert executed(fast) != executed(race(project, "--seed", 1))
    assert executed(fast) != [f"c{n}" for n in range(fast["right"]["result_count"])]


def test_without_parallel_the_experiments_take_turns(project):
    code = """
flying = []
async def task(n, ctx):
    flying.append(ctx.params["skill"])
    await asyncio.sleep(0.001)
    assert len(set(flying)) == 1
    return n if n % 10 < flying.pop() else None
"""
    matrix(project, code, a=9, b=2)
    assert [(run["stopped"], run["counts"]["error"]) for run in race(project).values()] == [("decided", 0)] * 2
    assert any(run["counts"]["error"] for run in race(project, "--parallel", "--limit", 20).values())


def test_each_eval_is_decided_apart_and_a_tie_a_threshold_or_a_gate_runs_to_the_end(project):
    others = """
async def graded(n, ctx):
    return ctx.params["skill"] / 10
evaluate(name="values", cases=numbered(100), task=graded, scorers=[lambda output: output], repeat=2)
evaluate(name="tie", cases=numbered(40), task=lambda n: n, scorers=[exact])
evaluate(name="limited", cases=numbered(40), task=task, scorers=[exact], threshold=0.1)
"""
    matrix(project, SKILLED + others, a=9, b=2)
    runs = race(project, "--parallel")
    assert outcomes(runs) == outcomes(runs, "values") == {"a": "best", "b": "worse"}
    assert outcomes(runs, "tie") == {"a": "undecided", "b": "undecided"}
    assert [runs["b"]["by_eval"][name]["result_count"] for name in ("tie", "limited")] == [40, 40]
    assert project.cli("compare", "a", "b", "--json").json["by_eval"]["limited"]["p_value"] < 0.001
    runs = race(project, "--eval", "qa", "--gate", "pass_rate>=0.1", code=0)
    assert [(run["stopped"], run["result_count"]) for run in runs.values()] == [(None, 200)] * 2


def test_a_crash_counts_as_zero_and_a_broken_scorer_is_left_out(project):
    project.write_eval("""
        async def task(n, ctx):
            assert ctx.model != "crashes"
            return ctx.model
        def judge(output):
            assert output != "unjudged"
            return True
        evaluate(name="qa", cases=numbered(60), task=task, scorers=[judge])
        for name in ("fine", "crashes", "unjudged"):
            experiment(name=name, model=name)
    """)
    assert outcomes(race(project)) == {"fine": "undecided", "crashes": "worse", "unjudged": "undecided"}


def test_a_baseline_stops_the_run_either_way_and_what_was_left_out_fails_no_gate(project):
    matrix(project, only=5)
    assert "has nothing to compare" in project.cli("run", "--until-decided", code=2).err
    baseline = project.run()["id"]
    for skill, outcome, code in [(1, "worse", 1), (5, "undecided", 0), (9, "better", 0)]:
        matrix(project, only=skill)
        [run] = race(project, "--baseline", baseline, "--max-drop", 0.05, code=code).values()
        assert (decision(run)["outcome"], run["result_count"] < 70) == (outcome, skill != 5)
        assert (run["baseline"]["p_value"] is None) == (skill != 5)
    matrix(project, only=0)  # a Run that was stopped early still serves as a baseline
    project.cli("run", "--baseline", run["id"], code=1)
    matrix(project, only=9)
    said = " ".join(project.cli("run", "-q", "--baseline", run["id"], code=0).text.split())
    assert f"leaves {200 - run['result_count']} of 200 cases ungated. To complete it" in said

    matrix(project, base=5, up=9, higher=10)
    assert outcomes(race(project, "--baseline", "base", code=0)) == {
        "base": "baseline",
        "up": "better",
        "higher": "better",
    }


def test_a_stopped_run_stays_stopped_when_it_is_rescored_or_accepted_and_its_saving_has_a_price(project):
    code = """
from evalstand.tracing import record_call
async def task(n, ctx):
    record_call(name="call", cost_usd=0.01)
    return n if ctx.params["skill"] else None
"""
    matrix(project, code, a=1, b=0)
    runs = race(project)
    saved = decision(runs["a"])["attempts_saved"]
    assert decision(runs["a"])["saved_usd"] == pytest.approx(saved * 0.01)
    for command, outcome in [("accept", "best"), ("rescore", "undecided")]:
        done = project.cli(command, runs["a"]["id"], "--json", code=0)
        [run] = done.json["runs"]
        assert (run["stopped"], run["not_needed"], decision(run)["outcome"]) == ("decided", saved, outcome)
        compared = project.cli("compare", run["id"], runs["b"]["id"], "--json").json
        assert (compared["verdict"], compared["p_value"]) == ("worse", None)
    assert "qa: Stopped by a decision on the scores before a rescore: a" in done.err


@pytest.mark.parametrize("flag", ["--parallel", "--no-parallel"])
def test_a_small_budget_is_spent_on_cases_that_all_the_experiments_share(project, flag):
    code = """
from evalstand.tracing import record_call
async def task(n):
    record_call(name="call", cost_usd=0.01)
    return n
"""
    matrix(project, code, a=1, b=1, c=1)
    counts = [run["result_count"] for run in race(project, flag, "--budget", 0.2, code=1).values()]
    assert sum(counts) == 20
    assert min(counts) >= 5


def test_an_experiment_that_cannot_go_on_holds_up_no_other(project):
    matrix(project, a=9, b=2)
    with (project.root / "experiments.py").open("a") as file:
        file.write("\nexperiment(name='broken', setup=lambda: 1 / 0)")
    runs = race(project, code=2)
    assert outcomes(runs) == {"a": "undecided", "b": "worse", "broken": "undecided"}
    assert [run["stopped"] for run in runs.values()] == [None, "decided", "fatal"]


def test_an_experiment_with_a_setup_is_held_against_those_that_ran_before_it(project):
    matrix(project, first=9)
    with (project.root / "experiments.py").open("a") as file:
        file.write("\nimport contextlib\nexperiment(name='later', params=dict(skill=2), setup=contextlib.nullcontext)")
    runs = race(project)
    assert outcomes(runs) == {"first": "best", "later": "worse"}
    assert [(run["stopped"], run["result_count"] == 200) for run in runs.values()] == [(None, True), ("decided", False)]


def test_after_ctrl_c_the_carried_cases_count_towards_the_same_decision(project):
    code = """
started = []
async def task(n, ctx):
    started.append(n)
    if len(started) > 20 and "HANG" in os.environ:
        Path("../hanging").touch()
        await asyncio.sleep(1000)
    return n if n % 10 < ctx.params["skill"] else None
"""
    matrix(project, code, a=9, b=5)
    process = project.start("run", "--until-decided", env={"HANG": "1"})
    wait_until((project.root.parent / "hanging").exists)
    process.send_signal(signal.SIGINT)
    assert project.finish(process).code == 130
    resumed, afresh = race(project, "--resume"), race(project)
    assert sum(run["carried"] for run in resumed.values()) == 20
    assert decision(resumed["b"])["cases"] == decision(afresh["b"])["cases"]
