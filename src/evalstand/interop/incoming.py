"""Add finished Runs to a Record, so that even `kill -9` leaves no part of one behind.

`import` and `pull` write their Runs into a staging folder, and then move each into the Record with one rename.
"""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from evalstand.base.project import Project
from evalstand.record.catalog import Catalog
from evalstand.record.locks import live_folder
from evalstand.record.stored import StoredRun, run_folder
from evalstand.record.writer import prepare_record, reseal


class IncomingRuns:
    """The staging folder: a second Record inside the first, and so on the file system that a rename needs."""

    def __init__(self, record: Path) -> None:
        self.folder = record / "incoming"
        self._record = record

    def run_folder(self, run_id: str) -> Path:
        """Return where a Run is written before it is admitted."""
        return run_folder(self.folder, run_id)

    def admit(self, run_id: str) -> None:
        """Move one sealed Run into the Record."""
        self.run_folder(run_id).rename(run_folder(self._record, run_id))

    def admit_batch(self, run_ids: Sequence[str]) -> None:
        """Move the Runs of one Batch into the Record, so that they all appear at one instant.

        The first goes in as cancelled, which hides its whole Batch until the others have followed.
        """
        reseal(self.run_folder(run_ids[0]), "cancelled")
        for run_id in run_ids:
            self.admit(run_id)
        reseal(run_folder(self._record, run_ids[0]), "completed")

    def withdraw_unfinished(self) -> None:
        """Take back the Runs that a killed import had moved in. The Run that hides the others goes last."""
        catalog = Catalog.read(self._record)
        unfinished = [run for run in catalog.sealed.values() if is_unfinished_import(catalog, run)]
        for run in sorted(unfinished, key=_is_first_of_batch):
            run.folder.rename(self.folder / run.id)


def _is_first_of_batch(run: StoredRun) -> bool:
    return run.id == run.header.siblings[0]


def is_unfinished_import(catalog: Catalog, run: StoredRun) -> bool:
    """Return whether a Run belongs to an import that is still moving its Runs in, or was killed while it did."""
    return run.header.kind == "import" and not catalog.is_published(run)


@contextmanager
def receiving(project: Project) -> Iterator[IncomingRuns]:
    """Give an empty staging folder, and remove it afterwards with whatever was not admitted.

    One command at a time has the folder, so that two never add the same Run.
    """
    if project.record.is_relative_to(project.home):
        project.make_home()
    prepare_record(project.record)
    incoming = IncomingRuns(project.record)
    with FileLock(live_folder(project.record) / "incoming.lock"):
        shutil.rmtree(incoming.folder, ignore_errors=True)  # a killed command may have left it
        (incoming.folder / "runs").mkdir(parents=True)
        try:
            (incoming.folder / ".gitignore").write_bytes(b"*\n")
            incoming.withdraw_unfinished()
            yield incoming
        finally:
            shutil.rmtree(incoming.folder, ignore_errors=True)
