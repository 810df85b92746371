"""A small build system: targets, a manifest of what each was made from, and publishing by rename.

Constraints: an incremental build equals a clean one, byte for byte; a build that fails or is killed leaves the last
site readable; and no file is removed that a build did not write. So new files are staged until every target has been
made, a file that others point to is named after its content, and the names about to be published are noted first.
"""

import json
import os
import re
import shutil
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias, TypedDict

from evalstand.base.errors import UsageError
from evalstand.base.files import shown, write_atomically
from evalstand.base.sources import ABSENT, digest, file_digest

MANIFEST = "evalstand-manifest.json"
_STAGING = ".evalstand-staging"
_FIRST_PAGE = "index.html"
_OLD_SCRIPTS = "old scripts"  # the target that holds what only outdated pages load
_OUR_PATH = re.compile(r"([\w-][\w. @()+-]*/)*[\w-][\w. @()+-]*")  # never absolute, hidden or upward


class MustWrite(Exception):
    """Raised by a build that may only look, on finding something to do."""


@dataclass
class Built:
    """What a build did."""

    reasons: dict[str, str] = field(default_factory=dict)  # for each target that was rebuilt
    written: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    targets: int = 0
    warnings: list[str] = field(default_factory=list)
    watched: list[str] = field(default_factory=list)  # the files and folders that it was made from, beside the Record


class SiteFile(NamedTuple):
    """A file that a target makes."""

    path: str  # from the site's root
    data: bytes


Files: TypeAlias = Iterable[SiteFile]


def content_named(stem: str, suffix: str, data: bytes) -> SiteFile:
    """Return a file that is named after its content, so that an old page never meets new data."""
    return SiteFile(f"{stem}-{digest(data)[:12]}{suffix}", data)


# The manifest


class ManifestEntry(TypedDict):
    """What a target was made from, and what it made."""

    inputs: dict[str, str]  # each one's digest, by its name
    outputs: dict[str, str]  # each file's digest, by its path


class Manifest(NamedTuple):
    """What a site says of its last build. It is empty if there was none."""

    targets: dict[str, ManifestEntry]
    options: dict[str, Any]

    def files(self) -> list[str]:
        """Return the path of every file that the targets made."""
        return [path for entry in self.targets.values() for path in entry["outputs"]]


def read_manifest(site: Path) -> Manifest:
    try:
        return parse_manifest((site / MANIFEST).read_bytes())
    except OSError:
        return Manifest({}, {})


@lru_cache(maxsize=1)  # a build reads it to look, and again once it holds the lock
def parse_manifest(data: bytes) -> Manifest:
    """Parse a manifest. A damaged one gives an empty one, so that everything is rebuilt."""
    try:
        manifest = json.loads(data)
        targets = {
            name: ManifestEntry(inputs=dict(entry["inputs"]), outputs=dict(entry["outputs"]))
            for name, entry in manifest["targets"].items()
            if all(map(_OUR_PATH.fullmatch, entry["outputs"]))
        }
        return Manifest(targets, dict(manifest["options"]))
    except (ValueError, LookupError, TypeError, AttributeError):
        return Manifest({}, {})


def is_site(folder: Path) -> bool:
    """Return whether a build has written to a folder, even one that was killed."""
    return any((folder / mark).exists() for mark in (MANIFEST, _STAGING))


# Digests of files


class Digests:
    """Digests of files, remembered by size and times so that a build need not read what has not changed.

    They are stored apart from the site, whose bytes depend on content alone. Losing them costs only time.
    """

    def __init__(self, store: Path) -> None:
        self._store = store
        self._has_changed = False
        self._seen: set[str] = set()
        self._known: dict[str, list[str]] = {}  # each file's stamp and digest, by its path
        with suppress(OSError, ValueError, TypeError):
            self._known = dict(json.loads(store.read_bytes()))

    def of(self, path: str) -> str:
        """Return a file's digest, or ABSENT if it cannot be read."""
        try:
            stamp = _stamp(path)
            self._seen.add(path)
            known = self._known.get(path)
            if known and known[0] == stamp:
                return known[1]
            content = file_digest(path)
        except OSError:
            return ABSENT
        self._known[path] = [stamp, content]
        self._has_changed = True
        return content

    def remember(self, path: str, content: str) -> None:
        """Note the digest of a file that has just been written."""
        self._known[path] = [_stamp(path), content]
        self._has_changed = True

    def save(self) -> None:
        """Store the digests of the files that still exist, if that is possible."""
        if not self._has_changed:
            return
        existing = {
            path: known for path, known in self._known.items() if path in self._seen or os.access(path, os.F_OK)
        }
        with suppress(OSError):
            self._store.parent.mkdir(parents=True, exist_ok=True)
            partial = self._store.with_suffix(f".{os.getpid()}")
            write_atomically(self._store, json.dumps(existing).encode(), partial=partial)


def _stamp(path: str) -> str:
    status = os.stat(path)  # noqa: PTH116 - called for every file of the Record and the site
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"


# Building


class _StagedFile(NamedTuple):
    """A new file that waits to be published."""

    place: Path
    digest: str


class Builder:
    """One build in the folder `out`: it is given every target in turn, and then publishes their files."""

    def __init__(self, out: Path, digests: Digests, options: dict[str, Any], *, may_write: bool) -> None:
        """`options` are those that the site is built with. The manifest keeps them."""
        _require_ours(out)
        self.built = Built()
        self.out, self._staging = out, out / _STAGING
        self._digests, self._may_write = digests, may_write
        self._old = read_manifest(out)
        self._new = Manifest({}, options)
        self._staged: dict[str, _StagedFile] = {}  # by the path that each will have

    def target(self, name: str, inputs: Mapping[str, str], make: Callable[[], Files]) -> dict[str, str]:
        """Bring a target up to date, and return its files' digests. `make` gives them in publishing order."""
        if reason := self._why_stale(name, inputs):
            if not self._may_write:
                raise MustWrite
            self.built.reasons[name] = reason
            outputs = {path: self._stage(path, data) for path, data in make()}
        else:
            outputs = self._old.targets[name]["outputs"]
        self._new.targets[name] = {"inputs": dict(sorted(inputs.items())), "outputs": outputs}
        self.built.targets += 1
        return outputs

    def correct_inputs(self, name: str, inputs: Mapping[str, str]) -> None:
        """Replace the inputs of a target that learnt what it depends on only by being made."""
        self._new.targets[name]["inputs"] = dict(sorted(inputs.items()))

    def earlier_inputs(self, name: str) -> list[str]:
        """Return the names of the inputs that a target had in the last build."""
        return list(self._old.targets[name]["inputs"]) if name in self._old.targets else []

    def keep(self, prefixes: tuple[str, ...]) -> None:
        """Leave some targets of an earlier build as they are, without looking at them.

        Their pages may load scripts that no target makes any more, so those stay too, until the pages are rebuilt.
        """
        kept = {name: entry for name, entry in self._old.targets.items() if name.startswith(prefixes)}
        self._new.targets.update(kept)
        if any(_FIRST_PAGE in entry["outputs"] for entry in kept.values()):
            made = set(self._new.files())
            old = (output for entry in self._old.targets.values() for output in entry["outputs"].items())
            scripts = {path: content for path, content in old if path.endswith(".js") and path not in made}
            if scripts:
                self._new.targets[_OLD_SCRIPTS] = {"inputs": {}, "outputs": scripts}

    def read(self, path: str) -> bytes:
        """Read a file of a target that is up to date."""
        place = self._staged[path].place if path in self._staged else self.out / path
        return place.read_bytes()

    def publish(self) -> Built:
        """Move the staged files into place, write the manifest, and remove the files that no target makes."""
        is_same = self._new == self._old
        if is_same and not self._staged and not self._staging.exists():
            return self.built
        if not self._may_write:
            raise MustWrite
        kept = set(self._new.files())
        ours = set(self._old.files()) | self._noted()
        self._replace(self._staging / "names", "\n".join(sorted(ours | kept)).encode())
        # New files first: nothing leads to them until a file that a reader may reach is replaced.
        for path in sorted(self._staged, key=lambda path: (path == _FIRST_PAGE, (self.out / path).exists())):
            staged, content = self._staged[path]
            (self.out / path).parent.mkdir(parents=True, exist_ok=True)
            staged.replace(self.out / path)
            self._digests.remember(f"{self.out}/{path}", content)
            self.built.written.append(path)
        if not is_same:
            manifest = {"options": self._new.options, "targets": dict(sorted(self._new.targets.items()))}
            self._replace(self.out / MANIFEST, json.dumps(manifest).encode() + b"\n")
        for path in sorted(ours - kept):
            self._remove(path)
        shutil.rmtree(self._staging)
        return self.built

    def discard(self) -> None:
        """Remove the staged files after a failure, since they may be what has filled the disk."""
        if self._may_write:
            with suppress(OSError):
                for staged in self._staging.iterdir():
                    if staged.name != "names":
                        staged.unlink()

    def _why_stale(self, name: str, inputs: Mapping[str, str]) -> str | None:
        """Return why a target must be rebuilt, or None if it is up to date."""
        old = self._old.targets.get(name)
        if old is None:
            return "it is new"
        if changed := sorted(each for each in {*inputs, *old["inputs"]} if inputs.get(each) != old["inputs"].get(each)):
            return f"{' and '.join(changed)} changed"
        for path, content in old["outputs"].items():
            if (found := self._digests.of(f"{self.out}/{path}")) != content:
                return f"{path} {'was altered' if found else 'is missing'}"
        return None

    def _stage(self, path: str, data: bytes) -> str:
        """Put a file aside for publishing, unless the site has it already, and return its digest."""
        content = digest(data)
        if self._digests.of(f"{self.out}/{path}") != content:
            self._staging.mkdir(parents=True, exist_ok=True)
            staged = self._staging / digest(path.encode())
            staged.write_bytes(data)
            self._staged[path] = _StagedFile(staged, content)
        return content

    def _replace(self, path: Path, data: bytes) -> None:
        self._staging.mkdir(parents=True, exist_ok=True)
        write_atomically(path, data, partial=self._staging / "next")

    def _noted(self) -> set[str]:
        """Return the files that a build that was killed may have published."""
        names = self._staging / "names"
        if not names.exists():
            return set()
        return {path for path in names.read_text("utf-8", "replace").split("\n") if _OUR_PATH.fullmatch(path)}

    def _remove(self, path: str) -> None:
        """Remove a file, and the folders that this leaves empty."""
        with suppress(FileNotFoundError):
            (self.out / path).unlink()
            self.built.removed.append(path)
        with suppress(OSError):  # at the first folder that holds something else
            for folder in Path(path).parents[:-1]:
                (self.out / folder).rmdir()


class MemoryBuilder(Builder):
    """A build that writes nothing, and is never published. `read` gives its files, or those in `out` that it kept."""

    def __init__(self, out: Path, digests: Digests, options: dict[str, Any]) -> None:
        super().__init__(out, digests, options, may_write=True)
        self._files: dict[str, bytes] = {}

    def read(self, path: str) -> bytes:
        return self._files[path] if path in self._files else super().read(path)

    def _stage(self, path: str, data: bytes) -> str:
        self._files[path] = data
        return digest(data)


def _require_ours(out: Path) -> None:
    if out.exists() and not out.is_dir():
        raise UsageError(f"{shown(out)} is a file. Give --out a folder.")
    if out.exists() and any(out.iterdir()) and not is_site(out):
        raise UsageError(
            f"{shown(out)} is not empty, and is not a report that evalstand built. Give --out a new or an empty folder."
        )
