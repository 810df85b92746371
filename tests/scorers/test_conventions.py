"""What the runner and eval files rely on in every built-in scorer."""

import subprocess
import sys
from importlib import import_module
from time import process_time

import pytest

from evalstand import Score, scorers
from evalstand.authoring.scoring import bind_scorer, is_built_in
from evalstand.base.errors import UsageError

BUILT_INS = [
    ("exact", scorers.exact, "x"),
    ("normalised_exact", scorers.normalised_exact, "x"),
    ("contains", scorers.contains, "x"),
    ("contains", scorers.contains(words=True), "1"),
    ("regex_match", scorers.regex_match("x"), None),
    ("levenshtein", scorers.levenshtein, "some text"),
    ("ratio", scorers.ratio, "some text"),
    ("close_to", scorers.close_to(rel_tol=0.1), 7),
    ("last_number", scorers.last_number, 7),
    ("multiple_choice", scorers.multiple_choice, "B"),
    ("json_fields", scorers.json_fields(), {"n": 1}),
    ("contains", scorers.any_of(scorers.contains), ["x", "y"]),
    ("mrr", scorers.mrr, ["x"]),
    ("json_schema", scorers.json_schema({"uniqueItems": True, "maxProperties": 1}), None),
]
each_built_in = pytest.mark.parametrize(("name", "function", "expected"), BUILT_INS, ids=[row[0] for row in BUILT_INS])


def awkward_outputs(size):
    for unit in ["1", "1,", "a", " ", ".", "```", "[", "Answer: A or ", "\u0301\u0316", "<think>", "\\frac{"]:
        yield "x" + unit * (size // len(unit)) + "x"
    yield "1" * size
    yield [{"n": n} for n in range(size // 10)]
    yield {"k" * (size // 2): dict.fromkeys(map(str, range(size // 20)), 1)}


@each_built_in
def test_a_built_in_is_recognised_and_scores_under_its_own_name(name, function, expected):
    bound = bind_scorer(function)
    assert is_built_in(function)
    assert bound.name == bound(("B 7", expected, None, None)).scorer_name == name


@each_built_in
def test_an_odd_output_is_scored_and_not_an_error(name, function, expected):
    holds_itself = []
    holds_itself.append(holds_itself)
    for output in [None, b"\xff", "\ud83d", float("nan"), 10**30, {1: {2}}, holds_itself, object(), int]:
        score = function(output, expected)
        assert isinstance(score, Score)
        assert score.error is None


@each_built_in
def test_a_huge_output_is_scored_promptly_and_not_copied(name, function, expected):
    for output in awkward_outputs(300_000):
        started = process_time()
        score = function(output, expected)
        # Linear work takes a fraction of a second at this size, and quadratic work minutes.
        assert process_time() - started < 5
        assert score.error is None
        assert len(repr(score.metadata)) < 2000


@pytest.mark.parametrize("name", ["regex_match", "close_to", "json_fields", "json_schema"])
def test_a_function_that_makes_a_scorer_is_refused_uncalled(name):
    with pytest.raises(UsageError, match=f"{name} makes a scorer"):
        scorers.scorer(getattr(scorers, name))


@pytest.mark.parametrize(
    ("family", "names"),
    [
        ("text", ["contains", "exact", "normalised_exact", "regex_match"]),
        ("fuzzy", ["levenshtein", "ratio"]),
        ("numeric", ["close_to", "last_number", "parse_number"]),
        ("json_field", ["json_fields", "parse_object"]),
    ],
)
def test_scorers_can_be_imported_by_family(family, names):
    module = import_module(f"evalstand.scorers.{family}")
    assert [getattr(module, name) for name in names] == [getattr(scorers, name) for name in names]


def test_importing_the_scorers_loads_no_heavy_library():
    code = "import sys, evalstand.scorers; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "evalstand.scorers" in loaded
    assert not {"rapidfuzz", "jsonschema", "referencing", "numpy"} & set(loaded)
