"""`evalstand watch`: one Eval in a live table, run again after each edit."""

import asyncio
import os
import signal
from collections.abc import Callable
from contextlib import nullcontext, suppress
from typing import Any

import click

from evalstand.base import options
from evalstand.base.errors import UsageError
from evalstand.cli.common import EXIT_INTERRUPTED, EXIT_USAGE, Invocation, command
from evalstand.report import formatting as fmt
from evalstand.watch.session import Display, Session, scratch

_COUNT = click.IntRange(min=1)


@command("evalstand watch qa_eval.py --store")
@click.argument("targets", nargs=-1, metavar="[PATH[::CASE]]...")
@click.option("--eval", "evals", multiple=True, metavar="NAME", help="The Eval, where there are several.")
@click.option("-e", "--experiment", "experiments", multiple=True, metavar="NAME", help="Its Experiment, likewise.")
@click.option("-k", "keywords", metavar="EXPR", help="Only cases whose id fits: words with and, or, not.")
@click.option("--limit", type=_COUNT, metavar="N", help="Only the first N selected cases.")
@click.option("--once", is_flag=True, help="Run once, and watch nothing.")
@click.option("--store", is_flag=True, help="Keep each cycle in the Record.")
@click.option("--concurrency", type=_COUNT, metavar="N", help="Cases in flight at once. [default: 8]")
@click.option("--timeout", type=float, metavar="SECONDS", help="The longest that a task may take.")
@click.option("--no-cache", is_flag=True, help="Neither read nor write the cache of model calls.")
def watch(invocation: Invocation, once: bool, store: bool, no_cache: bool, **request: Any) -> int:
    """Run one Eval, with a row for each case as it finishes, and run it again whenever a file changes.

    With no terminal it prints each cycle's summary. Nothing is kept in the Record without --store.
    """
    if not hasattr(os, "killpg"):
        raise UsageError("watch needs Linux, macOS or WSL. Use `evalstand run` beside `evalstand view` instead.")
    if request["timeout"] is not None:
        options.seconds(request["timeout"], "--timeout")
    if invocation.as_json and not once:
        raise UsageError("--json prints one document, so it needs --once.")
    request["use_cache"] = not no_cache
    with nullcontext(invocation.project.record) if store else scratch(invocation.project) as record:

        def session(display: Display) -> Session:
            return Session(invocation.project, record, request, display, watches=not once)

        if invocation.is_interactive:
            return asyncio.run(_on_terminal(invocation, session, is_stored=store))
        return asyncio.run(_in_pipe(invocation, session, once=once, store=store))


async def _on_terminal(invocation: Invocation, make: Callable[[Display], Session], *, is_stored: bool) -> int:
    from evalstand.cli.sample import built_site
    from evalstand.site.choice import Stage
    from evalstand.site.sides import compare_runs
    from evalstand.terminal.interactive.browsing import Browser
    from evalstand.terminal.interactive.shell import Shell
    from evalstand.terminal.interactive.watching import HELP, LiveTable

    shell = Shell(has_colour=invocation.screen.has_colour, more_help=HELP)
    browser = Browser(
        shell,
        lambda: built_site(invocation, invocation.catalog(), Stage.RUNS),
        lambda a, b: compare_runs(invocation.catalog(), a, b),
    )
    session = make(LiveTable(shell, browser if is_stored else None))
    shell.keys |= {"r": session.rerun, "p": session.toggle_pause}
    cycles: list[asyncio.Task[None]] = []

    def start() -> None:
        cycles.append(asyncio.create_task(session.run()))
        cycles[0].add_done_callback(lambda _: shell.exit(EXIT_USAGE))

    try:
        return await shell.run(start)
    finally:
        await _wind_up(invocation, session, cycles)


async def _in_pipe(invocation: Invocation, make: Callable[[Display], Session], *, once: bool, store: bool) -> int:
    from evalstand.report.gates import verdict_of
    from evalstand.terminal.cycles import CycleLog

    session = make(CycleLog(invocation.say, invocation.screen, is_stored=store))
    cycles = asyncio.create_task(session.run(only_once=once))
    _on_signals(cycles.cancel)
    await asyncio.wait([cycles])
    await _wind_up(invocation, session, [cycles])
    if cycles.cancelled() or session.problem:
        return EXIT_INTERRUPTED if cycles.cancelled() else EXIT_USAGE
    summary = session.cycle and session.cycle.summary
    assert summary
    invocation.emit({"batch_id": summary["batch_id"], "runs": [summary]})
    return verdict_of([summary], {}, fail_on_error=False).exit_code


async def _wind_up(invocation: Invocation, session: Session, cycles: list[asyncio.Task[None]]) -> None:
    """It raises what ended the cycles, if anything did."""
    _on_signals(lambda: None)
    for each in cycles:
        each.cancel()
        await asyncio.wait([each])
    await session.stop()
    finishing = asyncio.create_task(session.finish_calls())
    _on_signals(finishing.cancel)
    if count := session.calls_in_flight:
        with suppress(OSError):  # the terminal may have gone
            invocation.say([f"Letting {fmt.plural(count, 'model call')} finish into the cache. Ctrl-C exits at once."])
    await asyncio.wait([finishing])
    for each in cycles:
        if not each.cancelled():
            each.result()


def _on_signals(handle: Callable[[], object]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, handle)
