"""Labels by way of a spreadsheet: the sheet that `review --out` writes, and the files that `review --from` reads."""

import csv
import io
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from evalstand.base.errors import UsageError, choices
from evalstand.base.files import shown, write_atomically
from evalstand.interop.cells import verdict_in
from evalstand.report.cases import TEXT_FIELDS, text_of
from evalstand.report.formatting import plural, shortened
from evalstand.report.labelled_texts import agent_texts
from evalstand.report.rows import csv_cell, text_of_cell
from evalstand.results.documents import AttemptResult, LabelVerdict
from evalstand.results.facts import FactReader
from evalstand.results.labels import KEY, Label, LabelPlace, is_label_file, now, read_labels, tags_in
from evalstand.results.pairs import Pair, PairChoice
from evalstand.results.reviewing import ReviewedResult, results_with_keys
from evalstand.results.sample import run_sample
from evalstand.tables.formats import read_rows
from evalstand.tables.rows import column_key, excerpt

_COLUMNS = ("eval", "case_id", *TEXT_FIELDS, "label", "note", "tags", "key")
_PAIR_COLUMNS = ("eval", "case_id", "input", "output_a", "output_b", "label", "note", "tags", "key")
_PAIR_WORDS: dict[str, PairChoice] = {"a": "A", "b": "B", **dict.fromkeys(("tie", "same", "equal", "="), "tie")}
_UNSURE_WORDS = {"unsure", "not sure", "?", "u", "maybe", "unclear"}
_UNKNOWN_KEY = "no output in the Record has the key {}. If it is from another machine, pull its Runs first"
_MOST_CELL_TEXT = 30_000  # characters. Excel holds 32,767
_MOST_PROBLEMS_NAMED = 10


def write_sheet(path: Path, reader: FactReader, queue: Sequence[ReviewedResult], by: str, scorer: str | None) -> None:
    """Write a row for each output, with no verdict or Experiment. The labels that `by` gave earlier are filled in."""
    if path.suffix.lower() != ".csv":
        raise UsageError(f"--out {shown(path)} must end in .csv. Once it is filled in, it may be saved as xlsx.")
    if path.exists() and path.stat().st_size and not _is_all_stored(path, reader):
        raise UsageError(
            f"{shown(path)} exists, and holds what is not stored. Read it with --from first, or give another name."
        )
    text = io.StringIO()
    writer = csv.writer(text)
    columns = _PAIR_COLUMNS if queue[0].pair_for(scorer) else _COLUMNS
    writer.writerow([*columns, "scorer"] if scorer else columns)
    for each in queue:
        key, pair = each.key_for(scorer), each.pair_for(scorer)
        earlier = reader.labels.by_place.get(LabelPlace(each.result["eval"], key, scorer, by))
        texts = [shortened(text, _MOST_CELL_TEXT) for text in _texts_to_judge(each.result, pair)]
        cells = [each.result["eval"], each.result["case_id"], *texts, *_label_cells(earlier, pair), key]
        writer.writerow(map(csv_cell, [*cells, scorer] if scorer else cells))
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, text.getvalue().encode("utf-8-sig", "backslashreplace"))  # Excel needs the mark


def _texts_to_judge(result: AttemptResult, pair: Pair | None) -> list[str]:
    """Return the input with both outputs of a pair, or else with the expected value and all that the task gave."""
    if pair:
        return [text_of(result, "input"), *pair.texts]
    *background, output = (text_of(result, field) for field in TEXT_FIELDS)
    said, changed = agent_texts(result)
    return [*background, "\n\n".join(filter(None, [said, output, changed]))]


def _label_cells(label: Label | None, pair: Pair | None) -> list[str]:
    """Return the cells under `label`, `note` and `tags`."""
    if label is None:
        return ["", "", ""]
    return [pair.choice_for(label.label) if pair else label.label, label.note, ", ".join(label.tags)]


def _is_all_stored(path: Path, reader: FactReader) -> bool:
    """Return whether a file is a sheet whose every label is among the project's, with its note and tags."""
    stored = {(label.key, label.label, label.note, label.tags) for label in reader.labels.by_place.values()}
    try:
        labels = [row.label for row in _read_sheet(path, reader).rows]
    except UsageError:
        return False
    return all(label and (label.key, label.label, label.note, label.tags) in stored for label in labels)


class _GivenRow(NamedTuple):
    """A row that someone has filled in: its label, or what is wrong with it."""

    place: str
    label: Label | None
    problem: str = ""


class _GivenFile(NamedTuple):
    """The rows of a file, and the outputs that have each of their keys."""

    rows: list[_GivenRow]
    outputs: dict[str, list[ReviewedResult]]


def read_given_labels(
    path: Path, reader: FactReader, *, by: str | None, default_by: str, scorer: str | None
) -> list[Label]:
    """Return the labels in a sheet or in the report's file. If any row fits nothing, raise UsageError and name each.

    `by` overrides the names in the file, and `default_by` stands where it has none.
    """
    is_ours = path.is_file() and is_label_file(path)
    rows, found = _read_label_file(path, reader) if is_ours else _read_sheet(path, reader)
    case_ids = {each.result["case_id"] for outputs in found.values() for each in outputs}
    labels: dict[LabelPlace, Label] = {}
    problems = []
    for row in rows:
        label, problem = row.label, row.problem
        if label:
            label = replace(label, by=by or label.by or default_by, scorer=label.scorer or scorer)
            outputs = [each for each in found.get(label.key, []) if each.result["eval"] == label.eval]
            outputs = outputs or found.get(label.key, [])  # a spreadsheet may have made a date of the Eval's name
            problem = _mismatch(label, outputs, case_ids)
        if label and not problem:
            label = replace(label, eval=outputs[0].result["eval"], case_id=outputs[0].result["case_id"] or "")
            if labels.setdefault(label.place, label).label != label.label:
                problem = "an earlier row gives the same output another label"
        if problem:
            problems.append(f"{row.place}: {problem}.")
    if problems:
        more = len(problems) - _MOST_PROBLEMS_NAMED
        lines = [*problems[:_MOST_PROBLEMS_NAMED], *([f"And {plural(more, 'more row')}."] if more > 0 else [])]
        raise UsageError("\n".join([*lines, "No label was stored. Fix or delete those rows, and read the file again."]))
    return list(labels.values())


def _mismatch(label: Label, outputs: list[ReviewedResult], case_ids: set[str | None]) -> str:
    """Return why a label does not fit the outputs that have its key, or "" if it does."""
    if not outputs:
        return _UNKNOWN_KEY.format(label.key)
    if label.case_id in case_ids and all(each.result["case_id"] != label.case_id for each in outputs):
        return f"its key is of case {outputs[0].result['case_id']!r}, not {label.case_id!r}. Sort all columns together"
    scorers = list(dict.fromkeys(score["scorer_name"] for each in outputs for score in each.result["scores"]))
    if label.scorer is not None and label.scorer not in scorers:
        return f"that output has no scorer {label.scorer!r}. {choices(label.scorer, scorers, 'scorers')}".rstrip(".")
    return ""


def _outputs_with_keys(reader: FactReader, keys: set[str]) -> dict[str, list[ReviewedResult]]:
    """Find each key's outputs in the newest Run that has any. An older Run is read only for what is still missing."""
    found: dict[str, list[ReviewedResult]] = {}
    for run in reader.catalog.sealed.values():
        missing = keys - found.keys()
        if not missing:
            break
        for sample in run_sample(reader, run).evals.values():
            for each in results_with_keys(sample, missing):
                for key in missing.intersection(each.keys):
                    found.setdefault(key, []).append(each)
    return found


def _read_label_file(path: Path, reader: FactReader) -> _GivenFile:
    labels = read_labels(path)
    rows = [_GivenRow(f"{shown(path)}, case {label.case_id!r}", label) for label in labels]
    return _GivenFile(rows, _outputs_with_keys(reader, {label.key for label in labels}))


def _read_sheet(path: Path, reader: FactReader) -> _GivenFile:
    """Read the rows that have a label, a note or a tag."""
    filled: dict[str, dict[str, str]] = {}  # the cells of each, by its place
    names: set[str] = set()
    for row in read_rows(path, columns=_COLUMNS, option_style="none"):
        texts = {_name_of(name): "" if value is None else str(value) for name, value in row.values.items()}
        cells = {name: text_of_cell(text).strip() for name, text in texts.items()}
        names.update(cells)
        if cells.get("label") or cells.get("note") or cells.get("tags"):
            filled[row.place] = cells
    for name in ("key", "label"):
        if name not in names:
            raise UsageError(f"{shown(path)} has no column {name!r}. Start from a sheet that `review --out` wrote.")
    found = _outputs_with_keys(reader, {key for cells in filled.values() if KEY.fullmatch(key := _key_in(cells))})
    moment = now()
    rows = [_given_row(place, cells, found.get(_key_in(cells), []), moment) for place, cells in filled.items()]
    return _GivenFile(rows, found)


def _key_in(cells: dict[str, str]) -> str:
    return cells.get("key", "").lower()


def _given_row(place: str, cells: dict[str, str], outputs: list[ReviewedResult], moment: str) -> _GivenRow:
    """Read a row's label. Its key says whether it is of a pair, since people may rename or delete the other columns."""
    word, key = cells.get("label", ""), _key_in(cells)
    if not KEY.fullmatch(key):
        return _GivenRow(place, None, f"{excerpt(cells.get('key', ''))} is not a key that `review --out` wrote")
    pairs = {name: pair for each in outputs for name, pair in each.pairs.items() if pair.key == key}
    compared_by = next(iter(pairs), None)
    if compared_by is None:
        verdict, wanted = _verdict_of(word), "pass, fail or unsure"
    else:
        choice = _choice_of(word)
        verdict, wanted = pairs[compared_by].label_for(choice) if choice else None, "A, B or tie"
    if verdict is None and not outputs:
        return _GivenRow(place, None, _UNKNOWN_KEY.format(key))
    if verdict is None:
        problem = f"{excerpt(word)} is no label" if word else "it has a note or a tag, but no label"
        return _GivenRow(place, None, f"{problem}. Write {wanted}")
    label = Label(
        eval=cells.get("eval", ""),
        key=key,
        label=verdict,
        by=cells.get("by", ""),
        at=moment,
        case_id=cells.get("case_id", ""),
        scorer=cells.get("scorer") or compared_by,
        note=cells.get("note", ""),
        tags=tags_in(cells.get("tags", "")),
    )
    return _GivenRow(place, label)


def _name_of(column: str) -> str:
    name = column_key(column).replace(" ", "_").replace("-", "_")
    return {"labels": "label", "notes": "note", "tag": "tags"}.get(name, name)


def _choice_of(word: str) -> PairChoice | None:
    if _verdict_of(word) == "unsure":
        return "tie"
    return _PAIR_WORDS.get(word.casefold().removeprefix("output").strip(" _.!"))


def _verdict_of(word: str) -> LabelVerdict | None:
    word = " ".join(word.casefold().split()).rstrip(".!")
    if word in _UNSURE_WORDS:
        return "unsure"
    passed = {"p": True, "f": False}.get(word, verdict_in(word))
    if passed is None:
        return None
    return "pass" if passed else "fail"
