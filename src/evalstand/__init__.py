"""Evals for systems built on language models.

Each name is imported on first use. Every command passes through this module, and so does pytest in every project
that has evalstand installed.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evalstand import agents, llm, report, sandboxes, scorers
    from evalstand.app.python import arun, run
    from evalstand.authoring.context import Context
    from evalstand.authoring.datasets import dataset
    from evalstand.authoring.declarations import evaluate, experiment
    from evalstand.authoring.scoring import scorer
    from evalstand.base.version import __version__ as __version__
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

_SUBPACKAGES = {"agents", "llm", "report", "sandboxes", "scorers"}
# The module that defines each other name.
_HOMES = {
    "__version__": "base.version",
    "Case": "models",
    "Context": "authoring.context",
    "Result": "models",
    "Score": "models",
    "Trace": "models",
    "arun": "app.python",
    "dataset": "authoring.datasets",
    "evaluate": "authoring.declarations",
    "experiment": "authoring.declarations",
    "run": "app.python",
    "scorer": "authoring.scoring",
    "trace": "tracing",
}


def __getattr__(name: str) -> Any:
    """Import a public name, and keep it so that the next use finds it directly."""
    if name in _SUBPACKAGES:
        return import_module(f"evalstand.{name}")
    if name in _HOMES:
        value = getattr(import_module(f"evalstand.{_HOMES[name]}"), name)
        globals()[name] = value
        return value
    raise AttributeError(f"module 'evalstand' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
