"""A quick dataclass compares, hashes and prints as an ordinary one does."""

from dataclasses import dataclass, field, replace

import pytest

from evalstand.base.classes import quick_dataclass


def behaviour(decorator):
    @decorator
    class Pair:
        left: int
        right: object = None
        hidden: int = field(default=0, compare=False, repr=False)

    class Other(Pair):
        pass

    one = Pair(1, "a")
    others = (one, Pair(1, "a", hidden=5), replace(one, right="b"), Other(1, "a"), (1, "a"))
    return repr(one), [one == other for other in others], Pair.__hash__ and len(set(others))


@pytest.mark.parametrize("options", [{}, {"frozen": True}, {"frozen": True, "eq": False}, {"slots": True}])
def test_it_behaves_like_a_dataclass(options):
    assert behaviour(quick_dataclass(**options)) == behaviour(dataclass(**options))
