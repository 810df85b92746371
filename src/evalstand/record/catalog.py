"""The Runs in a Record: which are published, cancelled, running, incomplete or unreadable, and finding one by name.

The Record has no index, so a Catalog is made by reading each Run's header and seal. It shows one moment.
"""

from collections.abc import Sequence
from dataclasses import field
from pathlib import Path
from typing import TYPE_CHECKING

from evalstand.base.classes import quick_dataclass
from evalstand.base.errors import UsageError
from evalstand.record import schema
from evalstand.record.names import RELATIVE_NAMES, RunListing, experiments_meant, resolve_run
from evalstand.record.stored import StoredRun, UnreadableRun, is_sealed, run_folder, run_ids

if TYPE_CHECKING:
    from evalstand.record.locks import RunLock


@quick_dataclass()
class Catalog:
    """Every Run of a Record, by its state. A sealed Run is published unless its Batch was cancelled."""

    record: Path
    sealed: dict[str, StoredRun] = field(default_factory=dict)  # by id, newest first
    cancelled_batches: set[str] = field(default_factory=set)
    incomplete: list[str] = field(default_factory=list)  # no seal, and no living writer
    running: list[str] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)  # why, by id

    @classmethod
    def read(cls, record: Path, only: list[str] | None = None) -> "Catalog":
        """Read the header and the seal of every Run, or of `only` those with the given ids."""
        catalog = cls(record)
        runs = []
        for run_id in sorted(run_ids(record) if only is None else only):
            run = catalog._open(run_id)
            if run is not None:
                runs.append(run)
        runs = catalog._settle_half_sealed_batches(runs)
        runs.sort(key=_newest_first)
        for run in runs:
            catalog.sealed[run.id] = run
            if run.seal and run.seal.status != "completed":
                catalog.cancelled_batches.add(run.header.batch_id)
        return catalog

    def _open(self, run_id: str) -> StoredRun | None:
        """Open a sealed Run. List any other as running, incomplete or unreadable, and return None."""
        folder = run_folder(self.record, run_id)
        if not is_sealed(folder):
            if self._lock(run_id).is_held():
                self.running.append(run_id)
                return None
            if not is_sealed(folder):  # its writer may have sealed it and let go since the first look
                self.incomplete.append(run_id)
                return None
        try:
            return StoredRun.open(folder)
        except UnreadableRun as error:
            self.unreadable[run_id] = str(error)
            return None

    def _settle_half_sealed_batches(self, runs: list[StoredRun]) -> list[StoredRun]:
        """Return those of the sealed Runs whose Batch has ended.

        A Batch is sealed Run by Run. Until its last seal it counts as running, or as cancelled if its writer has died.
        """
        running = set(self.running)
        crashed = {run_id for run_id in self.incomplete if self._lock(run_id).was_started_here()}
        ended = []
        for run in runs:
            if crashed.intersection(run.header.siblings):
                self.cancelled_batches.add(run.header.batch_id)
            if running.intersection(run.header.siblings):
                self.running.append(run.id)
            else:
                ended.append(run)
        return ended

    def _lock(self, run_id: str) -> "RunLock":
        from evalstand.record.locks import RunLock  # slow to import, and needed only for a Run with no seal

        return RunLock(self.record, run_id)

    def is_published(self, run: StoredRun) -> bool:
        """Return whether a sealed Run counts. One Run that was cancelled hides its whole Batch."""
        return run.header.batch_id not in self.cancelled_batches

    @property
    def published(self) -> list[StoredRun]:
        """The Runs that history and reports show, newest first."""
        return [run for run in self.sealed.values() if self.is_published(run)]

    def warnings(self) -> list[str]:
        """Return a sentence for each Run that is left out because it is unreadable or incomplete."""
        return [*map(self._unreadable_warning, self.unreadable), *self.incomplete_warnings()]

    def incomplete_warnings(self) -> list[str]:
        """Return the warnings about incomplete Runs alone, for a caller that reports the unreadable ones itself."""
        return [*map(self._incomplete_warning, self.incomplete)]

    def _unreadable_warning(self, run_id: str) -> str:
        return f"{self.unreadable[run_id]}. That Run is left out."

    def _incomplete_warning(self, run_id: str) -> str:
        """Say why a Run has no seal, and what can be done with it."""
        if self._lock(run_id).was_started_here():
            why = "it was killed or it crashed. `evalstand run --resume` carries what it finished"
        else:
            why = (
                f"its last file, {run_id}/{schema.SEAL}, is missing. It was not started here, so "
                "`evalstand run --resume` cannot carry from it"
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


def _newest_first(run: StoredRun) -> tuple[float, str, int]:
    """Return a sort key that also keeps a Batch's Runs together, in their own order."""
    return -run.header.started_at, run.header.batch_id, run.header.siblings.index(run.id)
