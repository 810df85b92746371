"""`evalstand show`: the current results, a Run, an Attempt or a custom page, from the site's JSON."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import click

from evalstand.base.errors import UsageError, choices
from evalstand.cli.common import Invocation, command
from evalstand.cli.sample import built_site, choice_of, named_run, sample_options
from evalstand.record.catalog import Catalog
from evalstand.report import paths
from evalstand.report.cases import cases_block, in_order, rows_of
from evalstand.report.pages.overview import overview_page
from evalstand.report.pages.run import run_page
from evalstand.results.facts import MOST_SLICES
from evalstand.site.choice import Stage
from evalstand.site.reading import Site, run_of, whole_run
from evalstand.terminal.attempts import attempt_lines
from evalstand.terminal.pages import blocks_lines, page_lines

_ROWS_PER_TABLE = 10_000  # a table is in memory whole, to fit its columns


@command("evalstand show latest")
@click.argument("name", required=False, metavar="[RUN|@ATTEMPT]")
@sample_options
@click.option("--page", metavar="TITLE", help="A custom page or a note.")
@click.option("--by", multiple=True, metavar="KEY", help="Add the figures for each value of a metadata key.")
@click.option(
    "--site", "folder", type=click.Path(path_type=Path), metavar="DIR", help="Read a built report, with no Record."
)
@click.option("--full", is_flag=True, help="Print whole inputs, outputs and traces.")
@click.option("--plain", is_flag=True, help="Print text, even on a terminal.")
def show(invocation: Invocation, name: str | None, folder: Path | None, plain: bool, **given: Any) -> int:
    """Browse the current results, one Run with its cases, or one Attempt. In a pipe it prints them.

    A RUN is an id, a unique prefix of one, `latest` or `previous`.
    """
    page, by, full = given["page"], given["by"], given["full"]
    flags = {"--run": given["runs"], "--pool": given["pool"]}
    if name is not None:
        _refuse(repr(name), flags | {"--page": page})
    if folder:
        _refuse("--site", flags | {"--report": given["report"], "-e": name is None and given["experiments"]})
    is_interactive = invocation.is_interactive and not (plain or by or full)
    if folder:
        site, catalog = _published(folder), None
        run_id = name and site.find(run_of(name) if name.startswith("@") else name, *given["experiments"][:1])
    else:
        catalog = invocation.catalog()
        run_id = name and (
            catalog.find(run_of(name)).id if name.startswith("@") else named_run(catalog, name, given["experiments"])
        )
        site = _built(invocation, catalog, given, is_of_run=name is not None, is_interactive=is_interactive)
    ordinal = site.find_attempt(name, run_id) if name and run_id and name.startswith("@") else None
    if is_interactive:
        return _browse(invocation, site, catalog, run_id, ordinal, None if page is None else _page_named(site, page))
    if run_id and ordinal is not None:
        _show_attempt(invocation, site, run_id, ordinal, full)
    elif run_id:
        _show_run(invocation, site, run_id, by, full)
    elif page is not None:
        _show_page(invocation, site, _page_named(site, page))
    else:
        _show_sample(invocation, site, by, with_custom=bool(given["report"]))
    return 0


def _refuse(given: str, others: dict[str, Any]) -> None:
    for flag in (flag for flag, value in others.items() if value):
        raise UsageError(f"Give either {given} or {flag}, not both.")


def _published(folder: Path) -> Site:
    if not all((folder / each).is_file() for each in (paths.CURRENT, paths.RUNS, paths.PAGES)):
        raise UsageError(
            f"{folder} is not a report: it has no {paths.PAGES}. Name a folder that `evalstand build` made."
        )
    return Site(folder)


def _built(
    invocation: Invocation, catalog: Catalog, given: dict[str, Any], *, is_of_run: bool, is_interactive: bool
) -> Site:
    """No further than is needed, so that a fault in a custom report stops only what asks for that."""
    choice = choice_of(invocation, catalog, given | {"experiments": ()} if is_of_run else given)
    if given["page"] is not None or given["report"]:
        return built_site(invocation, catalog, Stage.CUSTOM, choice)
    if is_interactive:
        try:
            return built_site(invocation, catalog, Stage.CUSTOM, choice)
        except UsageError as error:
            site = built_site(invocation, catalog, Stage.SAMPLE, choice)
            invocation.warn([str(error)])
            return site
    return built_site(invocation, catalog, Stage.RUNS if is_of_run else Stage.SAMPLE, choice)


def _browse(
    invocation: Invocation,
    site: Site,
    catalog: Catalog | None,
    run_id: str | None,
    ordinal: int | None,
    page: Any | None,
) -> int:
    import asyncio

    from evalstand.results.compare import compare_runs
    from evalstand.terminal.interactive.browsing import Browser, page_view
    from evalstand.terminal.interactive.shell import Shell

    shell = Shell(has_colour=invocation.screen.has_colour)
    browser = Browser(shell, lambda: site, partial(compare_runs, catalog) if catalog else None)
    shell.keys["h"] = browser.history
    shell.views += [browser.home(site.own_pages()), *([page_view(site.page(page["json"]))] if page else [])]
    return asyncio.run(shell.run(lambda: shell.views.extend(browser.run(run_id, ordinal) if run_id else ())))


def _require_keys(by: tuple[str, ...], documents: list[Any]) -> None:
    known = sorted({key for each in documents for slices in each["slices"].values() for key in slices})
    for key in set(by) - set(known):
        raise UsageError(
            f"--by {key!r}: no case has that metadata key, or it has over {MOST_SLICES} values. "
            + choices(key, known, "keys")
        )


def _show_sample(invocation: Invocation, site: Site, by: tuple[str, ...], *, with_custom: bool) -> None:
    current = site.document(paths.CURRENT)
    _require_keys(by, current["experiments"])
    invocation.emit(current)
    if invocation.as_json:
        return
    invocation.say(page_lines(overview_page(current, by), invocation.screen))
    for each in site.own_pages() if with_custom else ():
        if each["path"].startswith("pages/"):
            invocation.say(["", *page_lines(site.page(each["json"]), invocation.screen)])
    for first in current["experiments"][:1]:
        invocation.say(["", f"The cases of a Run:  {_next_command(invocation, first['runs'][0])}"])


def _page_named(site: Site, title: str) -> Any:
    pages = site.own_pages()
    if (found := next((each for each in pages if each["title"].casefold() == title.casefold()), None)) is None:
        hint = choices(title, (each["title"] for each in pages), "custom pages and notes")
        raise UsageError(f"No page has the title {title!r}. {hint}")
    return found


def _show_page(invocation: Invocation, site: Site, found: Any) -> None:
    pages = site.own_pages()
    invocation.emit(site.document(found["json"]))
    for each in [] if invocation.as_json else [found, *(each for each in pages if each["section"] == found["path"])]:
        invocation.say([*page_lines(site.page(each["json"]), invocation.screen), ""])


def _show_run(invocation: Invocation, site: Site, run_id: str, by: tuple[str, ...], full: bool) -> None:
    summary, shards = site.run(run_id)
    _require_keys(by, [summary])
    if invocation.as_json:
        invocation.stdout.buffer.writelines(chain(whole_run(summary, shards), [b"\n"]))
        return
    rows = (row for shard in shards for row in rows_of(in_order(shard), summary))
    suggested: dict[bool, str] = {}  # the first failure's locator, and the first other one's
    for start in range(0, summary["expected"] or 1, _ROWS_PER_TABLE):
        block = cases_block(summary, [*islice(rows, _ROWS_PER_TABLE)])
        page = None if start else run_page(summary, block, by)
        invocation.say(page_lines(page, invocation.screen) if page else blocks_lines([block], invocation.screen))
        suggested = {row.is_failure: row.locator for row in reversed(block.rows) if row.locator} | suggested
    if full:
        results = (each for shard in site.run(run_id)[1] for each in shard["results"])
        invocation.say(_every_attempt(invocation, summary, results))
    elif suggested:
        invocation.say(["", f"One case:  {_next_command(invocation, suggested[max(suggested)])}"])


def _next_command(invocation: Invocation, name: str) -> str:
    folder = click.get_current_context().params["folder"]
    return invocation.command_line("show", name, *(["--site", str(folder)] if folder else []))


def _every_attempt(invocation: Invocation, summary: Any, results: Iterable[Any]) -> Iterator[str]:
    for result in results:
        yield from ["", "-" * min(invocation.screen.columns, 80)]
        yield from attempt_lines(result, summary, invocation.screen, full=True)


def _show_attempt(invocation: Invocation, site: Site, run_id: str, ordinal: int, full: bool) -> None:
    result = site.slot(run_id, ordinal)
    invocation.emit(result)
    if not invocation.as_json:
        invocation.say(attempt_lines(result, site.summary(run_id), invocation.screen, full=full))
