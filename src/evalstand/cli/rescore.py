"""`evalstand rescore`: today's scorers on stored outputs."""

from typing import Any

import click

from evalstand.app.batch_options import batch_options, interpret
from evalstand.app.outcome import conclude
from evalstand.app.working import working
from evalstand.cli.common import Invocation, command
from evalstand.record.slots import SlotReader
from evalstand.runner.adoption import named_attempts, request_for
from evalstand.runner.rescore import rescore as rescore_attempts


@command("evalstand rescore latest")
@click.argument("name", metavar="RUN")
@click.option("-e", "--experiment", metavar="NAME", help="Whose Runs `latest` and `previous` mean.")
@batch_options
def rescore(invocation: Invocation, name: str, experiment: str | None, **given: Any) -> int:
    """Apply today's scorers and expected values to a Run's stored outputs, as a new Run. No task runs.

    Its gates and exit codes are those of `run`.
    """
    project = invocation.project
    request, ending = interpret(project, given)
    with SlotReader(invocation.catalog()) as reader:
        stored = named_attempts(reader, name, experiment)
        if ending.baselines:
            ending.baselines.resolve([stored[0].run.header.name])
        with working(invocation, project, request_for(stored, project, request), ending) as (workspace, display):
            outcome = rescore_attempts(workspace, reader, stored, display)
    return conclude(invocation, project.record, outcome, ending)
