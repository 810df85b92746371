"""The figures of a scorer that compares two outputs: which is better, and how far order and length swayed its judge."""

from collections.abc import Iterable

from evalstand.results.documents import OptionalScorerFields, PairedVerdict, Share, ShownFigure
from evalstand.results.facts import PairFact
from evalstand.results.statistics import rounded

_OPPOSITE = {"A": "B", "B": "A", "tie": "tie"}


def preference_figures(pairs: Iterable[PairFact], win_rate: ShownFigure) -> OptionalScorerFields:
    """Return what some pairs add to their scorer's figures. Those of two equal outputs were put to no judge."""
    every = list(pairs)
    judged = [pair for pair in every if pair.choices]
    consistent = _share(_OPPOSITE.get(pair.choices[0]) == pair.choices[-1] for pair in judged)
    # For each verdict that chose one of two outputs of different lengths, whether it chose the longer.
    chose_longer = (
        (choice == own_letter) == pair.is_longer
        for pair in judged
        for choice, own_letter in zip(pair.choices, "AB", strict=False)
        if choice != "tie" and pair.is_longer is not None
    )
    rivals = {pair.rival for pair in every}
    return {
        "against": rivals.pop() if len(rivals) == 1 else None,
        "verdict": _verdict(win_rate),
        "position_consistency": consistent["rate"],
        "first_won": _share(choice == "A" for pair in judged for choice in pair.choices if choice != "tie"),
        "longer_won": _share(chose_longer),
    }


def _verdict(win_rate: ShownFigure) -> PairedVerdict | None:
    """Hold the interval against one half. It is no test of results whose number depended on how they came out."""
    if win_rate["interval"] is None or win_rate.get("stopped_early"):
        return None
    low, high = win_rate["interval"]
    if low > 0.5:
        return "better"
    return "worse" if high < 0.5 else "inconclusive"


def _share(outcomes: Iterable[bool]) -> Share:
    every = list(outcomes)
    return {"rate": rounded(sum(every) / len(every)) if every else None, "count": sum(every), "of": len(every)}
