"""What every reader of another tool's results gives: a description of each Run, and an Outcome for each Attempt."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from math import isfinite
from typing import Any, NamedTuple

from evalstand.models import Trace
from evalstand.record.usage import calls_among, usage_of

UNTIMED: Any = None  # the duration of a node, where the source has none


@dataclass(frozen=True)
class About:
    """One Eval under one Experiment, as the other tool ran it. None is unknown."""

    tool: str
    name: str
    eval: str
    tool_version: str | None = None
    id: str | None = None  # the tool's own
    started_at: float | None = None
    finished_at: float | None = None
    model: str | None = None
    params: dict[str, Any] = field(default_factory=dict)
    eval_file: str = ""  # only if it is one that evalstand can load
    git_sha: str | None = None
    git_dirty: bool | None = None
    stopped_because: str | None = None


class Mark(NamedTuple):
    """A score as the other tool gave it: its value may be on any scale, or not a number at all."""

    name: str
    value: Any
    passed: bool | None = None
    error: str | None = None
    metadata: dict[str, Any] | None = None

    def is_sound(self) -> bool:
        is_named = type(self.name) is str and self.name != ""
        is_either = self.error is None or (type(self.error) is str and self.value is None)
        return is_named and is_either and (self.metadata is None or type(self.metadata) is dict)

    @property
    def is_off_scale(self) -> bool:
        return self.error is None and not (isinstance(self.value, int | float) and 0 <= self.value <= 1)


@dataclass(slots=True)
class Outcome:
    place: str  # for messages
    case_id: str
    repeat: int  # numbered as the source likes; only the order counts
    input: Any
    expected: Any
    metadata: dict[str, Any]
    output: Any
    marks: list[Mark]
    error: str | None = None
    error_frames: list[str] = field(default_factory=list)
    started_at: float | None = None
    latency_ms: float | None = None
    trace: list[Trace] = field(default_factory=list)
    usage: dict[str, Any] = field(default_factory=dict)  # for a source that has totals and no calls
    columns: dict[str, Any] = field(default_factory=dict)

    def total_usage(self) -> dict[str, Any]:
        return usage_of(self.trace, calls_among(self.trace), 0) if self.trace else self.usage


def amount(value: Any) -> Any:
    """A count, a time or a cost; None if the value cannot be one."""
    return value if type(value) in (int, float) and isfinite(value) and value >= 0 else None


def moment(text: str) -> datetime:
    """A time without a zone is taken as UTC, so that a file imports the same on every machine."""
    parsed = datetime.fromisoformat(text)
    return parsed.astimezone(UTC) if parsed.tzinfo else parsed.replace(tzinfo=UTC)


def seconds(text: str | None) -> float | None:
    return moment(text).timestamp() if text else None
