"""Making the site's pages from its JSON. Each method of `HtmlFiles` makes one kind of target."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from evalstand.report import paths
from evalstand.report.blocks import CaseRow, Cell, CsvDownload, Heading, Labelling, Page, ShardScripts, Sides, Text
from evalstand.report.cases import cases_block, column_titles, row_of, rows_of
from evalstand.report.pages import compare
from evalstand.report.pages.compare import comparisons_page, sides_page
from evalstand.report.pages.history import trends_page, two_runs_page
from evalstand.report.pages.overview import about_page, overview_page
from evalstand.report.pages.run import run_page
from evalstand.report.rows import csv_cell
from evalstand.report.side_by_side import (
    CaseGrid,
    comparison_grid,
    empty_comparison_block,
    grid_data,
    sample_grid,
    sides_block,
)
from evalstand.results.documents import BriefComparison, PageEntry, SampleSummary
from evalstand.results.sample import Sample
from evalstand.site.builder import Files, SiteFile, content_named
from evalstand.site.case_values import value_scripts
from evalstand.site.json_files import EvalSource, JsonFiles, Predecessors
from evalstand.site.labelling import label_queue
from evalstand.site.reading import Site, has_cases
from evalstand.site.rendering import Look, assets, render_page
from evalstand.site.scripts import csv_names, data_script, labels_script

_FIRST_ROWS = 50  # that a Run's page has before its scripts have loaded
_MENU = {paths.OVERVIEW: "Overview", paths.COMPARISONS: "Compare", paths.HISTORY: "History"}
_NOTES_IN_MENU = 3  # About lists them all


class HtmlFiles:
    """Makes pages.

    `scripts_of` says where a Run's cases are. `own_pages` are the project's notes and custom pages, for the menu.
    """

    def __init__(
        self,
        json: JsonFiles,
        site: Site,
        scripts_of: Callable[[str], list[ShardScripts]],
        own_pages: list[PageEntry],
        templates: Path | None,
        *,
        scores_only: bool,
    ) -> None:
        self._json, self._site, self._scores_only = json, site, scores_only
        self._assets = {
            name: content_named(f"assets/{Path(name).stem}", Path(name).suffix, data)
            for name, data in assets(templates).items()
        }
        self._notes = [page for page in own_pages if page["path"].startswith("notes/")]
        custom = [page for page in own_pages if page["path"].startswith("pages/") and not page["section"]]
        own_menu = {page["path"]: page["title"] for page in (*custom, *self._notes[:_NOTES_IN_MENU])}
        menu = _MENU | ({} if scores_only else {paths.LABELLING: "Label"}) | own_menu | {paths.ABOUT: "About"}
        self.look = Look({name: file.path for name, file in self._assets.items()}, menu, templates)
        self._scripts_of = scripts_of

    @cached_property
    def _current(self) -> SampleSummary:
        return self._site.current()

    def assets(self) -> Files:
        return self._assets.values()

    def run(self, run_id: str, predecessors: Predecessors) -> Files:
        """Make a Run's page."""
        run = self._site.summary(run_id)
        since = {name: self._json.since_previous(predecessors, run_id, name) for name in run["by_eval"]}
        if not has_cases(run):
            page = run_page(run, None, since=since)
            note = f"This report keeps only this Run's figures. For its cases, run: evalstand show {run_id}"
            return self._rendered(replace(page, blocks=[*page.blocks, Heading("Cases"), Text(note, "note")]))
        # With the rest of the last case's repeats, since its rows say how many of them pass.
        count = min(_FIRST_ROWS + run["repeat_n"], run["expected"])
        first = [self._site.slot(run_id, ordinal) for ordinal in range(count)]
        cases = cases_block(run, rows_of(first, run)[:_FIRST_ROWS], self._scripts_of(run_id))
        download = CsvDownload(name=f"{run_id}.csv", head=list(map(csv_cell, csv_names(run))))
        return self._rendered(
            run_page(run, replace(cases, csv=download, labels=self._labels_path(run_id)), since=since)
        )

    def comparison(self, key: str, corrected: Mapping[str, BriefComparison]) -> Files:
        comparison = self._json.read_comparison(key)
        grid = comparison_grid(comparison, compare.column_titles(comparison))
        script = self._grid_script(grid, paths.comparison_link(key))
        if grid.lines:
            yield script
        yield from self._rendered(compare.compare_site_page(comparison, key, self._grid_block(grid, script), corrected))

    def side_by_side(self, eval_name: str, sources: Mapping[str, EvalSource]) -> Files:
        """Make the page of one Eval's cases under several Experiments. `sources` is by the Experiment's label."""
        samples = {label: source.read() for label, source in sources.items()}
        grid = sample_grid(eval_name, samples, with_outputs=not self._scores_only)
        script = self._grid_script(grid, paths.sides_link(eval_name))
        yield script
        yield from self._rendered(sides_page(eval_name, self._grid_block(grid, script)))

    def label_queue(self, eval_name: str, sources: Sequence[EvalSource]) -> Files:
        """Make the script of one Eval's outputs to label, under some Experiments."""
        queue = label_queue([source.read() for source in sources], self._scripts_of)
        return [content_named(f"label/{paths.key_of(eval_name)}", ".js", data_script(queue))]

    def labelling(self, scripts: Sequence[str]) -> Files:
        block = Labelling(scripts) if scripts else Text("There are no current outputs to label. Run: evalstand run")
        return self._rendered(Page("Label outputs", [block], path=paths.LABELLING))

    def custom_page(self, json_path: str) -> Files:
        return self._rendered(self._site.page(json_path))

    def about(self) -> Files:
        notes = [Cell(note["title"], link=note["path"]) for note in self._notes]
        return self._rendered(about_page(self._current, notes))

    def comparisons(self) -> Files:
        return self._rendered(comparisons_page(self._current))

    def history(self) -> Files:
        return self._rendered(trends_page(self._site.history()["runs"], self._site.document(paths.CHANGES)))

    def values(self, read: Callable[[], Sample], secret: str) -> Files:
        """Make what the browser needs to compare a Run with any other."""
        sample = read()
        return value_scripts(sample, self._rows_of(sample.runs[0].id), secret)

    def two_runs(self, scripts: Mapping[str, str], built: list[str]) -> Files:
        cases = empty_comparison_block(shows_texts=not self._scores_only)
        return self._rendered(two_runs_page(self._site.history()["runs"], scripts, cases, built))

    def overview(self) -> Files:
        return self._rendered(overview_page(self._current))

    def labels(self, run_id: str) -> list[SiteFile]:
        """Make the script of people's labels of a Run's results, if it has any."""
        run = self._site.summary(run_id)
        return [content_named(f"runs/{run_id}/labels", ".js", labels_script(run))] if run["labels"] else []

    def _labels_path(self, run_id: str) -> str:
        return next((file.path for file in self.labels(run_id)), "")

    def _rendered(self, page: Page) -> Files:
        return [SiteFile(page.path, render_page(page, self.look))]

    def _rows_of(self, run_id: str) -> dict[str, object]:
        """Say how static/sides.js loads a Run's rows."""
        columns = column_titles(self._site.summary(run_id))
        return {
            "page": paths.run_link(run_id),
            "columns": columns,
            "scripts": self._scripts_of(run_id),
            "labels": self._labels_path(run_id),
        }

    def _grid_script(self, grid: CaseGrid, page_path: str) -> SiteFile:
        runs = {run_id: self._rows_of(run_id) for run_id in grid.run_ids()}
        return content_named(page_path.removesuffix(".html"), ".js", data_script(grid_data(grid, runs)))

    def _grid_block(self, grid: CaseGrid, script: SiteFile) -> Sides:
        def row_at(run_id: str, ordinal: int) -> CaseRow:
            run = self._site.summary(run_id)
            if not has_cases(run):
                return CaseRow(ordinal, case="", eval="", status="", marks="", is_failure=False)
            return row_of(self._site.slot(run_id, ordinal), run, [])

        has_texts = not self._scores_only and any(map(self._scripts_of, grid.run_ids()))
        return sides_block(grid, row_at, script.path, shows_texts=has_texts)
