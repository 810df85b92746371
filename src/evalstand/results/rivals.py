"""Which outputs of another Experiment a result was compared with, and whether those are still its current ones."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol, TypeAlias

from evalstand.record.payloads import Payloads, StoredScore
from evalstand.record.reader import Slot, SlotReader
from evalstand.record.stored import StoredRun
from evalstand.record.values import Opaque
from evalstand.results.filling import Filling, WantedSlots, fill_slots
from evalstand.results.json_data import jsonable

Outputs: TypeAlias = dict[int, dict[int, Any]]  # by the case's position, and then by repeat


class _EvalOfRun(Protocol):
    """One Eval of one Run."""

    @property
    def run(self) -> StoredRun: ...
    @property
    def index(self) -> int: ...


def add_output(outputs: Outputs, case: int, repeat: int, stored: Payloads) -> None:
    """Keep an Attempt's output, unless it crashed or is damaged."""
    if "output" in stored and "error" not in stored:
        outputs.setdefault(case, {})[repeat] = _without_stand_ins(stored["output"])


def _without_stand_ins(value: Any) -> Any:
    """Replace each recorded object by its fields, which is how a judge is shown the object itself."""
    if isinstance(value, Opaque):
        return _without_stand_ins(value.value)
    if type(value) is dict:
        return {key: _without_stand_ins(item) for key, item in value.items()}
    return [_without_stand_ins(item) for item in value] if type(value) in (list, tuple) else value


def newest_outputs(
    reader: SlotReader, runs: Sequence[_EvalOfRun], case_ids: Sequence[str | None], case_hashes: bytes | bytearray
) -> Outputs:
    """Return what some Runs of one Eval, given newest first, gave for each repeat of some cases."""
    repeat = max(each.run.header.evals[each.index].repeat for each in runs)
    outputs: Outputs = {}
    for filling in _fillings(reader, runs, WantedSlots(case_ids, case_hashes, repeat)):
        stored = reader.attachments(filling.recorded.attempt, ("output", "error")).payloads
        add_output(outputs, filling.case, filling.recorded.repeat, stored)
    return outputs


def _fillings(reader: SlotReader, runs: Sequence[_EvalOfRun], wanted: WantedSlots) -> Iterator[Filling[Slot]]:
    return fill_slots(wanted, (reader.slots(each.run, each.index) for each in runs))


def was_compared_with_another(scores: Iterable[StoredScore], rival: str, outputs: Iterable[Any]) -> bool:
    """Return whether any score rests on an output of a rival that is not among its outputs for that case."""
    known = {json.dumps(jsonable(output), sort_keys=True) for output in outputs}
    used = (score.metadata.get("rival_output") for score in scores if score.metadata.get("rival") == rival)
    return any(json.dumps(jsonable(output), sort_keys=True) not in known for output in used)


def has_rival_changed(
    reader: SlotReader, basis: _EvalOfRun, runs: Sequence[_EvalOfRun], rival_runs: Sequence[_EvalOfRun]
) -> bool:
    """Return whether any result that `runs` give for the cases of `basis` rests on another output than the rival's."""
    cases, rival = reader.core(basis.run).cases[basis.index], rival_runs[0].run.header.name
    outputs = newest_outputs(reader, rival_runs, cases.ids, cases.hashes)
    wanted = WantedSlots(cases.ids, cases.hashes, basis.run.header.evals[basis.index].repeat)
    for filling in _fillings(reader, runs, wanted):
        scores = reader.attachments(filling.recorded.attempt, ("scores",)).payloads.get("scores", ())
        if was_compared_with_another(scores, rival, outputs.get(filling.case, {}).values()):
            return True
    return False
