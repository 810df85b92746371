"""Labels by way of a spreadsheet: the sheet that `review --out` writes, and the files that `review --from` reads."""

import csv
import io
from collections.abc import Iterator, Sequence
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
from evalstand.results.documents import LabelVerdict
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
        result, key, pair = each.result, each.key_for(scorer), each.pair_for(scorer)
        own = reader.labels.by_place.get(LabelPlace(result["eval"], key, scorer, by))
        texts = [text_of(result, field) for field in TEXT_FIELDS]
        if pair:
            texts = [text_of(result, "input"), *pair.texts]
        else:
            said, changed = agent_texts(result)
            texts[-1] = "\n\n".join(filter(None, [said, texts[-1], changed]))
        given = (
            [pair.choice_for(own.label) if pair else own.label, own.note, ", ".join(own.tags)] if own else ["", "", ""]
        )
        cells = [result["eval"], result["case_id"], *(shortened(text, _MOST_CELL_TEXT) for text in texts), *given]
        writer.writerow(map(csv_cell, [*cells, key, scorer] if scorer else [*cells, key]))
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, text.getvalue().encode("utf-8-sig", "backslashreplace"))  # Excel needs the mark


def _is_all_stored(path: Path, reader: FactReader) -> bool:
    """Return whether a file is a sheet whose every label is among the project's."""
    stored = {(label.key, label.label, label.note) for label in reader.labels.by_place.values()}
    try:
        rows = list(_sheet_rows(path))
    except UsageError:
        return False
    found = _outputs_with_keys(reader, {row.label.key for row in rows if row.label and row.choice})
    rows = [_with_pair_resolved(row, found) for row in rows]
    return all(row.label and (row.label.key, row.label.label, row.label.note) in stored for row in rows)


class _GivenRow(NamedTuple):
    """A row that someone has filled in: its label, or what is wrong with it."""

    place: str
    label: Label | None
    problem: str = ""
    choice: PairChoice | None = None  # on a sheet of pairs. Only the pair can say what label that is


def _with_pair_resolved(row: _GivenRow, found: dict[str, list[ReviewedResult]]) -> _GivenRow:
    """Turn a choice of A or B into the label that it means, of the scorer that compared the two."""
    if row.label is None or row.choice is None or row.label.key not in found:
        return row
    key = row.label.key
    pairs: dict[str, Pair] = {name: pair for each in found[key] for name, pair in each.pairs.items() if pair.key == key}
    if not pairs:
        return _GivenRow(row.place, None, f"{key} is the key of one output, and not of a pair")
    scorer, pair = next(iter(pairs.items()))
    label = replace(row.label, label=pair.label_for(row.choice), scorer=row.label.scorer or scorer)
    return row._replace(label=label)


def read_given_labels(
    path: Path, reader: FactReader, *, by: str | None, default_by: str, scorer: str | None
) -> list[Label]:
    """Return the labels in a sheet or in the report's file. If any row fits nothing, raise UsageError and name each.

    `by` overrides the names in the file, and `default_by` stands where it has none.
    """
    if path.is_file() and is_label_file(path):
        rows = [_GivenRow(f"{shown(path)}, case {label.case_id!r}", label) for label in read_labels(path)]
    else:
        rows = list(_sheet_rows(path))
    found = _outputs_with_keys(reader, {row.label.key for row in rows if row.label})
    case_ids = {each.result["case_id"] for outputs in found.values() for each in outputs}
    labels: dict[LabelPlace, Label] = {}
    problems = []
    for row in (_with_pair_resolved(row, found) for row in rows):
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
        return f"no output in the Record has the key {label.key}. If it is from another machine, pull its Runs first"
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
            for each in results_with_keys(reader, sample, missing):
                for key in missing.intersection(each.keys):
                    found.setdefault(key, []).append(each)
    return found


def _sheet_rows(path: Path) -> Iterator[_GivenRow]:
    """Yield the rows that have a label, a note or a tag."""
    moment, names = now(), set[str]()
    for row in read_rows(path, columns=_COLUMNS, has_flags=True):
        cells = {_name_of(name): "" if value is None else str(value) for name, value in row.values.items()}
        cells = {name: text_of_cell(text).strip() for name, text in cells.items()}
        names.update(cells)
        word, key, note, tags = (cells.get(name, "") for name in ("label", "key", "note", "tags"))
        is_pair = not names.isdisjoint(("output_a", "output_b"))
        choice = _choice_of(word) if is_pair else None
        verdict: LabelVerdict | None = ("unsure" if choice else None) if is_pair else _verdict_of(word)
        if "key" not in names or not (word or note or tags):
            continue
        if verdict is None:
            problem = f"{excerpt(word)} is no label" if word else "it has a note or a tag, but no label"
            yield _GivenRow(row.place, None, f"{problem}. Write {'A, B or tie' if is_pair else 'pass, fail or unsure'}")
        elif not KEY.fullmatch(key.lower()):
            yield _GivenRow(row.place, None, f"{excerpt(key)} is not a key that `review --out` wrote")
        else:
            label = Label(
                eval=cells.get("eval", ""),
                key=key.lower(),
                label=verdict,
                by=cells.get("by", ""),
                at=moment,
                case_id=cells.get("case_id", ""),
                scorer=cells.get("scorer") or None,
                note=note,
                tags=tags_in(tags),
            )
            yield _GivenRow(row.place, label, choice=choice)
    for name in ("key", "label"):
        if name not in names:
            raise UsageError(f"{shown(path)} has no column {name!r}. Start from a sheet that `review --out` wrote.")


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
