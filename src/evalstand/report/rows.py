"""Flatten a result into one row of a CSV file, JSON Lines or a data frame. docs/import-export.md lists the fields.

`export` and the browser's "save as CSV" both use this, so they write the same file.
"""

import re
from collections.abc import Iterable
from operator import itemgetter
from typing import Any, TypedDict

from evalstand.report.formatting import value_text
from evalstand.results.documents import AttemptResult, LabelData
from evalstand.results.labels import tags_of, whole_label

_RUN_FIELDS = ("experiment", "model", "run_id", "stale")
_RESULT_FIELDS = (
    "eval",
    "case_id",
    "repeat_index",
    "status",
    "mean_score",
    "input",
    "expected",
    "output",
    "error",
    "latency_ms",
    "input_tokens",
    "output_tokens",
    "cost_usd",
    "metadata",
    "locator",
    "member",
    "reuse",
    "retry_of",
    "damaged",
)
USERS_FIELDS = ("input", "expected", "output")
LABEL_FIELDS = ("label", "label_by", "label_note", "label_tags", "labels")  # only where people have given any
NOT_TEXT = "not_text"  # lists those of USERS_FIELDS that are not text, since CSV writes 4 and "4" alike
SKIPPED_BY = "skipped_by"  # the scorers that did not apply, whose cells are as empty as those of another Eval's
_result_values = itemgetter(*_RESULT_FIELDS)
_users_values = itemgetter(*USERS_FIELDS)

# Spreadsheets skip white space before the sign, and some take the full-width signs too.
_FORMULA = re.compile(r"[\t\r]|\s*[-+=@－＋＝＠]")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")


class RunIdentity(TypedDict):
    """What a row says of the Run whose slot it fills. A Run's summary has these fields too."""

    id: str
    name: str
    model: str | None


def field_names(scorers: Iterable[str], titles: Iterable[str]) -> list[str]:
    """Return the header for rows that have these scorers and these column titles among them."""
    score_fields = [f"{part}.{name}" for name in scorers for part in ("score", "passed", "error")]
    column_fields = [f"column.{title}" for title in titles]
    return [*_RUN_FIELDS, *_RESULT_FIELDS, *score_fields, *column_fields, SKIPPED_BY, NOT_TEXT]


def flat_values(result: AttemptResult, run: RunIdentity, names: list[str], *, is_stale: bool = False) -> list[Any]:
    """Return a value for each of `names`, which come from `field_names`. What the result lacks is None."""
    not_text = [name for name, value in zip(USERS_FIELDS, _users_values(result), strict=True) if type(value) is not str]
    varying: dict[str, Any] = {NOT_TEXT: " ".join(not_text), SKIPPED_BY: []}
    for score in result["scores"]:
        name = score["scorer_name"]
        varying[f"score.{name}"] = score["value"]
        varying[f"passed.{name}"] = score["passed"]
        varying[f"error.{name}"] = score["error"]
        if "skipped" in score:
            varying[SKIPPED_BY].append(name)
    for title, cell in result["columns"].items():
        varying[f"column.{title}"] = cell.get("value")
    if labels := result.get("labels"):
        varying |= label_values(labels)
    fixed = [run["name"], run["model"], run["id"], is_stale, *_result_values(result)]
    return [*fixed, *map(varying.get, names[len(fixed) :])]


def label_values(labels: list[LabelData]) -> dict[str, Any]:
    """Return the value of each of `LABEL_FIELDS`."""
    return {
        "label": whole_label(labels),
        "label_by": ", ".join(dict.fromkeys(label["by"] for label in labels)),
        "label_note": "\n".join(label["note"] for label in labels if label["note"]),
        "label_tags": ", ".join(tags_of(labels)),
        "labels": labels,
    }


def flat_row(result: AttemptResult, run: RunIdentity, names: list[str], *, is_stale: bool = False) -> dict[str, Any]:
    """Return the same values by name."""
    return dict(zip(names, flat_values(result, run, names, is_stale=is_stale), strict=True))


def csv_cell(value: Any) -> str:
    """Format a value for CSV.

    Unknown is empty and data is JSON. Text that a spreadsheet would run as a formula gets an apostrophe before it.
    """
    if value is None:
        return ""
    if type(value) in (bool, int, float):
        return repr(value).lower()
    if type(value) is not str:
        return value_text(value, indent=None)
    return f"'{value}" if _FORMULA.match(value) and not _NEGATIVE_NUMBER.fullmatch(value) else value


def text_of_cell(cell: str) -> str:
    """Take off the apostrophe that `csv_cell` puts before text like a formula."""
    return cell[1:] if cell.startswith("'") and csv_cell(cell[1:]) == cell else cell
