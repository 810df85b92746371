"""What `evaluate` accepts: its arguments, the forms of `cases`, and the signatures of scorers."""

import re

import pytest

from evalstand import Case, evaluate, experiment, scorer
from evalstand.base.errors import UsageError
from evalstand.base.project import Project
from evalstand.runner.load import load_cases
from evalstand.scorers import close_to, exact, regex_match

VALID = {"name": "qa", "cases": [Case("a", 1)], "task": str}


def test_declaring_runs_nothing():
    def never(*_):
        raise AssertionError

    assert evaluate(name="qa", cases=never, task=never, scorers=[never], columns={"c": never}).name == "qa"
    assert experiment(name="x", setup=never).name == "x"
    assert scorer(never) is never


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"name": " "}, "The name of an eval must be text"),
        ({"cases": "qa.csv"}, "cases=dataset('qa.csv')"),
        ({"cases": {"input": 1}}, "cases must be a list"),
        ({"task": "answer"}, "Pass it without calling it"),
        ({"task": lambda question, context: 1}, "never unpacked"),
        ({"task": lambda: 1}, "cannot be called with one input"),
        ({"scorers": exact}, "scorers=[exact]"),
        ({"scorers": ["exact"]}, "must be a function, not 'exact'"),
        ({"scorers": [close_to]}, "close_to makes a scorer, so call it"),
        ({"scorers": [regex_match]}, "regex_match makes a scorer, so call it"),
        ({"repeat": 0}, "repeat must be a whole number from 1 up, not 0"),
        ({"columns": {"words": 3}}, "columns must map names to functions"),
        ({"threshold": 80}, "0.8 for 80%"),
        ({"metrics": ["macro-f1"]}, "macro_f1"),
    ],
)
def test_a_bad_argument_of_evaluate_is_refused_with_its_remedy(arguments, said):
    with pytest.raises(UsageError, match=re.escape(said)):
        evaluate(**VALID | arguments)


def holding_itself():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"name": None}, "The name of an experiment must be text"),
        ({"model": 4}, "model must be text"),
        ({"params": ["a"]}, "params must be a dict"),
        ({"params": {"a": [1, {"b": len}]}}, "params['a'][1]['b'] is <built-in function len>"),
        ({"params": {"a": float("nan")}}, "params['a'] is nan"),
        ({"params": {"a": {1: 2}}}, "dicts with text keys"),
        ({"params": {"a": holding_itself()}}, "params['a'][0] is"),
        ({"concurrency": 0}, "concurrency must be a whole number"),
        ({"timeout": "30"}, "timeout must be a number of seconds above 0, not '30'"),
        ({"budget": -1}, "budget must be a number of US dollars above 0"),
        ({"setup": "server"}, "setup must be a context manager"),
        ({"carry": "no"}, "carry must be true or false"),
    ],
)
def test_a_bad_argument_of_experiment_is_refused_with_its_remedy(arguments, said):
    with pytest.raises(UsageError, match=re.escape(said)):
        experiment(**{"name": "x"} | arguments)


@pytest.mark.parametrize(
    ("function", "said"),
    [
        (lambda: 1, "takes no output"),
        (lambda output, expected, case, extra: 1, "needs an argument 'extra'"),
        (lambda output, *, strict: 1, "needs an argument 'strict'"),
    ],
)
def test_the_scorer_decorator_refuses_a_signature_that_cannot_be_filled(function, said):
    with pytest.raises(UsageError, match=said):
        scorer(function)


def test_a_scorer_is_given_what_its_signature_asks_for(project):
    given = {
        "a": {"a": "out"},
        "a, b": {"a": "out", "b": "exp"},
        "a, b, c": {"a": "out", "b": "exp", "c": "Case"},
        "a, limit=3": {"a": "out", "limit": 3},
        "a, limit=3, expected=None": {"a": "out", "limit": 3, "expected": "exp"},
        "a, case=None": {"a": "out", "case": "Case"},
        "a, expected=None, /": {"a": "out", "expected": "exp"},
        "a, limit=3, expected=None, /": {"a": "out", "limit": 3, "expected": "exp"},
        "*, output, expected": {"output": "out", "expected": "exp"},
        "a, ctx, b": {"a": "out", "ctx": "Context", "b": "exp"},
        "a, expected=None, ctx=None": {"a": "out", "expected": "exp", "ctx": "Context"},
        "a, limit=3, ctx=None": {"a": "out", "limit": 3, "ctx": "Context"},
        "*rest, **more": {"rest": ["out", "exp", "Case"], "more": {}},
        "a, limit=3, *rest": {"a": "out", "limit": 3, "rest": []},
    }
    scorers = ", ".join(f"lambda {signature}: Score({signature!r}, 1, metadata=seen(locals()))" for signature in given)
    project.write_eval(f"""
        def seen(value):
            if isinstance(value, dict):
                return {{name: seen(item) for name, item in value.items()}}
            if isinstance(value, tuple):
                return [seen(item) for item in value]
            return value if isinstance(value, str | int) else type(value).__name__
        evaluate(name="qa", cases=[Case("a", "in", "exp")], task=lambda _: "out", scorers=[{scorers}])
    """)

    [result] = project.results(project.run())

    assert {score["scorer_name"]: score["error"] or score["metadata"] for score in result["scores"]} == given


def test_a_scorers_answer_and_name_become_its_score(project):
    project.write_eval("""
        import functools, sqlite3
        database = sqlite3.connect(":memory:")
        def verdict(output): return False
        def whole(output): return 1
        async def awaited(output): return 0.25
        def deferred(output): return awaited(output)
        def own(output): return Score("renamed", 0.5, passed=True)
        def scaled(output, by): return by
        def queries(output): return database.execute("select 1").fetchone()[0] == 1
        class Judge:
            async def __call__(self, output): return True
        scorers = [verdict, whole, awaited, deferred, own, functools.partial(scaled, by=0.75), queries, Judge(), whole]
        evaluate(name="qa", cases=numbered(1), task=str, scorers=scorers)
    """)

    [result] = project.results(project.run())

    assert [(score["scorer_name"], score["value"], score["passed"]) for score in result["scores"]] == [
        ("verdict", 0, False),
        ("whole", 1, None),
        ("awaited", 0.25, None),
        ("deferred", 0.25, None),
        ("renamed", 0.5, True),
        ("scaled", 0.75, None),
        ("queries", 1, True),
        ("Judge", 1, True),
        ("whole#2", 1, None),
    ]


def test_cases_come_from_any_iterable_or_function_once_per_batch(project):
    project.write_eval("""
        rows = [{"input": 1}, Case(7, 1), {"input": 1, "id": 0}, {"input": 1, "metadata": {"k": "v"}}]
        def function():
            print("cases were loaded")
            return rows
        async def coroutine(): return rows
        async def stream():
            for row in rows:
                yield row
        for name, cases in dict(a=rows, b=iter(rows), c=function, d=coroutine, e=stream).items():
            evaluate(name=name, cases=cases, task=str)
        experiment(name="first")
        experiment(name="second")
    """)

    done = project.cli("run", "--json", code=0)

    assert done.err.count("cases were loaded") == 1
    assert [(each["eval"], each["case_id"], each["metadata"]) for each in project.results(done.json["runs"][1])] == [
        (name, *case)
        for name in "abcde"
        for case in [("case_0001", {}), ("7", {}), ("0", {}), ("case_0004", {"k": "v"})]
    ]


@pytest.mark.parametrize(
    ("cases", "said"),
    [
        ([], "There are no cases"),
        (["What is 2 + 2?"], "Case 1 is 'What is 2 + 2?'"),
        ([{"input": 1, "expectd": 1}], "Case 1 has a field 'expectd'"),
        ([{"expected": 1}], 'Case 1 has no "input"'),
        ([{"id": 1.5, "input": 1}], "Case 1: A case id must be text or an integer"),
        (lambda: None, "gave None, not a list of cases"),
        (lambda: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_bad_cases_are_refused(tmp_path, cases, said):
    with pytest.raises(UsageError, match=re.escape(said)):
        load_cases(evaluate(**VALID | {"cases": cases}), Project(tmp_path, tmp_path), loop=None)


def test_a_repeated_case_id_is_refused_with_the_eval_and_both_positions(project):
    project.write_eval("evaluate(name='qa', cases=[Case(1, 0), Case('b', 0), {'id': '1', 'input': 0}], task=str)")

    done = project.cli("run", code=2)

    assert "eval 'qa' (qa_eval.py:9)" in done.err
    assert "Cases 1 and 3 both have the id '1'" in done.err
