"""Following an Attempt into code that knows nothing of evalstand: threads, providers' SDKs and OpenTelemetry.

Each patch is put in place once for the process, and does nothing outside a Batch. A library is patched only when
the user's code has imported it, so that we never import it ourselves.

This package stands outside `llm` because every Batch imports it, and one that calls no model should not load `llm`.
"""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any, TypeAlias

from evalstand.authoring.calls import CallPolicy
from evalstand.authoring.forked_calls import ForkedCalls
from evalstand.authoring.scope import Scope
from evalstand.instruments.http_hooks import patch_aiohttp, patch_http_client, patch_httpx, patch_requests, patch_urllib
from evalstand.instruments.patches import patch_otel_api, patch_otel_sdk, patch_threads

# By the name of a module, the function that is given that module to patch.
_Patches: TypeAlias = dict[str, Callable[[Any], None]]

# The providers' SDKs refuse to start without these. The value is too short to be masked as a secret.
_OFFLINE_KEYS = {"OPENAI_API_KEY": "offline", "ANTHROPIC_API_KEY": "offline"}


@contextmanager
def following(policy: CallPolicy) -> Iterator[None]:
    """Have the model calls of this process and of its children follow a Batch's policy during the block."""
    install()
    policy.model_env = _model_env
    CallPolicy.active = policy
    try:
        with _placeholder_keys() if policy.offline and policy.captures else nullcontext():
            yield
    finally:
        CallPolicy.active = None
        if policy.forked_calls:
            policy.forked_calls.close()


@contextmanager
def _placeholder_keys() -> Iterator[None]:
    """Set each provider's key that is missing or empty, during the block."""
    before = {name: os.environ.get(name) for name in _OFFLINE_KEYS if not os.environ.get(name)}
    os.environ.update({name: _OFFLINE_KEYS[name] for name in before})
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def _before_fork() -> None:
    """Give the child a way to report its model calls."""
    policy = CallPolicy.active
    if policy and policy.forked_calls is None:
        made = ForkedCalls()
        policy.forked_calls = policy.forked_calls or made  # another thread may have forked meanwhile
        if policy.forked_calls is not made:
            made.close()


def _model_env(scope: Scope) -> dict[str, str]:
    from evalstand.llm.sdks import import_untimed

    scope.start_clock()
    import_untimed("aiohttp.web")
    from evalstand.llm.loopback import model_env

    return model_env(scope)


@cache
def install() -> None:
    """Patch threads and the libraries that are already imported, and have the others patched as they are imported."""
    patch_threads()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_before_fork)
    unapplied: _Patches = {
        "httpx": patch_httpx,
        "httpx2": patch_httpx,
        "requests.adapters": patch_requests,
        "urllib.request": patch_urllib,
        "aiohttp.client_reqrep": patch_aiohttp,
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
