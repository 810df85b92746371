"""The Row that every reader yields, and how its names are compared and its values quoted.

This module is apart from the readers because every eval file imports it, whether or not it reads a dataset.
"""

from typing import Any, NamedTuple
from unicodedata import normalize


class Row(NamedTuple):
    """One row of a user's file: its values by column name, and where it was found."""

    values: dict[str, Any]
    place: str
    """The row's position as a message gives it, such as `tickets.csv line 4`."""
    is_cells: bool = False
    """Whether the values are a table's cells: all text, where empty text may as well mean nothing."""


def column_key(name: str) -> str:
    """Return what is equal in two spellings of one column's name, such as ` Input ` and `input`."""
    return " ".join(normalize("NFKC", name).casefold().split())


def excerpt(value: object) -> str:
    """Return a value as a message shows it: short, with invisible characters spelled out."""
    shown = repr(value)
    return shown if len(shown) <= 100 else f"{shown[:97]}..."
