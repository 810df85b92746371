"""The small rules beneath a call: replayed pieces, stored replies, keys, and the clock of an Attempt's calls."""

import pytest

from evalstand.authoring.call_clock import CallClock, Wait
from evalstand.llm.keys import KeyedRequest
from evalstand.llm.request import make_request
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


def test_only_the_part_of_a_wait_that_a_task_sat_through_is_left_out_and_only_once():
    clock = CallClock(first_call_at=3)
    clock.leave_out([Wait(0, 1), Wait(2, 5), Wait(started=9)])
    clock.leave_out([Wait(4, 6)])
    assert clock.waited_seconds(since=0, until=10) == 4


@pytest.mark.parametrize(
    ("steps", "seconds"),
    [
        # Each step is a time, and the call that begins or ends then. A reused one ends with its first latency.
        ([(1, "a"), (1, "a", 2), (1, "b"), (1, "b", 3)], 15),
        ([(1, "a"), (1, "b"), (1, "a", 2), (1, "b", 3)], 13),
        ([(1, "a"), (1, "b"), (1, "a", 2), (5, "b", "sent")], 10),
        ([(1, "a"), (1, "b"), (1, "a", 6), (5, "b", "sent")], 12),
        ([(1, "a"), (3, "a", 5)], 13),
        ([(1, "a"), (1, "a", None)], None),
        ([(1, "a"), (1, "a", 0)], None),
    ],
)
def test_a_reused_reply_counts_for_as_long_as_it_first_took(steps, seconds):
    clock, starts = CallClock(first_call_at=0), {}
    for now, name, *ending in steps:
        if not ending:
            starts[name] = clock.begin_call(now)
        else:
            first = None if ending[0] in ("sent", None) else ending[0] * 1000
            clock.end_call(starts[name], now, is_reused=ending[0] != "sent", first_latency_ms=first)
    assert clock.uncached_latency_ms(10_000) == (seconds and seconds * 1000)
