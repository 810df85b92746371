"""An eval file as pytest sees it: one item for each slot."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import pytest

from evalstand.base.errors import UsageError
from evalstand.record.masking import Masker
from evalstand.report.formatting import visible

if TYPE_CHECKING:
    from evalstand.app.pytest_batch import PytestBatch

KEYWORD = "evalstand-slot"


class SlotName(NamedTuple):
    experiment: str
    eval: str
    case_id: str
    repeat: int


class EvalFile(pytest.File):
    def __init__(self, *, batch: "PytestBatch", **arguments: Any) -> None:
        super().__init__(**arguments)
        self._batch = batch

    def collect(self) -> Iterator["SlotItem"]:
        try:
            runs = self._batch.add(self.path.resolve())
        except UsageError as error:
            raise self.CollectError(visible(Masker().text(str(error)))) from None
        experiments = Counter(each.declared.name for run in runs for each in run.evals)
        for run in runs:
            for each in run.evals:
                for slot in each.slots:
                    name = SlotName(run.experiment.name, each.declared.name, *each.key(slot)[:2])
                    parts = [f"eval={name.eval}"] * (len(experiments) > 1)
                    parts += [f"experiment={name.experiment}"] * (experiments[name.eval] > 1)
                    parts += [f"repeat={name.repeat + 1}"] * (each.repeat > 1)
                    title = visible(f"{name.case_id}[{','.join(parts)}]" if parts else name.case_id)
                    yield SlotItem.from_parent(
                        self, name=title.replace("\n", "\\n"), slot=name, number=slot, batch=self._batch
                    )


class SlotItem(pytest.Item):
    """It executes nothing: the whole Batch has run, concurrently, before pytest turns to the first item."""

    def __init__(self, *, slot: SlotName, number: int, batch: "PytestBatch", **arguments: Any) -> None:
        super().__init__(**arguments)
        self.slot, self.number, self._batch = slot, number, batch
        self.extra_keyword_matches.update((slot.experiment, slot.eval))
        self.keywords[KEYWORD] = True

    def runtest(self) -> None:
        outcome, text, log = self._batch.outcome_of(self.slot)
        self.add_report_section("call", "stdout", log)
        if outcome == "skipped":
            pytest.skip(text)
        if outcome == "failed":
            pytest.fail(text, pytrace=False)

    def reportinfo(self) -> tuple[Any, int, str]:
        return self.path, 0, f"{visible(self.slot.eval)}: {self.name}"
