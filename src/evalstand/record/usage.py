"""Forwards."""

from evalstand.record.payloads import calls_among, reuse_of, usage_of  # noqa: F401 - FORWARD
