"""Write a shard of results as two scripts, which static/shards.js reads: its rows, and its cases' details.

They are classic scripts and not JSON, since a page that is opened from disk cannot fetch.
"""

from collections.abc import Container, Sequence
from dataclasses import fields
from operator import attrgetter
from typing import Any, Literal, TypeAlias

from evalstand.report import formatting as fmt
from evalstand.report.blocks import CaseRow
from evalstand.report.cases import ROW_TEXT, TEXT_FIELDS, TextField, column_titles, rows_of, text_of
from evalstand.report.details import DetailsJson, case_details, details_json, origin_of
from evalstand.report.paths import run_link
from evalstand.report.rows import csv_cell, field_names, flat_values
from evalstand.results.attempts import in_order
from evalstand.results.documents import AttemptResult, ResultShard, RunSummary
from evalstand.results.json_data import json_bytes
from evalstand.site.rendering import render_markdown

SCRIPT_START, SCRIPT_END = b"evalstand.arrive(", b");\n"
_MOST_CHARACTERS = 100_000  # of one text on a page; the JSON has it whole
_HTML_FIELDS: dict[TextField, Literal["input_html", "expected_html", "output_html"]] = {
    "input": "input_html",
    "expected": "expected_html",
    "output": "output_html",
}

# A column of the CSV file: the one cell that all its rows have, or else each row's. None is a text on the page.
_CsvColumn: TypeAlias = str | Sequence[str | None]


def data_script(data: object) -> bytes:
    """Return a script that hands JSON data to the page. It has no `<`, so that it can also stand inline."""
    return SCRIPT_START + json_bytes(data).replace(b"<", b"\\u003c") + SCRIPT_END


def rows_script(shard: ResultShard, run: RunSummary) -> bytes:
    """Return a shard's rows column by column, which is smaller and faster to load than row by row.

    A column with one value holds it once, and an output that equals what was expected is null.
    """
    rows = rows_of(in_order(shard), run)
    columns = {field.name: list(map(attrgetter(field.name), rows)) for field in fields(CaseRow)}
    columns["output"] = [None if row.output == row.expected else row.output for row in rows]
    same = {name: values[0] for name, values in columns.items() if values.count(values[0]) == len(values)}
    varying = {name: values for name, values in columns.items() if name not in same}
    return data_script({"count": len(rows), "same": same, "columns": varying})


def details_script(shard: ResultShard, run: RunSummary, origins: Container[str]) -> bytes:
    """Return each case's details by its ordinal, and the shard's part of the CSV file.

    `origins` are the Runs that the shard refers to and that the site has a page for.
    """
    details = {str(result["ordinal"]): _details(result, origins) for result in shard["results"]}
    return data_script({**details, "csv": _csv_columns(shard["results"], run)})


def _details(result: AttemptResult, origins: Container[str]) -> DetailsJson:
    """Return what the page shows of an opened case, beyond what its row holds."""
    details = details_json(case_details(result, _MOST_CHARACTERS))
    if "scores_only" in result:
        details["scores_only"] = True
    if result["member"] == "reference" and origin_of(result) in origins:
        details["origin"] = run_link(origin_of(result))
    for field in TEXT_FIELDS:
        text = text_of(result, field)
        row_shows_error = field == "output" and result["error"] is not None
        if len(text) > ROW_TEXT or row_shows_error:
            details[field] = fmt.visible(fmt.shortened(text, _MOST_CHARACTERS))
        if type(result[field]) is str and (html := render_markdown(fmt.visible(text[: _MOST_CHARACTERS + 1]))):
            details[_HTML_FIELDS[field]] = html
    return details


def csv_names(run: RunSummary) -> list[str]:
    """Return the header of a Run's CSV file."""
    scorers = [name for name, figures in run["by_scorer"].items() if figures["measured"] or figures["broken"]]
    return field_names(scorers, column_titles(run))


def _csv_columns(results: list[AttemptResult], run: RunSummary) -> list[_CsvColumn]:
    """Return the cells that `export` would write, column by column."""
    names = csv_names(run)
    rows = [flat_values(result, run, names) for result in results]
    return [_csv_column(name, values) for name, values in zip(names, zip(*rows, strict=True), strict=False)]


def _csv_column(name: str, values: Sequence[Any]) -> _CsvColumn:
    if name in TEXT_FIELDS:
        return [None if _is_on_page(value) else csv_cell(value) for value in values]
    first = values[0]
    is_comparable = type(first) is str or first in (None, {}, [])  # 1, 1.0 and True are equal, but their cells are not
    if is_comparable and values.count(first) == len(values):
        return csv_cell(first)
    return list(map(csv_cell, values))


def _is_on_page(value: Any) -> bool:
    """Return whether the page shows a text exactly as the CSV file has it."""
    return type(value) is str and 0 < len(value) <= _MOST_CHARACTERS and csv_cell(value) == fmt.visible(value) == value
