"""Describe another tool's results in one form, whichever tool wrote them.

Every reader turns its file into these records, so nothing after it knows the file's format. A field's type says what
a sound file holds. An edited or damaged one may hold any type anywhere, which `drafts` checks in one place.
"""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from math import isfinite
from typing import Any, NamedTuple

from evalstand.models import Trace
from evalstand.record.payloads import UsagePayload, calls_among, usage_of

# A piece of another tool's file. It never leaves the reader of that file.
JsonObject = dict[str, Any]

# The `duration_ms` of a trace node that was not timed. The Record allows None there; the public Trace does not.
UNTIMED: Any = None


@dataclass(frozen=True, kw_only=True)
class ForeignRun:
    """One Eval under one Experiment, as the other tool ran it. None means that the file does not say."""

    tool: str
    name: str  # the Experiment's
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


class ForeignScore(NamedTuple):
    """A score as the other tool gave it. Unlike a Score's, its value may be on any scale, or not a number at all.

    The order of the fields is part of an imported Run's id.
    """

    name: str
    value: Any
    passed: bool | None = None
    error: str | None = None
    metadata: dict[str, Any] | None = None

    @classmethod
    def skip(cls, name: str) -> "ForeignScore":
        """Return the score of a scorer that did not apply. Another field would change every imported Run's id."""
        return cls(name, None, metadata={"skipped": True})

    @property
    def is_skipped(self) -> bool:
        return self.value is None and self == self.skip(self.name)

    @property
    def is_valid(self) -> bool:
        """Whether it has a name, fields of the right types, and not both a value and an error."""
        if type(self.name) is not str or not self.name:
            return False
        if self.error is not None and (type(self.error) is not str or self.value is not None):
            return False
        return self.metadata is None or type(self.metadata) is dict

    @property
    def is_off_scale(self) -> bool:
        """Whether it was measured, and its value is not a number from 0 to 1."""
        is_share = isinstance(self.value, int | float) and 0 <= self.value <= 1
        return self.error is None and not is_share and not self.is_skipped


@dataclass(slots=True, kw_only=True)
class ForeignAttempt:
    """One try of one case, as the other tool recorded it. If it has an error, its output and scores are dropped."""

    place: str  # where it is in the file, for messages
    case_id: str
    repeat: int  # numbered as the file likes; only the order counts
    input: Any
    expected: Any
    metadata: dict[str, Any]
    output: Any
    scores: list[ForeignScore]
    error: str | None = None
    error_frames: list[str] = field(default_factory=list)
    started_at: float | None = None
    latency_ms: float | None = None
    trace: list[Trace] = field(default_factory=list)
    usage: UsagePayload = field(default_factory=UsagePayload)  # for a file that has totals and no calls
    columns: dict[str, Any] = field(default_factory=dict)

    def total_usage(self) -> UsagePayload:
        """Return its tokens and cost, added up from the trace if it has one."""
        return usage_of(self.trace, calls_among(self.trace), 0) if self.trace else self.usage


def amount_or_none(value: Any) -> Any:
    """Return a count, a duration or a cost as it is, or None if the value cannot be one."""
    return value if type(value) in (int, float) and isfinite(value) and value >= 0 else None


def parse_time(text: str) -> datetime:
    """Parse an ISO time. One without a zone is taken as UTC, so that a file imports the same on every machine."""
    parsed = datetime.fromisoformat(text)
    return parsed.astimezone(UTC) if parsed.tzinfo else parsed.replace(tzinfo=UTC)


def parse_timestamp(text: str | None) -> float | None:
    """Return an ISO time as seconds since 1970, or None if there is no time."""
    return parse_time(text).timestamp() if text else None
