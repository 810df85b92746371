"""The project: its root folder, the folders that evalstand keeps in it, and its settings.

The root is the nearest folder, from the current one upwards, that has `.evalstand`, `pyproject.toml` or `.git`, or else
the current folder. Stored paths start from it, so that a Record means the same in every clone.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias, TypedDict, cast

from evalstand.base import files, options
from evalstand.base.classes import quick_dataclass
from evalstand.base.errors import UsageError, choices

_ROOT_MARKS = (".evalstand", "pyproject.toml", ".git")
_GITIGNORE = """\
# evalstand's folder. Git ignores all of it.
# To keep results in Git, remove the # from the last three lines. They hold your inputs and outputs.
*
#!.gitignore
#!record/
#!record/**
"""

# The limits on model calls: by provider, and then by the names in `_LIMITS`.
Limits: TypeAlias = dict[str, dict[str, float]]


class Settings(TypedDict, total=False):
    """`[tool.evalstand]` of pyproject.toml. A setting that is not there is absent. Paths start from the root."""

    budget: float
    capture: bool
    cassette: str
    compact: bool
    concurrency: int
    keep: int
    judge_model: str
    limits: Limits
    gates: tuple[str, ...]
    labels: str
    notes: tuple[str, ...]
    offline: bool
    parallel: bool
    prices: options.Prices
    repeat: int
    report: str
    requests_per_minute: float
    scorer_timeout: float
    templates: str
    threshold: options.Thresholds
    timeout: float
    with_sources: bool


_LIMITS: dict[str, Callable[[Any, str], float]] = {
    "requests_per_minute": options.above_zero,
    "tokens_per_minute": options.above_zero,
    "calls_in_flight": options.whole_number,
}


def _limits(value: Any, label: str) -> Limits:
    """Check the tables under `[tool.evalstand.limits]`."""
    if not isinstance(value, dict) or not all(isinstance(each, dict) for each in value.values()):
        raise UsageError(
            f"{label} must have a table for each provider, not {value!r}. "
            "Write [tool.evalstand.limits.openai], and under it a line such as tokens_per_minute = 200000."
        )
    checked: Limits = {}
    for provider, table in value.items():
        for name, limit in table.items():
            if name not in _LIMITS:
                raise UsageError(f"{label}.{provider} has no limit {name!r}. {choices(name, _LIMITS, 'limits')}")
            checked.setdefault(provider, {})[name] = _LIMITS[name](limit, f"{label}.{provider}.{name}")
    return checked


# The check of each key of `Settings`.
_SETTINGS: dict[str, Callable[[Any, str], object]] = {
    "budget": options.dollars,
    "capture": options.switch,
    "cassette": options.text,
    "compact": options.switch,
    "concurrency": options.whole_number,
    "keep": options.whole_number,
    "judge_model": options.text,
    "limits": _limits,
    "gates": options.gates,
    "labels": options.text,
    "notes": options.texts,
    "offline": options.switch,
    "parallel": options.switch,
    "prices": options.prices,
    "repeat": options.whole_number,
    "report": options.text,
    "requests_per_minute": options.above_zero,
    "scorer_timeout": options.seconds,
    "templates": options.text,
    "threshold": options.thresholds,
    "timeout": options.seconds,
    "with_sources": options.switch,
}


@quick_dataclass(frozen=True)
class Project:
    """The folder that holds a user's evals, and the Record that a command works on."""

    root: Path
    record: Path

    @classmethod
    def find(cls, record: Path | None = None) -> "Project":
        """Return the project around the current folder, with its own Record unless another is named."""
        here = Path.cwd()
        root = next((folder for folder in (here, *here.parents) if _is_root(folder)), here)
        return cls(root, root / ".evalstand" / "record" if record is None else _record_at(record))

    @property
    def home(self) -> Path:
        """The folder of everything that evalstand keeps in the project."""
        return self.root / ".evalstand"

    @property
    def cache(self) -> Path:
        """The folder of model replies and other things that can be made again."""
        return self.home / "cache"

    @property
    def facts(self) -> Path:
        """The folder of what builds have calculated from each Run."""
        return self.cache / "facts"

    @property
    def site(self) -> Path:
        """The folder that the report is built in, unless another is named."""
        return self.home / "site"

    def make_home(self) -> None:
        """Make the home folder, and have Git ignore it."""
        self.home.mkdir(exist_ok=True)
        gitignore = self.home / ".gitignore"
        if not gitignore.exists():  # it is written only once, so a full disk must not leave half of it
            files.write_atomically(gitignore, _GITIGNORE.encode(), partial=self.home / f"{os.getpid()}.partial")

    def relative(self, path: Path | str) -> str:
        """Return a path as the Record holds it: from the root, with forward slashes."""
        try:
            return os.path.relpath(path, self.root).replace(os.sep, "/")
        except ValueError:  # on another drive
            return Path(path).name

    def settings(self) -> Settings:
        """Read and check the project's settings."""
        path = self.root / "pyproject.toml"
        text = files.read_text(path) if path.is_file() else ""
        if "evalstand" not in text:  # which saves importing a TOML parser
            return {}
        return _parse_settings(text, files.shown(path))

    def load_env(self) -> None:
        """Set the variables of the root's `.env` that are not set already."""
        path = self.root / ".env"
        if path.is_file():
            from io import StringIO

            from dotenv import load_dotenv

            load_dotenv(stream=StringIO(files.read_text(path), newline=None))


def _is_root(folder: Path) -> bool:
    return any((folder / mark).exists() for mark in _ROOT_MARKS)


def _parse_settings(text: str, file: str) -> Settings:
    """Return the checked settings in the text of a pyproject.toml. Errors name it as `file`."""
    import tomllib

    try:
        table = tomllib.loads(text).get("tool", {}).get("evalstand", {})
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{file} is not valid TOML: {error}.") from None
    if not isinstance(table, dict):
        raise UsageError(f"{file}: tool.evalstand must be a table, written [tool.evalstand].")
    unknown = [name for name in table if name not in _SETTINGS]
    if unknown:
        hint = choices(unknown[0], _SETTINGS, "settings")
        raise UsageError(f"{file}: [tool.evalstand] has no setting {unknown[0]!r}. {hint}")
    return cast("Settings", {name: _SETTINGS[name](value, f"{file}: {name}") for name, value in table.items()})


def _record_at(path: Path) -> Path:
    """Return the Record that a user means by a path: itself, or the one in a project or an `.evalstand` folder."""
    if path.is_file():
        with path.open("rb") as file:
            if file.read(6) == b"SQLite":
                raise UsageError(
                    f"{path} is a SQLite database, as evalstand 1.0.2 writes. A Record is a folder. "
                    f"To add its Runs to yours: evalstand import {path}"
                )
        raise UsageError(f"{path} is a file. A Record is a folder, such as .evalstand/record.")
    path = path.resolve()
    for inner in (path / "record", path / ".evalstand" / "record"):
        if (inner / "runs").is_dir():
            return inner
    return path
