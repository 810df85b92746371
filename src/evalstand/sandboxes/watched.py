"""`ctx.sandbox`: any sandbox, with its arguments checked and its commands kept as evidence."""

import os
import posixpath
import reprlib
import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from evalstand.base import options
from evalstand.base.errors import UsageError
from evalstand.sandboxes.changes import Changes
from evalstand.sandboxes.protocol import CommandResult, Sandbox

if TYPE_CHECKING:
    from evalstand.authoring.evidence import Evidence


class WatchedSandbox:
    def __init__(self, sandbox: Sandbox, evidence: "Evidence") -> None:
        if missing := [name for name in ("run", "write", "read") if not callable(getattr(sandbox, name, None))]:
            raise UsageError(
                f"The sandbox gave {reprlib.repr(sandbox)}, which has no {missing[0]}(). "
                "Yield an object with the methods of evalstand.sandboxes.Sandbox."
            )
        self._sandbox, self._evidence, self._changes = sandbox, evidence, Changes(sandbox)

    async def run(
        self,
        argv: Sequence[str | os.PathLike[str]],
        *,
        timeout: float | None = None,
        stdin: str | bytes | None = None,
        env: Mapping[str, str] | None = None,
    ) -> CommandResult:
        """Run a command in the working folder, with no shell. One that fails or times out raises nothing."""
        words, variables = arguments_of(argv), dict(env or {})
        timeout = None if timeout is None else options.seconds(timeout, "timeout")
        given = b"" if stdin is None else _bytes_of(stdin, "stdin")
        for name, value in variables.items():
            if not isinstance(name, str) or not isinstance(value, str):
                raise UsageError(f"env must map names to text, but {name!r} is a {type(value).__name__}.")
        entry, began = self._evidence.begin_command(words, given), time.perf_counter()
        result = await self._sandbox.run(words, timeout=timeout, stdin=given, env=variables)
        self._evidence.end_command(entry, result, time.perf_counter() - began)
        return result

    async def write(self, path: str | os.PathLike[str], data: str | bytes, *, executable: bool = False) -> None:
        """Create or replace a file, and make the folders above it. Text is written as UTF-8."""
        await self._sandbox.write(_inside(path), _bytes_of(data, "The data to write"), executable=executable)

    async def read(self, path: str | os.PathLike[str]) -> bytes:
        return await self._sandbox.read(_inside(path))

    async def read_text(self, path: str | os.PathLike[str]) -> str:
        """A file as UTF-8, with U+FFFD for any byte that is not."""
        return (await self.read(path)).decode(errors="replace")


def arguments_of(argv: Any) -> list[str]:
    if not isinstance(argv, list | tuple) or not argv or not all(isinstance(each, str | os.PathLike) for each in argv):
        hint = ' No shell reads it; for one, write ["sh", "-c", "..."].' if isinstance(argv, str) else ""
        raise UsageError(f'argv must be a list of text, such as ["python", "a.py"], not {reprlib.repr(argv)}.{hint}')
    return [os.fspath(each) for each in argv]


def _bytes_of(data: Any, label: str) -> bytes:
    if not isinstance(data, str | bytes | bytearray):
        raise UsageError(f"{label} must be text or bytes, not {reprlib.repr(data)}.")
    return data.encode(errors="backslashreplace") if isinstance(data, str) else bytes(data)


def _inside(path: str | os.PathLike[str]) -> str:
    normal = posixpath.normpath(os.fspath(path))
    if normal.startswith("/") or normal.partition("/")[0] == "..":
        raise PermissionError(f"{os.fspath(path)!r} leads out of the sandbox. Give a path from its working folder.")
    return normal
