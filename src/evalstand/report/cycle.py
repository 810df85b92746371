"""One cycle of a watch as it is shown: its results so far, their totals, and which differ from the cycle before."""

from collections import Counter, deque
from collections.abc import Iterator, Mapping
from pathlib import Path

from evalstand.base.project import Project
from evalstand.record.reader import Slot
from evalstand.report import formatting as fmt
from evalstand.results.attempts import result_of
from evalstand.results.batch import batch_reader, judge_batch
from evalstand.results.documents import AttemptResult, RunSummary, TotalCost
from evalstand.results.facts import FactsBuilder
from evalstand.results.figures import STATUS_NAMES, cost_figures
from evalstand.results.gates import GateOptions, Verdict
from evalstand.results.labels import LabelSet
from evalstand.results.live import LiveRun


class Cycle:
    """Follows the Run of one cycle. `before` is the `outcomes` of the last cycle that finished."""

    def __init__(self, number: int, folder: Path, before: Mapping[tuple[str, int], str]) -> None:
        self.number = number
        self.folder = folder
        self.run = LiveRun(folder)
        self.expected = self.run.progress()["expected"]
        self.outcomes: dict[
            tuple[str, int], str
        ] = {}  # by case and repeat: its status, or its score if it has no verdict
        self.counts = Counter(dict.fromkeys(STATUS_NAMES, 0))
        self.flipped = 0
        self.waiting: deque[Slot] = deque()  # finished, but not shown yet
        # These three are set by `conclude`.
        self.summary: RunSummary | None = None
        self.failures: list[AttemptResult] = []
        self.verdict: Verdict | None = None
        self._before = before
        self._slots: dict[int, Slot] = {}  # by ordinal
        self._spending = FactsBuilder(with_labels=False, with_slices=False)

    @property
    def done(self) -> int:
        return len(self._slots)

    def take(self, most: int) -> Iterator[tuple[AttemptResult, str]]:
        """Yield some new results, each with its outcome in the cycle before if that was another."""
        self.waiting += self.run.finished()
        with self.run.reader() as reader:
            for slot in [self.waiting.popleft() for _ in range(min(most, len(self.waiting)))]:
                attachments = reader.attachments(slot.attempt)
                result, key = result_of(slot, attachments), (slot.case_id or "", slot.repeat)
                outcome = fmt.score(result["mean_score"]) if result["status"] == "scored" else result["status"]
                earlier = self._before.get(key, outcome)
                self._slots[slot.ordinal] = slot
                self._spending.add(reader, slot, attachments)
                self.outcomes[key] = outcome
                self.counts[result["status"]] += 1
                self.flipped += earlier != outcome
                yield result, "" if earlier == outcome else earlier

    def result(self, ordinal: int) -> AttemptResult:
        return self.run.results([self._slots[ordinal]])[0]

    def costs(self) -> TotalCost:
        if self.summary:
            return self.summary
        costs = cost_figures(self._spending.facts, is_whole=True)
        return {
            "total_cost_usd": costs["total_cost_usd"],
            "unpriced_call_count": costs["unpriced_call_count"],
            "damaged": {},
        }

    def conclude(self) -> None:
        """Read the figures of the sealed Run and judge it, as `run` does."""
        run_ids = [self.folder.name]
        with batch_reader(self.folder.parent.parent, run_ids) as reader:
            judged = judge_batch(reader, run_ids, GateOptions(), {}, LabelSet.of_project(Project.find()))
        [self.summary] = judged.runs
        self.failures = [failure.result for failure in judged.failures]
        self.verdict = judged.verdict

    def notes(self) -> list[str]:
        """Return why the Run stopped early, if it did, and then its warnings."""
        if not self.summary:
            return []
        stopped = [f"It stopped early: {self.summary['stopped_because']}"] if self.summary["stopped"] else []
        return [fmt.visible(note) for note in stopped + self.summary["warnings"]]
