"""The interactive views of a built site: its Experiments, a Run's cases, past Runs, and comparisons."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from evalstand.base.errors import UsageError
from evalstand.record.source_texts import SourceTexts
from evalstand.report import formatting as fmt
from evalstand.report import paths
from evalstand.report.blocks import Cell, Column, Notice, Page, Table, Text
from evalstand.report.cases import ROW_TEXT, column_titles, text_of
from evalstand.report.changes import NOT_INCLUDED, NOT_KEPT, run_name
from evalstand.report.headlines import headline_cell, result_sentence
from evalstand.report.pages.compare import compare_page
from evalstand.report.pages.overview import Standing, contests_in, overview_page, standings_in
from evalstand.report.pages.run import run_page
from evalstand.report.tables import (
    total_cost_text,
    uncached_cost_text,
    verdict_cell,
)
from evalstand.results.changes import with_diffs
from evalstand.results.documents import (
    CaseTexts,
    Comparison,
    CurrentExperiment,
    FullFigures,
    PageEntry,
    Place,
    RankedEval,
    RunFile,
    RunList,
    RunSummary,
    SampleSummary,
    Stretch,
    attempt_in,
)
from evalstand.results.history import previous_summary
from evalstand.site.reading import Site
from evalstand.terminal.interactive.cases import CaseEntry, CasesView, CaseView, OpenedCase
from evalstand.terminal.interactive.shell import MARGIN, ListContent, ListView, Shell, TextView, View
from evalstand.terminal.pages import blocks_lines, fit_table, page_lines
from evalstand.terminal.text import Screen, cut, line, wrapped

_ROWS_PER_STEP = 250  # that are loaded between two chances for a key
_CHANGED_CASES = 200  # of each kind, that a comparison lists for each Eval


def page_view(page: Page) -> TextView:
    return TextView(partial(page_lines, page))


class Browser:
    """Open the views of a site in a Shell.

    `site` gives an up-to-date Site. `compare` compares any two Runs by their ids. It and `record`, beside which the
    text of sources is kept, are None where there is no Record.
    """

    def __init__(
        self,
        shell: Shell,
        site: Callable[[], Site],
        compare: Callable[[str, str], Comparison] | None,
        record: Path | None,
    ) -> None:
        self._record = record
        self._shell = shell
        self._site = site
        self._compare = compare

    def home(self, own_pages: Sequence[PageEntry]) -> View:
        """Return the first view: a row for each Eval of each Experiment, and then the project's own pages."""
        site = self._site()
        current: SampleSummary = site.document(paths.CURRENT)
        home = _HomeList(current, own_pages)

        def enter(index: int) -> None:
            if index < len(home.rows):
                self._shell.views.append(self._eval_cases(site, home.rows[index]))
            else:
                self._shell.open(lambda: page_view(site.page(own_pages[index - len(home.rows)]["json"])))

        def compare(index: int) -> None:
            if index < len(home.rows):
                standing = home.rows[index]
                self.compare_with_previous(standing.main_run, standing.eval_name)

        def show_figures(index: int) -> None:
            self._shell.views.append(page_view(home.overview))

        actions = {"enter": enter, "c": compare, "s": show_figures}
        return ListView(home.content, actions, "enter open  s figures  c compare  h history")

    # Tables of cases

    def run(self, run_id: str, ordinal: int | None = None) -> list[View]:
        """Return the view of a Run's cases, and to go on top of it that of one case if its ordinal is given."""
        site = self._site()
        run: RunFile = site.summary(run_id)
        evals = list(run["by_eval"].values())
        cancelled = "" if run["is_comparable"] else ", cancelled"
        title = f"{run['name']} ({run_id}{cancelled})"
        lead = result_sentence(title, evals[0]) if len(evals) == 1 else f"{title} has {len(evals)} Evals."
        view = self._cases_view(site, lead, run, total_cost_text(run))
        view.reset(column_titles(run), shows_eval=len(evals) > 1)
        view.actions["s"] = lambda entry: self._shell.views.append(page_view(run_page(run, None)))
        self._shell.step_through(_load_rows(view, site, [(run_id, 0, run["expected"])]))
        if ordinal is None:
            return [view]
        view.go_to(ordinal)
        slot = site.slot(run_id, ordinal)
        entry = CaseEntry(  # its row may not be loaded for a while
            order=ordinal,
            run_id=run_id,
            ordinal=ordinal,
            case_id=slot["case_id"] or "",
            eval=slot["eval"],
            status=slot["status"],
        )
        return [view, CaseView(view, entry)]

    def _eval_cases(self, site: Site, standing: Standing) -> CasesView:
        """Return the view of one Experiment's cases of one Eval, which may come from several Runs."""
        figures, stretches = standing.figures, _stretches_of(site, standing)
        lead = result_sentence(standing.title, figures)
        if figures["stale"]:
            lead += f" It is stale, since {fmt.some(figures['stale_because'], 3)} changed."

        def newest_run_figures() -> View:
            return page_view(run_page(site.summary(standing.main_run), None))

        view = self._cases_view(site, lead, figures, uncached_cost_text(figures))
        view.reset(figures["columns"], shows_eval=False)
        view.actions["s"] = lambda entry: self._shell.open(newest_run_figures)
        self._shell.step_through(_load_rows(view, site, stretches))
        return view

    def _cases_view(self, site: Site, lead: str, figures: FullFigures, cost: str) -> CasesView:
        """Return an empty table of cases, with a sentence above it and the totals below."""

        def compare(entry: CaseEntry | None) -> None:
            if entry:
                self.compare_with_previous(entry.run_id, entry.eval)

        totals = f"{fmt.counts_text(figures['counts'])} · cost {cost}"
        view = CasesView(
            read=lambda entry: OpenedCase(site.slot(entry.run_id, entry.ordinal), site.summary(entry.run_id)),
            head=lambda screen: wrapped(lead, screen, style="bold"),
            foot=lambda screen: wrapped(totals, screen),
            more_hints="c compare  h history",
        )
        view.actions["c"] = compare
        return view

    # Comparisons

    def compare_with_previous(self, run_id: str, eval_name: str) -> None:
        """Open the comparison of one Eval of a Run with the Run before it."""

        def make() -> View:
            site = self._site()
            return self._comparison_view(site, _previous_run(site, run_id, eval_name)["id"], run_id, eval_name)

        self._shell.open(make)

    def _comparison_view(self, site: Site, a: str, b: str, eval_name: str | None = None) -> View:
        """Compare two Runs, on one Eval or on all. The site has some comparisons, and the Record can give any."""
        try:
            comparison: Comparison = site.document(paths.comparison_json(paths.comparison_key(a, b)))
        except FileNotFoundError:
            if self._compare is None:
                raise UsageError("This report holds no comparison of those two, and there is no Record here.") from None
            comparison = self._compare(a, b)
        narrowed = comparison.copy()
        narrowed["by_eval"] = {name: each for name, each in comparison["by_eval"].items() if eval_name in (None, name)}
        if not narrowed["by_eval"]:
            raise UsageError("Those two Runs share no Eval.")
        if self._record:
            narrowed["changed"] = with_diffs(narrowed["changed"], SourceTexts(self._record))
        hint = NOT_KEPT if self._record else NOT_INCLUDED
        return page_view(compare_page(narrowed, _changed_texts(site, narrowed), _CHANGED_CASES, hint))

    # Past Runs

    def history(self) -> None:
        """Open the list of past Runs."""
        self._shell.open(self._history_view)

    def _history_view(self) -> View:
        """Return a row for each Eval of each Run. One can be marked, to compare it with another."""
        site = self._site()
        changes = _changes(site)
        rows = [_PastEval(run, name, changes.get(run["id"], [])) for run in _past_runs(site) for name in run["by_eval"]]
        if not rows:
            raise UsageError("No Run has completed yet.")

        def enter(index: int) -> None:
            self._shell.views.extend(self.run(rows[index].run["id"]))

        def tick(index: int) -> None:
            view.ticked = None if view.ticked == index else index
            if view.ticked is not None:
                self._shell.message = "Marked. Move to another Run, and press c."

        def compare(index: int) -> None:
            if view.ticked is None or rows[view.ticked].run is rows[index].run:
                self.compare_with_previous(rows[index].run["id"], rows[index].eval_name)
            else:
                newer, older = rows[min(index, view.ticked)].run, rows[max(index, view.ticked)].run
                self._shell.open(lambda: self._comparison_view(site, older["id"], newer["id"]))

        def close(index: int) -> None:
            self._shell.views.pop()

        actions = {"enter": enter, " ": tick, "c": compare, "h": close}
        view = ListView(partial(_history_content, rows), actions, "enter open  space mark  c compare")
        return view


# What the lists show


class _HomeList:
    """The Overview as a list: contested Evals first, each in the order of rank, and stale results last."""

    def __init__(self, current: SampleSummary, own_pages: Sequence[PageEntry]) -> None:
        self.overview = overview_page(current)
        self._own_pages = own_pages
        self._contested = {contest.eval_name for contest in contests_in(current)}
        self.rows = sorted(standings_in(current), key=self._order)

    def _order(self, standing: Standing) -> tuple[bool, bool, str, int]:
        figures = standing.figures
        return figures["stale"], standing.eval_name not in self._contested, standing.eval_name, figures["rank"] or 0

    def content(self, screen: Screen) -> ListContent:
        """Return the rows and the pages, under the Overview's first sentence and its Coverage box."""
        columns = [
            Column("Eval"),
            Column("#", "rank"),
            Column("Experiment"),
            Column("Result (95%)", "number"),
            Column("Against the leader", "word"),
            Column("Cases", "word", is_optional=True),
        ]
        table = fit_table(Table(columns, map(self._cells, self.rows)), screen)
        opening = [block for block in self.overview.blocks[:2] if isinstance(block, Text | Notice)]
        head = [screen.styled(self.overview.title, "bold"), *filter(None, blocks_lines(opening, screen)), ""]
        if self.rows:
            head.append(MARGIN + table.head)
        items = list(table.rows)
        for page in self._own_pages:
            indent = "  " if page["section"] else ""  # a member of a family of pages
            items.append([cut(f"{indent}Page: {line(page['title'])}", screen.columns)])
        return ListContent(head, items)

    def _cells(self, standing: Standing) -> list[Cell | str]:
        """Return a row. Only a current result in a contest has a rank and a leader."""
        figures = standing.figures
        rank, against = "", ""
        if figures["stale"]:
            against = "stale"
        elif standing.eval_name in self._contested:
            rank, against = str(figures["rank"]), _against_leader(figures)
        counts = fmt.counts_text(figures["counts"])
        return [standing.eval_name, rank, standing.label, headline_cell(figures), against, counts]


def _against_leader(figures: RankedEval) -> str:
    is_leader = figures["rank"] == 1 and not figures["against_leader"]  # one that is level with it also ranks first
    return "leader" if is_leader else verdict_cell(figures["against_leader"]).text


@dataclass(frozen=True)
class _PastEval:
    """One Eval of a past Run: a row of the history."""

    run: RunSummary
    eval_name: str
    changed: list[str]  # since the previous Run

    def cells(self) -> list[Cell | str]:
        """Return its row, in the order of the columns of `_history_content`."""
        run, figures = self.run, self.run["by_eval"][self.eval_name]
        return [
            run_name(run.get("note"), run["started_at"]),
            run["id"],
            fmt.title(run["name"], self.eval_name),
            headline_cell(figures),
            fmt.some(self.changed, 2),
            fmt.commit(run["git_sha"], run["git_dirty"]),
            fmt.counts_text(figures["counts"]),
        ]


def _history_content(rows: Sequence[_PastEval], screen: Screen) -> ListContent:
    """Fit the history to the screen."""
    columns = [
        Column("Run (UTC)"),
        Column("Id", "id"),
        Column("Name"),
        Column("Result (95%)", "number"),
        Column("What changed", is_optional=True),
        Column("Commit", "word", is_optional=True),
        Column("Cases", "word", is_optional=True),
    ]
    table = fit_table(Table(columns, [row.cells() for row in rows]), screen)
    return ListContent(head=[screen.styled("History", "bold"), MARGIN + table.head], items=table.rows)


# Reading the site


def _changes(site: Site) -> dict[str, list[str]]:
    """Return what each Run changed since its previous Run, by id. An earlier release's site does not say."""
    try:
        return dict(site.document(paths.CHANGES))
    except FileNotFoundError:
        return {}


def _past_runs(site: Site) -> list[RunSummary]:
    """Return every completed Run, newest first."""
    history: RunList = site.document(paths.RUNS)
    return history["runs"]


def _previous_run(site: Site, run_id: str, eval_name: str) -> RunSummary:
    """Return the Run that one Eval of a Run is compared with, or raise UsageError if there is none."""
    runs = _past_runs(site)
    ids = [run["id"] for run in runs]
    if run_id not in ids:
        raise UsageError(f"{run_id} was cancelled or has not finished, so it cannot be compared.")
    this, *earlier = runs[ids.index(run_id) :]
    if previous := previous_summary(this, earlier, eval_name):
        return previous
    raise UsageError(f"{fmt.title(this['name'], eval_name)} has no earlier Run to compare with.")


def _stretches_of(site: Site, standing: Standing) -> list[Stretch]:
    """Return where an Experiment's slots of one Eval lie among the slots of its Runs."""
    experiment = standing.experiment
    if "id" not in experiment:
        document: CurrentExperiment = site.document(paths.experiment_json(experiment["name"]))
        return document["members"][standing.eval_name]
    # A named Run has its Evals' slots one Eval after another.
    start = 0
    for eval_name, figures in experiment["by_eval"].items():
        if eval_name == standing.eval_name:
            break
        start += figures["expected"]
    return [(experiment["id"], start, standing.figures["expected"])]


def _load_rows(view: CasesView, site: Site, stretches: Sequence[Stretch]) -> Iterator[None]:
    """Add slots to a table, pausing every so often so that the first rows can be used while the rest load."""
    view.is_loading = True
    order = 0
    for run_id, start, count in stretches:
        for ordinal in range(start, start + count):
            view.add(site.slot(run_id, ordinal), site.summary(run_id), order)
            order += 1
            if order % _ROWS_PER_STEP == 0:
                yield
    view.is_loading = False


def _changed_texts(site: Site, comparison: Comparison) -> dict[str, CaseTexts]:
    """Read the texts of both sides of the cases that a comparison's page lists, by locator."""
    places: list[Place] = []
    for compared in comparison["by_eval"].values():
        for case in compared["broken_cases"][:_CHANGED_CASES] + compared["fixed_cases"][:_CHANGED_CASES]:
            places += [place for place in (case["a_place"], case["b_place"]) if place]
    texts: dict[str, CaseTexts] = {}
    for run_id, ordinal in sorted(places):  # so that each shard is read once
        if result := attempt_in(site.slot(run_id, ordinal)):
            texts[result["locator"]] = {
                "input": text_of(result, "input")[:ROW_TEXT],
                "expected": text_of(result, "expected")[:ROW_TEXT],
                "output": text_of(result, "output")[:ROW_TEXT],
            }
    return texts
