"""Moved."""

from evalstand.terminal.progress import CycleLog  # noqa: F401 - FORWARD
