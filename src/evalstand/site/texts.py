"""A table in which a shard's files hold each text once. static/shards.js reads it as `TextReader` does.

In the data of those files, a string that starts with `~` stands for an entry of the table:

    ~7    entry 7
    ~l7   the same, which is indented JSON, on one line
    ~j7   the value that this JSON stands for

An entry is one of these, and refers only to those before it:

    "text"
    [3, "rest"]    entry 3, which ends in "…", with the rest of the text in place of that
    {"data": ...}  a message, or another item of a list that a growing conversation repeats
"""

import json
import re
from collections.abc import Sequence
from typing import Any

from evalstand.results.json_data import value_text

_SHORTEST_SHARED = 24  # characters
_FEWEST_ITEMS_SHARED = 3
_USERS_VALUES = frozenset({"input", "expected", "output", "metadata"})  # the keys whose data a page shows as JSON
_INDENTED_STARTS = ("{\n", "[\n")
_LINE_BREAK = re.compile(r"\n *")
_SHAREABLE = frozenset({str, list, tuple, dict})


def _on_one_line(indented: str) -> str:
    """Return indented JSON as it is written without an indent. No string in JSON holds a line break."""
    return _LINE_BREAK.sub("", indented.replace(",\n", ", \n"))


class TextTable:
    """Replaces the texts in JSON data with references, and collects them as `entries`."""

    def __init__(self) -> None:
        self._entries: list[object] = []
        self._given = 0  # how many of them `new_entries` has returned
        self._references: dict[str, str] = {}  # by the text
        self._indented: dict[str, int] = {}  # the entries that are indented JSON, by their form on one line
        self._items: dict[str, str] = {}  # references to items of lists, by their repr

    def new_entries(self) -> list[object]:
        """Return the entries that have been added since the last call. They go in the file that first uses them."""
        entries, self._given = self._entries[self._given :], len(self._entries)
        return entries

    def column(self, values: Sequence[Any], name: str = "") -> Sequence[Any]:
        """Share some values of one field."""
        kinds = set(map(type, values))
        if kinds == {str}:
            text = self.text
            return [text(value) if len(value) >= _SHORTEST_SHARED or "~" in value else value for value in values]
        if kinds.isdisjoint(_SHAREABLE):
            return values
        return [self.shared(value, name) for value in values]

    def text(self, text: str) -> str:
        """Return what stands for a text: itself if it is short, and otherwise a reference."""
        reference = self._references.get(text)
        if reference is not None:
            return reference
        if len(text) < _SHORTEST_SHARED and not text.startswith("~"):
            return text
        if self._indented and text in self._indented:
            return f"~l{self._indented[text]}"
        return self._add_text(text, text)

    def continue_text(self, clipped: str, whole: str) -> None:
        """Add a text of which the table has the start, ending in "…"."""
        start = clipped.removesuffix("…")
        reference = self._references.get(clipped)
        if reference and start != clipped and whole.startswith(start) and whole not in self._references:
            self._add_text(whole, [int(reference[1:]), whole[len(start) :]])

    def _add_text(self, text: str, entry: object) -> str:
        number = len(self._entries)
        self._entries.append(entry)
        if text.startswith(_INDENTED_STARTS):
            self._indented[_on_one_line(text)] = number
        reference = self._references[text] = f"~{number}"
        return reference

    def shared(self, value: Any, name: str = "") -> Any:
        """Return JSON data with references in place of its texts. `name` is the key that it stands under."""
        kind = type(value)
        if kind is str:
            return self.text(value)
        if kind not in _SHAREABLE or not value:
            return value
        if self._indented and name in _USERS_VALUES:
            number = self._indented.get(value_text(value, indent=None))
            if number is not None:
                return f"~j{number}"
        shared = self.shared
        if kind is dict:
            return {
                key: shared(item, key) if item and type(item) in _SHAREABLE else item for key, item in value.items()
            }
        if name == "input" and len(value) >= _FEWEST_ITEMS_SHARED:
            return list(map(self._item, value))
        return [shared(item) if item and type(item) in _SHAREABLE else item for item in value]

    def _item(self, item: Any) -> Any:
        if type(item) is str or type(item) not in _SHAREABLE:
            return self.shared(item)
        key = repr(item)  # 1, 1.0 and True are equal, but must stay apart
        if key not in self._items:
            self._entries.append({"data": self.shared(item)})
            self._items[key] = f"~{len(self._entries) - 1}"
        return self._items[key]


class TextReader:
    """Puts the entries of a table back into data that refers to them."""

    def __init__(self, entries: list[Any]) -> None:
        self._entries = entries

    def restored(self, value: Any) -> Any:
        kind = type(value)
        if kind is str:
            return self._meant_by(value) if value.startswith("~") else value
        if kind is list:
            return [self.restored(item) for item in value]
        if kind is dict:
            return {key: self.restored(item) for key, item in value.items()}
        return value

    def _meant_by(self, reference: str) -> Any:
        if reference[1] == "l":
            return _on_one_line(self._entry(int(reference[2:])))
        if reference[1] == "j":
            return json.loads(_on_one_line(self._entry(int(reference[2:]))))
        return self._entry(int(reference[1:]))

    def _entry(self, number: int) -> Any:
        entry = self._entries[number]
        if type(entry) is list:
            return self._entry(entry[0]).removesuffix("…") + entry[1]
        return self.restored(entry["data"]) if type(entry) is dict else entry
