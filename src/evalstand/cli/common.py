"""What every command shares: `-C`, `--record`, `--json`, where output goes, and how a mistake ends it."""

import os
import sys
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from evalstand.app.console import EXIT_INTERRUPTED, EXIT_USAGE, Console, error_text

if TYPE_CHECKING:
    from evalstand.record.catalog import Catalog


class _Count(click.types.IntParamType):
    """A whole number from 1 up. Click's own range would put `[x>=1]` into the help and the error."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        number: int = super().convert(value, param, ctx)
        if number < 1:
            self.fail(f"{number} is not a whole number from 1 up.", param, ctx)
        return number


COUNT = _Count()
PATH = click.Path(path_type=Path)
FILE = click.Path(dir_okay=False, path_type=Path)

change_folder = click.option(
    "-C",
    metavar="DIR",
    type=click.Path(exists=True, file_okay=False),
    is_eager=True,
    expose_value=False,
    callback=lambda ctx, parameter, folder: os.chdir(folder or "."),
    help="Work in DIR.",
)
record_option = click.option(
    "--record", "--db", metavar="DIR", type=PATH, help="The folder of Runs. [default: .evalstand/record]"
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document, and all else on stderr.")

# These are for the commands that need them.
experiments_option = click.option(
    "-e", "--experiment", "experiments", multiple=True, metavar="NAME", help="Only these Experiments (globs too)."
)
whose_runs_option = click.option(
    "-e", "--experiment", metavar="NAME", help="The Experiment whose Runs `latest` and `previous` mean."
)
where_option = click.option(
    "--where",
    multiple=True,
    metavar="FILTER",
    callback=lambda context, parameter, filters: " ".join(filters),
    help="Only the cases that fit, such as 'tier:critical recall<0.5'.",
)
yes_option = click.option("-y", "--yes", is_flag=True, help="Do not ask for confirmation.")


def confirmed(question: str) -> bool:
    """Ask the person at the terminal. Where there is none, the answer is no."""
    return bool(sys.stdin) and sys.stdin.isatty() and click.confirm(question, err=True)


class Invocation(Console):
    """One use of a command: its project, and its output."""

    def __init__(self, record: Path | None, as_json: bool) -> None:
        from evalstand.base.project import Project

        self.project: Project = Project.find(record)
        self.names_record = record is not None
        named_record = self.project.record if self.names_record else None
        super().__init__(sys.stdout, sys.stderr, as_json=as_json, named_record=named_record)

    def agree(self, notice: str, verb: str, *, yes: bool) -> None:
        """Say what is about to leave the machine, and go on only with the user's consent."""
        from evalstand.base.errors import UsageError

        if yes:
            self.say([notice])
        elif not confirmed(f"{notice} {verb}?"):
            raise UsageError(f"{notice} Nothing was pushed; --yes agrees.")

    def catalog(self) -> "Catalog":
        """Read the list of Runs. A Record that the user named must exist."""
        from evalstand.base.errors import UsageError
        from evalstand.record.catalog import Catalog

        if self.names_record and not (self.project.record / "runs").is_dir():
            raise UsageError(f"{self.project.record} holds no Record. A Record is a folder with runs/ in it.")
        return Catalog.read(self.project.record)


def command(example: str) -> Callable[[Callable[..., int | None]], click.Command]:
    """Make a command of a function that takes an Invocation and its options, and gives its exit code."""

    def decorate(function: Callable[..., int | None]) -> click.Command:
        @wraps(function)
        def invoke(record: Path | None, as_json: bool, **options: Any) -> None:
            from evalstand.base.errors import UsageError

            outer = click.get_current_context().find_root().params
            try:
                code = function(Invocation(record or outer["record"], as_json or outer["as_json"]), **options)
            except BrokenPipeError:
                raise  # click ends quietly
            except (UsageError, OSError) as error:
                sys.stderr.write(f"Error: {error_text(error)}\n")
                code = EXIT_USAGE
            except KeyboardInterrupt:
                click.echo("\nInterrupted.", err=True)
                code = EXIT_INTERRUPTED
            sys.exit(code or 0)

        made = click.command(epilog=f"\b\nExample:\n  {example}")(invoke)
        return json_option(record_option(change_folder(made)))

    return decorate
