"""Share the Record through a Git branch of its own: `evalstand push` and `evalstand pull`.

The branch only ever gains whole Runs, each in a folder that no other Run has. So a push that loses a race has nothing
to merge: it adds its Runs to the winner's commit, and tries again. Nothing is ever forced.
"""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from evalstand.base.errors import UsageError
from evalstand.base.git import FILE, GITHUB_FILE_BYTES, RemoteBranch, TreeEntry
from evalstand.base.project import Project
from evalstand.interop.incoming import is_unfinished_import, receiving
from evalstand.record import schema
from evalstand.record.catalog import Catalog
from evalstand.record.source_texts import TEXT_NAME, SourceTexts
from evalstand.record.stored import RUN_ID, StoredRun, run_folder
from evalstand.record.writer import GIT_ATTRIBUTES

# This file tells the Record's branch from one that holds anything else.
_MARKER_FILE = "evalstand-record.md"
_MARKER_TEXT = "This branch holds the results of evals. `evalstand push` adds to it, and `evalstand pull` reads it.\n"

# Others can write to the branch, so only paths of this form are pulled.
_RUN_FILE = re.compile(rf"runs/(?P<run_id>{RUN_ID.pattern})/(?P<name>[a-z0-9][a-z0-9.-]*)")


@dataclass(frozen=True)
class PushPlan:
    """What a push would send, so that the user can be asked first."""

    runs: list[StoredRun]
    texts: list[Path]  # of sources, if those were asked for
    tip: str | None  # the branch's commit; None if there is no such branch yet
    warnings: list[str]  # why other Runs stay behind


@dataclass(frozen=True)
class RunTransfer:
    """What a push or a pull did."""

    run_ids: list[str]
    tip: str | None  # the branch's commit afterwards; None if there is no such branch
    warnings: list[str]


class RecordBranch(RemoteBranch):
    """The branch of a remote that holds a Record's Runs, each in a folder under `runs/`."""

    def __init__(self, project: Project, remote: str, name: str) -> None:
        super().__init__(project.root, remote, name)
        self._project = project
        self._texts = SourceTexts(project.record)
        # The name of a local branch that holds code is refused too, even if the remote has no such branch yet.
        local_tip = self.git.ask("rev-parse", "--verify", "--quiet", self.ref)
        if local_tip:
            self.require_usable(local_tip)

    def require_usable(self, commit: str) -> None:
        """Refuse a branch that `push` did not start, such as one that holds code."""
        if _MARKER_FILE not in self.git.entries(commit):
            raise UsageError(f"The branch {self.name} holds something else than a Record. Name another with --branch.")

    def plan_push(self, catalog: Catalog, tip: str | None, *, with_sources: bool) -> PushPlan:
        """Find the sealed, undamaged Runs that the branch lacks at `tip`.

        Cancelled Runs go too, since another Run may carry results from them.
        """
        root = self.git.entries(tip) if tip else {}
        on_branch = self._folder(root, "runs")
        runs = []
        warnings = catalog.warnings()
        for run in catalog.sealed.values():
            if run.id in on_branch or is_unfinished_import(catalog, run):
                continue
            damage = run.damage_in(schema.CORE, schema.SOURCES, schema.ATTACHMENTS, schema.OVERFLOW)
            if damage:
                warnings.append(
                    f"{damage[0]}. That Run is not pushed, since the branch would keep the damage for good."
                )
            else:
                runs.append(run)
                warnings += _size_warnings(run)
        texts = []
        if with_sources:
            shared = [*runs, *(run for run in catalog.sealed.values() if run.id in on_branch)]
            kept = {name for run in shared for name in self._texts.kept_of(run)}
            texts = [self._texts.folder / name for name in sorted(kept - self._folder(root, "sources").keys())]
        return PushPlan(runs=runs, texts=texts, tip=tip, warnings=warnings)

    def push(self, plan: PushPlan) -> RunTransfer:
        """Add the planned Runs to the branch in one commit, less any that another push has added in the meantime."""
        if not plan.runs and not plan.texts:
            return RunTransfer(run_ids=[], tip=plan.tip, warnings=[])
        ours = self._store(plan.runs) if plan.runs else {}
        our_texts = {path.name: blob for path, blob in self.git.add_files(plan.texts).items()} if plan.texts else {}
        empty_root = {
            _MARKER_FILE: self.git.add_text(_MARKER_TEXT),
            ".gitattributes": self.git.add_text(GIT_ATTRIBUTES),
        }
        added: list[str] = []

        def commit_on(tip: str | None) -> str | None:
            """Commit our Runs on top of `tip`. This is called again after each race that is lost."""
            nonlocal added
            root = self.git.entries(tip) if tip else empty_root
            theirs, their_texts = self._folder(root, "runs"), self._folder(root, "sources")
            added = sorted(ours.keys() - theirs.keys())
            if not added and our_texts.keys() <= their_texts.keys():
                return None
            folders = {"runs": ours | theirs} | ({"sources": our_texts | their_texts} if our_texts else {})
            trees = dict(zip(folders, self.git.add_trees(folders.values()), strict=True))
            [root_tree] = self.git.add_trees([root | trees])
            return self.git.commit(root_tree, tip, _commit_message(added))

        new_tip = self.advance(plan.tip, commit_on)
        return RunTransfer(run_ids=added, tip=new_tip, warnings=[])

    def pull(self) -> RunTransfer:
        """Add the branch's Runs that the Record lacks. A folder that the Record has is never replaced."""
        tip = self.fetch()
        if tip is None:
            return RunTransfer(run_ids=[], tip=None, warnings=[])
        blobs_by_run = self._blobs_by_run(tip)
        new, unsealed = [], []
        with receiving(self._project) as incoming:
            for run_id in blobs_by_run:
                folder = run_folder(self._project.record, run_id)
                if not folder.exists():
                    new.append(run_id)
                elif not (folder / schema.SEAL).exists():
                    unsealed.append(run_id)
            blob_by_path = {
                incoming.run_folder(run_id) / name: blob
                for run_id in new
                for name, blob in blobs_by_run[run_id].items()
            }
            self._write_blobs(blob_by_path)
            for run_id in new:
                incoming.admit(run_id)
        self._pull_texts(tip)
        warnings = [
            f"{run_id} is here, but is incomplete. Remove it with `evalstand clean`, and pull again."
            for run_id in sorted(unsealed)
        ]
        return RunTransfer(run_ids=new, tip=tip, warnings=warnings)

    def _pull_texts(self, commit: str) -> None:
        """Keep the texts of sources that someone has pushed, and that are not here."""
        blobs = {
            name: entry.id
            for name, entry in self._folder(self.git.entries(commit), "sources").items()
            if TEXT_NAME.fullmatch(name) and entry.kind == FILE and not self._texts.has(name)
        }
        if blobs:
            for name, data in zip(blobs, self.git.contents(list(blobs.values())), strict=True):
                self._texts.add(name, data)

    def _folder(self, root: dict[str, TreeEntry], name: str) -> dict[str, TreeEntry]:
        """Return what is in `runs` or `sources` by name, given the entries at the top of a commit."""
        return self.git.entries(root[name].id) if name in root else {}

    def _store(self, runs: Sequence[StoredRun]) -> dict[str, TreeEntry]:
        """Copy Runs into Git's objects, with two commands however many they are. Return their folders by Run id."""
        paths_by_run = {run.id: _files_of(run) for run in runs}
        blobs = self.git.add_files([path for paths in paths_by_run.values() for path in paths])
        folders = self.git.add_trees({path.name: blobs[path] for path in paths} for paths in paths_by_run.values())
        return dict(zip(paths_by_run, folders, strict=True))

    def _blobs_by_run(self, commit: str) -> dict[str, dict[str, str]]:
        """Return the blob id of every file of every Run, by the Run's id and then the file's name."""
        blobs: dict[str, dict[str, str]] = {}
        for path, entry in self.git.entries(commit, recursive=True).items():
            match = _RUN_FILE.fullmatch(path)
            if match and entry.kind == FILE:
                blobs.setdefault(match["run_id"], {})[match["name"]] = entry.id
        return blobs

    def _write_blobs(self, blob_by_path: dict[Path, str]) -> None:
        """Write blobs to files, durably, so that a Run that has been admitted is whole even after a power cut.

        The whole folder is staged, so `write_atomically` would only add a rename and a second sync to every file.
        """
        contents = self.git.contents(list(blob_by_path.values()))
        for path, data in zip(blob_by_path, contents, strict=True):
            path.parent.mkdir(exist_ok=True)
            with path.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())


def _commit_message(run_ids: list[str]) -> str:
    if not run_ids:
        return "Add the text of sources\n"
    if len(run_ids) == 1:
        return f"Add {run_ids[0]}\n"
    return f"Add {run_ids[0]} and {len(run_ids) - 1:,} more\n"


def _files_of(run: StoredRun) -> list[Path]:
    """Return a sealed Run's own files. Anything else in its folder is left out."""
    assert run.seal
    return [run.folder / name for name in (schema.HEADER, schema.SEAL, *run.seal.segments)]


def _size_warnings(run: StoredRun) -> list[str]:
    """Warn of each file that GitHub would refuse. Only a Run that an earlier release wrote can have one."""
    assert run.seal
    return [
        f"{run.id}/{name} is over 100 MiB. If the remote refuses it, move that Run's folder out of the Record."
        for name, size in run.seal.segments.items()
        if size > GITHUB_FILE_BYTES
    ]
