"""Find which column of a table holds each field of a result.

A flag such as `--input question` names a field's column. Without its flag, a field comes from its usual column, if
the table has one. Names match loosely, and `scores.exact` reaches into an object.
"""

import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

from evalstand.base.errors import UsageError, choices
from evalstand.tables.rows import Row, column_key

_NAME_AND_SCALE = re.compile(r"(?P<name>.+)=(?P<worst>-?\d+(?:\.\d+)?)\.\.(?P<best>-?\d+(?:\.\d+)?)")
_ABSENT = object()


@dataclass(frozen=True, kw_only=True)
class ColumnNames:
    """The columns that hold each field. Each field has the name of its flag."""

    input: tuple[str, ...] = ()
    output: tuple[str, ...] = ()
    expected: tuple[str, ...] = ()
    id: tuple[str, ...] = ()
    score: tuple[str, ...] = ()  # on the command line, each may end with a scale, as in `rating=1..5`
    verdict: tuple[str, ...] = ()
    error: tuple[str, ...] = ()
    repeat: tuple[str, ...] = ()
    latency: tuple[str, ...] = ()
    input_tokens: tuple[str, ...] = ()
    output_tokens: tuple[str, ...] = ()
    cost: tuple[str, ...] = ()
    metadata: tuple[str, ...] = ()
    split_by: tuple[str, ...] = ()

    def by_flag(self) -> dict[str, tuple[str, ...]]:
        """Return the columns of each field that has any, under the field's flag, such as `--split-by`."""
        return {"--" + field.replace("_", "-"): names for field, names in asdict(self).items() if names}

    def all_names(self) -> list[str]:
        """Return the columns of all fields, in the order of the fields."""
        return [name for names in self.by_flag().values() for name in names]

    def with_defaults(self) -> "ColumnNames":
        """Give each field that has no column its usual one, unless another field has taken that."""
        named = self
        if not self.score and not self.verdict:  # naming any score or verdict turns off the defaults of both
            named = replace(self, score=("score",), verdict=("passed",))
        taken = {_loose_key(name) for name in named.all_names()}

        def usual(name: str) -> tuple[str, ...]:
            return () if _loose_key(name) in taken else (name,)

        return replace(
            named,
            input=self.input or usual("input"),
            output=self.output or usual("output"),
            expected=self.expected or usual("expected"),
            id=self.id or usual("id"),
            error=self.error or usual("error"),
            repeat=self.repeat or usual("repeat"),
            latency=self.latency or usual("latency_ms"),
            input_tokens=self.input_tokens or usual("input_tokens"),
            output_tokens=self.output_tokens or usual("output_tokens"),
            cost=self.cost or usual("cost_usd"),
        )


class ScoreScale(NamedTuple):
    """The values of a score's column that stand for 0 and for 1. `worst` may be the larger."""

    worst: float
    best: float


UNIT_SCALE = ScoreScale(worst=0, best=1)


class RowValues(NamedTuple):
    """The values of one row, divided by whether a field asks for them."""

    wanted: dict[str, Any]  # by the names in ColumnNames, however the table spells them
    others: dict[str, Any]  # by the table's own names


class TableColumns:
    """Picks the wanted values out of each row, and notes which columns the table turns out to have.

    JSON rows have no header and may leave keys out, so the columns are known for certain only after the last row.
    """

    def __init__(self, from_flags: ColumnNames) -> None:
        """Take the scales off the names that the flags give, and add the usual columns of the other fields."""
        named_scales = dict(map(_split_scale, from_flags.score))
        self._from_flags = replace(from_flags, score=tuple(named_scales))
        self.names = self._from_flags.with_defaults()
        self.scales = {name: named_scales.get(name, UNIT_SCALE) for name in self.names.score}
        self.wanted = self.names.all_names()
        self._found: set[str] = set()  # the wanted names that some row has
        self._seen: dict[str, None] = {}  # all of the table's names, in order, for messages
        # Nearly every row has the same keys, and matching names is slow.
        self._paths_for = lru_cache(maxsize=256)(self._find_paths)

    def read(self, row: Row) -> RowValues:
        """Divide a row's values into those that a field asks for, and all others."""
        paths = self._paths_for(tuple(row.values))
        wanted = {}
        for name, path in paths.items():
            value: Any = row.values
            for key in path:
                value = value.get(key, _ABSENT) if isinstance(value, dict) else _ABSENT
            if value is not _ABSENT:
                wanted[name] = value
        self._found.update(wanted)
        used = {path[0] for path in paths.values()}
        others = {name: value for name, value in row.values.items() if name not in used}
        return RowValues(wanted=wanted, others=others)

    def has_any(self, names: tuple[str, ...]) -> bool:
        """Return whether any row so far has had one of these wanted columns."""
        return not self._found.isdisjoint(names)

    def require_enough(self, file: str) -> None:
        """Raise unless the rows so far have had every column that a flag names, and those that any result needs."""
        for flag, names in self._from_flags.by_flag().items():
            for name in names:
                if name not in self._found:
                    hint = choices(name, self._seen, "columns")
                    raise UsageError(f"{file} has no column {name!r} for {flag}. {hint}")
        listed = choices("", self._seen, "columns")
        if not self.has_any(self.names.output):
            raise UsageError(f"{file} has no column 'output'. {listed} If it holds results, name one with --output.")
        if not self.has_any(self.names.input + self.names.id):
            raise UsageError(f"{file} has no column 'input' or 'id'. {listed} Name one with --input or --id.")

    def warnings(self, file: str) -> Iterator[str]:
        """Yield what the table lacks and can do without, once every row has been read."""
        if not self.has_any(self.names.input):
            yield f"{file} has no column 'input', so inputs are unknown. --input names one."
        if not self.has_any(self.names.score + self.names.verdict):
            yield (
                f"{file} has no column 'score' or 'passed', so nothing is scored. {choices('', self._seen, 'columns')} "
                "Name one with --score or --verdict, or apply an Eval's scorers: evalstand rescore RUN --eval NAME"
            )

    def _find_paths(self, present: tuple[str, ...]) -> dict[str, list[str]]:
        """Return the keys that lead to each wanted name, in a row that has the columns `present`."""
        self._seen.update(dict.fromkeys(present))
        paths = {}
        for name in self.wanted:
            outer, *inner = name.split(".")
            # A column that has a dot in its own name comes before a path into an object.
            if (column := _match(name, present, asked_as=name)) is not None:
                paths[name] = [column]
            elif (column := _match(outer, present, asked_as=name)) is not None:
                paths[name] = [column, *inner]
        return paths


def _match(name: str, present: tuple[str, ...], *, asked_as: str) -> str | None:
    """Return the column with exactly this name, or else the only one that is another spelling of it."""
    if name in present:
        return name
    alike = [column for column in present if _loose_key(column) == _loose_key(name)]
    if len(alike) > 1:
        raise UsageError(f"{asked_as!r} could mean {' or '.join(map(repr, alike))}. Spell it as one of them.")
    return alike[0] if alike else None


def _loose_key(name: str) -> str:
    """Return what is equal in `Latency (ms)`, `latencyMs` and `latency_ms`."""
    return re.sub(r"[\s_()\[\]-]", "", column_key(name))


def _split_scale(typed: str) -> tuple[str, ScoreScale]:
    """Return the column and the scale that `--score` gives, as `rating=1..5` or as a bare name."""
    match = _NAME_AND_SCALE.fullmatch(typed)
    if not match:
        return typed, UNIT_SCALE
    name, scale = match["name"], ScoreScale(worst=float(match["worst"]), best=float(match["best"]))
    if scale.worst == scale.best:
        raise UsageError(f"--score {typed}: the worst and the best value are the same. Write it as {name}=1..5.")
    return name, scale
