"""What a Batch tells `evalstand.llm`, and hears back, without importing it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from evalstand.base.project import Project


@dataclass
class CallPolicy:
    """How model calls are made during one Batch."""

    # Of the Batch in progress. It is not a context variable, since --offline must hold in every thread.
    active: ClassVar["CallPolicy | None"] = None

    project: Project
    reads_cache: bool = True
    writes_cache: bool = True
    cassette: Path | None = None
    offline: bool = False
    prices: dict[str, dict[str, float]] = field(default_factory=dict)  # by model: dollars per million tokens
    requests_per_minute: float | None = None  # for each endpoint
    # The cache key of each call that another process is still waiting for, with that process's id.
    flying_elsewhere: dict[str, int] = field(default_factory=dict)
    is_over: bool = False  # a task that was left behind makes no more calls

    # The rest is filled by `llm`.
    sessions: dict[int, Any] = field(default_factory=dict)  # by process id
    waiting: dict[object, str] = field(default_factory=dict)  # each call that waits to retry, and why
    loading: list[list[float]] = field(default_factory=list)  # from when to when an SDK was being imported
    warnings: dict[str, bool] = field(default_factory=dict)  # each with whether it has been given
    stray_calls: list[float | None] = field(default_factory=list)  # the price of each that belongs to no Attempt

    def warn(self, warning: str) -> None:
        self.warnings.setdefault(warning, False)

    def new_warnings(self) -> list[str]:
        fresh = [warning for warning, is_given in list(self.warnings.items()) if not is_given]
        self.warnings.update(dict.fromkeys(fresh, True))
        return fresh

    def note_stray_call(self, price: float | None) -> None:
        if self is CallPolicy.active:
            self.stray_calls.append(price)

    @property
    def has_calls_in_flight(self) -> bool:
        return any(session.is_busy for session in self.sessions.values())

    @property
    def flying(self) -> list[str]:
        """The cache keys of the calls in flight."""
        return [key for session in self.sessions.values() for key in session.flying]

    def end(self, patience: float | None) -> None:
        """Let calls in flight finish into the cache, for so many seconds at most: they are paid for either way."""
        self.is_over = True
        while self.sessions:
            self.sessions.popitem()[1].close(patience)
