"""Read, write and list a sandbox's working folder from outside, while untrusted commands also write to it.

No path may lead out of the folder, even if a command swaps a folder for a link midway. So each step of a path is opened
relative to the descriptor of the step before, and never through a link.
"""

import hashlib
import os
import stat
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from evalstand.authoring.diffs import Listing

ALREADY_REMOVED = "The sandbox has been removed, since its case is over."

_LARGEST_READ = 2**28  # bytes
_LARGEST_HASHED = 2**20  # bytes
_CLOCK_TICK_NS = 50_000_000  # two writes within one tick of the file system's clock have the same times
_UNLISTED = frozenset({".git", "__pycache__"})
_DEEPEST = 100  # folders
_SPECIAL = (None, "")  # how a pipe, a device, or a folder that cannot be entered is listed


class _HashedFile(NamedTuple):
    """A file's hash, which holds for as long as the file's size, times and inode stay the same."""

    signature: tuple[int, int, int, int]
    digest: str


class WorkingFolder:
    """A sandbox's working folder. Its methods block, and take turns when several threads call them."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.Lock()
        self._is_closed = False
        self._hashed: dict[str, _HashedFile] = {}

    def read(self, path: str) -> bytes:
        """Return the content of a regular file."""
        with self._open_file(path, os.O_RDONLY) as descriptor, open(descriptor, "rb", closefd=False) as file:
            size = os.fstat(descriptor).st_size
            if size > _LARGEST_READ:
                raise OSError(f"{path!r} has {size:,} bytes, and at most {_LARGEST_READ:,} are read from a sandbox.")
            return file.read(size)

    def write(self, path: str, data: bytes, executable: bool) -> None:
        """Create or replace a regular file, and make the folders above it."""
        flags = os.O_WRONLY | os.O_CREAT
        with self._open_file(path, flags) as descriptor, open(descriptor, "wb", closefd=False) as file:
            file.truncate()
            file.write(data)
            if executable:
                os.fchmod(descriptor, 0o755)

    def files(self) -> Listing:
        """List every file with its size and stamp. A link is not followed: its stamp is its target."""
        listing: Listing = {}
        with self._open_top() as top:
            self._list_into(listing, top, prefix="")
        return listing

    def close(self) -> None:
        """Wait for a read or a write in progress, and allow no more."""
        with self._lock:
            self._is_closed = True

    @contextmanager
    def _open_top(self) -> Iterator[int]:
        """Yield a descriptor of the folder itself, and hold the lock meanwhile."""
        with self._lock:
            if self._is_closed:
                raise RuntimeError(ALREADY_REMOVED)
            with _open_in(None, str(self.path), os.O_DIRECTORY) as top:
                yield top

    @contextmanager
    def _open_file(self, path: str, flags: int) -> Iterator[int]:
        """Yield a descriptor of a regular file inside the folder.

        Links are resolved first, and after that none is followed. So one that appears meanwhile causes an error.
        """
        real = Path(os.path.realpath(self.path / path))
        if not real.is_relative_to(self.path):
            raise PermissionError(f"{path!r} leads out of the sandbox, through a symbolic link.")
        *folders, name = real.relative_to(self.path).parts or ["."]
        with self._open_top() as parent, ExitStack() as stack:
            try:
                for folder in folders:
                    if flags & os.O_CREAT:
                        with suppress(FileExistsError):
                            os.mkdir(folder, dir_fd=parent)
                    parent = stack.enter_context(_open_in(parent, folder, os.O_DIRECTORY))
                descriptor = stack.enter_context(_open_in(parent, name, flags))
            except OSError as error:  # the errno picks the subclass again, such as FileNotFoundError
                raise OSError(error.errno, f"{error.strerror} in the sandbox", path) from None
            if not stat.S_ISREG(os.fstat(descriptor).st_mode):
                raise OSError(f"{path!r} in the sandbox is not a regular file.")
            yield descriptor

    def _list_into(self, listing: Listing, folder: int, prefix: str) -> None:
        """Add all that is under one folder to a listing. `prefix` is the folder's path, with a final slash."""
        for name in set(os.listdir(folder)) - _UNLISTED:
            path = prefix + name
            try:
                status = os.lstat(name, dir_fd=folder)
                if stat.S_ISREG(status.st_mode):
                    listing[path] = (status.st_size, self._stamp(path, name, folder, status))
                elif stat.S_ISLNK(status.st_mode):
                    listing[path] = (None, os.readlink(name, dir_fd=folder))
                elif stat.S_ISDIR(status.st_mode) and prefix.count("/") < _DEEPEST:
                    with _open_in(folder, name, os.O_DIRECTORY) as inner:
                        self._list_into(listing, inner, prefix=f"{path}/")
                else:
                    listing[path] = _SPECIAL
            except FileNotFoundError:  # a command has just removed it
                continue
            except OSError:
                listing[path] = _SPECIAL

    def _stamp(self, path: str, name: str, folder: int, status: os.stat_result) -> str:
        """Return text that changes when a file does: a hash of its content, or for a large one its size and times."""
        signature = (status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
        if status.st_size > _LARGEST_HASHED:
            return str(signature)
        known = self._hashed.get(path)
        if known and known.signature == signature:
            return known.digest
        # A file that has only just been written could change again under the same signature, so its hash is not kept.
        is_settled = time.time_ns() - status.st_ctime_ns > _CLOCK_TICK_NS
        with _open_in(folder, name, os.O_RDONLY) as descriptor:
            digest = hashlib.sha256(os.read(descriptor, _LARGEST_HASHED)).hexdigest()
        if is_settled:
            self._hashed[path] = _HashedFile(signature, digest)
        else:
            self._hashed.pop(path, None)
        return digest


@contextmanager
def _open_in(parent: int | None, name: str, flags: int) -> Iterator[int]:
    """Yield a descriptor of one entry of a folder, or raise if it is a link."""
    # Without O_NONBLOCK, opening a named pipe would wait for ever.
    descriptor = os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o644, dir_fd=parent)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
