"""Moved."""

from evalstand.authoring.sandbox import Sandbox  # noqa: F401 - FORWARD
