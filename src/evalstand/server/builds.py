"""The messages between `view` and the child process that does one build. `app/build_process.py` is the child.

The server sends a `BuildOrder`. The child first builds the JSON, which runs none of the project's code, and answers
`JsonBuilt`. Then it builds the pages, with any number of `FileUsed`, perhaps a `ReportIsSlow`, and last `Built`.
It may fail with a UsageError at any point.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from evalstand.base.project import Project
from evalstand.site.build import BuildOptions
from evalstand.site.builder import Built


@dataclass(frozen=True)
class BuildOrder:
    """What the child is to build, and where."""

    project: Project
    options: BuildOptions
    folder: Path


@dataclass(frozen=True)
class JsonBuilt:
    """The documents that `/api` answers from are up to date."""

    sources: list[str]  # the files that the results depend on


@dataclass(frozen=True)
class FileUsed:
    """The project's report file or a template has read a file, or looked in a folder for a module."""

    path: str
    modified: int | None  # as `modified_at` gave it then


@dataclass(frozen=True)
class ReportIsSlow:
    """The report file has been running for so long that it may never end."""

    message: str


BuildReport: TypeAlias = JsonBuilt | FileUsed | ReportIsSlow | Built


def modified_at(path: str) -> int | None:
    """Return when a file or a folder last changed, or None if it does not exist."""
    try:
        return Path(path).stat().st_mtime_ns
    except OSError:
        return None
