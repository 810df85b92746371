"""The views of a built site: its Experiments, a Run's cases, past Runs and comparisons."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from evalstand.base.errors import UsageError
from evalstand.report import formatting as fmt
from evalstand.report import paths
from evalstand.report.blocks import Cell, Column, Notice, Page, Table, Text
from evalstand.report.cases import ROW_TEXT, column_titles, text_of
from evalstand.report.pages.compare import compare_page
from evalstand.report.pages.overview import overview_page, title_of
from evalstand.report.pages.run import run_page
from evalstand.report.projections import Document
from evalstand.report.ranking import standings
from evalstand.report.tables import cost_of, has_verdicts, mean_cell, rate_cell, result_phrase, verdict_cell
from evalstand.site.reading import Site
from evalstand.terminal.interactive.cases import CasesView, CaseView, Entry
from evalstand.terminal.interactive.shell import Shell, View
from evalstand.terminal.interactive.views import ListView, TextView
from evalstand.terminal.pages import blocks_lines, page_lines
from evalstand.terminal.tables import table_rows
from evalstand.terminal.text import Screen, cut, line, wrapped

_ROWS_PER_STEP = 250
_CHANGED_CASES = 200


def page_view(page: Page) -> TextView:
    return TextView(partial(page_lines, page))


class Browser:
    """`site` gives an up-to-date Site. `compare` pairs any two Runs, where there is a Record."""

    def __init__(self, shell: Shell, site: Callable[[], Site], compare: Callable[[str, str], Document] | None) -> None:
        self._shell, self._site, self._compare = shell, site, compare

    def home(self, own_pages: Sequence[Document]) -> View:
        site = self._site()
        current = site.document(paths.CURRENT)
        overview = overview_page(current)
        rows = [(each, name, figures) for each in current["experiments"] for name, figures in each["by_eval"].items()]
        contested = {name for name, ranked in standings(current["experiments"]).items() if len(ranked) > 1}
        rows.sort(key=lambda row: (row[2]["stale"], row[1] not in contested, row[1], row[2]["rank"] or 0))

        def make(screen: Screen) -> tuple[list[str], list[list[str]]]:
            opening = [block for block in overview.blocks[:2] if isinstance(block, Text | Notice)]
            head = [screen.styled(overview.title, "bold"), *filter(None, blocks_lines(opening, screen))]
            columns = [
                Column("Eval"),
                Column("#", "rank"),
                Column("Experiment"),
                Column("Result (95%)", "number"),
                Column("Against the leader", "word"),
            ]
            cells = [
                [
                    name,
                    str(f["rank"]) * (name in contested and not f["stale"]),
                    each["label"],
                    _result(f),
                    _standing(f) if name in contested or f["stale"] else "",
                    fmt.counts_text(f["counts"]),
                ]
                for each, name, f in rows
            ]
            titles, *items = table_rows(Table([*columns, Column("Cases", "word", is_optional=True)], cells), screen)
            pages = [
                [cut(f"{'  ' * bool(each['section'])}Page: {line(each['title'])}", screen.columns)]
                for each in own_pages
            ]
            return [*head, "", *(f"  {each}" for each in titles if rows)], items + pages

        def enter(shell: Shell, at: int) -> None:
            if at < len(rows):
                shell.views.append(self._experiment(site, *rows[at]))
            else:
                shell.open(lambda: page_view(site.page(own_pages[at - len(rows)]["json"])))

        def compare(shell: Shell, at: int) -> None:
            if at < len(rows):
                self.compare_with_previous(rows[at][2]["runs"][0], rows[at][1])

        actions = {"enter": enter, "c": compare, "s": lambda shell, _: shell.views.append(page_view(overview))}
        return ListView(make, actions, "enter open  s figures  c compare  h history")

    def _experiment(self, site: Site, experiment: Document, eval_name: str, figures: Document) -> CasesView:
        if "id" in experiment:  # a named Run
            evals = list(experiment["by_eval"].items())
            start = sum(each["expected"] for _, each in evals[: list(experiment["by_eval"]).index(eval_name)])
            stretches = [[experiment["id"], start, figures["expected"]]]
        else:
            stretches = site.document(paths.experiment_json(experiment["name"]))["members"][eval_name]
        stale = f" It is stale, since {fmt.some(figures['stale_because'], 3)} changed." * figures["stale"]
        lead = f"{title_of(experiment, eval_name)} {result_phrase(figures)}.{stale}"
        view = self._cases(site, lead, figures, cost_of(figures, "uncached_cost_usd"))
        view.reset(figures["columns"], shows_eval=False)
        view.actions["s"] = lambda shell, _: shell.open(
            lambda: page_view(run_page(site.summary(figures["runs"][0]), None))
        )
        self._shell.step_through(_fill(view, site, stretches))
        return view

    def run(self, run_id: str, ordinal: int | None = None) -> list[View]:
        """A Run's cases, and on top of them one case if its place is given."""
        site = self._site()
        run = site.summary(run_id)
        about = (
            result_phrase(*run["by_eval"].values()) if len(run["by_eval"]) == 1 else f"has {len(run['by_eval'])} Evals"
        )
        lead = f"{run['name']} ({run_id}{', cancelled' * (not run['is_comparable'])}) {about}."
        view = self._cases(site, lead, run, cost_of(run))
        view.reset(column_titles(run), shows_eval=len(run["by_eval"]) > 1)
        view.actions["s"] = lambda shell, _: shell.views.append(page_view(run_page(run, None)))
        self._shell.step_through(_fill(view, site, [[run_id, 0, run["expected"]]]))
        if ordinal is None:
            return [view]
        view.go_to(ordinal)
        result = site.slot(run_id, ordinal)
        entry = Entry(ordinal, run_id, ordinal, result["case_id"], result["eval"], result["status"], False, "", "")
        return [view, CaseView(view, entry)]

    def _cases(self, site: Site, lead: str, figures: Document, cost: str) -> CasesView:
        total = f"{fmt.counts_text(figures['counts'])} · cost {cost}"
        view = CasesView(
            lambda entry: (site.slot(entry.run_id, entry.ordinal), site.summary(entry.run_id)),
            lambda screen: [screen.styled(each, "bold") for each in wrapped(lead, screen)],
            lambda screen: wrapped(total, screen),
            "c compare  h history",
        )
        view.actions["c"] = lambda _, entry: self.compare_with_previous(entry.run_id, entry.eval) if entry else None
        return view

    def compare_with_previous(self, run_id: str, eval_name: str) -> None:
        def make() -> View:
            site = self._site()
            runs = site.document(paths.RUNS)["runs"]
            if (at := next((at for at, run in enumerate(runs) if run["id"] == run_id), None)) is None:
                raise UsageError(f"{run_id} was cancelled or has not finished, so it cannot be compared.")
            earlier = (run for run in runs[at + 1 :] if run["name"] == runs[at]["name"] and eval_name in run["by_eval"])
            if (previous := next(earlier, None)) is None:
                raise UsageError(f"{fmt.title(runs[at]['name'], eval_name)} has no earlier Run to compare with.")
            return self._comparison(site, previous["id"], run_id, eval_name)

        self._shell.open(make)

    def _comparison(self, site: Site, a: str, b: str, eval_name: str | None = None) -> View:
        try:
            comparison = site.document(paths.comparison_json(paths.comparison_key(a, b)))
        except FileNotFoundError:
            if self._compare is None:
                raise UsageError("This report holds no comparison of those two, and there is no Record here.") from None
            comparison = self._compare(a, b)
        by_eval = {name: each for name, each in comparison["by_eval"].items() if eval_name in (None, name)}
        if not by_eval:
            raise UsageError("Those two Runs share no Eval.")
        listed = [
            c
            for each in by_eval.values()
            for key in ("broken_cases", "fixed_cases")
            for c in each[key][:_CHANGED_CASES]
        ]
        places = sorted((case[f"{side}_place"], case[f"{side}_locator"]) for case in listed for side in "ab")
        texts = {
            locator: {field: text_of(site.slot(*place), field)[:ROW_TEXT] for field in ("input", "expected", "output")}
            for place, locator in places
        }
        return page_view(compare_page(comparison | {"by_eval": by_eval}, texts, _CHANGED_CASES))

    def history(self) -> None:
        self._shell.open(self._history)

    def _history(self) -> View:
        site = self._site()
        if not (rows := [(run, name) for run in site.document(paths.RUNS)["runs"] for name in run["by_eval"]]):
            raise UsageError("No Run has completed yet.")

        def make(screen: Screen) -> tuple[list[str], list[list[str]]]:
            columns = [
                Column("Run", "id"),
                Column("Name"),
                Column("Result (95%)", "number"),
                Column("Started (UTC)", "id", is_optional=True),
            ]
            columns += [Column(title, "word", is_optional=True) for title in ("Commit", "Cases")]
            cells = [
                [
                    *(
                        run["id"],
                        fmt.title(run["name"], name),
                        _result(run["by_eval"][name]),
                        fmt.moment(run["started_at"])[5:16],
                    ),
                    *(fmt.commit(run["git_sha"], run["git_dirty"]), fmt.counts_text(run["by_eval"][name]["counts"])),
                ]
                for run, name in rows
            ]
            table = Table(columns, cells)
            titles, *items = table_rows(table, screen)
            return [screen.styled("History", "bold"), f"  {titles[0]}"], items

        def tick(shell: Shell, at: int) -> None:
            view.ticked = None if view.ticked == at else at
            shell.message = "Marked. Move to another Run, and press c." * (view.ticked is not None)

        def compare(shell: Shell, at: int) -> None:
            if view.ticked is None or rows[view.ticked][0] is rows[at][0]:
                self.compare_with_previous(rows[at][0]["id"], rows[at][1])
            else:
                newer, older = (rows[each][0]["id"] for each in sorted([at, view.ticked]))
                shell.open(partial(self._comparison, site, older, newer))

        actions: dict[str, Any] = {
            "enter": lambda shell, at: shell.views.extend(self.run(rows[at][0]["id"])),
            " ": tick,
            "c": compare,
        }
        view = ListView(make, actions | {"h": lambda shell, _: shell.views.pop()}, "enter open  space mark  c compare")
        return view


def _result(figures: Document) -> Cell:
    return rate_cell(figures) if has_verdicts(figures) else mean_cell(figures)


def _standing(figures: Document) -> str:
    if figures["stale"]:
        return "stale"
    return (
        "leader"
        if figures["rank"] == 1 and not figures["against_leader"]
        else verdict_cell(figures["against_leader"]).text
    )


def _fill(view: CasesView, site: Site, stretches: list[list[Any]]) -> Iterator[None]:
    view.is_loading = True
    places = ((run_id, ordinal) for run_id, start, count in stretches for ordinal in range(start, start + count))
    for order, (run_id, ordinal) in enumerate(places):
        view.add(site.slot(run_id, ordinal), site.summary(run_id), order)
        if order % _ROWS_PER_STEP == _ROWS_PER_STEP - 1:
            yield
    view.is_loading = False
