"""How `run` ends: the winner, the change since the last Run, the cost, and the command to type next."""

import re

MATRIX = """
from evalstand import llm
async def task(n, ctx):
    if not n:
        await llm.acall("gpt-4o-mini", [{"role": "user", "content": ctx.model}])
    return n if n < int(os.environ.get(ctx.model, ctx.params["skill"])) else "no idea"
evaluate(name="qa", cases=numbered(40), task=task, scorers=[exact], repeat=2)
for name, skill in zip("ABCDEF", (10, 10, 38, 20, 20, 5)):
    experiment(name=name, model=name, params={"skill": skill})
"""


def row(text, name):
    return next(line for line in text.splitlines() if line.startswith(f"{name} / qa "))


def test_a_matrix_ends_briefly_and_points_at_the_run_that_matters(project, provider):
    project.write_eval(MATRIX)
    first = project.cli("run", "--json", code=1)
    ids = {run["name"]: run["id"] for run in first.json["runs"]}
    summary = [line for line in first.err.splitlines() if line and not line.endswith(" to run")]
    assert len(summary) <= 12, first.err
    winner = "On qa, C ranks first of 6. Its lead over D is more than chance (p < 0.001)."
    assert f"{winner} Spent $0.0054 on 12 model calls." in summary
    assert f"Every case:  evalstand show {ids['C']}" in summary
    [failure] = [line for line in summary if line.startswith("✗")]
    assert "exact" in failure

    second = project.cli("run", "--json", code=1, env={"A": "27", "D": "8"})
    new_ids = {run["name"]: run["id"] for run in second.json["runs"]}
    assert row(second.err, "A").endswith("better: 17 fixed, 0 broken")
    assert row(second.err, "B").endswith("no change")
    assert row(second.err, "D").endswith("worse: 0 fixed, 12 broken")
    assert f"evalstand compare {ids['D']} {new_ids['D']}" in second.err
    assert f"evalstand show {new_ids['D']}" in second.err

    latest = project.cli("show", "latest", code=0).out
    assert set(re.findall(r"run-\w+", latest)) >= set(new_ids.values())
    assert "C ranks first of 6" in latest
    assert "shows no change from" in project.cli("compare", "B", code=0).out

    gated = project.cli("run", "-e", "[BC]", "--baseline", "B", code=0).out
    assert [row(gated, name).endswith("no change") for name in "BC"] == [True, True]


def test_a_failure_names_its_scorer_and_a_repeated_case_appears_once(project):
    project.write_eval("""
        def polite(output):
            return output != 1
        evaluate(name="qa", cases=numbered(3), task=lambda n: n, scorers=[exact, polite], repeat=3)
    """)
    text = project.cli("run", code=1).out
    assert (text.count("✗ fail"), re.findall(r"  scorer +(\w+)", text)) == (1, ["polite"])
    assert "Since the last Run" not in text
    assert "no change" in project.cli("run", code=1).out


def test_no_change_is_not_said_over_a_scorer_that_moved_or_cases_that_were_not_compared(project):
    project.write_eval("""
        later = "LATER" in os.environ
        def recall(output):
            return 0.1 if later else 0.9
        evaluate(name="fell", cases=numbered(4), task=int, scorers=[exact, recall])
        evaluate(name="grew", cases=numbered(4 if later else 1), task=int, scorers=[exact])
    """)
    project.cli("run", code=0)
    said = " ".join(project.cli("run", env={"LATER": "1"}, code=0).out.split())
    assert "recall 0.900 to 0.100" in said and "no change (1 of 4 compared)" in said
