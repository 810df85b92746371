"""An Eval's figures for each value of each metadata key."""

import re
from collections.abc import Sequence
from typing import Any

from evalstand.record.slots import Attachments, Slot
from evalstand.report.calculations import Tally
from evalstand.report.formatting import value_text
from evalstand.results.json_data import jsonable

MOST_VALUES = 100  # a key with more is an id or free text, and not a way to group
_LONGEST_VALUE = 200
_KEPT = re.compile("expected|counts|judged|retried|damaged|latency_ms|(pass_rate|mean_score)(_.*)?|uncached_.*")
NO_VALUE = "(none)"


class Slices:
    def __init__(self) -> None:
        self._tallies: dict[str, dict[str, Tally] | None] = {}  # None once a key has too many values

    def add(self, slot: Slot, attachments: Attachments, retried: Sequence[Attachments]) -> None:
        metadata = attachments.payloads.get("case", {}).get("metadata") or {}
        for key, value in metadata.items():
            key = key if type(key) is str else _name(key)
            if (tallies := self._tallies.setdefault(key, {})) is None:
                continue
            # A list is a set of tags, and its case counts under each.
            names = {_name(each) for each in (value or [None] if type(value) in (list, tuple, set) else [value])}
            for name in names:
                (tallies.get(name) or tallies.setdefault(name, Tally())).add(slot, attachments, retried)
            if len(tallies) > MOST_VALUES or max(map(len, names)) > _LONGEST_VALUE:
                self._tallies[key] = None

    def figures(self) -> dict[str, dict[str, Any]]:
        return {
            key: {name: _brief(tallies[name]) for name in sorted(tallies, key=naturally)}
            for key, tallies in self._tallies.items()
            if tallies
        }


def _name(value: Any) -> str:
    return NO_VALUE if value is None or value == "" else value_text(jsonable(value, set()), indent=None)


def naturally(name: str) -> list[Any]:
    """So that level 2 comes before level 10."""
    return [int(part) if at % 2 else part.casefold() for at, part in enumerate(re.split("([0-9]+)", name))] + [-1, name]


def _brief(tally: Tally) -> dict[str, Any]:
    return {name: value for name, value in tally.figures().items() if _KEPT.fullmatch(name)}
