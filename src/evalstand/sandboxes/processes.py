"""Run one process on this machine, within limits of time and output, and kill its whole group when it ends."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

from evalstand.authoring.sandbox import CommandResult
from evalstand.base import options
from evalstand.sandboxes.janitor import Cleanup, kill_group

_STDIN, _STDOUT, _STDERR = 0, 1, 2
_DRAIN_SECONDS = 0.5  # how long to wait for the last output. A process that left the group may hold the pipes for ever


@dataclass(frozen=True)
class CommandLimits:
    """How long a command may run, and how much of its output is kept."""

    timeout: float  # seconds
    max_output: int  # bytes, of each stream

    @classmethod
    def checked(cls, timeout: Any, max_output: Any) -> Self:
        """Make limits from a user's arguments."""
        return cls(options.seconds(timeout, "timeout"), options.whole_number(max_output, "max_output, in bytes,"))


class _OutputCollector(asyncio.SubprocessProtocol):
    """Keeps the start of a process's output, and tells its exit apart from the closing of its pipes.

    asyncio's `Process` does neither: `communicate` keeps everything, and `wait` does not return while a background
    child holds a pipe.
    """

    def __init__(self, max_output: int) -> None:
        self._max_output = max_output
        self._streams = {_STDOUT: bytearray(), _STDERR: bytearray()}
        self.is_truncated = False
        loop = asyncio.get_running_loop()
        self.exited = loop.create_future()
        self.drained = loop.create_future()

    def text(self, stream: int) -> str:
        return self._streams[stream].decode(errors="replace")

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        room = self._max_output - len(self._streams[fd])
        self._streams[fd] += data[:room]
        if len(data) > room:
            self.is_truncated = True

    def process_exited(self) -> None:
        self.exited.set_result(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set_result(None)


async def run_process(
    argv: list[str],
    limits: CommandLimits,
    *,
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    groups: set[int] | None = None,
) -> CommandResult:
    """Run a process in a group of its own. However this call ends, even by cancellation, the group is killed first.

    The group's id is in `groups` while it runs, for whoever may have to kill it from elsewhere.
    """
    loop = asyncio.get_running_loop()
    collector = _OutputCollector(limits.max_output)
    spawn = partial(loop.subprocess_exec, lambda: collector, *argv, env=env, cwd=cwd, start_new_session=True)
    # The supervisor is never cancelled, but asked to stop. asyncio answers a cancellation during the start by killing
    # the process and not its group.
    stop = loop.create_future()
    supervisor = loop.create_task(_supervise(spawn, limits.timeout, stdin, set() if groups is None else groups, stop))
    try:
        return await asyncio.shield(supervisor)
    finally:
        stop.set_result(None)
        if not supervisor.done():
            await asyncio.wait([supervisor])


async def _supervise(
    spawn: Callable[[], Awaitable[tuple[asyncio.SubprocessTransport, _OutputCollector]]],
    timeout: float,
    stdin: bytes,
    groups: set[int],
    stop: asyncio.Future[None],
) -> CommandResult:
    """Start the process, wait until it exits, times out or is to stop, and then kill its group."""
    transport, collector = await spawn()
    with closing(transport):
        group = transport.get_pid()  # it leads a new session, so its id is also its group's
        groups.add(group)
        kill = Cleanup(kill_group, group)
        try:
            pipe = transport.get_pipe_transport(_STDIN)
            assert isinstance(pipe, asyncio.WriteTransport)
            pipe.write(stdin)
            pipe.close()
            in_time, _ = await asyncio.wait([collector.exited, stop], timeout=timeout, return_when="FIRST_COMPLETED")
        finally:
            kill.run()
            groups.discard(group)
            await asyncio.wait([collector.exited])
            await asyncio.wait([collector.drained], timeout=_DRAIN_SECONDS)
        exit_code = transport.get_returncode() if in_time else None
    if exit_code is not None and exit_code < 0:
        exit_code = 128 - exit_code  # Python gives -N after signal N, and shells give 128 + N
    return CommandResult(
        exit_code=exit_code,
        stdout=collector.text(_STDOUT),
        stderr=collector.text(_STDERR),
        timed_out=not in_time,
        truncated=collector.is_truncated,
    )
