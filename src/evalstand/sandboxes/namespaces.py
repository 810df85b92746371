"""`bubblewrap`: each command in Linux namespaces of its own, with the system's programs and this Python read-only."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from evalstand.authoring.places import calling_place
from evalstand.base import options
from evalstand.base.errors import UsageError
from evalstand.models import Case
from evalstand.sandboxes.hosted import MAX_OUTPUT, MEMORY_MB, TIMEOUT_SECONDS, WORK, Hosted, Kind, last_words, program
from evalstand.sandboxes.janitor import MARK, Chore, kill_marked
from evalstand.sandboxes.processes import Limits, run_process
from evalstand.sandboxes.protocol import CommandResult

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives", "/etc/ld.so.cache")
_NETWORK = ("/etc/resolv.conf", "/etc/hosts", "/etc/nsswitch.conf", "/etc/ssl/certs", "/etc/pki/tls/certs")
_OF_PYTHON = ("bin", "lib", "lib64", "ssl", "pyvenv.cfg")  # not a whole prefix, which may be a project or a home
_VARIABLES = {
    "PATH": "/sandbox/bin:/usr/local/bin:/usr/bin:/bin",
    "HOME": "/sandbox/home",
    "USER": "sandbox",
    "LANG": "C.UTF-8",
}


def bubblewrap(
    *,
    network: bool = False,
    read_only: Sequence[str | Path] = (),
    memory_mb: int = MEMORY_MB,
    timeout: float = TIMEOUT_SECONDS,
    max_output: int = MAX_OUTPUT,
) -> Kind:
    """Commands see none of your files or variables, and no network unless asked. `read_only` shows more paths."""
    return Bubblewrap(
        Limits.checked(timeout, max_output),
        options.switch(network, "network"),
        options.whole_number(memory_mb, "memory_mb"),
        options.texts(read_only, "Each of read_only"),
        calling_place().folder,
    )


@dataclass
class Bubblewrap(Kind):
    limits: Limits
    network: bool
    memory_mb: int
    read_only: tuple[str, ...]
    declared_in: Path

    def settings(self) -> list[Any]:
        return [*astuple(self.limits), self.network, self.memory_mb, list(self.read_only)]

    async def prepare(self, cases: Sequence[Case]) -> None:
        if sys.platform != "linux":
            raise UsageError("bubblewrap needs Linux. Use sandboxes.container(image) here.")
        # Its own failure exits with 1 like any command's, so it is told apart only here.
        async with self(cases[0]) as box:
            result = await box.run(["python", "-S", "-c", ""], timeout=60, stdin=b"", env={})
        if not result:
            raise UsageError(
                f"bubblewrap cannot run Python here: {last_words(result)}. It needs prlimit (util-linux), and user "
                "namespaces, which a container or AppArmor may forbid. Allow them, or use sandboxes.container(image)."
            )

    async def run(
        self, box: Hosted, argv: list[str], limits: Limits, stdin: bytes, env: Mapping[str, str]
    ) -> CommandResult:
        own = ["--bind", f"{box.root}/work", WORK, "--bind", f"{box.root}/home", "/sandbox/home"]
        own += ["--ro-bind", f"{box.root}/bin", "/sandbox/bin", "--remount-ro", "/", "--chdir", WORK]
        # --data and not --as, since Node and Java reserve far more address space than they use.
        limited = ["/usr/bin/prlimit", f"--data={self.memory_mb * 2**20}", "--core=0", "--", *argv]
        # bwrap itself gets the clean environment: with --clearenv, ours would be in the sandbox's /proc/1/environ.
        variables = _VARIABLES | dict(env) | {MARK: (mark := os.urandom(8).hex())}
        words = [*self._words, *own, *limited]
        after_a_crash = Chore(kill_marked, mark)  # --die-with-parent misses a sandbox that is still starting
        try:
            return await run_process(words, limits, stdin=stdin, env=variables, groups=box.groups)
        finally:
            after_a_crash.drop()

    @cached_property
    def _words(self) -> list[str]:
        # No --new-session: it is started in one, and staying in that group lets a single signal end all of it.
        words = [program("bwrap", "Install it, as with `apt install bubblewrap`.")]
        words += ["--unshare-all", *["--share-net"] * self.network, "--die-with-parent", "--cap-drop", "ALL"]
        words += ["--hostname", "sandbox", "--proc", "/proc", "--dev", "/dev"]
        for scratch in ("/tmp", "/dev/shm"):
            words += ["--size", str(self.memory_mb * 2**20), "--tmpfs", scratch]
        words += ["--remount-ro", "/dev"]
        for path in (*_SYSTEM, *_NETWORK * self.network, *_python_paths()):
            words += ["--ro-bind-try", path, path]
        for given in self.read_only:
            if not (shown := (self.declared_in / Path(given).expanduser()).resolve()).exists():
                raise UsageError(f"read_only has {given!r}, but {shown} does not exist. Correct it or leave it out.")
            words += ["--ro-bind", str(shown), str(shown)]
        return words


def _python_paths() -> list[str]:
    executable = Path(sys.executable)
    linked = executable.parent / executable.readlink() if executable.is_symlink() else executable
    prefixes = {Path(sys.prefix), Path(sys.base_prefix), linked.parent.parent, executable.resolve().parent.parent}
    paths = {prefix / part for prefix in prefixes for part in _OF_PYTHON}
    return sorted(str(path) for path in paths if path.exists() and not any(map(path.is_relative_to, _SYSTEM)))
