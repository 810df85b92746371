"""An exception as the Record keeps it: `Type: message`, and the frames that are the user's."""

import linecache
import os
from collections.abc import Iterable, Iterator
from traceback import walk_tb
from types import FrameType
from typing import Any, NamedTuple

from evalstand.base.project import Project
from evalstand.models import describe_error
from evalstand.runner.code import is_users

_MOST_FRAMES = 20


class Failure(NamedTuple):
    message: str
    frames: list[str]


def failure_of(error: BaseException, project: Project) -> Failure:
    # A task group's own message says only that something in it failed.
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    message = describe_error(error)
    if isinstance(error, BaseExceptionGroup):
        message += "".join(f"\n{describe_error(each)}" for each in error.exceptions[:5])
    elif error.__cause__ is not None and (cause := describe_error(error.__cause__)) not in message:
        message += f"\nCaused by {cause}"
    if project.root.parent != project.root:
        message = message.replace(f"{project.root}{os.sep}", "")
    return Failure(message, users_frames(walk_tb(error.__traceback__), project))


def users_frames(stack: Iterable[tuple[FrameType, int]], project: Project) -> list[str]:
    """Outermost first, as in a traceback."""
    places = [(frame.f_code, line) for frame, line in stack if is_users(frame.f_code.co_filename)]
    return [
        f"  {project.relative(code.co_filename)}:{line} in {code.co_name}\n"
        f"    {linecache.getline(code.co_filename, line or 0).strip()}"
        for code, line in places[-_MOST_FRAMES:]
    ]


def awaiting_stack(coroutine: Any) -> Iterator[tuple[FrameType, int]]:
    """Where a suspended coroutine is waiting, outermost first."""
    while frame := getattr(coroutine, "cr_frame", None):
        yield frame, frame.f_lineno
        coroutine = coroutine.cr_await
