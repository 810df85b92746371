"""The settings that `init` turns on in a project with no eval file. As defaults they could break existing evals."""

import re
import tomllib
from typing import NamedTuple

from evalstand.base.project import Project
from evalstand.runner.load import has_eval_file

# Each with the comment that is written beside it.
_TURNED_ON = {
    "parallel": "Experiments run at the same time",
    "capture": "calls through an SDK are recorded and cached",
    "compact": "the report holds each text once",
}
_TABLE_LINE = re.compile(rb"^(?:\xef\xbb\xbf)?[ \t]*\[tool\.evalstand\].*\n", re.MULTILINE)


class FirstSettings(NamedTuple):
    """What became of those settings."""

    names: list[str]  # those that the project had not chosen for itself
    were_written: bool


def write_first_settings(project: Project) -> FirstSettings:
    """Add the settings to the root's pyproject.toml, unless it has evals. No other byte of the file changes."""
    if has_eval_file(project.root):
        return FirstSettings([], were_written=False)
    path = project.root / "pyproject.toml"
    old = path.read_bytes() if path.exists() else b""
    names = [name for name in _TURNED_ON if name not in _setting_names(old)]
    if not names:
        return FirstSettings([], were_written=False)
    newline = b"\r\n" if b"\r\n" in old else b"\n"
    lines = b"".join(f"{name} = true  # {_TURNED_ON[name]}".encode() + newline for name in names)
    text = old + newline if old and not old.endswith(b"\n") else old
    if table := _TABLE_LINE.search(text):
        new = text[: table.end()] + lines + text[table.end() :]
    else:
        new = (text + newline if text else b"") + b"[tool.evalstand]" + newline + lines
    if not _setting_names(new).issuperset(names):  # the file is broken, or has the table in another form
        return FirstSettings(names, were_written=False)
    path.write_bytes(new)
    return FirstSettings(names, were_written=True)


def _setting_names(pyproject: bytes) -> set[str]:
    """Return the keys of `[tool.evalstand]`, or none if the file cannot be read."""
    try:
        return set(tomllib.loads(pyproject.decode("utf-8-sig"))["tool"]["evalstand"])
    except (ValueError, KeyError, TypeError):
        return set()
