"""The user's limits for each provider: requests and tokens a minute, and calls in flight."""

import time
from itertools import pairwise

import pytest


def test_each_provider_has_its_own_limits_and_waiting_for_them_is_not_the_tasks_time(project, provider, write_eval):
    write_eval("""
        models = ["gpt-4o-mini", "groq/flight", "vllm/tokens", "ollama/free"]
        evaluate(name="qa", cases=numbered(16), task=lambda n: ask(n, models[n % 4]), scorers=[said])
    """)
    project.env |= {f"{name}_BASE_URL": provider.url for name in ("GROQ", "VLLM", "OLLAMA")} | {"GROQ_API_KEY": "k"}
    project.write(
        "pyproject.toml",
        """
        [tool.evalstand.limits]
        openai.requests_per_minute = 75
        groq.calls_in_flight = 1
        vllm.tokens_per_minute = 150000
        antropic.calls_in_flight = 1
        hosted_vllm.calls_in_flight = 1
        """,
    )
    starts = {}

    def answer(seen):
        starts.setdefault(seen.body["model"], []).append(time.monotonic())
        time.sleep(0.3)
        return "fine"

    provider.answer = answer
    run = project.run("--concurrency", "16", "--timeout", "2", code=0)  # the last call starts after 2.4 s
    spread = {model: times[-1] - times[0] for model, times in starts.items()}
    assert spread["gpt-4o-mini"] > 2 and spread["tokens"] > 1.5  # 1,500 tokens a call, so 0.6 s
    assert spread["free"] < spread["tokens"]
    assert all(later - earlier >= 0.3 for earlier, later in pairwise(starts["flight"]))
    assert all(300 <= result["latency_ms"] < 2000 for result in project.results(run))
    for meant in ("anthropic", "vllm"):
        assert f"does not limit the provider {meant}" in " ".join(run["warnings"])


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("limits.tokens_per_minute = 5", "a table for each provider"),
        ("limits.openai.tokens_a_minute = 5", "tokens_per_minute"),
        ("limits.openai.calls_in_flight = 0", "limits.openai.calls_in_flight must be a whole number from 1 up"),
    ],
)
def test_a_wrong_limit_is_refused(project, setting, words):
    project.write_eval('evaluate(name="qa", cases=numbered(1), task=str)')
    project.write("pyproject.toml", f"[tool.evalstand]\n{setting}")
    assert words in " ".join(project.cli("run", code=2).err.split())
