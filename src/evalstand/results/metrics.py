"""Classification metrics over outputs and expected values, with seeded bootstrap intervals."""

import random
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import sqrt
from typing import Literal, NamedTuple, TypeAlias, TypedDict

from evalstand.results.documents import ClassFigures, Interval, MetricDifference
from evalstand.results.statistics import Z_95, percentile, rounded, wilson

_ClassMeasure: TypeAlias = Literal["precision", "recall", "f1"]
_CLASS_MEASURES: dict[str, _ClassMeasure] = {"precision": "precision", "recall": "recall", "macro_f1": "f1"}
_DRAWS = 1000
_MOST_CLASSES = 500
_NO_CLASS = -1

# A case by class numbers: the expected one, and the one that each of its Attempts gave.
_Answers: TypeAlias = tuple[int, tuple[int, ...]]
# The weight of each kind of case. A kind has the answers of one side, or of the two sides of a comparison.
_Weights: TypeAlias = Mapping[tuple[_Answers, ...], float]


class ClassifiedCase(NamedTuple):
    """A case's expected class, and the answer that each of its Attempts gave."""

    expected: str
    given: tuple[str, ...]


class MetricEstimate(TypedDict):
    """A metric with its 95% interval. Both are None when there is no class, or there are too many."""

    value: float | None
    interval: Interval | None


class Classification(TypedDict):
    """The metrics of some cases, and the figures of each class that they are the mean of."""

    metrics: dict[str, MetricEstimate]
    by_class: dict[str, ClassFigures]


class _ClassCounts(NamedTuple):
    """How many cases were rightly given one class, were given it at all, and should have been."""

    right: float
    given: float
    wanted: float

    def score(self, measure: _ClassMeasure) -> float:
        if not self.right:
            return self.right
        if measure == "precision":
            return self.right / self.given
        if measure == "recall":
            return self.right / self.wanted
        return self.right / ((self.given + self.wanted) / 2)


def metric_figures(names: Sequence[str], cases: Sequence[ClassifiedCase]) -> Classification:
    """Return each named metric, as the plain mean over the classes that are expected."""
    classes = _classes_of(cases)
    if not classes:
        return {"metrics": {name: {"value": None, "interval": None} for name in names}, "by_class": {}}
    weights = _weights_of(classes, cases)
    [counts] = _count_classes(weights, len(classes), sides=1)
    draws = [drawn for [drawn] in _bootstrap(weights, len(classes), sides=1)]
    metrics: dict[str, MetricEstimate] = {}
    for name in names:
        value = _macro(name, counts)
        interval = _interval([_macro(name, drawn) for drawn in draws], value, counts, lowest=0.0)
        metrics[name] = {"value": rounded(value), "interval": interval}
    return {"metrics": metrics, "by_class": dict(zip(classes, map(_class_figures, counts), strict=True))}


def metric_differences(
    names: Sequence[str], a: Sequence[ClassifiedCase], b: Sequence[ClassifiedCase]
) -> dict[str, MetricDifference]:
    """Return B minus A for each metric. The sides have the same cases in the same order, and are resampled together."""
    classes = _classes_of(a)
    if not names or not classes:
        return {}
    weights = _weights_of(classes, a, b)
    a_counts, b_counts = _count_classes(weights, len(classes), sides=2)
    draws = list(_bootstrap(weights, len(classes), sides=2))
    differences: dict[str, MetricDifference] = {}
    for name in names:
        a_value, b_value = _macro(name, a_counts), _macro(name, b_counts)
        drawn = [_macro(name, b_drawn) - _macro(name, a_drawn) for a_drawn, b_drawn in draws]
        differences[name] = {
            "a": rounded(a_value),
            "b": rounded(b_value),
            "delta": rounded(b_value - a_value),
            "interval": _interval(drawn, b_value - a_value, a_counts, lowest=-1.0),
        }
    return differences


def _classes_of(cases: Iterable[ClassifiedCase]) -> list[str]:
    """Return the expected values, or none if there are so many that they are free text."""
    classes = sorted({expected for expected, _ in cases})
    return classes if len(classes) <= _MOST_CLASSES else []


def _weights_of(classes: list[str], *sides: Iterable[ClassifiedCase]) -> _Weights:
    """Count the cases of each kind."""
    numbers = {label: number for number, label in enumerate(classes)}

    def answers_of(cases: Iterable[ClassifiedCase]) -> Iterator[_Answers]:
        for expected, given in cases:
            yield numbers[expected], tuple(sorted(numbers.get(label, _NO_CLASS) for label in given))

    return Counter(zip(*map(answers_of, sides), strict=True))


def _count_classes(weights: _Weights, class_count: int, sides: int) -> list[list[_ClassCounts]]:
    """Return the counts of each class on each side. A case's repeats share its weight."""
    counted = []
    for side in range(sides):
        right = [0.0] * class_count
        wanted = [0.0] * class_count
        given = [0.0] * (class_count + 1)  # the last entry takes what is no class
        for kind, weight in weights.items():
            expected, labels = kind[side]
            wanted[expected] += weight
            share = weight / len(labels)
            for label in labels:
                given[label] += share
                if label == expected:
                    right[label] += share
        counted.append(list(map(_ClassCounts, right, given, wanted)))
    return counted


def _macro(name: str, classes: list[_ClassCounts]) -> float:
    measure = _CLASS_MEASURES[name]
    return sum([counts.score(measure) for counts in classes]) / len(classes)


def _class_figures(counts: _ClassCounts) -> ClassFigures:
    """Return a class's figures with Wilson's intervals.

    The bootstrap will not do here: no resampling of a class's few cases, all of them right, shows what it could miss.
    """
    precision = wilson(counts.right / counts.given, counts.given, Z_95) if counts.given else (0.0, 1.0)
    recall = wilson(counts.right / counts.wanted, counts.wanted, Z_95)
    # F1 is a rising function of a rate: the share that is right, of the cases that were given or wanted.
    involved = counts.given + counts.wanted - counts.right
    f1 = [2 * rate / (1 + rate) for rate in wilson(counts.right / involved, involved, Z_95)]
    return {
        "cases": round(counts.wanted),
        "precision": rounded(counts.score("precision")),
        "recall": rounded(counts.score("recall")),
        "f1": rounded(counts.score("f1")),
        "precision_interval": [round(bound, 6) for bound in precision],
        "recall_interval": [round(bound, 6) for bound in recall],
        "f1_interval": [round(bound, 6) for bound in f1],
    }


def _bootstrap(weights: _Weights, class_count: int, sides: int) -> Iterator[list[list[_ClassCounts]]]:
    """Yield the counts of each draw of the Bayesian bootstrap.

    Cases of one kind are reweighted as one, so the cost does not grow with their number. One case's worth of weight
    goes to outcomes that were not seen, so that a perfect score still has an interval.
    """
    unseen: list[tuple[_Answers, ...]] = []
    for number in range(class_count):
        other = (number + 1) % class_count if class_count > 1 else _NO_CLASS
        right, wrong = (number, (number,)), (number, (other,))
        if sides == 1:
            unseen += [(right,), (wrong,)]
        else:
            unseen += [(right, wrong), (wrong, right)]
    shapes = dict(weights) | {kind: weights.get(kind, 0) + 1 / len(unseen) for kind in unseen}
    ordered = sorted(shapes.items())  # so that the draws do not depend on the order of the cases
    gamma = random.Random(0).gammavariate
    for _ in range(_DRAWS):
        yield _count_classes({kind: gamma(shape, 1.0) for kind, shape in ordered}, class_count, sides)


def _interval(draws: list[float], value: float, classes: list[_ClassCounts], *, lowest: float) -> Interval:
    """Return an interval that reaches as far either way as the further end of the draws' middle 95%.

    Plain percentiles fail when classes are small: the draws are biased as the value already is, and a class of n
    cases shows only (n - 1) / (n + 1) of its variance. So it is widened. One case shows none, and is taken as two.
    """
    sizes = [max(counts.wanted, 2) for counts in classes]
    widening = sqrt(sum(1 / n for n in sizes) / sum((n - 1) / (n + 1) / n for n in sizes))
    draws.sort()
    half = widening * max(value - percentile(draws, 0.025), percentile(draws, 0.975) - value)
    return [round(max(lowest, value - half), 6), round(min(1.0, value + half), 6)]
