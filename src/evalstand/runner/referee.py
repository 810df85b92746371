"""What the runner needs from whoever decides when enough cases have run. `app/deciding.py` has the one that does."""

from typing import Protocol

from evalstand.base.classes import quick_dataclass
from evalstand.base.progress import Progress
from evalstand.record.schema import Decision, Header
from evalstand.runner.plan import Reused
from evalstand.runner.queue import SlotQueue


@quick_dataclass(frozen=True)
class RefereedRun:
    """A Run that is open in the Record, where its Attempts can be read as they finish."""

    header: Header
    queue: SlotQueue
    progress: Progress
    reused: dict[int, Reused]  # what it has taken from earlier Runs, by the Eval's index


class Referee(Protocol):
    """Puts slots into the Runs' queues a few at a time, and keeps back those that it finds are not needed."""

    def begin(self, runs: list[RefereedRun]) -> None:
        """Take note of all the Batch's Runs, before any of them executes."""

    async def feed(self, run_ids: list[str], *, in_turns: bool) -> None:
        """Feed the Runs of one stage until they are over. With `in_turns`, only one has Attempts in flight at once."""

    def decisions(self, run_id: str) -> list[Decision]:
        """Return what has been decided about a Run's Evals."""
