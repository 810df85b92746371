"""Moved."""

from evalstand.report.pages.overview import about_page  # noqa: F401 - FORWARD
