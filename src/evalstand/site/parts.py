"""Store a huge file of a shard in parts, since GitHub refuses one over 100 MB. Only a single huge Attempt makes one.

Each part is a script that gives a slice of the file's JSON as a string. The file itself then holds only
`{"parts": [PATH, ...]}`. static/shards.js joins them as `read_whole` does.
"""

import json
import posixpath
from collections.abc import Callable

from evalstand.results.json_data import json_bytes
from evalstand.site.builder import SiteFile, content_named
from evalstand.site.scripts import SCRIPT_END, SCRIPT_START, data_script, script_data

_MOST_BYTES = 95 * 10**6
_PART_CHARACTERS = 15 * 10**6  # one may take six bytes
_PART_STEM = "part"
_LIST_START = b'{"parts":'


def in_parts(stem: str, suffix: str, data: bytes) -> list[SiteFile]:
    """Return the parts of a data script or a JSON file, if it needs any, and last the file itself."""
    if len(data) <= _MOST_BYTES:
        return [content_named(stem, suffix, data)]
    is_script = data.startswith(SCRIPT_START)
    text = (data[len(SCRIPT_START) : -len(SCRIPT_END)] if is_script else data).decode()
    part_stem = f"{posixpath.dirname(stem)}/{_PART_STEM}"
    parts = [
        content_named(part_stem, ".js", data_script(text[start : start + _PART_CHARACTERS]))
        for start in range(0, len(text), _PART_CHARACTERS)
    ]
    listing = {"parts": [part.path for part in parts]}
    return [*parts, content_named(stem, suffix, data_script(listing) if is_script else json_bytes(listing))]


def is_part(path: str) -> bool:
    return posixpath.basename(path).startswith(f"{_PART_STEM}-")


def read_whole(read: Callable[[str], bytes], path: str) -> bytes:
    """Return the data that `in_parts` was given."""
    data = read(path)
    is_script = data.startswith(SCRIPT_START)
    if not data.startswith(_LIST_START, len(SCRIPT_START) if is_script else 0):
        return data
    listing = script_data(data) if is_script else json.loads(data)
    whole = "".join(script_data(read(part)) for part in listing["parts"]).encode()
    return b"".join((SCRIPT_START, whole, SCRIPT_END)) if is_script else whole
