"""Eval files as pytest sees them: one item for each slot, and one Batch for the whole session.

The Batch is planned while pytest collects files. It is run once, concurrently, before pytest turns to the first item,
and each item then only reports its slot's result. `pytest_plugin.py` imports this when it meets an eval file.
"""

import json
import shutil
import sys
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import pytest

from evalstand.app import batch
from evalstand.app.console import EXIT_INTERRUPTED, EXIT_USAGE, Console, error_text, resume_command
from evalstand.app.options import FLAGS, RunOptions
from evalstand.app.summary import dry_run_lines, summary_lines
from evalstand.base.errors import UsageError
from evalstand.base.project import Project
from evalstand.report.cases import failure_text
from evalstand.report.formatting import visible
from evalstand.results.attempts import read_result
from evalstand.results.batch import batch_reader
from evalstand.runner.plan import RunPlan
from evalstand.runner.request import BatchRequest
from evalstand.runner.user_code import user_module_files
from evalstand.runner.workspace import Workspace
from evalstand.terminal.progress import ProgressDisplay

_KEYWORD = "evalstand-slot"  # marks our items, so that their failures can be told from other tests'
_REPORT_FILE = "report.json"  # in the folder that pytest-xdist's workers share


class SlotName(NamedTuple):
    """What names a slot in every process of a pytest session."""

    experiment: str
    eval: str
    case_id: str
    repeat: int


class ItemOutcome(NamedTuple):
    """What one item reports to pytest."""

    status: Literal["passed", "failed", "skipped"]
    reason: str = ""
    log: str = ""  # what the task printed


_NOT_PLANNED = ItemOutcome("failed", "No Run had this case. Declare its Experiment in experiments.py.")


@dataclass(frozen=True)
class SessionReport:
    """How the Batch went, as plain data that pytest-xdist's workers can hand each other in a file."""

    lines: list[str] = field(default_factory=list)  # for the end of pytest's output
    exit_code: int | None = None  # None leaves it to the items
    outcomes: dict[SlotName, ItemOutcome] = field(default_factory=dict)
    default_outcome: ItemOutcome = _NOT_PLANNED

    @classmethod
    def refusal(cls, error: UsageError | OSError) -> Self:
        """Make the report of a Batch that a mistake kept from running."""
        skipped = ItemOutcome("skipped", "The evals did not run.")
        return cls(lines=[f"Error: {error_text(error)}"], exit_code=EXIT_USAGE, default_outcome=skipped)

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read what `write` wrote."""
        data = json.loads(path.read_bytes())
        return cls(
            lines=data["lines"],
            exit_code=data["exit_code"],
            outcomes={SlotName(*slot): ItemOutcome(*outcome) for slot, outcome in data["outcomes"]},
            default_outcome=ItemOutcome(*data["default_outcome"]),
        )

    def write(self, path: Path) -> None:
        data = vars(self) | {"outcomes": list(self.outcomes.items())}
        path.write_text(json.dumps(data), encoding="ascii")


class EvalFile(pytest.File):
    """Collects an item for each slot of the Evals that one file declares."""

    def __init__(self, *, batch: "PytestBatch", **arguments: Any) -> None:
        super().__init__(**arguments)
        self._batch = batch

    def collect(self) -> Iterator["SlotItem"]:
        """Name each item by its case id, and by as much more as it takes to tell the file's items apart."""
        try:
            plans = self._batch.add(self.path.resolve())
        except UsageError as error:
            raise self.CollectError(error_text(error)) from None
        experiments_per_eval = Counter(each.declared.name for plan in plans for each in plan.evals)
        for plan in plans:
            for eval_plan in plan.evals:
                for number in eval_plan.slots:
                    case_id, repeat = eval_plan.case_of(number).id, number % eval_plan.repeat
                    slot = SlotName(plan.experiment.name, eval_plan.declared.name, case_id, repeat)
                    name = _item_name(slot, experiments_per_eval, has_repeats=eval_plan.repeat > 1)
                    yield SlotItem.from_parent(self, name=name, slot=slot, number=number, batch=self._batch)


def _item_name(slot: SlotName, experiments_per_eval: Counter[str], *, has_repeats: bool) -> str:
    """Return a name such as `c1` or `c1[eval=routing,repeat=2]`."""
    parts = []
    if len(experiments_per_eval) > 1:
        parts.append(f"eval={slot.eval}")
    if experiments_per_eval[slot.eval] > 1:
        parts.append(f"experiment={slot.experiment}")
    if has_repeats:
        parts.append(f"repeat={slot.repeat + 1}")
    name = f"{slot.case_id}[{','.join(parts)}]" if parts else slot.case_id
    return visible(name).replace("\n", "\\n")


class SlotItem(pytest.Item):
    """Reports one slot's result. It executes nothing, since the whole Batch has run by then."""

    def __init__(self, *, slot: SlotName, number: int, batch: "PytestBatch", **arguments: Any) -> None:
        super().__init__(**arguments)
        self.slot = slot
        self.number = number  # the slot's, within its Eval
        self._batch = batch
        self.extra_keyword_matches.update((slot.experiment, slot.eval))
        self.keywords[_KEYWORD] = True

    def runtest(self) -> None:
        outcome = self._batch.outcome_of(self.slot)
        self.add_report_section("call", "stdout", outcome.log)
        if outcome.status == "skipped":
            pytest.skip(outcome.reason)
        if outcome.status == "failed":
            pytest.fail(outcome.reason, pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"{visible(self.slot.eval)}: {self.name}"


class PytestBatch:
    """One pytest session's Batch. It is registered as a plugin, so pytest calls its `pytest_` methods."""

    def __init__(self, config: pytest.Config, shared_folder: Path | None) -> None:
        """`shared_folder` is where pytest-xdist's workers exchange the report. It is None without them."""
        self._config = config
        self._shared_folder = shared_folder
        self._stack = ExitStack()
        self._workspace: Workspace | None = None
        self._report: SessionReport | None = None
        self._stdout = sys.stdout  # as it is during collection, which decides the summary's width and colour

    @cached_property
    def _options(self) -> RunOptions:
        return _read_options(self._config)

    def add(self, file: Path) -> list[RunPlan]:
        """Load one more eval file, and return the plans of its Evals."""
        if self._workspace is None:
            project = self._stack.enter_context(batch.recording_project(self._options))
            request = replace(self._options.request(), targets=[str(file)])
            self._workspace = self._stack.enter_context(closing(Workspace(project, request)))
        with self._workspace.active():
            return self._workspace.add(file)

    def outcome_of(self, slot: SlotName) -> ItemOutcome:
        assert self._report
        return self._report.outcomes.get(slot, self._report.default_outcome)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        """Run the Batch before the first item."""
        items = [item for item in session.items if isinstance(item, SlotItem)]
        if _will_run_items(session) and (items or self._selects_by_name):
            if self._shared_folder:
                self._report = self._execute_once(self._shared_folder, items)
            else:
                self._report = self._execute(items)
        self._stack.close()
        if self._report and self._report.exit_code == EXIT_INTERRUPTED:
            pytest.exit("\n".join(["", *self._report.lines]), EXIT_INTERRUPTED)
        return (yield)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """Set the exit code. A gate replaces the rule that every case must pass, but other tests still have to."""
        self._stack.close()
        if hasattr(self._config, "workerinput"):  # one of pytest-xdist's workers, whose controller decides
            return
        if self._shared_folder:
            path = self._shared_folder / _REPORT_FILE
            self._report = SessionReport.read(path) if path.exists() else None
            shutil.rmtree(self._shared_folder)
        code = self._report.exit_code if self._report else None
        ordinary_endings = (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED)
        if code is None or session.exitstatus not in ordinary_endings:
            return
        stats = getattr(self._config.pluginmanager.get_plugin("terminalreporter"), "stats", {})
        our_failures = [report for report in stats.get("failed", ()) if _KEYWORD in report.keywords]
        others_failed = session.testsfailed > len(our_failures) or session.shouldfail
        session.exitstatus = max(code, 1) if others_failed else code

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        """Print the summary, unless an interruption has printed it already."""
        if self._report and self._report.lines and self._report.exit_code != EXIT_INTERRUPTED:
            terminalreporter.section("evalstand")
            terminalreporter.line("\n".join(self._report.lines).strip("\n"))

    @property
    def _selects_by_name(self) -> bool:
        """A mistyped Experiment or Eval selects no item, and still deserves its message. So does an empty shard."""
        if self._workspace is None:
            return False
        return bool(self._options.experiments or self._options.evals or self._options.shard)

    def _execute_once(self, folder: Path, items: list[SlotItem]) -> SessionReport:
        """Execute the Batch in the first pytest-xdist worker to get here, while the others wait for its report.

        Every worker has collected every item, so any of them can do it.
        """
        from filelock import FileLock

        folder.mkdir(mode=0o700, exist_ok=True)
        path = folder / _REPORT_FILE
        with FileLock(folder / "lock"):
            if not path.exists():
                # Written first, so that if this worker dies the next one does not pay for the Batch again.
                crashed = UsageError("The worker that ran the evals crashed. Go on with --evalstand-resume.")
                SessionReport.refusal(crashed).write(path)
                self._execute(items).write(path)
            return SessionReport.read(path)

    def _execute(self, items: list[SlotItem]) -> SessionReport:
        """Run the slots of these items."""
        workspace, options = self._workspace, self._options
        assert workspace
        named_record = options.project.record if _named_record(self._config) else None
        console = Console(self._stdout, sys.stderr, named_record=named_record)
        is_quiet = self._shared_folder is not None or self._config.get_verbosity() < 0
        display = ProgressDisplay(sys.stderr, may_redraw=not options.echo, quiet=is_quiet)
        caller = _CollectedCaller(workspace, items, display)
        workspace.observer.note_modules(_already_imported())
        try:
            if options.dry:
                lines = dry_run_lines(batch.dry_run(options, caller), console)
                return SessionReport(lines=lines, default_outcome=ItemOutcome("skipped", "--dry"))
            result = batch.run(options, caller)
            outcomes = _item_outcomes(workspace.project.record, result)
        except _NoSlotChosen:
            return SessionReport()
        except (UsageError, OSError) as error:
            return SessionReport.refusal(error)
        without_failures = replace(result, judged=replace(result.judged, failures=[]))  # the items show those
        lines = list(summary_lines(without_failures, options, console, resume_command("pytest")))
        has_gate = any(finding.is_gate for finding in result.judged.verdict.findings)
        items_decide = items and result.exit_code == 0 and not has_gate
        return SessionReport(lines=lines, exit_code=None if items_decide else result.exit_code, outcomes=outcomes)


class _NoSlotChosen(Exception):
    """pytest's own selection, such as `-k`, has left nothing of the plans."""


class _CollectedCaller(batch.Caller):
    """Runs the slots that pytest has chosen, in the workspace that their files were loaded into for collection."""

    def __init__(self, workspace: Workspace, items: list[SlotItem], display: ProgressDisplay) -> None:
        self._workspace = workspace
        self._items = items
        self._display = display

    def open_workspace(self, project: Project, request: BatchRequest) -> nullcontext[Workspace]:
        return nullcontext(self._workspace)

    def listen(self) -> ProgressDisplay:
        return self._display

    def plan(self, workspace: Workspace) -> list[RunPlan]:
        """Narrow the plans to the items' slots."""
        chosen: dict[tuple[str, str], set[int]] = {}
        for item in self._items:
            chosen.setdefault((item.slot.experiment, item.slot.eval), set()).add(item.number)
        plans = []
        for plan in workspace.plan():
            evals = []
            for eval_plan in plan.evals:
                slots = chosen.get((plan.experiment.name, eval_plan.declared.name), set())
                if slots or not eval_plan.slots:  # an Eval with no case in this shard stays, as under the command
                    evals.append(replace(eval_plan, slots=sorted(slots)))
            if evals:
                plans.append(replace(plan, evals=evals))
        if not plans:
            raise _NoSlotChosen
        return plans


def _will_run_items(session: pytest.Session) -> bool:
    """Return whether pytest will run its items, and not only list them or stop at a collection error."""
    option = session.config.option
    if option.collectonly or getattr(option, "setuponly", False) or option.setupplan:
        return False
    return not session.testsfailed or option.continue_on_collection_errors


def _read_options(config: pytest.Config) -> RunOptions:
    """Make the options from pytest's `--evalstand-NAME` options, and from those of its own that mean the same."""
    values: dict[str, object] = {}
    for name, flag in FLAGS.items():
        for long_name in flag.long_names:
            given = config.getoption(f"--evalstand-{long_name}", None)
            if given and flag.kind == "switch":
                values[name] = long_name == flag.long_names[0]  # a second name is the switch's opposite
            elif given:
                values[name] = flag.convert(given)
    # pytest-timeout's limit is for one item, which for us is one task.
    item_timeout = config.getoption("--timeout", None)
    if item_timeout and "timeout" not in values:
        values["timeout"] = FLAGS["timeout"].convert([str(item_timeout)])
    values["echo"] = config.getoption("capture") == "no"
    return RunOptions.from_flags(Project.find(_named_record(config)), (), values)


def _named_record(config: pytest.Config) -> Path | None:
    """Return the folder given as `--record`, or under its other name, `--db`."""
    names = [*config.getoption("--evalstand-record"), *config.getoption("--evalstand-db")]
    return Path(names[-1]) if names else None


def _item_outcomes(record: Path, result: batch.BatchResult) -> dict[SlotName, ItemOutcome]:
    """Read every slot's result back from the Record."""
    outcomes = {}
    with batch_reader(record, result.run_ids) as reader:
        for run_id in result.run_ids:
            run = reader.catalog.sealed[run_id]
            for slot in reader.all_slots(run):
                name = SlotName(run.header.name, slot.eval, slot.case_id or "", slot.repeat)
                if slot.attempt is None:
                    outcomes[name] = ItemOutcome("skipped", "The Run stopped before this case.")
                    continue
                if slot.attempt.status == "skipped":
                    outcomes[name] = ItemOutcome("skipped", "Every scorer skipped this case.")
                    continue
                attempt = read_result(reader, slot)
                failure = failure_text(attempt)
                outcomes[name] = ItemOutcome("failed" if failure else "passed", failure, visible(attempt["log"]))
    return outcomes


def _already_imported() -> list[str]:
    """Return the files of modules that a conftest or a test has imported, which an eval gets without reading them.

    The conftests and tests themselves, which pytest's own loader rewrote, are no part of an eval's identity.
    """
    modules = []
    for name, module in list(sys.modules.items()):
        loader = getattr(module, "__dict__", {}).get("__loader__")
        if name != "__main__" and type(loader).__name__ != "AssertionRewritingHook":
            modules.append(module)
    return user_module_files(modules)
