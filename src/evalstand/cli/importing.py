"""`evalstand import`: make Runs of other tools' results, and of tables."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import click

from evalstand.cli.common import PATH, Invocation, command
from evalstand.interop.columns import ColumnNames
from evalstand.interop.importing import ImportOptions, import_files
from evalstand.record.catalog import Catalog
from evalstand.record.reader import SlotReader
from evalstand.report import formatting as fmt
from evalstand.results.documents import RunSummary
from evalstand.results.facts import FactReader
from evalstand.results.summaries import run_summary

_Function = TypeVar("_Function", bound=Callable[..., None])

# One flag for each field of ColumnNames.
_COLUMN_HELP = {
    "--input": "The input; several give a dict. [default: input]",
    "--output": "The output; several give a dict. [default: output]",
    "--expected": "The expected value. [default: expected]",
    "--id": "The case's id. [default: id]",
    "--score": "A score from 0 to 1, or on a scale as in rating=1..5. Repeatable. [default: score]",
    "--verdict": "Pass or fail, true or false, 1 or 0. Repeatable. [default: passed]",
    "--error": "The task's error, where it had one. [default: error]",
    "--repeat": "The number of the try. [default: repeat]",
    "--latency": "The latency in milliseconds. [default: latency_ms]",
    "--input-tokens": "The tokens sent. [default: input_tokens]",
    "--output-tokens": "The tokens received. [default: output_tokens]",
    "--cost": "The cost in US dollars. [default: cost_usd]",
    "--metadata": "A fact about the case, for `show --by`. Repeatable.",
    "--split-by": "Make an Experiment of each value, such as each model.",
}


def _column_options(function: _Function) -> _Function:
    """Add the flags that name a table's columns. Click lists last the option that was added first."""
    for flag, text in reversed(_COLUMN_HELP.items()):
        function = click.option(flag, multiple=True, metavar="COLUMN", help=text)(function)
    return function


@command("evalstand import results.csv --input question --output answer --verdict correct")
@click.argument("files", nargs=-1, required=True, metavar="FILE...", type=PATH)
@click.option("--name", metavar="NAME", help="The Experiment's name. [default: from the file]")
@click.option("--eval", metavar="NAME", help="The Eval's name. Only Evals of one name are compared.")
@click.option("--model", metavar="NAME", help="The model that gave the outputs.")
@_column_options
@click.option("--records", metavar="KEY", help="The key or the sheet that holds a table's rows.")
@click.option("--encoding", metavar="NAME", help="A table's encoding, such as windows-1252. [default: UTF-8]")
def import_(
    invocation: Invocation,
    files: tuple[Path, ...],
    name: str | None,
    eval: str | None,
    model: str | None,
    records: str | None,
    encoding: str | None,
    **columns: tuple[str, ...],
) -> None:
    """Make Runs of Inspect logs, promptfoo results, an evalstand 1.0.2 database, or tables of outputs and scores.

    If any file has a fault, nothing is imported. Results that the Record already has are not added again.
    """
    options = ImportOptions(
        files, name=name, eval=eval, model=model, records=records, encoding=encoding, columns=ColumnNames(**columns)
    )
    project = invocation.project
    project.load_env()  # so that its secrets are masked like any other
    result = import_files(project, options)
    summaries = _summaries(project.record, result.added)
    invocation.warn(result.warnings + [warning for summary in summaries for warning in summary["warnings"]])
    invocation.say(map(fmt.visible, _lines(invocation, summaries, result.already_imported)))
    invocation.emit({"batch_id": result.batch_id, "runs": summaries, "already_imported": result.already_imported})


def _summaries(record: Path, run_ids: list[str]) -> list[RunSummary]:
    """Read the new Runs back from the Record, so that their figures are those that `show` will give."""
    catalog = Catalog.read(record, run_ids)
    with SlotReader(catalog) as reader:
        return [run_summary(FactReader(reader), catalog.sealed[run_id]) for run_id in run_ids]


def _lines(invocation: Invocation, summaries: list[RunSummary], already_imported: list[str]) -> Iterator[str]:
    """Yield a line for each new Run, then how many there were, then the commands to type next."""
    yield from map(_run_line, summaries)
    done = f"Imported {fmt.plural(len(summaries), 'Run')}." if summaries else "Nothing is new."
    if already_imported:
        done += f" Already imported: {fmt.some(already_imported, 3)}."
    yield done
    if summaries:
        yield ""
        yield f"Every case:  {invocation.command_line('show', summaries[-1]['id'])}"
        yield f"The report:  {invocation.command_line('build')}"


def _run_line(summary: RunSummary) -> str:
    """Return a Run's id, its name and its headline figures."""
    figures = [fmt.counts_text(summary["counts"]), f"mean score {fmt.score(summary['mean_score'])}"]
    measured = fmt.measured(summary["mean_score_measured"], summary["expected"])
    if measured:
        figures.append(measured)
    [eval_name] = summary["by_eval"]
    return f"{summary['id']}  {fmt.title(summary['name'], eval_name)}: {'; '.join(figures)}"
