"""From declarations and options to Runs: which Evals, under which settings, on which cases."""

from collections.abc import Callable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from evalstand.authoring.evals import Eval
from evalstand.authoring.experiments import Experiment
from evalstand.authoring.scoring import is_built_in
from evalstand.base.errors import NothingSelected, UsageError, choices
from evalstand.base.options import Thresholds
from evalstand.base.project import shown
from evalstand.base.sources import Source
from evalstand.models import Case
from evalstand.record.schema import Header, Reference
from evalstand.record.values import HASH_SIZE
from evalstand.runner.budget import Budget
from evalstand.runner.discovery import Found, is_eval_file
from evalstand.runner.loading import Declared, place_of
from evalstand.runner.request import BatchRequest, Shard, parse_keywords

if TYPE_CHECKING:
    from evalstand.runner.files import Files

DEFAULT_CONCURRENCY = 8
Request = BatchRequest  # FORWARD


@dataclass(frozen=True)
class LoadedCases:
    items: list[Case]
    hashes: bytes  # one after another
    files: dict[str, "Files"] = field(default_factory=dict)  # by case id
    sources: tuple[Source, ...] = ()  # where those files are


Cases = LoadedCases  # FORWARD


@dataclass
class Reused:
    """What one Eval of a Run takes from earlier Runs. Slots are numbered within the Eval."""

    origins: dict[int, Reference] = field(default_factory=dict)
    retried: dict[int, list[Reference]] = field(default_factory=dict)
    sources: list[tuple[Source, str]] = field(default_factory=list)


@dataclass(frozen=True)
class EvalPlan:
    declared: Eval
    file: Path
    cases: LoadedCases
    slots: list[int]  # those selected. Slot n is repeat n % repeat of case n // repeat
    repeat: int
    threshold: Thresholds | None
    reused: Reused | None = None
    replay: Any = None

    def key(self, slot: int) -> tuple[str, int, bytes]:
        """A slot's case id, its repeat, and the hash of its case."""
        position, repeat = divmod(slot, self.repeat)
        return (
            self.cases.items[position].id,
            repeat,
            self.cases.hashes[position * HASH_SIZE : (position + 1) * HASH_SIZE],
        )


@dataclass(frozen=True)
class RunPlan:
    experiment: Experiment
    file: Path
    evals: list[EvalPlan]
    concurrency: int
    timeout: float | None
    budget: Budget | None
    shard: Shard | None = None
    is_concurrency_given: bool = False
    kind: Literal["full", "accept", "rescore"] = "full"
    rescored: Header | None = None


def pair_up(declared: Declared, *, whole_project: bool) -> dict[Experiment, list[Eval]]:
    """Each Experiment with its Evals. An Eval that none selects gets an Experiment of its own name."""
    pairs: dict[Experiment, list[Eval]] = {}
    for each in declared.experiments.values():
        patterns = ("*",) if each.evals is None else each.evals
        pairs[each] = [found for found in declared.evals.values() if _fits(found.name, patterns)]
        if not patterns:
            raise UsageError(f"Experiment {each.name!r} ({place_of(each.place)}) has an empty list of evals.")
        if whole_project:
            _require_matches(
                patterns, list(declared.evals), f"Experiment {each.name!r} ({place_of(each.place)})", "Eval"
            )
    chosen = {found for evals in pairs.values() for found in evals}
    for alone in declared.evals.values():
        if alone in chosen:
            continue
        if namesake := declared.experiments.get(alone.name):
            raise UsageError(
                f"No Experiment selects Eval {alone.name!r}, so it runs under its own name, which the Experiment at "
                f"{place_of(namesake.place)} has too. Rename one of them."
            )
        implicit = Experiment(alone.name, alone.place)
        declared.files[implicit], pairs[implicit] = declared.files[alone], [alone]
    return pairs


def plan_runs(
    pairs: dict[Experiment, list[Eval]],
    files: dict[Eval | Experiment, Path],
    found: Found,
    request: BatchRequest,
    settings: dict[str, Any],
    cases_of: Callable[[Eval], LoadedCases],
) -> list[RunPlan]:
    pairs = _without_imported(pairs, found)
    eval_names = list(dict.fromkeys(each.name for evals in pairs.values() for each in evals))
    if not eval_names:
        loaded = ", ".join(shown(file) for file in [*found.eval_files, *found.experiment_files][:5])
        raise UsageError(f"No Eval is declared in {loaded}. Call evaluate(...) at the top level of an eval file.")
    _require_matches(request.experiments, [each.name for each, evals in pairs.items() if evals], "-e", "Experiment")
    _require_matches(request.evals, eval_names, "--eval", "Eval")
    select = _Selector(found, request)
    runs = fitting_runs(pairs, files, found, request, settings, cases_of, select)
    select.require_named_cases()
    if not runs:
        cause = f"-k {request.keywords!r} fits no case id or Eval name" if request.keywords else "no Eval fits them all"
        raise UsageError(f"The paths and options select nothing: {cause}.")
    _require_threshold_names([each for run in runs for each in run.evals])
    return runs


def fitting_runs(
    pairs: dict[Experiment, list[Eval]],
    files: dict[Eval | Experiment, Path],
    found: Found,
    request: BatchRequest,
    settings: dict[str, Any],
    cases_of: Callable[[Eval], LoadedCases],
    select: "_Selector | None" = None,
) -> list[RunPlan]:
    """What the request selects among some Evals. A name that fits none of them may fit another, so it is no error."""
    select = select or _Selector(found, request)

    def first(name: str, *declarations: object) -> Any:
        values = (getattr(each, name) for each in (request, *declarations))
        return next((value for value in values if value is not None), settings.get(name))

    # A flag or a setting limits the whole Batch: nobody who types --budget 5 means 5 for each Experiment.
    shared_budget = Budget(limit) if (limit := first("budget")) else None
    runs = []
    for experiment, evals in pairs.items():
        if not _fits(experiment.name, request.experiments or ["*"]):
            continue
        if found.only_experiments_of and files[experiment] not in found.only_experiments_of:
            continue
        plans = []
        for each in evals:
            if _fits(each.name, request.evals or ["*"]):
                cases = cases_of(each)
                if selected := select(each.name, files[each], cases.items):
                    # An Eval with no case in this shard stays, so that its Record shows what other shards owe.
                    if shard := request.shard:
                        selected = [position for position in selected if shard.has(each.name, cases.items[position].id)]
                    repeat, threshold = first("repeat", experiment, each) or 1, first("threshold", experiment, each)
                    slots = [position * repeat + each_repeat for position in selected for each_repeat in range(repeat)]
                    plans.append(EvalPlan(each, files[each], cases, slots, repeat, threshold))
        if plans:
            concurrency = first("concurrency", experiment)
            budget = Budget(experiment.budget) if experiment.budget and not request.budget else shared_budget
            limits = (concurrency or DEFAULT_CONCURRENCY, first("timeout", experiment), budget)
            runs.append(
                RunPlan(
                    experiment,
                    files[experiment],
                    plans,
                    *limits,
                    shard=request.shard,
                    is_concurrency_given=bool(concurrency),
                )
            )
    return runs


def _without_imported(pairs: dict[Experiment, list[Eval]], found: Found) -> dict[Experiment, list[Eval]]:
    """Borrowing a function from an eval file must not pay for its Evals, unless they are all that there is."""
    named = {file.resolve() for file in found.eval_files}
    kept = {
        experiment: [each for each in evals if each.home in named or not is_eval_file(each.home.name)]
        for experiment, evals in pairs.items()
    }
    return kept if any(kept.values()) else pairs


class _Selector:
    """Applies `PATH::CASE`, `-k` and `--limit`, in that order."""

    def __init__(self, found: Found, request: BatchRequest) -> None:
        self._named, self._whole, self._limit = found.only_cases, found.whole, request.limit
        self._matches = parse_keywords(request.keywords) if request.keywords else None
        self._ids: dict[Path, set[str]] = {path: set() for path in found.only_cases}

    def __call__(self, name: str, file: Path, cases: list[Case]) -> list[int]:
        selected = list(range(len(cases)))
        if paths := [path for path in self._named if file.is_relative_to(path)]:
            named = {case_id for path in paths for case_id in self._named[path]}
            if not any(map(file.is_relative_to, self._whole)):
                selected = [index for index in selected if cases[index].id in named]
            for path in paths:
                self._ids[path].update(case.id for case in cases)
        if matches := self._matches:
            selected = [index for index in selected if matches(f"{name}\n{cases[index].id}")]
        return selected[: self._limit]

    def require_named_cases(self) -> None:
        for path, named in self._named.items():
            for case_id in set(named) - self._ids[path]:
                hint = choices(case_id, sorted(self._ids[path]), "case ids")
                raise UsageError(f"{shown(path)} has no case {case_id!r}. {hint}")


def _fits(name: str, patterns: tuple[str, ...] | list[str]) -> bool:
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns)


def _require_matches(patterns: tuple[str, ...] | list[str], names: list[str], asker: str, noun: str) -> None:
    for pattern in patterns:
        if not any(_fits(name, [pattern]) for name in names):
            fault = NothingSelected if asker.startswith("-") else UsageError
            raise fault(f"{asker} asks for {pattern!r}, but no {noun} fits. {choices(pattern, names, noun + 's')}")


def _require_threshold_names(evals: list[EvalPlan]) -> None:
    """Refuse a mistyped scorer before any work is paid for. A check or a user's scorer names its own Score, later."""
    scorers = [scorer for each in evals for scorer in each.declared.scorers]
    if all(is_built_in(scorer.function) for scorer in scorers) and not any(e.declared.task_takes_ctx for e in evals):
        names = sorted({scorer.name for scorer in scorers}.union(*(each.declared.metrics for each in evals)))
        for name in {name.partition("#")[0] for each in evals for name in each.threshold or ()} - {"", *names}:
            raise UsageError(
                f"A threshold names {name!r}, but no scorer or metric does. {choices(name, names, 'names')}"
            )
