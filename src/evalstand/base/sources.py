"""Sources, which are the things outside a case that a result depends on, and their fingerprints.

A Run records the fingerprint of each source that it used. Its results are current for as long as `fingerprint` gives
the same text again, so the way that each kind is digested is part of the Record's format.
"""

import hashlib
import os
import re
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Literal, NamedTuple

from evalstand.base.errors import UsageError
from evalstand.base.files import read_text
from evalstand.base.version import __version__

ABSENT = ""  # the fingerprint of what does not exist or cannot be read
OWN_PACKAGE = "evalstand_report"  # the name of evalstand's own distribution
ADDRESS_EVENT = "evalstand.address"  # the audit event of a model call, with the variables that may hold its address

LARGEST_TEXT_BYTES = 2**17  # of a source that is followed into params or a scorer, and whose text is kept

_DIGEST_DIGITS = 32

# docs/record-format.md describes each kind.
SourceKind = Literal["file", "cases", "params", "database", "folder", "names", "glob", "package", "variable", "address"]


class Source(NamedTuple):
    """One thing that a result depends on. `str` gives it as messages do."""

    kind: SourceKind
    name: str  # a path or pattern from the project's root, or the name of a distribution or a variable

    def __str__(self) -> str:
        if self.kind == "package":
            return f"package {self.name}"
        if self.kind == "variable":
            return f"{self.name} in .env"
        return f"{self.name}/" if self.kind == "folder" else self.name

    @property
    def is_hashed_elsewhere(self) -> bool:
        """Whether what it gave is in the hash of a case or of the config, which says exactly what has changed.

        Such a source is recorded for the sake of reports, which run no code and so cannot make those hashes.
        """
        return self.kind in ("cases", "params", "variable")

    @property
    def path(self) -> str | None:
        """The file, folder or pattern that it is, or that holds it, from the project's root."""
        if self.kind in ("package", "address"):
            return None
        return ".env" if self.kind == "variable" else self.name


def digest(data: bytes) -> str:
    """Return the start of the SHA-256 of some bytes, in hex."""
    return hashlib.sha256(data).hexdigest()[:_DIGEST_DIGITS]


def file_digest(path: Path | str) -> str:
    """Return the `digest` of a file's content."""
    with open(path, "rb") as file:  # noqa: PTH123 - also given strings, where a Path would cost more than the read
        return hashlib.file_digest(file, "sha256").hexdigest()[:_DIGEST_DIGITS]


def fingerprint(root: Path, source: Source, coming: Collection[Path] = ()) -> str:
    """Return a short text that changes whenever the source does. For an address, see `address_fingerprint`.

    For a listing only the names count, and it is given as it will be once the `coming` files are written.
    """
    path = root / source.name
    try:
        match source.kind:
            case "package":
                return _package_fingerprint(source.name)
            case "folder":
                return _folder_fingerprint(path, coming)
            case "names":
                return _names_fingerprint(root, source.name, coming)
            case "variable":
                return _variable_fingerprint(root, source.name)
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


def _folder_fingerprint(folder: Path, coming: Collection[Path]) -> str:
    names = {entry.name for entry in folder.iterdir()}
    if coming:
        folder = folder.resolve()
        names.update(path.name for file in coming for path in (file, *file.parents) if path.parent == folder)
    return _digest_lines(sorted(filter(_is_content, names)))


def _names_fingerprint(root: Path, pattern: str, coming: Collection[Path]) -> str:
    """Digest the names that a pattern matches."""
    from glob import glob  # Path.glob refuses the `..` that a pattern may start with

    found = {Path(name) for name in glob(pattern, root_dir=root, recursive=True)}  # noqa: PTH207
    written = (Path(os.path.relpath(file, root)) for file in coming)
    found.update(file for file in written if fits_pattern(file.as_posix(), pattern))
    kept = (path for path in found if _is_content(path.name) and "__pycache__" not in path.parts)
    return _digest_lines(sorted(path.as_posix() for path in kept))


def fits_pattern(path: str, pattern: str) -> bool:
    """Return whether `glob` would give a path for a pattern. Both have `/` between their parts."""
    from fnmatch import fnmatchcase

    name, _, other_names = path.partition("/")
    part, _, other_parts = pattern.partition("/")
    if part == "**" and path:
        return not other_parts or fits_pattern(path, other_parts) or fits_pattern(other_names, pattern)
    if not path or not pattern:
        return path == pattern
    return fnmatchcase(name, part) and fits_pattern(other_names, other_parts)


def read_small_text(root: Path, source: Source, expected: str) -> str | None:
    """Return a file's text, or None if it is large, is not text, or no longer has the expected fingerprint."""
    if source.kind not in ("file", "params"):
        return None
    try:
        with (root / source.name).open("rb") as file:
            data = file.read(LARGEST_TEXT_BYTES + 1)
        if len(data) > LARGEST_TEXT_BYTES or b"\0" in data or digest(data) != expected:
            return None
        return data.decode("utf-8-sig").replace("\r\n", "\n")
    except (OSError, UnicodeDecodeError):
        return None


def dotenv_variables(root: Path) -> dict[str, str]:
    """Return the variables that the project's `.env` sets."""
    path = root / ".env"
    if not path.is_file():
        return {}
    from io import StringIO

    from dotenv import dotenv_values

    values = dotenv_values(stream=StringIO(read_text(path), newline=None))
    return {name: value for name, value in values.items() if value is not None}


def _variable_fingerprint(root: Path, name: str) -> str:
    """Digest a variable's value in `.env`."""
    try:
        value = dotenv_variables(root).get(name)
    except UsageError:
        return ABSENT
    return ABSENT if value is None else digest(os.fsencode(value))


def address_fingerprint(address: str) -> str:
    """Digest the address of a model's server, less any password in it."""
    address = re.sub(r"(?<=//)[^/]*@", "", address.strip().rstrip("/"))
    return digest(os.fsencode(address)) if address else ABSENT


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
