"""A branch of a remote that several machines add to at once. Nothing is ever forced: a push that loses a race makes
its commit again on top of the winner's."""

import random
import re
import time
from collections.abc import Callable
from pathlib import Path

from evalstand.base.errors import UsageError
from evalstand.base.git import Git, GitError

_MOST_TRIES = 20


class RemoteBranch:
    def __init__(self, root: Path, remote: str, name: str) -> None:
        self.remote, self.name, self.ref = remote, name, f"refs/heads/{name}"
        self.git = git = Git(root)
        git.require_repository()
        if git.ask("check-ref-format", self.ref) is None:
            raise UsageError(f"--branch {name!r} is not a name that Git allows for a branch.")
        remotes = git.run("remote").split()
        if remote not in remotes and not re.match(r"(?!-).*[/:\\]", remote):
            known = f"It has {', '.join(map(repr, remotes))}." if remotes else f"Add it: git remote add {remote} URL"
            raise UsageError(f"The repository has no remote {remote!r}. {known}")

    def __str__(self) -> str:
        return f"the branch {self.name} of {re.sub(r'//[^/]*@', '//', self.remote)}"  # a URL may hold a token

    def fetch(self) -> str | None:
        """The remote's tip, with its objects; None if it has no such branch yet."""
        listed = (line.split("\t") for line in self.git.run("ls-remote", self.remote, self.ref).splitlines())
        if (tip := next((commit for commit, ref in listed if ref == self.ref), None)) is None:
            return None
        quietly = ("--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--refmap=")
        self.git.run("fetch", "--quiet", *quietly, self.remote, self.ref)
        self.require_usable(tip)
        # So that the next fetch brings only what is new. If another command is setting it now, that does as well.
        self.git.ask("update-ref", f"refs/evalstand/{self.name}", tip)
        return tip

    def require_usable(self, commit: str) -> None:
        """Raise if the branch holds something that must not be added to."""

    def advance(self, tip: str | None, commit_on: Callable[[str | None], str | None]) -> str | None:
        """Push the commit that `commit_on` makes on the tip, unless it has nothing to add. Gives the tip afterwards."""
        for tries in range(1, _MOST_TRIES + 1):
            if (commit := commit_on(tip)) is None:
                return tip
            try:
                self.git.run("push", "--no-follow-tags", "--no-recurse-submodules", self.remote, f"{commit}:{self.ref}")
            except GitError:
                time.sleep(random.uniform(0.1, 0.1 + 0.2 * tries))  # apart, so that the losers do not meet again
                before, tip = tip, self.fetch()
                if tip == before:  # it was no race
                    raise
            else:
                return commit
        raise UsageError(f"Other pushes reached {self} first, {_MOST_TRIES} times. Nothing was lost; try again.")
