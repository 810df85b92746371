"""One pytest session's Batch: planned while files are collected, run once, and reported item by item."""

import json
import shutil
import sys
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import click
import pytest

from evalstand.app.batch_options import interpret
from evalstand.app.outcome import Ending, batch_reader, ending_lines, judge, write_html
from evalstand.app.pytest_items import KEYWORD, SlotItem, SlotName
from evalstand.base.errors import UsageError
from evalstand.cli.common import EXIT_INTERRUPTED, EXIT_USAGE, Invocation
from evalstand.cli.run import dry_lines, recording_project, run, run_planned
from evalstand.record.masking import Masker
from evalstand.record.slots import SlotReader
from evalstand.report.cases import failure_text, in_order
from evalstand.report.formatting import visible
from evalstand.report.projections import Document
from evalstand.runner.code import loaded_modules
from evalstand.runner.plan import Request, RunPlan
from evalstand.runner.workspace import Workspace
from evalstand.site.summaries import shards_of
from evalstand.terminal.progress import ProgressDisplay


@dataclass
class Report:
    """How the Batch went, as plain data that pytest-xdist's workers can hand each other."""

    lines: list[str] = field(default_factory=list)
    exit_code: int | None = None  # None leaves it to the items
    otherwise: tuple[str, str, str] = ("failed", "No Run had this case. Declare its Experiment in experiments.py.", "")
    slots: dict[str, tuple[str, str, str]] = field(default_factory=dict)  # the outcome, why, and what it printed


class PytestBatch:
    def __init__(self, config: pytest.Config, words: list[str], meeting: Path | None) -> None:
        self._config, self._words, self._meeting = config, words, meeting
        self._stack = ExitStack()
        self._workspace: Workspace | None = None
        self._report: Report | None = None

    @cached_property
    def _options(self) -> tuple[Invocation, Request, Ending, bool]:
        # pytest-timeout's limit is for one item, which for us is one task.
        timeout = self._config.getoption("--timeout", None)
        words = [f"--timeout={timeout}"] * bool(timeout) + ["-s"] * (self._config.getoption("capture") == "no")
        try:
            given = run.make_context("pytest", words + self._words).params
        except click.ClickException as error:
            raise UsageError(error.format_message()) from None
        invocation, is_dry = Invocation(given.pop("record"), given.pop("as_json")), given.pop("dry")
        return invocation, *interpret(invocation.project, given), is_dry

    def add(self, file: Path) -> list[RunPlan]:
        if self._workspace is None:
            invocation, request, ending, _ = self._options
            project = self._stack.enter_context(recording_project(invocation.project, ending))
            self._workspace = Workspace(project, replace(request, targets=[str(file)]))
            self._stack.enter_context(closing(self._workspace))
        with self._workspace.active():
            return self._workspace.add(file)

    def outcome_of(self, slot: SlotName) -> tuple[str, str, str]:
        assert self._report
        return self._report.slots.get(json.dumps(slot), self._report.otherwise)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        option = self._config.option
        is_held_back = option.collectonly or getattr(option, "setuponly", False) or option.setupplan
        if not is_held_back and (not session.testsfailed or option.continue_on_collection_errors):
            items = [item for item in session.items if isinstance(item, SlotItem)]
            if items or self._names_something:
                self._report = self._met(self._meeting, items) if self._meeting else self._executed(items)
        self._stack.close()
        if self._report and self._report.exit_code == EXIT_INTERRUPTED:
            pytest.exit("\n".join(["", *self._report.lines]), EXIT_INTERRUPTED)
        return (yield)

    @property
    def _names_something(self) -> bool:
        """A mistyped Experiment or Eval selects no item, and still deserves its message. So does an empty shard."""
        request = self._workspace and self._workspace.request
        return bool(request and (request.experiments or request.evals or request.shard))

    def _met(self, folder: Path, items: list[SlotItem]) -> Report:
        """Every worker has collected every item. The first one here executes them all, and the others wait for it."""
        from filelock import FileLock

        folder.mkdir(mode=0o700, exist_ok=True)
        with FileLock(folder / "lock"):
            if not (path := folder / "report.json").exists():
                _write(path, _refusal("The worker that ran the evals crashed. Go on with --evalstand-resume."))
                _write(path, self._executed(items))
            return Report(**json.loads(path.read_bytes()))

    def _executed(self, items: list[SlotItem]) -> Report:
        workspace, (invocation, request, ending, is_dry) = self._workspace, self._options
        assert workspace
        is_quiet = self._meeting is not None or self._config.get_verbosity() < 0
        display = ProgressDisplay(sys.stderr, may_redraw=request.capture, quiet=is_quiet)
        workspace.observer.note_modules(_users_modules())
        try:
            with workspace.active(), display:
                if not (plans := _narrowed(workspace.plan(), items)):
                    return Report()
                if is_dry:
                    return Report(dry_lines(invocation, workspace, plans), None, ("skipped", "--dry", ""))
                outcome = run_planned(workspace, plans, ending, display)
            with batch_reader(workspace.project.record, outcome.run_ids) as reader:
                judged = judge(reader, outcome, ending)
                slots = {key: found for run in judged.summaries for key, found in _outcomes(reader, run)}
            write_html(workspace.project, reader.catalog, outcome, ending)
        except UsageError as error:
            return _refusal(str(error))
        lines = list(ending_lines(invocation, replace(judged, failures=[]), ending, outcome, "pytest"))
        verdict = judged.verdict
        decides = verdict.exit_code or any(finding.gate for finding in verdict.findings) or not items
        code = EXIT_INTERRUPTED if outcome.was_interrupted else verdict.exit_code if decides else None
        return Report(lines, code, slots=slots)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """A threshold or a baseline replaces the rule that every case must pass. Other tests still have to."""
        self._stack.close()
        if hasattr(self._config, "workerinput"):
            return
        if self._meeting:
            path = self._meeting / "report.json"
            self._report = Report(**json.loads(path.read_bytes())) if path.exists() else None
            shutil.rmtree(self._meeting)
        code = self._report.exit_code if self._report else None
        if code is None or session.exitstatus not in (0, 1, pytest.ExitCode.NO_TESTS_COLLECTED):
            return
        stats = getattr(self._config.pluginmanager.get_plugin("terminalreporter"), "stats", {})
        ours = [report for report in stats.get("failed", ()) if KEYWORD in report.keywords]
        others_failed = session.testsfailed > len(ours) or bool(session.shouldfail)
        session.exitstatus = max(code, int(others_failed))

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._report and self._report.lines and self._report.exit_code != EXIT_INTERRUPTED:
            terminalreporter.section("evalstand")
            terminalreporter.line("\n".join(self._report.lines).strip("\n"))


def _refusal(message: str) -> Report:
    return Report([f"Error: {visible(Masker().text(message))}"], EXIT_USAGE, ("skipped", "The evals did not run.", ""))


def _write(path: Path, report: Report) -> None:
    path.write_text(json.dumps(asdict(report)), encoding="ascii")


def _narrowed(plans: list[RunPlan], items: list[SlotItem]) -> list[RunPlan]:
    chosen: dict[tuple[str, str], set[int]] = {}
    for item in items:
        chosen.setdefault(item.slot[:2], set()).add(item.number)
    narrowed = []
    for plan in plans:
        keys = [(each, (plan.experiment.name, each.declared.name)) for each in plan.evals]
        kept = [(each, key) for each, key in keys if key in chosen or not each.slots]  # none in this shard
        if evals := [replace(each, slots=sorted(chosen.get(key, ()))) for each, key in kept]:
            narrowed.append(replace(plan, evals=evals))
    return narrowed


def _outcomes(reader: SlotReader, summary: Document) -> Iterator[tuple[str, tuple[str, str, str]]]:
    for shard in shards_of(reader, reader.catalog.sealed[summary["id"]]):
        for result in in_order(shard):
            key = json.dumps([summary["name"], result["eval"], result["case_id"], result["repeat_index"]])
            if "locator" in result:
                text = failure_text(result)
                yield key, ("failed" if text else "passed", text, visible(result["log"]))
            else:
                yield key, ("skipped", "The Run stopped before this case.", "")


def _users_modules() -> list[str]:
    """Those that a conftest or a test has imported, and that an eval therefore gets without any file being read."""
    return loaded_modules(
        module
        for name, module in list(sys.modules.items())
        if name != "__main__"
        and type(getattr(module, "__dict__", {}).get("__loader__")).__name__ != "AssertionRewritingHook"
    )
