"""Inputs that have broken other eval tools, followed from the user's file to the screen."""

import asyncio

import pytest
from browsing import loaded, walk
from provider import Answer, streamed
from varied import HOSTILE

from evalstand import llm
from evalstand.authoring.scope import Scope, current_scope
from evalstand.record.payloads import calls_among, usage_of

FROM_A_FILE = """
evaluate(name="qa", cases=dataset({!r}, input="input"), task=lambda text: Path("ran").touch() or text, scorers=[exact])
"""
CELLS = ["02134", "1.10", "NA", "9007199254740993"]


@pytest.mark.parametrize(
    ("name", "content", "parts"),
    [
        ("t.csv", "input\na\nb\nCafé\n".encode("cp1252"), ["t.csv line 4", "Save the file as UTF-8"]),
        ("t.csv", b"input,expected\na,a\nb,b\nc,c,c\n", ["t.csv line 4", "Put double quotes"]),
        ("t.jsonl", b'{"input": 1}\n' * 3 + b"{oops\n", ["t.jsonl line 4", "one whole object on each line"]),
        ("t.csv", b"inptu,expected\na,a\n", ["t.csv line 2", "Did you mean 'inptu'"]),
    ],
    ids=["windows-1252", "too many cells", "not json", "missing column"],
)
def test_a_fault_in_a_dataset_is_exit_2_before_any_task_runs(project, name, content, parts):
    project.write(name, content)
    project.write_eval(FROM_A_FILE.format(name))
    message = project.cli("run", code=2).err
    assert [part for part in parts if part not in message] == [], message
    assert not (project.root / "ran").exists()


def test_a_stream_that_drops_leaves_the_cost_unknown(provider):
    async def attempt():
        current_scope.set(scope := Scope(0))
        with pytest.raises(llm.LLMError, match="broke off"):
            async for _ in llm.acall_stream("gpt-4o-mini", [{"role": "user", "content": "q"}]):
                pass
        return usage_of(scope.nodes, calls_among(scope.nodes), 0)

    provider.script(Answer(events=streamed("Hel", ends=False).events, drops=True))
    usage = asyncio.run(attempt())
    assert (usage["unpriced_calls"], "cost_usd" in usage) == (1, False)


def test_cells_stay_as_typed_in_the_browser(project, tab):
    project.write("t.csv", "input,expected\n" + "".join(f"{cell},{cell}\n" for cell in [*CELLS, "x" * 2**20]))
    project.write_eval(FROM_A_FILE.format("t.csv"))
    run = project.run(code=0)
    assert [each["output"] for each in project.results(run)] == [*CELLS, "x" * 2**20]
    project.cli("build", code=0)
    tab.goto((project.site / "runs" / run["id"] / "index.html").as_uri())
    loaded(tab)
    rows = [row.split() for row in tab.locator("#cases tbody tr").all_inner_texts()]
    assert [row.count(cell) for row, cell in zip(rows, CELLS, strict=False)] == [3] * 4


def test_hostile_text_as_an_evals_name_a_case_id_and_an_error_stays_text(project, tab):
    project.write_eval(f"""
        def task(text):
            raise ValueError(text)
        evaluate(name={HOSTILE!r}, cases=[Case({HOSTILE!r}, {HOSTILE!r})], task=task, scorers=[exact])
    """)
    spelled = HOSTILE.replace("\x1b", "\\x1b")
    for words in (["run"], ["show"], ["show", "latest", "--full"], ["history"]):
        text = project.cli(*words, env={"COLUMNS": "1000"}).text
        assert (spelled in text, "\x1b" in text) == (True, False), text
    project.cli("build", code=0)
    pages = [each for each in walk(tab, (project.site / "index.html").as_uri()) if each.endswith(".html")]
    for page in pages:
        tab.goto(f"{page}#case=0")
        loaded(tab)
        assert tab.locator("b, think, img, a[href^=javascript]").count() == 0
    tab.goto(f"{next(each for each in pages if '/runs/' in each)}#case=0")
    assert spelled in tab.inner_text("h1")
    assert spelled in tab.inner_text("#attempt h2")
    assert f"ValueError: {spelled}" in tab.inner_text("#attempt")


def test_names_that_are_enum_members_and_numpy_figures_are_recorded_as_plain_values(project):
    project.write_eval("""
        import enum, numpy
        Name, Count = enum.StrEnum("Name", "qa judge size x"), enum.IntEnum("Count", "one two")
        def judge(output):
            return Score(Name.judge, numpy.float32(0.5), numpy.True_)
        evaluate(name=Name.qa, description=Name.qa, cases=numbered(1), task=str, scorers=[judge], repeat=Count.two,
                 columns={Name.size: lambda result: 1}, threshold={Name.judge: 0.1})
        experiment(name=Name.x, model=Name.x, description=Name.x, concurrency=Count.two)
    """)
    run = project.run(code=0)
    assert (run["mean_scores_by_scorer"], run["expected"], run["damaged"]) == ({"judge": 0.5}, 2, {})
    project.cli("check", code=0)
