"""Moved."""

from evalstand.authoring.declarations import Place, calling_place  # noqa: F401 - FORWARD
