"""`CallPolicy`: the settings that a Batch gives its model calls, and what those calls report back.

The runner and `evalstand.llm` share one such object, so that the runner need not know how a call is made.
"""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Protocol

from evalstand.base.options import Prices
from evalstand.base.project import Project


class CallsInProgress(Protocol):
    """What a Batch needs from `evalstand.llm`'s `CallSession`, which this package may not import."""

    @property
    def has_calls_in_flight(self) -> bool:
        """Whether any call is still waiting for its reply."""

    @property
    def keys_in_flight(self) -> list[str]:
        """The cache keys of the calls that are waiting for a reply."""

    def close(self, wait_seconds: float | None) -> None:
        """Wait for the calls in flight, then close the cache and the cassette."""


@dataclass
class SdkImport:
    """When a provider's SDK was being imported, by `time.perf_counter()`."""

    started: float
    ended: float = math.inf  # until the import is done


@dataclass
class CallPolicy:
    """How model calls are made during one Batch."""

    # The policy of the Batch in progress. It is not a context variable, since --offline must hold in every thread.
    active: ClassVar["CallPolicy | None"] = None

    # Set by the runner.
    project: Project
    reads_cache: bool = True
    writes_cache: bool = True
    cassette: Path | None = None
    offline: bool = False
    prices: Prices = field(default_factory=dict)  # the user's own
    requests_per_minute: float | None = None  # for each endpoint
    # The cache key of each call that another process is still waiting for, with that process's id.
    in_flight_elsewhere: dict[str, int] = field(default_factory=dict)
    is_over: bool = False  # the Batch has ended, so a task that was abandoned may make no more calls

    # Filled by `evalstand.llm`.
    sessions: dict[int, CallsInProgress] = field(default_factory=dict)  # by process id, since a task may fork
    waiting: dict[object, str] = field(default_factory=dict)  # each call that waits to retry, and why
    sdk_imports: list[SdkImport] = field(default_factory=list)
    warnings: dict[str, bool] = field(default_factory=dict)  # each with whether it has been shown
    stray_calls: list[float | None] = field(default_factory=list)  # the price of each call that belongs to no Attempt

    def warn(self, warning: str) -> None:
        """Queue a warning for the user. The same text is shown only once in a Batch."""
        self.warnings.setdefault(warning, False)

    def new_warnings(self) -> list[str]:
        """Return the warnings that have not been shown, and mark them as shown."""
        # The items are copied first, since another thread may add one meanwhile.
        unseen = [warning for warning, was_shown in list(self.warnings.items()) if not was_shown]
        self.warnings.update(dict.fromkeys(unseen, True))
        return unseen

    def note_stray_call(self, price: float | None) -> None:
        """Count a call that belongs to no Attempt. Outside a Batch nothing would collect it, so it is dropped."""
        if self is CallPolicy.active:
            self.stray_calls.append(price)

    def sdk_import_seconds(self, since: float, until: float) -> float:
        """Return how much of this span of `time.perf_counter()` was spent importing SDKs."""
        return sum(max(min(each.ended, until) - max(each.started, since), 0) for each in self.sdk_imports)

    @property
    def has_calls_in_flight(self) -> bool:
        return any(session.has_calls_in_flight for session in self.sessions.values())

    @property
    def keys_in_flight(self) -> list[str]:
        """The cache keys of the calls in flight, which another process can take as its `in_flight_elsewhere`."""
        return [key for session in self.sessions.values() for key in session.keys_in_flight]

    def end(self, wait_seconds: float | None) -> None:
        """Refuse new calls, and let those in flight finish into the cache, since they are paid for either way.

        With None for `wait_seconds`, wait as long as they take.
        """
        self.is_over = True
        while self.sessions:
            _, session = self.sessions.popitem()
            session.close(wait_seconds)
