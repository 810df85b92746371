"""`evalstand view`, also `serve`: the report in a browser, kept up to date."""

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from evalstand.app.console import EXIT_INTERRUPTED
from evalstand.base.errors import UsageError
from evalstand.cli.build import build_and_tell
from evalstand.cli.common import Invocation, command
from evalstand.cli.sample import built_site, choice_of, named_run, sample_options, templates_option
from evalstand.record.catalog import Catalog
from evalstand.report import formatting as fmt
from evalstand.report import paths
from evalstand.site.choice import Choice, Stage
from evalstand.site.reading import Site, run_of


@command("evalstand view latest --open")
@click.argument("name", required=False, metavar="[RUN|@ATTEMPT]")
@sample_options
@templates_option
@click.option("--host", default="127.0.0.1", metavar="HOST", help="The address to listen on. [default: 127.0.0.1]")
@click.option(
    "-p",
    "--port",
    type=click.IntRange(0, 65535),
    default=8420,
    metavar="PORT",
    help="0 is any free one. [default: 8420]",
)
@click.option("--open/--no-open", "opens", default=False, help="Open a browser.")
@click.option("--out", type=click.Path(path_type=Path), metavar="DIR", help="Only build the report, into DIR.")
def view(
    invocation: Invocation, name: str | None, host: str, port: int, opens: bool, out: Path | None, **given: Any
) -> int:
    """Build the report, serve it, and rebuild it whenever the Record or the project changes.

    Cases of a run in another terminal appear as they finish. No page can start an eval.
    """
    if out:
        build_and_tell(invocation, given | {"runs": [*given["runs"], *filter(None, [name])]}, out)
        return 0
    from evalstand.server.rebuilding import Rebuilder
    from evalstand.server.serving import bind, is_local, serve

    catalog = invocation.catalog()
    choice = choice_of(invocation, catalog, given)
    page = _first_page(invocation, catalog, name, choice) if name else ""
    sockets = bind(host, port)
    if not is_local(sockets):
        invocation.warn([f"Whoever can reach {host!r} can read every input and output, with no password."])
    shown_host = {"0.0.0.0": "127.0.0.1", "::": "[::1]", "": "127.0.0.1"}.get(
        host, f"[{host}]" if ":" in host else host
    )
    address = f"http://{shown_host}:{sockets[0].getsockname()[1]}/{page}"
    rebuilder = Rebuilder(invocation.project, choice, _build_options(invocation, choice))

    def run_count() -> int:
        return int(Site(rebuilder.folder).document("api/health.json")["run_count"])

    def on_ready() -> None:
        invocation.warn(rebuilder.warnings)
        invocation.say([f"Serving {fmt.plural(run_count(), 'Run')} at {address}", "Ctrl-C stops it."])
        invocation.emit({"url": address, "run_count": run_count()})
        if opens:
            import webbrowser

            asyncio.get_running_loop().run_in_executor(None, webbrowser.open, address)

    def on_rebuilt() -> None:
        if rebuilder.problem:
            invocation.warn([f"The last good report is still served. {rebuilder.problem}"])
        else:
            invocation.say([f"Rebuilt, with {fmt.plural(run_count(), 'Run')}."])

    with suppress(KeyboardInterrupt):
        asyncio.run(serve(sockets, rebuilder, invocation.project.record, on_ready, on_rebuilt))
    return EXIT_INTERRUPTED  # nothing else ends it


def _first_page(invocation: Invocation, catalog: Catalog, name: str, choice: Choice) -> str:
    is_attempt = name.startswith("@")
    run_id = catalog.find(run_of(name)).id if is_attempt else named_run(catalog, name, choice.experiments)
    site = built_site(invocation, catalog, Stage.RUNS, choice)
    try:
        site.summary(run_id)
    except FileNotFoundError:
        raise UsageError(f"{name} is not among the Runs that --run and -e choose. Leave them out.") from None
    return paths.run_link(run_id, site.find_attempt(name, run_id) if is_attempt else None)


def _build_options(invocation: Invocation, choice: Choice) -> list[str]:
    project = invocation.project
    options = [f"--run={each}" for each in choice.run_ids] + [f"--experiment={each}" for each in choice.experiments]
    options += ["--pool"] * choice.pool + [f"--record={project.record}"] * invocation.names_record
    own = {"report": choice.report, "templates": choice.templates}
    return options + [f"--{name}={project.root / path}" for name, path in own.items() if path]
