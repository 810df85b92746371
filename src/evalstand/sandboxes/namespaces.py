"""`bubblewrap`: run each command in Linux namespaces of its own, with the system's programs and Python read-only."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from evalstand.authoring.declarations import calling_place
from evalstand.authoring.sandbox import CommandResult
from evalstand.base import options
from evalstand.base.errors import UsageError
from evalstand.models import Case
from evalstand.sandboxes.hosted import (
    DEFAULT_MAX_OUTPUT,
    DEFAULT_MEMORY_MB,
    DEFAULT_TIMEOUT,
    WORK_MOUNT,
    HostedSandbox,
    SandboxFactory,
    failure_reason,
    find_program,
)
from evalstand.sandboxes.janitor import MARK_VARIABLE, Cleanup, kill_marked, new_mark
from evalstand.sandboxes.processes import CommandLimits, run_process

_SYSTEM_PATHS = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives", "/etc/ld.so.cache")
_NETWORK_PATHS = ("/etc/resolv.conf", "/etc/hosts", "/etc/nsswitch.conf", "/etc/ssl/certs", "/etc/pki/tls/certs")
# Only these parts of Python's prefix are shown, since the whole of it may be a project or a home folder.
_PYTHON_PARTS = ("bin", "lib", "lib64", "ssl", "pyvenv.cfg")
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
    memory_mb: int = DEFAULT_MEMORY_MB,
    timeout: float = DEFAULT_TIMEOUT,
    max_output: int = DEFAULT_MAX_OUTPUT,
) -> SandboxFactory:
    """Give each Attempt a sandbox that sees none of your files or variables, and no network unless you ask.

    `read_only` shows it more paths.
    """
    return Bubblewrap(
        limits=CommandLimits.checked(timeout, max_output),
        network=options.switch(network, "network"),
        memory_mb=options.whole_number(memory_mb, "memory_mb"),
        read_only=options.texts(read_only, "Each of read_only"),
        declared_in=calling_place().folder,
    )


@dataclass
class Bubblewrap(SandboxFactory):
    """Runs each command under `bwrap`. Only the working folder and the home folder last from one to the next."""

    limits: CommandLimits
    network: bool
    memory_mb: int
    read_only: tuple[str, ...]
    declared_in: Path  # the folder that relative paths in `read_only` start from

    def settings(self) -> list[Any]:
        return [self.limits.timeout, self.limits.max_output, self.network, self.memory_mb, list(self.read_only)]

    def reaches_loopback(self) -> bool:
        return self.network

    async def prepare(self, cases: Sequence[Case]) -> None:
        """Try to run Python. Later, a failure of bwrap itself would look like any command that exits with 1."""
        if sys.platform != "linux":
            raise UsageError("bubblewrap needs Linux. Use sandboxes.container(image) here.")
        async with self(cases[0]) as sandbox:
            result = await sandbox.run(["python", "-S", "-c", ""], timeout=60, stdin=b"", env={})
        if not result:
            raise UsageError(
                f"bubblewrap cannot run Python here: {failure_reason(result)}. It needs prlimit (util-linux), and user "
                "namespaces, which a container or AppArmor may forbid. Allow them, or use sandboxes.container(image)."
            )

    async def run(
        self, sandbox: HostedSandbox, argv: list[str], limits: CommandLimits, stdin: bytes, env: Mapping[str, str]
    ) -> CommandResult:
        """Run a command with this sandbox's own folders mounted, and its memory limited."""
        command = list(self._shared_arguments)
        command += ["--bind", f"{sandbox.root}/work", WORK_MOUNT]
        command += ["--bind", f"{sandbox.root}/home", "/sandbox/home"]
        command += ["--ro-bind", f"{sandbox.root}/bin", "/sandbox/bin"]
        command += ["--remount-ro", "/", "--chdir", WORK_MOUNT]
        # --data and not --as, since Node and Java reserve far more address space than they use.
        command += ["/usr/bin/prlimit", f"--data={self._memory_bytes}", "--core=0", "--", *argv]

        # bwrap itself gets the clean environment: with --clearenv, ours would be in the sandbox's /proc/1/environ.
        mark = new_mark()
        variables = {**_VARIABLES, **env, MARK_VARIABLE: mark}
        after_a_crash = Cleanup(kill_marked, mark)  # --die-with-parent misses a sandbox that is still starting
        try:
            return await run_process(command, limits, stdin=stdin, env=variables, groups=sandbox.process_groups)
        finally:
            after_a_crash.cancel()

    @property
    def _memory_bytes(self) -> int:
        return self.memory_mb * 2**20

    @cached_property
    def _shared_arguments(self) -> list[str]:
        """The start of the command line, which is the same for every sandbox of the Experiment."""
        # No --new-session: bwrap is started in one, and staying in that group lets a single signal end all of it.
        arguments = [find_program("bwrap", "Install it, as with `apt install bubblewrap`."), "--unshare-all"]
        if self.network:
            arguments.append("--share-net")
        arguments += ["--die-with-parent", "--cap-drop", "ALL"]
        arguments += ["--hostname", "sandbox", "--proc", "/proc", "--dev", "/dev"]
        for scratch in ("/tmp", "/dev/shm"):
            arguments += ["--size", str(self._memory_bytes), "--tmpfs", scratch]
        arguments += ["--remount-ro", "/dev"]

        network_paths = _NETWORK_PATHS if self.network else ()
        for path in (*_SYSTEM_PATHS, *network_paths, *_python_paths()):
            arguments += ["--ro-bind-try", path, path]
        for given in self.read_only:
            resolved = (self.declared_in / Path(given).expanduser()).resolve()
            if not resolved.exists():
                raise UsageError(f"read_only has {given!r}, but {resolved} does not exist. Correct it or leave it out.")
            arguments += ["--ro-bind", str(resolved), str(resolved)]
        return arguments


def _python_paths() -> list[str]:
    """Return the paths that this Python and its packages need, apart from those that are among the system's."""
    executable = Path(sys.executable)
    # A virtual environment's link may lead to another link, whose own folder must be there too.
    first_target = executable.parent / executable.readlink() if executable.is_symlink() else executable
    prefixes = {Path(sys.prefix), Path(sys.base_prefix), first_target.parent.parent, executable.resolve().parent.parent}
    paths = {prefix / part for prefix in prefixes for part in _PYTHON_PARTS}
    return sorted(str(path) for path in paths if path.exists() and not any(map(path.is_relative_to, _SYSTEM_PATHS)))
