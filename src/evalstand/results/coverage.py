"""How much of an Eval some Runs recorded, and the rule by which a spot check does not hide a fuller Run."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

from evalstand.results.current import EvalRun
from evalstand.results.documents import RunSummary

_Candidate = TypeVar("_Candidate")


class Coverage(NamedTuple):
    """How many of an Eval's cases have results."""

    cases: float  # a case with some of its repeats counts in part
    declared: int
    is_finished_shard: bool = False

    @property
    def is_whole(self) -> bool:
        return self.cases >= self.declared


def coverage_of(eval_run: EvalRun) -> Coverage:
    """Return what one Run recorded of an Eval, from its header and its seal."""
    run, header = eval_run.run, eval_run.eval
    slots = run.header.layout.slots_of(eval_run.index)
    stretches = run.seal.unfilled if run.seal else []
    unfilled = sum(max(0, min(stop, slots.stop) - max(start, slots.start)) for start, stop in stretches)
    cases = (header.expected - unfilled) / header.repeat
    return Coverage(cases, header.cases, is_finished_shard=run.header.shard is not None and not unfilled)


def coverage_in(run: RunSummary, eval_name: str) -> Coverage:
    """Return the same from a Run's summary, which is all that a built site has."""
    figures = run["by_eval"][eval_name]
    unfilled = figures["counts"]["not_recorded"]
    cases = (figures["expected"] - unfilled) / figures["repeat_n"]
    return Coverage(cases, figures["declared_cases"], is_finished_shard=run["shard"] is not None and not unfilled)


def joint_coverage(eval_runs: list[EvalRun]) -> Coverage:
    """Return the least that some Runs recorded together. Shards of one split add up, and other Runs may overlap."""
    most_by_shard: dict[str, float] = {}
    for each in eval_runs:
        shard = each.run.header.shard or ""
        most_by_shard[shard] = max(most_by_shard.get(shard, 0), coverage_of(each).cases)
    by_split: dict[str, float] = {}
    for shard, cases in most_by_shard.items():
        shard_count = shard.partition("/")[2]
        by_split[shard_count] = by_split.get(shard_count, 0) + cases
    return Coverage(max(by_split.values()), eval_runs[0].eval.cases)


def fullest(newest_first: Iterable[_Candidate], coverage: Callable[[_Candidate], Coverage]) -> _Candidate | None:
    """Return the newest candidate, passing over a partial one when an earlier one covers more.

    It looks no further back than a whole one. Nor does it look past a change in the number of cases behind a finished
    shard, whose size changes with them.
    """
    chosen, most = None, None
    for candidate in newest_first:
        covered = coverage(candidate)
        if most and most.is_finished_shard and covered.declared != most.declared:
            break
        if most is None or covered.cases > most.cases:
            chosen, most = candidate, covered
        if covered.is_whole:
            break
    return chosen
