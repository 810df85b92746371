"""Build a site in a child process, for `view`. This module holds both ends.

So the project's report file is read afresh for each build, and can neither hang nor crash the server.
"""

import os
from dataclasses import dataclass
from pathlib import Path

from evalstand.app.console import error_text
from evalstand.base.child import ChildExited, ChildProcess, ParentProcess
from evalstand.base.errors import UsageError
from evalstand.base.project import Project
from evalstand.record.catalog import Catalog
from evalstand.site.build import BuildOptions, build
from evalstand.site.builder import Built
from evalstand.site.publishing import limit_warnings, sizes_of

_OUTPUT_SHOWN = 2000  # characters, of a child that crashed


@dataclass(frozen=True)
class _BuildOrder:
    """What the child is to build, and where. It only travels to the child, which imports this module to unpickle it."""

    project: Project
    options: BuildOptions
    folder: Path


async def build_in_child(project: Project, options: BuildOptions, folder: Path) -> Built:
    """Bring the site in `folder` up to date. Raise UsageError, worded for the user, if that fails in any way."""
    child: ChildProcess[_BuildOrder, Built] = ChildProcess(__name__, own_session=True)
    try:
        child.send(_BuildOrder(project, options, folder))
        return await child.areceive()
    except ChildExited as ended:
        raise UsageError(ended.output.strip()[-_OUTPUT_SHOWN:] or "The build was killed.") from None
    finally:
        await child.kill()


def _build(order: _BuildOrder) -> Built:
    catalog = Catalog.read(order.project.record)
    for run_id in order.options.run_ids:
        catalog.find(run_id)  # raises if the Run has been removed since the server started
    built = build(order.project, catalog, order.folder, order.options)
    built.warnings += catalog.warnings()
    if built.written:
        built.warnings += limit_warnings(sizes_of(order.folder))
    return built


def _child_main() -> None:
    parent = ParentProcess[_BuildOrder, Built](on_gone=lambda: os._exit(1))
    try:
        parent.send(_build(parent.receive()))
    except (UsageError, OSError) as error:
        parent.fail(UsageError(error_text(error)))


if __name__ == "__main__":
    _child_main()
