"""The live table that `watch` shows on a terminal."""

from evalstand.report import formatting as fmt
from evalstand.report.cases import column_titles
from evalstand.report.cycle import Cycle, FinishedCase
from evalstand.report.headlines import result_sentence
from evalstand.report.pages.batch import batch_blocks
from evalstand.report.tables import total_cost_text
from evalstand.terminal.interactive.browsing import Browser
from evalstand.terminal.interactive.cases import CaseEntry, CasesView, OpenedCase
from evalstand.terminal.interactive.shell import Shell, TextView
from evalstand.terminal.pages import blocks_lines
from evalstand.terminal.text import Screen, cut, folded, line, lines, wrapped

HELP = """\
Watching
  r              run again now
  p              pause re-running, or go on
"""
_NEEDS_STORE = "{} needs past Runs, and this watch stores none. Start it with --store."
_MOST_RESULTS_IN_HEAD = 6  # the key `s` shows them all


class LiveTable:
    """Draw what a watch reports: a row for each case as it finishes. `browser` is None where nothing is stored."""

    def __init__(self, shell: Shell, browser: Browser | None) -> None:
        self._shell = shell
        self._browser = browser
        self._cycle: Cycle | None = None
        self._state = "starting"
        self._problem = ""
        self._table = CasesView(read=self._read, head=self._head, foot=self._foot, more_hints="r re-run  p pause")
        self._table.actions = {"c": self._compare, "s": self._show_figures}
        shell.views.append(self._table)
        shell.keys["h"] = self._show_history

    # What the watch reports

    def state(self, text: str) -> None:
        """Show what the watch is doing, on the last line of the foot."""
        self._state = text
        self._shell.redraw()

    def problem(self, text: str) -> None:
        """Show why a cycle could not start, above the last cycle's rows."""
        self._problem = text
        is_table_hidden = len(self._shell.views) > 1
        self._shell.message = "Your last edit could not be run. Press Escape to see why." if is_table_hidden else ""
        self._shell.redraw()

    def started(self, cycle: Cycle) -> None:
        self._cycle = cycle
        self._problem = ""
        columns = dict.fromkeys(title for run in cycle.runs for title in column_titles(run.about))
        self._table.reset(list(columns), shows_eval=len(cycle.titles) > 1)

    def finished_case(self, cycle: Cycle, case: FinishedCase) -> None:
        remark, title = f"was {case.was}" if case.was else "", fmt.title(case.run["name"], case.result["eval"])
        self._table.add(case.result, case.run, order=case.order, remark=remark, title=title)
        self._shell.redraw()

    def ended(self, cycle: Cycle) -> None:
        self._shell.redraw()

    # Keys

    def _read(self, entry: CaseEntry) -> OpenedCase:
        assert self._cycle  # the table has no row before the first cycle
        return OpenedCase(self._cycle.result(entry.order), self._cycle.run_of(entry.order).about)

    def _show_history(self) -> None:
        if self._browser is None:
            self._shell.message = _NEEDS_STORE.format("History")
        else:
            self._browser.history()

    def _compare(self, entry: CaseEntry | None) -> None:
        if self._browser is None:
            self._shell.message = _NEEDS_STORE.format("Comparing")
        elif entry:
            self._browser.compare_with_previous(entry.run_id, entry.eval)
        elif self._cycle:
            header = self._cycle.runs[0].header
            self._browser.compare_with_previous(header.id, header.evals[0].name)

    def _show_figures(self, entry: CaseEntry | None) -> None:
        if self._cycle and self._cycle.judged:
            blocks = batch_blocks(self._cycle.judged.runs)
            self._shell.views.append(TextView(lambda screen: blocks_lines(blocks, screen)))
        else:
            self._shell.message = "The figures come when the cycle has finished."

    # The lines around the table

    def _head(self, screen: Screen) -> list[str]:
        """Return the Evals' names, their results once the cycle has finished, and any problem or warnings."""
        cycle = self._cycle
        if cycle is None:
            head, notes = [screen.styled("evalstand watch", "bold")], []
        else:
            leads = [fmt.some(cycle.titles, _MOST_RESULTS_IN_HEAD)]
            if cycle.judged:
                figures = [each for run in cycle.judged.runs for each in run["by_eval"].values()]
                leads = list(map(result_sentence, cycle.titles[:_MOST_RESULTS_IN_HEAD], figures))
                if len(figures) > len(leads):
                    leads.append(f"Press s for the other {len(figures) - len(leads):,}.")
            head = [part for lead in leads for part in wrapped(lead, screen, style="bold")]
            notes = cycle.stops() + cycle.warnings()
        if self._problem:
            notes = lines(self._problem)
        return head + [screen.styled(part, "warning") for note in notes for part in folded(note, screen.columns)]

    def _foot(self, screen: Screen) -> list[str]:
        """Return the totals so far, and what the watch is doing."""
        cycle, totals, state = self._cycle, "", self._state
        if cycle:
            totals = fmt.joined(
                " · ",
                f"{cycle.done:,}/{cycle.expected:,}",
                fmt.counts_text(cycle.counts),
                f"cost {total_cost_text(cycle.costs())}",
                f"{cycle.flipped:,} flipped" if cycle.flipped else "",
            )
            state = f"cycle {cycle.number}: {state}"
        return [*wrapped(totals, screen), screen.styled(cut(line(state), screen.columns), "dim")]
