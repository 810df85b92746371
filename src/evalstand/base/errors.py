"""The exception for a user's mistake, and wording that such messages share."""

from collections.abc import Iterable

_MOST_LISTED = 12


class UsageError(ValueError):
    """A mistake that the user can fix. Commands print the message, with no traceback, and exit with 2.

    The message gives the value, the place and the next step.
    """


class NothingSelected(UsageError):
    """The command's own options are at fault, so no edit of the project is likely to fix it."""


def choices(wrong: str, known: Iterable[str], noun: str) -> str:
    """Return a sentence that offers the known names nearest to a wrong one, or else lists them. `noun` is plural."""
    from difflib import get_close_matches

    names = list(known)
    if not names:
        return f"There are no {noun}."
    nearest = get_close_matches(wrong, names, n=3)
    if nearest:
        return f"Did you mean {' or '.join(map(repr, nearest))}?"
    more = f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else ""
    return f"The {noun} are {', '.join(map(repr, names[:_MOST_LISTED]))}{more}."
