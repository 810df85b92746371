"""What is labelled of an agent, whose last words may say little of its work."""

import csv


def test_agents_that_say_the_same_but_change_different_files_are_labelled_apart(project):
    project.write_eval("""
        from evalstand import sandboxes

        async def task(n, ctx):
            await ctx.sandbox.run(["sh", "-c", f"echo {ctx.model} > work.txt"])
            return "Done."

        evaluate(name="qa", cases=numbered(1), task=task, scorers=[lambda output: True])
        for name in ("sound", "broken"):
            experiment(name=name, model=name, sandbox=sandboxes.local())
    """)
    project.cli("run", code=0)
    project.cli("review", "--out", "sheet.csv", code=0)
    with (project.root / "sheet.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert sorted(row["output"].split()[-1] for row in rows) == ["+broken", "+sound"]
