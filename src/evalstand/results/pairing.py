"""Which cases of two sides are the same case, and which were edited, added or removed."""

from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress, count
from operator import eq, not_
from struct import iter_unpack
from typing import TypeAlias

from evalstand.models import is_generated_id
from evalstand.record.values import HASH_SIZE
from evalstand.results.facts import Facts

CaseKey: TypeAlias = tuple[bytes, str | int]


def case_keys(facts: Facts) -> Iterable[tuple[CaseKey, int]]:
    """Return what pairs each case, with the case's number.

    That is its content and its id. A generated id is a position, which a new row would shift, so such a case has its
    place among the equal ones instead.
    """
    contents = [content for (content,) in iter_unpack(f"{HASH_SIZE}s", facts.case_hashes)]
    if given_ids := _given_ids(facts):
        return zip(zip(contents, given_ids, strict=True), count())
    keys: list[tuple[CaseKey, int]] = []
    seen: Counter[bytes] = Counter()
    for case, (content, case_id) in enumerate(zip(contents, facts.case_ids, strict=True)):
        if case_id is not None and is_generated_id(case_id):
            seen[content] += 1
            keys.append(((content, seen[content]), case))
        elif case_id is not None:
            keys.append(((content, case_id), case))
    return keys


def _given_ids(facts: Facts) -> list[str] | None:
    """Return the cases' ids, unless any is lost or generated."""
    ids = list(filter(None, facts.case_ids))
    return ids if len(ids) == len(facts.case_ids) and not any(map(is_generated_id, ids)) else None


@dataclass(frozen=True)
class Pairing:
    """The numbers of the paired cases on each side, in B's order, and the ids of the rest."""

    in_a: Sequence[int]
    in_b: Sequence[int]
    edited: list[str] = field(default_factory=list)
    only_a: list[str] = field(default_factory=list)
    only_b: list[str] = field(default_factory=list)

    def __iter__(self) -> Iterator[tuple[int, int]]:
        return zip(self.in_a, self.in_b, strict=True)


def pair_cases(a: Facts, b: Facts) -> Pairing:
    """Pair the cases that are the same on both sides. An id that is left over on both was edited."""
    if a.case_hashes == b.case_hashes and a.case_ids == b.case_ids and None not in a.case_ids:
        return Pairing(range(len(a.case_ids)), range(len(b.case_ids)))
    if a.case_ids == b.case_ids and (ids := _given_ids(a)):  # as after an edit of some rows
        is_same = bytes(map(eq, *(iter_unpack(f"{HASH_SIZE}s", side.case_hashes) for side in (a, b))))
        same = list(compress(count(), is_same))
        return Pairing(same, same, edited=list(compress(ids, map(not_, is_same))))
    unpaired = dict(case_keys(a))
    in_a, in_b, left_in_b = array("I"), array("I"), []
    for key, case in case_keys(b):
        partner = unpaired.pop(key, None)
        if partner is not None:
            in_a.append(partner)
            in_b.append(case)
        else:
            left_in_b.append(str(b.case_ids[case]))
    left_in_a = [str(a.case_ids[case]) for case in unpaired.values()]
    edited = set(left_in_a).intersection(left_in_b)
    return Pairing(
        in_a,
        in_b,
        edited=[case_id for case_id in left_in_b if case_id in edited],
        only_a=[case_id for case_id in left_in_a if case_id not in edited],
        only_b=[case_id for case_id in left_in_b if case_id not in edited],
    )
