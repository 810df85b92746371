"""Forwards."""

from evalstand.cli.importing import import_  # noqa: F401 - FORWARD
