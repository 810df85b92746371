"""What a site is of, and how much of it a command needs."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from enum import IntEnum
from pathlib import Path
from typing import Any

from evalstand.base.project import Project
from evalstand.base.sources import digest
from evalstand.site.builder import read_manifest


class Stage(IntEnum):
    """Each needs those before it. A target's name starts with its stage's."""

    RUNS = 1
    SAMPLE = 2
    CUSTOM = 3
    HTML = 4


@dataclass(frozen=True)
class Choice:
    run_ids: Sequence[str] = ()
    experiments: Sequence[str] = ()
    pool: bool = False
    scores_only: bool = False
    report: str | None = None  # from the project's root, as is `templates`
    templates: str | None = None

    @classmethod
    def of_site(cls, site: Path) -> "Choice":
        options = read_manifest(site)[1]
        return cls(**{each.name: options[each.name] for each in fields(cls) if each.name in options})

    def options(self) -> dict[str, Any]:
        """Those that are not the default, as JSON data."""
        return {name: list(value) if type(value) is tuple else value for name, value in asdict(self).items() if value}

    def working_folder(self, project: Project) -> Path:
        """Where a command that only reads may build it: never over a site that was built with other options."""
        if not self.options() and not Choice.of_site(project.site).options():
            return project.site
        return project.cache / f"site-{digest(ascii(self.options()).encode())[:12]}"


def own_paths(project: Project, settings: Mapping[str, Any]) -> list[str]:
    """The notes, the report file and the templates that some settings name, as files and patterns to watch."""
    names = [*settings.get("notes", ()), *filter(None, map(settings.get, ("report", "templates")))]
    return [f"{path}/**" if (path := project.root / name).is_dir() else str(path) for name in names]
