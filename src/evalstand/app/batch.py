"""The one way to run a Batch, and its siblings `dry_run`, `rescore` and `accept`.

The command, pytest, `evalstand.run` and `watch` all call `run`. It loads the project, plans, executes, and then reads
the sealed Runs back from the Record to apply the gates, so that it reports exactly what the site will. What differs
between those four is in the `Caller` that each passes.
"""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

from evalstand.app.console import EXIT_INTERRUPTED
from evalstand.app.options import RunOptions
from evalstand.base.classes import quick_dataclass
from evalstand.base.errors import UsageError
from evalstand.base.progress import BatchListener, OpenedRun, Progress
from evalstand.base.project import Project
from evalstand.record.catalog import Catalog
from evalstand.record.reader import SlotReader
from evalstand.record.stored import StoredRun
from evalstand.results.batch import JudgedBatch, batch_reader, judge_batch
from evalstand.results.documents import PlannedEval
from evalstand.results.gates import GateOptions, Verdict
from evalstand.results.labels import LabelSet
from evalstand.results.sample import Sample
from evalstand.runner.batch import FinishedBatch, run_batch
from evalstand.runner.plan import RunPlan
from evalstand.runner.referee import Referee
from evalstand.runner.request import BatchRequest
from evalstand.runner.workspace import Workspace


@quick_dataclass(frozen=True)
class BatchResult:
    """How a Batch went."""

    batch_id: str
    run_ids: list[str]
    was_interrupted: bool
    judged: JudgedBatch
    seconds_parallel_would_save: float = 0

    @property
    def exit_code(self) -> int:
        return EXIT_INTERRUPTED if self.was_interrupted else self.judged.verdict.exit_code


class Caller:
    """Whoever asks for a Batch. This one finds the evals by path and prints nothing; others override what differs."""

    # False for a caller that reads the Record itself. Its `BatchResult` then has no summaries, and no gate is applied.
    wants_results = True

    def open_workspace(self, project: Project, request: BatchRequest) -> AbstractContextManager[Workspace]:
        """Return the workspace that the user's code will be loaded into."""
        return closing(Workspace(project, request))

    def listen(self) -> AbstractContextManager[BatchListener]:
        """Return what follows the Batch's progress."""
        return nullcontext(_Silence())

    def plan(self, workspace: Workspace) -> list[RunPlan]:
        """Load the user's code, and choose what to execute."""
        return workspace.plan()

    def show(self, result: BatchResult) -> None:
        """Tell the user how it went. This comes before the HTML report is written."""


class _Silence:
    """A listener that shows nothing."""

    def run_opened(self, run: OpenedRun) -> None:
        pass

    def run_started(self, progress: Progress) -> None:
        pass

    def notify(self, message: str) -> None:
        pass


def run(options: RunOptions, caller: Caller | None = None) -> BatchResult:
    """Run the evals that the options select, record them, and apply the gates."""
    caller = caller or Caller()
    with recording_project(options) as project:
        with _working(caller, project, options.request()) as (workspace, listener):
            plans = caller.plan(workspace)
            # Before any work is paid for, and without counting what it reads as the eval's sources.
            with workspace.observer.paused():
                planned = {plan.experiment.name: [each.declared.name for each in plan.evals] for plan in plans}
                baselines, labels = _baselines(options, planned), LabelSet.of_project(project)
            referee = _referee(options, workspace, plans, listener, baselines)
            if options.cluster:
                from evalstand.cluster.executor import cluster_executor

                finished = run_batch(workspace, plans, listener, cluster_executor, referee)
            else:
                finished = run_batch(workspace, plans, listener, referee=referee)
        return _conclude(options, caller, workspace.project.record, finished, baselines, labels)


def dry_run(options: RunOptions, caller: Caller) -> list[PlannedEval]:
    """Say for each Eval what `run` would execute, and why. Nothing is executed or recorded."""
    from evalstand.runner import reuse

    with _working(caller, options.project, options.request()) as (workspace, listener):
        evals = reuse.dry_run(workspace, caller.plan(workspace))
        for warning in workspace.policy.new_warnings():
            listener.notify(warning)
    return evals


def rescore(
    options: RunOptions,
    caller: Caller,
    catalog: Catalog,
    name: str,
    experiment: str | None,
    eval_name: str | None = None,
) -> BatchResult:
    """Apply the current scorers to the outputs of the named Run, as a new Run with the gates of `run`.

    For an imported Run, they are the scorers of the Eval `eval_name`.
    """
    from evalstand.runner.rescore import named_attempts, plan_rescore, request_for
    from evalstand.runner.rescore_imported import plan_imported

    project = options.project
    with SlotReader(catalog) as reader:
        stored = named_attempts(reader, name, experiment)
        header, labels = stored[0].run.header, LabelSet.of_project(project)
        baselines = _baselines(options, {header.name: [each.name for each in header.evals]})
        if header.imported_from:
            request = replace(options.request(), targets=[str(project.root)])
        elif eval_name is None:
            request = request_for(stored, project, options.request())
        else:
            raise UsageError(f"--eval is for imported Runs, and {header.id} has Evals of its own. Leave it out.")
        with _working(caller, project, request) as (workspace, listener):
            if header.imported_from:
                plans = plan_imported(workspace, reader, stored, eval_name, listener.notify)
            else:
                plans = plan_rescore(workspace, reader, stored, listener.notify)
            finished = run_batch(workspace, plans, listener)
    return _conclude(options, caller, project.record, finished, baselines, labels, rescored=stored[0].run)


def accept(
    options: RunOptions, caller: Caller, catalog: Catalog, names: Sequence[str], experiment: str | None
) -> BatchResult:
    """Record new Runs that adopt the named Runs' or Attempts' results, although their identity has changed."""
    from evalstand.runner.rescore import named_attempts, plan_accept, request_for

    project = options.project
    with SlotReader(catalog) as reader:
        stored = [attempt for name in names for attempt in named_attempts(reader, name, experiment)]
        with _working(caller, project, request_for(stored, project, options.request())) as (workspace, listener):
            finished = run_batch(workspace, plan_accept(workspace, reader, stored, listener.notify), listener)
    return _conclude(options, caller, project.record, finished, baselines={}, labels=LabelSet.of_project(project))


@contextmanager
def recording_project(options: RunOptions) -> Iterator[Project]:
    """Give the project to record in. With `--no-store`, its Record is a folder that is removed afterwards."""
    if options.store:
        yield options.project
        return
    from tempfile import TemporaryDirectory

    with TemporaryDirectory(prefix="evalstand-") as folder:
        yield replace(options.project, record=Path(folder))


@contextmanager
def _working(caller: Caller, project: Project, request: BatchRequest) -> Iterator[tuple[Workspace, BatchListener]]:
    """Open a workspace in which the user's code may run, with something listening to it."""
    with caller.open_workspace(project, request) as workspace, workspace.active(), caller.listen() as listener:
        yield workspace, listener


def _baselines(options: RunOptions, planned: dict[str, list[str]]) -> dict[str, Sample]:
    """Return the recorded results that each Experiment is gated against. `planned` has the Evals of each."""
    if options.baseline is None:
        return {}
    from evalstand.results.baselines import find_baselines

    return find_baselines(options.project, options.baseline, planned)


def _referee(
    options: RunOptions,
    workspace: Workspace,
    plans: list[RunPlan],
    listener: BatchListener,
    baselines: dict[str, Sample],
) -> Referee | None:
    """Return what decides when enough cases have run, or None if all are to run."""
    if not options.until_decided:
        return None
    from evalstand.app.deciding import UntilDecided

    seed = options.seed or 0
    return UntilDecided(workspace, plans, listener, seed=seed, baseline=options.baseline, baselines=baselines)


def _conclude(
    options: RunOptions,
    caller: Caller,
    record: Path,
    finished: FinishedBatch,
    baselines: dict[str, Sample],
    labels: LabelSet,
    rescored: StoredRun | None = None,
) -> BatchResult:
    """Read the sealed Runs back, apply the gates, show the result, and write the files that were asked for."""
    gates = GateOptions(
        baseline=None if finished.was_interrupted else options.baseline,
        max_drop=options.max_drop,
        fail_on_error=options.fail_on_error,
        shard=str(options.shard) if options.shard else None,
    )
    if not caller.wants_results:
        unjudged = JudgedBatch(runs=[], failures=[], verdict=Verdict([], gates, []))
        return BatchResult(finished.batch_id, finished.run_ids, finished.was_interrupted, unjudged)
    with batch_reader(record, [*finished.run_ids, *([rescored.id] if rescored else [])]) as reader:
        judged = judge_batch(reader, finished.run_ids, gates, baselines, labels, rescored)
        if options.junit:
            _write_junit(options.junit, reader, judged)
    result = BatchResult(
        batch_id=finished.batch_id,
        run_ids=finished.run_ids,
        was_interrupted=finished.was_interrupted,
        judged=judged,
        seconds_parallel_would_save=finished.seconds_parallel_would_save,
    )
    caller.show(result)
    if options.html:  # last, so that a fault in a custom report cannot hide the results
        from evalstand.site.single_file import write_runs

        write_runs(options.project, reader.catalog, finished.run_ids, options.html, with_sources=options.with_sources)
    return result


def _write_junit(path: Path, reader: SlotReader, judged: JudgedBatch) -> None:
    from evalstand.report.junit import junit_xml

    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(junit_xml(reader, judged))
