"""Forwards."""

from evalstand.record.validate import PAYLOAD_CHECKS as PAYLOADS  # noqa: F401 - FORWARD
from evalstand.record.validate import header_fault, is_attempt, seal_fault  # noqa: F401 - FORWARD
