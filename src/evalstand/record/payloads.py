"""What an Attempt's Attachments hold, how they are encoded, and how its usage is added up from its trace.

The payloads are TypedDicts because they are plain maps on disk, and a large Run has millions: reading one builds
nothing beyond what msgpack does. A field typed `Any` holds a value of the user's.
"""

from collections.abc import Iterable
from datetime import datetime
from math import fsum
from typing import Any, Literal, NamedTuple, NotRequired, TypedDict, cast

from evalstand.models import Score, Trace
from evalstand.record.schema import ATTACHMENT_VERSIONS, Reuse
from evalstand.record.values import Packer


class CasePayload(TypedDict):
    """The case, as it was when the Attempt began."""

    id: str
    input: Any
    expected: Any
    metadata: dict[str, Any]
    files: NotRequired[str]  # a digest, if any files were copied into its sandbox


class ErrorPayload(TypedDict):
    """How the task raised or timed out."""

    message: str
    frames: list[str]


# The providers' words for a reply that ended at a token limit.
_CUT_OFF_REASONS = {"length", "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded"}


class StoredScore(NamedTuple):
    """One score, as read from the Record. Unlike `Score`, it is cheap to make, since it checks nothing."""

    name: str
    value: float | None
    passed: bool | None
    error: str | None
    metadata: dict[str, Any]


class UsagePayload(TypedDict, total=False):
    """The model calls of one Attempt, added up. What is not known is absent, never 0.

    The `uncached_` figures are what the Attempt would have had if no reply had been reused.
    """

    calls: int
    cache_hits: int
    unpriced_calls: int
    uncached_unpriced_calls: int
    untraced_calls: int
    unanswered_calls: int  # those of the unpriced that got no whole reply, as after a timeout, and may be billed
    evaluation_calls: int  # the scorers', and the task's that are marked as evaluation
    cut_off_replies: int  # those that ended at a token limit
    offline_requests: int
    uncached_latency_ms: float
    input_tokens: int
    output_tokens: int
    cost_usd: float  # the scorers' cost included
    uncached_cost_usd: float
    scorer_cost_usd: float
    uncached_scorer_cost_usd: float
    # Of the scorers' calls together with the task's that are marked as evaluation.
    uncached_evaluation_cost_usd: float
    uncached_evaluation_unpriced_calls: int


class TraceNodePayload(TypedDict):
    """The fields of one `Trace`. The user's code can set most of them to anything, so those are typed `Any`.

    A node that lacks a required key counts as damaged, so a field that is added later must be `NotRequired`.
    """

    id: str
    parent_id: str | None
    name: Any
    started_at: datetime
    duration_ms: Any
    model: Any
    input: Any
    output: Any
    input_tokens: Any
    output_tokens: Any
    cost_usd: Any
    error: Any
    metadata: NotRequired[Any]
    kind: NotRequired[Literal["span", "call"]]
    evaluation: NotRequired[bool]
    scorer: str | None
    cached: bool
    uncached_cost_usd: Any


class CellPayload(TypedDict, total=False):
    """What one of the Eval's `columns=` gave: a value, or else the error that it raised."""

    value: Any
    error: str
    is_measure: bool  # it is one of `measures=`, so its value is a number or None


class ToolCallPayload(TypedDict):
    """One tool call that an agent reported."""

    name: str
    arguments: dict[str, Any]
    result: Any
    error: str | None


class TurnPayload(TypedDict):
    """One `ctx.send`: the message, and as much of the reply as came."""

    message: Any
    scorer: str | None  # None for the task and its fixtures, here and below
    text: str | None
    data: Any
    tool_calls: list[ToolCallPayload] | None  # None: the agent does not report them
    usage: dict[str, Any] | None  # as the agent gave it
    duration_ms: float | None
    error: str | None


class CommandPayload(TypedDict):
    """One `ctx.sandbox.run`. Its results are None if it was cancelled or could not be started."""

    argv: list[str]
    stdin: str
    exit_code: int | None
    stdout: str | None
    stderr: str | None
    duration_ms: float | None
    timed_out: bool
    truncated: bool
    turn: int | None  # the index in the conversation of the Turn that it ran within
    scorer: str | None


class FileChangePayload(TypedDict):
    """One file that was added, modified or deleted in the sandbox."""

    path: str
    status: str
    size: int | None
    patch: str | None
    no_patch: str | None  # why there is no patch


class DiffPayload(TypedDict):
    """How the sandbox's files changed."""

    files: list[FileChangePayload]
    omitted: int  # changed files that are not listed


class AttachedFilePayload(TypedDict):
    """One `ctx.attach`. Names may repeat, and are not safe as file names."""

    name: str
    media_type: str
    data: bytes
    scorer: str | None


class ActivityPayload(TypedDict):
    """What an Attempt did with its agent and its sandbox, and the files that it attached."""

    conversation: list[TurnPayload]
    commands: list[CommandPayload]
    diff: DiffPayload | None
    files: list[AttachedFilePayload]


class EvidencePayload(ActivityPayload):
    """The activity, with the checks of an Attempt that ended in an error and so has no scores to hold them."""

    checks: list[StoredScore]


class Payloads(TypedDict, total=False):
    """An Attempt's Attachments by name. One is absent if it was not written, not asked for, or is damaged."""

    case: CasePayload
    output: Any
    error: ErrorPayload
    scores: list[StoredScore]
    usage: UsagePayload
    trace: list[TraceNodePayload]
    log: str
    columns: dict[str, CellPayload]  # by title
    evidence: EvidencePayload


class AttachmentEncoder:
    """Encodes the Attachments of one Attempt, for `FinishedAttempt.bodies`. They are stored in the order of adding.

    Each is packed at once, which keeps a value as it was before other code could change it.
    """

    __slots__ = ("_packer", "_slot", "bodies")

    def __init__(self, packer: Packer, slot: int) -> None:
        self._packer = packer
        self._slot = slot
        self.bodies: dict[str, bytes] = {}

    def add_case(self, case: CasePayload) -> None:
        """Add the case, which every Attempt has."""
        self._add("case", case)

    def add_output(self, output: Any) -> None:
        """Add what the task returned, if it did."""
        self._add("output", output)

    def add_error(self, error: ErrorPayload) -> None:
        """Add how the task failed. Such an Attempt has no scores."""
        self._add("error", error)

    def add_scores(self, scores: Iterable[Score]) -> None:
        """Add the scores of an Attempt with no error, even if there are none: the scorers', then the checks."""
        self._add("scores", _score_rows(scores))

    def add_usage(self, usage: UsagePayload) -> None:
        """Add the totals of `usage_of`, unless they are empty."""
        self._add("usage", usage)

    def add_trace(self, nodes: list[TraceNodePayload]) -> None:
        """Add the nodes of `trace_payload`, if anything was traced or called."""
        self._add("trace", nodes)

    def add_log(self, text: str) -> None:
        """Add what the Attempt printed."""
        self._add("log", text)

    def add_columns(self, cells: dict[str, CellPayload]) -> None:
        """Add the cells of the Eval's own columns, by title."""
        self._add("columns", cells)

    def add_evidence(self, activity: ActivityPayload, checks: Iterable[Score]) -> None:
        """Add the activity. Give `checks` only after an error, since they are otherwise among the scores."""
        self._add("evidence", {**activity, "checks": _score_rows(checks)})

    def _add(self, name: str, payload: object) -> None:
        self.bodies[name] = self._packer.pack([name, ATTACHMENT_VERSIONS[name], self._slot, payload])


def _score_rows(scores: Iterable[Score]) -> list[list[object]]:
    """Return scores as they are stored: as lists, with the fields of `StoredScore` in order."""
    return [[score.scorer_name, score.value, score.passed, score.error, score.metadata] for score in scores]


def trace_payload(nodes: Iterable[Trace]) -> list[TraceNodePayload]:
    """Return the payload of the `trace` Attachment."""
    return cast("list[TraceNodePayload]", [node.model_dump() for node in nodes])


def calls_among(nodes: list[Trace]) -> list[Trace]:
    """Return the nodes that stand for model calls.

    A span that only names a model, around other nodes, is a label for them and not a call of its own.
    """
    parents = {node.parent_id for node in nodes}
    return [
        node
        for node in nodes
        if node.kind == "call"
        or node.input_tokens is not None
        or node.output_tokens is not None
        or (node.model is not None and node.id not in parents)
    ]


def usage_of(nodes: list[Trace], calls: list[Trace], untraced_calls: int) -> UsagePayload:
    """Add up a trace, given `calls_among` its nodes. The result is empty if nothing was called or had a cost."""
    priced = [(node, price) for node in nodes if (price := _uncached_price(node)) is not None]
    if not calls and not priced and not untraced_calls:
        return {}
    unpriced = [node for node in calls if _uncached_price(node) is None]
    usage: UsagePayload = {
        "calls": len(calls),
        "cache_hits": len([node for node in calls if node.cached]),
        "unpriced_calls": len([node for node in unpriced if not node.cached]),
        "uncached_unpriced_calls": len(unpriced),
        "untraced_calls": untraced_calls,
    }
    if unanswered := [node for node in unpriced if node.kind == "call" and node.error and not node.cached]:
        usage["unanswered_calls"] = len(unanswered)
    if evaluation_calls := [node for node in calls if node.scorer or node.evaluation]:
        usage["evaluation_calls"] = len(evaluation_calls)
    reasons = [node.metadata.get("finish_reason") for node in calls if isinstance(node.metadata, dict)]
    if any(reasons):
        usage["cut_off_replies"] = len([reason for reason in reasons if str(reason).lower() in _CUT_OFF_REASONS])
    input_tokens = _total_tokens([node.input_tokens for node in calls])
    if input_tokens is not None:
        usage["input_tokens"] = input_tokens
    output_tokens = _total_tokens([node.output_tokens for node in calls])
    if output_tokens is not None:
        usage["output_tokens"] = output_tokens
    if priced:
        usage["cost_usd"] = fsum([price for node, price in priced if not node.cached])
        usage["uncached_cost_usd"] = fsum([price for _, price in priced])
    of_scorers = [(node, price) for node, price in priced if node.scorer]
    if of_scorers:
        usage["scorer_cost_usd"] = fsum([price for node, price in of_scorers if not node.cached])
        usage["uncached_scorer_cost_usd"] = fsum([price for _, price in of_scorers])
    of_evaluation = [price for node, price in priced if node.scorer or node.evaluation]
    if of_evaluation:
        usage["uncached_evaluation_cost_usd"] = fsum(of_evaluation)
    unpriced_evaluation = [node for node in unpriced if node.scorer or node.evaluation]
    if unpriced_evaluation:
        usage["uncached_evaluation_unpriced_calls"] = len(unpriced_evaluation)
    return usage


class SplitCost(NamedTuple):
    """What an Attempt is worth in dollars, with nothing reused. A part is None if a call in it has no price."""

    system: float | None
    evaluation: float | None


def split_cost(usage: UsagePayload) -> SplitCost:
    """Separate the cost of the system under test from that of testing it. The first release marked only scorers."""
    evaluation = usage.get("uncached_evaluation_cost_usd", usage.get("uncached_scorer_cost_usd", 0.0))
    evaluation_unpriced = usage.get("uncached_evaluation_unpriced_calls", 0)
    system_unpriced = usage.get("uncached_unpriced_calls", 0) + usage.get("untraced_calls", 0) - evaluation_unpriced
    if "uncached_cost_usd" not in usage and not evaluation_unpriced:  # as an imported result with only tokens
        return SplitCost(system=None, evaluation=0.0)
    system = max(0.0, usage.get("uncached_cost_usd", 0.0) - evaluation)
    return SplitCost(None if system_unpriced else system, None if evaluation_unpriced else evaluation)


def uncached_latency(latency_ms: float | None, reuse: Reuse, usage: UsagePayload) -> float | None:
    """Return an Attempt's latency with nothing reused, or None if that is unknown."""
    return usage.get("uncached_latency_ms") if reuse in ("some", "all") else latency_ms


def reuse_of(calls: list[Trace]) -> Reuse:
    """Return how many of the task's own calls were answered from the cache. The scorers' calls do not count."""
    cached = [node.cached for node in calls if node.scorer is None]
    if not any(cached):
        return "none"
    return "all" if all(cached) else "some"


def _total_tokens(counts: list[int | None]) -> int | None:
    """Add up the counts that are known, or return None if none is."""
    known = [int(amount) for amount in map(_amount, counts) if amount is not None]
    return sum(known) if known else None


def _uncached_price(node: Trace) -> float | None:
    """Return what a node would have cost with nothing reused."""
    return _amount(node.uncached_cost_usd if node.cached else node.cost_usd)


def _amount(value: Any) -> float | None:
    """Return a figure that the user gave as a float, or None if it is not a figure."""
    if value is None:
        return None
    try:
        return float(value) if hasattr(value, "__float__") and 0 <= float(value) < 1e20 else None
    except Exception:  # it may be any object
        return None
