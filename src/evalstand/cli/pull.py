"""Forwards."""

from evalstand.cli.sharing import pull  # noqa: F401 - FORWARD
