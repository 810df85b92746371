"""The commands that make the HTML report: `build`, and `view`, which also serves it."""

from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

from evalstand.app.console import EXIT_INTERRUPTED
from evalstand.base.errors import UsageError
from evalstand.base.files import shown
from evalstand.cli.common import PATH, Invocation, command
from evalstand.cli.site_options import (
    SiteFlags,
    built_site,
    named_run,
    sample_options,
    scores_only_option,
    storage_options,
    templates_option,
    with_sources_option,
)
from evalstand.record.catalog import Catalog
from evalstand.report import formatting as fmt
from evalstand.report import paths
from evalstand.results.documents import Health
from evalstand.site.build import BuildOptions, SiteNotWritable, Stage
from evalstand.site.build import build as build_site
from evalstand.site.builder import Built
from evalstand.site.own_pages import noticing_slow_report
from evalstand.site.publishing import limit_warnings, megabytes, sizes_of
from evalstand.site.reading import Site

_LARGE_SHARDS_BYTES = 10**7


@command("evalstand build --out report --run latest")
@click.option("--out", type=PATH, metavar="DIR", help="Where to write it. [default: .evalstand/site]")
@click.option("--single-file", type=PATH, metavar="FILE", help="Write the whole report as one HTML file.")
@sample_options
@templates_option
@scores_only_option
@with_sources_option
@storage_options
@click.option("--explain", is_flag=True, help="Say which parts were rebuilt, and why.")
def build(invocation: Invocation, out: Path | None, single_file: Path | None, explain: bool, **flags: Any) -> None:
    """Build the report: a folder of HTML and JSON that opens from disk. Only what has changed is rebuilt."""
    _build_report(invocation, SiteFlags(**flags), out, single_file, explain=explain)


def _build_report(
    invocation: Invocation,
    flags: SiteFlags,
    out: Path | None,
    single_file: Path | None = None,
    *,
    explain: bool = False,
) -> None:
    """Build the report, and print what was done and where it opens."""
    project, catalog = invocation.project, invocation.catalog()
    options = flags.resolve(invocation, catalog)
    folder = project.site
    if single_file:
        from evalstand.site.single_file import require_writable, write_single_file

        require_writable(single_file)
        folder = options.working_folder(project)
    if out:
        folder = out.resolve()
    with noticing_slow_report(lambda message: invocation.warn([f"{message} Ctrl-C stops it."])):
        try:
            built = build_site(project, catalog, folder, options)
        except SiteNotWritable:
            if out or not single_file:
                raise
            folder = Path(click.get_current_context().with_resource(TemporaryDirectory(prefix="evalstand-")))
            built = build_site(project, catalog, folder, options)  # the file's own place may still be writable
    built.warnings += catalog.warnings() + _empty_report_warnings(invocation, catalog, options)
    sizes: dict[str, int] = {}
    if built.written and not single_file:
        sizes = sizes_of(folder)
        built.warnings += limit_warnings(sizes)
    invocation.warn(built.warnings)

    lines = []
    if explain:
        lines += [f"{name}: {reason}" for name, reason in built.reasons.items()]
        lines += [f"removed {path}" for path in built.removed]
    if single_file:
        invocation.warn(write_single_file(project, folder, single_file))
        size = single_file.stat().st_size
        invocation.warn(limit_warnings({shown(single_file): size}))
        lines.append(f"Wrote {shown(single_file)}, {megabytes(size)}.")
    else:
        lines += [_work_done(built, folder), *_compact_hint(sizes)]
    first_page = single_file or folder / paths.OVERVIEW
    invocation.say([*map(fmt.visible, lines), f"Open {first_page.resolve().as_uri()}"])
    invocation.emit({"out": str(single_file.absolute() if single_file else folder), **asdict(built)})


def _empty_report_warnings(invocation: Invocation, catalog: Catalog, options: BuildOptions) -> list[str]:
    if catalog.published or options.run_ids:
        return []
    return [f"No Run has completed yet, so the report is empty. Start with: {invocation.command_line('run')}"]


def _compact_hint(sizes: dict[str, int]) -> list[str]:
    """Mention `--compact` if the shards under `api/`, which it does without, are large."""
    shards = sum(size for path, size in sizes.items() if path.startswith("api/runs/") and "/results-" in path)
    if shards < _LARGE_SHARDS_BYTES:
        return []
    return [f"{megabytes(shards)} of it are the results again, under api/. --compact holds each text once."]


def _work_done(built: Built, folder: Path) -> str:
    if not built.reasons and not built.removed:
        return f"{shown(folder)} is up to date."
    removed = f", {len(built.removed):,} removed" if built.removed else ""
    return f"Built {shown(folder)}: {fmt.plural(len(built.written), 'file')} written{removed}."


@command("evalstand view latest --open")
@click.argument("name", required=False, metavar="[RUN|@ATTEMPT]")
@sample_options
@templates_option
@with_sources_option
@storage_options
@click.option("--host", default="127.0.0.1", metavar="HOST", help="The address to listen on. [default: 127.0.0.1]")
@click.option(
    "-p",
    "--port",
    type=click.IntRange(0, 65535),
    default=8420,
    metavar="PORT",
    help="The port to listen on; 0 is any free one. [default: 8420]",
)
@click.option("--open/--no-open", "opens", default=False, help="Open a browser.")
@click.option("--out", type=PATH, metavar="DIR", help="Only build the report, into DIR.")
def view(
    invocation: Invocation, name: str | None, host: str, port: int, opens: bool, out: Path | None, **flags: Any
) -> int:
    """Build the report, serve it, and rebuild it whenever the Record or the project changes.

    Cases of a run in another terminal appear as they finish. No page can start an eval.
    """
    site_flags = SiteFlags(**flags)
    if out:
        if name:
            site_flags = replace(site_flags, runs=(*site_flags.runs, name))
        _build_report(invocation, site_flags, out)
        return 0

    import asyncio

    from evalstand.app import build_process
    from evalstand.server import serving
    from evalstand.server.rebuilding import Rebuilder

    catalog = invocation.catalog()
    options = site_flags.resolve(invocation, catalog)
    for path in (site_flags.report, site_flags.templates):
        if path and not path.exists():  # a typing mistake, which no edit would fix
            raise UsageError(f"There is no {shown(path)}. Correct --report or --templates.")
    page = _first_page(invocation, catalog, name, options) if name else ""
    sockets = serving.bind(host, port)
    if not serving.is_local(sockets):
        invocation.warn([f"Whoever can reach {host!r} can read every input and output, with no password."])
    address = f"http://{_host_in_url(host)}:{sockets[0].getsockname()[1]}/{page}"
    rebuilder = Rebuilder(invocation.project, options, build_process.__name__)

    def run_count() -> int:
        health: Health = Site(rebuilder.folder).document("api/health.json")
        return health["run_count"]

    def warn_of_problem() -> None:
        has_pages = (rebuilder.folder / paths.OVERVIEW).is_file()
        served = "The last good report is still served." if has_pages else "There is no report to serve yet."
        invocation.warn([f"{served} {rebuilder.problem}"])

    def on_ready() -> None:
        invocation.warn(rebuilder.warnings + _empty_report_warnings(invocation, catalog, options))
        if rebuilder.problem:
            warn_of_problem()
        invocation.say([f"Serving {fmt.plural(run_count(), 'Run')} at {address}", "Ctrl-C stops it."])
        invocation.emit({"url": address, "run_count": run_count()})
        if opens:
            import webbrowser

            asyncio.get_running_loop().run_in_executor(None, webbrowser.open, address)

    def on_rebuilt() -> None:
        if rebuilder.problem:
            warn_of_problem()
        else:
            invocation.say([f"Rebuilt, with {fmt.plural(run_count(), 'Run')}."])

    with suppress(KeyboardInterrupt):
        asyncio.run(serving.serve(sockets, rebuilder, invocation.command_line("run", "--resume"), on_ready, on_rebuilt))
    return EXIT_INTERRUPTED  # nothing else ends it


serve = view  # the name that older scripts use


def _host_in_url(host: str) -> str:
    """Return the host at which a browser on this machine reaches a server that listens on `host`."""
    if host in ("0.0.0.0", ""):
        return "127.0.0.1"
    if host == "::":
        return "[::1]"
    return f"[{host}]" if ":" in host else host


def _first_page(invocation: Invocation, catalog: Catalog, name: str, options: BuildOptions) -> str:
    """Return the link to a Run or an Attempt, from the site's root."""
    run_id = named_run(catalog, name, options.experiments)
    site = built_site(invocation, catalog, Stage.RUNS, options)
    try:
        site.summary(run_id)
    except FileNotFoundError:
        raise UsageError(f"{name} is not among the Runs that --run and -e choose. Leave them out.") from None
    ordinal = site.find_attempt(name, run_id) if name.startswith("@") else None
    return paths.run_link(run_id, ordinal)
