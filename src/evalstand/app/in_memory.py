"""`evalstand.run` for Evals that the caller has declared itself, which run in the caller's process."""

import asyncio
import json
import os
import sys
import threading
from contextlib import closing
from dataclasses import replace
from functools import cache
from io import StringIO
from pathlib import Path

from evalstand.app import batch
from evalstand.app.console import Console
from evalstand.app.options import RunOptions
from evalstand.app.summary import summary_lines
from evalstand.authoring.declarations import Eval, Experiment
from evalstand.base.errors import UsageError
from evalstand.base.project import Project
from evalstand.results.documents import RunSummary
from evalstand.results.json_data import json_bytes
from evalstand.runner.load import Declarations, add_declaration
from evalstand.runner.plan import RunPlan, pair_up
from evalstand.runner.request import BatchRequest
from evalstand.runner.user_code import user_module_files
from evalstand.runner.workspace import Workspace
from evalstand.terminal.progress import ProgressDisplay

_one_at_a_time = threading.Lock()  # a Batch takes over the process's streams, audit hook and model calls


class BatchInMemory(batch.Caller):
    """One call's Batch, of the Evals and Experiments that it was given. No eval file is looked for."""

    def __init__(self, options: RunOptions, given: list[Eval | Experiment]) -> None:
        _require_runnable(options, given)
        self._options = options
        self._declared = _declarations(given)
        stream = StringIO() if options.quiet else sys.stderr
        self._console = Console(stream, stream)
        self._workspace: Workspace | None = None
        self._is_interrupted = False

    def execute(self) -> list[RunSummary]:
        """Run the Batch to its end. Raise KeyboardInterrupt if it was interrupted, once it is sealed."""
        with _one_at_a_time:
            result = batch.run(self._options, self)
        if result.was_interrupted:
            raise KeyboardInterrupt
        summaries: list[RunSummary] = json.loads(json_bytes(result.judged.runs))  # as `run --json` prints them
        return summaries

    def interrupt(self) -> None:
        """Stop the Batch as Ctrl-C does, from another thread."""
        self._is_interrupted = True
        if self._workspace:
            self._workspace.interrupts.request()

    def open_workspace(self, project: Project, request: BatchRequest) -> closing[Workspace]:
        """Open a workspace that holds only the given declarations."""
        self._workspace = Workspace(project, request, self._declared, _shared_loop(os.getpid()))
        return closing(self._workspace)

    def listen(self) -> ProgressDisplay:
        return ProgressDisplay(self._console.stderr, may_redraw=True, quiet=False)

    def plan(self, workspace: Workspace) -> list[RunPlan]:
        if self._is_interrupted:  # before there was a workspace to interrupt
            raise KeyboardInterrupt
        # The caller's modules are imported already, so the observer would never see their files being read.
        workspace.observer.note_modules(user_module_files(sys.modules.copy().values()))
        return workspace.plan()

    def show(self, result: batch.BatchResult) -> None:
        """Print the summary. After an interruption there is no way to resume, so say only what was kept."""
        if result.was_interrupted:
            self._console.say([f"Interrupted. What had finished is kept in {', '.join(result.run_ids)}."])
        else:
            self._console.say(summary_lines(result, self._options, self._console, how_to_resume=""))


def _require_runnable(options: RunOptions, given: list[Eval | Experiment]) -> None:
    """Refuse what cannot be done with code that is in memory."""
    name = given[0].name
    if options.targets:
        raise UsageError(
            f"run() was given both a path, {options.targets[0]!r}, and {name!r} itself. Give only paths, "
            "or import the Eval from its file and give that."
        )
    if not any(isinstance(each, Eval) for each in given):
        raise UsageError(f"Experiment {name!r} needs its Evals beside it, as in run(my_eval, my_experiment).")
    if options.resume:
        raise UsageError(
            f"resume=True cannot tell whether {name!r} has changed, since its code is in memory. "
            "Leave it out, as the cache still answers repeated model calls, or give an eval file's path."
        )


def _declarations(given: list[Eval | Experiment]) -> Declarations:
    """Gather the Evals and Experiments as loading their files would have.

    Nothing can tell whether code in memory has changed. So each call is a version of its own, and never carries.
    """
    declared = Declarations()
    version = os.urandom(8).hex()
    for declaration in dict.fromkeys(given):
        file = declaration.place.file
        if not file.is_file():
            file = Path.cwd() / "<notebook>"
        if isinstance(declaration, Eval):  # with no home, so that it is not taken for one that was only imported
            add_declaration(declared, replace(declaration, version=version, home=Path()), file)
        else:
            add_declaration(declared, replace(declaration, carry=False), file)
    # This refuses an `evals=` that fits nothing. It adds to the files, so it is given a copy.
    pair_up(replace(declared, files=dict(declared.files)), whole_project=True)
    return declared


@cache
def _shared_loop(process_id: int) -> asyncio.AbstractEventLoop:
    """Return one loop for every call, since a client that a notebook keeps is bound to the first loop that used it.

    The process id is only the cache's key, so that a fork gets a loop of its own.
    """
    return asyncio.new_event_loop()
