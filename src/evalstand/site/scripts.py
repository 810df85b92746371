"""Pack a shard of a Run's results for the browser, and for a compact site also unpack it again.

A shard is two classic scripts, since a page that is opened from disk cannot fetch: its rows, and its cases' details.
static/shards.js reads them. A compact site has no other copy of the results, so there a third file holds the rest of
each one. All three share one table of texts, and a carried slot is only a pointer to its origin's row.
"""

import json
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import fields
from itertools import chain
from operator import attrgetter
from typing import Any, Literal, NotRequired, TypeAlias, TypedDict

from evalstand.report import formatting as fmt
from evalstand.report.blocks import CaseRow, ShardScripts
from evalstand.report.cases import TEXT_FIELDS, TextField, column_titles, label_mark, rows_of, text_of
from evalstand.report.details import DetailsJson, case_details, details_json, media_in, origin_of
from evalstand.report.filters import label_fields, stored_fields
from evalstand.report.paths import run_link
from evalstand.report.rows import LABEL_FIELDS, RunIdentity, csv_cell, field_names, flat_values, label_values
from evalstand.results.documents import AttemptResult, RunDetails, RunOutline, SlotResult, attempt_in
from evalstand.results.json_data import json_bytes
from evalstand.site.markdown import render_markdown
from evalstand.site.texts import TextReader, TextTable

SCRIPT_START, SCRIPT_END = b"evalstand.arrive(", b");\n"
_HTML_FIELDS: dict[TextField, Literal["input_html", "expected_html", "output_html"]] = {
    "input": "input_html",
    "expected": "expected_html",
    "output": "output_html",
}

# One field of some rows, by its name: each row's value in a list, or under "same" the one value that all of them have.
Columns: TypeAlias = dict[str, Any]


class CarriedRows(TypedDict):
    """Slots that show the rows of one shard of another Run, and what differs here."""

    stretches: list[tuple[int, int, int]]  # of adjacent slots: the first ordinal, the origin's, and how many they are
    origin: str  # the Run's id
    origin_shard: ShardScripts
    page: str  # the origin's
    mark: str
    note: str
    cells: list[int]  # where the origin's rows have each of this Run's own columns, or -1
    rows: Columns  # the fields that differ: of the rows,
    csv: Columns  # of the CSV file,
    results: Columns  # and of the results


class RowsScript(TypedDict):
    """The data of a shard's first script."""

    count: int  # of the rows that it holds itself
    rows: Columns
    scores: Columns  # what each scorer's column shows, by its name,
    verdicts: Columns  # and its verdicts
    texts: list[Any]
    carried: NotRequired[list[CarriedRows]]
    groups: NotRequired[Columns]  # of all its rows, where a case's repeats may be partly carried


def data_script(data: object) -> bytes:
    """Return a script that hands JSON data to the page. It has no `<`, so that it can also stand inline."""
    return b"".join((SCRIPT_START, json_bytes(data).replace(b"<", b"\\u003c"), SCRIPT_END))


def script_data(script: bytes) -> Any:
    """Return the data of a `data_script`."""
    return json.loads(script[len(SCRIPT_START) : -len(SCRIPT_END)])


def labels_script(run: RunDetails) -> bytes:
    """Return a script of people's labels of a Run's results, by the ordinal. They change, and shards never do."""
    by_ordinal = {}
    for each in run["labels"]:
        labels, values = each["labels"], label_values(each["labels"])
        by_ordinal[each["ordinal"]] = {
            "mark": label_mark(labels),
            "fields": label_fields(labels),
            "labels": labels,
            "csv": {name: csv_cell(value) for name, value in values.items()},
        }
    return data_script(by_ordinal)


def csv_names(run: RunDetails) -> list[str]:
    """Return the header of a Run's CSV file."""
    scorers = [name for name, figures in run["by_scorer"].items() if figures["measured"] or figures["broken"]]
    return [*field_names(scorers, column_titles(run)), *(LABEL_FIELDS if run["labels"] else ())]


def _is_same(values: Sequence[Any]) -> bool:
    """Return whether values are all one, and would be written alike. 1, 1.0 and True are equal, but are not."""
    first = values[0]
    if values.count(first) < len(values):
        return False
    if first is None or type(first) is str:
        return True
    is_plain = type(first) in (int, bool) or first in ([], {}, ())
    return is_plain and len(set(map(type, values))) == 1


def _by_name(rows: Sequence[Mapping[str, object]]) -> Iterable[tuple[str, Sequence[object]]]:
    """Turn rows into columns. What a row lacks is None."""
    for name in dict.fromkeys(chain.from_iterable(rows)):
        yield name, [row.get(name) for row in rows]


def value_at(column: Any, number: int) -> Any:
    """Return one row's value from one of `Columns`."""
    return column["same"] if type(column) is dict else column[number]


class ShardPacker:
    """Makes the files of the slots that a shard holds itself. Ask for them in the order of the methods."""

    def __init__(self, slots: Sequence[SlotResult], outline: RunOutline, identity: RunIdentity) -> None:
        self._slots, self._outline, self._identity = slots, outline, identity
        self._rows = rows_of(slots, outline)
        self._texts = TextTable()

    def _columns(self, columns: Iterable[tuple[str, Sequence[Any]]]) -> Columns:
        return {
            name: {"same": self._texts.shared(values[0], name)}
            if _is_same(values)
            else self._texts.column(values, name)
            for name, values in columns
            if values
        }

    def rows(self) -> RowsScript:
        """Return the rows column by column, which is smaller and faster to load than row by row."""
        names = [field.name for field in fields(CaseRow) if field.name != "scores"]
        columns = self._columns((name, list(map(attrgetter(name), self._rows))) for name in names)
        scores = self._columns(_by_name([{each.scorer: each.text for each in row.scores} for row in self._rows]))
        verdicts = self._columns(_by_name([{each.scorer: each.verdict for each in row.scores} for row in self._rows]))
        texts = self._texts.new_entries()
        return {"count": len(self._rows), "rows": columns, "scores": scores, "verdicts": verdicts, "texts": texts}

    def details(self, pages: Container[str]) -> bytes:
        """Return a script of each case's details, by its ordinal, and of the shard's part of the CSV file.

        `pages` are the Runs that the shard refers to and that the site has a page for.
        """
        results, cases = [], {}
        for slot, row in zip(self._slots, self._rows, strict=True):
            if result := attempt_in(slot):
                results.append(result)
                cases[row.ordinal] = self._texts.shared(self._details(result, row, pages))
        csv = self._columns(self._csv_cells(results))
        filtered = self._columns(_by_name(list(map(stored_fields, results))))
        return data_script({"cases": cases, "csv": csv, "fields": filtered, "texts": self._texts.new_entries()})

    def _details(self, result: AttemptResult, row: CaseRow, pages: Container[str]) -> DetailsJson:
        """Return what the page shows of an opened case, beyond what its row holds."""
        details = details_json(case_details(result, None))
        if "scores_only" in result:
            details["scores_only"] = True
        if result["member"] == "reference" and origin_of(result) in pages:
            details["origin"] = run_link(origin_of(result))
        for field in TEXT_FIELDS:
            shown = getattr(row, field)
            if shown.endswith("…") or (field == "output" and result["error"] is not None):
                whole = fmt.visible(text_of(result, field))
                self._texts.continue_text(shown, whole)
                details[field] = shown = whole
            if ("[" in shown or shown.endswith("…")) and (media := media_in(result[field])):  # each leaves a label
                details.setdefault("media", {})[field] = media
            if type(result[field]) is str and (html := render_markdown(shown)):
                details[_HTML_FIELDS[field]] = html
        return details

    def _csv_cells(self, results: list[AttemptResult]) -> Iterable[tuple[str, Sequence[str]]]:
        """Yield the cells that `export` would write, column by column."""
        scorers = dict.fromkeys(score["scorer_name"] for result in results for score in result["scores"])
        names = field_names(scorers, column_titles(self._outline))
        rows = [flat_values(result, self._identity, names) for result in results]
        for name, values in zip(names, zip(*rows, strict=True), strict=False):
            yield name, [csv_cell(values[0])] if _is_same(values) else list(map(csv_cell, values))

    def rest(self) -> bytes:
        """Return the JSON from which `PackedSlots` gives the results back: a table for each set of fields."""
        by_fields: dict[tuple[str, ...], list[Iterable[object]]] = {}
        for slot in self._slots:
            by_fields.setdefault(tuple(slot), []).append(slot.values())
        tables = [self._columns(zip(names, zip(*rows, strict=True), strict=True)) for names, rows in by_fields.items()]
        return json_bytes({"tables": tables, "texts": self._texts.new_entries()})


class PackedSlots:
    """The slots that a shard of a compact site holds itself. Each is unpacked when it is asked for."""

    def __init__(self, rows: RowsScript, details: bytes, rest: bytes) -> None:
        document = json.loads(rest)
        self._texts = TextReader([*rows["texts"], *script_data(details)["texts"], *document["texts"]])
        self._places: dict[int, tuple[Columns, int]] = {}  # each slot's table and its row there, by its ordinal
        for table in document["tables"]:
            ordinals = table["ordinal"] if type(table["ordinal"]) is list else [table["ordinal"]["same"]]
            self._places |= {ordinal: (table, number) for number, ordinal in enumerate(ordinals)}

    def slot(self, ordinal: int) -> SlotResult:
        table, number = self._places[ordinal]
        slot: SlotResult = self._texts.restored({name: value_at(column, number) for name, column in table.items()})
        return slot
