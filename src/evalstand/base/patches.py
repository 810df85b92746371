"""The difference between two texts, as a unified diff."""

import re
from difflib import unified_diff
from itertools import islice


def patch_between(before: str, after: str) -> str:
    """Return the hunks of a unified diff, without the two lines that name the files."""
    lines = islice(unified_diff(_lines_of(before), _lines_of(after)), 2, None)
    return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)


def _lines_of(text: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", text)  # `splitlines` would also break at a form feed or a lone \r
