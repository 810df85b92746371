"""Names that have moved."""

from evalstand.runner.load import load_cases  # noqa: F401 - FORWARD
