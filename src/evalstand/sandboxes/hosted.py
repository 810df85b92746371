"""A sandbox hosted in a temporary folder on this machine, and `local`, which runs commands there with no isolation.

A `SandboxFactory` is what an Experiment declares, and it opens a `HostedSandbox` for each Attempt. The three built-in
factories differ only in how they run a command. Files are always read and written from outside, through the folder.
"""

import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from evalstand.authoring.blocking import run_untracked
from evalstand.authoring.diffs import Listing
from evalstand.authoring.identity import BuiltIn
from evalstand.authoring.sandbox import CommandResult
from evalstand.authoring.scope import unobserved
from evalstand.base.errors import UsageError
from evalstand.models import Case
from evalstand.sandboxes.folders import ALREADY_REMOVED, WorkingFolder
from evalstand.sandboxes.janitor import MARK_VARIABLE, Cleanup, kill_group, kill_marked, new_mark, remove_folder
from evalstand.sandboxes.processes import CommandLimits, run_process

DEFAULT_TIMEOUT = 600  # seconds
DEFAULT_MAX_OUTPUT = 2**20  # bytes
DEFAULT_MEMORY_MB = 2048
WORK_MOUNT = "/sandbox/work"  # the working folder, as an isolated command sees it

_INHERITED_VARIABLES = ("HOME", "LANG", "LC_ALL", "LOGNAME", "TMPDIR", "TZ", "USER")


class HostedSandbox:
    """One Attempt's sandbox. Its `root` holds the folders `work`, `home`, and `bin` with `python` in it."""

    def __init__(self, factory: "SandboxFactory", root: Path) -> None:
        self.factory = factory
        self.root = root
        self.reaches_loopback = factory.reaches_loopback()
        self.folder = WorkingFolder(root / "work")
        self.process_groups: set[int] = set()  # of the commands that are running
        self.cleanups: list[Cleanup] = []  # done in reverse order when the sandbox is removed
        self.is_closed = False

    async def run(
        self, argv: list[str], *, timeout: float | None, stdin: bytes, env: Mapping[str, str]
    ) -> CommandResult:
        if self.is_closed:
            raise RuntimeError(ALREADY_REMOVED)
        limits = replace(self.factory.limits, timeout=timeout) if timeout else self.factory.limits
        return await self.factory.run(self, argv, limits, stdin, env)

    async def write(self, path: str, data: bytes, *, executable: bool) -> None:
        await run_untracked(self.folder.write, path, data, executable)

    async def read(self, path: str) -> bytes:
        return await run_untracked(self.folder.read, path)

    async def files(self) -> Listing:
        return await run_untracked(self.folder.files)

    def create(self) -> None:
        """Make the folders. Their removal is arranged first, so that no crash can leave them behind."""
        self.cleanups.append(Cleanup(remove_folder, str(self.root)))
        self.root.mkdir(mode=0o700)
        for name in ("work", "home", "bin"):
            (self.root / name).mkdir()
        # A link would lose the virtual environment, which Python finds beside the path that it was started by.
        python = self.root / "bin" / "python"
        python.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n', encoding="utf-8")
        python.chmod(0o755)

    def remove(self) -> None:
        """Kill the commands that are still running, then remove all that was made for the sandbox. This blocks."""
        for group in list(self.process_groups):
            kill_group(group)
        self.folder.close()
        while self.cleanups:
            self.cleanups.pop().run()


class SandboxFactory(BuiltIn):
    """What `local()`, `bubblewrap()` and `container()` return. Called with a Case, it opens a sandbox."""

    limits: CommandLimits

    def reaches_loopback(self) -> bool:
        """Whether its commands can connect to this machine's 127.0.0.1."""
        return False

    @asynccontextmanager
    async def __call__(self, case: Case) -> AsyncIterator[HostedSandbox]:
        """Yield a new sandbox, and remove it however the block ends."""
        with unobserved():
            root = Path(tempfile.gettempdir()).resolve() / f"evalstand-{os.urandom(8).hex()}"
        sandbox = HostedSandbox(self, root)
        try:
            with unobserved():
                sandbox.create()
            await self.start(sandbox, case)
            yield sandbox
        finally:
            sandbox.is_closed = True
            await run_untracked(sandbox.remove)

    async def prepare(self, cases: Sequence[Case]) -> None:
        """Raise if this kind of sandbox cannot work on this machine. The runner calls it before any case."""
        if os.name != "posix":
            raise UsageError("The built-in sandboxes need Linux or macOS. On Windows, run evalstand in WSL.")

    async def start(self, sandbox: HostedSandbox, case: Case) -> None:
        """Start whatever must last from one command to the next. Only a container has any such thing."""

    async def run(
        self, sandbox: HostedSandbox, argv: list[str], limits: CommandLimits, stdin: bytes, env: Mapping[str, str]
    ) -> CommandResult:
        """Run one command in the sandbox's working folder."""
        raise NotImplementedError


def local(*, timeout: float = DEFAULT_TIMEOUT, max_output: int = DEFAULT_MAX_OUTPUT) -> SandboxFactory:
    """Give each Attempt a temporary folder. Its commands can do all that you can, so run only code that you trust."""
    return Local(CommandLimits.checked(timeout, max_output))


@dataclass
class Local(SandboxFactory):
    """Runs commands as the user, in the temporary folder. It is no security boundary."""

    limits: CommandLimits

    def settings(self) -> list[Any]:
        return [self.limits.timeout, self.limits.max_output]

    def reaches_loopback(self) -> bool:
        return True

    async def run(
        self, sandbox: HostedSandbox, argv: list[str], limits: CommandLimits, stdin: bytes, env: Mapping[str, str]
    ) -> CommandResult:
        """Run a command with only a few of our variables, then kill whatever it left running."""
        mark = new_mark()
        variables = {name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ}
        variables["PATH"] = os.pathsep.join([str(sandbox.root / "bin"), *os.get_exec_path()])
        variables.update(env)
        variables[MARK_VARIABLE] = mark
        kill_strays = Cleanup(kill_marked, mark)
        try:
            return await run_process(
                argv, limits, stdin=stdin, env=variables, cwd=sandbox.folder.path, groups=sandbox.process_groups
            )
        except (FileNotFoundError, PermissionError) as error:
            exit_code = 127 if isinstance(error, FileNotFoundError) else 126  # as shells and the other sandboxes give
            return CommandResult(exit_code, stderr=f"{argv[0]}: {error.strerror}\n")
        finally:
            await run_untracked(kill_strays.run)


def find_program(name: str, remedy: str) -> str:
    """Return the path of a program that a sandbox needs, or raise with the remedy."""
    path = shutil.which(name)
    if path is None:
        raise UsageError(f"There is no program {name!r} on the PATH. {remedy}")
    return path


def failure_reason(result: CommandResult) -> str:
    """Return why one of a sandbox's own commands failed, for an error message."""
    if result.timed_out:
        return "it did not finish"
    return result.stderr.strip()[-1000:] or f"exit code {result.exit_code}"
