"""Which Runs are under way on this machine, and which have crashed: each writer holds a lock until it has sealed.

filelock is slow to import, so a command that only reads imports this module only once it meets a Run with no seal.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from evalstand.record.stored import run_folder, run_ids

WATCH_PREFIX = "watch-"  # of the id of a `watch`, as "run-" is of a Run's

_PROBE_SECONDS = 0.05  # long enough for another reader to finish its own probe of the same lock


def live_folder(record: Path) -> Path:
    """Return the folder of the locks. They describe this machine, so they stay out of a Record that may be copied."""
    return record.parent / "live" if record.parent.name == ".evalstand" else record / "live"


def scratch_record(record: Path, watch_id: str) -> Path:
    """Return where a watch that stores nothing writes its Runs. The watch holds a RunLock of its id while it lives."""
    return live_folder(record) / f"{watch_id}.record"


def started_here(record: Path) -> dict[Path, str]:
    """Return the folder of each Run that may be under way, with the id of the lock that says whether it is."""
    found = {}
    with suppress(OSError):
        for name in sorted(os.listdir(live_folder(record))):  # noqa: PTH208
            if "." in name:  # a lock or a scratch Record, and not a mark
                continue
            if name.startswith("run-"):
                found[run_folder(record, name)] = name
            elif name.startswith(WATCH_PREFIX):
                scratch = scratch_record(record, name)
                found |= {run_folder(scratch, run_id): name for run_id in run_ids(scratch)}
    return found


class RunLock:
    """Two files in the live folder: a mark that a Run was started here, and a lock that its living writer holds.

    A mark whose lock is free therefore means a crash.
    """

    def __init__(self, record: Path, run_id: str) -> None:
        self._mark = live_folder(record) / run_id
        self._lock = FileLock(self._mark.with_suffix(".lock"), thread_local=False)

    def was_started_here(self) -> bool:
        """Return whether the mark is there: the Run is running on this machine, or crashed on it."""
        return self._mark.exists()

    def take(self) -> None:
        """Become the Run's writer. The lock comes before the mark, or the Run would briefly seem to have crashed."""
        self._mark.parent.mkdir(parents=True, exist_ok=True)
        self._lock.acquire()
        self._mark.touch()

    def release(self) -> None:
        """Let go of the lock and keep the mark, which leaves the Run as crashed."""
        self._lock.release()

    def remove(self) -> None:
        """Let go of the lock and delete both files, once the Run is sealed or gone."""
        self._mark.unlink(missing_ok=True)
        self._lock.release()
        with suppress(OSError):
            Path(self._lock.lock_file).unlink()

    @contextmanager
    def if_crashed(self) -> Iterator[bool]:
        """Yield whether the Run was started here and its writer is gone. If so, the lock is held during the block."""
        crashed = False
        if self._mark.exists():
            with suppress(Timeout):
                self._lock.acquire(timeout=_PROBE_SECONDS)
                crashed = True
        try:
            yield crashed
        finally:
            self._lock.release()

    def is_held(self) -> bool:
        """Return whether the Run has a living writer. On a disk that cannot be written, it is taken to have none."""
        try:
            with self.if_crashed() as crashed:
                return not crashed and self._mark.exists()
        except OSError:
            return False
