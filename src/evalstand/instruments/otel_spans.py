"""OpenTelemetry's spans as trace nodes, with their attributes read by the GenAI and OpenInference conventions."""

import json
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple, TypeAlias

from opentelemetry import trace
from opentelemetry.sdk.trace import SpanProcessor

from evalstand.authoring.reported_calls import make_span
from evalstand.authoring.scope import Scope, current_scope
from evalstand.authoring.spans import innermost, new_node, other_parents
from evalstand.base.options import Prices
from evalstand.llm.prices import Tokens, as_amount, as_count, listed_cost, stated_or_user_cost
from evalstand.llm.request import without_media
from evalstand.models import Trace

_Attributes: TypeAlias = dict[str, Any]

# The attributes that may hold each fact, in order of preference.
_MODEL = ("gen_ai.response.model", "llm.model_name", "embedding.model_name", "gen_ai.request.model")
_PROVIDER = ("gen_ai.provider.name", "llm.provider", "gen_ai.system", "llm.system")
_OPERATION = ("gen_ai.operation.name", "openinference.span.kind")
_INPUT = ("gen_ai.input.messages", "gen_ai.tool.call.arguments", "input.value")
_OUTPUT = ("gen_ai.output.messages", "gen_ai.tool.call.result", "output.value")
_INPUT_TOKENS = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
_OUTPUT_TOKENS = ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion")
_TOKEN_PARTS = {
    "cache_read_tokens": ("gen_ai.usage.cache_read.input_tokens", "llm.token_count.prompt_details.cache_read"),
    "cache_write_tokens": (
        "gen_ai.usage.cache_write.input_tokens",
        "gen_ai.usage.cache_creation.input_tokens",
        "llm.token_count.prompt_details.cache_write",
    ),
    "cache_write_1h_tokens": ("anthropic.usage.cache_creation.ephemeral_1h_input_tokens",),
}
_SERVICE_TIER = ("openai.response.service_tier", "gen_ai.openai.response.service_tier")
_FINISH_REASON = ("gen_ai.response.finish_reasons", "anthropic.message.stop_reason", "llm.finish_reason")
_COST = ("llm.cost.total", "gen_ai.usage.cost")

_MODEL_OPERATIONS = ("chat", "text_completion", "generate_content", "llm", "embeddings", "embedding")
# The providers that genai-prices knows by another name.
_PRICE_IDS = {"gcp": "google", "mistral_ai": "mistral", "mistralai": "mistral", "x_ai": "x-ai", "xai": "x-ai"}


class _SpanNode(NamedTuple):
    """The node of a span that has not ended, and the Attempt that it belongs to."""

    node: Trace
    scope: Scope


class SpanRecorder(SpanProcessor):
    """Adds a node to the Attempt's trace for each span that starts in it, and fills the node in when the span ends."""

    def __init__(self) -> None:
        self._open_spans: dict[int, _SpanNode] = {}  # by span id
        other_parents.append(self._current_node)

    def _current_node(self) -> Trace | None:
        """Return the node of OpenTelemetry's current span, so that our own nodes can nest under it."""
        current = self._open_spans.get(trace.get_current_span().get_span_context().span_id)
        return current.node if current and current.scope is current_scope.get() else None

    def on_start(self, span: Any, parent_context: Any = None) -> None:
        """Add the span's node. One that starts outside any Attempt belongs to its parent's Attempt, if there is one."""
        parent = self._open_spans.get(span.parent.span_id) if span.parent else None
        scope = current_scope.get()
        if scope is None and parent:
            scope = parent.scope
        if scope is None:
            return
        parent_node = parent.node if parent and parent.scope is scope else None
        node = new_node(
            innermost(parent_node),
            name=span.name,
            started_at=datetime.fromtimestamp(span.start_time / 1e9, UTC),
            scorer=scope.scorer,
            metadata={"source": "opentelemetry"},
        )
        scope.nodes.append(node)
        self._open_spans[span.context.span_id] = _SpanNode(node, scope)

    def on_end(self, span: Any) -> None:
        """Fill in the span's node. Most attributes are set only by now, and the name may have changed."""
        ended = self._open_spans.pop(span.context.span_id, None)
        if ended is None:
            return
        node, scope = ended.node, ended.scope
        node.name = span.name
        node.duration_ms = round((span.end_time - span.start_time) / 1e6, 3)
        if span.status.status_code is trace.StatusCode.ERROR:
            node.error = span.status.description or "The span ended with an error."
        attributes = dict(span.attributes or {})
        node.input = _content(attributes, "llm.input_messages.", _INPUT)
        node.output = _content(attributes, "llm.output_messages.", _OUTPUT)
        tokens = _tokens_if_model_call(attributes, has_failed=bool(node.error))
        if tokens is not None:
            _mark_as_call(node, attributes, tokens, scope.policy.prices if scope.policy else {})
        if node.kind == "call":
            node.metadata["tracers"] = [span.instrumentation_scope.name if span.instrumentation_scope else ""]
            nodes = list(scope.nodes)
            _count_nested_call_once(node, nodes)
            _count_sibling_call_once(node, nodes)


def _first_of(attributes: _Attributes, names: tuple[str, ...]) -> Any:
    return next((attributes[name] for name in names if name in attributes), None)


def _content(attributes: _Attributes, messages_prefix: str, names: tuple[str, ...]) -> Any:
    """Return a span's input or output: its flattened messages, or else the first of these attributes."""
    content = _flattened_messages(attributes, messages_prefix) or _first_of(attributes, names)
    if isinstance(content, str) and content.startswith(("{", "[")):
        with suppress(ValueError):
            content = json.loads(content)
    return without_media(content)


def _flattened_messages(attributes: _Attributes, prefix: str) -> list[dict[str, Any]]:
    """Rebuild the messages that OpenInference flattens into attributes such as `llm.input_messages.0.message.role`."""
    messages: dict[int, dict[str, Any]] = {}
    for name, value in attributes.items():
        index, _, field = name.removeprefix(prefix).partition(".message.")
        if name.startswith(prefix) and index.isdecimal():
            messages.setdefault(int(index), {})[field] = value
    return [messages[index] for index in sorted(messages)]


def _tokens_if_model_call(attributes: _Attributes, *, has_failed: bool) -> Tokens | None:
    """Return the tokens of a span that is a billed model call, and None for any other span.

    With no counts, it is such a call only if its operation says so and it succeeded: a refused call is not billed.
    """
    operation = str(_first_of(attributes, _OPERATION)).lower()
    input_tokens = as_count(_first_of(attributes, _INPUT_TOKENS))
    output_tokens = as_count(_first_of(attributes, _OUTPUT_TOKENS))
    if input_tokens is None and output_tokens is None and (operation not in _MODEL_OPERATIONS or has_failed):
        return None
    if output_tokens is None and operation.startswith("embedding"):
        output_tokens = 0
    parts = {}
    for part, names in _TOKEN_PARTS.items():
        if number := as_count(_first_of(attributes, names)):
            parts[part] = number
    stated_cost = as_amount(_first_of(attributes, _COST))
    tier = _first_of(attributes, _SERVICE_TIER)
    context = {"service_tier": str(tier)} if tier else {}
    return Tokens(input_tokens, output_tokens, parts=parts, stated_cost_usd=stated_cost, price_context=context)


def _mark_as_call(node: Trace, attributes: _Attributes, tokens: Tokens, prices: Prices) -> None:
    """Make a node a model call, with its model, tokens and cost."""
    models = [str(attributes[name]) for name in _MODEL if name in attributes]
    provider = str(_first_of(attributes, _PROVIDER) or "").lower().partition(".")[0]  # "gcp" of "gcp.vertex_ai"
    prefixed_models = [f"{provider}/{model}" for model in models]
    node.kind = "call"
    node.model = models[0] if models else None
    node.input_tokens = tokens.input
    node.output_tokens = tokens.output
    if response_id := attributes.get("gen_ai.response.id"):
        node.metadata["response_id"] = str(response_id)
    if reasons := _first_of(attributes, _FINISH_REASON):
        node.metadata["finish_reason"] = str(reasons[0] if isinstance(reasons, tuple | list) else reasons)
    node.cost_usd = stated_or_user_cost(tokens, prefixed_models + models, prices)
    if node.cost_usd is None:
        node.cost_usd = listed_cost(tokens, models, _PRICE_IDS.get(provider, provider) or None)


def _count_nested_call_once(ended: Trace, nodes: list[Trace]) -> None:
    """Where a call that has just ended lies inside or around another, leave only the inner one as a call.

    An agent, a framework and an SDK may each report the same call. Only nodes from OpenTelemetry are changed.
    """
    nodes_by_id = {node.id: node for node in nodes}
    # A call that was seen in the HTTP traffic is merged with its reports when the Attempt is recorded.
    calls = [node for node in nodes if node.kind == "call" and node.metadata.get("source") != "http"]
    for inner in calls:
        outer = nodes_by_id.get(inner.parent_id or "")
        while outer:
            if ended in (inner, outer) and outer.kind == "call" and outer.metadata.get("source") == "opentelemetry":
                make_span(outer)
            outer = nodes_by_id.get(outer.parent_id or "")


def _count_sibling_call_once(ended: Trace, nodes: list[Trace]) -> None:
    """Where another tracer has reported the same call beside this one, leave only the one that began later.

    Anthropic's SDK makes a span of its own, and not every instrumentor makes its span the parent of that one.
    """
    twin = next((node for node in nodes if _are_one_call(node, ended)), None)
    if twin is not None:
        wrapper, inner = sorted((twin, ended), key=_start_ms)
        inner.metadata["tracers"] += wrapper.metadata["tracers"]  # so that it is not also paired with a like call
        make_span(wrapper)


def _are_one_call(one: Trace, other: Trace) -> bool:
    """Whether two calls are one, by different tracers' reports. Not every tracer gives the reply's id."""
    if not all(node.kind == "call" and "tracers" in node.metadata for node in (one, other)):
        return False
    if set(one.metadata["tracers"]) & set(other.metadata["tracers"]):
        return False
    first, second = sorted((one, other), key=_start_ms)
    if _start_ms(second) > _start_ms(first) + first.duration_ms:
        return False
    ids = [node.metadata.get("response_id") for node in (one, other)]
    if all(ids):
        return ids[0] == ids[1]
    shorter_name, longer_name = sorted((one.model or "", other.model or ""), key=len)  # one may lack the date
    return longer_name.startswith(shorter_name) and one.output_tokens == other.output_tokens


def _start_ms(node: Trace) -> float:
    return node.started_at.timestamp() * 1000 if node.started_at else 0
