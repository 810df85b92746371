"""Sources: the things outside a Case that a result depends on, and the fingerprint of each as it is now."""

import hashlib
import os
import sys
from pathlib import Path
from typing import Literal, NamedTuple

from evalstand.base.version import __version__

ABSENT = ""
OWN_PACKAGE = "evalstand_report"

# "cases" is a file that `dataset()` read. Its rows are hashed one by one, so an edit spoils only the edited rows.
Kind = Literal["file", "cases", "database", "folder", "glob", "package"]


class Source(NamedTuple):
    kind: Kind
    name: str  # a path or pattern from the project's root, or a distribution's name

    def __str__(self) -> str:
        return {"folder": "{}/", "package": "package {}"}.get(self.kind, "{}").format(self.name)


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def file_digest(path: Path | str) -> str:
    with open(path, "rb") as file:  # noqa: PTH123 - also given strings, where a Path would cost more than the read
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def fingerprint(root: Path, source: Source) -> str:
    """A short text that changes whenever the source does."""
    path = root / source.name
    try:
        match source.kind:
            case "package":
                return _installed_version(source.name)
            case "folder":
                return _digest_lines(sorted(entry.name for entry in path.iterdir() if _is_content(entry.name)))
            case "glob":
                return _digest_lines(_matches(root, source.name))
            case "database":
                log = path.with_name(f"{path.name}-wal")
                return _digest_lines([file_digest(p) for p in (path, log) if p.is_file() and p.stat().st_size])
            case _:
                return file_digest(path) if path.is_file() else ABSENT
    except OSError:
        return ABSENT


def _is_content(name: str) -> bool:
    return name != "__pycache__" and not name.startswith(".") and not name.endswith("~")


def _digest_lines(lines: list[str]) -> str:
    return digest(os.fsencode("\n".join(lines))) if lines else ABSENT


def _matches(root: Path, pattern: str) -> list[str]:
    """Each file that a pattern matches, or that is inside a folder that it matches, with its digest."""
    from glob import glob  # Path.glob refuses the `..` that a pattern may start with

    found = {name for each in (pattern, f"{pattern}/**") for name in glob(each, root_dir=root, recursive=True)}  # noqa: PTH207
    files = sorted(Path(name).as_posix() for name in found if "__pycache__" not in name and (root / name).is_file())
    return [f"{name} {file_digest(root / name)}" for name in files]


def distribution_name(info: Path) -> str:
    return info.name.partition("-")[0].lower().replace(".", "_")


def _installed_version(name: str) -> str:
    if name == OWN_PACKAGE:
        return __version__
    for folder in map(Path, sys.path):
        for info in folder.glob("*.dist-info"):
            if distribution_name(info) == name:
                version = info.stem.partition("-")[2]
                # What was installed from a path or from Git changes without a new version.
                return f"{version} {_installed_files(info)}" if (info / "direct_url.json").exists() else version
    return ABSENT


def _installed_files(info: Path) -> str:
    """A digest of the hashes in RECORD, less the metadata, scripts and bytecode, which depend on where it is."""
    lines = os.fsdecode((info / "RECORD").read_bytes()).splitlines()
    return _digest_lines(sorted(line for line in lines if not line.startswith((info.name, "..")) and line[-2:] != ",,"))


def is_from_path(package_fingerprint: str) -> bool:
    return " " in package_fingerprint
