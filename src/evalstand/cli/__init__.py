"""The `evalstand` command. A subcommand's module is imported only when it is used."""

import gc
import sys
from importlib import import_module
from io import TextIOWrapper
from keyword import iskeyword
from typing import NamedTuple

import click

from evalstand.base.version import __version__
from evalstand.cli.common import change_folder, json_option, record_option

# Python's 700 has the garbage collector search our modules and the cases again and again, while they are being made.
_OBJECTS_BETWEEN_COLLECTIONS = 20_000


class _Listing(NamedTuple):
    """A command in the table."""

    module: str  # in this package. It defines the command under its own name, with a `_` after a keyword
    summary: str


# Listed here so that --help imports none of them.
_COMMANDS = {
    "init": _Listing("upkeep", "Write a starter eval that runs without a key."),
    "run": _Listing("running", "Run evals and record the results."),
    "build": _Listing("building", "Build the offline report from the Record."),
    "view": _Listing("building", "Serve the report, and keep it up to date."),
    "serve": _Listing("building", "The same as view."),
    "show": _Listing("show", "Browse the current results, a Run or one result in the terminal."),
    "watch": _Listing("running", "Run evals in a live table, and again after each edit."),
    "history": _Listing("reading", "List past Runs."),
    "compare": _Listing("reading", "Say whether one Run or Experiment is better than another."),
    "review": _Listing("review", "Label outputs yourself, to check a judge and correct its figure."),
    "rescore": _Listing("running", "Apply today's scorers to a Run's stored outputs."),
    "accept": _Listing("running", "Make stored results current again after a harmless change."),
    "publish": _Listing("publish", "Push the report to a GitHub Pages branch."),
    "import": _Listing("importing", "Make Runs of another tool's results, or of a table."),
    "export": _Listing("reading", "Write results as CSV or JSON Lines."),
    "push": _Listing("sharing", "Add your Runs to a Git branch of their own, as for CI."),
    "pull": _Listing("sharing", "Fetch the Runs that were pushed."),
    "check": _Listing("upkeep", "Look for damage in the Record."),
    "clean": _Listing("upkeep", "Remove crashed Runs, the cache or the site."),
    "version": _Listing("upkeep", "Print the version."),
}


class _Commands(click.Group):
    """The group of all commands. It imports the module of a command only when that one is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in _COMMANDS:
            module = import_module(f"evalstand.cli.{_COMMANDS[cmd_name].module}")
            command: click.Command = getattr(module, f"{cmd_name}_" if iskeyword(cmd_name) else cmd_name)
            command.name = cmd_name
            return command
        if ctx.resilient_parsing:
            return None
        from evalstand.base.errors import choices

        raise click.UsageError(f"No such command {cmd_name!r}. {choices(cmd_name, _COMMANDS, 'commands')}", ctx)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, entry.summary) for name, entry in _COMMANDS.items()])


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="\b\nExample:\n  evalstand init && evalstand run && evalstand build",
)
@change_folder
@record_option
@json_option
@click.version_option(__version__, message="evalstand %(version)s")
def _evalstand(record: object, as_json: bool) -> None:
    """Run evals on systems built on language models, and build an offline report of the results."""


def main() -> None:
    """Run the command line. A character that the terminal cannot encode is escaped, and is no error."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    _evalstand(prog_name="evalstand")
