"""Changing a library once the user's code has imported it, so that we never import it ourselves."""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any, TypeAlias

Hooks: TypeAlias = dict[str, Callable[[Any], None]]  # by module name; each is given its module


def after_imports(hooks: Hooks) -> None:
    for name in hooks.keys() & sys.modules.keys():
        hooks.pop(name)(sys.modules[name])
    sys.meta_path.insert(0, _Finder(hooks))


class _Finder:
    def __init__(self, hooks: Hooks) -> None:
        self._hooks = hooks

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name in self._hooks else None
        if spec is None or getattr(spec.loader, "name", None) != name:  # a zip file's loader serves many modules
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_hook(module: ModuleType) -> None:
            execute(module)
            if hook := self._hooks.pop(name, None):
                hook(module)

        loader.exec_module = execute_and_hook
        return spec
