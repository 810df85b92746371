"""`CallPolicy`: the settings that a Batch gives its model calls, and what those calls report back.

The runner and `evalstand.llm` share one such object, so that the runner need not know how a call is made.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import field
from pathlib import Path
from typing import Any, ClassVar, Protocol

from evalstand.authoring.call_clock import Wait
from evalstand.authoring.forked_calls import ForkedCalls
from evalstand.base.classes import quick_dataclass
from evalstand.base.options import Prices
from evalstand.base.project import Limits, Project

# The start of every path of the gateway on loopback. A request to it is traced there, and not where it is sent.
LOOPBACK_PATH = "/evalstand-gateway/"

# True where evalstand itself is sending, so that the hooks on HTTP libraries leave the request alone.
is_own_request: ContextVar[bool] = ContextVar("evalstand_own_request", default=False)


@contextmanager
def own_request() -> Iterator[None]:
    """Keep the requests that are made in the block from the hooks on HTTP libraries."""
    token = is_own_request.set(True)
    try:
        yield
    finally:
        is_own_request.reset(token)


class CallsInProgress(Protocol):
    """What a Batch needs from `evalstand.llm`'s `Gateway`, which this package may not import."""

    @property
    def has_calls_in_flight(self) -> bool:
        """Whether any call is still waiting for its reply."""

    @property
    def keys_in_flight(self) -> list[str]:
        """The cache keys of the calls that are waiting for a reply."""

    def close(self, wait_seconds: float | None) -> None:
        """Wait for the calls in flight, then close the cache and the cassette."""


@quick_dataclass()
class CallPolicy:
    """How model calls are made during one Batch."""

    # The policy of the Batch in progress. It is not a context variable, since --offline must hold in every thread.
    active: ClassVar["CallPolicy | None"] = None

    # Set by the runner.
    project: Project
    reads_cache: bool = True
    writes_cache: bool = True
    retries_failures: bool = False  # `--rerun failed`, whose replies replace none that are stored
    cassette: Path | None = None
    offline: bool = False
    captures: bool = False  # the application's own requests to models are recorded whole, cached and limited too
    prices: Prices = field(default_factory=dict)  # the user's own
    limits: Limits = field(default_factory=dict)  # by provider, over the defaults that the key "" has
    requests_per_minute: float | None = None  # from the flag, which wins over `limits`
    limit_share: float = 1.0  # of each limit, that this process may use
    # The cache key of each call that another process is still waiting for, with that process's id.
    in_flight_elsewhere: dict[str, int] = field(default_factory=dict)
    model_env: Callable[[Any], dict[str, str]] | None = None  # gives `ctx.model_env`, from an Attempt's Scope
    is_over: bool = False  # the Batch has ended, so a task that was abandoned may make no more calls

    # Filled by `evalstand.llm`.
    sessions: dict[int, CallsInProgress] = field(default_factory=dict)  # by process id, since a task may fork
    waiting: dict[object, str] = field(default_factory=dict)  # each call that waits to retry, and why
    sdk_imports: list[Wait] = field(default_factory=list)
    warnings: dict[str, bool] = field(default_factory=dict)  # each with whether it has been shown
    stray_calls: list[float | None] = field(default_factory=list)  # the price of each call that belongs to no Attempt
    forked_calls: ForkedCalls | None = None  # from the first fork on
    stray_offline_requests: int = 0  # that went out although the Batch is offline, from outside any Attempt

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
        if self.forked_calls and self.is_in_forked_child:
            self.forked_calls.report(price)
        elif self is CallPolicy.active:
            self.stray_calls.append(price)

    @property
    def is_in_forked_child(self) -> bool:
        return self.forked_calls is not None and self.forked_calls.is_in_child

    def take_stray_calls(self) -> list[float | None]:
        """Return the price of each such call since the last time, those of forked children included."""
        prices = self.forked_calls.take() if self.forked_calls else []
        while self.stray_calls:
            prices.append(self.stray_calls.pop())
        return prices

    @property
    def has_limits(self) -> bool:
        return bool(self.limits or self.requests_per_minute)

    def limits_of(self, provider_name: str) -> dict[str, float]:
        """Return the limits that the user has set for a provider, by their names in the settings."""
        from_flag = {"requests_per_minute": self.requests_per_minute} if self.requests_per_minute else {}
        return self.limits.get("", {}) | self.limits.get(provider_name, {}) | from_flag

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
