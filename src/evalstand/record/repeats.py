"""Store once what a trace repeats. A growing chat is sent whole with each call, so its size would be quadratic.

In the inputs and outputs of a trace's nodes, a value that the same body already holds becomes a *repeat*: an extension
whose data is the offset of the first copy. A reader that does not know the extension still has every first copy.

This works on packed bytes. So it comes after masking, treats every type alike, and is exactly reversible.
"""

from io import BytesIO
from typing import Any

import msgpack

from evalstand.record.values import REPEAT, Opaque, decode_extension

_SMALLEST_BODY = 1024  # bytes. Less is not worth the time
_SMALLEST_VALUE = 16  # a repeat takes up to 6 bytes
_MOST_DEPTH = 8  # below an input or an output. A deeper value is compared whole
_MOST_BYTES = 2**30  # that a body may stand for, so that a small file cannot stand for a huge one
_SHARED_FIELDS = (msgpack.packb("input"), msgpack.packb("output"))

# The first byte of a packed value, from the MessagePack specification.
_ARRAY_MARKS = frozenset([*range(0x90, 0xA0), 0xDC, 0xDD])
_MAP_MARKS = frozenset([*range(0x80, 0x90), 0xDE, 0xDF])


def share_repeats(body: bytes) -> bytes:
    """Return the body of a `trace` Attachment with its repeated values written once."""
    if not _SMALLEST_BODY <= len(body) <= _MOST_BYTES:
        return body
    *start, payload = _split(body)
    array_head, *nodes = _split(payload)
    if len(nodes) < 2 or any(node[0] not in _MAP_MARKS for node in nodes):
        return body
    writer = _SharingWriter(b"".join([*start, array_head]))
    for node in nodes:
        writer.add_node(node)
    return bytes(writer.data)


def _split(packed: bytes) -> list[bytes]:
    """Split a packed array or map into its head and its packed items. A map's keys and values alternate."""
    unpacker = msgpack.Unpacker(max_buffer_size=len(packed))
    unpacker.feed(packed)
    count = unpacker.read_array_header() if packed[0] in _ARRAY_MARKS else 2 * unpacker.read_map_header()
    start = unpacker.tell()
    parts = [packed[:start]]
    for _ in range(count):
        unpacker.skip()
        stop = unpacker.tell()
        parts.append(packed[start:stop])
        start = stop
    return parts


class _SharingWriter:
    """Copies a trace's nodes to `data`, and remembers where each value was first written."""

    def __init__(self, start: bytes) -> None:
        self.data = bytearray(start)
        self._repeats: dict[bytes, bytes] = {}  # by a packed value, the extension that stands for it

    def add_node(self, node: bytes) -> None:
        head, *items = _split(node)
        self.data += head
        for key, value in zip(items[::2], items[1::2], strict=True):
            self.data += key
            if key in _SHARED_FIELDS:
                self._add_value(value, 0)
            else:
                self.data += value

    def _add_value(self, value: bytes, depth: int) -> None:
        if len(value) < _SMALLEST_VALUE:
            self.data += value
            return
        repeat = self._repeats.get(value)
        if repeat:
            self.data += repeat
            return
        offset = len(self.data)
        self._repeats[value] = msgpack.packb(msgpack.ExtType(REPEAT, offset.to_bytes(2 if offset < 2**16 else 4)))
        if depth < _MOST_DEPTH and (value[0] in _ARRAY_MARKS or value[0] in _MAP_MARKS):
            head, *items = _split(value)
            self.data += head
            for item in items:
                self._add_value(item, depth + 1)
        else:
            self.data += value


class RepeatReader:
    """Unpacks one body that may hold repeats. The copies of a value are one object, so they take no memory."""

    def __init__(self, body: bytes) -> None:
        self._body = body
        self.size = len(body)  # after `unpack`, about what the body would take with every repeat written out
        self._values: dict[bytes, tuple[Any, int]] = {}  # by a repeat's data, its value and that value's size

    def unpack(self) -> Any:
        """Return the body's value. Raise ValueError if a repeat leads nowhere, or they stand for too much."""
        try:
            return msgpack.unpackb(self._body, strict_map_key=False, ext_hook=self._decode)
        except (msgpack.UnpackException, RecursionError) as error:
            raise ValueError("a repeat that leads to no value") from error

    def _decode(self, code: int, data: bytes) -> Any:
        if code != REPEAT:
            return decode_extension(code, data)
        if data not in self._values:
            self._read_first_copy(data)
        value, size = self._values[data]
        self.size += size
        if self.size > 2 * _MOST_BYTES:  # the repeats themselves are counted too
            raise ValueError("repeats that stand for too much")
        return value

    def _read_first_copy(self, data: bytes) -> None:
        self._values[data] = (Opaque("repeat", "(holds itself)"), 0)  # until it has been read
        stream = BytesIO(self._body)
        stream.seek(int.from_bytes(data))
        unpacker = msgpack.Unpacker(
            stream,
            read_size=min(len(self._body), 4096),
            max_buffer_size=len(self._body),
            strict_map_key=False,
            ext_hook=self._decode,
        )
        size_before = self.size
        value = unpacker.unpack()
        self._values[data] = (value, unpacker.tell() + self.size - size_before)
        self.size = size_before
