"""Which earlier Run an Eval's results are compared with, when the user names none."""

from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import NamedTuple

from evalstand.record.stored import StoredRun
from evalstand.results.coverage import coverage_in, coverage_of, fullest
from evalstand.results.current import EvalRun, agree, evals_of
from evalstand.results.documents import RunSummary


class SeriesKey(NamedTuple):
    """What the Runs of a series have in common. Only Runs of the same shard have the same cases."""

    experiment: str
    shard: str | None
    eval: str


class RunPair(NamedTuple):
    """An Eval in an earlier Run and in a later one."""

    earlier: EvalRun
    later: EvalRun


def series_in(newest_first: Iterable[StoredRun]) -> dict[SeriesKey, list[EvalRun]]:
    """Return the history of each Eval under each Experiment, newest first, without the Runs that recorded nothing."""
    series: dict[SeriesKey, list[EvalRun]] = {}
    for run in newest_first:
        for each in evals_of(run):
            if coverage_of(each).cases:
                series.setdefault(SeriesKey(run.header.name, run.header.shard, each.eval.name), []).append(each)
    return series


def with_predecessors(series: Sequence[EvalRun]) -> list[RunPair]:
    """Pair each Run of a series but the first with its previous Run, oldest first."""
    pairs: list[RunPair] = []
    previous = None
    for each in reversed(series):
        if previous:
            pairs.append(RunPair(previous, each))
        previous = fullest([each, previous] if previous else [each], coverage_of)
    return pairs


def previous_summary(run: RunSummary, earlier: Iterable[RunSummary], eval_name: str) -> RunSummary | None:
    """Return the previous Run of one Eval of a Run, given the summaries of all earlier Runs, newest first."""
    series = (
        each
        for each in earlier
        if (each["name"], each["shard"]) == (run["name"], run["shard"])
        and eval_name in each["by_eval"]
        and coverage_in(each, eval_name).cases
    )
    return fullest(series, lambda each: coverage_in(each, eval_name))


def latest_change(series: Sequence[EvalRun]) -> RunPair | None:
    """Return the latest Run of a series with its previous Run, or None if there is only one.

    A spot check is passed over if a fuller Run before it had the same code. After an edit it is the only evidence.
    """
    pairs = {pair.later.run.id: pair for pair in with_predecessors(series)}
    if not pairs:
        return None
    newest = series[0]
    latest = fullest(takewhile(lambda each: agree(each, newest), series), coverage_of) or newest
    return pairs.get(latest.run.id) or pairs[newest.run.id]
