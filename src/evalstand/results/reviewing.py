"""Which results are put before people, in what order, and which of them have labels.

Cases are taken in the order of their hashes, which is as good as random and never changes. So the labelled start of
that order is a random sample, with nothing to remember of how it was drawn.
"""

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from evalstand.record.values import HASH_SIZE
from evalstand.results.attempts import result_of
from evalstand.results.documents import AttemptResult, ScorerFigures
from evalstand.results.facts import Facts
from evalstand.results.labels import case_key, label_key
from evalstand.results.pairs import Pair, pairs_of
from evalstand.results.sample import EvalSample

_SHOWN_TO_PEOPLE = ("case", "output", "scores", "evidence")  # the Attachments that are read
_ROWS_AT_ONCE = 200


@dataclass(frozen=True)
class ReviewedResult:
    """A result that can be labelled."""

    key: str
    result: AttemptResult
    experiment: str
    run_id: str
    row: int  # in the facts of its Eval

    @cached_property
    def pairs(self) -> dict[str, Pair]:
        """The pairs that it is in, by scorer."""
        return pairs_of(self.key, self.result)

    @property
    def keys(self) -> list[str]:
        """The keys of its own labels, and of those of its pairs."""
        return list(dict.fromkeys([self.key, *(pair.key for pair in self.pairs.values())]))

    def pair_for(self, scorer: str | None) -> Pair | None:
        return self.pairs.get(scorer) if scorer else None

    def key_for(self, scorer: str | None) -> str:
        """Return the key of the labels that answer a scorer's question."""
        pair = self.pair_for(scorer)
        return pair.key if pair else self.key


def _has_output(facts: Facts, row: int) -> bool:
    is_recorded = bool(facts.origin_run_id[row]) and facts.kind[row] != "retried"
    return is_recorded and facts.status[row] != "error" and "output" not in facts.damaged[row]


def sample_order(facts: Facts) -> Iterator[int]:
    """Yield the row of each case's first repeat, in the order of sampling. A crash is 0, and needs no label."""
    start_rows = dict(zip(reversed(facts.case), reversed(range(len(facts))), strict=True))
    for case in _by_hash(facts):
        row, first = start_rows.get(case, len(facts)), None
        while row < len(facts) and facts.case[row] == case:
            if facts.origin_run_id[row] and (first is None or facts.repeat[row] < facts.repeat[first]):
                first = row
            row += 1
        if first is not None and _has_output(facts, first):
            yield first


def _by_hash(facts: Facts) -> Iterator[int]:
    """Yield the cases in the order of their hashes. Those with one first byte are sorted when they are reached."""
    first_bytes = facts.case_hashes[::HASH_SIZE]
    for byte in sorted(set(first_bytes)):
        cases, case = [], -1
        while (case := first_bytes.find(byte, case + 1)) >= 0:
            cases.append(case)
        yield from sorted(cases, key=facts.case_hash)


def _results_at(sample: EvalSample, rows: Iterable[int]) -> Iterator[ReviewedResult]:
    experiment, waiting = sample.basis.run.header.name, iter(rows)
    while some := list(islice(waiting, _ROWS_AT_ONCE)):
        for row, slot in zip(some, sample.slots(some), strict=True):
            result = result_of(slot, sample.reader.slots.attachments(slot.attempt, _SHOWN_TO_PEOPLE))
            yield ReviewedResult(label_key(slot.case_hash, result), result, experiment, slot.run_id, row)


def results_with_keys(sample: EvalSample, keys: Iterable[str]) -> list[ReviewedResult]:
    """Return the results that have one of some keys. Only the outputs of those keys' cases are read."""
    wanted, facts = set(keys), sample.facts
    case_keys = {key.partition("-")[0] for key in wanted}
    cases = {case for case in range(len(facts.case_ids)) if case_key(facts.case_hash(case)) in case_keys}
    rows = [row for row, case in enumerate(facts.case) if case in cases and _has_output(facts, row)]
    return [each for each in _results_at(sample, rows) if not wanted.isdisjoint(each.keys)]


def review_queue(samples: Sequence[EvalSample], size: int | None, scorer: str | None = None) -> list[ReviewedResult]:
    """Return the distinct outputs to label: of the first `size` cases of each Sample, or with no size, all of them.

    The Experiments' outputs for one case come together, in an order that does not tell whose is whose. With `scorer`,
    they are only those that it gave a verdict on, or compared with another.
    """
    queue: dict[tuple[str, bool, str], ReviewedResult] = {}
    seen: set[tuple[str, str]] = set()
    for sample in samples:
        facts = sample.facts
        rows: Iterable[int] = sample_order(facts)
        later_repeats: set[int] = set()
        if not size:
            rows = list(rows)
            later_repeats = {row for row in range(len(facts)) if _has_output(facts, row)}.difference(rows)
            rows += sorted(later_repeats)
        results = (each for each in _results_at(sample, rows) if _is_judged(each, scorer))
        for each in islice(results, size):
            key = each.key_for(scorer)
            if (each.result["eval"], key) not in seen:
                seen.add((each.result["eval"], key))
                queue[each.result["eval"], each.row in later_repeats, key] = each
    return [queue[place] for place in sorted(queue)]


def _is_judged(reviewed: ReviewedResult, scorer: str | None) -> bool:
    return scorer is None or scorer in reviewed.pairs or verdict_of_scorer(reviewed.result, scorer) is not None


def can_be_checked(scorer: ScorerFigures) -> bool:
    """Return whether labels can be held against a scorer: it gave verdicts, or its judge chose between two outputs."""
    return scorer["judged"] > 0 or scorer.get("position_consistency") is not None


def verdict_of_scorer(result: AttemptResult, scorer: str) -> bool | None:
    return next((score["passed"] for score in result["scores"] if score["scorer_name"] == scorer), None)


def sampled_rows(order: list[int], labelled: Container[int]) -> list[int]:
    """Return the labelled start of the order of sampling."""
    count = next((position for position, row in enumerate(order) if row not in labelled), len(order))
    return order[:count]
