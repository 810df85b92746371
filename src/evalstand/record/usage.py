"""The calls, tokens and cost of an Attempt, added up from its trace."""

from math import fsum
from typing import Any

from evalstand.models import Trace
from evalstand.record.schema import Reuse


def calls_among(nodes: list[Trace]) -> list[Trace]:
    """A span that only names a model, around other nodes, is a label for them and not a call of its own."""
    parents = {node.parent_id for node in nodes}
    return [
        node
        for node in nodes
        if node.kind == "call"
        or node.input_tokens is not None
        or node.output_tokens is not None
        or (node.model is not None and node.id not in parents)
    ]


def usage_of(nodes: list[Trace], calls: list[Trace], untraced_calls: int) -> dict[str, Any]:
    """The `usage` Attachment; empty when no call was made and nothing had a cost. What is not known is absent."""
    priced = [(node, price) for node in nodes if (price := _price(node)) is not None]
    if not calls and not priced and not untraced_calls:
        return {}
    unpriced = [node for node in calls if _price(node) is None]
    usage = {
        "calls": len(calls),
        "cache_hits": len([node for node in calls if node.cached]),
        "unpriced_calls": len([node for node in unpriced if not node.cached]),
        "uncached_unpriced_calls": len(unpriced),
        "untraced_calls": untraced_calls,
    }
    for name in ("input_tokens", "output_tokens"):
        if counts := [int(count) for node in calls if (count := _amount(getattr(node, name))) is not None]:
            usage[name] = sum(counts)
    totals: dict[str, Any] = {}
    for name, part in (("cost_usd", priced), ("scorer_cost_usd", [pair for pair in priced if pair[0].scorer])):
        if part:
            totals[name] = fsum([price for node, price in part if not node.cached])
            totals[f"uncached_{name}"] = fsum([price for _, price in part])
    return usage | totals


def reuse_of(calls: list[Trace]) -> Reuse:
    cached = [node.cached for node in calls if node.scorer is None]
    return "none" if not any(cached) else "all" if all(cached) else "some"


def _price(node: Trace) -> float | None:
    """With nothing reused."""
    return _amount(node.uncached_cost_usd if node.cached else node.cost_usd)


def _amount(value: Any) -> float | None:
    """A figure that the user gave, or None when it is not one."""
    if value is None:
        return None
    try:
        return float(value) if hasattr(value, "__float__") and 0 <= float(value) < 1e20 else None
    except Exception:  # it may be any object
        return None
