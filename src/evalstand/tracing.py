"""`trace` and `record_call`: add your own steps and model calls to the trace of the Attempt in progress."""

# isort: split
from evalstand.authoring.spans import record_call, trace

__all__ = ["record_call", "trace"]
