"""Follow the text of a file that was read while the project loaded: into `params`, a scorer, or a task.

One module often reads several files for different ends, such as a prompt for each Experiment and a rubric. The stack
cannot tell those apart, but the text can be looked for where it ended up.
"""

import gc
import json
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import NamedTuple

from evalstand.authoring.declarations import Experiment
from evalstand.authoring.identity import describe_for_hash
from evalstand.base.sources import Source
from evalstand.runner.reach import words_in
from evalstand.runner.routes import is_users_code

_NOT_WORDS = re.compile(r"\{+ ?\w* ?\}+|\$\{?[a-z_]\w*|\\[nrt]")  # a template's placeholders, and JSON's escapes
_JSON_WORDS = {"True": "true", "False": "false", "None": "null"}
_MOST_OBJECTS = 200_000
_SHORTEST_TELLING_TEXT = 12  # characters. Shorter text is found in a file, or in a library's objects, by chance
_LOOKS_UP_BY_TEXT = frozenset({"globals", "eval", "exec"})


class SettingsOrigin(NamedTuple):
    """Where the settings of one Experiment came from."""

    files: set[Source]  # those whose text is in them
    other_words: set[str]  # their words that no such file accounts for

    def is_explained_by(self, words: Iterable[str]) -> bool:
        """Return whether the rest of the settings could be spelled out by code that has these words."""
        return self.other_words <= {_JSON_WORDS.get(word, word) for word in words} | set(words)


def settings_origin(experiment: Experiment, texts: Mapping[Source, str]) -> SettingsOrigin:
    """Find the files whose words are all in an Experiment's model, params, version or agent."""
    given = [value for value in (experiment.model, experiment.version) if value is not None]
    values = list(_leaves([given, experiment.params]))
    # An agent's settings also have defaults and names of ours, which are in nobody's code. Its prose is the user's.
    values += [value for value in _leaves(describe_for_hash(experiment.agent)) if " " in value]

    # A value that is the whole of one file is not put together from others, though it may have all of their words.
    whole = {text.strip() for text in texts.values()}.intersection(value.strip() for value in values)
    files = {source for source, text in texts.items() if text.strip() in whole}
    words = Counter(word for value in values if value.strip() not in whole for word in _words_of(value))
    other_words = words.copy()
    for source, text in texts.items():
        own_words = Counter(_words_of(text))
        if own_words <= words:
            files.add(source)
            other_words -= own_words
    return SettingsOrigin(files, set(other_words))


def _words_of(text: str) -> list[str]:
    return words_in(_NOT_WORDS.sub(" ", text))


def _leaves(value: object) -> Iterator[str]:
    """Yield the keys and the values in plain data, as text."""
    if isinstance(value, dict):
        yield from _leaves(list(value.items()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _leaves(item)
    else:
        yield value if isinstance(value, str) else json.dumps(value, default=str)


class Holdings:
    """What some functions can get at without being given it: their variables, and all that those refer to."""

    def __init__(self, functions: Iterable[object], data: Iterable[object] = ()) -> None:
        """`data` is searched too, but only for whole lines of a file."""
        self.is_complete = True  # False if there was too much to search
        self.function_names: set[str] = set()
        self._texts: set[str] = set()
        self._telling: set[str] = set()  # those that are unlikely to be in a file by chance
        self._search([*((each, False) for each in data), *((each, True) for each in functions)])
        self._joined = "\0".join(self._texts)

    def has_all_of(self, text: str) -> bool:
        """Return whether each line of a file's text is held."""
        lines = _lines_of(text)
        return bool(lines) and all(line in self._joined for line in lines)

    def may_have_some_of(self, text: str) -> bool:
        """Return whether any line or piece of a file's text is held, or might be."""
        lines = _lines_of(text)
        telling = [line for line in lines if len(line) >= _SHORTEST_TELLING_TEXT] or lines
        if not self.is_complete or not lines or any(line in self._joined for line in telling):
            return True
        folded = text.casefold()
        return any(piece in folded for piece in self._telling)

    def _search(self, waiting: list[tuple[object, bool]]) -> None:
        """Collect the text among some objects. Each comes with whether even short text in it is telling."""
        searched: dict[int, object] = {}  # the objects are kept, so that no id is used again
        while waiting:
            value, is_own = waiting.pop()
            kind = type(value)  # `isinstance` would ask a proxy for its `__class__`
            if issubclass(kind, str | bytes | int | float):
                self._add_text(value, is_own=is_own)
                continue
            if id(value) in searched:
                continue
            searched[id(value)] = value
            if len(searched) > _MOST_OBJECTS:
                self.is_complete = False
                return
            if issubclass(kind, ModuleType | type):
                if isinstance(value, ModuleType | type) and is_users_code(value):
                    inside = [each for name, each in vars(value).items() if not _is_special(name, each)]
                    waiting += [(each, True) for each in (*inside, *getattr(value, "__bases__", ()))]
            elif type(value) is FunctionType:
                self.function_names.add(value.__code__.co_name)
                waiting += [(each, is_users_code(value)) for each in _variables_of(value)]
            elif not issubclass(kind, CodeType | FrameType):
                is_container = kind.__module__ in ("builtins", "collections", "functools", "re")
                is_still_own = is_own and (is_container or is_users_code(kind))
                waiting += [(each, is_still_own) for each in gc.get_referents(value)]
                if type(value) is dict:  # whose keys the collector passes over
                    waiting += [(key, False) for key in list(value)]

    def _add_text(self, value: object, *, is_own: bool) -> None:
        if type(value) is bytes:
            value = value.decode(errors="replace")
        elif type(value) in (int, float) and value.__sizeof__() < 100:
            value = str(value)
        if isinstance(value, str):
            text = value.strip().casefold()
            self._texts.add(text)
            if text and (is_own or len(text) >= _SHORTEST_TELLING_TEXT):
                self._telling.add(text)


def _lines_of(text: str) -> list[str]:
    """Return the lines of a text, cut at a template's placeholders."""
    pieces = (piece.strip().casefold() for line in text.splitlines() for piece in _NOT_WORDS.split(line))
    return [piece for piece in pieces if piece]


def _is_special(name: object, value: object) -> bool:
    """Return whether an attribute of a module or a class is Python's own, such as `__file__` or `__builtins__`."""
    return str(name).startswith("__") and str(name).endswith("__") and not callable(value)


def _variables_of(function: FunctionType) -> Iterator[object]:
    """Yield a function's defaults and closure, and if it is the user's, the globals and modules that it names."""
    yield from (function.__defaults__, function.__kwdefaults__, function.__closure__, vars(function))
    if not function.__code__.co_filename.endswith(".py"):  # a compiled template has its text as constants
        yield function.__code__.co_consts
    if not is_users_code(function):
        return
    names = set(_names_in(function.__code__))
    namespace = function.__globals__
    if names & _LOOKS_UP_BY_TEXT:
        names.update(name for name, value in namespace.items() if not _is_special(name, value))
    yield from (namespace[name] for name in names if name in namespace)
    # What it imports when it is called, perhaps by a relative name.
    last_parts = {name.rpartition(".")[2] for name in names}
    yield from (module for name, module in list(sys.modules.items()) if name.rpartition(".")[2] in last_parts)


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
