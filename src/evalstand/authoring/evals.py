"""`evaluate`: declaring an Eval."""

import inspect
import reprlib
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from traceback import walk_stack
from typing import Any

from evalstand.authoring.fixtures import Fixtures, fixtures_of
from evalstand.authoring.places import Place, calling_place
from evalstand.authoring.registry import declare
from evalstand.authoring.scoring import BoundScorer, Scorer, bind_scorer, name_of
from evalstand.base import options
from evalstand.base.errors import UsageError, choices
from evalstand.models import Result

_METRICS = ("macro_f1", "precision", "recall")


@dataclass(frozen=True, eq=False)
class Eval:
    name: str
    place: Place
    home: Path  # the file whose top level led to the call. It differs from the place when a helper made the call
    cases: Any
    task: Callable[..., Any]
    task_takes_ctx: bool
    scorers: tuple[BoundScorer, ...]
    repeat: int | None
    columns: dict[str, Callable[[Result], Any]]
    description: str | None
    fixtures: Fixtures
    metrics: tuple[str, ...]
    threshold: options.Thresholds | None
    inputs: tuple[str, ...]
    env: tuple[str, ...]
    version: str | None


def evaluate(
    *,
    name: str,
    cases: Iterable[Any] | Callable[[], Any],
    task: Callable[..., Any],
    scorers: Sequence[Scorer] = (),
    repeat: int | None = None,
    columns: Mapping[str, Callable[[Result], Any]] | None = None,
    description: str | None = None,
    fixtures: Sequence[Any] | Mapping[str, Any] | Path = (),
    metrics: Sequence[str] = (),
    threshold: float | Mapping[str, float] | None = None,
    inputs: Sequence[str | Path] = (),
    env: Sequence[str] = (),
    version: str | int | None = None,
) -> Eval:
    """Declare an Eval: cases, the task that answers each, and the scorers that judge the answers. Nothing runs yet."""
    declared = Eval(
        name=options.text(name, "The name of an eval"),
        place=calling_place(),
        home=_file_being_imported(),
        cases=_checked_cases(cases),
        task=task,
        task_takes_ctx=_takes_ctx(task),
        scorers=_bound(scorers),
        repeat=None if repeat is None else options.whole_number(repeat, "repeat"),
        columns=_checked_columns({} if columns is None else columns),
        description=None if description is None else str(description),
        fixtures=fixtures_of(fixtures),
        metrics=_checked_metrics(metrics),
        threshold=None if threshold is None else options.thresholds(threshold, "threshold"),
        inputs=options.texts(inputs, "Each of inputs"),
        env=options.texts(env, "Each of env"),
        version=None if version is None else str(version),
    )
    declare(declared)
    return declared


def _file_being_imported() -> Path:
    codes = (frame.f_code for frame, _ in walk_stack(sys._getframe()))
    return Path(next((code.co_filename for code in codes if code.co_name == "<module>"), "")).resolve()


def _checked_cases(cases: Any) -> Any:
    if isinstance(cases, str | Path):
        raise UsageError(f"cases is a path. To read that file, write cases=dataset({str(cases)!r}).")
    if isinstance(cases, Mapping) or not (callable(cases) or isinstance(cases, Iterable)):
        raise UsageError(f"cases must be a list of cases or a function that gives one, not {reprlib.repr(cases)}.")
    return cases


def _takes_ctx(task: Any) -> bool:
    if not callable(task):
        raise UsageError(f"task must be a function, not {reprlib.repr(task)}. Pass it without calling it.")
    try:
        signature = inspect.signature(task)
    except ValueError:  # a built-in that publishes no signature
        return False
    takes_ctx = "ctx" in list(signature.parameters)[1:]
    try:
        signature.bind(None, **({"ctx": None} if takes_ctx else {}))
    except TypeError:
        raise UsageError(
            f"Task {name_of(task)}{signature} cannot be called with one input. A task is given the case's input as "
            "one argument, never unpacked, and the Context if it has a second parameter named ctx."
        ) from None
    return takes_ctx


def _bound(scorers: Any) -> tuple[BoundScorer, ...]:
    if isinstance(scorers, str | Mapping) or not isinstance(scorers, Iterable):
        shown = name_of(scorers) if callable(scorers) else reprlib.repr(scorers)
        raise UsageError(f"scorers must be a list of functions, as in scorers=[exact], not {shown}.")
    return tuple(map(bind_scorer, scorers))


def _checked_columns(columns: Any) -> dict[str, Callable[[Result], Any]]:
    if not isinstance(columns, Mapping) or not all(map(callable, columns.values())):
        raise UsageError(
            'columns must map titles to functions of a Result, as in {"words": lambda r: len(r.output.split())}, '
            f"not {reprlib.repr(columns)}."
        )
    return {options.text(title, "A column's title"): function for title, function in columns.items()}


def _checked_metrics(metrics: Any) -> tuple[str, ...]:
    names = options.texts(metrics, "Each of metrics")
    for name in set(names) - set(_METRICS):
        raise UsageError(f"There is no metric {name!r}. {choices(name, _METRICS, 'metrics')}")
    return tuple(dict.fromkeys(names))
