"""`--gate` and `gates=`: each figure, slices, changes from a baseline, and what a mistake is told."""

from xml.etree import ElementTree

import pytest

from evalstand.base.errors import UsageError
from evalstand.base.gate_syntax import parse_gate

EVAL = """
from evalstand.tracing import record_call

def task(n):
    if n >= 20 - int(os.environ.get("DOWN", 0)):
        raise RuntimeError("down")
    record_call(name="ask", model="m", cost_usd=None if os.environ.get("UNPRICED") else 0.002)
    return -1 if n in (10, 11) else n

def recall(output):
    return float(os.environ.get("RECALL", 0.8))

cases = [Case(f"c{n}", n, n, metadata={"tier": ["low"] if n < 15 else ["critical"]}) for n in range(20)]
evaluate(name="qa", cases=cases, task=task, scorers=[exact, recall], gates=os.environ.get("GATES", "").split())
"""


@pytest.fixture
def gate(project):
    project.write_eval(EVAL)

    def run(*words, code, **env):
        gates = [word for each in words for word in (["--gate", each] if set(str(each)) & set("<>") else [each])]
        done = project.cli("run", "-q", *gates, env={name: str(value) for name, value in env.items()}, code=code)
        return " ".join(done.text.split())

    return run


@pytest.mark.parametrize(
    ("typed", "standard"),
    [
        (" pass_rate >= 90% ", "pass_rate>=0.9"),
        ("delta( recall ) ≥ −0.02", "delta(recall)>=-0.02"),
        ("pass_rate[ tier == 'a>b' ]>=1", "pass_rate[tier=a>b]>=1"),
        ("delta(calls (all)[size=<10])<1e-3", "delta(calls (all)[size=<10])<0.001"),
    ],
)
def test_a_gate_is_read_as_people_type_it(typed, standard):
    assert str(parse_gate(typed)) == str(parse_gate(standard)) == standard


@pytest.mark.parametrize(
    "typed",
    ["pass_rate", "recall=0.9", "recall=>0.9", ">=1", "0.1<recall<0.9", "latency_p95<=2s", "recall>=0,9", "a>=nan",
     "pass_rate>=90", "a>=1 and b>=1", "a>=__import__('os')"],
)  # fmt: skip
def test_anything_else_is_refused_with_its_text(typed):
    with pytest.raises(UsageError, match="gate") as error:
        parse_gate(typed)
    assert repr(typed) in str(error.value)


def test_only_a_gate_on_quality_replaces_the_default_rule_and_all_gates_add_up(project, gate):
    effort = ("error_rate<=0", "latency_p95<=60", "cost_per_case<=0.002")
    assert "2 failed, of 20" in gate(*effort, code=1)
    gate(*effort, "pass_rate>=0.9", "recall>=0.8", "pass_rate[tier=critical]>=1", code=0)
    project.write("pyproject.toml", '[tool.evalstand]\ngates = ["exact>0.9"]\nthreshold = 1')
    said = gate(
        "mean_score>=0.5", "--threshold", 0.8, "--junit", "j.xml", "--output", "markdown", GATES="recall<=0.9", code=1
    )
    assert "Failed: qa: exact 0.900 fails the gate exact\\>0.9." in said
    tests = ElementTree.parse(project.root / "j.xml").find("testsuite[@name='gates']")
    assert {test.get("name"): len(test) for test in tests} == {
        "qa: mean score": 0, "qa: exact>0.9": 1, "qa: recall<=0.9": 0, "qa: mean_score>=0.5": 0
    }  # fmt: skip
    checks = project.cli("show", "latest", "--json").json["gates"]
    assert [(check["value"], check["met"]) for check in checks] == [
        (0.85, True),
        (0.9, False),
        (0.8, True),
        (0.85, True),
    ]


def test_an_outage_passes_no_gate(gate):
    assert "recall 0.900, counting what was not measured as 1, fails" in gate("recall<=0.85", DOWN=10, code=1)
    assert "so many cases crashed" in gate("pass_rate>=0", "cost_per_case<=1", DOWN=3, code=1)
    gate("pass_rate>=0", "cost_per_case<=0.002", "latency_max<=60", "error_rate<=0.15", DOWN=3, code=0)
    assert "that figure is unknown" in gate("pass_rate>=0", "cost_per_case<=1", UNPRICED=1, code=1)
    said = gate("pass_rate[tier=critical]>=1", "--budget", 0.004, "--concurrency", 1, code=1)
    assert "pass_rate[tier=critical] 0.000, counting what was not measured as 0, fails" in said


def test_a_change_is_held_against_the_baseline(gate):
    assert "needs --baseline" in gate("delta(recall)>=-0.02", code=2)
    assert "is ungated: there is no baseline" in gate(GATES="delta(recall)>=-0.02", code=1)
    gate("delta(recall)>=-0.02", "delta(cost_per_case)<=0", "--baseline", "latest", RECALL=0.78, code=0)
    said = gate("delta(recall)>=-0.02", "delta(pass_rate[tier=critical])>=0", "--baseline", "latest", DOWN=1, code=1)
    assert "meets the gate delta(recall)>=-0.02" in said and "delta(pass_rate[tier=critical]) -0.200, counting" in said


def test_an_unknown_name_or_slice_is_refused_and_an_emptied_slice_is_listed(project, gate):
    assert "Did you mean 'critical'?" in gate("pass_rate[tier=critcal]>=1", code=2)
    assert "tier" in gate("pass_rate[level=1]>=1", code=2).partition("no case has")[2]
    assert not project.record.exists()
    assert "Did you mean 'recall'?" in gate("recal>=0.5", code=2)
    assert "a share from 0 to 1" in gate("recall<=80", code=2)
    assert "is ungated: no case of that slice was selected" in gate(
        "pass_rate[tier=critical]>=1", "--limit", 12, code=0
    )


def test_a_gate_is_not_escaped_when_the_scorer_that_names_its_figure_always_breaks(project):
    project.write_eval("""
        def retrieval(output, ctx):
            return {"recall": ctx.params["recall"]}

        evaluate(name="qa", cases=numbered(3), task=int, scorers=[exact, retrieval], gates=["exact>=1", "recall>=0.8"])
        experiment(name="sound", params={"recall": 0.9})
        experiment(name="broken")
    """)
    runs = project.cli("run", "--json", code=1).json["runs"]
    met = {run["name"]: [check["met"] for check in run["gates"]] for run in runs}
    assert met == {"sound": [True, True], "broken": [True, False]}
    said = project.cli("run", "-q", "-e", "broken", "--threshold", "recall=0.5", code=2).text
    assert "is not met: that figure is unknown" in " ".join(said.split())


def test_a_gate_whose_every_case_was_skipped_leaves_the_default_rule_on_unless_the_run_is_a_part(project):
    project.write_eval("""
        evaluate(name="qa", cases=numbered(4), task=str, scorers=[exact, lambda output: Score.skip("recall")])
    """)
    assert "4 failed, of 4" in project.cli("run", "-q", "--gate", "recall>=0.8", code=1).text
    project.cli("run", "-q", "--gate", "recall>=0.8", "--limit", 2, code=0)


def test_a_scorer_that_returns_a_dict_has_no_row_of_its_own_and_a_judge_makes_no_unseen_cost_zero(project):
    project.write_eval("""
        from evalstand.tracing import record_call

        def retrieval(output):
            record_call(name="judge", model="m", cost_usd=0.01)
            return {"recall": output / output}

        def task(n, ctx):
            return n + ctx.params["shift"]

        evaluate(name="qa", cases=numbered(4), task=task, scorers=[exact, retrieval])
        experiment(name="sound", params={"shift": 0})
        experiment(name="down")
    """)
    [sound] = [run for run in project.cli("run", "--json").json["runs"] if run["name"] == "sound"]
    assert {name: each["broken"] for name, each in sound["by_scorer"].items()} == {"exact": 0, "recall": 1}
    assert (sound["cost_per_case_usd"], sound["evaluation_cost_per_case_usd"]) == (None, 0.01)
    rows = [line.split()[:3] for line in project.cli("show", code=0).out.splitlines()]
    assert ["recall"] in [row[:1] for row in rows] and ["retrieval"] not in [row[:1] for row in rows]
