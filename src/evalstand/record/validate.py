"""Checks that a body which passed its CRC has the shape that docs/record-format.md gives it.

A Record may come from a Git branch or from another program, and everything after the reader trusts the types in
`schema` and `payloads`. A check either returns False or raises one of `MALFORMED` for a value of the wrong shape.

What every Attempt has is checked by hand-written loops, since that is done a million times. The rest is described by
combining small checks, such as `_list_of(_text)`. They compare types exactly, so that True is not taken for a number.
"""

from collections.abc import Callable
from datetime import datetime
from sys import float_info
from typing import Any, TypeAlias, get_args

from evalstand.models import Status
from evalstand.record.payloads import TraceNodePayload, UsagePayload
from evalstand.record.schema import MOST_SLOTS, DecisionOutcome, Header, ReferenceReason, Reuse, Seal, SealStatus

# What unpacking a body, or reading its fields, raises when it passed its CRC but is not ours.
MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError)

_Check: TypeAlias = Callable[[Any], bool]

_LAST_MOMENT = 2.5e11  # seconds since 1970, shortly before the year 9999 ends
_LARGEST = 1e30  # so that no sum or square of figures overflows
_LONGEST_BATCH_ID = 64
_NUMBERS = (float, int)
_STATUSES = frozenset(get_args(Status))
_REUSES = frozenset(get_args(Reuse))
_REASONS = get_args(ReferenceReason)


# The small checks, and the ways to combine them


def _anything(value: object) -> bool:
    return True


def _text(value: object) -> bool:
    return type(value) is str


def _count(value: object) -> bool:
    """Check a whole number from 0 that fits in 64 bits."""
    return type(value) is int and 0 <= value < 2**63


def _amount(value: Any) -> bool:
    """Check a figure from 0 that is safe to calculate with. NaN is not one."""
    return type(value) in _NUMBERS and 0 <= value < _LARGEST


def _difference(value: Any) -> bool:
    """Check the difference between two shares."""
    return type(value) in _NUMBERS and -1 <= value <= 1


def _limit(value: Any) -> bool:
    """Check a timeout or a budget. It is never added up, so it may be as large as a float can be."""
    return type(value) in _NUMBERS and 0 <= value <= float_info.max


def _moment(value: Any) -> bool:
    """Check a time, in seconds since 1970, that can be shown as a date."""
    return type(value) in _NUMBERS and 0 <= value < _LAST_MOMENT


def _range(value: object) -> bool:
    """Check a [start, stop) pair."""
    return type(value) is list and len(value) == 2 and all(map(_count, value))


def _exactly(kind: type) -> _Check:
    return lambda value: type(value) is kind


def _one_of(words: tuple[str, ...]) -> _Check:
    return lambda value: type(value) is str and value in words


def _optional(check: _Check) -> _Check:
    return lambda value: value is None or check(value)


def _list_of(check: _Check) -> _Check:
    return lambda value: type(value) is list and all(map(check, value))


def _by_name(check: _Check) -> _Check:
    """Return a check for a map from any text to values of one shape."""
    return lambda value: type(value) is dict and all(map(_text, value)) and all(map(check, value.values()))


def _map_with(**checks: _Check) -> _Check:
    """Return a check for a map that has each of these keys. It may have others, from a later release."""
    return lambda value: (
        type(value) is dict and all(key in value and check(value[key]) for key, check in checks.items())
    )


_texts = _list_of(_text)
_optional_text = _optional(_text)
_optional_amount = _optional(_amount)


# The header and the seal

_has_origin_keys = _map_with(tool=_text, version=_anything, file=_text, id=_anything)


def is_figure(value: Any) -> bool:
    """Check the value of a measure or of a metric of the user's, which may be negative."""
    return type(value) in _NUMBERS and abs(value) < 1e100


def _import_origin(value: object) -> bool:
    return _by_name(_optional_text)(value) and _has_origin_keys(value)


def _gate(value: object) -> bool:
    from evalstand.base.errors import UsageError
    from evalstand.base.gate_syntax import parse_gate

    try:
        return type(value) is str and bool(parse_gate(value))
    except UsageError:
        return False


_HEADER_CHECKS: dict[str, _Check] = {
    "id": _text,
    "batch_id": _text,
    "name": _text,
    "file": _text,
    "config": _text,
    "tool_version": _text,
    "model": _optional_text,
    "description": _optional_text,
    "git_sha": _optional_text,
    "shard": _optional_text,
    "note": _optional_text,
    "timeout": _optional(_limit),
    "budget": _optional(_limit),
    "siblings": _texts,
    "searched": _texts,
    "started_at": _moment,
    "experiment_files": _by_name(_text),
    "declared": _by_name(_map_with(config=_text, evals=_by_name(_text))),
    "params": _exactly(dict),
    "cache_bypassed": _exactly(bool),
    "kind": _text,
    "git_dirty": _optional(_exactly(bool)),
    "imported_from": _optional(_import_origin),
}
_EVAL_CHECKS: dict[str, _Check] = {
    "name": _text,
    "file": _text,
    "config": _text,
    "cases": _count,
    "repeat": _count,
    "expected": _count,
    "scorers": _texts,
    "columns": _texts,
    "metrics": _texts,
    "measures": _texts,
    "description": _optional_text,
    "threshold": _optional(_by_name(_amount)),
    "gates": _list_of(_gate),
    "rivals": _texts,
    "gated_slices": _by_name(_exactly(bytes)),
}
_SEAL_CHECKS: dict[str, _Check] = {
    "status": _one_of(get_args(SealStatus)),
    "finished_at": _moment,
    "unfilled": _list_of(_range),
    "segments": _by_name(_count),
    "origins": _texts,
    "warnings": _texts,
    "stopped": _optional_text,
    "stopped_because": _optional_text,
    "other_calls": _list_of(_optional_amount),
    "own_metrics": _by_name(_by_name(_optional(is_figure))),
    "recovered": _exactly(bool),
    "retried": _list_of(_count),
    "decisions": _list_of(
        _map_with(
            eval=_text,
            outcome=_one_of(get_args(DecisionOutcome)),
            against=_optional_text,
            against_run=_optional_text,
            cases=_count,
            delta=_optional(_difference),
            attempts_saved=_count,
            seed=_count,
        )
    ),
}


def header_fault(header: Header) -> str | None:
    """Return the name of the first field of a header that is wrong, or None."""
    if name := _first_wrong_field(header, _HEADER_CHECKS):
        return name
    for eval_header in header.evals:
        if name := _first_wrong_field(eval_header, _EVAL_CHECKS):
            return f"evals.{name}"
        if not 0 < eval_header.repeat <= MOST_SLOTS or eval_header.expected > eval_header.cases * eval_header.repeat:
            return "evals.repeat"
        if any(len(bits) * 8 < eval_header.cases for bits in eval_header.gated_slices.values()):
            return "evals.gated_slices"
    eval_names = {each.name for each in header.evals}
    if not eval_names or len(eval_names) != len(header.evals) or header.layout.slot_count > MOST_SLOTS:
        return "evals"
    if not _is_safe_batch_id(header.batch_id):
        return "batch_id"
    return None if header.id in header.siblings else "siblings"


def seal_fault(seal: Seal, header: Header) -> str | None:
    """Return the name of the first field of a seal that is wrong, or None."""
    if name := _first_wrong_field(seal, _SEAL_CHECKS):
        return name
    edges = [edge for stretch in seal.unfilled for edge in stretch] + [header.layout.slot_count]
    if edges != sorted(edges):
        return "unfilled"
    return None if all(map(_is_plain_file_name, seal.segments)) else "segments"


def _first_wrong_field(record: object, checks: dict[str, _Check]) -> str | None:
    for name, check in checks.items():
        if not check(getattr(record, name)):
            return name
    return None


def _is_safe_batch_id(batch_id: str) -> bool:
    """Return whether the site can name a file after a Batch."""
    return batch_id.isascii() and batch_id.replace("-", "").isalnum() and len(batch_id) <= _LONGEST_BATCH_ID


def _is_plain_file_name(name: str) -> bool:
    """Return whether opening a segment of this name stays inside the Run's folder."""
    return name.isascii() and set(name).isdisjoint("/\\:\0")


# The frames of the Core and of the sources


def is_attempt(fields: list[Any]) -> bool:
    """Check the fields of an `attempt` frame, from its kind on."""
    _, slot, status, broken_scorers, started_at, latency_ms, reuse, segment, offset, sizes = fields
    return (
        type(slot) is type(broken_scorers) is type(segment) is type(offset) is int
        and 0 <= slot | broken_scorers | segment | offset < 2**63  # true exactly when it is true of all four
        and status in _STATUSES
        and reuse in _REUSES
        and type(sum(sizes.values())) is int  # likewise
        and is_timing(started_at, latency_ms)
    )


def is_timing(started_at: Any, latency_ms: Any) -> bool:
    """Check an Attempt's start and its latency."""
    if not 0 <= started_at < _LAST_MOMENT:
        return False
    return latency_ms is None or (type(latency_ms) in _NUMBERS and 0 <= latency_ms < _LARGEST)


def is_reference(slot: object, run_id: object, origin_slot: object, reason: object = "carried") -> bool:
    """Check the fields of a `reference` frame, or of a `retried` frame, which has no reason."""
    return type(slot) is type(origin_slot) is int and type(run_id) is str and reason in _REASONS


def is_source(kind: object, name: object, fingerprint: object) -> bool:
    """Check the fields of a `source` frame."""
    return type(kind) is str and type(name) is str and "\0" not in name and _optional_text(fingerprint)


# The payloads of Attachments

_USAGE_KEYS = UsagePayload.__optional_keys__
_NODE_KEYS = TraceNodePayload.__required_keys__


def _is_case(case: object) -> bool:
    return type(case) is dict and type(case["metadata"]) is dict and "input" in case


def _are_scores(rows: Any) -> bool:
    """Check that each row has a name, and an error, a value from 0 to 1, or for a skip neither."""
    for name, value, passed, error, metadata, *_ in rows:
        if type(name) is not str or type(metadata) is not dict or not (passed is None or type(passed) is bool):
            return False
        if error is not None and type(error) is not str:
            return False
        if not (value is None or (type(value) in _NUMBERS and 0 <= value <= 1)):
            return False
    return type(rows) is list


def _is_usage(usage: Any) -> bool:
    """Check that the figures we know are amounts. Usually every value is one, which is quicker to see."""
    for amount in usage.values():
        if type(amount) not in _NUMBERS or not 0 <= amount < _LARGEST:
            return all(_amount(usage[name]) for name in usage.keys() & _USAGE_KEYS)  # a later release may add anything
    return True


def _is_trace(nodes: Any) -> bool:
    """Check each node's ids and start. Its other fields are set by the user's code, and may hold anything."""
    for node in nodes:
        started_at, parent_id = node["started_at"], node["parent_id"]
        if type(started_at) is not datetime or not 1 < started_at.year < 9999 or not node.keys() >= _NODE_KEYS:
            return False
        if type(node["id"]) is not str or not (parent_id is None or type(parent_id) is str):
            return False
    return type(nodes) is list and len({node["id"] for node in nodes}) == len(nodes)


def _is_cell(cell: object) -> bool:
    return type(cell) is dict and ("value" in cell or "error" in cell)


_is_tool_call = _map_with(name=_anything, arguments=_exactly(dict), result=_anything, error=_anything)
_is_turn = _map_with(
    message=_anything,
    text=_anything,
    data=_anything,
    error=_anything,
    scorer=_anything,
    tool_calls=_optional(_list_of(_is_tool_call)),
)
_is_command = _map_with(
    argv=_texts,
    stdin=_anything,
    stdout=_anything,
    stderr=_anything,
    exit_code=_anything,
    timed_out=_anything,
    truncated=_anything,
    scorer=_anything,
    duration_ms=_optional_amount,
)
_is_file_change = _map_with(path=_text, status=_text, patch=_optional_text, no_patch=_optional_text)
_is_attached_file = _map_with(name=_text, media_type=_text, data=_exactly(bytes), scorer=_anything)

PAYLOAD_CHECKS: dict[str, _Check] = {
    "case": _is_case,
    "output": _anything,
    "error": _map_with(message=_text, frames=_texts),
    "scores": _are_scores,
    "usage": _is_usage,
    "trace": _is_trace,
    "log": _text,
    "columns": _by_name(_is_cell),
    "evidence": _map_with(
        conversation=_list_of(_is_turn),
        commands=_list_of(_is_command),
        diff=_optional(_map_with(files=_list_of(_is_file_change), omitted=_count)),
        files=_list_of(_is_attached_file),
        checks=_are_scores,
    ),
}


def is_payload(name: str, payload: object) -> bool:
    """Check the payload of the Attachment of this name."""
    return PAYLOAD_CHECKS[name](payload)
