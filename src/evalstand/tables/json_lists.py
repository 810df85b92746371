"""Forwards. tests/durability/test_limits.py patches this name."""

from evalstand.tables.limits import LONGEST_ROW  # noqa: F401 - FORWARD
