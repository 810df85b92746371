"""Model calls that are traced, priced, retried and cached. No provider's SDK is imported until one is needed.

A call passes through these modules, in this order:

    calling     the public functions, and the call's node in the trace
    request     checks the arguments, finds the provider in `providers`, and makes the cache key
    session     returns a reply from `stores`, joins an identical call in flight, or starts a new one
    retries     sends it from the `background` thread, at the pace that `limits` allows, until it succeeds or must stop
    endpoints   lends it a client from `clients`, which speaks the provider's format
    prices      counts the tokens and the cost of the reply
"""

from evalstand.llm.calling import acall, acall_stream, call
from evalstand.llm.errors import LLMError
from evalstand.llm.response import LLMResponse

__all__ = ["LLMError", "LLMResponse", "acall", "acall_stream", "call"]
