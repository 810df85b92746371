"""Work out which of the user's modules some code can reach, from the words in each.

Importing a module that is already loaded raises no event, so imports cannot be observed. A module is taken to reach
each one whose name is anywhere in its text, which also covers `app.billing.answer` and `"app.billing:answer"`.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

_IMPORT_STATEMENT = re.compile(r"(?:from\s+[\w.]+\s+)?(?:\b|__)import(?:_module|__)?\b(?:\\\n|[^\n(#])*(?:\([^)]*)?")
# Code with any of these may use a module that it does not name.
_DYNAMIC = re.compile(
    r"\b(?:import_module|__import__|spec_from_file_location|runpy|pkgutil|pickle|sys\.modules|exec\()"
)


def words_in(text: str) -> list[str]:
    return re.findall(r"\w+", text)


class _ModuleText(NamedTuple):
    """What a module's text shows of the modules that it uses."""

    imported: frozenset[str] = frozenset()  # the words in its import statements
    words: frozenset[str] = frozenset()
    is_dynamic: bool = True  # also when it has no text, as an extension module has none


class ModuleGraph:
    """The user's modules that have been loaded, by their files from the project's root."""

    def __init__(self, root: Path) -> None:
        self.declaring: set[str] = set()  # the eval and experiment files, which only an import statement reaches
        self._root = root
        self._texts: dict[str, _ModuleText] = {}
        self._by_name: dict[str, list[str]] = {}
        self._forget_edges()

    def _forget_edges(self) -> None:
        """Start new caches. Each Eval of each Run asks much the same, until another module is loaded."""
        self.imported_by = cache(self._imported_by)
        self.never_imported = cache(self._never_imported)
        self._mentioned_by = cache(lambda file: self._meant_by(file, self.words_of(file)) - self.declaring)

    def __contains__(self, file: str) -> bool:
        return file in self._texts

    def __len__(self) -> int:
        return len(self._texts)

    def add(self, file: str) -> None:
        """Add a module, as its file is now."""
        if file not in self._texts:
            self._by_name.setdefault(_module_name(file), []).append(file)
        self._texts[file] = self._read(file)
        self._forget_edges()

    def _read(self, file: str) -> _ModuleText:
        if file.endswith(".py"):
            with suppress(OSError):
                text = (self._root / file).read_text(encoding="utf-8", errors="replace")
                return _ModuleText(
                    imported=frozenset(words_in(" ".join(_IMPORT_STATEMENT.findall(text)))),
                    words=frozenset(words_in(text)),
                    is_dynamic=bool(_DYNAMIC.search(text)),
                )
        return _ModuleText()

    def words_of(self, file: str) -> frozenset[str]:
        return self._texts.get(file, _ModuleText()).words

    def named_by(self, words: Iterable[str]) -> set[str]:
        """Return the modules, other than eval and experiment files, whose names are among some words."""
        return {file for word in words for file in self._by_name.get(word, ())} - self.declaring

    def _imported_by(self, file: str) -> set[str]:
        """Return the modules that a module's import statements name, and the packages that it lies in."""
        text = self._texts.get(file, _ModuleText())
        packages = (str(folder / "__init__.py") for folder in PurePosixPath(file).parents)
        return self._meant_by(file, text.imported) | {package for package in packages if package in self._texts}

    def reached_from(self, files: Iterable[str]) -> set[str]:
        """Return some modules, and all that they may use, in any number of steps."""
        reached = set(files)
        waiting, has_dynamic = list(reached), False
        while waiting:
            file = waiting.pop()
            found = self.imported_by(file) | self._mentioned_by(file)
            if self._texts.get(file, _ModuleText()).is_dynamic and not has_dynamic:
                has_dynamic = True
                found |= self._texts.keys() - self.declaring
            waiting += found - reached
            reached |= found
        return reached

    def _never_imported(self) -> set[str]:
        """Return the modules that no import statement leads to from an eval or experiment file.

        Something else loaded them, such as a conftest or a library's registry, so anything may use them.
        """
        reached = set(self.declaring)
        waiting = list(reached)
        while waiting:
            found = self.imported_by(waiting.pop()) - reached
            waiting += found
            reached |= found
        return self._texts.keys() - reached

    def _meant_by(self, file: str, words: frozenset[str]) -> set[str]:
        """Return the modules that some of a module's words name.

        Evals in two folders may each have an `app.py`. The name then means the one beside, unless the module also
        mentions the other's folder.
        """
        meant: set[str] = set()
        for name in words & self._by_name.keys():
            namesakes = self._by_name[name]
            if len(namesakes) > 1 and file in self.declaring and _folder_of(file) in map(_folder_of, namesakes):
                folders = {*self.words_of(file), _folder_of(file).name, ""}
                namesakes = [each for each in namesakes if _folder_of(each).name in folders]
            meant.update(namesakes)
        return meant


def _module_name(file: str) -> str:
    path = PurePosixPath(file)
    name = path.name.partition(".")[0]
    return path.parent.name if name == "__init__" else name


def _folder_of(file: str) -> PurePosixPath:
    """Return the folder that a module or a package is imported from."""
    path = PurePosixPath(file)
    return path.parent.parent if path.name == "__init__.py" else path.parent
