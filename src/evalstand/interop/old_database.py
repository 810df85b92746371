"""Read the SQLite history database of evalstand 1.0.2, giving a Run for each of its finished runs.

A batch has runs, a run has results, and a result has scores and trace nodes. `case_snapshots` holds each run's cases.
Columns whose names end with `_json` hold JSON text.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from evalstand.base.errors import UsageError
from evalstand.interop.drafts import FileDrafts
from evalstand.interop.foreign import (
    ForeignAttempt,
    ForeignRun,
    ForeignScore,
    amount_or_none,
    parse_time,
    parse_timestamp,
)
from evalstand.interop.hints import OLD_TOOL
from evalstand.models import Trace
from evalstand.tables.data_file import DataFile

_TABLES = {"batches", "runs", "results", "scores", "traces", "case_snapshots"}
_SCHEMA_VERSIONS = (1, 2)
_UNFINISHED = {"running", "cancelled"}

_SELECT_RUNS = """
    SELECT runs.*, batches.status AS batch_status, git_sha, git_dirty, batches.started_at AS batch_started_at
    FROM runs JOIN batches ON batches.id = batch_id
    ORDER BY runs.started_at, runs.rowid"""
_SELECT_RESULTS = """
    SELECT results.*, input_json, expected_json, metadata_json
    FROM results LEFT JOIN case_snapshots USING (run_id, case_id)
    WHERE run_id = ? ORDER BY {order}"""
_SELECT_SCORES = "SELECT * FROM scores WHERE run_id = ? AND result_id = ? ORDER BY id"
_SELECT_TRACES = "SELECT * FROM traces WHERE run_id = ? AND result_id = ? ORDER BY started_at, rowid"


def is_sqlite(path: Path) -> bool:
    """Return whether a file is a SQLite database, whatever its name."""
    with path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def read(file: DataFile, drafts: FileDrafts) -> None:
    """Draft the database's Runs, and leave it untouched.

    It is read from a copy, with its write-ahead log: even to read that log, SQLite would write beside the original.
    """
    with TemporaryDirectory(prefix="evalstand-") as folder:
        original, copy = file.path.resolve(), Path(folder, "copy.db")
        shutil.copyfile(original, copy)
        write_ahead_log = Path(f"{original}-wal")
        if write_ahead_log.is_file():
            shutil.copyfile(write_ahead_log, f"{copy}-wal")
        try:
            with closing(sqlite3.connect(copy)) as database:
                database.row_factory = sqlite3.Row
                _read_runs(file, database, drafts)
        except sqlite3.DatabaseError as error:
            raise UsageError(f"{file.name} is cut off or damaged ({error}). Copy it again.") from None


def _read_runs(file: DataFile, database: sqlite3.Connection, drafts: FileDrafts) -> None:
    """Draft each run that finished and has results, and warn of the others."""
    # Version 2 stores each result's position. Version 1 has only the order in which they were saved.
    has_ordinals = _schema_version(file, database) > 1
    select_results = _SELECT_RESULTS.format(order="ordinal, results.rowid" if has_ordinals else "results.rowid")
    for run in database.execute(_SELECT_RUNS).fetchall():
        unfinished = _UNFINISHED & {run["status"], run["batch_status"]}
        if unfinished:
            drafts.warnings.append(f"{run['id']} ({run['name']}) is left out: it is marked {min(unfinished)}.")
            continue
        draft = None  # begun at the first result, since a Run cannot be empty
        for result in database.execute(select_results, [run["id"]]):
            if draft is None:
                draft = drafts.start(_run(run))
            draft.add(_attempt(file, database, result, _start_of(run)))
        if draft is None:
            drafts.warnings.append(f"{run['id']} ({run['name']}) is left out: it has no results.")


def _schema_version(file: DataFile, database: sqlite3.Connection) -> int:
    """Return the database's schema version, or raise if it is damaged or is not one that evalstand 1.0.2 wrote."""
    finding = database.execute("PRAGMA quick_check(1)").fetchone()[0]
    if finding != "ok":
        raise sqlite3.DatabaseError(finding.splitlines()[-1])
    # Only real tables count, since a query of a view may never end.
    tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
    missing = _TABLES - {row["name"] for row in tables}
    if missing:
        raise UsageError(
            f"{file.name} is a SQLite database, but not one of evalstand 1.0.2: it has no table {min(missing)!r}. "
            "Export its results as CSV or JSON, and import that."
        )
    version: int = database.execute("PRAGMA user_version").fetchone()[0]
    if version not in _SCHEMA_VERSIONS:
        raise UsageError(f"{file.name} has schema version {version}. Only those of evalstand 1.0.2, 1 and 2, are read.")
    return version


def _run(row: sqlite3.Row) -> ForeignRun:
    """Convert a row of `runs`. That release had no Experiments, so the Eval's name serves for both."""
    params = dict(_from_json(row["model_config_json"]) or {})
    model = params.pop("model", None)
    return ForeignRun(
        tool=OLD_TOOL,
        name=row["name"],
        eval=row["name"],
        id=row["id"],
        started_at=parse_timestamp(_start_of(row)),
        finished_at=parse_timestamp(row["finished_at"]),
        model=model,
        params=params,
        eval_file=_portable_path(row["filepath"]),
        git_sha=row["git_sha"],
        git_dirty=None if row["git_dirty"] is None else bool(row["git_dirty"]),
    )


def _start_of(run: sqlite3.Row) -> str:
    """Return when a run started or, if it has no time of its own, when its batch did."""
    started_at: str = run["started_at"] or run["batch_started_at"]
    return started_at


def _portable_path(path: str) -> str:
    """Return a path with forward slashes. An absolute one is cut to its file name, since the Record holds none."""
    path = path.replace("\\", "/")
    is_absolute = path.startswith("/") or path[1:3] == ":/"
    return path.rpartition("/")[2] if is_absolute else path


def _attempt(file: DataFile, database: sqlite3.Connection, result: sqlite3.Row, run_start: str) -> ForeignAttempt:
    """Convert a row of `results`, with its scores and its trace."""
    key = [result["run_id"], result["id"]]
    return ForeignAttempt(
        place=f"{file.name} result {result['id']!r} of {result['run_id']}",
        case_id=result["case_id"],
        repeat=result["repeat_index"],
        input=_from_json(result["input_json"]),
        expected=_from_json(result["expected_json"]),
        metadata=_from_json(result["metadata_json"]) or {},
        output=result["output_text"] if result["output_json"] is None else _from_json(result["output_json"]),
        scores=[_score(row) for row in database.execute(_SELECT_SCORES, key)],
        error=result["error"],
        error_frames=_from_json(result["error_frames"]) or [],
        latency_ms=amount_or_none(result["latency_ms"]),
        trace=[_node(row, run_start) for row in database.execute(_SELECT_TRACES, key)],
    )


def _score(row: sqlite3.Row) -> ForeignScore:
    """Convert a row of `scores`."""
    return ForeignScore(
        name=row["scorer_name"],
        value=row["value_float"],
        passed=None if row["passed"] is None else bool(row["passed"]),
        error=row["error"],
        metadata=_from_json(row["metadata_json"]),
    )


def _node(row: sqlite3.Row, run_start: str) -> Trace:
    """Convert a row of `traces`. Only its name says whether it is a model call, and whether that was cached."""
    tokens = _from_json(row["tokens_json"]) or {}
    cost = amount_or_none(row["cost_usd"])
    is_cached = row["name"] == "cached call"
    return Trace(
        id=row["id"],
        parent_id=row["parent_id"],
        name=row["name"],
        started_at=parse_time(row["started_at"] or run_start),
        duration_ms=amount_or_none(row["duration_ms"]),
        model=row["model"],
        input=_from_json(row["input_json"]),
        output=_from_json(row["output_json"]),
        input_tokens=amount_or_none(tokens.get("input")),
        output_tokens=amount_or_none(tokens.get("output")),
        cost_usd=0.0 if is_cached else cost,
        kind="call" if is_cached or row["name"] == "model call" else "span",
        cached=is_cached,
        uncached_cost_usd=cost if is_cached and cost else None,
    )


def _from_json(text: str | None) -> Any:
    return None if text is None else json.loads(text)
