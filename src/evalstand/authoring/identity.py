"""How an Experiment's agent and sandbox enter its identity, which decides whether earlier results still count.

Their settings go into the config hash. The code of any function among them does not: the runner fingerprints the
files that hold it.
"""

import inspect
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from evalstand.authoring.scoring import name_of


class BuiltIn:
    """An agent or a sandbox of ours, which can list everything that its results depend on.

    A subclass's name and its `settings()` are both hashed. Changing either makes users' recorded results stale.
    """

    def settings(self) -> list[Any]:
        """Return what results depend on: plain data with no secret in it, and the user's functions."""
        raise NotImplementedError

    def unmet_requirement(self, *, has_model: bool, has_sandbox: bool) -> str | None:
        """Return why it cannot work under such an Experiment, with the remedy, or None if it can."""
        return None


def describe_for_hash(value: Any) -> Any:
    """Return an agent, a sandbox or a list of them as plain data, with each function replaced by its name."""
    if isinstance(value, BuiltIn):
        return [type(value).__name__, describe_for_hash(value.settings())]
    if type(value) is list:
        return [describe_for_hash(item) for item in value]
    if inspect.isfunction(value):
        return f"{value.__module__}.{value.__qualname__}"
    return name_of(value) if callable(value) else value


def functions_in(value: Any) -> Iterator[Callable[..., Any]]:
    """Yield the user's functions in an agent, a sandbox or a list of them, such as the tools of `chat`."""
    if isinstance(value, BuiltIn):
        yield from functions_in(value.settings())
    elif isinstance(value, list):
        for item in value:
            yield from functions_in(item)
    elif callable(value):
        yield value


def is_imported(function: Any, into: Path) -> bool:
    """Return whether this is a top-level function of another module than the file `into`.

    Any other callable, such as a closure, a partial or an object, may hold values that were made in that file.
    """
    if not inspect.isfunction(function):
        return False
    module = sys.modules.get(function.__module__)
    is_top_level = module is not None and getattr(module, function.__qualname__, None) is function
    return is_top_level and getattr(module, "__file__", None) != str(into)
