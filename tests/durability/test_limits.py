"""Small files that stand for huge ones are refused, by a process that has too little memory to unpack them."""

import gzip
import json
import os
import re
import shutil
import sqlite3
import struct
from contextlib import closing
from dataclasses import replace
from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

import pytest
from durability.mishaps import capped
from fuzz.changes import rewrite
from fuzz.targets import DATABASE, RELEASED, TESTS, workbook_parts, zipped

from evalstand import dataset
from evalstand.base.errors import UsageError
from evalstand.record import segments
from evalstand.record.stored import StoredRun
from evalstand.record.values import Packer
from evalstand.record.writer import RunWriter
from evalstand.tables import formats, limits

pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses resource limits")

MEGABYTES = 600
[IMPORTED] = (path.parent for path in RELEASED.glob("runs/*/header") if b"sums.csv" in path.read_bytes())
SHEET = "xl/worksheets/sheet1.xml"


def gzip_bomb(start, filler):
    """4 GiB, since gzip files may be joined."""
    return gzip.compress(start) + gzip.compress(filler * 2**22) * 2**10


def zip_bomb(parts, name, stated=None):
    with ZipFile(file := BytesIO(zipped({n: data for n, data in parts.items() if n != name})), "a") as archive:
        archive.writestr(name, b" " * 40 * 2**20, ZIP_DEFLATED)
    return file.getvalue().replace(struct.pack("<I", 40 * 2**20), struct.pack("<I", stated or 40 * 2**20))


def alias_bomb(line):
    return "- a0: &a0 {x: y}\n" + "".join(f"  a{n + 1}: &a{n + 1} {line.replace('#', f'*a{n}')}\n" for n in range(40))


def with_sheet(old, new):
    assert old in workbook_parts()[SHEET]
    return zipped(workbook_parts() | {SHEET: workbook_parts()[SHEET].replace(old, new)})


def shared_text_bomb():
    rows = b'<row><c t="s"><v>0</v></c></row>' * 10**4 + b"</sheetData>"
    sheet, text = workbook_parts()[SHEET].replace(b"</sheetData>", rows), b"x" * 10**6
    return zipped(workbook_parts() | {SHEET: sheet, "xl/sharedStrings.xml": b"<sst><si><t>%s</t></si></sst>" % text})


def inspect_log(**changes):
    log = json.loads((TESTS / "interop/samples/inspect.json").read_bytes())
    log["eval"]["config"] |= changes.pop("config", {})
    log["samples"][0] |= changes
    return json.dumps(log)


def endless_view():
    with closing(sqlite3.connect(":memory:")) as made:
        made.executescript(f"""{DATABASE} ALTER TABLE runs RENAME TO one; CREATE VIEW runs AS
            WITH RECURSIVE many AS (SELECT * FROM one UNION ALL SELECT * FROM many) SELECT * FROM many""")
        return made.serialize()


CALL = {"event": "model", "timestamp": "2025-01-01", "output": {}, "model": "m", "input_refs": [[0, 10**4]] * 10**4}
ENTITIES = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))
GROWTH, DEPTH, ALIASES = "unpacks to over 500 times its size", "nested more than 100 deep", "has aliases that stand for"
BOMBS = {
    # Which limit it meets first depends on how far this Python's gzip reads ahead.
    "line.csv.gz": (lambda: gzip_bomb(b"input\n", b"x"), f"{GROWTH}|the row is longer than"),
    "spaces.json.gz": (lambda: gzip_bomb(b"[", b" "), GROWTH),
    "object.json.gz": (lambda: gzip_bomb(b'{"a": "', b"x"), GROWTH),
    "aliases.yaml": (lambda: alias_bomb("[#, #]"), ALIASES),
    "merges.yaml": (lambda: alias_bomb("{<<: [#, #]}"), ALIASES),
    "loop.yaml": (lambda: "- &a {input: *a}", "line 1: the value holds an alias of itself"),
    "deep.yaml": (lambda: "- " * 10**5, DEPTH),
    "deep.json": (lambda: "[" * 10**6, DEPTH),
    "deep.jsonl": (lambda: '{"input": ' + "[" * 100 + "]" * 100 + "}", f"line 1: lists and objects are {DEPTH}"),
    "zip.xlsx": (lambda: zip_bomb(workbook_parts(), SHEET), GROWTH),
    "understated.xlsx": (lambda: zip_bomb(workbook_parts(), SHEET, stated=100), GROWTH),
    "corner.xlsx": (lambda: with_sheet(b'r="C3"', b'r="XFD1048576"'), "as far as row 1,048,576 and column 16,384"),
    "shared.xlsx": (shared_text_bomb, "holds over 2 GiB"),
    "entities.xlsx": (
        lambda: with_sheet(b"<worksheet", f'<!DOCTYPE w [<!ENTITY e0 "x">{ENTITIES}]><worksheet a="&e12;"'.encode()),
        "cannot be read as a workbook",
    ),
    "zip.eval": (lambda: zip_bomb({}, "header.json", stated=2**31), GROWTH),
    "epochs.json": (lambda: inspect_log(config={"epochs": 10**12}), "at most 100,000 can be imported"),
    "messages.json": (
        lambda: inspect_log(events=[CALL], events_data={"messages": [{}] * 10**4}),
        "the messages of one sample come to more than",
    ),
    "view.db": (endless_view, "it has no table 'runs'"),
}


@pytest.mark.parametrize("name", BOMBS)
def test_a_bomb_is_refused_by_name(project, name):
    make, message = BOMBS[name]
    project.write(name, made if isinstance(made := make(), bytes) else made.encode())
    done = capped(project, ["import", name], MEGABYTES)
    assert (done.code, done.err.startswith(f"Error: {name}")) == (2, True), done.err
    assert re.search(message, done.err)


def test_a_bomb_as_a_dataset_is_refused_before_any_task(project):
    project.write("cases.yaml", BOMBS["aliases.yaml"][0]())
    project.write_eval('evaluate(name="qa", cases=dataset("cases.yaml"), task=print, scorers=[exact])')
    done = capped(project, ["run"], MEGABYTES)
    assert (done.code, ALIASES in done.err, project.record.exists()) == (2, True, False)


@pytest.mark.parametrize(
    ("name", "start", "message"),
    [
        ("t.jsonl", b'{"input": "', "t.jsonl line 1: the row is longer than 67,108,864 characters"),
        ("t.yaml", b"- ", "t.yaml holds over 2 GiB"),
    ],
)
def test_a_huge_file_is_refused_without_being_held(project, name, start, message):
    os.truncate(project.write(name, start), 2**31 + 1)  # a hole, which takes no room on the disk
    done = capped(project, ["import", name], MEGABYTES)
    assert (done.code, message in done.err) == (2, True), done.err


@pytest.mark.parametrize(
    ("name", "text"),
    [("t.json", '[{"input": 1},\n{"input": "#"}]'), ("t.jsonl", '{"input": 1}\n{"input": "#"}'), ("t.csv", "input\n#")],
)
def test_a_row_is_read_up_to_the_limit_and_refused_past_it(tmp_path, monkeypatch, name, text):
    monkeypatch.setattr("evalstand.tables.limits.LONGEST_ROW", 200_000)
    (path := tmp_path / name).write_text(text.replace("#", "x" * 199_980))
    assert len(list(dataset(path))[-1].input) == 199_980
    path.write_text(text.replace("#", "x" * 200_001))
    with pytest.raises(UsageError, match="line 2: the row is longer than 200,000"):
        list(dataset(path))


def test_rows_and_depth_are_read_up_to_their_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MOST_ROWS", 3)
    row = '{"input": ' + "[" * (limits.DEEPEST - 1) + "]" * (limits.DEEPEST - 1) + "}\n"
    (path := tmp_path / "t.jsonl").write_text(row * 3)
    assert len(list(dataset(path))) == 3
    path.write_text(row * 4)
    with pytest.raises(UsageError, match="has more than 3 rows"):
        list(dataset(path))


@pytest.mark.parametrize(
    ("name", "head", "row"),
    [
        ("t.csv", "A title\n\ninput,expected\n", '"a\nb",c\n\n , \n'),
        ("t.csv", "sep=;\nA title\n\ninput;expected\n", "a;c\n\n;\n ; \n"),
        ("t.csv", "input,expected\n", ",c\n"),
        ("t.jsonl", "\n", '{"input": 1}\n \n'),
    ],
)
def test_too_many_rows_are_refused_before_the_first_is_read(tmp_path, monkeypatch, name, head, row):
    monkeypatch.setattr(limits, "MOST_ROWS", 3)
    (path := tmp_path / name).write_text(head + row * 3)
    assert len(list(formats.read_rows(path, columns=["input", "expected"]))) == 3
    path.write_text(head + row * 4)
    with pytest.raises(UsageError, match="has more than 3 rows"):
        next(formats.read_rows(path, columns=["input", "expected"]))


def _with(index, at, value):
    def change(bodies):
        bodies[index][at] = value(bodies[index][at]) if callable(value) else value
        return bodies

    return change


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("header", _with(0, "evals", lambda evals: [evals[0] | {"cases": 10**12}]), "header has a value of 'evals'"),
        ("complete", _with(0, "unfilled", [[0, 10**12]]), "complete has a value of 'unfilled'"),
        ("complete", _with(0, "segments", {"core-000001.seg": 10**12}), "core-000001.seg has [0-9]+ bytes"),
        ("core-000001.seg", _with(-1, 9, {"case": 10**12}), None),
    ],
    ids=["cases", "unfilled", "segment", "attachment"],
)
def test_a_count_in_the_record_takes_no_more_memory_than_its_files(project, name, change, message):
    rewrite(shutil.copytree(IMPORTED, project.record / "runs" / IMPORTED.name), name, change)
    assert capped(project, ["history"], MEGABYTES).code == 0
    done = capped(project, ["check"], MEGABYTES)
    assert re.search(message or "no damage", done.out), done.text


def test_a_segment_of_false_markers_is_searched_in_linear_time(monkeypatch):
    data, checked = (segments.MARKER + struct.pack("<II", 60_000, 0)) * 10_000, []
    monkeypatch.setattr(segments, "crc32", lambda body, start: checked.append(len(body)))
    assert list(segments.scan(data)) == [(0, None)]
    assert 0 < sum(checked) <= 65 * len(data)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"cases": 10**8 + 1}, "a Run holds at most 100,000,000"), ({"name": 7}, "has a value of 'evals.name'")],
)
def test_a_run_that_could_not_be_read_again_is_never_started(tmp_path, change, message):
    header = StoredRun.open(IMPORTED).header
    with pytest.raises(UsageError, match=message):
        RunWriter(tmp_path, replace(header, evals=[replace(header.evals[0], **change)]), Packer())
    assert not list(tmp_path.glob("*/run-*"))
