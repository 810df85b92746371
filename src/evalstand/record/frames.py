"""Forwards."""

from evalstand.record.segments import HEAD_SIZE, frame, scan  # noqa: F401 - FORWARD
