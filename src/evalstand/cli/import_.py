"""`evalstand import`: other tools' results, and tables, as Runs."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import click

from evalstand.base.errors import UsageError
from evalstand.cli.common import Invocation, command
from evalstand.interop.columns import Layout
from evalstand.interop.importing import Request, import_files
from evalstand.record.catalog import Catalog
from evalstand.record.slots import SlotReader
from evalstand.report import formatting as fmt
from evalstand.report.projections import Document
from evalstand.site.summaries import summarise

_Command = TypeVar("_Command", bound=Callable[..., Any])
_COLUMNS = {
    "input": "The input; several give a dict. [default: input]",
    "output": "The output; several give a dict. [default: output]",
    "expected": "The expected value. [default: expected]",
    "id": "The case's id. [default: id]",
    "score": "A score from 0 to 1, or on a scale as in rating=1..5. Repeatable. [default: score]",
    "verdict": "Pass or fail, true or false, 1 or 0. Repeatable. [default: passed]",
    "error": "The task's error, where it had one. [default: error]",
    "repeat": "The number of the try. [default: repeat]",
    "latency": "Milliseconds. [default: latency_ms]",
    "input-tokens": "[default: input_tokens]",
    "output-tokens": "[default: output_tokens]",
    "cost": "US dollars. [default: cost_usd]",
    "metadata": "A fact about the case, for `show --by`. Repeatable.",
    "split-by": "Make an Experiment of each value, such as each model.",
}
_SINGLE = ("repeat", "latency", "input_tokens", "output_tokens", "cost", "error")


def _column_options(function: _Command) -> _Command:
    for name, text in reversed(_COLUMNS.items()):
        function = click.option(f"--{name}", multiple=True, metavar="COLUMN", help=text)(function)
    return function


@command("evalstand import results.csv --input question --output answer --verdict correct")
@click.argument("files", nargs=-1, required=True, metavar="FILE...", type=click.Path(path_type=Path))
@click.option("--name", metavar="NAME", help="The Experiment's name. [default: from the file]")
@click.option("--eval", metavar="NAME", help="The Eval's name. Only Evals of one name are compared.")
@click.option("--model", metavar="NAME", help="The model that gave the outputs.")
@_column_options
@click.option("--records", metavar="KEY", help="The key or the sheet that holds a table's rows.")
@click.option("--encoding", metavar="NAME", help="Such as windows-1252. [default: UTF-8]")
def import_(invocation: Invocation, files: tuple[Path, ...], **given: Any) -> None:
    """Make Runs of Inspect logs, promptfoo results, an evalstand 1.0.2 database, or tables of outputs and scores.

    If any file has a fault, nothing is imported. Results that the Record already has are not added again.
    """
    named = {name: given.pop(name) for name in ("name", "eval", "model", "records", "encoding")}
    for name in (name for name, value in named.items() if value is not None and not value.strip()):
        raise UsageError(f"--{name} is empty. Give it a value, or leave it out.")
    for name in (name for name in _SINGLE if len(given[name]) > 1):
        raise UsageError(f"--{name.replace('_', '-')} names one column, not {' and '.join(map(repr, given[name]))}.")
    project = invocation.project
    project.load_env()  # its secrets are masked like any other
    imported = import_files(project, Request(files, **named, layout=Layout(**given)))
    catalog = Catalog.read(project.record, imported.added)
    with SlotReader(catalog) as reader:
        summaries = [summarise(reader, catalog.sealed[run_id], 0)[0] for run_id in imported.added]
    invocation.warn(imported.warnings + [warning for run in summaries for warning in run["warnings"]])
    invocation.say(map(fmt.visible, _lines(invocation, summaries, imported.known)))
    invocation.emit({"batch_id": imported.batch_id, "runs": summaries, "already_imported": imported.known})


def _lines(invocation: Invocation, summaries: list[Document], known: list[str]) -> Iterator[str]:
    for run in summaries:
        figures = [fmt.counts_text(run["counts"]), f"mean score {fmt.score(run['mean_score'])}"]
        figures += filter(None, [fmt.measured(run["mean_score_measured"], run["expected"])])
        yield f"{run['id']}  {fmt.title(run['name'], next(iter(run['by_eval'])))}: {'; '.join(figures)}"
    done = f"Imported {fmt.plural(len(summaries), 'Run')}." if summaries else "Nothing is new."
    yield f"{done} Already imported: {fmt.some(known, 3)}." if known else done
    if summaries:
        yield ""
        yield f"Every case:  {invocation.command_line('show', summaries[-1]['id'])}"
        yield f"The report:  {invocation.command_line('build')}"
