"""A limit in dollars, which several Runs may share, also while they execute at the same time."""

from evalstand.base.classes import quick_dataclass
from evalstand.record.payloads import UsagePayload

_ROUNDING_DOLLARS = 1e-12  # so that a sum of floats that should equal the budget counts as reaching it
_IN_FLIGHT_PER_PRICE = 8  # one cheap case must not let hundreds of dear ones start


@quick_dataclass(eq=False)
class PriceEstimate:
    """What the Attempts of one Eval in one Run have cost so far, and how many of them are in flight."""

    eval_name: str
    in_flight: int = 0
    finished: int = 0
    priced: int = 0
    priced_total: float = 0.0  # with nothing cached, since the next Attempt may miss the cache

    @property
    def price(self) -> float:
        return self.priced_total / self.priced if self.priced else 0.0


class Budget:
    """No case starts once the spend, with an estimate for those in flight, has reached the limit.

    Each Eval of each Run has its own estimate, since its prompts or its model may be dearer than any before it. The
    number in flight grows from one as that estimate gains results.
    """

    def __init__(self, limit: float) -> None:
        self.limit = limit
        self.spent = 0.0
        self.unpriced_calls = 0
        self._active: set[PriceEstimate] = set()  # those with Attempts in flight
        self._dearest: dict[str, float] = {}  # for each Eval with a result, the highest price that a Run estimated

    @property
    def is_spent(self) -> bool:
        return self.spent >= self.limit - _ROUNDING_DOLLARS

    def allows(self, estimate: PriceEstimate) -> bool:
        """Return whether one more Attempt may start beside those in flight."""
        most = estimate.priced * _IN_FLIGHT_PER_PRICE or estimate.finished + 1
        if estimate.in_flight >= most:
            return False
        if estimate.eval_name not in self._dearest:  # one Run tries it first, and only a few such Evals at a time
            untried = [each.eval_name for each in self._active if each.eval_name not in self._dearest]
            if estimate.eval_name in untried or len(untried) > len(self._dearest):
                return False
        reserved = sum(each.in_flight * self._price_of(each) for each in self._active)
        return self.spent + reserved < self.limit - _ROUNDING_DOLLARS

    def reserve(self, estimate: PriceEstimate) -> None:
        """Count an Attempt as in flight."""
        estimate.in_flight += 1
        self._active.add(estimate)

    def release(self, estimate: PriceEstimate, usage: UsagePayload | None) -> None:
        """Count an Attempt as no longer in flight, and charge for it. One with no result has None for its usage."""
        estimate.in_flight -= 1
        if not estimate.in_flight:
            self._active.remove(estimate)
        if usage is None:
            return
        estimate.finished += 1
        self.spent += usage.get("cost_usd") or 0
        self.unpriced_calls += usage.get("unpriced_calls", 0) + usage.get("untraced_calls", 0)
        if price := usage.get("uncached_cost_usd"):
            estimate.priced += 1
            estimate.priced_total += price
        self._dearest[estimate.eval_name] = max(estimate.price, self._dearest.get(estimate.eval_name, 0))

    def _price_of(self, estimate: PriceEstimate) -> float:
        """Return an Attempt's likely price. Before its first result, a Run goes by the dearest that is known."""
        if estimate.finished:
            return estimate.price
        return self._dearest.get(estimate.eval_name, max(self._dearest.values(), default=0))
