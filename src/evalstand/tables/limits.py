"""Limit how large and how deep a user's file may be, so that a small file cannot use up the machine's memory.

docs/limits.md lists these limits. Each is far above real use.
"""

from collections.abc import Iterable
from copy import copy
from itertools import islice
from typing import TYPE_CHECKING, Any

from evalstand.base.errors import UsageError

if TYPE_CHECKING:
    from zipfile import ZipFile

MOST_ROWS = 10_000_000
LONGEST_ROW = 2**26
"""In characters."""
DEEPEST = 100
"""How many lists and objects may be inside one another. The report shows no more."""
LARGEST_WHOLE = 2**31
"""The unpacked size in bytes of a file that is held in memory."""
MOST_VALUES = 50_000_000
"""How many values a few bytes may stand for: a sheet's cells, empty ones too, or what YAML aliases repeat."""

_MOST_GROWTH = 500  # on unpacking. Deflate reaches 1,030 on one repeated byte
_ANY_GROWTH_UP_TO = 2**25  # bytes

_CONTAINERS = frozenset({dict, list, tuple})


def require_modest_growth(name: str, packed: int, unpacked: int) -> None:
    """Refuse a decompression bomb, given how many bytes have been read and how many they unpacked to."""
    if unpacked > _ANY_GROWTH_UP_TO and unpacked > _MOST_GROWTH * packed:
        raise UsageError(
            f"{name} unpacks to over {_MOST_GROWTH} times its size, which real data hardly does. "
            "If you trust it, save it without compression."
        )


def require_fit_in_memory(name: str, size: int) -> None:
    """Refuse a file of this many bytes if it is too large to be read whole."""
    if size > LARGEST_WHOLE:
        raise UsageError(
            f"{name} holds over {LARGEST_WHOLE // 2**30} GiB, and a file of its kind is read whole. "
            "Split it, or save it as JSON Lines or CSV."
        )


def require_modest_archive(name: str, archive: "ZipFile", packed: int) -> None:
    """Refuse a zip file of `packed` bytes that unpacks to too much, before another library is given it.

    It is measured by the sizes that it states, and then by unpacking it, since not every library stops at a
    stated size.
    """
    from zipfile import ZIP_DEFLATED

    def require_modest(size: int) -> None:
        require_modest_growth(name, packed, size)
        require_fit_in_memory(name, size)

    require_modest(sum(member.file_size for member in archive.infolist()))
    unpacked = 0
    for member in archive.infolist():
        if member.compress_type != ZIP_DEFLATED:
            continue
        unbounded = copy(member)
        unbounded.file_size = 2**63  # or zipfile itself would stop at the stated size
        with archive.open(unbounded) as file:
            while chunk := file.read(2**20):
                unpacked += len(chunk)
                require_modest(unpacked)


def require_shallow(place: str, values: Iterable[Any]) -> None:
    """Refuse an object that is nested too deeply. `values` are the object's own, and it counts as the first level."""
    for _ in range(DEEPEST):
        containers = [value for value in values if type(value) in _CONTAINERS]
        if not containers:
            return
        next_level: list[Any] = []
        for container in containers:
            next_level.extend(container.values() if type(container) is dict else container)
        values = next_level
    raise too_deep(place)


def too_many_rows(name: str) -> UsageError:
    """Return the error for a file with more rows than MOST_ROWS."""
    return UsageError(f"{name} has more than {MOST_ROWS:,} rows. Split it into several files.")


def require_few_rows(name: str, rows: Iterable[object]) -> None:
    """Refuse a file before any of it is kept, given something cheap for each row. Reading that many takes minutes."""
    if list(islice(rows, MOST_ROWS, MOST_ROWS + 1)):
        raise too_many_rows(name)


def too_long(place: str) -> UsageError:
    """Return the error for a row that is longer than LONGEST_ROW."""
    return UsageError(
        f"{place}: the row is longer than {LONGEST_ROW:,} characters. If no quote is left open, keep its largest "
        "values in files of their own, and name those in the row."
    )


def too_deep(place: str) -> UsageError:
    """Return the error for a value that is nested deeper than DEEPEST."""
    return UsageError(f"{place}: lists and objects are nested more than {DEEPEST} deep. Flatten them.")
