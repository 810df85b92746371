"""Moved."""

from evalstand.authoring.identity import BuiltIn, functions_in, is_imported  # noqa: F401 - FORWARD
from evalstand.authoring.identity import describe_for_hash as described  # noqa: F401 - FORWARD
