"""What the client and a guest say to each other: lists in msgpack, each starting with its kind.

To a guest                                From a guest
order, fields of an Order                 ready | refused, why
variables, {name: value or None}          sources, [[kind, name, fingerprint, imported words]]
begin, the index of a Run                 attempt, the fields of an AttemptReport
slots, [slot], requests a minute          calls, warnings, stray calls' prices, reasons for waiting
end | interrupt                           ended, the fields of an ExecutionReport, whether calls are in flight
answer, number, reply, fault              cache_get, number, key
close, seconds for calls in flight        cache_put | cassette_put, replies as JSON
"""

from typing import Any

import msgpack


def packed(*message: Any) -> bytes:
    data: bytes = msgpack.packb(message, unicode_errors="surrogatepass")
    return data


def unpacker() -> Any:
    """Feed it bytes as they come, and iterate over the whole messages."""
    return msgpack.Unpacker(unicode_errors="surrogatepass", max_buffer_size=0)
