"""What the tests of agents and sandboxes share: stored evidence, and the programs that sandboxes need."""

import os
import shutil
from pathlib import Path

import pytest

from evalstand.record.catalog import Catalog
from evalstand.record.reader import SlotReader

IMPORTS = "from evalstand import agents, sandboxes\nfrom evalstand.agents import ToolCall, Turn\n"


def need(*programs):
    if missing := [name for name in programs if not shutil.which(name)]:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{', '.join(missing)} is not installed")


def write_eval(project, code, name="qa_eval.py"):
    """As `project.write_eval`, with the names for agents too."""
    path = project.write_eval(code, name)
    path.write_text(IMPORTS + path.read_text())


def attempts(project, run):
    """Each Attempt's Attachments and status by case id, with its scores by name as (value, passed, error, metadata)."""
    found = {}
    with SlotReader(Catalog.read(project.record)) as reader:
        for slot in reader.all_slots(reader.catalog.sealed[run["id"]]):
            stored = reader.attachments(slot.attempt).payloads
            scores = {name: tuple(rest) for name, *rest in stored.get("scores", ())}
            error = stored.get("error", {}).get("message")
            found[slot.case_id] = stored | {"status": slot.attempt.status, "scores": scores, "error": error}
    return found


def is_running(word):
    """Whether a process has this word, which the test made up, among its arguments."""
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            if word.encode() in path.read_bytes().split(b"\0"):
                return True
        except OSError:
            continue
    return False


def long_nap():
    """An argument for `sleep` that no other process has."""
    return str(10**6 + int.from_bytes(os.urandom(3)))
