"""`evalstand clean`: remove crashed Runs, the cache or the site."""

import shutil
import sys

import click

from evalstand.base.errors import UsageError
from evalstand.base.files import shown
from evalstand.cli.common import Invocation, command
from evalstand.record.upkeep import finished_attempts, remove_run
from evalstand.report import formatting as fmt


@command("evalstand clean --site --cache")
@click.option("--crashed", is_flag=True, help="Runs whose writer stopped before sealing them. [default]")
@click.option("--cache", is_flag=True, help=".evalstand/cache")
@click.option("--site", is_flag=True, help=".evalstand/site")
@click.option("-y", "--yes", is_flag=True, help="Do not ask before removing finished Attempts.")
def clean(invocation: Invocation, crashed: bool, cache: bool, site: bool, yes: bool) -> None:
    """Remove crashed Runs, the cache or the site. Sealed Runs, and Runs in progress, are never touched."""
    project, removed = invocation.project, []
    if crashed or not (cache or site):
        run_ids = invocation.catalog().incomplete
        if not yes and (attempts := sum(finished_attempts(project.record, run_id) for run_id in run_ids)):
            _confirm(invocation, attempts)
        removed += [run_id for run_id in run_ids if remove_run(project.record, run_id)]
    for folder, wanted in ((project.cache, cache), (project.site, site)):
        if wanted and folder.exists():
            shutil.rmtree(folder)
            removed.append(shown(folder))
    invocation.say([f"Removed {name}" for name in removed] or ["Nothing to remove."])
    invocation.emit({"removed": removed})


def _confirm(invocation: Invocation, attempts: int) -> None:
    resume = invocation.command_line("run", "--resume")
    held = f"The crashed Runs hold {fmt.plural(attempts, 'finished Attempt')}, which `{resume}` may carry."
    if not (sys.stdin.isatty() and click.confirm(f"{held} Remove them?", err=True)):
        raise UsageError(f"{held} Nothing was removed; --yes removes them.")
