"""Publish a built site to a folder of a GitHub Pages branch, and warn of one that passes GitHub's limits.

Only files that an earlier manifest there lists are ever replaced or removed, so other reports, a CNAME and anyone
else's pages stay.
"""

import json
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import chdir
from functools import cached_property
from os.path import getsize
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from evalstand.base.errors import UsageError
from evalstand.base.git import FOLDER, GITHUB_FILE_BYTES, GitError, RemoteBranch, TreeEntry
from evalstand.site.builder import MANIFEST, Manifest, parse_manifest, read_manifest

_PREFIX = re.compile(r"[A-Za-z0-9][\w.-]*(/[A-Za-z0-9][\w.-]*)*", re.ASCII)  # Jekyll drops names with other starts
_GITHUB = re.compile(r"github\.com[:/]([\w-]+)/([\w.-]+?)(\.git)?/?$")
_MOST_SITE_BYTES = 10**9


def sizes_of(site: Path) -> dict[str, int]:
    """Return the size of each file that a site's manifest lists, by its path."""
    return {path: getsize(f"{site}/{path}") for path in read_manifest(site).files()}  # noqa: PTH202 - faster


def megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB" if size >= 1e5 else f"{size / 1e3:.0f} kB"


def limit_warnings(sizes: dict[str, int]) -> list[str]:
    """Return a warning for each of GitHub's limits that files of these sizes pass."""
    warnings = [
        f"{path} is {megabytes(size)}, and GitHub refuses a file over 100 MiB."
        for path, size in sizes.items()
        if size > GITHUB_FILE_BYTES
    ]
    if (whole := sum(sizes.values())) > _MOST_SITE_BYTES:
        warnings.append(f"The report is {megabytes(whole)}, and GitHub Pages takes 1 GB.")
    return [
        f"{warning} To publish it, use --compact and --keep, or narrow it with --run, -e or --scores-only."
        for warning in warnings
    ]


class Pushed(NamedTuple):
    """What publishing did to the branch."""

    has_changed: bool
    tip: str | None  # None if the branch still does not exist


class PagesBranch(RemoteBranch):
    """A remote branch that GitHub Pages serves, with one report in the folder `prefix`."""

    def __init__(self, root: Path, remote: str, name: str, prefix: str) -> None:
        super().__init__(root, remote, name)
        prefix = prefix.strip("/")
        if prefix and not _PREFIX.fullmatch(prefix):
            raise UsageError(f"--prefix {prefix!r} must be folder names of letters, digits, - _ and ., such as pr-12.")
        self._root = root
        self._prefix = f"{prefix}/" if prefix else ""

    def address(self) -> str | None:
        """Return where GitHub serves the report, unless the repository has a domain of its own."""
        found = _GITHUB.search(self.git.ask("remote", "get-url", self.remote) or self.remote)
        if not found:
            return None
        owner, repository = found[1], found[2]
        host = f"{owner.lower()}.github.io"
        folder = "" if repository.lower() == host else f"{repository}/"
        return f"https://{host}/{folder}{self._prefix}"

    @cached_property
    def _first_tip(self) -> str | None:
        return self.fetch()

    def holds_scores_only(self) -> bool:
        """Return whether the report that is published now was built with `--scores-only`."""
        files = self.git.entries(self._first_tip, recursive=True) if self._first_tip else {}
        manifest = self._published_manifest(files)
        return manifest is not None and bool(manifest.options.get("scores_only"))

    def replace(self, site: Path | None, added: Mapping[str, Path]) -> Pushed:
        """Replace the published report with a built site and the images `added` to it, or with None remove it."""
        built = self._imported(site) if site else {}
        stored = self.git.add_files(list(added.values())) if added else {}
        has_changed = False

        def commit_on(tip: str | None) -> str | None:
            nonlocal has_changed
            old = self.git.entries(tip, recursive=True) if tip else {}
            ours = self._published(old)
            kept = {path: entry for path, entry in old.items() if path not in ours}
            # An image that someone has committed there themselves stays theirs.
            images = {
                path: stored[file] for path, file in added.items() if kept.get(self._prefix + path) != stored[file]
            }
            new = built | self._with_manifest(site, images) if site and images else built
            self._require_room(new, kept)
            files = kept | new
            # Without it Jekyll would run. A branch that exists may be relying on that, so only a new one gets it.
            if new and not tip:
                files[".nojekyll"] = self.git.add_text("")
            has_changed = files != old
            if not has_changed:
                return None
            title = "Publish the report" if site else "Remove the report"
            if self._prefix:
                title += f" in {self._prefix}"
            return self.git.commit(self._tree(files), tip, f"{title}\n")

        tip = self.advance(self._first_tip, commit_on)
        return Pushed(has_changed, tip)

    def _imported(self, site: Path) -> dict[str, TreeEntry]:
        """Store a site's files in Git, and return them by their paths on the branch.

        ghp-import commits them to a temporary branch, since on the real one it would delete everyone else's files.
        """
        from ghp_import import ghp_import

        scratch, before = f"evalstand-publishing-{os.getpid()}", dict(os.environ)
        os.environ |= {"GIT_COMMITTER_NAME": "evalstand", "GIT_COMMITTER_EMAIL": "evalstand@localhost"}
        try:
            with chdir(self._root):
                ghp_import(str(site), branch=scratch, mesg="The report")
            entries = self.git.entries(f"refs/heads/{scratch}", recursive=True)
        except TypeError:  # it fails in telling of Git's failure, which Git has printed
            raise GitError(f"Git could not take in {site}.") from None
        finally:
            os.environ.clear()
            os.environ |= before
            self.git.ask("update-ref", "-d", f"refs/heads/{scratch}")
        return {f"{self._prefix}{path}": entries[path] for path in (MANIFEST, *read_manifest(site).files())}

    def _with_manifest(self, site: Path, images: dict[str, TreeEntry]) -> dict[str, TreeEntry]:
        """Return added images by their paths on the branch, with a manifest by which a later report replaces them."""
        manifest = json.loads((site / MANIFEST).read_bytes())
        manifest["targets"]["added images"] = {"inputs": {}, "outputs": {path: images[path].id for path in images}}
        files = images | {MANIFEST: self.git.add_text(json.dumps(manifest))}
        return {f"{self._prefix}{path}": entry for path, entry in files.items()}

    def _published_manifest(self, files: dict[str, TreeEntry]) -> Manifest | None:
        entry = files.get(f"{self._prefix}{MANIFEST}")
        if entry is None:
            return None
        [data] = self.git.contents([entry.id])
        return parse_manifest(data)

    def _published(self, files: dict[str, TreeEntry]) -> set[str]:
        """Return those of the branch's files that belong to the report that is there."""
        manifest = self._published_manifest(files)
        if manifest is None:
            return set()
        return {f"{self._prefix}{path}" for path in (MANIFEST, *manifest.files())}

    def _require_room(self, new: dict[str, TreeEntry], kept: dict[str, TreeEntry]) -> None:
        """Raise UsageError if a new file or folder would take the place of one that is not ours."""
        files_taken = new.keys() & (kept.keys() | _folders_of(kept))
        folders_taken = _folders_of(new) & kept.keys()
        if taken := sorted(files_taken | folders_taken):
            raise UsageError(
                f"On {self}, {taken[0]} is not part of a report published there, and would be overwritten. "
                "Choose another folder with --prefix, or another --branch."
            )

    def _tree(self, files: dict[str, TreeEntry]) -> TreeEntry:
        """Store a tree of files, through an index of its own so that the user's is left alone."""
        with TemporaryDirectory() as folder:
            env = os.environ | {"GIT_INDEX_FILE": str(Path(folder, "index"))}
            listed = "".join(f"{entry.kind} {entry.id}\t{path}\0" for path, entry in files.items())
            top = self.git.ask("rev-parse", "--show-toplevel") or "."  # from a sub-folder, Git would add its name
            self.git.run("-C", top, "update-index", "-z", "--index-info", given=os.fsencode(listed), env=env)
            return TreeEntry(FOLDER, self.git.run("-C", top, "write-tree", env=env))


def _folders_of(paths: Iterable[str]) -> set[str]:
    """Return every folder, at any depth, that holds one of these files."""
    return {path[: slash.start()] for path in paths for slash in re.finditer("/", path)}
