"""`trace` and `record_call`: add your own steps and model calls to the trace of the Attempt in progress."""

from evalstand.authoring.spans import add_node, innermost, new_node, open_spans, other_parents  # noqa: F401 - FORWARD

# isort: split
from evalstand.authoring.spans import record_call, trace

__all__ = ["record_call", "trace"]
