"""Judge from the stack of a read whether what was read can outlive the call, and in which modules.

A loader that is memoised reads a file once, and then serves Attempts that are never seen to read it. Nothing can be
memoised on a route where each function is called directly and cannot skip its call on account of anything that it
remembers. On any other route, the read may count for more than the Attempt that made it.
"""

import dis
import inspect
from collections.abc import Iterable, Iterator
from functools import cache, partial
from pathlib import PurePath
from types import BuiltinFunctionType, CodeType, FrameType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, Literal, NamedTuple

from evalstand.authoring.context import Context
from evalstand.base.project import Project
from evalstand.models import Case
from evalstand.runner.user_code import is_user_path

# Library modules that stand between the user's code and a read, and remember nothing.
_STATELESS_LIBRARIES = frozenset({"pathlib", "codecs", "contextlib", "glob", "os", "gzip", "shutil", "evalstand"})
_COMPREHENSIONS = ("<listcomp>", "<dictcomp>", "<setcomp>", "<genexpr>")
_STORES = frozenset({"STORE_GLOBAL", "STORE_ATTR", "STORE_SUBSCR"})
_MOST_ATTRIBUTE_STEPS = 2  # as in `app.prompts.load(...)`


class Route(NamedTuple):
    """What the stack of a read shows. Modules are named by their files, from the project's root."""

    is_loading: bool = False  # it is made by a module's top level, or by a cases function
    place: str = ""  # the user's innermost line
    keepers: tuple[str, ...] = ()  # modules that may keep what was read
    sharers: tuple[str, ...] = ()  # modules that may keep it, or put it in any module that they import
    is_hidden: bool = False  # some of the route is in a library or another thread, so anything may keep it
    looks_memoised: bool = False
    functions: tuple[str, ...] = ()  # the names of those of the user's that may keep it

    @property
    def keeps_nothing(self) -> bool:
        return not (self.keepers or self.sharers or self.is_hidden)


class Routes:
    """Finds the Route of each read, and judges each distinct stack once."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._known: dict[tuple[tuple[CodeType, str, int], ...], Route] = {}

    def route_from(self, origin: FrameType | None) -> Route:
        """Return the Route of the read that this frame is making."""
        frames = list(_frames_up_to_runner(origin))
        # Equal code in two files compares equal, so the file is part of the key.
        key = tuple((frame.f_code, frame.f_code.co_filename, frame.f_lasti) for frame in frames)
        if key not in self._known:
            self._known[key] = self._judge(frames)
        return self._known[key]

    def _judge(self, frames: list[FrameType]) -> Route:
        """Judge a stack, given innermost first. Its last frame is the runner's, or a module's top level."""
        users = [frame for frame in frames if _is_users(frame)]
        is_loading = bool(users) and (frames[-1] is users[-1] or module_of(frames[-1]) == "evalstand.runner.load")
        keepers, sharers, functions = set(), set(), set()
        is_hidden, looks_memoised = not frames, False
        if is_loading:  # the outermost code keeps what it loads, whoever called it
            keepers.add(self._file_of(users[-1]))
            frames = frames[: frames.index(users[-1]) + 1]
        elif frames and not module_of(frames[-1]).startswith("evalstand."):
            is_hidden = True  # a thread that the user's code started

        for callee, frame, caller in zip([None, *frames], frames, [*frames[1:], None], strict=False):
            if not _is_users(frame) and module_of(frame).partition(".")[0] not in _STATELESS_LIBRARIES:
                is_hidden = True
            if caller is None or not (_is_users(frame) or _is_users(caller)):
                continue
            if is_loading and frame.f_code.co_name in _COMPREHENSIONS:
                continue
            call = _how_called(frame, caller)
            if call == "unknown":
                is_hidden = True
            elif call == "wrapped":
                looks_memoised = True
                keepers.add(self._file_of(frame if _is_users(frame) else caller))
                functions.add(frame.f_code.co_name)
                is_hidden = is_hidden or not _is_users(frame)  # any module may have made the wrapper
            if not _is_users(frame):
                continue
            if _may_skip_call(frame, callee):
                sharers.add(self._file_of(frame))
                functions.add(frame.f_code.co_name)
                looks_memoised = looks_memoised or _stores(frame.f_code)
            elif is_loading and _stores(frame.f_code):
                keepers.add(self._file_of(frame))

        return Route(
            is_loading=is_loading,
            place=f"{self._file_of(users[0])}:{users[0].f_lineno}" if users else "",
            keepers=tuple(sorted(keepers)),
            sharers=tuple(sorted(sharers)),
            is_hidden=is_hidden,
            looks_memoised=looks_memoised,
            functions=tuple(sorted(functions)),
        )

    def _file_of(self, frame: FrameType) -> str:
        return self._project.relative(frame.f_code.co_filename)


def _frames_up_to_runner(frame: FrameType | None) -> Iterator[FrameType]:
    """Yield a stack from the inside, as far as a module's top level or the code of ours that called the user's."""
    while frame is not None:
        yield frame
        module = module_of(frame)
        if frame.f_code.co_name == "<module>" and _is_users(frame):
            return
        if module.startswith(("evalstand.runner.", "evalstand.base.threads")) and module != "evalstand.runner.loop":
            return
        frame = frame.f_back


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _is_users(frame: FrameType) -> bool:
    return is_user_path(frame.f_code.co_filename)


# Whether a function can skip its call


@cache
def _instructions(code: CodeType) -> list[dis.Instruction]:
    return list(dis.get_instructions(code))


def _stores(code: CodeType) -> bool:
    """Return whether a function assigns to anything but its own variables."""
    return "setdefault" in code.co_names or any(
        each.opname in _STORES or (each.opname == "STORE_DEREF" and each.argval in code.co_freevars)
        for each in _instructions(code)
    )


def _may_skip_call(frame: FrameType, callee: FrameType | None) -> bool:
    """Return whether a function can return without the call that it is making, because of something it remembers."""
    code, here = frame.f_code, frame.f_lasti
    before = [each for each in _instructions(code) if each.offset < here]
    returns = any(each.opname in ("RETURN_VALUE", "RETURN_CONST") for each in before)
    jumps_over = any(each.opcode in dis.hasjrel and each.opname != "SEND" and each.argval > here for each in before)
    if not returns and not jumps_over:
        return False
    if _stores(code) or any(each.opname == "IMPORT_NAME" for each in before):
        return True
    # It has a choice, which is harmless if nothing that it has looked at could differ from one call to the next.
    arguments = inspect.getargvalues(frame)
    given = [arguments.locals.get(name) for name in (*arguments.args, arguments.varargs, arguments.keywords) if name]
    outer = [frame.f_locals.get(name) for name in code.co_freevars]
    outer += [frame.f_globals.get(each.argval, len) for each in before if each.opname == "LOAD_GLOBAL"]
    if callee:
        outer = [value for value in outer if not (type(value) is FunctionType and value.__code__ is callee.f_code)]
    return not all(isinstance(value, str | int | float | PurePath | Context | Case) for value in given) or not all(
        map(_is_constant, outer)
    )


def _is_constant(value: object) -> bool:
    """Return whether a variable holds what nobody would use as a memo: a name, a path, or code of a library's."""
    if isinstance(value, ModuleType | type | FunctionType):
        return not is_users_code(value)
    return isinstance(value, PurePath | BuiltinFunctionType) or (type(value) is str and value != "")


def is_users_code(value: ModuleType | type | FunctionType) -> bool:
    """Return whether a module, a class or a function is the user's."""
    if isinstance(value, FunctionType):
        return is_user_path(value.__code__.co_filename)
    module = value if isinstance(value, ModuleType) else inspect.getmodule(value)
    attributes = getattr(module, "__dict__", {})  # a lazy module may load itself when asked for an attribute
    file = attributes.get("__file__") or next(iter(attributes.get("__path__") or ()), None)
    return isinstance(file, str) and is_user_path(file)


# Whether anything stands between a function and its caller


def _how_called(frame: FrameType, caller: FrameType) -> Literal["directly", "wrapped", "unknown"]:
    """Return how a function was called. `functools.cache` is written in C, so it leaves no frame of its own."""
    code = frame.f_code
    if code.co_name in _COMPREHENSIONS or code.co_flags & inspect.CO_COROUTINE:
        return "directly"  # a coroutine can be awaited only once, so no cache of calls can hold it
    if code.co_flags & (inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR):
        return "directly" if module_of(caller) == "contextlib" or not _is_users(frame) else "unknown"
    named = list(_named_by(caller))
    ways = {is_wrapped for value in named for is_wrapped in _ways_to(code, value)}
    if True in ways or True in _ways_to(code, frame.f_globals.get(code.co_name)):
        return "wrapped"
    # A library's method may be called on any expression, as in `(folder / name).read_text()`.
    return "directly" if ways or (not _is_users(frame) and code.co_name in caller.f_code.co_names) else "unknown"


def _named_by(frame: FrameType) -> Iterator[object]:
    """Yield what a function's code can name: its variables, and their attributes. No code of theirs is run."""
    names = frame.f_code.co_names
    values = [frame.f_globals[name] for name in names if name in frame.f_globals]
    if frame.f_code.co_name != "<module>":
        values += frame.f_locals.values()
    yield from values
    for _ in range(_MOST_ATTRIBUTE_STEPS):
        values = list({id(found): found for value in values for found in _attributes(value, names)}.values())
        yield from values


def _attributes(value: object, names: Iterable[str]) -> Iterator[object]:
    for name in names:
        found = inspect.getattr_static(value, name, None)
        if type(found) is MemberDescriptorType and not issubclass(type(value), type):  # a slot
            try:
                found = found.__get__(value)
            except (AttributeError, TypeError):
                continue
        if found is not None:
            yield found


def _ways_to(code: CodeType, value: Any, *, is_wrapped: bool = False, steps: int = 8) -> Iterator[bool]:
    """If calling a value runs this code, yield whether a wrapper that is not a Python function comes first."""
    kind = type(value)
    if kind is FunctionType:
        if value.__code__ is code:
            yield is_wrapped
        inner = [vars(value).get("__wrapped__")]
    elif kind in (MethodType, staticmethod, classmethod):
        inner = [value.__func__]
    elif kind is partial:
        inner = [value.func]
    elif kind is property:
        inner = [value.fget]
    elif issubclass(kind, type):
        inner = [inspect.getattr_static(value, "__init__", None)]
    elif callable(value):
        inner = [inspect.getattr_static(value, "__wrapped__", None)]
        is_wrapped = is_wrapped or inner[0] is not None
        inner += [each for each in [inspect.getattr_static(kind, "__call__", None)] if type(each) is FunctionType]
    else:
        return
    for each in inner:
        if each is not None and steps:
            yield from _ways_to(code, each, is_wrapped=is_wrapped, steps=steps - 1)
