"""The user's project, loaded into this process: what it declares, its cases, and what its code is seen to use."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from evalstand.authoring.calls import CallPolicy
from evalstand.authoring.datasets import Dataset
from evalstand.authoring.evals import Eval
from evalstand.authoring.experiments import Experiment
from evalstand.base.project import Project, shown
from evalstand.base.sources import Kind, Source
from evalstand.llm import instruments
from evalstand.record.values import Packer
from evalstand.runner.capture import capturing
from evalstand.runner.cases import load_cases
from evalstand.runner.discovery import Found, find_files, is_eval_file
from evalstand.runner.git import git_state
from evalstand.runner.interrupts import Interrupts
from evalstand.runner.loading import Declared, load
from evalstand.runner.neighbours import Neighbours
from evalstand.runner.observer import Observer
from evalstand.runner.plan import BatchRequest, LoadedCases, RunPlan, fitting_runs, pair_up, plan_runs

_GRACE_SECONDS = 1.0
CALL_GRACE_SECONDS = 5.0  # for the calls of tasks that timed out


class Workspace:
    """The user's code may run only inside `active()`. `close` ends the Batch's event loop."""

    def __init__(
        self,
        project: Project,
        request: BatchRequest,
        given: Declared | None = None,
        loop: asyncio.AbstractEventLoop | None = None,
    ) -> None:
        """With `given`, those declarations are all that there is, and no file is looked for. A `loop` is left open."""
        self.project, self.request = project, request
        self.settings = project.settings()
        project.load_env()
        self.found = Found() if given else find_files(project, request.targets)
        self.files = [*self.found.eval_files, *self.found.experiment_files]
        self.git = git_state(project.root, project.record)
        self.policy = self._call_policy()
        self.observer = Observer(project, ignored=[self.policy.cassette] if self.policy.cassette else [])
        self.packer = Packer()
        self.pairs: dict[Experiment, list[Eval]] = {}
        self._declared, self._loaded = given or Declared(), set[Path]()
        self._cases: dict[int, LoadedCases] = {}  # by the identity of what gives them, which Evals may share
        self._equipped: dict[Eval, LoadedCases] = {}
        self.neighbours = Neighbours(project.root)
        # One loop for the whole Batch, since a module-level client binds to the first loop that uses it.
        self.loop, self._owns_loop = loop or asyncio.new_event_loop(), loop is None
        self.interrupts = Interrupts(self.loop)

    def _call_policy(self) -> CallPolicy:
        request, settings, root = self.request, self.settings, self.project.root
        cassette = request.cassette or (root / settings["cassette"] if "cassette" in settings else None)
        return CallPolicy(
            self.project,
            reads_cache=request.use_cache and request.rerun is None,
            writes_cache=request.use_cache,
            cassette=cassette and cassette.resolve(),
            offline=settings.get("offline", False) if request.offline is None else request.offline,
            prices=settings.get("prices", {}),
            requests_per_minute=request.requests_per_minute or settings.get("requests_per_minute"),
        )

    @contextmanager
    def active(self) -> Iterator[None]:
        instruments.install()
        asyncio.set_event_loop(self.loop)
        CallPolicy.active, folder = self.policy, Path.cwd()
        try:
            with capturing(echo=not self.request.capture), self.observer.watching():
                yield
        finally:
            os.chdir(folder)  # a task may have left it
            CallPolicy.active = None
            asyncio.set_event_loop(None)

    def plan(self) -> list[RunPlan]:
        self._load()
        plans = plan_runs(self.pairs, self._declared.files, self.found, self.request, self.settings, self.cases_of)
        self.packer.masker.refresh()
        return plans

    def add(self, file: Path) -> list[RunPlan]:
        """Take in one more eval file, for a caller that finds them one by one. Gives the plans of its Evals alone."""
        if file not in self.files:
            self.found.searched.append(file)
            self.found.eval_files.append(file)
            self.files.append(file)
        self._load()
        files = self._declared.files
        its_own = {
            each: [e for e in evals if e.home == file or (files[e] == file and not is_eval_file(e.home.name))]
            for each, evals in self.pairs.items()
        }
        return fitting_runs(its_own, files, self.found, self.request, self.settings, self.cases_of)

    def evals_of(self, experiment: str) -> tuple[Experiment, dict[str, Eval]] | None:
        """An Experiment and its Evals by name, for a caller whose plans were made in another process."""
        self._load()
        found = next((each for each in self.pairs if each.name == experiment), None)
        return (found, {each.name: each for each in self.pairs[found]}) if found else None

    def file_of(self, experiment: Experiment) -> Path:
        return self._declared.files[experiment]

    def _load(self) -> None:
        fresh = [file for file in self.files if file not in self._loaded]
        self._loaded.update(fresh)
        load(fresh, self.project, self.neighbours, self._declared)
        is_whole = any(map(self.project.root.is_relative_to, self.found.searched))
        self.pairs = pair_up(self._declared, whole_project=is_whole)

    def cases_of(self, each: Eval) -> LoadedCases:
        if id(each.cases) not in self._cases:
            self.neighbours.enter(self._declared.files[each].parent)
            self._cases[id(each.cases)] = self._load_cases(each)
        if each not in self._equipped:
            self._equipped[each] = self._with_fixtures(each, self._cases[id(each.cases)])
        return self._equipped[each]

    def _with_fixtures(self, declared: Eval, cases: LoadedCases) -> LoadedCases:
        """The Eval's fixtures and a Case's files are part of that Case's hash."""
        if not any(declared.fixtures) and all(case.files is None for case in cases.items):
            return cases
        from evalstand.runner.files import Finder

        finder, names = Finder(declared, self.project, self.observer.today), list(declared.fixtures.managers)
        with self.observer.paused():
            files = finder.files_of(cases.items)
        hashes = []
        for case in cases.items:
            more = [names, files[case.id].digest] if case.id in files else [names] if names else []
            hashes.append(self.packer.hash(case.input, case.expected, case.metadata, *more))
        return LoadedCases(cases.items, b"".join(hashes), files, tuple(finder.sources))

    def _load_cases(self, declared: Eval) -> LoadedCases:
        with ExitStack() as stack:
            if isinstance(declared.cases, Dataset):
                self.observer.today(self.source("cases", declared.cases.path))
                stack.enter_context(self.observer.ignoring(declared.cases.path))
            items = load_cases(declared, self.project, self.loop)
        return LoadedCases(
            items, b"".join([self.packer.hash(case.input, case.expected, case.metadata) for case in items])
        )

    def source(self, kind: Kind, path: Path) -> Source:
        return Source(kind, self.project.relative(path))

    def notes(self) -> list[str]:
        return [
            f"{shown(file)} was not loaded, since it does not mention evalstand." for file in self.found.passed_over
        ]

    def finish_calls(self, patience: float | None = CALL_GRACE_SECONDS) -> None:
        with self.observer.paused():
            self.policy.end(patience)

    def close(self) -> None:
        loop = self.loop
        self.finish_calls()
        if left := asyncio.all_tasks(loop):  # let their `finally` blocks run, but wait for none that refuses to stop
            for task in left:
                task.cancel()
            with suppress(SystemExit):
                loop.run_until_complete(asyncio.wait(left, timeout=_GRACE_SECONDS))
        if self._owns_loop:
            loop.set_exception_handler(lambda loop, context: None)
            loop.close()
        self.neighbours.restore()
