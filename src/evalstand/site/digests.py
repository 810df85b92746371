"""Digests of files, remembered by size and times so that a build need not read what has not changed."""

import json
import os
from contextlib import suppress
from pathlib import Path

from evalstand.base.sources import ABSENT, file_digest


class Digests:
    """Kept apart from the site, whose bytes depend on content alone. Losing it costs only time."""

    def __init__(self, store: Path) -> None:
        self._store = store
        self._changed = False
        self._seen: set[str] = set()
        self._known: dict[str, list[str]] = {}
        with suppress(OSError, ValueError, TypeError):
            self._known = dict(json.loads(store.read_bytes()))

    def of(self, path: str) -> str:
        try:
            stamp = _stamp(path)
            self._seen.add(path)
            if (known := self._known.get(path)) and known[0] == stamp:
                return known[1]
            self._known[path] = [stamp, file_digest(path)]
        except OSError:
            return ABSENT
        self._changed = True
        return self._known[path][1]

    def remember(self, path: str, digest: str) -> None:
        self._known[path], self._changed = [_stamp(path), digest], True

    def save(self) -> None:
        if not self._changed:
            return
        living = {path: known for path, known in self._known.items() if path in self._seen or os.access(path, os.F_OK)}
        with suppress(OSError):
            self._store.parent.mkdir(parents=True, exist_ok=True)
            partial = self._store.with_suffix(f".{os.getpid()}")
            partial.write_text(json.dumps(living), encoding="ascii")
            partial.replace(self._store)


def _stamp(path: str) -> str:
    status = os.stat(path)  # noqa: PTH116 - called for every file of the Record and the site
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
