"""The process in which `watch` runs the user's code. `watch/worker.py` is the other end, and has the messages.

It is sent the options once, and then an order for each cycle. After a cycle that ended cleanly it forgets the user's
modules and keeps the installed packages, which are slow to import. After any other it says that it cannot be used
again, and is replaced.
"""

import gc
import importlib
import linecache
import os
import signal
import sys
import threading
import time
from contextlib import closing, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from traceback import walk_stack
from typing import Any

from evalstand.app import batch
from evalstand.app.options import RunOptions
from evalstand.base import audit
from evalstand.base.child import ParentProcess
from evalstand.base.errors import NothingSelected, UsageError
from evalstand.base.progress import BatchListener, OpenedRun, Progress
from evalstand.base.project import Project
from evalstand.base.sources import Source
from evalstand.record.masking import Masker
from evalstand.runner.plan import RunPlan
from evalstand.runner.request import BatchRequest
from evalstand.runner.user_code import UserSyntaxError, is_user_path
from evalstand.runner.workspace import Workspace
from evalstand.watch.worker import CycleEnded, CycleOrder, FilesUsed, RunsStarted, WaitingFor, WorkerReport

_SYSTEM_FOLDERS = ("/dev/", "/proc/", "/sys/", "/etc/", "/usr/share/", "/usr/lib/")
_ORPHAN_SECONDS = 1.5  # to seal its Run in, once the watch has gone
_LOOK_SECONDS = 0.5  # between looks for a slow case

_Watch = ParentProcess[RunOptions | CycleOrder, WorkerReport]


class _WorkerLoop:
    """Takes the watch's orders, and puts the process back as it was after each."""

    def __init__(self) -> None:
        self._is_in_cycle = False
        self._packages: set[Source] = set()  # the installed ones that any cycle has used
        self._watch = _Watch(on_gone=self._end_as_orphan)

    def serve(self) -> None:
        """Run one cycle for each order, for ever."""
        signal.signal(signal.SIGINT, signal.default_int_handler)  # the watch may have been started with it ignored
        sys.dont_write_bytecode = True
        options = self._watch.receive()
        assert isinstance(options, RunOptions)
        environment, import_path = dict(os.environ), list(sys.path)
        while True:
            order = self._watch.receive()
            assert isinstance(order, CycleOrder)
            importlib.invalidate_caches()
            self._is_in_cycle = True
            ended = _CycleCaller(self._watch, options, order, self._packages).run()
            self._is_in_cycle = False
            self._watch.send(replace(ended, is_reusable=ended.is_reusable and not _user_code_remains()))

            for name in _user_modules():
                del sys.modules[name]
            os.environ.clear()
            os.environ.update(environment)
            sys.path[:] = import_path
            linecache.clearcache()
            gc.collect()

    def _end_as_orphan(self) -> None:
        """End this process because the watch has died, after giving a cycle time to seal its Run."""
        if self._is_in_cycle:
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(_ORPHAN_SECONDS)
        _kill_process_group()


class _CycleCaller(batch.Caller):
    """Runs one cycle, and reports its files and its Runs to the watch. It is the Batch's listener too."""

    wants_results = False  # the watch reads them from the Record as they are written

    def __init__(self, watch: _Watch, options: RunOptions, order: CycleOrder, packages: set[Source]) -> None:
        """`packages` are those that earlier cycles used. This one's are added to it."""
        self._watch = watch
        self._options = options
        self._root = options.project.root
        self._order = order
        self._packages = packages
        self._workspace: Workspace | None = None
        self._reported: set[tuple[str, bool]] = set()  # each path, and whether it was written
        self._folders: list[Path] = []
        self._started: list[Progress] = []
        self._has_ended = threading.Event()

    def run(self) -> CycleEnded:
        """Run the Batch, and return how it ended."""
        self._watch.send(FilesUsed(read=[str(self._root / ".env"), str(self._root / "pyproject.toml")]))
        try:
            # This subscribes before the runner's observer does, which therefore never sees the bytecode refused here.
            with audit.listening(("open", "os.rename", "os.remove"), self._on_file_event):
                result = batch.run(self._options, self)
        except UsageError as error:
            if self._workspace is None:  # the paths or the settings are wrong, and no code of the user's has run
                return CycleEnded("refused", str(error))
            is_syntax_error = isinstance(error, UserSyntaxError)
            return CycleEnded(
                "refused" if isinstance(error, NothingSelected) else "failed",
                Masker().text(str(error)),
                is_reusable=is_syntax_error,
                is_syntax_error=is_syntax_error,
            )
        finally:
            self._has_ended.set()
            if self._workspace:
                self._report_observed(self._workspace)
        if result.was_interrupted:  # if the watch did it, the watch no longer shows this
            return CycleEnded("failed", "The eval interrupted itself.", is_reusable=False)
        return CycleEnded("done")

    def open_workspace(self, project: Project, request: BatchRequest) -> closing[Workspace]:
        """Open a workspace that executes every slot, even for an Experiment that asks to carry."""
        self._workspace = Workspace(project, replace(request, may_carry=False))
        self._workspace.policy.in_flight_elsewhere = self._order.calls_elsewhere
        return closing(self._workspace)

    def listen(self) -> nullcontext[BatchListener]:
        return nullcontext(self)

    def plan(self, workspace: Workspace) -> list[RunPlan]:
        """Plan as usual, counting the packages that earlier cycles imported."""
        for package in self._packages:  # they are not imported again, so they would not be seen
            workspace.observer.note(package)
        return workspace.plan()

    def run_opened(self, run: OpenedRun) -> None:
        """Have the files watched that the Run's Evals name, even if none was opened."""
        self._watch.send(FilesUsed(read=[str(self._root / source.name) for source in run.declared_sources]))
        self._folders.append(run.folder)

    def run_started(self, progress: Progress) -> None:
        """Have the watch follow all the Runs in the Record, once the first one starts."""
        self._started.append(progress)
        if len(self._started) == 1:
            self._watch.send(RunsStarted(self._folders))
            threading.Thread(target=self._report_slow_cases, name="evalstand-slow-cases", daemon=True).start()

    def _report_slow_cases(self) -> None:
        """Name the case that holds the cycle up. This has a thread of its own, since that case may block the loop."""
        named = None
        while not self._has_ended.wait(_LOOK_SECONDS):
            slow = [f"{late.case_id} of {each.name}" for each in self._started if (late := each.slowest_case())]
            case = slow[0] if slow else None
            if case != named:
                named = case
                self._watch.send(WaitingFor(case))

    def notify(self, message: str) -> None:
        """End a cancelled cycle, finish its model calls into the cache, and exit.

        After an interrupt the runner notifies of only one thing: that the Runs are sealed, with calls still in flight.
        """
        assert self._workspace
        if not self._workspace.interrupts.happened or not self._workspace.policy.has_calls_in_flight:
            return
        calls = self._workspace.policy.keys_in_flight
        self._watch.send(CycleEnded("failed", message, is_reusable=False, calls_in_flight=calls))
        self._workspace.finish_calls(None)
        _kill_process_group()

    def _on_file_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Report a use of one of the user's files.

        A write is reported before it happens, so the watch never takes it for an edit. This runs for every file that
        is opened, so it uses `os.path`, which is faster than pathlib.
        """
        for name in arguments[:2] if event == "os.rename" else arguments[:1]:
            if not isinstance(name, str | bytes | os.PathLike):  # a file descriptor
                continue
            path = os.path.abspath(os.fsdecode(name))  # noqa: PTH100
            if not is_user_path(path) or path.startswith(_SYSTEM_FOLDERS) or f"{os.sep}.evalstand{os.sep}" in path:
                continue
            is_write = event != "open" or bool(arguments[2] & (os.O_WRONLY | os.O_RDWR))
            if not is_write and path.endswith(".pyc") and "__pycache__" in path:
                # Bytecode is checked by whole seconds, so it can hide a quick edit. Python then compiles the source.
                raise FileNotFoundError(path)
            if (path, is_write) not in self._reported and not os.path.isdir(path):  # noqa: PTH112
                self._reported.add((path, is_write))
                self._watch.send(FilesUsed(written=[path]) if is_write else FilesUsed(read=[path]))

    def _report_observed(self, workspace: Workspace) -> None:
        """Report the folders and databases that were read, which no `open` event shows, and keep the packages."""
        seen = list(workspace.observer.seen)
        read = {each.source for each in seen if each.fingerprint is not None}
        written = {each.source for each in seen if each.fingerprint is None}
        self._packages.update(source for source in read if source.kind == "package")
        unopened = [source for source in read - written if source.kind in ("folder", "names", "database")]
        self._watch.send(FilesUsed(read=[str(self._root / source.name) for source in unopened]))


def _user_modules() -> dict[str, str]:
    """Return the file of each module of the user's, by its name. For a package with no file it is the folder."""
    found = {}
    for name, module in list(sys.modules.items()):
        attributes = getattr(module, "__dict__", {})
        with suppress(LookupError, TypeError):  # a namespace package asks its parent, which may be gone
            path = attributes.get("__file__") or next(iter(attributes.get("__path__", ())), None)
            if path and is_user_path(path):
                found[name] = path
    return found


def _user_code_remains() -> bool:
    """Return whether the user's code is in a thread that cannot be stopped, or a module that cannot be loaded again."""
    frames = (frame for top in sys._current_frames().values() for frame, _ in walk_stack(top))
    is_running = any(is_user_path(frame.f_code.co_filename) for frame in frames)
    return is_running or any(path.endswith((".so", ".pyd")) for path in _user_modules().values())


def _kill_process_group() -> None:
    """End this process at once, with whatever the user's code has started."""
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        _WorkerLoop().serve()
    _kill_process_group()
