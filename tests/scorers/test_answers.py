"""What a scorer of the user's may return."""

import pytest

from evalstand import Score
from evalstand.authoring.scoring import as_score


@pytest.mark.parametrize(("given", "value"), [(1.0000000000000002, 1), (1.0000001192, 1), (-1e-17, 0), (1.001, None)])
def test_a_rounding_error_past_either_end_is_dropped(given, value):
    assert as_score("cosine", given).value == value
    assert value is None or Score("cosine", given).value == value


def test_one_scorer_gives_several_scores(project):
    project.write_eval("""
        def both(output):
            if output == 2:
                raise ValueError("broke")
            return {"precision": 0.5 * output, "short": Score("other", 1, passed=True)}

        async def listed(output):
            return [Score("short", 0.25), Score.skip("long")] if output else []

        evaluate(name="qa", cases=numbered(3), task=int, scorers=[both, listed])
    """)
    run = project.run()
    values = [{score["scorer_name"]: score["value"] for score in each["scores"]} for each in project.results(run)]
    assert values == [
        {"precision": 0, "short": 1, "listed": None},
        {"precision": 0.5, "short": 1, "short#2": 0.25, "long": None},
        {"both": None, "short": 0.25, "long": None},
    ]
    assert (run["by_scorer"]["precision"]["mean"], run["by_scorer"]["precision"]["measured"]) == (0.25, 2)
