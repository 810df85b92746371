"""Runs, Batches and Attempts as the JSON documents that every view reads. docs/json.md describes them."""

from datetime import UTC, datetime
from math import fsum
from typing import Any, TypeAlias

from evalstand.base.version import __version__
from evalstand.record.schema import FORMAT, EvalHeader, Header, Seal
from evalstand.record.slots import Attachments, Slot
from evalstand.report.costs import with_other_calls
from evalstand.report.evidence import evidence_data
from evalstand.report.gates import thresholds_of
from evalstand.report.means import rounded
from evalstand.report.tallies import Tallies
from evalstand.results.json_data import jsonable

Document: TypeAlias = Any  # FORWARD: use the types of results.documents


def moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="microseconds")


def about_eval(header: EvalHeader, figures: Document) -> Document:
    return {
        "filepath": header.file,
        "description": header.description,
        "declared_cases": header.cases,
        "repeat_n": header.repeat,
        "columns": header.columns,
        **figures,
        "thresholds": thresholds_of(header.threshold or {}, figures),
    }


def about_experiment(header: Header) -> Document:
    return {
        "name": header.name,
        "description": header.description,
        "model": header.model,
        "params": jsonable(header.params, set()),
        "imported_from": header.imported_from,
    }


def run_summary(header: Header, seal: Seal, tallies: Tallies, *, is_comparable: bool) -> Document:
    total, by_eval = tallies.figures()
    return {
        "id": header.id,
        "batch_id": header.batch_id,
        **about_experiment(header),
        "filepath": header.file,
        "status": seal.status if is_comparable else "cancelled",
        "is_comparable": is_comparable,
        "started_at": moment(header.started_at),
        "finished_at": moment(seal.finished_at),
        "git_sha": header.git_sha,
        "git_dirty": header.git_dirty,
        "repeat_n": max(each.repeat for each in header.evals),
        **with_other_calls(total, seal.other_calls),
        "cache_bypassed": header.cache_bypassed,
        "kind": header.kind,
        "shard": header.shard,
        "budget_usd": header.budget,
        "stopped": seal.stopped,
        "stopped_because": seal.stopped_because,
        "warnings": seal.warnings,
        "by_eval": {each.name: about_eval(each, by_eval[each.name]) for each in header.evals},
    }


def result_of(slot: Slot, attachments: Attachments, ordinal: int) -> Document:
    """An included slot. What was damaged is null, and named in `damaged`."""
    attempt, stored = slot.attempt, attachments.payloads
    assert attempt
    case, usage, error = stored.get("case", {}), stored.get("usage", {}), stored.get("error", {})
    values = {"input": case.get("input"), "expected": case.get("expected"), "output": stored.get("output")}
    approximated = {}
    for name, value in values.items():
        if type(value) is not str:
            types: set[str] = set()
            values[name] = jsonable(value, types)
            if types:
                approximated[name] = sorted(types)
    scores = [
        {"scorer_name": name, "value": value, "passed": passed, "error": fault, "metadata": _data(metadata)}
        for name, value, passed, fault, metadata, *_ in stored.get("scores", ())
    ]
    measured = [score["value"] for score in scores if score["value"] is not None]
    return {
        "id": f"{slot.eval}-{slot.case_id}-{slot.repeat}",
        "locator": attempt.locator,
        "ordinal": ordinal,
        "eval": slot.eval,
        "case_id": slot.case_id,
        "repeat_index": slot.repeat,
        "status": attempt.status,
        "member": "origin" if slot.member == "origin" else "reference",
        "accepted": slot.member == "accepted",
        "retry_of": [each.locator for each in slot.retried],
        "reuse": attempt.reuse,
        **values,
        "metadata": _data(case.get("metadata", {})),
        "error": error.get("message"),
        "error_frames": error.get("frames", []),
        "latency_ms": attempt.latency_ms,
        "input_tokens": usage.get("input_tokens"),
        "output_tokens": usage.get("output_tokens"),
        "cost_usd": usage.get("cost_usd"),
        "scorer_cost_usd": usage.get("scorer_cost_usd"),
        "unpriced_call_count": usage.get("unpriced_calls", 0) + usage.get("untraced_calls", 0),
        "uncached_cost_usd": usage.get("uncached_cost_usd"),
        "mean_score": rounded(fsum(measured) / len(measured)) if measured else None,
        "broken_scorers": attempt.broken_scorers,
        "scores": scores,
        "traces": _data(stored.get("trace", [])),
        "columns": _data(stored.get("columns", {})),
        "log": stored.get("log", ""),
        "evidence": evidence_data(stored["evidence"]) if "evidence" in stored else None,
        "approximated": approximated,
        "damaged": list(attachments.damaged),
    }


def _data(value: Any) -> Any:
    return jsonable(value, set()) if value else value


def missing_of(slot: Slot, ordinal: int) -> Document:
    """An expected slot that has no readable Attempt."""
    return {
        "ordinal": ordinal,
        "eval": slot.eval,
        "case_id": slot.case_id,
        "repeat_index": slot.repeat,
        "status": slot.state,
    }


def batch_document(summaries: list[Document]) -> Document:
    first = summaries[0]
    return {
        "id": first["batch_id"],
        **{name: first[name] for name in ("kind", "status", "started_at", "git_sha", "git_dirty", "is_comparable")},
        "finished_at": max(summary["finished_at"] for summary in summaries),
        "runs": summaries,
    }


def runs_document(summaries: list[Document], name: str | None = None, limit: int | None = None) -> Document:
    """The history, or its newest part for one Experiment or Eval."""
    runs = [run for run in summaries if name is None or name == run["name"] or name in run["by_eval"]][:limit]
    return {"runs": runs, "count": len(runs)}


def evals_document(summaries: list[Document]) -> Document:
    return {"names": sorted({name for run in summaries for name in run["by_eval"]})}


def health_document(summaries: list[Document]) -> Document:
    return {"status": "ok", "version": __version__, "schema_version": FORMAT, "run_count": len(summaries)}
