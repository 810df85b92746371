"""Moved."""

from evalstand.report.pages.compare import comparisons_page, sides_page  # noqa: F401 - FORWARD
