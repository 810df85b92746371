"""Against a real model, served in OpenAI's format at the address in EVALSTAND_LOCAL_MODEL."""

import asyncio
import json
import os
import shutil

import pytest
from harness import REPOSITORY

from evalstand import llm

ADDRESS = os.environ.get("EVALSTAND_LOCAL_MODEL")
MODEL = "llamacpp/smollm2-135m"
QUESTION = [{"role": "user", "content": "What is the capital of France?"}]
pytestmark = pytest.mark.skipif(not ADDRESS, reason="EVALSTAND_LOCAL_MODEL does not name a model's server")


def test_a_stream_and_a_whole_reply_are_counted_and_not_priced():
    params = {"api_base": ADDRESS, "temperature": 0, "max_tokens": 12}

    async def read():
        pieces = llm.acall_stream(MODEL, QUESTION, **params)
        return [piece async for piece in pieces], pieces.response

    whole, (pieces, joined) = llm.call(MODEL, QUESTION, **params), asyncio.run(read())
    assert "Paris" in whole.text
    assert len(pieces) > 1
    assert "".join(pieces) == joined.text
    assert whole.input_tokens == joined.input_tokens > 5
    assert whole.cost_usd is joined.cost_usd is None


def test_structured_output_follows_its_schema():
    schema = {"type": "object", "properties": {"city": {"enum": ["Paris", "Rome"]}}, "required": ["city"]}
    wanted = {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}
    reply = llm.call(MODEL, QUESTION, api_base=ADDRESS, response_format=wanted, temperature=0, max_tokens=40)
    assert json.loads(reply.text)["city"] in ("Paris", "Rome")


def test_the_example_runs_against_it_and_a_second_run_makes_no_request(project):
    ignored = shutil.ignore_patterns(".evalstand", "report", "replies.jsonl")
    shutil.copytree(REPOSITORY / "site-example", project.root, ignore=ignored, dirs_exist_ok=True)
    words = ["-e", "smollm2-135m", "--limit", "1", "--online"]
    first, second = (project.run(*words, env={"LLAMACPP_BASE_URL": ADDRESS}) for _ in range(2))
    assert (first["counts"]["error"], first["cache_hits"], first["model_calls"]) == (0, 0, 2)
    assert second["cache_hits"] == second["model_calls"] == first["model_calls"]
    assert second["mean_score"] == first["mean_score"]


def test_an_application_on_the_sdk_is_priced_and_replayed(project):
    project.write_eval(f"""
        import openai
        client = openai.OpenAI(base_url="{ADDRESS}/v1", api_key="none")
        request = dict(model="smollm2-135m", messages={QUESTION}, temperature=0, max_tokens=12)
        def task(is_streamed):
            reply = client.chat.completions.create(**request, stream=bool(is_streamed))
            if is_streamed:
                return "".join(chunk.choices[0].delta.content or "" for chunk in reply)
            return reply.choices[0].message.content
        evaluate(name="qa", cases=numbered(2), task=task, scorers=[lambda output: "Paris" in output])
    """)
    project.write("pyproject.toml", '[tool.evalstand.prices]\n"smollm2-135m" = { input = 1, output = 1 }')
    first, second = project.run("--capture", code=0), project.run("--capture", "--offline", code=0)
    tokens = first["input_tokens"] + first["output_tokens"]
    assert (first["total_cost_usd"], first["cost_is_complete"]) == (pytest.approx(tokens / 1e6), True)
    assert (second["cache_hits"], second["uncached_cost_usd"]) == (2, first["total_cost_usd"])
