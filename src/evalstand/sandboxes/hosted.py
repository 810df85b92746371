"""What the three built-in sandboxes share: a temporary folder on this machine, which is always removed."""

import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from evalstand.authoring.blocking import in_private
from evalstand.authoring.conditions import BuiltIn
from evalstand.authoring.scope import unobserved
from evalstand.base.errors import UsageError
from evalstand.models import Case
from evalstand.sandboxes.folders import Folder
from evalstand.sandboxes.janitor import Chore, kill_group, remove_folder
from evalstand.sandboxes.processes import Limits
from evalstand.sandboxes.protocol import CommandResult

TIMEOUT_SECONDS = 600
MAX_OUTPUT = 2**20
MEMORY_MB = 2048
WORK = "/sandbox/work"  # the working folder, as an isolated command sees it


@dataclass
class Hosted:
    """One Attempt's sandbox. `root` holds `work`, `home`, and `bin` with `python` in it."""

    kind: "Kind"
    root: Path
    folder: Folder
    groups: set[int] = field(default_factory=set)  # of the commands that are running
    chores: list[Chore] = field(default_factory=list)
    is_closed: bool = False

    async def run(
        self, argv: list[str], *, timeout: float | None, stdin: bytes, env: Mapping[str, str]
    ) -> CommandResult:
        if self.is_closed:
            raise RuntimeError("The sandbox has been removed, since its Attempt is over.")
        limits = replace(self.kind.limits, timeout=timeout) if timeout else self.kind.limits
        return await self.kind.run(self, argv, limits, stdin, env)

    async def write(self, path: str, data: bytes, *, executable: bool) -> None:
        await in_private(self.folder.write, path, data, executable)

    async def read(self, path: str) -> bytes:
        return await in_private(self.folder.read, path)

    async def files(self) -> dict[str, tuple[int | None, str]]:
        return await in_private(self.folder.files)

    def make(self) -> None:
        self.chores.append(Chore(remove_folder, str(self.root)))
        self.root.mkdir(mode=0o700)
        for name in ("work", "home", "bin"):
            (self.root / name).mkdir()
        # A link would lose the virtual environment, which Python finds beside the path that it was started by.
        python = self.root / "bin" / "python"
        python.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n', encoding="utf-8")
        python.chmod(0o755)

    def remove(self) -> None:
        for group in list(self.groups):
            kill_group(group)
        self.folder.close()
        while self.chores:
            self.chores.pop().do()


class Kind(BuiltIn):
    """What `local()`, `bubblewrap()` and `container()` give: called with a Case, it opens a sandbox."""

    limits: Limits

    @asynccontextmanager
    async def __call__(self, case: Case) -> AsyncIterator[Hosted]:
        with unobserved():
            root = Path(tempfile.gettempdir()).resolve() / f"evalstand-{os.urandom(8).hex()}"
        box = Hosted(self, root, Folder(root / "work"))
        try:
            with unobserved():
                box.make()
            await self.start(box, case)
            yield box
        finally:
            box.is_closed = True
            await in_private(box.remove)

    async def prepare(self, cases: Sequence[Case]) -> None:
        """Raise if it cannot work here."""
        if os.name != "posix":
            raise UsageError("The built-in sandboxes need Linux or macOS. On Windows, run evalstand in WSL.")

    async def start(self, box: Hosted, case: Case) -> None:
        pass

    async def run(
        self, box: Hosted, argv: list[str], limits: Limits, stdin: bytes, env: Mapping[str, str]
    ) -> CommandResult:
        raise NotImplementedError


def program(name: str, remedy: str) -> str:
    if (path := shutil.which(name)) is None:
        raise UsageError(f"There is no program {name!r} on the PATH. {remedy}")
    return path


def last_words(result: CommandResult) -> str:
    return "it did not finish" if result.timed_out else result.stderr.strip()[-1000:] or f"exit code {result.exit_code}"
