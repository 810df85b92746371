"""Following an Attempt into code that knows nothing of evalstand: threads, providers' SDKs and OpenTelemetry.

Each patch is put in place once for the process, and does nothing outside an Attempt. A library is patched only when
the user's code has imported it, so that we never import it ourselves.

This package stands outside `llm` because every Batch imports it, and one that calls no model should not load `llm`.
"""

import sys
from collections.abc import Callable, Sequence
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any, TypeAlias

from evalstand.instruments.patches import (
    patch_http_client,
    patch_httpx,
    patch_otel_api,
    patch_otel_sdk,
    patch_threads,
)

# By the name of a module, the function that is given that module to patch.
_Patches: TypeAlias = dict[str, Callable[[Any], None]]


@cache
def install() -> None:
    """Patch threads and the libraries that are already imported, and have the others patched as they are imported."""
    patch_threads()
    unapplied: _Patches = {
        "httpx": patch_httpx,
        "httpx2": patch_httpx,
        "http.client": patch_http_client,
        "opentelemetry.trace": patch_otel_api,
        "opentelemetry.sdk.trace": patch_otel_sdk,
    }
    for name in unapplied.keys() & sys.modules.keys():
        patch = unapplied.pop(name)
        patch(sys.modules[name])
    sys.meta_path.insert(0, _PatchingFinder(unapplied))


class _PatchingFinder:
    """An import hook that applies a module's patch as soon as that module has been executed."""

    def __init__(self, unapplied: _Patches) -> None:
        self._unapplied = unapplied

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        """Find a module that has a patch as Python would, and wrap its loader. Leave any other to Python."""
        if name not in self._unapplied:
            return None
        spec = PathFinder.find_spec(name, path, target)
        if spec is None or getattr(spec.loader, "name", None) != name:  # a zip file's loader serves many modules
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_patch(module: ModuleType) -> None:
            execute(module)
            patch = self._unapplied.pop(name, None)
            if patch:
                patch(module)

        loader.exec_module = execute_and_patch
        return spec
