"""Only the answer is scored, whichever marks a model puts around its reasoning."""

import pytest

from evalstand import scorers

REPLIES = [
    "<think>\nDRAFT\n</think>\n\nANSWER",
    "DRAFT\n</think>\nANSWER",
    "<thinking>DRAFT</thinking><answer>ANSWER</answer>",
    "<THINKING>DRAFT</THINKING><Answer>ANSWER</Answer>",
    "ANSWER\n<reasoning>DRAFT</reasoning>",
    "<seed:think>DRAFT</seed:think>ANSWER",
    "[THINK]DRAFT[/THINK]ANSWER",
    "◁think▷DRAFT◁/think▷ANSWER",
    "<|START_THINKING|>DRAFT<|END_THINKING|><|START_RESPONSE|>ANSWER<|END_RESPONSE|>",
    "<|channel>thought\nDRAFT<channel|>ANSWER",
    "<|channel|>analysis<|message|>DRAFT<|end|><|start|>assistant<|channel|>final<|message|>ANSWER<|return|>",
    "analysis DRAFT assistantfinalANSWER",
    "Here is my thought process:\nDRAFT\nHere is my response:\nANSWER",
]
# A scorer, the expected value, a right answer and a wrong one.
SCORED = [
    (scorers.exact, "Lima", "Lima", "Quito"),
    (scorers.normalised_exact, "Lima", "lima.", "Quito"),
    (scorers.contains, "Lima", "It is Lima", "Quito"),
    (scorers.regex_match("Lima"), None, "Lima", "Quito"),
    (scorers.levenshtein, "abc", "abc", "xyz"),
    (scorers.ratio, "abc", "abc", "xyz"),
    (scorers.close_to(), 7, "7", "8"),
    (scorers.last_number, 7, "7", "No idea"),
    (scorers.multiple_choice, "B", "Answer: B", "C"),
    (scorers.json_fields(), {"n": 1}, '{"n": 1}', '{"n": 2}'),
    (scorers.json_fields(), {"n": 1}, '```json\n{"n": 1}\n```', '{"n": 2}'),
    (scorers.json_schema({"required": ["n"]}), None, '```json\n{"n": 1}\n```', "{}"),
]


@pytest.mark.parametrize("reply", REPLIES)
def test_a_draft_neither_passes_nor_spoils_an_answer(reply):
    for score, expected, right, wrong in SCORED:
        assert score(reply.replace("DRAFT", wrong).replace("ANSWER", right), expected).value == 1, (score, right)
        assert score(reply.replace("DRAFT", right).replace("ANSWER", wrong), expected).value == 0, (score, right)


def test_reasoning_that_is_cut_off_has_no_answer():
    for score, expected, right, _ in SCORED:
        assert score(f"<think>\n{right}", expected).value == 0, score
    assert "only in the reasoning" in scorers.contains("<think>Lima", "Lima").metadata["reason"]


@pytest.mark.parametrize(
    "output", ['{"raw": "<think>a</think>b"}', 'Here:\n```json\n{\n  "raw": "<think>a</think>b"\n}\n```']
)
def test_marks_inside_json_are_data(output):
    assert scorers.parse_object(output) == {"raw": "<think>a</think>b"}


def test_marks_that_are_mentioned_or_tested_for_stay():
    assert scorers.contains("Lima closes with `</think>`", "Lima").passed is True
    assert scorers.contains("Open with <think> in Lima", "Lima").passed is True
    assert scorers.contains("<think>a</think>b", "</think>").passed is True
    assert scorers.regex_match(r"^<think>.*<\/think>")("<think>a</think>b").passed is True
    assert scorers.regex_match(r"<answer>b</answer>")("<think>a</think><answer>b</answer>").passed is True
