"""Replies in SQLite, which several processes may share."""

import json
import sqlite3

from evalstand.base.project import Project, shown
from evalstand.llm.faults import Fatal
from evalstand.llm.response import Reply

_BUSY_SECONDS = 30


class Cache:
    """One thread at a time may use it. The file is made by the first write."""

    def __init__(self, project: Project) -> None:
        self._project, self.path = project, project.cache / "replies.sqlite"
        self._connection: sqlite3.Connection | None = None

    def get(self, key: str) -> Reply | None:
        if self._connection is None and not self.path.exists():
            return None
        try:
            row = self._open().execute("SELECT reply FROM replies WHERE key = ?", (key,)).fetchone()
            return Reply(*json.loads(row[0])[: len(Reply._fields)]) if row else None
        except (sqlite3.Error, OSError, ValueError) as error:  # going on would pay for every call again, unasked
            raise Fatal(
                f"The cache {shown(self.path)} cannot be read: {error}. Remove it with `evalstand clean --cache`, "
                "or pass --no-cache."
            ) from None

    def put(self, replies: dict[str, Reply]) -> None:
        """In one commit."""
        rows = [(key, json.dumps(reply)) for key, reply in replies.items()]
        try:
            with self._open() as connection:
                connection.executemany("INSERT OR REPLACE INTO replies VALUES (?, ?)", rows)
        except sqlite3.Error as error:
            raise OSError(str(error)) from None

    def _open(self) -> sqlite3.Connection:
        if self._connection is None:
            from filelock import FileLock

            self._project.make_home()
            self.path.parent.mkdir(exist_ok=True)
            with FileLock(self.path.with_suffix(".lock")):  # SQLite does not wait its turn to change the journal mode
                made = sqlite3.connect(self.path, _BUSY_SECONDS, isolation_level="IMMEDIATE", check_same_thread=False)
                made.execute("PRAGMA journal_mode = WAL")
                made.execute("PRAGMA synchronous = NORMAL")
                made.execute("CREATE TABLE IF NOT EXISTS replies (key TEXT PRIMARY KEY, reply TEXT NOT NULL)")
            self._connection = made
        return self._connection

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None
