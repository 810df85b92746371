"""Turning a fuzzer's bytes into changes that keep a file's outer form, so that they reach the code behind it."""

import re
from copy import deepcopy

from evalstand.record.segments import HEAD_SIZE, frame, scan
from evalstand.record.values import Packer, unpack

JSON_VALUES = [
    *(None, True, False, 0, 1, -1, 7, 2**31, 2**63 - 1, 10**400, 0.5, -0.5, 1e29, 1e308, float("inf"), float("nan")),
    *("", " ", "x", "../x", "\0", "\ud83d", "0001-01-01T00:00:00+23:00", "9999-12-31T23:59:59", "1960-01-01"),
    *([], [0], [None], [[]], ["x"], [[0, 2**40]], [{}], {}, {"x": None}, {"": {}}),
]
RECORD_VALUES = [*JSON_VALUES, b"", b"\xff" * 16, (1, 2), {3}, {1: 2}, {(): None}, object(), 10**5000]


class Choices:
    """Reads bytes as a series of choices. Once they run out, each choice is the first."""

    def __init__(self, data):
        self._data = data

    def __bool__(self):
        return bool(self._data)

    def take(self, count):
        taken, self._data = self._data[:count], self._data[count:]
        return taken

    def below(self, bound):
        return int.from_bytes(self.take(1 if bound <= 256 else 3)) % bound

    def of(self, options):
        return options[self.below(len(options))]


def places(value):
    """Each container inside a value, with each of its keys."""
    for key in value if type(value) is dict else range(len(value)) if type(value) is list else ():
        yield value, key
        yield from places(value[key])


def reshaped(value, choices, values):
    """With one part removed, replaced by an awkward value, or replaced by another part."""
    holder = [value]
    found = list(places(holder))
    (container, key), how = choices.of(found), choices.below(5)
    if how == 4 and container is not holder:
        del container[key]
    elif how == 3:
        other, its_key = choices.of(found)
        container[key] = deepcopy(other[its_key])
    else:
        container[key] = deepcopy(choices.of(values))
    return holder[0]


def spliced(data, choices):
    at = choices.below(len(data) + 1)
    return data[:at] + choices.take(choices.below(4)) + data[at + choices.below(4) :]


def retyped(xml, choices):
    """With one attribute's value, or one element's text, replaced."""
    start, stop = choices.of([each.span() for each in re.finditer(rb'(?<==")[^"]*|(?<=>)[^<]+', xml)] or [(0, 0)])
    words = b"0 -1 1e400 NaN 4294967295 99999999999999999999 A0 XFD1048576 ZZZ9 A1:XFD1048576 A9:A1 s e d b str \xff"
    return xml[:start] + choices.of([b"", *words.split()]) + xml[stop:]


def rewrite(folder, name, change):
    """Change the list of bodies of one of a Run's files, and make every CRC, offset and size agree again."""

    def read(name):
        return [unpack(body) for _, body in scan((folder / name).read_bytes())]

    def write(name, bodies):
        data, spans = b"", []
        for body in map(Packer().pack, bodies):
            spans.append((len(data), HEAD_SIZE + len(body)))
            data += frame(body, len(data))
        (folder / name).write_bytes(data)
        return spans

    [seal] = read("complete")
    spans = write(name, change(read(name)))
    if name.startswith("attachments"):
        core = read("core-000001.seg")
        for attempt in (body for body in core if body[0] == "attempt"):
            own, spans = spans[: len(attempt[9])], spans[len(attempt[9]) :]
            attempt[8:10] = own[0][0], {key: size for key, (_, size) in zip(attempt[9], own, strict=True)}
        write("core-000001.seg", core)
    if name != "complete":
        write("complete", [seal | {"segments": {each: (folder / each).stat().st_size for each in seal["segments"]}}])
