"""Clean up the processes, containers and folders of sandboxes, even after `kill -9`.

Each `Cleanup` is announced through a pipe to the janitor, a separate process that runs this file as a script. If the
pipe closes while some are still pending, evalstand has died, and the janitor does them. The script runs without
site-packages, so this file may import only the standard library.

Each line on the pipe is JSON: `[id, action, argument]` announces a cleanup, and `[id]` withdraws it.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import IO, Any, ClassVar, TypeVar

# Each command is given a random mark in this variable. Its descendants inherit it, even those that leave its group.
MARK_VARIABLE = "EVALSTAND_COMMAND"
_TIMEOUT_SECONDS = 60

_Argument = TypeVar("_Argument", int, str, list[str])


def new_mark() -> str:
    """Return a value for `MARK_VARIABLE` that no other command has."""
    return os.urandom(8).hex()


def kill_group(group: int) -> None:
    """Kill a process group, if it still exists."""
    with suppress(ProcessLookupError, PermissionError):  # macOS raises the latter for a group of zombies
        os.killpg(group, signal.SIGKILL)


def kill_marked(mark: str) -> None:
    """Kill every process that has this mark, until no new one turns up. Without /proc, as on macOS, it finds none."""
    entry = f"{MARK_VARIABLE}={mark}".encode()
    killed: set[int] = set()
    while found := _processes_with(entry) - killed:
        killed |= found
        for process in found:
            with suppress(OSError):
                os.kill(process, signal.SIGKILL)


def _processes_with(entry: bytes) -> set[int]:
    """Return the ids of the processes whose environment holds this entry."""
    found = set()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # it has exited, or is another user's
            if entry in (process / "environ").read_bytes():
                found.add(int(process.name))
    return found


def run_quietly(argv: list[str]) -> None:
    """Run a command out of the reach of Ctrl-C, and ignore its output and its exit code."""
    null = subprocess.DEVNULL
    subprocess.run(argv, stdin=null, stdout=null, stderr=null, timeout=_TIMEOUT_SECONDS, start_new_session=True)


def remove_folder(path: str) -> None:
    """Remove a folder, even if a command has taken away permissions or nested folders deeper than Python follows."""
    with suppress(OSError, RecursionError):
        shutil.rmtree(path)
        return
    run_quietly(["chmod", "-R", "u+rwX", path])
    run_quietly(["rm", "-rf", path])
    if os.path.lexists(path):
        raise OSError(f"{path} cannot be removed")


# On the pipe, an action is its index here. The janitor keeps to this order: processes, then containers, then folders.
_ACTIONS: tuple[Callable[[Any], None], ...] = (kill_group, kill_marked, run_quietly, remove_folder)


class Cleanup:
    """An action above, with its argument. If this process dies before `run` or `cancel`, the janitor runs it."""

    _ids: ClassVar = count()
    _lock: ClassVar = threading.Lock()
    _janitor: ClassVar["subprocess.Popen[bytes] | None"] = None

    def __init__(self, action: Callable[[_Argument], None], argument: _Argument) -> None:
        self._id = next(self._ids)
        self._action: Callable[[], None] = partial(action, argument)
        self._send([self._id, _ACTIONS.index(action), argument])

    def run(self) -> None:
        """Clean up now. If that raises, the janitor tries again when this process ends."""
        self._action()
        self.cancel()

    def cancel(self) -> None:
        """Withdraw the cleanup from the janitor."""
        self._send([self._id])

    @classmethod
    def _send(cls, message: list[object]) -> None:
        """Write one line to the janitor, and first start it if it is not running."""
        with cls._lock:
            if cls._janitor is None or cls._janitor.poll() is not None:
                cls._janitor = subprocess.Popen(
                    [sys.executable, "-I", "-S", __file__],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,  # out of the reach of Ctrl-C
                )
            assert cls._janitor.stdin
            cls._janitor.stdin.write(json.dumps(message).encode() + b"\n")
            cls._janitor.stdin.flush()


def _serve(pipe: IO[str]) -> None:
    """Be the janitor: follow the pipe until it closes, and then run the cleanups that are still pending."""
    pending = {}
    for line in pipe:
        with suppress(ValueError):  # the writer died within the line
            cleanup_id, *cleanup = json.loads(line)
            if cleanup:
                pending[cleanup_id] = cleanup
            else:
                pending.pop(cleanup_id, None)
    for action, argument in sorted(pending.values(), key=lambda cleanup: cleanup[0]):
        with suppress(OSError, subprocess.SubprocessError):
            _ACTIONS[action](argument)


if __name__ == "__main__":
    _serve(sys.stdin)
