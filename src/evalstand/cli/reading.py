"""The commands that list, compare and export results: `history`, `compare` and `export`. `show` is in show.py.

Each imports what only it needs when it is used.
"""

from codecs import BOM_UTF8
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, get_args

import click

from evalstand.base.errors import UsageError, choices
from evalstand.cli.common import COUNT, FILE, Invocation, command, experiments_option, where_option, whose_runs_option
from evalstand.models import Status
from evalstand.record.reader import SlotReader
from evalstand.report import formatting as fmt
from evalstand.results.documents import Comparison
from evalstand.results.facts import FactReader
from evalstand.results.sample import Sample, latest_samples, named_sample

_CASES_SHOWN = 10  # by `compare`, of the broken and of the fixed ones

if TYPE_CHECKING:
    from evalstand.report.exporting import Export


@command("evalstand history routing -n 5")
@click.argument("name", required=False)
@click.option("-n", "--limit", type=COUNT, default=20, metavar="N", help="How many Runs. [default: 20]")
def history(invocation: Invocation, name: str | None, limit: int) -> None:
    """List completed Runs, newest first: all of them, or those of one Experiment or Eval."""
    from evalstand.interop.hints import old_database_hint
    from evalstand.report.changes import what_changed_in
    from evalstand.report.pages.history import history_page
    from evalstand.results.summaries import run_list
    from evalstand.site.build import run_history
    from evalstand.terminal.pages import page_lines

    catalog = invocation.catalog()
    every = run_history(invocation.project, catalog)
    listed = run_list(every, name, limit)
    total = run_list(every, name)["count"]
    invocation.warn(catalog.warnings())
    invocation.emit(listed)
    hint = old_database_hint(invocation.project, catalog, invocation.command_line)
    if hint:
        invocation.say([hint, ""])
    if name is not None and every and not total:
        names = sorted({each for run in every for each in (run["name"], *run["by_eval"])})
        invocation.warn([f"No Run is of an Experiment or Eval {name!r}. {choices(name, names, 'names')}"])
    elif not invocation.as_json:
        changes = what_changed_in(catalog.published, {run["id"] for run in listed["runs"]})
        invocation.say(page_lines(history_page(listed["runs"], changes), invocation.screen))
        if total > limit:
            invocation.say(["", f"{total - limit:,} older; -n {total} lists them all."])


@command("evalstand compare gpt-6-luna claude-haiku --eval routing")
@click.argument("a", required=False)
@click.argument("b", required=False)
@whose_runs_option
@click.option("--eval", "evals", multiple=True, metavar="NAME", help="Only these Evals.")
@click.option("--full", is_flag=True, help="List every broken and fixed case.")
@click.option("--output", type=click.Choice(["terminal", "markdown"]), default="terminal", help="How to print it.")
@click.option("--with-sources", is_flag=True, help="Put the diffs of prompts and code into Markdown and JSON too.")
def compare(
    invocation: Invocation,
    a: str | None,
    b: str | None,
    experiment: str | None,
    evals: tuple[str, ...],
    full: bool,
    output: str,
    with_sources: bool,
) -> None:
    """Say whether B is better than A. Each is a Run, or an Experiment's current results.

    With neither, it compares the latest two Runs of one Experiment; with only a Run, that Run with the latest.
    It exits with 0 whatever differs, and with 2 when the comparison is refused.
    """
    from evalstand.record.source_texts import SourceTexts
    from evalstand.report.blocks import Heading, Text
    from evalstand.report.changes import NOT_INCLUDED, NOT_KEPT
    from evalstand.report.markdown_text import markdown_lines
    from evalstand.report.pages.compare import compare_page
    from evalstand.report.side_by_side import changed_case_texts
    from evalstand.results.changes import with_diffs
    from evalstand.results.compare import compare as compare_samples
    from evalstand.terminal.pages import page_lines

    catalog = invocation.catalog()
    if b is None and any(run.header.name == a for run in catalog.published):  # one Experiment: its latest two Runs
        a, experiment = None, a
    with SlotReader(catalog) as slots:
        reader = FactReader(slots, with_slices=True)
        if a is None:
            first, second = latest_samples(reader, experiment)
        else:
            first = named_sample(reader, invocation.project, a, experiment)
            whose = (experiment or first.name) if b is None else experiment
            second = named_sample(reader, invocation.project, "latest" if b is None else b, whose)
        if evals:
            _require_evals(evals, sorted({*first.evals, *second.evals}))
            first, second = _with_only(evals, first), _with_only(evals, second)
        comparison = compare_samples(first, second)
        if not comparison["shared_cases"]:
            raise UsageError(_why_nothing_is_shared(comparison, first, second))
        is_for_terminal = output == "terminal" and not invocation.as_json
        has_diffs = is_for_terminal or with_sources or invocation.project.settings().get("with_sources")
        if has_diffs:
            comparison["changed"] = with_diffs(comparison["changed"], SourceTexts(catalog.record))
        invocation.emit(comparison)
        if invocation.as_json:
            return
        most = None if full else _CASES_SHOWN
        page = compare_page(
            comparison, changed_case_texts(slots, comparison, most), most, NOT_KEPT if has_diffs else NOT_INCLUDED
        )
    if output == "markdown":
        invocation.say(markdown_lines([Heading(page.title), *map(Text, page.facts), *page.blocks]))
    else:
        invocation.say(page_lines(page, invocation.screen))


def _require_evals(names: tuple[str, ...], known: list[str]) -> None:
    for name in sorted(names):
        if name not in known:
            raise UsageError(f"Neither side has an Eval {name!r}. {choices(name, known, 'Evals')}")


def _with_only(evals: tuple[str, ...], sample: Sample) -> Sample:
    return replace(sample, evals={name: each for name, each in sample.evals.items() if name in evals})


def _why_nothing_is_shared(comparison: Comparison, a: Sample, b: Sample) -> str:
    evals = comparison["by_eval"].values()
    if not evals:
        return (
            f"The two share no Eval: A has {_eval_names(a)}, and B has {_eval_names(b)}. "
            "To compare two systems, declare them as Experiments over one Eval."
        )
    edited = sum(len(each["edited"]) for each in evals)
    fields = sorted({name for each in evals for name in each.get("edited_fields", ())})
    where = f" (in {fmt.some(fields, 5)})" if fields else ""
    only_a = sum(len(each["only_a"]) for each in evals)
    only_b = sum(len(each["only_b"]) for each in evals)
    unmeasured = sum(len(each["unmeasured"]) for each in evals)
    return (
        f"The two share no measured case: {edited:,} were edited{where}, {only_a:,} are only in A, "
        f"{only_b:,} only in B, and {unmeasured:,} went unmeasured. Run both on the same cases."
    )


def _eval_names(sample: Sample) -> str:
    return ", ".join(map(repr, sample.evals)) or "none of those named"


@command("evalstand export latest --format csv --out results.csv")
@click.argument("run", required=False)
@click.option("--format", "form", type=click.Choice(["csv", "jsonl"]), help="[default: by --out's extension, or csv]")
@experiments_option
@click.option("-o", "--out", type=FILE, metavar="FILE", help="Where to write. [default: standard output]")
@click.option("--bom", is_flag=True, help="Start the CSV with the byte-order mark by which Excel knows UTF-8.")
@click.option("--status", "statuses", multiple=True, metavar="LIST", help="Only these statuses, such as fail,error.")
@where_option
@click.option(
    "--as-cases",
    type=FILE,
    metavar="FILE",
    help="Append the cases to this JSON Lines dataset instead, unless it has them.",
)
def export(
    invocation: Invocation,
    run: str | None,
    form: str | None,
    experiments: tuple[str, ...],
    out: Path | None,
    bom: bool,
    statuses: tuple[str, ...],
    where: str,
    as_cases: Path | None,
) -> None:
    """Write a row for each result of a RUN, or for each current one.

    A RUN is an id, a unique prefix of one, `latest` or `previous`.
    """
    from evalstand.report.exporting import Export

    wanted = _statuses(statuses)
    if as_cases:
        if form or out or bom:
            raise UsageError("--as-cases names the file to write. Leave --out, --format and --bom out.")
        with SlotReader(invocation.catalog()) as reader:
            _append_cases(invocation, Export(reader, invocation.project, run, experiments, wanted, where), as_cases)
        return
    is_one_document = invocation.as_json and out is None
    if is_one_document and (form or bom):
        raise UsageError("--json and the file would both go to standard output. Leave --json out, or add --out FILE.")
    is_csv = (form or _format_by_extension(out)) == "csv"
    if bom and not is_csv:
        raise UsageError("--bom is for CSV. JSON Lines has no byte-order mark.")
    with SlotReader(invocation.catalog()) as reader:
        table = Export(reader, invocation.project, run, experiments, wanted, where)
        invocation.warn(table.warnings)
        if is_one_document:
            pieces = table.json()
        elif is_csv:
            pieces = table.csv()
        else:
            pieces = table.json_lines()
        if bom:
            pieces = chain([BOM_UTF8], pieces)
        if out is None:
            invocation.stdout.buffer.writelines(pieces)
            invocation.stdout.flush()
            return
        with out.open("wb") as file:
            file.writelines(pieces)
    invocation.say([f"Wrote {fmt.plural(table.count, 'row')} to {fmt.visible(str(out))}."])
    invocation.emit({"out": str(out), "count": table.count, "fields": table.names})


def _statuses(typed: tuple[str, ...]) -> list[str]:
    """Return the statuses that `--status` names, in lists or one by one."""
    known = get_args(Status)
    statuses = [status.strip().lower() for listed in typed for status in listed.split(",")]
    for status in statuses:
        if status not in known:
            raise UsageError(f"--status: there is no status {status!r}. {choices(status, known, 'statuses')}")
    return statuses


def _append_cases(invocation: Invocation, table: "Export", file: Path) -> None:
    from evalstand.interop.regression_set import append_cases

    invocation.warn(table.warnings)
    added, already_there = append_cases(file, (each.result for each in table.results()))
    known = f" It had {already_there:,} already." if already_there else ""
    invocation.say([f"Added {fmt.plural(added, 'case')} to {fmt.visible(str(file))}.{known}"])
    invocation.emit({"out": str(file), "count": added, "already_there": already_there})


def _format_by_extension(out: Path | None) -> str:
    suffix = out.suffix if out else ""
    if suffix.lower() in (".xlsx", ".xls", ".ods", ".tsv", ".json", ".parquet"):
        raise UsageError(f"export writes CSV or JSON Lines, and no {suffix}. End the name in .csv or .jsonl.")
    return "jsonl" if suffix.lower() in (".jsonl", ".ndjson") else "csv"
