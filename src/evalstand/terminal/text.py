"""Measure, cut and colour text for a terminal.

All of a user's text must pass through `line` or `lines`, which spell out control codes so that the terminal does not
obey them. Widths are in terminal cells, of which an East Asian character takes two.
"""

import os
import re
import textwrap
from collections.abc import Iterator
from dataclasses import replace
from typing import TextIO

from evalstand.base.classes import quick_dataclass
from evalstand.report.formatting import visible

# Each status has a shape as well as a colour.
SHAPES = {
    "pass": "✓",
    "fail": "✗",
    "error": "!",
    "unmeasured": "?",
    "scored": "~",
    "skipped": "-",
    "not-recorded": "·",
    "core-invalid": "×",
}
# The ANSI code of each style. Every status is also a style.
_STYLES = {
    "bold": "1",
    "dim": "2",
    "reverse": "7",
    "warning": "33",
    "pass": "32",
    "fail": "31",
    "error": "35",
    "unmeasured": "33",
    "scored": "36",
    "skipped": "2",
    "not-recorded": "2",
    "core-invalid": "33",
}
_EMPHASIS = {"bold", "dim", "reverse"}
_STYLE_CODE = re.compile(r"\x1b\[\d+m")
_ONE_CELL = {*map(chr, range(32, 127)), *SHAPES.values(), *"–…━─"}  # ASCII, and all that we print ourselves
_PIPE_WIDTH = 200


@quick_dataclass(frozen=True)
class Screen:
    """How wide the output may be, and which styles it may use."""

    columns: int
    has_colour: bool
    has_emphasis: bool = False  # bold, dim and reverse, even with no colour

    @classmethod
    def of(cls, stream: TextIO) -> "Screen":
        """Describe a stream. A pipe has no colour, and takes its width from COLUMNS."""
        if not stream.isatty():
            asked = os.environ.get("COLUMNS", "")
            return cls(max(int(asked), 20) if asked.isdecimal() else _PIPE_WIDTH, has_colour=False)
        has_colour = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        return cls(os.get_terminal_size(stream.fileno()).columns or 80, has_colour)

    def styled(self, text: str, style: str) -> str:
        """Return text in a style, or as it is if the style is unknown or this screen lacks it."""
        is_on = style in _STYLES if self.has_colour else self.has_emphasis and style in _EMPHASIS
        return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if is_on and text else text

    def narrowed(self, by: int) -> "Screen":
        return replace(self, columns=max(self.columns - by, 1))


def unstyled(text: str) -> str:
    return _STYLE_CODE.sub("", text)


def status_text(status: str, remarks: str = "") -> str:
    """Return a status with its shape, as in `✗ fail (retried)`."""
    text = f"{SHAPES[status]} {status}"
    return f"{text} ({remarks})" if remarks else text


def line(text: str) -> str:
    """Make a text safe to print, as one line with single spaces."""
    return " ".join(visible(text).split())


def lines(text: str) -> list[str]:
    """Make a text safe to print, keeping its lines and their indentation."""
    return visible(text).expandtabs(4).split("\n")


def wrapped(text: str, screen: Screen, indent: str = "", *, style: str = "") -> list[str]:
    """Make a text safe to print, as a paragraph that fits the screen."""
    parts = textwrap.wrap(
        line(text), screen.columns, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False
    )
    return [screen.styled(part, style) for part in parts]


def patch_line(text: str, screen: Screen, indent: str) -> list[str]:
    """Make a line of a diff safe to print, in its colour, and fold it to fit the screen with its spaces kept."""
    style = {"+": "pass", "-": "fail"}.get(text[:1], "")
    parts = textwrap.wrap(
        " ".join(lines(text)),
        screen.columns,
        initial_indent=indent,
        subsequent_indent=f"{indent} ",
        drop_whitespace=False,
        break_on_hyphens=False,
    )
    return [screen.styled(part, style) for part in parts]


def width(text: str) -> int:
    """Count the cells that a text takes. Most text needs no look-up, nor the slow import of wcwidth."""
    if text.isascii() or max(text) < "\u0300" or set(text) <= _ONE_CELL:
        return len(text)
    from wcwidth import wcswidth

    return int(max(wcswidth(text), 0) or len(text))


def cut(text: str, most: int) -> str:
    """Shorten a text to `most` cells, ending it with an ellipsis if anything is lost."""
    text = text[: most * 4 + 1]  # so that a huge text is not measured whole; combining marks take no cell
    if width(text) <= most:
        return text
    return f"{_start_within(text, most - 1)}…"


def _start_within(text: str, room: int) -> str:
    """Return a start of the text that has at most `room` characters and takes at most `room` cells."""
    text = text[: max(room, 0)]
    while text and (over := width(text) - room) > 0:
        text = text[: -max(over // 2, 1)]
    return text


def padded(text: str, room: int, *, to_the_right: bool = False) -> str:
    """Cut or pad a text to exactly `room` cells."""
    text = cut(text, room)
    padding = " " * (room - width(text))
    return padding + text if to_the_right else text + padding


def folded(text: str, room: int) -> Iterator[str]:
    """Split a line into several that fit, each indented like the first. A line that is split loses its styles."""
    plain = unstyled(text)
    if len(plain) <= room and width(plain) <= room:
        yield text
        return
    indent = " " * min(len(plain) - len(plain.lstrip(" ")), room // 2)
    room = max(room - len(indent), 2)
    start = len(indent)
    while start < len(plain):
        part = _start_within(plain[start : start + room], room)
        last_space = part.rfind(" ")
        if start + len(part) < len(plain) and last_space > len(part) // 2:
            part = part[: last_space + 1]
        start += len(part)
        yield indent + part
