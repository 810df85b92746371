"""A Run that is under way, as the same results that the report will have of it."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from evalstand.record.reader import RunFollower, Slot, SlotReader
from evalstand.results.attempts import read_result
from evalstand.results.documents import AttemptResult, RunOutline, RunProgress


class LiveRun:
    """Follows the segments of one Run. Making one raises UnreadableRun until the Run's header has been written."""

    def __init__(self, folder: Path) -> None:
        self._follower = RunFollower(folder)
        self.header = header = self._follower.run.header
        self.counts: Counter[str] = Counter()  # of the executed Attempts, by status
        self.about: RunOutline = {
            "id": header.id,
            "name": header.name,
            "by_eval": {each.name: {"repeat_n": each.repeat, "columns": each.columns} for each in header.evals},
        }

    def finished(self) -> list[Slot]:
        """Return the slots that have been executed since the last call, in the order that they finished."""
        slots = self._follower.finished()
        self.counts.update(slot.attempt.status for slot in slots if slot.attempt)
        return slots

    def reader(self) -> SlotReader:
        return self._follower.reader()

    def results(self, slots: Sequence[Slot]) -> list[AttemptResult]:
        with self.reader() as reader:
            return [read_result(reader, slot) for slot in slots]

    def progress(self) -> RunProgress:
        return {
            "id": self.header.id,
            "name": self.header.name,
            "expected": sum(each.expected for each in self.header.evals),
            "done": self.counts.total() + self._follower.carried,
            "carried": self._follower.carried,
            "counts": dict(sorted(self.counts.items())),
        }
