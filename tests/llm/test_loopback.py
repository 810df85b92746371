"""`ctx.model_env`: the calls of other processes, through the gateway on loopback."""

import os
from pathlib import Path

import pytest
from equipment import attempts, need, write_eval
from every_format import in_its_format
from provider import KEY, PRICE, Answer, refusal, streamed


@pytest.fixture
def node_packages():
    """The folder in which npm has installed the openai package."""
    need("node")
    folder = os.environ.get("EVALSTAND_NODE_PACKAGES")
    if not folder:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("EVALSTAND_NODE_PACKAGES names no folder with openai")
    return folder


def test_a_node_program_is_priced_recorded_and_replayed_and_never_has_the_key(project, provider, node_packages):
    argv = ["node", str(Path(__file__).with_name("ask.mjs")), node_packages, "{message}"]
    write_eval(
        project,
        f"""
        async def task(n, ctx):
            return (await ctx.send(str(n))).text
        evaluate(name="qa", cases=numbered(2), task=task)
        agent = agents.command({argv}, env=["OPENAI_API_KEY"], reply="text")
        experiment(name="x", sandbox=sandboxes.local(), agent=agent)
        """,
    )
    provider.answer = in_its_format
    first = project.run("--capture", "--cassette", "replies.jsonl", "--concurrency", "1")
    assert (first["model_calls"], first["total_cost_usd"]) == (4, pytest.approx(4 * PRICE))
    assert (first["cost_is_complete"], {seen.headers["authorization"] for seen in provider.seen}) == (
        True,
        {f"Bearer {KEY}"},
    )
    attempt = attempts(project, first)["c1"]
    turn, *calls = attempt["trace"]
    assert [(call["parent_id"], call["output"]) for call in calls] == [(turn["id"], f"reply {n}") for n in (3, 4)]
    environment = attempt["evidence"]["conversation"][0]["data"]["environment"][::-1]
    assert "OPENAI_API_KEY" in environment and KEY not in environment

    project.cli("clean", "--cache", code=0)
    second = project.run("--capture", "--cassette", "replies.jsonl", "--offline", env={"OPENAI_API_KEY": ""})
    assert [result["output"] for result in project.results(second)] == ["reply 1, reply 2", "reply 3, reply 4"]
    assert (second["cache_hits"], len(provider.seen)) == (4, 4)


def test_the_gateway_serves_only_model_calls_of_an_attempt_in_progress(project, provider):
    project.write_eval("""
        import anthropic, httpx2
        tokens = []
        def task(n, ctx):
            env = ctx.model_env
            tokens.append(env["OPENAI_API_KEY"])
            def post(text, path="/chat/completions", token=tokens[-1], **more):
                body = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": text}], **more}
                headers = {"Authorization": f"Bearer {token}"}
                try:
                    reply = httpx2.post(env["OPENAI_BASE_URL"] + path, json=body, headers=headers)
                except httpx2.TransportError:
                    return "broken"
                return f"{reply.status_code} {reply.text[::-1]}"
            if n == 1:
                return [post("late", token=tokens[0]), post("none", token="x"), post("files", path="/files")]
            claude = anthropic.Anthropic(base_url=env["ANTHROPIC_BASE_URL"], api_key=env["ANTHROPIC_API_KEY"])
            messages = [{"role": "user", "content": "hi"}]
            reply = claude.messages.create(model="claude-haiku-4-5", max_tokens=9, messages=messages)
            return [reply.content[0].text, post("echo"), post("dropped", stream=True)]
        evaluate(name="qa", cases=numbered(2), task=task)
    """)
    odd = {
        "echo": refusal(401, f"{KEY} is wrong"),
        "dropped": Answer(events=streamed("a", ends=False).events, drops=True),
    }
    provider.answer = lambda seen: odd.get(seen.said) or in_its_format(seen)
    served, refused = project.results(project.run("--concurrency", "1"))
    text, echoed, dropped = served["output"]
    assert (text, echoed[:3], "[masked] is wrong" in echoed[::-1], dropped) == ("reply 1", "401", True, "broken")
    assert (provider.seen[0].path, provider.seen[0].headers["x-api-key"]) == ("/v1/messages", KEY)
    assert (served["cost_usd"], served["unpriced_call_count"]) == (pytest.approx(0.0035), 1)
    assert ([each[:3] for each in refused["output"]], len(provider.seen)) == (["401", "401", "404"], 3)


def test_a_childs_request_gets_the_custom_headers_and_the_password_of_the_address(project, provider):
    project.write_eval("""
        import httpx2
        def task(n, ctx):
            body = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": "hi"}]}
            url, token = ctx.model_env["OPENAI_BASE_URL"], ctx.model_env["OPENAI_API_KEY"]
            return httpx2.post(f"{url}/chat/completions", json=body, headers={"x-api-key": token}).status_code
        evaluate(name="qa", cases=numbered(1), task=task)
    """)
    project.env["OPENAI_BASE_URL"] = project.env["OPENAI_BASE_URL"].replace("//", "//me:secret@")
    project.env["OPENAI_CUSTOM_HEADERS"] = "X-Team: evals"
    [result] = project.results(project.run())
    [seen] = provider.seen
    assert (result["output"], seen.headers["x-team"]) == (200, "evals")
    assert seen.headers["authorization"] == "Basic bWU6c2VjcmV0"


def test_a_sandbox_that_cannot_reach_the_gateway_is_warned_of(project, provider):
    need("bwrap")
    write_eval(
        project,
        """
        async def task(n, ctx):
            return (await ctx.send("")).text
        evaluate(name="qa", cases=numbered(1), task=task)
        agent = agents.command(["sh", "-c", "echo ${OPENAI_BASE_URL%:*}"])
        for name, network in dict(closed=False, open=True).items():
            experiment(name=name, sandbox=sandboxes.bubblewrap(network=network), agent=agent)
        """,
    )
    closed, opened = (project.run("--capture", "-e", name) for name in ("closed", "open"))
    assert [project.results(run)[0]["output"] for run in (closed, opened)] == ["", "http://127.0.0.1"]
    assert ("are not captured" in closed["warnings"][0], opened["warnings"]) == (True, [])
