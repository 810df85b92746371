"""Only what an edit touched is stale. durability/test_any_edit.py holds the other half: all that it touched is."""

import sqlite3
from contextlib import closing

import pytest
from harness import wait_until

from evalstand.record.stored import StoredRun

STYLES = ("plain", "strict", "kind")
VARIANTS = "from evalstand import experiment\nfor style in %r:\n    experiment(name=style, params={'style': style})"


def stale(project):
    """The files that make each Eval of each Experiment stale, for those that are."""
    return {
        f"{experiment['name']} {name}": figures["stale_because"]
        for experiment in project.cli("show", "--json", code=0).json["experiments"]
        for name, figures in experiment["by_eval"].items()
        if figures["stale"]
    }


def to_execute(project, *words, **options):
    evals = project.cli("run", "--dry", "--resume", "--json", *words, code=0, **options).json["evals"]
    return {f"{each['experiment']} {each['eval']}" for each in evals if each["to_execute"]}


def write_prompts(project):
    project.write("prompts/plain.txt", "Answer the {question}.\n")
    project.write("prompts/strict.txt", "Answer the {question}.\nBe strict about it.\n")
    project.write("prompts/kind.txt", "Answer the {question}.\nBe kind about it.\n")


def test_a_prompt_that_a_task_reads_counts_only_where_it_is_read_unless_it_is_memoised(project):
    write_prompts(project)
    project.write("experiments.py", VARIANTS % (STYLES,))
    project.write("app.py", "def load(name):\n    return open(f'prompts/{name}.txt').read()")
    tasks = {
        # All of its Attempts start together, so only its code can show that it keeps nothing.
        "helper": (2, "import app\nasync def task(n, ctx):\n    return app.load(ctx.params['style']) and n"),
        "choice": (1, "def task(n, ctx):\n    if ctx.params['style'] == 'strict':\n        open('prompts/strict.txt')"),
        # Its code may keep something, so only its Attempts can show that it does not.
        "loop": (20, "def task(n, ctx):\n    for name in STYLE(ctx):\n        open(f'prompts/{name}.txt')"),
        "memo": (2, "import functools\nload = functools.cache(lambda name: open(f'prompts/{name}.txt'))\n"
                    "task = lambda n, ctx: load(ctx.params['style'])"),
        "none": (2, "import app\ntask = lambda n: n"),
    }  # fmt: skip
    for name, (count, code) in tasks.items():
        code += "\nSTYLE = lambda ctx: [ctx.params['style']]"
        declaration = f"evaluate(name={name!r}, cases=numbered({count}), task=task, scorers=[lambda output: True])"
        project.write_eval(f"{code}\n{declaration}", f"{name}_eval.py")
    project.cli("run", code=0)
    project.write("prompts/strict.txt", "Be stricter.")
    touched = {"strict helper", "strict choice", "strict loop", "strict memo", "kind memo"}
    assert stale(project) == {pair: ["prompts/strict.txt"] for pair in touched}
    assert to_execute(project) == touched
    project.cli("run", "--resume", code=0)
    assert stale(project) == {}


@pytest.mark.parametrize(
    "params",
    [
        "{'prompt': text(style), 'temperature': 0.2}",
        "{'prompt': 'First this. ' + text(style).format(question='question'), 'style': style}",
        "json.loads(Path(f'prompts/{style}.json').read_text())",
    ],
    ids=["whole", "as a template", "as JSON"],
)
def test_a_file_that_is_read_into_params_counts_for_the_experiments_that_hold_it(project, params):
    write_prompts(project)
    for style in STYLES:
        project.write(f"prompts/{style}.json", f'{{"prompt": "Answer.\\nBe {style}.", "brief": true}}')
    project.write("app.py", "MODEL = None\ndef answer(n):\n    return n")
    project.write(
        "experiments.py",
        f"""
        import json, app
        from pathlib import Path
        from evalstand import experiment

        def text(style):
            return Path(f"prompts/{{style}}.txt").read_text()

        for style in {STYLES}:
            experiment(name=style, model=app.MODEL, params={params})
        """,
    )
    project.write_eval("import app\nevaluate(name='qa', cases=numbered(1), task=app.answer, scorers=[exact])")
    project.cli("run", code=0)
    file = "prompts/strict.json" if "json" in params else "prompts/strict.txt"
    project.write(file, '{"prompt": "Be stricter."}' if "json" in params else "Be stricter.")
    assert stale(project) == {"strict qa": [file]}
    assert to_execute(project) == {"strict qa"}
    project.cli("run", "-e", "plain", code=0)
    assert stale(project) == {"strict qa": [file]}


def test_a_module_and_what_it_loads_count_for_the_evals_and_agents_that_reach_them(project):
    for name in ("billing", "search"):
        project.write(f"{name}.txt", "one")
        project.write(f"{name}.py", f"PROMPT = open('{name}.txt').read()\nanswer = lambda n: n")
        project.write(f"{name[0]}_agent.py", "def reply(message, conversation):\n    return message")
        declaration = f"evaluate(name='{name}', cases=numbered(1), task={name}.answer, scorers=[exact])"
        project.write_eval(f"import {name}\n{declaration}", f"{name}_eval.py")
    project.write("patches.py", "")
    project.write(
        "experiments.py",
        """
        import b_agent, s_agent, patches
        from evalstand import experiment
        experiment(name="one", agent=b_agent.reply)
        experiment(name="two", agent=s_agent.reply)
        """,
    )
    project.cli("run", code=0)
    for file in ("billing.txt", "search.py", "s_agent.py", "patches.py"):
        project.write(file, (project.root / file).read_text() + "\n# edited")
    assert stale(project) == {
        "one billing": ["billing.txt", "patches.py"],
        "one search": ["patches.py", "search.py"],
        "two billing": ["billing.txt", "patches.py", "s_agent.py"],
        "two search": ["patches.py", "s_agent.py", "search.py"],
    }


def test_what_a_setup_reads_counts_for_its_experiment_and_for_a_later_one_that_does_not_replace_it(project):
    write_prompts(project)
    project.write("app.py", "PROMPT = None")
    project.write(
        "experiments.py",
        """
        import app, contextlib, functools
        from evalstand import experiment

        @contextlib.contextmanager
        def use(style):
            app.PROMPT = open(f"prompts/{style}.txt").read()
            yield

        for style in ("plain", "strict", "kind"):
            experiment(name=style, setup=functools.partial(use, style))
        experiment(name="leftover")
        """,
    )
    project.write_eval("import app\nevaluate(name='qa', cases=numbered(1), task=lambda n: n, scorers=[exact])")
    project.cli("run", code=0)
    project.write("prompts/strict.txt", "Be stricter.")
    assert stale(project).keys() == {"strict qa", "leftover qa"}


def test_a_killed_run_depends_on_all_that_it_might_have_been_served_from_a_memo(project):
    project.write("prompt.txt", "one")
    project.write("experiments.py", VARIANTS % (("first", "second"),))
    project.write_eval(
        """
        import functools
        prompt = functools.cache(lambda: open("prompt.txt").read())

        def task(n, ctx):
            if (ctx.params["style"], n) == ("second", 1):
                Path("../stuck").touch()
                time.sleep(60)
            return prompt() and n

        evaluate(name="qa", cases=numbered(2), task=task, scorers=[exact])
        """
    )
    process = project.start("run", "--concurrency", 1)
    wait_until((project.root.parent / "stuck").exists)
    project.stop_processes()
    assert process.returncode
    assert to_execute(project, "-k", "c0") == set()
    project.write("prompt.txt", "two")
    assert to_execute(project, "-k", "c0") == {"first qa", "second qa"}


def test_a_rescore_is_current_after_an_edit_to_what_only_scorers_read(project):
    for name in ("loaded", "called", "memoised", "both", "template"):
        project.write(f"{name}.txt", f"Grade the {name} answer well.")
    project.write_eval(
        """
        import functools, jinja2
        TEXT = Path("template.txt").read_text()
        TEMPLATE = jinja2.Template(TEXT)
        LOADED, BOTH = Path("loaded.txt").read_text(), Path("both.txt").read_text()
        PROMPT = f"Mind the rubric: {BOTH}"
        memoised = functools.cache(lambda: Path("memoised.txt").read_text())

        def task(n):
            return PROMPT and TEMPLATE.render() and n

        def graded(output):
            return bool(LOADED + BOTH + TEXT + Path("called.txt").read_text() + memoised())

        evaluate(name="qa", cases=numbered(2), task=task, scorers=[graded])
        """
    )
    project.run()
    project.run("--resume")  # which takes over whose each source is
    for name in ("loaded", "called", "memoised"):
        project.write(f"{name}.txt", f"Grade the {name} answer harshly.")
    assert stale(project) == {"qa qa": ["called.txt", "loaded.txt", "memoised.txt"]}
    project.cli("rescore", "latest", code=0)
    assert stale(project) == {}
    project.write("both.txt", "Grade the answer of the task too.")
    project.write("template.txt", "Grade the answer of the task too.")
    project.write("called.txt", "Again.")
    assert stale(project) == {"qa qa": ["both.txt", "called.txt", "template.txt"]}
    project.cli("rescore", "latest", code=0)
    assert stale(project) == {"qa qa": ["both.txt", "template.txt"]}


def test_an_edit_to_a_named_variable_in_dot_env_is_stale_and_one_to_another_is_not(project):
    project.write_eval("evaluate(name='qa', cases=numbered(1), task=int, scorers=[exact], env=['REGION', 'TIER'])")
    project.write(".env", "REGION=eu\nOTHER=1")
    project.run()
    for text, changed in [
        ("REGION='eu'\nOTHER=2", None),
        ("REGION=us", ["REGION in .env"]),
        ("REGION=eu\nTIER=gold", ["TIER in .env"]),
    ]:
        project.write(".env", text)
        assert stale(project).get("qa qa") == changed
    (project.root / ".env").unlink()  # as in a clone that only builds the report
    assert stale(project) == {}


def test_another_address_is_not_carried_from_but_is_no_concern_of_reports_or_offline_runs(project, provider):
    ask = "from evalstand import llm\ntask = lambda n: llm.call({!r}, [{{'role': 'user', 'content': 'Hi'}}]) and n\n"
    for name, code in {"asks": ask.format("gpt-4o-mini"), "silent": "task = int\n"}.items():
        declaration = f"evaluate(name={name!r}, cases=numbered(1), task=task, scorers=[exact])"
        project.write_eval(code + declaration, f"{name}_eval.py")
    project.cli("run", code=0)
    assert to_execute(project, env={"ANTHROPIC_BASE_URL": provider.url}) == set()
    project.env["OPENAI_BASE_URL"] = f"{provider.root}/other/v1"
    assert stale(project) == {}
    assert "OPENAI_BASE_URL changed" in project.cli("run", "--dry", code=0).out
    assert [run["carried"] for run in project.cli("run", "--resume", "--offline", "--json").json["runs"]] == [1, 1]
    assert to_execute(project) == {"asks asks"}


def test_what_the_command_and_its_tasks_write_spoils_nothing_and_hides_no_edit(project):
    project.write("prompt.txt", "one")
    project.write("count.log", "")
    project.write("scratch/solution.py", "")
    with closing(sqlite3.connect(project.root / "log.db")) as log:
        log.execute("create table log (n)")
    project.write_eval(
        """
        import glob, importlib.metadata, runpy, sqlite3, tempfile
        list(importlib.metadata.distributions())

        async def task(n):
            glob.glob("*.txt"), list(Path().glob("*.txt")), os.listdir(), open("prompt.txt", "r+").read()
            with open("count.log", "a+") as file, sqlite3.connect("log.db") as log:
                file.write("x")
                log.execute("pragma synchronous = off")
                log.execute("insert into log values (1)")
            with tempfile.TemporaryDirectory() as folder, tempfile.NamedTemporaryFile(suffix=".py") as file:
                for path in (Path(folder, "made.py"), Path(file.name), Path("scratch/solution.py")):
                    path.write_text(f"X = {n}")
                    assert runpy.run_path(str(path))["X"] == n
            return n

        evaluate(name="qa", cases=numbered(20), task=task, scorers=[exact])
        """
    )
    run = project.run("--junit", "out/j.xml", code=0, afresh=True)
    assert (stale(project), to_execute(project)) == ({}, set())
    # A file that grows with each case is not hashed again for each.
    frames = [body for _, body in StoredRun.open(project.record / "runs" / run["id"]).frames("sources", [])]
    assert [sum(name in body for body in frames) for name in (b"log.db", b"count.log")] == [2, 2]
    assert ".zip" not in project.cli("run", "--dry", code=0).out
    project.write("prompt.txt", "two")
    project.write("notes.md", "")
    assert stale(project) == {"qa qa": ["./", "prompt.txt"]}
    project.write("more.txt", "")
    assert stale(project) == {"qa qa": ["*.txt", "./", "prompt.txt"]}
