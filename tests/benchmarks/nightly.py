"""nightly.py [NIGHTS]: the size of a report of a Run of 2,000 cases each night, built as the workflow builds it.

One case in twenty changes its verdict each night, so every comparison lists changed cases. The default is 365 nights.
"""

import sys

from measuring import COMMAND, RUN, measure, report, size_of, workload

BUILD = [COMMAND, "build", "--compact", "--keep", "30"]
NOISY = """
import random
import workload
from evalstand import evaluate
from evalstand.scorers import exact

async def task(question):
    return workload.answer(question) + (" Or not." if random.random() < 0.025 else "")

cases = [{"id": i, "input": q, "expected": e} for i, q, e in workload.cases()]
evaluate(name="bench", cases=cases, task=task, scorers=[exact])
"""

if __name__ == "__main__":
    nights = int(sys.argv[1]) if len(sys.argv) > 1 else 365
    with workload() as folder:
        site = folder / ".evalstand/site"
        (folder / "evalstand_eval.py").write_text(NOISY)
        for night in range(1, nights + 1):
            measure(RUN, folder, N=2000)
            if night in (1, 30, nights // 2, nights - 1, nights):
                cost = measure(BUILD, folder, codes=(0,))
                size = size_of(site) / 1e6
                print(f"  night {night}: {size:.1f} MB; {cost.cpu:.2f} s, {cost.megabytes:.0f} MiB", flush=True)
        report(f"The report of {nights} nights, against what GitHub Pages takes", size, 1000, 1, "MB")
