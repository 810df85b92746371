"""Following an Attempt into code that knows nothing of evalstand: threads, providers' SDKs and OpenTelemetry.

Each instrument is put in place once for the process, and does nothing outside an Attempt.
"""

from functools import cache

from evalstand.llm.instruments import direct, otel_hooks, threads
from evalstand.llm.instruments.imports import after_imports


@cache
def install() -> None:
    threads.install()
    after_imports(direct.HOOKS | otel_hooks.HOOKS)
