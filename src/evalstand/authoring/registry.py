"""Moved."""

from evalstand.authoring.declarations import collecting, is_collecting  # noqa: F401 - FORWARD
