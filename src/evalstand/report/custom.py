"""What a project's own report works with: the Sample as Attempts, Calculations over it, and families of pages.

docs/custom-reports.md describes these for users. Their code may pass anything, so what it gives is checked here,
where a message can still name the mistake.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from math import fsum, isfinite, sqrt
from typing import Any, NamedTuple, TypeAlias, overload

from evalstand.base.errors import UsageError, choices
from evalstand.models import Score
from evalstand.report import formatting as fmt
from evalstand.report.blocks import CUSTOM_BLOCKS, Block, Cell, Figure, Point, Text, check_block
from evalstand.results.documents import AttemptResult, Interval, ScoreData
from evalstand.results.figures import naturally
from evalstand.results.missing import Use, counts_as_zero, gap_of, has_verdict
from evalstand.results.statistics import Mean, t_critical

# The Sample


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
    latency_ms: float | None  # with nothing reused
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None  # with nothing reused
    locator: str
    link: str
    retried: Sequence["Attempt"] = ()  # the failures that it was a retry of


def attempt_of(experiment: str, result: AttemptResult, link: str, retried: Sequence[Attempt] = ()) -> Attempt:
    """Convert a result for a custom report. A cost that would mislead an average becomes None."""
    return Attempt(
        experiment=experiment,
        eval=result["eval"],
        case_id=result["case_id"],  # type: ignore[arg-type]  # it is None only where the Run's list of cases is lost
        repeat_index=result["repeat_index"],
        status=result["status"],
        input=result["input"],
        expected=result["expected"],
        output=result["output"],
        metadata=result["metadata"],
        error=result["error"],
        scores=[_score_of(score) for score in result["scores"]],
        mean_score=result["mean_score"],
        latency_ms=result["uncached_latency_ms"],
        input_tokens=result["input_tokens"],
        output_tokens=result["output_tokens"],
        cost_usd=None if result["unpriced_call_count"] else result["uncached_cost_usd"],
        locator=result["locator"],
        link=link,
        retried=retried,
    )


def _score_of(data: ScoreData) -> Score:
    if "skipped" in data:
        return Score.skip(data["scorer_name"]).model_copy(update={"metadata": data["metadata"]})
    return Score(data["scorer_name"], data["value"], data["passed"], data["error"], data["metadata"])


class Unfilled(NamedTuple):
    """A slot with no Attempt. It still counts in the denominator of its Experiment, Eval and case."""

    experiment: str
    eval: str
    case_id: str | None
    repeat_index: int


_ATTEMPT_FIELDS = [field.name for field in fields(Attempt)]
Key: TypeAlias = str | Callable[[Attempt], Any]


class CustomSample(Sequence[Attempt]):
    """The Attempts that the report is about, without the stale ones. Reports know it as `Sample`."""

    def __init__(self, attempts: Sequence[Attempt], unfilled: Sequence[Unfilled] = ()) -> None:
        self._attempts = attempts
        self._unfilled = unfilled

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
        """The number of its slots, filled or not."""
        return len(self._attempts) + len(self._unfilled)

    def where(self, test: Callable[[Attempt], Any] | None = None, /, **wanted: Any) -> "CustomSample":
        """Keep the Attempts that pass a test, and whose named fields or metadata keys have the given values.

        An unfilled slot stays in the denominator only if it is known to match, which takes a field that it has.
        """
        conditions = [(self._getter(name), value) for name, value in wanted.items()]

        def matches(slot: Attempt | Unfilled) -> bool:
            return all(get(slot) == value for get, value in conditions)

        attempts = [attempt for attempt in self._attempts if matches(attempt) and (test is None or test(attempt))]
        if test is None and wanted.keys() <= set(Unfilled._fields):
            return CustomSample(attempts, [slot for slot in self._unfilled if matches(slot)])
        return CustomSample(attempts)

    def by(self, key: Key) -> dict[Any, "CustomSample"]:
        """Split by a field, a metadata key or a function, in natural order. A list or a dict groups as its JSON."""
        get = self._getter(key) if isinstance(key, str) else key
        attempts: defaultdict[Any, list[Attempt]] = defaultdict(list)
        for attempt in self._attempts:
            value = get(attempt)
            attempts[fmt.value_text(value, indent=None) if type(value) in (list, dict) else value].append(attempt)
        unfilled: defaultdict[Any, list[Unfilled]] = defaultdict(list)
        if isinstance(key, str) and key in Unfilled._fields:
            for slot in self._unfilled:
                unfilled[getattr(slot, key)].append(slot)
        values = sorted(dict.fromkeys([*attempts, *unfilled]), key=_natural_order)
        return {value: CustomSample(attempts[value], unfilled[value]) for value in values}

    def _getter(self, name: str) -> Callable[[Any], Any]:
        """Return a function that reads a field, or else a metadata key. Refuse a name that no Attempt has."""
        if name in _ATTEMPT_FIELDS:
            return lambda slot: getattr(slot, name)
        if self._attempts and not any(name in attempt.metadata for attempt in self._attempts):
            known = [*_ATTEMPT_FIELDS, *sorted({key for attempt in self._attempts for key in attempt.metadata})]
            raise UsageError(f"No Attempt has a field or a metadata key {name!r}. {choices(name, known, 'names')}")
        return lambda attempt: attempt.metadata.get(name)


# Python's own errors, and ours, name an object's class. A user should read the name that they imported.
CustomSample.__name__ = CustomSample.__qualname__ = "Sample"


def _natural_order(value: Any) -> tuple[int, Any]:
    """Sort numbers first, then text with "level 2" before "level 10", and None last."""
    if isinstance(value, int | float):
        return 0, value
    if value is None:
        return 2, 0
    return 1, naturally(str(value))


# Calculations


@dataclass(frozen=True)
class Measure:
    """A Calculation's result. It may stand in a Table as it is."""

    name: str
    unit: str
    value: float | None
    interval: Sequence[float] | None
    measured: int
    expected: int
    crashed: int = 0  # those of the measured that count as 0, since their task crashed

    def __str__(self) -> str:
        figure = self.figure()
        return fmt.with_remarks(figure.value, figure.note)

    def cell(self) -> Cell:
        """Return it for a Table, with its interval and how much was measured."""
        return Cell(fmt.in_unit(self.value, self.unit), self._note, interval=fmt.interval(self.interval, self.unit))

    def figure(self) -> Figure:
        """Return it for a row of Figures."""
        cell = self.cell()
        return Figure(self.name, cell.text, fmt.joined("; ", cell.interval, cell.note))

    def point(self, x: float | str) -> Point:
        """Return it for a Chart, at `x`."""
        return Point(x, self.value, self.interval, label=self._note)

    @property
    def _note(self) -> str:
        return fmt.joined(", ", fmt.crashed(self.crashed), fmt.measured(self.measured, self.expected))


@dataclass(frozen=True)
class Calculation:
    """The mean of `value` over cases, with its 95% interval. `value` gives None where it cannot measure."""

    name: str
    value: Callable[[Attempt], float | Sequence[float] | None]
    unit: str = "number"

    def __post_init__(self) -> None:
        if self.unit not in fmt.UNITS:
            raise UsageError(f"Calculation has no unit {self.unit!r}. {choices(self.unit, fmt.UNITS, 'units')}")

    def __call__(self, sample: CustomSample) -> Measure:
        """Average each case's Attempts and then the cases, as the built-in figures do."""
        cases: dict[tuple[str, str], list[Attempt]] = {}
        for attempt in sample:
            cases.setdefault((attempt.eval, attempt.case_id), []).append(attempt)
        mean = Mean()
        for case, attempts in enumerate(cases.values()):
            for attempt in attempts:
                self._add(mean, case, attempt, slots=1)
                for failure in attempt.retried:  # it counts in the mean, but fills no slot
                    self._add(mean, case, failure, slots=0)
        if self._is_share:
            value, interval = mean.estimate()
        else:
            value, interval = _mean_with_t_interval([total / count for total, count, _ in mean.sums()])
        crashed = sum(attempt.status == "error" for attempt in sample) if self in (PASS_RATE, MEAN_SCORE) else 0
        return Measure(self.name, self.unit, value, interval, mean.measured, sample.expected, crashed)

    @property
    def _is_share(self) -> bool:
        """Say whether its values, and so its interval, must lie from 0 to 1."""
        return self.unit in ("percent", "score")

    def _add(self, mean: Mean, case: int, attempt: Attempt, *, slots: int) -> None:
        """Call the user's function on one Attempt, and add what it gives to the mean."""
        given = self.value(attempt)
        if given is None:
            return
        values: Sequence[Any] = given if isinstance(given, list | tuple) else [given]
        is_share = self._is_share
        for value in values:
            if not isinstance(value, int | float) or not isfinite(value) or (is_share and not 0 <= value <= 1):
                wanted = "a number from 0 to 1" if is_share else "a number"
                raise UsageError(f"{self.name!r} gave {value!r} for {attempt.case_id!r}. Give {wanted}, or None.")
        if values:
            mean.add(case, fsum(values), len(values), slots)


def _mean_with_t_interval(values: list[float]) -> tuple[float | None, Interval | None]:
    """Return the mean of numbers that have no bounds, with Student's interval where there are two or more."""
    count = len(values)
    if count < 2:
        return (values[0] if values else None), None
    mean = fsum(values) / count
    variance = fsum([(value - mean) ** 2 for value in values]) / (count - 1)
    half_width = t_critical(count - 1) * sqrt(variance / count)
    return mean, [mean - half_width, mean + half_width]


def _verdict(attempt: Attempt) -> float | None:
    if has_verdict(attempt.status, has_broken_scorer=_has_broken_scorer(attempt)):
        return float(attempt.status == "pass")
    return _in_place_of_value(attempt)


def _mean_score(attempt: Attempt) -> float | None:
    if attempt.mean_score is None or _has_broken_scorer(attempt):
        return _in_place_of_value(attempt)
    return attempt.mean_score


def _has_broken_scorer(attempt: Attempt) -> bool:
    return any(score.error is not None for score in attempt.scores)


def _in_place_of_value(attempt: Attempt) -> float | None:
    has_skip = any(score.skipped for score in attempt.scores)
    gap = gap_of(attempt.status, has_broken_scorer=_has_broken_scorer(attempt), has_skip=has_skip)
    return 0.0 if counts_as_zero(gap, Use.HEADLINE) else None


PASS_RATE = Calculation("Pass rate", _verdict, "percent")
MEAN_SCORE = Calculation("Mean score", _mean_score, "score")


# Pages


@dataclass(frozen=True)
class PageFamily:
    """A page for each part of a Sample, made by `blocks(name, part)`, and one that lists them."""

    title: str
    parts: Mapping[Any, CustomSample]
    blocks: Callable[[Any, CustomSample], Iterable[Block]]

    def __post_init__(self) -> None:
        if not isinstance(self.parts, Mapping) or not callable(self.blocks):
            raise UsageError("PageFamily takes a title, a dict such as `sample.by(name)`, and a function(key, part).")


def checked_blocks(given: Iterable[Any], title: str) -> list[Block]:
    """Return a custom page's blocks, or refuse them. A string stands for a Text, and one block for a list of it."""
    items = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    for item in items:
        check_block(item, CUSTOM_BLOCKS, title)
    return [Text(item) if isinstance(item, str) else item for item in items]
