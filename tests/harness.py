"""A project folder that tests write files into and run the `evalstand` command in, as a user would."""

import json
import os
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

from forking import Forked, run_forked

COMMAND = str(Path(sys.executable).with_name("evalstand"))
REPOSITORY = Path(__file__).parent.parent

# Nothing of the developer's own providers, proxies or terminal may reach a test.
_KEPT = ("PATH", "HOME", "LANG", "LC_ALL", "TMPDIR", "SYSTEMROOT", "PYTHONPYCACHEPREFIX")

_PRELUDE = """\
import asyncio, os, sys, time
from pathlib import Path
from evalstand import Case, Score, dataset, evaluate, experiment, trace
from evalstand.scorers import *

def numbered(count):
    return [Case(id=f"c{n}", input=n, expected=n) for n in range(count)]

"""


def strict_json(text):
    """Refuses NaN, infinities and halves of surrogate pairs, as other languages' readers do."""

    def refuse(word):
        raise ValueError(f"{word} is not JSON")

    document = json.loads(text, parse_constant=refuse)
    json.dumps(document, ensure_ascii=False).encode()
    return document


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


def files_of(folder):
    """Every file's bytes, by its path from the folder."""
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def _can_fork(env, options):
    is_plain = options.keys() <= {"env", "cwd"} and not any(name.startswith(("PYTHON", "LC_")) for name in env)
    return is_plain and hasattr(os, "fork")


@dataclass
class Done:
    code: int
    out: str
    err: str

    @property
    def text(self):
        return self.out + self.err

    @property
    def json(self):
        return strict_json(self.out)


class Project:
    def __init__(self, root):
        self.root = root
        self.record = root / ".evalstand" / "record"
        self.site = root / ".evalstand" / "site"
        self.env = {name: os.environ[name] for name in _KEPT if name in os.environ}
        self._processes = []
        root.mkdir(parents=True, exist_ok=True)
        (root / "pyproject.toml").touch()

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).lstrip("\n").encode())
        return path

    def write_eval(self, code, name="qa_eval.py"):
        """An eval file that starts with the usual imports and `numbered(count)`, cases whose input is expected."""
        return self.write(name, _PRELUDE + textwrap.dedent(code))

    def start(self, *words, env=None, program=(COMMAND,), afresh=False, **options):
        """Start a command, forked where `cli` would fork it."""
        argv, env = [*program, *map(str, words)], self.env | (env or {})
        if program == (COMMAND,) and not afresh and _can_fork(env, options):
            process = Forked(argv, options.get("cwd", self.root), env)
        else:
            options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "cwd": self.root} | options
            process = subprocess.Popen(argv, env=env, stdin=subprocess.DEVNULL, encoding="utf-8", **options)
        self._processes.append(process)
        return process

    def finish(self, process):
        out, err = process.communicate(timeout=120)
        assert "Traceback (most recent call last)" not in (err or ""), err
        return Done(process.returncode, out or "", err or "")

    def cli(self, *words, code=None, afresh=False, **options):
        """Run a command to its end. A traceback fails the test, and so does another exit code than `code`.

        It is forked, unless it needs an interpreter of its own: for its options, or because it is asked `afresh`.
        """
        env = self.env | (options.get("env") or {})
        if not afresh and _can_fork(env, options):
            done = Done(*run_forked([COMMAND, *map(str, words)], options.get("cwd", self.root), env))
            assert "Traceback (most recent call last)" not in done.err, done.err
        else:
            done = self.finish(self.start(*words, afresh=True, **options))
        assert code is None or done.code == code, f"exit code {done.code}\n{done.text}"
        return done

    def run(self, *words, **options):
        """The summary of the one Run that `evalstand run` makes."""
        [summary] = self.cli("run", "--json", *words, **options).json["runs"]
        return summary

    def results(self, run="latest"):
        """A Run's results, as `show --json` gives them."""
        return self.cli("show", run["id"] if isinstance(run, dict) else run, "--json", code=0).json["results"]

    def stop_processes(self):
        for process in self._processes:
            if process.poll() is None:
                process.kill()
                process.communicate()
