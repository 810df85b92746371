"""Moved."""

from evalstand.authoring.declarations import Eval, evaluate  # noqa: F401 - FORWARD
