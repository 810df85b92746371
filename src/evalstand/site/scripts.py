"""A shard of results as two classic scripts, since a page opened from disk cannot fetch: its rows, and its details."""

from collections.abc import Container
from dataclasses import fields
from operator import attrgetter
from typing import Any

from evalstand.report import formatting as fmt
from evalstand.report.blocks import CaseRow
from evalstand.report.cases import ROW_TEXT, column_titles, rows_of, text_of
from evalstand.report.details import case_details, details_json, origin_of
from evalstand.report.paths import run_link
from evalstand.report.rows import csv_cell, field_names, flat_values
from evalstand.results.attempts import in_order
from evalstand.results.json_data import json_bytes
from evalstand.site.markdown import render_markdown

SCRIPT_START, SCRIPT_END = b"evalstand.arrive(", b");\n"
_TEXTS = ("input", "expected", "output")
_MOST_CHARACTERS = 100_000  # of one text on a page; the JSON has it whole


def rows_script(shard: Any, run: Any) -> bytes:
    """Column by column, which is smaller and faster to load than row by row. A column with one value holds it once,
    and an output that equals what was expected is null."""
    rows = rows_of(in_order(shard), run)
    columns = {each.name: [*map(attrgetter(each.name), rows)] for each in fields(CaseRow)}
    columns["output"] = [None if row.output == row.expected else row.output for row in rows]
    same = {name: values[0] for name, values in columns.items() if values.count(values[0]) == len(values)}
    return data_script(
        {"count": len(rows), "same": same, "columns": {n: v for n, v in columns.items() if n not in same}}
    )


def csv_names(run: Any) -> list[str]:
    scorers = [name for name, each in run["by_scorer"].items() if each["measured"] or each["broken"]]
    return field_names(scorers, column_titles(run))


def details_script(shard: Any, run: Any, origins: Container[str]) -> bytes:
    """`origins` are the Runs that it refers to and that the site has a page for."""
    details: dict[Any, Any] = {each["ordinal"]: _details(each, origins) for each in shard["results"]}
    return data_script(details | {"csv": _csv_columns(shard["results"], run)})


def _csv_columns(results: list[Any], run: Any) -> list[Any]:
    """The cells of `export`'s file: for each column a list, or the one cell that all its rows have."""
    names, columns = csv_names(run), list[Any]()
    rows = [flat_values(each, run, names) for each in results]
    for name, values in zip(names, zip(*rows, strict=True), strict=False):
        first = values[0]
        if name in _TEXTS:  # null stands for a text that the page has anyway
            columns.append([None if _is_on_page(each) else csv_cell(each) for each in values])
        elif (type(first) is str or first in (None, {}, [])) and values.count(first) == len(values):
            columns.append(csv_cell(first))
        else:
            columns.append([*map(csv_cell, values)])
    return columns


def _is_on_page(value: Any) -> bool:
    return type(value) is str and 0 < len(value) <= _MOST_CHARACTERS and csv_cell(value) == fmt.visible(value) == value


def _details(result: Any, origins: Container[str]) -> Any:
    details = details_json(case_details(result, _MOST_CHARACTERS)) | (
        {"scores_only": True} if "scores_only" in result else {}
    )
    if result["member"] == "reference" and origin_of(result) in origins:
        details["origin"] = run_link(origin_of(result))
    for field in _TEXTS:
        text = text_of(result, field)
        if len(text) > ROW_TEXT or (field == "output" and result["error"] is not None):
            details[field] = fmt.visible(fmt.shortened(text, _MOST_CHARACTERS))
        if type(result[field]) is str and (html := render_markdown(fmt.visible(text[: _MOST_CHARACTERS + 1]))):
            details[f"{field}_html"] = html
    return details


def data_script(data: Any) -> bytes:
    return b"%s%s%s" % (SCRIPT_START, json_bytes(data).replace(b"<", b"\\u003c"), SCRIPT_END)
