"""`evalstand.run` for evals that are given by path, which run in a child process. This module holds both ends.

So every call sees the files as they are now, and all that they import is observed, whatever the caller has loaded.
"""

import json
import os
import signal
import sys
from dataclasses import replace
from io import TextIOWrapper

from evalstand.app.console import EXIT_INTERRUPTED, EXIT_USAGE, Console, error_text, exit_past_hung_threads
from evalstand.app.options import RunOptions
from evalstand.base.child import ChildExited, ChildProcess, ParentProcess
from evalstand.base.errors import UsageError
from evalstand.results.documents import RunSummary

_OUTPUT_SHOWN = 2000  # characters, of a child that crashed


class BatchByPath:
    """One call's Batch, as the caller's process sees it. The child is sent the options, and reports the summaries."""

    def __init__(self, options: RunOptions) -> None:
        self._options = options
        self._child: ChildProcess[RunOptions, list[RunSummary]] | None = None
        self._is_interrupted = False

    def execute(self) -> list[RunSummary]:
        """Run the Batch to its end. Raise KeyboardInterrupt if it was interrupted, once it is sealed."""
        # In a session of its own, or it would get Ctrl-C from the terminal as well as from us, and not seal.
        child = self._child = ChildProcess(__name__, own_session=True, echo=self._echo)
        child.send(replace(self._options, quiet=False))  # it is `_echo` that keeps quiet
        if self._is_interrupted:
            child.interrupt()
        try:
            return self._receive(child)
        finally:
            if self._wait(child) == EXIT_INTERRUPTED or self._is_interrupted:
                raise KeyboardInterrupt from None

    def interrupt(self) -> None:
        """Pass a Ctrl-C to the child. The first has it seal its Runs, and the second ends it at once."""
        self._is_interrupted = True
        if self._child:
            self._child.interrupt()

    def _echo(self, line: str) -> None:
        """Pass on what the child prints through `sys.stderr`, which in a notebook is the cell."""
        if not self._options.quiet:
            sys.stderr.write(line)

    def _receive(self, child: ChildProcess[RunOptions, list[RunSummary]]) -> list[RunSummary]:
        """Wait for the summaries, and pass on each Ctrl-C."""
        while True:
            try:
                return child.receive()
            except KeyboardInterrupt:
                self.interrupt()
            except ChildExited as ended:
                output = ended.output.strip()[-_OUTPUT_SHOWN:]
                raise RuntimeError(f"The process that ran the evals ended with code {ended.code}.\n{output}") from None

    def _wait(self, child: ChildProcess[RunOptions, list[RunSummary]]) -> int:
        """Wait for the exit code, and pass on each Ctrl-C."""
        while True:
            try:
                return child.wait()
            except KeyboardInterrupt:
                self.interrupt()


def _child_main() -> int:
    """Run the Batch that the parent orders, and return the exit code."""
    # If the caller dies, as when a notebook's kernel is restarted, the Batch is sealed as cancelled.
    parent = ParentProcess[RunOptions, list[RunSummary]](on_gone=lambda: os.kill(os.getpid(), signal.SIGINT))
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")

    from evalstand.app import batch
    from evalstand.app.summary import PrintingCaller
    from evalstand.results.json_data import json_bytes

    console = Console(sys.stderr, sys.stderr)
    try:
        options = parent.receive()
        result = batch.run(options, PrintingCaller(options, console, "evalstand.run(..., resume=True)"))
    except (UsageError, OSError) as error:
        message = error_text(error)
        console.say([f"Error: {message}"])
        parent.fail(UsageError(message))
        return EXIT_USAGE
    except KeyboardInterrupt:
        console.say(["", "Interrupted."])
        return EXIT_INTERRUPTED
    parent.send(json.loads(json_bytes(result.judged.runs)))  # exactly the values that `run --json` prints
    exit_past_hung_threads(result.exit_code)
    return result.exit_code


if __name__ == "__main__":
    sys.exit(_child_main())
