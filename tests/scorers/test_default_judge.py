"""Which model judges when a scorer names none, and what becomes of the verdicts of the earlier default."""

import json

EVAL = """
evaluate(name="qa", cases=numbered({cases}), task=lambda n: n, scorers=[factuality(threshold=1, temperature=0{more})])
"""


def judges(project, run):
    return [result["scores"][0]["metadata"]["judge_model"] for result in project.results(run)]


def test_the_setting_chooses_the_judge_and_a_new_judge_is_a_change(project, provider):
    provider.script("Verdict: C")
    project.write_eval(EVAL.format(cases=1, more=""))
    first = project.run(code=0)
    assert judges(project, first) == ["gpt-6-luna"]
    assert provider.seen[0].body["reasoning_effort"] == "none"  # or it would refuse the temperature

    project.write("pyproject.toml", '[tool.evalstand]\njudge_model = "openai/house"')
    second = project.run("--resume", code=0)
    assert judges(project, second) == ["openai/house"]
    assert provider.seen[1].body.keys() == {"model", "messages", "temperature"}

    compared = project.cli("compare", first["id"], second["id"], "--json").json["by_eval"]["qa"]
    assert compared["changed_judges"] == [{"scorer": "factuality", "a": ["gpt-6-luna"], "b": ["house"]}]
    said = "The judge changed, so a difference may be the judge's: factuality from gpt-6-luna to house."
    for words in (("compare", first["id"], second["id"]), ("run", "--baseline", first["id"])):
        assert said in " ".join(project.cli(*words).out.split())
    assert "The judge changed" not in project.cli("compare", second["id"], "latest").out


def test_a_cassette_of_the_earlier_default_still_replays(project, provider):
    provider.script("Verdict: C")
    project.write_eval(EVAL.format(cases=2, more=", model='gpt-4o-mini'"))  # the request of the first release
    project.run("--cassette", "replies.jsonl", "--no-cache", "--repeat", 2, code=0)

    project.write_eval(EVAL.format(cases=2, more=""))
    done = project.cli("run", "--cassette", "replies.jsonl", "--offline", "--repeat", 2, code=0)
    [warning] = project.cli("history", "--json").json["runs"][0]["warnings"]
    assert "the earlier default judge" in warning
    assert warning in done.text
    assert (judges(project, "latest"), len(provider.seen)) == (["gpt-4o-mini"] * 4, 4)

    project.write_eval(EVAL.format(cases=3, more=""))
    assert judges(project, project.run("--cassette", "replies.jsonl")) == ["gpt-4o-mini"] * 2 + ["gpt-6-luna"]

    project.run("--cassette", "replies.jsonl", "--no-cache")
    assert judges(project, project.run("--cassette", "replies.jsonl", "--offline")) == ["gpt-6-luna"] * 3
    lines = (project.root / "replies.jsonl").read_text().splitlines()
    assert [json.loads(line)["model"] for line in lines] == ["gpt-4o-mini"] * 4 + ["gpt-6-luna"] * 3
