"""A budget holds when the price changes from Eval to Eval, and when Experiments spend it at the same time."""

import threading

import pytest
from provider import Answer, refusal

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


OWN_CALL = """
        import json, multiprocessing, urllib.request
        def post(n):
            body = json.dumps({"model": "dear", "messages": user(n)}).encode()
            return urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body).read().decode()
"""


@pytest.mark.parametrize(("answered", "sent"), [(0, 3), (1, 5)])
def test_calls_that_get_no_reply_are_held_to_the_budget(project, provider, write_eval, answered, sent):
    project.write("pyproject.toml", PRICES)
    write_eval(OWN_CALL + '        evaluate(name="qa", cases=numbered(20), task=post, scorers=[said])')
    provider.script(*["quick"] * answered, Answer({}, drops=True))
    run = project.run("--budget", 0.5, "--concurrency", 1, code=1)
    assert (len(provider.seen), run["stopped"]) == (sent, "budget")


def test_calls_that_outlast_the_timeout_are_held_to_the_budget(project, provider, write_eval):
    write_eval(OWN_CALL + '        evaluate(name="qa", cases=numbered(20), task=post, scorers=[said])')
    run_is_over = threading.Event()
    provider.answer = lambda seen: run_is_over.wait() and "late"
    run = project.run("--budget", 0.5, "--timeout", 0.5, code=1)
    run_is_over.set()
    assert run["stopped"] == "budget" and 0 < len(provider.seen) <= 3


def test_the_calls_of_a_forked_child_count_in_the_total_and_the_budget(project, provider, write_eval):
    project.write("pyproject.toml", PRICES)
    code = """
        def task(n):
            child = multiprocessing.get_context("fork").Process(target=post, args=[n])
            child.start()
            child.join()
            return True
        evaluate(name="qa", cases=numbered(20), task=task, scorers=[said])
    """
    write_eval(OWN_CALL + code)
    run = project.run("--budget", 0.2, "--concurrency", 1, code=1)
    assert (len(provider.seen), run["total_cost_usd"], run["stopped"]) == (2, 0.2, "budget")


def test_a_refused_key_stops_the_run_when_the_application_makes_the_call(project, provider, write_eval):
    write_eval(OWN_CALL + '        evaluate(name="qa", cases=numbered(20), task=post, scorers=[said])')
    provider.script(refusal(401, "Private words", "invalid_api_key"))
    run = project.run("--concurrency", 1, code=2)
    assert (len(provider.seen), run["stopped"]) == (1, "fatal")
    assert "refused the key (401)." in run["stopped_because"]


def test_parallel_runs_advance_evenly_on_one_budget_and_a_new_cassette_is_said_to_lack_what_is_carried(project):
    project.write_eval("""
        from evalstand.tracing import record_call
        async def task(n, ctx):
            await asyncio.sleep(ctx.params["seconds"])
            record_call(name="ask", cost_usd=0.01)
        evaluate(name="qa", cases=numbered(60), task=task, scorers=[lambda output: True])
        for seconds in (0, 0.01, 0.1):
            experiment(name=f"e{seconds}", params={"seconds": seconds})
    """)
    runs = project.cli("run", "--json", "--parallel", "--budget", 0.6, code=1).json["runs"]
    assert [run["result_count"] for run in runs] == [20, 20, 20]
    done = project.cli("run", "--json", "--parallel", "--budget", 0.3, "--resume", "--cassette", "new.jsonl", code=1)
    assert [run["result_count"] for run in done.json["runs"]] == [30, 30, 30]
    assert "the new cassette lacks theirs" in " ".join(done.err.split())
