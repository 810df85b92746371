"""A built site to a folder of a Pages branch. Only files that an earlier manifest there lists are ever replaced or
removed, so other reports, a CNAME and anyone else's pages stay."""

import os
import re
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from evalstand.base.errors import UsageError
from evalstand.base.git import FOLDER, GitError, RemoteBranch, TreeEntry
from evalstand.site.builder import MANIFEST, files_of, parse_manifest, read_manifest

_PREFIX = re.compile(r"[A-Za-z0-9][\w.-]*(/[A-Za-z0-9][\w.-]*)*", re.ASCII)  # Jekyll drops names with other starts
_GITHUB = re.compile(r"github\.com[:/]([\w-]+)/([\w.-]+?)(\.git)?/?$")


class PagesBranch(RemoteBranch):
    def __init__(self, root: Path, remote: str, name: str, prefix: str) -> None:
        super().__init__(root, remote, name)
        if (prefix := prefix.strip("/")) and not _PREFIX.fullmatch(prefix):
            raise UsageError(f"--prefix {prefix!r} must be folder names of letters, digits, - _ and ., such as pr-12.")
        self._root, self._prefix = root, f"{prefix}/" if prefix else ""

    def address(self) -> str | None:
        """Where GitHub serves it, unless the repository has a domain of its own."""
        if not (found := _GITHUB.search(self.git.ask("remote", "get-url", self.remote) or self.remote)):
            return None
        host = f"{found[1].lower()}.github.io"
        return f"https://{host}/{'' if found[2].lower() == host else f'{found[2]}/'}{self._prefix}"

    def replace(self, site: Path | None) -> tuple[bool, str | None]:
        """With None, remove the report. Gives whether anything changed, and the tip afterwards."""
        new, changed = self._imported(site) if site else {}, False

        def commit_on(tip: str | None) -> str | None:
            nonlocal changed
            old = self.git.entries(tip, recursive=True) if tip else {}
            ours = self._published(old)
            kept = {path: entry for path, entry in old.items() if path not in ours}
            self._require_room(new, kept)
            # Without it Jekyll would run. A branch that exists may be relying on that, so only a new one gets it.
            files = kept | new | ({".nojekyll": self.git.add_text("")} if new and not tip else {})
            if not (changed := files != old):
                return None
            title = f"{'Publish' if site else 'Remove'} the report{f' in {self._prefix}' * bool(self._prefix)}"
            return self.git.commit(self._tree(files), tip, f"{title}\n")

        tip = self.advance(self.fetch(), commit_on)
        return changed, tip

    def _imported(self, site: Path) -> dict[str, TreeEntry]:
        """ghp-import commits the folder to a passing branch. On the real one it would delete the others' files."""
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
        return {f"{self._prefix}{path}": entries[path] for path in (MANIFEST, *files_of(read_manifest(site)[0]))}

    def _published(self, files: dict[str, TreeEntry]) -> set[str]:
        if (manifest := files.get(f"{self._prefix}{MANIFEST}")) is None:
            return set()
        [data] = self.git.contents([manifest.id])
        return {f"{self._prefix}{path}" for path in (MANIFEST, *files_of(parse_manifest(data)[0]))}

    def _require_room(self, new: dict[str, TreeEntry], kept: dict[str, TreeEntry]) -> None:
        def folders(paths: dict[str, TreeEntry]) -> set[str]:
            return {path[: found.start()] for path in paths for found in re.finditer("/", path)}

        if taken := sorted(new.keys() & (kept.keys() | folders(kept)) | (folders(new) & kept.keys())):
            raise UsageError(
                f"On {self}, {taken[0]} is not part of a report published there, and would be overwritten. "
                "Choose another folder with --prefix, or another --branch."
            )

    def _tree(self, files: dict[str, TreeEntry]) -> TreeEntry:
        with TemporaryDirectory() as folder:
            env = os.environ | {"GIT_INDEX_FILE": str(Path(folder, "index"))}
            listed = "".join(f"{entry.kind} {entry.id}\t{path}\0" for path, entry in files.items())
            top = self.git.ask("rev-parse", "--show-toplevel") or "."  # from a sub-folder, Git would add its name
            self.git.run("-C", top, "update-index", "-z", "--index-info", given=os.fsencode(listed), env=env)
            return TreeEntry(FOLDER, self.git.run("-C", top, "write-tree", env=env))
