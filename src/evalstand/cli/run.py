"""`evalstand run`: execute a Batch, then print what the Record says of it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from evalstand.app.batch_options import COUNT, batch_options, interpret
from evalstand.app.outcome import Ending, conclude
from evalstand.app.working import working
from evalstand.base.project import Project
from evalstand.cli.common import Invocation, command
from evalstand.runner.batch import Listener, Outcome, run_batch
from evalstand.runner.plan import RunPlan
from evalstand.runner.workspace import Workspace


@command("evalstand run qa_eval.py -k 'refund and not long' --threshold 0.8")
@click.argument("targets", nargs=-1, metavar="[PATH[::CASE]]...")
@click.option(
    "-e", "--experiment", "experiments", multiple=True, metavar="NAME", help="Only these Experiments (globs too)."
)
@click.option("--eval", "evals", multiple=True, metavar="NAME", help="Only these Evals (globs too).")
@click.option("-k", "keywords", metavar="EXPR", help="Only cases whose id or Eval name fits: words with and, or, not.")
@click.option("--limit", type=COUNT, metavar="N", help="Only the first N selected cases of each Eval.")
@click.option("--repeat", type=COUNT, metavar="N", help="Execute each case N times.")
@click.option("--resume", is_flag=True, help="Carry recorded results whose case, config and sources are unchanged.")
@click.option("--rerun", type=click.Choice(["failed", "all"]), help="Execute these again, without reading the cache.")
@click.option("--dry", is_flag=True, help="Say what would be executed and why. Nothing is written.")
@click.option("--no-store", is_flag=True, help="Keep nothing in the Record.")
@click.option("--timeout", type=float, metavar="SECONDS", help="The longest that a task may take.")
@click.option("--shard", metavar="I/N", help="Only the Ith of N stable shares of the cases, as in a CI matrix.")
@click.option("--cluster", metavar="ADDRESS|local:N", help="Execute on a Dask cluster, or in N processes here.")
@click.option("--cluster-env", multiple=True, metavar="NAME", help="Send this variable, such as a key, to the workers.")
@batch_options
@click.option("--allow-dirty", is_flag=True, hidden=True, expose_value=False)
def run(invocation: Invocation, dry: bool, **given: Any) -> int:
    """Run the evals under each PATH (by default, the current folder) and record the results.

    Exits with 0 when the gates are met, 1 when one fails, 2 when it could not measure, and 130 when interrupted.
    """
    request, ending = interpret(invocation.project, given)
    if dry:
        sys.dont_write_bytecode = True
        with working(invocation, invocation.project, request, ending) as (workspace, _):
            lines = dry_lines(invocation, workspace, workspace.plan())
        invocation.say([] if invocation.as_json else lines)
        return 0
    with recording_project(invocation.project, ending) as project:
        with working(invocation, project, request, ending) as (workspace, display):
            outcome = run_planned(workspace, workspace.plan(), ending, display)
        return conclude(invocation, project.record, outcome, ending)


@contextmanager
def recording_project(project: Project, ending: Ending) -> Iterator[Project]:
    """The project, or with `--no-store`, the project with a Record that is thrown away."""
    if ending.is_stored:
        yield project
        return
    from tempfile import TemporaryDirectory

    with TemporaryDirectory(prefix="evalstand-") as folder:
        yield replace(project, record=Path(folder))


def run_planned(workspace: Workspace, plans: list[RunPlan], ending: Ending, listener: Listener) -> Outcome:
    if ending.baselines:
        with workspace.observer.paused():
            ending.baselines.resolve([plan.experiment.name for plan in plans])
    return run_batch(workspace, plans, listener)


def dry_lines(invocation: Invocation, workspace: Workspace, plans: list[RunPlan]) -> list[str]:
    from evalstand.report.pages.plan import plan_page
    from evalstand.runner.dry import dry_run
    from evalstand.terminal.pages import page_lines

    evals = dry_run(workspace, plans)
    invocation.emit({"evals": evals})
    return list(page_lines(plan_page(evals), invocation.screen))
