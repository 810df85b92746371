"""A CPU-bound eval on two local workers against one process, and the client's CPU for each Attempt from a cluster."""

import sys
import tempfile
from pathlib import Path

from measuring import COMMAND, forget, in_turn, measure, report

sys.path.append(str(Path(__file__).parent.parent))
from clusters import Cluster

EVAL = """
import os
from evalstand import Case, evaluate
from evalstand.scorers import exact

def task(n):
    sum(step * step for step in range(int(os.environ["STEPS"])))
    return n

cases = [Case(id=f"c{n}", input=n, expected=n) for n in range(int(os.environ["N"]))]
evaluate(name="bench", cases=cases, task=task, scorers=[exact], env=["N", "STEPS"])
"""


def run(folder, *words, **variables):
    forget(folder)
    return measure([COMMAND, "run", "-q", *words], folder, codes=(0,), **variables)


def cpu_bound(folder):
    size = {"N": 400, "STEPS": 1_000_000}
    two, one = in_turn(lambda: run(folder, "--cluster", "local:2", **size), lambda: run(folder, **size))
    report("400 CPU-bound cases on local:2, wall time, against one process", two.wall, one.wall, 1 / 1.7)


def client_rate(folder, cluster, cases=50_000):
    """The whole command counts: starting, loading the cases, writing the Record and summing it up."""
    [client] = in_turn(lambda: run(folder, "--cluster", cluster.address, N=cases, STEPS=0))
    report(f"{cases:,} Attempts from two workers, client CPU, against 5,000 a second", client.cpu, cases / 5000, 1)
    print(f"  {cases / client.cpu:,.0f} Attempts a CPU second; peak memory: {client.megabytes:.0f} MiB")


def unshared_rate(folder, cluster, cases=2000):
    """With room for every case at once, each is a chunk. That is the worst case, and start-up is taken off."""
    words = ("--cluster", cluster.address, "--concurrency", str(cases + 1))
    many, one = in_turn(lambda: run(folder, *words, N=cases + 1, STEPS=0), lambda: run(folder, *words, N=1, STEPS=0))
    print(f"  with a chunk for each: {cases / (many.cpu - one.cpu):,.0f} Attempts a CPU second")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        (project := Path(scratch, "project")).mkdir()
        (project / "pyproject.toml").touch()
        (project / "bench_eval.py").write_text(EVAL)
        cpu_bound(project)
        started = Cluster(Path(scratch))
        try:
            started.staff(a={}, b={})
            client_rate(project, started)
            unshared_rate(project, started)
        finally:
            started.stop()
