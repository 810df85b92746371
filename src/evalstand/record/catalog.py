"""The Runs in a Record: which are published, cancelled, crashed or unreadable, and finding one by name."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from evalstand.base.errors import UsageError, choices
from evalstand.record import schema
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
        return [f"{why}. That Run is left out." for why in self.unreadable.values()] + self.incomplete_warnings()

    def incomplete_warnings(self) -> list[str]:
        return [
            f"{name} is incomplete, and is left out: {self._why_incomplete(name)}; `evalstand clean` removes it."
            for name in self.incomplete
        ]

    def _why_incomplete(self, name: str) -> str:
        from evalstand.record.locks import RunLock

        if RunLock(self.record, name).was_started_here():
            return "its writer stopped before sealing it. `evalstand run --resume` carries what it finished"
        return (
            f"its seal, {name}/{schema.SEAL}, is missing. It was not started here, so `evalstand run --resume` "
            "cannot carry from it"
        )

    def find(self, name: str, experiment: str | None = None) -> StoredRun:
        """A Run by its id, a unique prefix of it, `latest` or `previous`."""
        if name in ("latest", "previous"):
            return self._by_age(name, experiment)
        prefix = name if name.startswith("run-") else f"run-{name}"
        known = [*self.sealed, *self.incomplete, *self.running, *self.unreadable]
        found = [each for each in known if each.startswith(prefix)]
        if len(found) > 1:
            raise UsageError(f"{name!r} fits {len(found)} Runs, such as {', '.join(found[:4])}. Type more of the id.")
        if not found:
            if any(run.header.name == name for run in self.published):
                raise UsageError(f"{name!r} is an Experiment, not a Run. For its newest Run, type: latest -e {name!r}")
            raise UsageError(f"There is no Run {name!r}. {choices(prefix, self.sealed, 'Runs')}")
        if found[0] in self.running:
            raise UsageError(f"{found[0]} is still running. It opens once it has finished.")
        if found[0] not in self.sealed:
            raise UsageError(next(warning for warning in self.warnings() if warning.startswith(found[0])))
        return self.sealed[found[0]]

    def _by_age(self, word: str, experiment: str | None) -> StoredRun:
        runs = self.published
        if not runs:
            raise UsageError("No Run has completed yet. Start with: evalstand run")
        names = sorted({run.header.name for run in runs})
        if experiment is None:
            latest = sorted(run.header.name for run in runs if run.header.batch_id == runs[0].header.batch_id)
            if len(latest) > 1:
                raise UsageError(f"{word!r} could mean a Run of {', '.join(map(repr, latest))}. Choose one with -e.")
            experiment = latest[0]
        if experiment not in names:
            raise UsageError(f"No Run is of an Experiment {experiment!r}. {choices(experiment, names, 'Experiments')}")
        runs = [run for run in runs if run.header.name == experiment]
        runs = [run for run in runs if run.header.shard == runs[0].header.shard]  # no other has the same cases
        if word == "previous" and len(runs) < 2:
            shard = f" of shard {runs[0].header.shard}" * bool(runs[0].header.shard)
            raise UsageError(f"{experiment!r} has only one Run{shard}, {runs[0].id}, so there is no previous one.")
        return runs[word == "previous"]


def run_ids(record: Path) -> list[str]:
    runs = record / "runs"
    if not runs.is_dir():
        return []
    with os.scandir(runs) as entries:
        return [entry.name for entry in entries if _RUN_ID.fullmatch(entry.name) and entry.is_dir()]
