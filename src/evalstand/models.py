"""The values that eval files make and receive: Case, Score, Trace and Result.

They are dataclasses with slots, since a large Run makes millions. Case and Score check what they are given, and turn it
into plain types, so that a mistake is reported at the user's own line and the Record can hold them exactly.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from datetime import datetime
from math import fsum
from typing import Any, Literal, Self

from evalstand.base.errors import UsageError

__all__ = ["Case", "Result", "Score", "Trace"]

_GENERATED_ID = re.compile(r"case_\d{4,}")

# How an Attempt ended. `status_of` gives the rule.
Status = Literal["pass", "fail", "error", "unmeasured", "scored", "skipped"]


@dataclass(slots=True)
class _Model:
    """Gives each value the two pydantic methods that eval files use, without the cost of importing pydantic."""

    def model_copy(self, *, update: Mapping[str, Any] | None = None) -> Self:
        """Return a copy with some fields replaced, checked like a new value."""
        return replace(self, **(update or {}))

    def model_dump(self) -> dict[str, Any]:
        """Return the fields as a dict. Scores and traces in a list become dicts too."""
        return {each.name: _dump(getattr(self, each.name)) for each in fields(self)}


def _dump(value: Any) -> Any:
    if type(value) is list:
        return [item.model_dump() if isinstance(item, _Model) else item for item in value]
    return value


@dataclass(slots=True, init=False)
class Case(_Model):
    """One input to try, with what is expected of it. An integer id becomes text.

    `files` go into its sandbox: a path from the eval file's folder, a list of them, or a dict by their place there.
    """

    id: str
    input: Any
    expected: Any = None
    metadata: dict[str, Any] = field(default_factory=dict)
    files: Any = None

    def __init__(
        self,
        id: str | int,
        input: Any,
        expected: Any = None,
        metadata: Mapping[str, Any] | None = None,
        files: Any = None,
    ) -> None:
        if type(id) is not str:
            id = _id_as_text(id)
        if not id.strip():
            raise UsageError("A case id cannot be empty.")
        if metadata is not None and not isinstance(metadata, Mapping):
            raise UsageError(f"The metadata of case {id!r} must be a dict, not {type(metadata).__name__}.")
        self.id = id
        self.input = input
        self.expected = expected
        self.metadata = {} if metadata is None else dict(metadata)
        self.files = files


def _id_as_text(case_id: object) -> str:
    """Return a case's id as a plain str, given a subclass of str or any kind of integer, such as NumPy's."""
    if isinstance(case_id, str):
        return str.__str__(case_id)
    if isinstance(case_id, bool) or not hasattr(case_id, "__index__"):
        raise UsageError(f"A case id must be text or an integer, not {case_id!r}.")
    return str(case_id.__index__())


def generated_id(position: int) -> str:
    """Return the id of a case that was given none, by its position counted from 1."""
    return f"case_{position:04d}"


def is_generated_id(case_id: str) -> bool:
    """Return whether an id is only a position, which a new row would shift. Such a case is known by its content."""
    return _GENERATED_ID.fullmatch(case_id) is not None


def is_share(value: float) -> bool:
    """Return whether a number is from 0 to 1, or as near as rounding leaves a cosine in single precision."""
    return -1e-6 <= value <= 1 + 1e-6


@dataclass(slots=True)
class Score(_Model):
    """What one scorer made of one output: a value from 0 to 1 with an optional verdict, an error, or a skip."""

    scorer_name: str
    value: float | None = None
    passed: bool | None = None
    error: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        """Check the fields and make them plain types. A score with an error has no verdict."""
        if not isinstance(self.scorer_name, str) or not self.scorer_name:
            raise UsageError(f"A Score's scorer_name must be text, not {self.scorer_name!r}.")
        if type(self.scorer_name) is not str:
            self.scorer_name = str.__str__(self.scorer_name)
        if (self.value is None) == (self.error is None) and not isinstance(self, _SkippedScore):
            raise UsageError(f"Score {self.scorer_name!r} needs exactly one of value (0 to 1) and error.")
        if self.value is None:
            self.error, self.passed = None if self.error is None else str(self.error), None
        elif hasattr(self.value, "__float__") and is_share(value := float(self.value)):
            self.value = value if 0 < value < 1 else float(round(value))
        else:
            raise UsageError(f"The value of Score {self.scorer_name!r} must be from 0 to 1, not {self.value!r}.")
        if self.passed is not None and type(self.passed) is not bool:
            if self.passed not in (0, 1):
                raise UsageError(f"passed= of Score {self.scorer_name!r} must be True or False, not {self.passed!r}.")
            self.passed = bool(self.passed)
        if type(self.metadata) is not dict:
            self.metadata = dict(self.metadata or {})

    @classmethod
    def from_error(cls, scorer_name: str, error: str | BaseException) -> Self:
        """Return a score that could not be measured."""
        return cls(scorer_name, error=describe_error(error) if isinstance(error, BaseException) else error)

    @staticmethod
    def skip(name: str, reason: str = "") -> "Score":
        """Return a score that says that this scorer does not apply to this case, which is then left out of its mean."""
        return _SkippedScore(name, metadata={"reason": str(reason)} if reason else {})

    @property
    def skipped(self) -> bool:
        return self.value is None and self.error is None


class _SkippedScore(Score):
    """The one kind of Score that may have neither a value nor an error. Forgetting both is otherwise a mistake."""

    __slots__ = ()


def describe_error(error: BaseException) -> str:
    """Return `Type: message`, also for an exception whose own `__str__` raises."""
    try:
        message = str(error)
    except Exception:
        message = "(its message cannot be shown)"
    return f"{type(error).__name__}: {message}" if message else type(error).__name__


@dataclass(slots=True)
class Trace(_Model):
    """One node of an Attempt's trace: a span of the user's, or a model call."""

    id: str
    parent_id: str | None = None
    name: str = ""
    started_at: datetime | None = None
    duration_ms: float = 0
    model: str | None = None
    input: Any = None
    output: Any = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    error: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    kind: Literal["span", "call"] = "span"
    scorer: str | None = None  # the scorer that made the node; None for the task
    cached: bool = False  # the reply was reused, so `cost_usd` is 0
    uncached_cost_usd: float | None = None  # what a reused reply cost when it was made
    evaluation: bool = False  # made within the task in order to test it, as a simulated user's calls are


@dataclass(slots=True)
class Result(_Model):
    """One finished Attempt, as columns, measures and metrics see it."""

    id: str
    case_id: str
    repeat_index: int = 0
    output: Any = None
    error: str | None = None
    error_frames: list[str] = field(default_factory=list)
    latency_ms: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    scores: list[Score] = field(default_factory=list)
    traces: list[Trace] = field(default_factory=list)
    input: Any = None
    expected: Any = None
    metadata: dict[str, Any] = field(default_factory=dict)

    @property
    def mean_score(self) -> float | None:
        """The mean of the values that were measured, or None when there is none."""
        values = [score.value for score in self.scores if score.value is not None]
        return fsum(values) / len(values) if values else None

    @property
    def status(self) -> Status:
        """One of "pass", "fail", "scored", "unmeasured", "skipped" and "error"."""
        return status_of(self.error, self.scores)


def status_of(error: str | None, scores: list[Score]) -> Status:
    """Return an Attempt's status, which is the first of these that applies.

    "error": the task raised or timed out. "fail": a scorer failed it. "pass": a scorer passed it. "scored": a scorer
    gave a value with no verdict. "skipped": every scorer skipped it. "unmeasured": no scorer gave a value.
    """
    if error is not None:
        return "error"
    status: Status = "unmeasured"
    for score in scores:
        if score.passed is False:
            return "fail"
        if score.passed:
            status = "pass"
        elif score.value is not None and status == "unmeasured":
            status = "scored"
    if status == "unmeasured" and scores and all(score.skipped for score in scores):
        return "skipped"
    return status
