"""`experiment`: declaring which Evals run, and under which conditions."""

import inspect
import reprlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from dataclasses import dataclass, field
from math import isfinite
from typing import Any

from evalstand.authoring.places import Place, calling_place
from evalstand.authoring.registry import declare
from evalstand.authoring.scope import snapshot
from evalstand.authoring.scoring import name_of
from evalstand.base import options
from evalstand.base.errors import UsageError
from evalstand.models import Case

_Manager = AbstractContextManager[Any] | AbstractAsyncContextManager[Any]


@dataclass(frozen=True, eq=False)
class Experiment:
    name: str
    place: Place
    evals: tuple[str, ...] | None = None
    agent: Callable[..., Any] | None = None
    model: str | None = None
    params: dict[str, Any] = field(default_factory=dict)
    repeat: int | None = None
    concurrency: int | None = None
    timeout: float | None = None
    budget: float | None = None
    sandbox: Callable[[Case], Any] | None = None
    setup: Any = None
    carry: bool = False
    threshold: options.Thresholds | None = None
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
    sandbox: Callable[[Case], _Manager] | None = None,
    setup: _Manager | Callable[[], _Manager] | None = None,
    carry: bool = False,
    threshold: float | Mapping[str, float] | None = None,
    env: Sequence[str] = (),
    description: str | None = None,
    version: str | int | None = None,
) -> Experiment:
    """Declare an Experiment: some Evals (names or globs; all by default) under one set of conditions."""
    if params is not None and not isinstance(params, Mapping):
        raise UsageError(f"params must be a dict, not {reprlib.repr(params)}.")
    if not (
        setup is None or callable(setup) or isinstance(setup, AbstractContextManager | AbstractAsyncContextManager)
    ):
        raise UsageError(f"setup must be a context manager, or a function that gives one, not {reprlib.repr(setup)}.")
    params = dict(params or {})
    _require_plain_data(params, "params")
    declared = Experiment(
        name=options.text(name, "The name of an experiment"),
        place=calling_place(),
        evals=None if evals is None else options.texts(evals, "Each of evals"),
        agent=_checked(agent, "agent", ("message", "conversation"), "agents.chat()"),
        model=None if model is None else options.text(model, "model"),
        params=snapshot(params),
        repeat=None if repeat is None else options.whole_number(repeat, "repeat"),
        concurrency=None if concurrency is None else options.whole_number(concurrency, "concurrency"),
        timeout=None if timeout is None else options.seconds(timeout, "timeout"),
        budget=None if budget is None else options.dollars(budget, "budget"),
        sandbox=_checked(sandbox, "sandbox", ("case",), "sandboxes.bubblewrap()"),
        setup=setup,
        carry=options.switch(carry, "carry"),
        threshold=None if threshold is None else options.thresholds(threshold, "threshold"),
        env=options.texts(env, "Each of env"),
        description=None if description is None else str(description),
        version=None if version is None else str(version),
    )
    declare(declared)
    return declared


def _checked(function: Any, label: str, given: tuple[str, ...], example: str) -> Any:
    if function is None:
        return None
    wanted = f"{label} must be a function of ({', '.join(given)}), such as {example} gives"
    if not callable(function):
        raise UsageError(f"{wanted}, not {reprlib.repr(function)}.")
    if inspect.isfunction(function) and function.__module__.startswith(("evalstand.agents.", "evalstand.sandboxes.")):
        raise UsageError(f"{function.__name__} makes the {label}, so call it: {label}={function.__name__}(...).")
    try:
        inspect.signature(function).bind(*given)
    except TypeError:
        raise UsageError(f"{wanted}, not {name_of(function)}{inspect.signature(function)}.") from None
    except ValueError:  # a built-in that publishes no signature
        pass
    return function


def _require_plain_data(value: Any, path: str, within: tuple[int, ...] = ()) -> None:
    if id(value) in within:
        raise UsageError(f"{path} is a {type(value).__name__} that holds itself, but params must be plain data.")
    within = (*within, id(value))
    if type(value) is dict and all(type(key) is str for key in value):
        for key, item in value.items():
            _require_plain_data(item, f"{path}[{key!r}]", within)
    elif type(value) in (list, tuple):
        for index, item in enumerate(value):
            _require_plain_data(item, f"{path}[{index}]", within)
    elif not (value is None or type(value) in (str, int, bool) or (type(value) is float and isfinite(value))):
        raise UsageError(
            f"{path} is {reprlib.repr(value)}, but params are recorded and compared, so they must be plain data: "
            "text, numbers, booleans, None, lists, and dicts with text keys. Pass a name, and look it up in the task."
        )
