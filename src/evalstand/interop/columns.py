"""Which column of a table holds each field of a result."""

import re
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Any

from evalstand.base.errors import UsageError, choices
from evalstand.tables.rows import Row, column_key

# A field's usual column has the field's name, except for these.
_USUAL = {"latency": "latency_ms", "cost": "cost_usd"} | dict.fromkeys(["score", "verdict", "metadata", "split_by"])
_SCALE = re.compile(r"(.+)=(-?\d+(?:\.\d+)?)\.\.(-?\d+(?:\.\d+)?)")
_ABSENT = object()


@dataclass(frozen=True)
class Layout:
    """The columns that each flag names. Without its flag, a field comes from its usual column if there is one."""

    input: tuple[str, ...] = ()
    output: tuple[str, ...] = ()
    expected: tuple[str, ...] = ()
    id: tuple[str, ...] = ()
    score: tuple[str, ...] = ()
    verdict: tuple[str, ...] = ()
    error: tuple[str, ...] = ()
    repeat: tuple[str, ...] = ()
    latency: tuple[str, ...] = ()
    input_tokens: tuple[str, ...] = ()
    output_tokens: tuple[str, ...] = ()
    cost: tuple[str, ...] = ()
    metadata: tuple[str, ...] = ()
    split_by: tuple[str, ...] = ()

    def given(self) -> list[str]:
        return [_flag(each.name) for each in fields(self) if getattr(self, each.name)]


def _flag(field: str) -> str:
    return f"--{field.replace('_', '-')}"


def _letters(name: str) -> str:
    """What is equal in `Latency (ms)`, `latencyMs` and `latency_ms`."""
    return re.sub(r"[\s_()\[\]-]", "", column_key(name))


class Columns:
    """Reads the fields of rows, and notes which columns the table turned out to have."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self.names = {each.name: getattr(layout, each.name) for each in fields(layout)}
        if not layout.score and not layout.verdict:
            self.names |= {"score": ("score",), "verdict": ("passed",)}
        self.scales = dict(map(_scaled, self.names["score"]))
        self.names["score"] = tuple(self.scales)
        claimed = {_letters(name) for names in self.names.values() for name in names}
        for field, names in self.names.items():
            usual = _USUAL.get(field, field)
            if not names and usual and _letters(usual) not in claimed:
                self.names[field] = (usual,)
        self.wanted = [name for names in self.names.values() for name in names]
        self._found: set[str] = set()
        self._seen: dict[str, None] = {}
        self._locate = lru_cache(maxsize=256)(self._paths)

    def _paths(self, present: tuple[str, ...]) -> dict[str, list[str]]:
        """The keys that lead to each wanted name. `scores.exact` reaches into an object, unless it is a column."""
        self._seen |= dict.fromkeys(present)
        paths = {}
        for name in self.wanted:
            for first, *rest in ([name], name.split(".")):
                found = [first] if first in present else [c for c in present if _letters(c) == _letters(first)]
                if len(found) > 1:
                    raise UsageError(f"{name!r} could mean {' or '.join(map(repr, found))}. Spell it as one of them.")
                if found:
                    paths[name] = [*found, *rest]
                    break
        return paths

    def read(self, row: Row) -> tuple[dict[str, Any], dict[str, Any]]:
        """The wanted values that the row has, by the names that they were asked for; and all its others."""
        paths, values = self._locate(tuple(row.values)), {}
        for name, path in paths.items():
            value: Any = row.values
            for key in path:
                value = value.get(key, _ABSENT) if isinstance(value, dict) else _ABSENT
            if value is not _ABSENT:
                values[name] = value
        self._found.update(values)
        used = {path[0] for path in paths.values()}
        return values, {name: value for name, value in row.values.items() if name not in used}

    def has(self, field: str) -> bool:
        return not self._found.isdisjoint(self.names[field])

    def require(self, file: str) -> None:
        """A JSON row may leave a key out, so a column is missing only if no row has it."""
        for field, names in self.names.items():
            for name in names if getattr(self._layout, field) else ():
                if name not in self._found:
                    hint = choices(name, self._seen, "columns")
                    raise UsageError(f"{file} has no column {name!r} for {_flag(field)}. {hint}")
        listed = choices("", self._seen, "columns")
        if not self.has("output"):
            raise UsageError(f"{file} has no column 'output'. {listed} If it holds results, name one with --output.")
        if not self.has("score") and not self.has("verdict"):
            raise UsageError(f"{file} has no column 'score' or 'passed'. {listed} Name one with --score or --verdict.")
        if not self.has("input") and not self.has("id"):
            raise UsageError(f"{file} has no column 'input' or 'id'. {listed} Name one with --input or --id.")


def _scaled(typed: str) -> tuple[str, tuple[float, float]]:
    """A score's column and its scale, from `rating=1..5` or a bare name."""
    if not (found := _SCALE.fullmatch(typed)):
        return typed, (0, 1)
    if float(found[2]) == float(found[3]):
        raise UsageError(f"--score {typed}: the worst and the best value are the same. Write it as {found[1]}=1..5.")
    return found[1], (float(found[2]), float(found[3]))
