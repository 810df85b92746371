"""Weeks that once gave the opposite of the truth: crashes, spot checks, several scorers, and costs of evaluation."""

import re
from html import unescape

import pytest
from harness import strict_json
from repositories import Clone

# `plan.txt` has a letter for each case: it passes, fails, or raises.
PLANNED = """
from evalstand.tracing import record_call

def task(n, ctx):
    letter = ctx.params.get("plan", Path("plan.txt").read_text())[n]
    if letter == "e":
        raise RuntimeError("down")
    record_call(name="ask", cost_usd=0.01)
    return n if letter == "p" else -1

evaluate(name="qa", cases=numbered(40), task=task, scorers=[exact])
"""


def flat(text):
    return " ".join(text.split())


def page(project, path="index.html"):
    project.cli("build", code=0)
    return flat(unescape(re.sub("<[^>]+>", " ", (project.site / path).read_text("utf-8"))))


def current(project):
    return {each["name"]: each["by_eval"]["qa"] for each in project.cli("show", "--json").json["experiments"]}


@pytest.fixture
def run(project):
    project.write_eval(PLANNED)

    def run(plan, *words, code=None):
        project.write("plan.txt", plan.ljust(40, "f"))
        return flat(project.cli("run", *words, code=code).out)

    return run


def test_a_crash_breaks_a_case_and_the_trend_falls(project, run):
    run("p" * 24)
    run("e" * 12 + "p" * 20)
    said = flat(project.cli("compare", "--full", code=0).out)
    assert "inconclusive: -10.0 points on 40 shared cases" in said and "8 fixed and 12 broken (12 by a crash)" in said
    assert "Without the crashes it is better: +28.6 points on 28 shared cases" in said
    broken = project.cli("compare", "--json").json["by_eval"]["qa"]["broken_cases"]
    assert len(broken) == 12 and "RuntimeError: down" in project.cli("show", broken[11]["b_locator"], code=0).out

    assert "qa: 4 of 40 pass; 36 crashed." in run("pppp" + "e" * 36)
    overview = page(project)
    assert "qa has a pass rate of 10.0%" in overview and "4 of 40 pass; 36 crashed." in overview
    assert "No case changed" not in overview
    assert re.findall(r"40 cases[^:]*: ([\d.]+)%", page(project, "history.html")) == ["60.0", "50.0", "10.0"]
    assert current(project)["qa"]["pass_rate"] == 1  # that field leaves errors out


def test_a_rival_that_crashes_is_last_everywhere_and_no_cheaper(project, run):
    rivals = {"always": "e" * 40, "often": "p" * 8 + "e" * 32, "sound": "p" * 28 + "f" * 12, "wrong": "f" * 40}
    project.write(
        "experiments.py",
        f"import evalstand as e\nfor n, p in {rivals}.items(): e.experiment(name=n, params={{'plan': p}})",
    )
    run("")
    figures = current(project)
    assert {name: each["rank"] for name, each in figures.items()} == {"sound": 1, "often": 2, "wrong": 3, "always": 4}
    assert figures["often"]["against_leader"]["adjusted_verdict"] == "worse"
    assert [figures[name]["cost_per_case_usd"] for name in rivals] == [None, 0.01, 0.01, 0.01]
    assert "often (32 crashed): 20.0%" in page(project)


def test_under_a_baseline_new_errors_have_an_allowance_even_in_new_cases_and_evals(project, run):
    run("p" * 5, "--limit", 3)
    assert "100.0% of its cases crashed" in run("e" * 40, "--baseline", "latest", code=1)
    run("e" * 8)
    run("e" * 12, "--baseline", "latest", code=0)  # 4 more of 40
    assert "12.5% of its cases crashed" in run("e" * 17, "--baseline", "latest", code=1)
    run("e" * 24, "--baseline", "latest", "--gate", "error_rate<=0.6", code=0)
    project.write_eval("evaluate(name='new', cases=numbered(5), task=lambda n: 1 / 0, scorers=[exact])", "new_eval.py")
    assert "new: 100.0% of its cases crashed" in run("e" * 24, "--baseline", "latest", code=1)


def test_a_spot_check_is_passed_over_and_marked(project, run):
    run("p" * 20)
    run("p" * 8, "--limit", 5)
    assert "-30.0 points on 40 shared cases" in run("p" * 8, "--baseline", "latest", code=1)
    assert "qa (5 of 40 cases)" in run("p" * 8, "--limit", 5)
    assert "-30.0 points on 40 shared cases" in flat(project.cli("compare", code=0).out)
    assert len(project.results("latest")) == 5
    overview = page(project)
    assert "worse -30.0 points, p" in overview and "Passed over for covering fewer cases" in overview
    assert flat(project.cli("history").out).count("(5 of 40 cases)") == 2
    page(project)
    trend = (project.site / "history.html").read_text("utf-8")
    assert len(re.search('<polyline points="([^"]*)', trend)[1].split()) == 2 and ">5 of 40</text>" in trend
    assert "-30.0 points on 40 shared cases" in run("p" * 8, "--baseline", "previous", code=1)


def test_a_commit_with_only_a_spot_check_is_passed_over(project, run):
    clone = Clone(project.root)
    project.write(".gitignore", "__pycache__\nplan.txt")
    clone.git("init")
    for words in ([], ["--limit", 3]):
        clone.git("add", "-A")
        clone.git("commit", "--allow-empty", "-m", "Change")
        run("p" * 40, *words)
    assert "-87.5 points on 40 shared cases" in run("p" * 5, "--baseline", "git:HEAD", code=1)


def test_after_an_undo_the_report_says_which_runs_it_compares(project, run):
    for passes in (10, 20, 30):
        run("p" * passes)
    third, second, first = (each["id"] for each in project.cli("history", "--json").json["runs"])
    project.write("plan.txt", ("p" * 20).ljust(40, "f"))
    for path in ("index.html", "compare/index.html"):
        said = f"This is {second} against {first}. The project no longer matches the newer {third}."
        assert said in page(project, path)


def test_passes_and_fails_are_left_out_alike_beside_a_broken_scorer(project):
    project.write_eval("""
        def judge(output, expected, case):
            return 1 / (case.input < 10)
        evaluate(name="qa", cases=numbered(100), task=lambda n: n * (n % 2) or -1, scorers=[exact, judge])
    """)
    figures = project.run()
    assert [figures[f"pass_rate{name}"] for name in ("", "_measured", "_floor")] == [0.5, 10, 0.05]
    assert figures["by_scorer"]["exact"]["mean"] == 0.5


def test_what_the_verdicts_hide_is_said_in_the_comparison_the_overview_and_the_gate(project):
    text = """
        def close(output):
            return Score("close", {value}, passed=True)
        cases = [Case(id=n, input=n, expected={expected}) for n in range(30)]
        evaluate(name="qa", cases=cases, task=str, scorers=[close])
    """
    project.write_eval(text.format(value=0.78, expected="n"))
    project.run()
    project.write_eval(text.format(value=0.13, expected="n + (n < 20)"))
    gate = flat(project.cli("run", "--baseline", "latest", code=0).out)
    assert "20 edited since" in gate
    for said in (gate, flat(project.cli("compare").out), page(project)):
        assert "close fell from 0.780 to 0.130" in said and "No case changed" not in said
    assert "20 cases were edited" in said


SEVERAL = """
def task(n, ctx):
    with trace("user", evaluation=True):
        record_call(name="simulate", cost_usd=0.5)
    record_call(name="ask", cost_usd=0.01)
    return ctx.params["lift"] if n < 7 else 0

def recall(output):
    record_call(name="judge", cost_usd=0.25)
    record_call(name="judge", model="unpriced")
    return 0.25 + output / 4

def style(output, expected, case):
    return Score.skip("style", "too short") if case.input % 2 else 0.75

cases = [Case(id=n, input=n, metadata={"tier": "ab"[n % 2]}) for n in range(20)]
evaluate(name="qa", cases=cases, task=task, scorers=[recall, style], repeat=3)
for name, lift in zip("abcd", (1, 0, 0, 0)):
    experiment(name=name, params={"lift": lift})
"""


def test_each_scorer_has_its_figure_many_pairs_are_corrected_and_evaluation_costs_apart(project):
    project.write_eval(
        "from evalstand.tracing import record_call\n"
        + SEVERAL.replace('    record_call(name="judge", model="unpriced")\n', "")
    )
    project.cli("run", code=0)
    figures = current(project)
    assert [figures["a"][name] for name in ("cost_per_case_usd", "evaluation_cost_per_case_usd")] == [0.01, 0.75]
    style = figures["a"]["by_scorer"]["style"]
    assert (style["floor"], style["skipped"], style["headline"]["expected"]) == (0.75, 30, 30)
    against = figures["b"]["against_leader"]
    assert (against["verdict"], against["adjusted_verdict"]) == ("worse", "inconclusive")
    assert against["p_adjusted"] == pytest.approx(6 * against["p_value"])

    overview = page(project)
    assert "It scores recall 0.338, style 0.750. Its lead over b could be chance" in overview
    assert "Mean score" not in overview and "corrected for the 6 pairs" in overview
    assert re.search(r"b 30 recall 0\.325 .* b 30 style - ", overview)
    pair = strict_json((project.site / "api/current.json").read_bytes())["comparisons"][0]["by_eval"]["qa"]
    said = page(project, f"compare/{pair['comparison']}.html")
    assert "On recall, b is worse than a" in said and "Corrected for the number of pairs" in said

    project.write_eval("from evalstand.tracing import record_call\n" + SEVERAL)
    figures = project.run("-e", "a")
    assert [figures[name] for name in ("cost_per_case_usd", "evaluation_cost_per_case_usd")] == [0.01, None]


def test_a_case_that_every_scorer_skips_fails_nothing_and_is_carried(project):
    project.write_eval("""
        def even(output):
            return Score.skip("even", "odd input") if output % 2 else True
        evaluate(name="qa", cases=numbered(4), task=lambda n: n, scorers=[even], threshold=1)
    """)
    figures = project.run("--junit", "junit.xml", "--fail-on-error", code=0)
    assert (figures["counts"]["skipped"], figures["pass_rate_floor"], figures["error_rate"]) == (2, 1, 0)
    assert 'skipped="2"' in (project.root / "junit.xml").read_text()
    skipped = project.results()[1]
    assert re.search(r"skipped +even.*\n.*odd input", project.cli("show", skipped["locator"]).out)
    assert project.run("--resume")["carried"] == 4
    assert "passes 2 of 2 cases: 100.0% (95% interval 34.2%–100.0%)." in page(project)
