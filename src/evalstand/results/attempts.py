"""Attempts with their texts, as JSON: one result, a Run's results in shards, and what its errors have in common."""

import re
from base64 import b64encode
from collections.abc import Iterable, Iterator
from math import fsum
from typing import Any, NamedTuple

from evalstand.base.sources import digest
from evalstand.record.payloads import CasePayload, EvidencePayload, StoredScore, UsagePayload, uncached_latency
from evalstand.record.reader import Attachments, Slot, SlotReader
from evalstand.record.stored import StoredRun
from evalstand.results.documents import (
    AttemptResult,
    ErrorCause,
    EvidenceData,
    MissingSlot,
    ResultShard,
    ScoreData,
    SlotResult,
)
from evalstand.results.facts import FactReader
from evalstand.results.json_data import jsonable
from evalstand.results.statistics import rounded

_FAILURES = frozenset({"fail", "error", "unmeasured", "core-invalid"})
_UNKNOWN_CASE: CasePayload = {"id": "", "input": None, "expected": None, "metadata": {}}
_NO_USAGE: UsagePayload = {}

_SHARD_SLOTS = 1000
_SHARD_BYTES = 4 * 2**20
_FEWEST_SHARD_SLOTS = 10  # so that there is no file per case, unless they would pass the next limit
_MOST_SHARD_BYTES = 15 * 10**6  # JSON may take six times as much, and GitHub refuses a file over 100 MB
_MOST_REPEATS_TOGETHER = 100

_MOST_CAUSES_LISTED = 20
_MOST_CAUSES_COUNTED = 5000
# The parts of a message that differ from case to case: quoted text, and any word with a digit in it.
_PARTICULARS = re.compile(r"""(?<!\w)'[^']*'(?!\w)|"[^"]*"|\b(?=[\w-]*\d)[\w-]+(?:\.\d+\w*)?""")
_HTTP_STATUS = re.compile(r"[45]\d\d")


def is_failure(status: str, broken_scorers: int) -> bool:
    """Return whether a slot is one to look into: it failed, or something kept it from being measured in full."""
    return status in _FAILURES or broken_scorers > 0


def result_of(slot: Slot, attachments: Attachments) -> AttemptResult:
    """Return the document of a slot that has an Attempt."""
    attempt, stored = slot.attempt, attachments.payloads
    assert attempt
    case, usage, error = stored.get("case", _UNKNOWN_CASE), stored.get("usage", _NO_USAGE), stored.get("error")
    approximated: dict[str, list[str]] = {}
    scores = [_score_data(score) for score in stored.get("scores", ())]
    measured = [score["value"] for score in scores if score["value"] is not None]
    return {
        "id": result_id(slot.eval, slot.case_id, slot.repeat),
        "locator": attempt.locator,
        "ordinal": slot.ordinal,
        "eval": slot.eval,
        "case_id": slot.case_id,
        "repeat_index": slot.repeat,
        "status": attempt.status,
        "member": "origin" if slot.member == "origin" else "reference",
        "accepted": slot.member == "accepted",
        "retry_of": [failure.locator for failure in slot.retried],
        "reuse": attempt.reuse,
        "input": _users_value(case["input"], "input", approximated),
        "expected": _users_value(case.get("expected"), "expected", approximated),
        "output": _users_value(stored.get("output"), "output", approximated),
        "metadata": _data(case["metadata"]),
        "error": error["message"] if error else None,
        "error_frames": error["frames"] if error else [],
        "latency_ms": attempt.latency_ms,
        "uncached_latency_ms": uncached_latency(attempt.latency_ms, attempt.reuse, usage),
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
        "evidence": _evidence_data(stored["evidence"]) if "evidence" in stored else None,
        "approximated": approximated,
        "damaged": list(attachments.damaged),
    }


def result_id(eval_name: str, case_id: str | None, repeat: int) -> str:
    return f"{eval_name}-{case_id}-{repeat}"


def slot_result(slot: Slot, attachments: Attachments) -> SlotResult:
    """Return the document of any slot, whether it has an Attempt or not."""
    return result_of(slot, attachments) if slot.attempt else _missing_slot(slot)


def read_result(reader: SlotReader, slot: Slot) -> AttemptResult:
    """Read all of a slot's Attachments, and return its document."""
    return result_of(slot, reader.attachments(slot.attempt))


def _users_value(value: Any, field: str, approximated: dict[str, list[str]]) -> Any:
    """Return a value as JSON data. The types in it that JSON cannot hold are noted under its field's name."""
    if type(value) is str:
        return value
    types: set[str] = set()
    data = jsonable(value, types)
    if types:
        approximated[field] = sorted(types)
    return data


def _data(value: Any) -> Any:
    """Return a list or a dict as JSON data. Most are empty, and need no work."""
    return jsonable(value) if value else value


def _score_data(score: StoredScore) -> ScoreData:
    data: ScoreData = {
        "scorer_name": score.name,
        "value": score.value,
        "passed": score.passed,
        "error": score.error,
        "metadata": _data(score.metadata),
    }
    if score.value is None and score.error is None:
        data["skipped"] = True
    return data


def _evidence_data(stored: EvidencePayload) -> EvidenceData:
    files = [{**file, "data": b64encode(file["data"]).decode(), "size": len(file["data"])} for file in stored["files"]]
    evidence: EvidenceData = jsonable({**stored, "files": files, "checks": list(map(_score_data, stored["checks"]))})
    return evidence


def _missing_slot(slot: Slot) -> MissingSlot:
    assert slot.state != "included"
    return {
        "ordinal": slot.ordinal,
        "eval": slot.eval,
        "case_id": slot.case_id,
        "repeat_index": slot.repeat,
        "status": slot.state,
    }


# Shards


def ends_shard(slot_count: int, size: int, next_repeat: int, next_size: int) -> bool:
    """Return whether a shard ends before the next slot. The sizes are those of `Attachments.size`."""
    if slot_count and size + next_size > _MOST_SHARD_BYTES:
        return True
    is_full = slot_count >= (_FEWEST_SHARD_SLOTS if size >= _SHARD_BYTES else _SHARD_SLOTS)
    stays_with_its_case = 0 < next_repeat < _MOST_REPEATS_TOGETHER
    return is_full and not stays_with_its_case


def shards_of(reader: FactReader, run: StoredRun) -> Iterator[ResultShard]:
    """Yield a Run's results a shard at a time, so that they are never all in memory. Its facts are kept on the way."""
    slots: list[SlotResult] = []
    size = 0
    for slot, attachments in reader.read_whole(run):
        if ends_shard(len(slots), size, slot.repeat, attachments.size):
            yield as_shard(slots)
            slots, size = [], 0
        slots.append(slot_result(slot, attachments))
        size += attachments.size
    if slots:
        yield as_shard(slots)


def as_shard(slots: Iterable[SlotResult]) -> ResultShard:
    """Part some slots into those with a result and those without."""
    shard: ResultShard = {"results": [], "missing": []}
    for slot in slots:
        if slot["status"] == "not-recorded" or slot["status"] == "core-invalid":
            shard["missing"].append(slot)
        else:
            shard["results"].append(slot)
    return shard


def in_order(shard: ResultShard) -> list[SlotResult]:
    """Return a shard's results together with its slots that have none."""
    slots: list[SlotResult] = [*shard["results"], *shard["missing"]]
    return sorted(slots, key=lambda slot: slot["ordinal"])


# Causes of errors


class ResultError(NamedTuple):
    """One error of a result."""

    scorer: str  # the scorer that broke; empty for the task
    message: str  # its first line
    cause: str  # that line without its particulars

    @property
    def key(self) -> str:
        """A short name that all errors with this scorer and cause share."""
        return digest(f"{self.scorer}\0{self.cause}".encode(errors="surrogatepass"))[:10]


def errors_of(result: AttemptResult) -> list[ResultError]:
    """Return the task's error, and that of each scorer that broke."""
    if not result["error"] and not result["broken_scorers"]:
        return []
    messages = [("", result["error"]), *((score["scorer_name"], score["error"]) for score in result["scores"])]
    return [_error_of(scorer, message) for scorer, message in messages if message is not None]


def reason_of(score: ScoreData) -> str:
    """Return why a scorer gave its score, or "" if it did not say."""
    reason = score["metadata"].get("reason")
    return reason if type(reason) is str else ""


def reasons_of(result: AttemptResult) -> list[ResultError]:
    """Return why each scorer that failed a result did so. Reasons are grouped by their cause, as errors are."""
    failed = [score for score in result["scores"] if score["passed"] is False]
    return [_error_of(score["scorer_name"], reason_of(score).strip()) for score in failed]


def _error_of(scorer: str, message: str) -> ResultError:
    first_line = message[:300].partition("\n")[0]
    return ResultError(scorer, first_line, _cause_of(first_line))


def _cause_of(message: str) -> str:
    """Return a message with its particulars left out. The exception's type and an HTTP status stay."""
    kind, colon, rest = message.partition(": ") if ": " in message else ("", "", message)
    general = _PARTICULARS.sub(lambda found: found[0] if _HTTP_STATUS.fullmatch(found[0]) else "…", rest)
    return f"{kind}{colon}{general}"[:120]


def error_causes(reader: FactReader, run: StoredRun) -> "ErrorCauses":
    """Count a Run's errors. Its facts say which slots have any, so no other is read."""
    causes = ErrorCauses()
    for index in range(len(run.header.evals)):
        facts = reader.facts(run, index)
        if "error" in facts.status or any(facts.broken_scorers):
            rows = zip(facts.ordinal, facts.status, facts.broken_scorers, facts.kind, strict=True)
            ordinals = [at for at, status, broken, kind in rows if (broken or status == "error") and kind != "retried"]
            for slot in reader.slots.slots_at(run, ordinals):
                causes.add([result_of(slot, reader.slots.attachments(slot.attempt, ("error", "scores")))])
    return causes


class ErrorCauses:
    """Counts a Run's errors by their cause."""

    def __init__(self) -> None:
        self._causes: dict[str, ErrorCause] = {}

    def __len__(self) -> int:
        return len(self._causes)

    def add(self, results: Iterable[AttemptResult]) -> None:
        for result in results:
            for error in errors_of(result):
                self.add_error(result, error)

    def add_error(self, result: AttemptResult, error: ResultError) -> None:
        """Count an error. A cause keeps its first message's particulars until another error has others."""
        key = error.key
        if known := self._causes.get(key):
            known["count"] += 1
            if error.message != known["first"]["message"]:
                known["cause"] = error.cause
        elif len(self._causes) < _MOST_CAUSES_COUNTED:
            self._causes[key] = {
                "key": key,
                "scorer": error.scorer or None,
                "cause": error.message,
                "count": 1,
                "first": {"case_id": result["case_id"], "ordinal": result["ordinal"], "message": error.message},
            }

    def commonest(self) -> list[ErrorCause]:
        return sorted(self._causes.values(), key=lambda cause: -cause["count"])[:_MOST_CAUSES_LISTED]
