"""Taking in what guests have seen and done, so that the client's Workspace knows it as if it had happened here."""

import os
import sys
from typing import Any

from evalstand.base.sources import ABSENT, Source, SourceKind
from evalstand.llm.relayed import StoreServer
from evalstand.record.schema import FinishedAttempt
from evalstand.record.values import unpack
from evalstand.runner.attempt import AttemptReport
from evalstand.runner.sources import SeenSource
from evalstand.runner.workspace import Workspace


class Hearing:
    """Applies the sources, warnings and results that workers send."""

    def __init__(self, workspace: Workspace) -> None:
        self.keeper = StoreServer(workspace.policy)
        self._workspace = workspace
        self._known = set(workspace.observer.seen)
        self._waits: dict[str, int] = {}  # how many calls wait, by lane
        self._differing: set[SourceKind] = set()

    def sources(self, rows: list[tuple[SourceKind, str, str | None, list[str] | None]]) -> None:
        workspace, observer = self._workspace, self._workspace.observer
        for kind, name, value, words in rows:
            source = Source(kind, workspace.project.relative(name) if os.path.isabs(name) else name)  # noqa: PTH117
            if (source, value) in self._known:
                continue
            self._known.add(SeenSource(source, value))
            if words is not None:
                observer.imports[source] = set(words)
            observer.seen.append(SeenSource(source, value))
            if value is not None and (source, None) not in self._known and value != observer.current(source):
                self._warn_of(source, value)

    def _warn_of(self, source: Source, value: str) -> None:
        """Of the first of each kind. The report names them all."""
        if source.kind in self._differing:
            return
        self._differing.add(source.kind)
        if source.kind == "package":
            ours = self._workspace.observer.current(source) or "none"
            warning = f"A worker has {source} {value}, and this machine has {ours}, so --resume will not carry from it."
        else:
            warning = (
                f"{source} is {'missing' if value == ABSENT else 'different'} on a worker, so the results count as "
                "stale. A file that is hidden, ignored by Git or outside the project is sent only if inputs= names it."
            )
        self._workspace.policy.warn(warning)

    def calls(self, lane: str, warnings: list[str], strays: list[float | None], waits: list[str]) -> None:
        policy = self._workspace.policy
        for warning in warnings:
            policy.warn(warning)
        policy.stray_calls.extend(strays)
        for number in range(self._waits.pop(lane, 0)):
            del policy.waiting[lane, number]
        policy.waiting.update({(lane, number): why for number, why in enumerate(waits)})
        self._waits[lane] = len(waits)

    def attempt(self, fields: list[Any]) -> AttemptReport:
        """A guest masks the secrets that it has. The client has others."""
        attempt, usage, fatal = fields
        done, packer = FinishedAttempt._make(attempt), self._workspace.packer
        for name, body in done.bodies.items():
            if packer.masker.finds_any(body):
                done.bodies[name] = packer.pack(unpack(body))
        if not self._workspace.request.capture and "log" in done.bodies:
            sys.stdout.write(unpack(done.bodies["log"])[-1])
        return AttemptReport(done, usage, fatal)
