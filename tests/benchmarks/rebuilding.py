"""rebuilding.py [WORK...]: what a build costs after a day's small changes, against a clean build of the same Record.

Each work is measured with `--compact`, at its size and at a tenth of it. SIZES=0.1 measures only the tenth.
"""

import csv
import os
import sys
from itertools import count

from measuring import COMMAND, RUN, clean_build, in_turn, measure, report, size_of, workload

BUILD = [COMMAND, "build", "--compact"]
FROM_A_FILE = """
import workload
from evalstand import dataset, evaluate
from evalstand.scorers import exact
evaluate(name="bench", cases=dataset("cases.csv"), task=workload.instant, scorers=[exact])
"""
THIRTY_EVALS = """
import workload
from evalstand import evaluate
from evalstand.scorers import exact
cases = [{"id": i, "input": q, "expected": e} for i, q, e in workload.cases()]
for number in range(30):
    evaluate(name=f"eval{number}", cases=cases, task=workload.instant, scorers=[exact])
"""
EXPERIMENTS = """
from evalstand import experiment
for number in range({}):
    experiment(name=f"e{{number}}", params={{"number": number}})
"""


def against_a_clean_build(what, folder, change, target):
    """Make a change and build, three times, and then build the last Record from nothing. Give the site's growth."""
    site, growth = folder / ".evalstand/site", []

    def rebuild():
        before = size_of(site)
        change()
        cost = measure(BUILD, folder, codes=(0,))
        growth.append(size_of(site) / before - 1)
        return cost

    measure(BUILD, folder, codes=(0,))
    [again] = in_turn(rebuild, rounds=3)
    clean = clean_build(BUILD, folder)
    report(f"{what}, CPU", again.cpu, clean.cpu, target)
    print(f"  peak memory {again.megabytes:.0f} MiB, and {clean.megabytes:.0f} MiB for the clean build", flush=True)
    return max(growth)


def edited(folder, scale):
    cases, edits = round(100_000 * scale), count(1)
    corpus = (folder / "corpus.txt").read_text()
    rows = [[f"c{n}", f"Question number {n}", f"A{corpus[n * 37 % 20_000 :][:398]}."] for n in range(cases)]
    for row in rows[9::10]:
        row[2] += "x"

    def run(*words):
        with (folder / "cases.csv").open("w", newline="") as file:
            csv.writer(file).writerows([["id", "input", "expected"], *rows])
        measure([*RUN, *words], folder)

    def edit_and_resume():
        for row in rows[next(edits) :: cases // 30][:30]:
            row[1] = f"Another {row[1]}"
        run("--resume")

    (folder / "evalstand_eval.py").write_text(FROM_A_FILE)
    run()
    growth = against_a_clean_build(f"30 of {cases:,} rows edited, and resumed", folder, edit_and_resume, 0.1)
    report("  the site's growth", growth * 100, 100, 0.05, "%")


def repeated(folder, scale):
    cases = round(100_000 * scale)
    measure(RUN, folder, N=cases)
    against_a_clean_build(
        f"100 of {cases:,} cases run again", folder, lambda: measure([*RUN, "--limit", "100"], folder, N=cases), 0.1
    )


def grid(folder, scale):
    cases = round(500 * scale)
    (folder / "evalstand_eval.py").write_text(THIRTY_EVALS)
    (folder / "experiments.py").write_text(EXPERIMENTS.format(8))
    measure(RUN, folder, N=cases)
    one_case = [*RUN, "-e", "e3", "--eval", "eval7", "--limit", "1"]
    what = f"One case run again, of 30 Evals by 8 Experiments by {cases:,} cases"
    against_a_clean_build(what, folder, lambda: measure(one_case, folder, N=cases), 0.05)


def long_history(folder, scale):
    batches = round(100 * scale)
    (folder / "experiments.py").write_text(EXPERIMENTS.format(10))
    for _ in range(batches):
        measure(RUN, folder, N=100)
    what = f"One more Run than {batches * 10:,}, each of 100 cases"
    against_a_clean_build(what, folder, lambda: measure([*RUN, "-e", "e3"], folder, N=100), 0.03)


def listed(folder, scale):
    cases = round(6_000 * scale)
    for _ in range(3):
        measure(RUN, folder, N=cases)
    first, again = (measure([COMMAND, "history"], folder, codes=(0,)) for _ in range(2))
    site, cache = (size_of(folder / ".evalstand" / part) / 1e6 for part in ("site", "cache"))
    print(f"history of three Runs of {cases:,} cases: {site:.3g} MB of site, and {cache:.3g} MB of cache")
    print(f"  {first.cpu:.3g} s and {first.megabytes:.0f} MiB the first time, then {again.cpu:.3g} s")


if __name__ == "__main__":
    for work in (edited, repeated, grid, long_history, listed):
        if work.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            for size in map(float, os.environ.get("SIZES", "0.1 1").split()):
                with workload() as project:
                    work(project, size)
