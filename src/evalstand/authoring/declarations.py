"""`evaluate` and `experiment`: declare what to test, and under which conditions.

Both check their arguments at once, so that a mistake is reported at the line that made it. Neither runs anything.
The runner finds the declarations by importing eval files inside `collecting()`.
"""

import inspect
import reprlib
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from math import isfinite
from pathlib import Path
from traceback import walk_stack
from typing import Any, NamedTuple

from evalstand.authoring.copying import snapshot
from evalstand.authoring.fixtures import Fixtures, fixtures_of
from evalstand.authoring.measures import (
    Measure,
    OwnMetric,
    checked_measures,
    checked_metrics,
    functions_by_name,
    require_distinct,
)
from evalstand.authoring.scoring import BoundScorer, Scorer, bind_scorer, name_of
from evalstand.base import options
from evalstand.base.errors import UsageError
from evalstand.models import Case, Result

# Every plain function in these packages makes an agent or a sandbox, and is not one itself.
_FACTORY_PACKAGES = ("evalstand.agents.", "evalstand.sandboxes.")

_ContextManager = AbstractContextManager[Any] | AbstractAsyncContextManager[Any]


# Where a declaration was made


class Place(NamedTuple):
    """A line of the user's code."""

    file: Path
    line: int
    module: str

    @property
    def folder(self) -> Path:
        """The folder that relative paths start from: the file's own, or the current one in a notebook."""
        return self.file.parent if self.file.is_file() else Path.cwd()


def calling_place() -> Place:
    """Return the line that called our caller.

    This counts stack frames, so call it directly from the public function, not from a helper or a comprehension.
    """
    frame = sys._getframe(2)
    return Place(Path(frame.f_code.co_filename).absolute(), frame.f_lineno, frame.f_globals.get("__name__", ""))


def _file_being_imported() -> Path:
    """Return the innermost file whose top level is being executed."""
    codes = (frame.f_code for frame, _ in walk_stack(sys._getframe()))
    return Path(next((code.co_filename for code in codes if code.co_name == "<module>"), "")).resolve()


# Evals


@dataclass(frozen=True, eq=False)
class Eval:
    """What to test: the checked arguments of one call of `evaluate`."""

    name: str
    place: Place
    home: Path  # the file whose top level led to the call. It is not `place.file` when a helper made the call
    cases: Any  # an iterable of cases, or a function that gives one. The runner reads it
    task: Callable[..., Any]
    task_takes_ctx: bool
    scorers: tuple[BoundScorer, ...]
    repeat: int | None
    columns: dict[str, Callable[[Result], Any]]
    description: str | None
    fixtures: Fixtures
    metrics: tuple[str, ...]  # the built-in ones
    own_metrics: dict[str, OwnMetric]
    measures: dict[str, Measure]
    threshold: options.Thresholds | None
    gates: tuple[str, ...]
    inputs: tuple[str, ...]  # globs of files that the results depend on, besides those that are seen to be read
    env: tuple[str, ...]  # names of variables that the results depend on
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
    metrics: Sequence[str | OwnMetric] | Mapping[str, OwnMetric] = (),
    measures: Mapping[str, Callable[..., Any]] | None = None,
    threshold: float | Mapping[str, float] | None = None,
    gates: str | Sequence[str] = (),
    inputs: Sequence[str | Path] = (),
    env: Sequence[str] = (),
    version: str | int | None = None,
) -> Eval:
    """Declare an Eval: cases, the task that answers each, and the scorers that judge the answers. Nothing runs yet."""
    built_in_metrics, own_metrics = checked_metrics(metrics)
    declared = Eval(
        name=options.text(name, "The name of an eval"),
        place=calling_place(),
        home=_file_being_imported(),
        cases=_checked_cases(cases),
        task=task,
        task_takes_ctx=_task_takes_ctx(task),
        scorers=_bound_scorers(scorers),
        repeat=None if repeat is None else options.whole_number(repeat, "repeat"),
        columns=functions_by_name({} if columns is None else columns, "columns"),
        description=None if description is None else str(description),
        fixtures=fixtures_of(fixtures),
        metrics=built_in_metrics,
        own_metrics=own_metrics,
        measures=checked_measures({} if measures is None else measures),
        threshold=None if threshold is None else options.thresholds(threshold, "threshold"),
        gates=options.gates(gates, "Each of gates"),
        inputs=options.texts(inputs, "Each of inputs"),
        env=options.texts(env, "Each of env"),
        version=None if version is None else str(version),
    )
    scorer_names = [scorer.name for scorer in declared.scorers]
    require_distinct([*declared.measures, *own_metrics], [*scorer_names, *built_in_metrics, *declared.columns])
    _register(declared)
    return declared


def _checked_cases(cases: Any) -> Any:
    if isinstance(cases, str | Path):
        raise UsageError(f"cases is a path. To read that file, write cases=dataset({str(cases)!r}).")
    if isinstance(cases, Mapping) or not (callable(cases) or isinstance(cases, Iterable)):
        raise UsageError(f"cases must be a list of cases or a function that gives one, not {reprlib.repr(cases)}.")
    return cases


def _task_takes_ctx(task: Any) -> bool:
    """Return whether the task wants the Context. Raise if it cannot be called with a case's input."""
    if not callable(task):
        raise UsageError(f"task must be a function, not {reprlib.repr(task)}. Pass it without calling it.")
    try:
        signature = inspect.signature(task)
    except ValueError:  # a built-in that publishes no signature
        return False
    takes_ctx = "ctx" in list(signature.parameters)[1:]  # the first parameter gets the input, whatever its name
    keywords = {"ctx": None} if takes_ctx else {}
    try:
        signature.bind(None, **keywords)
    except TypeError:
        raise UsageError(
            f"Task {name_of(task)}{signature} cannot be called with one input. A task is given the case's input as "
            "one argument, never unpacked, and the Context if it has a second parameter named ctx."
        ) from None
    return takes_ctx


def _bound_scorers(scorers: Any) -> tuple[BoundScorer, ...]:
    if isinstance(scorers, str | Mapping) or not isinstance(scorers, Iterable):
        shown = name_of(scorers) if callable(scorers) else reprlib.repr(scorers)
        raise UsageError(f"scorers must be a list of functions, as in scorers=[exact], not {shown}.")
    return tuple(map(bind_scorer, scorers))


# Experiments


@dataclass(frozen=True, eq=False)
class Experiment:
    """The conditions to test under: the checked arguments of one call of `experiment`.

    With only a name and a place, it is the Experiment that an Eval runs under when none is declared for it.
    """

    name: str
    place: Place
    evals: tuple[str, ...] | None = None  # names or globs. None means every Eval
    agent: Callable[..., Any] | None = None
    model: str | None = None
    params: dict[str, Any] = field(default_factory=dict)
    repeat: int | None = None
    concurrency: int | None = None
    timeout: float | None = None  # seconds, for each task
    budget: float | None = None  # dollars
    sandbox: Callable[[Case], Any] | None = None
    setup: Any = None  # a context manager, or a function that gives one
    carry: bool = False
    threshold: options.Thresholds | None = None
    gates: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    description: str | None = None
    version: str | None = None


def experiment(
    *,
    name: str,
    evals: str | Sequence[str] | None = None,
    agent: Callable[..., Any] | None = None,
    model: str | None = None,
    params: Mapping[str, Any] | None = None,
    repeat: int | None = None,
    concurrency: int | None = None,
    timeout: float | None = None,
    budget: float | None = None,
    sandbox: Callable[[Case], _ContextManager] | None = None,
    setup: _ContextManager | Callable[[], _ContextManager] | None = None,
    carry: bool = False,
    threshold: float | Mapping[str, float] | None = None,
    gates: str | Sequence[str] = (),
    env: Sequence[str] = (),
    description: str | None = None,
    version: str | int | None = None,
) -> Experiment:
    """Declare an Experiment: some Evals (names or globs; all by default) under one set of conditions."""
    if params is not None and not isinstance(params, Mapping):
        raise UsageError(f"params must be a dict, not {reprlib.repr(params)}.")
    is_manager = isinstance(setup, AbstractContextManager | AbstractAsyncContextManager)
    if setup is not None and not callable(setup) and not is_manager:
        raise UsageError(f"setup must be a context manager, or a function that gives one, not {reprlib.repr(setup)}.")
    params = dict(params or {})
    _require_plain_data(params, "params")
    declared = Experiment(
        name=options.text(name, "The name of an experiment"),
        place=calling_place(),
        evals=None if evals is None else options.texts(evals, "Each of evals"),
        agent=_checked_callable(agent, "agent", parameters=("message", "conversation"), example="agents.chat()"),
        model=None if model is None else options.text(model, "model"),
        params=snapshot(params),
        repeat=None if repeat is None else options.whole_number(repeat, "repeat"),
        concurrency=None if concurrency is None else options.whole_number(concurrency, "concurrency"),
        timeout=None if timeout is None else options.seconds(timeout, "timeout"),
        budget=None if budget is None else options.dollars(budget, "budget"),
        sandbox=_checked_callable(sandbox, "sandbox", parameters=("case",), example="sandboxes.bubblewrap()"),
        setup=setup,
        carry=options.switch(carry, "carry"),
        threshold=None if threshold is None else options.thresholds(threshold, "threshold"),
        gates=options.gates(gates, "Each of gates"),
        env=options.texts(env, "Each of env"),
        description=None if description is None else str(description),
        version=None if version is None else str(version),
    )
    _register(declared)
    return declared


def _checked_callable(
    function: object, label: str, *, parameters: tuple[str, ...], example: str
) -> Callable[..., Any] | None:
    """Return the agent or the sandbox as it is, if it can be called with one argument for each of `parameters`."""
    if function is None:
        return None
    wanted = f"{label} must be a function of ({', '.join(parameters)}), such as {example} gives"
    if not callable(function):
        raise UsageError(f"{wanted}, not {reprlib.repr(function)}.")
    if inspect.isfunction(function) and function.__module__.startswith(_FACTORY_PACKAGES):
        raise UsageError(f"{function.__name__} makes the {label}, so call it: {label}={function.__name__}(...).")
    try:
        inspect.signature(function).bind(*parameters)
    except TypeError:
        raise UsageError(f"{wanted}, not {name_of(function)}{inspect.signature(function)}.") from None
    except ValueError:  # a built-in that publishes no signature
        pass
    return function


def _require_plain_data(value: Any, path: str, ancestors: tuple[int, ...] = ()) -> None:
    """Raise unless JSON could hold the value exactly. `ancestors` holds the ids of the containers around it."""
    if id(value) in ancestors:
        raise UsageError(f"{path} is a {type(value).__name__} that holds itself, but params must be plain data.")
    ancestors = (*ancestors, id(value))
    if type(value) is dict and all(type(key) is str for key in value):
        for key, item in value.items():
            _require_plain_data(item, f"{path}[{key!r}]", ancestors)
    elif type(value) in (list, tuple):
        for index, item in enumerate(value):
            _require_plain_data(item, f"{path}[{index}]", ancestors)
    elif not _is_plain_scalar(value):
        raise UsageError(
            f"{path} is {reprlib.repr(value)}, but params are recorded and compared, so they must be plain data: "
            "text, numbers, booleans, None, lists, and dicts with text keys. Pass a name, and look it up in the task."
        )


def _is_plain_scalar(value: Any) -> bool:
    if type(value) is float:
        return isfinite(value)
    return value is None or type(value) in (str, int, bool)


# Collecting declarations

_collectors: list[list[Eval | Experiment]] = []  # a stack, with one list for each `collecting()` that is open


@contextmanager
def collecting() -> Iterator[list[Eval | Experiment]]:
    """Yield a list that receives each Eval and Experiment declared inside the block."""
    _collectors.append([])
    try:
        yield _collectors[-1]
    finally:
        _collectors.pop()


def is_collecting() -> bool:
    """Return whether the runner is importing an eval file at this moment."""
    return bool(_collectors)


def _register(declaration: Eval | Experiment) -> None:
    if _collectors:
        _collectors[-1].append(declaration)
