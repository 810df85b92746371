"""Pointing out a database of evalstand 1.0.2. It is apart from the reader, so that `history` starts no slower."""

from collections.abc import Callable

from evalstand.base.project import Project, shown
from evalstand.record.catalog import Catalog

OLD_TOOL = "evalstand 1.0.2"


def old_database_hint(project: Project, catalog: Catalog, command_line: Callable[..., str]) -> str | None:
    """What to tell a user whose project has such a database, until one has been imported."""
    path = project.home / "evalstand.db"
    if not path.is_file() or any((run.header.imported_from or {}).get("tool") == OLD_TOOL for run in catalog.published):
        return None
    return f"{shown(path)} holds history from {OLD_TOOL}. To add it:  {command_line('import', shown(path))}"
