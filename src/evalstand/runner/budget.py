"""A limit in dollars, which several Runs may share, also while they execute at the same time."""

from evalstand.base.classes import quick_dataclass
from evalstand.record.payloads import UsagePayload

_ROUNDING_DOLLARS = 1e-12  # so that a sum of floats that should equal the budget counts as reaching it
_IN_FLIGHT_PER_PRICE = 8  # one cheap case must not let hundreds of dear ones start
_MOST_UNANSWERED_ATTEMPTS = 3  # before any reply has shown what a call costs

_UNPRICED = "Some model calls cannot be priced, so the budget does not count them. Set [tool.evalstand.prices]."
_UNANSWERED = (
    "Some model calls ended without a reply and may still be billed, so the budget counts each as the dearest "
    "call of its Eval. A longer timeout may help."
)


@quick_dataclass(eq=False)
class PriceEstimate:
    """What the Attempts of one Eval in one Run have cost so far, and how many of them are in flight."""

    eval_name: str
    in_flight: int = 0
    finished: int = 0
    priced: int = 0
    priced_total: float = 0.0  # with nothing cached, since the next Attempt may miss the cache
    dearest_call: float = 0.0  # the highest mean price of one Attempt's calls
    unanswered_calls: int = 0  # that may be billed and got no reply, as after a timeout
    unanswered_attempts: int = 0  # whose calls were all such. They are not counted as finished
    has_reply: bool = False

    @property
    def price(self) -> float:
        return self.priced_total / self.priced if self.priced else 0.0

    @property
    def unanswered_cost(self) -> float:
        """What the calls with no reply are taken to have cost. Slow calls tend to be dear ones."""
        return self.unanswered_calls * self.dearest_call

    @property
    def is_hopeless(self) -> bool:
        """Whether its calls keep going unanswered, so that money may be spent and none can be counted."""
        return not self.has_reply and self.unanswered_attempts >= _MOST_UNANSWERED_ATTEMPTS

    def add(self, usage: UsagePayload) -> None:
        """Take in what an Attempt has used."""
        price, unanswered = usage.get("uncached_cost_usd"), usage.get("unanswered_calls", 0)
        self.unanswered_calls += unanswered
        if unanswered and unanswered == usage.get("calls") and not price:
            self.unanswered_attempts += 1
            return
        self.finished += 1
        self.has_reply = self.has_reply or bool(price or usage.get("calls"))
        if price:
            self.priced += 1
            self.priced_total += price
            priced_calls = usage.get("calls", 0) - usage.get("uncached_unpriced_calls", 0)
            self.dearest_call = max(self.dearest_call, price / max(priced_calls, 1))


class Budget:
    """No case starts once the spend, with an estimate for those in flight, has reached the limit.

    Each Eval of each Run has its own estimate, since its prompts or its model may be dearer than any before it. The
    number in flight grows from one as that estimate gains results.
    """

    def __init__(self, limit: float) -> None:
        self.limit = limit
        self.spent = 0.0
        self.unpriced_calls = 0
        self.unanswered_calls = 0
        self._warned: set[str] = set()
        self._active: set[PriceEstimate] = set()  # those with Attempts in flight
        self._dearest: dict[str, float] = {}  # for each Eval with a result, the highest price that a Run estimated

    @property
    def is_spent(self) -> bool:
        return self.spent >= self.limit - _ROUNDING_DOLLARS

    def allows(self, estimate: PriceEstimate, kept_back: float = 0.0) -> bool:
        """Return whether one more Attempt may start beside those in flight, with some dollars kept for other Runs."""
        most = estimate.priced * _IN_FLIGHT_PER_PRICE or estimate.finished + 1
        if estimate.in_flight >= most:
            return False
        if estimate.eval_name not in self._dearest:  # one Run tries it first, and only a few such Evals at a time
            untried = [each.eval_name for each in self._active if each.eval_name not in self._dearest]
            if estimate.eval_name in untried or len(untried) > len(self._dearest):
                return False
        reserved = kept_back + sum(each.in_flight * self.price_of(each) for each in self._active)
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
        assumed, unanswered = estimate.unanswered_cost, usage.get("unanswered_calls", 0)
        estimate.add(usage)
        self.spent += (usage.get("cost_usd") or 0) + (estimate.unanswered_cost - assumed)
        self.unanswered_calls += unanswered
        self.unpriced_calls += usage.get("unpriced_calls", 0) + usage.get("untraced_calls", 0) - unanswered
        if estimate.finished:
            self._dearest[estimate.eval_name] = max(estimate.price, self._dearest.get(estimate.eval_name, 0))

    def new_warnings(self) -> list[str]:
        """Return the ways in which the spend is not exact, each only the first time that it applies."""
        counts = {_UNPRICED: self.unpriced_calls, _UNANSWERED: self.unanswered_calls}
        new = [warning for warning, count in counts.items() if count and warning not in self._warned]
        self._warned.update(new)
        return new

    def price_of(self, estimate: PriceEstimate) -> float:
        """Return an Attempt's likely price. Before its first result, a Run goes by the dearest that is known."""
        if estimate.finished:
            return estimate.price
        return self._dearest.get(estimate.eval_name, max(self._dearest.values(), default=0))
