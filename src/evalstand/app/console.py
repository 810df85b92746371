"""Where an operation's text and JSON go, how a mistake is worded, and the exit codes.

Every command imports this module, even for `--help`, so it imports nothing of ours until it is used.
"""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, TextIO, TypedDict

if TYPE_CHECKING:
    from evalstand.results.documents import RunSummary

# The gates decide between 0 and 1, and also give 2 when they could not measure.
EXIT_USAGE = 2
EXIT_INTERRUPTED = 130

_STARTED_IN = Path.cwd()  # before `-C` has changed it
# The second of each is pytest's spelling.
_RERUN_FLAGS = ("--rerun", "--evalstand-rerun")
_RESUME_FLAGS = ("--resume", "--evalstand-resume")


class BatchOutput(TypedDict):
    """What `--json` prints for a command that makes Runs."""

    batch_id: str
    runs: "list[RunSummary]"


class Console:
    """The streams that an operation writes to."""

    def __init__(
        self, stdout: TextIO, stderr: TextIO, *, as_json: bool = False, named_record: Path | None = None
    ) -> None:
        """`named_record` is the Record that the user chose with `--record`, which a next command will need too."""
        from evalstand.terminal.text import Screen

        self.stdout = stdout
        self.stderr = stderr
        self.as_json = as_json
        self.named_record = named_record
        self.screen: Screen = Screen.of(stderr if as_json else stdout)

    @property
    def is_interactive(self) -> bool:
        """Whether a full-screen view can be shown: a person is at a terminal, and no JSON was asked for."""
        on_terminal = bool(sys.stdin) and sys.stdin.isatty() and self.stdout.isatty()
        return on_terminal and not self.as_json and os.environ.get("TERM") != "dumb"

    def say(self, lines: Iterable[str]) -> None:
        """Print the operation's text. With `--json` it goes to stderr, so that stdout holds one document."""
        stream = self.stderr if self.as_json else self.stdout
        stream.writelines(f"{line}\n" for line in lines)
        stream.flush()

    def warn(self, warnings: Iterable[str]) -> None:
        from evalstand.report.formatting import visible

        self.stderr.writelines(f"Warning: {visible(warning)}\n" for warning in warnings)

    def emit(self, document: object) -> None:
        """Print the operation's JSON, if that was asked for."""
        if self.as_json:
            from evalstand.results.json_data import json_bytes

            self.stdout.buffer.write(json_bytes(document) + b"\n")
            self.stdout.flush()

    def reserve_stdout(self) -> None:
        """Send whatever else is written to standard output, even by a subprocess, to standard error."""
        self.stdout = os.fdopen(os.dup(1), "w", encoding="utf-8")
        os.dup2(2, 1)

    def command_line(self, *words: str) -> str:
        """Return a command to type next, with this one's `-C` and `--record`."""
        from shlex import join

        from evalstand.base.files import shown

        folder = ["-C", os.path.relpath(Path.cwd(), _STARTED_IN)] if Path.cwd() != _STARTED_IN else []
        record = ["--record", shown(self.named_record)] if self.named_record else []
        return join(["evalstand", *folder, *words, *record])


def resume_command(program: str) -> str:
    """Return this process's command line as the user typed it, with `--resume` in place of any `--rerun`."""
    from shlex import join

    kept = []
    previous = ""
    for word in sys.argv[1:]:
        if previous not in _RERUN_FLAGS and word.partition("=")[0] not in (*_RERUN_FLAGS, *_RESUME_FLAGS):
            kept.append(word)
        previous = word
    return join([program, *kept, "--resume"])


def error_text(error: Exception) -> str:
    """Word a UsageError or an OSError for the user, with secrets masked and control codes made visible."""
    from evalstand.record.masking import Masker
    from evalstand.report.formatting import visible

    text = str(error)
    if isinstance(error, OSError):
        reason = error.strerror or text
        text = f"{reason}: {error.filename}." if error.filename else f"{reason}."
    return visible(Masker().text(text))


def exit_past_hung_threads(code: int) -> None:
    """Make sure that this process exits soon, with this code.

    Python waits at exit for every pool's threads, and one that a timed-out task left behind may never end.
    """
    import threading

    if all(thread.daemon or thread is threading.main_thread() for thread in threading.enumerate()):
        return

    def leave() -> None:
        with suppress(OSError):
            sys.stdout.flush()
        os._exit(code)

    timer = threading.Timer(0.5 if code == EXIT_INTERRUPTED else 2, leave)
    timer.daemon = True
    timer.start()
