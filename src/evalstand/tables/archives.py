"""Forwards."""

from evalstand.tables.limits import require_modest_archive  # noqa: F401 - FORWARD
