"""What the client asks of a worker's process, and what comes back."""

from dataclasses import dataclass
from typing import TypeAlias

from evalstand.authoring.rivals import RivalOutput
from evalstand.cluster.news import News
from evalstand.llm.relayed import StoreRequest
from evalstand.runner.attempt import AttemptReport
from evalstand.runner.executor import ExecutionReport

CHUNK_SECONDS = 2.0  # how long a chunk should take
LOADING = 0  # the number of the request that every process starts with


class ProcessDied(Exception):
    """A chunk's process or worker died. The text says which, for the user."""


@dataclass(frozen=True)
class Chunk:
    """Execute some slots of a Run, one after another. The last few may be left out, and then go into other chunks."""

    number: int
    experiment: str
    slots: tuple[int, ...]
    room: int  # a process is full when it has so many chunks
    has_budget: bool  # then the chunk ends at its first model call, since the client must allow each paid case
    limit_share: float  # the part of each provider's limits that one process may use
    rival_outputs: dict[int, dict[str, RivalOutput]]  # of those of the slots that have any


@dataclass(frozen=True)
class EndRun:
    """Start no more slots of a Run, and leave its setup."""

    number: int
    experiment: str


@dataclass(frozen=True)
class Close:
    """Exit, after waiting so long for model calls in flight. None waits as long as they take."""

    number: int
    seconds: float | None


@dataclass(frozen=True)
class AttemptEnded:
    """One Attempt of a chunk."""

    chunk_number: int
    report: AttemptReport
    seconds: float  # all that it took, with its scorers


@dataclass(frozen=True)
class RunEnded:
    """A process has left a Run, because it was asked to or could not go on."""

    experiment: str
    report: ExecutionReport
    has_calls_in_flight: bool


ToProcess: TypeAlias = Chunk | EndRun | Close  # it tells its worker the number of each, once that is done
ToClient: TypeAlias = AttemptEnded | RunEnded | News | StoreRequest


@dataclass(frozen=True)
class Delivery:
    """Some messages from one process, in their order."""

    process: str  # its name, which is also that of the Dask queue on which it waits for the cache's answers
    messages: list[ToClient]


def worker_name(address: str) -> str:
    """Return how messages name a worker."""
    return "the local worker" if address.startswith("inproc") else f"the worker at {address}"
