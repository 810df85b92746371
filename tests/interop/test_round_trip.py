"""Our own export comes back as it was, and production logs become a regression set."""

import json

import pytest

EVALS = """
    def answer(given):
        if given == "boom":
            raise ValueError("no")
        return given

    def half(output):
        if output == 4:
            return Score.skip("half")
        return 1 / 0 if output == "4" else 0.5

    cases = [
        Case("number", 4, 4, {"level": 1, "tags": ["a"]}),
        Case("text", "4", "", {"level": "1"}),
        Case("formula", "=1+1", None),
        Case("data", {"a": [True]}, '["b"]'),
        Case("crash", "boom", True),
    ]
    evaluate(name="qa", cases=cases, task=answer, scorers=[exact, half], repeat=2, columns={"kind": lambda r: "k"})
"""
SAME = ("eval", "case_id", "repeat_index", "status", "input", "expected", "output", "metadata", "error", "columns")


def essentials(result):
    scores = [(each["scorer_name"], each["value"], each["passed"], each["error"]) for each in result["scores"]]
    return [result[name] for name in SAME], scores


@pytest.mark.parametrize("file", ["out.csv", "out.jsonl"])
def test_an_export_comes_back_with_no_flag_and_pairs(project, file):
    project.write_eval(EVALS)
    run = project.run()
    project.cli("export", "latest", "--out", file, code=0)
    [back] = project.cli("import", file, "--json", code=0).json["runs"]
    assert (back["name"], back["cost_is_complete"]) == ("qa", True)
    assert list(map(essentials, project.results(back))) == list(map(essentials, project.results(run)))

    flags = ["--id", "case_id", "--repeat", "repeat_index", "--verdict", "passed.exact", "--eval", "qa"]
    [flagged] = project.cli("import", file, *flags, "--json", code=0).json["runs"]
    for other in (back, flagged):
        compared = project.cli("compare", run["id"], other["id"], "--json").json["by_eval"]["qa"]
        assert (compared["edited"], compared["only_a"]) == ([], [])


def test_logs_are_scored_and_their_failures_become_cases(project):
    project.write_eval("""
        def polite(output):
            return "please" in output

        evaluate(name="support", cases=dataset("regressions.jsonl"), task=lambda q: "please", scorers=[polite])
    """)
    project.write(
        "logs.csv",
        "input,output,error,cost_usd,plan\nq1,please wait,,0.5,a\nq2,no,,0.25,b\nq2,never,,0.25,b\nq3,,Timeout,0,a\n",
    )
    assert "rescore RUN --eval NAME" in project.cli("import", "logs.csv", "--metadata", "plan", code=0).err
    assert "--eval" in project.cli("rescore", "latest", code=2).err
    [scored] = project.cli("rescore", "latest", "--eval", "support", "--json", code=1).json["runs"]
    assert (scored["name"], scored["uncached_cost_usd"], scored["total_cost_usd"]) == ("logs", 1, 0)
    current = project.cli("export", "--json").json["rows"]
    assert [(row["status"], row["stale"]) for row in current] == [
        (each, False) for each in ("pass", "fail", "fail", "error")
    ]

    file = project.write("regressions.jsonl", '{"id": "mine", "input": "q3", "expected": "corrected"}')
    export = ("export", scored["id"], "--status", "fail,error", "--as-cases", file.name)
    assert "Added 1 case to regressions.jsonl. It had 1 already." in project.cli(*export, code=0).out
    assert "Added 0 cases" in project.cli(*export, code=0).out
    assert [json.loads(line)["input"] for line in file.read_text().splitlines()] == ["q3", "q2"]
    assert [(each["status"], each["metadata"]) for each in project.results(project.run())] == [
        ("pass", {}),
        ("pass", {"plan": "b"}),
    ]

    assert "for imported Runs" in project.cli("rescore", "latest", "--eval", "support", code=2).err
    assert "'fail'" in project.cli("export", "--status", "failed", code=2).err
    assert "End the name in .jsonl" in project.cli("export", "--as-cases", "logs.csv", code=2).err
    project.write("other.jsonl", '{"question": "q"}\n')
    assert "has no 'input'" in project.cli("export", "--as-cases", "other.jsonl", code=2).err
