"""Hold the user's project, loaded into this process, for the length of one Batch.

A `Workspace` knows what the project declares and what its code is seen to use. From those it gives the plans, and the
identity that the Record keeps of each Run: its header and its sources.
"""

import asyncio
import os
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, TextIO

from evalstand.authoring.calls import CallPolicy
from evalstand.authoring.datasets import Dataset
from evalstand.authoring.declarations import Eval, Experiment
from evalstand.authoring.identity import describe_for_hash
from evalstand.authoring.scope import current_scope
from evalstand.base.errors import UsageError, choices
from evalstand.base.files import shown
from evalstand.base.git import git_state
from evalstand.base.project import Project
from evalstand.base.sources import Source, SourceKind, dotenv_variables
from evalstand.base.version import __version__
from evalstand.instruments import following
from evalstand.record.schema import DeclaredExperiment, EvalHeader, Header
from evalstand.record.values import Packer
from evalstand.runner.attribution import BatchAttribution, RunAttribution
from evalstand.runner.load import (
    Declarations,
    FoundFiles,
    ImportPath,
    find_files,
    import_files,
    is_eval_file,
    load_cases,
)
from evalstand.runner.loop import Interrupts, cancel_leftovers, no_silent_exit
from evalstand.runner.plan import EvalPlan, LoadedCases, Pairs, Planner, RunPlan, distinct_names, pair_up
from evalstand.runner.request import BatchRequest
from evalstand.runner.sources import Observer

CALL_GRACE_SECONDS = 5.0  # for the model calls of tasks that timed out
_LEFTOVER_GRACE_SECONDS = 1.0


class Workspace:
    """The loaded project. The user's code may run only inside `active()`, and `close` must follow."""

    def __init__(
        self,
        project: Project,
        request: BatchRequest,
        given: Declarations | None = None,
        loop: asyncio.AbstractEventLoop | None = None,
    ) -> None:
        """With `given`, those declarations are all that there is, and no file is looked for. A `loop` is left open."""
        self.project = project
        self.request = request
        self.settings = project.settings()
        project.load_env()
        self.found = FoundFiles() if given else find_files(project, request.targets)
        self.files = [*self.found.eval_files, *self.found.experiment_files]
        self.git = git_state(project.root, project.record)
        self.policy = self._call_policy()
        self.observer = Observer(
            project,
            ignored=[self.policy.cassette] if self.policy.cassette else [],
            outputs=[path.resolve() for path in request.outputs],
            is_offline=self.policy.offline,
        )
        self.packer = Packer()
        self.import_path = ImportPath(project.root)
        # One loop for the whole Batch, since a module-level client binds to the first loop that uses it.
        self.loop = loop or asyncio.new_event_loop()
        self._owns_loop = loop is None
        self.interrupts = Interrupts(self.loop)

        self.pairs: Pairs = {}
        self._declarations = given or Declarations()
        self._imported: set[Path] = set()
        self._bare_cases: dict[int, LoadedCases] = {}  # by the identity of what gives them, which Evals may share
        self._cases: dict[Eval, LoadedCases] = {}  # with each Eval's fixtures
        self._planner = Planner(
            request=request,
            settings=self.settings,
            found=self.found,
            declarations=self._declarations,
            cases_of=self.cases_of,
        )

    def _call_policy(self) -> CallPolicy:
        """Return how model calls are to be made, from the request and else from the settings."""
        request, settings = self.request, self.settings
        cassette = request.cassette
        if cassette is None and "cassette" in settings:
            cassette = self.project.root / settings["cassette"]
        limits = dict(settings.get("limits", {}))
        if "requests_per_minute" in settings:
            limits[""] = {"requests_per_minute": settings["requests_per_minute"]}
        return CallPolicy(
            self.project,
            reads_cache=request.use_cache and request.rerun is None,
            writes_cache=request.use_cache,
            retries_failures=request.rerun == "failed",
            cassette=cassette.resolve() if cassette else None,
            offline=settings.get("offline", False) if request.offline is None else request.offline,
            captures=settings.get("capture", False) if request.capture is None else request.capture,
            prices=settings.get("prices", {}),
            limits=limits,
            requests_per_minute=request.requests_per_minute,
        )

    @contextmanager
    def active(self) -> Iterator[None]:
        """Take over the process's model calls, standard streams and audit events, for the user's code to run."""
        asyncio.set_event_loop(self.loop)
        folder = Path.cwd()
        try:
            with (
                following(self.policy),
                _capturing(echo=self.request.echo),
                self.observer.watching(),
                no_silent_exit(),
            ):
                yield
        finally:
            os.chdir(folder)  # a task may have left it
            asyncio.set_event_loop(None)

    def finish_calls(self, patience: float | None = CALL_GRACE_SECONDS) -> None:
        """Let model calls in flight finish into the cache, for so many seconds at most, and allow no more."""
        with self.observer.paused():
            self.policy.end(patience)

    def close(self) -> None:
        """End what the user's code has left running, but wait long for none of it."""
        self.finish_calls()
        cancel_leftovers(self.loop, _LEFTOVER_GRACE_SECONDS)
        if self._owns_loop:
            self.loop.set_exception_handler(lambda loop, context: None)  # or it complains of each task that remains
            self.loop.close()
        self.import_path.restore()

    def plan(self) -> list[RunPlan]:
        """Import the files, and return the Runs that the request selects."""
        self._import_new_files()
        plans = self._planner.plan_batch(self.pairs)
        self.packer.masker.refresh()  # the user's files may have put secrets into the environment
        return plans

    def plan_on(self, cases: LoadedCases, eval_name: str, experiment_name: str) -> RunPlan:
        """Import the files, and plan one Eval on other cases than its own, under an Experiment with no settings."""
        self._import_new_files()
        evals = self._declarations.evals
        if eval_name not in evals:
            hint = choices(eval_name, evals, "Evals")
            raise UsageError(
                f"No Eval {eval_name!r} is declared. Name the one whose scorers apply, with --eval. {hint}"
            )
        declared = evals[eval_name]
        experiment = Experiment(experiment_name, declared.place)
        self._declarations.files[experiment] = self.file_of(declared)
        self._bare_cases[id(declared.cases)] = self._cases[declared] = cases
        self.packer.masker.refresh()
        [plan] = self._planner.plan_part({experiment: [declared]})
        return plan

    def add(self, file: Path) -> list[RunPlan]:
        """Import one more eval file and return the plans of its Evals alone, for a caller that finds them in turn."""
        if file not in self.files:
            self.found.searched.append(file)
            self.found.eval_files.append(file)
            self.files.append(file)
        self._import_new_files()

        def is_its_own(declared: Eval) -> bool:
            if declared.home == file:
                return True
            return self.file_of(declared) == file and not is_eval_file(declared.home.name)  # through a helper module

        own_pairs = {experiment: list(filter(is_its_own, evals)) for experiment, evals in self.pairs.items()}
        return self._planner.plan_part(own_pairs)

    def evals_of(self, experiment_name: str) -> tuple[Experiment, dict[str, Eval]] | None:
        """Return an Experiment and its Evals by name, for a caller whose plans were made in another process."""
        self._import_new_files()
        for experiment, evals in self.pairs.items():
            if experiment.name == experiment_name:
                return experiment, {declared.name: declared for declared in evals}
        return None

    def file_of(self, declared: Eval | Experiment) -> Path:
        return self._declarations.files[declared]

    def notes(self) -> list[str]:
        """Return what the user should be told about the search for files."""
        return [
            f"{shown(file)} was not loaded, since it does not mention evalstand." for file in self.found.passed_over
        ]

    def _import_new_files(self) -> None:
        new = [file for file in self.files if file not in self._imported]
        self._imported.update(new)
        import_files(new, self.project, self.import_path, self._declarations)
        is_whole = any(map(self.project.root.is_relative_to, self.found.searched))
        self.pairs = pair_up(self._declarations, whole_project=is_whole)

    def cases_of(self, declared: Eval) -> LoadedCases:
        """Return an Eval's cases, which are loaded and hashed when first asked for."""
        key = id(declared.cases)
        if key not in self._bare_cases:
            self.import_path.enter(self.file_of(declared).parent)
            self._bare_cases[key] = self._load_cases(declared)
        if declared not in self._cases:
            self._cases[declared] = self._with_fixtures(declared, self._bare_cases[key])
        return self._cases[declared]

    def _load_cases(self, declared: Eval) -> LoadedCases:
        """Load and hash cases. A dataset's file is no ordinary source, so that an edit spoils only the edited rows."""
        if isinstance(declared.cases, Dataset):
            self.observer.current(self.source("cases", declared.cases.path))  # its fingerprint before it is read
            with self.observer.ignoring(declared.cases.path):
                items = load_cases(declared, self.project, self.loop)
        else:
            items = load_cases(declared, self.project, self.loop)
        hashes = [self.packer.hash(case.input, case.expected, case.metadata) for case in items]
        return LoadedCases(items=items, hashes=b"".join(hashes))

    def _with_fixtures(self, declared: Eval, cases: LoadedCases) -> LoadedCases:
        """Find the files of an Eval's fixtures and of its cases, and make them part of each case's hash."""
        fixtures = declared.fixtures
        if not fixtures.copies and not fixtures.managers and all(case.files is None for case in cases.items):
            return cases
        from evalstand.runner.fixtures import FileFinder

        finder = FileFinder(declared, self.project, self.observer.current)
        with self.observer.paused():
            files = finder.files_of(cases.items)
        fixture_names = list(fixtures.managers)
        hashes = []
        for case in cases.items:
            parts = [case.input, case.expected, case.metadata]
            if case.id in files:
                parts += [fixture_names, files[case.id].digest]
            elif fixture_names:
                parts.append(fixture_names)
            hashes.append(self.packer.hash(*parts))
        return LoadedCases(items=cases.items, hashes=b"".join(hashes), files=files, sources=tuple(finder.sources))

    def source(self, kind: SourceKind, path: Path) -> Source:
        return Source(kind, self.project.relative(path))

    def declared_sources(self, plan: EvalPlan) -> list[Source]:
        """Return what an Eval names outright: its `inputs=`, the files for its sandbox, and its dataset's file."""
        declared = plan.declared
        sources = [self.source("glob", declared.place.folder / pattern) for pattern in declared.inputs]
        sources += plan.cases.sources
        if isinstance(declared.cases, Dataset):
            sources.append(self.source("cases", declared.cases.path))
        return sources

    def variables(self, run: RunPlan, plan: EvalPlan) -> list[Source]:
        """Return those of `env=` whose values are `.env`'s to give, so that a report can see an edit there."""
        names = (*run.experiment.env, *plan.declared.env)
        return [Source("variable", name) for name in names if os.environ.get(name) == self._dotenv.get(name)]

    @cached_property
    def _dotenv(self) -> dict[str, str]:
        return dotenv_variables(self.project.root)

    def attribution(self, plan: RunPlan) -> RunAttribution:
        """Return what shares out the observed sources among a Run's Evals. The project must have loaded."""
        return RunAttribution(self._attribution, plan)

    @cached_property
    def _attribution(self) -> BatchAttribution:
        return BatchAttribution(self.project, self.observer, list(self.pairs), self.found)


def headers_for(workspace: Workspace, plans: list[RunPlan]) -> list[Header]:
    """Return the header of each Run of a new Batch."""
    project, packer, now = workspace.project, workspace.packer, time.time()
    batch_id = _new_id("batch")
    run_ids = [_new_id("run") for _ in plans]
    declared = {
        experiment.name: DeclaredExperiment(
            config=_config_hash(experiment, packer), evals={each.name: _config_hash(each, packer) for each in evals}
        )
        for experiment, evals in workspace.pairs.items()
    }
    experiment_files = [workspace.source("file", file) for file in workspace.found.experiment_files]
    return [
        Header(
            id=run_id,
            batch_id=batch_id,
            siblings=run_ids,
            name=plan.experiment.name,
            file=project.relative(plan.file),
            started_at=now,
            config=plan.rescored.config if plan.rescored else _config_hash(plan.experiment, packer),
            evals=[_eval_header(workspace, eval_plan, plan) for eval_plan in plan.evals],
            tool_version=__version__,
            searched=[project.relative(path) for path in workspace.found.searched],
            experiment_files={source.name: workspace.observer.current(source) for source in experiment_files},
            declared=declared,
            model=plan.experiment.model,
            params=plan.experiment.params,
            description=plan.experiment.description,
            concurrency=plan.concurrency,
            timeout=plan.timeout,
            budget=plan.budget.limit if plan.budget else None,
            cache_bypassed=not workspace.policy.reads_cache,
            kind=plan.kind,
            imported_from=plan.rescored.imported_from if plan.rescored else None,
            note=workspace.request.note,
            git_sha=workspace.git.commit,
            git_dirty=workspace.git.is_dirty,
            shard=str(plan.shard) if plan.shard else None,
        )
        for run_id, plan in zip(run_ids, plans, strict=True)
    ]


def _eval_header(workspace: Workspace, plan: EvalPlan, run: RunPlan) -> EvalHeader:
    """Return what a header says about one Eval. A rescored one keeps the config that its outputs were made under."""
    declared = plan.declared
    if run.rescored:
        config = next(old.config for old in run.rescored.evals if old.name == declared.name)
    else:
        config = _config_hash(declared, workspace.packer)
    return EvalHeader(
        name=declared.name,
        file=workspace.project.relative(plan.file),
        cases=len(plan.cases.items),
        repeat=plan.repeat,
        expected=len(plan.slots),
        config=config,
        scorers=distinct_names([scorer.name for scorer in declared.scorers]),
        columns=[*declared.columns, *declared.measures],
        measures=list(declared.measures),
        description=declared.description,
        threshold=plan.threshold,
        metrics=list(declared.metrics),
        gates=list(plan.gates),
        gated_slices=plan.gated_slices(),
        rivals=plan.rivals_of(run.experiment.name),
    )


def _config_hash(declared: Eval | Experiment, packer: Packer) -> str:
    """Hash the conditions that change results. Concurrency, budget, timeout and repeats do not.

    Recorded results match only while the same conditions give the same hash, so the parts and their order are fixed.
    """
    parts: list[object] = [declared.version, {name: os.environ.get(name) for name in declared.env}]
    if isinstance(declared, Experiment):
        parts += [declared.model, declared.params, declared.setup is None]
        if declared.agent is not None or declared.sandbox is not None:
            parts.append(describe_for_hash([declared.agent, declared.sandbox]))
    return packer.hash(*parts).hex()


def _new_id(kind: str) -> str:
    return f"{kind}-{os.urandom(6).hex()}"


@contextmanager
def _capturing(*, echo: bool) -> Iterator[None]:
    """Keep what a task or a scorer prints with its Attempt. With `echo`, show it too."""
    stdout, stderr = sys.stdout, sys.stderr
    sys.stdout = _CapturedStream(stdout, echo=echo)
    sys.stderr = _CapturedStream(stderr, echo=echo)
    try:
        yield
    finally:
        sys.stdout, sys.stderr = stdout, stderr


class _CapturedStream:
    """Stands for a standard stream. It is in place before eval files load, so their logging handlers hold it too."""

    def __init__(self, stream: TextIO, *, echo: bool) -> None:
        self._stream = stream
        self._echo = echo

    def write(self, text: str) -> int:
        """Add text to the log of the Attempt in progress, or pass it on if there is none."""
        scope = current_scope.get()
        if scope is None or not isinstance(text, str):  # the real stream refuses bytes, as the caller expects
            return self._stream.write(text)
        scope.log.append(text)
        if self._echo:
            self._stream.write(text)
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)

    def isatty(self) -> bool:
        return (self._echo or current_scope.get() is None) and self._stream.isatty()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
