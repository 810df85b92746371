"""The HTML: each page, and the scripts that hold its tables' rows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from evalstand.base.sources import digest
from evalstand.record.stored import StoredRun
from evalstand.report import paths
from evalstand.report.blocks import CaseRow, Cell, Page, ReportExecution, Sides
from evalstand.report.cases import cases_block, column_titles, row_of, rows_of
from evalstand.report.pages import compare
from evalstand.report.pages.about import about_page
from evalstand.report.pages.history import trends_page
from evalstand.report.pages.overview import overview_page
from evalstand.report.pages.run import run_page
from evalstand.report.pages.sides import comparisons_page, sides_page
from evalstand.report.projections import Document
from evalstand.report.ranking import standings
from evalstand.report.rows import csv_cell
from evalstand.report.side_by_side import Sheet, comparison_sheet, runs_of, sample_sheet, sheet_data, sides_block
from evalstand.results.json_data import json_bytes
from evalstand.site import resources
from evalstand.site.builder import content_named
from evalstand.site.rendering import Look, render_pages
from evalstand.site.scripts import csv_names, data_script, details_script, rows_script
from evalstand.site.targets.custom import CustomTargets
from evalstand.site.targets.runs import Files, joined

_FIRST_ROWS = 50
_MENU = {paths.OVERVIEW: "Overview", paths.COMPARISONS: "Compare", paths.HISTORY: "History"}
_NOTES_IN_MENU = 3  # About lists them all


class PageTargets:
    def __init__(self, custom: CustomTargets, templates: Path | None) -> None:
        self._custom, self._sample, self._runs = custom, custom.sample, custom.sample.runs
        self._document = self._runs.builder.document
        self._scripts: dict[str, list[Document]] = {}  # by Run, for each shard
        self._assets = {
            name: content_named(f"assets/{Path(name).stem}", Path(name).suffix, data)
            for name, data in resources.assets(templates).items()
        }
        self._notes = [
            Cell(each["title"], link=each["path"]) for each in custom.pages if each["path"].startswith("notes/")
        ]
        own = {
            each["path"]: each["title"]
            for each in custom.pages
            if each["path"].startswith("pages/") and not each["section"]
        }
        notes = {each.link or "": each.text for each in self._notes[:_NOTES_IN_MENU]}
        menu = _MENU | own | notes | {paths.ABOUT: "About"}
        self._look = Look({name: path for name, (path, _) in self._assets.items()}, menu, templates)
        self._templates = {"the templates": resources.templates_digest(templates)}
        self._shared = self._templates | {
            "the assets": joined(self._look.assets.values()),
            "the menu": digest(json_bytes(menu)),
        }

    def build(self) -> None:
        made, document = self._runs.made, self._document
        self._runs.builder.target("html: assets", {"the assets": self._shared["the assets"]}, self._assets.values)
        for run in self._runs.runs:
            self._build_scripts(run)
        for key, run_ids in self._sample.comparisons.items():
            inputs = {"its data": self._sample.of_comparisons([key]), "its cases": self._of_scripts(run_ids)}
            self._target(f"compare {key}", inputs, partial(self._compare_files, key))
        for run in self._runs.runs:
            inputs = {"its data": made[paths.run_json(run.id)], "its cases": self._of_scripts([run.id])}
            inputs["the previous Run"] = self._sample.of_comparisons([*self._sample.previous.get(run.id, {}).values()])
            self._page(run.id, inputs, partial(self._run_page, run.id))
        for name, experiments in standings(self._sample.experiments).items():
            if len(labels := [each["label"] for each in experiments]) > 1:
                inputs = {"its Experiments": joined(self._sample.subjects[label].digest for label in labels)}
                inputs["its cases"] = self._of_scripts([run for each in experiments for run in each["runs"]])
                self._target(f"cases of {name}", inputs, partial(self._sides_files, name, labels))
        for each in self._custom.pages:
            self._page(each["path"], {"its data": made[each["json"]]}, partial(self._runs.site.page, each["json"]))
        current = {"its data": made[paths.CURRENT]}
        self._page(
            "about",
            current | {"the notes": made[paths.PAGES]},
            lambda: about_page(document(paths.CURRENT), self._notes),
        )
        self._page("comparisons", current, lambda: comparisons_page(document(paths.CURRENT)))
        self._page("history", {"its data": made[paths.RUNS]}, lambda: trends_page(document(paths.RUNS)["runs"]))
        self._page("overview", current, lambda: overview_page(document(paths.CURRENT)))

    def _target(self, name: str, inputs: dict[str, str], make: Callable[[], Files]) -> None:
        self._runs.target(f"html: {name}", self._shared | inputs, make)

    def _page(self, name: str, inputs: dict[str, str], make: Callable[[], Page]) -> None:
        self._target(name, inputs, lambda: self._rendered(make()))

    def _rendered(self, page: Page) -> Files:
        return render_pages(ReportExecution(pages=[page]), self._look)

    def _of_scripts(self, run_ids: list[str]) -> str:
        return joined(path for run_id in run_ids for each in self._scripts[run_id] for path in each.values())

    def _build_scripts(self, run: StoredRun) -> None:
        def make(number: int, path: str) -> Files:
            shard, summary = self._document(path), self._runs.summary(run.id)
            yield content_named(f"runs/{run.id}/details-{number}", ".js", details_script(shard, summary, origins))
            yield content_named(f"runs/{run.id}/rows-{number}", ".js", rows_script(shard, summary))

        self._scripts[run.id] = []
        origins = [each for each in (run.seal.origins if run.seal else ()) if each in self._runs.shards]
        for number, path in enumerate(self._runs.shards[run.id], 1):
            inputs = {"its results": self._runs.made[path], "its Run": self._runs.made[paths.run_json(run.id)]}
            inputs |= {"the Runs that it refers to": joined(origins)} if origins else {}
            details, rows = self._runs.target(
                f"html: {run.id} cases {number}", self._templates | inputs, partial(make, number, path)
            )
            self._scripts[run.id].append({"rows": rows, "details": details, "json": path})

    def _placed_scripts(self, run: Document) -> list[Document]:
        return [
            each | {"start": start} for each, start in zip(self._scripts[run["id"]], run["shard_starts"], strict=True)
        ]

    def _run_page(self, run_id: str) -> Page:
        run = self._runs.summary(run_id)
        first = self._runs.site.shard(run["shards"][0])[: _FIRST_ROWS + run["repeat_n"]] if run["shards"] else []
        since = {name: self._sample.since_previous(run_id, name) for name in run["by_eval"]}
        cases = cases_block(run, rows_of(first, run)[:_FIRST_ROWS], self._placed_scripts(run))
        download = {"name": f"{run_id}.csv", "head": [*map(csv_cell, csv_names(run))]}
        return run_page(run, replace(cases, csv=download), since=since)

    def _compare_files(self, key: str) -> Files:
        comparison = self._sample.comparison(key)
        script, block = self._sides(
            comparison_sheet(comparison, compare.column_titles(comparison)), paths.comparison_link(key)
        )
        yield from [script] if block.filters else []
        yield from self._rendered(compare.compare_site_page(comparison, key, block))

    def _sides_files(self, eval_name: str, labels: list[str]) -> Files:
        sides = {label: self._sample.side(self._sample.subjects[label]).evals[eval_name] for label in labels}
        script, block = self._sides(sample_sheet(eval_name, sides), paths.sides_link(eval_name))
        yield script
        yield from self._rendered(sides_page(eval_name, block))

    def _sides(self, sheet: Sheet, page: str) -> tuple[tuple[str, bytes], Sides]:
        runs = {}
        for run in map(self._runs.summary, runs_of(sheet)):
            runs[run["id"]] = {
                "page": paths.run_link(run["id"]),
                "columns": column_titles(run),
                "scripts": self._placed_scripts(run),
            }
        script = content_named(page.removesuffix(".html"), ".js", data_script(sheet_data(sheet, runs)))
        return script, sides_block(sheet, self._row_at, script[0], shows_texts=not self._runs.scores_only)

    def _row_at(self, run_id: str, ordinal: int) -> CaseRow:
        return row_of(self._runs.site.slot(run_id, ordinal), self._runs.summary(run_id), [])
