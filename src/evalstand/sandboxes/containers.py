"""`container`: one container for each Attempt, through the docker or podman command."""

import asyncio
import os
import reprlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from evalstand.authoring.blocking import in_private
from evalstand.base import options as checked
from evalstand.base.errors import UsageError
from evalstand.models import Case
from evalstand.sandboxes.hosted import MAX_OUTPUT, MEMORY_MB, TIMEOUT_SECONDS, WORK, Hosted, Kind, last_words, program
from evalstand.sandboxes.janitor import MARK, Chore, run_quietly
from evalstand.sandboxes.processes import Limits, run_process
from evalstand.sandboxes.protocol import CommandResult

_ENGINE_LIMITS = Limits(300, MAX_OUTPUT)
_IDLE = "while :; do sleep 3600; done"  # a shell that waits also reaps orphans
# Ending `exec` does not end what it started. This ends each process that has the mark, and its group.
_STOP = 'for p in /proc/[0-9]*; do grep -qs "$0" $p/environ && { kill -9 -${p#/proc/}; kill -9 ${p#/proc/}; }; done'


def container(
    image: str | Callable[[Case], str],
    *,
    engine: str | Sequence[str] = "docker",
    options: Sequence[str] = (),
    network: bool = False,
    memory_mb: int = MEMORY_MB,
    timeout: float = TIMEOUT_SECONDS,
    max_output: int = MAX_OUTPUT,
) -> Kind:
    """`engine` is "docker" or "podman", or a list with its global flags. `options` are more flags for its `run`."""
    if not (words := checked.texts(engine, "engine")):
        raise UsageError('engine is empty. Give "docker" or "podman".')
    return Container(
        Limits.checked(timeout, max_output),
        image if callable(image) else checked.text(image, "image"),
        words,
        checked.texts(options, "Each of options"),
        checked.switch(network, "network"),
        checked.whole_number(memory_mb, "memory_mb"),
    )


@dataclass
class Container(Kind):
    limits: Limits
    image: str | Callable[[Case], str]
    engine: tuple[str, ...]
    options: tuple[str, ...]
    network: bool
    memory_mb: int

    def settings(self) -> list[Any]:
        return [*astuple(self.limits), self.image, list(self.options), self.network, self.memory_mb]

    async def prepare(self, cases: Sequence[Case]) -> None:
        await super().prepare(cases)
        name = self.engine[0]
        program(name, 'Install it, or name the one that you have: container(image, engine="podman").')
        for image in dict.fromkeys(map(self._image_of, cases)):
            if not (found := await run_process([*self.engine, "image", "inspect", image], _ENGINE_LIMITS)):
                raise UsageError(
                    f"{name} cannot find the image {image!r}: {last_words(found)}\n"
                    f"See that {name} works, then build the image or get it with `{name} pull {image}`."
                )
        async with self(cases[0]) as box:
            if not (result := await box.run(["grep", "-q", ".", "/proc/1/stat"], timeout=60, stdin=b"", env={})):
                raise UsageError(
                    f"Commands do not run in {self._image_of(cases[0])!r}: {last_words(result)}\n"
                    "Use an image that has sh, sleep and grep."
                )

    async def start(self, box: Hosted, case: Case) -> None:
        image, name, memory = self._image_of(case), box.root.name, f"{self.memory_mb}m"
        words = ["run", "--detach", "--name", name, "--pull", "never", "--stop-timeout", "0"]
        words += ["--cap-drop", "ALL", "--security-opt", "no-new-privileges", "--pids-limit", "1024"]
        words += ["--memory", memory, "--memory-swap", memory, *["--network", "none"] * (not self.network)]
        words += ["--volume", f"{box.folder.path}:{WORK}:Z", "--workdir", WORK, "--entrypoint", "sh"]
        # What a command writes must belong to whoever runs evalstand. To podman, that user is root.
        if "podman" in Path(self.engine[0]).name:
            words += ["--user", "0:0", "--http-proxy=false"]
        else:
            words += ["--user", f"{os.getuid()}:{os.getgid()}"]
        box.chores.append(Chore(run_quietly, [*self.engine, "rm", "--force", "--volumes", name]))
        argv = [*self.engine, *words, *self.options, image, "-c", _IDLE]
        starting = asyncio.ensure_future(run_process(argv, _ENGINE_LIMITS))
        try:
            started = await asyncio.shield(starting)
        finally:
            await asyncio.wait([starting])  # stopped halfway, the engine would go on, and finish after the removal
        if not started:
            raise UsageError(f"{self.engine[0]} cannot start {image!r}: {last_words(started)}")

    async def run(
        self, box: Hosted, argv: list[str], limits: Limits, stdin: bytes, env: Mapping[str, str]
    ) -> CommandResult:
        mark, name, result = os.urandom(8).hex(), box.root.name, None
        # By name where the engine can inherit the value, which keeps a key out of the list of processes.
        variables = [
            f"--env={key}" if os.environ.get(key) == value else f"--env={key}={value}" for key, value in env.items()
        ]
        words = [*self.engine, "exec", "--interactive", *variables, f"--env={MARK}={mark}", name, *argv]
        try:
            result = await run_process(words, limits, stdin=stdin, groups=box.groups)
        finally:
            if result is None or result.timed_out:
                await in_private(run_quietly, [*self.engine, "exec", name, "sh", "-c", _STOP, f"{MARK}={mark}"])
        return result

    def _image_of(self, case: Case) -> str:
        image = self.image(case) if callable(self.image) else self.image
        if not isinstance(image, str) or not image.strip() or image.startswith("-"):
            raise UsageError(f"The image of case {case.id!r} is {reprlib.repr(image)}. Give a name, as in 'python:3'.")
        return image
