"""The built-in agents: `chat`, `http` and `command`."""

import json
import socket

import pytest
from equipment import attempts, write_eval
from harness import files_of
from provider import PRICE, Answer, completion, refusal

TWO_TURNS = """
async def task(message, ctx):
    await ctx.send("hello")
    return (await ctx.send(message)).text
"""


def calling(*calls):
    asked = [
        {"id": f"id{n}", "type": "function", "function": {"name": name, "arguments": arguments}}
        for n, (name, arguments) in enumerate(calls)
    ]
    return completion(None, tool_calls=asked, finish="tool_calls")


def test_chat_runs_tools_tells_the_model_of_mistakes_and_stops_a_loop(project, provider):
    def answer(seen):
        said = [each["content"] for each in seen.body["messages"] if each["role"] == "user"]
        if said[-1] == "loop":
            return calling(("lookup", '{"order": "A1"}'))
        if said[-1] == "hello" or seen.body["messages"][-1]["role"] == "tool":
            return "done"
        mistakes = [("lookup", '{"order": 17}'), ("lookup", "{oops"), ("lokup", "{}"), ("lookup", '{"order": "B"}')]
        return calling(("lookup", '{"order": "A1"}'), ("whose", ""), *mistakes)

    provider.answer = answer
    write_eval(
        project,
        f'''{TWO_TURNS}
from typing import Annotated, Literal

def lookup(order: Annotated[str, "Its number"], fields: "list[Literal['sum', 'day']] | None" = None):
    """Find an order."""
    return {{"A1": {{"sum": 5}}}}[order]

async def whose(ctx):
    return ctx.case.id

evaluate(name="qa", cases=[Case("a", "refund"), Case("b", "loop")], task=task)
experiment(name="x", model="gpt-4o-mini", agent=agents.chat(system="Be brief.", tools=[lookup, whose], max_steps=3))
''',
    )
    run = project.run()
    worked, looped = attempts(project, run).values()

    last = next(seen.body for seen in provider.seen if seen.said.startswith("Error"))
    assert [each["role"] for each in last["messages"]] == ["system", *["user", "assistant"] * 2, *["tool"] * 6]
    told = [each["content"] for each in last["messages"][5:]]
    assert told[:3] == ['{"sum": 5}', "a", "Error: TypeError: order: 17 is not of type 'string'"]
    assert ["JSON object" in told[3], "Did you mean 'lookup'" in told[4], "KeyError: 'B'" in told[5]] == [True] * 3
    listed = {"type": "array", "items": {"type": "string", "enum": ["sum", "day"]}}
    properties = {
        "order": {"type": "string", "description": "Its number"},
        "fields": {"anyOf": [listed, {"type": "null"}]},
    }
    schema = {"type": "object", "properties": properties, "required": ["order"], "additionalProperties": False}
    assert last["tools"][0]["function"] == {"name": "lookup", "description": "Find an order.", "parameters": schema}

    first, second = worked["evidence"]["conversation"]
    assert (first["tool_calls"], second["text"], second["usage"]["input_tokens"]) == ([], "done", 2000)
    assert second["tool_calls"][0] == {
        "name": "lookup",
        "arguments": {"order": "A1"},
        "result": {"sum": 5},
        "error": None,
    }
    assert "still calling tools after 3 steps" in looped["error"]
    assert len(looped["evidence"]["conversation"][1]["tool_calls"]) == 3
    assert (run["total_cost_usd"], run["warnings"]) == (pytest.approx(len(provider.seen) * PRICE), [])


def test_http_waits_for_a_busy_application_prices_what_it_reports_and_is_never_cached(project, provider):
    def answer(seen):
        times = [each.said for each in provider.seen[: seen.number]].count(seen.said)
        if seen.said == "busy" and times < 3:
            return refusal([429, 503][times - 1], "Later", retry_after=0)
        if seen.said in ("down", "always"):
            return refusal(503, "Down") if seen.said == "down" else refusal(429, "Later", retry_after=0)
        return completion("hello")

    provider.answer = answer
    write_eval(
        project,
        f"""
def reported(answer):
    return Turn("hi", usage={{"model": "claude-haiku-4-5", "input_tokens": 1000, "output_tokens": 500}})
def request(message, conversation):
    return {{"model": "m", "messages": conversation.messages}}
async def task(message, ctx):
    return (await ctx.send(message)).text
evaluate(name="qa", cases=[Case(each, each) for each in ["busy", "down", "always"]], task=task)
for name, reply in dict(path="choices.0.message.content", reported=reported).items():
    experiment(name=name, agent=agents.http("{provider.url}/chat/completions", request=request, reply=reply))
""",
    )
    busy, down, always = project.results(project.run("-e", "path", "--capture"))
    assert (busy["output"], busy["cost_usd"]) == ("hello", pytest.approx(PRICE))
    assert [node["name"][:9] for node in busy["traces"]] == ["turn", "wait: 429", "wait: 503", "agent"]
    assert ("HTTP 503" in down["error"], "HTTP 429" in always["error"], len(provider.seen)) == (True, True, 3 + 1 + 7)
    run = project.run("-e", "reported", "-k", "busy", "--capture")
    assert (run["total_cost_usd"], len(provider.seen)) == (pytest.approx(0.0035), 12)


def test_http_shapes_requests_picks_replies_and_records_no_credential(project, provider):
    def answer(seen):
        said, everything = seen.body["q"], f"{seen.headers} {seen.path}"
        return {
            "500": Answer({"trace": everything}, 500),
            "moved": Answer({}, 307, {"location": f"{provider.root}/elsewhere"}),
            "other": Answer({"outptu": []}),
            "dropped": Answer({"output": [{"text": "half"}]}, drops=True),
        }.get(said, Answer({"output": [{"text": everything}]}, headers={"set-cookie": f"visit={seen.body['id']}"}))

    provider.answer = answer
    address = provider.root.replace("//", "//me:the-password-1@") + "/agent?token=the-token-2"
    write_eval(
        project,
        f"""{TWO_TURNS}
evaluate(name="qa", cases=[Case(each, each) for each in ["ok", "500", "moved", "other", "dropped"]], task=task)
experiment(name="x", agent=agents.http(
    {address!r},
    request=lambda message, conversation: {{"q": message, "id": conversation.id}},
    reply="output.0.text",
    headers={{"X-Api-Key": "the-key-333"}},
))
""",
    )
    run = project.run()
    found = attempts(project, run)

    [seen] = [each for each in provider.seen if each.body["q"] == "ok"]
    assert (seen.path, seen.headers["x-api-key"]) == ("/agent?token=the-token-2", "the-key-333")
    assert seen.headers["cookie"] == f"visit={seen.body['id']}"
    assert (len({each.body["id"] for each in provider.seen}), len(provider.seen)) == (5, 10)
    assert "[masked X-Api-Key]" in found["ok"]["output"]
    assert found["500"]["error"].startswith(f"RuntimeError: {provider.root}/agent answered HTTP 500.")
    assert [turn["message"] for turn in found["500"]["evidence"]["conversation"]] == ["hello", "500"]
    assert "Redirects are not followed" in found["moved"]["error"]
    assert "Did you mean 'outptu'?" in found["other"]["error"]
    assert "closed before the answer had ended" in found["dropped"]["error"]
    assert (run["total_cost_usd"], run["cost_is_complete"]) == (None, False)
    written = b"".join(files_of(project.root / ".evalstand").values())
    secrets = ["the-password-1", "the-token-2", "the-key-333", seen.headers["authorization"].split()[1]]
    assert [secret for secret in secrets if secret.encode() in written] == []


def test_http_says_when_the_application_is_down_or_silent(project):
    with socket.socket() as down, socket.create_server(("127.0.0.1", 0)) as silent:
        down.bind(("127.0.0.1", 0))
        write_eval(
            project,
            f"""{TWO_TURNS}
evaluate(name="qa", cases=numbered(1), task=task)
for port in {[each.getsockname()[1] for each in (down, silent)]}:
    experiment(name=str(port), agent=agents.http(f"http://127.0.0.1:{{port}}", timeout=0.2))
""",
        )
        errors = [attempts(project, run)["c0"]["error"] for run in project.cli("run", "--json").json["runs"]]
    assert ["Is the application running?" in errors[0], "was silent for 0.2 s" in errors[1]] == [True, True]


def test_command_gets_whole_arguments_and_named_variables_and_its_secrets_are_masked(project):
    project.write(
        "agent.py",
        """
        import json, os, sys
        if sys.argv[1] == "fail":
            sys.exit("it broke")
        key = os.environ["AGENT_KEY"]
        open("config", "w").write(key + "\\n")
        print("x" * (2**15 - 20) + key + "x" * 2**16, file=sys.stderr)
        print(json.dumps({"text": json.dumps([*sys.argv[1:], "OTHER" in os.environ]), "key": key}))
        """,
    )
    write_eval(
        project,
        f"""{TWO_TURNS}
evaluate(name="qa", cases=[Case("a", "$(id); {{model}}"), Case("b", "fail")], task=task, fixtures=["agent.py"])
agent = agents.command(["python", "agent.py", "{{message}}", "{{model}}"], env=["AGENT_KEY"], reply="text")
experiment(name="x", model="m1", agent=agent, sandbox=sandboxes.local())
experiment(name="piped", agent=agents.command(["tr", "a-z", "A-Z"]), sandbox=sandboxes.local())
""",
    )
    assert "passes on AGENT_KEY, which is not set" in project.cli("run", code=2).err
    run, piped = project.cli("run", "--json", env={"AGENT_KEY": "first-line-1\nsecond-line-2", "OTHER": "1"}).json[
        "runs"
    ]
    worked, failed = attempts(project, run).values()

    assert json.loads(worked["output"]) == ["$(id); {model}", "m1", False]
    assert [(each["turn"], each["truncated"]) for each in worked["evidence"]["commands"]] == [(0, True), (1, True)]
    assert worked["evidence"]["diff"]["files"][0]["patch"] == "@@ -0,0 +1 @@\n+[masked AGENT_KEY]\n"
    assert failed["error"] == "RuntimeError: python exited with 1. it broke"
    assert attempts(project, piped)["b"]["output"] == "FAIL"
    assert b"first-line" not in b"".join(files_of(project.root / ".evalstand").values())
