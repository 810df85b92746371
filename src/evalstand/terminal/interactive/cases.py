"""The interactive table of cases, which can be filtered while its rows still arrive, and one case opened from it."""

import re
from bisect import bisect_left, insort
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter
from sys import intern
from typing import NamedTuple

from evalstand.base.errors import UsageError
from evalstand.report import formatting as fmt
from evalstand.report.cases import CARRIED, ShownRun, marks_of, row_of
from evalstand.report.filters import CaseFilter
from evalstand.results.documents import SlotResult, attempt_in
from evalstand.terminal.attempts import attempt_lines
from evalstand.terminal.interactive.shell import MARGIN, ListCursor, Shell, TextView, View, marked
from evalstand.terminal.text import Screen, cut, line, padded, status_text, width, wrapped

_KEPT = 120  # characters of a text that a row holds
_CASES_PER_STEP = 50  # that are filtered between two chances for a key
_GAP = "  "
_FIGURES = ("Score", "Latency", "Cost")  # the columns after the status
_NARROWEST_NAME, _WIDEST_NAME = 6, 40  # for a case, an Eval, or one of the Eval's own columns
_NARROWEST_TEXT = 14  # for the output alone
_NARROWEST_TEXTS = 40  # for the output and the input together
_order = attrgetter("order")


class CaseEntry(NamedTuple):
    """What the table keeps of a slot. There may be a million, so the rest is read when the case is opened."""

    order: int  # its position in the table
    run_id: str
    ordinal: int
    case_id: str
    eval: str
    status: str
    is_failure: bool = False
    cells: str = ""  # with a tab between columns: one string takes half the memory


@dataclass(frozen=True)
class OpenedCase:
    """A slot read in full, with the Run that it is in."""

    slot: SlotResult
    run: ShownRun


class CasesView(View):
    """A row for each case. `read` gives a whole case, and `head` and `foot` give the lines around the table."""

    def __init__(
        self,
        read: Callable[[CaseEntry], OpenedCase],
        head: Callable[[Screen], Sequence[str]],
        foot: Callable[[Screen], Sequence[str]],
        more_hints: str = "",
    ) -> None:
        self.read = read
        self.actions: dict[str, Callable[[CaseEntry | None], None]] = {}  # by key; each is given the current case
        self.is_loading = False
        self.generation = 0  # how often the table has been reset
        self._head = head
        self._foot = foot
        self._more_hints = more_hints
        self._search = ""
        self._filter = CaseFilter("")  # what that says
        self._problem = ""  # with the filter
        self._only_failures = False
        self._cursor = ListCursor()
        self._cursor_order = 0  # of the row that the cursor was put on, so that it stays there as rows arrive
        self.reset((), shows_eval=False)

    def reset(self, columns: Sequence[str], *, shows_eval: bool) -> None:
        """Empty the table and set the titles of the Eval's own columns. The filter and the cursor stay."""
        names = ["Case", "Eval"] if shows_eval else ["Case"]
        self.generation += 1
        self._own_columns = list(columns)
        self._shows_eval = shows_eval
        self._titles = [*names, "Status", *_FIGURES, *map(line, columns), "Output", "Input"]
        self._status_column = len(names)
        self._figure_columns = range(len(names) + 1, len(names) + 1 + len(_FIGURES))
        self._widths = list(map(width, self._titles))  # that each column would like
        self._entries: list[CaseEntry] = []
        self._shown: list[CaseEntry] = []  # those that pass the filter
        self._is_filtering = False

    def add(self, slot: SlotResult, run: ShownRun, order: int, remark: str = "", title: str = "") -> None:
        """Insert a slot's row at its place in the order. `remark` goes beside its status, and `title` for its Eval."""
        row = row_of(slot, run, self._own_columns)
        names = [row.case, title or row.eval] if self._shows_eval else [row.case]
        status = status_text(row.status, fmt.joined("; ", remark, _marks_text(slot)) if row.marks else remark)
        texts = [*names, status, row.score, row.latency, row.cost, *row.cells, row.output, row.input]
        cells = [line(text[:_KEPT]) for text in texts]
        self._widths = list(map(max, self._widths, map(width, cells)))
        entry = CaseEntry(
            order=order,
            run_id=run["id"],
            ordinal=row.ordinal,
            case_id=slot["case_id"] or "",
            eval=intern(slot["eval"]),
            status=intern(row.status),
            is_failure=row.is_failure,
            cells="\t".join(cells),
        )
        insort(self._entries, entry, key=_order)
        if (entry.is_failure or not self._only_failures) and self._filter.keeps(slot):
            insort(self._shown, entry, key=_order)

    def current(self) -> CaseEntry | None:
        """Return the row under the cursor. If the filter hides the one that it was put on, it is on the next."""
        self._cursor.move_to(bisect_left(self._shown, self._cursor_order, key=_order), len(self._shown))
        return self._shown[self._cursor.index] if self._shown else None

    def move(self, key: str) -> bool:
        """Move the cursor by a key, and return whether it is one that moves."""
        if self.current() is None or not self._cursor.press(key, len(self._shown)):
            return False
        self._cursor_order = self._shown[self._cursor.index].order
        return True

    def go_to(self, order: int) -> None:
        """Put the cursor on a row, which need not have arrived yet."""
        self._cursor_order = order

    # Keys

    def press(self, key: str, shell: Shell) -> bool:
        """Change the filter, open a case, move, or act on the current case."""
        if self._edit_filter(key):
            self._apply_filter(shell)
            return True
        entry = self.current()
        if key == "enter" and entry:
            shell.views.append(CaseView(self, entry))
            return True
        return self.move(key) or self.act(key, shell, entry)

    def act(self, key: str, shell: Shell, entry: CaseEntry | None) -> bool:
        """Handle the keys that work in the table and in an open case alike."""
        if key == "y" and entry:
            shell.copy(entry.case_id)
        elif key in self.actions:
            self.actions[key](entry)
        return key == "y" or key in self.actions

    def _edit_filter(self, key: str) -> bool:
        """Apply a key to the filter, and return whether it was meant for it."""
        if key == "escape" and (self.is_typing or self._search):
            self.is_typing = False
            self._search = ""
        elif self.is_typing and key == "enter":
            self.is_typing = False
        elif self.is_typing and key == "backspace":
            self._search = self._search[:-1]
        elif self.is_typing and len(key) == 1:
            self._search += key
        elif key == "/":
            self.is_typing = True
        elif key == "f":
            self._only_failures = not self._only_failures
        else:
            return False
        return True

    def _apply_filter(self, shell: Shell) -> None:
        """Choose the rows again. A long table is filtered in the background, since each case must be read for it."""
        self._shown, self._problem, self._is_filtering = [], "", False
        try:
            self._filter = CaseFilter(self._search)
        except UsageError as error:
            self._problem = str(error)
            return
        entries = [entry for entry in self._entries if entry.is_failure or not self._only_failures]
        if not self._filter:
            self._shown = entries
            return
        steps = self._filter_steps(entries)
        try:
            next(steps, None)  # which is all of a short table
        except (OSError, ValueError) as error:
            self._problem, self._is_filtering = f"The cases cannot be read now: {error}", False
        shell.step_through(steps)

    def _filter_steps(self, entries: list[CaseEntry]) -> Iterator[None]:
        shown, self._is_filtering = self._shown, True
        for number, entry in enumerate(entries, 1):
            if self._filter.keeps(self.read(entry).slot):
                insort(shown, entry, key=_order)
            if number % _CASES_PER_STEP == 0:
                yield
                if shown is not self._shown:  # there is another filter, or another table
                    return
        self._is_filtering = False
        if not shown and not self.is_typing:
            try:
                self._filter.require_fields(self.read(entry).slot for entry in self._entries)
            except UsageError as error:
                self._problem = str(error)

    # Drawing

    def draw(self, screen: Screen, height: int) -> list[str]:
        """Return the head, the titles, the rows around the cursor, and at the bottom the foot."""
        if self.is_typing:
            self.hints = "enter keeps the filter  esc clears it"
        else:
            self.hints = f"enter open  f failures  / filter  {self._more_hints}"
        foot = [*self._filter_lines(screen), *self._foot(screen)]
        head = list(self._head(screen))[: max(height - len(foot) - 4, 1)]  # leaving the titles and three rows
        room = max(height - len(head) - len(foot) - 1, 1)

        widths, current = self._fitted_widths(screen.columns - len(MARGIN)), self.current()
        lines = [screen.styled(MARGIN + self._line(self._titles, widths, screen, status=""), "dim")]
        for index in self._cursor.window(len(self._shown), room):
            entry = self._shown[index]
            text = self._line(entry.cells.split("\t"), widths, screen, status=entry.status)
            lines.append(marked(text, screen, is_current=entry is current))
        if self._entries and not self._shown and not self._is_filtering:
            lines += wrapped(self._problem or "No case fits.", screen, MARGIN)[:room]
        return [*head, *lines, *[""] * (room + 1 - len(lines)), *foot]

    def _filter_lines(self, screen: Screen) -> list[str]:
        """Return a line that says why some rows are not shown, if any may not be."""
        parts = []
        if self._only_failures:
            parts.append("failures only")
        if self._search or self.is_typing:
            parts.append(f"/{line(self._search)}{'_' if self.is_typing else ''}")
        if parts:
            parts.append(f"{len(self._shown):,} of {len(self._entries):,} shown")
        if self.is_loading or self._is_filtering:
            parts.append("loading…")
        return [screen.styled(cut(" · ".join(parts), screen.columns), "bold")] if parts else []

    def _fitted_widths(self, room: int) -> list[int]:
        """Return the width of each column that there is room for.

        The status and the figures are never cut. The names and the Eval's own columns are cut to fit. The output and
        the input share what is left, if that is enough to be worth reading.
        """
        *widths, output_width, input_width = self._widths
        fixed = [self._status_column, *self._figure_columns]
        flexible = sorted((index for index in range(len(widths)) if index not in fixed), key=widths.__getitem__)
        left = room - sum(widths[index] for index in fixed) - len(_GAP) * (len(widths) - 1)
        for done, index in enumerate(flexible):
            share = max(left // (len(flexible) - done), _NARROWEST_NAME)
            widths[index] = min(widths[index], share, _WIDEST_NAME)
            left -= widths[index]
        left -= len(_GAP)
        if left >= _NARROWEST_TEXTS:
            output_width = min(output_width, max(left // 2, left - len(_GAP) - input_width))
            return [*widths, output_width, left - len(_GAP) - output_width]
        return [*widths, left] if left >= min(_NARROWEST_TEXT, output_width) else widths

    def _line(self, cells: Sequence[str], widths: list[int], screen: Screen, *, status: str) -> str:
        parts = [
            padded(text, room, to_the_right=index in self._figure_columns)
            for index, (text, room) in enumerate(zip(cells, widths, strict=False))  # the last may have no room
        ]
        if status and (sought := self._filter.sought()):
            parts = [part if at == self._status_column else _lit(part, sought, screen) for at, part in enumerate(parts)]
        parts[self._status_column] = screen.styled(parts[self._status_column], status)
        return _GAP.join(parts)


def _lit(text: str, sought: list[str], screen: Screen) -> str:
    """Highlight the matches of a filter in a cell."""
    return re.sub("|".join(map(re.escape, sought)), lambda found: screen.styled(found[0], "warning"), text, flags=re.I)


def _marks_text(slot: SlotResult) -> str:
    """Return a result's marks with "carried" blanked, since nearly every row of a resumed Run would have it."""
    result = attempt_in(slot)
    marks = marks_of(result) if result else []
    return ", ".join("" if mark == CARRIED else mark for mark in marks).strip(", ")


class CaseView(TextView):
    """One case in full. The left and right arrows go to its neighbours in the table."""

    def __init__(self, table: CasesView, entry: CaseEntry) -> None:
        self._table = table
        self._entry = entry
        self._generation = table.generation
        super().__init__(_case_renderer(table, entry))

    def draw(self, screen: Screen, height: int) -> list[str]:
        """Return the case, under a warning if a watch has since started the table again."""
        lines = []
        if self._generation != self._table.generation:
            warning = "This result is of an earlier cycle. Escape leads to the new ones."
            lines.append(screen.styled(cut(warning, screen.columns), "warning"))
        lines += super().draw(screen, height - len(lines))
        self.hints = fmt.joined("  ", self.hints, "← → case  y copy id")
        return lines

    def press(self, key: str, shell: Shell) -> bool:
        if key in ("left", "right") and self._table.move("down" if key == "right" else "up"):
            shell.views[-1] = CaseView(self._table, self._table.current() or self._entry)
            return True
        return super().press(key, shell) or self._table.act(key, shell, self._entry)


def _case_renderer(table: CasesView, entry: CaseEntry) -> Callable[[Screen], Iterable[str]]:
    """Read a case now, and return a function that renders it, or says why there is nothing to show."""
    label = entry.cells.partition("\t")[0]
    try:
        case = table.read(entry)
    except (OSError, ValueError) as error:
        reason = line(f"not readable now ({error})")
        return lambda screen: [f"{label}: {reason}"]
    result = attempt_in(case.slot)
    if result is None:
        return lambda screen: [f"{label}: {case.slot['status']}"]
    return lambda screen: attempt_lines(result, case.run, screen, full=True)
