"""What the benchmarks share: the workload in EVALSTAND_SHARED/peers, and timing whole processes in turn."""

import compileall
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import NamedTuple

import evalstand

COMMAND = str(Path(sys.executable).with_name("evalstand"))
RUN = [COMMAND, "run", "evalstand_eval.py", "-q", "--concurrency", "64"]
ROUNDS = int(os.environ.get("ROUNDS", 5))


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
    began = time.perf_counter()
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        said = output.read().decode()
    if process.returncode not in codes or "Traceback" in said:
        sys.exit(f"{' '.join(map(str, command))} exited with {process.returncode}:\n{said[-2000:]}")
    return Cost(usage.ru_utime + usage.ru_stime, time.perf_counter() - began, usage.ru_maxrss / 1024)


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
