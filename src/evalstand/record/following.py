"""Forwards."""

from evalstand.record.locks import WATCH_PREFIX as WATCH  # noqa: F401 - FORWARD
from evalstand.record.locks import scratch_record, started_here  # noqa: F401 - FORWARD
from evalstand.record.reader import RunFollower as Follower  # noqa: F401 - FORWARD
