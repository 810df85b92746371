"""The one exception for a user's mistake, and wording that such messages share."""

from collections.abc import Iterable


class UsageError(ValueError):
    """A mistake that the user can mend. Commands print the message, with no traceback, and exit with 2.

    The message gives the value, the place and the next step.
    """


class NothingSelected(UsageError):
    """The command's own options are at fault, so no edit of the project is likely to mend it."""


def choices(wrong: str, known: Iterable[str], noun: str) -> str:
    """A sentence that offers the nearest of the known names, or else lists them."""
    from difflib import get_close_matches

    names = list(known)
    if near := get_close_matches(wrong, names, n=3):
        return f"Did you mean {' or '.join(map(repr, near))}?"
    if not names:
        return f"There are no {noun}."
    more = f" and {len(names) - 12} more" if len(names) > 12 else ""
    return f"The {noun} are {', '.join(map(repr, names[:12]))}{more}."
