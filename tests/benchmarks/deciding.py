"""What --until-decided saves on GSM8K's four systems, and how often it tells equal systems apart."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from random import Random
from statistics import median

from measuring import COMMAND, in_turn, measure

from evalstand.results.race import CaseValue, Race

SEEDS = int(os.environ.get("SEEDS", 40))
TRIALS = int(os.environ.get("TRIALS", 400))
EVAL = """
import asyncio, os
from evalstand import dataset, evaluate, experiment
from evalstand.scorers import last_number

async def replay(question, ctx):
    await asyncio.sleep(float(os.environ.get("REPLY_SECONDS", 0)))
    return ctx.case.metadata[ctx.model]["solution"]

cases = dataset("solutions.jsonl", input="question", expected="ground_truth")
evaluate(name="gsm8k", cases=cases, task=replay, scorers=[last_number])
for model in ("6b_finetuning", "6b_verification", "175b_finetuning", "175b_verification"):
    experiment(name=model, model=model)
"""


def time_to_decision(folder, reply_seconds=0.1):
    """The four at once, eight cases of each in flight, as if every reply took so long. Each round has another seed."""
    seeds = iter(range(SEEDS))

    def run(*words):
        return measure([COMMAND, "run", "-q", "--no-store", "--parallel", *words], folder, REPLY_SECONDS=reply_seconds)

    decided, whole = in_turn(lambda: run("--until-decided", "--seed", str(next(seeds))), run, rounds=3)
    share = decided.wall / whole.wall
    print(f"Wall time to the decision, against every case: {decided.wall:.3g} / {whole.wall:.3g} s = {share:.2f}")


def gsm8k(solutions):
    attempts, found = [], 0
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "pyproject.toml").touch()
        Path(folder, "gsm8k_eval.py").write_text(EVAL)
        shutil.copy(solutions, Path(folder, "solutions.jsonl"))
        for seed in range(SEEDS):
            command = [COMMAND, "run", "--until-decided", "--seed", str(seed), "--no-store", "--json"]
            runs = json.loads(subprocess.run(command, cwd=folder, capture_output=True).stdout)["runs"]
            attempts.append(sum(run["result_count"] for run in runs))
            found += runs[-1]["by_eval"]["gsm8k"]["decision"]["outcome"] == "best"
        time_to_decision(folder)
    over = sum(count > 0.15 * 5276 for count in attempts)
    print(f"GSM8K: the best is found with {found} of {SEEDS} seeds. Attempts of 5,276: seed 0 {attempts[0]},")
    print(f"  median {median(attempts):.0f}, most {max(attempts)}; {over} seeds are over the target of 15%")


def verdict(random):
    value = float(random.random() < 0.6)
    return CaseValue(value, value, has_verdict=True)


def value(random):
    return CaseValue(None, random.random())


def with_faults(random):
    """One in ten crashes, and one in ten has a broken scorer."""
    fault = random.random()
    return CaseValue(0, 0) if fault < 0.1 else CaseValue() if fault < 0.2 else verdict(random)


def false_decisions(draw, sides):
    count = 0
    for seed in range(TRIALS):
        random, race = Random(seed), Race(sides)
        race.values.update({side: [draw(random) for _ in range(1000)] for side in sides})
        race.advance((), race.comparisons)
        count += bool(race.rulings)
    print(f"{len(sides)} equal systems, 1,000 cases, {draw.__name__}: {count / TRIALS:.1%} of {TRIALS} (target 5%)")


if __name__ == "__main__":
    if not (shared := os.environ.get("EVALSTAND_SHARED")):
        sys.exit("Set EVALSTAND_SHARED to the folder that holds data/gsm8k/.")
    gsm8k(Path(shared, "data/gsm8k/example_model_solutions.jsonl"))
    for draw, sides in [(verdict, "ab"), (value, "ab"), (with_faults, "ab"), (verdict, "abcd")]:
        false_decisions(draw, sides)
