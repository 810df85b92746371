"""Replies in a JSON Lines file for Git: appended as they come, and sorted at the end of the Batch."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from evalstand.base.errors import UsageError
from evalstand.base.project import Project, read_text, shown
from evalstand.llm.faults import Fatal
from evalstand.llm.response import Reply, is_completion


class Cassette:
    """One thread at a time may use it."""

    def __init__(self, path: Path, project: Project) -> None:
        self.path, self._project = path, project
        self._entries: dict[str, dict[str, Any]] | None = None
        self._has_grown = False

    def get(self, key: str, endpoint: str | None) -> Reply | None:
        """With no endpoint, a reply from any will do."""
        entry = self.entries().get(key)
        if entry is None or endpoint not in (None, entry.get("endpoint")):
            return None
        return Reply(entry["reply"], entry.get("latency_ms", 0), entry.get("listed_cost_usd"), entry.get("pieces"))

    def put(self, key: str, about: dict[str, Any], reply: Reply) -> None:
        entry = self._remember(key, about, reply)
        with self._locked():
            if self._has_grown:
                with self.path.open("ab") as file:
                    file.write(_line(entry))
            else:  # an editor may have left it in another encoding, or without its last line break
                self._rewrite(self._read() | {key: entry})
        self._has_grown = True

    def _remember(self, key: str, about: dict[str, Any], reply: Reply) -> dict[str, Any]:
        figures = {name: value for name, value in reply._asdict().items() if name != "body" and value is not None}
        entry = self.entries()[key] = about | {"key": key, "reply": reply.body} | figures
        return entry

    def entries(self) -> dict[str, dict[str, Any]]:
        if self._entries is None:
            self._entries = self._read()
        return self._entries

    def close(self) -> None:
        if self._has_grown:
            with self._locked():
                self._rewrite(self._read())  # with what other processes have added

    @contextmanager
    def _locked(self) -> Iterator[None]:
        from filelock import FileLock

        self._project.make_home()
        with FileLock(self._project.cache / "cassette.lock"):
            yield

    def _rewrite(self, entries: dict[str, dict[str, Any]]) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        partial = self.path.with_name(f".{self.path.name}.partial")
        partial.write_bytes(b"".join(sorted(map(_line, entries.values()))))
        partial.replace(self.path)

    def _read(self) -> dict[str, dict[str, Any]]:
        try:
            text = read_text(self.path) if self.path.exists() else ""
        except (UsageError, OSError) as error:
            raise Fatal(f"The cassette cannot be read: {error}") from None
        entries = {}
        for number, line in enumerate(text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1):
            if line.strip():
                entry = self._entry(line, number)
                entries[entry["key"]] = entry
        return entries

    def _entry(self, line: str, number: int) -> dict[str, Any]:
        try:
            entry = json.loads(line)
        except ValueError:
            entry = None
        if isinstance(entry, dict) and isinstance(entry.get("key"), str) and is_completion(entry.get("reply")):
            return entry
        is_conflict = line.startswith(("<<<<<<<", "=======", ">>>>>>>"))
        remedy = "Remove Git's conflict marks, and keep both sides" if is_conflict else "Mend that line or remove it"
        raise Fatal(f"{shown(self.path)} line {number} is not a recorded reply: {line[:40]!r}. {remedy}.")


def _line(entry: dict[str, Any]) -> bytes:
    return json.dumps(entry, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"
