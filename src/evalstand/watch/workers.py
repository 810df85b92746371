"""The process that runs the user's code, as the watch sees it. runner/worker.py is its other end."""

import asyncio
import json
import os
import re
import signal
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from evalstand.base.project import shown

_LAST_WORDS = 600  # characters
_FRAME = re.compile(r'File "(?!.*site-packages)(.*)", line (\d+) in (.*)')


class Worker:
    """It has a session of its own, so it cannot reach the terminal, and whatever it starts ends with it."""

    def __init__(self, process: asyncio.subprocess.Process, log: IO[bytes]) -> None:
        self._process, self._log = process, log
        self.cycles = 0
        self.flying: list[str] = []  # the cache keys of the model calls that it is finishing

    @classmethod
    async def start(cls) -> "Worker":
        log, pipe = TemporaryFile(), asyncio.subprocess.PIPE  # noqa: SIM115 - it is closed with the worker
        command = [sys.executable, "-P", "-X", "faulthandler", "-m", "evalstand.app.worker"]
        process = await asyncio.create_subprocess_exec(
            *command, stdin=pipe, stdout=pipe, stderr=log, start_new_session=True, limit=2**28
        )
        return cls(process, log)

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def is_alive(self) -> bool:
        return self._process.returncode is None

    def ask(self, order: dict[str, Any]) -> None:
        assert self._process.stdin
        self.cycles += 1
        self._log.seek(0)
        self._log.truncate()
        self._process.stdin.write(json.dumps(order).encode() + b"\n")

    async def hear(self) -> dict[str, Any] | None:
        """None once it has ended."""
        assert self._process.stdout
        reading = asyncio.ensure_future(self._process.stdout.readline())
        try:
            while not (await asyncio.wait([reading], timeout=0.1))[0]:
                if not self.is_alive:  # a process that it forked still holds the pipe
                    self._signal_all()
        finally:
            reading.cancel()
        return json.loads(said) if (said := reading.result()).endswith(b"\n") else None

    def interrupt(self) -> None:
        with suppress(ProcessLookupError):
            self._process.send_signal(signal.SIGINT)

    async def last_words(self, root: Path) -> str:
        """How it ended, with the project's frames if Python crashed, or else the last that it printed."""
        self._signal_all()
        code = await self._process.wait()
        how = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with code {code}"
        self._log.seek(max(self._log.seek(0, os.SEEK_END) - 2**16, 0))
        said, _, stack = self._log.read().decode(errors="replace").partition("Fatal Python error")
        frames = _FRAME.findall(stack.partition("Current thread")[2].partition("\n\n")[0])
        own = [f"  {shown(file)}:{line} in {name}" for file, line, name in frames if Path(file).is_relative_to(root)]
        return "\n".join(
            [f"The process that runs the eval {how}.", *(own[:4] or said[-_LAST_WORDS:].splitlines()[-4:])]
        )

    async def end(self) -> None:
        self._signal_all()
        await self._process.wait()
        self._log.close()

    def _signal_all(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
