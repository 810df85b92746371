"""Report work that is under way: each Run's progress on standard error, and each cycle of a `watch` in a pipe."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from types import TracebackType
from typing import TYPE_CHECKING, Self, TextIO

from evalstand.base.progress import OpenedRun, Progress
from evalstand.report import formatting as fmt
from evalstand.report.pages.batch import batch_blocks
from evalstand.results.figures import STATUS_NAMES
from evalstand.terminal.attempts import brief_lines
from evalstand.terminal.pages import blocks_lines
from evalstand.terminal.text import Screen, cut, line, lines, width

if TYPE_CHECKING:
    from evalstand.report.cycle import Cycle, FinishedCase

_REDRAW_SECONDS = 0.1
_PIPE_SECONDS = 5.0
_CLEAR_LINE = "\r\x1b[K"
_CLEAR_LINE_ABOVE = "\x1b[A\x1b[K"
_SHORTEST_BAR, _LONGEST_BAR = 5, 30
_USUAL_ROWS = 24  # of a terminal that does not say
_MOST_FLIPS_NAMED = 10


class ProgressDisplay:
    """Show a Batch's progress: for each Run under way, a bar on a terminal or an occasional plain line in a pipe.

    It draws from a thread of its own, so that it keeps moving while a task blocks the event loop.
    """

    def __init__(self, stream: TextIO, *, may_redraw: bool, quiet: bool) -> None:
        self._stream = stream
        self._quiet = quiet
        self._redraws = may_redraw and not quiet and stream.isatty() and os.environ.get("TERM") != "dumb"
        self._runs: list[Progress] = []  # those that have started; it is replaced and never changed
        self._first_shown = 0  # the Runs before it ended before the others began
        self._bars_drawn = 0
        self._stopped = threading.Event()
        self._writing = threading.Lock()
        self._thread = threading.Thread(target=self._keep_drawing, name="evalstand-progress", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._stopped.set()
        self._thread.join()
        self._write("")

    def run_opened(self, run: OpenedRun) -> None:
        """Do nothing: there is no progress to show until the Run starts."""

    def run_started(self, progress: Progress) -> None:
        """Follow this Run from now on."""
        if all(run.is_over for run in self._runs):
            self._first_shown = len(self._runs)
        self._runs = [*self._runs, progress]
        if not self._redraws and not self._quiet:
            carried = f", {progress.carried:,} carried" if progress.carried else ""
            self._write(f"{line(progress.name)}: {progress.to_execute:,} to run{carried}\n")

    def notify(self, message: str) -> None:
        """Print a line that stays, even when quiet."""
        self._write(f"{line(message)}\n")

    def _keep_drawing(self) -> None:
        """Draw until stopped. A pipe gets lines every few seconds, and at once when calls start waiting to retry."""
        written_at = time.monotonic()
        was_waiting = False
        while not self._stopped.wait(_REDRAW_SECONDS):
            runs = self._runs[self._first_shown :]
            if not runs:
                continue
            self._show_warnings()
            for run in runs:
                run.slowest_case()  # so that it is timed, also between the lines of a pipe
            starts_waiting = bool(runs[0].waiting) and not was_waiting
            if self._redraws:
                self._write("", bars=_bar_lines(runs, self._stream))
            elif not self._quiet and (starts_waiting or time.monotonic() - written_at >= _PIPE_SECONDS):
                self._write("".join(f"{line(run.name)}: {_progress_text(run)}\n" for run in runs if not run.is_over))
                written_at = time.monotonic()
                was_waiting = bool(runs[0].waiting)

    def _show_warnings(self) -> None:
        for run in self._runs:
            while run.warnings:
                self.notify(f"Warning: {run.warnings.pop(0)}")

    def _write(self, text: str, bars: Sequence[str] = ()) -> None:
        """Replace the bars that are on the screen with some text that stays, and new bars beneath it."""
        with self._writing, suppress(OSError):  # a closed pipe must not stop the Run
            clear = _CLEAR_LINE + _CLEAR_LINE_ABOVE * (self._bars_drawn - 1) if self._redraws else ""
            self._stream.write(clear + text + "\n".join(bars))
            self._stream.flush()
            self._bars_drawn = len(bars)


def _bar_lines(runs: list[Progress], terminal: TextIO) -> list[str]:
    """Return a line for each Run. A line that has scrolled away cannot be redrawn, so those with no room share one."""
    screen = Screen.of(terminal)
    room = max((os.get_terminal_size(terminal.fileno()).lines or _USUAL_ROWS) - 1, 2)
    if len(runs) > room:
        runs = sorted(runs, key=lambda run: run.is_over)
        rest = runs[room - 1 :]
        together = Progress(
            name=f"{len(rest)} more",
            to_execute=sum(run.to_execute for run in rest),
            waiting={},
            started=rest[0].started,
            finished=sum(run.finished for run in rest),
            is_over=rest[0].is_over,
        )
        runs = [*runs[: room - 1], together]
    names = [cut(line(run.name), screen.columns // 4) for run in runs]
    states = [_progress_text(run) for run in runs]
    name_width = max(map(width, names))
    # The last cell of a line stays free, or it would wrap.
    length = min(screen.columns - name_width - max(map(width, states)) - 3, _LONGEST_BAR)
    bars = []
    for run, name, state in zip(runs, names, states, strict=True):
        label = name + " " * (name_width - width(name))
        if length < _SHORTEST_BAR:
            bars.append(cut(f"{label} {state}", screen.columns - 1))
            continue
        filled = length * run.finished // max(run.to_execute, 1)
        done, left = screen.styled("━" * filled, "scored"), screen.styled("─" * (length - filled), "dim")
        bars.append(f"{label} {done}{left} {state}")
    return bars


def _progress_text(progress: Progress) -> str:
    """Return the counts so far, and then why calls are waiting, or else the time left at the pace so far."""
    finished = progress.finished
    left = progress.to_execute - finished
    counts = fmt.counts_text({name: progress.statuses[name] for name in STATUS_NAMES})
    reasons = list(progress.waiting.copy().values())  # the runner's thread may change it meanwhile
    outlook, slow = "", progress.slowest_case()
    slowest = f"case {line(slow.case_id)} has taken {slow.seconds:.0f} s" if slow else ""
    if progress.is_over:
        outlook = "stopped" if left else "done"
    elif reasons:
        outlook = f"{len(reasons):,} waiting to retry ({line(reasons[-1])})"
    elif finished and left:
        seconds = round(max((time.monotonic() - progress.started) / finished * left, 1))
        outlook = f"{seconds} s left" if seconds < 60 else f"{fmt.duration(seconds * 1000)} left"
    return fmt.joined("  ", f"{finished:,}/{progress.to_execute:,}", counts, outlook, slowest)


class CycleLog:
    """Print what a watch reports where there is no terminal: each cycle's summary, and what it waits for."""

    def __init__(self, say: Callable[[Iterable[str]], None], screen: Screen, *, is_stored: bool) -> None:
        self._say = say
        self._screen = screen
        self._is_stored = is_stored
        self._flips: dict[int, str] = {}  # the cases whose outcome differs from the cycle before, by their order

    def state(self, text: str) -> None:
        if text != "running":
            self._say([line(f"{text[0].upper()}{text[1:]}.")])

    def problem(self, text: str) -> None:
        self._say(lines(text))

    def started(self, cycle: "Cycle") -> None:
        self._flips = {}

    def finished_case(self, cycle: "Cycle", case: "FinishedCase") -> None:
        """Note a flip for the summary."""
        if case.was:
            result, repeats = case.result, case.run["by_eval"][case.result["eval"]]["repeat_n"]
            label = fmt.case_label(result["case_id"], result["repeat_index"], repeats)
            if len(cycle.titles) > 1:
                label += f" of {fmt.title(case.run['name'], result['eval'])}"
            self._flips[case.order] = f"{label} {result['status']} (was {case.was})"

    def ended(self, cycle: "Cycle") -> None:
        """Print a finished cycle's first failures, its figures and its flips."""
        if not cycle.judged:
            return
        output = [f"Cycle {cycle.number}"]
        for failure, summary in cycle.judged.failures:
            shown = failure.copy()
            if not self._is_stored:
                shown["locator"] = ""  # `show` could not open it
            output += ["", *brief_lines(shown, summary, self._screen)]
        output += blocks_lines(batch_blocks(cycle.judged.runs), self._screen)
        if self._flips:
            flips = [text for _, text in sorted(self._flips.items())]
            output.append(line(f"Flipped: {fmt.some(flips, _MOST_FLIPS_NAMED)}."))
        output += map(line, cycle.stops())
        self._say([*output, ""])
