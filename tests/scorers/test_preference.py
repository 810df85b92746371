"""`scorers.preference`: both orders, a rival Experiment through a bad week, labels of pairs, and LLMBar."""

import csv
import json
import re

import pytest

from evalstand.base.errors import UsageError
from evalstand.results.agreement import reasoning_in
from evalstand.scorers import preference

# Each Experiment answers from a file of its own. `new` is declared first, and must still run after its rival.
EVAL = """
    import json
    def answer(n, ctx):
        return json.loads(Path(ctx.params["file"]).read_text())[n].format(repeat=ctx.repeat)
    better = preference(against="base", rubric="More stars.", model="gpt-4o-mini")
    evaluate(name="qa", cases=numbered(8), task=answer, scorers=[better])
    experiment(name="new", params={"file": "new.json"})
    experiment(name="base", params={"file": "base.json"})
"""


def blocks(seen):
    """What the judge was shown, by title."""
    return {title: text for _, title, text in re.findall(r"<(data-\w+) ([^>]+)>\n(.*?)\n</\1>", seen.said, re.DOTALL)}


def by_stars(seen):
    """Prefers more stars, and of equals whichever comes first."""
    shown = blocks(seen)
    return f"Counted.\nVerdict: {'B' if shown['output B'].count('*') > shown['output A'].count('*') else 'A'}"


@pytest.fixture
def judge(provider):
    provider.answer = by_stars
    return provider


def answers(project, **by_experiment):
    for name, outputs in by_experiment.items():
        project.write(f"{name}.json", json.dumps(outputs))


def runs(project, *words):
    return {run["name"]: run for run in project.cli("run", "--json", *words).json["runs"]}


def scores(project, run):
    return [result["scores"][0] for result in project.results(run)]


def stale_because(project):
    return {each["name"]: each["stale_because"] for each in project.cli("show", "--json").json["experiments"]}


def test_a_rival_goes_first_and_its_output_is_part_of_the_identity(project, judge):
    project.write_eval(EVAL)
    answers(project, new=["**"] * 6 + ["same", "x"], base=["*"] * 6 + ["same", "long"])
    assert "has no results yet. Run it too: evalstand run -e base -e new" in project.cli("run", "-e", "new", code=2).err
    first = runs(project, "--parallel")
    figures = first["new"]["by_scorer"]["preference"]
    assert (figures["mean"], figures["against"], figures["verdict"]) == (7 / 8, "base", "better")
    assert figures["position_consistency"] == pytest.approx(6 / 7)
    assert [(figures[name]["count"], figures[name]["of"]) for name in ("first_won", "longer_won")] == [
        (8, 14),
        (13, 14),
    ]
    assert first["base"]["by_scorer"]["preference"]["mean"] == 0.5
    assert reasoning_in(project.results(first["base"])[0], None) == ""  # after a label, it would name the rival
    assert len(judge.seen) == 14  # nothing is asked of equal outputs, or of the rival against itself
    shown = " ".join(project.cli("show").out.split())
    assert "is better than base: a win rate of 87.5%" in shown
    assert "first won 8 of 14 verdicts" in shown
    assert "review --sample 30 --scorer preference" in shown

    gated = project.cli("run", "--resume", "--gate", "preference>=0.6", "--json", code=0).json["runs"]
    assert {run["name"]: (run["carried"], run["gates"][0]["met"]) for run in gated} == {
        "new": (8, True),
        "base": (8, None),  # the rival only ties with itself
    }
    runs(project, "-e", "base")  # the same outputs again change nothing
    assert stale_because(project) == {"base": [], "new": []}

    answers(project, base=["***"] + ["*"] * 5 + ["same", "long"])
    assert "which are stale: base.json changed" in project.cli("run", "-e", "new", code=2).err
    runs(project, "-e", "base")
    assert stale_because(project) == {"base": [], "new": ["the outputs of base"]}
    assert "execute 1, the output of base changed: c0" in project.cli("run", "--dry", "--resume").out
    rescored = project.cli("rescore", first["new"]["id"], "--json").json["runs"][0]
    assert rescored["by_scorer"]["preference"]["mean"] == 6 / 8
    assert stale_because(project) == {"base": [], "new": []}

    answers(project, base=["***"] * 2 + ["*"] * 4 + ["same", "long"])
    runs(project, "-e", "base")
    resumed = runs(project, "--resume", "-e", "new")["new"]
    assert (resumed["carried"], resumed["by_scorer"]["preference"]["mean"]) == (7, 5 / 8)


def test_what_a_rival_lacks_is_unmeasured_and_repeats_are_paired(project, judge):
    project.write_eval(EVAL)
    answers(project, new=["*"] * 8, base=["r{repeat}", None, *["x"] * 6])
    runs(project, "-e", "base", "--limit", 2, "--repeat", 2)
    given = scores(project, runs(project, "-e", "new", "--limit", 3, "--repeat", 3)["new"])
    assert [score["metadata"]["rival_output"] for score in given[:3]] == ["r0", "r1", "r0"]
    assert {score["error"] for score in given[3:]} == {
        "base has no output for this case: it crashed, or did not run it."
    }

    judge.answer = lambda seen: "Verdict: A" if blocks(seen)["output A"] == "*" else "Both are fine."
    [score] = scores(project, runs(project, "-k", "c7")["new"])
    assert score["value"] is None
    assert "did not choose exactly one of A, B, tie" in score["error"]


def test_two_rivals_meet_once_and_objects_are_shown_alike(project, judge):
    project.write_eval("""
        from dataclasses import dataclass
        @dataclass
        class Reply:
            text: str
        def versus(name):
            return preference(against=name, rubric="Stars.", name=f"vs_{name}", model="gpt-4o-mini")
        evaluate(name="qa", cases=numbered(1), task=lambda n, ctx: Reply(ctx.params["text"]),
                 scorers=[versus("a"), versus("b")])
        for name, text in {"c": "**", "b": "***", "a": "*"}.items():
            experiment(name=name, params={"text": text})
    """)
    means = {name: [each["mean"] for each in run["by_scorer"].values()] for name, run in runs(project).items()}
    assert means == {"a": [0.5, None], "b": [1, 0.5], "c": [1, 0]}
    assert {tuple(json.loads(blocks(seen)["output B"])) for seen in judge.seen} == {("text",)}
    assert stale_because(project) == {"a": [], "b": [], "c": []}


def test_a_gate_on_the_win_rate_does_not_fail_the_rival_for_its_cases(project, judge):
    project.write_eval(EVAL.replace("[better]", "[better, exact]"))
    answers(project, new=["**"] * 8, base=["*"] * 8)
    project.cli("run", "--gate", "preference>=0.6", code=0)


def test_mistakes_are_named(project, judge):
    project.write_eval(EVAL.replace('against="base"', 'against="bsae"'))
    assert "'base'" in project.cli("run", code=2).err
    with pytest.raises(UsageError, match="an Experiment's name or a function"):
        preference(against=3, rubric="x")
    with pytest.raises(UsageError, match="--gate"):
        preference(against="base", rubric="x", threshold=0.5)


def fill_in(project, choose, *words):
    """Write a sheet, give each row the label that `choose` returns, and store them. Return the rows and the Evals."""
    project.cli("review", "--out", "sheet.csv", *words, code=0)
    path = project.root / "sheet.csv"
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = [row | {"label": choose(row)} for row in csv.DictReader(file)]
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return rows, project.cli("review", "--from", "sheet.csv", "--json", *words, code=0).json["evals"]


def counts(agreement):
    return [agreement[name] for name in ("true_pass", "false_pass", "false_fail", "true_fail")]


def test_pairs_are_labelled_blind_and_a_label_ends_with_either_output(project, judge):
    project.write_eval(EVAL)
    answers(
        project, new=["good**"] * 4 + ["bad**", "bad", "good", "a"], base=["bad*"] * 4 + ["good*", "good*", "bad", "b"]
    )
    runs(project)

    def choose(row):
        return "Tie " if len(row["output_a"]) == 1 else "a" if "good" in row["output_a"] else "Output B"

    rows, [new] = fill_in(project, choose, "--scorer", "preference", "--by", "a model")
    assert {row["output_a"] for row in rows} >= {"good**", "bad*"}  # neither side is always first
    assert not {"new", "base"} & {text for row in rows for text in row.values()}
    agreement = new["by_scorer"]["preference"]["agreement"]
    assert (counts(agreement), agreement["unsure"]) == ([4, 1, 1, 1], 1)  # the judge's tie on c6 is a miss
    assert "ungated" in project.cli("run", "--resume", "--gate", "kappa(preference)>=0.3", code=0).out
    project.cli("review", "--out", "sheet.csv", "--scorer", "preference", "--by", "a model", code=0)
    assert {line.split(",")[5] for line in (project.root / "sheet.csv").read_text().splitlines()[1:]} == {
        "A",
        "B",
        "tie",
    }
    bare = project.write("bare.csv", f"key,label\n{rows[0]['key']},pass\n")  # it does not say which output passes
    assert "'pass' is no label. Write A, B or tie" in project.cli("review", "--from", bare, code=2).err
    tagged = project.write("bare.csv", f"key,label,tags\n{rows[0]['key']},{rows[0]['label']},new tag\n")
    assert "holds what is not stored" in project.cli("review", "--out", tagged, code=2).err
    legacy = project.write("bare.csv", f"key,label,note\n{rows[0]['key']},A,café\n".encode("cp1252"))
    assert project.cli("review", "--from", legacy, code=2).err.split()[-5:] == ["Save", "the", "file", "as", "UTF-8."]

    answers(project, base=["other"] * 4 + ["good*", "good*", "bad", "b"])
    assert counts(runs(project)["new"]["by_scorer"]["preference"]["agreement"]) == [0, 1, 1, 1]


def test_replaying_llmbar_gives_the_published_figures(project, judge, shared):
    """The labels are those of LLMBar's authors, and the choices those that they recorded of two models."""
    rows = [json.loads(line) for line in (shared / "data/llmbar/natural.jsonl").read_text("utf-8").splitlines()]
    recorded = {}
    for row in rows:
        for first, second in ((1, 2), (2, 1)):
            for model in ("gpt-4", "chatgpt"):
                choice = "A" if row[model][f"shown_{first}_first"] == first else "B"
                recorded[model, row["input"], row[f"output_{first}"], row[f"output_{second}"]] = choice

    def replay(seen):
        shown = blocks(seen)
        pair = json.loads(shown["output"]) if "output" in shown else [shown["output A"], shown["output B"]]
        return f"Verdict: {recorded[seen.body['model'], shown['input'], *pair]}"

    judge.answer = replay
    project.write("rows.json", json.dumps(rows))
    project.write_eval("""
        import json
        ROWS = {str(n): row for n, row in enumerate(json.loads(Path("rows.json").read_text()))}
        CASES, MODELS = [Case(id=n, input=row["input"]) for n, row in ROWS.items()], ("gpt-4", "chatgpt")
        def better(text, ctx):
            return ROWS[ctx.case.id][f"output_{ROWS[ctx.case.id]['label']}"]
        def worse(case):
            return ROWS[case.id][f"output_{3 - ROWS[case.id]['label']}"]
        def both(text, ctx):
            return [ROWS[ctx.case.id]["output_1"], ROWS[ctx.case.id]["output_2"]]
        evaluate(name="both-orders", cases=CASES, task=better, scorers=[
            preference(against=worse, rubric="Follow the instruction.", model=f"openai/{m}", name=m) for m in MODELS])
        evaluate(name="one-order", cases=CASES, task=both, scorers=[
            judge(rubric="Which is better?", choices={"A": 1, "B": 0}, threshold=1, model=f"openai/{m}", name=m)
            for m in MODELS])
    """)
    by_scorer = runs(project)["both-orders"]["by_scorer"]
    found = {name: (each["mean"], each["position_consistency"], each["first_won"]) for name, each in by_scorer.items()}
    assert found == {
        "gpt-4": (0.955, 0.95, {"rate": 0.505, "count": 101, "of": 200}),
        "chatgpt": (0.815, 0.71, {"rate": 0.605, "count": 121, "of": 200}),
    }
    for model, table, kappa in (("gpt-4", [40, 3, 2, 55], 0.8977), ("chatgpt", [37, 15, 5, 43], 0.6025)):
        words = ("--eval", "one-order", "--scorer", model, "--by", "LLMBar")
        _, [summary] = fill_in(
            project, lambda row: "pass" if rows[int(row["case_id"])]["label"] == 1 else "fail", *words
        )
        agreement = summary["by_scorer"][model]["agreement"]
        assert (counts(agreement), round(agreement["kappa"], 4)) == (table, kappa)
