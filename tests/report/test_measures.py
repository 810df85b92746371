"""Measures, metrics of the user's own, and what `compare` says of edited cases."""

import pytest
from scipy import stats

from evalstand import evaluate
from evalstand.base.errors import UsageError

EVAL = """
    from dataclasses import dataclass

    @dataclass
    class Reply:
        size: int

    def answer(n, ctx):
        if n == 9 and ctx.params["crash"]:
            raise ValueError("no")
        return Reply(n * n * ctx.params["scale"] + ctx.repeat)

    def largest(results):
        return max(result.output.size for result in results if result.error is None)

    def count(results):
        return len(results)

    def broken(results):
        return "high"

    def odd(output, expected):
        return 1 / (expected - 1) if expected % 2 else None

    measures = {"size": lambda r: r.output.size, "odd": odd}
    cases = [Case(n, n, n, {"half": n // 5}) for n in range(10)]
    evaluate(name="qa", cases=cases, task=answer, scorers=[lambda output: True], repeat=2, measures=measures,
             metrics=[largest, count, broken])
    experiment(name="a", params={"scale": 1, "crash": False})
    experiment(name="b", params={"scale": 3, "crash": True})
"""


def t_interval(values):
    return list(stats.t.interval(0.95, len(values) - 1, sum(values) / len(values), stats.sem(values)))


def test_measures_and_metrics_are_shown_compared_and_gated(project):
    project.write_eval(EVAL)
    a, b = project.cli("run", "--json").json["runs"]
    size, odd = a["by_eval"]["qa"]["measures"].values()
    assert (size["mean"], size["interval"]) == (29, pytest.approx(t_interval([n * n + 0.5 for n in range(10)])))
    assert (odd["measured"], odd["expected"], odd["broken"]) == (8, 10, 2)
    assert (a["mean_score"], a["counts"]["pass"]) == (1, 20)
    values = {name: each["value"] for name, each in b["by_eval"]["qa"]["own_metrics"].items()}
    assert values == {"largest": 193, "count": 20, "broken": None}
    assert any("'broken'" in warning and "'high'" in warning for warning in b["warnings"])

    compared = project.cli("compare", "a", "b", "--json").json["by_eval"]["qa"]
    differences, size = [2 * n * n for n in range(9)], compared["measures"]["size"]
    assert (size["shared_cases"], size["interval"]) == (9, pytest.approx(t_interval(differences)))
    assert size["p_value"] == pytest.approx(stats.ttest_1samp(differences, 0).pvalue)
    assert compared["own_metrics"]["largest"]["delta"] == 111
    assert "+45.33" in project.cli("compare", "a", "b").out
    for view in (["show"], ["show", b["id"]]):
        assert "68.5" in project.cli(*view).out and "193" in project.cli(*view).out

    expected = {"size<=29": True, "size<29": False, "size[half=0]<7": True, "delta(size)<=0": True, "odd<9": False}
    expected |= {"largest<=82": True, "count>20": False, "broken>0": False, "delta(largest)<1": True}
    flags = [f"--gate={gate}" for gate in expected]
    carried = project.run("-e", "a", "--resume", "--baseline", a["id"], *flags, code=1)
    assert carried["carried"] == 20
    assert {check["gate"]: check["met"] for check in carried["gates"]} == expected

    project.run("-e", "a", "--limit", "2")
    assert "needs one Run" in project.cli("show", "-e", "a").out


@pytest.mark.parametrize(
    "arguments",
    [
        {"measures": [len]},
        {"measures": {"pass_rate": len}},
        {"metrics": [lambda results: 1]},
        {"metrics": [len], "measures": {"len": len}},
    ],
)
def test_a_figure_without_a_name_of_its_own_is_refused(arguments):
    with pytest.raises(UsageError, match="name"):
        evaluate(name="qa", cases=[], task=str, **arguments)


def test_compare_names_the_fields_that_were_edited(project):
    code = 'evaluate(name="qa", cases=[Case("a", 1, {}, {{"level": 1, "by": "{}"}})], task=int, scorers=[exact])'
    for edit in ((1, "x"), (1.0, "y")):
        project.write_eval(code.format(*edit))
        project.run()
    assert "1 were edited (in expected, metadata.by)" in project.cli("compare", code=2).err
