"""A stack of views on the whole screen. A view draws only the lines that are in sight, however many it has."""

import asyncio
import signal
from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from prompt_toolkit.application import Application
from prompt_toolkit.formatted_text import ANSI, to_formatted_text
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.layout import Layout, UIContent, UIControl, Window

from evalstand.base.errors import UsageError
from evalstand.terminal.text import Screen, cut, line

_NAMED = {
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
  f              keep only fail, error, unmeasured and broken scorers
  /              filter by case id; it combines with f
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
    hints = ""  # the keys worth showing at the bottom
    is_typing = False

    def draw(self, screen: Screen, height: int) -> list[str]:
        raise NotImplementedError

    def press(self, key: str, shell: "Shell") -> bool:
        """Whether the key meant something here."""
        return False


class _Control(UIControl):
    def __init__(self, draw: Callable[[int, int], list[str]]) -> None:
        self._draw = draw

    def is_focusable(self) -> bool:
        return True

    def create_content(self, width: int, height: int) -> UIContent:
        lines = [to_formatted_text(ANSI(each)) for each in self._draw(width, height)]
        return UIContent(lines.__getitem__, len(lines), show_cursor=False)


class Shell:
    def __init__(self, *, has_colour: bool, more_help: str = "") -> None:
        self.views: list[View] = []
        self.keys: dict[str, Callable[[], None]] = {}  # those that work in every view
        self.message = ""  # shown in place of the hints, until the next key
        self._has_colour, self._help = has_colour, _HELP.format(more=more_help)
        self._presses = 0
        bindings = KeyBindings()
        for key in (Keys.Any, *(each for each in Keys if not each.value.startswith("<")), Keys.BracketedPaste):
            bindings.add(key, eager=True)(self._on_key)
        self._app: Application[int] = Application(
            Layout(Window(_Control(self._draw))),
            key_bindings=bindings,
            full_screen=True,
            enable_page_navigation_bindings=False,
            max_render_postpone_time=0,
        )
        self._app.ttimeoutlen = 0.01  # or Escape would wait half a second for what might follow it

    async def run(self, on_start: Callable[[], None] = lambda: None) -> int:
        """Gives the exit code."""
        for number in {signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)}:
            with suppress(NotImplementedError):  # on Windows
                asyncio.get_running_loop().add_signal_handler(number, self.exit, 130)
        bindings = self._app.key_bindings
        assert isinstance(bindings, KeyBindings)
        bindings.add(Keys.SIGINT)(lambda event: self.exit(130))
        asyncio.get_running_loop().set_exception_handler(self._on_fault)
        try:
            return await self._app.run_async(on_start, set_exception_handler=False)
        except EOFError:  # the terminal has gone
            return 130

    def _on_fault(self, loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        """A fault of ours ends the application, so that the terminal is restored before it is told."""
        if "exception" in context and self._app.is_running and not self._app.is_done:
            self._app.exit(exception=context["exception"])

    def exit(self, code: int) -> None:
        if self._app.is_running and not self._app.is_done:
            self._app.exit(result=code)

    def redraw(self) -> None:
        self._app.invalidate()

    def open(self, make: Callable[[], View]) -> None:
        """Making a view may take a while, so keys go on working. One that is pressed meanwhile calls it off."""

        async def wait(presses: int) -> None:
            try:
                view = await asyncio.to_thread(make)
                self.views += [view] if presses == self._presses else []
                self.message = ""
            except UsageError as error:
                self.message = str(error)
            except (OSError, ValueError) as error:
                self.message = f"The report cannot be read: {error}"
            self.redraw()

        self.message = "Working…"
        self._app.create_background_task(wait(self._presses))

    def step_through(self, steps: Iterator[Any]) -> None:
        """Do some long work a step at a time, between key presses."""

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
        """By OSC 52, which also works over SSH."""
        self._app.output.write_raw(f"\x1b]52;c;{b64encode(text.encode(errors='replace')).decode()}\x07")
        self._app.output.flush()
        self.message = f"Copied {text}"

    def _draw(self, width: int, height: int) -> list[str]:
        screen, view, room = Screen(width, self._has_colour, has_emphasis=True), self.views[-1], max(height - 1, 1)
        lines = view.draw(screen, room)[:room]
        hints = "  ".join(
            filter(None, [view.hints, "esc back" * (len(self.views) > 1), "? help  q quit" * (not view.is_typing)])
        )
        bottom = (
            screen.styled(cut(line(self.message), width), "warning")
            if self.message
            else screen.styled(cut(hints, width), "dim")
        )
        return [*lines, *[""] * (room - len(lines)), bottom]

    def _on_key(self, event: KeyPressEvent) -> None:
        pressed = event.key_sequence[0].key
        key = (
            event.data
            if pressed == Keys.BracketedPaste
            else _NAMED.get(name := getattr(pressed, "value", pressed), name)
        )
        if pressed == Keys.BracketedPaste:
            for character in line(key) if self.views[-1].is_typing else "":
                self.views[-1].press(character, self)
            return
        self.message = ""
        self._presses += 1
        if key == "c-c":
            self.exit(130)
        elif self.views[-1].press(key, self):
            return
        elif key == "q":
            self.exit(0)
        elif key == "?":
            from evalstand.terminal.interactive.views import TextView

            self.views.append(TextView(lambda screen: self._help.split("\n"), closes_on="?"))
        elif key in ("escape", "backspace") and len(self.views) > 1:
            self.views.pop()
        elif key in self.keys:
            self.keys[key]()
