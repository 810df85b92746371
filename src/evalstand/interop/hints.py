"""Point out a database of evalstand 1.0.2 that has not been imported.

This is apart from `old_database`, so that `evalstand history` does not have to load SQLite and the importers.
"""

from collections.abc import Callable

from evalstand.base.files import shown
from evalstand.base.project import Project
from evalstand.record.catalog import Catalog

OLD_TOOL = "evalstand 1.0.2"


def old_database_hint(project: Project, catalog: Catalog, command_line: Callable[..., str]) -> str | None:
    """Return the advice to import the project's old database, or None if it has none or one has been imported."""
    path = project.home / "evalstand.db"
    if not path.is_file():
        return None
    for run in catalog.published:
        if run.header.imported_from and run.header.imported_from["tool"] == OLD_TOOL:
            return None
    return f"{shown(path)} holds history from {OLD_TOOL}. To add it:  {command_line('import', shown(path))}"
