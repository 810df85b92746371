"""Read JSON and JSON Lines. Each is often saved under the other's extension, so both readers take both.

A file has one of three layouts. One object on each line, and one list of objects, are streamed. Any other document,
such as one that has its rows under a key, is read whole.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, pairwise
from typing import Any, NamedTuple

from evalstand.base.errors import UsageError
from evalstand.tables import limits
from evalstand.tables.data_file import DataFile
from evalstand.tables.documents import as_row, find_rows, row_places
from evalstand.tables.rows import Row, excerpt

_OPENS_LIST_OF_OBJECTS = re.compile(r"\[\s*\{")
_NEXT_TOKEN = re.compile(r"[^\s,:]")
_WHITE_SPACE = re.compile(r"[ \t\n]*")
# Text that is cut inside a word, a number or an escape is reported as a fault at most this far from its end.
_LONGEST_TOKEN = 16


def _object_with_unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build an object, refusing a repeated key, of which `json` would silently keep the last value."""
    values = dict(pairs)
    if len(values) < len(pairs):
        [(repeated, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {excerpt(repeated)} is repeated in one object")
    return values


_PLAIN_DECODER = json.JSONDecoder()
_ROW_DECODER = json.JSONDecoder(object_pairs_hook=_object_with_unique_keys)


def read_json(file: DataFile) -> Iterator[Row]:
    """Read a file that is named as JSON, in whichever layout it has."""
    if file.opening().startswith("[") and file.records is None:
        return _read_list(file)
    if _has_object_per_line(file):
        return _read_lines(file)
    return _read_document(file)


def read_json_lines(file: DataFile) -> Iterator[Row]:
    """Read a file that is named as JSON Lines, or as JSON if it opens a list of objects."""
    if _OPENS_LIST_OF_OBJECTS.match(file.opening()):
        return read_json(file)
    return _read_lines(file)


def _has_object_per_line(file: DataFile) -> bool:
    """Tell whether the first line looks like a whole object, and the next one opens another.

    This does not use `DataFile.lines`, since a document may be one line that is longer than any row.
    """
    seen = ""
    for piece in file.pieces():
        first, line_end, rest = (seen + piece).lstrip().partition("\n")
        first = first.rstrip(" \t")
        if rest.strip():
            return first.startswith("{") and first.endswith("}") and rest.lstrip().startswith("{")
        # Only the line's first and last characters count, so no more of it is kept.
        seen = first[:1] + first[1:][-1:] + line_end
    return False


def _parse(text: str, decoder: json.JSONDecoder, name: str, first_line: int, remedy: str) -> Any:
    """Decode JSON text that starts on `first_line` of a file. A fault is reported at its line in the file."""
    try:
        return decoder.decode(text)
    except json.JSONDecodeError as error:
        problem = error.msg.removesuffix(" at")
        line = text.split("\n")[error.lineno - 1]
        near = line[max(0, error.colno - 40) : error.colno + 40].strip()
        raise UsageError(
            f"{name} line {first_line + error.lineno - 1} is not valid JSON ({problem} at column {error.colno}): "
            f"{near!r}. {remedy}; JSON takes double quotes, and no comments or trailing commas."
        ) from None
    except RecursionError:
        raise limits.too_deep(f"{name} line {first_line}") from None
    except ValueError as error:  # a repeated key, or an integer with too many digits
        raise UsageError(f"{name} line {first_line}: {error}. Fix the value that starts there.") from None


# One object on each line


def _read_lines(file: DataFile) -> Iterator[Row]:
    """Yield a row for each line that is not empty."""
    name = file.name
    if file.records is not None:
        given = file.option("records", file.records)
        raise UsageError(f"{name} has one row on each line, so {given} names nothing. Leave it out.")
    if file.may_have_too_many_rows():
        limits.require_few_rows(name, filter(None, map(str.strip, file.lines())))
    for number, line in enumerate(file.lines(), 1):
        # Joining files leaves the byte-order mark of each later one at the start of a line.
        text = line.removeprefix("\ufeff").rstrip()
        if text:
            value = _parse(text, _ROW_DECODER, name, number, "Write one whole object on each line")
            yield as_row(value, f"{name} line {number}")


# A document that is read whole


def _read_document(file: DataFile) -> Iterator[Row]:
    """Yield the rows of the list that `records` names.

    The first pass finds faults of syntax, and the list. `json` gives no positions, so a second pass walks the text
    to find the line of each row.
    """
    name, text = file.name, file.text()
    if not text.strip():
        return
    keys = find_rows(_parse(text, _PLAIN_DECODER, name, 1, "Fix it there or just before"), file).keys

    start = len(text) - len(text.lstrip())
    for key in keys:
        start = _start_of_value(text, start, key)
    spans = list(_item_spans(text, start))
    numbers = _line_numbers(text, spans)
    for span, number, place in zip(spans, numbers, row_places(name, numbers), strict=True):
        yield as_row(_parse(text[span], _ROW_DECODER, name, number, "Fix the row"), place)


def _item_spans(text: str, start: int) -> Iterator[slice]:
    """Yield the span of each item of the valid list that opens at `start`; of an object, keys and values in turn."""
    end = start + 1
    while True:
        token = _NEXT_TOKEN.search(text, end)
        if token is None or token[0] in "]}":
            return
        _, end = _PLAIN_DECODER.raw_decode(text, token.start())
        yield slice(token.start(), end)


def _start_of_value(text: str, object_start: int, key: str) -> int:
    """Return where the value of `key` starts, in the valid object that opens at `object_start`."""
    spans = list(_item_spans(text, object_start))
    starts: dict[str, int] = {}
    for key_span, value_span in zip(spans[::2], spans[1::2], strict=True):
        starts[json.loads(text[key_span])] = value_span.start  # of a repeated key the last counts, as in `json`
    return starts[key]


def _line_numbers(text: str, spans: list[slice]) -> list[int]:
    """Return the line that each span starts on, in one pass over the text."""
    numbers = []
    line, counted_to = 1, 0
    for span in spans:
        line += text.count("\n", counted_to, span.start)
        counted_to = span.start
        numbers.append(line)
    return numbers


# A list that is streamed


class ListItem(NamedTuple):
    """An item of a JSON list, with the line that it starts on."""

    line: int
    value: Any


class _ItemTooLong(Exception):
    """An item of a streamed list is longer than a row may be."""

    def __init__(self, line: int) -> None:
        super().__init__(line)
        self.line = line


def _read_list(file: DataFile) -> Iterator[Row]:
    """Yield the rows of a file that is itself a list. Only to explain a fault is the file read whole."""
    # Each item is held until the next is read, to know whether they share a line. This one follows the last.
    end_of_list = ListItem(line=0, value=None)
    items = chain(list_items(file.pieces(), _ROW_DECODER), [end_of_list])
    name = file.name
    previous_line = 0
    try:
        for position, (item, following) in enumerate(pairwise(items), 1):
            place = f"{name} line {item.line}"
            if item.line in (previous_line, following.line):
                place += f" (row {position})"
            yield as_row(item.value, place)
            previous_line = item.line
    except UsageError:
        raise
    except _ItemTooLong as error:
        raise limits.too_long(f"{name} line {error.line}") from None
    except (ValueError, RecursionError) as error:
        # The stream cannot say where the fault is. Reading the whole document raises an error that does.
        for _ in _read_document(file):
            pass
        raise UsageError(f"{name} is not valid JSON: {error}.") from None


def list_items(pieces: Iterator[str], decoder: json.JSONDecoder) -> Iterator[ListItem]:
    """Yield the items of a JSON list while its text is read, so that memory holds only a few.

    A fault of syntax is a ValueError, which does not say where.
    """
    window = _TextWindow(pieces)
    window.take_one_of("[")
    if window.peek() != "]":
        yield window.take_item(decoder)
    while window.take_one_of(",]") == ",":
        yield window.take_item(decoder)
    if window.peek():
        raise ValueError("text follows the list")


class _TextWindow:
    """The part of a JSON text that has been read from the file and is not yet decoded."""

    def __init__(self, pieces: Iterator[str]) -> None:
        self._pieces = pieces
        self._text = ""
        self._position = 0  # in `_text`
        self._line = 1  # of that position, in the file

    def peek(self) -> str:
        """Skip white space, and return the next character without taking it, or "" at the end."""
        while True:
            space = _WHITE_SPACE.match(self._text, self._position)
            assert space
            self._move_to(space.end())
            if self._position < len(self._text):
                return self._text[self._position]
            if not self._read_more():
                return ""

    def take_one_of(self, allowed: str) -> str:
        """Take and return the next character, which must be one of these."""
        found = self.peek()
        if not found or found not in allowed:
            raise ValueError(f"one of {allowed} is missing")
        self._position += 1
        return found

    def take_item(self, decoder: json.JSONDecoder) -> ListItem:
        """Decode the next value, reading more for as long as a fault may only mean that the window ends inside it."""
        self.peek()
        line = self._line
        while True:
            try:
                value, end = decoder.raw_decode(self._text, self._position)
            except json.JSONDecodeError as error:
                # An open string is reported at its start, and `json` marks that fault only by its text.
                may_be_cut = error.msg.startswith("Unterminated") or error.pos > len(self._text) - _LONGEST_TOKEN
                if not may_be_cut:
                    raise
                if len(self._text) - self._position > limits.LONGEST_ROW:
                    raise _ItemTooLong(line) from None
                if not self._read_more():
                    raise
            else:
                if end - self._position > limits.LONGEST_ROW:
                    raise _ItemTooLong(line)
                self._move_to(end)
                return ListItem(line, value)

    def _move_to(self, position: int) -> None:
        self._line += self._text.count("\n", self._position, position)
        self._position = position

    def _read_more(self) -> bool:
        """Drop the text that has been decoded, and read on. Return False at the end of the file.

        What is left is at least doubled, so that one huge item is decoded only a few times.
        """
        left = self._text[self._position :]
        parts = [left]
        added = 0
        for piece in self._pieces:
            parts.append(piece)
            added += len(piece)
            if added > len(left):
                break
        self._text, self._position = "".join(parts), 0
        return added > 0
