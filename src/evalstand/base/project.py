"""The project: its root folder, the folders that evalstand keeps in it, and its settings."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evalstand.base import options
from evalstand.base.errors import UsageError, choices

_IGNORE = """\
# evalstand's folder. Git ignores all of it.
# To keep results in Git, remove the # from the last three lines. They hold your inputs and outputs.
*
#!.gitignore
#!record/
#!record/**
"""
_SETTINGS = {
    "budget": options.dollars,
    "cassette": options.text,
    "concurrency": options.whole_number,
    "notes": options.texts,
    "offline": options.switch,
    "prices": options.prices,
    "repeat": options.whole_number,
    "report": options.text,
    "requests_per_minute": options.above_zero,
    "templates": options.text,
    "threshold": options.thresholds,
    "timeout": options.seconds,
}


@dataclass(frozen=True)
class Project:
    root: Path
    record: Path

    @classmethod
    def find(cls, record: Path | None = None) -> "Project":
        """The project around the current folder, with its own Record unless another is named."""
        here = Path.cwd()
        marks = (".evalstand", "pyproject.toml", ".git")
        root = next((f for f in (here, *here.parents) if any((f / mark).exists() for mark in marks)), here)
        return cls(root, root / ".evalstand" / "record" if record is None else _record_at(record))

    @property
    def home(self) -> Path:
        return self.root / ".evalstand"

    @property
    def cache(self) -> Path:
        return self.home / "cache"

    @property
    def site(self) -> Path:
        return self.home / "site"

    def make_home(self) -> None:
        self.home.mkdir(exist_ok=True)
        if not (ignore := self.home / ".gitignore").exists():
            partial = ignore.with_name(f"{os.getpid()}.partial")  # a full disk must not leave half of it for good
            partial.write_text(_IGNORE, encoding="utf-8")
            partial.replace(ignore)

    def relative(self, path: Path | str) -> str:
        """A path as the Record holds it: from the root, with forward slashes."""
        try:
            return os.path.relpath(path, self.root).replace(os.sep, "/")
        except ValueError:  # on another drive
            return Path(path).name

    def settings(self) -> dict[str, Any]:
        """`[tool.evalstand]` of pyproject.toml, checked."""
        path = self.root / "pyproject.toml"
        if not path.is_file() or "evalstand" not in (text := read_text(path)):
            return {}
        import tomllib

        try:
            table = tomllib.loads(text).get("tool", {}).get("evalstand", {})
        except tomllib.TOMLDecodeError as error:
            raise UsageError(f"{shown(path)} is not valid TOML: {error}.") from None
        if not isinstance(table, dict):
            raise UsageError(f"{shown(path)}: tool.evalstand must be a table, written [tool.evalstand].")
        for name in table.keys() - _SETTINGS.keys():
            hint = choices(name, _SETTINGS, "settings")
            raise UsageError(f"{shown(path)}: [tool.evalstand] has no setting {name!r}. {hint}")
        return {name: _SETTINGS[name](value, f"{shown(path)}: {name}") for name, value in table.items()}

    def load_env(self) -> None:
        """Set the variables of the root's `.env` that are not set already."""
        if (path := self.root / ".env").is_file():
            from io import StringIO

            from dotenv import load_dotenv

            load_dotenv(stream=StringIO(read_text(path), newline=None))


def shown(path: Path | str) -> str:
    """A path as messages give it: from the current folder when it is inside it."""
    path, here = Path(path), Path.cwd()
    return str(path.relative_to(here) if path.is_relative_to(here) else path)


def _record_at(path: Path) -> Path:
    if path.is_file():
        with path.open("rb") as file:
            if file.read(6) == b"SQLite":
                raise UsageError(
                    f"{path} is a SQLite database, as evalstand 1.0.2 writes. A Record is a folder. "
                    f"To add its Runs to yours: evalstand import {path}"
                )
        raise UsageError(f"{path} is a file. A Record is a folder, such as .evalstand/record.")
    path = path.resolve()
    return next((inner for inner in (path / "record", path / ".evalstand/record") if (inner / "runs").is_dir()), path)


def read_text(path: Path) -> str:
    import webencodings

    try:
        return str(webencodings.decode(path.read_bytes(), "utf-8", "strict")[0])
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{shown(path)} line {line} is not UTF-8. Save the file as UTF-8.") from None
