"""Moved."""

from evalstand.report.blocks import from_data, to_data  # noqa: F401 - FORWARD
from evalstand.report.custom import checked_blocks as checked  # noqa: F401 - FORWARD
