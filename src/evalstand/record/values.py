"""Any Python value to msgpack and back. Nothing that is read is ever imported or executed."""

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
_SMALL_GRAPH = 100
HASH_SIZE = 16
NO_HASH = bytes(HASH_SIZE)  # of a case that is not known
_ADDRESS = re.compile(" at 0x[0-9a-fA-F]+")

_TUPLE, _SET, _FROZENSET, _INTEGER, _TEXT, _DECIMAL, _DATETIME, _DATE, _TIME, _OPAQUE = range(1, 11)
_COLLECTIONS: dict[type, int] = {tuple: _TUPLE, set: _SET, frozenset: _FROZENSET}
_MOMENTS: dict[type, int] = {datetime: _DATETIME, date: _DATE, time: _TIME}


@dataclasses.dataclass(frozen=True, eq=False)
class Opaque:
    """What stands for a value that could not be recorded exactly: its type, and its fields or its repr."""

    type: str
    value: Any


class _StandIn(ExtType):  # type: ignore[misc]
    """Equal only to itself, so that two keys of a dict stay two even where what is recorded of them is the same."""

    __eq__ = object.__eq__
    __hash__ = object.__hash__


class Packer:
    """Packs values with secrets masked. One thread at a time may use it."""

    def __init__(self, masker: Masker | None = None) -> None:
        self.masker = masker or Masker()
        self._pack = msgpack.Packer(strict_types=True, default=_moment).pack

    def pack(self, value: Any) -> bytes:
        try:
            data: bytes = self._pack([value])[1:]  # msgpack packs one level deeper than it can unpack
        except Exception:
            pass  # not plain data
        else:
            if not self.masker.finds_any(data):
                return data
        return _pack_plain(_Encoder(self.masker).encode(value, 0))

    def hash(self, *values: Any) -> bytes:
        """A digest of the values that ignores the order of dict keys. Its last byte says whether it is exact."""
        encoder = _Encoder(None)
        data = self._pack([encoder.encode(value, 0) for value in values])
        return blake2b(data, digest_size=HASH_SIZE - 1).digest() + (b"\1" if encoder.exact else b"\0")


def hash_at(hashes: bytes | bytearray, position: int) -> bytes:
    """Return one of several hashes that are joined end to end, as those of an Eval's cases are."""
    return bytes(hashes[position * HASH_SIZE : (position + 1) * HASH_SIZE])


def is_exact(value_hash: bytes) -> bool:
    """Whether equal hashes prove equal values. They do not where an object was hashed by its fields or its repr."""
    return value_hash[-1] == 1


def _moment(value: Any) -> ExtType:
    """Every trace holds a time, and is otherwise plain data. It raises for any other type."""
    return ExtType(_MOMENTS[type(value)], value.isoformat().encode())


def _pack_plain(value: Any) -> bytes:
    data: bytes = msgpack.packb(value)
    return data


class _Encoder:
    """Rewrites a value as what msgpack can hold. With no masker it is for hashing, and sorts dicts."""

    __slots__ = ("_cyclic", "_masker", "_parents", "exact")

    def __init__(self, masker: Masker | None) -> None:
        self._masker = masker
        self._parents: list[Any] = []
        self._cyclic: dict[int, Any] = {}  # by id. Following every path through a graph takes factorial time
        self.exact = True

    def encode(self, value: Any, depth: int) -> Any:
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
            if 0 < len(self._cyclic) <= _SMALL_GRAPH and not any(id(each) in self._cyclic for each in self._parents):
                self._cyclic.clear()  # so that another field that holds it gets it whole too

    def _text(self, text: str) -> Any:
        if self._masker:
            text = self._masker.text(text)
        if not text.isascii():
            try:
                text.encode()
            except UnicodeEncodeError:
                return ExtType(_TEXT, text.encode("utf-8", "surrogatepass"))
        return text

    def _compound(self, value: Any, kind: type, depth: int) -> Any:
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
        if kind.__module__ == "numpy" and value.ndim == 0 and type(item := value.item()) is not kind:
            return self.encode(item, depth)
        return self._opaque(kind, self.encode(_contents(value), depth))

    def _opaque(self, kind: type, contents: Any) -> ExtType:
        self.exact = False
        return self._extension(_OPAQUE, [self._text(kind.__name__), contents])

    def _extension(self, code: int, items: list[Any]) -> ExtType:
        return (_StandIn if self._masker and not self.exact else ExtType)(code, _pack_plain(items))


def _contents(value: Any) -> Any:
    """The plain data inside an object, where it has a usual way of giving it; else its repr."""
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int | float):
        return int.__int__(value) if isinstance(value, int) else float.__float__(value)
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
    try:
        return _ADDRESS.sub("", repr(value))
    except (Exception, SystemExit) as error:
        return f"(its repr raised {type(error).__name__})"


def unpack(data: bytes) -> Any:
    return msgpack.unpackb(data, strict_map_key=False, ext_hook=_decode)


def _unpack_nested(data: bytes) -> Any:
    """`unpackb` takes 40 KB of the C stack for each level, which would overflow a thread's. An Unpacker takes none."""
    unpacker = msgpack.Unpacker(strict_map_key=False, ext_hook=_decode, max_buffer_size=len(data))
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


def _decode(code: int, data: bytes) -> Any:
    with suppress(Exception):  # a later release's code, or an ExtType that was itself the value
        return _DECODERS[code](data)
    return Opaque(f"extension {code}", data)
