"""What the runner and a scorer tell each other when the scorer compares outputs with another Experiment's."""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from evalstand.authoring.scoring import BoundScorer


class RivalScorer:
    """A scorer that may need the outputs of an Experiment, its rival. It finds them in `Scope.rivals`."""

    rival: str | None = None


class RivalOutput(NamedTuple):
    """A rival's output for one slot, as it was recorded, or why there is none.

    With "itself", the rival is the Experiment in progress. With "reversed", that Experiment is a rival too, and the
    two are compared in the other one's Run.
    """

    state: Literal["given", "missing", "itself", "reversed"]
    value: Any = None


def rivals_named(scorers: Iterable[BoundScorer]) -> list[str]:
    """Return the Experiments that some scorers compare with, in order."""
    functions: list[object] = [each.function for each in scorers]
    names = (each.rival for each in functions if isinstance(each, RivalScorer))
    return list(dict.fromkeys(filter(None, names)))
