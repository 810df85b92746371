"""A small build system: targets, a manifest of what each was made from, and publishing by rename.

Constraints: an incremental build equals a clean one, byte for byte; a build that fails or is killed leaves the last
site readable; and no file is removed that a build did not write. So new files are staged until every target has been
made, a file that others point to is named after its content, and the names about to be published are noted first.
"""

import json
import re
import shutil
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from evalstand.base.errors import UsageError
from evalstand.base.files import shown
from evalstand.base.sources import digest
from evalstand.site.digests import Digests

MANIFEST = "evalstand-manifest.json"
_STAGING = ".evalstand-staging"
_FIRST_PAGE = "index.html"
_OUR_PATH = re.compile(r"([\w-][\w.-]*/)*[\w-][\w.-]*")  # never absolute, hidden or upward

Targets: TypeAlias = dict[str, dict[str, dict[str, str]]]  # each one's inputs and outputs, with their digests


class MustWrite(Exception):
    """Raised by a build that may only look, on finding something to do."""


@dataclass
class Built:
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


class Builder:
    def __init__(self, out: Path, digests: Digests, options: dict[str, Any], *, may_write: bool) -> None:
        """`options` are those that the site is built with. The manifest keeps them."""
        _require_ours(out)
        self.built = Built()
        self.out, self._staging = out, out / _STAGING
        self._digests, self._may_write = digests, may_write
        self._options = options
        self._old, self._old_options = read_manifest(out)
        self._new: Targets = {}
        self._staged: dict[str, tuple[Path, str]] = {}

    def target(self, name: str, inputs: Mapping[str, str], make: Callable[[], Files]) -> dict[str, str]:
        """Bring a target up to date, and give each of its files' digests. `make` gives them in publishing order."""
        if reason := self._why_stale(name, inputs):
            if not self._may_write:
                raise MustWrite
            self.built.reasons[name] = reason
            outputs = {path: self._stage(path, data) for path, data in make()}
        else:
            outputs = self._old[name]["outputs"]
        self._new[name] = {"inputs": dict(sorted(inputs.items())), "outputs": outputs}
        self.built.targets += 1
        return outputs

    def correct_inputs(self, name: str, inputs: Mapping[str, str]) -> None:
        """Replace the inputs of a target that learnt what it depends on only by being made."""
        self._new[name]["inputs"] = dict(sorted(inputs.items()))

    def earlier_inputs(self, name: str) -> list[str]:
        return list(self._old.get(name, {}).get("inputs", ()))

    def keep(self, prefixes: tuple[str, ...]) -> None:
        """Leave some targets of an earlier build as they are, without looking at them."""
        self._new |= {name: entry for name, entry in self._old.items() if name.startswith(prefixes)}

    def document(self, path: str) -> Any:
        """A JSON file of a target that is up to date."""
        return json.loads((self._staged[path][0] if path in self._staged else self.out / path).read_bytes())

    def publish(self) -> Built:
        is_same = (self._new, self._options) == (self._old, self._old_options)
        if is_same and not self._staged and not self._staging.exists():
            return self.built
        if not self._may_write:
            raise MustWrite
        kept, ours = set(files_of(self._new)), set(files_of(self._old)) | self._noted()
        self._replace(self._staging / "names", "\n".join(sorted(ours | kept)).encode())
        # New files first: nothing leads to them until a file that a reader may reach is replaced.
        for path in sorted(self._staged, key=lambda path: (path == _FIRST_PAGE, (self.out / path).exists())):
            staged, content = self._staged[path]
            (self.out / path).parent.mkdir(parents=True, exist_ok=True)
            staged.replace(self.out / path)
            self._digests.remember(f"{self.out}/{path}", content)
            self.built.written.append(path)
        if not is_same:
            manifest = {"options": self._options, "targets": dict(sorted(self._new.items()))}
            self._replace(self.out / MANIFEST, json.dumps(manifest).encode() + b"\n")
        for path in sorted(ours - kept):
            self._remove(path)
        shutil.rmtree(self._staging)
        return self.built

    def _why_stale(self, name: str, inputs: Mapping[str, str]) -> str | None:
        if (old := self._old.get(name)) is None:
            return "it is new"
        if changed := sorted(each for each in {*inputs, *old["inputs"]} if inputs.get(each) != old["inputs"].get(each)):
            return f"{' and '.join(changed)} changed"
        for path, content in old["outputs"].items():
            if (found := self._digests.of(f"{self.out}/{path}")) != content:
                return f"{path} {'was altered' if found else 'is missing'}"
        return None

    def _stage(self, path: str, data: bytes) -> str:
        content = digest(data)
        if self._digests.of(f"{self.out}/{path}") != content:
            self._staging.mkdir(parents=True, exist_ok=True)
            staged = self._staging / digest(path.encode())
            staged.write_bytes(data)
            self._staged[path] = (staged, content)
        return content

    def _replace(self, path: Path, data: bytes) -> None:
        self._staging.mkdir(parents=True, exist_ok=True)
        (self._staging / "next").write_bytes(data)
        (self._staging / "next").replace(path)

    def _noted(self) -> set[str]:
        """What a build that was killed may have published."""
        names = self._staging / "names"
        return (
            set(filter(_OUR_PATH.fullmatch, names.read_text("utf-8", "replace").split("\n")))
            if names.exists()
            else set()
        )

    def _remove(self, path: str) -> None:
        with suppress(FileNotFoundError):
            (self.out / path).unlink()
            self.built.removed.append(path)
        with suppress(OSError):  # at the first folder that holds something else
            for folder in Path(path).parents[:-1]:
                (self.out / folder).rmdir()


def is_site(folder: Path) -> bool:
    return any((folder / mark).exists() for mark in (MANIFEST, _STAGING))


def _require_ours(out: Path) -> None:
    if out.exists() and not out.is_dir():
        raise UsageError(f"{shown(out)} is a file. Give --out a folder.")
    if out.exists() and any(out.iterdir()) and not is_site(out):
        raise UsageError(
            f"{shown(out)} is not empty, and is not a report that evalstand built. Give --out a new or an empty folder."
        )


def read_manifest(site: Path) -> tuple[Targets, dict[str, Any]]:
    try:
        return parse_manifest((site / MANIFEST).read_bytes())
    except OSError:
        return {}, {}


@lru_cache(maxsize=1)  # a build reads it to look, and again once it holds the lock
def parse_manifest(data: bytes) -> tuple[Targets, dict[str, Any]]:
    """Its targets and options. Nothing, if it is damaged: everything is then rebuilt."""
    try:
        manifest = json.loads(data)
        targets = {
            name: {"inputs": dict(entry["inputs"]), "outputs": dict(entry["outputs"])}
            for name, entry in manifest["targets"].items()
            if all(map(_OUR_PATH.fullmatch, entry["outputs"]))
        }
        return targets, dict(manifest["options"])
    except (ValueError, LookupError, TypeError, AttributeError):
        return {}, {}


def files_of(targets: Targets) -> list[str]:
    return [path for entry in targets.values() for path in entry["outputs"]]
