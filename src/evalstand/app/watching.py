"""The `watch` operation: join a `WatchSession` to its worker and to a display, and end it cleanly on a signal."""

import asyncio
import signal
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from evalstand.app.console import EXIT_INTERRUPTED, EXIT_USAGE, BatchOutput, Console
from evalstand.app.options import RunOptions
from evalstand.base.child import ChildProcess
from evalstand.report import formatting as fmt
from evalstand.watch.session import WatchDisplay, WatchSession, temporary_record
from evalstand.watch.worker import CycleOrder, WorkerReport

if TYPE_CHECKING:  # prompt-toolkit is slow to import, and a pipe has no use for it
    from evalstand.terminal.interactive.browsing import Browser
    from evalstand.terminal.interactive.shell import Shell

_MakeSession = Callable[[WatchDisplay], WatchSession]


def watch(options: RunOptions, console: Console, *, once: bool, open_browser: "Callable[[Shell], Browser]") -> int:
    """Run the evals again after each edit, until the user stops it, and return the exit code.

    `open_browser` gives the views of past Runs, which a terminal offers if the options store each cycle.
    """
    project = options.project
    with nullcontext(project.record) if options.store else temporary_record(project) as record:
        # The worker always stores, since this process reads the results from the Record.
        worker_options = replace(options, project=replace(project, record=record), store=True)

        def make_session(display: WatchDisplay) -> WatchSession:
            return WatchSession(
                project,
                record=record,
                targets=options.targets,
                start_worker=partial(_start_worker, worker_options),
                display=display,
                watches_files=not once,
            )

        if console.is_interactive:
            return asyncio.run(_on_terminal(console, make_session, open_browser if options.store else None))
        return asyncio.run(_in_pipe(console, make_session, once=once, is_stored=options.store))


def _start_worker(options: RunOptions) -> ChildProcess[CycleOrder, WorkerReport]:
    """Start a worker, and send it the options that all of its cycles run with."""
    # In a session of its own, so that it cannot reach the terminal, and whatever it starts ends with it.
    child = ChildProcess[RunOptions | CycleOrder, WorkerReport](
        "evalstand.app.worker", own_session=True, dumps_stack=True
    )
    child.send(options)
    return child


async def _on_terminal(
    console: Console, make_session: _MakeSession, open_browser: "Callable[[Shell], Browser] | None"
) -> int:
    """Show the live table until the user leaves it."""
    from evalstand.terminal.interactive.shell import Shell
    from evalstand.terminal.interactive.watching import HELP, LiveTable

    shell = Shell(has_colour=console.screen.has_colour, more_help=HELP)
    session = make_session(LiveTable(shell, open_browser(shell) if open_browser else None))
    shell.keys |= {"r": session.rerun, "p": session.toggle_pause}
    cycles: asyncio.Task[None] | None = None

    def start_cycles() -> None:
        nonlocal cycles
        cycles = asyncio.create_task(session.run())
        cycles.add_done_callback(lambda _: shell.exit(EXIT_USAGE))  # only an error ends them

    try:
        return await shell.run(start_cycles)
    finally:
        await _shut_down(console, session, cycles)


async def _in_pipe(console: Console, make_session: _MakeSession, *, once: bool, is_stored: bool) -> int:
    """Print each cycle's summary until a signal comes. With `once`, return the exit code of that cycle's gates."""
    from evalstand.terminal.progress import CycleLog

    session = make_session(CycleLog(console.say, console.screen, is_stored=is_stored))
    cycles = asyncio.create_task(session.run(only_once=once))
    _on_signals(cycles.cancel)
    await asyncio.wait([cycles])
    await _shut_down(console, session, cycles)
    if cycles.cancelled():
        return EXIT_INTERRUPTED
    if session.problem:
        return EXIT_USAGE
    assert session.cycle
    judged = session.cycle.judged
    assert judged
    console.emit(BatchOutput(batch_id=judged.runs[0]["batch_id"], runs=judged.runs))
    return judged.verdict.exit_code


async def _shut_down(console: Console, session: WatchSession, cycles: asyncio.Task[None] | None) -> None:
    """Stop the cycles and let model calls in flight finish. Then raise what ended the cycles, if an error did."""
    _on_signals(lambda: None)  # sealing is short, and must not be cut off
    if cycles:
        cycles.cancel()
        await asyncio.wait([cycles])
    await session.stop()
    finishing = asyncio.create_task(session.finish_calls())
    _on_signals(finishing.cancel)
    if session.calls_in_flight:
        calls = fmt.plural(session.calls_in_flight, "model call")
        with suppress(OSError):  # the terminal may have gone
            console.say([f"Letting {calls} finish into the cache. Ctrl-C exits at once."])
    await asyncio.wait([finishing])
    if cycles and not cycles.cancelled():
        cycles.result()


def _on_signals(handle: Callable[[], object]) -> None:
    """Call `handle` on Ctrl-C, on `kill`, and when the terminal closes."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, handle)
