"""One cycle of a watch as it is shown: its results so far, their totals, and which differ from the cycle before."""

from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from evalstand.base.errors import UsageError
from evalstand.base.project import Project
from evalstand.record.reader import Slot, SlotReader
from evalstand.report import formatting as fmt
from evalstand.results.attempts import result_of
from evalstand.results.batch import JudgedBatch, batch_reader, judge_batch
from evalstand.results.documents import AttemptResult, RunOutline, TotalCost
from evalstand.results.facts import FactsBuilder
from evalstand.results.figures import STATUS_NAMES, cost_figures
from evalstand.results.gates import GateOptions
from evalstand.results.labels import LabelSet, label_key
from evalstand.results.live import LiveRun


class CaseKey(NamedTuple):
    """What names one repeat of a case from one cycle to the next."""

    experiment: str
    eval: str
    case_id: str | None
    repeat: int


class FinishedCase(NamedTuple):
    """A new result of a cycle."""

    result: AttemptResult
    run: RunOutline
    order: int  # its place among the cycle's rows, where the Experiments' results on one case are side by side
    was: str  # its outcome in the cycle before, or "" if that was the same


class Cycle:
    """Follows the Runs of one cycle. `before` is the `outcomes` of the last cycle that finished."""

    def __init__(self, number: int, folders: Sequence[Path], before: Mapping[CaseKey, str]) -> None:
        self.number = number
        self.folders = folders
        self.runs = [LiveRun(folder) for folder in folders]
        self.titles = [fmt.title(run.header.name, each.name) for run in self.runs for each in run.header.evals]
        self.expected = sum(run.progress()["expected"] for run in self.runs)
        self.outcomes: dict[CaseKey, str] = {}  # its status, or its score if it has no verdict
        self.counts = Counter(dict.fromkeys(STATUS_NAMES, 0))
        self.flipped = 0
        self.judged: JudgedBatch | None = None  # set by `conclude`
        self._before = before
        self._waiting: list[deque[Slot]] = [deque() for _ in self.runs]  # finished, but not shown yet
        self._slots: dict[int, Slot] = {}  # by their order
        self._spending = FactsBuilder(with_classes=False, with_slices=False)
        self._labels = LabelSet()
        with suppress(UsageError):  # `conclude` reports a mistake in their files
            self._labels = LabelSet.of_project(Project.find())

    @property
    def done(self) -> int:
        return len(self._slots)

    @property
    def has_waiting(self) -> bool:
        """Whether results have been read that `take` has yet to give."""
        return any(self._waiting)

    def take(self, most: int) -> Iterator[FinishedCase]:
        """Yield about so many new results, of all the Runs together."""
        for position, (run, waiting) in enumerate(zip(self.runs, self._waiting, strict=True)):
            waiting += run.finished()
            with run.reader() as reader:
                for _ in range(min(-(-most // len(self.runs)), len(waiting))):
                    yield self._finished_case(reader, position, waiting.popleft())

    def _finished_case(self, reader: SlotReader, position: int, slot: Slot) -> FinishedCase:
        """Read and count a result of the Run at `position`."""
        run, attachments = self.runs[position], reader.attachments(slot.attempt)
        result, key = result_of(slot, attachments), CaseKey(run.header.name, slot.eval, slot.case_id, slot.repeat)
        outcome = fmt.score(result["mean_score"]) if result["status"] == "scored" else result["status"]
        earlier, order = self._before.get(key, outcome), slot.ordinal * len(self.runs) + position
        self._slots[order] = slot
        self._spending.add(reader, slot, attachments)
        self.outcomes[key] = outcome
        self.counts[result["status"]] += 1
        self.flipped += earlier != outcome
        return FinishedCase(self._labelled(slot, result), run.about, order, was="" if earlier == outcome else earlier)

    def run_of(self, order: int) -> LiveRun:
        return self.runs[order % len(self.runs)]

    def result(self, order: int) -> AttemptResult:
        slot = self._slots[order]
        return self._labelled(slot, self.run_of(order).results([slot])[0])

    def _labelled(self, slot: Slot, result: AttemptResult) -> AttemptResult:
        """Return a result with people's labels of its output, if there are any."""
        by_key = self._labels.of_eval(slot.eval)
        labels = by_key.get(label_key(slot.case_hash, result)) if by_key and result["error"] is None else None
        return {**result, "labels": [label.data() for label in labels]} if labels else result

    def costs(self) -> TotalCost:
        """Return what has been spent. Calls outside any Attempt are known only once the Runs are sealed."""
        if self.judged:
            runs = self.judged.runs
            known = [run["total_cost_usd"] for run in runs if run["total_cost_usd"] is not None]
            unpriced = sum(run["unpriced_call_count"] for run in runs)
            return {"total_cost_usd": sum(known) if known else None, "unpriced_call_count": unpriced, "damaged": {}}
        costs = cost_figures(self._spending.facts, is_whole=True)
        return {
            "total_cost_usd": costs["total_cost_usd"],
            "unpriced_call_count": costs["unpriced_call_count"],
            "damaged": {},
        }

    def conclude(self) -> None:
        """Read the figures of the sealed Runs and judge them, as `run` does."""
        run_ids = [folder.name for folder in self.folders]
        with batch_reader(self.folders[0].parent.parent, run_ids) as reader:
            self.judged = judge_batch(reader, run_ids, GateOptions(), {}, LabelSet.of_project(Project.find()))

    def stops(self) -> list[str]:
        """Say of each Run that stopped early why it did."""
        runs = self.judged.runs if self.judged else []
        return [
            fmt.visible(f"{run['name'] if len(runs) > 1 else 'It'} stopped early: {run['stopped_because']}")
            for run in runs
            if run["stopped"]
        ]

    def warnings(self) -> list[str]:
        runs = self.judged.runs if self.judged else []
        return [fmt.visible(warning) for run in runs for warning in run["warnings"]]
