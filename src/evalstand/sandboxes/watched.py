"""Moved."""

from evalstand.authoring.sandbox import RecordingSandbox as WatchedSandbox  # noqa: F401 - FORWARD
