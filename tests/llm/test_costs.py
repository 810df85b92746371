"""What a Run says it cost, and budgets."""

from xml.etree import ElementTree

import pytest
from provider import PRICE, Answer, completion, streamed


def test_the_users_prices_know_cached_tokens_and_apply_to_replayed_calls(project, provider, write_eval):
    write_eval('evaluate(name="qa", cases=numbered(1), task=ask)')
    usage = {"prompt_tokens": 1000, "prompt_tokens_details": {"cached_tokens": 800}}
    usage |= {"completion_tokens": 500, "completion_tokens_details": {"reasoning_tokens": 300}}
    provider.script(completion("x", usage=usage))
    prices = '[tool.evalstand.prices]\n"gpt-4o-mini" = {{ input = 2, cached_input = 0.5, output = {} }}'
    project.write("pyproject.toml", prices.format(8))
    run = project.run()
    assert (run["input_tokens"] + run["output_tokens"], run["total_cost_usd"]) == (1500, pytest.approx(0.0048))
    project.write("pyproject.toml", prices.format(10))
    assert project.run()["uncached_cost_usd"] == pytest.approx(0.0058)


def test_calls_that_cannot_be_priced_are_counted_beside_the_cost(project, provider, write_eval):
    write_eval("""
        async def task(n):
            if n == 3:
                return [piece async for piece in llm.acall_stream("gpt-4o-mini", user(n))]
            model = "ollama/deepseek-r1:8b" if n == 2 else "gpt-4o-mini"
            return await ask(n, model, api_base=os.environ["OPENAI_BASE_URL"])
        evaluate(name="qa", cases=numbered(4), task=task)
    """)
    odd = {"1": completion("x", usage=None), "3": Answer(events=streamed("x", ends=False).events, drops=True)}
    provider.answer = lambda seen: odd.get(seen.said, "fine")
    done = project.cli("run", "--budget", "5")
    assert "$0.000450 (+3 unpriced)" in done.out
    assert "cannot be priced" in done.text
    assert [result["cost_usd"] for result in project.results()] == [pytest.approx(PRICE), None, None, None]


def test_a_budget_stops_starting_cases_and_resume_executes_the_rest(project, provider, write_eval):
    write_eval('evaluate(name="qa", cases=numbered(30), task=ask, scorers=[said])')
    run = project.run("--budget", 10 * PRICE, "--junit", "junit.xml", code=1)
    assert (run["status"], run["stopped"], run["counts"]["not_recorded"]) == ("completed", "budget", 20)
    assert len(provider.seen) == 10
    assert len(ElementTree.parse(project.root / "junit.xml").findall(".//skipped")) == 20
    [plan] = project.cli("run", "--resume", "--dry", "--json", code=0).json["evals"]
    assert plan["estimated_cost_usd"] == pytest.approx(20 * PRICE)
    run = project.run("--resume", code=0)
    assert (run["carried"], len(provider.seen)) == (10, 30)
    assert (run["total_cost_usd"], run["uncached_cost_usd"]) == pytest.approx((20 * PRICE, 30 * PRICE))


def test_a_call_outside_any_attempt_is_cached_and_is_in_the_runs_cost(project, provider, write_eval):
    write_eval("""
        async def cases():
            return [Case(id="a", input=await ask("write a case"))]
        evaluate(name="qa", cases=cases, task=ask)
    """)
    run = project.run()
    assert (run["total_cost_usd"], run["by_eval"]["qa"]["total_cost_usd"]) == pytest.approx((2 * PRICE, PRICE))
    assert "1 model call outside any Attempt" in run["warnings"][0]
    assert (project.run()["total_cost_usd"], len(provider.seen)) == (0, 2)


def test_a_model_that_no_task_used_is_pointed_out(project, provider, write_eval):
    write_eval("""
        evaluate(name="qa", cases=numbered(1), task=ask)
        experiment(name="seen", model="openai/gpt-4o-mini")
        experiment(name="ignored", model="gpt-5")
    """)
    seen, ignored = project.cli("run", "--json").json["runs"]
    assert seen["warnings"] == []
    assert "no task read ctx.model, and no trace shows 'gpt-5'" in ignored["warnings"][0]


def test_a_cost_that_was_unknown_stays_so_after_a_rescore(project, provider, write_eval):
    write_eval("""
        import json, urllib.request
        async def task(n):
            unknown_format = json.dumps({"model": "m", "contents": []}).encode()
            urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/m:generateContent", unknown_format).read()
            return await ask(n)
        evaluate(name="qa", cases=numbered(1), task=task, scorers=[said])
    """)
    assert project.run(code=0)["untraced_call_count"] == 1
    [rescored] = project.cli("rescore", "latest", "--json", code=0).json["runs"]
    assert (rescored["cost_per_case_usd"], rescored["total_cost_usd"]) == (None, 0)
