"""The worker process that runs the user's code for a watch, as the watch sees it, and the messages between the two.

For each cycle the watch sends a `CycleOrder`. The worker answers with any number of `FilesUsed`, a `RunsStarted` if it
gets that far, any number of `WaitingFor`, and last a `CycleEnded`. Results are not sent: the watch reads them from the
Record as they are written. `app/worker.py` is the other end.
"""

import re
import signal
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias

from evalstand.base.child import ChildExited, ChildProcess
from evalstand.base.files import shown

_OUTPUT_SHOWN = 600  # characters, of a worker that died
_LINES_SHOWN = 4
_FRAME = re.compile(r'File "(?!.*site-packages)(.*)", line (\d+) in (.*)')  # as faulthandler prints one


@dataclass(frozen=True)
class CycleOrder:
    """Run the Evals once."""

    # The model calls that earlier workers are still finishing, which need not be paid for again.
    calls_elsewhere: dict[str, int]  # a process id for each cache key


@dataclass(frozen=True)
class FilesUsed:
    """The user's code has read these paths or patterns, or is about to write these files."""

    read: Sequence[str] = ()
    written: Sequence[str] = ()


@dataclass(frozen=True)
class RunsStarted:
    """The cycle's Runs are in the Record, and can be followed."""

    folders: Sequence[Path]


@dataclass(frozen=True)
class WaitingFor:
    """A case has been in flight for long, or with None, no longer has."""

    case: str | None  # its id and its Experiment


@dataclass(frozen=True)
class CycleEnded:
    """The cycle is over, and its Runs, if it had any, are sealed."""

    # "refused" blames the command's own options, and "failed" the user's code, which an edit may fix.
    status: Literal["done", "failed", "refused"]
    problem: str = ""
    is_reusable: bool = True  # whether this worker is clean enough for another cycle
    is_syntax_error: bool = False
    calls_in_flight: Sequence[str] = ()  # the cache keys of the model calls that it will still finish


WorkerReport: TypeAlias = FilesUsed | RunsStarted | WaitingFor | CycleEnded
StartWorker: TypeAlias = Callable[[], ChildProcess[CycleOrder, WorkerReport]]


class WatchWorker:
    """One worker process, which serves one cycle after another."""

    def __init__(self, start: StartWorker) -> None:
        self.process = start()
        self.cycles_started = 0
        self.calls_in_flight: Sequence[str] = ()  # of a cycle that was cancelled

    def start_cycle(self, order: CycleOrder) -> None:
        """Send the order. If the worker then dies, only what it printed in this cycle is shown."""
        self.cycles_started += 1
        self.process.forget_output()
        self.process.send(order)


def crash_text(ended: ChildExited, root: Path) -> str:
    """Say how a worker died: with the project's frames if Python crashed, or else with the last that it printed."""
    how = f"was killed by {signal.Signals(-ended.code).name}" if ended.code < 0 else f"exited with code {ended.code}"
    printed, _, dump = ended.output.partition("Fatal Python error")
    crashed_thread = dump.partition("Current thread")[2].partition("\n\n")[0]
    frames = [
        f"  {shown(file)}:{line} in {function}"
        for file, line, function in _FRAME.findall(crashed_thread)
        if Path(file).is_relative_to(root)
    ]
    details = frames[:_LINES_SHOWN] or printed[-_OUTPUT_SHOWN:].splitlines()[-_LINES_SHOWN:]
    return "\n".join([f"The process that runs the eval {how}.", *details])
