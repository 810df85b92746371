"""Evals that the caller has declared run in the caller's process."""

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
from typing import Any

from evalstand.app.outcome import Ending, batch_reader, ending_lines, judge
from evalstand.authoring.evals import Eval
from evalstand.authoring.experiments import Experiment
from evalstand.base.errors import UsageError
from evalstand.cli.common import Invocation
from evalstand.report.jsonable import json_bytes
from evalstand.runner.batch import Outcome, run_batch
from evalstand.runner.code import loaded_modules
from evalstand.runner.loading import Declared, add_declaration
from evalstand.runner.plan import Request, pair_up
from evalstand.runner.workspace import Workspace
from evalstand.terminal.progress import ProgressDisplay

_one_at_a_time = threading.Lock()  # a Batch takes over the process's streams, audit hook and model calls


class MemoryBatch:
    def __init__(self, given: list[Eval | Experiment], request: Request, *, quiet: bool) -> None:
        if request.targets:
            raise UsageError(
                f"run() was given both a path, {request.targets[0]!r}, and {given[0].name!r} itself. Give only paths, "
                "or import the Eval from its file and give that."
            )
        if not any(isinstance(each, Eval) for each in given):
            raise UsageError(
                f"Experiment {given[0].name!r} needs its Evals beside it, as in run(my_eval, my_experiment)."
            )
        if request.resume:
            raise UsageError(
                f"resume=True cannot tell whether {given[0].name!r} has changed, since its code is in memory. "
                "Leave it out, as the cache still answers repeated model calls, or give an eval file's path."
            )
        self._invocation = Invocation(None, as_json=True)
        if quiet:
            self._invocation.stderr = StringIO()
        self._declared, self._request = _declared(given), request
        self._workspace: Workspace | None = None
        self._is_interrupted = False

    def execute(self) -> list[dict[str, Any]]:
        invocation, ending = self._invocation, Ending()
        with _one_at_a_time:
            outcome = self._executed()
        if outcome.was_interrupted:
            invocation.say([f"Interrupted. What had finished is kept in {', '.join(outcome.run_ids)}."])
            raise KeyboardInterrupt
        with batch_reader(invocation.project.record, outcome.run_ids) as reader:
            judged = judge(reader, outcome, ending)
        invocation.say(ending_lines(invocation, judged, ending, outcome))
        summaries: list[dict[str, Any]] = json.loads(json_bytes(judged.summaries))
        return summaries

    def _executed(self) -> Outcome:
        display = ProgressDisplay(self._invocation.stderr, may_redraw=True, quiet=False)
        workspace = self._workspace = Workspace(
            self._invocation.project, self._request, self._declared, _loop(os.getpid())
        )
        with closing(workspace), workspace.active(), display:
            if self._is_interrupted:
                raise KeyboardInterrupt
            workspace.observer.note_modules(loaded_modules(sys.modules.copy().values()))
            return run_batch(workspace, workspace.plan(), display)

    def interrupt(self) -> None:
        self._is_interrupted = True
        if self._workspace:
            self._workspace.interrupts.request()


@cache
def _loop(process_id: int) -> asyncio.AbstractEventLoop:
    """One for every call, since a client that a notebook keeps is bound to the first loop that used it."""
    return asyncio.new_event_loop()


def _declared(given: list[Eval | Experiment]) -> Declared:
    """Nothing can tell whether code in memory has changed. So each call is a version of its own, and never carries."""
    declared, call = Declared(), os.urandom(8).hex()
    for each in dict.fromkeys(given):
        file = each.place.file if each.place.file.is_file() else Path.cwd() / "<notebook>"
        if isinstance(each, Eval):  # with no home, so that it is not taken for one that was only imported
            add_declaration(declared, replace(each, version=call, home=Path()), file)
        else:
            add_declaration(declared, replace(each, carry=False), file)
    pair_up(replace(declared, files=dict(declared.files)), whole_project=True)  # refuses `evals=` that fit nothing
    return declared
