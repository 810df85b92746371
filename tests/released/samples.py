"""A project whose hashes, cache and cassette were kept by the first release, and the JSON that it made of its Record.

`python tests/released/samples.py` writes the files beside this one. It was run once, with the first release
installed. They are never replaced, since they stand for what users have.
"""

import json
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

HERE = Path(__file__).parent
RELEASED_RECORD = HERE.parent / "record/released/format-1"

CONDITIONS = """
from contextlib import nullcontext
from evalstand import agents, experiment, sandboxes

def look_up(order: str, fast: bool = False) -> str:
    '''Find an order.'''
    return order

def echo(message, conversation):
    return message

def image_for(case):
    return "busybox"

experiment(name="plain")
experiment(name="model", model="gpt-4o-mini", params={"style": "terse", "n": [1, 2.5, None, {"deep": True}]})
experiment(name="versioned", version=3, env=["REGION"], setup=nullcontext())
experiment(name="function", agent=echo)
experiment(name="chat", model="m", agent=agents.chat(system="Be brief.", tools=[look_up], max_steps=4, temperature=0))
experiment(name="http", agent=agents.http("http://127.0.0.1:9/chat?v=2", headers={"X-Team": "a"}, reply="answer"))
experiment(name="command", agent=agents.command(["cat", "-"], env=["REGION"]), sandbox=sandboxes.local(timeout=5))
experiment(name="bubblewrap", sandbox=sandboxes.bubblewrap(network=True, memory_mb=256))
experiment(name="container", sandbox=sandboxes.container(image_for, options=["--cpus=1"], max_output=1000))
"""

CASES = """
from datetime import date
from decimal import Decimal

cases = [
    Case("text", "é", "x"),
    Case(2, {"b": [1, 2.5], "a": None}, True, {"tier": "gold"}),
    Case("typed", ((1, 2), {3}, date(2024, 3, 1), Decimal("1.10"), b"\\xff", 10**30)),
    {"input": "no id"},
]
evaluate(name="qa", cases=cases, task=lambda given: "x", scorers=[lambda output: True], version="2", env=["REGION"])
"""

CALLS = """
from evalstand import llm

def said(text):
    return [{"role": "user", "content": text}]

async def streamed(text):
    return "|".join([piece async for piece in llm.acall_stream("gpt-4o-mini", said(text))])

async def twice(text):
    return [(await llm.acall("gpt-4o-mini", said(text))).text for _ in range(2)]

TOOL = {"type": "function", "function": {"name": "add", "parameters": {"type": "object", "properties": {}}}}
CALLS = {
    "plain": lambda text: llm.call("gpt-4o-mini", said(text)).text,
    "params": lambda text: llm.call("openai/gpt-4o-mini", said("é"), temperature=0, max_tokens=9, tools=[TOOL]).text,
    "addressed": lambda text: llm.call("openai/own", said(text), api_base=os.environ["OPENAI_BASE_URL"]).text,
    "anthropic": lambda text: llm.call("anthropic/claude-haiku-4-5", said(text)).text,
    "streamed": streamed,
    "twice": twice,
}
evaluate(name="calls", cases=[Case(name, name) for name in CALLS], task=lambda name: CALLS[name](name), repeat=2,
         scorers=[judge(rubric="Is it polite?", choices={"yes": 1, "no": 0})])
"""


def hashes_of(project):
    """The config hash of every Experiment and Eval, and the hash of every case."""
    from evalstand.record.catalog import Catalog
    from evalstand.record.reader import SlotReader

    project.write("experiments.py", CONDITIONS)
    project.write_eval(CASES)
    run_id = project.run("-e", "plain", env={"REGION": "eu"}, code=0)["id"]
    with SlotReader(Catalog.read(project.record)) as reader:
        run = reader.catalog.sealed[run_id]
        cases = {slot.case_id: slot.case_hash.hex() for slot in reader.all_slots(run)}
    return {"configs": run.header.declared, "cases": cases}


def replies_of(project, *options, env=None):
    """The output and the judge's score of each call's case."""
    project.write_eval(CALLS)
    results = project.results(project.run(*options, env=env))
    return [[each["case_id"], each["output"], each["error"], each["mean_score"]] for each in results]


def documents_of(project):
    """What each reading command prints as JSON for the released Record."""
    shutil.copytree(RELEASED_RECORD, project.record)
    run_ids = sorted(path.name for path in RELEASED_RECORD.glob("runs/*"))
    commands = ["history", "show", "show --pool", "export", *(f"show {run_id}" for run_id in run_ids)]
    atlas = [run["id"] for run in project.cli("history", "atlas", "--json").json["runs"]]
    commands += [f"compare {older} {atlas[0]}" for older in atlas[1:]]
    return {command: project.cli(*command.split(), "--json", code=0).json for command in commands}


def _write(scratch):
    from harness import Project
    from provider import KEY, Answer, Provider, streamed

    def answer(seen):
        text = "yes" if "polite" in json.dumps(seen.body) else f"reply {seen.number}"
        if seen.path.endswith("/messages"):
            usage, content = {"input_tokens": 7, "output_tokens": 3}, [{"type": "text", "text": text}]
            message = {"id": "m", "type": "message", "role": "assistant", "model": "claude-haiku-4-5"}
            return Answer(message | {"content": content, "stop_reason": "end_turn", "usage": usage})
        return streamed("one", f"two {seen.number}") if seen.body.get("stream") else text

    provider = Provider()
    provider.answer = answer
    addresses = {"OPENAI_BASE_URL": provider.url, "ANTHROPIC_BASE_URL": provider.root}
    calls = Project(scratch / "calls")
    keys = {"OPENAI_API_KEY": KEY, "ANTHROPIC_API_KEY": KEY}
    replies = replies_of(calls, "--cassette", "cassette.jsonl", env=addresses | keys)
    provider.stop()
    shutil.copy(calls.root / "cassette.jsonl", HERE)
    with closing(sqlite3.connect(calls.root / ".evalstand/cache/replies.sqlite")) as cache:
        (HERE / "cache.sql").write_text("\n".join(cache.iterdump()) + "\n", "utf-8")
    for name, document in {
        "replies": {"addresses": addresses, "replies": replies},
        "hashes": hashes_of(Project(scratch / "hashes")),
    }.items():
        (HERE / f"{name}.json").write_text(json.dumps(document, indent=1) + "\n", "ascii")
    lines = [json.dumps(each) for each in documents_of(Project(scratch / "documents")).items()]
    (HERE / "documents.jsonl").write_text("\n".join(lines) + "\n", "ascii")


if __name__ == "__main__":
    sys.path.insert(0, str(HERE.parent))
    with tempfile.TemporaryDirectory() as folder:
        _write(Path(folder))
