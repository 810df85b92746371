"""Plan a Batch from the declarations and the request: which Runs, under which settings, on which slots."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar

from evalstand.authoring.context import Context
from evalstand.authoring.declarations import Eval, Experiment
from evalstand.authoring.rivals import RivalOutput, rivals_named
from evalstand.authoring.scope import Scope
from evalstand.base.classes import quick_dataclass
from evalstand.base.errors import NothingSelected, UsageError, choices
from evalstand.base.files import shown
from evalstand.base.options import Thresholds
from evalstand.base.project import Settings
from evalstand.base.sources import Source
from evalstand.models import Case
from evalstand.record.names import fits
from evalstand.record.schema import Decision, Header, Reference, RunKind, SlotLayout, SourceUse
from evalstand.runner.budget import Budget
from evalstand.runner.load import Declarations, FoundFiles, is_eval_file
from evalstand.runner.request import BatchRequest, Shard, parse_keywords
from evalstand.runner.user_code import Failure, place_of

if TYPE_CHECKING:
    from evalstand.runner.fixtures import StartingFiles

DEFAULT_CONCURRENCY = 8
_MOST_ATTEMPTS = 10_000_000  # of one Run. So many take about 6 GB

Pairs: TypeAlias = dict[Experiment, list[Eval]]  # each Experiment with the Evals that it runs
_Value = TypeVar("_Value")


@quick_dataclass(frozen=True)
class LoadedCases:
    """All of an Eval's cases, selected or not, with their hashes."""

    items: list[Case]
    hashes: bytes  # one after another
    files: dict[str, "StartingFiles"] = field(default_factory=dict)  # by case id, for the cases that have any
    sources: tuple[Source, ...] = ()  # where those files are


@quick_dataclass()
class Reused:
    """What one Eval of a Run takes from earlier Runs. Slots are numbered within the Eval."""

    origins: dict[int, Reference] = field(default_factory=dict)  # the Attempts that fill slots
    retried: dict[int, list[Reference]] = field(default_factory=dict)  # earlier failures, which go on counting
    # What those Attempts used, with fingerprints. The new Run depends on it too, though it may never read it.
    sources: list[SourceUse] = field(default_factory=list)
    unfilled: list[int] = field(default_factory=list)  # slots that an earlier Run has no result for, and that stay so
    decision: Decision | None = None  # if that is because it was stopped by a decision


class Replay(Protocol):
    """What a task once gave. It stands in for the task in an Attempt that is rescored."""

    @property
    def context(self) -> Context: ...
    @property
    def output(self) -> Any: ...
    @property
    def failure(self) -> Failure | None: ...
    @property
    def latency_ms(self) -> float | None: ...
    @property
    def uncached_latency_ms(self) -> float | None: ...
    @property
    def unscorable(self) -> str | None:
        """Why the scorers cannot be given this output."""

    def raise_if_refused(self) -> None:
        """End the Batch if a scorer has asked for something that ended with the original Attempt."""


@quick_dataclass(frozen=True)
class EvalPlan:
    """One Eval's part in a Run."""

    declared: Eval
    file: Path
    cases: LoadedCases
    slots: list[int]  # those selected. Slot n is repeat n % repeat of case n // repeat
    repeat: int
    threshold: Thresholds | None
    gates: tuple[str, ...] = ()
    reused: Reused | None = None  # for `accept` and `rescore`. What is carried is decided once the Run is open
    replay: Callable[[int, Scope], Replay] | None = None  # for `rescore`: restores a slot's Attempt into a Scope
    # By slot, and then by Experiment. It is filled just before the Run executes.
    rival_outputs: dict[int, dict[str, RivalOutput]] = field(default_factory=dict)

    def rivals_of(self, experiment: str) -> list[str]:
        """Return whose outputs an Experiment's are compared with. A rival meets only those that are named before it."""
        names = rivals_named(self.declared.scorers)
        return names[: names.index(experiment)] if experiment in names else names

    def gated_slices(self) -> dict[str, bytes]:
        """Return which of its declared cases are in each slice that a gate names."""
        if not self.gates:
            return {}
        from evalstand.runner.gating import slice_members

        return slice_members(self.gates, self.cases.items)

    @cached_property
    def uses_context(self) -> bool:
        """Whether the task or any scorer takes `ctx`."""
        return self.declared.task_takes_ctx or any(scorer.takes_ctx for scorer in self.declared.scorers)

    def case_of(self, slot: int) -> Case:
        """Return the case that one of this Eval's slots is a repeat of."""
        return self.cases.items[slot // self.repeat]


@quick_dataclass(frozen=True)
class RunPlan:
    """One Run: an Experiment, its Evals and its limits."""

    experiment: Experiment
    file: Path
    evals: list[EvalPlan]
    concurrency: int
    timeout: float | None
    budget: Budget | None  # Runs may share one
    shard: Shard | None = None
    is_concurrency_given: bool = False  # if so it limits a whole cluster, and otherwise each worker
    carries: bool = False  # whether unchanged results in the Record fill its slots
    kind: RunKind = "full"
    rescored: Header | None = None  # of the Run whose outputs it scores, and whose identity it therefore keeps

    def rival_outputs_of(self, slots: Iterable[int]) -> dict[int, dict[str, RivalOutput]]:
        """Return what some of the Run's slots are compared with, for a process that executes them elsewhere."""
        if not any(each.rival_outputs for each in self.evals):
            return {}
        places = {slot: self.layout.locate(slot) for slot in slots}
        return {slot: self.evals[at.eval_index].rival_outputs.get(at.slot_in_eval, {}) for slot, at in places.items()}

    @property
    def has_rivals(self) -> bool:
        """Whether any of its scorers compares outputs with those of an Experiment."""
        return any(rivals_named(each.declared.scorers) for each in self.evals)

    @cached_property
    def layout(self) -> SlotLayout:
        """The numbering of the Run's slots."""
        return SlotLayout([len(each.cases.items) for each in self.evals], [each.repeat for each in self.evals])


def pair_up(declarations: Declarations, *, whole_project: bool) -> Pairs:
    """Return each Experiment with its Evals. An Eval that none selects gets an Experiment of its own name.

    Only when the whole project was loaded is it an error that an Experiment names an Eval that is not there.
    """
    pairs: Pairs = {}
    for experiment in declarations.experiments.values():
        patterns = ("*",) if experiment.evals is None else experiment.evals
        about = f"Experiment {experiment.name!r} ({place_of(experiment.place)})"
        if not patterns:
            raise UsageError(f"{about} has an empty list of evals.")
        if whole_project:
            _require_matches(patterns, list(declarations.evals), asker=about, noun="Eval", error=UsageError)
        pairs[experiment] = [each for each in declarations.evals.values() if _fits_any(each.name, patterns)]

    selected = {each for evals in pairs.values() for each in evals}
    for declared in declarations.evals.values():
        if declared in selected:
            continue
        namesake = declarations.experiments.get(declared.name)
        if namesake:
            raise UsageError(
                f"No Experiment selects Eval {declared.name!r}, so it runs under its own name, which the Experiment at "
                f"{place_of(namesake.place)} has too. Rename one of them."
            )
        implicit = Experiment(declared.name, declared.place)
        declarations.files[implicit] = declarations.files[declared]
        pairs[implicit] = [declared]
    return pairs


@quick_dataclass(frozen=True)
class Planner:
    """Applies a request to a project's declarations.

    A setting comes from the first of these that has it: the request, the Experiment, the Eval, the project.
    """

    request: BatchRequest
    settings: Settings
    found: FoundFiles
    declarations: Declarations
    cases_of: Callable[[Eval], LoadedCases]  # called only for the Evals that are selected

    def plan_batch(self, pairs: Pairs) -> list[RunPlan]:
        """Return the Runs that the request selects. A name that fits nothing, or an empty selection, is an error."""
        request = self.request
        pairs = self._without_imported(pairs)
        eval_names = list(dict.fromkeys(each.name for evals in pairs.values() for each in evals))
        if not eval_names:
            loaded = ", ".join(shown(file) for file in [*self.found.eval_files, *self.found.experiment_files][:5])
            raise UsageError(f"No Eval is declared in {loaded}. Call evaluate(...) at the top level of an eval file.")
        experiment_names = [experiment.name for experiment, evals in pairs.items() if evals]
        _require_matches(request.experiments, experiment_names, asker="-e", noun="Experiment", error=NothingSelected)
        _require_matches(request.evals, eval_names, asker="--eval", noun="Eval", error=NothingSelected)

        selector = _CaseSelector(self.found, request)
        plans = self._plan_runs(pairs, selector)
        selector.require_named_cases()
        if not plans:
            cause = "no Eval fits them all"
            if request.keywords:
                cause = f"-k {request.keywords!r} fits no case id or Eval name"
            raise UsageError(f"The paths and options select nothing: {cause}.")
        _require_sound_gates([eval_plan for plan in plans for eval_plan in plan.evals])
        return plans

    def plan_part(self, pairs: Pairs) -> list[RunPlan]:
        """Return what the request selects among only some Evals. A name that fits none of them may fit another."""
        return self._plan_runs(pairs, _CaseSelector(self.found, self.request))

    def _without_imported(self, pairs: Pairs) -> Pairs:
        """Leave out the Evals of eval files that were only imported, unless those are all that there is.

        Borrowing a function from an eval file must not pay for its Evals.
        """
        named = {file.resolve() for file in self.found.eval_files}
        kept = {
            experiment: [each for each in evals if each.home in named or not is_eval_file(each.home.name)]
            for experiment, evals in pairs.items()
        }
        return kept if any(kept.values()) else pairs

    def _plan_runs(self, pairs: Pairs, selector: "_CaseSelector") -> list[RunPlan]:
        """Return a plan for each selected Experiment that has any selected case."""
        request, only_files = self.request, self.found.only_experiments_of
        # A flag or a setting limits the whole Batch: nobody who types --budget 5 means 5 for each Experiment.
        batch_limit = _first_given(request.budget, self.settings.get("budget"))
        batch_budget = Budget(batch_limit) if batch_limit else None
        plans = []
        for experiment, evals in pairs.items():
            file = self.declarations.files[experiment]
            if not _fits_any(experiment.name, request.experiments or ["*"]) or (only_files and file not in only_files):
                continue
            eval_plans: list[EvalPlan] = []
            for declared in evals:
                if eval_plan := self._plan_eval(experiment, declared, selector, eval_plans):
                    eval_plans.append(eval_plan)
            if not eval_plans:
                continue
            concurrency = _first_given(request.concurrency, experiment.concurrency, self.settings.get("concurrency"))
            plan = RunPlan(
                experiment=experiment,
                file=file,
                evals=eval_plans,
                concurrency=concurrency or DEFAULT_CONCURRENCY,
                timeout=_first_given(request.timeout, experiment.timeout, self.settings.get("timeout")),
                budget=Budget(experiment.budget) if experiment.budget and not request.budget else batch_budget,
                shard=request.shard,
                is_concurrency_given=bool(concurrency),
                carries=self._carries(experiment),
            )
            plans.append(plan)
        return plans

    def _plan_eval(
        self, experiment: Experiment, declared: Eval, selector: "_CaseSelector", earlier: list[EvalPlan]
    ) -> EvalPlan | None:
        """Return an Eval's part in a Run, after the `earlier` ones, or None if none of its cases is selected."""
        request, settings, file = self.request, self.settings, self.declarations.files[declared]
        if not _fits_any(declared.name, request.evals or ["*"]):
            return None
        cases = self.cases_of(declared)
        positions = selector.select(declared.name, file, cases.items)
        if not positions:
            return None
        # An Eval with no case in this shard stays, so that its Record shows what other shards owe.
        if request.shard:
            positions = [at for at in positions if request.shard.has(declared.name, cases.items[at].id)]
        repeat = _first_given(request.repeat, experiment.repeat, declared.repeat, settings.get("repeat")) or 1
        threshold = _first_given(request.threshold, experiment.threshold, declared.threshold, settings.get("threshold"))
        count = len(positions) * repeat + sum(len(each.slots) for each in earlier)
        if count > _MOST_ATTEMPTS:
            raise UsageError(
                f"With each case of Eval {declared.name!r} repeated {repeat:,} times, {experiment.name!r} would make "
                f"{count:,} Attempts. A Run makes at most {_MOST_ATTEMPTS:,}. Lower --repeat, or use --shard."
            )
        gates = tuple(dict.fromkeys([*settings.get("gates", ()), *declared.gates, *experiment.gates, *request.gates]))
        slots = [position * repeat + nth for position in positions for nth in range(repeat)]
        return EvalPlan(
            declared=declared, file=file, cases=cases, slots=slots, repeat=repeat, threshold=threshold, gates=gates
        )

    def _carries(self, experiment: Experiment) -> bool:
        """Return whether a Run reuses results, which it does only when asked. `--rerun failed` keeps the rest."""
        if not self.request.may_carry:
            return False
        if self.request.rerun is not None:
            return self.request.rerun == "failed"
        return self.request.resume or experiment.carry


class _CaseSelector:
    """Applies `PATH::CASE`, `-k` and `--limit`, in that order."""

    def __init__(self, found: FoundFiles, request: BatchRequest) -> None:
        self._found = found
        self._limit = request.limit
        self._matches = parse_keywords(request.keywords) if request.keywords else None
        self._ids_under: dict[Path, set[str]] = {path: set() for path in found.only_cases}  # all that were seen

    def select(self, eval_name: str, file: Path, cases: list[Case]) -> list[int]:
        """Return the positions of an Eval's selected cases."""
        positions = list(range(len(cases)))
        paths = [path for path in self._found.only_cases if file.is_relative_to(path)]
        for path in paths:
            self._ids_under[path].update(case.id for case in cases)
        if paths and not any(map(file.is_relative_to, self._found.whole)):
            named = {case_id for path in paths for case_id in self._found.only_cases[path]}
            positions = [at for at in positions if cases[at].id in named]
        if self._matches:
            positions = [at for at in positions if self._matches(f"{eval_name}\n{cases[at].id}")]
        return positions[: self._limit]

    def require_named_cases(self) -> None:
        """Refuse a `PATH::CASE` whose case no Eval under that path had."""
        for path, named in self._found.only_cases.items():
            missing = [case_id for case_id in named if case_id not in self._ids_under[path]]
            if missing:
                hint = choices(missing[0], sorted(self._ids_under[path]), "case ids")
                raise UsageError(f"{shown(path)} has no case {missing[0]!r}. {hint}")


def distinct_names(names: list[str]) -> list[str]:
    """Return scorers' names with the second `exact` as `exact#2`, and so on, or they would share one figure."""
    distinct = []
    for position, name in enumerate(names):
        earlier = names[:position].count(name)
        distinct.append(f"{name}#{earlier + 1}" if earlier else name)
    return distinct


def _first_given(*values: _Value | None) -> _Value | None:
    return next((value for value in values if value is not None), None)


def _fits_any(name: str, patterns: Iterable[str]) -> bool:
    """Return whether a name fits any of some globs."""
    return any(fits(name, pattern) for pattern in patterns)


def _require_matches(
    patterns: Sequence[str], names: list[str], *, asker: str, noun: str, error: type[UsageError]
) -> None:
    for pattern in patterns:
        if not any(fits(name, pattern) for name in names):
            raise error(f"{asker} asks for {pattern!r}, but no {noun} fits. {choices(pattern, names, noun + 's')}")


def _require_sound_gates(eval_plans: list[EvalPlan]) -> None:
    if not any(each.threshold or each.gates for each in eval_plans):
        return
    from evalstand.runner.gating import GatedEval, require_known_names, require_known_slices

    gated = [GatedEval(each.declared, each.cases.items, each.threshold, each.gates) for each in eval_plans]
    require_known_names(gated)
    require_known_slices(gated)
