"""What the first release hashed, cached and printed still holds, so that an upgrade costs no user a paid call."""

import json
import shutil
import sqlite3
from contextlib import closing
from functools import reduce
from operator import getitem

from released.samples import HERE, documents_of, hashes_of, replies_of

RECORDED = json.loads((HERE / "replies.json").read_bytes())


def test_config_and_case_hashes_are_those_of_the_first_release(project):
    assert hashes_of(project) == json.loads((HERE / "hashes.json").read_bytes())


def test_a_cache_of_the_first_release_answers_every_call(project):
    path = project.root / ".evalstand/cache/replies.sqlite"
    path.parent.mkdir(parents=True)
    with closing(sqlite3.connect(path)) as cache:
        cache.executescript((HERE / "cache.sql").read_text("utf-8"))
    assert replies_of(project, "--offline", env=RECORDED["addresses"]) == RECORDED["replies"]


def test_a_cassette_of_the_first_release_answers_every_call(project):
    shutil.copy(HERE / "cassette.jsonl", project.root)
    replies = replies_of(project, "--offline", "--cassette", "cassette.jsonl", env=RECORDED["addresses"])
    assert replies == RECORDED["replies"]


def released_part(current, released):
    """`current` without the fields that were added after the release."""
    if isinstance(current, dict) and isinstance(released, dict):
        return {key: released_part(value, released[key]) for key, value in current.items() if key in released}
    if isinstance(current, list) and isinstance(released, list) and len(current) == len(released):
        return [released_part(*pair) for pair in zip(current, released, strict=True)]
    return current


def test_every_json_field_of_the_released_record_keeps_its_value_unless_that_was_wrong(project):
    """`corrected.json` has the right values, by their paths. The release gave a case a vote for each repeat in the
    floors, left the crashed case `at` out of comparisons, and gave values too narrow an interval."""
    released = dict(map(json.loads, (HERE / "documents.jsonl").read_bytes().splitlines()))
    for path, right in json.loads((HERE / "corrected.json").read_bytes()).items():
        *steps, field = (int(step) if step.isdigit() else step for step in path.split("/"))
        holder = reduce(getitem, steps, released)
        assert holder[field] != right, path
        holder[field] = right
    assert released_part(documents_of(project), released) == released
