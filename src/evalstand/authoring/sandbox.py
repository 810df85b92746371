"""`ctx.sandbox`: what any sandbox must do, and the wrapper through which a task uses one.

The wrapper checks arguments, keeps each command as evidence and tracks changes to files. So a sandbox itself, whether
the user's or one from `evalstand.sandboxes`, has only three simple methods to provide.
"""

import os
import posixpath
import reprlib
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from evalstand.authoring.diffs import ChangeTracker
from evalstand.authoring.evidence import Evidence, keep_output
from evalstand.authoring.spans import milliseconds_since
from evalstand.base import options
from evalstand.base.errors import UsageError


@dataclass(frozen=True)
class CommandResult:
    """How a command ended. It is true if the command succeeded."""

    exit_code: int | None  # None after a timeout
    stdout: str = ""
    stderr: str = ""
    timed_out: bool = False
    truncated: bool = False  # it wrote more than the sandbox keeps

    def __bool__(self) -> bool:
        return self.exit_code == 0


class Sandbox(Protocol):
    """A place for one Attempt's files and commands.

    `experiment(sandbox=)` takes a function of the Case that returns a context manager of one. Paths are relative to
    the working folder, with `/`, and have no `..`.

    For a diff, add `async def files()`. It returns, for each path, its size (None unless it is a regular file) and a
    text that changes whenever its content does. Set `reaches_loopback = True` if its commands can connect to this
    machine's 127.0.0.1.
    """

    async def run(
        self, argv: list[str], *, timeout: float | None, stdin: bytes, env: Mapping[str, str]
    ) -> CommandResult:
        """Run a command in the working folder. If the call is cancelled, stop the command."""

    async def write(self, path: str, data: bytes, *, executable: bool) -> None:
        """Create or replace a file, and make the folders above it."""

    async def read(self, path: str) -> bytes:
        """Return a file's content, or raise FileNotFoundError."""


class RecordingSandbox:
    """The type of `ctx.sandbox`: any Sandbox, with its arguments checked and its commands kept as evidence."""

    def __init__(self, sandbox: Sandbox, evidence: Evidence) -> None:
        for method in ("run", "write", "read"):
            if not callable(getattr(sandbox, method, None)):
                raise UsageError(
                    f"The sandbox gave {reprlib.repr(sandbox)}, which has no {method}(). "
                    "Yield an object with the methods of evalstand.sandboxes.Sandbox."
                )
        self._sandbox = sandbox
        self._evidence = evidence
        self._reaches_loopback = bool(getattr(sandbox, "reaches_loopback", False))  # for `agents.command`
        # The runner and the Conversation drive this. The underscore only keeps it from users.
        self._changes = ChangeTracker(list_files=getattr(sandbox, "files", None), read_file=sandbox.read)

    async def run(
        self,
        argv: Sequence[str | os.PathLike[str]],
        *,
        timeout: float | None = None,
        stdin: str | bytes | None = None,
        env: Mapping[str, str] | None = None,
    ) -> CommandResult:
        """Run a command in the working folder, with no shell. One that fails or times out raises nothing."""
        arguments = checked_argv(argv)
        variables = dict(env or {})
        timeout = None if timeout is None else options.seconds(timeout, "timeout")
        input_bytes = b"" if stdin is None else _as_bytes(stdin, "stdin")
        for name, value in variables.items():
            if not isinstance(name, str) or not isinstance(value, str):
                raise UsageError(f"env must map names to text, but {name!r} is a {type(value).__name__}.")

        entry = self._evidence.begin_command(arguments, input_bytes)
        began = time.perf_counter()
        result = await self._sandbox.run(arguments, timeout=timeout, stdin=input_bytes, env=variables)
        entry["exit_code"] = result.exit_code
        entry["timed_out"] = result.timed_out
        entry["duration_ms"] = milliseconds_since(began)
        keep_output(entry, stdout=result.stdout, stderr=result.stderr, is_truncated=result.truncated)
        return result

    async def write(self, path: str | os.PathLike[str], data: str | bytes, *, executable: bool = False) -> None:
        """Create or replace a file, and make the folders above it. Text is written as UTF-8."""
        await self._sandbox.write(_checked_path(path), _as_bytes(data, "The data to write"), executable=executable)

    async def read(self, path: str | os.PathLike[str]) -> bytes:
        """Return a file's content."""
        return await self._sandbox.read(_checked_path(path))

    async def read_text(self, path: str | os.PathLike[str]) -> str:
        """Return a file's content as UTF-8 text, with U+FFFD for any byte that does not fit."""
        return (await self.read(path)).decode(errors="replace")


def checked_argv(argv: Any) -> list[str]:
    """Return a command's arguments as a list of text. Raise if it is a single string, as for a shell, or is empty."""
    is_list = isinstance(argv, list | tuple) and len(argv) > 0
    if not is_list or not all(isinstance(argument, str | os.PathLike) for argument in argv):
        hint = ' No shell reads it; for one, write ["sh", "-c", "..."].' if isinstance(argv, str) else ""
        raise UsageError(f'argv must be a list of text, such as ["python", "a.py"], not {reprlib.repr(argv)}.{hint}')
    return [os.fspath(argument) for argument in argv]


def _as_bytes(data: Any, label: str) -> bytes:
    if not isinstance(data, str | bytes | bytearray):
        raise UsageError(f"{label} must be text or bytes, not {reprlib.repr(data)}.")
    return data.encode(errors="backslashreplace") if isinstance(data, str) else bytes(data)


def _checked_path(path: str | os.PathLike[str]) -> str:
    """Return a path with no `..`, or raise if it leaves the working folder. Links are the sandbox's own concern."""
    normal = posixpath.normpath(os.fspath(path))
    if normal.startswith("/") or normal.partition("/")[0] == "..":
        raise PermissionError(f"{os.fspath(path)!r} leads out of the sandbox. Give a path from its working folder.")
    return normal
