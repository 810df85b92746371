"""What every command shares: `-C`, `--record`, `--json`, where output goes, and how a mistake ends it."""

import os
import sys
from collections.abc import Callable, Iterable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import click

if TYPE_CHECKING:
    from evalstand.record.catalog import Catalog

EXIT_USAGE, EXIT_INTERRUPTED = 2, 130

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
    "--record", "--db", metavar="DIR", type=click.Path(path_type=Path), help="The Record. [default: .evalstand/record]"
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document, and all else on stderr.")

_STARTED_IN = Path.cwd()


class Invocation:
    """One use of a command: its project, and its output."""

    def __init__(self, record: Path | None, as_json: bool) -> None:
        from evalstand.base.project import Project
        from evalstand.terminal.text import Screen

        self.project: Project = Project.find(record)
        self.as_json = as_json
        self.names_record = record is not None
        self.stdout: TextIO = sys.stdout
        self.stderr: TextIO = sys.stderr
        self.screen: Screen = Screen.of(sys.stderr if as_json else sys.stdout)

    @property
    def is_interactive(self) -> bool:
        on_terminal = bool(sys.stdin) and sys.stdin.isatty() and self.stdout.isatty()
        return on_terminal and not self.as_json and os.environ.get("TERM") != "dumb"

    def say(self, lines: Iterable[str]) -> None:
        """The command's text. With `--json` it goes to stderr, so that stdout holds one document."""
        stream = self.stderr if self.as_json else self.stdout
        stream.writelines(f"{line}\n" for line in lines)
        stream.flush()

    def warn(self, warnings: Iterable[str]) -> None:
        from evalstand.report.formatting import visible

        self.stderr.writelines(f"Warning: {visible(warning)}\n" for warning in warnings)

    def agree(self, notice: str, verb: str, *, yes: bool) -> None:
        """Say what is about to leave the machine, and go on only with the user's consent."""
        from evalstand.base.errors import UsageError

        if yes:
            self.say([notice])
        elif not (sys.stdin.isatty() and click.confirm(f"{notice} {verb}?", err=True)):
            raise UsageError(f"{notice} Nothing was pushed; --yes agrees.")

    def emit(self, document: Any) -> None:
        """The command's JSON, if that was asked for."""
        if self.as_json:
            from evalstand.report.jsonable import json_bytes

            self.stdout.buffer.write(json_bytes(document) + b"\n")
            self.stdout.flush()

    def catalog(self) -> "Catalog":
        from evalstand.base.errors import UsageError
        from evalstand.record.catalog import Catalog

        if self.names_record and not (self.project.record / "runs").is_dir():
            raise UsageError(f"{self.project.record} holds no Record. A Record is a folder with runs/ in it.")
        return Catalog.read(self.project.record)

    def command_line(self, *words: str) -> str:
        """A command to type next, with this one's `-C` and `--record`."""
        from shlex import join

        from evalstand.base.project import shown

        folder = ["-C", os.path.relpath(Path.cwd(), _STARTED_IN)] if Path.cwd() != _STARTED_IN else []
        record = ["--record", shown(self.project.record)] if self.names_record else []
        return join(["evalstand", *folder, *words, *record])


def command(example: str) -> Callable[[Callable[..., int | None]], click.Command]:
    """Make a command of a function that takes an Invocation and its options, and gives its exit code."""

    def decorate(function: Callable[..., int | None]) -> click.Command:
        @wraps(function)
        def invoke(record: Path | None, as_json: bool, **options: Any) -> None:
            from evalstand.base.errors import UsageError

            outer = click.get_current_context().find_root().params
            try:
                code = function(Invocation(record or outer["record"], as_json or outer["as_json"]), **options)
            except UsageError as error:
                code = _refuse(str(error))
            except BrokenPipeError:
                raise  # click ends quietly
            except OSError as error:
                code = _refuse(f"{error.strerror or error}{f': {error.filename}' if error.filename else ''}.")
            except KeyboardInterrupt:
                click.echo("\nInterrupted.", err=True)
                code = EXIT_INTERRUPTED
            sys.exit(code or 0)

        made = click.command(epilog=f"\b\nExample:\n  {example}")(invoke)
        return json_option(record_option(change_folder(made)))

    return decorate


def _refuse(message: str) -> int:
    from evalstand.record.masking import Masker
    from evalstand.report.formatting import visible

    sys.stderr.write(f"Error: {visible(Masker().text(message))}\n")
    return EXIT_USAGE
