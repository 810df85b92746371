"""`ctx.send`: any function is an agent, each Attempt has its own conversation, and a bad agent spoils only its own."""

import shutil

import pytest
from equipment import attempts, write_eval
from harness import REPOSITORY

from evalstand import agents, evaluate, experiment, sandboxes
from evalstand.agents import ToolCall, Turn
from evalstand.base.errors import UsageError


def test_one_eval_runs_against_sync_and_async_agents_with_a_conversation_for_each_attempt(project):
    write_eval(
        project,
        """
        def plain(message, conversation):
            conversation.state["n"] = conversation.state.get("n", 0) + 1
            return f"{conversation.state['n']}: {[each['content'] for each in conversation.messages]}"

        async def awaited(message, conversation):
            await asyncio.sleep(0.01)
            return Turn(plain(message, conversation), usage={"input_tokens": 10, "cost_usd": 0.25})

        async def task(n, ctx):
            await ctx.send(f"a{n}")
            return (await ctx.send("b")).text

        evaluate(name="qa", cases=numbered(2), task=task)
        evaluate(name="deaf", cases=numbered(1), task=str)
        experiment(name="plain", evals="qa", agent=plain)
        experiment(name="awaited", evals="qa", agent=awaited)
        experiment(name="unused", evals="deaf", agent=plain)
        """,
    )
    plain, awaited, unused = project.cli("run", "--json").json["runs"]
    for run in (plain, awaited):
        outputs = [each["output"] for each in attempts(project, run).values()]
        assert outputs == [f"""2: ['a{n}', "1: ['a{n}']", 'b']""" for n in range(2)]
    assert (plain["total_cost_usd"], awaited["total_cost_usd"], awaited["warnings"]) == (None, 1.0, [])
    assert "no task called ctx.send" in unused["warnings"][0]


def test_an_agent_that_raises_hangs_or_returns_the_wrong_type_is_an_error_with_the_conversation_kept(project):
    write_eval(
        project,
        """
        def agent(message, conversation):
            if message == "raises":
                raise KeyError("order")
            if message == "exits":
                sys.exit(3)
            if message == "hangs":
                time.sleep(1000)
            return {"answer": 1} if message == "dict" else "fine"

        async def task(message, ctx):
            ctx.check((await ctx.send("hello")).text == "fine", "greets")
            return (await ctx.send(message)).text

        evaluate(name="qa", cases=[Case(each, each) for each in ["raises", "exits", "hangs", "dict", "ok"]], task=task)
        experiment(name="x", agent=agent, timeout=0.5)
        """,
    )
    found = attempts(project, project.run(code=1))
    assert found.pop("ok")["status"] == "pass"
    assert {name: each["error"].partition(".")[0] for name, each in found.items()} == {
        "raises": "KeyError: 'order'",
        "exits": "SystemExit: 3",
        "hangs": "TimeoutError: the task did not finish within 0",
        "dict": "UsageError: The agent returned {'answer': 1}",
    }
    for name, each in found.items():
        first, second = each["evidence"]["conversation"]
        assert (first["text"], first["error"], second["message"], second["text"]) == ("fine", None, name, None)
        assert second["error"]
        assert [list(row[:3]) for row in each["evidence"]["checks"]] == [["greets", 1.0, True]]


def test_what_the_experiment_lacks_is_named(project):
    write_eval(
        project,
        """
        async def task(n, ctx):
            return await ctx.send("hi") if n == 0 else ctx.sandbox if n == 1 else ctx.fixtures["db"]
        evaluate(name="qa", cases=numbered(3), task=task)
        """,
    )
    errors = [each["error"] for each in attempts(project, project.run()).values()]
    assert ["agent=" in errors[0], "sandbox=" in errors[1], "no context manager 'db'" in errors[2]] == [True] * 3


def test_a_turn_says_whether_how_often_and_in_what_order_tools_were_called():
    in_openais_format = {"id": "1", "function": {"name": "refund", "arguments": '{"order": "A17", "sum": 5}'}}
    turn = Turn(tool_calls=[ToolCall("lookup", {"order": "A1"}), {"name": "lookup"}, in_openais_format])

    assert turn.called("refund", order="A17")
    assert not any([turn.called("refund", order="A1"), turn.called("refund", note=None), turn.called("cancel")])
    assert (turn.count("lookup"), turn.count("lookup", order="A1")) == (2, 1)
    assert turn.called_in_order("lookup", "lookup", "refund")
    assert not any([turn.called_in_order("refund", "lookup"), turn.called_in_order("refund", "refund")])


@pytest.mark.parametrize(
    ("declare", "words"),
    [
        (lambda: experiment(name="x", agent="gpt-4o"), "agent must be a function of (message, conversation)"),
        (lambda: experiment(name="x", agent=lambda message: ""), "not <lambda>(message)"),
        (lambda: experiment(name="x", agent=agents.chat), "agent=chat(...)"),
        (lambda: experiment(name="x", sandbox=sandboxes.local), "sandbox=local(...)"),
        (lambda: experiment(name="x", sandbox="docker"), "sandbox must be a function of (case)"),
        (lambda: sandboxes.bubblewrap(memory_mb="2g"), "memory_mb must be a whole number"),
        (lambda: agents.chat(model="m"), "experiment(model='m'"),
        (lambda: agents.chat(tools=[lambda: 1]), "a function with a name"),
        (lambda: agents.chat(tools=[len, len]), "by its own name"),
        (lambda: agents.command("claude -p"), "No shell reads it"),
        (lambda: agents.command(["sh", "-c", "echo {message}"]), "only as a whole argument"),
        (lambda: agents.http("localhost:80/?key=hidden"), "unlike 'localhost:80/'."),
        (lambda: agents.http("http://127.0.0.1", headers={"X-Key": None}), "'X-Key' is not text"),
        (lambda: evaluate(name="x", cases=[], task=str, fixtures=[7]), "must be a path, a context manager"),
        (lambda: evaluate(name="x", cases=[], task=str, fixtures={"../x": "a"}), "a path inside the sandbox"),
        (lambda: Turn({"a": 1}), "Other values go in data="),
        (lambda: Turn(usage={"input_token": 1}), "Did you mean 'input_tokens'"),
        (lambda: Turn(tool_calls=[{"name": "f", "args": {}}]), 'as "arguments"'),
        (lambda: Turn(tool_calls=[]).called(len), "Name the tool with text"),
    ],
)
def test_a_mistake_in_a_declaration_says_what_to_write(declare, words):
    with pytest.raises(UsageError) as raised:
        declare()
    assert words in str(raised.value)


def test_the_examples_agent_runs_offline(project):
    ignored = shutil.ignore_patterns(".evalstand", "report")
    shutil.copytree(REPOSITORY / "site-example", project.root, ignore=ignored, dirs_exist_ok=True)
    found = attempts(project, project.run("-e", "clerk", code=0))
    assert {name for name, each in found.items() if each["status"] != "pass"} == {"two-orders", "yes-but-no"}
    calls = [call["name"] for turn in found["damaged"]["evidence"]["conversation"] for call in turn["tool_calls"]]
    assert calls == ["lookup_order", "refund"]
