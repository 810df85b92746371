"""The records that a Run's files hold, and the two ways to name a slot: by number and by locator.

docs/record-format.md specifies the bytes. The fields of `Header`, `EvalHeader` and `Seal` are stored under their own
names and in this order, so a field that is added later needs a default, or older Runs would no longer open.
"""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import field, fields
from functools import cached_property
from itertools import accumulate
from typing import Any, Literal, NamedTuple, Self, TypedDict, TypeVar

from evalstand.base.classes import quick_dataclass
from evalstand.base.errors import UsageError
from evalstand.base.sources import Source
from evalstand.models import Status

FORMAT = 1
MOST_SLOTS = 100_000_000  # of one Run, selected or not

# The files in a Run's folder: two of one frame each, and four streams of segments.
HEADER, SEAL = "header", "complete"
CORE, SOURCES, ATTACHMENTS, OVERFLOW = "core", "sources", "attachments", "overflow"

# The version of each Attachment's payload that this release writes and reads.
ATTACHMENT_VERSIONS = dict.fromkeys(
    ("case", "output", "error", "scores", "usage", "trace", "log", "columns", "evidence"), 1
)

# How much of a task's work came from the cache or from rescoring, in which case its latency is not its own.
# "unknown" marks an Attempt that was imported without a latency.
Reuse = Literal["none", "some", "all", "unknown"]
RunKind = Literal["full", "accept", "rescore", "import"]
SealStatus = Literal["completed", "cancelled"]
StopKind = Literal["budget", "fatal", "decided"]
# "worse" or "better" than a rival; the "best" that is left; a "baseline" whose rivals are all decided; or "undecided".
DecisionOutcome = Literal["worse", "better", "best", "baseline", "undecided"]
ReferenceReason = Literal["carried", "accepted"]
# "scorer": no task can have used the source. "provisional": it counts only if the Run never got to decide that.
SourceRole = Literal["scorer", "provisional"]

_Dataclass = TypeVar("_Dataclass")


def segment_name(stream: str, number: int) -> str:
    """Return the file name of a stream's segment. Segments are numbered from 1."""
    return f"{stream}-{number:06d}.seg"


def from_fields(kind: type[_Dataclass], data: Mapping[str, Any]) -> _Dataclass:
    """Make a dataclass from a stored map, skipping the keys that a later release added."""
    return kind(**{each.name: data[each.name] for each in fields(kind) if each.name in data})  # type: ignore[arg-type]


class SlotPosition(NamedTuple):
    """Where a slot lies in its Run. Everything is counted from 0."""

    eval_index: int
    slot_in_eval: int
    case_position: int  # among the Eval's declared cases
    repeat: int


class SlotLayout:
    """The numbering of a Run's slots: over all declared cases, Eval after Eval, with a case's repeats adjacent."""

    def __init__(self, case_counts: Sequence[int], repeats: Sequence[int]) -> None:
        """Take each Eval's number of declared cases, and how often it repeats them."""
        sizes = [cases * repeat for cases, repeat in zip(case_counts, repeats, strict=True)]
        self._repeats = repeats
        self._starts = [0, *accumulate(sizes)]
        self.slot_count = self._starts[-1]  # selected or not

    def slots_of(self, eval_index: int) -> range:
        """Return the numbers of all the slots of one Eval."""
        return range(self._starts[eval_index], self._starts[eval_index + 1])

    def number(self, eval_index: int, slot_in_eval: int) -> int:
        """Return the Run's number for a slot that is numbered within its Eval."""
        return self._starts[eval_index] + slot_in_eval

    def locate(self, slot: int) -> SlotPosition:
        """Return the Eval, the case and the repeat that a slot's number stands for."""
        eval_index = bisect_right(self._starts, slot) - 1
        slot_in_eval = slot - self._starts[eval_index]
        case_position, repeat = divmod(slot_in_eval, self._repeats[eval_index])
        return SlotPosition(eval_index, slot_in_eval, case_position, repeat)


class DeclaredExperiment(TypedDict):
    """The config hashes of an Experiment that a Batch found, and of its Evals by name."""

    config: str
    evals: dict[str, str]


class ImportOrigin(TypedDict):
    """Where an imported Run came from."""

    tool: str
    version: str | None  # the tool's
    file: str
    id: str | None  # the tool's own id for the run


@quick_dataclass(frozen=True)
class EvalHeader:
    """What a Run's header says about one of its Evals."""

    name: str
    file: str
    cases: int  # declared, whether selected or not
    repeat: int
    expected: int  # the slots selected: the denominator
    config: str
    scorers: list[str]
    columns: list[str]
    description: str | None = None
    threshold: dict[str, float] | None = None
    metrics: list[str] = field(default_factory=list)
    measures: list[str] = field(default_factory=list)  # those of `columns` that get a mean
    gates: list[str] = field(default_factory=list)  # as `--gate` takes them
    # For each slice that a gate names, as "tier=critical", a bit for each declared case: whether it is in the slice.
    gated_slices: dict[str, bytes] = field(default_factory=dict)
    rivals: list[str] = field(default_factory=list)  # the Experiments whose outputs its own are compared with


@quick_dataclass(frozen=True)
class Header:
    """What is known about a Run before it starts. It is the first file to be written."""

    id: str
    batch_id: str
    siblings: list[str]  # every Run of the Batch, in order
    name: str  # the Experiment's
    file: str
    started_at: float
    config: str
    evals: list[EvalHeader]
    tool_version: str
    # The next three describe all that the Batch found, selected or not.
    searched: list[str]  # files and folders
    experiment_files: dict[str, str]  # the digest of each
    declared: dict[str, DeclaredExperiment]  # by name
    model: str | None = None
    params: dict[str, Any] = field(default_factory=dict)
    description: str | None = None
    concurrency: int | None = None
    timeout: float | None = None
    budget: float | None = None
    cache_bypassed: bool = False
    kind: RunKind = "full"
    git_sha: str | None = None
    git_dirty: bool | None = None
    imported_from: ImportOrigin | None = None
    shard: str | None = None  # as "2/4"
    format: int = FORMAT
    note: str | None = None  # the user's label for the Batch

    @cached_property
    def layout(self) -> SlotLayout:
        """The numbering of this Run's slots."""
        return SlotLayout([each.cases for each in self.evals], [each.repeat for each in self.evals])


class Decision(TypedDict):
    """What `--until-decided` found about one Eval of a Run."""

    eval: str
    outcome: DecisionOutcome
    against: str | None  # the Experiment that it is worse or better than, and that one's Run
    against_run: str | None
    cases: int  # how many of the seeded order it rests on
    delta: float | None  # this Run less that one, on those cases
    attempts_saved: int  # if there are any, the Eval's unfilled slots are not needed
    seed: int


@quick_dataclass(frozen=True)
class Seal:
    """How a Run ended. It is the last file to be written, and the Run never changes afterwards."""

    status: SealStatus
    finished_at: float
    unfilled: list[list[int]]  # [start, stop) ranges of the expected slots that nothing fills
    segments: dict[str, int]  # the size of each, by file name
    origins: list[str]  # the Runs that its references point to
    stopped: StopKind | None = None  # why it started no more cases
    stopped_because: str | None = None
    warnings: list[str] = field(default_factory=list)
    other_calls: list[float | None] = field(default_factory=list)  # the cost of each call outside any Attempt
    recovered: bool = False  # sealed after a crash, so a segment may have a torn tail past its size
    retried: list[int] = field(default_factory=list)  # the slot of each `retried` frame, so that a lost one is noticed
    own_metrics: dict[str, dict[str, float | None]] = field(default_factory=dict)  # by Eval, and then by name
    decisions: list[Decision] = field(default_factory=list)


class EarlyStop(NamedTuple):
    """Why a Run started no more cases, with the message for the user."""

    kind: StopKind
    message: str


class SourceUse(NamedTuple):
    """One version of a source that a Run used."""

    source: Source
    fingerprint: str | None  # None: the Run wrote it, which cancels its other entries
    evals: list[int] | None = None  # the indexes of the Evals that it counts for. None: all of them
    role: SourceRole | None = None


class FinishedAttempt(NamedTuple):
    """An Attempt that is ready to be written. It is plain data, so it can come from another process."""

    slot: int
    status: Status
    broken_scorers: int
    started_at: float
    latency_ms: float | None
    reuse: Reuse
    bodies: dict[str, bytes]  # its Attachments by name, from an `AttachmentEncoder`


class StoredAttempt(NamedTuple):
    """One execution of a slot, as read from a Run. The fields after `run_id` are in the order of its frame."""

    run_id: str
    slot: int
    status: Status
    broken_scorers: int
    started_at: float
    latency_ms: float | None
    reuse: Reuse
    segment: int  # its Attachments lie one after another in this segment, from `offset`
    offset: int
    attachments: dict[str, int]  # the size of each one's frame, in order

    @property
    def locator(self) -> str:
        """The text of its `Locator`."""
        return _locator_text(self.run_id, self.slot)


class Reference(NamedTuple):
    """A pointer to another Run's Attempt, which fills a slot of this Run."""

    run_id: str
    slot: int
    reason: ReferenceReason = "carried"


class Locator(NamedTuple):
    """The address of an Attempt: the Run that executed it, and its slot there. `str` gives `@3f2a9c1b77de.17`."""

    run_id: str
    slot: int

    def __str__(self) -> str:
        return _locator_text(self.run_id, self.slot)

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read a locator that evalstand wrote. For one that a user typed, use `LocatorQuery`."""
        run_name, slot_text = LocatorQuery.split(text)
        return cls(f"run-{run_name}", int(slot_text))


class LocatorQuery(NamedTuple):
    """A locator as a user typed it. The Run may be named by a prefix, and the slot may not be a number."""

    run_name: str
    slot_text: str

    @classmethod
    def split(cls, text: str) -> Self:
        """Split any text into the two parts. A part that is missing is empty."""
        run_name, _, slot_text = text.removeprefix("@").partition(".")
        return cls(run_name, slot_text)

    @classmethod
    def parse(cls, text: str) -> Self:
        """Split the text, or raise UsageError if it does not have the form of a locator."""
        query = cls.split(text)
        if "." not in text or not query.run_name:
            raise UsageError(
                f"{text!r} does not name an Attempt. One reads like @3f2a9c1b77de.17, and `show RUN` lists them."
            )
        return query

    def text_in(self, run_id: str) -> str:
        """Return the full locator, given the Run that `run_name` was found to mean."""
        return _locator_text(run_id, self.slot_text)


def _locator_text(run_id: str, slot: int | str) -> str:
    return f"@{run_id.removeprefix('run-')}.{slot}"
