"""Evals for systems built on language models. Each name is imported on first use, to keep start-up short."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from evalstand.base.version import __version__ as __version__

if TYPE_CHECKING:
    from evalstand import agents, llm, report, sandboxes, scorers
    from evalstand.app.python import arun, run
    from evalstand.authoring.context import Context
    from evalstand.authoring.datasets import dataset
    from evalstand.authoring.evals import evaluate
    from evalstand.authoring.experiments import experiment
    from evalstand.authoring.scoring import scorer
    from evalstand.models import Case, Result, Score, Trace
    from evalstand.tracing import trace

__all__ = [
    "Case",
    "Context",
    "Result",
    "Score",
    "Trace",
    "agents",
    "arun",
    "dataset",
    "evaluate",
    "experiment",
    "llm",
    "report",
    "run",
    "sandboxes",
    "scorer",
    "scorers",
    "trace",
]

_MODULES = {"agents", "llm", "report", "sandboxes", "scorers"}
_HOMES = {
    "Case": "models",
    "Context": "authoring.context",
    "Result": "models",
    "Score": "models",
    "Trace": "models",
    "arun": "app.python",
    "dataset": "authoring.datasets",
    "evaluate": "authoring.evals",
    "experiment": "authoring.experiments",
    "run": "app.python",
    "scorer": "authoring.scoring",
    "trace": "tracing",
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"evalstand.{name}")
    if name in _HOMES:
        value = globals()[name] = getattr(import_module(f"evalstand.{_HOMES[name]}"), name)
        return value
    raise AttributeError(f"module 'evalstand' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
