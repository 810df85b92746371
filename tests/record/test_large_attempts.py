"""An Attempt whose trace repeats itself, and one that is too large for a file."""

import json

import msgpack
import pytest
from harness import files_of

from evalstand.record.repeats import RepeatReader, share_repeats
from evalstand.record.values import REPEAT, Packer, unpack

CHAT = """
from evalstand.tracing import record_call

def task(n):
    messages = [{"role": "system", "content": f"Use the key {os.environ['API_KEY']}."}]
    for step in range(30):
        messages.append({"role": "user", "content": f"question {step}: " + "why? " * 50})
        answer = f"answer {step}: " + "so. " * 50
        record_call(name="call", input={"messages": messages} if n else messages, output=answer)
        messages.append({"role": "assistant", "content": answer})
    return n

evaluate(name="qa", cases=numbered(2), task=task, scorers=[exact])
"""


def test_a_growing_chat_is_stored_once_and_read_whole(project):
    project.write_eval(CHAT)
    project.env["API_KEY"] = "sk-not-to-be-seen"
    first = project.run()
    stored = b"".join(files_of(project.record).values())
    assert (stored.count(b"question 3: "), stored.count(b"answer 3: "), stored.count(b"sk-not")) == (2, 2, 0)

    project.cli("rescore", "latest", code=0)
    for run in (first, "latest"):
        listed, named = (result["traces"] for result in project.results(run))
        assert [len(node["input"]) for node in listed] == list(range(2, 62, 2))
        assert [node["input"] for node in listed] == [node["input"]["messages"] for node in named]
        assert listed[-1]["input"][8] == {"role": "assistant", "content": "answer 3: " + "so. " * 50}
        assert listed[-1]["input"][0]["content"] == "Use the key [masked API_KEY]."
    project.cli("check", code=0)


def test_sharing_is_exactly_reversible_and_leaves_first_copies_to_a_reader_that_does_not_know_it():
    text = "x" * 70_000  # so that later offsets need four bytes
    values = [text, [1] * 20, [1.0] * 20, [True] * 20, (text[:30],), {text[:40]: text[:40]}, [[[[[[[[[[text]]]]]]]]]]]
    body = Packer().pack(["trace", 1, 0, [{"input": values[:count], "output": values} for count in range(8)]])
    shared = share_repeats(body)
    reader = RepeatReader(shared)
    assert repr(reader.unpack()) == repr(unpack(body))
    assert len(shared) < 3 * len(text)
    assert reader.size == pytest.approx(len(body), rel=0.01)
    assert unpack(shared)[3][0]["output"][0] == text


def test_repeats_that_lead_nowhere_or_stand_for_too_much_are_damage():
    def repeat(offset):
        return msgpack.packb(msgpack.ExtType(REPEAT, offset.to_bytes(2)))

    with pytest.raises(ValueError, match="leads to no value"):
        RepeatReader(repeat(999)).unpack()
    doubling = b"\xdc\x00\x29" + msgpack.packb("12345678")  # each of the 40 lists after it holds the last item twice
    for number in range(40):
        doubling += b"\x92" + repeat(3 + 9 * number) * 2
    with pytest.raises(ValueError, match="too much"):
        RepeatReader(doubling).unpack()


def test_an_attempt_too_large_for_a_file_is_kept_in_pieces_and_travels_by_the_branch(origin):
    author, reader = origin.clone(), origin.clone()
    author.write_eval("""
        import evalstand.record.overflow as overflow, evalstand.record.segments as segments
        overflow._MOST_ATTEMPT_BYTES, overflow._PIECE_BYTES, segments.SEGMENT_BYTES = 64_000, 4000, 16_000
        evaluate(name="qa", cases=numbered(2), task=lambda n: "0123456789" * 20_000 * n, scorers=[lambda output: True])
    """)
    author.run()
    assert max(map(len, files_of(author.record).values())) < 100_000
    author.cli("push", "--yes", code=0)
    reader.cli("pull", code=0)
    assert [result["output"] for result in reader.results()] == ["", "0123456789" * 20_000]
    assert author.run("--resume")["carried"] == 2

    [piece] = author.record.glob("runs/*/overflow-000002.seg")
    piece.write_bytes(piece.read_bytes().replace(b"7", b"8", 1))
    assert "overflow-000002.seg is damaged" in author.cli("check", code=1).out
    assert [result["damaged"] for result in author.results()] == [[], ["output"]]
    assert author.run("--resume")["carried"] == 1


def test_large_attempts_end_a_shard_early_even_among_the_repeats_of_a_case(project):
    project.write_eval("""
        def task(n, ctx):
            ctx.attach("scan.bin", bytes(6_000_000))
        evaluate(name="qa", cases=numbered(1), repeat=3, task=task, scorers=[lambda output: True])
    """)
    run_id = project.run()["id"]
    project.cli("build", code=0)
    summary = json.loads((project.site / f"api/runs/{run_id}.json").read_bytes())
    assert len(summary["shards"]) == 2
    assert max(path.stat().st_size for path in project.site.rglob("*")) < 17_000_000
