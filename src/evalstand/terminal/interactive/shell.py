"""The full-screen application: a stack of views, and the two plain kinds of view, a text and a list.

The view on top of the stack draws the screen and gets each key first. It draws only the lines that are in sight,
however many it has. prompt-toolkit is used only to read keys and to paint those lines.
"""

import asyncio
import signal
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from prompt_toolkit.application import Application
from prompt_toolkit.formatted_text import ANSI, to_formatted_text
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.layout import Layout, UIContent, UIControl, Window

from evalstand.base.errors import UsageError
from evalstand.report import formatting as fmt
from evalstand.terminal.text import Screen, cut, folded, line, unstyled, width

MARGIN = "  "  # the two cells before a list's line, which hold its marks
_EXIT_INTERRUPTED = 130
# The keys that views know by another name than prompt-toolkit's.
_KEY_NAMES = {
    "c-m": "enter",
    "c-j": "enter",
    "c-h": "backspace",
    "c-f": "pagedown",
    "c-b": "pageup",
    "c-n": "down",
    "c-p": "up",
}
_HELP = """\
Moving
  j, k, ↓, ↑     a line down or up; PgDn, PgUp, g and G go further
  enter          open what is under the cursor
  ←, →           in a case, the one before or after it
  escape         clear the filter, or else go back
Cases
  f              keep only fail, error, unmeasured and scorer errors
  /              filter, as in: tier:critical recall<0.5 "a phrase"
  y              copy the case id
  s              the figures of the Run or the Experiments
Runs
  c              compare with this Eval's previous Run
  h              past Runs: enter opens one; space marks one, and c
                 compares it with another
{more}Always
  ?              this help
  q              quit"""


class View:
    """What fills the screen, apart from its bottom line."""

    hints = ""  # the keys worth showing on the bottom line
    is_typing = False  # whether it is taking letters as text

    def draw(self, screen: Screen, height: int) -> list[str]:
        """Return the lines that are in sight."""
        raise NotImplementedError

    def press(self, key: str, shell: "Shell") -> bool:
        """Handle a key, and return whether it meant something here."""
        return False


class _LinesControl(UIControl):
    """The one prompt-toolkit widget. It shows the lines that a function gives for its width and height."""

    def __init__(self, draw: Callable[[int, int], list[str]]) -> None:
        self._draw = draw

    def is_focusable(self) -> bool:
        return True

    def create_content(self, width: int, height: int) -> UIContent:
        lines = [to_formatted_text(ANSI(text)) for text in self._draw(width, height)]
        return UIContent(lines.__getitem__, len(lines), show_cursor=False)


class Shell:
    """Run the application. Its user puts the first view in `views` before it starts."""

    def __init__(self, *, has_colour: bool, more_help: str = "") -> None:
        self.views: list[View] = []
        self.keys: dict[str, Callable[[], None]] = {}  # those that work in every view
        self.message = ""  # shown in place of the hints, until the next key
        self._has_colour = has_colour
        self._help = _HELP.format(more=more_help)
        self._presses = 0
        self._bindings = KeyBindings()
        # Each named key is bound as well as `Any`, or prompt-toolkit's own bindings would take it.
        named_keys = [key for key in Keys if not key.value.startswith("<")]
        for key in (Keys.Any, *named_keys, Keys.BracketedPaste):
            self._bindings.add(key, eager=True)(self._on_key)
        self._app: Application[int] = Application(
            Layout(Window(_LinesControl(self._draw))),
            key_bindings=self._bindings,
            full_screen=True,
            enable_page_navigation_bindings=False,
            max_render_postpone_time=0,
        )
        self._app.ttimeoutlen = 0.01  # or Escape would wait half a second for what might follow it

    async def run(self, on_start: Callable[[], None] = lambda: None) -> int:
        """Take over the terminal until the user quits or a signal comes, and return the exit code."""
        loop = asyncio.get_running_loop()
        for number in {signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)}:
            with suppress(NotImplementedError):  # on Windows
                loop.add_signal_handler(number, self.exit, _EXIT_INTERRUPTED)
        self._bindings.add(Keys.SIGINT)(lambda event: self.exit(_EXIT_INTERRUPTED))
        loop.set_exception_handler(self._on_fault)
        try:
            return await self._app.run_async(on_start, set_exception_handler=False)
        except EOFError:  # the terminal has gone
            return _EXIT_INTERRUPTED

    def _on_fault(self, loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        """End the application on a fault of ours, so that the terminal is restored before the fault is printed."""
        if "exception" in context and self._app.is_running and not self._app.is_done:
            self._app.exit(exception=context["exception"])

    def exit(self, code: int) -> None:
        if self._app.is_running and not self._app.is_done:
            self._app.exit(result=code)

    def redraw(self) -> None:
        self._app.invalidate()

    def open(self, make: Callable[[], View]) -> None:
        """Make a view in a thread and then show it. Keys go on working, and one pressed meanwhile calls it off."""
        presses = self._presses

        async def wait() -> None:
            try:
                view = await asyncio.to_thread(make)
                if presses == self._presses:
                    self.views.append(view)
                self.message = ""
            except UsageError as error:
                self.message = str(error)
            except (OSError, ValueError) as error:
                self.message = f"The report cannot be read: {error}"
            self.redraw()

        self.message = "Working…"
        self._app.create_background_task(wait())

    def step_through(self, steps: Iterator[None]) -> None:
        """Do some long work a step at a time, with a redraw and a chance for keys after each."""

        async def work() -> None:
            try:
                for _ in steps:
                    self.redraw()
                    await asyncio.sleep(0.001)
            except (OSError, ValueError) as error:
                self.message = f"The report cannot be read: {error}"
            self.redraw()

        self._app.create_background_task(work())

    def copy(self, text: str) -> None:
        """Put a text on the clipboard with the escape code OSC 52, which also works over SSH."""
        self._app.output.write_raw(f"\x1b]52;c;{b64encode(text.encode(errors='replace')).decode()}\x07")
        self._app.output.flush()
        self.message = f"Copied {text}"

    def _draw(self, columns: int, height: int) -> list[str]:
        screen = Screen(columns, self._has_colour, has_emphasis=True)
        room = max(height - 1, 1)
        lines = self.views[-1].draw(screen, room)[:room]
        return [*lines, *[""] * (room - len(lines)), self._bottom_line(screen)]

    def _bottom_line(self, screen: Screen) -> str:
        if self.message:
            return screen.styled(cut(line(self.message), screen.columns), "warning")
        view = self.views[-1]
        back = "esc back" if len(self.views) > 1 else ""
        always = "" if view.is_typing else "? help  q quit"
        return screen.styled(cut(fmt.joined("  ", view.hints, back, always), screen.columns), "dim")

    def _on_key(self, event: KeyPressEvent) -> None:
        """Offer a key to the view on top, and handle it here if the view does not."""
        pressed = event.key_sequence[0].key
        if pressed == Keys.BracketedPaste:
            self._paste(event.data)
            return
        name = pressed.value if isinstance(pressed, Keys) else pressed
        key = _KEY_NAMES.get(name, name)
        self.message = ""
        self._presses += 1
        if key == "c-c":
            self.exit(_EXIT_INTERRUPTED)
        elif self.views[-1].press(key, self):
            return
        elif key == "q":
            self.exit(0)
        elif key == "?":
            self.views.append(TextView(lambda screen: self._help.split("\n"), closes_on="?"))
        elif key in ("escape", "backspace") and len(self.views) > 1:
            self.views.pop()
        elif key in self.keys:
            self.keys[key]()

    def _paste(self, text: str) -> None:
        """Type pasted text into a view that is taking text. Elsewhere its letters would run as commands."""
        if self.views[-1].is_typing:
            for character in line(text):
                self.views[-1].press(character, self)


# The plain views


def _movements(height: int, count: int) -> dict[str, int]:
    """Return how far each key moves among `count` lines, of which `height` are in sight."""
    page = max(height - 1, 1)
    return {
        "j": 1,
        "down": 1,
        "k": -1,
        "up": -1,
        "pagedown": page,
        "pageup": -page,
        "g": -count,
        "home": -count,
        "G": count,
        "end": count,
    }


class TextView(View):
    """A text to scroll. `make` gives its lines, and is called again when the screen changes."""

    def __init__(self, make: Callable[[Screen], Iterable[str]], closes_on: str = "") -> None:
        self._make = make
        self._closes_on = closes_on  # a key, besides Escape
        self._screen: Screen | None = None
        self._lines: list[str] = []
        self._top = 0
        self._height = 1

    def draw(self, screen: Screen, height: int) -> list[str]:
        """Return the lines in sight, and say in the hints how far down they are."""
        if screen != self._screen:
            self._lines = [part for text in self._make(screen) for part in folded(text, screen.columns)]
            self._screen = screen
        self._height = height
        self._scroll_to(self._top)
        end = min(self._top + height, len(self._lines))
        self.hints = f"j k scroll ({end:,} of {len(self._lines):,})" if len(self._lines) > height else ""
        return self._lines[self._top : end]

    def press(self, key: str, shell: Shell) -> bool:
        """Scroll or close. Space is a page down, as in a pager."""
        if key == self._closes_on:
            shell.views.pop()
            return True
        step = _movements(self._height, len(self._lines)).get("pagedown" if key == " " else key)
        if step is not None:
            self._scroll_to(self._top + step)
        return step is not None

    def _scroll_to(self, top: int) -> None:
        self._top = max(min(top, len(self._lines) - self._height), 0)


class ListCursor:
    """A position in a list, and the part of the list that is in sight."""

    def __init__(self) -> None:
        self.index = 0
        self._top = 0
        self._height = 1

    def move_to(self, index: int, count: int) -> None:
        """Move to an item, or to the nearest one in a list of `count`."""
        self.index = max(min(index, count - 1), 0)

    def press(self, key: str, count: int) -> bool:
        """Move by a key, and return whether it is one that moves."""
        steps = _movements(self._height, count)
        self.move_to(self.index + steps.get(key, 0), count)
        return key in steps

    def window(self, count: int, height: int) -> range:
        """Return the items to draw, scrolling no further than it takes to keep the cursor in sight."""
        self._height = height
        self.move_to(self.index, count)
        self._top = max(min(self._top, self.index, count - height), self.index - height + 1, 0)
        return range(self._top, min(self._top + height, count))


def marked(text: str, screen: Screen, *, is_current: bool, is_ticked: bool = False) -> str:
    """Put a list's line after its marks. The current line is highlighted across the whole screen."""
    marks = (">" if is_current else " ") + ("*" if is_ticked else " ")
    if not is_current:
        return marks + text
    text = marks + unstyled(text)
    return screen.styled(text + " " * (screen.columns - width(text)), "reverse")


@dataclass(frozen=True)
class ListContent:
    """What a ListView shows: the lines above the list, and each item's lines."""

    head: Sequence[str]
    items: Sequence[Sequence[str]]


class ListView(View):
    """A list to choose from. `actions` has a function for each key, which is given the current item's index."""

    def __init__(
        self, make: Callable[[Screen], ListContent], actions: Mapping[str, Callable[[int], None]], hints: str
    ) -> None:
        self.hints = hints
        self.ticked: int | None = None  # the index of an item to draw with a star
        self._make = make
        self._actions = actions
        self._screen: Screen | None = None
        self._content = ListContent(head=(), items=())
        self._cursor = ListCursor()

    def draw(self, screen: Screen, height: int) -> list[str]:
        """Return the head, on at most half the screen, and the items around the cursor."""
        if screen != self._screen:
            self._content = self._make(screen.narrowed(len(MARGIN)))
            self._screen = screen
        lines, items = list(self._content.head), self._content.items
        if len(lines) > height // 2:
            lines = [*lines[: height // 2 - 1], lines[-1]]  # the last has the columns' titles
        tallest = max(map(len, items), default=1)
        for index in self._cursor.window(len(items), max((height - len(lines)) // tallest, 1)):
            first, *rest = items[index]
            lines.append(marked(first, screen, is_current=index == self._cursor.index, is_ticked=index == self.ticked))
            lines += [MARGIN + text for text in rest]
        return lines

    def press(self, key: str, shell: Shell) -> bool:
        if key in self._actions and self._content.items:
            self._actions[key](self._cursor.index)
            return True
        return self._cursor.press(key, len(self._content.items))
