"""Moved."""

from evalstand.report.cycle import Cycle  # noqa: F401 - FORWARD
