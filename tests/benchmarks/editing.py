"""What one edit costs in a matrix: the results that go stale, and those that `--resume` executes again."""

import json
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from measuring import COMMAND

EVAL = """
import app
from evalstand import evaluate
from evalstand.scorers import exact

def task(n, ctx):
    return app.answer(n, {prompt})

cases = [{{"id": n, "input": n, "expected": n}} for n in range({cases})]
evaluate(name="{name}", cases=cases, task=task, scorers=[exact])
"""
APP = "def load(name):\n    return open(f'prompts/{name}.txt').read()\n\ndef answer(n, prompt):\n    return n\n"
EXPERIMENTS = "import app\nfrom evalstand import experiment\nfor name in {}:\n    experiment(name=name, params={})"


def edit_one_prompt(label, *, evals, experiments, cases, prompt, params, edited):
    with TemporaryDirectory() as folder:
        root = Path(folder)

        def document(*words):
            return json.loads(subprocess.run([COMMAND, *words, "--json"], cwd=root, capture_output=True).stdout)

        eval_names, experiment_names = [f"e{n}" for n in range(evals)], [f"x{n}" for n in range(experiments)]
        (root / "prompts").mkdir()
        (root / "pyproject.toml").touch()
        (root / "app.py").write_text(APP)
        (root / "experiments.py").write_text(EXPERIMENTS.format(experiment_names, params))
        for name in eval_names + experiment_names:
            (root / f"prompts/{name}.txt").write_text(f"Answer in the manner of {name}.\n")
        for name in eval_names:
            (root / f"{name}_eval.py").write_text(EVAL.format(name=name, cases=cases, prompt=prompt.format(name)))
        document("run")
        (root / f"prompts/{edited}.txt").write_text("Answer otherwise.\n")
        shown = [each for experiment in document("show")["experiments"] for each in experiment["by_eval"].values()]
        executed = sum(run["expected"] - run["carried"] for run in document("run", "--resume")["runs"])
        touched = cases * (experiments if edited in eval_names else evals)
        stale = sum(each["stale"] for each in shown)
        print(f"{label}: {stale} of {len(shown)} stale; {executed:,} executed again, where {touched:,} were touched")


if __name__ == "__main__":
    variants = {"evals": 1, "experiments": 6, "cases": 40, "edited": "x1"}
    edit_one_prompt(
        "6 variants, read by the task", prompt="app.load(ctx.params['a'])", params="{'a': name}", **variants
    )
    edit_one_prompt(
        "6 variants, read into params", prompt="ctx.params['a']", params="{'a': app.load(name)}", **variants
    )
    matrix = {"evals": 30, "experiments": 8, "cases": 100, "edited": "e7"}
    edit_one_prompt("30 Evals × 8 Experiments", prompt="app.load('{}')", params="{}", **matrix)
