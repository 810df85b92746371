"""Working with files: writing one whole or not at all, reading a user's text, and showing a path in a message."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from evalstand.base.errors import UsageError

# Folders that tools fill, which hold nothing of the project's own. Every walk of a project skips them.
GENERATED_FOLDERS = frozenset({"__pycache__", "node_modules", "site-packages"})
# A folder that holds one of these is a virtual environment, whatever its name.
ENVIRONMENT_MARKS = frozenset({"pyvenv.cfg", "conda-meta"})


def is_skipped_folder(name: str) -> bool:
    """Return whether a search of the project stays out of a folder, since it is hidden or generated."""
    return name.startswith(".") or name in GENERATED_FOLDERS


def write_atomically(
    path: Path, data: bytes | Iterable[bytes], *, partial: Path | None = None, durable: bool = False
) -> None:
    """Write a file so that nobody ever finds half of it: first as `partial`, and then by renaming that.

    `partial` defaults to `NAME.partial` beside the file. It must be on the same disk, and writers that may run at once
    each need their own. With `durable`, the file also survives a power cut, at the cost of waiting for the disk.
    """
    partial = partial or path.with_name(f"{path.name}.partial")
    try:
        with partial.open("wb") as file:
            for part in [data] if isinstance(data, bytes) else data:
                file.write(part)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    except BaseException:
        with suppress(OSError):
            partial.unlink()
        raise
    if durable:
        _sync_folder(path.parent)


def _sync_folder(folder: Path) -> None:
    """Make a rename durable. Windows cannot open a folder, and does not need to."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def read_text(path: Path) -> str:
    """Read a file that a user wrote: as UTF-8, unless it starts with the byte order mark of UTF-16."""
    import webencodings

    try:
        return str(webencodings.decode(path.read_bytes(), "utf-8", "strict")[0])
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{shown(path)} line {line} is not UTF-8. Save the file as UTF-8.") from None


def shown(path: Path | str) -> str:
    """Return a path as messages give it: relative to the current folder, if it is inside that."""
    path, here = Path(path), Path.cwd()
    return str(path.relative_to(here) if path.is_relative_to(here) else path)


def require_file_path(file: Path) -> None:
    """Raise UsageError if a path cannot be written as a file, because it is a folder or lies under a file."""
    if file.is_dir():
        raise UsageError(f"{shown(file)} is a folder. Give a file's name.")
    for parent in file.parents:
        if parent.is_file():
            raise UsageError(f"{shown(file)} cannot be written, since {shown(parent)} is a file. Give another path.")
