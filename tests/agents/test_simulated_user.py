"""agents.user."""

import pytest
from provider import PRICE

from evalstand import agents
from evalstand.base.errors import UsageError

ECHO = 'experiment(name="echo", agent=lambda message, conversation: f"re: {message}")\n'


def test_a_model_plays_the_user_at_the_cost_of_evaluation(project, provider):
    project.write_eval(
        """from evalstand import agents
customer = agents.user("In a hurry", lambda given: f"goal {given}", max_turns=3, transcript=True)
cases = [Case("ends", "Hi"), Case("goes on", {"order": 7}), Case("breaks", "Mute")]
evaluate(name="qa", cases=cases, task=customer, scorers=[lambda output: True])
"""
        + ECHO
    )
    project.write("pyproject.toml", '[tool.evalstand]\njudge_model = "gpt-4o-mini"')
    replies = {"re: Hi": "<think>My secret</think>Refund it", "re: Refund it": "[DONE]", "re: Mute": ""}
    provider.answer = lambda seen: replies.get(seen.said, "More")
    run = project.run()
    ends, goes_on, breaks = project.results(run)
    assert [each["content"] for each in ends["output"]] == ["Hi", "re: Hi", "Refund it", "re: Refund it"]
    assert [each["content"] for each in goes_on["output"]] == ["More", "re: More"] * 3
    assert "empty reply" in breaks["scores"][1]["error"]
    assert (run["headline"]["pass_rate"]["value"], run["headline"]["pass_rate"]["measured"]) == (1, 2)
    assert (run["cost_per_case_usd"], run["evaluation_cost_per_case_usd"]) == (None, pytest.approx(2 * PRICE))
    assert any("goal {'order': 7}" in seen.body["messages"][0]["content"] for seen in provider.seen)
    assert {seen.body["model"] for seen in provider.seen} == {"gpt-4o-mini"}


def test_a_script_is_sent_in_order(project):
    project.write_eval(
        """from evalstand import agents
evaluate(name="fixed", cases=[Case("c", "a", "re: c")], task=agents.user(["b", "c"]), scorers=[exact])
evaluate(name="own", cases=[Case("c", ["x", "y"], "re: y")], task=agents.user(turns=list), scorers=[exact])
"""
        + ECHO
    )
    results = project.results(project.run(code=0))
    assert [[turn["message"] for turn in each["evidence"]["conversation"]] for each in results] == [
        ["a", "b", "c"],
        ["x", "y"],
    ]


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"persona": "p"},
        {"turns": "hi"},
        {"turns": ["a"], "goal": "g"},
        {"turns": ["a"], "model": "m"},
        {"persona": "p", "goal": "g", "max_turns": 0},
    ],
)
def test_a_user_that_cannot_talk_is_refused(arguments):
    with pytest.raises(UsageError):
        agents.user(**arguments)
