"""A call's tokens and its cost.

The cost is the first of these that exists: the provider's own figure, the user's price, and the price that genai-prices
lists. Otherwise it is unknown, which is None and never 0.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from math import isfinite
from typing import Any, NamedTuple

from evalstand.base.options import Prices
from evalstand.llm.keys import GatewayRequest
from evalstand.llm.response import JsonObject, Reply


class Tokens(NamedTuple):
    """What a provider says that a call used. A count that it did not give is None."""

    input: int | None = None  # cached ones included
    output: int | None = None  # reasoning included
    parts: Mapping[str, int] = {}  # of those two, and other billed units, by the names that genai-prices gives them
    stated_cost_usd: float | None = None  # the provider's own figure, as OpenRouter gives
    price_context: Mapping[str, str] = {}  # what else chooses the rates, such as the service tier


# Where in OpenAI's `usage` each of `Tokens.parts` is found: the inner object, and its key.
_PART_PATHS = {
    "cache_read_tokens": ("prompt_tokens_details", "cached_tokens"),
    "cache_write_tokens": ("prompt_tokens_details", "cache_write_tokens"),
    "cache_write_1h_tokens": ("prompt_tokens_details", "cache_write_1h_tokens"),
    "input_audio_tokens": ("prompt_tokens_details", "audio_tokens"),
    "output_audio_tokens": ("completion_tokens_details", "audio_tokens"),
    "output_reasoning_tokens": ("completion_tokens_details", "reasoning_tokens"),
    "web_searches": ("server_tool_use", "web_search_requests"),
}


def as_amount(value: Any) -> float | None:
    """Return a figure that someone else reported if it is a finite number from 0 up, and otherwise None."""
    return value if type(value) in (int, float) and isfinite(value) and value >= 0 else None


def as_count(value: Any) -> int | None:
    return None if as_amount(value) is None else int(value)


def tokens_of(body: Any) -> Tokens:
    """Read the usage of a reply in OpenAI's chat format, with the service tier or the speed that it was served at."""
    if not isinstance(body, dict) or not isinstance(body.get("usage"), dict):
        return Tokens()
    context = {"service_tier": body.get("service_tier"), "speed": body["usage"].get("speed")}
    stated = {name: value for name, value in context.items() if isinstance(value, str)}
    return tokens_in(body["usage"])._replace(price_context=stated)


def tokens_in(usage: Any) -> Tokens:
    """Read the `usage` of a reply in OpenAI's format."""
    if not isinstance(usage, dict):
        return Tokens()
    input_tokens = as_count(usage.get("prompt_tokens"))
    output_tokens = as_count(usage.get("completion_tokens"))
    total_tokens = as_count(usage.get("total_tokens"))
    stated_cost = _stated_cost(usage)
    if not input_tokens and not output_tokens:  # every request has some tokens, so the server did not count them
        return Tokens(stated_cost_usd=stated_cost)
    if input_tokens is not None and total_tokens is not None and total_tokens - input_tokens > (output_tokens or 0):
        output_tokens = total_tokens - input_tokens  # Gemini counts thinking in the total alone, and bills it as output
    parts = {}
    for name, (group, key) in _PART_PATHS.items():
        details = usage.get(group)
        if isinstance(details, dict) and (number := as_count(details.get(key))):
            parts[name] = number
    return Tokens(input=input_tokens, output=output_tokens, parts=parts, stated_cost_usd=stated_cost)


def _stated_cost(usage: JsonObject) -> float | None:
    """Return the provider's own figure. With the user's own key for the model, OpenRouter's `cost` is only its fee."""
    cost = as_amount(usage.get("cost"))
    if cost is None:
        return None
    details = usage.get("cost_details")
    upstream = as_amount(details.get("upstream_inference_cost")) if isinstance(details, dict) else None
    # Without such a key the upstream figure is part of `cost`, so it cannot be the larger.
    uses_own_key = usage.get("is_byok", (upstream or 0) > cost)
    if not uses_own_key:
        return cost
    return None if upstream is None else cost + upstream


def reply_cost(request: GatewayRequest, reply: Reply, tokens: Tokens, prices: Prices) -> float | None:
    """Return what a reply cost when it was made. The user's current prices also apply to one that was stored."""
    name = request.body["model"]
    names = [request.model, f"{request.provider.name}/{name}", name, str(reply.body.get("model"))]
    cost = stated_or_user_cost(tokens, names, prices)
    return reply.listed_cost_usd if cost is None else cost


def with_listed_cost(request: GatewayRequest, reply: Reply) -> Reply:
    """Add the listed price to a new reply. It is stored with the reply, so that reusing one needs no price list."""
    names = [str(reply.body.get("model")), request.body["model"]]
    cost = listed_cost(tokens_of(reply.body), names, request.provider.price_id)
    return reply._replace(listed_cost_usd=cost)


def stated_or_user_cost(tokens: Tokens, names: Iterable[str], prices: Prices) -> float | None:
    """Return the provider's own figure, or else the cost at the user's price for the first name that has one."""
    if tokens.stated_cost_usd is not None:
        return float(tokens.stated_cost_usd)
    price = next((prices[name] for name in names if name in prices), None)
    if price is None or tokens.input is None or tokens.output is None:
        return None
    cached = min(tokens.parts.get("cache_read_tokens", 0), tokens.input)
    input_cost = (tokens.input - cached) * price["input"] + cached * price.get("cached_input", price["input"])
    return (input_cost + tokens.output * price["output"]) / 1e6


def listed_cost(tokens: Tokens, names: Iterable[str], provider_id: str | None) -> float | None:
    """Return the cost at the price that genai-prices lists for the first of these names that it knows.

    The look-up is always for one provider, or a model on the user's own machine would get its maker's price.
    """
    if provider_id is None or tokens.input is None or tokens.output is None:
        return None
    for name in dict.fromkeys(names):
        model = _listed_model(name, provider_id)
        if not model:
            continue
        with suppress(ValueError):  # the parts exceed their whole
            rates = model.get_prices(datetime.now(UTC), tokens.price_context)
            cost = _cost_at(rates, tokens.input, tokens.output, tokens.parts)
            return cost or None  # a model that is listed without prices comes to 0
    return None


@lru_cache(maxsize=1024)
def _listed_model(name: str, provider_id: str) -> Any:
    """Return genai-prices' entry for a model, or None."""
    import genai_prices

    with suppress(LookupError):
        return genai_prices.calc_price(genai_prices.Usage(), name, provider_id=provider_id).model
    return None


def _cost_at(rates: Any, input_tokens: int, output_tokens: int, parts: Mapping[str, int]) -> float:
    """Return the cost of these tokens at a listed model's rates.

    Tuned: genai-prices checks its whole list at each call, so two flat rates are applied here, with the same result.
    """
    has_flat_rates = type(rates.input_mtok) is Decimal and type(rates.output_mtok) is Decimal
    if has_flat_rates and not parts and rates.requests_kcount is None:
        millionths = rates.input_mtok * input_tokens + rates.output_mtok * output_tokens
        return float(millionths / 1_000_000)
    import genai_prices

    usage = genai_prices.Usage(input_tokens=input_tokens, output_tokens=output_tokens, **parts)
    return float(rates.calc_price(usage)["total_price"])
