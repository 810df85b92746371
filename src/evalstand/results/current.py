"""Which recorded Runs still describe the project as it is now, and why the others are stale.

An Eval's results are current while its config and the sources that it used are unchanged. This module only chooses
Runs, from their headers and sources, and any rival's outputs. `sample` then fills each slot from them.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import PurePosixPath
from typing import NamedTuple, TypeAlias

from evalstand.base.classes import quick_dataclass
from evalstand.base.project import Project
from evalstand.base.sources import Source, fingerprint, is_from_path
from evalstand.record.catalog import Catalog
from evalstand.record.reader import SlotReader
from evalstand.record.schema import EvalHeader, Header
from evalstand.record.stored import RunSources, StoredRun
from evalstand.results.documents import SampleKind
from evalstand.results.rivals import has_rival_changed

# Gives a source's fingerprint as it is now. It is None when the project's files are not here, as with a copied Record:
# the project is then taken to be as it was last recorded.
_Fingerprints: TypeAlias = Callable[[Source], str] | None


class _Config(NamedTuple):
    """The config hashes of an Experiment and of one of its Evals."""

    experiment: str
    eval: str


@quick_dataclass(frozen=True)
class EvalRun:
    """One Eval of one Run."""

    run: StoredRun
    index: int
    _sources: Callable[[], RunSources]  # those of the whole Run, read when they are first needed

    @property
    def eval(self) -> EvalHeader:
        return self.run.header.evals[self.index]

    @property
    def config(self) -> _Config:
        return _Config(self.run.header.config, self.eval.config)

    @property
    def used(self) -> Mapping[Source, set[str]]:
        """The sources that it was seen to use, each with its fingerprints then."""
        return self._sources().by_eval[self.index]

    @property
    def has_known_sources(self) -> bool:
        return bool(self.used) and not self._sources().damage


def evals_of(run: StoredRun) -> list[EvalRun]:
    sources = cache(run.sources)
    return [EvalRun(run, index, sources) for index in range(len(run.header.evals))]


@quick_dataclass(frozen=True)
class MatchingRuns:
    """The Runs that stand for one Eval under one Experiment."""

    basis: EvalRun  # the one whose list of cases is the denominator
    matching: list[EvalRun]  # those with the same config and sources, the basis among them, newest first
    stale_because: list[str]  # the files that have changed since; empty when the results are current

    @property
    def experiment(self) -> str:
        return self.basis.run.header.name


@quick_dataclass(frozen=True)
class CurrentRuns:
    """The Runs that the current Sample is filled from."""

    kind: SampleKind
    evals: list[MatchingRuns]
    warnings: list[str]
    watched: list[str]  # the files, and the folders, whose change could change the choice

    def by_experiment(self) -> dict[str, list[MatchingRuns]]:
        """Return each Experiment's Evals. Both are in the order of their names."""
        found: dict[str, list[MatchingRuns]] = {}
        for runs in sorted(self.evals, key=lambda each: (each.experiment, each.basis.eval.name)):
            found.setdefault(runs.experiment, []).append(runs)
        return found


def current_runs(catalog: Catalog, project: Project, experiments: Sequence[str], *, pool: bool = False) -> CurrentRuns:
    """Choose the Runs of some Experiments, or of all if none is named.

    It goes through all published Runs either way, since any Batch may show that an Experiment is gone.
    """
    declaring = [run.header for run in catalog.published if run.header.imported_from is None]
    root = project.record.parent.parent if project.record.parent.name == ".evalstand" else project.root
    eval_files = {each.file for header in declaring for each in header.evals}
    is_here = any((root / file).is_file() for file in eval_files)
    now = cache(partial(fingerprint, root)) if is_here else None

    eval_runs = [eval_run for run in catalog.published for eval_run in evals_of(run)]
    every = _choose(eval_runs, declaring, now)
    evals = [runs for runs in every if not experiments or runs.experiment in experiments]
    evals = [_with_changed_rivals(catalog, runs, every) if runs.basis.eval.rivals else runs for runs in evals]

    warnings = catalog.warnings()
    watched = {source.path for eval_run in eval_runs for source in eval_run.used if source.path}
    if declaring:
        newest = declaring[0]
        watched.update(newest.experiment_files)
        warnings += _changed_declarations(newest, now)
        if not experiments:
            warnings += _experiments_without_results(newest, evals)

    kind: SampleKind = "current" if is_here or not declaring else "recorded"
    return CurrentRuns("pooled" if pool else kind, evals, warnings, [str(root / name) for name in sorted(watched)])


def _with_changed_rivals(catalog: Catalog, runs: MatchingRuns, every: list[MatchingRuns]) -> MatchingRuns:
    """Mark some results as stale if they were compared with outputs of an Experiment that now has others."""
    header = runs.basis.eval
    rivals = [each for each in every if each.basis.eval.name == header.name and each.experiment in header.rivals]
    with SlotReader(catalog) as reader:
        changed = [each for each in rivals if has_rival_changed(reader, runs.basis, runs.matching, each.matching)]
    return replace(
        runs, stale_because=[*runs.stale_because, *(f"the outputs of {each.experiment}" for each in changed)]
    )


def _changed_declarations(newest: Header, now: _Fingerprints) -> list[str]:
    return [
        f"{file} has changed since the last Run. Its Experiments are shown as they were declared then."
        for file, recorded in newest.experiment_files.items()
        if now and now(Source("file", file)) != recorded
    ]


def _experiments_without_results(newest: Header, evals: list[MatchingRuns]) -> list[str]:
    waiting = newest.declared.keys() - {runs.experiment for runs in evals}
    return [
        f"{name} is declared, but has no results yet." for name in sorted(waiting) if newest.declared[name]["evals"]
    ]


def _choose(eval_runs: list[EvalRun], declaring: list[Header], now: _Fingerprints) -> list[MatchingRuns]:
    """Choose the Runs of each Eval under each Experiment that is still declared. Both lists are newest first."""
    batches = list({header.batch_id: header for header in declaring}.values())
    histories: dict[tuple[str, str], list[EvalRun]] = {}
    for eval_run in eval_runs:
        histories.setdefault((eval_run.run.header.name, eval_run.eval.name), []).append(eval_run)
    chosen = []
    for history in histories.values():
        imported = [each for each in history if each.run.header.imported_from is not None]
        executed = [each for each in history if each.run.header.imported_from is None]
        is_newest_executed = history[0].run.header.imported_from is None
        config = _declared_config(history[0], batches) if is_newest_executed else None
        if config:
            chosen.append(_runs_matching(config, executed, now))
        elif imported:
            # Nothing declares it and its sources are not known, so it is never stale and shares slots with no other.
            chosen.append(MatchingRuns(imported[0], imported[:1], []))
    return chosen


def _declared_config(newest: EvalRun, batches: list[Header]) -> _Config | None:
    """Return the config as it was last declared, or None if a later Batch found the Experiment or the Eval gone."""
    header, eval_file = newest.run.header, PurePosixPath(newest.eval.file)
    experiment_config = None
    for batch in batches:
        experiment = batch.declared.get(header.name)
        if experiment is not None:
            experiment_config = experiment_config or experiment["config"]
            if newest.eval.name in experiment["evals"]:
                return _Config(experiment_config, experiment["evals"][newest.eval.name])
        elif header.file in header.experiment_files and header.file in batch.experiment_files:
            return None  # that Batch loaded the Experiment's file, and it was not there
        if any(place == "." or eval_file.is_relative_to(place) for place in batch.searched):
            return None  # that Batch looked where the Eval was, and did not find the pair
    return None


def _runs_matching(config: _Config, history: list[EvalRun], now: _Fingerprints) -> MatchingRuns:
    """Take the newest current Run as the basis, or else the newest stale one, with every Run that agrees with it."""
    configured = [each for each in history if each.config == config]
    for basis in configured:
        if basis.has_known_sources and not _changed_sources(basis, now):
            return MatchingRuns(basis, [each for each in history if _agrees(each, basis, now)], [])
    basis = (configured or history)[0]
    matching = [each for each in history if _agrees(each, basis, None)]
    return MatchingRuns(basis, matching, _why_stale(basis, config, now))


def agree(a: EvalRun, b: EvalRun) -> bool:
    """Return whether two Runs were of the same code, whatever the project is like now."""
    return _agrees(a, b, None)


def _agrees(other: EvalRun, basis: EvalRun, now: _Fingerprints) -> bool:
    """Return whether two Runs had the same config and sources, so that their slots can stand side by side.

    What is hashed elsewhere may differ, such as a dataset's file, whose cases are matched one by one.
    """
    if other is basis:
        return True
    if other.config != basis.config or not (other.has_known_sources and basis.has_known_sources):
        return False
    for source, seen in other.used.items():
        if not source.is_hashed_elsewhere and source in basis.used and (seen != basis.used[source] or len(seen) != 1):
            return False
    return all(source.is_hashed_elsewhere for source in _changed_sources(other, now))


def _changed_sources(eval_run: EvalRun, now: _Fingerprints) -> list[Source]:
    if now is None:
        return []
    return [source for source, seen in eval_run.used.items() if _has_changed(source, seen, now)]


def _has_changed(source: Source, seen: set[str], now: Callable[[Source], str]) -> bool:
    """Return whether a source has changed, given that a report may be built in another environment.

    So a package counts only if it is installed from a path in both, and a variable only where there is a `.env`.
    """
    if source.kind == "variable" and not now(Source("file", ".env")):
        return False
    if source.kind == "package" and not (any(map(is_from_path, seen)) and is_from_path(now(source))):
        return False
    return seen != {now(source)}


def _why_stale(basis: EvalRun, config: _Config, now: _Fingerprints) -> list[str]:
    changed = _changed_sources(basis, now)
    reasons = {str(source) for source in changed}
    kinds = {source.kind for source in changed}  # some kinds explain a new config, with no edit where it is declared
    if basis.config.experiment != config.experiment and kinds.isdisjoint(("params", "variable")):
        reasons.add(basis.run.header.file)
    if basis.config.eval != config.eval and "variable" not in kinds:
        reasons.add(basis.eval.file)
    return sorted(reasons) or [f"{basis.run.id} (its record of sources is damaged)"]
