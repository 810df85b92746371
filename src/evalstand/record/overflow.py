"""Keep the Attachments of a huge Attempt in pieces, so that no file of a Run passes the 100 MB that GitHub takes.

The pieces are frames of the `overflow` stream. In place of the Attachment lies a list of where they are.
"""

from typing import NamedTuple

import msgpack

from evalstand.record.schema import OVERFLOW
from evalstand.record.segments import HEAD_SIZE, SegmentStream

_MOST_ATTEMPT_BYTES = 64 * 2**20  # in one segment, which may already hold 16 MiB
_PIECE_BYTES = 4 * 2**20
_LIST_START = b"\x92" + msgpack.packb(OVERFLOW)  # an array of two items: the stream's name, and the pieces


class Piece(NamedTuple):
    """Where one frame of the `overflow` stream is."""

    segment: int
    offset: int
    size: int


def spill(bodies: dict[str, bytes], stream: SegmentStream) -> dict[str, bytes]:
    """Return an Attempt's Attachments. If they are too large together, write the large ones to `stream` first."""
    if sum(map(len, bodies.values())) <= _MOST_ATTEMPT_BYTES:
        return bodies
    return {name: _write_pieces(body, stream) if len(body) > _PIECE_BYTES else body for name, body in bodies.items()}


def _write_pieces(body: bytes, stream: SegmentStream) -> bytes:
    pieces = []
    for start in range(0, len(body), _PIECE_BYTES):
        packed = msgpack.packb(body[start : start + _PIECE_BYTES])
        segment, offset = stream.append([packed])
        pieces.append(Piece(segment, offset, HEAD_SIZE + len(packed)))
    listed: bytes = msgpack.packb([OVERFLOW, pieces])
    return listed


def pieces_of(body: bytes) -> list[Piece] | None:
    """Return the pieces that a body stands for, or None if it is the Attachment itself."""
    if not body.startswith(_LIST_START):
        return None
    pieces = [Piece(*fields) for fields in msgpack.unpackb(body)[1]]
    if len({(piece.segment, piece.offset) for piece in pieces}) < len(pieces):
        raise ValueError("a piece that is used twice, by which a small file could stand for a huge one")
    return pieces
