"""`accept`: a new Run that refers to stored Attempts under today's identity."""

from collections.abc import Iterator
from dataclasses import replace

from evalstand.base.errors import UsageError
from evalstand.record.slots import SlotReader
from evalstand.runner.adoption import Stored, match
from evalstand.runner.batch import Listener, Outcome, complete
from evalstand.runner.carry import Carried, used_by
from evalstand.runner.headers import headers_for
from evalstand.runner.open_run import OpenRun
from evalstand.runner.workspace import Workspace


def accept(workspace: Workspace, reader: SlotReader, stored: list[Stored], listener: Listener) -> Outcome:
    """All or none: nothing is written until every Attempt has a slot."""
    for each in stored:
        if each.slot.attempt is None or not reader.is_whole(each.slot.attempt):
            raise UsageError(f"Nothing was accepted: {each} is damaged. `evalstand check` names the file.")
    matched, gone = match(workspace.plan(), stored)
    if gone:
        more = f", nor are {len(gone) - 1:,} more" if len(gone) > 1 else ""
        raise UsageError(f"Nothing was accepted: {gone[0]} is no longer declared{more}. Name the others by @ATTEMPT.")

    def opened() -> Iterator[OpenRun]:
        for each, header in zip(matched, headers_for(workspace, [each.plan for each in matched]), strict=True):
            run = OpenRun(workspace, replace(each.plan, budget=None), replace(header, kind="accept", budget=None))
            yield run
            for index, slots in enumerate(each.stored):
                carried = Carried()
                for slot, adopted in slots.items():
                    carried.keep(header.first_slots[index] + slot, adopted.slot, "accepted")
                for origin, position in {(adopted.run, adopted.index) for adopted in slots.values()}:
                    carried.sources |= {
                        source: workspace.observer.today(source) for source in used_by(origin, position)
                    }
                run.take(index, carried)

    return complete(workspace, opened(), listener)
