"""Give an Attempt its sandbox, its files and its fixtures, and take them away however it ends.

The files of `fixtures=` and `Case(files=)` are found and hashed while the Batch is planned, and copied for each
Attempt. Only an Eval that needs any of this imports the module.
"""

import asyncio
import os
import reprlib
from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from evalstand.authoring.blocking import run_untracked
from evalstand.authoring.context import Context
from evalstand.authoring.declarations import Eval, Experiment
from evalstand.authoring.fixtures import Copy, copies_of, enter, is_context_manager, takes_ctx
from evalstand.authoring.sandbox import RecordingSandbox, Sandbox
from evalstand.base.errors import UsageError
from evalstand.base.files import shown
from evalstand.base.project import Project
from evalstand.base.sources import Source, digest
from evalstand.models import Case
from evalstand.runner.user_code import Failure, failure_of, place_of

_NOT_COPIED = frozenset({"__pycache__", ".evalstand"})
_LONGEST_PATH_SHOWN = 200  # longer text was probably meant as a file's content


class _CopiedFile(NamedTuple):
    """One file for the sandbox."""

    content: Path | bytes
    digest: str
    is_executable: bool = False


@dataclass
class _FileTree:
    """What one `fixtures=` or `files=` puts into the sandbox, by its path there."""

    files: dict[str, _CopiedFile] = field(default_factory=dict)
    empty_folders: list[str] = field(default_factory=list)
    listed: list[Path] = field(default_factory=list)  # the project's folders that it was read from
    digest: str = ""


class StartingFiles(NamedTuple):
    """The files of one case: the Eval's, and its own, which are copied over those."""

    shared: _FileTree
    own: _FileTree

    @property
    def digest(self) -> str:
        return digest(f"{self.shared.digest} {self.own.digest}".encode())

    async def copy_into(self, sandbox: Sandbox) -> dict[str, Path | bytes]:
        """Write the files into a sandbox, and return the original of each, to make a diff against."""
        files = self.shared.files | self.own.files
        for path, file in files.items():
            data = file.content if isinstance(file.content, bytes) else await run_untracked(file.content.read_bytes)
            if digest(data) != file.digest:
                raise UsageError(f"The file for {path!r} was edited after the Run had started. Run again.")
            await sandbox.write(path, data, executable=file.is_executable)
        empty_folders = self.shared.empty_folders + self.own.empty_folders
        if empty_folders:  # Git knows a repository by some of these
            await sandbox.run(["mkdir", "-p", "--", *empty_folders], timeout=None, stdin=b"", env={})
        return {path: file.content for path, file in files.items()}


class FileFinder:
    """Finds and hashes the files of one Eval's cases."""

    def __init__(self, declared: Eval, project: Project, fingerprint: Callable[[Source], str]) -> None:
        # An ordered set. These let a report see an edit, without spoiling the carry of the other cases.
        self.sources: dict[Source, None] = {}
        self._declared = declared
        self._project = project
        self._fingerprint = fingerprint
        self._trees: dict[tuple[Copy, ...], _FileTree] = {}  # many cases may name the same files

    def files_of(self, cases: Iterable[Case]) -> dict[str, StartingFiles]:
        """Return the files of each case that has any, by its id."""
        about = f"eval {self._declared.name!r} ({place_of(self._declared.place)})"
        whose = f"The fixtures of {about}"
        found = {}
        try:
            shared = self._tree(self._declared.fixtures.copies)
            for folder in shared.listed:
                self.sources[Source("folder", self._project.relative(folder))] = None
            for case in cases:
                whose = f"The files of case {case.id!r} of {about}"
                own_copies = () if case.files is None else copies_of(case.files)
                if own_copies or self._declared.fixtures.copies:
                    found[case.id] = StartingFiles(shared=shared, own=self._tree(own_copies))
        except (UsageError, OSError) as error:
            raise UsageError(f"{whose} cannot be used. {error}") from None
        return found

    def _tree(self, copies: tuple[Copy, ...]) -> _FileTree:
        """Return all that some copies put into the sandbox, with one digest of it."""
        if copies not in self._trees:
            tree = self._trees[copies] = _FileTree()
            for copy in copies:
                self._add_copy(tree, copy)
            lines = [f"{name!r} {file.digest} {file.is_executable}" for name, file in sorted(tree.files.items())]
            tree.digest = digest(ascii([lines, sorted(tree.empty_folders)]).encode())
        return self._trees[copies]

    def _add_copy(self, tree: _FileTree, copy: Copy) -> None:
        """Add given bytes, a file or a folder. With no target, a file keeps its name and a folder is the top."""
        if isinstance(copy.source, bytes):
            tree.files[str(copy.target)] = _CopiedFile(copy.source, digest(copy.source))
            return
        folder = self._declared.place.folder
        path = folder / copy.source
        if not os.path.exists(path):  # noqa: PTH110 - it never raises
            named = reprlib.repr(copy.source) if len(copy.source) > _LONGEST_PATH_SHOWN else repr(copy.source)
            raise UsageError(
                f"There is no {named} in {shown(folder)}/. Text is a path from the eval file's folder; "
                "give a file's content as bytes."
            )
        target = copy.target or "."
        if target == "." and not path.is_dir():
            target = path.name
        self._add_path(tree, path, PurePosixPath(target), real_paths=(path.resolve(),))

    def _add_path(self, tree: _FileTree, path: Path, target: PurePosixPath, real_paths: tuple[Path, ...]) -> None:
        """Add a file, or all in a folder. `real_paths` has where each step really is, from the top down to `path`."""
        if path.is_file():
            source = Source("cases", self._project.relative(path))
            file_digest = self._fingerprint(source)
            if not file_digest:
                raise UsageError(f"{shown(path)} cannot be read. Check its permissions.")
            tree.files[str(target)] = _CopiedFile(path, file_digest, is_executable=bool(path.stat().st_mode & 0o100))
            self.sources[source] = None
            return
        if not path.is_dir():
            raise UsageError(f"{shown(path)} is neither a file nor a folder. Remove it.")
        tree.listed.append(path)
        children = sorted(child for child in path.iterdir() if child.name not in _NOT_COPIED)
        if not children and target.parts:
            tree.empty_folders.append(str(target))
        for child in children:
            real = Path(os.path.realpath(child)) if child.is_symlink() else real_paths[-1] / child.name
            if not real.is_relative_to(real_paths[0]) or real in real_paths:
                raise UsageError(f"{shown(child)} is a link out of its folder, or in a circle. Replace it with a copy.")
            self._add_path(tree, child, target / child.name, (*real_paths, real))


class AttemptResources:
    """The sandbox and the fixtures of one Attempt. One asyncio task must both open and close them.

    The Run's timeout applies to entering each fixture, and to leaving it. A sandbox has limits of its own.
    """

    def __init__(
        self,
        context: Context,
        *,
        declared: Eval,
        experiment: Experiment,
        files: StartingFiles | None,
        timeout: float | None,
        project: Project,
    ) -> None:
        self._context = context
        self._declared = declared
        self._experiment = experiment
        self._files = files
        self._timeout = timeout
        self._project = project
        # A stack for each, so that one that fails to close is named, and keeps no other from closing.
        self._sandbox_stack = AsyncExitStack()
        self._fixture_stacks: dict[str, AsyncExitStack] = {}

    async def open(self) -> Failure | None:
        """Enter the sandbox and then each fixture, and put them into the Context. Return how that failed, if it did."""
        context, step = self._context, "the sandbox"
        time_limit = asyncio.timeout(None)
        try:
            await self._open_sandbox()
            for name, fixture in self._declared.fixtures.managers.items():
                step = f"the fixture {name!r}"
                time_limit = asyncio.timeout(self._timeout)
                async with time_limit:
                    manager = fixture
                    if not is_context_manager(fixture):
                        manager = fixture(ctx=context) if takes_ctx(fixture) else fixture()
                    stack = self._fixture_stacks[name] = AsyncExitStack()
                    context._fixtures[name] = await enter(stack, manager, "It")
            if context._sandbox and context._fixtures:
                await context._sandbox._changes.begin()  # what the fixtures wrote is no change of the task's
        except BaseException as error:
            failure = failure_of(error, self._project)
            message = failure.message
            if time_limit.expired():
                message = f"TimeoutError: not ready within {self._timeout:g} s"
            return Failure(f"{message} (while setting up {step})", failure.frames)
        return None

    async def _open_sandbox(self) -> None:
        if self._experiment.sandbox is None:
            return
        context = self._context
        sandbox = await enter(self._sandbox_stack, self._experiment.sandbox(context.case), "sandbox=")
        context._sandbox = RecordingSandbox(sandbox, context._evidence)
        originals = await self._files.copy_into(sandbox) if self._files else None
        await context._sandbox._changes.begin(originals)

    async def note_changes(self) -> bool:
        """Note which of the sandbox's files the task has changed, and return whether that worked."""
        try:
            if self._context._sandbox:
                await self._context._sandbox._changes.end()
        except Exception as error:
            self._warn("Listing the sandbox's files", error)
            return False
        return True

    async def make_diff(self) -> None:
        """Add the sandbox's changes to the Attempt's evidence, also if its task never came to an end."""
        sandbox = self._context._sandbox
        if sandbox and await self.note_changes():
            try:
                self._context._evidence.diff = await run_untracked(sandbox._changes.diff)
            except OSError as error:  # a fixture's file has gone
                self._warn("Making the diff", error)

    async def close(self) -> None:
        """Leave whatever was entered, in reverse. A failure to leave is a warning, and does not spoil the result."""
        for name, stack in reversed(self._fixture_stacks.items()):
            await self._leave(stack, f"the fixture {name!r}", self._timeout)
        await self._leave(self._sandbox_stack, "the sandbox", None)

    async def _leave(self, stack: AsyncExitStack, what: str, seconds: float | None) -> None:
        """Leave with no exception thrown in, so that what follows a fixture's `yield` runs even without `finally`."""
        try:
            async with asyncio.timeout(seconds):
                await stack.aclose()
        except (Exception, SystemExit) as error:
            self._warn(f"Leaving {what}", error)

    def _warn(self, doing: str, error: BaseException) -> None:
        policy = self._context._scope.policy
        if policy:
            policy.warn(f"{doing} in {self._declared.name} raised {failure_of(error, self._project).with_place()}.")
