"""Names that have moved."""

from evalstand.runner.request import parse_keywords  # noqa: F401 - FORWARD
