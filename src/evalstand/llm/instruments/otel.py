"""OpenTelemetry spans as trace nodes."""

from datetime import UTC, datetime
from typing import Any, NamedTuple

from opentelemetry import trace
from opentelemetry.sdk.trace import SpanProcessor

from evalstand.authoring.scope import Scope, current_scope
from evalstand.llm.instruments.conventions import describe
from evalstand.models import Trace
from evalstand.tracing import innermost, new_node, other_parents


class _Open(NamedTuple):
    node: Trace
    scope: Scope


class Listener(SpanProcessor):
    def __init__(self) -> None:
        self._open: dict[int, _Open] = {}  # by span id
        other_parents.append(self._current_node)

    def _current_node(self) -> Trace | None:
        found = self._open.get(trace.get_current_span().get_span_context().span_id)
        return found.node if found and found.scope is current_scope.get() else None

    def on_start(self, span: Any, parent_context: Any = None) -> None:
        parent = self._open.get(span.parent.span_id) if span.parent else None
        if (scope := current_scope.get() or (parent and parent.scope)) is None:
            return
        node = new_node(
            innermost(parent.node if parent and parent.scope is scope else None),
            name=span.name,
            started_at=datetime.fromtimestamp(span.start_time / 1e9, UTC),
            scorer=scope.scorer,
            metadata={"source": "opentelemetry"},
        )
        scope.nodes.append(node)
        self._open[span.context.span_id] = _Open(node, scope)

    def on_end(self, span: Any) -> None:
        if (found := self._open.pop(span.context.span_id, None)) is None:
            return
        node, scope = found
        node.name, node.duration_ms = span.name, round((span.end_time - span.start_time) / 1e6, 3)
        if span.status.status_code is trace.StatusCode.ERROR:
            node.error = span.status.description or "The span ended with an error."
        describe(node, dict(span.attributes or {}), scope.policy.prices if scope.policy else {})
        if node.kind == "call":
            _count_once(node, list(scope.nodes))


def _count_once(ended: Trace, nodes: list[Trace]) -> None:
    """An agent, a framework and an SDK may each report the same call. The innermost is the one that counts."""
    by_id = {node.id: node for node in nodes}
    for call in [node for node in nodes if node.kind == "call"]:
        outer = by_id.get(call.parent_id or "")
        while outer:
            if ended in (call, outer) and outer.kind == "call" and outer.metadata.get("source") == "opentelemetry":
                outer.kind, outer.model = "span", None
                outer.input_tokens = outer.output_tokens = outer.cost_usd = None
            outer = by_id.get(outer.parent_id or "")
