"""Fuzz targets. Each takes bytes and an empty folder, and raises only if evalstand has a fault."""

import gzip
import json
import shutil
import sqlite3
from contextlib import closing, suppress
from functools import cache, partial
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile

import msgpack
from fuzz.changes import JSON_VALUES, RECORD_VALUES, Choices, reshaped, retyped, rewrite, spliced

from evalstand.base.errors import UsageError
from evalstand.base.project import Project
from evalstand.interop.columns import ColumnNames
from evalstand.interop.importing import ImportOptions, import_files
from evalstand.record.catalog import Catalog
from evalstand.record.reader import SlotReader
from evalstand.record.segments import frame, scan
from evalstand.record.upkeep import verify
from evalstand.record.validate import MALFORMED
from evalstand.record.values import unpack
from evalstand.results.attempts import shards_of
from evalstand.results.facts import FactReader
from evalstand.results.json_data import json_bytes, jsonable
from evalstand.results.sample import run_sample
from evalstand.results.summaries import run_details
from evalstand.site.build import BuildOptions, build
from evalstand.terminal.attempts import attempt_lines
from evalstand.terminal.text import Screen

TESTS = Path(__file__).parent.parent
RELEASED = TESTS / "record/released/format-1"

_TABLE = (
    'id,input,output,passed,score,repeat,latency_ms,cost_usd,error\na,"1,1",2,yes,50%,1,1 200,$0.5,\nb,q,,,,2,,,E\n'
)
_ROW = '{"id": 1, "input": {"q": [1]}, "output": "x", "passed": true, "score": 0.5, "repeat": 1, "cost_usd": 1e-3}'
_YAML = "- &a {id: 1, input: [q], output: !!str 2, passed: true}\n- <<: *a\n  id: 2\n  output: |\n    x\n"
DATABASE = """
PRAGMA user_version = 1; PRAGMA page_size = 512;
CREATE TABLE batches AS SELECT 'b' id, 'completed' status, '2025-01-01T00:00:00' started_at, 'ab' git_sha, 0 git_dirty;
CREATE TABLE runs AS SELECT 'r' id, 'b' batch_id, 'qa' name, 'qa_eval.py' filepath, NULL started_at,
    NULL finished_at, '{"model": "m"}' model_config_json, 'completed' status;
CREATE TABLE results AS SELECT 'x' id, 'r' run_id, 'c' case_id, 0 repeat_index, 'o' output_text, NULL output_json,
    5 latency_ms, NULL error, NULL error_frames;
CREATE TABLE scores AS SELECT 1 id, 'r' run_id, 'x' result_id, 'exact' scorer_name, 1.0 value_float, 1 passed,
    NULL error, '{}' metadata_json;
CREATE TABLE traces AS SELECT 't' id, 'r' run_id, 'x' result_id, NULL parent_id, 'model call' name, NULL started_at,
    1 duration_ms, 'm' model, '1' input_json, '2' output_json, '{"input": 1}' tokens_json, 0.5 cost_usd;
CREATE TABLE case_snapshots AS SELECT 'r' run_id, 'c' case_id, '0' input_json, '0' expected_json, '{}' metadata_json;
"""


def show_all(record):
    """Every figure and every Attempt, as JSON and as text. Gives what `check` would say."""
    catalog = Catalog.read(record)
    with SlotReader(catalog) as reader:
        for run in catalog.sealed.values():
            facts = FactReader(reader, with_slices=True)
            shards = list(shards_of(facts, run))
            summary, shards = json.loads(json_bytes([run_details(facts, run_sample(facts, run)), shards]))
            assert summary["expected"] == sum(each.expected for each in run.header.evals)
            for result in (each for shard in shards for each in shard["results"]):
                assert list(attempt_lines(result, summary, Screen(80, False), full=True))
    return verify(catalog).problems


def frames(data, folder):
    for offset, body in scan(data):
        assert body is None or data.startswith(frame(body, offset), offset)
    damaged = data + frame(b"last", len(data))
    assert len(data) > 64 or list(scan(damaged))[-1] == (len(data), b"last")
    try:
        value = unpack(data)
    except MALFORMED:
        return
    json_bytes(jsonable(value, set()))


def record(data, folder):
    """One frame of the released Record gets a wrong shape and a sound CRC."""
    choices, made = Choices(data), folder / "record"
    path = choices.of(sorted(RELEASED.glob("runs/*/*")))

    def change(bodies):
        at = choices.below(len(bodies))
        bodies[at] = reshaped(bodies[at], choices, RECORD_VALUES)
        return bodies

    for name in (path.parent.name, *unpack((path.parent / "complete").read_bytes()[12:])["origins"]):
        shutil.copytree(RELEASED / "runs" / name, made / "runs" / name)
    rewrite(made / "runs" / path.parent.name, path.name, change)
    show_all(made)


def site(data, folder):
    record(data, folder)
    (folder / "qa_eval.py").touch()
    build(
        Project(folder, folder / "record"),
        Catalog.read(folder / "record"),
        folder / "site",
        BuildOptions(),
        is_shared=False,
    )


def _import(name, data, folder):
    """It is refused with a message, or it gives Runs that are whole and can be shown."""
    (folder / name).write_bytes(data)
    try:
        import_files(Project(folder, folder / "record"), ImportOptions([folder / name], *[None] * 5, ColumnNames()))
    except UsageError as error:
        assert name in str(error) or "could mean" in str(error)
    else:
        assert show_all(folder / "record") == []


def _document(name, data, folder):
    choices, document = Choices(data), json.loads((TESTS / "interop/samples" / name).read_bytes())
    if "samples" not in document:
        del document["results"]["results"][6:]
    for _ in range(1 + choices.below(2)):
        document = reshaped(document, choices, JSON_VALUES)
    _import(name, json.dumps(document).encode(), folder)


@cache
def workbook_parts():
    from datetime import datetime, timedelta

    from openpyxl import Workbook

    book = Workbook()
    for row in (["input", "output", "score"], [datetime(2024, 3, 1), "#N/A", 0.5], [timedelta(hours=30), True, 1]):
        book.active.append(row)
    book.active["C2"].number_format = "0%"
    book.create_sheet("Notes").append(["Read me"])
    book.save(file := BytesIO())
    return {name: ZipFile(file).read(name) for name in ZipFile(file).namelist() if "theme" not in name}


def zipped(parts):
    with ZipFile(file := BytesIO(), "w", ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return file.getvalue()


def xlsx(data, folder):
    choices, parts = Choices(data), dict(workbook_parts())
    name = choices.of([*parts, *["xl/worksheets/sheet1.xml"] * 5, None, None])
    for _ in range(1 + choices.below(3) if name else 0):
        parts[name] = choices.of([retyped, retyped, spliced])(parts[name], choices)
    _import("t.xlsx", zipped(parts) if name else spliced(zipped(parts), choices), folder)


@cache
def _inspect_archive():
    from inspect_ai.log import read_eval_log, write_eval_log

    with TemporaryDirectory() as name:
        write_eval_log(read_eval_log(str(TESTS / "interop/samples/inspect.json")), path := Path(name, "t.eval"))
        return path.read_bytes()


def inspect_archive(data, folder):
    choices, archive = Choices(data), _inspect_archive()
    if choices.below(2):
        _import("t.eval", spliced(archive, choices), folder)
        return
    parts = {name: ZipFile(BytesIO(archive)).read(name) for name in ZipFile(BytesIO(archive)).namelist()}
    name = choices.of(list(parts))
    parts[name] = json.dumps(reshaped(json.loads(parts[name]), choices, JSON_VALUES))
    _import("t.eval", zipped(parts), folder)


def database(data, folder):
    choices = Choices(data)
    with closing(sqlite3.connect(":memory:")) as made:
        made.executescript(DATABASE)
        columns = made.execute("SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c").fetchall()
        for _ in range(changes := choices.below(4)):
            (table, column), value = choices.of(columns), choices.of(JSON_VALUES)
            with suppress(sqlite3.ProgrammingError, OverflowError, UnicodeEncodeError):  # not a value of SQLite's
                made.execute(f"UPDATE {table} SET {column} = ?", [choices.of([value, json.dumps(value), b"\xff"])])
        made.commit()
        _import("t.db", made.serialize() if changes else spliced(made.serialize(), choices), folder)


SEEDS = {
    "frames": [
        frame(b"one", 0) + frame(b"two", 15),
        *(msgpack.packb(msgpack.ExtType(n, b"\x91\1")) for n in range(11)),
    ],
    "csv": [_TABLE.encode(), f"sep=;\nTitle\n\n{_TABLE.replace(',', ';')}".encode("utf-16")],
    "tsv": [_TABLE.replace(",", "\t").encode()],
    "json": [f"[{_ROW}]".encode(), f'{{"rows": [{_ROW}]}}'.encode()],
    "jsonl": [f"{_ROW}\n{_ROW.replace('1', '2')}\n".encode()],
    "yaml": [_YAML.encode()],
    "csv.gz": [gzip.compress(_TABLE.encode(), 0, mtime=0)],
}
TARGETS = {
    **{each.__name__: each for each in (frames, record, site, xlsx, inspect_archive, database)},
    **{name: partial(_import, f"t.{name}") for name in SEEDS if name != "frames"},
    **{name: partial(_document, f"{name}.json") for name in ("inspect", "promptfoo")},
}
