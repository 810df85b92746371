"""What a worker's process has seen besides its Attempts, so that the client knows it as if it had happened there."""

import os
import sys
from dataclasses import dataclass, field
from pathlib import Path

from evalstand.base.sources import ABSENT, Source, SourceKind
from evalstand.record.values import unpack
from evalstand.runner.attempt import AttemptReport
from evalstand.runner.sources import SeenSource
from evalstand.runner.workspace import Workspace


@dataclass(frozen=True)
class News:
    """What is new in a process since its last News."""

    sources: list[SeenSource] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    stray_calls: list[float | None] = field(default_factory=list)  # the price of each call outside any Attempt
    waiting: list[str] = field(default_factory=list)  # why each model call that is waiting now does so


class NewsCollector:
    """Gathers the News in a worker's process."""

    def __init__(self, workspace: Workspace, folder: Path) -> None:
        """`folder` holds the files that the client sent."""
        self._workspace = workspace
        self._folder = folder
        self._waiting: list[str] = []

    def take(self) -> News | None:
        """Return the News, or None if there is none."""
        policy = self._workspace.policy
        sources, warnings = self._workspace.observer.news(), policy.new_warnings()
        waiting = list(policy.waiting.copy().values())
        stray_calls = policy.take_stray_calls()
        if not (sources or warnings or stray_calls or waiting != self._waiting):
            return None
        self._waiting = waiting
        return News(
            sources=[seen._replace(source=self._for_client(seen.source)) for seen in sources],
            warnings=[self._workspace.packer.masker.text(warning) for warning in warnings],
            stray_calls=stray_calls,
            waiting=waiting,
        )

    def _for_client(self, source: Source) -> Source:
        """Give a file that was not sent its full path, since the client's root is not at the same distance from it."""
        path = Path(os.path.normpath(self._workspace.project.root / source.name))
        is_outside = source.name.startswith("..") and not path.is_relative_to(self._folder)
        return source._replace(name=str(path)) if is_outside else source


class NewsReader:
    """Applies each process's News to the client's Workspace."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._waiting_counts: dict[str, int] = {}  # by process
        self._warned_kinds: set[SourceKind] = set()
        self._has_copies = not isinstance(workspace.request.cluster, int)  # local workers use the client's own files

    def read(self, process: str, news: News) -> None:
        observer, policy = self._workspace.observer, self._workspace.policy
        for seen in observer.merge(seen._replace(source=self._from_root(seen.source)) for seen in news.sources):
            if seen.fingerprint is not None and self._has_copies:
                self._warn_if_different(seen.source, seen.fingerprint)
        for warning in news.warnings:
            policy.warn(warning)
        policy.stray_calls.extend(news.stray_calls)
        for number in range(self._waiting_counts.get(process, 0)):
            del policy.waiting[process, number]
        policy.waiting.update({(process, number): why for number, why in enumerate(news.waiting)})
        self._waiting_counts[process] = len(news.waiting)

    def forget_waiting(self) -> None:
        """Stop showing why calls wait, since some were in a process that has died."""
        for process in self._waiting_counts:
            self.read(process, News())

    def _from_root(self, source: Source) -> Source:
        is_full = Path(source.name).is_absolute()
        return source._replace(name=self._workspace.project.relative(source.name)) if is_full else source

    def _warn_if_different(self, source: Source, theirs: str) -> None:
        """Warn of the first source of each kind that differs on a worker. The report names them all."""
        observer = self._workspace.observer
        if source.kind in self._warned_kinds or theirs == (ours := observer.current(source)):
            return
        if any(seen.source == source and seen.fingerprint is None for seen in observer.seen):
            return  # the Batch wrote it
        self._warned_kinds.add(source.kind)
        if source.kind == "package":
            warning = f"A worker has {source} {theirs}, and this machine has {ours or 'none'}, so --resume will not "
            self._workspace.policy.warn(f"{warning}carry from it.")
        else:
            self._workspace.policy.warn(
                f"{source} is {'missing' if theirs == ABSENT else 'different'} on a worker, so the results count as "
                "stale. A file that is hidden, ignored by Git or outside the project is sent only if inputs= names it."
            )

    def masked_again(self, report: AttemptReport) -> AttemptReport:
        """Mask the secrets that only the client knows. Under `-s`, also show what the Attempt printed."""
        bodies, packer = report.attempt.bodies, self._workspace.packer
        for name, body in bodies.items():
            if packer.masker.finds_any(body):
                bodies[name] = packer.pack(unpack(body))
        if self._workspace.request.echo and "log" in bodies:
            sys.stdout.write(unpack(bodies["log"])[-1])
        return report
