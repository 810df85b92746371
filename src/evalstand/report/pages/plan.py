"""Moved."""

from evalstand.report.pages.batch import plan_page  # noqa: F401 - FORWARD
