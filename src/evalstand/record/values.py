"""Any Python value to msgpack and back, and its hash. Nothing that is read is ever imported or executed.

Plain data is packed by msgpack alone, which is the fast path. A few more types round-trip as extension types. Any other
object is recorded as a stand-in, its type's name with its fields or its repr, and is read back as `Opaque`. Packing
never raises, whatever a value's own methods do.
"""

import dataclasses
import re
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import date, datetime, time
from enum import Enum
from hashlib import blake2b
from typing import Any

import msgpack
from msgpack import ExtType

from evalstand.record.masking import Masker

_MAX_DEPTH = 100
_SMALL_GRAPH = 100  # objects on cycles. A graph up to this size is recorded whole each time that it is reached
HASH_SIZE = 16
NO_HASH = bytes(HASH_SIZE)  # of a case that is not known
_ADDRESS = re.compile(" at 0x[0-9a-fA-F]+")  # in a repr; it would differ in every run

# The codes of the extension types, as docs/record-format.md gives them.
_TUPLE, _SET, _FROZENSET, _INTEGER, _TEXT, _DECIMAL, _DATETIME, _DATE, _TIME, _OPAQUE = range(1, 11)
REPEAT = 11  # only in a trace; see repeats.py
_COLLECTIONS: dict[type, int] = {tuple: _TUPLE, set: _SET, frozenset: _FROZENSET}
_MOMENTS: dict[type, int] = {datetime: _DATETIME, date: _DATE, time: _TIME}


@dataclasses.dataclass(frozen=True, eq=False)
class Opaque:
    """What stands for a value that could not be recorded exactly: its type, and its fields or its repr."""

    type: str
    value: Any


class _StandIn(ExtType):  # type: ignore[misc]
    """An extension that equals only itself, so that two keys of a dict stay two even if they are recorded alike."""

    __eq__ = object.__eq__
    __hash__ = object.__hash__


class Packer:
    """Packs values with secrets masked. One thread at a time may use it."""

    def __init__(self, masker: Masker | None = None) -> None:
        self.masker = masker or Masker()
        self._pack = msgpack.Packer(strict_types=True, default=_moment).pack

    def pack(self, value: Any) -> bytes:
        """Pack a value. It is walked in Python only if it is not plain data, or has a secret in it."""
        try:
            data: bytes = self._pack([value])[1:]  # msgpack packs one level deeper than it can unpack
        except Exception:
            pass  # not plain data
        else:
            if not self.masker.finds_any(data):
                return data
        return _pack_plain(_Encoder(self.masker).encode(value, 0))

    def hash(self, *values: Any) -> bytes:
        """Return a digest of values that ignores the order of dict keys. Its last byte is for `is_exact`."""
        encoder = _Encoder(None)
        data = self._pack([encoder.encode(value, 0) for value in values])
        return blake2b(data, digest_size=HASH_SIZE - 1).digest() + (b"\1" if encoder.exact else b"\0")


def hash_at(hashes: bytes | bytearray, position: int) -> bytes:
    """Return one of several hashes that are joined end to end, as those of an Eval's cases are."""
    return bytes(hashes[position * HASH_SIZE : (position + 1) * HASH_SIZE])


def is_exact(value_hash: bytes) -> bool:
    """Return whether an equal hash proves an equal value. It does not if an object needed a stand-in."""
    return value_hash[-1] == 1


def _moment(value: Any) -> ExtType:
    """Encode a date or a time, and raise for any other type. This keeps traces, which hold times, on the fast path."""
    return ExtType(_MOMENTS[type(value)], value.isoformat().encode())


def _pack_plain(value: Any) -> bytes:
    data: bytes = msgpack.packb(value)
    return data


class _Encoder:
    """Rewrites one value as what msgpack can hold, and notes in `exact` whether it needed no stand-in.

    With a masker the result is for storing. With none it is for hashing, and dicts are sorted.
    """

    __slots__ = ("_cyclic", "_masker", "_parents", "exact")

    def __init__(self, masker: Masker | None) -> None:
        self._masker = masker
        self._parents: list[Any] = []  # the objects that are being encoded, outermost first
        # By id, the objects found on a cycle. Each is recorded once, as following every path takes factorial time.
        self._cyclic: dict[int, Any] = {}
        self.exact = True

    def encode(self, value: Any, depth: int) -> Any:
        """Encode any value. Scalars come first and in line, since every case is hashed through here."""
        kind = type(value)
        if kind is str:
            return self._text(value)
        if value is None or kind is bool or kind is float:
            return value
        if kind is int:
            if -(2**63) <= value < 2**64:
                return value
            return ExtType(_INTEGER, value.to_bytes(value.bit_length() // 8 + 1, "big", signed=True))
        if kind is bytes or kind is bytearray:
            return self._masker.bytes(bytes(value)) if self._masker else value
        if depth >= _MAX_DEPTH:
            return self._opaque(kind, "(nested too deeply)")
        if kind is dict and not value:  # as the metadata of most cases is
            return {}
        for position, parent in enumerate(self._parents):
            if parent is value:
                self._cyclic |= {id(each): each for each in self._parents[position:]}
                return self._opaque(kind, "(holds itself)")
        if id(value) in self._cyclic:
            return self._opaque(kind, "(recorded above)")
        self._parents.append(value)
        try:
            return self._compound(value, kind, depth + 1)
        except (Exception, SystemExit):  # the value's own methods are the user's code
            return self._opaque(kind, self._text(_safe_repr(value)))
        finally:
            self._parents.pop()
            if self._cyclic:
                self._forget_small_graph()

    def _forget_small_graph(self) -> None:
        """Forget a small cyclic graph on leaving it, so that another field that holds it gets it whole too."""
        if len(self._cyclic) <= _SMALL_GRAPH and not any(id(parent) in self._cyclic for parent in self._parents):
            self._cyclic.clear()

    def _text(self, text: str) -> Any:
        """Mask text. If it has a lone surrogate, which UTF-8 cannot hold, make it an extension."""
        if self._masker:
            text = self._masker.text(text)
        if not text.isascii():
            try:
                text.encode()
            except UnicodeEncodeError:
                return ExtType(_TEXT, text.encode("utf-8", "surrogatepass"))
        return text

    def _compound(self, value: Any, kind: type, depth: int) -> Any:
        """Encode a value that is not a scalar of msgpack's. decimal and numpy are known by name, to save importing."""
        if kind is dict:
            pairs = [(self.encode(key, depth), self.encode(item, depth)) for key, item in value.items()]
            if len(pairs) > 1 and not self._masker:
                pairs.sort(key=lambda pair: repr(pair[0]))
            return dict(pairs)
        if kind is list:
            return [self.encode(item, depth) for item in value]
        if kind in _COLLECTIONS:
            items = [self.encode(item, depth) for item in value]
            return self._extension(_COLLECTIONS[kind], items if kind is tuple else sorted(items, key=repr))
        if kind in _MOMENTS:
            return _moment(value)
        if (kind.__module__, kind.__name__) == ("decimal", "Decimal"):
            return ExtType(_DECIMAL, str(value).encode())
        if kind.__module__ == "numpy" and value.ndim == 0:
            scalar = value.item()
            if type(scalar) is not kind:  # a long double has no Python type, and gives itself
                return self.encode(scalar, depth)
        return self._opaque(kind, self.encode(_contents(value), depth))

    def _opaque(self, kind: type, contents: Any) -> ExtType:
        """Return a stand-in, given contents that are already encoded."""
        self.exact = False
        return self._extension(_OPAQUE, [self._text(kind.__name__), contents])

    def _extension(self, code: int, items: list[Any]) -> ExtType:
        if self._masker and not self.exact:
            return _StandIn(code, _pack_plain(items))
        return ExtType(code, _pack_plain(items))


def _contents(value: Any) -> Any:
    """Return the plain data inside an object, if it has a usual way of giving that, or else its repr."""
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int.__int__(value)
    if isinstance(value, float):
        return float.__float__(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return value._asdict()
    if isinstance(value, list | tuple | set | frozenset | deque):
        return list(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.repr}
    for method in ("model_dump", "tolist", "__fspath__"):
        if callable(getattr(type(value), method, None)):
            return getattr(value, method)()
    return _safe_repr(value)


def _safe_repr(value: Any) -> str:
    """Return a repr without memory addresses, even if the value's `__repr__` raises."""
    try:
        return _ADDRESS.sub("", repr(value))
    except (Exception, SystemExit) as error:
        return f"(its repr raised {type(error).__name__})"


def unpack(data: bytes) -> Any:
    """Return the value that `Packer.pack` packed."""
    return msgpack.unpackb(data, strict_map_key=False, ext_hook=decode_extension)


def _unpack_nested(data: bytes) -> Any:
    """Unpack the data of an extension, which may hold others in turn.

    `unpackb` takes 40 KB of the C stack for each such level, which would overflow a thread's. An Unpacker takes none.
    """
    unpacker = msgpack.Unpacker(strict_map_key=False, ext_hook=decode_extension, max_buffer_size=len(data))
    unpacker.feed(data)
    return unpacker.unpack()


def _decimal(data: bytes) -> Any:
    from decimal import Decimal

    return Decimal(data.decode())


_DECODERS: dict[int, Callable[[bytes], Any]] = {
    _TUPLE: lambda data: tuple(_unpack_nested(data)),
    _SET: lambda data: set(_unpack_nested(data)),
    _FROZENSET: lambda data: frozenset(_unpack_nested(data)),
    _INTEGER: lambda data: int.from_bytes(data, "big", signed=True),
    _TEXT: lambda data: data.decode("utf-8", "surrogatepass"),
    _DECIMAL: _decimal,
    _DATETIME: lambda data: datetime.fromisoformat(data.decode()),
    _DATE: lambda data: date.fromisoformat(data.decode()),
    _TIME: lambda data: time.fromisoformat(data.decode()),
    _OPAQUE: lambda data: Opaque(*_unpack_nested(data)),
}


def decode_extension(code: int, data: bytes) -> Any:
    """Return the value of an extension, or a stand-in if it is not one of ours."""
    with suppress(Exception):  # a later release's code, or an ExtType that was itself the value
        return _DECODERS[code](data)
    return Opaque(f"extension {code}", data)
