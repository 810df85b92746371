"""The process in which `watch` runs the user's code. It takes an order for each cycle, and reports in JSON lines.

After a cycle that ended cleanly it forgets the user's modules and keeps installed packages, which are slow to import.
After any other it says that it is not fit, and is replaced.
"""

import gc
import importlib
import json
import linecache
import os
import queue
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from traceback import walk_stack
from typing import Any

from evalstand.base.errors import NothingSelected, UsageError
from evalstand.base.progress import Progress
from evalstand.base.project import Project
from evalstand.base.sources import Source
from evalstand.record.masking import Masker
from evalstand.runner.batch import complete
from evalstand.runner.code import is_users
from evalstand.runner.headers import headers_for
from evalstand.runner.open_run import OpenRun, declared_sources
from evalstand.runner.plan import Request, RunPlan
from evalstand.runner.readiness import require_ready
from evalstand.runner.workspace import Workspace

_SYSTEM = ("/dev/", "/proc/", "/sys/", "/etc/", "/usr/share/", "/usr/lib/")
_ORPHAN_SECONDS = 1.5  # to seal its Run in, once the watch has gone


class _Worker:
    def __init__(self) -> None:
        self._orders, self._reports = os.fdopen(os.dup(0), "rb"), os.dup(1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._lock, self._pid = threading.RLock(), os.getpid()
        self._told: set[tuple[str, str]] | None = None  # None between cycles
        self._packages: set[Source] = set()
        self._workspace: Workspace | None = None

    def serve(self) -> None:
        orders: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        threading.Thread(target=self._listen, args=[orders], daemon=True).start()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.dont_write_bytecode = True
        sys.addaudithook(self._audit)
        environment, path = dict(os.environ), list(sys.path)
        while True:
            order = json.loads(orders.get())
            importlib.invalidate_caches()
            self._told = set()
            ending = self._cycle(order)
            self._told, self._workspace = None, None
            self._report(ending | {"is_fit": ending.get("is_fit", True) and not _users_code_goes_on()})
            for name in _users_modules():
                del sys.modules[name]
            os.environ.clear()
            os.environ.update(environment)
            sys.path[:] = path
            linecache.clearcache()
            gc.collect()

    def _listen(self, orders: "queue.SimpleQueue[bytes]") -> None:
        for order in self._orders:
            orders.put(order)
        if self._told is not None:
            os.kill(self._pid, signal.SIGINT)
            time.sleep(_ORPHAN_SECONDS)
        os.killpg(0, signal.SIGKILL)

    def _report(self, message: dict[str, Any]) -> None:
        data = json.dumps(message).encode() + b"\n"
        with self._lock, suppress(OSError):
            while data and os.getpid() == self._pid:
                data = data[os.write(self._reports, data) :]

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        """A write is reported before it happens, so the watch never takes it for an edit."""
        if event not in ("open", "os.rename", "os.remove") or (told := self._told) is None:
            return
        for name in arguments[: 2 if event == "os.rename" else 1]:
            if not isinstance(name, str | bytes | os.PathLike):
                continue
            path = os.path.abspath(os.fsdecode(name))  # noqa: PTH100 - runs on every open
            if not is_users(path) or path.startswith(_SYSTEM) or f"{os.sep}.evalstand{os.sep}" in path:
                continue
            kind = "written" if event != "open" or arguments[2] & (os.O_WRONLY | os.O_RDWR) else "read"
            if kind == "read" and path.endswith(".pyc") and "__pycache__" in path:
                raise FileNotFoundError(path)  # the import system then compiles the source
            if (kind, path) not in told and not os.path.isdir(path):  # noqa: PTH112
                told.add((kind, path))
                self._report({kind: [path]})

    def _cycle(self, order: dict[str, Any]) -> dict[str, Any]:
        project = Project(Path(order["root"]), Path(order["record"]))
        self._report({"read": [str(project.root / name) for name in (".env", "pyproject.toml")]})
        try:
            workspace = self._workspace = Workspace(project, Request(**order["request"]))
        except UsageError as error:
            return {"end": "refused", "problem": str(error)}
        workspace.policy.flying_elsewhere = order["flying"]
        try:
            with closing(workspace), workspace.active():
                for source in self._packages:  # they are not imported again, so they would not be seen
                    workspace.observer.note(source)
                was_interrupted = complete(
                    workspace, self._opened(workspace, _the_one(workspace)), self
                ).was_interrupted
        except UsageError as error:
            is_syntax = "SyntaxError" in str(error) or "IndentationError" in str(error)
            end = "refused" if isinstance(error, NothingSelected) else "failed"
            return {"end": end, "problem": Masker().text(str(error)), "is_fit": is_syntax, "is_syntax": is_syntax}
        finally:
            used = {source for source, value in list(workspace.observer.seen) if value is not None}
            self._packages |= {source for source in used if source.kind == "package"}
            written = {source for source, value in workspace.observer.seen if value is None}
            self._report(
                {
                    "read": [
                        str(project.root / each.name) for each in used - written if each.kind in ("folder", "database")
                    ]
                }
            )
        return (
            {"end": "failed", "problem": "The eval interrupted itself.", "is_fit": False}
            if was_interrupted
            else {"end": "done"}
        )

    def _opened(self, workspace: Workspace, plan: RunPlan) -> Iterator[OpenRun]:
        """With no carrying, whatever the Experiment says."""
        [header] = headers_for(workspace, [plan])
        yield OpenRun(workspace, plan, header)
        read = [str(workspace.project.root / each.name) for each in declared_sources(workspace, plan.evals[0])]
        self._report({"run": str(workspace.project.record / "runs" / header.id), "read": read})

    def follow(self, progress: Progress) -> None:
        """The watch follows the segments instead."""

    def tell(self, message: str) -> None:
        """The Run was cancelled and is sealed, and its model calls are being finished."""
        assert self._workspace
        self._report({"end": "failed", "problem": message, "is_fit": False, "flying": self._workspace.policy.flying})
        self._workspace.finish_calls(None)
        os.killpg(0, signal.SIGKILL)


def _the_one(workspace: Workspace) -> RunPlan:
    plans = workspace.plan()
    evals = list(dict.fromkeys(each.declared.name for plan in plans for each in plan.evals))
    if len(evals) > 1:
        raise NothingSelected(
            f"watch runs one Eval, and there are {len(evals)}. Choose with --eval: {', '.join(map(repr, evals))}."
        )
    if len(plans) > 1:
        names = ", ".join(repr(plan.experiment.name) for plan in plans)
        raise NothingSelected(
            f"{evals[0]!r} is in {len(plans)} Experiments, and watch runs one. Choose with -e: {names}."
        )
    require_ready(workspace, plans[0])
    return plans[0]


def _users_modules() -> dict[str, str]:
    """Each one's file, or for a package with none, its folder."""
    found = {}
    for name, module in list(sys.modules.items()):
        known = getattr(module, "__dict__", {})
        with suppress(LookupError, TypeError):  # a namespace package asks its parent, which may be gone
            if (place := known.get("__file__") or next(iter(known.get("__path__", ())), None)) and is_users(place):
                found[name] = place
    return found


def _users_code_goes_on() -> bool:
    """In a thread that cannot be stopped, or in a compiled module that cannot be loaded again."""
    frames = (frame for top in sys._current_frames().values() for frame, _ in walk_stack(top))
    is_running = any(is_users(frame.f_code.co_filename) for frame in frames)
    return is_running or any(place.endswith((".so", ".pyd")) for place in _users_modules().values())


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        _Worker().serve()
    os.killpg(0, signal.SIGKILL)
