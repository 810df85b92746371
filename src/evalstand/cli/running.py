"""The commands that run the user's code: `run`, `rescore`, `accept` and `watch`.

Each turns its flags into `RunOptions` and calls `app`. The flags themselves are declared in `app/options.py`.
"""

import gc
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

import click

from evalstand.app.console import EXIT_INTERRUPTED, exit_past_hung_threads, resume_command
from evalstand.app.options import FLAGS, RunOptions
from evalstand.base.errors import UsageError
from evalstand.cli.common import Invocation, command, whose_runs_option

if TYPE_CHECKING:  # each command imports only what it needs: `watch` leaves the runner to its worker
    from evalstand.app.summary import PrintingCaller
    from evalstand.terminal.interactive.browsing import Browser
    from evalstand.terminal.interactive.shell import Shell

_Function = Callable[..., int]

_targets_argument = click.argument("targets", nargs=-1, metavar="[PATH[::CASE]]...")


def _flags(names: Iterable[str]) -> Callable[[_Function], _Function]:
    """Give a command the flags of these fields of `RunOptions`, in this order."""

    def decorate(function: _Function) -> _Function:
        for name in reversed(list(names)):
            function = FLAGS[name].click_decorator(name)(function)
        return function

    return decorate


@command("evalstand run qa_eval.py -k 'refund and not long' --threshold 0.8")
@_targets_argument
@_flags(FLAGS)
def run(invocation: Invocation, targets: tuple[str, ...], **flags: object) -> int:
    """Run the evals under each PATH (by default, the current folder) and record the results.

    Exits with 0 when the gates are met, 1 when one fails, 2 when it could not measure, and 130 when interrupted.
    """
    with _never_collected():
        from evalstand.app import batch, summary

    options = RunOptions.from_flags(invocation.project, targets, flags)
    caller = _printing_caller(invocation, options)
    if options.dry:
        sys.dont_write_bytecode = True
        evals = batch.dry_run(options, caller)
        if invocation.as_json:
            invocation.emit({"evals": evals})
        else:
            invocation.say(summary.dry_run_lines(evals, invocation))
        return 0
    result = batch.run(options, caller)
    exit_past_hung_threads(result.exit_code)
    return result.exit_code


@command("evalstand rescore latest")
@click.argument("name", metavar="RUN")
@whose_runs_option
@click.option("--eval", "eval_name", metavar="NAME", help="For an imported Run: the Eval whose scorers apply.")
@_flags(name for name, flag in FLAGS.items() if flag.rescore)
def rescore(invocation: Invocation, name: str, experiment: str | None, eval_name: str | None, **flags: object) -> int:
    """Apply today's scorers and expected values to a Run's stored outputs, as a new Run. No task runs.

    Its gates and exit codes are those of `run`.
    """
    from evalstand.app import batch

    options = RunOptions.from_flags(invocation.project, (), flags)
    caller = _printing_caller(invocation, options)
    result = batch.rescore(options, caller, invocation.catalog(), name, experiment, eval_name)
    exit_past_hung_threads(result.exit_code)
    return result.exit_code


@command("evalstand accept latest")
@click.argument("names", nargs=-1, required=True, metavar="RUN|@ATTEMPT...")
@whose_runs_option
@_flags(["note"])
def accept(invocation: Invocation, names: tuple[str, ...], experiment: str | None, note: str | None) -> int:
    """Make stored results current again, after a change that you know does not affect them.

    It records a new Run that refers to them, all or none, and the report marks them as accepted. No task runs.
    """
    from evalstand.app import batch, summary

    options = RunOptions(project=invocation.project, note=note, quiet=True)
    if invocation.as_json:
        invocation.reserve_stdout()
    caller = summary.AcceptingCaller(options, invocation)
    result = batch.accept(options, caller, invocation.catalog(), names, experiment)
    return EXIT_INTERRUPTED if result.was_interrupted else 0


@command("evalstand watch qa_eval.py --store")
@_targets_argument
@_flags(["evals", "experiments", "keywords", "limit"])
@click.option("--once", is_flag=True, help="Run once, and watch nothing.")
@click.option("--store", "keep", is_flag=True, help="Keep the Runs of each cycle in the Record.")
@_flags(["concurrency", "timeout", "use_cache"])
def watch(invocation: Invocation, targets: tuple[str, ...], once: bool, keep: bool, **flags: object) -> int:
    """Run the evals, with a row for each case as it finishes, and run them again whenever a file changes.

    With no terminal it prints each cycle's summary. Nothing is kept in the Record without --store.
    """
    if not hasattr(os, "killpg"):
        raise UsageError("watch needs Linux, macOS or WSL. Use `evalstand run` beside `evalstand view` instead.")
    options = replace(RunOptions.from_flags(invocation.project, targets, flags), store=keep)
    if invocation.as_json and not once:
        raise UsageError("--json prints one document, so it needs --once.")
    from evalstand.app import watching

    return watching.watch(options, invocation, once=once, open_browser=lambda shell: _browser(invocation, shell))


@contextmanager
def _never_collected() -> Iterator[None]:
    """Keep the garbage collector from searching what exists by the end of the block, now or when Python exits.

    It is for our own modules, which live as long as the process. The user's objects come later, and are collected.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _printing_caller(invocation: Invocation, options: RunOptions) -> "PrintingCaller":
    """Return the caller that prints a Batch. If a program will read standard output, nothing else may write there."""
    from evalstand.app.summary import PrintingCaller

    if invocation.as_json or options.output == "markdown":
        invocation.reserve_stdout()
    return PrintingCaller(options, invocation, resume_command("evalstand"))


def _browser(invocation: Invocation, shell: "Shell") -> "Browser":
    """Return the views of past Runs that `show` has, for the history and comparison keys of `watch`."""
    from evalstand.cli.site_options import built_site
    from evalstand.results.compare import compare_runs
    from evalstand.site.build import Stage
    from evalstand.terminal.interactive.browsing import Browser

    return Browser(
        shell,
        lambda: built_site(invocation, invocation.catalog(), Stage.RUNS),
        lambda a, b: compare_runs(invocation.catalog(), a, b),
        invocation.project.record,
    )
