"""Evals that are found by path run in the command's own process.

So every call sees the files as they are now, and all that they import is observed, whatever the caller has loaded.
"""

import json
import re
import signal
import subprocess
import sys
from tempfile import TemporaryFile
from typing import Any

from evalstand.base.errors import UsageError
from evalstand.runner.interrupts import EXIT_INTERRUPTED
from evalstand.runner.plan import Request


class CommandBatch:
    def __init__(self, request: Request, *, quiet: bool) -> None:
        names = ("limit", "repeat", "concurrency", "timeout", "budget")
        words = [f"--{name}={value}" for name in names if (value := getattr(request, name)) is not None]
        words += [f"--experiment={name}" for name in request.experiments]
        words += ["--resume"] * request.resume + ["--no-cache"] * (not request.use_cache)
        program = [sys.executable, "-P", "-m", "evalstand.app.child"]
        self._command = [*program, "run", "--json", *words, "--", *request.targets]
        self._quiet, self._is_interrupted = quiet, False
        self._process: subprocess.Popen[str] | None = None
        self._said: list[str] = []

    def execute(self) -> list[dict[str, Any]]:
        with TemporaryFile() as output:
            # In a session of its own, or it would get Ctrl-C from the terminal as well as from us, and not seal.
            self._process = subprocess.Popen(
                self._command,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=subprocess.PIPE,
                errors="backslashreplace",
                start_new_session=True,
            )
            with self._process as process:
                if self._is_interrupted:
                    self.interrupt()
                self._follow(process)
            output.seek(0)
            document = output.read()
        if self._is_interrupted or process.returncode == EXIT_INTERRUPTED:
            raise KeyboardInterrupt
        if document:
            runs: list[dict[str, Any]] = json.loads(document)["runs"]
            return runs
        said = "".join(self._said).strip()
        if process.returncode == 2 and len(parts := re.split(r"(?m)^Error: ", said)) > 1:
            raise UsageError(parts[-1])
        raise RuntimeError(f"The process that ran the evals ended with code {process.returncode}.\n{said[-2000:]}")

    def _follow(self, process: "subprocess.Popen[str]") -> None:
        """Through `sys.stderr`, which in a notebook is the cell. Each Ctrl-C is passed on."""
        assert process.stderr
        while True:
            try:
                for line in process.stderr:
                    self._said.append(line)
                    if not self._quiet:
                        sys.stderr.write(line)
                return
            except KeyboardInterrupt:
                self.interrupt()

    def interrupt(self) -> None:
        self._is_interrupted = True
        if self._process:
            self._process.send_signal(signal.SIGINT)
