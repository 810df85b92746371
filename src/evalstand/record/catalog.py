"""The Runs in a Record: which are published, cancelled, crashed or unreadable, and finding one by name."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from evalstand.base.errors import UsageError
from evalstand.record import schema
from evalstand.record.names import RELATIVE_NAMES, RunListing, experiments_meant, resolve_run
from evalstand.record.stored import StoredRun, UnreadableRun

_RUN_ID = re.compile(r"run-[0-9a-f]{12}")


@dataclass
class Catalog:
    record: Path
    sealed: dict[str, StoredRun] = field(default_factory=dict)  # newest first
    cancelled_batches: set[str] = field(default_factory=set)
    incomplete: list[str] = field(default_factory=list)  # no seal, and no living writer
    running: list[str] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)  # why, by id

    @classmethod
    def read(cls, record: Path, only: list[str] | None = None) -> "Catalog":
        """Read every header and seal, or those of the given Runs."""
        catalog, runs = cls(record), []
        for name in sorted(run_ids(record) if only is None else only):
            folder = record / "runs" / name
            if not (folder / schema.SEAL).exists():
                from evalstand.record.locks import RunLock

                if RunLock(record, name).is_held():
                    catalog.running.append(name)
                    continue
                if not (folder / schema.SEAL).exists():  # it may have been sealed since the first look
                    catalog.incomplete.append(name)
                    continue
            try:
                runs.append(StoredRun.open(folder))
            except UnreadableRun as error:
                catalog.unreadable[name] = str(error)
        runs = catalog._without_half_sealed(runs)
        runs.sort(key=lambda run: (-run.header.started_at, run.header.batch_id, run.header.siblings.index(run.id)))
        catalog.sealed = {run.id: run for run in runs}
        catalog.cancelled_batches |= {
            run.header.batch_id for run in runs if run.seal and run.seal.status != "completed"
        }
        return catalog

    def _without_half_sealed(self, runs: list[StoredRun]) -> list[StoredRun]:
        """A Batch is sealed Run by Run. Until its last seal it is running, or cancelled if its writer has died."""
        if not self.running and not self.incomplete:
            return runs
        from evalstand.record.locks import RunLock

        running = set(self.running)
        crashed = {name for name in self.incomplete if RunLock(self.record, name).was_started_here()}
        self.cancelled_batches |= {run.header.batch_id for run in runs if crashed.intersection(run.header.siblings)}
        self.running += [run.id for run in runs if running.intersection(run.header.siblings)]
        return [run for run in runs if running.isdisjoint(run.header.siblings)]

    def is_published(self, run: StoredRun) -> bool:
        return run.header.batch_id not in self.cancelled_batches

    @property
    def published(self) -> list[StoredRun]:
        """Newest first."""
        return [run for run in self.sealed.values() if self.is_published(run)]

    def warnings(self) -> list[str]:
        """Return a sentence for each Run that is left out because it is unreadable or incomplete."""
        return [*map(self._unreadable_warning, self.unreadable), *self.incomplete_warnings()]

    def incomplete_warnings(self) -> list[str]:
        return [*map(self._incomplete_warning, self.incomplete)]

    def _unreadable_warning(self, run_id: str) -> str:
        return f"{self.unreadable[run_id]}. That Run is left out."

    def _incomplete_warning(self, run_id: str) -> str:
        """Say why a Run has no seal, and what can be done with it."""
        from evalstand.record.locks import RunLock

        if RunLock(self.record, run_id).was_started_here():
            why = "its writer stopped before sealing it. `evalstand run --resume` carries what it finished"
        else:
            why = (
                f"its seal, {run_id}/{schema.SEAL}, is missing. It was not started here, so `evalstand run --resume` "
                "cannot carry from it"
            )
        return f"{run_id} is incomplete, and is left out: {why}; `evalstand clean` removes it."

    def find(self, name: str, experiment: str | None = None) -> StoredRun:
        """Return the sealed Run that an id, a prefix of one, `latest` or `previous` means. See `resolve_run`."""
        ids = [*self.sealed, *self.incomplete, *self.running, *self.unreadable]
        run_id = resolve_run(name, experiment, self._listings(), ids, suggestions=self.sealed)
        if run_id in self.running:
            raise UsageError(f"{run_id} is still running. It opens once it has finished.")
        if run_id in self.unreadable:
            raise UsageError(self._unreadable_warning(run_id))
        if run_id not in self.sealed:
            raise UsageError(self._incomplete_warning(run_id))
        return self.sealed[run_id]

    def find_all(self, name: str, patterns: Sequence[str]) -> list[StoredRun]:
        """Return the Runs that a name means under `-e` patterns: one for each Experiment that they fit."""
        if not patterns or name not in RELATIVE_NAMES:
            return [self.find(name)]
        listings = self._listings()
        runs = [self.find(name, each) for pattern in patterns for each in experiments_meant(pattern, listings)]
        return list(dict.fromkeys(runs))

    def _listings(self) -> list[RunListing]:
        headers = [run.header for run in self.published]
        return [
            RunListing(id=each.id, experiment=each.name, batch_id=each.batch_id, shard=each.shard) for each in headers
        ]


def run_ids(record: Path) -> list[str]:
    runs = record / "runs"
    if not runs.is_dir():
        return []
    with os.scandir(runs) as entries:
        return [entry.name for entry in entries if _RUN_ID.fullmatch(entry.name) and entry.is_dir()]
