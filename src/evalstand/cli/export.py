"""`evalstand export`: a row for each Attempt, as CSV or JSON Lines."""

from codecs import BOM_UTF8
from itertools import chain
from pathlib import Path

import click

from evalstand.base.errors import UsageError
from evalstand.cli.common import Invocation, command
from evalstand.record.reader import SlotReader
from evalstand.report import formatting as fmt
from evalstand.report.exporting import Export


@command("evalstand export latest --format csv --out results.csv")
@click.argument("run", required=False)
@click.option("--format", "form", type=click.Choice(["csv", "jsonl"]), help="[default: by --out's extension, or csv]")
@click.option("-e", "--experiment", "experiments", multiple=True, metavar="NAME", help="Only these Experiments.")
@click.option("-o", "--out", type=click.Path(dir_okay=False, path_type=Path), metavar="FILE", help="[default: stdout]")
@click.option("--bom", is_flag=True, help="Start the CSV with the byte-order mark by which Excel knows UTF-8.")
def export(
    invocation: Invocation, run: str | None, form: str | None, experiments: tuple[str, ...], out: Path | None, bom: bool
) -> None:
    """Write a row for each Attempt of a RUN, or of the current results.

    A RUN is an id, a unique prefix of one, `latest` or `previous`.
    """
    is_one_document = invocation.as_json and out is None
    if is_one_document and (form or bom):
        raise UsageError("--json and the file would both go to standard output. Leave --json out, or add --out FILE.")
    if not form and out and out.suffix.lower() in (".xlsx", ".xls", ".ods", ".tsv", ".json", ".parquet"):
        raise UsageError(f"export writes CSV or JSON Lines, and no {out.suffix}. End the name in .csv or .jsonl.")
    is_csv = form == "csv" if form else not (out and out.suffix.lower() in (".jsonl", ".ndjson"))
    if bom and not is_csv:
        raise UsageError("--bom is for CSV. JSON Lines has no byte-order mark.")
    with SlotReader(invocation.catalog()) as reader:
        table = Export(reader, invocation.project, run, experiments)
        invocation.warn(table.warnings)
        pieces = table.json() if is_one_document else table.csv() if is_csv else table.json_lines()
        pieces = chain([BOM_UTF8] * bom, pieces)
        if out is None:
            invocation.stdout.buffer.writelines(pieces)
            invocation.stdout.flush()
            return
        with out.open("wb") as file:
            file.writelines(pieces)
    invocation.say([f"Wrote {fmt.plural(table.count, 'row')} to {fmt.visible(str(out))}."])
    invocation.emit({"out": str(out), "count": table.count, "fields": table.names})
