"""`evalstand show`: print or browse the current results, a Run, an Attempt or a custom page, from the site's JSON."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import click

from evalstand.base.errors import UsageError, choices
from evalstand.cli.common import PATH, Invocation, command, where_option
from evalstand.cli.site_options import SiteFlags, built_site, named_run, sample_options
from evalstand.record.catalog import Catalog
from evalstand.record.source_texts import SourceTexts
from evalstand.report import paths
from evalstand.report.blocks import Block, Heading
from evalstand.report.cases import cases_block, rows_of
from evalstand.report.changes import NOT_KEPT, change_blocks, run_name
from evalstand.report.filters import CaseFilter
from evalstand.report.pages.overview import overview_page
from evalstand.report.pages.run import run_page
from evalstand.results.attempts import as_shard, in_order
from evalstand.results.changes import changes_since_previous, with_diffs
from evalstand.results.documents import PageEntry, ResultShard, RunDetails, SampleSummary, SlicesByKey, attempt_in
from evalstand.results.facts import MOST_SLICES
from evalstand.results.sample import iso_time
from evalstand.site.build import Stage
from evalstand.site.reading import Site, run_of, whole_run
from evalstand.terminal.attempts import attempt_lines
from evalstand.terminal.pages import blocks_lines, page_lines

_ROWS_PER_TABLE = 10_000  # a table is in memory whole, to fit its columns


@command("evalstand show latest")
@click.argument("name", required=False, metavar="[RUN|@ATTEMPT]")
@sample_options
@click.option("--page", metavar="TITLE", help="Open a custom page or a note.")
@click.option("--by", multiple=True, metavar="KEY", help="Add the figures for each value of a metadata key.")
@click.option("--site", "folder", type=PATH, metavar="DIR", help="Read a built report, with no Record.")
@where_option
@click.option("--full", is_flag=True, help="Print whole inputs, outputs and traces.")
@click.option("--plain", is_flag=True, help="Print text, even on a terminal.")
def show(
    invocation: Invocation,
    name: str | None,
    page: str | None,
    by: tuple[str, ...],
    folder: Path | None,
    where: str,
    full: bool,
    plain: bool,
    **flags: Any,
) -> int:
    """Browse the current results, one Run with its cases, or one result. In a pipe it prints them.

    A RUN is an id, a unique prefix of one, `latest` or `previous`. After several Experiments, `latest` shows them all.
    """
    site_flags = SiteFlags(**flags)
    _refuse_conflicts(site_flags, name, page, folder)
    case_filter = CaseFilter(where)
    if case_filter and (name is None or name.startswith("@")):
        raise UsageError("--where chooses among the cases of a Run. Name one, as in: evalstand show latest --where ...")
    is_interactive = invocation.is_interactive and not (plain or by or full or case_filter)
    catalog = run_id = ordinal = None
    if folder:
        site = _site_in(folder)
        batch_ids = [run["batch_id"] for run in site.history()["runs"]] if name == "latest" else []
        if len(batch_ids) > 1 and batch_ids.count(batch_ids[0]) > 1 and not site_flags.experiments and not case_filter:
            name = None  # a built report has no page for only those Runs, and its overview has them all
        if name:
            run_id = site.find(run_of(name) if name.startswith("@") else name, *site_flags.experiments[:1])
    else:
        catalog = invocation.catalog()
        if name == "latest" and not site_flags.experiments and len(run_ids := _latest_batch(catalog)) > 1:
            if case_filter:
                raise UsageError("--where is for one Run, and the latest command made several. Add -e EXPERIMENT.")
            name, site_flags = None, replace(site_flags, runs=run_ids)
        if name:
            run_id = named_run(catalog, name, site_flags.experiments)
            site_flags = replace(site_flags, experiments=())  # they only said whose Run is meant
        needed = Stage.RUNS if name else Stage.SAMPLE
        if page is not None or site_flags.report:
            needed = Stage.CUSTOM
        site = _build(invocation, catalog, site_flags, needed, is_interactive=is_interactive)
    if name and run_id and name.startswith("@"):
        ordinal = site.find_attempt(name, run_id)
    page_entry = None if page is None else _page_named(site, page)

    if is_interactive:
        return _browse(invocation, site, catalog, run_id, ordinal, page_entry)
    printer = _SitePrinter(invocation, site, folder, by, full, case_filter)
    if run_id and ordinal is not None:
        printer.print_attempt(run_id, ordinal)
    elif run_id:
        printer.print_run(run_id, catalog)
    elif page_entry:
        printer.print_page(page_entry)
    else:
        printer.print_sample(with_custom_pages=site_flags.report is not None)
    return 0


def _latest_batch(catalog: Catalog) -> tuple[str, ...]:
    """Return the ids of the newest Batch's Runs."""
    published = catalog.published
    return tuple(run.id for run in published if run.header.batch_id == published[0].header.batch_id)


def _refuse_conflicts(flags: SiteFlags, name: str | None, page: str | None, folder: Path | None) -> None:
    """Raise UsageError if two arguments each choose what is shown."""
    choosing = {"--run": flags.runs, "--pool": flags.pool}
    if name is not None:
        _refuse_beside(repr(name), {**choosing, "--page": page})
    if folder:
        _refuse_beside("--site", {**choosing, "--report": flags.report, "-e": name is None and flags.experiments})


def _refuse_beside(given: str, others: dict[str, object]) -> None:
    for flag, value in others.items():
        if value:
            raise UsageError(f"Give either {given} or {flag}, not both.")


def _site_in(folder: Path) -> Site:
    """Return the built report that `--site` names."""
    if not all((folder / each).is_file() for each in (paths.CURRENT, paths.RUNS, paths.PAGES)):
        raise UsageError(
            f"{folder} is not a report: it has no {paths.PAGES}. Name a folder that `evalstand build` made."
        )
    return Site(folder)


def _build(invocation: Invocation, catalog: Catalog, flags: SiteFlags, needed: Stage, *, is_interactive: bool) -> Site:
    """Build no further than is needed, so that a fault in a custom report stops only a command that asks for it."""
    options = flags.resolve(invocation, catalog)
    if not is_interactive or needed == Stage.CUSTOM:
        return built_site(invocation, catalog, needed, options)
    try:
        return built_site(invocation, catalog, Stage.CUSTOM, options)  # the browser lists the custom pages if it can
    except UsageError as error:
        site = built_site(invocation, catalog, Stage.SAMPLE, options)
        invocation.warn([str(error)])
        return site


def _changes_of(catalog: Catalog, run_id: str) -> list[Block]:
    """Return what a Run changed since its previous Run, with the diffs. A first Run has nothing to say."""
    change = changes_since_previous(catalog.published, {run_id}).get(run_id)
    if change is None:
        return []
    previous = f"A is {run_name(change.previous.note, iso_time(change.previous.started_at))}, {change.previous.id}."
    changed = with_diffs(change.changed, SourceTexts(catalog.record))
    return [Heading("What changed since the previous Run", previous), *change_blocks(changed, hint=NOT_KEPT)]


def _page_named(site: Site, title: str) -> PageEntry:
    pages: list[PageEntry] = site.own_pages()
    for page in pages:
        if page["title"].casefold() == title.casefold():
            return page
    hint = choices(title, (page["title"] for page in pages), "custom pages and notes")
    raise UsageError(f"No page has the title {title!r}. {hint}")


def _browse(
    invocation: Invocation,
    site: Site,
    catalog: Catalog | None,
    run_id: str | None,
    ordinal: int | None,
    page: PageEntry | None,
) -> int:
    """Open the full-screen browser at a page, a Run or an Attempt, and return its exit code."""
    import asyncio

    from evalstand.results.compare import compare_runs
    from evalstand.terminal.interactive.browsing import Browser, page_view
    from evalstand.terminal.interactive.shell import Shell

    shell = Shell(has_colour=invocation.screen.has_colour)
    browser = Browser(
        shell, lambda: site, partial(compare_runs, catalog) if catalog else None, catalog.record if catalog else None
    )
    shell.keys["h"] = browser.history
    shell.views.append(browser.home(site.own_pages()))
    if page:
        shell.views.append(page_view(site.page(page["json"])))

    def open_run() -> None:
        if run_id:
            shell.views.extend(browser.run(run_id, ordinal))

    return asyncio.run(shell.run(open_run))


@dataclass(frozen=True)
class _SitePrinter:
    """Prints parts of a site as text, or as JSON."""

    invocation: Invocation
    site: Site
    named_folder: Path | None  # `--site`, which a next command will need too
    by: tuple[str, ...]
    full: bool
    case_filter: CaseFilter

    def print_sample(self, *, with_custom_pages: bool) -> None:
        current: SampleSummary = self.site.document(paths.CURRENT)
        experiments = current["experiments"]
        self._require_keys([slices for experiment in experiments for slices in experiment["slices"].values()])
        self.invocation.emit(current)
        if self.invocation.as_json:
            return
        self.invocation.say(page_lines(overview_page(current, self.by), self.invocation.screen))
        if with_custom_pages:
            for page in self.site.own_pages():
                if page["path"].startswith("pages/"):
                    self.invocation.say(["", *self._lines_of(page)])
        if experiments:
            self._suggest("The cases of a Run", experiments[0]["runs"][0])

    def print_page(self, page: PageEntry) -> None:
        """Print a custom page or a note, and then the pages of its section."""
        if self.invocation.as_json:
            self.invocation.emit(self.site.document(page["json"]))
            return
        below = [other for other in self.site.own_pages() if other["section"] == page["path"]]
        for each in [page, *below]:
            self.invocation.say([*self._lines_of(each), ""])

    def print_run(self, run_id: str, catalog: Catalog | None) -> None:
        """Print a Run's page with all its cases. They are read and printed in parts, since there may be millions."""
        invocation = self.invocation
        self.case_filter.require_fields(slot for shard in self.site.run(run_id)[1] for slot in in_order(shard))
        summary, shards = self._filtered_run(run_id)
        self._require_keys(list(summary["slices"].values()))
        if invocation.as_json:
            invocation.stdout.buffer.writelines(whole_run(summary, shards))
            invocation.stdout.buffer.write(b"\n")
            return
        rows = (row for shard in shards for row in rows_of(in_order(shard), summary))
        changes = _changes_of(catalog, run_id) if catalog else []
        first_locator = first_failure = ""
        count = 0
        for start in range(0, summary["expected"] or 1, _ROWS_PER_TABLE):
            block = cases_block(summary, list(islice(rows, _ROWS_PER_TABLE)))
            count += len(block.rows)
            if start == 0 and not self.case_filter:
                invocation.say(page_lines(run_page(summary, block, self.by, changes=changes), invocation.screen))
            elif block.rows:
                invocation.say(blocks_lines([block], invocation.screen))
            for row in block.rows:
                first_locator = first_locator or row.locator
                if row.is_failure:
                    first_failure = first_failure or row.locator
        if self.case_filter:
            invocation.say(["", f"The filter keeps {count:,} of the {summary['expected']:,} in {run_id}."])
        if self.full:
            self._print_every_attempt(run_id)
        elif first_locator:
            self._suggest("One case", first_failure or first_locator)

    def _filtered_run(self, run_id: str) -> tuple[RunDetails, Iterator[ResultShard]]:
        summary, shards = self.site.run(run_id)
        return summary, (as_shard(filter(self.case_filter.keeps, in_order(shard))) for shard in shards)

    def print_attempt(self, run_id: str, ordinal: int) -> None:
        result = attempt_in(self.site.slot(run_id, ordinal))
        assert result  # it was found by its locator
        self.invocation.emit(result)
        if not self.invocation.as_json:
            summary = self.site.summary(run_id)
            self.invocation.say(attempt_lines(result, summary, self.invocation.screen, full=self.full))

    def _print_every_attempt(self, run_id: str) -> None:
        screen = self.invocation.screen
        summary, shards = self._filtered_run(run_id)
        for shard in shards:
            for result in shard["results"]:
                rule = "-" * min(screen.columns, 80)
                self.invocation.say(["", rule, *attempt_lines(result, summary, screen, full=True)])

    def _lines_of(self, page: PageEntry) -> list[str]:
        return list(page_lines(self.site.page(page["json"]), self.invocation.screen))

    def _suggest(self, label: str, name: str) -> None:
        """Print the `show` command to type next."""
        site_words = ["--site", str(self.named_folder)] if self.named_folder else []
        self.invocation.say(["", f"{label}:  {self.invocation.command_line('show', name, *site_words)}"])

    def _require_keys(self, slices: list[SlicesByKey]) -> None:
        """Raise UsageError unless each key of `--by` is among the slices of some Eval."""
        known = sorted({key for by_key in slices for key in by_key})
        for key in self.by:
            if key not in known:
                raise UsageError(
                    f"--by {key!r}: no case has that metadata key, or it has over {MOST_SLICES} values. "
                    + choices(key, known, "keys")
                )
