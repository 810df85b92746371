"""Forwards."""

from evalstand.record.reader import NO_ATTACHMENTS, Attachments, Slot, SlotReader  # noqa: F401 - FORWARD
from evalstand.record.reader import SlotMember as How  # noqa: F401 - FORWARD
from evalstand.record.reader import SlotState as State  # noqa: F401 - FORWARD
