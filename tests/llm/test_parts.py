"""The small rules beneath a call: replayed pieces, stored replies, keys, and the time that importing an SDK takes."""

import pytest

from evalstand.authoring.calls import CallPolicy, SdkImport
from evalstand.base.project import Project
from evalstand.llm.request import KeyedRequest, make_request
from evalstand.llm.response import Reply

HELLO = [{"role": "user", "content": "hello"}]


@pytest.mark.parametrize(
    ("text", "lengths", "pieces"),
    [
        ("abcdef", None, ["abcdef"]),
        ("abcdef", [1, 2, 3], ["a", "bc", "def"]),
        ("abcdefgh", [1, 2, 3], ["a", "bc", "defgh"]),
        ("ab", [1, 2, 3], ["a", "b"]),
        (None, None, []),
    ],
)
def test_a_replayed_stream_gives_the_whole_text_whatever_lengths_were_stored(text, lengths, pieces):
    reply = Reply({"choices": [{"message": {"content": text}}]}, latency_ms=1, pieces=lengths)
    assert reply.text_in_pieces() == pieces


def test_a_stored_reply_may_have_fields_from_a_later_version():
    assert Reply.from_stored([{}, 1.5, None, [2], "new"]) == Reply({}, latency_ms=1.5, pieces=[2])


def test_only_an_address_given_in_the_call_is_part_of_the_cassette_key(monkeypatch):
    def keyed(**params):
        return KeyedRequest(make_request("m", HELLO, params), repeat=0, occurrence=0, bypasses_cache=False)

    monkeypatch.setenv("OPENAI_BASE_URL", "http://one.invalid/v1")
    first = keyed()
    monkeypatch.setenv("OPENAI_BASE_URL", "http://two.invalid/v1")
    second = keyed()
    explicit = keyed(api_base="http://user:password@two.invalid/v1")
    assert first.cassette_key == second.cassette_key != explicit.cassette_key
    assert first.cache_key != second.cache_key == explicit.cache_key


def test_only_the_part_of_an_import_that_a_task_waited_for_is_counted(tmp_path):
    policy = CallPolicy(
        Project(tmp_path, tmp_path), sdk_imports=[SdkImport(0, 1), SdkImport(2, 5), SdkImport(started=9)]
    )
    assert policy.sdk_import_seconds(since=3, until=10) == 3
