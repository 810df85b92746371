"""Classification metrics over outputs and expected labels, with seeded bootstrap intervals."""

import random
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import sqrt
from typing import Any, NamedTuple, TypeAlias

from evalstand.report.formatting import value_text
from evalstand.report.statistics import Z_95, percentile, wilson
from evalstand.results.json_data import jsonable

# One case: its expected label, and the label that each of its Attempts gave.
Labelled: TypeAlias = tuple[str, tuple[str, ...]]
_Pattern: TypeAlias = tuple[int, tuple[int, ...]]  # the same by class number; -1 is no class
_Weights: TypeAlias = Mapping[tuple[_Pattern, ...], float]  # of each kind of case, as each side answered it

_MEASURES = {"precision": "precision", "recall": "recall", "macro_f1": "f1"}
_DRAWS = 1000
_MOST_CLASSES = 500


class _Counts(NamedTuple):
    """Of one class, in cases."""

    right: float
    given: float
    wanted: float

    def score(self, measure: str) -> float:
        whole = self.given if measure == "precision" else self.wanted
        return self.right and self.right / ((self.given + self.wanted) / 2 if measure == "f1" else whole)


def label_of(value: Any) -> str:
    return value_text(jsonable(value, set()), indent=None).strip()


def metric_figures(names: Sequence[str], cases: Sequence[Labelled]) -> dict[str, Any]:
    """`metrics`, each the plain mean over the classes that are expected, and `by_class`."""
    classes = sorted({expected for expected, _ in cases})
    if not 0 < len(classes) <= _MOST_CLASSES:
        return {"metrics": {name: {"value": None, "interval": None} for name in names}, "by_class": {}}
    patterns: _Weights = Counter((pattern,) for pattern in _patterns(cases, classes))
    [point] = _counted(patterns, len(classes), 1)
    draws = [counts for [counts] in _bootstrap(patterns, len(classes), 1)]
    metrics = {}
    for name in names:
        value = _macro(name, point)
        bounds = _bounds([_macro(name, draw) for draw in draws], value, point, lowest=0.0)
        metrics[name] = {"value": round(value, 12), "interval": bounds}
    return {"metrics": metrics, "by_class": dict(zip(classes, map(_class_figures, point), strict=True))}


def metric_value(name: str, cases: Sequence[Labelled]) -> float:
    """One metric with no interval; 0 where there is none."""
    classes = sorted({expected for expected, _ in cases})
    if not 0 < len(classes) <= _MOST_CLASSES:
        return 0.0
    [point] = _counted(Counter((pattern,) for pattern in _patterns(cases, classes)), len(classes), 1)
    return round(_macro(name, point), 12)


def _class_figures(counts: _Counts) -> dict[str, Any]:
    """With Wilson's intervals: no resampling of a class's few cases, all of them right, shows what it could miss."""
    right, given, wanted = counts
    involved = given + wanted - right
    bounds = {
        "precision": wilson(right / given, given, Z_95) if given else (0.0, 1.0),
        "recall": wilson(right / wanted, wanted, Z_95),
        # F1 is a rising function of a rate: the share that is right, of the cases that were given or wanted.
        "f1": [2 * rate / (1 + rate) for rate in wilson(right / involved, involved, Z_95)],
    }
    return (
        {"cases": round(wanted)}
        | {measure: round(counts.score(measure), 12) for measure in bounds}
        | {f"{measure}_interval": [round(bound, 6) for bound in pair] for measure, pair in bounds.items()}
    )


def metric_differences(names: Sequence[str], first: Sequence[Labelled], second: Sequence[Labelled]) -> dict[str, Any]:
    """Second minus first, over the same cases in the same order, with both sides resampled together."""
    classes = sorted({expected for expected, _ in first})
    if not names or not 0 < len(classes) <= _MOST_CLASSES:
        return {}
    patterns: _Weights = Counter(zip(_patterns(first, classes), _patterns(second, classes), strict=True))
    point, draws, differences = _counted(patterns, len(classes), 2), list(_bootstrap(patterns, len(classes), 2)), {}
    for name in names:
        a, b = (_macro(name, side) for side in point)
        spread = [_macro(name, two) - _macro(name, one) for one, two in draws]
        differences[name] = {
            "a": round(a, 12),
            "b": round(b, 12),
            "delta": round(b - a, 12),
            "interval": _bounds(spread, b - a, point[0], lowest=-1.0),
        }
    return differences


def _patterns(cases: Iterable[Labelled], classes: list[str]) -> list[_Pattern]:
    number = {label: at for at, label in enumerate(classes)}
    return [(number[expected], tuple(sorted(number.get(each, -1) for each in given))) for expected, given in cases]


def _bootstrap(patterns: _Weights, classes: int, sides: int) -> Iterator[list[list[_Counts]]]:
    """The Bayesian bootstrap: cases that are alike are reweighted as one, so its cost does not grow with their number.

    One case's worth of weight goes to outcomes that were not seen, so that a perfect score still has an interval.
    """
    unseen: list[tuple[_Pattern, ...]] = []
    for at in range(classes):
        right, wrong = (at, (at,)), (at, ((at + 1) % classes if classes > 1 else -1,))
        unseen += [(right,), (wrong,)] if sides == 1 else [(right, wrong), (wrong, right)]
    shapes = sorted((dict(patterns) | {each: patterns.get(each, 0) + 1 / len(unseen) for each in unseen}).items())
    gamma = random.Random(0).gammavariate
    for _ in range(_DRAWS):
        yield _counted({pattern: gamma(shape, 1.0) for pattern, shape in shapes}, classes, sides)


def _counted(weights: _Weights, classes: int, sides: int) -> list[list[_Counts]]:
    counted = []
    for side in range(sides):
        right, given, wanted = [0.0] * classes, [0.0] * (classes + 1), [0.0] * classes  # the last given is no class
        for patterns, weight in weights.items():
            expected, labels = patterns[side]
            wanted[expected] += weight
            share = weight / len(labels)
            for label in labels:
                given[label] += share
                if label == expected:
                    right[label] += share
        counted.append(list(map(_Counts, right, given, wanted)))
    return counted


def _macro(name: str, classes: list[_Counts]) -> float:
    measure = _MEASURES[name]
    return sum([each.score(measure) for each in classes]) / len(classes)


def _bounds(draws: list[float], value: float, classes: list[_Counts], *, lowest: float) -> list[float]:
    """As far either way as the further end of the draws' middle 95% lies from the value, and wider for small classes.

    Plain percentiles fail when classes are small: the draws are biased as the value already is, and a class of n
    cases shows only (n - 1) / (n + 1) of its variance. One case shows none, and is taken as two.
    """
    sizes = [max(each.wanted, 2) for each in classes]
    widening = sqrt(sum(1 / n for n in sizes) / sum((n - 1) / (n + 1) / n for n in sizes))
    draws.sort()
    half = widening * max(value - percentile(draws, 0.025), percentile(draws, 0.975) - value)
    return [round(max(lowest, value - half), 6), round(min(1.0, value + half), 6)]
