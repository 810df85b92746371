"""The user's figures that are not scores: a measure of each result, and a metric of all of an Eval's results."""

import inspect
import reprlib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias

from evalstand.authoring.scoring import bind_scorer, name_of
from evalstand.base import options
from evalstand.base.errors import UsageError, choices
from evalstand.base.gate_syntax import BUILT_IN_FIGURES
from evalstand.models import Case, Result

Measure: TypeAlias = Callable[[Result], Any]
OwnMetric: TypeAlias = Callable[[list[Result]], Any]

_BUILT_IN_METRICS = ("macro_f1", "precision", "recall")
_LARGEST = 1e100  # so that sums of squares stay finite


class DeclaredMetrics(NamedTuple):
    """What `metrics=` asks for."""

    built_in: tuple[str, ...]
    own: dict[str, OwnMetric]


def functions_by_name(given: Any, argument: str) -> dict[str, Callable[..., Any]]:
    """Check the dict that was given as `columns=` or `measures=`."""
    if not isinstance(given, Mapping) or not all(map(callable, given.values())):
        raise UsageError(
            f'{argument} must map names to functions of a Result, as in {{"words": lambda r: len(r.output.split())}}, '
            f"not {reprlib.repr(given)}."
        )
    return {options.text(name, f"Each name in {argument}"): function for name, function in given.items()}


def checked_measures(measures: Any) -> dict[str, Measure]:
    """Return each measure as a function of a Result, by name."""
    return {name: _of_result(function) for name, function in functions_by_name(measures, "measures").items()}


def _of_result(function: Callable[..., Any]) -> Measure:
    """Adapt a built-in like `len`, or a function whose first parameter is `output`, as a scorer's is."""
    if not inspect.isbuiltin(function) and _first_parameter(function) != "output":
        return function
    bound = bind_scorer(function)

    def measure(result: Result) -> Any:
        case = Case(result.case_id, result.input, result.expected, result.metadata)
        return bound((result.output, result.expected, case, None))

    return measure


def _first_parameter(function: Callable[..., Any]) -> str | None:
    try:
        return next(iter(inspect.signature(function).parameters), None)
    except ValueError:  # it publishes no signature
        return None


def checked_metrics(metrics: Any) -> DeclaredMetrics:
    """Sort a list of names and functions, or a dict of functions by name. A name that is repeated counts once."""
    if isinstance(metrics, Mapping) and all(map(callable, metrics.values())):
        return DeclaredMetrics((), {options.text(name, "The name of a metric"): each for name, each in metrics.items()})
    items = list(metrics) if isinstance(metrics, Iterable) and not isinstance(metrics, str) else [metrics]
    names = options.texts([item for item in items if not callable(item)], "Each of metrics")
    for name in names:
        if name not in _BUILT_IN_METRICS:
            raise UsageError(f"There is no metric {name!r}. {choices(name, _BUILT_IN_METRICS, 'metrics')}")
    own: dict[str, OwnMetric] = {}
    for function in filter(callable, items):
        name = name_of(function)
        if name == "<lambda>" or name in own:
            raise UsageError('Each metric needs a name of its own. Define it with def, or write metrics={"name": ...}.')
        own[name] = function
    return DeclaredMetrics(tuple(dict.fromkeys(names)), own)


def require_distinct(own_names: list[str], taken: Iterable[str]) -> None:
    """Refuse a measure or a metric whose name a gate or a table could take for another figure's."""
    counts = Counter([*own_names, *{*taken, *BUILT_IN_FIGURES}])
    for name in own_names:
        if counts[name] > 1:
            raise UsageError(f"The measure or metric {name!r} has the name of another figure or column. Rename it.")


def as_figure(answer: Any) -> float | None:
    """Return what a measure or a metric gave as a plain number, or None for no value. Raise at anything else."""
    if answer is None:
        return None
    if inspect.iscoroutine(answer):
        answer.close()  # or Python warns that it was never awaited
        raise UsageError("It is an async function. Write it with def.")
    if not hasattr(answer, "__float__") or not abs(float(answer)) < _LARGEST:
        raise UsageError(f"It returned {reprlib.repr(answer)}. Return a finite number, or None for no value.")
    return answer if type(answer) is int else float(answer)
