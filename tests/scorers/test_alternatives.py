"""any_of, and the reasons that point to it."""

import pytest

from evalstand import scorers
from evalstand.scorers import any_of, contains, last_number, levenshtein

RIVER = ["Danube", "Donau"]


@pytest.mark.parametrize("name", ["exact", "normalised_exact", "contains", "levenshtein", "ratio"])
def test_a_list_needs_any_of_and_the_reason_says_so(name):
    scorer = getattr(scorers, name)
    assert f"any_of({name})" in scorer("Donau", RIVER).metadata["reason"]
    for expected in (RIVER, set(RIVER), '["Danube", "Donau"]', str(RIVER), "Donau"):
        score = any_of(scorer)("Donau", expected)
        assert (score.scorer_name, score.value, score.metadata["compared_with"]) == (name, 1, "Donau")


def test_a_scorer_that_cannot_read_a_list_points_to_any_of():
    assert "any_of(last_number)" in last_number("4", [3, 4]).error
    assert "any_of(multiple_choice)" in scorers.multiple_choice("A", ["A", "B"]).error


def test_the_best_score_stands_unless_an_answer_could_not_be_tried():
    assert any_of(contains)("Rhine", RIVER).passed is False
    assert any_of(levenshtein)("Donax", RIVER).value == 0.8
    assert any_of(last_number)("3", ["three", 3]).passed is True
    assert "'three'" in any_of(last_number)("4", ["three", 3]).error
    assert any_of(contains)("DanubeDonau", "['Danube' 'Donau']").passed is False
    assert "at least one" in any_of(contains)("Donau", []).error


def test_in_a_run_it_wraps_scorers_of_every_kind(project):
    project.write_eval("""
        import threading

        async def later(output, expected, case):
            return output == expected == case.expected

        def in_thread(output, expected, ctx):
            return output == expected and ctx.repeat == 0 and threading.current_thread() != threading.main_thread()

        cases = [Case("hit", "b", ["a", "b"]), Case("miss", "c", ["a", "b"])]
        evaluate(name="qa", cases=cases, task=str, scorers=[any_of(later), any_of(in_thread), any_of(contains)])
    """)
    hit, miss = project.results(project.run())
    assert {score["scorer_name"]: score["passed"] for score in hit["scores"]} == dict.fromkeys(
        ["later", "in_thread", "contains"], True
    )
    assert [score["passed"] for score in miss["scores"]] == [False] * 3
