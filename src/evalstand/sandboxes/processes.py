"""Running one process on this machine, within limits of time and output, and ending its whole group."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from evalstand.base import options
from evalstand.sandboxes.janitor import Chore, kill_group
from evalstand.sandboxes.protocol import CommandResult

_DRAIN_SECONDS = 0.5  # a process that left the group may hold the pipes for ever


@dataclass(frozen=True)
class Limits:
    timeout: float  # of a command that names none
    max_output: int  # bytes, of each stream

    @classmethod
    def checked(cls, timeout: Any, max_output: Any) -> "Limits":
        return cls(options.seconds(timeout, "timeout"), options.whole_number(max_output, "max_output, in bytes,"))


class _Listener(asyncio.SubprocessProtocol):
    """`Process.wait` would not return while a background child holds a pipe, and `communicate` keeps everything."""

    def __init__(self, most: int) -> None:
        self.streams, self.is_truncated, self._most = {1: bytearray(), 2: bytearray()}, False, most
        loop = asyncio.get_running_loop()
        self.exited, self.drained = loop.create_future(), loop.create_future()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        room = self._most - len(self.streams[fd])
        self.streams[fd] += data[:room]
        self.is_truncated |= len(data) > room

    def process_exited(self) -> None:
        self.exited.set_result(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set_result(None)


async def run_process(
    argv: list[str],
    limits: Limits,
    *,
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    groups: set[int] | None = None,
) -> CommandResult:
    """`groups` holds the process's group while it runs, for whoever may have to end it from elsewhere."""
    loop = asyncio.get_running_loop()
    stop = loop.create_future()
    spawn = partial(loop.subprocess_exec, lambda: _Listener(limits.max_output), *argv, env=env, cwd=cwd)
    # Shielded, since asyncio answers a cancellation during the start by killing the process but not its group.
    running = loop.create_task(_supervise(spawn, limits.timeout, stdin, set() if groups is None else groups, stop))
    try:
        return await asyncio.shield(running)
    finally:
        stop.set_result(None)
        if not running.done():
            await asyncio.wait([running])


async def _supervise(
    spawn: Callable[..., Any], timeout: float, stdin: bytes, groups: set[int], stop: "asyncio.Future[None]"
) -> CommandResult:
    transport, listener = await spawn(start_new_session=True)
    with closing(transport):
        groups.add(group := transport.get_pid())
        killing = Chore(kill_group, group)
        try:
            pipe = transport.get_pipe_transport(0)
            pipe.write(stdin)
            pipe.close()
            in_time, _ = await asyncio.wait([listener.exited, stop], timeout=timeout, return_when="FIRST_COMPLETED")
        finally:
            killing.do()
            groups.discard(group)
            await asyncio.wait([listener.exited])
            await asyncio.wait([listener.drained], timeout=_DRAIN_SECONDS)
        code = transport.get_returncode()
    stdout, stderr = (stream.decode(errors="replace") for stream in listener.streams.values())
    exit_code = None if not in_time else code if code >= 0 else 128 - code  # a signal, as shells give it
    return CommandResult(exit_code, stdout, stderr, not in_time, listener.is_truncated)
