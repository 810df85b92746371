"""Adding finished Runs to a Record, so that even `kill -9` leaves no part of one behind."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from evalstand.base.project import Project
from evalstand.record.catalog import Catalog
from evalstand.record.locks import live_folder
from evalstand.record.stored import StoredRun
from evalstand.record.writer import prepare_record, reseal


class Incoming:
    """A second Record inside the first, and so on its file system, from which Runs move by rename."""

    def __init__(self, record: Path) -> None:
        self.folder = record / "incoming"
        self._record = record

    def run_folder(self, run_id: str) -> Path:
        return self.folder / "runs" / run_id

    def admit(self, run_id: str) -> None:
        self.run_folder(run_id).rename(self._record / "runs" / run_id)

    def admit_batch(self, run_ids: Sequence[str]) -> None:
        """All at one instant: the first goes in as cancelled, which hides its Batch until the others have followed."""
        reseal(self.run_folder(run_ids[0]), "cancelled")
        for run_id in run_ids:
            self.admit(run_id)
        reseal(self._record / "runs" / run_ids[0], "completed")

    def withdraw_unfinished(self) -> None:
        """Take back what a killed import had moved in. The Run that hides the others goes last."""
        catalog = Catalog.read(self._record)
        unfinished = [run for run in catalog.sealed.values() if is_unfinished_import(catalog, run)]
        for run in sorted(unfinished, key=lambda run: run.id == run.header.siblings[0]):
            run.folder.rename(self.folder / run.id)


def is_unfinished_import(catalog: Catalog, run: StoredRun) -> bool:
    return run.header.kind == "import" and not catalog.is_published(run)


@contextmanager
def receiving(project: Project) -> Iterator[Incoming]:
    """One command at a time has it, so that two never add the same Run."""
    if project.record.is_relative_to(project.home):
        project.make_home()
    prepare_record(project.record)
    incoming = Incoming(project.record)
    with FileLock(live_folder(project.record) / "incoming.lock"):
        shutil.rmtree(incoming.folder, ignore_errors=True)
        (incoming.folder / "runs").mkdir(parents=True)
        try:
            (incoming.folder / ".gitignore").write_bytes(b"*\n")
            incoming.withdraw_unfinished()
            yield incoming
        finally:
            shutil.rmtree(incoming.folder, ignore_errors=True)
