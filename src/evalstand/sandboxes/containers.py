"""`container`: run each Attempt in a container of its own, through the docker or podman command.

The container idles for as long as the Attempt lasts, with the working folder mounted. Each command is an `exec` in it.
"""

import asyncio
import os
import reprlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evalstand.authoring.blocking import run_untracked
from evalstand.authoring.sandbox import CommandResult
from evalstand.base import options as checked  # `options` is the name of an argument here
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
from evalstand.sandboxes.janitor import MARK_VARIABLE, Cleanup, new_mark, run_quietly
from evalstand.sandboxes.processes import CommandLimits, run_process

_ENGINE_LIMITS = CommandLimits(timeout=300, max_output=DEFAULT_MAX_OUTPUT)  # for the engine's own commands
_IDLE_SCRIPT = "while :; do sleep 3600; done"  # a shell that waits also reaps orphans
# Killing the engine's `exec` leaves its command running. This kills each process with $0 in its environment, and its
# group.
_KILL_SCRIPT = (
    'for p in /proc/[0-9]*; do grep -qs "$0" $p/environ && { kill -9 -${p#/proc/}; kill -9 ${p#/proc/}; }; done'
)


def container(
    image: str | Callable[[Case], str],
    *,
    engine: str | Sequence[str] = "docker",
    options: Sequence[str] = (),
    network: bool = False,
    memory_mb: int = DEFAULT_MEMORY_MB,
    timeout: float = DEFAULT_TIMEOUT,
    max_output: int = DEFAULT_MAX_OUTPUT,
) -> SandboxFactory:
    """Give each Attempt a container of `image`, which is a name or a function of the Case. It is never pulled.

    `engine` is "docker" or "podman", or a list with its global flags. `options` are more flags for its `run`.
    """
    engine_command = checked.texts(engine, "engine")
    if not engine_command:
        raise UsageError('engine is empty. Give "docker" or "podman".')
    return Container(
        limits=CommandLimits.checked(timeout, max_output),
        image=image if callable(image) else checked.text(image, "image"),
        engine=engine_command,
        options=checked.texts(options, "Each of options"),
        network=checked.switch(network, "network"),
        memory_mb=checked.whole_number(memory_mb, "memory_mb"),
    )


@dataclass
class Container(SandboxFactory):
    """Runs commands in a container, which is named after the sandbox's root folder."""

    limits: CommandLimits
    image: str | Callable[[Case], str]
    engine: tuple[str, ...]
    options: tuple[str, ...]
    network: bool
    memory_mb: int

    def settings(self) -> list[Any]:
        limits = self.limits
        return [limits.timeout, limits.max_output, self.image, list(self.options), self.network, self.memory_mb]

    async def prepare(self, cases: Sequence[Case]) -> None:
        """See that the engine works, that it has every image, and that the first has the programs that we need."""
        await super().prepare(cases)
        engine = self.engine[0]
        find_program(engine, 'Install it, or name the one that you have: container(image, engine="podman").')
        for image in dict.fromkeys(map(self._image_of, cases)):
            result = await run_process([*self.engine, "image", "inspect", image], _ENGINE_LIMITS)
            if not result:
                raise UsageError(
                    f"{engine} cannot find the image {image!r}: {failure_reason(result)}\n"
                    f"See that {engine} works, then build the image or get it with `{engine} pull {image}`."
                )
        async with self(cases[0]) as sandbox:
            result = await sandbox.run(["grep", "-q", ".", "/proc/1/stat"], timeout=60, stdin=b"", env={})
            if not result:
                raise UsageError(
                    f"Commands do not run in {self._image_of(cases[0])!r}: {failure_reason(result)}\n"
                    "Use an image that has sh, sleep and grep."
                )

    async def start(self, sandbox: HostedSandbox, case: Case) -> None:
        """Start the Attempt's container. Its removal is arranged first, so that no crash can leave it behind."""
        image = self._image_of(case)
        command = [*self.engine, "run", *self._run_flags(sandbox), *self.options, image, "-c", _IDLE_SCRIPT]
        sandbox.cleanups.append(Cleanup(run_quietly, [*self.engine, "rm", "--force", "--volumes", sandbox.root.name]))
        starting = asyncio.ensure_future(run_process(command, _ENGINE_LIMITS))
        try:
            result = await asyncio.shield(starting)
        finally:
            # Wait even when cancelled. The engine would go on regardless, and make the container after its removal.
            await asyncio.wait([starting])
        if not result:
            raise UsageError(f"{self.engine[0]} cannot start {image!r}: {failure_reason(result)}")

    def _run_flags(self, sandbox: HostedSandbox) -> list[str]:
        """Return our own flags for the engine's `run`. The user's come after them, and so can override them."""
        memory = f"{self.memory_mb}m"
        flags = ["--detach", "--name", sandbox.root.name, "--pull", "never", "--stop-timeout", "0"]
        flags += ["--cap-drop", "ALL", "--security-opt", "no-new-privileges", "--pids-limit", "1024"]
        flags += ["--memory", memory, "--memory-swap", memory]
        if not self.network:
            flags += ["--network", "none"]
        flags += ["--volume", f"{sandbox.folder.path}:{WORK_MOUNT}:Z", "--workdir", WORK_MOUNT, "--entrypoint", "sh"]
        # What a command writes must belong to whoever runs evalstand. To podman, that user is root.
        if "podman" in Path(self.engine[0]).name:
            flags += ["--user", "0:0", "--http-proxy=false"]
        else:
            flags += ["--user", f"{os.getuid()}:{os.getgid()}"]
        return flags

    async def run(
        self, sandbox: HostedSandbox, argv: list[str], limits: CommandLimits, stdin: bytes, env: Mapping[str, str]
    ) -> CommandResult:
        """Run a command in the container. After a timeout or a cancellation, kill all that it started there."""
        name = sandbox.root.name
        marked = f"{MARK_VARIABLE}={new_mark()}"
        variables = [_env_flag(key, value) for key, value in env.items()]
        command = [*self.engine, "exec", "--interactive", *variables, f"--env={marked}", name, *argv]
        result = None
        try:
            result = await run_process(command, limits, stdin=stdin, groups=sandbox.process_groups)
        finally:
            if result is None or result.timed_out:
                await run_untracked(run_quietly, [*self.engine, "exec", name, "sh", "-c", _KILL_SCRIPT, marked])
        return result

    def _image_of(self, case: Case) -> str:
        image = self.image(case) if callable(self.image) else self.image
        if not isinstance(image, str) or not image.strip() or image.startswith("-"):  # that would be read as a flag
            raise UsageError(f"The image of case {case.id!r} is {reprlib.repr(image)}. Give a name, as in 'python:3'.")
        return image


def _env_flag(name: str, value: str) -> str:
    """Pass a variable by name alone where the engine can inherit it, which keeps a key out of the list of processes."""
    return f"--env={name}" if os.environ.get(name) == value else f"--env={name}={value}"
