"""Keeping what a task or scorer prints with its Attempt."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from evalstand.authoring.scope import current_scope


class _Routed:
    """Stands for a standard stream. It is in place before eval files load, so their logging handlers hold it too."""

    def __init__(self, stream: TextIO, *, echo: bool) -> None:
        self._stream, self._echo = stream, echo

    def write(self, text: str) -> int:
        scope = current_scope.get()
        if scope is None or not isinstance(text, str):
            return self._stream.write(text)
        scope.log.append(text)
        if self._echo:
            self._stream.write(text)
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)

    def isatty(self) -> bool:
        return (self._echo or current_scope.get() is None) and self._stream.isatty()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def capturing(*, echo: bool) -> Iterator[None]:
    streams = sys.stdout, sys.stderr
    sys.stdout, sys.stderr = (_Routed(stream, echo=echo) for stream in streams)
    try:
        yield
    finally:
        sys.stdout, sys.stderr = streams
