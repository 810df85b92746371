"""What the client and a worker's process send to each other. Each direction keeps its order."""

from dataclasses import dataclass
from typing import Any, TypeAlias

from evalstand.cluster.news import News
from evalstand.llm.relayed import CacheAnswer
from evalstand.runner.attempt import AttemptReport
from evalstand.runner.executor import ExecutionReport

CHUNK_SECONDS = 2.0  # how long a chunk should take


@dataclass(frozen=True)
class Chunk:
    """Slots of one Run to execute, one after another. It answers `ChunkStarted`."""

    number: int
    experiment: str = ""
    slots: tuple[int, ...] = ()
    has_budget: bool = False  # then it ends at its first model call, since the client must allow each paid case
    limit_share: float = 1.0  # the part of each provider's limits that this process may use


@dataclass(frozen=True)
class EndRun:
    """Start no more slots of a Run, and leave its setup. It is answered by `RunEnded`."""

    experiment: str
    cancels: bool  # the Attempts in flight too, as Ctrl-C does


@dataclass(frozen=True)
class Close:
    """Exit, after waiting so long for model calls in flight. None waits as long as they take."""

    seconds: float | None


@dataclass(frozen=True)
class ChunkStarted:
    """Dask has started a chunk's task. Only the client knows which slots are left, if this is not the first time."""

    number: int


@dataclass(frozen=True)
class ChunkProgress:
    """An Attempt of a chunk has ended, or the chunk has, or both."""

    number: int
    report: AttemptReport | None = None
    is_last: bool = True  # any slots that are left were not started


@dataclass(frozen=True)
class RunEnded:
    """The process has left a Run's setup."""

    experiment: str
    report: ExecutionReport
    has_calls_in_flight: bool


@dataclass(frozen=True)
class ProcessEnded:
    """The process is gone."""

    code: int | None  # its exit code, unless it was lost with its worker
    refusal: str | None = None  # why it could not load the project


@dataclass(frozen=True)
class StoreRequest:
    """A use of the cache or the cassette, which are the client's. `llm.relayed` has the kinds."""

    kind: str
    details: list[Any]


ToProcess: TypeAlias = Chunk | EndRun | Close | CacheAnswer
ToClient: TypeAlias = ChunkStarted | ChunkProgress | News | RunEnded | ProcessEnded | StoreRequest


@dataclass(frozen=True)
class Delivery:
    """Some messages for the client, with where they come from."""

    worker: str  # its address
    process: str  # its name, which is also that of the Dask queue that it reads
    messages: list[ToClient]
