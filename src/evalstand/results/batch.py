"""Judging a Batch that has just been sealed: its summaries, its comparisons with baselines, and its verdict."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice, repeat, zip_longest
from pathlib import Path
from typing import NamedTuple

from evalstand.base.classes import quick_dataclass
from evalstand.record.catalog import Catalog
from evalstand.record.reader import Slot, SlotReader
from evalstand.record.stored import StoredRun
from evalstand.results.attempts import is_failure, read_result
from evalstand.results.documents import AgreementChange, AttemptResult, RunSummary
from evalstand.results.facts import FactReader
from evalstand.results.gates import GateOptions, Verdict, verdict_of
from evalstand.results.labels import LabelSet
from evalstand.results.missing import Use
from evalstand.results.sample import Sample, run_sample
from evalstand.results.summaries import gated_summary, labelled_eval

_FAILURES_SHOWN = 3


class FailedResult(NamedTuple):
    """A result to look into, with the summary of its Run."""

    result: AttemptResult
    run: RunSummary


@quick_dataclass(frozen=True)
class JudgedBatch:
    """What the Record says of a Batch."""

    runs: list[RunSummary]
    failures: list[FailedResult]  # the first few
    verdict: Verdict


def batch_reader(record: Path, run_ids: Sequence[str]) -> SlotReader:
    """Return a reader of only a Batch's Runs and those that they refer to, so that a long history costs nothing."""
    catalog = Catalog.read(record, list(run_ids))
    origins = {origin for run in catalog.sealed.values() if run.seal for origin in run.seal.origins}
    return SlotReader(Catalog.read(record, [*run_ids, *origins]) if origins else catalog)


def judge_batch(
    slots: SlotReader,
    run_ids: Sequence[str],
    options: GateOptions,
    baselines: Mapping[str, Sample],
    labels: LabelSet | None = None,
    rescored: StoredRun | None = None,
) -> JudgedBatch:
    """Read a Batch back and apply its gates. `baselines` is what `find_baselines` gave before the Batch ran.

    `rescored` is the Run whose outputs the Batch scored again.
    """
    reader = FactReader(slots, labels=labels)
    stored = [reader.catalog.sealed[run_id] for run_id in run_ids]
    rival = next((run for run in stored if run.header.name == options.baseline and len(stored) > 1), None)
    if rival:
        baselines = dict.fromkeys((run.header.name for run in stored if run is not rival), run_sample(reader, rival))
    runs = []
    for run in stored:
        sample = run_sample(reader, run)
        baseline = None if options.baseline is None else baselines.get(run.header.name)
        summary = gated_summary(reader, sample, baseline)
        if baseline:
            from evalstand.results.compare import compare

            summary["baseline"] = compare(baseline, sample, Use.GATE)
        if rescored:
            summary["agreement_changes"] = _agreement_changes(run_sample(reader, rescored), sample)
        runs.append(summary)
    return JudgedBatch(runs, _failures_to_show(slots, runs), verdict_of(runs, options))


def _agreement_changes(before: Sample, after: Sample) -> list[AgreementChange]:
    changes = []
    for name in (name for name in after.evals if name in before.evals):
        earlier, later = labelled_eval(before.evals[name]), labelled_eval(after.evals[name])
        if earlier and later:
            changes += later.changes_since(earlier)
    return changes


def _failures_to_show(reader: SlotReader, runs: list[RunSummary]) -> list[FailedResult]:
    """Return the first cases that were better in the baseline, or if there are none, the first that failed."""
    broken = ((slot, run) for run in runs for slot in _broken_slots(reader, run))
    chosen = list(islice(_each_case_once(broken), _FAILURES_SHOWN))
    if not chosen:
        # Each Run's first failure is taken before any Run's second, and then they are shown Run by Run.
        failed = (_each_case_once(zip(_failed_slots(reader, run), repeat(run))) for run in runs)
        of_each = [list(islice(pairs, _FAILURES_SHOWN)) for pairs in failed]
        in_turn = _each_case_once(pair for pairs in zip_longest(*of_each) for pair in pairs if pair)
        taken = list(islice(in_turn, _FAILURES_SHOWN))
        chosen = [pair for pairs in of_each for pair in pairs if pair in taken]
    return [FailedResult(read_result(reader, slot), run) for slot, run in chosen]


def _each_case_once(failures: Iterable[tuple[Slot, RunSummary]]) -> Iterator[tuple[Slot, RunSummary]]:
    """Pass over a case that has come up already. A crash is its own Run's fault, so each Run may show it once."""
    seen: set[tuple[str, str | None, str]] = set()
    for slot, run in failures:
        has_crashed = slot.attempt is not None and slot.attempt.status == "error"
        keys = {(slot.eval, slot.case_id, run["id"]), (slot.eval, slot.case_id, run["id"] if has_crashed else "")}
        if seen.isdisjoint(keys):
            seen |= keys
            yield slot, run


def _failed_slots(reader: SlotReader, run: RunSummary) -> Iterator[Slot]:
    counts = run["counts"]
    if not (counts["fail"] or counts["error"] or counts["unmeasured"] or run["with_broken_scorer"]):
        return
    for slot in reader.all_slots(reader.catalog.sealed[run["id"]]):
        if slot.attempt and is_failure(slot.attempt.status, slot.attempt.broken_scorers):
            yield slot


def _broken_slots(reader: SlotReader, run: RunSummary) -> Iterator[Slot]:
    """Yield the slots that fail and were better in the baseline."""
    evals = run["baseline"]["by_eval"].values() if "baseline" in run else ()
    places = {case["b_place"] for tested in evals for case in tested["broken_cases"]}
    if places:
        yield from (slot for slot in _failed_slots(reader, run) if (slot.run_id, slot.ordinal) in places)
