"""everything.py [NAME...]: install the peers, each in an environment of its own, and run benchmarks in turn.

With no name it runs them all, which takes up to an hour.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

ALONE = (
    "parallel",
    "carrying",
    "editing",
    "rebuilding",
    "nightly",
    "chatting",
    "scaling",
    "watching",
    "sandboxing",
    "importing",
    "clustering",
    "deciding",
)


def installed(folder, package, program):
    subprocess.run([sys.executable, "-m", "venv", folder / package], check=True)
    pip = folder / package / "bin/pip"
    subprocess.run([pip, "install", "-q", package], check=True)
    frozen = subprocess.run([pip, "freeze"], check=True, capture_output=True, text=True).stdout
    print(*(each for each in frozen.split() if each.replace("_", "-").startswith(f"{package}==")), flush=True)
    return pip.with_name(program)


def installed_promptfoo(folder):
    """It needs npm, and Node 24 on PATH."""
    subprocess.run(["npm", "install", "--prefix", folder, "--no-audit", "--no-fund", "promptfoo@0.121.20"], check=True)
    return folder / "node_modules/.bin/promptfoo"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        peers = {
            "running": [installed(Path(scratch), "pydantic-evals", "python")],
            "calling": [installed_promptfoo(Path(scratch, "promptfoo"))],
            "building": [installed(Path(scratch), "inspect-ai", "inspect")],
        }
        failed = False
        for name in sys.argv[1:] or (*peers, *ALONE):
            print(f"\n== {name}", flush=True)
            command = [sys.executable, Path(__file__).with_name(f"{name}.py"), *peers.get(name, ())]
            failed |= subprocess.run(command).returncode != 0
        sys.exit(failed)
