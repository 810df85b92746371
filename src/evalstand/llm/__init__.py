"""Model calls that are traced, priced, retried and cached. No provider's SDK is imported until one is needed.

A call passes through these modules, in this order:

    calling     the public functions
    request     checks the arguments, and finds the provider in `providers`
    call_node   gives the request its `keys`, and the call its node in the trace
    gateway     returns a reply from `stores`, joins an identical call that is `pending`, or starts a new one
    retries     sends it from the `background` thread, at the pace that `limits` allows, until it succeeds or must stop
    endpoints   gives it a client from `clients`, which posts it in one of the `formats`
    prices      counts the tokens and the cost of the reply

A request that an application makes by itself meets the same gateway. `app_request` recognises it, `intercepted` traces
it and asks the gateway, and `relaying` moves its bytes. `loopback` takes such requests from other processes.
"""

from evalstand.llm.calling import acall, acall_stream, call
from evalstand.llm.errors import LLMError
from evalstand.llm.response import LLMResponse

__all__ = ["LLMError", "LLMResponse", "acall", "acall_stream", "call"]
