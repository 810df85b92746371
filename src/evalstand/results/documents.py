"""The JSON documents that every view reads, field by field. docs/json.md describes them for users.

They are TypedDicts because they make a round trip through the site's files. The order of a document's keys is part of
its bytes, and is set where the document is made. Unknown is None, never 0. `Any` marks a user's own value.
"""

from collections.abc import Mapping
from typing import Any, Literal, NotRequired, TypeAlias, TypedDict, TypeVar, cast

from evalstand.models import Status
from evalstand.record.schema import Decision, ImportOrigin, StopKind

Interval: TypeAlias = list[float]  # the low and the high end of a 95% interval
MissingStatus: TypeAlias = Literal["not-recorded", "core-invalid"]
SlotStatus: TypeAlias = Status | MissingStatus
Headline: TypeAlias = Literal["pass_rate", "mean_score"]  # the figure that an Eval is judged by
PairedVerdict: TypeAlias = Literal["better", "worse", "inconclusive"]

_Narrow = TypeVar("_Narrow")


def narrowed(document: Mapping[str, object], kind: type[_Narrow]) -> _Narrow:
    """Return a document with only the fields of a type that its own type extends, in the order that it has them."""
    return cast(_Narrow, {name: value for name, value in document.items() if name in kind.__annotations__})


# Figures

# How many slots have each status. It is written as a call because `pass` is a keyword.
StatusCounts = TypedDict(
    "StatusCounts",
    {
        "pass": int,
        "fail": int,
        "error": int,
        "unmeasured": int,
        "scored": int,
        "not_recorded": int,
        "core_invalid": int,
        "skipped": NotRequired[int],  # only where every scorer skipped some slot
    },
)


class LatencyFigures(TypedDict):
    """Milliseconds, over the Attempts that did not raise. A reused reply counts for as long as it first took."""

    p50: float | None
    p95: float | None
    max: float | None


class OptionalShownFields(TypedDict, total=False):
    """What only the figure of a Run that a decision stopped has."""

    stopped_early: bool  # the slots that were not needed are not among those expected


class ShownFigure(OptionalShownFields):
    """A figure as headlines and charts show it: a crash is 0, and anything else that is missing is left out."""

    value: float | None
    interval: Interval | None
    measured: int  # the slots that it rests on, the crashed ones among them
    crashed: int
    expected: int  # the slots that it applies to, which a skipped one is not


class ShownHeadlines(TypedDict):
    """The two figures that an Eval can be judged by."""

    pass_rate: ShownFigure
    mean_score: ShownFigure


class BetweenPeople(TypedDict):
    """How far people agree with each other, over every two who gave a verdict on the same output."""

    pairs: int
    agreed: int
    kappa: float | None


class Agreement(TypedDict):
    """Some verdicts against people's labels. A false pass was passed by the scorer, and failed by people."""

    true_pass: int
    false_pass: int
    false_fail: int
    true_fail: int
    unsure: int
    kappa: float | None
    false_pass_rate: float | None  # of the outputs that people failed
    false_pass_rate_interval: Interval | None
    false_fail_rate: float | None  # of those that they passed
    false_fail_rate_interval: Interval | None
    between_people: BetweenPeople | None


class HumanFigures(TypedDict):
    """What people's labels of whole outputs say of an Eval."""

    labelled: int
    sampled: int  # those that are a random sample
    needed: int  # how many more of those it takes to give a pass rate
    pass_rate: float | None
    pass_rate_interval: Interval | None
    agreement: Agreement | None  # with the cases' statuses
    between_people: BetweenPeople | None
    tags: dict[str, int]  # how many outputs have each, the commonest first
    labellers: list[str]


LabelVerdict: TypeAlias = Literal["pass", "fail", "unsure"]


class LabelData(TypedDict):
    """One person's label."""

    label: LabelVerdict
    scorer: str | None  # None for the whole output
    by: str
    note: str
    tags: list[str]


class Disagreement(TypedDict):
    """A verdict that the labels contradict, with the start of its texts."""

    scorer: str | None  # None for the case's status
    passed: bool
    input: str
    output: str
    reason: str
    notes: list[str]


class LabelledResult(TypedDict):
    """A result of a Run that has labels."""

    eval: str
    case_id: str | None
    ordinal: int
    labels: list[LabelData]
    disagreements: list[Disagreement]


class AgreementChange(TypedDict):
    """A scorer's agreement with the same labels, before and after rescoring."""

    eval: str
    scorer: str
    labelled: int
    agreed_before: int
    agreed_after: int
    kappa_before: float | None
    kappa_after: float | None
    fixed: int
    broken: int
    p_value: float
    verdict: PairedVerdict


class Share(TypedDict):
    """So many out of so many."""

    rate: float | None
    count: int
    of: int


class OptionalScorerFields(TypedDict, total=False):
    """What only some scorers' figures have. All but the first are of `scorers.preference`."""

    agreement: Agreement | None  # only in the figures of one whole Eval
    against: str | None  # the Experiment
    verdict: PairedVerdict | None  # the win rate against one half
    position_consistency: float | None  # the share of pairs with the same outcome in both orders
    first_won: Share  # of the verdicts that chose one
    longer_won: Share


class ScorerFigures(OptionalScorerFields):
    """What one scorer made of a set of slots. `mean` and `interval` leave crashes out."""

    mean: float | None
    interval: Interval | None
    measured: int
    floor: float | None
    broken: int
    passed: int
    judged: int
    skipped: int
    headline: ShownFigure
    is_judge: bool  # a model gave its values


class MetricFigures(TypedDict):
    """A classification metric, as the plain mean over the classes."""

    value: float | None
    interval: Interval | None
    measured: int
    floor: float | None
    headline: ShownFigure  # with a crash as a miss


class MeasureFigures(TypedDict):
    """One of an Eval's `measures=`."""

    mean: float | None
    interval: Interval | None  # None where the values show no spread
    measured: int
    expected: int  # without those for which it gave None
    broken: int


class OwnMetricFigures(TypedDict):
    """A metric of the user's, as the runner calculated it."""

    value: float | None
    measured: int  # 0 where the results are from several Runs
    expected: int


class MeasureDifference(TypedDict):
    """A measure, or a metric of the user's, on each side. A metric has no interval and no test."""

    a: float
    b: float
    delta: float
    interval: Interval | None
    p_value: float | None
    shared_cases: int


class ClassFigures(TypedDict):
    """Precision, recall and F1 of one expected label."""

    cases: int
    precision: float
    recall: float
    f1: float
    precision_interval: Interval
    recall_interval: Interval
    f1_interval: Interval


class RepeatFigures(TypedDict):
    """The chance that any, and that all, of `k` tries of a case pass."""

    k: int
    cases: int
    pass_at_k: float
    pass_at_k_interval: Interval
    pass_hat_k: float
    pass_hat_k_interval: Interval


class OptionalFigureFields(TypedDict, total=False):
    """What only the figures of a Run that a decision stopped have."""

    not_needed: int  # of the slots that are not recorded


class SliceFigures(OptionalFigureFields):
    """The figures that any set of slots has, down to those that share one value of a metadata key."""

    expected: int
    retried: int
    counts: StatusCounts
    judged: int
    pass_rate: float | None
    pass_rate_interval: Interval | None
    pass_rate_measured: int
    pass_rate_floor: float | None
    mean_score: float | None
    mean_score_interval: Interval | None
    mean_score_measured: int
    mean_score_floor: float | None
    headline: ShownHeadlines
    pass_count: int  # the passes in the pass rate: those beside a broken scorer are not
    error_rate: float | None  # the share of the recorded cases that crashed or had a broken scorer
    by_scorer: dict[str, ScorerFigures]
    latency_ms: LatencyFigures
    cached_latency_count: int  # the Attempts in it that reused a reply
    # For one try of a case that did not crash, with nothing reused. None if any part of it has no price.
    cost_per_case_usd: float | None  # of the system under test
    evaluation_cost_per_case_usd: float | None  # of the scorers, and of the calls marked as evaluation
    uncached_cost_usd: float | None
    uncached_scorer_cost_usd: float | None
    uncached_unpriced_call_count: int
    damaged: dict[str, int]  # how many Attempts have each Attachment unreadable


class FullFigures(SliceFigures):
    """All the figures of an Eval, a Run or an Experiment."""

    result_count: int
    carried: int
    accepted: int
    passed: int
    with_broken_scorer: int
    mean_scores_by_scorer: dict[str, float | None]
    metrics: dict[str, MetricFigures]
    by_class: dict[str, ClassFigures]
    repeats: list[RepeatFigures]
    repeats_with_crashes: list[RepeatFigures]  # what views show
    flaky_count: int
    flaky_cases: list[str | None]
    input_tokens: int | None
    output_tokens: int | None
    total_cost_usd: float | None
    scorer_cost_usd: float | None
    cost_is_complete: bool
    unpriced_call_count: int
    untraced_call_count: int
    cut_off_reply_count: int | None  # None if no reply says why it ended
    model_calls: int
    cache_hits: int
    cache_hit_rate: float | None


class TotalCost(TypedDict):
    """What has been spent so far. `FullFigures` has these fields too."""

    total_cost_usd: float | None
    unpriced_call_count: int
    damaged: dict[str, int]


SlicesByKey: TypeAlias = dict[str, dict[str, SliceFigures]]  # by metadata key, then by its value

# The Attempts whose value is from `from` up to `to`. It is written as a call because `from` is a keyword.
Bin = TypedDict("Bin", {"from": float, "to": float, "count": int})


class Distributions(TypedDict):
    """Histograms of one Eval's Attempts."""

    score: list[Bin]
    latency_ms: list[Bin]


class FirstError(TypedDict):
    """The first result that had some cause of error."""

    case_id: str | None
    ordinal: int
    message: str


class ErrorCause(TypedDict):
    """Errors whose messages differ only in particulars, such as ids and numbers."""

    key: str
    scorer: str | None  # None for the task
    cause: str
    count: int
    first: FirstError


class AnswerGroup(TypedDict):
    """The results that gave one output for one expected value."""

    expected: str
    output: str | None  # in a confusion matrix, None is any output that is no class
    count: int


class WorseSlice(TypedDict):
    """A slice whose pass rate, or else mean score, is below that of the Eval's other cases by more than chance."""

    key: str
    value: str
    cases: int
    figure: float
    rest: float
    p_adjusted: float  # for the number of slices


class FailureGroups(TypedDict):
    """What the failures of an Eval have in common."""

    failed: int
    grouped: int  # how many of them `answers` and `reasons` count
    answers: list[AnswerGroup]
    reasons: list[ErrorCause]
    confusion: list[AnswerGroup]  # of every answer, if the Eval has metrics
    worse_slices: list[WorseSlice]


class ThresholdCheck(TypedDict):
    """A threshold against the figure that it limits."""

    scorer: str | None  # None for the mean score
    threshold: float
    value: float | None
    met: bool | None  # None when the Eval has no such scorer or metric


# Why a gate was not applied, or why it failed whatever its value.
GateRemark: TypeAlias = Literal[
    "no_such_figure",
    "no_such_slice",
    "no_selected_case",
    "all_skipped",
    "no_baseline",
    "is_rival",
    "not_a_share",
    "unknown",
    "unlabelled",
    "too_many_crashes",
    "too_many_missing",
]


class GateCheck(TypedDict):
    """A gate or a threshold against one Eval of a Run."""

    eval: str
    gate: str  # as `--gate` takes it
    figure: str
    is_threshold: bool
    value: float | None
    counts_missing: bool  # whether what was not measured is in the value, as the worst that it could be
    met: bool | None  # None when it was not applied
    remark: GateRemark | None


# Runs


class EvalDecision(Decision):
    """What `--until-decided` found, with the likely price of the Attempts that it saved."""

    saved_usd: float | None


class OptionalEvalFields(TypedDict, total=False):
    """What an Eval has only with measures, with metrics of the user's, or under `--until-decided`."""

    measures: dict[str, MeasureFigures]
    own_metrics: dict[str, OwnMetricFigures]
    decision: EvalDecision


class EvalSummary(FullFigures, OptionalEvalFields):
    """One Eval of a Run or an Experiment: what was declared, and its figures."""

    filepath: str
    description: str | None
    declared_cases: int
    repeat_n: int
    columns: list[str]
    thresholds: list[ThresholdCheck]
    human: HumanFigures | None


class AboutExperiment(TypedDict):
    """An Experiment's name and conditions."""

    name: str
    description: str | None
    model: str | None
    params: dict[str, Any]
    imported_from: ImportOrigin | None


class RunOverview(AboutExperiment, FullFigures):
    """What is said of a Run as a whole."""

    id: str
    batch_id: str
    note: str | None
    filepath: str
    status: Literal["completed", "cancelled"]
    is_comparable: bool  # False if its Batch was cancelled
    started_at: str
    finished_at: str
    git_sha: str | None
    git_dirty: bool | None
    repeat_n: int
    cache_bypassed: bool
    kind: str
    shard: str | None
    budget_usd: float | None
    stopped: StopKind | None
    stopped_because: str | None
    warnings: list[str]


class OptionalRunFields(TypedDict, total=False):
    """What only some summaries have."""

    scores_only: bool  # in a site that was built with `--scores-only`
    baseline: "Comparison"  # from `run --baseline`
    agreement_changes: list[AgreementChange]  # from `rescore`


class RunSummary(RunOverview, OptionalRunFields):
    """A Run as `run` prints it, and as the history lists it."""

    by_eval: dict[str, EvalSummary]
    gates: list[GateCheck]


class RunDetails(RunSummary):
    """A Run with what only its own document has."""

    slices: dict[str, SlicesByKey]  # by Eval
    distributions: dict[str, Distributions]  # by Eval
    error_causes: list[ErrorCause]
    error_cause_count: int | None
    failures: dict[str, FailureGroups]  # by Eval
    labels: list[LabelledResult]


class CompactShard(TypedDict):
    """The paths of the files that hold a shard in a compact site. One of carried slots alone has only `rows`."""

    rows: str
    details: str
    rest: str


class ShardList(TypedDict, total=False):
    """Where a site has a Run's results. It is empty if `--keep` has left them out."""

    shards: list[str]
    compact_shards: list[CompactShard]  # in place of `shards`
    shard_starts: list[int]  # the ordinal of each shard's first slot


class RunFile(RunDetails, ShardList):
    """`api/runs/ID.json`: a Run, and where its results are."""


class EvalOutline(TypedDict):
    """As much of an `EvalSummary` as it takes to make a row."""

    repeat_n: int
    columns: list[str]


class RunOutline(TypedDict):
    """What stands for the summary of a Run that is still under way."""

    id: str
    name: str
    by_eval: dict[str, EvalOutline]


class RunProgress(TypedDict):
    """How far a Run that is under way has come."""

    id: str
    name: str
    expected: int
    done: int
    carried: int
    counts: dict[str, int]  # of the executed Attempts, by status


class BatchSummary(TypedDict):
    """The Runs that one command made."""

    id: str
    note: str | None
    kind: str
    status: Literal["completed", "cancelled"]
    started_at: str
    git_sha: str | None
    git_dirty: bool | None
    is_comparable: bool
    finished_at: str
    runs: list[RunSummary]


class RunList(TypedDict):
    """The history, newest first."""

    runs: list[RunSummary]
    count: int


class EvalList(TypedDict):
    """The name of every Eval in the history."""

    names: list[str]


class Health(TypedDict):
    """What `view` says of itself."""

    status: str
    version: str
    schema_version: int
    run_count: int


# Results


class ScoreData(TypedDict):
    """A `Score`, as JSON."""

    scorer_name: str
    value: float | None
    passed: bool | None
    error: str | None
    metadata: dict[str, Any]
    skipped: NotRequired[bool]  # only if it was


class TraceData(TypedDict):
    """A `Trace`, as JSON. The user's code may have set most of its fields to anything."""

    id: str
    parent_id: str | None
    started_at: str
    name: Any
    duration_ms: Any
    model: Any
    input: Any
    output: Any
    input_tokens: Any
    output_tokens: Any
    cost_usd: Any
    error: Any
    scorer: Any
    cached: Any
    uncached_cost_usd: Any


class ColumnData(TypedDict, total=False):
    """What a function of `columns=` gave, or else what it raised."""

    value: Any
    error: str


class ToolCallData(TypedDict):
    """A tool that the agent called."""

    name: Any
    arguments: dict[str, Any]
    result: Any
    error: Any


class TurnData(TypedDict):
    """A message to the agent, and its reply."""

    message: Any
    text: Any
    data: Any
    error: Any
    scorer: Any
    tool_calls: list[ToolCallData] | None


class CommandData(TypedDict):
    """A command that ran in the sandbox."""

    argv: list[str]
    stdin: Any
    stdout: Any
    stderr: Any
    exit_code: Any
    timed_out: Any
    truncated: Any
    scorer: Any
    duration_ms: float | None


class ChangedFileData(TypedDict):
    """A file that the task changed in its sandbox."""

    path: str
    status: str
    patch: str | None
    no_patch: str | None  # why there is none


class DiffData(TypedDict):
    """What the task changed in its sandbox."""

    files: list[ChangedFileData]
    omitted: int


class AttachedFileData(TypedDict):
    """A file from `ctx.attach`."""

    name: str
    media_type: str
    data: str  # Base64
    size: int
    scorer: Any


class EvidenceData(TypedDict):
    """What an agent did."""

    conversation: list[TurnData]
    commands: list[CommandData]
    diff: DiffData | None
    files: list[AttachedFileData]
    checks: list[ScoreData]  # those made before the task raised


class AttemptResult(TypedDict):
    """A slot with its Attempt. What was damaged is None or empty, and is named in `damaged`."""

    id: str
    locator: str
    ordinal: int  # the slot's place in its Run
    eval: str
    case_id: str | None
    repeat_index: int
    status: Status
    member: Literal["origin", "reference"]
    accepted: bool
    retry_of: list[str]
    reuse: Literal["none", "some", "all", "unknown"]
    input: Any
    expected: Any
    output: Any
    metadata: dict[str, Any]
    error: str | None
    error_frames: list[str]
    latency_ms: float | None
    uncached_latency_ms: float | None  # with each reused reply taking as long as it first did
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    scorer_cost_usd: float | None
    unpriced_call_count: int
    uncached_cost_usd: float | None
    mean_score: float | None
    broken_scorers: int
    scores: list[ScoreData]
    traces: list[TraceData]
    columns: dict[str, ColumnData]
    log: str
    evidence: EvidenceData | None
    approximated: dict[str, list[str]]  # by field, the types that JSON could not hold
    damaged: list[str]
    scores_only: NotRequired[bool]
    labels: NotRequired[list[LabelData]]  # joined to it by whoever reads the site


class MissingSlot(TypedDict):
    """An expected slot that has no readable Attempt."""

    ordinal: int
    eval: str
    case_id: str | None
    repeat_index: int
    status: MissingStatus


SlotResult: TypeAlias = AttemptResult | MissingSlot


class ResultShard(TypedDict):
    """Some adjacent slots of a Run."""

    results: list[AttemptResult]
    missing: list[MissingSlot]


def attempt_in(slot: SlotResult) -> AttemptResult | None:
    """Return the slot as a result, or None if it has no Attempt."""
    if slot["status"] == "not-recorded" or slot["status"] == "core-invalid":
        return None
    return slot


# Comparisons


class PairedFigures(TypedDict):
    """B against A, over the cases that both measured or crashed on. With no such case, every figure is None."""

    shared_cases: int
    fixed: int
    broken: int
    broken_by_crash: int
    fixed_from_crash: int
    a_value: float | None
    b_value: float | None
    delta: float | None
    interval: Interval | None
    p_value: float | None  # like the interval, None if a side was stopped by a decision
    test: str | None
    smallest_detectable: float | None
    verdict: PairedVerdict
    # Corrected for the number of tests that are shown together: an Eval's scorers, or the pairs of Experiments.
    p_adjusted: float | None
    adjusted_verdict: PairedVerdict


class MetricDifference(TypedDict):
    """A classification metric on each side."""

    a: float
    b: float
    delta: float
    interval: Interval


class SideFigures(TypedDict):
    """The figures of one whole side, paired or not."""

    pass_rate: float | None
    mean_score: float | None
    latency_ms: LatencyFigures
    cached_latency_count: int  # the Attempts in it that reused a reply
    uncached_cost_usd: float | None
    uncached_unpriced_call_count: int
    cost_per_case_usd: float | None
    evaluation_cost_per_case_usd: float | None
    expected: int
    crashed: int


class FiguresOfSides(TypedDict):
    """The figures of both sides."""

    a: SideFigures
    b: SideFigures


Place: TypeAlias = tuple[str, int]  # a Run's id and an ordinal in it; a list once it has been through JSON


class ChangedCase(TypedDict):
    """A case that was fixed or broken, with its value on each side and the Attempt that stands for it."""

    case_id: str | None
    a: float
    a_status: SlotStatus
    a_locator: str | None
    a_place: Place | None
    b: float
    b_status: SlotStatus
    b_locator: str | None
    b_place: Place | None


class MovedFigure(TypedDict):
    """A scorer's mean or a metric that changed in a way that the verdict does not show."""

    name: str
    a_value: float
    b_value: float


class ChangedJudge(TypedDict):
    """A scorer whose values came from other models on one side than on the other."""

    scorer: str
    a: list[str]
    b: list[str]


class OptionalComparisonFields(TypedDict, total=False):
    """What only some comparisons of an Eval have."""

    measures: dict[str, MeasureDifference]
    own_metrics: dict[str, MeasureDifference]
    edited_fields: list[str]  # what differs in the cases of `edited`
    slices: dict[str, dict[str, PairedFigures]]  # by metadata key, then by its value; corrected for their number


class EvalComparison(PairedFigures, OptionalComparisonFields):
    """The comparison of one Eval."""

    measure: Headline
    a_runs: list[str]  # those that its results come from
    b_runs: list[str]
    without_crashes: PairedFigures | None  # over the cases that neither side crashed on; None if none crashed
    new_error_rate: float | None  # the share of B's cases that crashed or had a broken scorer, and did not in A
    moved: list[MovedFigure]
    by_scorer: dict[str, PairedFigures]
    metrics: dict[str, MetricDifference]
    figures: FiguresOfSides
    broken_cases: list[ChangedCase]
    fixed_cases: list[ChangedCase]
    changed_judges: list[ChangedJudge]
    # The ids of the cases that are left out, by the reason.
    edited: list[str]
    only_a: list[str]
    only_b: list[str]
    unmeasured: list[str]


class ComparedSide(AboutExperiment):
    """What stands on one side of a comparison."""

    runs: list[str]  # newest first
    note: str | None
    started_at: str
    git_sha: str | None
    git_dirty: bool | None
    stale_because: list[str]


class ChangedSource(TypedDict):
    """A file that differs between the two sides, or that B used in place of one of A's."""

    a: str
    b: str
    a_digest: str
    b_digest: str
    diff: NotRequired[str]  # the hunks of a unified diff, if sources are asked for and both texts are kept


class ChangedConditions(TypedDict):
    """What differs between the two sides. A list is A's value and then B's; None is no difference."""

    model: list[str | None] | None
    git_sha: list[str | None] | None
    params: dict[str, list[Any]]
    files: list[str]
    sources: list[ChangedSource]
    config: bool


class Comparison(PairedFigures):
    """B against A: over all their Evals, and for each."""

    a: ComparedSide
    b: ComparedSide
    by_eval: dict[str, EvalComparison]
    evals_only_a: list[str]
    evals_only_b: list[str]
    changed: ChangedConditions


class BriefComparison(TypedDict):
    """What a comparison says of one Eval, without its cases."""

    measure: Headline
    shared_cases: int
    a_value: float | None
    b_value: float | None
    delta: float | None
    interval: Interval | None
    p_value: float | None
    fixed: int
    broken: int
    broken_by_crash: int
    fixed_from_crash: int
    smallest_detectable: float | None
    verdict: PairedVerdict
    p_adjusted: float | None
    adjusted_verdict: PairedVerdict
    moved: list[MovedFigure]
    edited_cases: int
    comparison: str  # the key of the whole comparison's file and page


class SincePrevious(BriefComparison):
    """An Eval against the previous Run that has it."""

    changed: list[str]  # in words, what differs between the two Runs
    a_run: str
    b_run: str
    notes: list[str | None]  # A's and B's, as are the times
    started_at: list[str]
    # The Runs since A that it is not of: those that cover fewer cases, and those of code that has been changed back.
    partial_runs: list[str]
    undone_runs: list[str]


class CaseTexts(TypedDict):
    """The start of an Attempt's texts, for a table of changed cases."""

    input: str
    expected: str
    output: str


# The Sample


class Freshness(TypedDict):
    """Which Runs some results come from, and whether they still describe the project."""

    stale: bool
    stale_because: list[str]  # the files that have changed
    runs: list[str]  # newest first


class CurrentEval(EvalSummary, Freshness):
    """One Eval of an Experiment in the Sample."""

    main_run: str  # the newest of the matching Runs that cover the most cases
    main_run_note: str | None
    main_run_started_at: str
    superseded: list[str]  # the matching Runs whose Attempts were all replaced by newer ones


class RankedEval(CurrentEval):
    """The same, with its place among the other Experiments and in its own history."""

    since_previous: SincePrevious | None
    rank: int | None  # from 1; None when stale
    against_leader: BriefComparison | None


class OptionalExperimentFields(TypedDict, total=False):
    """What only some Experiments have. Under `--run` an Experiment is one Run, and has all that Run's fields."""

    id: str
    is_comparable: bool
    scores_only: bool


class ExperimentOverview(AboutExperiment, Freshness, FullFigures, OptionalExperimentFields):
    """What is said of an Experiment as a whole."""

    slices: dict[str, SlicesByKey]  # by Eval


Stretch: TypeAlias = tuple[str, int, int]  # a Run's id, its first ordinal, and a number of slots


class CurrentExperiment(ExperimentOverview):
    """`api/current/KEY.json`: one Experiment's part of the Sample."""

    by_eval: dict[str, CurrentEval]
    members: NotRequired[dict[str, list[Stretch]]]  # each Eval's slots


class RankedExperiment(ExperimentOverview):
    """An Experiment as `api/current.json` lists it."""

    by_eval: dict[str, RankedEval]
    label: str  # its name, with the Run's id where two have the same


class ComparedPair(TypedDict):
    """The comparison of two Experiments of the Sample, by their labels."""

    a: str
    b: str
    by_eval: dict[str, BriefComparison]


SampleKind: TypeAlias = Literal["current", "pooled", "named", "recorded"]


class SampleSummary(TypedDict):
    """`api/current.json`: every Experiment's current results, ranked and compared."""

    sample: SampleKind
    warnings: list[str]
    experiments: list[RankedExperiment]
    comparisons: list[ComparedPair]


# Others


class PageEntry(TypedDict):
    """A note or a custom page, as `api/pages.json` lists it."""

    title: str
    path: str
    json: str
    section: str


class PageList(TypedDict):
    """`api/pages.json`."""

    pages: list[PageEntry]


class PlannedSlot(TypedDict):
    """What `run --dry` would do with one slot."""

    case_id: str
    repeat_index: int
    fate: Literal["execute", "carry"]
    reason: str


class PlannedEval(TypedDict):
    """What `run --dry` would do with one Eval under one Experiment."""

    experiment: str
    eval: str
    repeat_n: int
    to_execute: int
    to_carry: int
    estimated_cost_usd: float | None
    tracked: list[str]
    slots: list[PlannedSlot]
