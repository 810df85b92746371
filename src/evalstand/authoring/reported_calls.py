"""Counting a model call once when we intercepted it, and the application also reported it.

A report is a node with usage from OpenTelemetry, `record_call`, `trace` or an agent's Turn. Nothing links it to the
request that it describes, so they are matched when the Attempt is recorded: by nesting, else by tokens, else by time.
"""

from collections.abc import Iterable
from math import inf

from evalstand.base.options import is_number
from evalstand.models import Trace


def count_once(calls: Iterable[Trace], reports: list[Trace], nodes: list[Trace]) -> list[Trace]:
    """Merge intercepted calls with the reports of them, and return the reports that match none."""
    unmatched = [call for call in calls if call.kind == "call"]
    described: dict[str, list[Trace]] = {report.id: [] for report in reports}
    parents = {node.id: node.parent_id for node in nodes}

    def match(report_id: str, found: list[Trace]) -> None:
        described[report_id] += found
        taken = {call.id for call in found}
        unmatched[:] = [call for call in unmatched if call.id not in taken]

    for call in list(unmatched):
        ancestor = call.parent_id
        while ancestor is not None and ancestor not in described:
            ancestor = parents.get(ancestor)
        if ancestor is not None:
            match(ancestor, [call])
    for find in (_with_same_tokens, _at_same_time):
        for report in reports:
            if not described[report.id]:
                earlier = [call for call in unmatched if call.scorer == report.scorer and _start(call) <= _end(report)]
                match(report.id, find(report, earlier))

    leftovers = [report for report in reports if not described[report.id]]
    for report in reports:
        if described[report.id] and (twin := _twin_of(report, leftovers)):
            leftovers = [each for each in leftovers if each is not twin]
            make_span(twin)
        if len(described[report.id]) == 1:
            _keep_report(report, described[report.id][0])
        elif described[report.id]:
            _keep_calls(report, described[report.id])
    return leftovers


def _start(node: Trace) -> float:
    return node.started_at.timestamp() if node.started_at else -inf


def _end(node: Trace) -> float:
    milliseconds = node.duration_ms if is_number(node.duration_ms) else 0
    return _start(node) + milliseconds / 1000


def _with_same_tokens(report: Trace, calls: list[Trace]) -> list[Trace]:
    """Return the last call with a report's tokens, or else the last calls whose tokens add up to them."""
    if not report.output_tokens and not report.input_tokens:
        return []
    # Where there is output, that decides, since reports differ on whether the input includes cached tokens.
    name = "output_tokens" if report.output_tokens else "input_tokens"
    for call in reversed(calls):
        if getattr(call, name) == getattr(report, name):
            return [call]
    total = 0
    for count, call in enumerate(reversed(calls), 1):
        total += getattr(call, name) or 0
        if total == getattr(report, name):
            return calls[-count:]
    return []


def _at_same_time(report: Trace, calls: list[Trace]) -> list[Trace]:
    """Return the calls to a report's model that began while it lasted, or else the last one before it."""
    name = str(report.model or "").rpartition("/")[2]
    calls = [call for call in calls if name in str(call.model) or str(call.model) in name]
    return [call for call in calls if _start(call) >= _start(report)] or calls[-1:]


def _twin_of(report: Trace, others: list[Trace]) -> Trace | None:
    """Return a second report of the same call, as when OpenTelemetry and `record_call` are both used."""
    for other in others:
        has_same_tokens = (other.input_tokens, other.output_tokens) == (report.input_tokens, report.output_tokens)
        if report.input_tokens and has_same_tokens and _is_from_otel(other) != _is_from_otel(report):
            return other
    return None


def _is_from_otel(node: Trace) -> bool:
    return isinstance(node.metadata, dict) and node.metadata.get("source") == "opentelemetry"


def _keep_report(report: Trace, call: Trace) -> None:
    """Let a report stand for its one call, with the figures that it lacks, and with whether the reply was reused."""
    price = call.uncached_cost_usd if call.cached else call.cost_usd
    if _has_own_price(report, [call]):
        price = report.cost_usd
    report.model = report.model or call.model
    report.input_tokens = call.input_tokens if report.input_tokens is None else report.input_tokens
    report.output_tokens = call.output_tokens if report.output_tokens is None else report.output_tokens
    if isinstance(report.metadata, dict) and "finish_reason" in call.metadata:
        report.metadata["finish_reason"] = call.metadata.pop("finish_reason")
    _set_price(report, price, is_cached=call.cached)
    make_span(call)
    call.name = "request"


def _keep_calls(report: Trace, calls: list[Trace]) -> None:
    """Let several calls stand in place of the one report of them all, and share its price if it has its own."""
    if _has_own_price(report, calls) and report.cost_usd is not None:
        for call in calls:
            _set_price(call, report.cost_usd / len(calls), is_cached=call.cached)
    make_span(report)


def _has_own_price(report: Trace, calls: list[Trace]) -> bool:
    """Whether to go by a report's cost. The user's figure wins, and OpenTelemetry's only where we have none."""
    if not is_number(report.cost_usd):
        return False
    is_unpriced = any((call.uncached_cost_usd if call.cached else call.cost_usd) is None for call in calls)
    return is_unpriced or not _is_from_otel(report)


def _set_price(node: Trace, price: float | None, *, is_cached: bool) -> None:
    node.cached = is_cached
    node.cost_usd = 0.0 if is_cached else price
    node.uncached_cost_usd = price if is_cached else None


def make_span(node: Trace) -> None:
    """Take from a node all that would make it count as a call."""
    node.kind = "span"
    node.cached = False
    node.model = node.input_tokens = node.output_tokens = node.cost_usd = node.uncached_cost_usd = None
