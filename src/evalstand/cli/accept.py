"""`evalstand accept`: adopt stored results despite a changed identity."""

import click

from evalstand.app.outcome import Ending, batch_reader, judge
from evalstand.app.working import working
from evalstand.cli.common import EXIT_INTERRUPTED, Invocation, command
from evalstand.record.slots import SlotReader
from evalstand.report import formatting as fmt
from evalstand.runner.accept import accept as accept_attempts
from evalstand.runner.adoption import named_attempts, request_for
from evalstand.runner.plan import Request


@command("evalstand accept latest")
@click.argument("names", nargs=-1, required=True, metavar="RUN|@ATTEMPT...")
@click.option("-e", "--experiment", metavar="NAME", help="Whose Runs `latest` and `previous` mean.")
def accept(invocation: Invocation, names: tuple[str, ...], experiment: str | None) -> int:
    """Make stored results current again, after a change that you know does not affect them.

    It records a new Run that refers to them, all or none, and the report marks them as accepted. No task runs.
    """
    project, ending = invocation.project, Ending(quiet=True)
    with SlotReader(invocation.catalog()) as reader:
        stored = [each for name in names for each in named_attempts(reader, name, experiment)]
        with working(invocation, project, request_for(stored, project, Request()), ending) as (workspace, display):
            outcome = accept_attempts(workspace, reader, stored, display)
    with batch_reader(project.record, outcome.run_ids) as reader:
        summaries = judge(reader, outcome, ending).summaries
    if outcome.was_interrupted:
        return EXIT_INTERRUPTED
    lines = [
        f"Accepted {fmt.plural(run['accepted'], 'Attempt')} of {run['name']}, as {run['id']}." for run in summaries
    ]
    invocation.say(map(fmt.visible, lines))
    invocation.emit({"batch_id": outcome.batch_id, "runs": summaries})
    return 0
