"""The history database of evalstand 1.0.2: a Run for each of its runs."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from evalstand.base.errors import UsageError
from evalstand.interop.drafts import Drafts
from evalstand.interop.hints import OLD_TOOL
from evalstand.interop.outcomes import About, Mark, Outcome, amount, moment, seconds
from evalstand.models import Trace
from evalstand.tables.sources import Source

_TABLES = {"batches", "runs", "results", "scores", "traces", "case_snapshots"}
_VERSIONS = (1, 2)
_UNFINISHED = {"running", "cancelled"}
_RUNS = """SELECT runs.*, batches.status AS batch_status, git_sha, git_dirty, batches.started_at AS batch_started_at
FROM runs JOIN batches ON batches.id = batch_id ORDER BY runs.started_at, runs.rowid"""
_RESULTS = """SELECT results.*, input_json, expected_json, metadata_json
FROM results LEFT JOIN case_snapshots USING (run_id, case_id) WHERE run_id = ? ORDER BY {} results.rowid"""


def is_sqlite(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def read(source: Source, drafts: Drafts) -> None:
    # From a copy, with its write-ahead log: even to read that log, SQLite would write beside the original.
    with TemporaryDirectory(prefix="evalstand-") as folder:
        original = source.path.resolve()
        shutil.copyfile(original, copy := Path(folder, "copy.db"))
        if (log := Path(f"{original}-wal")).is_file():
            shutil.copyfile(log, f"{copy}-wal")
        try:
            with closing(sqlite3.connect(copy)) as database:
                database.row_factory = sqlite3.Row
                _read(source, database, drafts)
        except sqlite3.DatabaseError as error:
            raise UsageError(f"{source.name} is cut off or damaged ({error}). Copy it again.") from None


def _read(source: Source, database: sqlite3.Connection, drafts: Drafts) -> None:
    if (finding := database.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
        raise sqlite3.DatabaseError(finding.splitlines()[-1])
    tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")  # a view may never end
    if missing := _TABLES - {row["name"] for row in tables}:
        raise UsageError(
            f"{source.name} is a SQLite database, but not one of evalstand 1.0.2: it has no table {min(missing)!r}. "
            "Export its results as CSV or JSON, and import that."
        )
    if (version := database.execute("PRAGMA user_version").fetchone()[0]) not in _VERSIONS:
        raise UsageError(
            f"{source.name} has schema version {version}. Only those of evalstand 1.0.2, 1 and 2, are read."
        )
    for run in database.execute(_RUNS).fetchall():
        if unfinished := _UNFINISHED & {run["status"], run["batch_status"]}:
            drafts.warnings.append(f"{run['id']} ({run['name']}) is left out: it is marked {min(unfinished)}.")
            continue
        draft = None
        for result in database.execute(_RESULTS.format("ordinal," * (version > 1)), [run["id"]]):
            draft = draft or drafts.start(_about(run))
            draft.add(_outcome(source, database, result, run["started_at"] or run["batch_started_at"]))
        if draft is None:
            drafts.warnings.append(f"{run['id']} ({run['name']}) is left out: it has no results.")


def _about(run: sqlite3.Row) -> About:
    params = dict(_decoded(run["model_config_json"]) or {})
    return About(
        tool=OLD_TOOL,
        name=run["name"],
        eval=run["name"],
        id=run["id"],
        started_at=seconds(run["started_at"] or run["batch_started_at"]),
        finished_at=seconds(run["finished_at"]),
        model=params.pop("model", None),
        params=params,
        eval_file=_relative(run["filepath"].replace("\\", "/")),
        git_sha=run["git_sha"],
        git_dirty=None if run["git_dirty"] is None else bool(run["git_dirty"]),
    )


def _relative(path: str) -> str:
    """The Record holds no absolute path."""
    return path.rpartition("/")[2] if path.startswith("/") or path[1:3] == ":/" else path


def _outcome(source: Source, database: sqlite3.Connection, result: sqlite3.Row, began: str) -> Outcome:
    def rows(table: str, order: str) -> sqlite3.Cursor:
        query = f"SELECT * FROM {table} WHERE run_id = ? AND result_id = ? ORDER BY {order}"
        return database.execute(query, [result["run_id"], result["id"]])

    return Outcome(
        place=f"{source.name} result {result['id']!r} of {result['run_id']}",
        case_id=result["case_id"],
        repeat=result["repeat_index"],
        input=_decoded(result["input_json"]),
        expected=_decoded(result["expected_json"]),
        metadata=_decoded(result["metadata_json"]) or {},
        output=result["output_text"] if result["output_json"] is None else _decoded(result["output_json"]),
        marks=[_mark(row) for row in rows("scores", "id")],
        error=result["error"],
        error_frames=_decoded(result["error_frames"]) or [],
        latency_ms=amount(result["latency_ms"]),
        trace=[_node(row, began) for row in rows("traces", "started_at, rowid")],
    )


def _mark(row: sqlite3.Row) -> Mark:
    passed = None if row["passed"] is None else bool(row["passed"])
    return Mark(row["scorer_name"], row["value_float"], passed, row["error"], _decoded(row["metadata_json"]))


def _node(row: sqlite3.Row, began: str) -> Trace:
    tokens, cost = _decoded(row["tokens_json"]) or {}, amount(row["cost_usd"])
    is_cached = row["name"] == "cached call"
    return Trace(
        id=row["id"],
        parent_id=row["parent_id"],
        name=row["name"],
        started_at=moment(row["started_at"] or began),
        duration_ms=amount(row["duration_ms"]),
        model=row["model"],
        input=_decoded(row["input_json"]),
        output=_decoded(row["output_json"]),
        input_tokens=amount(tokens.get("input")),
        output_tokens=amount(tokens.get("output")),
        cost_usd=0.0 if is_cached else cost,
        kind="call" if is_cached or row["name"] == "model call" else "span",
        cached=is_cached,
        uncached_cost_usd=cost if is_cached and cost else None,
    )


def _decoded(text: str | None) -> Any:
    return None if text is None else json.loads(text)
