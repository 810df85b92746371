"""Forwards."""

from evalstand.base.git import RemoteBranch  # noqa: F401 - FORWARD
