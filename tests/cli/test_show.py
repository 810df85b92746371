"""`show` and `history` in a pipe."""

import json

import pytest


@pytest.fixture
def run(varied):
    return varied.cli("show", "latest", "-e", "big", "--json").json


def test_a_run_lists_every_case_and_obeys_no_control_code(varied, run):
    text = varied.cli("show", run["id"], "--full", code=0).out
    assert all(result["locator"] in text for result in run["results"])
    assert "\x1b" not in text
    assert "<think>a</think> [/INST] \\x1b[2J" in text
    assert "system: SECRET-system" in text


def test_an_attempt_shows_its_error_with_the_users_frames(varied, run):
    [locator] = [each["locator"] for each in run["results"] if each["case_id"] == "c7"]
    text = varied.cli("show", locator, code=0).out
    assert "KeyError: 'SECRET-error 7'" in text
    assert "qa_eval.py" in text
    assert "executed no Attempt" in varied.cli("show", f"{locator}999", code=2).err


@pytest.mark.parametrize("columns", [80, 120])
def test_the_overview_fits_the_screen_and_has_the_figures_of_the_json(varied, run, columns):
    text = varied.cli("show", env={"COLUMNS": str(columns)}, code=0).out
    assert max(map(len, text.splitlines())) <= columns
    assert f"{run['by_eval']['qa']['headline']['pass_rate']['value']:.1%}" in text
    assert "worse" in text


def test_long_names_and_what_changed_survive_a_narrow_screen(project):
    project.write_eval("""
        def task(n, ctx):
            return n if n < int(Path("limit.txt").read_text()) + len(ctx.model) else -1
        evaluate(name="qa", cases=numbered(12), task=task, scorers=[exact, lambda output: 0.5])
        for style in ("terse", "polite"):
            experiment(name=f"a-long-model-name-{style}", model=style)
    """)
    for limit in "12":
        project.write("limit.txt", limit)
        project.cli("run", "-m", f"try {limit}", code=1)
    overview, history = (project.cli(word, env={"COLUMNS": "80"}, code=0).out for word in ("show", "history"))
    assert max(map(len, (overview + history).splitlines())) <= 80
    assert "2  a-long-model-name-terse " in overview
    assert history.count("a-long-model-name-polite") == history.count("limit.txt") == 2
    project.cli("build", code=0)
    assert "exact%3Afail" in (project.site / "index.html").read_text("utf-8")  # a scorer's figure leads to its cases


def test_history_lists_the_newest_first_and_narrows_by_name(varied, run):
    listed = varied.cli("history", "big", "-n", "1", code=0).out
    assert listed.count(run["id"]) == 2  # once for each Eval
    assert "small" not in listed
    assert "1 older" in listed
    assert "Did you mean 'big'?" in varied.cli("history", "bigg").err


def test_a_huge_output_is_kept_whole_and_shortened_with_a_mark(project):
    project.write_eval('evaluate(name="qa", cases=numbered(1), task=lambda n: "x" * 5_000_000, scorers=[exact])')
    [result] = project.results(project.run())
    assert len(result["output"]) == 5_000_000
    assert "[4,996,000 more characters]" in project.cli("show", result["locator"]).out
    project.cli("build", code=0)
    [details] = project.site.glob("runs/*/details-*.js")
    assert "x" * 4_999_000 in details.read_text("utf-8")


def test_previous_is_the_same_run_in_the_record_and_in_a_built_report(project):
    project.write_eval('evaluate(name="qa", cases=numbered(8), task=lambda n: n, scorers=[exact])')
    runs = [project.run("--shard", shard)["id"] for shard in ("1/2", "2/2", "1/2", "2/2")]
    project.cli("build", "--out", "report", code=0)
    for words in ([], ["--site", "report"]):
        assert project.cli("show", "previous", "--json", *words, code=0).json["id"] == runs[1]


def test_export_and_show_take_a_glob_for_an_experiment(project):
    project.write_eval("""
        for name in ("qa", "quiz", "maths"):
            evaluate(name=name, cases=numbered(1), task=lambda n: n, scorers=[exact])
    """)
    project.cli("run", code=0)
    rows = project.cli("export", "-e", "q*", "--format", "jsonl", code=0).out.splitlines()
    assert sorted(json.loads(row)["experiment"] for row in rows) == ["qa", "quiz"]
    current = project.cli("show", "-e", "q*", "--json", code=0).json
    assert sorted(each["name"] for each in current["experiments"]) == ["qa", "quiz"]
    assert project.cli("show", "latest", "-e", "qu*", "--json", code=0).json["name"] == "quiz"
    project.cli("build", "--out", "report", code=0)
    assert len(project.cli("show", "latest", "--site", "report", "--json", code=0).json["experiments"]) == 3
