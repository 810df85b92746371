"""Score a ranked list of retrieved documents against the relevant ones, with trec_eval's definitions.

Each scorer gives a value and no verdict. Ids are compared as text, so 7 is "7". A document that is retrieved twice
takes up both places, and earns only at the first.
"""

import reprlib
from collections.abc import Callable, Iterable, Mapping
from math import fsum, isfinite, log2
from typing import Any, NamedTuple, TypeAlias, overload

from evalstand.authoring.scoring import Scorer
from evalstand.base import options
from evalstand.base.errors import UsageError
from evalstand.models import Case, Score
from evalstand.scorers.alternatives import items_of
from evalstand.scorers.json_field import parse_object
from evalstand.scorers.model_objects import unwrapped
from evalstand.scorers.reasons import listed, unusable_expected

__all__ = ["mrr", "ndcg_at", "precision_at", "recall_at"]

_ABSENT: Any = object()


class _Ranking(NamedTuple):
    """What a retrieval comes to."""

    gains: list[float]  # the grade of the document at each place that counts; 0 if it is not relevant
    grades: list[float]  # of all the relevant documents, highest first

    @property
    def hits(self) -> int:
        return sum(gain > 0 for gain in self.gains)


_Formula: TypeAlias = Callable[[_Ranking], float]


def recall_at(k: int, *, retrieved: str | None = None, relevant: str | None = None) -> Scorer:
    """Make a scorer of the share of the relevant documents that are among the first `k`.

    The output is the ranked list, or holds it under the key `retrieved`. The relevant documents are the expected
    value, or are in the case's metadata under the key `relevant`.
    """
    return _cut_off("recall_at", k, lambda ranking: ranking.hits / len(ranking.grades), retrieved, relevant)


def precision_at(k: int, *, retrieved: str | None = None, relevant: str | None = None) -> Scorer:
    """Make a scorer of the share of the first `k` places that hold a relevant document. An empty place holds none."""
    return _cut_off("precision_at", k, lambda ranking: ranking.hits / k, retrieved, relevant)


def ndcg_at(k: int, *, retrieved: str | None = None, relevant: str | None = None) -> Scorer:
    """Make a scorer of the discounted gain of the first `k` places, as a share of the best possible."""

    def share_of_best(ranking: _Ranking) -> float:
        return _discounted_gain(ranking.gains) / _discounted_gain(ranking.grades[:k])

    return _cut_off("ndcg_at", k, share_of_best, retrieved, relevant)


@overload
def mrr(output: Any, expected: Any) -> Score: ...
@overload
def mrr(*, retrieved: str | None = None, relevant: str | None = None) -> Scorer: ...
def mrr(
    output: Any = _ABSENT, expected: Any = None, *, retrieved: str | None = None, relevant: str | None = None
) -> Score | Scorer:
    """Give 1 / the place of the first relevant document. Given no output, this makes a scorer with those keys."""
    made = _RetrievalScorer("mrr", None, _reciprocal_rank, retrieved, relevant)
    return made if output is _ABSENT else made(output, expected)


def _reciprocal_rank(ranking: _Ranking) -> float:
    return next((1 / place for place, gain in enumerate(ranking.gains, 1) if gain), 0.0)


def _discounted_gain(gains: Iterable[float]) -> float:
    return fsum(gain / log2(place + 1) for place, gain in enumerate(gains, 1))


def _cut_off(family: str, k: int, formula: _Formula, retrieved: str | None, relevant: str | None) -> Scorer:
    k = options.whole_number(k, f"k of {family}")
    return _RetrievalScorer(f"{family}_{k}", k, formula, retrieved, relevant)


class _RetrievalScorer:
    """Finds the ranked list and the relevant documents, and applies one formula to them."""

    def __init__(
        self, name: str, k: int | None, formula: _Formula, retrieved: str | None, relevant: str | None
    ) -> None:
        for argument, key in (("retrieved", retrieved), ("relevant", relevant)):
            if not isinstance(key, str | None):
                raise UsageError(f"{argument}= of {name} must be a key, such as 'sources', not {reprlib.repr(key)}.")
        self.__name__ = name  # where a function has its name
        self._k = k
        self._formula = formula
        self._retrieved = retrieved
        self._relevant = relevant

    def __call__(self, output: Any, expected: Any, case: Case | None = None) -> Score:
        """Score one retrieval. A case to which nothing is relevant has no such figure, and is skipped."""
        name = self.__name__
        if self._relevant is not None:
            expected = case.metadata.get(self._relevant) if case else None
            if expected is None:
                return Score(name, error=f"The case's metadata has no {self._relevant!r}. List the relevant ids there.")
        grades = _grades_in(expected)
        if grades is None:
            needed = "a list of the relevant ids, or a dict of their grades"
            return unusable_expected(name, expected, needed, takes_list=True)
        if not grades:
            return Score.skip(name, "No document is relevant to this case.")
        ranked = self._ranked_ids(output)
        if ranked is None:
            where = "is not a list of ids. If it holds one, name its key with retrieved="
            if self._retrieved is not None:
                where = f"has no list of ids under {self._retrieved!r}"
            return Score(name, 0.0, metadata={"reason": f"The output {where}."})

        unfound = dict(grades)
        gains = [unfound.pop(document, 0.0) for document in ranked[: self._k]]
        value = self._formula(_Ranking(gains=gains, grades=sorted(grades.values(), reverse=True)))
        if not unfound or value >= 1:
            return Score(name, value)
        missed = listed([repr(each) for each in unfound])
        return Score(name, value, metadata={"reason": f"Not found: {missed}."})

    def _ranked_ids(self, output: Any) -> list[str] | None:
        """Return the ids in order, or None if the output does not give them."""
        found = unwrapped(output)
        if self._retrieved is not None:
            found = found.get(self._retrieved) if isinstance(found, dict) else None
        documents = None if isinstance(found, set | frozenset) else items_of(found)
        return None if documents is None else _ids_in(list(map(_without_score, documents)))


def _without_score(item: Any) -> Any:
    """Return the document of a `(document, score)` pair, as vector stores give. The list's order is still its rank."""
    is_pair = isinstance(item, tuple | list) and len(item) == 2 and not hasattr(item, "id")
    if not is_pair or not options.is_number(item[1]):
        return item
    is_ambiguous = isinstance(item[0], int) and isinstance(item[1], int)  # either may be the id
    return item if is_ambiguous else item[0]


def _grades_in(expected: Any) -> dict[str, float] | None:
    """Return the grade of each relevant document, which is 1 unless a dict gives it. None if that cannot be read."""
    if isinstance(expected, str) and expected.lstrip().startswith("{"):  # a table's cell, or an id in braces
        in_cell = parse_object(expected)
        if in_cell is not None:
            expected = in_cell
        elif ":" in expected:
            return None
    if isinstance(expected, Mapping):
        if not all(
            isinstance(grade, bool) or (options.is_number(grade) and isfinite(grade)) for grade in expected.values()
        ):
            return None
        return {str(document): float(grade) for document, grade in expected.items() if grade > 0}
    items = items_of(expected)
    ids = _ids_in([expected] if items is None else items)
    return None if ids is None else dict.fromkeys(ids, 1.0)


def _ids_in(documents: list[Any] | None) -> list[str] | None:
    """Return each document's id: itself if it is text or an integer, or else its `id`. None if one has neither."""
    if documents is None:
        return None
    ids = []
    for document in documents:
        found = document.get("id") if isinstance(document, Mapping) else getattr(document, "id", document)
        if not isinstance(found, str) and not hasattr(found, "__index__") and type(found).__name__ != "UUID":
            return None
        ids.append(str(found).strip())
    return ids if all(ids) else None
