"""Show results as the rows of a case table, and a failure as the text that a test runner prints."""

from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter
from typing import Literal, TypeAlias

from evalstand.base.media import MediaFinder
from evalstand.report import formatting as fmt
from evalstand.report.blocks import CaseRow, Cases, ScoreCell, ShardScripts
from evalstand.report.details import ScoreDetails, case_details, verdict_of
from evalstand.results.attempts import is_failure
from evalstand.results.documents import (
    AttemptResult,
    ColumnData,
    LabelData,
    RunOutline,
    RunSummary,
    SlotResult,
    attempt_in,
)
from evalstand.results.labels import tags_of, whole_label

TextField: TypeAlias = Literal["input", "expected", "output"]
ShownRun: TypeAlias = RunSummary | RunOutline  # a sealed Run, or one that is under way

TEXT_FIELDS: tuple[TextField, ...] = ("input", "expected", "output")
ROW_TEXT = 600  # characters of a value that a row holds
CARRIED = "carried"  # the mark of a result that is reused from an earlier Run
_MOST_SCORER_COLUMNS = 30
_FAILURE_TEXT = 4000  # characters of a value in a failure's text


def column_titles(run: ShownRun) -> list[str]:
    """Return the titles that the Run's Evals declare with `columns=`, each once."""
    return list(dict.fromkeys(title for declared in run["by_eval"].values() for title in declared["columns"]))


def cases_block(run: RunSummary, rows: list[CaseRow], scripts: Sequence[ShardScripts] = ()) -> Cases:
    """Return a Run's case table, with only the columns that the Run has something for."""
    return Cases(
        rows=rows,
        total=run["expected"],
        counts=run["counts"],
        shows_eval=len(run["by_eval"]) > 1,
        shows_cost=run["uncached_cost_usd"] is not None,
        shows_texts=not run.get("scores_only"),
        has_flaky=run["flaky_count"] > 0,
        columns=column_titles(run),
        scripts=scripts,
        scorers=list(run["by_scorer"])[:_MOST_SCORER_COLUMNS] if len(run["by_scorer"]) > 1 else [],
    )


def rows_of(slots: Sequence[SlotResult], run: ShownRun) -> list[CaseRow]:
    """Return the rows of some adjacent slots, with the repeats of each case marked as a group."""
    titles = column_titles(run)
    rows = []
    for (_, case_id), repeats in groupby(slots, key=itemgetter("eval", "case_id")):
        group = [row_of(slot, run, titles) for slot in repeats]
        if len(group) > 1 and case_id is not None:  # slots whose ids are lost may be of different cases
            mark_as_group(group)
        rows += group
    return rows


def mark_as_group(repeats: list[CaseRow]) -> None:
    """Note in the rows of one case's repeats how many of them pass."""
    statuses = [row.status for row in repeats]
    passed, failed = statuses.count("pass"), statuses.count("fail")
    note = f"{passed} of {len(repeats)} pass" if passed or failed else ""
    for row in repeats:
        row.group = repeats[0].ordinal
        row.group_note = note
        row.is_flaky = passed > 0 and failed > 0


def row_of(slot: SlotResult, run: ShownRun, titles: Sequence[str]) -> CaseRow:
    """Return a slot's row, with a cell for each of the `titles` of the Evals' own columns."""
    label = fmt.case_label(slot["case_id"], slot["repeat_index"], run["by_eval"][slot["eval"]]["repeat_n"])
    # Every case of a build comes through here. Setting fields is faster than passing so many keywords.
    row = CaseRow(
        ordinal=slot["ordinal"],
        case=fmt.visible(label),
        eval=fmt.visible(slot["eval"]),
        status=slot["status"],
        marks="",
        is_failure=is_failure(slot["status"], broken_scorers=0),
    )
    result = attempt_in(slot)
    if result is None:
        row.cells = [""] * len(titles)
        if slot["status"] == "not-recorded" and "not_needed" in run["by_eval"][slot["eval"]]:
            row.marks = "not needed"
        return row

    row.locator = result["locator"]
    row.marks = ", ".join(marks_of(result))
    row.is_failure = _fails(result)
    row.input = _clipped(text_of(result, "input"))
    row.expected = _clipped(text_of(result, "expected"))
    row.output = _clipped(text_of(result, "output") if result["error"] is None else result["error"])
    row.score, row.score_value = fmt.score(result["mean_score"]), result["mean_score"]
    row.latency_value = result["uncached_latency_ms"]
    is_reused = result["reuse"] in ("some", "all")
    row.latency = "reused" if is_reused and row.latency_value is None else fmt.latency(row.latency_value, is_reused)
    row.cost, row.cost_value = fmt.cost(result["cost_usd"], result["unpriced_call_count"]), result["cost_usd"]
    row.cells = [column_text(result["columns"].get(title)) for title in titles]
    row.scores = [
        ScoreCell(score["scorer_name"], "!" if score["error"] else fmt.score(score["value"]), verdict_of(score))
        for score in result["scores"]
    ]
    return row


def marks_of(result: AttemptResult) -> list[str]:
    """Return the words that qualify a result's status."""
    marks = []
    if result["broken_scorers"] and result["status"] != "unmeasured":  # that status says so already
        marks.append("scorer error")
    if result["damaged"]:
        marks.append("damaged")
    if result["member"] == "reference":
        marks.append(reference_mark(is_accepted=result["accepted"]))
    if result["retry_of"]:
        marks.append("retried")
    if "labels" in result:
        marks.append(label_mark(result["labels"]))
    return marks


def label_mark(labels: list[LabelData]) -> str:
    """Say in a few words what people made of an output."""
    verdict = fmt.joined(" ", "labelled", whole_label(labels) or "")
    return fmt.visible(fmt.joined(": ", verdict, ", ".join(tags_of(labels))))


def reference_mark(*, is_accepted: bool) -> str:
    return "accepted" if is_accepted else CARRIED


def text_of(result: AttemptResult, field: TextField) -> str:
    """Return the input, the expected value or the output, whole, or what stands for it where there is none.

    An image or a sound in it is given as a label, such as `[image 1]`.
    """
    value = result[field]
    if value is not None:
        return fmt.value_text(MediaFinder().without_media(value))
    if "scores_only" in result:
        return ""
    attachments = {"output", "error"} if field == "output" else {"case"}
    if attachments.intersection(result["damaged"]):
        return "(damaged in the Record)"
    return "None" if field == "output" and result["status"] != "error" else ""  # a task may return None


def failure_text(result: AttemptResult) -> str:
    """Say why a test runner fails a case, in one line and then in full. Return "" if it does not fail."""
    if not _fails(result):
        return ""
    details = case_details(result, _FAILURE_TEXT)
    causes = [details.error] if details.error else []
    causes += [_score_failure(score) for score in details.scores if score.is_failure]
    causes += details.notes
    lines = [*(causes or ["no scorer measured it"]), ""]
    for field in TEXT_FIELDS:
        text = fmt.visible(fmt.shortened(text_of(result, field), _FAILURE_TEXT))
        lines.append(f"{field}:".ljust(10) + text)
    return "\n".join(lines)


def _score_failure(score: ScoreDetails) -> str:
    text = f"{score.name} {'failed' if score.status == 'fail' else 'broke'}"
    if score.source:
        text += f" at {score.source.place}"
    return f"{text}: {score.reason}" if score.reason else text


def _fails(result: AttemptResult) -> bool:
    """Say whether a result is listed among the failures. A retry is, since the failure before it still counts."""
    return is_failure(result["status"], result["broken_scorers"]) or bool(result["retry_of"])


def _clipped(text: str) -> str:
    return fmt.visible(text if len(text) <= ROW_TEXT else f"{text[:ROW_TEXT]}…")


def column_text(cell: ColumnData | None) -> str:
    """Format what a function of `columns=` gave. If it raised, the case's details say what."""
    if cell is None:
        return ""
    if "error" in cell:
        return "!"
    value = cell["value"]
    if value is None:
        return fmt.UNKNOWN
    if type(value) is float:
        value = float(f"{value:.10g}")  # so that 0.1 + 0.2 reads as 0.3
    return _clipped(fmt.value_text(value, indent=None))
