"""Forwards."""

from evalstand.tables.data_file import DataFile as Source  # noqa: F401 - FORWARD
