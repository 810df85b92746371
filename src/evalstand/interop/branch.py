"""The Record on a Git branch of its own.

The branch only ever gains whole Runs, each in a folder that no other Run has. So a push that loses a race has nothing
to merge: it adds its Runs to the winner's commit, and tries again. Nothing is ever forced.
"""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from evalstand.base.errors import UsageError
from evalstand.base.git import FILE, Entry
from evalstand.base.project import Project
from evalstand.base.remote import RemoteBranch
from evalstand.interop.incoming import is_unfinished_import, receiving
from evalstand.record import schema
from evalstand.record.catalog import Catalog
from evalstand.record.stored import StoredRun
from evalstand.record.writer import GIT_ATTRIBUTES

_MARKER = "evalstand-record.md"
_ABOUT = "This branch holds the results of evals. `evalstand push` adds to it, and `evalstand pull` reads it.\n"
_RUN_FILE = re.compile(r"runs/(run-[0-9a-f]{12})/([a-z0-9][a-z0-9.-]*)")


@dataclass(frozen=True)
class Moved:
    runs: list[str]
    commit: str | None  # the branch's tip afterwards; None if there is no such branch
    warnings: list[str]


class Branch(RemoteBranch):
    def __init__(self, project: Project, remote: str, name: str) -> None:
        super().__init__(project.root, remote, name)
        self._project = project
        if local := self.git.ask("rev-parse", "--verify", "--quiet", self.ref):
            self.require_usable(local)

    def require_usable(self, commit: str) -> None:
        if _MARKER not in self.git.entries(commit):
            raise UsageError(f"The branch {self.name} holds something else than a Record. Name another with --branch.")

    def _runs(self, root: dict[str, Entry]) -> dict[str, Entry]:
        return self.git.entries(root["runs"].id) if "runs" in root else {}

    def lacking(self, catalog: Catalog, tip: str | None) -> tuple[list[StoredRun], list[str]]:
        """The Runs to push, and why others stay behind. Cancelled ones go too, since a Run may carry from them."""
        there, sound, warnings = self._runs(self.git.entries(tip) if tip else {}), [], catalog.warnings()
        for run in catalog.sealed.values():
            if run.id in there or is_unfinished_import(catalog, run):
                continue
            if damage := _damage(run):
                warnings.append(
                    f"{damage[0]}. That Run is not pushed, since the branch would keep the damage for good."
                )
            else:
                sound.append(run)
        return sound, warnings

    def push(self, runs: Sequence[StoredRun], tip: str | None) -> tuple[list[str], str | None]:
        """Gives the Runs that it added, and the new tip."""
        git, files = self.git, [_files(run) for run in runs]
        blobs = git.add_files([path for paths in files for path in paths])
        folders = git.add_trees({path.name: blobs[path] for path in paths} for paths in files)
        ours = dict(zip((run.id for run in runs), folders, strict=True))
        start = {_MARKER: git.add_text(_ABOUT), ".gitattributes": git.add_text(GIT_ATTRIBUTES)}
        new: list[str] = []

        def commit_on(tip: str | None) -> str | None:
            root = git.entries(tip) if tip else start
            there = self._runs(root)
            new[:] = sorted(ours.keys() - there.keys())
            if not new:
                return None
            [tree] = git.add_trees([root | {"runs": git.add_trees([ours | there])[0]}])
            return git.commit(tree, tip, f"Add {new[0]}{f' and {len(new) - 1:,} more' * (len(new) > 1)}\n")

        return new, self.advance(tip, commit_on)

    def pull(self) -> Moved:
        if (tip := self.fetch()) is None:
            return Moved([], None, [])
        by_run: dict[str, dict[str, str]] = {}
        for name, entry in self.git.entries(tip, recursive=True).items():
            if entry.kind == FILE and (found := _RUN_FILE.fullmatch(name)):
                by_run.setdefault(found[1], {})[found[2]] = entry.id
        here = self._project.record / "runs"
        with receiving(self._project) as incoming:
            absent = [run_id for run_id in by_run if not (here / run_id / schema.SEAL).exists()]
            new = [run_id for run_id in absent if not (here / run_id).exists()]
            files = {
                incoming.run_folder(run_id) / name: blob for run_id in new for name, blob in by_run[run_id].items()
            }
            for path, data in zip(files, self.git.contents(list(files.values())), strict=True):
                _write_durably(path, data)
            for run_id in new:
                incoming.admit(run_id)
        warnings = [
            f"{run_id} is here without its seal. Remove it with `evalstand clean`, and pull again."
            for run_id in sorted({*absent} - {*new})
        ]
        return Moved(new, tip, warnings)


def _files(run: StoredRun) -> list[Path]:
    assert run.seal
    segments = [name for name in run.seal.segments if Path(name).name == name]
    return [run.folder / name for name in (schema.HEADER, schema.SEAL, *segments)]


def _damage(run: StoredRun) -> list[str]:
    damage: list[str] = []
    for stream in (schema.CORE, schema.SOURCES, schema.ATTACHMENTS):
        for _ in run.frames(stream, damage):
            pass
    return damage


def _write_durably(path: Path, data: bytes) -> None:
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
