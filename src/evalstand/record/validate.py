"""Whether a body that passed its CRC has the shape that docs/record-format.md gives it.

A Record may come from a Git branch or another program, and the report trusts what the reader hands it. What every
Attempt has is checked in line, since that is done a million times; the rest is described, and checked by `_map`.
"""

from collections.abc import Callable
from datetime import datetime
from sys import float_info
from typing import Any, TypeAlias, get_args

from evalstand.models import Status
from evalstand.record.schema import MOST_SLOTS, Header, Reuse, Seal

Shape: TypeAlias = Callable[[Any], bool]

_LAST_MOMENT = 2.5e11  # seconds since 1970, shortly before the year 9999 ends
_LARGEST = 1e30  # so that no sum or square of figures overflows
_NUMBERS = (float, int)
_STATUSES, _REUSES = frozenset(get_args(Status)), frozenset(get_args(Reuse))


def _anything(value: Any) -> bool:
    return True


def _text(value: Any) -> bool:
    return type(value) is str


def _count(value: Any) -> bool:
    return type(value) is int and 0 <= value < 2**63


def _amount(value: Any) -> bool:
    return type(value) in _NUMBERS and 0 <= value < _LARGEST


def _moment(value: Any) -> bool:
    return type(value) in _NUMBERS and 0 <= value < _LAST_MOMENT


def _of(kind: type) -> Shape:
    return lambda value: type(value) is kind


def _one_of(*words: str) -> Shape:
    return lambda value: type(value) is str and value in words


def _maybe(shape: Shape) -> Shape:
    return lambda value: value is None or shape(value)


def _list(shape: Shape) -> Shape:
    return lambda value: type(value) is list and all(map(shape, value))


def _by_name(shape: Shape) -> Shape:
    return lambda value: type(value) is dict and all(map(_text, value)) and all(map(shape, value.values()))


def _map(**shapes: Shape) -> Shape:
    """It has each of these keys, and may have others."""
    return lambda value: type(value) is dict and all(k in value and shape(value[k]) for k, shape in shapes.items())


_TEXTS, _MAYBE_TEXT, _MAYBE_AMOUNT = _list(_text), _maybe(_text), _maybe(_amount)
_IMPORT = _map(tool=_text, version=_anything, file=_text, id=_anything)
_HEADER = {
    **dict.fromkeys(("id", "batch_id", "name", "file", "config", "tool_version"), _text),
    **dict.fromkeys(("model", "description", "git_sha", "shard"), _MAYBE_TEXT),
    **dict.fromkeys(
        ("timeout", "budget"), _maybe(lambda value: type(value) in _NUMBERS and 0 <= value <= float_info.max)
    ),
    **dict.fromkeys(("siblings", "searched"), _TEXTS),
    "started_at": _moment,
    "experiment_files": _by_name(_text),
    "declared": _by_name(_map(config=_text, evals=_by_name(_text))),
    "params": _of(dict),
    "cache_bypassed": _of(bool),
    "kind": _text,
    "git_dirty": _maybe(_of(bool)),
    "imported_from": _maybe(lambda value: _by_name(_MAYBE_TEXT)(value) and _IMPORT(value)),
}
_EVAL = {
    **dict.fromkeys(("name", "file", "config"), _text),
    **dict.fromkeys(("cases", "repeat", "expected"), _count),
    **dict.fromkeys(("scorers", "columns", "metrics"), _TEXTS),
    "description": _MAYBE_TEXT,
    "threshold": _maybe(_by_name(_amount)),
}
_SEAL = {
    "status": _one_of("completed", "cancelled"),
    "finished_at": _moment,
    "unfilled": _list(lambda value: _list(_count)(value) and len(value) == 2),
    "segments": _by_name(_count),
    **dict.fromkeys(("origins", "warnings"), _TEXTS),
    **dict.fromkeys(("stopped", "stopped_because"), _MAYBE_TEXT),
    "other_calls": _list(_MAYBE_AMOUNT),
    "recovered": _of(bool),
    "retried": _list(_count),
}


def _first_misfit(record: Any, shapes: dict[str, Shape]) -> str | None:
    for name, shape in shapes.items():
        if not shape(getattr(record, name)):
            return name
    return None


def header_fault(header: Header) -> str | None:
    """The first field that is wrong."""
    if name := _first_misfit(header, _HEADER):
        return name
    for each in header.evals:
        if name := _first_misfit(each, _EVAL):
            return f"evals.{name}"
        if not 0 < each.repeat <= MOST_SLOTS or each.expected > each.cases * each.repeat:
            return "evals.repeat"
    if not 0 < len({each.name for each in header.evals}) == len(header.evals) or header.first_slots[-1] > MOST_SLOTS:
        return "evals"
    if not header.batch_id.isascii() or not header.batch_id.replace("-", "").isalnum() or len(header.batch_id) > 64:
        return "batch_id"  # the site names a file after it
    return None if header.id in header.siblings else "siblings"


def seal_fault(seal: Seal, header: Header) -> str | None:
    if name := _first_misfit(seal, _SEAL):
        return name
    edges = [*(edge for stretch in seal.unfilled for edge in stretch), header.first_slots[-1]]
    if edges != sorted(edges):
        return "unfilled"
    return "segments" if any(set(name) & set("/\\:\0") or not name.isascii() for name in seal.segments) else None


def is_attempt(fields: list[Any]) -> bool:
    """`fields` are an `attempt` frame's, with the Run's id in place of the kind."""
    _, slot, status, broken, started_at, latency, reuse, segment, offset, sizes = fields
    return (
        type(slot) is type(broken) is type(segment) is type(offset) is int
        and 0 <= slot | broken | segment | offset < 2**63
        and status in _STATUSES
        and reuse in _REUSES
        and type(sum(sizes.values())) is int
        and 0 <= started_at < _LAST_MOMENT
        and (latency is None or (type(latency) in _NUMBERS and 0 <= latency < _LARGEST))
    )


def is_pointer(slot: Any, run_id: Any, origin_slot: Any, reason: Any = "carried") -> bool:
    return type(slot) is type(origin_slot) is int and type(run_id) is str and reason in ("carried", "accepted")


def is_source(kind: Any, name: Any, fingerprint: Any) -> bool:
    return type(kind) is type(name) is str and "\0" not in name and _MAYBE_TEXT(fingerprint)


def _is_case(case: Any) -> bool:
    return type(case) is dict and type(case["metadata"]) is dict and "input" in case


def _are_scores(rows: Any) -> bool:
    for name, value, passed, error, metadata, *_ in rows:
        if type(name) is not str or type(metadata) is not dict or not (passed is None or type(passed) is bool):
            return False
        if not (type(error) is str or (error is None and value is not None)):
            return False
        if not (value is None or (type(value) in _NUMBERS and 0 <= value <= 1)):
            return False
    return type(rows) is list


def _is_usage(usage: Any) -> bool:
    for amount in usage.values():
        if type(amount) not in _NUMBERS or not 0 <= amount < _LARGEST:
            return all(_amount(usage[name]) for name in _USAGE & usage.keys())  # a later release may add anything
    return True


def _is_trace(nodes: Any) -> bool:
    """A node's other fields are set by the user's code, and may hold anything."""
    for node in nodes:
        started_at, parent = node["started_at"], node["parent_id"]
        if type(started_at) is not datetime or not 1 < started_at.year < 9999 or not node.keys() >= _NODE:
            return False
        if type(node["id"]) is not str or not (parent is None or type(parent) is str):
            return False
    return type(nodes) is list and len({node["id"] for node in nodes}) == len(nodes)


_USAGE = {"calls", "cache_hits", "unpriced_calls", "untraced_calls", "input_tokens", "output_tokens", "cost_usd"}
_USAGE |= {"scorer_cost_usd", "uncached_unpriced_calls", "uncached_cost_usd", "uncached_scorer_cost_usd"}
_NODE = {"name", "duration_ms", "model", "input", "output", "input_tokens", "output_tokens", "cost_usd", "error"}
_NODE |= {"scorer", "cached", "uncached_cost_usd"}
_TURN = _map(
    **dict.fromkeys(("message", "text", "data", "error", "scorer"), _anything),
    tool_calls=_maybe(_list(_map(name=_anything, arguments=_of(dict), result=_anything, error=_anything))),
)
_COMMAND = _map(
    **dict.fromkeys(("stdin", "stdout", "stderr", "exit_code", "timed_out", "truncated", "scorer"), _anything),
    argv=_TEXTS,
    duration_ms=_MAYBE_AMOUNT,
)
_CHANGE = _map(path=_text, status=_text, patch=_MAYBE_TEXT, no_patch=_MAYBE_TEXT)

# Each gives False, or raises one of `MALFORMED`, for a payload that is not of its shape.
PAYLOADS: dict[str, Shape] = {
    "case": _is_case,
    "output": _anything,
    "error": _map(message=_text, frames=_TEXTS),
    "scores": _are_scores,
    "usage": _is_usage,
    "trace": _is_trace,
    "log": _text,
    "columns": _by_name(lambda cell: type(cell) is dict and ("value" in cell or "error" in cell)),
    "evidence": _map(
        conversation=_list(_TURN),
        commands=_list(_COMMAND),
        diff=_maybe(_map(files=_list(_CHANGE), omitted=_count)),
        files=_list(_map(name=_text, media_type=_text, data=_of(bytes), scorer=_anything)),
        checks=_are_scores,
    ),
}


def is_timing(started_at: Any, latency_ms: Any) -> bool:
    """Return whether an Attempt can have this start and this latency. It may raise one of `MALFORMED` instead."""
    return 0 <= started_at < _LAST_MOMENT and (
        latency_ms is None or (type(latency_ms) in _NUMBERS and 0 <= latency_ms < _LARGEST)
    )


def is_payload(name: str, payload: object) -> bool:
    """Return whether the Attachment of this name can hold a payload. It may raise one of `MALFORMED` instead."""
    return PAYLOADS[name](payload)
