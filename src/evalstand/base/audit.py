"""Pass Python's audit events, such as the opening of a file, to whoever subscribes to them.

Python cannot remove an audit hook, and calls each one for every event in every thread. So the process gets one hook,
when the first listener subscribes, and listeners come and go behind it.
"""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, TypeAlias

# A listener gets the event's name and arguments, in the thread that raised it, before the operation happens. If it
# raises, the operation fails with that exception and later listeners are not called. Its own work raises events too.
AuditListener: TypeAlias = Callable[[str, tuple[Any, ...]], None]

# By event, in the order of subscription. The hook takes no lock, so a tuple is replaced and never changed.
_listeners: dict[str, tuple[AuditListener, ...]] = {}
_lock = threading.Lock()
_is_hooked = False


def subscribe(events: Iterable[str], listener: AuditListener) -> None:
    """Call `listener` for each of these events from now on."""
    global _is_hooked
    with _lock:
        if not _is_hooked:
            sys.addaudithook(_hook)
            _is_hooked = True
        for event in events:
            _listeners[event] = (*_listeners.get(event, ()), listener)


def unsubscribe(listener: AuditListener) -> None:
    """Stop calling `listener`, for all of its events."""
    with _lock:
        for event, listeners in list(_listeners.items()):
            _listeners[event] = tuple(other for other in listeners if other != listener)


@contextmanager
def listening(events: Iterable[str], listener: AuditListener) -> Iterator[None]:
    """Call `listener` for each of these events that any thread raises during the block."""
    subscribe(events, listener)
    try:
        yield
    finally:
        unsubscribe(listener)


def event_origin() -> FrameType | None:
    """Return the frame that raised the event being handled, however deep in a listener this is called."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if frame.f_code is _hook.__code__:
            return frame.f_back
        frame = frame.f_back
    return None


def _hook(event: str, arguments: tuple[Any, ...]) -> None:
    # This is hot: even `id()` raises an event. One that nobody has subscribed to costs a single look-up.
    if event in _listeners:
        for listener in _listeners[event]:
            listener(event, arguments)
