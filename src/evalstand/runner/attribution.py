"""Decide which Evals, under which Experiments, each observed source counts for.

When in doubt a source counts, since a missed change is worse than a needless re-run. docs/carry.md has the rules as
users meet them. In short, a source counts for an Eval of a Run if:

- it is a package, or a module that the Eval's code can reach;
- it was read while the project loaded, by such a module, and its text did not go only into others' `params`;
- one of the Eval's own Attempts read it;
- someone else read it before the Eval's last Attempt ended, on a route that may have kept it;
- one of its Attempts read a file that another part of the Batch wrote, and anyone at all had read this source by then.

A module that an experiment file imports, other than for an Experiment's own functions, counts for every Eval. So does
one that no import statement leads to. An experiment file counts for an Experiment whose functions it defines or builds.

Another Eval's read on a route that may have kept it is cleared only if each of that Eval's Attempts made it, one of
them began after another had ended, and each of this Eval's Attempts read on the same line. What a `setup` read counts
for each later Experiment whose own setup does not read in the same place.
"""

from collections.abc import Iterable, Iterator
from dataclasses import field
from functools import cached_property
from typing import Any, NamedTuple

from evalstand.authoring.declarations import Experiment
from evalstand.authoring.identity import functions_in, is_imported
from evalstand.base.classes import quick_dataclass
from evalstand.base.project import Project
from evalstand.base.sources import Source, read_small_text
from evalstand.models import Case
from evalstand.record.schema import SourceRole, SourceUse
from evalstand.runner.holdings import Holdings, SettingsOrigin, settings_origin
from evalstand.runner.load import FoundFiles
from evalstand.runner.plan import EvalPlan, RunPlan
from evalstand.runner.reach import words_in
from evalstand.runner.routes import Route
from evalstand.runner.sources import Observer, SeenSource


class _Use(NamedTuple):
    """A `SourceUse` of one Eval."""

    source: Source
    fingerprint: str
    role: SourceRole | None = None


class BatchAttribution:
    """What the Runs of one Batch have in common, and what their Attempts show between them."""

    def __init__(self, project: Project, observer: Observer, experiments: list[Experiment], found: FoundFiles) -> None:
        """Take all that the project declares, selected or not, once it has loaded."""
        self.project = project
        self.observer = observer
        self.modules = observer.modules
        self.irregular: set[str] = set()  # the keys of reads that some of an Eval's Attempts made, and others did not
        self.loaded_modules = {seen.source.name for seen in observer.seen if _is_module(seen)}
        self._experiments = experiments
        self.experiment_files = [project.relative(file) for file in found.experiment_files]
        self.modules.declaring = {*self.experiment_files, *map(project.relative, found.eval_files)}
        self._holdings: dict[tuple[int, ...], Holdings] = {}

    @cached_property
    def texts(self) -> dict[Source, str]:
        """The small text files that were read while the project loaded."""
        loaded = {
            (seen.source, seen.fingerprint) for seen in self.observer.seen if seen.route and seen.route.is_loading
        }
        texts = {source: read_small_text(self.project.root, source, value) for source, value in loaded if value}
        return {source: text for source, text in texts.items() if text is not None}

    @cached_property
    def origins(self) -> dict[Experiment, SettingsOrigin]:
        return {experiment: settings_origin(experiment, self.texts) for experiment in self._experiments}

    @cached_property
    def settings_files(self) -> set[Source]:
        """The files whose text is in some Experiment's settings."""
        return {source for origin in self.origins.values() for source in origin.files} if self.texts else set()

    def code_of(self, experiment: Experiment, file: str) -> set[str]:
        """Return the modules of an Experiment's functions. Its own file is one only if it defines or builds any."""
        functions = _functions_of(experiment)
        imported = [function for function in functions if is_imported(function, self.project.root / file)]
        modules = {self.project.relative(function.__code__.co_filename) for function in imported}
        return {module for module in modules if module in self.modules} | ({file} if functions != imported else set())

    def shared_modules(self, *, with_others_code: bool) -> set[str]:
        """Return the modules that may affect any Eval: those that experiment files import, or that nobody does."""
        imported = {module for file in self.experiment_files for module in self.modules.imported_by(file)}
        if not with_others_code:
            for experiment in self._experiments:
                imported -= self.code_of(experiment, self.project.relative(experiment.place.file))
        return (imported - self.modules.declaring) | self.modules.never_imported()

    def holdings(self, functions: list[object], cases: list[Case] | None = None) -> Holdings:
        """Return what some functions hold. Most Runs ask about the same ones."""
        key = (*map(id, functions), id(cases))
        if key not in self._holdings:
            self._holdings[key] = Holdings(functions, cases or ())
        return self._holdings[key]


class RunAttribution:
    """Gives one Run its sources as it goes. Each method returns only what no earlier call has returned."""

    def __init__(self, batch: BatchAttribution, plan: RunPlan) -> None:
        self._observer = batch.observer
        self._plan = plan
        self._evals = [_EvalAttribution(batch, plan, eval_plan) for eval_plan in plan.evals]
        self._seen_count = 0

    def at_start(self) -> list[SourceUse]:
        """Return what loading the project has used."""
        with self._observer.paused():
            return self._for_run([each.take_new() for each in self._evals])

    def after(self, slot: int, reads: tuple[str, ...]) -> list[SourceUse]:
        """Return what an Attempt that made these reads may have used. This runs for every Attempt."""
        index = self._plan.layout.locate(slot).eval_index if len(self._evals) > 1 else 0
        own = self._evals[index]
        if not own.note_attempt(reads):
            return []
        with self._observer.paused():
            return self._for_run([own.take_new() if each is own else [] for each in self._evals])

    def at_end(self) -> list[SourceUse]:
        """Decide on what was provisional, now that all of the Batch's Attempts have shown what they read."""
        written = {seen.source for seen in self._observer.seen if seen.fingerprint is None and seen.route is None}
        repeated = {seen.key for seen in self._observer.seen if seen.is_repeated}
        with self._observer.paused():
            decided = [each.decide(repeated, written) for each in self._evals]
        return self._for_run(decided)

    def _for_run(self, by_eval: list[list[_Use]]) -> list[SourceUse]:
        """Join the Evals' uses, and add those that count for all of them: packages, and what the Batch wrote."""
        fresh = self._observer.seen[self._seen_count :]
        self._seen_count += len(fresh)
        uses = [SourceUse(seen.source, seen.fingerprint) for seen in fresh if not seen.route and not _is_module(seen)]
        indexes: dict[_Use, list[int]] = {}
        for index, of_eval in enumerate(by_eval):
            for use in of_eval:
                indexes.setdefault(use, []).append(index)
        return uses + [SourceUse(use.source, use.fingerprint, evals, use.role) for use, evals in indexes.items()]


@quick_dataclass()
class _Reach:
    """The modules that one Eval of one Run can reach."""

    module_count: int = -1  # of the whole project, when this was worked out
    all: set[str] = field(default_factory=set)
    through_late_imports: set[str] = field(default_factory=set)  # from modules that were loaded after the project


class _EvalAttribution:
    """The sources of one Eval of one Run."""

    def __init__(self, batch: BatchAttribution, run: RunPlan, plan: EvalPlan) -> None:
        self._batch = batch
        self._observer = batch.observer
        self._experiment = run.experiment
        self._experiment_file = batch.project.relative(run.file)
        self._plan = plan
        self._reach = _Reach()
        self._seen_count = 0  # of the observer's entries. Later ones came after this Eval's last Attempt
        self._given: set[_Use] = set()
        self._unreached: list[SeenSource] = []  # modules, and reads while loading, that a later import may reach
        self._doubtful: list[SeenSource] = []  # other Evals' reads that may have been kept
        self._has_begun = False
        self._counts_everything = False
        # The keys of its Attempts' reads.
        self._read_by_each: set[str] | None = None
        self._read_by_any: set[str] = set()
        self._new_reads: list[str] = []

    def note_attempt(self, reads: tuple[str, ...]) -> bool:
        """Count an Attempt's reads, and return whether `take_new` may have something."""
        if self._read_by_each is None:
            self._read_by_each = set(reads)
        elif reads or self._read_by_each:
            self._batch.irregular |= self._read_by_each.symmetric_difference(reads)
            self._read_by_each.intersection_update(reads)
        if reads and not self._read_by_any.issuperset(reads):
            self._new_reads += [key for key in reads if key not in self._read_by_any]
            self._read_by_any.update(reads)
        return bool(self._new_reads) or self._seen_count != len(self._observer.seen)

    def take_new(self) -> list[_Use]:
        """Return the uses that follow from its latest Attempts, and from all else that has been seen meanwhile."""
        fresh = self._observer.seen[self._seen_count :]
        self._seen_count += len(fresh)
        uses = [use for key in self._new_reads for use in self._counted(self._observer.read_with(key))]
        self._new_reads = []
        if self._reach.module_count != len(self._batch.modules):
            self._reach = self._work_out_reach()
            waiting, self._unreached = self._unreached, []
            uses += [use for seen in waiting for use in self._reached_late(seen)]
        uses += [use for seen in fresh if not seen.is_repeated for use in self._seen(seen)]
        self._has_begun = True
        return self._not_given(uses)

    def decide(self, repeated: set[str], written: set[Source]) -> list[_Use]:
        """Return the doubtful reads that count after all."""
        if self._counts_everything or any(use.source in written for use in self._files_used()):
            everything = self._observer.seen[: self._seen_count]
            reads = (seen for seen in everything if seen.route and seen.source.kind != "address")
            return self._not_given([use for seen in reads for use in self._counted(seen)])
        own_reads = [self._observer.read_with(key) for key in self._read_by_each or ()]
        own_places = {seen.route.place for seen in own_reads if seen.route}
        setup = self._experiment.name
        setup_places = {seen.route.place for seen in self._observer.seen if seen.route and seen.setup == setup}
        uses = []
        for seen in self._doubtful:
            assert seen.route
            if seen.setup:  # its own setup has put its own file in place of that one
                is_private = seen.route.keeps_nothing and seen.route.place in setup_places
            else:  # that line reads anew for each Attempt there, and for each one here
                is_private = seen.key in repeated and seen.key not in self._batch.irregular
                is_private = is_private and not seen.route.looks_memoised and seen.route.place in own_places
            if not is_private and (seen.setup or self._may_get(seen.route)):
                uses += self._counted(seen)
        return self._not_given(uses)

    def _files_used(self) -> Iterator[_Use]:
        return (use for use in self._given if use.source.kind in ("file", "database") and use.role != "provisional")

    def _not_given(self, uses: Iterable[_Use]) -> list[_Use]:
        new = [use for use in dict.fromkeys(uses) if use not in self._given]
        self._given.update(new)
        return new

    # What each kind of sighting comes to

    def _counted(self, seen: SeenSource) -> list[_Use]:
        """Return the use of a read that counts. It is the scorers' alone if no task can get at what may keep it."""
        if seen.fingerprint is None:  # the Batch wrote it, from who knows what
            self._counts_everything = True
            return []
        route = seen.route
        is_scorers = seen.is_scorers and route is not None and not route.is_loading and not route.is_hidden
        if is_scorers and route and route.functions:
            is_scorers = self._task.is_complete and self._task.function_names.isdisjoint(route.functions)
            is_scorers = is_scorers and not self._reach.through_late_imports
        return [_Use(seen.source, seen.fingerprint, "scorer" if is_scorers else None)]

    def _seen(self, seen: SeenSource) -> list[_Use]:
        """Return the uses that follow from something that anybody has used."""
        route = seen.route
        if route is None:
            return self._reached_late(seen) if _is_module(seen) else []
        if route.is_loading:
            return self._loaded(seen, route)
        if seen.setup == self._experiment.name or not (seen.key or seen.setup):
            return self._counted(seen)  # a thread that belongs to no Attempt may serve any
        if seen.key in self._read_by_any or (seen.key and route.keeps_nothing):
            return []
        self._doubtful.append(seen)
        return [] if seen.fingerprint is None else [_Use(seen.source, seen.fingerprint, "provisional")]

    def _loaded(self, seen: SeenSource, route: Route) -> list[_Use]:
        """Return the uses of a read that a module made as it was loaded, or a cases function."""
        batch, source = self._batch, seen.source
        text = None if self._has_begun else batch.texts.get(source)
        is_setting = text is not None and source in batch.settings_files
        may_get = self._may_get(route) or not self._declaring_reach.isdisjoint(route.keepers + route.sharers)
        if not may_get and not is_setting:
            self._unreached.append(seen)
            return []
        if text is None or seen.fingerprint is None:
            return self._counted(seen)
        is_rubric = self._scorers.has_all_of(text)
        if not (is_setting or is_rubric) or self._task.may_have_some_of(text):
            return self._counted(seen)

        self._unreached.append(seen)
        uses = []
        if is_rubric or self._scorers.may_have_some_of(text):
            uses.append(_Use(source, seen.fingerprint, "scorer"))
        origin = batch.origins[self._experiment] if is_setting and self._experiment in batch.origins else None
        if is_setting and (origin is None or source in origin.files or not self._is_spelled_out(origin)):
            uses.append(_Use(Source("params", source.name), seen.fingerprint))
        return uses

    def _reached_late(self, seen: SeenSource) -> list[_Use]:
        """Return the use of a module, or of a read while loading, if it is reached by now. Otherwise it waits."""
        if seen.route is None:
            is_reached = seen.source.name in self._reach.all
        else:
            is_reached = self._may_get(seen.route, self._reach.through_late_imports)
        if not is_reached:
            self._unreached.append(seen)
        return self._counted(seen) if is_reached else []

    def _may_get(self, route: Route, reached: set[str] | None = None) -> bool:
        """Return whether this Eval's code, or some of it, can reach a place where a route may keep what it read."""
        modules = self._batch.modules
        reached = self._reach.all if reached is None else reached
        if route.is_hidden or not all(module in modules for module in route.keepers + route.sharers):
            return bool(reached)
        return not reached.isdisjoint(route.keepers) or not reached.isdisjoint(modules.reached_from(route.sharers))

    # What the Eval's code can get at

    def _work_out_reach(self) -> _Reach:
        batch, modules, declared = self._batch, self._batch.modules, self._plan.declared
        count = len(modules)
        own = {batch.project.relative(file) for file in (self._plan.file, declared.place.file)}
        own |= batch.code_of(self._experiment, self._experiment_file)
        own |= modules.named_by(words_in(str(self._experiment.params)))
        # Its settings may come from the module of another Experiment's agent, unless its own file spells them out.
        origin = settings_origin(self._experiment, batch.texts)
        is_spelled_out = origin.is_explained_by(modules.words_of(self._experiment_file) | self._file_name_words)
        reached = modules.reached_from(own | batch.shared_modules(with_others_code=not is_spelled_out))
        return _Reach(count, reached, modules.reached_from(reached - own - batch.loaded_modules))

    @cached_property
    def _declaring_reach(self) -> set[str]:
        """The files that may have set this Eval up without being its code: its Experiment's, and others like it."""
        return {self._experiment_file, *self._batch.experiment_files}

    def _is_spelled_out(self, origin: SettingsOrigin) -> bool:
        """Return whether the Experiment's settings are all in its files, its code, and the names of files."""
        modules, file = self._batch.modules, self._experiment_file
        code = {word for module in (file, *modules.imported_by(file)) for word in modules.words_of(module)}
        return origin.is_explained_by(code | self._file_name_words)

    @cached_property
    def _file_name_words(self) -> set[str]:
        return {word for source in self._batch.texts for word in words_in(source.name)}

    @cached_property
    def _task(self) -> Holdings:
        """What the task can get at, or anything else that has a part in the output."""
        declared = self._plan.declared
        functions = [declared.task, *declared.fixtures.managers.values(), *_functions_of(self._experiment)]
        return self._batch.holdings(functions, self._plan.cases.items)

    @cached_property
    def _scorers(self) -> Holdings:
        declared = self._plan.declared
        return self._batch.holdings([*(scorer.function for scorer in declared.scorers), *declared.columns.values()])


def _is_module(seen: SeenSource) -> bool:
    return seen.route is None and seen.fingerprint is not None and seen.source.kind == "file"


def _functions_of(experiment: Experiment) -> list[Any]:
    return [*functions_in([experiment.agent, experiment.sandbox]), *([experiment.setup] if experiment.setup else [])]
