"""JSON and JSON Lines. Each is often saved under the other's extension, so both readers take both."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate, chain, pairwise
from typing import Any

from evalstand.base.errors import UsageError
from evalstand.tables import limits
from evalstand.tables.data_file import DataFile
from evalstand.tables.documents import as_row, find_rows, places
from evalstand.tables.limits import too_deep, too_long
from evalstand.tables.rows import Row, excerpt

_NEXT_TOKEN = re.compile(r"[^\s,:]")


def read_json(source: DataFile) -> Iterator[Row]:
    if source.opening().startswith("[") and source.records is None:
        return _as_list(source)
    return _by_line(source) if _has_object_per_line(source) else _as_document(source)


def _has_object_per_line(source: DataFile) -> bool:
    """Not by `lines`, since a document may be one line that is longer than any row."""
    head = ""
    for piece in source.pieces():
        head = (head + piece).lstrip()
        first, end, rest = head.partition("\n")
        if rest.strip():
            return first.startswith("{") and first.rstrip(" \t").endswith("}") and rest.lstrip().startswith("{")
        head = first[:1] + first[1:].rstrip(" \t")[-1:] + end  # only the ends of the line count
    return False


def read_json_lines(source: DataFile) -> Iterator[Row]:
    return read_json(source) if re.match(r"\[\s*\{", source.opening()) else _by_line(source)


def _as_list(source: DataFile) -> Iterator[Row]:
    """A file that is itself the list of rows is streamed. Only to explain a fault is it read whole."""
    items = chain(list_items(source.pieces(), _STRICT), [(0, None)])
    previous = 0
    try:
        for position, ((line, value), (following, _)) in enumerate(pairwise(items), 1):
            counted = f" (row {position})" if line in (previous, following) else ""
            yield as_row(value, f"{source.name} line {line}{counted}")
            previous = line
    except UsageError:
        raise
    except LongItem as error:
        raise too_long(f"{source.name} line {error}") from None
    except (ValueError, RecursionError) as error:
        for _ in _as_document(source):
            pass
        raise UsageError(f"{source.name} is not valid JSON: {error}.") from None


def _by_line(source: DataFile) -> Iterator[Row]:
    name = source.name
    if source.records is not None:
        given = source.option("records", source.records)
        raise UsageError(f"{name} has one row on each line, so {given} names nothing. Leave it out.")
    for number, line in enumerate(source.lines(), 1):
        # Joining files leaves the byte-order mark of each later one at the start of a line.
        if line := line.removeprefix("\ufeff").rstrip():
            value = _parse(line, _STRICT, name, number, "Write one whole object on each line")
            yield as_row(value, f"{name} line {number}")


def _as_document(source: DataFile) -> Iterator[Row]:
    name, text = source.name, source.text()
    if not text.strip():
        return
    # The first pass finds faults of syntax and the list; the second finds the line of each row.
    keys, _ = find_rows(_parse(text, _PLAIN, name, 1, "Mend it there or just before"), source)
    start = len(text) - len(text.lstrip())
    for key in keys:
        spans = list(_items(text, start))
        start = {json.loads(text[slice(*k)]): v[0] for k, v in zip(spans[::2], spans[1::2], strict=True)}[key]
    spans = list(_items(text, start))
    starts = [0, *(begin for begin, _ in spans)]
    numbers = [1 + breaks for breaks in accumulate(text.count("\n", a, b) for a, b in pairwise(starts))]
    for span, number, place in zip(spans, numbers, places(name, numbers), strict=True):
        yield as_row(_parse(text[slice(*span)], _STRICT, name, number, "Mend the row"), place)


def _items(text: str, start: int) -> Iterator[tuple[int, int]]:
    """The span of each item of the valid list that opens at `start`; of an object, its keys and values in turn."""
    end = start + 1
    while (token := _NEXT_TOKEN.search(text, end)) and token[0] not in "]}":
        _, end = _PLAIN.raw_decode(text, token.start())
        yield token.start(), end


def _parse(text: str, decoder: json.JSONDecoder, name: str, first_line: int, remedy: str) -> Any:
    try:
        return decoder.decode(text)
    except json.JSONDecodeError as error:
        near = text.split("\n")[error.lineno - 1][max(0, error.colno - 40) : error.colno + 40].strip()
        raise UsageError(
            f"{name} line {first_line + error.lineno - 1} is not valid JSON ({error.msg.removesuffix(' at')} at column "
            f"{error.colno}): {near!r}. {remedy}; JSON takes double quotes, and no comments or trailing commas."
        ) from None
    except RecursionError:
        raise too_deep(f"{name} line {first_line}") from None
    except ValueError as error:
        raise UsageError(f"{name} line {first_line}: {error}. Mend the value that starts there.") from None


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values = dict(pairs)
    if len(values) < len(pairs):
        [(repeated, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {excerpt(repeated)} is repeated in one object")
    return values


_PLAIN = json.JSONDecoder()
_STRICT = json.JSONDecoder(object_pairs_hook=_unique)


_SPACE = re.compile(r"[ \t\n]*")
_LONGEST_TOKEN = 16  # a cut inside a word, a number or an escape is reported this near to the end


class LongItem(Exception):
    """Its argument is the line that the item starts on."""


def list_items(pieces: Iterator[str], decoder: json.JSONDecoder) -> Iterator[tuple[int, Any]]:
    """Each item with the line that it starts on. Any fault is a ValueError, which does not say where."""
    window = _Window(pieces)
    window.take("[")
    if window.peek() != "]":
        yield window.value(decoder)
    while window.take(",]") == ",":
        yield window.value(decoder)
    if window.peek():
        raise ValueError("text follows the list")


class _Window:
    def __init__(self, pieces: Iterator[str]) -> None:
        self._pieces, self._text, self._at, self._line = pieces, "", 0, 1

    def _grow(self) -> bool:
        """By at least what is left, so that one huge item is decoded only a few times. False at the end."""
        parts = [self._text[self._at :]]
        added = 0
        while added <= len(parts[0]) and (piece := next(self._pieces, None)) is not None:
            parts.append(piece)
            added += len(piece)
        self._text, self._at = "".join(parts), 0
        return added > 0

    def _move_to(self, end: int) -> None:
        self._line += self._text.count("\n", self._at, end)
        self._at = end

    def peek(self) -> str:
        """The next character that is not white space; empty at the end."""
        while True:
            space = _SPACE.match(self._text, self._at)
            assert space
            self._move_to(space.end())
            if self._at < len(self._text) or not self._grow():
                return self._text[self._at : self._at + 1]

    def take(self, allowed: str) -> str:
        if not (found := self.peek()) or found not in allowed:
            raise ValueError(f"one of {allowed} is missing")
        self._at += 1
        return found

    def value(self, decoder: json.JSONDecoder) -> tuple[int, Any]:
        self.peek()
        line = self._line
        while True:
            try:
                value, end = decoder.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                may_go_on = error.msg.startswith("Unterminated") or error.pos > len(self._text) - _LONGEST_TOKEN
                if may_go_on and len(self._text) - self._at > limits.LONGEST_ROW:
                    raise LongItem(line) from None
                if not may_go_on or not self._grow():
                    raise
            else:
                if end - self._at > limits.LONGEST_ROW:
                    raise LongItem(line)
                self._move_to(end)
                return line, value
