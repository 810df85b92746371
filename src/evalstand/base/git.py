"""All use of Git: the state of the work tree, a commit's ancestors, writing objects, and adding to a remote branch.

Nothing here changes a work tree, an index, HEAD or a local branch. Every run imports this module, so what only pushing
needs is imported where it is used.
"""

import os
import re
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from evalstand.base.errors import UsageError
from evalstand.base.files import shown

# The mode and type of a tree's entry.
FILE, FOLDER = "100644 blob", "040000 tree"
GITHUB_FILE_BYTES = 100 * 2**20  # it refuses a push that holds a larger file

_FALLBACK_IDENTITY = {"NAME": "evalstand", "EMAIL": "evalstand@localhost"}
_STATUS_TIMEOUT_SECONDS = 10
_MOST_PUSHES = 20


class GitMissing(UsageError):
    """Git is not installed."""


class GitError(UsageError):
    """Git refused. `stderr` has its own words, for a caller that writes a better message."""

    def __init__(self, message: str, stderr: str = "") -> None:
        super().__init__(message)
        self.stderr = stderr


class GitState(NamedTuple):
    """The commit that is checked out, and whether the work tree differs from it. Each is None if it is not known."""

    commit: str | None
    is_dirty: bool | None


class TreeEntry(NamedTuple):
    """A file or a folder among Git's objects."""

    kind: str  # its mode and type, such as FILE or FOLDER
    id: str


def work_tree(root: Path) -> Path | None:
    """Return the top folder of the repository that holds `root`, without starting Git."""
    return next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), None)


def git_state(root: Path, record: Path) -> GitState:
    """Return the state of the project's work tree. Results that are kept in Git do not make it dirty.

    Every run waits for this, so it is one command with a time limit, and no failure of it stops the run.
    """
    tree = work_tree(root)
    if tree is None:
        return GitState(commit=None, is_dirty=None)
    left_out = [":(exclude,glob)**/.evalstand/**", ":(exclude,glob)**/__pycache__/**"]
    if record.is_relative_to(tree):
        left_out.append(f":(exclude,literal){record.relative_to(tree).as_posix()}")
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "-uall", "--", ".", *left_out]
    try:
        done = subprocess.run(
            command,
            cwd=tree,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_STATUS_TIMEOUT_SECONDS,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        return GitState(commit=None, is_dirty=None)
    # Lines that start with "#" describe the branch. Each of the others is a file that differs.
    lines = done.stdout.splitlines()
    commit = next((line.split()[2].decode() for line in lines if line.startswith(b"# branch.oid")), "(initial)")
    return GitState(
        commit=None if commit == "(initial)" else commit,
        is_dirty=any(not line.startswith(b"#") for line in lines),
    )


class Git:
    """Runs Git commands in one folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def run(self, *words: str, given: bytes = b"", env: Mapping[str, str] | None = None) -> str:
        """Run a command with `given` as its input, and return its output. Raise GitMissing or GitError."""
        try:
            done = subprocess.run(
                ["git", *words], cwd=self._folder, input=given, env=env, capture_output=True, check=False
            )
        except FileNotFoundError:
            raise GitMissing("This needs Git, which is not on PATH. Install it.") from None
        if done.returncode:
            subcommand = words[2] if words[0] == "-C" else words[0]
            stderr = done.stderr.decode(errors="replace").strip()
            raise GitError(f"`git {subcommand}` failed:\n{stderr}", stderr)
        return os.fsdecode(done.stdout).removesuffix("\n")

    def ask(self, *words: str) -> str | None:
        """Run a command that may fail, and return its output, or None if it does."""
        try:
            return self.run(*words)
        except GitError:
            return None

    def require_repository(self) -> None:
        """Raise UsageError unless the folder is in a repository."""
        try:
            self.run("rev-parse", "--git-dir")
        except GitError as error:
            place = shown(self._folder)
            raise UsageError(f"The project ({place}) must be in a Git repository that has a remote. {error}") from None

    def ancestors(self, ref: str) -> list[str]:
        """Return the commit that `ref` names and then its ancestors, none of them before a descendant."""
        return self.run("rev-list", "--date-order", "--end-of-options", ref, "--").split()

    def entries(self, tree: str, *, recursive: bool = False) -> dict[str, TreeEntry]:
        """Return the entries of a tree by name, or with `recursive` all its files by path."""
        flags = ["-r"] if recursive else []
        entries = {}
        for line in self.run("ls-tree", "-z", "--full-tree", *flags, tree).split("\0"):
            if line:
                description, name = line.split("\t", 1)
                kind, object_id = description.rsplit(" ", 1)
                entries[name] = TreeEntry(kind, object_id)
        return entries

    def add_text(self, text: str) -> TreeEntry:
        """Store text as a blob."""
        return TreeEntry(FILE, self.run("hash-object", "-w", "--stdin", given=text.encode()))

    def add_files(self, paths: Sequence[Path]) -> dict[Path, TreeEntry]:
        """Store files as blobs, byte for byte, whatever the repository's line-ending rules and filters say."""
        listing = b"".join(os.fsencode(path) + b"\n" for path in paths)
        ids = self.run("hash-object", "-w", "--no-filters", "--stdin-paths", given=listing).split()
        return {path: TreeEntry(FILE, object_id) for path, object_id in zip(paths, ids, strict=True)}

    def add_trees(self, trees: Iterable[Mapping[str, TreeEntry]]) -> list[TreeEntry]:
        """Store trees, each given as its entries by name, with one command."""
        lines = []
        for tree in trees:
            lines += [f"{entry.kind} {entry.id}\t{name}\0" for name, entry in tree.items()]
            lines.append("\0")  # an empty line ends each tree
        ids = self.run("mktree", "-z", "--batch", given=os.fsencode("".join(lines))).split()
        return [TreeEntry(FOLDER, object_id) for object_id in ids]

    def commit(self, tree: TreeEntry, parent: str | None, message: str) -> str:
        """Store a commit that no branch points to, and return its id."""
        env = dict(os.environ)
        for role in ("AUTHOR", "COMMITTER"):
            if self.ask("var", f"GIT_{role}_IDENT") is None:  # as on a new CI machine
                env |= {f"GIT_{role}_{part}": value for part, value in _FALLBACK_IDENTITY.items()}
        parents = ["-p", parent] if parent else []
        return self.run("commit-tree", *parents, tree.id, given=message.encode(), env=env)

    def contents(self, ids: Sequence[str]) -> Iterator[bytes]:
        """Yield the content of each blob in turn."""
        from tempfile import TemporaryFile

        with TemporaryFile() as requests:  # a pipe could fill while Git waits for its output to be read
            requests.write("".join(f"{object_id}\n" for object_id in ids).encode())
            requests.seek(0)
            command = ["git", "cat-file", "--batch"]
            with subprocess.Popen(command, cwd=self._folder, stdin=requests, stdout=subprocess.PIPE) as process:
                assert process.stdout
                for object_id in ids:
                    # Git answers with a line "ID TYPE SIZE", the content and a newline; or with "ID missing".
                    heading = process.stdout.readline().split()
                    size = int(heading[2]) if len(heading) == 3 else None
                    data = b"" if size is None else process.stdout.read(size + 1)
                    if size is None or len(data) <= size:
                        raise GitError(f"Git cannot read its object {object_id}. `git fsck` says why.")
                    yield data[:-1]


class RemoteBranch:
    """A branch of a remote that several machines add to at once.

    Nothing is ever forced: a push that loses a race makes its commit again, on top of the winner's.
    """

    def __init__(self, root: Path, remote: str, name: str) -> None:
        self.remote = remote  # a name or a URL
        self.name = name
        self.ref = f"refs/heads/{name}"
        self.git = Git(root)
        self.git.require_repository()
        if self.git.ask("check-ref-format", self.ref) is None:
            raise UsageError(f"--branch {name!r} is not a name that Git allows for a branch.")
        remotes = self.git.run("remote").split()
        is_url_or_path = re.match(r"(?!-).*[/:\\]", remote)
        if remote not in remotes and not is_url_or_path:
            known = f"It has {', '.join(map(repr, remotes))}." if remotes else f"Add it: git remote add {remote} URL"
            raise UsageError(f"The repository has no remote {remote!r}. {known}")

    def __str__(self) -> str:
        without_credentials = re.sub(r"//[^/]*@", "//", self.remote)  # a URL may hold a token
        return f"the branch {self.name} of {without_credentials}"

    def fetch(self) -> str | None:
        """Fetch the branch's objects and return its tip, or None if the remote has no such branch yet."""
        listed = (line.split("\t") for line in self.git.run("ls-remote", self.remote, self.ref).splitlines())
        tip = next((commit for commit, ref in listed if ref == self.ref), None)
        if tip is None:
            return None
        objects_only = ("--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--refmap=")
        self.git.run("fetch", "--quiet", *objects_only, self.remote, self.ref)
        self.require_usable(tip)
        # With this ref, the next fetch brings only what is new. If another command is setting it, that does as well.
        self.git.ask("update-ref", f"refs/evalstand/{self.name}", tip)
        return tip

    def require_usable(self, commit: str) -> None:
        """Raise if the branch holds something that must not be added to. Subclasses override this."""

    def advance(self, tip: str | None, commit_on: Callable[[str | None], str | None]) -> str | None:
        """Push the commit that `commit_on` makes on top of the tip, and return the tip afterwards.

        `commit_on` returns None if it has nothing to add. It is called again after each race that is lost.
        """
        import random

        for tries in range(1, _MOST_PUSHES + 1):
            commit = commit_on(tip)
            if commit is None:
                return tip
            try:
                self.git.run("push", "--no-follow-tags", "--no-recurse-submodules", self.remote, f"{commit}:{self.ref}")
            except GitError:
                time.sleep(random.uniform(0.1, 0.1 + 0.2 * tries))  # at random, so that the losers do not meet again
                newer_tip = self.fetch()
                if newer_tip == tip:  # it was no race
                    raise
                tip = newer_tip
            else:
                return commit
        raise UsageError(f"Other pushes reached {self} first, {_MOST_PUSHES} times. Nothing was lost; try again.")
