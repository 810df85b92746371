"""Names that have moved."""

from evalstand.runner.request import Shard  # noqa: F401 - FORWARD
