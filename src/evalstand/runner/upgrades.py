"""Whether a result that another version of evalstand scored still holds. An upgrade costs only what it changed."""

from collections.abc import Sequence

from evalstand.authoring.blocking import is_async
from evalstand.authoring.copying import snapshot
from evalstand.authoring.scoring import BoundScorer, as_scores, is_built_in
from evalstand.models import Case
from evalstand.record.payloads import Payloads


def scores_still_hold(scorers: Sequence[BoundScorer], case: Case, stored: Payloads) -> bool:
    """Return whether each of our scorers gives a stored output the score that it was given.

    The user's own scorers are sources, so they are known to be the same. A judge would cost money to ask, so its
    score is not taken to hold.
    """
    recorded = [(score.name.partition("#")[0], score.value, score.passed) for score in stored.get("scores", ())]
    for scorer in scorers:
        if not is_built_in(scorer.function):
            continue
        if is_async(scorer.function) or scorer.takes_ctx:
            return False
        try:
            scores = as_scores(scorer.name, scorer((stored.get("output"), snapshot(case.expected), case, None)))
        except Exception:  # it will break in the Attempt too, where that is recorded
            return False
        for score in scores:
            if (score.scorer_name, score.value, score.passed) not in recorded:
                return False
            recorded.remove((score.scorer_name, score.value, score.passed))
    return True
