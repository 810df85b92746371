"""Loading the project for a command that runs the user's code, with its output kept apart from ours."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager

from evalstand.app.outcome import Ending
from evalstand.base.project import Project
from evalstand.cli.common import Invocation
from evalstand.runner.plan import Request
from evalstand.runner.workspace import Workspace
from evalstand.terminal.progress import ProgressDisplay


@contextmanager
def working(
    invocation: Invocation, project: Project, request: Request, ending: Ending
) -> Iterator[tuple[Workspace, ProgressDisplay]]:
    if invocation.as_json or ending.as_markdown:
        # Whatever else is written to standard output, even by a subprocess, goes to standard error.
        invocation.stdout = os.fdopen(os.dup(1), "w", encoding="utf-8")
        os.dup2(2, 1)
    display = ProgressDisplay(invocation.stderr, may_redraw=request.capture, quiet=ending.quiet)
    with closing(Workspace(project, request)) as workspace, workspace.active(), display:
        invocation.warn(workspace.notes())
        yield workspace, display
