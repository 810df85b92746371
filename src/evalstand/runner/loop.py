"""Drive a Batch's event loop, and stop it on Ctrl-C, whatever the user's code is doing on it.

The runner's tasks share the loop with the user's, which may block it, call `sys.exit` or cancel every task in sight.
"""

import asyncio
import os
import signal
import sys
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from traceback import walk_stack
from types import CodeType, FrameType
from typing import Any, NoReturn, TypeVar

from evalstand.runner.user_code import is_user_path

EXIT_INTERRUPTED = 130
_EXIT_UNMEASURED = 2
_SIGNALS = (signal.SIGINT, signal.SIGTERM)

_Value = TypeVar("_Value")
_Function = TypeVar("_Function", bound=Callable[..., Any])


class RunnerTask(asyncio.Task[_Value]):
    """The task of a Batch or of a Run, which the user's code can neither find nor cancel.

    Clean-up code often cancels or awaits all of `asyncio.all_tasks()`. That must not end the Batch, or wait for it.
    """

    def __init__(self, coroutine: Coroutine[Any, Any, _Value], loop: asyncio.AbstractEventLoop) -> None:
        super().__init__(coroutine, loop=loop)
        asyncio.tasks._unregister_task(self)  # documented for implementers of tasks, despite its name

    def cancel(self, msg: Any = None) -> bool:
        """Refuse. A Batch is stopped through `Interrupts`, so that it can be sealed."""
        return False


def drive(loop: asyncio.AbstractEventLoop, awaitable: Awaitable[_Value]) -> _Value:
    """Run the loop until `awaitable` is done, and return its value. The loop runs nowhere else.

    It stands still while the project loads, since an eval file or a cases function may call `asyncio.run` itself.
    """
    while True:
        try:
            return loop.run_until_complete(awaitable)
        except (SystemExit, KeyboardInterrupt):
            # asyncio lets these two out of the loop when any task raises them. The task's parent gets them too, and
            # records them as its error, so a Batch goes on.
            if not isinstance(awaitable, RunnerTask):
                raise
            if awaitable.done():
                result: _Value = awaitable.result()
                return result


def cancel_leftovers(loop: asyncio.AbstractEventLoop, seconds: float) -> None:
    """Cancel the tasks that the user's code has left, and give their `finally` blocks some time to run."""
    leftovers = asyncio.all_tasks(loop)
    if not leftovers:
        return
    for task in leftovers:
        task.cancel()
    with suppress(SystemExit):
        drive(loop, asyncio.wait(leftovers, timeout=seconds))
    for task in asyncio.all_tasks(loop):
        _never_finalise(task)


def _never_finalise(task: asyncio.Task[Any]) -> None:
    """Keep a task that ignores cancellation from ever being collected, even while Python exits.

    Collecting it raises into its coroutine once more. A retry loop with a bare `except:` catches that too, finds no
    event loop to wait on, and spins for ever.
    """
    import ctypes

    ctypes.pythonapi.Py_IncRef(ctypes.py_object(task))


@contextmanager
def no_silent_exit() -> Iterator[None]:
    """Make `os._exit(0)` end this process with code 2 during the block, since 0 says that the gates were met."""
    real_exit, process_id = os._exit, os.getpid()

    def exit_unmeasured(status: int) -> NoReturn:
        if status % 256 == 0 and os.getpid() == process_id and os._exit is exit_unmeasured:
            caller = sys._getframe(1)
            message = (
                f"Error: {caller.f_code.co_filename}:{caller.f_lineno} called os._exit({status}) before the evals had "
                "finished, so no gate was applied. Remove that call; --resume keeps what had finished.\n"
            )
            with suppress(OSError):
                os.write(2, os.fsencode(message))
            status = _EXIT_UNMEASURED
        real_exit(status)

    os._exit = exit_unmeasured
    try:
        yield
    finally:
        os._exit = real_exit


# Whether Ctrl-C may raise into the user's code beneath each marked function. The innermost mark decides.
_may_interrupt: dict[CodeType, bool] = {}


def interruptible(function: _Function) -> _Function:
    """Mark a function that calls the user's code on the loop, and copes with a CancelledError from anywhere in it."""
    _may_interrupt[function.__code__] = True
    return function


def uninterruptible(function: _Function) -> _Function:
    """Mark a function that must run to its end, although an interruptible one calls it."""
    _may_interrupt[function.__code__] = False
    return function


class Interrupts:
    """Handles Ctrl-C and SIGTERM: the first stops the Batch so that it can be sealed, and the second exits at once."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.happened = False
        self.stop: Callable[[], None] = lambda: None  # whatever is in progress puts its own way to stop here
        self._loop = loop
        self._previous: dict[int, Any] = {}  # the handler that each signal had before

    @contextmanager
    def handled(self) -> Iterator[None]:
        """Take over the signals during the block. Outside the main thread Python allows that to nobody."""
        is_main = threading.current_thread() is threading.main_thread()
        if is_main:
            self._previous = {number: signal.signal(number, self._on_signal) for number in _SIGNALS}
        try:
            yield
        finally:
            for number, handler in self._previous.items():
                signal.signal(number, handler)

    def request(self) -> None:
        """Stop the Batch as the first Ctrl-C does. Any thread may call this."""
        self.happened = True
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._stop_current)

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        """Have the loop stop what is in progress, and break into the user's code if that is holding the loop."""
        if self.happened:
            os._exit(EXIT_INTERRUPTED)
        self.happened = True
        self._loop.call_soon_threadsafe(self._stop_current)
        if _is_in_user_code(frame):  # it may block the loop for ever, and nothing of ours is half-written
            self.stop()
            raise asyncio.CancelledError

    def _stop_current(self) -> None:
        self.stop()  # looked up only now, since the Batch may have moved on since the signal


class _Forking(threading.local):
    """Gives a forked child, such as a `multiprocessing` worker, the signal handlers that it would have without us.

    With ours it would outlive `terminate()`. The signals are held back during the fork, or an early one would be lost.
    """

    def before(self) -> None:
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)

    def after(self) -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, self._mask)

    def after_in_child(self) -> None:
        for number in _SIGNALS:
            owner = getattr(signal.getsignal(number), "__self__", None)
            if isinstance(owner, Interrupts):
                signal.signal(number, owner._previous[number])
        self.after()


if hasattr(os, "register_at_fork"):
    _forking = _Forking()
    os.register_at_fork(before=_forking.before, after_in_parent=_forking.after, after_in_child=_forking.after_in_child)


def _is_in_user_code(innermost: FrameType | None) -> bool:
    """Return whether a stack is that of a task, a scorer or a setup, running on the loop."""
    has_user_frame = False
    for frame, _ in walk_stack(innermost):
        if frame.f_code in _may_interrupt:
            return has_user_frame and _may_interrupt[frame.f_code]
        has_user_frame = has_user_frame or is_user_path(frame.f_code.co_filename)
    return False
