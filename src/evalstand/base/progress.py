"""What the runner reports while a Batch is under way. It lies here so that a display need not import the runner."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import field
from pathlib import Path
from typing import NamedTuple, Protocol

from evalstand.base.classes import quick_dataclass
from evalstand.base.sources import Source

_SLOW_SECONDS = 5


@quick_dataclass(frozen=True)
class OpenedRun:
    """A Run whose folder has just been made in the Record."""

    id: str
    folder: Path
    declared_sources: list[Source]  # what its Evals name outright: `inputs=`, datasets and files for the sandbox


class SlowCase(NamedTuple):
    """A case that has been in flight for long, and may hang."""

    case_id: str
    seconds: float


@quick_dataclass()
class Progress:
    """How far a Run has come. The runner updates it, and a display reads it from another thread."""

    name: str
    to_execute: int
    waiting: dict[object, str]  # the model calls that are waiting to retry, and why
    cases_in_flight: Callable[[], dict[int, str]] = dict  # their ids by slot. Any thread may call it
    carried: int = 0
    warnings: list[str] = field(default_factory=list)  # to show at once; the display removes each that it has shown
    started: float = field(default_factory=time.monotonic)
    statuses: Counter[str] = field(default_factory=Counter)
    finished: int = 0
    is_over: bool = False  # it executes no more, whether or not every case has run
    _seen_since: dict[int, float] = field(default_factory=dict)  # when a display first saw each slot in flight

    def slowest_case(self) -> SlowCase | None:
        """Return the case that has been in flight longest, if that is long. It is timed from the first call."""
        now, cases = time.monotonic(), self.cases_in_flight()
        since = self._seen_since = {slot: self._seen_since.get(slot, now) for slot in sorted(cases)}
        slot = min(since, key=since.__getitem__, default=None)
        if slot is None or now - since[slot] < _SLOW_SECONDS:
            return None
        return SlowCase(cases[slot], now - since[slot])


class BatchListener(Protocol):
    """Follows a Batch on behalf of whoever started it. It is called in the thread that runs the Batch."""

    def run_opened(self, run: OpenedRun) -> None:
        """Note a new Run. Every Run of a Batch is opened before the first one starts."""

    def run_started(self, progress: Progress) -> None:
        """Follow a Run that starts now, perhaps beside others. The runner keeps `progress` up to date."""

    def notify(self, message: str) -> None:
        """Show the user a line that cannot wait for the summary."""
