"""The examples of the README and of docs/, as they are printed there."""

import json
import re
import shlex
import sys
import textwrap

import click
import pytest
from harness import REPOSITORY
from provider import Answer

from evalstand.cli import _evalstand

PAGES = {path.stem: path for path in [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]}

# What a fragment leaves to the reader.
GIVEN = """
import os, sqlite3, tempfile
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace as Thing
from evalstand import *
from evalstand.scorers import exact

cases = tickets = [Case("one", "I was charged twice.", "billing", metadata={"level": 1, "tags": ["a"], "tone": "calm"})]
answer = route = lambda text: "billing"
ask, quote = (lambda text, ctx: ctx.fixtures["database"].execute("select 1").fetchone()), (lambda text: "1.0")
SCHEMA, os.environ["APP_TOKEN"] = "create table t (a)", "token"
start_index = lambda: Thing(stop=print)

def giving(value):
    async def give(*_, **__):
        return value
    return give

search, write = giving(["a passage"]), giving("billing")
my_app = Thing(run=giving(Thing(text="billing", steps=[Thing(tool="refund", args={}, output=1)])))
"""
ROUTING = "evaluate(name='routing', cases=cases, task={task}, scorers=[exact])"
IN_A_TASK = """
async def task(text, ctx):
    turn = await ctx.send(text)
{indented}
    return "billing"
experiment(name="e", agent=lambda message, conversation: agents.Turn("", tool_calls=[]))
""" + ROUTING.format(task="task")


def then(task="route", more=""):
    return "{code}\n" + ROUTING.format(task=task) + f"\n{more}"


# By a text that only that example holds: the eval file around it. The others are whole eval files.
AROUND = {
    "agents.user(": "cases, refunded = [Case('one', dict(order='A17'))], lambda output: True\n{code}\n"
    "experiment(name='e', agent=lambda message, conversation: 'Done.')",
    "def worst_length": "{code}",
    "agents.http(": then(),
    "/opt/coder": "experiment = dict\n" + then(),  # it is built, but the program is the reader's
    '"asks first"': IN_A_TASK,
    "connection.executescript": "{code}",
    'dataset("tickets.csv"': "{code}",
    'dataset("gsm8k.jsonl"': "cases = {code}\n" + ROUTING.format(task="route"),
    "await search(question)": then("answer"),
    "for style, prompt in": then(),
    "setup=search_index": then(),
    'metrics=["macro_f1"': "{code}",
    "def is_brief": "cases = [Case('one', 'price', '1.0')]\n{code}",
}
# Programs, by a text that only they hold, with something that each prints.
SCRIPTS = {"asyncio.run(show())": "1500 tokens", "pandas.DataFrame": "routing", "struct.unpack_from": "0 pass one"}
SCRIPTS |= {"evalstand.run(capitals": "0.5 ['pass', 'fail']"}
# The eval file that the pages' commands work on.
FOR_COMMANDS = """
from evalstand.tracing import record_call

def priced(text):
    record_call(name="route", model="gpt-6-luna", input_tokens=1, output_tokens=1, cost_usd=0.001)
    return "billing"

cases[0].metadata["tier"] = "critical"
evaluate(name="routing", cases=cases, task=priced, scorers=[exact])
evaluate(name="support", cases=cases, task=priced, scorers=[lambda output: True])
experiment(name="gpt-6-luna")
"""
# Commands that need the reader's own files or ids, or that do not end. They are only parsed.
NOT_RUN = ("logs/*.eval", "@3f2a9c", "view --open", "--cluster tcp:", "review --sample")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", PAGES[page].read_text("utf-8"), re.MULTILINE | re.DOTALL)


def reply(seen):
    if seen.path.endswith("/responses"):
        return in_responses_format(seen)
    if seen.path.endswith("/messages"):
        message = {"id": "m", "type": "message", "role": "assistant", "model": seen.body["model"]}
        content = {"content": [{"type": "text", "text": "billing"}], "stop_reason": "end_turn"}
        return Answer(message | content | {"usage": {"input_tokens": 1, "output_tokens": 1}})
    if seen.body.get("response_format"):
        return json.dumps({"team": "billing"})
    asked = json.dumps(seen.body["messages"])
    return f"Verdict: {next((each for each in ('polite', 'supported') if each in asked), 'A')}"


def in_responses_format(seen):
    """A call of the first tool if one is required, and otherwise text."""
    item = {"type": "message", "content": [{"type": "output_text", "text": "billing"}]}
    if seen.body.get("tool_choice") == "required":
        item = {"type": "function_call", "call_id": "t1", "name": seen.body["tools"][0]["name"], "arguments": "{}"}
    usage = {"input_tokens": 1000, "output_tokens": 500}
    body = {"model": seen.body["model"], "status": "completed", "output": [item], "usage": usage}
    return (
        Answer(events=[{"type": "response.completed", "response": body}]) if seen.body.get("stream") else Answer(body)
    )


@pytest.fixture
def reader(project, provider):
    provider.answer = reply
    project.write("tickets.csv", "text,team\nI was charged twice.,billing\n")
    project.write("helpdesk.py", GIVEN + "route_ticket, assistant = route, my_app")
    project.write("gsm8k.jsonl", json.dumps({"question": "1 + 1", "answer": "#### 2"}))
    return project


@pytest.mark.parametrize(
    "code",
    [
        pytest.param(code, id=f"{page}-{at}")
        for page in PAGES
        for at, code in enumerate(blocks(page, "python"), 1)
        if page != "tutorial"  # its steps build on each other, so test_tutorial.py follows it
    ],
)
def test_a_python_example_runs(reader, code):
    printed = next((said for mark, said in SCRIPTS.items() if mark in code), None)
    if printed or "def pages(" in code:
        reader.write("routing_eval.py", GIVEN + ROUTING.format(task="route"))
        run, script = reader.run(), reader.write("example.py", code)
        if printed:
            done = reader.finish(reader.start(script, reader.record / "runs" / run["id"], program=[sys.executable]))
            assert printed in done.out
        else:
            assert "100.0%" in reader.cli("show", "--report", script, "--page", "answers", code=0).out
        return
    around = next((text for mark, text in AROUND.items() if mark in code), None)
    whole = code if around is None else GIVEN + around.format(code=code, indented=textwrap.indent(code, "    "))
    reader.write("example_eval.py", whole)
    done = reader.cli("run", "--json")
    assert done.code in (0, 1), done.text
    for run in done.json["runs"]:
        assert run["counts"]["error"] == run["with_broken_scorer"] == 0, done.text
        assert run["result_count"] == run["expected"] > 0


def commands(page):
    lines = (shlex.split(line, comments=True) for code in blocks(page, "sh") for line in code.splitlines())
    found = [words[1:] for words in lines if words[:1] == ["evalstand"]]
    return [words[: next((at for at, word in enumerate(words) if word in (">", ">>")), None)] for words in found]


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)])
def test_the_commands_of_a_page_run_in_their_order(origin, page):
    clone = origin.clone()
    clone.write("routing_eval.py", GIVEN + FOR_COMMANDS)
    clone.write("logs.jsonl", json.dumps({"question": "Where is my parcel?", "answer": "shipping"}))
    clone.write("promptfoo-results.json", (REPOSITORY / "tests/interop/samples/promptfoo.json").read_bytes())
    clone.write("by_tone.py", *blocks("custom-reports", "python"))
    clone.write("results.csv", *blocks("import-export", "csv"))
    clone.commit_and_push()
    clone.cli("run", code=0)
    for words in commands(page):
        if any(mark in " ".join(words) for mark in NOT_RUN):
            command = _evalstand.get_command(click.Context(_evalstand), words[0])
            command.make_parser(click.Context(command)).parse_args(words[1:])
        else:
            clone.cli(*words, *["--yes"] * (words == ["publish"]), code=0)


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_to_a_file_and_a_heading(page):
    text = re.sub(r"```.*?```|`[^`\n]*`", "", PAGES[page].read_text("utf-8"), flags=re.DOTALL)
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", text):
        name, _, anchor = link.partition("#")
        target = PAGES[page].parent / name if name else PAGES[page]
        assert target.exists(), link
        headings = re.findall("^#+ (.*)", target.read_text("utf-8"), re.MULTILINE) if anchor else [""]
        assert anchor in {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}, link
    assert page == "README" or f"docs/{page}.md" in PAGES["README"].read_text("utf-8")


@pytest.mark.parametrize("sample", ["promptfoo.json", "inspect.json"])
def test_an_eval_of_the_exported_cases_is_paired_with_the_imported_results(project, sample):
    """The way that docs/how-to.md gives for moving from another tool."""
    imported = project.cli("import", REPOSITORY / "tests/interop/samples" / sample, "--json", code=0).json["runs"][0]
    project.cli("export", "--as-cases", "cases.jsonl", code=0)
    [name] = imported["by_eval"]
    project.write_eval(f"evaluate(name={name!r}, cases=dataset('cases.jsonl'), task=str, scorers=[exact])")
    run = project.run()
    compared = project.cli("compare", imported["id"], run["id"], "--json", code=0).json
    assert compared["by_eval"][name]["shared_cases"] == run["expected"] > 0
