"""running.py PYTHON: recording cases, against pydantic-evals as installed for that Python."""

import sys

from measuring import RUN, forget, in_turn, measure, report, workload


def compare(folder, cases, target):
    def ours():
        forget(folder)
        return measure(RUN, folder, N=cases)

    us, peer = in_turn(ours, lambda: measure([sys.argv[1], "pydantic_evals_run.py"], folder, codes=(0,), N=cases))
    report(f"{cases:,} case{'s' * (cases > 1)}, CPU, against pydantic-evals", us.cpu, peer.cpu, target)
    print(f"  peak memory: {us.megabytes:.0f} / {peer.megabytes:.0f} MiB")


if __name__ == "__main__":
    with workload() as project:
        compare(project, 1, 1 / 6)
        compare(project, 10_000, 1 / 8)
