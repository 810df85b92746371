"""A Run's progress: a bar that is redrawn on a terminal, and an occasional plain line in a pipe."""

import os
import threading
import time
from contextlib import suppress
from types import TracebackType
from typing import Self, TextIO

from evalstand.base.progress import Progress
from evalstand.report import formatting as fmt
from evalstand.report.calculations import COUNTS
from evalstand.terminal.text import Screen, cut, line, width

_REDRAW_SECONDS = 0.1
_PIPE_SECONDS = 5.0
_CLEAR = "\r\x1b[K"


class ProgressDisplay:
    """Draws from a thread of its own, so that it keeps moving while a task blocks the event loop."""

    def __init__(self, stream: TextIO, *, may_redraw: bool, quiet: bool) -> None:
        self._stream, self._quiet = stream, quiet
        self._redraws = may_redraw and not quiet and stream.isatty() and os.environ.get("TERM") != "dumb"
        self._told_waiting = False
        self._progress: Progress | None = None
        self._stopped = threading.Event()
        self._writing = threading.Lock()
        self._thread = threading.Thread(target=self._keep_drawing, name="evalstand-progress", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._stopped.set()
        self._thread.join()
        if self._redraws:
            self._write(_CLEAR)

    def follow(self, progress: Progress) -> None:
        self._progress = progress
        if not self._redraws and not self._quiet:
            carried = f", {progress.carried:,} carried" if progress.carried else ""
            self._write(f"{line(progress.name)}: {progress.to_execute:,} to run{carried}\n")

    def tell(self, message: str) -> None:
        self._write(f"{_CLEAR * self._redraws}{line(message)}\n")

    def _keep_drawing(self) -> None:
        written = time.monotonic()
        while not self._stopped.wait(_REDRAW_SECONDS):
            if (progress := self._progress) is None:
                continue
            while progress.warnings:
                self.tell(f"Warning: {progress.warnings.pop(0)}")
            starts_waiting = progress.waiting and not self._told_waiting
            if self._redraws:
                self._write(_CLEAR + self._bar(progress))
            elif not self._quiet and (starts_waiting or time.monotonic() - written >= _PIPE_SECONDS):
                self._write(f"{line(progress.name)}: {_state(progress)}\n")
                written, self._told_waiting = time.monotonic(), bool(progress.waiting)

    def _bar(self, progress: Progress) -> str:
        screen, state = Screen.of(self._stream), _state(progress)
        name = cut(line(progress.name), screen.columns // 4)
        length = min(screen.columns - width(name) - width(state) - 3, 30)
        if length < 5:
            return cut(f"{name} {state}", screen.columns - 1)
        filled = length * progress.finished // max(progress.to_execute, 1)
        return f"{name} {screen.styled('━' * filled, 'scored')}{screen.styled('─' * (length - filled), 'dim')} {state}"

    def _write(self, text: str) -> None:
        with self._writing, suppress(OSError):  # a closed pipe must not stop the Run
            self._stream.write(text)
            self._stream.flush()


def _state(progress: Progress) -> str:
    finished, left = progress.finished, progress.to_execute - progress.finished
    parts = [
        f"{finished:,}/{progress.to_execute:,}",
        fmt.counts_text({name: progress.statuses[name] for name in COUNTS}),
    ]
    if waiting := list(progress.waiting.copy().values()):
        parts.append(f"{len(waiting):,} waiting to retry ({line(waiting[-1])})")
    elif finished and left:
        seconds = max((time.monotonic() - progress.started) / finished * left, 1)
        parts.append(f"{fmt.duration(round(seconds) * 1000).replace('.0 s', ' s')} left")
    return "  ".join(part for part in parts if part)
