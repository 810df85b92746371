"""What is new after a Batch: which Experiment leads each Eval, and how each Eval has changed since its previous Run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from math import comb
from typing import NamedTuple

from evalstand.record.catalog import Catalog
from evalstand.record.reader import SlotReader
from evalstand.results.compare import EvalPair
from evalstand.results.current import EvalRun, evals_of
from evalstand.results.documents import MovedFigure, PairedFigures, RunSummary
from evalstand.results.facts import FactReader
from evalstand.results.history import series_in, with_predecessors
from evalstand.results.missing import Use
from evalstand.results.paired_values import correct_for_number
from evalstand.results.ranks import MOST_FOR_EVERY_PAIR, merit_among
from evalstand.results.sample import EvalSample, sample_of


class Lead(NamedTuple):
    """The first two of the Batch's Experiments on one Eval."""

    eval_name: str
    leader: RunSummary
    runner_up: RunSummary
    rivals: int  # how many ran it
    is_level: bool
    tested: PairedFigures  # the runner-up against the leader, corrected for all the pairs


class ChangeSince(NamedTuple):
    """One Eval of a Run against its previous Run."""

    run_id: str
    eval_name: str
    previous_id: str
    tested: PairedFigures
    cases: int  # that the later Run selected, compared or not
    moved: list[MovedFigure]  # looked for only when no case was fixed or broken


@dataclass(frozen=True)
class BatchNews:
    """The comparisons that `run` ends with. They gate nothing."""

    leads: list[Lead]
    changes: list[ChangeSince]


def batch_news(catalog: Catalog, runs: Sequence[RunSummary]) -> BatchNews:
    """Compare a Batch's Runs with each other, and with the earlier Runs in the catalog."""
    with SlotReader(catalog) as slots:
        reader = FactReader(slots)
        eval_names = dict.fromkeys(name for run in runs for name in run["by_eval"])
        leads = [lead for name in eval_names if (lead := _lead_on(reader, name, runs))]
        return BatchNews(leads, list(_changes(reader, runs)))


def _sample(reader: FactReader, eval_run: EvalRun) -> EvalSample:
    return sample_of(reader, [[eval_run]]).evals[eval_run.eval.name]


def _tested(a: EvalSample, b: EvalSample) -> PairedFigures:
    return EvalPair(a, b, Use.HEADLINE).headline.figures()


def _lead_on(reader: FactReader, eval_name: str, runs: Sequence[RunSummary]) -> Lead | None:
    """Rank and test the Runs that have results on an Eval as the Overview does. None if there are fewer than two."""
    rivals = [run for run in runs if eval_name in run["by_eval"] and run["by_eval"][eval_name]["result_count"]]
    if len(rivals) < 2:
        return None
    by_run = {run["id"]: run["by_eval"][eval_name] for run in rivals}
    merit = merit_among(list(by_run.values()), by_run)
    rivals.sort(key=lambda run: run["name"])
    rivals.sort(key=lambda run: merit(by_run[run["id"]]), reverse=True)
    stored = [reader.catalog.sealed[run["id"]] for run in rivals]
    samples = [_sample(reader, each) for run in stored for each in evals_of(run) if each.eval.name == eval_name]
    pairs = [(a, b) for a, b in combinations(samples, 2) if len(samples) <= MOST_FOR_EVERY_PAIR or a is samples[0]]
    tests = [_tested(a, b) for a, b in pairs]
    correct_for_number(tests, tests=comb(len(samples), 2))
    leader, runner_up = rivals[:2]
    is_level = merit(by_run[leader["id"]]) == merit(by_run[runner_up["id"]])
    return Lead(eval_name, leader, runner_up, rivals=len(rivals), is_level=is_level, tested=tests[0])


def _changes(reader: FactReader, runs: Sequence[RunSummary]) -> Iterator[ChangeSince]:
    """Yield the change in each Eval that has a previous Run, unless every Run is compared with a baseline instead."""
    if all("baseline" in run for run in runs):
        return
    names = {run["name"] for run in runs}
    run_ids = {run["id"] for run in runs}
    for series in series_in(run for run in reader.catalog.published if run.header.name in names).values():
        for earlier, later in with_predecessors(series):
            if later.run.id in run_ids:
                after = _sample(reader, later)
                pair = EvalPair(_sample(reader, earlier), after, Use.HEADLINE)
                tested = pair.headline.figures()
                moved = [] if tested["fixed"] or tested["broken"] else pair.moved_scorers(tested)
                cases = len(after.facts.case_ids)
                yield ChangeSince(later.run.id, later.eval.name, earlier.run.id, tested, cases, moved)
