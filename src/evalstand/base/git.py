"""Git's objects and remotes. Nothing here reads or writes a work tree, an index, HEAD or a local branch."""

import os
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

from evalstand.base.errors import UsageError
from evalstand.base.project import shown

FILE, FOLDER = "100644 blob", "040000 tree"
_IDENTITY = {"NAME": "evalstand", "EMAIL": "evalstand@localhost"}


class GitError(UsageError):
    """Git refused, and the message has its words."""


class Entry(NamedTuple):
    kind: str  # its mode and type
    id: str


class Git:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def run(self, *words: str, given: bytes = b"", env: Mapping[str, str] | None = None) -> str:
        try:
            done = subprocess.run(
                ["git", *words], cwd=self._folder, input=given, env=env, capture_output=True, check=False
            )
        except FileNotFoundError:
            raise UsageError("This needs Git, which is not on PATH. Install it.") from None
        if done.returncode:
            raise GitError(
                f"`git {words[2 if words[0] == '-C' else 0]}` failed:\n{done.stderr.decode(errors='replace').strip()}"
            )
        return os.fsdecode(done.stdout).removesuffix("\n")

    def ask(self, *words: str) -> str | None:
        """None if Git has no answer."""
        try:
            return self.run(*words)
        except GitError:
            return None

    def require_repository(self) -> None:
        try:
            self.run("rev-parse", "--git-dir")
        except GitError as error:
            place = shown(self._folder)
            raise UsageError(f"The project ({place}) must be in a Git repository that has a remote. {error}") from None

    def entries(self, tree: str, *, recursive: bool = False) -> dict[str, Entry]:
        listed = self.run("ls-tree", "-z", "--full-tree", *["-r"] * recursive, tree)
        pairs = (line.split("\t", 1) for line in listed.split("\0") if line)
        return {name: Entry(*facts.rsplit(" ", 1)) for facts, name in pairs}

    def add_text(self, text: str) -> Entry:
        return Entry(FILE, self.run("hash-object", "-w", "--stdin", given=text.encode()))

    def add_files(self, paths: Sequence[Path]) -> dict[Path, Entry]:
        """Byte for byte, whatever the repository's line-ending rules and filters say."""
        listed = b"".join(os.fsencode(path) + b"\n" for path in paths)
        ids = self.run("hash-object", "-w", "--no-filters", "--stdin-paths", given=listed).split()
        return {path: Entry(FILE, each) for path, each in zip(paths, ids, strict=True)}

    def add_trees(self, trees: Iterable[Mapping[str, Entry]]) -> list[Entry]:
        listed = "".join("".join(f"{e.kind} {e.id}\t{name}\0" for name, e in tree.items()) + "\0" for tree in trees)
        return [Entry(FOLDER, each) for each in self.run("mktree", "-z", "--batch", given=os.fsencode(listed)).split()]

    def commit(self, tree: Entry, parent: str | None, message: str) -> str:
        env = dict(os.environ)
        for role in ("AUTHOR", "COMMITTER"):
            if self.ask("var", f"GIT_{role}_IDENT") is None:  # as on a new CI machine
                env |= {f"GIT_{role}_{part}": value for part, value in _IDENTITY.items()}
        return self.run("commit-tree", *(["-p", parent] if parent else []), tree.id, given=message.encode(), env=env)

    def contents(self, ids: Sequence[str]) -> Iterator[bytes]:
        """Of each blob in turn."""
        with TemporaryFile() as asked:
            asked.write("".join(f"{each}\n" for each in ids).encode())
            asked.seek(0)
            command = ["git", "cat-file", "--batch"]
            with subprocess.Popen(command, cwd=self._folder, stdin=asked, stdout=subprocess.PIPE) as process:
                assert process.stdout
                for each in ids:
                    head = process.stdout.readline().split()
                    if len(head) != 3 or len(data := process.stdout.read(int(head[2]) + 1)) <= int(head[2]):
                        raise GitError(f"Git cannot read its object {each}. `git fsck` says why.")
                    yield data[:-1]
