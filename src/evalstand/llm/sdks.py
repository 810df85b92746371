"""Importing the libraries that a call needs only once it misses the cache, without charging any task for the time."""

import sys
import time
from importlib import import_module
from typing import Any

from evalstand.authoring.call_clock import Wait
from evalstand.authoring.calls import CallPolicy


def import_untimed(name: str) -> Any:
    """Import a module, and note how long that takes, so that it is left out of each task's latency and timeout."""
    policy = CallPolicy.active
    if policy is None or name in sys.modules:
        return import_module(name)
    sdk_import = Wait(started=time.perf_counter())
    policy.sdk_imports.append(sdk_import)
    try:
        return import_module(name)
    finally:
        sdk_import.ended = time.perf_counter()
