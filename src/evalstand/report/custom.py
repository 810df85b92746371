"""What a custom report works with: the Sample as typed Attempts, Calculations over it, and families of pages."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from math import fsum, isfinite, sqrt
from typing import Any, NamedTuple, TypeAlias, overload

from evalstand.base.errors import UsageError, choices
from evalstand.models import Score
from evalstand.report import formatting as fmt
from evalstand.report.blocks import Block, Cell, Figure, Point
from evalstand.report.means import Mean
from evalstand.report.projections import Document
from evalstand.report.slices import naturally
from evalstand.report.statistics import t_critical


@dataclass(frozen=True)
class Attempt:
    """One recorded result. Its values are JSON data, and what is unknown is None."""

    experiment: str
    eval: str
    case_id: str
    repeat_index: int
    status: str
    input: Any
    expected: Any
    output: Any
    metadata: Mapping[str, Any]
    error: str | None
    scores: Sequence[Score]
    mean_score: float | None
    latency_ms: float | None  # None when a reply came from the cache
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None  # with nothing reused
    locator: str
    link: str
    retried: Sequence["Attempt"] = ()  # the failures that it was a retry of


def attempt_of(experiment: str, result: Document, link: str, retried: Sequence[Attempt] = ()) -> Attempt:
    own: Document = {
        "scores": [Score(**each) for each in result["scores"]],
        "latency_ms": result["latency_ms"] if result["reuse"] == "none" else None,
        "cost_usd": None if result["unpriced_call_count"] else result["uncached_cost_usd"],
    }
    shared = {name: result[name] for name in _FIELDS if name in result}
    return Attempt(experiment=experiment, link=link, retried=retried, **shared | own)


class Unfilled(NamedTuple):
    """A slot with no Attempt. It still counts in the denominator of its Experiment, Eval and case."""

    experiment: str
    eval: str
    case_id: str | None
    repeat_index: int


_FIELDS = [each.name for each in fields(Attempt)]
Key: TypeAlias = str | Callable[[Attempt], Any]


@dataclass(frozen=True)
class Measure:
    """A Calculation's result. It may stand in a Table as it is."""

    name: str
    unit: str
    value: float | None
    interval: Sequence[float] | None
    measured: int
    expected: int

    def __str__(self) -> str:
        figure = self.figure()
        return f"{figure.value} ({figure.note})" if figure.note else figure.value

    def cell(self) -> Cell:
        bounds = "–".join(fmt.in_unit(bound, self.unit) for bound in self.interval or ())
        return Cell(fmt.in_unit(self.value, self.unit), fmt.measured(self.measured, self.expected), interval=bounds)

    def figure(self) -> Figure:
        cell = self.cell()
        return Figure(self.name, cell.text, "; ".join(filter(None, [cell.interval, cell.note])))

    def point(self, x: float | str) -> Point:
        return Point(x, self.value, self.interval, fmt.measured(self.measured, self.expected))


@dataclass(frozen=True)
class Calculation:
    """The mean of `value` over cases, with its 95% interval. `value` gives None where it cannot measure."""

    name: str
    value: Callable[[Attempt], float | Sequence[float] | None]
    unit: str = "number"

    def __post_init__(self) -> None:
        if self.unit not in fmt.UNITS:
            raise UsageError(f"Calculation has no unit {self.unit!r}. {choices(self.unit, fmt.UNITS, 'units')}")

    def __call__(self, sample: "Sample") -> Measure:
        mean, is_share = Mean(), self.unit in ("percent", "score")
        cases: dict[tuple[str, str | None], list[Attempt]] = {}
        for attempt in sample:
            cases.setdefault((attempt.eval, attempt.case_id), []).append(attempt)
        for case, attempts in enumerate(cases.values()):
            for attempt in attempts:
                for each in (attempt, *attempt.retried):
                    if values := self._values(each, is_share=is_share):
                        mean.add(case, fsum(values), len(values), int(each is attempt))
        value, bounds = mean.estimate() if is_share else _unbounded([t / n for t, n, _ in mean.sums()])
        return Measure(self.name, self.unit, value, bounds, mean.measured, sample.expected)

    def _values(self, attempt: Attempt, *, is_share: bool) -> Sequence[float]:
        given = self.value(attempt)
        values: Any = () if given is None else given if isinstance(given, list | tuple) else [given]
        for value in values:
            if not isinstance(value, int | float) or not isfinite(value) or (is_share and not 0 <= value <= 1):
                wanted = "a number from 0 to 1" if is_share else "a number"
                raise UsageError(f"{self.name!r} gave {value!r} for {attempt.case_id!r}. Give {wanted}, or None.")
        return list(values)


def _unbounded(values: list[float]) -> tuple[float | None, list[float] | None]:
    if (count := len(values)) < 2:
        return (values[0] if values else None), None
    mean = fsum(values) / count
    half = t_critical(count - 1) * sqrt(fsum([(value - mean) ** 2 for value in values]) / (count - 1) / count)
    return mean, [mean - half, mean + half]


def _verdict(attempt: Attempt) -> float | None:
    is_whole = all(score.error is None for score in attempt.scores)
    return 0 if attempt.status == "fail" else 1 if attempt.status == "pass" and is_whole else None


PASS_RATE = Calculation("Pass rate", _verdict, "percent")
MEAN_SCORE = Calculation("Mean score", lambda each: [s.value for s in each.scores if s.value is not None], "score")


class Sample(Sequence[Attempt]):
    """The Attempts that the report is about, without the stale ones."""

    def __init__(self, attempts: Sequence[Attempt], unfilled: Sequence[Unfilled] = ()) -> None:
        self._attempts, self._unfilled = attempts, unfilled

    @overload
    def __getitem__(self, index: int) -> Attempt: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Attempt]: ...
    def __getitem__(self, index: int | slice) -> Attempt | Sequence[Attempt]:
        return self._attempts[index]

    def __iter__(self) -> Iterator[Attempt]:
        return iter(self._attempts)

    def __len__(self) -> int:
        return len(self._attempts)

    @property
    def expected(self) -> int:
        """Its slots, filled or not."""
        return len(self._attempts) + len(self._unfilled)

    def where(self, test: Callable[[Attempt], Any] | None = None, /, **wanted: Any) -> "Sample":
        """Those that pass a test, and whose named fields or metadata keys have the given values."""
        tests = [(self._getter(name), value) for name, value in wanted.items()]

        def fits(each: Any) -> bool:
            return all(get(each) == value for get, value in tests) and (test is None or test(each))

        knows = test is None and wanted.keys() <= set(Unfilled._fields)
        return Sample([*filter(fits, self._attempts)], [*filter(fits, self._unfilled)] if knows else ())

    def by(self, key: Key) -> dict[Any, "Sample"]:
        """Split by a field, a metadata key or a function, in natural order. A list or a dict groups as its JSON."""
        get = self._getter(key) if isinstance(key, str) else key
        groups: dict[Any, tuple[list[Any], list[Any]]] = {}
        for side, members in enumerate([self._attempts, self._unfilled if key in Unfilled._fields else ()]):
            for each in members:
                value = get(each)  # type: ignore[arg-type]
                value = fmt.value_text(value, indent=None) if type(value) in (list, dict) else value
                groups.setdefault(value, ([], []))[side].append(each)
        return {value: Sample(*groups[value]) for value in sorted(groups, key=_order)}

    def _getter(self, name: str) -> Callable[[Any], Any]:
        if name in _FIELDS:
            return lambda each: getattr(each, name)
        if self._attempts and not any(name in each.metadata for each in self._attempts):
            known = [*_FIELDS, *sorted({key for each in self._attempts for key in each.metadata})]
            raise UsageError(f"No Attempt has a field or a metadata key {name!r}. {choices(name, known, 'names')}")
        return lambda each: each.metadata.get(name)


def _order(value: Any) -> tuple[int, Any]:
    return (0, value) if isinstance(value, int | float) else (2, 0) if value is None else (1, naturally(str(value)))


@dataclass(frozen=True)
class PageFamily:
    """A page for each part of a Sample, made by `blocks(name, part)`, and one that lists them."""

    title: str
    parts: Mapping[Any, Sample]
    blocks: Callable[[Any, Sample], Iterable[Block]]
