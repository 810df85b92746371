"""Retries, throttling, and the faults that stop a Run."""

import socket
import threading
import time
from datetime import datetime
from itertools import pairwise

import pytest
from provider import PRICE, Answer, completion, refusal


def test_throttled_calls_wait_as_told_and_the_waits_are_shown(project, provider, write_eval):
    write_eval('evaluate(name="qa", cases=numbered(1), task=ask, scorers=[said])')
    slow_down = refusal(429, "Slow down", retry_after=1)
    provider.script(slow_down, slow_down, "fine")
    assert "1 waiting to retry (429 from 127.0.0.1" in project.cli("run", code=0).err
    [result] = project.results()
    call, *children = result["traces"]
    assert [node["name"].partition(" from")[0] for node in children] == ["failed try: 429", "wait: 429"] * 2
    assert all(node["parent_id"] == call["id"] for node in children)
    assert (children[0]["error"], children[1]["duration_ms"] >= 1000) == ("Slow down", True)
    assert (result["cost_usd"], result["unpriced_call_count"]) == (pytest.approx(PRICE), 0)


def test_one_refusal_holds_back_every_call_to_that_endpoint(project, provider, write_eval):
    write_eval("""
        refused = Path(os.environ["MARK"])
        async def task(n):
            while n and not refused.exists():
                await asyncio.sleep(0.01)
            await asyncio.sleep(0.5 * bool(n))
            return await ask(n)
        evaluate(name="qa", cases=numbered(4), task=task)
    """)
    mark, times = project.root.parent / "refused", []

    def answer(seen):
        times.append(time.monotonic())
        mark.touch()
        return refusal(429, "Slow down", retry_after=2) if seen.number == 1 else "fine"

    provider.answer = answer
    assert project.run(env={"MARK": str(mark)})["counts"]["error"] == 0
    assert min(times[1:]) - times[0] >= 2


def test_a_rate_limit_spaces_the_calls(project, provider, write_eval):
    write_eval('evaluate(name="qa", cases=numbered(4), task=ask)')
    project.write("pyproject.toml", "[tool.evalstand]\nrequests_per_minute = 200")
    waits = [node for result in project.results(project.run()) for node in result["traces"][1:]]
    ends = sorted(datetime.fromisoformat(n["started_at"]).timestamp() + n["duration_ms"] / 1000 for n in waits)
    assert len(ends) == 3
    assert all(later - earlier > 0.25 for earlier, later in pairwise(ends))


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (
            refusal(401, "Incorrect API key provided"),
            "refused the key (401: Incorrect API key provided). Check OPENAI_",
        ),
        (refusal(429, "You exceeded your current quota", "insufficient_quota"), "is spent"),
        (refusal(404, "The model does not exist"), "does not serve gpt-4o-mini"),
    ],
)
def test_a_fault_that_every_call_will_meet_stops_the_run_sealed(project, provider, write_eval, answer, words):
    write_eval('evaluate(name="qa", cases=numbered(1000), task=ask, scorers=[said])')
    provider.script(answer)
    run = project.run(code=2)
    assert (run["status"], run["stopped"], run["counts"]["not_recorded"]) == ("completed", "fatal", 1000)
    assert words in run["stopped_because"]
    assert len(provider.seen) <= 8


def test_a_missing_key_is_one_message(project, provider, write_eval):
    write_eval('evaluate(name="qa", cases=numbered(50), task=lambda n: ask(n, "anthropic/claude-haiku-4-5"))')
    assert project.cli("run", env={"ANTHROPIC_API_KEY": ""}, code=2).text.count("ANTHROPIC_API_KEY") == 1
    assert provider.seen == []


def test_a_server_that_is_not_up_is_one_message(project, provider, write_eval):
    write_eval('evaluate(name="qa", cases=numbered(50), task=lambda n: ask(n, max_retries=0))')
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{deaf.getsockname()[1]}/v1"
        assert f"Nothing answers at {address}" in project.run(env={"OPENAI_BASE_URL": address})["stopped_because"]


def test_a_task_may_fall_back_on_another_model(project, provider, write_eval):
    write_eval("""
        async def task(n):
            try:
                return await ask(n, "retired")
            except llm.LLMError:
                return await ask(n)
        evaluate(name="qa", cases=numbered(20), task=task, scorers=[said])
    """)
    provider.answer = lambda seen: refusal(404, "gone") if seen.body["model"] == "retired" else "fine"
    run = project.run(code=0)
    assert (run["passed"], run["model_calls"], run["cost_is_complete"]) == (20, 20, True)
    failed = project.results(run)[0]["traces"][0]
    assert (failed["name"], failed["metadata"]["model"], "gone" in failed["error"]) == ("failed call", "retired", True)


def test_a_try_that_may_have_been_billed_leaves_the_cost_incomplete(project, provider, write_eval):
    write_eval('evaluate(name="qa", cases=numbered(1), task=ask)')
    provider.script(Answer(completion("lost").body, drops=True), "fine")
    run = project.run()
    assert (run["total_cost_usd"], run["unpriced_call_count"]) == (pytest.approx(PRICE), 1)


def test_a_call_that_hangs_is_timed_out_but_loading_the_client_is_not_counted(project, provider, write_eval):
    write_eval("""
        class SlowImport:
            def find_spec(self, name, path, target=None):
                time.sleep(2.5 * (name == "aiohttp"))
        sys.meta_path.insert(0, SlowImport())
        evaluate(name="qa", cases=numbered(2), task=ask, scorers=[said])
    """)
    released = threading.Event()
    provider.answer = lambda seen: "fine" if seen.said == "0" else released.wait(60) and "late"
    run = project.run("--timeout", "2", "--no-cache", afresh=True)
    released.set()
    assert [result["status"] for result in project.results(run)] == ["pass", "error"]
    assert (run["unpriced_call_count"], run["cost_is_complete"]) == (1, False)
