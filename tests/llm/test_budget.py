"""A budget holds when the price changes from Eval to Eval, and when Experiments spend it at the same time."""

import pytest

# The stand-in provider bills 1,000 input tokens, so a call costs $0.0001 or $0.10.
PRICES = """
[tool.evalstand.prices]
"cheap" = { input = 0.1, output = 0 }
"dear" = { input = 100, output = 0 }
"""


@pytest.mark.parametrize("flag", ["--parallel", "--no-parallel"])
def test_a_dear_eval_after_a_cheap_one_stays_within_the_budget(project, provider, write_eval, flag):
    project.write("pyproject.toml", PRICES)
    write_eval("""
        async def cheap(n, ctx):
            return await ask([n, ctx.params], "openai/cheap")
        async def dear(n, ctx):
            return await ask([n, ctx.params], "openai/dear")
        evaluate(name="first", cases=numbered(5), task=cheap)
        evaluate(name="second", cases=numbered(100), task=dear)
        for number in range(12):
            experiment(name=f"e{number}", params={"number": number})
    """)
    runs = project.cli("run", "--json", "--budget", 1, "--concurrency", 500, flag, code=1).json["runs"]
    assert 1 <= sum(run["total_cost_usd"] or 0 for run in runs) <= 1.11
    assert {run["stopped"] for run in runs} == {"budget"}


def test_the_cases_in_flight_grow_again_for_each_eval(project, provider, write_eval):
    project.write("pyproject.toml", PRICES)
    write_eval("""
        flying = {"first": 0, "second": 0}
        async def task(given):
            flying[given[0]] += 1
            at_start = flying[given[0]]
            await ask(given, "openai/cheap")
            flying[given[0]] -= 1
            return at_start
        for name in flying:
            evaluate(name=name, cases=[Case(id=f"c{n}", input=[name, n]) for n in range(30)], task=task)
    """)
    project.write("experiments.py", "from evalstand import experiment\nexperiment(name='both')")
    outputs = [result["output"] for result in project.results(project.run("--budget", 1, "--concurrency", 64, code=0))]
    for of_eval in (outputs[:30], outputs[30:]):
        assert of_eval[:9] == [1, *range(1, 9)]
        assert max(of_eval) > 8
