"""Sources, which are the things outside a case that a result depends on, and their fingerprints.

A Run records the fingerprint of each source that it used. Its results are current for as long as `fingerprint` gives
the same text again, so the way that each kind is digested is part of the Record's format.
"""

import hashlib
import os
import sys
from pathlib import Path
from typing import Literal, NamedTuple

from evalstand.base.version import __version__

ABSENT = ""  # the fingerprint of what does not exist or cannot be read
OWN_PACKAGE = "evalstand_report"  # the name of evalstand's own distribution

_DIGEST_DIGITS = 32

# "cases" is a file that `dataset()` read. Its rows are hashed one by one, so an edit spoils only the edited rows.
SourceKind = Literal["file", "cases", "database", "folder", "glob", "package"]


class Source(NamedTuple):
    """One thing that a result depends on. `str` gives it as messages do."""

    kind: SourceKind
    name: str  # a path or pattern from the project's root, or a distribution's name

    def __str__(self) -> str:
        if self.kind == "package":
            return f"package {self.name}"
        return f"{self.name}/" if self.kind == "folder" else self.name


def digest(data: bytes) -> str:
    """Return the start of the SHA-256 of some bytes, in hex."""
    return hashlib.sha256(data).hexdigest()[:_DIGEST_DIGITS]


def file_digest(path: Path | str) -> str:
    """Return the `digest` of a file's content."""
    with open(path, "rb") as file:  # noqa: PTH123 - also given strings, where a Path would cost more than the read
        return hashlib.file_digest(file, "sha256").hexdigest()[:_DIGEST_DIGITS]


def fingerprint(root: Path, source: Source) -> str:
    """Return a short text that changes whenever the source does. For a folder, only the names in it count."""
    path = root / source.name
    try:
        match source.kind:
            case "package":
                return _package_fingerprint(source.name)
            case "folder":
                return _digest_lines(sorted(entry.name for entry in path.iterdir() if _is_content(entry.name)))
            case "glob":
                return _glob_fingerprint(root, source.name)
            case "database":
                return _database_fingerprint(path)
            case _:
                return file_digest(path) if path.is_file() else ABSENT
    except OSError:
        return ABSENT


def _digest_lines(lines: list[str]) -> str:
    return digest(os.fsencode("\n".join(lines))) if lines else ABSENT


def _is_content(name: str) -> bool:
    """Return whether an entry of a folder is the user's, and not bytecode, a hidden file or an editor's backup."""
    return name != "__pycache__" and not name.startswith(".") and not name.endswith("~")


def _database_fingerprint(path: Path) -> str:
    """Digest a SQLite file with its write-ahead log, where the latest changes may still be."""
    parts = (path, path.with_name(f"{path.name}-wal"))
    return _digest_lines([file_digest(part) for part in parts if part.is_file() and part.stat().st_size])


def _glob_fingerprint(root: Path, pattern: str) -> str:
    """Digest the name and the content of each file that a pattern matches, or that is in a folder that it matches."""
    from glob import glob  # Path.glob refuses the `..` that a pattern may start with

    found = {name for each in (pattern, f"{pattern}/**") for name in glob(each, root_dir=root, recursive=True)}  # noqa: PTH207
    files = sorted(Path(name).as_posix() for name in found if "__pycache__" not in name and (root / name).is_file())
    return _digest_lines([f"{name} {file_digest(root / name)}" for name in files])


def distribution_name(info: Path) -> str:
    """Return the normalised name of the distribution that a `.dist-info` folder describes."""
    return info.name.partition("-")[0].lower().replace(".", "_")


def _package_fingerprint(name: str) -> str:
    """Return a distribution's installed version.

    One that was installed from a path or from Git changes without a new version, so a digest follows, after a space.
    """
    if name == OWN_PACKAGE:
        return __version__
    for folder in map(Path, sys.path):
        for info in folder.glob("*.dist-info"):
            if distribution_name(info) == name:
                version = info.stem.partition("-")[2]
                return f"{version} {_installed_files_digest(info)}" if (info / "direct_url.json").exists() else version
    return ABSENT


def _installed_files_digest(info: Path) -> str:
    """Digest the hashes in a distribution's RECORD, less those that depend on where it is installed.

    Those are of its metadata, its scripts (whose paths start with "..") and its bytecode (whose lines end with ",,").
    """
    lines = os.fsdecode((info / "RECORD").read_bytes()).splitlines()
    kept = [line for line in lines if not line.startswith((info.name, "..")) and not line.endswith(",,")]
    return _digest_lines(sorted(kept))


def is_from_path(package_fingerprint: str) -> bool:
    """Return whether a package's fingerprint is of one that was installed from a path or from Git."""
    return " " in package_fingerprint
