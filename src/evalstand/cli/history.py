"""`evalstand history`: past Runs, from the site's JSON."""

import click

from evalstand.base.errors import choices
from evalstand.cli.common import Invocation, command
from evalstand.cli.sample import built_site
from evalstand.interop.hints import old_database_hint
from evalstand.report.pages.history import history_page
from evalstand.report.paths import RUNS
from evalstand.results.summaries import run_list
from evalstand.site.choice import Stage
from evalstand.terminal.pages import page_lines


@command("evalstand history routing -n 5")
@click.argument("name", required=False)
@click.option("-n", "--limit", type=click.IntRange(min=1), default=20, metavar="N", help="How many Runs. [default: 20]")
def history(invocation: Invocation, name: str | None, limit: int) -> None:
    """List completed Runs, newest first: all of them, or those of one Experiment or Eval."""
    catalog = invocation.catalog()
    every = built_site(invocation, catalog, Stage.RUNS).document(RUNS)["runs"]
    listed, total = run_list(every, name, limit), run_list(every, name)["count"]
    invocation.warn(catalog.warnings())
    invocation.emit(listed)
    if hint := old_database_hint(invocation.project, catalog, invocation.command_line):
        invocation.say([hint, ""])
    if name is not None and every and not total:
        names = sorted({each for run in every for each in (run["name"], *run["by_eval"])})
        invocation.warn([f"No Run is of an Experiment or Eval {name!r}. {choices(name, names, 'names')}"])
    elif not invocation.as_json:
        invocation.say(page_lines(history_page(listed["runs"]), invocation.screen))
        invocation.say(["", f"{total - limit:,} older; -n {total} lists them all."] if total > limit else [])
