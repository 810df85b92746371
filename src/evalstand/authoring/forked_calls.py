"""`ForkedCalls`: how a forked child, such as a `multiprocessing` worker, tells the Batch what its model calls cost.

The child has only a copy of its Attempt, so nothing that it traces reaches the Record.
"""

import os
import struct
from contextlib import suppress
from math import isnan, nan

_PRICE = struct.Struct("d")  # NaN if it is unknown. So short a write to a pipe is never split
_READ_BYTES = 8192 * _PRICE.size


class ForkedCalls:
    """A pipe from all children to the process that made it. Neither end ever waits."""

    def __init__(self) -> None:
        self._parent = os.getpid()
        reading, writing = os.pipe()
        os.set_blocking(reading, False)
        os.set_blocking(writing, False)
        self._reading, self._writing = os.fdopen(reading, "rb", buffering=0), os.fdopen(writing, "wb", buffering=0)

    @property
    def is_in_child(self) -> bool:
        return os.getpid() != self._parent

    def report(self, price: float | None) -> None:
        """Tell the parent of one call."""
        with suppress(OSError):
            self._writing.write(_PRICE.pack(nan if price is None else price))

    def take(self) -> list[float | None]:
        """Return the price of each call that was reported since the last time."""
        data = b"" if self._reading.closed else self._reading.read(_READ_BYTES) or b""
        return [None if isnan(price) else price for (price,) in _PRICE.iter_unpack(data)]

    def close(self) -> None:
        self._reading.close()
        self._writing.close()
