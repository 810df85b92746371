"""The child process that does one build for `view`. `server/builds.py` has the messages.

So the project's report file is read afresh for each build, and can neither hang nor crash the server.
"""

import os
import sys
from contextlib import suppress
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

from evalstand.app.console import error_text
from evalstand.base import audit
from evalstand.base.child import ParentProcess
from evalstand.base.errors import UsageError
from evalstand.record.catalog import Catalog
from evalstand.server.builds import BuildOrder, BuildReport, FileUsed, JsonBuilt, ReportIsSlow, modified_at
from evalstand.site.build import Stage, build, watched_paths
from evalstand.site.own_pages import is_own_file, noticing_slow_report
from evalstand.site.publishing import limit_warnings, sizes_of


class _ChildBuild:
    """One build, which reports to the server as it goes."""

    def __init__(self, parent: ParentProcess[BuildOrder, BuildReport]) -> None:
        self._parent = parent
        self._order = parent.receive()
        self._used: set[str] = set()

    def run(self) -> None:
        project, options, folder = self._order.project, self._order.options, self._order.folder
        catalog = Catalog.read(project.record)
        for run_id in options.run_ids:
            catalog.find(run_id)  # raises if the Run has been removed since the server started
        if watched_paths(project, options):  # with none of the project's own files, nothing later can fail or hang
            self._parent.send(JsonBuilt(build(project, catalog, folder, options, Stage.SAMPLE).watched))

        sys.dont_write_bytecode = True  # bytecode is checked only to the second, so it could hide a quick fix
        with (
            audit.listening(["open", "os.listdir"], self._note_use),
            noticing_slow_report(lambda message: self._parent.send(ReportIsSlow(message))),
        ):
            built = build(project, catalog, folder, options)
        built.warnings += catalog.warnings()
        if built.written:
            built.warnings += limit_warnings(sizes_of(folder))
        self._parent.send(built)

    def _note_use(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Tell the server of a project's file as it is read, since a build that hangs or fails returns no list."""
        name = arguments[0]
        if name is None or isinstance(name, int) or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
            return
        path = os.path.abspath(os.fsdecode(name))  # noqa: PTH100 - resolving would follow links out
        with suppress(ValueError):  # it is no module's bytecode
            path = source_from_cache(path)
        if path not in self._used and is_own_file(Path(path), [self._order.project.root]):
            self._used.add(path)
            self._parent.send(FileUsed(path, modified_at(path)))


def _main() -> None:
    parent = ParentProcess[BuildOrder, BuildReport](on_gone=lambda: os._exit(1))
    try:
        _ChildBuild(parent).run()
    except (UsageError, OSError) as error:
        parent.fail(UsageError(error_text(error)))


if __name__ == "__main__":
    _main()
