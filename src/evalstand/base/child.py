"""Start a child Python process of ours, and exchange typed messages with it.

The parent holds a `ChildProcess` and sends orders. The child holds a `ParentProcess` and sends reports. A message is
any object that pickles, usually a frozen dataclass. Its class must come from a module that both sides import, and so
not from the one that the child runs as `__main__`.

The messages travel on the child's standard input and output, which work on every platform. Each is a frame: four
bytes of length, then the pickle. Pickle is safe here, since both ends are our own code, run by the same user.

A failure reaches the parent as an exception: the one that the child passed to `fail`, or else `ChildExited`.
"""

import io
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from tempfile import TemporaryFile
from typing import Generic, TypeVar

Order = TypeVar("Order")
Report = TypeVar("Report")
Order_contra = TypeVar("Order_contra", contravariant=True)  # a child that takes more kinds of order will do

# The child's frames start after this. What comes before was printed while Python started, as by a sitecustomize.
_GREETING = b"\0evalstand child\n"
_LENGTH_SIZE = 4
_OUTPUT_KEPT = 2**16  # bytes
_POLL_SECONDS = 0.1


class ChildExited(Exception):
    """The child ended while its parent was waiting for a report."""

    def __init__(self, code: int, output: str) -> None:
        super().__init__(f"The child process ended with code {code}.")
        self.code = code  # if negative, the number of the signal that killed it
        self.output = output  # the end of what it printed, to show to the user


class ChildProcess(Generic[Order_contra, Report]):
    """A child process, as its parent sees it. End it with `wait` or `kill`, which free its pipes."""

    def __init__(
        self,
        module: str,
        *,
        own_session: bool = False,
        dumps_stack: bool = False,
        echo: Callable[[str], object] | None = None,
    ) -> None:
        """Run `module` as a script, in a new interpreter.

        With `own_session` the child cannot reach the terminal, gets no Ctrl-C from it, and is killed together with
        whatever it has started. With `dumps_stack` it prints its stack if the interpreter crashes. What the child
        prints is kept for `ChildExited`, and each line is also given to `echo`, from another thread.
        """
        self._own_session = own_session
        self._log = TemporaryFile()  # noqa: SIM115 - it is closed when the child is ended
        # -P keeps the current folder off sys.path, where a file of the user's could hide one of our imports.
        flags = ["-P", "-X", "faulthandler"] if dumps_stack else ["-P"]
        self._process = subprocess.Popen(
            [sys.executable, *flags, "-m", module],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE if echo else self._log,
            start_new_session=own_session,
        )
        self._frames: SimpleQueue[bytes | None] = SimpleQueue()  # None stands for the end of the pipe
        self._on_frame: Callable[[], object] = lambda: None
        _start_thread(self._read_reports)
        self._echoing = _start_thread(partial(self._echo_output, echo)) if echo else None

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    @property
    def has_report(self) -> bool:
        """Whether `receive` would return or raise without waiting."""
        return not self._frames.empty()

    def send(self, order: Order_contra) -> None:
        """Send an order. If the child has ended, the next `receive` says so."""
        assert self._process.stdin
        _write(self._process.stdin.fileno(), _frame(order))

    def receive(self) -> Report:
        """Wait for the next report. Raise the child's error if it failed, or `ChildExited` if it has ended."""
        return self._unpack(self._frames.get())

    async def areceive(self) -> Report:
        """Do as `receive` does, without blocking the event loop. Cancelling it loses no report."""
        import asyncio  # here, so that a child with no use for it starts sooner

        arrived = asyncio.Event()
        self._on_frame = partial(asyncio.get_running_loop().call_soon_threadsafe, arrived.set)
        while self._frames.empty():
            with suppress(TimeoutError):
                async with asyncio.timeout(_POLL_SECONDS):
                    await arrived.wait()
            arrived.clear()
            if not self.is_alive:
                self.send_kill()  # a process that it forked may still hold the pipe open
        frame = self._frames.get()
        if frame is None:
            self.send_kill()  # in case it only closed the pipe, when waiting for its exit would block the loop
        return self._unpack(frame)

    def interrupt(self) -> None:
        """Send the child a Ctrl-C."""
        with suppress(ProcessLookupError):
            self._process.send_signal(signal.SIGINT)

    def forget_output(self) -> None:
        """Drop what the child has printed so far, so that a later `ChildExited` holds only what follows."""
        self._log.seek(0)
        self._log.truncate()

    def wait(self) -> int:
        """Wait for the child to end by itself, and return its exit code."""
        self._join()
        assert self._process.stdin
        self._process.stdin.close()
        self._log.close()
        return self._process.returncode

    async def kill(self) -> None:
        """End the child at once. It does no harm if the child has ended already."""
        import asyncio

        self.send_kill()
        await asyncio.to_thread(self.wait)

    def send_kill(self) -> None:
        """Kill the child, without waiting for its end."""
        with suppress(ProcessLookupError, PermissionError):
            if self._own_session and hasattr(os, "killpg"):  # Windows has no sessions
                os.killpg(self.pid, signal.SIGKILL)
            else:
                self._process.kill()

    def _unpack(self, frame: bytes | None) -> Report:
        if frame is None:
            self._frames.put(None)  # for the next call
            self._join()
            raise ChildExited(self._process.returncode, self._output())
        message: Report | Exception = pickle.loads(frame)
        if isinstance(message, Exception):
            raise message
        return message

    def _join(self) -> None:
        self._process.wait()
        if self._echoing:
            self._echoing.join()

    def _output(self) -> str:
        size = self._log.seek(0, os.SEEK_END)
        self._log.seek(max(size - _OUTPUT_KEPT, 0))
        return self._log.read().decode(errors="replace")

    def _read_reports(self) -> None:
        assert self._process.stdout
        with self._process.stdout as pipe:
            for line in pipe:
                if line.endswith(_GREETING):
                    break
            for frame in _frames(pipe.read):
                self._deliver(frame)
        self._deliver(None)

    def _deliver(self, frame: bytes | None) -> None:
        self._frames.put(frame)
        with suppress(RuntimeError):  # the loop that was waiting has closed
            self._on_frame()

    def _echo_output(self, echo: Callable[[str], object]) -> None:
        assert self._process.stderr
        with io.TextIOWrapper(self._process.stderr, errors="backslashreplace") as lines:
            for line in lines:
                self._log.write(line.encode())
                with suppress(OSError, ValueError):  # the pipe must be drained, or the child would block
                    echo(line)


class ParentProcess(Generic[Order, Report]):
    """The parent process, as its child sees it. Make one first thing, before anything is printed.

    It takes standard input and output for the messages. From then on the process reads nothing from standard input,
    and whatever it or a subprocess prints goes to standard error.
    """

    def __init__(self, on_gone: Callable[[], object] = lambda: None) -> None:
        """`on_gone` is called, from another thread, when the parent has died."""
        self._orders, self._reports = os.dup(0), os.dup(1)
        nothing = os.open(os.devnull, os.O_RDONLY)
        os.dup2(nothing, 0)
        os.close(nothing)
        os.dup2(2, 1)
        self._pid = os.getpid()
        self._sending = threading.RLock()  # an audit hook or a signal handler may send in the middle of a send
        self._frames: SimpleQueue[bytes | None] = SimpleQueue()
        _write(self._reports, _GREETING)
        _start_thread(partial(self._read_orders, on_gone))

    def receive(self) -> Order:
        """Wait for the next order. Exit if the parent has gone."""
        frame = self._frames.get()
        if frame is None:
            sys.exit()
        order: Order = pickle.loads(frame)
        return order

    def send(self, report: Report) -> None:
        """Send a report, from any thread. It is dropped if the parent has gone."""
        self._send(report)

    def fail(self, error: Exception) -> None:
        """Have the parent's `receive` raise this error. Mask its text first: only this process knows its secrets."""
        self._send(error)

    def _send(self, message: object) -> None:
        if os.getpid() != self._pid:  # a fork of the child, whose frames could land in the middle of ours
            return
        frame = _frame(message)
        with self._sending:
            _write(self._reports, frame)

    def _read_orders(self, on_gone: Callable[[], object]) -> None:
        # Unbuffered, since Python aborts at exit if a daemon thread holds the lock of a buffered file.
        for frame in _frames(partial(os.read, self._orders)):
            self._frames.put(frame)
        on_gone()
        self._frames.put(None)


def _frame(message: object) -> bytes:
    payload = pickle.dumps(message)
    return len(payload).to_bytes(_LENGTH_SIZE) + payload


def _frames(read: Callable[[int], bytes]) -> Iterator[bytes]:
    """Yield each frame's payload until the pipe closes. A frame that its writer's death cut short is dropped."""
    with suppress(EOFError):
        while True:
            length = int.from_bytes(_read_exactly(read, _LENGTH_SIZE))
            yield _read_exactly(read, length)


def _read_exactly(read: Callable[[int], bytes], size: int) -> bytes:
    data = bytearray()
    while len(data) < size:
        more = read(size - len(data))
        if not more:
            raise EOFError
        data += more
    return bytes(data)


def _write(descriptor: int, data: bytes) -> None:
    """Write all of the data, unless the other end has gone."""
    with suppress(OSError):
        while data:
            written = os.write(descriptor, data)
            data = data[written:]


def _start_thread(target: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=target, name="evalstand-pipe", daemon=True)
    thread.start()
    return thread
