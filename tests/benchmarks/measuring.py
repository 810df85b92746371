"""What the benchmarks share: the workload in EVALSTAND_SHARED/peers, and timing whole processes in turn."""

import compileall
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import NamedTuple

import evalstand

COMMAND = str(Path(sys.executable).with_name("evalstand"))
RUN = [COMMAND, "run", "evalstand_eval.py", "-q", "--concurrency", "64"]
ROUNDS = int(os.environ.get("ROUNDS", 5))
# Linux starts a process's peak memory at its parent's, so the parent must be smaller than a benchmark's script.
_LAUNCHER = """
import os, sys, time
began = time.perf_counter()
child = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, 2, 1)])
_, status, usage = os.wait4(child, 0)
wall = time.perf_counter() - began
print(os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime, wall, usage.ru_maxrss / 1024)
"""


class Cost(NamedTuple):
    cpu: float
    wall: float
    megabytes: float


@contextmanager
def workload():
    """A project that holds a copy of the workload."""
    if not (shared := os.environ.get("EVALSTAND_SHARED")):
        sys.exit("Set EVALSTAND_SHARED to the folder that holds peers/.")
    compileall.compile_dir(Path(evalstand.__file__).parent, quiet=1)
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(Path(shared, "peers"), folder, dirs_exist_ok=True)
        Path(folder, "pyproject.toml").touch()
        yield Path(folder)


def measure(command, folder, codes=(0, 1), **variables):
    environment = {name: os.environ[name] for name in ("PATH", "HOME")} | {k: str(v) for k, v in variables.items()}
    with tempfile.TemporaryFile() as output:
        launcher = [sys.executable, "-IS", "-c", _LAUNCHER, *command]
        figures = subprocess.check_output(launcher, cwd=folder, env=environment, stderr=output).split()
        output.seek(0)
        said = output.read().decode()
    if (code := int(figures[0])) not in codes or "Traceback" in said:
        sys.exit(f"{' '.join(map(str, command))} exited with {code}:\n{said[-2000:]}")
    return Cost(*map(float, figures[1:]))


def in_turn(*contenders, rounds=ROUNDS):
    """The median Cost of each. They alternate, so that a busy moment on the machine falls on all alike."""
    costs = [[contender() for contender in contenders] for _ in range(rounds)]
    return [Cost(*map(median, zip(*each, strict=True))) for each in zip(*costs, strict=True)]


def forget(folder, *parts):
    shutil.rmtree(folder.joinpath(".evalstand", *parts), ignore_errors=True)


def clean_build(command, folder):
    """A build with no site, and with nothing that an earlier one has cached."""
    forget(folder, "site")
    forget(folder, "cache")
    return measure(command, folder, codes=(0,))


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def report(what, ours, theirs, target, unit="s"):
    verdict = "met" if ours / theirs <= target else "MISSED"
    print(f"{what}: {ours:.3g} / {theirs:.3g} {unit} = {ours / theirs:.3f} (target {target:.3g}, {verdict})")
