"""Frames, and the append-only segment files that hold them.

A frame is a marker, a length, a CRC and a body. The constraints: a torn or zero-filled tail and any flipped bit are
noticed; damage costs only the frames that it touches; and Git takes the file for binary. So the marker holds a zero
byte and lets a reader find the next frame, and the CRC starts from the frame's own offset, so that a frame quoted
inside someone's output is never taken for a real one.
"""

import errno
import os
from collections.abc import Iterator
from contextlib import suppress
from io import FileIO
from pathlib import Path
from struct import Struct
from zlib import crc32

from evalstand.base.files import write_atomically
from evalstand.record.schema import segment_name

MARKER = b"\xc1\x00ev"  # msgpack never uses 0xC1, and neither does UTF-8
_HEAD = Struct("<4sII")  # the marker, the body's length, the CRC
HEAD_SIZE = _HEAD.size
SEGMENT_BYTES = 16 * 2**20  # a stream starts a new segment once the last has reached this size

# How many times over a file's size a search for frames may checksum in vain. Without a limit, a file that is full of
# false markers would take quadratic time.
_MOST_PASSES = 64


def frame(body: bytes, offset: int) -> bytes:
    """Return the frame of a body, to be written at `offset` in its file."""
    return _HEAD.pack(MARKER, len(body), crc32(body, offset)) + body


def body_at(data: bytes, start: int, offset: int) -> bytes | None:
    """Return the body of the frame at `start` in `data`, which lies at `offset` in its file. None if it is damaged."""
    if not 0 <= start <= len(data) - HEAD_SIZE:
        return None
    marker, length, crc = _HEAD.unpack_from(data, start)
    start += HEAD_SIZE
    if marker != MARKER or start + length > len(data):
        return None
    body = data[start : start + length]
    return body if crc32(body, offset) == crc else None


def scan(data: bytes) -> Iterator[tuple[int, bytes | None]]:
    """Yield the offset and the body of each frame in a file. The body is None where a damaged stretch starts."""
    size = len(data)
    allowance = _MOST_PASSES * size
    offset = 0
    is_in_damage = False
    while 0 <= offset < size and allowance > 0:
        body = body_at(data, offset, offset)
        if body is not None:
            yield offset, body
            offset += HEAD_SIZE + len(body)
            is_in_damage = False
            continue
        if not is_in_damage:
            yield offset, None
            is_in_damage = True
        claimed_length = int.from_bytes(data[offset + 4 : offset + 8], "little")
        if offset + claimed_length < size:  # or else it was refused without a checksum
            allowance -= claimed_length
        offset = data.find(MARKER, offset + 1)


def write_whole(path: Path, body: bytes) -> None:
    """Write a file of one frame, so that it is either whole or absent, even after a power cut."""
    write_atomically(path, frame(body, 0), durable=True)


class SegmentStream:
    """Appends frames to one of a Run's streams: a series of numbered files, each made when it is first needed."""

    def __init__(self, folder: Path, stream: str) -> None:
        self._folder = folder
        self._stream = stream
        self._file: FileIO | None = None  # unbuffered, so that a kill loses nothing that was appended
        self._size = 0  # of that file
        self._closed_sizes: list[int] = []  # of the segments before it
        self._is_unsynced = False
        self._sync_error: OSError | None = None

    def append(self, bodies: list[bytes]) -> tuple[int, int]:
        """Hand frames to the operating system, all in one segment. Return its number and the first frame's offset."""
        file = self._file
        if file is None or self._size >= SEGMENT_BYTES:
            file = self._start_segment()
        start = end = self._size
        frames = []
        for body in bodies:
            framed = frame(body, end)
            frames.append(framed)
            end += len(framed)
        data = b"".join(frames)
        try:
            while (written := file.write(data)) < len(data):
                data = data[written:]
        except OSError:
            # Should room come free, the next frame must lie at the offset that its CRC starts from.
            file.seek(start)
            file.truncate()
            raise
        self._size = end
        self._is_unsynced = True
        return len(self._closed_sizes) + 1, start

    def _start_segment(self) -> FileIO:
        """Make the current segment durable, if there is one, and open the next."""
        if self._file is not None:
            os.fsync(self._file.fileno())
            self._file.close()
            self._closed_sizes.append(self._size)
        self._file = FileIO(self._folder / segment_name(self._stream, len(self._closed_sizes) + 1), "x")
        self._size = 0
        return self._file

    def sync_in_background(self) -> None:
        """Make what has been appended durable. This method alone may be called from another thread.

        A failure is kept for `close` to raise, since the operating system reports it only once.
        """
        if not self._is_unsynced or self._file is None:
            return
        self._is_unsynced = False
        try:
            os.fsync(self._file.fileno())
        except ValueError:
            pass  # the writing thread has just synced and closed the segment
        except OSError as error:
            if error.errno != errno.EBADF:  # which means the same
                self._sync_error = error

    def close(self) -> dict[str, int]:
        """Make every segment durable, and return the size of each by file name."""
        if self._file is None:
            return {}
        with self._file:
            os.fsync(self._file.fileno())
        if self._sync_error:
            raise self._sync_error
        sizes = [*self._closed_sizes, self._size]
        return {segment_name(self._stream, number): size for number, size in enumerate(sizes, 1)}

    def abandon(self) -> None:
        """Close the stream without waiting for the disk, and without raising."""
        if self._file is not None:
            with suppress(OSError):
                self._file.close()
