"""Tell the user's code from everyone else's, and describe its errors without our own frames."""

import linecache
import os
import site
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from traceback import walk_tb
from types import FrameType
from typing import NamedTuple

from evalstand.authoring.declarations import Place
from evalstand.base.errors import UsageError
from evalstand.base.files import shown
from evalstand.base.project import Project
from evalstand.models import describe_error

_OWN_FOLDER = str(Path(__file__).parent.parent) + os.sep
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep  # noqa: PTH120
_MOST_FRAMES = 20
_MOST_GROUPED_ERRORS = 5


@cache
def package_folders() -> tuple[str, ...]:
    """Return the folders that hold installed packages, each ending in a separator."""
    on_path = [entry for entry in sys.path if entry.endswith(("site-packages", "dist-packages"))]
    return tuple(folder + os.sep for folder in {*site.getsitepackages(), site.getusersitepackages(), *on_path})


def is_user_path(path: str) -> bool:
    """Return whether a path is outside Python, the installed packages and evalstand. `<string>` is nobody's."""
    return not path.startswith(("<", _OWN_FOLDER, _STANDARD_LIBRARY, *package_folders()))


def user_module_files(modules: Iterable[object]) -> list[str]:
    """Return the files of those modules that are the user's."""
    # Through `__dict__`, since a lazy module may load itself when asked for an attribute.
    files = (getattr(module, "__dict__", {}).get("__file__") for module in modules)
    return [file for file in files if isinstance(file, str) and is_user_path(file)]


def place_of(place: Place) -> str:
    """Return where something was declared, as `file:line`."""
    return f"{shown(place.file)}:{place.line}"


class Failure(NamedTuple):
    """An exception as the Record keeps it."""

    message: str  # `Type: message`
    frames: list[str]  # only the user's, outermost first

    def with_place(self) -> str:
        """Return the message, followed by the innermost `(file:line)` if there is one."""
        if not self.frames:
            return self.message
        return f"{self.message} ({self.frames[-1].split()[0]})"


def failure_of(error: BaseException, project: Project) -> Failure:
    """Describe an exception that the user's code raised, with paths from the project's root."""
    # A task group's own message says only that something in it failed.
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    message = describe_error(error)
    if isinstance(error, BaseExceptionGroup):
        message += "".join(f"\n{describe_error(inner)}" for inner in error.exceptions[:_MOST_GROUPED_ERRORS])
    elif error.__cause__ is not None:
        cause = describe_error(error.__cause__)
        if cause not in message:
            message += f"\nCaused by {cause}"
    if project.root.parent != project.root:
        message = message.replace(f"{project.root}{os.sep}", "")
    return Failure(message, user_frames(walk_tb(error.__traceback__), project))


def user_frames(stack: Iterable[tuple[FrameType, int]], project: Project) -> list[str]:
    """Format the user's frames of a stack, which lists the outermost first, as a traceback does."""
    places = [(frame.f_code, line) for frame, line in stack if is_user_path(frame.f_code.co_filename)]
    return [
        f"  {project.relative(code.co_filename)}:{line} in {code.co_name}\n"
        f"    {linecache.getline(code.co_filename, line or 0).strip()}"
        for code, line in places[-_MOST_FRAMES:]
    ]


class UserSyntaxError(UsageError):
    """One of the user's files is not valid Python, as is often so while it is being edited."""


def loading_error(opening: str, error: BaseException, project: Project) -> UsageError:
    """Return the error to raise when the user's code fails before any case has run. Its text starts with `opening`."""
    message = opening + _explain(error, project)
    if isinstance(error, SyntaxError) or isinstance(error.__cause__, SyntaxError):
        return UserSyntaxError(message)
    return UsageError(message)


def _explain(error: BaseException, project: Project) -> str:
    """Return an error's message, followed by the user's lines that led to it."""
    if isinstance(error, SyntaxError) and error.filename:
        line = f"\n    {error.text.strip()}" if error.text else ""
        return f"{type(error).__name__}: {error.msg}\n  {project.relative(error.filename)}:{error.lineno}{line}"
    failure = failure_of(error, project)
    message = failure.message
    if isinstance(error, UsageError):
        message = str(error)
    elif isinstance(error, ModuleNotFoundError):
        message += f". Install it for the Python that runs evalstand, {sys.executable}"
    return "\n".join([message, *failure.frames])
