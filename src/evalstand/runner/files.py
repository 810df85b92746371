"""The files of `fixtures=` and `Case(files=)`: finding and hashing them, and copying them into a sandbox."""

import os
import reprlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, NamedTuple

from evalstand.authoring.blocking import in_private
from evalstand.authoring.evals import Eval
from evalstand.authoring.fixtures import Copy, copies_of
from evalstand.base.errors import UsageError
from evalstand.base.project import Project, shown
from evalstand.base.sources import Source, digest
from evalstand.models import Case
from evalstand.runner.loading import place_of

if TYPE_CHECKING:
    from evalstand.sandboxes.protocol import Sandbox

_NOT_COPIED = frozenset({"__pycache__", ".evalstand"})


class _File(NamedTuple):
    content: Path | bytes
    digest: str
    is_executable: bool = False


@dataclass
class _Tree:
    """What one `fixtures=` or `files=` puts into the sandbox, by its path there."""

    files: dict[str, _File] = field(default_factory=dict)
    empty_folders: list[str] = field(default_factory=list)
    listed: list[Path] = field(default_factory=list)
    digest: str = ""


class Files(NamedTuple):
    """Of one Case. Its own are copied over the Eval's."""

    shared: _Tree
    own: _Tree

    @property
    def digest(self) -> str:
        return digest(f"{self.shared.digest} {self.own.digest}".encode())

    async def copy_into(self, sandbox: "Sandbox") -> dict[str, Path | bytes]:
        files = self.shared.files | self.own.files
        for path, file in files.items():
            data = file.content if isinstance(file.content, bytes) else await in_private(file.content.read_bytes)
            if digest(data) != file.digest:
                raise UsageError(f"The file for {path!r} was edited after the Run had started. Run again.")
            await sandbox.write(path, data, executable=file.is_executable)
        if empty := self.shared.empty_folders + self.own.empty_folders:  # Git knows a repository by some of these
            await sandbox.run(["mkdir", "-p", "--", *empty], timeout=None, stdin=b"", env={})
        return {path: file.content for path, file in files.items()}


class Finder:
    """For one Eval. `sources` lets a report see an edit without spoiling the carry of other cases."""

    def __init__(self, declared: Eval, project: Project, today: Callable[[Source], str]) -> None:
        self.sources: dict[Source, None] = {}
        self._declared, self._project, self._today = declared, project, today
        self._trees: dict[tuple[Copy, ...], _Tree] = {}

    def files_of(self, cases: Iterable[Case]) -> dict[str, Files]:
        about = f"eval {self._declared.name!r} ({place_of(self._declared.place)})"
        whose, found = f"The fixtures of {about}", {}
        try:
            shared = self._tree(self._declared.fixtures.copies)
            self.sources |= {Source("folder", self._project.relative(each)): None for each in shared.listed}
            for case in cases:
                whose = f"The files of case {case.id!r} of {about}"
                own = () if case.files is None else copies_of(case.files)
                if own or self._declared.fixtures.copies:
                    found[case.id] = Files(shared, self._tree(own))
        except (UsageError, OSError) as error:
            raise UsageError(f"{whose} cannot be used. {error}") from None
        return found

    def _tree(self, copies: tuple[Copy, ...]) -> _Tree:
        if copies not in self._trees:
            tree = self._trees[copies] = _Tree()
            for source, target in copies:
                if isinstance(source, bytes):
                    tree.files[str(target)] = _File(source, digest(source))
                    continue
                if not os.path.exists(path := self._declared.place.folder / source):  # noqa: PTH110 - it never raises
                    raise UsageError(
                        f"There is no {reprlib.repr(source) if len(source) > 200 else repr(source)} in "
                        f"{shown(self._declared.place.folder)}/. Text is a path from the eval file's folder; "
                        "give a file's content as bytes."
                    )
                place = PurePosixPath("." if path.is_dir() else path.name) if target in (None, ".") else target
                self._add(tree, path, PurePosixPath(place or "."), (path.resolve(),))
            lines = [f"{name!r} {file.digest} {file.is_executable}" for name, file in sorted(tree.files.items())]
            tree.digest = digest(ascii([lines, sorted(tree.empty_folders)]).encode())
        return self._trees[copies]

    def _add(self, tree: _Tree, path: Path, target: PurePosixPath, above: tuple[Path, ...]) -> None:
        """`above` is where the path really is, after each folder on the way to it."""
        if path.is_file():
            source = Source("cases", self._project.relative(path))
            if not (content := self._today(source)):
                raise UsageError(f"{shown(path)} cannot be read. Mend its permissions.")
            tree.files[str(target)] = _File(path, content, bool(path.stat().st_mode & 0o100))
            self.sources[source] = None
            return
        if not path.is_dir():
            raise UsageError(f"{shown(path)} is neither a file nor a folder. Remove it.")
        tree.listed.append(path)
        if not (inside := sorted(each for each in path.iterdir() if each.name not in _NOT_COPIED)) and target.parts:
            tree.empty_folders.append(str(target))
        for each in inside:
            real = Path(os.path.realpath(each)) if each.is_symlink() else above[-1] / each.name
            if not real.is_relative_to(above[0]) or real in above:
                raise UsageError(f"{shown(each)} is a link out of its folder, or in a circle. Replace it with a copy.")
            self._add(tree, each, target / each.name, (*above, real))
