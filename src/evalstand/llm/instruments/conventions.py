"""What a span's attributes mean, in the GenAI and OpenInference conventions."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from evalstand.llm.prices import Tokens, amount, count, listed_cost, settled_cost
from evalstand.llm.request import without_media
from evalstand.models import Trace

_MODELS = ("gen_ai.response.model", "llm.model_name", "embedding.model_name", "gen_ai.request.model")
_PROVIDER = ("gen_ai.provider.name", "llm.provider", "gen_ai.system", "llm.system")
_INPUT = ("gen_ai.input.messages", "gen_ai.tool.call.arguments", "input.value")
_OUTPUT = ("gen_ai.output.messages", "gen_ai.tool.call.result", "output.value")
_INPUT_TOKENS = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
_OUTPUT_TOKENS = ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion")
_PARTS = {
    "cache_read_tokens": ("gen_ai.usage.cache_read.input_tokens", "llm.token_count.prompt_details.cache_read"),
    "cache_write_tokens": ("gen_ai.usage.cache_creation.input_tokens", "llm.token_count.prompt_details.cache_write"),
}
_COST = ("llm.cost.total", "gen_ai.usage.cost")
_KIND = ("gen_ai.operation.name", "openinference.span.kind")
_CALLS = ("chat", "text_completion", "generate_content", "llm", "embeddings", "embedding")
_PRICE_IDS = {"gcp": "google", "mistral_ai": "mistral", "mistralai": "mistral", "x_ai": "x-ai", "xai": "x-ai"}


def describe(node: Trace, attributes: dict[str, Any], prices: Mapping[str, Mapping[str, float]]) -> None:
    def first(names: tuple[str, ...]) -> Any:
        return next((attributes[name] for name in names if name in attributes), None)

    node.input = without_media(_messages(attributes, "llm.input_messages.") or _parsed(first(_INPUT)))
    node.output = without_media(_messages(attributes, "llm.output_messages.") or _parsed(first(_OUTPUT)))
    kind, given, made = str(first(_KIND)).lower(), count(first(_INPUT_TOKENS)), count(first(_OUTPUT_TOKENS))
    if given is None and made is None and (kind not in _CALLS or node.error):  # a refused call is not billed
        return
    made = 0 if made is None and kind.startswith("embedding") else made
    parts = {part: number for part, names in _PARTS.items() if (number := count(first(names)))}
    tokens = Tokens(given, made, parts, amount(first(_COST)))
    models = [str(attributes[name]) for name in _MODELS if name in attributes]
    provider = str(first(_PROVIDER) or "").lower().partition(".")[0]
    node.kind, node.model, node.input_tokens, node.output_tokens = "call", next(iter(models), None), given, made
    node.cost_usd = settled_cost(tokens, [*(f"{provider}/{model}" for model in models), *models], prices)
    if node.cost_usd is None:
        node.cost_usd = listed_cost(tokens, models, _PRICE_IDS.get(provider, provider) or None)


def _parsed(value: Any) -> Any:
    if isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(ValueError):
            return json.loads(value)
    return value


def _messages(attributes: dict[str, Any], prefix: str) -> list[dict[str, Any]]:
    """OpenInference flattens them, as `llm.input_messages.0.message.role`."""
    found: dict[int, dict[str, Any]] = {}
    for name, value in attributes.items():
        index, _, field = name.removeprefix(prefix).partition(".message.")
        if name.startswith(prefix) and index.isdecimal():
            found.setdefault(int(index), {})[field] = value
    return [found[index] for index in sorted(found)]
