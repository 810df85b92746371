"""Forwards."""

from evalstand.cli.sharing import push  # noqa: F401 - FORWARD
