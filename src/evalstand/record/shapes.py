"""Forwards."""

from evalstand.record.validate import PAYLOADS, header_fault, is_attempt, seal_fault  # noqa: F401 - FORWARD
