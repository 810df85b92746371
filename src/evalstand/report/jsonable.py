"""Moved."""

from evalstand.results.json_data import json_bytes, jsonable  # noqa: F401 - FORWARD
