"""How large and how deep a user's file may be. docs/limits.md lists these; each is far above real use."""

from collections.abc import Iterable
from copy import copy
from typing import TYPE_CHECKING, Any

from evalstand.base.errors import UsageError

if TYPE_CHECKING:
    from zipfile import ZipFile

MOST_ROWS = 10_000_000
LONGEST_ROW = 2**26  # characters
DEEPEST = 100  # lists and objects inside one another. The report shows no more
LARGEST_WHOLE = 2**31  # bytes, unpacked, of a file that is held in memory
MOST_VALUES = 50_000_000  # that a few bytes may stand for: a sheet's cells, empty ones too, or what aliases repeat
_MOST_GROWTH = 500  # on unpacking. Deflate reaches 1,030 on one repeated byte
_ANY_GROWTH_UP_TO = 2**25

_CONTAINERS = frozenset({dict, list, tuple})


def require_modest_growth(name: str, packed: int, unpacked: int) -> None:
    if unpacked > _ANY_GROWTH_UP_TO and unpacked > _MOST_GROWTH * packed:
        raise UsageError(
            f"{name} unpacks to over {_MOST_GROWTH} times its size, which real data hardly does. "
            "If you trust it, save it without compression."
        )


def require_fit_in_memory(name: str, size: int) -> None:
    if size > LARGEST_WHOLE:
        raise UsageError(
            f"{name} holds over {LARGEST_WHOLE // 2**30} GiB, and a file of its kind is read whole. "
            "Split it, or save it as JSON Lines or CSV."
        )


def too_long(place: str) -> UsageError:
    return UsageError(
        f"{place}: the row is longer than {LONGEST_ROW:,} characters. If no quote is left open, keep its largest "
        "values in files of their own, and name those in the row."
    )


def too_deep(place: str) -> UsageError:
    return UsageError(f"{place}: lists and objects are nested more than {DEEPEST} deep. Flatten them.")


def require_shallow(place: str, values: Iterable[Any]) -> None:
    """`values` are those of one object, which is the first level."""
    for _ in range(DEEPEST):
        if not (inner := [each for each in values if type(each) in _CONTAINERS]):
            return
        values = [value for each in inner for value in (each.values() if type(each) is dict else each)]
    raise too_deep(place)


def require_modest_archive(name: str, archive: "ZipFile", packed: int) -> None:
    """By the sizes that it states, and then by unpacking it, since not every library stops at a stated size."""
    from zipfile import ZIP_DEFLATED

    def require_modest(size: int) -> None:
        require_modest_growth(name, packed, size)
        require_fit_in_memory(name, size)

    require_modest(sum(member.file_size for member in archive.infolist()))
    size = 0
    for member in map(copy, archive.infolist()):
        if member.compress_type == ZIP_DEFLATED:
            member.file_size = 2**63
            with archive.open(member) as file:
                while chunk := file.read(2**20):
                    require_modest(size := size + len(chunk))
